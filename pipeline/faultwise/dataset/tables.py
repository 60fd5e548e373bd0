"""Label tables and lists of paths, as people and spreadsheets save them."""

import csv
import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from faultwise.dataset.names import SERVED, Finder
from faultwise.dataset.names import fold as fold
from faultwise.errors import InputError, UnusableSample, reading
from faultwise.files import decode
from faultwise.formats.containers import read_workbook
from faultwise.formats.limits import MAX_TEXT_BYTES

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx"}
SEPARATORS = ",;\t|"
TITLE_ROWS = 50  # how far down the header may stand
FILE_NAME = re.compile(r".+\.[A-Za-z]\w{0,4}")
# What tools call the two columns. The first that a table has is the one.
PATH_TITLES = ["path", "filepath", "imagepath", "imgpath", "filename", "imagename", "imagefile"]
PATH_TITLES += ["image", "img", "file", "imageid", "id"]
MAY_NAME_FILES = r"path|file|image|img|\bid\b"
LABEL_TITLES = ("label", "choice", "class", "category")
LOCATION = re.compile(r"([a-z]:[\\/]|/.+/|.*\\).*")  # the value of a setting, and no column's title
NUMBER_OR_TIME = re.compile(r"[-+\d.,:/ etz]*|nan", re.IGNORECASE)
NUMBER = re.compile(r"[-+\d.,eE]*")
PROTECTED = re.compile(r"^'(?=\s*[=+\-@])")  # the mark that keeps a spreadsheet from running a name
# The columns of a predictions table, besides path and those of the classes.
SCORES = {"uncertainty", "disagreement", "novelty", "model_id"}
PREDICTED = SCORES | {"decision", "reason", "label", "p_fault", "error", "time"}
PREDICTED |= {"spot_check", "spot_check_rate", "where_x", "where_y", "digest", "folder", "evidence_in"}
PREDICTED |= {"pass_below", "reject_above"}
VERDICT = "verdict"  # the column for inspectors

Record = tuple[int, list[str], list[str]]  # its first line's number, its lines, and its cells


@dataclass(frozen=True)
class Table:
    path: Path
    places: list[str]  # where each row stands in the file, for messages
    columns: dict[str, list[str]]
    path_title: str = "path"  # what the file calls that column
    arrays: dict[str, list[Any]] = field(default_factory=dict)  # a DataFrame's columns that hold samples

    def column(self, name: str, setting: str) -> list[str]:
        """A column that must exist and have no empty cell."""
        if fold(name) not in self.columns:
            raise InputError(
                f"{self.path} has no column `{name}`. Its columns are {', '.join(self.columns)}. "
                f"Rename one{f', or name it with --set {setting}=NAME' if setting else ''}."
            )
        cells = self.columns[fold(name)]
        if "" in cells:
            raise InputError(
                f"{self.path}, {self.places[cells.index('')]}: `{name}` is empty. "
                "Fill it in, or delete the row."
            )
        return cells

    def column_or_blank(self, name: str) -> list[str]:
        return self.columns.get(name, [""] * len(self.places))

    def files(self, column: str = "path") -> list[Path]:
        """The files that a column names. Only `path` must be there, and filled."""
        finder = Finder()
        cells = self.column("path", "") if column == "path" else self.columns.get(column, ())
        # Predictions name files as the command was given them: from the working folder, or a table's.
        usual = (
            [self.path.parent, Path(), *self.path.resolve().parents]
            if self.is_predictions
            else [self.path.parent]
        )
        stated = self.columns.get("folder") if self.is_predictions else None
        files = []
        for row, cell in (pair for pair in enumerate(cells) if pair[1]):
            name, roots = (
                cell.replace("\\", "/"),
                [Path(stated[row]), *usual] if stated and stated[row] else usual,
            )
            paths = [root / one for root in roots for one in (PROTECTED.sub("", name), name)]
            path = next(filter(_exists, paths), None)
            files.append(path or finder.respelled(paths[0]))
        if column != "path" or self.is_predictions or any(map(_exists, files)):
            return files
        # Only if none is in its place, or a namesake could stand in for a file that is missing.
        names = self.columns["path"]
        searched = any(SERVED.match(name) or not re.search(r"[\\/]", name) for name in names)
        found = finder.below(self.path, names) if searched else files
        return [one or file for one, file in zip(found, files, strict=True)]

    def sources(self, column: str) -> list[Any]:
        """For each row its file or array, or None where the cell is empty."""
        if column in self.arrays:
            return self.arrays[column]
        files = iter(self.files(column))
        return [next(files) if cell else None for cell in self.column_or_blank(column)]

    def further(self) -> list[dict[str, Any]]:
        """For each row, its further inputs by column. Numbers, as in path_length, are no files."""
        named = (name for name in self.columns if name.startswith("path_"))
        each = {
            name: self.sources(name) for name in named if not all(map(NUMBER.fullmatch, self.columns[name]))
        }
        return [
            {name: one[row] for name, one in each.items() if one[row] is not None}
            for row in range(len(self.places))
        ]

    @property
    def is_predictions(self) -> bool:
        """Also after columns were added, moved or deleted in a spreadsheet."""
        decisions = set(map(fold, set(self.columns.get("decision", ())))) - {""}
        decided = bool(decisions) and decisions <= {"pass", "review", "reject"}
        names = set(map(_as_written, self.columns))
        scored = any(name == "p_fault" or name.startswith("p_class_") for name in names)
        return scored or "likelier_label" in names or decided + len(SCORES & names) > 1

    def is_guessed(self, column: str) -> bool:
        """Whether a model wrote this column, and not a person."""
        return self.is_predictions and is_reserved(column) and _as_written(column) != VERDICT


def lists_parts(data: Any) -> bool:
    """Whether this is a DataFrame with a row for each part. pandas is not imported to find out."""
    return hasattr(data, "iloc") and "path" in (fold(str(name)) for name in getattr(data, "columns", ()))


def of_frame(frame: Any) -> Table:
    """A DataFrame, whose paths start from the working folder. Its cells may also hold arrays."""
    table = Table(Path("the DataFrame"), [f"row {index}" for index in frame.index], {})
    for title, cells in frame.items():
        if (name := fold(str(title))) in table.columns:
            raise InputError(f"{table.path} has two columns named `{name}`. Rename one.")
        values = [None if blank else cell for cell, blank in zip(cells, cells.isna(), strict=True)]
        table.columns[name] = [_as_cell(cell, row) for row, cell in enumerate(values)]
        if any(getattr(cell, "ndim", 0) for cell in values):
            table.arrays[name] = [Path(cell) if isinstance(cell, str) else cell for cell in values]
    return table


def _as_cell(value: Any, row: int) -> str:
    if getattr(value, "ndim", 0):
        return f"array {row}"
    return "" if value is None else str(value).strip()


def is_reserved(column: str) -> bool:
    """Whether this name has a meaning of its own in a table of predictions."""
    name = _as_written(column)
    return name in PREDICTED or name.startswith("p_class_") or name == VERDICT


def _as_written(column: str) -> str:
    """A header as faultwise writes it, though someone has tidied it to `P Fault`."""
    return re.sub("[ -]", "_", fold(column))


def read_sheets(path: Path, encoding: str | None = None) -> dict[str, Table | None]:
    try:
        return find_sheets(path, encoding)
    except UnusableSample as error:
        raise InputError(f"{path}: {error}.") from None


def find_sheets(path: Path, encoding: str | None = None) -> dict[str, Table | None]:
    """By sheet, the table under the first header with a `path` column. A text file has one nameless sheet."""
    sheets = {sheet: _table(path, sheet, text) for sheet, text in _texts(path, encoding).items()}
    found = [table for table in sheets.values() if table]
    if found and not any(table.places for table in found):
        raise InputError(f"{path} has a header but no rows.")
    return sheets


def find_table(path: Path, encoding: str | None = None) -> Table | None:
    found = [table for table in find_sheets(path, encoding).values() if table]
    return joined(found) if found else None


def joined(sheets: list[Table]) -> Table:
    """One table of all rows. A column that a sheet lacks is empty there."""
    if len(sheets) == 1:
        return sheets[0]
    names = {name: None for sheet in sheets for name in sheet.columns}
    columns = {name: [cell for sheet in sheets for cell in sheet.column_or_blank(name)] for name in names}
    return Table(
        sheets[0].path, [place for sheet in sheets for place in sheet.places], columns, sheets[0].path_title
    )


def _table(path: Path, sheet: str, text: str) -> Table | None:
    lines = text[:100_000].splitlines()
    for number, line in enumerate(lines[:TITLE_ROWS], 1):
        if not re.search(MAY_NAME_FILES, line.lower()):
            continue
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            if title := _path_title(path, line, lines[number:], separator):
                records = _records(path, text, separator)
                for _, _, cells in islice(records, number):
                    header = [fold(cell) for cell in cells]
                    if title in header and not any(map(LOCATION.fullmatch, header)):
                        return _collect(path, sheet, header, title, records, separator)
    return None


def _path_title(path: Path, line: str, below: list[str], separator: str) -> str | None:
    """The column that names files, if this line is a header and not a setting or a channel of a recording."""
    header = [fold(cell).strip('"') for cell in line.split(separator)]
    titles = {re.sub("[-_ ]", "", cell): cell for cell in header}
    title = next((titles[name] for name in PATH_TITLES if name in titles), None)
    if title is None or any(map(LOCATION.fullmatch, header)) or (title == "id" and len(header) > 2):
        return None
    rows = (next(csv.reader([row.replace("\0", "")], delimiter=separator), []) for row in below[:1000])
    cells = [cell for row in rows for cell in map(str.strip, row[header.index(title) :][:1]) if cell]
    labelled = bool(set(LABEL_TITLES) & set(header))
    if 2 * sum(bool(NUMBER_OR_TIME.fullmatch(cell)) for cell in cells) > len(cells):
        ids = all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
        there = os.path.isfile(path.parent / cells[0])  # noqa: PTH113
        return title if there or (labelled and (ids or title == "path")) else None
    named = 2 * sum(bool(FILE_NAME.fullmatch(cell)) for cell in cells) > len(cells)
    # A log may say in each row which file it came from.
    repeated = len(set(cells)) * 10 < len(cells) and not any(name.startswith("start") for name in header)
    return title if title == "path" or ((labelled or named) and not repeated) else None


def _records(path: Path, text: str, separator: str) -> Iterator[Record]:
    lines = [*io.StringIO(text, newline=None), "\n"]  # only an open quote reaches into this last one
    reader, done = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    with suppress(csv.Error):  # the rest of the file has become one cell, and too long
        for cells in reader:
            if reader.line_num == len(lines):
                break
            yield done + 1, lines[done : reader.line_num], cells
            done = reader.line_num
    if done < len(lines) - 1:
        raise _open_quote(path, f"line {done + 1}")


def _open_quote(path: Path, place: str) -> InputError:
    return InputError(
        f'{path}, {place}: a quote (") opens a cell and is not closed there, so the rows after it would be '
        "lost. Close the quote, or delete it."
    )


def _texts(path: Path, encoding: str | None) -> dict[str, str]:
    with reading("a table"):
        if path.suffix.lower() == ".xlsx":
            return read_workbook(path)
        with path.open("rb") as file:
            # A recording is told from a table by its start, without decoding all of it.
            start = file.read(100_000)
            named = re.search(MAY_NAME_FILES.encode(), start.lower().replace(b"\0", b""))
            return (
                {"": decode(start + file.read(min(path.stat().st_size, MAX_TEXT_BYTES)), encoding)}
                if named
                else {}
            )


def _collect(
    path: Path, sheet: str, titles: list[str], title: str, records: Iterator[Record], separator: str
) -> Table:
    header = ["path" if name == title else name for name in titles]
    names = [name for name in header if name]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"{path} has two columns named `{repeated.pop()}`. Rename one.")
    table = Table(path, [], {name: [] for name in names}, title)
    for number, lines, cells in records:
        place = f"sheet {sheet}, line {number}" if sheet else f"line {number}"
        if len(lines) > 1 and sum(_is_row(line, header, separator, path.parent) for line in lines) > 1:
            raise _open_quote(path, place)
        cells = [cell.strip(" \t\n\0\xa0") for cell in cells] + [""] * (len(header) - len(cells))
        if not any(cells) or [fold(cell) for cell in cells] == titles:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, {place} has more cells than the header. Put quotes around a name that "
                "holds the separator."
            )
        table.places.append(place)
        for name, cell in zip(header, cells, strict=False):
            if name:
                table.columns[name].append(cell)
    return table


def _is_row(line: str, header: list[str], separator: str, root: Path) -> bool:
    """Whether a line names a file where a row does. The further lines of a remark do not."""
    cells, position = line.split(separator), header.index("path")
    if len(cells) < max(position + 1, min(2, len(header))):
        return False
    # Counted from both ends, since a remark on either side may hold the separator.
    spots = {position, max(position, len(cells) - len(header) + position)}
    names = [cells[spot].strip(' \t\n"').replace("\\", "/") for spot in spots]
    full = len(cells) >= len(header) - 1
    is_file = os.path.isfile  # pathlib's raises on a remark that is too long for a name
    return any((full and FILE_NAME.fullmatch(name)) or is_file(root / name) for name in names)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):  # a name too long, which reading reports for that row
        return True
