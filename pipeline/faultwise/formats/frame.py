"""Images, read with their values kept."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from faultwise.config.schema import Data
from faultwise.errors import UnusableSample
from faultwise.formats.hot_spots import hides_hot_spot
from faultwise.formats.limits import LARGEST, MIN_SIDE, check_values

CELSIUS, COUNTS = "°C", "counts"
PRINT_SIDE = 48
ABSOLUTE_ZERO, FULL_SCALE, NO_DATA = -273, 65535, -9999
REPAIR_REACH = 8  # pixels
MAX_FAULTY = 0.05  # share of the pixels. More could hide a defect.


@dataclass(frozen=True)
class Whole:
    """The frame that a region was cut from."""

    shape: tuple[int, ...]  # height and width
    corner: tuple[int, int]  # x and y of the region in it
    digest: str


@dataclass(frozen=True)
class Frame:
    values: np.ndarray  # float32: height × width × 1 or 3 (RGB)
    unit: str
    depth: str  # as stored: "8-bit", "16-bit" or "float"
    faulty: np.ndarray | None = None  # dead, stuck and NaN pixels
    over_range: bool = False  # some of those may be a hot spot that the camera could not measure
    whole: Whole | None = None  # if the values are only data.region

    @property
    def corner(self) -> tuple[int, int]:
        """The x and y of its first value, in the file's pixels."""
        return self.whole.corner if self.whole else (0, 0)

    @property
    def file_shape(self) -> tuple[int, ...]:
        return self.whole.shape if self.whole else self.values.shape[:2]

    def repaired(self) -> "Frame":
        """With each faulty pixel as the mean of its sound neighbours."""
        if self.faulty is None:
            return self
        values, missing = np.where(self.faulty, np.float32(0), self.values), self.faulty.copy()
        for _ in range(REPAIR_REACH):
            if missing.any():
                total, count = _sum_around(values), _sum_around((~missing).astype(np.float32))
                reached = missing & (count > 0)
                values[reached], missing[reached] = total[reached] / count[reached], False
        if missing.any():
            raise UnusableSample(
                f"an area over {2 * REPAIR_REACH} pixels across holds no numbers, and could hide a defect"
            )
        return replace(self, values=values, faulty=None)

    @property
    def form(self) -> str:
        """What must agree for the values of two samples to be comparable."""
        return f"{self.depth} {self.unit}"

    @property
    def channels(self) -> list[str]:
        """Those that every sample must have. Grey and colour frames can be mixed."""
        return []

    @property
    def traits(self) -> dict[str, str | float]:
        """What a label should not depend on."""
        height, width, channels = self.values.shape
        return {
            "image size": height * width + width / 1e6,
            "bit depth": self.depth,
            "number of colours": channels,
        }

    def fingerprint(self) -> np.ndarray:
        method = cv2.INTER_AREA if min(self.values.shape[:2]) >= PRINT_SIDE else cv2.INTER_LINEAR
        small = np.atleast_3d(cv2.resize(self.values, (PRINT_SIDE, PRINT_SIDE), interpolation=method)).mean(2)
        return np.sign(np.diff(np.diff(small), axis=0)).astype(np.int8).ravel()

    def facts(self) -> dict[str, Any]:
        values = self.values
        shape = dict(zip(("height", "width", "channels"), values.shape, strict=True))
        values = values[abs(values) < LARGEST]
        levels = {"min": values.min(), "mean": values.mean(dtype=np.float64), "max": values.max()}
        rounded = {name: float(f"{level:.8g}") for name, level in levels.items()}
        return {
            "kind": "image",
            **shape,
            **rounded,
            "unit": self.unit,
            "depth": self.depth,
            "repaired_pixels": int(np.sum(self.faulty is not None and self.faulty)),
            "over_range": self.over_range,
        }


def to_frame(pixels: np.ndarray, settings: Data) -> Frame:
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or min(pixels.shape[:2]) < MIN_SIDE:
        raise UnusableSample(
            f"shape {pixels.shape}, but an image is height × width (× 3 for RGB), "
            f"at least {MIN_SIDE} pixels each way"
        )
    return _region(pixels, settings.region, settings) if settings.region else _frame(pixels, settings)


def checksum(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()


def _region(pixels: np.ndarray, region: list[int], settings: Data) -> Frame:
    (x, y, width, height), shape = region, pixels.shape[:2]
    if x + width > shape[1] or y + height > shape[0]:
        raise UnusableSample(
            f"its {shape[1]}×{shape[0]} pixels do not hold data.region, which is {x},{y},{width},{height} "
            f"and needs {x + width}×{y + height}"
        )
    # The digest is the one that the file has without a region, since `review` reads it without the model.
    whole = pixels
    with suppress(UnusableSample):  # what is wrong outside the region does not matter
        whole = _frame(pixels, settings).repaired().values
    frame = _frame(pixels[y : y + height, x : x + width], settings)
    return replace(frame, whole=Whole(shape, (x, y), checksum(whole)))


def _frame(pixels: np.ndarray, settings: Data) -> Frame:
    pixels = pixels[..., :3]
    if pixels.shape[2] == 3 and _is_grey(pixels[::8, ::8]) and _is_grey(pixels):
        pixels = pixels[..., :1]
    check_values(pixels.shape[0] * pixels.shape[1])
    with np.errstate(over="ignore"):
        values = np.array(pixels, np.float32, order="C")
    floating = pixels.dtype.kind == "f"
    depth, unit = ("float", CELSIUS) if floating else (f"{8 * pixels.itemsize}-bit", COUNTS)
    faulty = None if depth == "8-bit" else _faulty(values)
    over_range = faulty is not None and _is_over_range(values, faulty)
    if settings.scale or settings.offset:
        values, unit = values * (settings.scale or 1) + settings.offset, CELSIUS
    return Frame(values, unit, depth, faulty, over_range)


def _faulty(values: np.ndarray) -> np.ndarray | None:
    """Pixels that hold no measurement, or None if there is none."""
    low, high = values.min(), values.max()
    if (low > 0 or (low > ABSOLUTE_ZERO and values.all())) and high < FULL_SCALE:
        return None
    faulty = ~(abs(values) < LARGEST) | (values == NO_DATA)
    if faulty.mean() > MAX_FAULTY:
        raise UnusableSample(
            f"{faulty.mean():.0%} of the pixels are not numbers, and at most {MAX_FAULTY:.0%} may be"
        )
    # Optics cannot make a lone pixel black or full. An area can be either, and stays as it is.
    for extreme, most in (
        ((values == 0) | (abs(values - ABSOLUTE_ZERO) < 0.2), 4),
        (values == FULL_SCALE, 2),
    ):
        faulty |= extreme & (_sum_around(extreme.astype(np.float32)) <= most)
    return faulty


def _is_over_range(values: np.ndarray, faulty: np.ndarray) -> bool:
    if (abs(values) >= LARGEST).any():
        return True
    blank = faulty & (np.isnan(values) | (values == NO_DATA) | (values == FULL_SCALE))
    return hides_hot_spot(np.where(faulty, 0, values).mean(2), faulty.sum(2) == 0, blank.sum(2) > 0)


def _sum_around(values: np.ndarray) -> np.ndarray:
    return np.atleast_3d(cv2.boxFilter(values, -1, (3, 3), normalize=False))


def _is_grey(rgb: np.ndarray) -> bool:
    return bool((rgb[..., 1:] == rgb[..., :1]).all())
