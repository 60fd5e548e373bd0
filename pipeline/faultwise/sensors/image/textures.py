"""Measurements of a frame's pattern: spots, steps and symmetry, whatever its overall level.

They are taken inside two margins, since the edge of a part outshines the faults within it.
"""

from itertools import pairwise

import cv2
import numpy as np

from faultwise.sensors.image.descriptors import BLURS, grey_of, quantiles

MARGINS = {16: "", 5: ", in the middle"}  # as parts of each side
SPOTS = {size: np.ones((size, size), np.uint8) for size in (3, 5, 9, 15)}  # by their width in pixels
BOTH_TAILS = np.array([0, 0.01, 0.1, 0.5, 0.9, 0.99, 1])
UPPER_TAIL = BOTH_TAILS[3:]
GRID = 8
# In the order of the maps in `describe`.
SIGNED = ["levels against the median", *["local contrast"] * 3, *["departures from row and column"] * 2]
MAGNITUDES = ["steps from left to right", "steps from top to bottom"] * len(BLURS)
MAGNITUDES += [f"{kind} spots under {size} pixels wide" for size in SPOTS for kind in ("bright", "dark")]
MAGNITUDES += ["difference of top and bottom", "difference of left and right"]


def describe(scaled: np.ndarray) -> np.ndarray:
    grey = grey_of(scaled)
    grey = grey - _median(_inside(grey, max(MARGINS)).ravel(), 0)
    scales = [grey, *(cv2.GaussianBlur(grey, (0, 0), blur) for blur in BLURS)]
    smooth = scales[1]
    residual = grey - _median(grey, 0)
    residual -= _median(residual, 1)[:, None]

    signed = [grey, *(fine - coarse for fine, coarse in pairwise(scales))]
    signed += [residual, cv2.GaussianBlur(residual, (0, 0), 1.2)]
    changes = [cv2.Sobel(scale, -1, *axis, ksize=1) for scale in scales[:-1] for axis in ((1, 0), (0, 1))]
    hats = (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
    changes += [cv2.morphologyEx(smooth, hat, square) for square in SPOTS.values() for hat in hats]
    changes += [smooth - smooth[::-1], smooth - smooth[:, ::-1]]

    stacks = ((np.array(signed), BOTH_TAILS), (np.abs(changes), UPPER_TAIL))
    parts = [_tails(_inside(maps, margin), shares) for margin in MARGINS for maps, shares in stacks]
    parts += [_profile(_inside(grey, max(MARGINS)).mean(axis)) for axis in (0, 1)]
    return np.concatenate([*parts, _places(grey)], axis=None, dtype=np.float32)


def names() -> list[str]:
    """Those of `describe`, in its order."""
    maps = [name for name in SIGNED for _ in BOTH_TAILS] + [name for name in MAGNITUDES for _ in UPPER_TAIL]
    profiles = [f"levels of {lines}" for lines in ("columns", "rows") for _ in range(len(BOTH_TAILS) + 2)]
    places = ["levels by place"] * (GRID * GRID // 2)
    return [name + where for where in MARGINS.values() for name in maps] + profiles + places


def _inside(maps: np.ndarray, margin: int) -> np.ndarray:
    height, width = maps.shape[-2:]
    rows, columns = height // margin, width // margin
    return maps[..., rows : height - rows, columns : width - columns]


def _tails(maps: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return quantiles(maps.reshape(len(maps), -1), shares)


def _median(values: np.ndarray, axis: int) -> np.ndarray:
    # Sorting float32 is vectorised, and several times faster than np.median.
    return np.sort(values, axis).take(values.shape[axis] // 2, axis)


def _profile(levels: np.ndarray) -> np.ndarray:
    """The range of the rows' or columns' means, and their sharpest step and bend."""
    steps = np.diff(cv2.blur(levels[None], (3, 1))[0])
    extremes = [abs(change).max(initial=0) for change in (steps, np.diff(steps))]
    return np.concatenate([quantiles(levels, BOTH_TAILS), extremes])


def _places(grey: np.ndarray) -> np.ndarray:
    """The lowest and highest of each four mirrored cells in a coarse grid: few faults share one cell."""
    grid, half = cv2.resize(grey, (GRID, GRID), interpolation=cv2.INTER_AREA), GRID // 2
    corners = np.array([grid[::down, ::across][:half, :half] for down in (1, -1) for across in (1, -1)])
    return np.array([corners.min(0), corners.max(0)])
