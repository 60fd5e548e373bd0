"""Watches a few plain measurements, the indicators: is an input out of range, and has a batch moved?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from faultwise.decision.thresholds import effective_count
from faultwise.errors import some

FALSE_ALARMS = 0.05  # share of unchanged batches that may be flagged
SMALLEST_BATCH = 10
RANGE_MARGIN, LEAST_MARGIN = 0.5, 0.3  # of the training range, and on the indicators' own scale
LEAST_SHIFT = 0.1  # spreads between parts. Less would be flagged in a large batch, and change nothing.
RATIO = ""  # the unit of an indicator that is a logarithm


@dataclass(frozen=True)
class Drift:
    moved: Sequence[str] = ()  # in words, the largest first
    harmful: bool = False  # enough to carry defects across the threshold

    def __str__(self) -> str:
        if not self.moved:
            return ""
        effect = (
            "That is enough to let defects pass, so parts that would pass go to review. "
            "Check the sensor and the process, or train again with recent parts."
            if self.harmful
            else "No shift of that size was seen to let more defects pass, so the decisions stand."
        )
        return f"Drift: this batch differs from the training data ({some(self.moved, 3)}). {effect}"


@dataclass(frozen=True)
class Indicators:
    names: list[str]
    units: list[str]
    scale: list[float]  # units for each step of the model's scale
    low: np.ndarray
    high: np.ndarray
    means: np.ndarray  # populations × indicators: good parts and faults or, without good parts, each class
    spreads: np.ndarray
    worth: np.ndarray  # effective counts
    correlation: np.ndarray  # within groups, for each indicator
    group_size: float
    has_good: bool
    # The shifts down and up that keep the limit on escapes: of a level, and of a ratio's logarithm.
    harmless: Sequence[Sequence[float]] = ((0, 0), (0, 0))

    @classmethod
    def fit(
        cls,
        about: list[tuple[str, str, float]],
        values: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        has_good: bool,
        weights: np.ndarray | None = None,
    ) -> "Indicators":
        """`about` gives each indicator's name, unit and scale."""
        populations = np.minimum(labels, 1) if has_good else labels
        parts = [populations == population for population in np.unique(populations)]
        if has_good and np.count_nonzero(labels) < 2:  # nothing is known of faults
            parts = [parts[0]] * 2
        worth = np.array([[effective_count(v, groups[rows]) for v in values[rows].T] for rows in parts])
        weights = np.ones(len(labels)) if weights is None else weights
        worth *= [[weights[rows].mean()] for rows in parts]
        sizes = np.bincount(groups)
        size = float(sizes @ sizes / len(groups))
        overall = np.array([effective_count(one, groups) for one in values.T])
        margin = np.maximum(RANGE_MARGIN * np.ptp(values, axis=0), LEAST_MARGIN)
        names, units, scale = map(list, zip(*about, strict=True))
        return cls(
            names,
            units,
            scale,
            values.min(0) - margin,
            values.max(0) + margin,
            np.array([np.average(values[rows], 0, weights[rows]) for rows in parts]),
            np.array([values[rows].std(0, ddof=1) for rows in parts]) + 1e-6,
            worth,
            np.clip((len(groups) / overall - 1) / max(size - 1, 1e-9), 0, 1),
            size,
            has_good,
        )

    def out_of_range(self, values: np.ndarray) -> np.ndarray:
        """For each sample, the first indicator that lies far outside all that training saw, or ""."""
        outside = np.hstack([values < self.low, ~(values <= self.high), np.ones((len(values), 1), bool)])
        causes = [f"novel: {name} far {side} training" for side in ("below", "above") for name in self.names]
        return np.array([*causes, ""])[outside.argmax(1)]

    def moved(self, mean: np.ndarray, count: int, fault_share: float, chance: float | None = None) -> Drift:
        """What has moved in a batch, beyond chance and beyond what any plausible share of faults explains.

        The batch is taken to come in groups of the size seen in training. A test that is repeated states
        the `chance` that it may flag an unchanged batch, given the error that training made once and for all.
        """
        if count < SMALLEST_BATCH:
            return Drift()
        batch_worth = count / (1 + (min(count, self.group_size) - 1) * self.correlation)
        # Shared among the indicators and both directions, and halved for tails heavier than Student's.
        critical = special.stdtrit(np.maximum(self.worth - 1, 1), 1 - FALSE_ALARMS / (4 * len(self.names)))
        error = critical * np.sqrt(1 / self.worth + 1 / batch_worth)
        if chance:
            rare = -special.ndtri(chance / (4 * len(self.names)))
            error = critical / np.sqrt(self.worth) + rare / np.sqrt(batch_worth)
        reach = self.spreads * np.maximum(error, LEAST_SHIFT)
        mixes = np.eye(len(self.means))
        if self.has_good:
            most = min(1, 2 * fault_share + 0.05)  # if the model recognises only half of the faults
            mixes[1] = 1 - most, most
        # A mixture also varies by which of its parts happen to be faults, hence the root of the squares.
        centres, reaches = mixes @ self.means, np.sqrt(mixes @ reach**2)
        beyond = np.maximum((centres - reaches).min(0) - mean, mean - (centres + reaches).max(0))
        shift = mean - np.clip(mean, centres.min(0), centres.max(0))
        order = np.argsort(-beyond / reaches.max(0))
        down, up = np.array(self.harmless)[[int(unit == RATIO) for unit in self.units]].T
        # A lower gain can hide behind the faults' higher contrast, so harm is judged from the likeliest mix.
        likely = mean - (1 - fault_share) * self.means[0] - fault_share * self.means[-1]
        harmful = self.has_good and bool(((beyond > 0) & ((likely < down) | (likely > up))).any())
        return Drift([self._in_words(index, shift[index]) for index in order if beyond[index] > 0], harmful)

    def _in_words(self, index: int, shift: float) -> str:
        unit, up = self.units[index], shift > 0
        if unit == RATIO:
            return f"{self.names[index]} {abs(np.expm1(shift)):.0%} {'higher' if up else 'lower'}"
        direction = ("warmer" if up else "colder") if unit == "K" else ("higher" if up else "lower")
        return f"{self.names[index]} {abs(shift) * self.scale[index]:.3g} {unit} {direction}"
