"""Predictions as inspectors hand them back: with a `verdict` column, or with verdicts beside them."""

import codecs
import csv
import errno
import io
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from faultwise.dataset import tables
from faultwise.dataset.part import MAIN, Part
from faultwise.errors import InputError
from faultwise.files import FORMULA, write_whole
from faultwise.formats.logs import Span

STORE = ".verdicts.csv"
RECORD = re.compile(r"record-\d{4}-\d\d-\d\d-\d+")  # the stem of a file of a line's record
RECORD_VERDICTS = "verdicts"  # a folder, so that the record's own holds no other CSV files
KEPT = "kept_"  # before an input's name, the record's column for its copy
STORE_COLUMNS = ["path", "digest", "verdict", "time"]
UNDECIDED = {"", "?", "-", "skip", "skipped", "unsure", "unknown", "review", "nan", "n/a", "na"}
# As spreadsheets in several languages save True.
TRUE = {"true", "1", "yes", "x", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "prawda", "sant"}
SPAN = re.compile(r"(.+) \[(.+) to (.+)\]")
Key = tuple[str, str]  # a row's path and digest


@dataclass(frozen=True)
class Judged:
    """A row of predictions, or of a model's doubtful labels. Its part's label is the verdict, if any."""

    part: Part

    def __getitem__(self, column: str) -> str:
        return self.part.columns.get(column, "")

    @property
    def key(self) -> Key:
        return self.part.name, self.digest

    @property
    def digest(self) -> str:
        """Of the values that were judged. A spreadsheet may have taken it for a number, and rounded it."""
        return self["digest"] if re.fullmatch("[0-9a-f]{12}", self["digest"]) else ""

    @property
    def spot_check(self) -> bool:
        return tables.fold(self["spot_check"]) in TRUE

    def number(self, column: str) -> float | None:
        """As a spreadsheet may have saved it: with a decimal comma, or in per cent."""
        try:
            return float(self[column].replace(",", ".").rstrip("% ")) / (100 if "%" in self[column] else 1)
        except ValueError:
            return None


def record_files(folder: Path) -> list[Path]:
    """The tables of a line's record, the oldest first."""
    found = (path for path in folder.glob("*.csv") if RECORD.fullmatch(path.stem))
    return sorted(found, key=lambda path: [int(number) for number in path.stem.split("-")[1:]])


def verdicts_of(table: Path) -> Path:
    if table.is_dir():
        return table / RECORD_VERDICTS
    home = table.parent / RECORD_VERDICTS if RECORD.fullmatch(table.stem) else table.parent
    return home / (table.stem + STORE)


def table_of(path: Path) -> Path:
    """The table that stored verdicts belong to. Any other file is the table itself."""
    if not path.name.endswith(STORE):
        return path
    stem = path.name.removesuffix(STORE)
    return (path.absolute().parent.parent if RECORD.fullmatch(stem) else path.parent) / f"{stem}.csv"


def tables_of(path: Path) -> list[Path]:
    """A folder, such as a line's record, stands for its tables."""
    files = sorted(path.glob("*.csv")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} holds no table of predictions. Give the folder that --log named.")
    return list(dict.fromkeys(map(table_of, files)))


def read_judged(path: Path) -> list[Judged]:
    """Every row of the table, in order. Given the stored verdicts' own file, it reads their table."""
    path = table_of(path)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a table that `faultwise predict` wrote.")
    sheets = [table for table in tables.read_sheets(path).values() if table]
    table = tables.joined(sheets) if sheets else None
    if not table or not {"decision", "likelier_label"} & table.columns.keys():
        raise InputError(
            f"{path} is not a table of predictions or of doubtful labels, since it has no `decision` column. "
            "Parts that were drawn at random can be added to the label table instead."
        )
    names = [tables.PROTECTED.sub("", name) for name in table.column("path", "")]
    spans = [SPAN.fullmatch(name) for name in names]
    files = replace(
        table, columns=table.columns | {"path": [s[1] if s else n for s, n in zip(spans, names, strict=True)]}
    )
    stored, judged = stored_verdicts(path), []
    by_name = {name: verdict for (name, _), verdict in stored.items()}
    for row, (name, span, file, more) in enumerate(
        zip(names, spans, files.files(), files.further(), strict=True)
    ):
        columns = {title: cells[row] for title, cells in table.columns.items()}
        copies = {
            title.removeprefix(KEPT): path.parent / cell
            for title, cell in columns.items()
            if cell and title.startswith(KEPT + MAIN) and "file_digest" in columns
        }
        file, more = copies.pop(MAIN, file), more | copies
        one = Judged(Part(name, _span(file, span, columns) if span else file, columns=columns, further=more))
        kept = stored.get(one.key, "") if one.digest else by_name.get(name, "")
        verdict = _agreed(one[tables.VERDICT], kept, f"{path}, {table.places[row]}")
        judged.append(Judged(replace(one.part, label=verdict)))
    return judged


def stored_verdicts(table: Path) -> dict[Key, str]:
    """Each part's last entry. An empty one takes a verdict back."""
    return {
        (tables.PROTECTED.sub("", path), digest): tables.PROTECTED.sub("", verdict)
        for path, digest, verdict, _ in _entries(verdicts_of(table))
    }


def store_verdict(table: Path, key: Key, verdict: str) -> None:
    """Appends it in one write, and returns once it is on the disk."""
    store, header = verdicts_of(table), codecs.BOM_UTF8 + _lines([STORE_COLUMNS])
    cells = [f"'{cell}" if FORMULA.match(cell) else cell for cell in (*key, verdict)]
    line = _lines([[*cells, datetime.now().astimezone().isoformat(timespec="seconds")]])
    store.parent.mkdir(exist_ok=True)
    earlier = store.read_bytes() if store.exists() else b""
    if earlier and not (earlier.startswith(header) and earlier.endswith(b"\n")):
        # It was cut off, or a spreadsheet saved it with a separator or an encoding of its own.
        write_whole(store, header + _lines(_entries(store)) + line)
        return
    added = line if earlier else header + line
    with store.open("ab", buffering=0) as file:
        if file.write(added) < len(added):  # half a quote or half a letter would spoil the whole file
            file.truncate(len(earlier))
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(store))
        os.fsync(file.fileno())


def _entries(store: Path) -> list[tuple[str, ...]]:
    """A line without its time was cut off."""
    found = tables.find_table(store) if store.is_file() and store.stat().st_size else None
    rows = zip(*(found.column_or_blank(name) for name in STORE_COLUMNS), strict=True) if found else ()
    return [row for row in rows if row[-1]]


def _lines(rows: Iterable[Iterable[str]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def _span(file: Path, span: re.Match[str], columns: dict[str, str]) -> Span:
    """A table of spans gives times, which predictions carry along. A log was cut by rows."""
    by_rows = (
        span[2].isdecimal() and span[3].isdecimal() and not any(name.startswith("start") for name in columns)
    )
    return Span(file, int(span[2]), int(span[3])) if by_rows else Span(file, span[2], span[3])


def _agreed(typed: str, stored: str, place: str) -> str:
    given = {tables.fold(one): one for one in (stored, typed) if tables.fold(one) not in UNDECIDED}
    if len(given) > 1:
        raise InputError(
            f"{place}: the verdict is `{typed}` in the table, but `{stored}` on the review page. "
            "Empty the cell, or make them agree."
        )
    return next(iter(given.values()), "")
