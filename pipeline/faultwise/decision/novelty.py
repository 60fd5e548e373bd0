"""How unlike the training data an input is, from the scores of the members that model good parts."""

from dataclasses import dataclass

import numpy as np

FLAGGED = 0.015  # share of good parts
FAR = 1.5  # spreads past every training sample, defects included
NEVER = 1e9


@dataclass(frozen=True)
class Outliers:
    rank: np.ndarray  # the share of held-out training samples that are less odd
    unusual: np.ndarray  # too odd to pass
    untrusted: np.ndarray  # why the input is too odd for any decision, or ""


@dataclass(frozen=True)
class Novelty:
    scores: np.ndarray  # of all held-out samples, sorted
    limit: float
    far: float

    @classmethod
    def fit(cls, scores: np.ndarray, usual: np.ndarray, knows_defects: bool) -> "Novelty":
        """Until defects show how odd a part can be, the oddest input is a defect, and not a foreign one."""
        ordered = np.sort(scores[usual])
        above = int(FLAGGED * (len(ordered) + 1))
        # Too few good parts have no such quantile, and a new one would often exceed them all.
        limit = ordered[-above] if above else ordered[-1] + 1
        return cls(np.sort(scores), float(limit), FAR if knows_defects else NEVER)

    def judge(self, scores: np.ndarray, doubts: np.ndarray) -> Outliers:
        """`doubts` are the reasons, if any, that were found elsewhere not to trust each input."""
        far = ~(scores <= self.scores[-1] + self.far)  # also true of NaN
        untrusted = np.where(doubts != "", doubts, np.where(far, "novel: unlike anything in training", ""))
        rank = np.where(untrusted != "", 1.0, np.searchsorted(self.scores, scores) / len(self.scores))
        return Outliers(rank, scores > self.limit, untrusted)
