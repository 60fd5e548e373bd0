"""When a live stream of parts calls for an alarm.

A test that is repeated after every part must be far stricter than one that is made once for a batch.
"""

from collections import deque
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

from scipy import special

from faultwise.decision.drift import SMALLEST_BATCH, Drift, Indicators
from faultwise.decision.monitor import FROZEN, Monitor, Row, held
from faultwise.errors import some

FALSE_ALARMS = 3e-6  # for each part and each of three tests: drift, rejects and reviews
RECENT, LONG = 100, 1000  # parts
FROZEN_REPEATS = 2  # one repeat may be a file that was sent again
LEAST_RATE = 0.05  # that is tolerated: training may have seen no defects, and the line has some
MOST_REJECTS = 0.5  # that are tolerated, unless decision.defect_rate says so. Training sets are enriched.
RATES = {"rejects": ("reject", "were rejected"), "reviews": ("review", "went to review")}


@dataclass
class Stream:
    monitor: Monitor
    tolerated: dict[str, float]  # the shares of rejects and of reviews
    drift: Drift = field(default_factory=Drift)
    repeats: int = 0
    recent: dict[str, deque[bool]] = field(default_factory=lambda: {k: deque(maxlen=RECENT) for k in RATES})

    @classmethod
    def of(
        cls, indicators: Indicators, figures: dict[str, Any], defect_rate: float | None, holding: bool = False
    ) -> "Stream":
        """`figures` are the model's on held-out parts. With `holding`, parts were held before a restart."""
        drift = Drift(["as before the restart"], True) if holding else Drift()
        return cls(Monitor(indicators, LONG), tolerated(figures, defect_rate, indicators.has_good), drift)

    def copy(self) -> "Stream":
        monitor = copy(self.monitor)
        monitor.sums = monitor.sums.copy()
        return replace(self, monitor=monitor, recent={kind: one.copy() for kind, one in self.recent.items()})

    def restart(self, kind: str) -> None:
        """Counts anew, once someone has dealt with that alarm."""
        if kind in RATES:
            self.recent[kind].clear()
        elif kind == "frozen":
            self.repeats = 0

    def final(self, rows: list[Row], raised: dict[str, str]) -> list[Row]:
        """The rows that the monitor has just seen, held where need be. Each cause is added to `raised`."""
        self.drift = self._drift()
        for row in rows:
            frozen = row["reason"] == FROZEN
            self.repeats = self.repeats + 1 if frozen else self.repeats * bool(row["error"])
            for kind, (decision, _) in RATES.items() if not frozen else ():
                self.recent[kind].append(row["decision"] == decision)
            raised |= self.causes()
        return [held(row, self.drift) for row in rows]

    def causes(self) -> dict[str, str]:
        """What is wrong now, in words, by kind of alarm."""
        found = {}
        if self.drift.moved:
            found["drift"] = (
                f"The parts look different from those that the model learned ({some(self.drift.moved, 3)}). "
                "Check the sensor and the process."
            )
        if self.repeats >= FROZEN_REPEATS:
            found["frozen"] = "The sensor sent the same values again and again. Check whether it has frozen."
        for kind, (_, words) in RATES.items():
            hits, count = sum(self.recent[kind]), len(self.recent[kind])
            if hits and special.bdtrc(hits - 1, count, self.tolerated[kind]) < FALSE_ALARMS:
                found[kind] = (
                    f"{hits} of {count} parts in a row {words}, far more than expected. "
                    "Check the process and the sensor."
                )
        return found

    def holding(self) -> set[str]:
        """The kinds of alarm for which parts are held now."""
        holds = {"drift": self.drift.harmful, "frozen": self.repeats >= FROZEN_REPEATS}
        return {kind for kind in holds if holds[kind]}

    def _drift(self) -> Drift:
        """Strict tests begin a drift, and the latest parts alone end it, by the test for a batch."""
        if len(self.monitor.sums) < SMALLEST_BATCH:
            return self.drift
        now = self.monitor.drift(RECENT)
        if not now.moved or self.drift.moved:
            return now
        sure = any(self.monitor.drift(count, FALSE_ALARMS / 2).moved for count in (RECENT, LONG))
        return now if sure else Drift()


def tolerated(figures: dict[str, Any], defect_rate: float | None, has_good: bool) -> dict[str, float]:
    """Twice the odds of the most that the held-out figures allow, for their mix or for good parts alone."""

    def share(*names: str, more: float = 0) -> float:
        most = min(1, max((figures[name]["high"] for name in names if name in figures), default=1) + more)
        return max(2 * most / (1 + most), LEAST_RATE)

    unseen = (defect_rate or 0) * ("escape_rate" not in figures)  # defects, of which nothing is known
    rejects = share("reject_rate", more=unseen)
    if "reject_rate" not in figures and "defect_reject_rate" in figures:  # formats 1 and 2 lack their mix
        rejects = share(
            "false_reject_rate", more=figures["defect_reject_rate"]["high"] * (defect_rate or 0.5)
        )
    return {
        "rejects": min(rejects, max(MOST_REJECTS, defect_rate or 0)) if has_good else 1,
        "reviews": share("review_rate", "good_review_rate", more=unseen),
    }
