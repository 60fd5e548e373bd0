"""Reading text, and writing files so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from faultwise.errors import UnusableSample


def decode(raw: bytes) -> str:
    text = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None:
        raise UnusableSample("not text in UTF-8, UTF-16 or Windows-1252")
    return str(text)


def draft_of(path: Path) -> Path:
    """A hidden, unused name beside `path`, so that renaming it cannot cross file systems."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(path)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `folder`, absent or empty, once the block has succeeded."""
    folder = folder.resolve()
    draft = draft_of(folder)
    draft.mkdir(parents=True)
    try:
        yield draft
        if folder.exists():
            for entry in draft.iterdir():  # it may be someone's working folder, so it stays
                entry.rename(folder / entry.name)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
