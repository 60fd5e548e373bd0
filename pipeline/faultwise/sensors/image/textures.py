"""Measurements of a frame's pattern: spots, steps and symmetry, whatever its overall level.

They are taken inside two margins, since the edge of a part outshines the faults within it.
"""

from itertools import pairwise, product

import cv2
import numpy as np

BLURS = (0.8, 1.6, 3.2)  # pixels
MARGINS = {16: "", 5: ", in the middle"}  # as parts of each side
SPOTS = {size: np.ones((size, size), np.uint8) for size in (3, 5, 9, 15)}  # by their width in pixels
BOTH_TAILS = np.array([0, 0.01, 0.1, 0.5, 0.9, 0.99, 1])
GRID = 8
# In the order of the maps in `_maps`.
SIGNED = ["levels against the median", *["local contrast"] * 3, *["departures from row and column"] * 2]
MAGNITUDES = ["steps from left to right", "steps from top to bottom"] * len(BLURS)
MAGNITUDES += [f"{kind} spots under {size} pixels wide" for size in SPOTS for kind in ("bright", "dark")]
MAGNITUDES += ["difference of top and bottom", "difference of left and right"]
KEPT = np.array([[True] * len(BOTH_TAILS)] * len(SIGNED) + [BOTH_TAILS >= 0.5] * len(MAGNITUDES))


def describe(grey: np.ndarray, stride: int) -> list[np.ndarray]:
    maps = _maps(grey, stride)
    parts = [tails(_inside(maps, margin), BOTH_TAILS, stride)[KEPT] for margin in MARGINS]
    inside = _inside(maps[0], max(MARGINS))
    parts += [part for axis in (0, 1) for part in _profile(inside.sum(axis) / inside.shape[axis])]
    return [*parts, *_places(maps[0])]


def names() -> list[str]:
    """Those of `describe`, in its order."""
    maps = np.repeat(SIGNED + MAGNITUDES, KEPT.sum(1)).tolist()
    profiles = [f"levels of {lines}" for lines in ("columns", "rows") for _ in range(len(BOTH_TAILS) + 2)]
    places = ["levels by place"] * (GRID * GRID // 2)
    return [name + where for where in MARGINS.values() for name in maps] + profiles + places


def tails(maps: np.ndarray, shares: np.ndarray, stride: int) -> np.ndarray:
    """Each map's quantiles, among every `stride`-th row and column. The extremes are those of all pixels."""
    ordered = maps[:, ::stride, ::stride].copy().reshape(len(maps), -1)
    ordered.sort()
    if stride > 1:
        ordered[:, 0], ordered[:, -1] = maps.min((1, 2)), maps.max((1, 2))
    return quantiles(ordered, shares)


def quantiles(ordered: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Along the last axis. Sorting float32 is vectorised, and several times faster than np.quantile."""
    return ordered.take((shares * (ordered.shape[-1] - 1)).astype(int), -1)


def _maps(grey: np.ndarray, stride: int) -> np.ndarray:
    """Each is written straight into the stack: on a large frame, fresh memory costs more than a filter."""
    free = iter(maps := np.empty((len(KEPT), *grey.shape), np.float32))
    typical = _median(_inside(grey, max(MARGINS))[::stride, ::stride].ravel(), 0)
    centred = np.subtract(grey, typical, next(free))
    scales = [centred, *(cv2.GaussianBlur(centred, (0, 0), blur) for blur in BLURS)]
    smooth = scales[1]
    for fine, coarse in pairwise(scales):
        np.subtract(fine, coarse, next(free))
    residual = np.subtract(centred, _median(centred[::stride], 0), next(free))
    residual -= _median(residual[:, ::stride], 1)[:, None]
    cv2.GaussianBlur(residual, (0, 0), 1.2, next(free))

    for scale, axis in product(scales[:-1], ((1, 0), (0, 1))):
        steps = cv2.Sobel(scale, -1, *axis, next(free), ksize=1)
        np.abs(steps, steps)
    for square, hat in product(SPOTS.values(), (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)):
        cv2.morphologyEx(smooth, hat, square, next(free))
    for axis in (0, 1):
        cv2.absdiff(smooth, cv2.flip(smooth, axis), next(free))
    return maps


def _inside(maps: np.ndarray, margin: int) -> np.ndarray:
    height, width = maps.shape[-2:]
    rows, columns = height // margin, width // margin
    return maps[..., rows : height - rows, columns : width - columns]


def _median(values: np.ndarray, axis: int) -> np.ndarray:
    return np.sort(values, axis).take(values.shape[axis] // 2, axis)


def _profile(levels: np.ndarray) -> list[np.ndarray]:
    """The range of the rows' or columns' means, and their sharpest step and bend."""
    smooth = cv2.blur(levels[None], (3, 1))[0]
    steps = smooth[1:] - smooth[:-1]
    extremes = (abs(change).max(initial=0) for change in (steps, steps[1:] - steps[:-1]))
    return [quantiles(np.sort(levels), BOTH_TAILS), *extremes]


def _places(grey: np.ndarray) -> list[np.ndarray]:
    """The lowest and highest of each four mirrored cells in a coarse grid: few faults share one cell."""
    grid, half = cv2.resize(grey, (GRID, GRID), interpolation=cv2.INTER_AREA), GRID // 2
    corners = np.array([grid[::down, ::across][:half, :half] for down in (1, -1) for across in (1, -1)])
    return [corners.min(0), corners.max(0)]
