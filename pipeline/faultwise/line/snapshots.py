"""Private copies of watched files. What is digested, checked and scored is then one and the same content."""

import errno
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from faultwise.config.schema import Data
from faultwise.dataset.part import Part
from faultwise.dataset.sifting import sift
from faultwise.errors import UnusableSample
from faultwise.formats import pictures
from faultwise.formats.logs import Span
from faultwise.formats.reading import SUFFIXES, Source

# A file of these types is a mask or an annotation if it has a namesake of one of those.
NAMESAKES = {".png": {".jpg", ".jpeg"}, ".txt": pictures.SUFFIXES, ".json": SUFFIXES["signal"] - {".json"}}


@dataclass(frozen=True, slots=True)
class Unusable(Part):
    """A part whose row is to say `error`."""

    error: str = ""

    def source_of(self, *_: object) -> Source:
        raise UnusableSample(self.error)


def file_of(source: Source) -> Path:
    file = source.path if isinstance(source, Span) else source
    assert isinstance(file, Path)
    return file


def moved(source: Source, file: Path) -> Source:
    return replace(source, path=file) if isinstance(source, Span) else file


def copy_of(file: Path, root: Path, scratch: Path) -> Path:
    """It keeps its name and its folders below `root`, which say whether it is a mask."""
    copy = Path(tempfile.mkdtemp(dir=scratch), file.relative_to(root) if root in file.parents else file.name)
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copyfile(file, copy)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # our trouble, and not the file's
            raise
        raise UnusableSample((error.strerror or "not a regular file").lower()) from error
    return copy


def is_part(file: Path, copy: Path, scratch: Path, reading: Data) -> bool:
    """As `predict` would decide it, without listing a folder that may be huge."""
    for suffix in NAMESAKES.get(file.suffix.lower(), ()):
        if file.with_suffix(suffix).exists() or file.with_suffix(suffix.upper()).exists():
            copy.with_suffix(suffix).touch()
    top = scratch / copy.relative_to(scratch).parts[0]
    return copy in sift(top, reading.kind, [], encoding=reading.encoding)
