"""Plain measurements of a frame. Where absolute temperature is the symptom, they beat the network."""

import math

import cv2
import numpy as np

from faultwise.sensors.image import textures
from faultwise.sensors.image.textures import BLURS, quantiles, tails

ISOTHERM_QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.97, 0.995)  # of all training pixels
QUANTILES = np.array([0.002, 0.01, 0.05, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.998, 1])
TAILS = np.array([0, 0.01, 0.1, 0.9, 0.99, 1])
INDICATED = np.array([0.02, 0.5, 0.99])


class Measured:
    """A height × width × channels frame on the model's scale, with what its measurements share."""

    def __init__(self, scaled: np.ndarray) -> None:
        self.scaled, count = scaled, scaled.shape[2]
        self.grey = scaled[..., 0] if count == 1 else cv2.transform(scaled, np.full((1, count), 1 / count))
        self.ordered = np.sort(self.grey, None)

    def indicators(self) -> np.ndarray:
        spreads = (cv2.meanStdDev(image)[1].item() for image in (self.grey, cv2.Laplacian(self.grey, -1)))
        levels = quantiles(self.ordered, INDICATED).tolist()
        return np.array(levels + [math.log(spread + 1e-6) for spread in spreads])

    def descriptors(self, isotherms: list[float], stride: int) -> np.ndarray:
        """Levels, isotherm shapes, local contrast and textures."""
        scales = np.array([self.grey, *(cv2.GaussianBlur(self.grey, (0, 0), blur) for blur in BLURS)])
        levels = quantiles(self.ordered, QUANTILES)
        parts = [levels, levels - levels[len(levels) // 2 - 1], *cv2.meanStdDev(self.scaled)]
        parts.append([value for level in isotherms for value in _shape(scales[1] > level)])
        parts += [tails(scales[:-1] - scales[1:], TAILS, stride), *textures.describe(self.grey, stride)]
        return np.concatenate(parts, axis=None, dtype=np.float32)


def names(isotherms: list[str], channels: int) -> list[str]:
    """Those of `Measured.descriptors`, in their order."""
    parts = ["lowest values"] * 3 + ["typical level"] * 3 + ["highest values"] * 5
    listed = (
        parts + [f"{part} against the median" for part in parts] + ["mean"] * channels + ["spread"] * channels
    )
    listed += [
        f"{what} above {level}" for level in isotherms for what in ["area"] + ["shape of the area"] * 4
    ]
    spots = ["dark spots"] * 3 + ["bright spots"] * 3
    listed += [f"{size} {kind}" for size in ("finest", "fine", "coarse") for kind in spots]
    return listed + textures.names()


def _shape(inside: np.ndarray) -> tuple[float, ...]:
    """A region's area, extent each way, elongation and compactness."""
    moments = cv2.moments(inside.view(np.uint8))
    area, (height, width) = moments["m00"], inside.shape
    xx, yy, xy = (moments[name] / max(area, 1) for name in ("mu20", "mu02", "mu11"))
    total = xx + yy + 1 / 6  # a pixel's own second moments
    elongation = math.hypot(xx - yy, 2 * xy) / total
    return area / inside.size, xx**0.5 / width, yy**0.5 / height, elongation, area / total
