"""Where on a frame the defect is. A mask is a training target, and never an input."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import ArrayLike

from faultwise.errors import InputError, UnusableSample, reading
from faultwise.formats.frame import Frame


class Mask(Protocol):
    def pixels(self, shape: tuple[int, ...]) -> np.ndarray:
        """True on the defect, for a whole frame of this height and width. Raises UnusableSample."""


@dataclass(frozen=True, slots=True)
class MaskFile:
    """An image that is not zero on the defect."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def pixels(self, shape: tuple[int, ...]) -> np.ndarray:
        marked = self.marked()
        if marked.shape != shape:
            sizes = (f"{width}×{height}" for height, width in (marked.shape, shape))
            raise UnusableSample("it is {} pixels, but its image is {}".format(*sizes))
        return marked

    def marked(self) -> np.ndarray:
        with reading("a mask"):
            if self.path.suffix.lower() == ".npy":
                values = np.load(self.path, mmap_mode="r", allow_pickle=False)
            else:
                values = cv2.imdecode(np.fromfile(self.path, np.uint8), cv2.IMREAD_UNCHANGED)
            if values is None:
                raise UnusableSample("not an image")
            values = np.atleast_3d(values)
            colour, opaque = values[..., :3].any(2), values[..., 3:].all(2)
            if self.path.suffix.lower() in (".jpg", ".jpeg"):  # compression leaves faint ripples round a mark
                return values.max(2) > values.max() / 2
            # What is drawn on a transparent layer is the mark, even in black.
            return np.asarray(colour if opaque.all() else opaque)


@dataclass(frozen=True, slots=True)
class Outline:
    """A polygon. Its corners are shares of the frame's width and height, so that it fits a resized image."""

    corners: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, points: ArrayLike, size: ArrayLike = (1, 1)) -> "Outline":
        """From x, y, x, y and so on, in an image of this width and height. Two points span a box."""
        if not (np.asarray(size, float) > 0).all():
            raise ValueError("an image has no size")
        corners = np.asarray(points, float).reshape(-1, 2) / np.asarray(size, float)
        if not (corners.size and (np.abs(corners - 0.5) < 2).all()):
            raise ValueError("a box or polygon lies outside its image")
        if len(corners) == 2:
            (left, top), (right, bottom) = corners
            corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        return cls(tuple(map(tuple, corners.tolist())))

    def pixels(self, shape: tuple[int, ...]) -> np.ndarray:
        corners = np.array(self.corners) * shape[::-1]
        # Corners lie on the pixels' edges, and OpenCV fills from centre to centre.
        first = np.floor(corners.min(0) + 0.5)
        last = np.maximum(first, np.floor(corners.max(0) - 0.5))
        points = np.clip(np.floor(corners), first, last).astype(np.int32)
        return cv2.fillPoly(np.zeros(shape, np.uint8), [points], 1) > 0


@dataclass(frozen=True, slots=True)
class Drawing:
    """All that was marked on one image in a labelling tool."""

    origin: str
    shapes: tuple[Mask, ...]

    def __str__(self) -> str:
        return f"in {self.origin}"

    def pixels(self, shape: tuple[int, ...]) -> np.ndarray:
        return reduce(np.logical_or, (one.pixels(shape) for one in self.shapes))


def mask_of(mask: Mask, frame: Frame, name: str) -> np.ndarray:
    """In the pixels that the model reads of the frame."""
    (x, y), (height, width, _) = frame.corner, frame.values.shape
    try:
        return mask.pixels(frame.file_shape)[y : y + height, x : x + width]
    except UnusableSample as error:
        raise InputError(
            f"The mask {mask} of {name} cannot be used: {error}. Correct it, leave its cell empty, "
            "or train without masks: --set training.masks=false"
        ) from None
