"""Progress and messages on standard error, and tables on standard output."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from faultwise.tracker import T, Tracker


class Terminal(Tracker):
    def __init__(self) -> None:
        # Without markup, a file named [red] stays text.
        self.out = Console(markup=False, highlight=False, emoji=False)
        self.err = Console(markup=False, highlight=False, emoji=False, stderr=True)
        if not self.out.is_terminal:
            self.out.width = 200  # a log file has no edge to wrap at

    def steps(self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        if not self.err.is_terminal:
            return iter(items)
        return iter(track(items, description, total, console=self.err, transient=True))

    def note(self, message: str) -> None:
        self.err.print(message, soft_wrap=True)

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        table = Table(*rows[0], box=box.SIMPLE_HEAD, pad_edge=False)
        for row in rows[1:]:
            table.add_row(*row)
        self.out.print(table)
