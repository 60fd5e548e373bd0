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
    runs = [np.diff(np.flatnonzero(np.r_[1, np.diff(channel), 1])).max() for channel in values]
    ends = [(values == end(values, axis=1, keepdims=True)).sum(1) - 1 for end in (np.min, np.max)]
    return np.c_[_whiteness(values[:, :LONGEST]), np.transpose([runs, *ends]) / values.shape[1]]


def fault(found: np.ndarray, worst: list[float]) -> str:
    """What one channel's symptoms show, beside the worst of training."""
    for (what, least), share, most in zip(FLAT, found[1:], worst[1:], strict=True):
        if share > min(CLEARLY * most, (1 + most) / 2) + least:
            return f"is {what} for {share:.0%} of the recording"
    return "is noise" if found[0] > 1 / WHITE > CLEARLY * worst[0] else ""


def _whiteness(values: np.ndarray) -> np.ndarray:
    """The inverse of the Box-Pierce statistic per lag: about 1 for white noise, near 0 for a signal."""
    centred = values - values.mean(1, keepdims=True, dtype=np.float64)
    power, count = (centred**2).sum(1), values.shape[1]
    lags = range(1, min(LAGS, count // 4) + 1)
    shared = np.mean([(centred[:, lag:] * centred[:, :-lag]).sum(1) ** 2 for lag in lags], 0)
    spiky = count * ((centred**2) ** 2).sum(1) > SPIKY * power**2
    return np.where(spiky, 0, power**2 / (count * shared + 1e-300))
