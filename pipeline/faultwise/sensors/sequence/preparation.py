"""Every frame of a sequence is measured as an image is, one at a time. The network sees a few of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from faultwise.config.schema import Config
from faultwise.formats.frame import Frame
from faultwise.formats.sequence import FrameSequence
from faultwise.sensors.image.preparation import ImagePreparation, as_pictures
from faultwise.sensors.prepared import FRAMES, PICTURES, Prepared, Wanted
from faultwise.sensors.sequence import course

WINDOWS = 4  # frames that the network sees
SURVEYED = 8  # evenly spaced frames, where a few can stand for all
NEARBY = 5  # frames, from whose median one stands out
PEAK_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.97)  # of all training frames' hottest points
# The columns of `Measurements.rows`
PEAK, TYPICAL, INDICATORS, DESCRIPTORS = 0, 2, slice(1, 6), slice(6, None)
Film = Frame | FrameSequence  # a lone frame is a sequence of one


@dataclass(frozen=True)
class Measurements:
    rows: np.ndarray  # one for each frame
    doubt: str
    windows: list[int]  # the frames that the network sees


@dataclass(frozen=True)
class SequencePreparation:
    image: ImagePreparation
    isotherms: list[float]  # on the model's scale
    rate_hz: float | None  # taken for a file that states none. Without it, time is counted in frames.
    lengths: list[int]  # the least and the greatest in training

    @classmethod
    def fit(cls, samples: Iterable[Film], config: Config) -> "SequencePreparation":
        each = list(map(FrameSequence.of, samples))
        frames = (one.frame(index) for one in each for index in _surveyed(one, [one.hottest]))
        image = ImagePreparation.fit(frames, config)
        peaks = np.quantile([noted.highest for one in each for noted in one.notes()], PEAK_QUANTILES)
        rates, lengths = [one.rate_hz for one in each if one.rate_hz], list(map(len, each))
        rate = float(np.median(rates)) if rates else None
        return cls(image, _on_scale(peaks, image).tolist(), rate, [min(lengths), max(lengths)])

    def state(self) -> dict[str, Any]:
        return vars(self) | {"image": vars(self.image)}

    @classmethod
    def restore(cls, image: dict[str, Any], **others: Any) -> "SequencePreparation":
        return cls(ImagePreparation(**image), **others)

    @property
    def families(self) -> list[str]:
        return ["levels", "course"]

    @property
    def most_values(self) -> int:
        return self.image.most_values

    @property
    def picture_shape(self) -> list[int]:
        return self.image.picture_shape

    def prepare(self, sample: Film, wanted: Wanted) -> Prepared:
        sequence = FrameSequence.of(sample)
        rows, rate = (
            (found := self.measured(sequence)).rows,
            self.rate_hz and (sequence.rate_hz or self.rate_hz),
        )
        each = rows[:, DESCRIPTORS]
        arrays = {
            FRAMES: np.ascontiguousarray(each),
            "levels": np.r_[each.max(0), each.min(0)],
            "course": course.describe(rows[:, PEAK], rows[:, TYPICAL], self.isotherms, rate or 1),
        }
        if PICTURES in wanted:
            canvases = (self.image.on_canvas(sequence.frame(index).values) for index in found.windows)
            arrays[PICTURES] = np.concatenate(list(map(as_pictures, canvases)))
        # The least contrast and detail, so that one blank frame shows.
        low, typical, high, contrast, detail = rows[:, INDICATORS].T.astype(np.float64)
        indicators = np.array([low.min(), typical.mean(), high.max(), contrast.min(), detail.min()])
        return Prepared({name: arrays[name] for name in arrays if name in wanted}, indicators, found.doubt)

    def measured(self, sequence: FrameSequence) -> Measurements:
        """The one pass over all frames. The sequence keeps the result."""
        if repr(self) not in sequence.measured:
            each, doubts = zip(*(self._row(frame) for frame in sequence.frames()), strict=True)
            doubt = next((f"frame {number}: {one}" for number, one in enumerate(doubts, 1) if one), "")
            if 2 * len(sequence) < self.lengths[0]:
                doubt = f"it ends at frame {len(sequence)}, and training's shortest had {self.lengths[0]}"
            rows = np.array(each)
            sequence.measured[repr(self)] = Measurements(rows, doubt, _windows(rows))
        return sequence.measured[repr(self)]

    def changed(self, sample: Film, change: Callable[[Frame], Frame]) -> FrameSequence:
        """With every frame changed alike. A few are measured again, and the others move as the nearest."""
        sequence = FrameSequence.of(sample)
        before = self.measured(sequence)
        probed = _surveyed(sequence, before.windows)
        moves = (
            np.array([self._row(change(sequence.frame(index)))[0] for index in probed]) - before.rows[probed]
        )
        nearest = abs(np.c_[: len(sequence)] - probed).argmin(1)
        changed = replace(sequence, load=lambda index: change(sequence.frame(index)))
        changed.measured[repr(self)] = replace(before, rows=before.rows + moves[nearest])
        return changed

    def shifted(self, sample: Film, offset: float, gain: float) -> FrameSequence:
        return self.changed(sample, partial(self.image.shifted, offset=offset, gain=gain))

    def is_one(self, array: np.ndarray) -> bool:
        return array.ndim < 4 or (array.ndim == 4 and array.shape[3] <= 4)

    def descriptor_names(self, family: str, count: int) -> list[str]:
        if family == "course":
            return course.names(self.image.in_units(self.isotherms))
        return self.image.descriptor_names(family, count) * (1 if family == FRAMES else 2)

    def indicator_names(self) -> list[tuple[str, str, float]]:
        return self.image.indicator_names()

    def on_sample(self, maps: np.ndarray, frame: Frame) -> np.ndarray:
        return self.image.on_sample(maps, frame)

    def summary(self) -> str:
        lengths = " to ".join(map(str, dict.fromkeys(self.lengths)))
        rate = f", at {self.rate_hz:g} a second" if self.rate_hz else ""
        return f"Each part is a sequence of {lengths} frames{rate}. {self.image.summary()}"

    def _row(self, frame: Frame) -> tuple[np.ndarray, str]:
        one, peak = self.image.prepare(frame, ["levels"]), _on_scale(frame.values.max(), self.image)
        return np.r_[peak, one.indicators, one.arrays["levels"]].astype(np.float32), one.doubt


def _on_scale(levels: Any, image: ImagePreparation) -> np.ndarray:
    return (levels - np.mean(image.mean)) / image.spread


def _surveyed(sequence: FrameSequence, also: list[int]) -> list[int]:
    return sorted({*np.linspace(0, len(sequence) - 1, SURVEYED).round().astype(int).tolist(), *also})


def _windows(rows: np.ndarray) -> list[int]:
    """The hottest frame, and those that stand out most from the frames around them."""
    if len(rows) <= WINDOWS:
        return list(range(len(rows)))
    departures = abs(rows - median_filter(rows, (NEARBY, 1), mode="mirror"))
    unlike = np.square(np.arcsinh(departures / (departures.mean(0) + 1e-6))).sum(1)
    unlike[rows[:, PEAK].argmax()] = np.inf
    return sorted(np.argsort(unlike)[-WINDOWS:].tolist())
