"""Reading text, and writing files so that a failure leaves the earlier one whole."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from faultwise.errors import InputError, UnusableSample

FORMULA = re.compile(r"(?!-?\d+(\.\d+)?$)\s*[=+\-@]")  # text that a spreadsheet would run


def decode(raw: bytes, encoding: str | None = None) -> str:
    """`encoding` is data.encoding."""
    if encoding:
        try:
            return raw.decode(encoding).removeprefix("\ufeff")
        except UnicodeError:
            raise UnusableSample(f"not text in {encoding}. Change data.encoding, or remove it") from None
    if b"\0" not in raw:  # UTF-16 without its mark is valid UTF-8 too
        with suppress(UnicodeDecodeError):
            return raw.decode("utf-8-sig")
    from charset_normalizer import from_bytes  # slow to import

    text = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None:
        raise UnusableSample(
            "not text in UTF-8, UTF-16 or Windows-1252. Name its encoding, as in data.encoding=gbk"
        )
    return str(text)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_unlocked(path: Path) -> None:
    """On Windows, a file that Excel has open can be neither replaced nor renamed."""
    try:
        if path.is_file():
            path.open("rb+").close()
    except PermissionError:
        raise InputError(
            f"{path} is open in another program, or is read-only. Close it, or choose another --out."
        ) from None


def dated_stem(path: Path) -> str:
    """The stem of `path` and the time, as no file beside it is yet named."""
    first = f"{path.stem}.{datetime.now():%Y-%m-%d-%H%M%S}"
    stems = (f"{first}-{number}" if number > 1 else first for number in count(1))
    taken = [entry.name for entry in path.parent.iterdir()]
    return next(stem for stem in stems if not any(name.startswith(stem) for name in taken))


def set_aside(first: Path, *companions: Path) -> list[Path]:
    """Rename X.csv to X.DATE.csv, and companions such as X.html alike. Returns those that existed."""
    stem = dated_stem(first)
    return [
        path.rename(path.with_name(stem + path.name.removeprefix(first.stem)))
        for path in (first, *companions)
        if path.exists()
    ]


def draft_of(path: Path) -> Path:
    """A hidden, unused name beside `path`, so that renaming it cannot cross file systems."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a draft of `path`, which is gone after the block. Errors name the file that the user knows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(path)
    try:
        yield draft
    except OSError as error:
        if draft.name in str(error.filename):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once the block has succeeded."""
    with drafting(path) as draft:
        yield draft
        sync(draft)
        draft.replace(path)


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
