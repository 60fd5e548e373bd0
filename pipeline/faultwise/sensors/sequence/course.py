"""How a sequence's temperature changes: its peak, the time above isotherms, and the cooling rate."""

import numpy as np

CURVES = "hottest point", "typical level"
ALONG = ["peak", "least value", "average", "last value", "time to the peak", "fastest heating"]
ALONG += ["fastest cooling", "cooling rate", "time to cool halfway"]


def describe(peaks: np.ndarray, typical: np.ndarray, isotherms: list[float], rate: float) -> np.ndarray:
    """From each frame's hottest point and typical level. `rate` is frames in a unit of time."""
    above = (peaks > np.c_[isotherms]).sum(1) / rate
    return np.r_[_along(peaks, rate), _along(typical, rate), above].astype(np.float32)


def names(isotherms: list[str]) -> list[str]:
    """Those of `describe`, in its order."""
    along = [f"{what} of the {curve}" for curve in CURVES for what in ALONG]
    return along + [f"time above {level}" for level in isotherms]


def _along(curve: np.ndarray, rate: float) -> list[float]:
    top, steps = int(curve.argmax()), np.diff(curve) * rate
    cooling = curve[top:]
    halfway = np.argmax(cooling <= (cooling[0] + cooling.min()) / 2)
    mean_rate = (cooling[0] - cooling[-1]) * rate / max(1, len(cooling) - 1)
    levels = [curve[top], curve.min(), curve.mean(), curve[-1]]
    return [*levels, top / rate, steps.max(initial=0), -steps.min(initial=0), mean_rate, halfway / rate]
