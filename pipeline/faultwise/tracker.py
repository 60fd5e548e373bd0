"""How stages report as they go, without knowing who listens."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")


class Tracker:
    """Listens to nothing. The terminal and MLflow override what they show."""

    run_id: str = ""

    def steps(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        return iter(items)

    def note(self, message: str) -> None:
        pass

    def epoch(self, number: int, metrics: Mapping[str, float]) -> None:
        pass

    def result(self, metrics: Mapping[str, float], tags: Mapping[str, str]) -> None:
        pass


class Relay(Tracker):
    """Passes on progress and notes, and keeps figures to itself."""

    def __init__(self, progress: Tracker) -> None:
        self.progress = progress

    def steps(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        return self.progress.steps(items, description, total)

    def note(self, message: str) -> None:
        self.progress.note(message)
