"""Label tables and lists of paths, as people and spreadsheets save them."""

import csv
import io
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from faultwise.data.containers import read_workbook
from faultwise.data.limits import MAX_TEXT_BYTES
from faultwise.errors import InputError, UnusableSample, reading
from faultwise.files import decode

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx"}
SEPARATORS = ",;\t|"
TITLE_ROWS = 50  # how far down the header may stand


@dataclass(frozen=True)
class Table:
    path: Path
    lines: list[int]  # where each row stands in the file, for messages
    columns: dict[str, list[str]]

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
                f"{self.path}, line {self.lines[cells.index('')]}: `{name}` is empty. "
                "Fill it in, or delete the row."
            )
        return cells

    def files(self) -> list[Path]:
        folder = cache(_entries)
        root = self.path.parent
        files = []
        for cell in self.column("path", ""):
            path = root / cell.replace("\\", "/")
            if not _exists(path):
                # Windows and macOS ignore letter case, so tables typed there need not match it.
                typed, path = path, Path()
                for part in typed.parts:
                    path = path / part if part == ".." else folder(path).get(fold(part), path / part)
            files.append(path)
        return files


def fold(text: str) -> str:
    """The form in which names are compared: case, spacing, a closing stop and the coding of accents aside."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def read_table(path: Path) -> Table | None:
    try:
        return find_table(path)
    except (UnusableSample, csv.Error) as error:
        raise InputError(f"{path}: {error}.") from None


def find_table(path: Path) -> Table | None:
    """The table under the first header that has a `path` column, if the file has one."""
    for rows in _readings(path):
        for _, cells in islice(rows, TITLE_ROWS):
            header = [fold(cell) for cell in cells]
            if "path" in header:
                return _collect(path, header, rows)
    return None


def _readings(path: Path) -> Iterator[Iterator[tuple[int, list[str]]]]:
    """The file's numbered rows under each separator that it may have, the likeliest first."""
    for text in _texts(path):
        header = next((line for line in text[:100_000].splitlines()[:TITLE_ROWS] if _may_be_header(line)), "")
        for separator in sorted(SEPARATORS, key=header.count, reverse=True) if header else ():
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
            yield ((reader.line_num, cells) for cells in reader)


def _texts(path: Path) -> list[str]:
    with reading("a table"):
        if path.suffix.lower() == ".xlsx":
            return list(read_workbook(path).values())
        with path.open("rb") as file:
            # A recording is told from a table by its start, without decoding all of it.
            start = file.read(100_000)
            named = b"path" in start.lower().replace(b"\0", b"")
            return [decode(start + file.read(MAX_TEXT_BYTES))] if named else []


def _may_be_header(line: str) -> bool:
    return any(fold(cell).strip('"') == "path" for mark in SEPARATORS for cell in line.split(mark))


def _collect(path: Path, header: list[str], rows: Iterator[tuple[int, list[str]]]) -> Table:
    names = [name for name in header if name]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"{path} has two columns named `{repeated.pop()}`. Rename one.")
    table = Table(path, [], {name: [] for name in names})
    for line, cells in rows:
        cells = [cell.strip(" \t\n\0\xa0") for cell in cells] + [""] * (len(header) - len(cells))
        if not any(cells) or [fold(cell) for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header. Put quotes around a name that "
                "holds the separator."
            )
        table.lines.append(line)
        for name, cell in zip(header, cells, strict=False):
            if name:
                table.columns[name].append(cell)
    if not table.lines:
        raise InputError(f"{path} has a header but no rows.")
    return table


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):  # a name too long, which reading reports for that row
        return True


def _entries(folder: Path) -> dict[str, Path]:
    """A folder's entries by folded name, less those that differ only in case."""
    entries: dict[str, list[Path]] = {}
    for entry in folder.iterdir() if folder.is_dir() else ():
        entries.setdefault(fold(entry.name), []).append(entry)
    return {name: found[0] for name, found in entries.items() if len(found) == 1}
