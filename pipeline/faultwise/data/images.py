"""Images, read with their values kept."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from faultwise.config import Data
from faultwise.errors import UnusableSample

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"}
CELSIUS, COUNTS = "°C", "counts"
MIN_SIDE = 4

# OpenCV would print its own complaint beside the error that names the file.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@dataclass(frozen=True)
class Frame:
    values: np.ndarray  # float32: height × width × 1 or 3 (RGB)
    unit: str
    depth: str  # as stored: "8-bit", "16-bit" or "float"

    @property
    def form(self) -> str:
        """What must agree for the values of two samples to be comparable."""
        return f"{self.depth} {self.unit}"

    @property
    def channels(self) -> list[str]:
        """Those that every sample must have. Grey and colour frames can be mixed."""
        return []

    def facts(self) -> dict[str, Any]:
        values = self.values
        shape = dict(zip(("height", "width", "channels"), values.shape, strict=True))
        levels = {"min": values.min(), "mean": values.mean(dtype=np.float64), "max": values.max()}
        rounded = {name: float(f"{level:.8g}") for name, level in levels.items()}
        return {"kind": "image", **shape, **rounded, "unit": self.unit, "depth": self.depth}


def read_image(path: Path, settings: Data) -> Frame:
    raw = np.fromfile(path, np.uint8)
    try:
        # Unlike imread, imdecode refuses a cut-off JPEG.
        pixels = cv2.imdecode(raw, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise UnusableSample("not a complete PNG, JPEG, BMP or TIFF image")
    return to_frame(pixels[..., ::-1] if pixels.ndim == 3 else pixels, settings)


def to_frame(pixels: np.ndarray, settings: Data) -> Frame:
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or min(pixels.shape[:2]) < MIN_SIDE:
        raise UnusableSample(
            f"shape {pixels.shape}, but an image is height × width (× 3 for RGB), "
            f"at least {MIN_SIDE} pixels each way"
        )
    pixels = pixels[..., :3]
    if pixels.shape[2] == 3 and _is_grey(pixels[::8, ::8]) and _is_grey(pixels):
        pixels = pixels[..., :1]
    values = np.array(pixels, np.float32, order="C")
    if pixels.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise UnusableSample("some pixels are not numbers")
        return Frame(values, CELSIUS, "float")
    depth = f"{8 * pixels.itemsize}-bit"
    if settings.scale is None:
        return Frame(values, COUNTS, depth)
    return Frame(values * settings.scale + settings.offset, CELSIUS, depth)


def _is_grey(rgb: np.ndarray) -> bool:
    return bool((rgb[..., 1:] == rgb[..., :1]).all())
