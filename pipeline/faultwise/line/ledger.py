"""Which files have their rows. It is rebuilt from the record at every start, so the two cannot disagree."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

KEY, BYTES, MODIFIED = "file_key", "file_bytes", "file_modified"
LEFT, TABLE = "file_rows_left", "file_table"
COLUMNS = KEY, BYTES, MODIFIED, LEFT, TABLE
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Stamp(NamedTuple):
    """What the file system says of a file."""

    size: int
    modified: int
    changed: int  # with the inode, it shows a rewrite that kept the size and the time
    inode: int

    @classmethod
    def of(cls, path: str) -> "Stamp | None":
        try:
            found = os.stat(path)  # noqa: PTH116
        except (OSError, ValueError):
            return None
        return cls(found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)

    @property
    def texts(self) -> tuple[str, str]:
        """Its size and time, as the record has them."""
        return str(self.size), (EPOCH + timedelta(microseconds=self.modified // 1000)).isoformat()


class Entry(NamedTuple):
    """Of the latest content under a name. The first three are hashes, and 0 where they are unknown."""

    stamp: int = 0
    recorded: int = 0  # its size and time
    content: int = 0
    rows_left: int = 0  # of a file with several rows, after a kill among them
    reused: bool = False  # the name has had other content
    listed: bool = False  # by a table
    failed: bool = False
    further: bool = False  # a mask or a further input in a table, and no part of its own

    def holds(self, sha256: str) -> bool:
        return self.content == hash((sha256,))


class Ledger:
    def __init__(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """`rows` are the record's, the newest first."""
        # In memory, which a full disk cannot harm. It takes a fifth of the room of a dict.
        self.database = sqlite3.connect(":memory:")
        self.database.execute(f"CREATE TABLE files (key INTEGER PRIMARY KEY, {', '.join(Entry._fields)})")
        for row in rows:
            if key := row.get(KEY):  # which the rows of `serve` lack
                entry, newer = _entry_of(row), self._get(key)
                self._put(key, newer._replace(reused=_is_reused(entry, newer)) if newer.recorded else entry)

    def get(self, path: str) -> Entry:
        return self._get(key_of(path))

    def update(self, path: str, **fields: Any) -> None:
        self._put(key := key_of(path), self._get(key)._replace(**fields))

    def add(self, row: Mapping[str, Any]) -> None:
        entry = _entry_of(row)
        self._put(row[KEY], entry._replace(reused=_is_reused(self._get(row[KEY]), entry)))

    def is_settled(self, path: str, stamp: Stamp, entry: Entry) -> bool:
        """Whether the file is as it was when it was dealt with."""
        if not entry.stamp and not entry.rows_left and entry.recorded == hash(stamp.texts):
            self.update(path, stamp=hash(stamp))
            return True
        return entry.stamp == hash(stamp)

    def _get(self, key: str) -> Entry:
        found = self.database.execute("SELECT * FROM files WHERE key = ?", (hash(key),)).fetchone()
        return Entry(*found[1:]) if found else Entry()

    def _put(self, key: str, entry: Entry) -> None:
        self.database.execute(f"REPLACE INTO files VALUES (?{', ?' * len(entry)})", (hash(key), *entry))


def _entry_of(row: Mapping[str, Any]) -> Entry:
    return Entry(
        recorded=hash((row[BYTES], row[MODIFIED])),
        content=hash((row["file_digest"],)),
        rows_left=int(row[LEFT] or 0),
        listed=bool(row[TABLE]),
        failed=bool(row["error"]),
    )


def _is_reused(older: Entry, newer: Entry) -> bool:
    return older.reused or newer.reused or (older.content not in (0, newer.content) and not older.failed)


def key_of(path: str) -> str:
    """Any file name comes back from a CSV file in this form. The letter keeps it text in a spreadsheet."""
    return "f" + hashlib.blake2s(os.fsencode(path), digest_size=8).hexdigest()


def columns_of(path: str, stamp: Stamp | None, rows_left: int, table: str) -> dict[str, str]:
    texts = stamp.texts if stamp else ("", "")
    return dict(zip(COLUMNS, (key_of(path), *texts, str(rows_left), table), strict=True))
