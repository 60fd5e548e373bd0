"""What only a run of inputs can show: a sensor that has frozen, and drift.

These are the two exceptions to a row's independence of its batch. Neither changes a score.
"""

from collections import deque
from itertools import islice
from operator import eq
from typing import Any

import numpy as np

from faultwise.decision.drift import Drift, Indicators

FROZEN = "the same values as the input before it: the sensor may be frozen"
DRIFTED = "held for drift"
WHERE = "where_x", "where_y"
Row = dict[str, Any]


class Monitor:
    def __init__(self, indicators: Indicators, window: int | None = None) -> None:
        """With a `window`, the inputs are a live stream. Only that many count for drift, and since a camera
        may send every frame under one name, names excuse no repeat."""
        self.indicators, self.window = indicators, window
        self.sums: deque[np.ndarray] = deque()  # each of a count, its faults, and its indicators
        self.last: tuple[str, tuple[str, ...]] = "", ()
        self.frozen = False

    def repeats(self, name: str, digests: tuple[str, ...]) -> bool:
        """Whether one of its files repeats the part before, and is not merely listed twice."""
        renamed = name != self.last[0] or self.window is not None
        self.frozen = any(map(eq, digests, self.last[1])) and (renamed or self.frozen)
        self.last = name, digests
        return self.frozen

    def see(self, indicators: np.ndarray, labels: np.ndarray) -> None:
        # One blank frame is a matter for review, and must not move the mean of a batch.
        rows = np.c_[
            np.ones(len(labels)), labels > 0, np.clip(indicators, self.indicators.low, self.indicators.high)
        ]
        self.sums.extend(rows if self.window else [rows.sum(0) + (self.sums.pop() if self.sums else 0)])
        while self.window and len(self.sums) > max(self.window, len(rows)):
            self.sums.popleft()

    def drift(self, latest: int | None = None, chance: float | None = None) -> Drift:
        """In a live stream, of only the `latest` parts. `Indicators.moved` explains `chance`."""
        if not self.sums:
            return Drift()
        count, faults, *totals = np.sum(list(islice(reversed(self.sums), latest)), 0)
        if not count:
            return Drift()
        return self.indicators.moved(np.array(totals) / count, int(count), faults / count, chance)


def held(row: Row, drift: Drift) -> Row:
    """The final row. A part that still passes has no place to look at."""
    if row["decision"] != "pass":
        return row
    return row | ({"decision": "review", "reason": DRIFTED} if drift.harmful else dict.fromkeys(WHERE))
