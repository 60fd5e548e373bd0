"""How stages report as they go, without knowing who listens."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")


class Tracker:
    """Listens to nothing. The terminal and MLflow override what they show."""

    def steps(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        return iter(items)

    def note(self, message: str) -> None:
        pass

    def epoch(self, number: int, metrics: Mapping[str, float]) -> None:
        pass
