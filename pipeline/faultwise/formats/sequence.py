"""A file of several frames, of which only one is in memory at a time."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from faultwise.config.schema import Data
from faultwise.errors import UnusableSample, reading
from faultwise.formats.frame import Frame, checksum
from faultwise.formats.limits import check_frames


class Noted(NamedTuple):
    """Of one frame."""

    digest: str
    judged: str  # the digest of data.region alone
    lowest: float
    highest: float


@dataclass(frozen=True, eq=False)
class FrameSequence:
    length: int
    height: int  # of data.region, if there is one
    width: int
    unit: str
    depth: str
    rate_hz: float | None  # frames a second, if the file states it
    load: Callable[[int], Frame]  # reads the file anew, so that it is never left open
    # What is known of the frames, so that they need not be decoded again: by frame, and by who measured them.
    noted: dict[int, Noted] = field(default_factory=dict, init=False)
    measured: dict[str, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, sample: "Frame | FrameSequence") -> "FrameSequence":
        if isinstance(sample, FrameSequence):
            return sample
        height, width, _ = sample.values.shape
        return cls(1, height, width, sample.unit, sample.depth, None, [sample].__getitem__)

    def __len__(self) -> int:
        return self.length

    @property
    def form(self) -> str:
        return f"{self.depth} {self.unit}"

    def frames(self) -> Iterator[Frame]:
        return map(self.frame, range(self.length))

    def frame(self, index: int) -> Frame:
        """Counted from 0, and repaired."""
        index = range(self.length)[index]
        with _numbered(index):
            frame = self._as_stored(index).repaired()
        if index not in self.noted:
            judged, extremes = checksum(frame.values), (float(frame.values.min()), float(frame.values.max()))
            self.noted[index] = Noted(frame.whole.digest if frame.whole else judged, judged, *extremes)
        return frame

    def notes(self) -> list[Noted]:
        for index in range(self.length):
            if index not in self.noted:
                self.frame(index)
        return [self.noted[index] for index in range(self.length)]

    def digest(self, region: bool = False) -> str:
        each = (one.judged if region else one.digest for one in self.notes())
        return hashlib.sha256("".join(each).encode()).hexdigest()

    @property
    def hottest(self) -> int:
        peaks = [one.highest for one in self.notes()]
        return peaks.index(max(peaks))

    def facts(self) -> dict[str, Any]:
        each = []
        for index in range(self.length):
            with _numbered(index):
                each.append(self._as_stored(index).facts())
        return each[0] | {
            "min": min(facts["min"] for facts in each),
            "mean": float(f"{sum(facts['mean'] for facts in each) / self.length:.8g}"),
            "max": max(facts["max"] for facts in each),
            "repaired_pixels": sum(facts["repaired_pixels"] for facts in each),
            "over_range": any(facts["over_range"] for facts in each),
            "frames": self.length,
            "rate_hz": self.rate_hz,
        }

    def _as_stored(self, index: int) -> Frame:
        frame = self.load(index)
        height, width, _ = frame.values.shape
        if (height, width, frame.form) != (self.height, self.width, self.form):
            raise UnusableSample(
                f"it has {width}×{height} pixels of {frame.form}, and the first has "
                f"{self.width}×{self.height} of {self.form}. Export the file again"
            )
        return frame


def frame_or_sequence(
    length: int, load: Callable[[int], Frame], settings: Data, rate_hz: float | None = None
) -> Frame | FrameSequence:
    """A plain frame if there is only one, or if data.select gives its number."""
    check_frames(length)
    if length == 1:
        return load(0)
    if len(settings.select) == 1 and settings.select[0].isdecimal():
        if not 1 <= (number := int(settings.select[0])) <= length:
            raise UnusableSample(f"it has {length} pages, so data.select must be from 1 to {length}")
        return load(number - 1)
    with _numbered(0):
        first = load(0)
    height, width, _ = first.values.shape
    return FrameSequence(length, height, width, first.unit, first.depth, rate_hz or settings.rate_hz, load)


@contextmanager
def _numbered(index: int) -> Iterator[None]:
    try:
        with reading("a frame"):
            yield
    except UnusableSample as error:
        raise UnusableSample(f"frame {index + 1}: {error}") from None
