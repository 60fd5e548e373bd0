"""The files of `predict`: a table, its page and its heatmaps, and what happens to earlier ones."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from faultwise.dataset.verdicts import STORE, verdicts_of
from faultwise.errors import InputError
from faultwise.files import check_unlocked, dated_stem, digest_of, drafting
from faultwise.store.receipts import Receipt
from faultwise.store.spreadsheet import write_csv
from faultwise.tracker import Tracker

HEATMAP = re.compile(r"\d{5,}-(pass|review|reject)-.*\.png")
MAKER = "faultwise"  # written into each heatmap. Those of earlier releases name Matplotlib.


class PredictionFiles:
    def __init__(self, table: Path, report: bool, heatmaps: Path | None, tracker: Tracker) -> None:
        if table.is_dir():
            raise InputError(f"{table} is a folder. Give --out a file name, such as predictions.csv.")
        self.table, self.page, self.report, self.heatmaps = (
            table,
            table.with_suffix(".html"),
            report,
            heatmaps,
        )
        self.receipt = Receipt(table.with_name(f".{table.name}.receipt"), tracker)
        self.drawn: set[str] = set()

    def check(self, inputs: Iterable[str] = ()) -> None:
        """Refuses to write over anything but earlier predictions."""
        table, page = self.table, self.page
        if table.resolve() in (Path(given).resolve() for given in inputs):
            raise InputError(f"{table} is one of the inputs. Choose another --out.")
        if self.report and table.suffix.lower() == page.suffix:
            raise InputError(
                f"The page would replace the table {table}. Give --out a name that ends in .csv."
            )
        for path in (table, verdicts_of(table)):
            check_unlocked(path)
        if _has_content(table) and not _is_predictions(table):
            raise InputError(f"{table} exists and is not a table of predictions. Choose another --out.")
        if self.report and _has_content(page) and not _is_batch_page(page):
            raise InputError(
                f"--report would replace {page}, which `predict` did not write. Choose another --out."
            )
        if self.heatmaps and self.heatmaps.is_file():
            raise InputError(f"{self.heatmaps} is a file. Give --explain the name of a folder.")

    def is_output(self, source: Any) -> bool:
        """An earlier run may have left its results in the folder that is read."""
        if not isinstance(source, Path):
            return False
        if self.heatmaps and HEATMAP.fullmatch(source.name):
            made_here = re.search(b"Matplotlib|" + MAKER.encode(), _start(source))
            return source.parent.resolve() == self.heatmaps.resolve() and bool(made_here)
        return (
            source.name.startswith(self.table.stem)
            and source.parent.resolve() == self.table.parent.resolve()
            and (source.name.endswith(STORE) or _is_predictions(source) or _is_batch_page(source))
        )

    def keep_heatmap(self, number: int, row: Mapping[str, Any], picture: bytes) -> None:
        assert self.heatmaps
        part = re.sub(r"[^\w-]", "_", Path(row["path"]).stem)[:80]
        name = f"{number:05}-{row['decision']}-{part}.png"
        self.receipt.write(self.heatmaps / name, picture)
        self.drawn.add(name)

    def write(
        self, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], page: Callable[[Path], None]
    ) -> None:
        """The earlier files give way only once the new table is whole."""
        with drafting(self.table) as draft:
            write_csv(draft, columns, rows)
            digest = digest_of(draft)
            try:
                self.check()  # again, since a batch takes long
                self._make_room()
                draft.replace(self.table)
            except (InputError, PermissionError) as error:
                kept = draft.rename(self.table.with_name(f"{dated_stem(self.table)}.new.csv"))
                if self.report:
                    page(kept.with_suffix(".html"))
                cause = (
                    error if isinstance(error, InputError) else f"{self.table} is open in another program."
                )
                raise InputError(f"{cause} This batch's results are in {kept}.") from error
        self.receipt.digests[self.table.name] = digest
        try:
            self._remove_earlier_heatmaps()
            if self.report:
                with drafting(self.page) as draft:
                    page(draft)
                    self.receipt.digests[self.page.name] = digest_of(draft)
                    draft.replace(self.page)
        finally:
            self.receipt.save()

    def _make_room(self) -> None:
        """A page or verdicts belong to their table, and never stay beside another."""
        table, receipt, verdicts = self.table, self.receipt, verdicts_of(self.table)
        pages = [self.page] if _is_batch_page(self.page) else []
        if verdicts.exists() or (_has_content(table) and not receipt.is_unchanged(table)):
            receipt.set_aside(table, [verdicts, *pages])
        elif pages and receipt.is_unchanged(self.page):
            receipt.remove(self.page)
        elif pages:
            receipt.set_aside(self.page)

    def _remove_earlier_heatmaps(self) -> None:
        if self.heatmaps:
            for name in filter(HEATMAP.fullmatch, self.receipt.digests.keys() - self.drawn):
                if self.receipt.is_unchanged(self.heatmaps / name):
                    self.receipt.remove(self.heatmaps / name)


def _has_content(path: Path) -> bool:
    """A script may make an empty file to reserve the name."""
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)


def _is_predictions(path: Path) -> bool:
    """By its header, under any separator, quoting and order of columns, in UTF-16 too."""
    header = _start(path).replace(b"\0", b"").partition(b"\n")[0]
    return {b"path", b"decision", b"p_fault"} <= set(re.findall(rb"\w+", header))


def _is_batch_page(path: Path) -> bool:
    return bool(re.search(rb"<title>\d+ parts, judged by model ", _start(path)))


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096)
