"""Where on a frame the defect is. A mask is a training target, and never an input."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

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
        with reading("a mask"):
            if self.path.suffix.lower() == ".npy":
                values = np.load(self.path, mmap_mode="r", allow_pickle=False)
            else:
                values = cv2.imdecode(np.fromfile(self.path, np.uint8), cv2.IMREAD_UNCHANGED)
            if values is None:
                raise UnusableSample("not an image")
            if values.shape[:2] != shape:
                sizes = (f"{width}×{height}" for height, width in (values.shape[:2], shape))
                raise UnusableSample("it is {} pixels, but its image is {}".format(*sizes))
            values = np.atleast_3d(values)
            colour, opaque = values[..., :3].any(2), values[..., 3:].all(2)
            if self.path.suffix.lower() in (".jpg", ".jpeg"):  # compression leaves faint ripples round a mark
                return values.max(2) > values.max() / 2
            # What is drawn on a transparent layer is the mark, even in black.
            return np.asarray(colour if opaque.all() else opaque)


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
