"""Progress and messages on standard error, and tables on standard output."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from faultwise.tracker import T, Tracker


class Terminal(Tracker):
    def __init__(self) -> None:
        # Without markup, a file named [red] stays text.
        self.err = Console(markup=False, highlight=False, emoji=False, stderr=True)

    @cached_property
    def out(self) -> Console:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Redirected on Windows, it is cp1252. Python does the same for standard error.
            sys.stdout.reconfigure(errors="backslashreplace")
        console = Console(markup=False, highlight=False, emoji=False)
        if not console.is_terminal:
            console.width = 200  # a log file has no edge to wrap at
        return console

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
