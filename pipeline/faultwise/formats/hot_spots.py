"""Tells a hot spot that was past the camera's range from dead pixels. Both hold no measurement."""

import cv2
import numpy as np

FALSE_ALARMS = 0.005  # the chance, for each of two tests, that scattered dead pixels meet it
WARM = 0.1  # the share of a frame in which a clump of pixels is suspect


def hides_hot_spot(levels: np.ndarray, sound: np.ndarray, blank: np.ndarray) -> bool:
    """Whether the blank pixels may be the hottest. All three arrays are height × width."""
    if not (blank.any() and sound.any()):
        return False
    if (_total(blank, 3) == 9).any():  # room for a whole spot, rim included
        return True
    levels = np.where(sound, levels - np.median(levels[sound]), 0)
    hottest = (levels == levels.max()) & (levels > 0)
    if _total(hottest, 3)[blank].any():
        return True
    # Optics spread a spot's heat, so it leaves a rim that is hot, or warmer than its surroundings.
    rim = _ring_mean(levels, sound, 1, 3)
    clumped = blank & (_total(_total(blank, 2) == 4, 3) > 0)
    for warmth in (rim, rim - _ring_mean(levels, sound, 3, 7)):
        rare, warm = np.quantile(warmth[sound], [1 - FALSE_ALARMS / blank.sum(), 1 - WARM])
        if (warmth[blank] > rare).any() or (warmth[clumped] > warm).any():
            return True
    return False


def _ring_mean(levels: np.ndarray, sound: np.ndarray, inner: int, outer: int) -> np.ndarray:
    """Around each pixel, the mean of the sound ones between two squares."""
    total, count = (_total(values, outer) - _total(values, inner) for values in (levels, sound))
    return total / np.maximum(count, 1)


def _total(values: np.ndarray, side: int) -> np.ndarray:
    square = (side, side)
    return cv2.boxFilter(values.astype(float), -1, square, normalize=False, borderType=cv2.BORDER_CONSTANT)
