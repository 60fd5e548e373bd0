"""Results as CSV that a spreadsheet opens safely."""

import csv
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from faultwise.errors import InputError
from faultwise.files import replacing

FORMULA = re.compile(r"(?!-?\d+(\.\d+)?$)\s*[=+\-@]")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Rows gather in a file without a name, which not even a kill leaves behind.
    with tempfile.TemporaryFile(
        "w+", newline="", encoding="utf-8", errors="replace", dir=path.parent
    ) as file:
        write_rows(file, columns, rows)
        file.seek(0)
        with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as copy:
            shutil.copyfileobj(file, copy)


def write_rows(file: IO[str], columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows([_as_text(row[column]) for column in columns] for row in rows)


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def check_replaceable(path: Path, header: str) -> None:
    """Only an earlier result is overwritten: a slip of the hand must not cost a label table."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out a file name, such as predictions.csv.")
    if path.exists():
        with path.open("rb") as file:
            start = file.read(4096)
        if re.search(rb"(?im)^[^\n]*\bpath\b", start) and not start.startswith(header.encode()):
            raise InputError(f"{path} is a table that faultwise did not write. Choose another --out.")
