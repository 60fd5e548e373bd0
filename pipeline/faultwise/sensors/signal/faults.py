"""Signs that a sensor, and not the part, has failed: noise alone, clipping, or a value that sticks."""

import numpy as np

LAGS = 8
WHITE = 4  # the structure that white noise exceeds about once in 10,000 times
CLEARLY = 2  # times past what training showed
FLAT = (("stuck at one value", 0.2), ("clipped", 0.08), ("clipped", 0.08))  # with the share on top of that
SPIKY = 6  # kurtosis. A lone spike has the flat spectrum of noise, but is none.
LONGEST = 2**14  # samples. In more, the faintest filter would count as structure.


def symptoms(values: np.ndarray) -> np.ndarray:
    """For each channel: its whiteness, and its share in the longest run, at the bottom and at the top."""
    runs = [np.diff(np.flatnonzero(np.concatenate([[1], steps, [1]]))).max() for steps in np.diff(values)]
    ends = [(values == end[:, None]).sum(1) - 1 for end in (values.min(1), values.max(1))]
    return np.array([_whiteness(values[:, :LONGEST]), *np.divide([runs, *ends], values.shape[1])]).T


def fault(found: np.ndarray, worst: list[float]) -> str:
    """What one channel's symptoms show, beside the worst of training."""
    for (what, least), share, most in zip(FLAT, found[1:], worst[1:], strict=True):
        if share > min(CLEARLY * most, (1 + most) / 2) + least:
            return f"is {what} for {share:.0%} of the recording"
    return "is noise" if found[0] > 1 / WHITE > CLEARLY * worst[0] else ""


def _whiteness(values: np.ndarray) -> np.ndarray:
    """The inverse of the Box-Pierce statistic per lag: about 1 for white noise, near 0 for a signal."""
    centred = values - values.mean(1, keepdims=True, dtype=np.float64)
    squares, count = centred * centred, values.shape[1]
    power, lags = squares.sum(1), range(1, min(LAGS, count // 4) + 1)
    shared = np.square([np.vecdot(centred[:, lag:], centred[:, :-lag]) for lag in lags]).mean(0)
    spiky = count * np.vecdot(squares, squares) > SPIKY * power**2
    return np.where(spiky, 0, power**2 / (count * shared + 1e-300))
