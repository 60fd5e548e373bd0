"""How long a file must stay unchanged before it counts as written. Its content says more than a clock."""

from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high

from faultwise.dataset.part import Part
from faultwise.errors import UnusableSample
from faultwise.formats import pictures
from faultwise.formats.logs import Span
from faultwise.formats.reading import TEXT
from faultwise.formats.sequence import FrameSequence
from faultwise.input import Input

QUIET = 0.1  # seconds, for a file that is evidently whole
UNSURE = 5.0  # for one that nothing speaks against, although more might follow
PATIENCE = 15.0  # for one that looks unfinished
TAIL = 2**16  # bytes
REMEMBERED = 9


@dataclass(frozen=True)
class Shape:
    kind: tuple[str, str]  # the input and the file type
    readable: bool
    zeros: int = 0  # bytes at its end, which a writer may have reserved and not yet filled
    length: int | None = None  # in values or frames, if a file of this type can be read in part. 0: a log.
    cut: bool = False  # its last line has no end


def shape_of(source: Input, part: Part, file: Path) -> Shape:
    kind = source.name, (suffix := file.suffix.lower())
    try:
        sample = source.read(part)
        length = len(sample.notes()) if isinstance(sample, FrameSequence) else sample.values.size
    except UnusableSample:
        return Shape(kind, readable=False)
    tail = tail_of(file)
    zeros = len(tail) - len(tail.rstrip(b"\0"))
    if suffix == ".npy" or (suffix in pictures.SUFFIXES and not source.takes_sequences):
        return Shape(kind, True, zeros)
    is_log = isinstance(part.source_of(source.name), Span)
    return Shape(kind, True, zeros, 0 if is_log else length, suffix in TEXT and is_cut(tail))


def tail_of(file: Path) -> bytes:
    with file.open("rb") as opened:
        opened.seek(max(0, file.stat().st_size - TAIL))
        return opened.read()


def is_cut(text: bytes) -> bool:
    return not text.rstrip(b"\0").endswith((b"\n", b"\r"))


class Usual:
    """The latest files of each kind that were judged. One that looks like them need not wait."""

    def __init__(self) -> None:
        self.shapes = defaultdict[tuple[str, str], deque[Shape]](lambda: deque(maxlen=REMEMBERED))

    def add(self, shape: Shape) -> None:
        if shape.readable:
            self.shapes[shape.kind].append(shape)

    def wait_for(self, shape: Shape) -> float:
        earlier = self.shapes.get(shape.kind, ())
        zeros = median_high([one.zeros for one in earlier] or [0])
        if not shape.readable or shape.zeros > 1.25 * zeros + 64:
            return PATIENCE
        if shape.length is None:
            return QUIET
        lengths = [one.length or 0 for one in earlier] or [0]
        if shape.length < min(lengths) or (shape.cut and not any(one.cut for one in earlier)):
            return PATIENCE
        return QUIET if shape.length == median_high(lengths) > 0 and not shape.cut else UNSURE
