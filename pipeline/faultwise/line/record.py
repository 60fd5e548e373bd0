"""The record of every decision: CSV files that only grow, and copies of the parts that people must see."""

import codecs
import csv
import errno
import io
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from faultwise.dataset.part import MAIN, Part
from faultwise.dataset.tables import PROTECTED, SEPARATORS
from faultwise.dataset.verdicts import KEPT, record_files
from faultwise.decision.monitor import Row
from faultwise.errors import InputError
from faultwise.files import decode, digest_of, drafting, sync, write_whole
from faultwise.formats.logs import Span
from faultwise.model import Model
from faultwise.store.spreadsheet import csv_bytes

COLUMNS = ["time", "file_digest", "pass_below", "reject_above", "model_name", KEPT + MAIN]
FILE_BYTES = 8 * 2**20  # some 20,000 rows, which a spreadsheet and `review` open quickly
COPIES, NO_COPY, LOCK = "kept", "none", ".lock"
START = codecs.BOM_UTF8 + b"path,decision,"


class Record:
    """It appends only to a file that it began and that nobody has touched since, or else begins another."""

    def __init__(self, folder: Path) -> None:
        if folder.is_file():
            raise InputError(f"{folder} is a file. Give --log the name of a folder.")
        (folder / COPIES).mkdir(parents=True, exist_ok=True)
        self.folder, self.lock = folder, FileLock(folder / LOCK, thread_local=False)
        try:
            self.lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another faultwise is recording in {folder}. Stop it, or give this one its own --log."
            ) from None
        self.file: Path | None = None
        self.columns, self.stamp, self.day = list[str](), (0, 0), date.today()
        for latest in record_files(folder)[-1:]:
            with suppress(PermissionError):  # a spreadsheet has it open, and readers skip a torn row
                _mend(latest)

    def close(self) -> None:
        self.lock.release()

    def append(
        self, model: Model, rows: Sequence[Row], parts: Sequence[Part], digests: Sequence[str]
    ) -> None:
        """Completes the rows, and returns once all of them are on the disk. If it fails, none is."""
        passing, rejecting = model.policy.thresholds
        for row, part, digest in zip(rows, parts, digests, strict=True):
            row |= {"file_digest": digest, "pass_below": passing, "reject_above": rejecting}
            row |= {"model_name": model.card.name, KEPT + MAIN: ""}
            if row["decision"] != "pass" or row["spot_check"]:
                row[KEPT + MAIN] = self._keep(part.source, digest)
                row |= {KEPT + name: self._keep(one, file_digest(one)) for name, one in part.further.items()}
        needed = list(dict.fromkeys([*model.columns, *COLUMNS, *(name for row in rows for name in row)]))
        if not (set(needed) <= set(self.columns) and self._extend(rows)):
            # Columns that come and go would otherwise begin a file each time.
            earlier = [name for name in self.columns if not name.startswith("p_class_")]
            self._begin(list(dict.fromkeys(needed + earlier * (self.day == date.today()))), rows)

    def _extend(self, rows: Sequence[Row]) -> bool:
        path, size = self.file, self.stamp[0]
        if not path or size >= FILE_BYTES or self.day != date.today() or _stamp(path) != self.stamp:
            return False
        added = csv_bytes(self.columns, rows)[len(csv_bytes(self.columns, [])) :]
        try:
            file = path.open("ab", buffering=0)
        except PermissionError:  # Excel has it open
            return False
        try:
            with file:
                try:
                    if file.write(added) < len(added):
                        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
                    os.fsync(file.fileno())
                except OSError:
                    file.truncate(size)
                    raise
                size += len(added)
        finally:
            self.stamp = size, _stamp(path)[1]
        return True

    def _begin(self, columns: list[str], rows: Sequence[Row]) -> None:
        day = date.today()
        used = [
            int(path.stem.rpartition("-")[2]) for path in record_files(self.folder) if str(day) in path.name
        ]
        paths = (self.folder / f"record-{day}-{number:03}.csv" for number in count(max(used, default=0) + 1))
        path = next(path for path in paths if not path.exists())
        write_whole(path, csv_bytes(columns, rows))
        self.file, self.columns, self.stamp, self.day = path, columns, _stamp(path), day

    def _keep(self, source: Any, digest: str) -> str:
        """An upload is gone after its request, and a camera may write its file again."""
        if not digest:
            return NO_COPY
        file = _file_of(source)
        copy = self.folder / COPIES / digest[:2] / f"{digest}{file.suffix}"
        if not copy.exists():
            with drafting(copy) as draft:
                try:
                    original = file.open("rb")
                except OSError:
                    return NO_COPY
                with original, draft.open("wb") as written:
                    shutil.copyfileobj(original, written)
                if digest_of(draft) != digest:
                    return NO_COPY
                sync(draft)
                draft.replace(copy)
        return copy.relative_to(self.folder).as_posix()


def check_record(folder: Path) -> None:
    if not ((folder / COPIES).is_dir() or any(folder.glob("*.csv"))):
        raise InputError(f"{folder} holds no record. Give the --log folder of `watch` or `serve`.")


def is_recorded(column: str) -> bool:
    """Whether the record writes this column itself."""
    return column in COLUMNS or column.startswith(KEPT + MAIN)


def file_digest(source: Any) -> str:
    """The SHA-256 of its file. It is empty for an array, and for a file that cannot be read."""
    with suppress(OSError):
        if isinstance(source, Path | Span) and _file_of(source).is_file():
            return digest_of(_file_of(source))
    return ""


def newest_first(folder: Path) -> list[Path]:
    """The record's files, and last any that someone has saved there under another name."""
    own = record_files(folder)
    return [*reversed(own), *sorted(set(folder.glob("*.csv")).difference(own))]


def rows_of(path: Path, sought: re.Pattern[str] | None = None) -> Iterator[dict[str, str]]:
    """The newest first. For speed, it skips most lines that in lower case do not hold what is `sought`."""
    header, _, text = decode(_whole(path.read_bytes())).partition("\n")
    if "decision" not in header or "model_id" not in header:
        return
    if sought and not sought.search(folded := text.lower()):
        return
    if sought and not ('"' in text and any(line.count('"') % 2 for line in text.split("\n"))):
        pairs = zip(text.split("\n"), folded.split("\n"), strict=True)
        text = "\n".join(line for line, low in pairs if sought.search(low))
    separator = max(SEPARATORS, key=header.count)  # a spreadsheet may have saved it with its own
    titles, *rows = csv.reader(io.StringIO(f"{header}\n{text}", newline=""), delimiter=separator)
    for cells in filter(any, reversed(rows)):
        plain = (PROTECTED.sub("", cell) if cell[:1] == "'" else cell for cell in cells)
        yield dict.fromkeys(titles, "") | dict(zip(titles, plain, strict=False))


def _whole(raw: bytes) -> bytes:
    """Without a last row that a kill or a power cut has torn. A line break between quotes ends no row."""
    end = len(raw)
    while raw.startswith(START) and end and (raw[end - 1] != ord("\n") or raw.count(b'"', 0, end) % 2):
        end = raw.rfind(b"\n", 0, end - 1) + 1
    return raw[:end]


def _mend(path: Path) -> None:
    """The torn end was never reported as judged. It is set aside, in case a person had typed it."""
    raw = path.read_bytes()
    if (size := len(_whole(raw))) < len(raw):
        with suppress(OSError):
            path.with_suffix(".torn").write_bytes(raw[size:])
        os.truncate(path, size)


def _file_of(source: Path | Span) -> Path:
    return source.path if isinstance(source, Span) else source


def _stamp(path: Path) -> tuple[int, int]:
    try:
        return (found := path.stat()).st_size, found.st_mtime_ns
    except FileNotFoundError:
        return 0, 0
