"""Frames on one scale and one canvas."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import cv2
import numpy as np

from faultwise.config.schema import Config, Physics
from faultwise.errors import InputError, UnusableSample
from faultwise.formats.frame import CELSIUS, Frame
from faultwise.formats.limits import MAX_VALUES
from faultwise.formats.sequence import FrameSequence
from faultwise.parallel import batched, in_parallel
from faultwise.sensors.image import descriptors
from faultwise.sensors.prepared import PICTURES, Prepared, Wanted

SMALLEST_AREA = 2**13  # smaller frames are enlarged: the backbone's first layers discard fine detail
MOST_ENLARGED = 4  # times the area. More costs time and shows nothing new.
NATIVE_AREA = 2**15  # frames up to here keep their size
LARGEST_AREA = 2**18
SORTED_AREA = 2**14  # pixels of a larger frame that its textures' quantiles are taken from, at most
AT_ONCE = 8  # frames in a thread's job
CELL = 16  # the backbone's stride. A size in between would be padded, and cost as much.
USUAL_DETAIL = 1.5  # spreads of a frame's fine detail, beyond which it stands out
LINE_GAIN = 1.5
MOST_GAIN = 3.0  # edges gain too, and would swamp the picture
SIZE_TOLERANCE = 0.1
FEWEST_CLIPPED = 12  # pixels can share the highest value by chance
CHANNEL_NAMES = {1: "grey", 3: "colour"}


@dataclass(frozen=True)
class ImagePreparation:
    unit: str
    depth: str
    channels: list[int]  # the channel counts seen in training
    mean: list[float]
    spread: float
    size: list[int]  # height and width that a frame is fitted into
    canvas: list[int]  # the same with a margin, so that no declared shift or turn cuts the frame
    isotherms: list[float]  # on the model's scale
    line_gain: float  # for each pixel that is merged with a line's when a frame is shrunk
    sides: list[list[int]]  # the least and the greatest height and width of training's files
    clipped: float  # the share of a frame that may lie at its highest value
    stride: int  # between the rows and columns that the textures' quantiles are taken from

    @classmethod
    def fit(cls, frames: Iterable[Frame], config: Config) -> "ImagePreparation":
        jobs = in_parallel(lambda some: list(map(_survey, some)), batched(frames, AT_ONCE))
        units, depths, shapes, files, means, variances, pixels, clipped = zip(*chain(*jobs), strict=True)
        _check_kelvin(config.physics, units[-1])
        channels = sorted({shape[2] for shape in shapes})
        centre = np.mean(means, axis=0)[: channels[-1]]
        spread = math.sqrt(np.mean(variances) + np.var(means, axis=0).mean()) or 1.0
        size = working_size(np.array(shapes)[:, :2], config.network.pixels)
        levels = np.quantile(np.concatenate(pixels), descriptors.ISOTHERM_QUANTILES)
        isotherms = ((levels - centre.mean()) / spread).tolist()
        canvas = _canvas(size, config.physics)
        scale = units[-1], depths[-1], channels, centre.tolist(), spread
        sides = [extreme(files, 0).tolist() for extreme in (np.min, np.max)]
        area = min(math.prod(size), np.max(shapes, 0)[:2].prod())
        most_clipped = 2 * float(np.quantile(clipped, 0.99))
        stride = math.ceil(math.sqrt(area / SORTED_AREA)) if area > NATIVE_AREA else 1
        return cls(*scale, size, canvas, isotherms, LINE_GAIN, sides, most_clipped, stride)

    @property
    def most_values(self) -> int:
        """A far larger frame is not worth decoding, since it cannot be of the same camera."""
        return min(MAX_VALUES, max(2**22, 4 * math.prod(self.sides[1])))

    def shifted(self, frame: Frame, offset: float, gain: float) -> Frame:
        mean = frame.values.mean()
        return replace(frame, values=(frame.values - mean) * np.float32(gain) + mean + offset * self.spread)

    @property
    def families(self) -> list[str]:
        return ["levels"]

    @property
    def picture_shape(self) -> list[int]:
        return [self.channels[-1], *self.canvas]

    def prepare(self, frame: Frame | FrameSequence, wanted: Wanted) -> Prepared:
        if isinstance(frame, FrameSequence):
            raise UnusableSample(
                f"a sequence of {len(frame)} pages, but the model was trained on single frames. "
                "Split the file, or train on sequences, or on one page with --set data.select=NUMBER"
            )
        values, count = frame.values, frame.values.shape[2]
        if (frame.unit, frame.depth) != (self.unit, self.depth) or count not in self.channels:
            raise UnusableSample(
                f"{CHANNEL_NAMES[count]} {frame.form}, but the model was trained on {self._form}"
            )
        measured = descriptors.Measured(self._scaled(values, min(self._zoom(values), 1)))
        arrays = {PICTURES: as_pictures(self.on_canvas(values))} if PICTURES in wanted else {}
        if "levels" in wanted:
            arrays["levels"] = measured.descriptors(self.isotherms, self.stride)
        return Prepared(arrays, measured.indicators(), self._doubt(frame))

    def is_one(self, array: np.ndarray) -> bool:
        return array.ndim < 3 or (array.ndim == 3 and array.shape[2] <= 4)

    def on_canvas(self, values: np.ndarray) -> np.ndarray:
        """Height × width × channels, with the frame in the middle and its border carried outwards."""
        zoom = self._zoom(values)
        fitted = self._scaled(_sharpened(values, zoom, self.line_gain) if zoom < 1 else values, zoom)
        rows, columns = self.canvas[0] - fitted.shape[0], self.canvas[1] - fitted.shape[1]
        margins = (rows // 2, rows - rows // 2, columns // 2, columns - columns // 2)
        return cv2.copyMakeBorder(fitted, *margins, cv2.BORDER_REPLICATE).reshape(*self.canvas, -1)

    def descriptor_names(self, family: str, count: int) -> list[str]:
        return descriptors.names(self.in_units(self.isotherms), self.channels[-1])

    def in_units(self, levels: list[float]) -> list[str]:
        return [f"{level * self.spread + np.mean(self.mean):.4g} {self.unit}" for level in levels]

    def indicator_names(self) -> list[tuple[str, str, float]]:
        low, high, unit = (
            ("coldest", "hottest", "K") if self.unit == CELSIUS else ("darkest", "brightest", self.unit)
        )
        levels = [(name, unit, self.spread) for name in (f"{low} parts", "typical level", f"{high} parts")]
        return [*levels, ("contrast", "", 1), ("fine detail", "", 1)]

    def on_sample(self, maps: np.ndarray, frame: Frame) -> np.ndarray:
        left, top, width, height = self.box(frame)
        return cv2.resize(maps[0, top : top + height, left : left + width], frame.values.shape[1::-1])

    def box(self, frame: Frame) -> tuple[int, int, int, int]:
        """The x, y, width and height of a frame on the canvas."""
        height, width = _zoomed(frame.values, self._zoom(frame.values))
        return (self.canvas[1] - width) // 2, (self.canvas[0] - height) // 2, width, height

    def in_file(self, point: tuple[float, float], frame: Frame) -> tuple[int, int]:
        """The x and y of the file's pixel that is nearest to a point on the canvas."""
        box = self.box(frame)
        axes = zip(point, box[:2], box[2:], frame.values.shape[1::-1], frame.corner, strict=True)
        x, y = (
            corner + min(max(int((at - start + 0.5) * side / fitted), 0), side - 1)
            for at, start, fitted, side, corner in axes
        )
        return x, y

    def summary(self) -> str:
        return (
            f"Images are {self._form}, worked on at {self.size[0]}×{self.size[1]} pixels "
            f"on one scale ({np.mean(self.mean):.4g} ± {self.spread:.4g} {self.unit})."
        )

    @property
    def _form(self) -> str:
        return f"{' or '.join(CHANNEL_NAMES[count] for count in self.channels)} {self.depth} {self.unit}"

    def _zoom(self, values: np.ndarray) -> float:
        return min(self.size[0] / values.shape[0], self.size[1] / values.shape[1])

    def _scaled(self, values: np.ndarray, zoom: float) -> np.ndarray:
        height, width = _zoomed(values, zoom)
        if zoom != 1:
            method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
            values = cv2.resize(values, (width, height), interpolation=method).reshape(height, width, -1)
        # A whole row of means, or numpy would step through the frame three colours at a time.
        centred = values - np.array([self.mean], np.float32).repeat(width, 0)
        return np.divide(centred, self.spread, centred)

    def _doubt(self, frame: Frame) -> str:
        # In a frame of another size, the region may lie beside the part.
        (height, width), slack = frame.file_shape, 0 if frame.whole else SIZE_TOLERANCE
        for side, least, most in zip((height, width), *self.sides, strict=True):
            if not (1 - slack) * least <= side <= (1 + slack) * most:
                trained = " to ".join(dict.fromkeys(f"{w}×{h}" for h, w in self.sides))
                return f"its size is {width}×{height} pixels, and training's was {trained}"
        if frame.over_range:
            return "its hottest pixels are over the camera's range"
        share = (count := _at_highest(frame.values)) / frame.values.size
        if share < 1 and count > max(FEWEST_CLIPPED, self.clipped * frame.values.size):
            return f"{share:.1%} of it is clipped at its highest value, far more than in training"
        return ""


def as_pictures(canvas: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(canvas.transpose(2, 0, 1))[None]


def _survey(frame: Frame) -> tuple[Any, ...]:
    """Its unit, depth, shapes, means, variance, a few pixels, and the share at its highest value."""
    values, (mean, deviation) = frame.values, cv2.meanStdDev(frame.values)
    pixels = cv2.resize(values, (24, 24), interpolation=cv2.INTER_NEAREST).ravel()
    moments = mean.repeat(3 // len(mean)), np.vdot(deviation, deviation) / len(mean)
    shapes = values.shape, frame.file_shape
    return frame.unit, frame.depth, *shapes, *moments, pixels, _at_highest(values) / values.size


def _at_highest(values: np.ndarray) -> int:
    return int(np.count_nonzero(values == values.max()))


def _zoomed(values: np.ndarray, zoom: float) -> tuple[int, int]:
    return max(1, round(values.shape[0] * zoom)), max(1, round(values.shape[1] * zoom))


def _sharpened(values: np.ndarray, zoom: float, gain: float) -> np.ndarray:
    """Shrinking averages a hairline with its surroundings. So what stands out is first made stronger."""
    reach = 2 * round(1 / zoom) + 1
    detail = cv2.blur(values, (reach, reach)).reshape(values.shape)
    np.subtract(values, detail, detail)
    usual = USUAL_DETAIL * float(cv2.meanStdDev(detail)[1].mean())
    detail -= detail.clip(-usual, usual)
    detail *= min(gain * (1 / zoom - 1), MOST_GAIN)
    return np.add(values, detail, detail)


def working_size(shapes: np.ndarray, area: int | None) -> list[int]:
    """Height and width for frames of these shapes. Past NATIVE_AREA, it grows as the root of their area."""
    height, width = np.quantile(shapes, 0.75, axis=0, method="higher").tolist()
    native = height * width
    if area is None:
        enlarged = max(native, min(SMALLEST_AREA, MOST_ENLARGED * native))
        wanted = enlarged if native <= NATIVE_AREA else math.isqrt(native * NATIVE_AREA)
        area = min(wanted, LARGEST_AREA)
    zoom = math.sqrt(area / native)
    cell = 1 if zoom == 1 else CELL
    return [max(2 * CELL, cell * round(side * zoom / cell)) for side in (height, width)]


def _canvas(size: list[int], physics: Physics) -> list[int]:
    height, width = size
    tilt = 90 if physics.symmetry == "rotation" else physics.tilt_deg
    angles = np.radians(np.linspace(0, tilt, 91))
    swept = [(a * np.cos(angles) + b * np.sin(angles)).max() for a, b in ((height, width), (width, height))]
    canvas = [
        math.ceil(turned + 2 * physics.placement * side) for turned, side in zip(swept, size, strict=True)
    ]
    return [max(canvas)] * 2 if physics.symmetry in ("dihedral", "rotation") else canvas


def _check_kelvin(physics: Physics, unit: str) -> None:
    if (physics.noise_k or physics.drift_k) and unit != CELSIUS:
        raise InputError(
            "physics.noise_k and physics.drift_k are in kelvin, but these images hold counts. "
            "Give the kelvin per count with --set data.scale=VALUE, or remove both settings."
        )
