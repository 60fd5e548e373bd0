"""Plain measurements of a frame. Where absolute temperature is the symptom, they beat the network."""

import cv2
import numpy as np

ISOTHERM_QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.97, 0.995)  # of all training pixels
QUANTILES = np.array([0.002, 0.01, 0.05, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.998, 1])
TAILS = np.array([0, 0.01, 0.1, 0.9, 0.99, 1])
BLURS = (0.8, 1.6, 3.2)  # pixels


def describe(scaled: np.ndarray, isotherms: list[float]) -> np.ndarray:
    """Levels, isotherm shapes and local contrast of a height × width × channels frame."""
    grey = grey_of(scaled)
    blurred = [cv2.GaussianBlur(grey, (0, 0), blur) for blur in BLURS]
    levels = quantiles(grey.ravel(), QUANTILES)
    median = levels[len(levels) // 2 - 1]
    parts = [levels, levels - median, np.ravel(cv2.meanStdDev(scaled))]
    parts += [_shape(blurred[0] > level) for level in isotherms]
    parts += [
        quantiles((fine - coarse).ravel(), TAILS)
        for fine, coarse in zip([grey, *blurred], blurred, strict=False)
    ]
    return np.concatenate(parts, dtype=np.float32)


def names(isotherms: list[str], channels: int) -> list[str]:
    """Those of `describe`, in its order."""
    parts = ["lowest values"] * 3 + ["typical level"] * 3 + ["highest values"] * 5
    listed = (
        parts + [f"{part} against the median" for part in parts] + ["mean"] * channels + ["spread"] * channels
    )
    listed += [
        f"{what} above {level}" for level in isotherms for what in ["area"] + ["shape of the area"] * 4
    ]
    spots = ["dark spots"] * 3 + ["bright spots"] * 3
    return listed + [f"{size} {kind}" for size in ("finest", "fine", "coarse") for kind in spots]


def indicators(scaled: np.ndarray) -> np.ndarray:
    grey = grey_of(scaled)
    spreads = [cv2.meanStdDev(image)[1].item() for image in (grey, cv2.Laplacian(grey, -1))]
    return np.r_[quantiles(grey.ravel(), np.array([0.02, 0.5, 0.99])), np.log(np.add(spreads, 1e-6))]


def grey_of(scaled: np.ndarray) -> np.ndarray:
    return cv2.transform(scaled, np.full((1, scaled.shape[2]), 1 / scaled.shape[2]))


def quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    # Sorting float32 is vectorised, and several times faster than np.quantile.
    return np.sort(values)[..., (shares * (values.shape[-1] - 1)).astype(int)]


def _shape(inside: np.ndarray) -> np.ndarray:
    """A region's area, extent each way, elongation and compactness."""
    moments = cv2.moments(inside.view(np.uint8))
    area = moments["m00"]
    xx, yy, xy = (moments[name] / max(area, 1) for name in ("mu20", "mu02", "mu11"))
    total = xx + yy + 1 / 6  # a pixel's own second moments
    height, width = inside.shape
    return np.array(
        [
            area / inside.size,
            xx**0.5 / width,
            yy**0.5 / height,
            np.hypot(xx - yy, 2 * xy) / total,
            area / total,
        ]
    )
