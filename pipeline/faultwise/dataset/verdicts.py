"""Predictions as inspectors hand them back: with a `verdict` column, or with verdicts beside them."""

import csv
import io
import os
import re
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from faultwise.dataset import tables
from faultwise.dataset.part import Part
from faultwise.errors import InputError
from faultwise.files import FORMULA
from faultwise.formats.logs import Span

STORE = ".verdicts.csv"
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


def verdicts_of(table: Path) -> Path:
    return table.with_name(table.stem + STORE)


def read_judged(path: Path) -> list[Judged]:
    """Every row of the table, in order. Given the stored verdicts' own file, it reads their table."""
    if path.name.endswith(STORE):
        path = path.with_name(path.name.removesuffix(STORE) + ".csv")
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
    for row, (name, span, file) in enumerate(zip(names, spans, files.files(), strict=True)):
        columns = {title: cells[row] for title, cells in table.columns.items()}
        one = Judged(Part(name, _span(file, span, columns) if span else file, columns=columns))
        kept = stored.get(one.key, "") if one.digest else by_name.get(name, "")
        verdict = _agreed(one[tables.VERDICT], kept, f"{path}, {table.places[row]}")
        judged.append(Judged(replace(one.part, label=verdict)))
    return judged


def stored_verdicts(table: Path) -> dict[Key, str]:
    """Each part's last entry. An empty one takes a verdict back, and a line without its time was cut off."""
    store = verdicts_of(table)
    found = tables.find_table(store) if store.is_file() and store.stat().st_size else None
    rows = zip(*(found.column_or_blank(name) for name in STORE_COLUMNS), strict=True) if found else ()
    return {
        (tables.PROTECTED.sub("", path), digest): tables.PROTECTED.sub("", verdict)
        for path, digest, verdict, time in rows
        if time
    }


def store_verdict(table: Path, key: Key, verdict: str) -> None:
    """Appends it in one write, and returns once it is on the disk."""
    cells = [f"'{cell}" if FORMULA.match(cell) else cell for cell in (*key, verdict)]
    with verdicts_of(table).open("a", encoding="utf-8-sig", newline="") as file:
        lines = io.StringIO()
        rows = [[*cells, datetime.now().astimezone().isoformat(timespec="seconds")]]
        csv.writer(lines).writerows(rows if file.tell() else [STORE_COLUMNS, *rows])
        file.write(lines.getvalue())
        file.flush()
        os.fsync(file.fileno())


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
