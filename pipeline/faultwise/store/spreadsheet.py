"""Results as CSV that a spreadsheet opens safely."""

import csv
import io
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from faultwise.files import FORMULA, replacing

ENCODING = "utf-8-sig"  # without the byte order mark, Excel garbles names that are not Latin


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Rows gather in a file without a name, which not even a kill leaves behind.
    with tempfile.TemporaryFile(
        "w+", newline="", encoding="utf-8", errors="replace", dir=path.parent, prefix=path.name
    ) as file:
        write_rows(file, columns, rows)
        file.seek(0)
        with replacing(path) as draft, draft.open("w", newline="", encoding=ENCODING) as copy:
            shutil.copyfileobj(file, copy)


def csv_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    table = io.StringIO()
    write_rows(table, columns, rows)
    return table.getvalue().encode(ENCODING, errors="replace")


def write_rows(file: IO[str], columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    writer = csv.writer(file)
    writer.writerow(columns)
    writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows)


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
