"""Recordings: named channels on a regular time base."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from faultwise.config.schema import Data
from faultwise.errors import UnusableSample
from faultwise.formats import timebase
from faultwise.formats.containers import matching
from faultwise.formats.limits import LARGEST, MAX_CHANNELS, MIN_SAMPLES, check_values
from faultwise.formats.sheet import Sheet

PRINT_SIZE = 1024
NOT_SENSORS = {"label", "labels", "class", "target", "group"}


@dataclass(frozen=True)
class Recording:
    values: np.ndarray  # float32: channels × samples
    names: list[str] | None
    rate_hz: float | None
    filled: float = 0.0  # the largest share of a channel that was missing, blank ends included

    @property
    def form(self) -> str:
        """What must agree for the values of two samples to be comparable."""
        return "with a rate" if self.rate_hz else "without a rate"

    @property
    def channels(self) -> list[str]:
        return self.names or [f"channel {number + 1}" for number in range(len(self.values))]

    @property
    def traits(self) -> dict[str, str | float]:
        """What a label should not depend on."""
        return {"length": self.values.shape[1], "sampling rate": float(f"{self.rate_hz or 0:.2g}")}

    def fingerprint(self) -> np.ndarray:
        values = self.values[:16, : 4 * PRINT_SIZE]
        # Tapered, or the edges of any two steady tones would look alike.
        lines = fft.dct((values - values.mean(1, keepdims=True)) * np.hanning(values.shape[1]) ** 2)
        signs = np.sign(lines.T.ravel()[:PRINT_SIZE]).astype(np.int8)
        return np.pad(signs, (0, PRINT_SIZE - len(signs)))

    def repaired(self) -> "Recording":
        """Gaps are filled in reading, since the time base depends on them."""
        return self

    def facts(self) -> dict[str, Any]:
        shape = {
            "channels": len(self.values),
            "channel_names": self.channels,
            "samples": self.values.shape[1],
        }
        return {"kind": "signal", **shape, "rate_hz": self.rate_hz, "filled": self.filled}


def channel_key(name: str) -> str:
    """`Torque (Nm)` and `torque_nm` are one channel."""
    return re.sub(r"[\s_()\[\]]", "", name.casefold())


def to_recording(sheet: Sheet, settings: Data) -> Recording:
    if len(sheet.columns) > MAX_CHANNELS:
        raise UnusableSample(f"{len(sheet.columns)} channels, and the limit is {MAX_CHANNELS}")
    check_values(sum(map(len, sheet.columns)))
    titles, units = sheet.titles, sheet.units or [""] * len(sheet.columns)
    hidden = NOT_SENSORS | {channel_key(settings.label_column), channel_key(settings.group_column)}
    axes: list[tuple[np.ndarray, bool]] = []
    channels = []
    for position, (column, title, unit) in enumerate(zip(sheet.columns, titles, units, strict=True)):
        if channel_key(title) in hidden:
            continue
        leading = position == len(axes) < len(titles) - 1
        if sheet.may_have_axes and (axis := timebase.axis_of(column, title, unit, leading)):
            axes.append(axis)
        elif (
            column.dtype.kind == "f"
            and np.isfinite(column).any()
            and not timebase.is_idle_clock(column, title)
        ):
            channels.append((title, column))
    if sheet.names and (wanted := matching([title for title, _ in channels], settings.select)):
        channels = [channel for channel in channels if channel[0] in wanted]
    if not channels:
        raise UnusableSample("no channel of numbers beside the time")
    values, rate = np.array([column for _, column in channels], float), sheet.rate_hz
    values[~(abs(values) < LARGEST)] = np.nan
    if axes:
        # Seconds before an index and, of a date and a time, the one that ticks most often.
        ticks, in_seconds = max(axes, key=lambda one: (one[1], np.count_nonzero(np.diff(one[0]))))
        values, step = timebase.regular(values, ticks)
        rate = rate or (float(f"{1 / step:.7g}") if in_seconds else None)
    if (present := np.isfinite(values).any(0).sum()) < MIN_SAMPLES:
        raise UnusableSample(f"{present} samples, and a recording needs at least {MIN_SAMPLES}")
    names = _distinct([title for title, _ in channels])
    values, filled = timebase.fill_gaps(values, names)
    named = any(title for title, _ in channels)
    return Recording(values.astype(np.float32), names if named else None, rate or settings.rate_hz, filled)


def _distinct(titles: list[str]) -> list[str]:
    seen = Counter[str]()
    names = []
    for number, title in enumerate(titles, 1):
        seen[channel_key(title)] += 1
        repeats = seen[channel_key(title)]
        names.append(f"channel {number}" if not title else title if repeats == 1 else f"{title} {repeats}")
    return names
