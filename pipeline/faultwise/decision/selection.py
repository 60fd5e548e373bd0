"""Whether parts were added to a training set because a model had pointed at them.

Inspectors label what the model doubts, so the defects that it misses are never added. Limits that were set on
such parts would rest on easy defects.
"""

from dataclasses import dataclass

import numpy as np

from faultwise.dataset.splits import is_learnable
from faultwise.decision.calibration import class_shares
from faultwise.decision.policy import fault_score
from faultwise.decision.thresholds import effective_count

FALSE_ALARMS = 0.02  # share of fair additions that may be taken for selected ones
CUTS = np.array([0.1, 0.25, 0.5])  # quantiles of the held-out scores
USUAL, FEW_MISSED, FEWEST_WITNESSES = 0.8, 0.05, 10  # of good parts, of added defects, and added good parts
DIGITS = 12  # of a digest


@dataclass(frozen=True)
class TrainingSet:
    """What a model remembers of the parts that it learned. It holds none of their values or names."""

    digests: np.ndarray
    selected: np.ndarray
    group_digests: np.ndarray  # of the groups' names
    # Of the fair parts that were held out.
    evidence: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    novelty: np.ndarray
    doubted: np.ndarray
    margin: float  # on the limit on escapes, for what selected parts have given away

    @property
    def scores(self) -> np.ndarray:
        return self.scored(self.evidence)

    def scored(self, evidence: np.ndarray) -> np.ndarray:
        return fault_score(evidence, class_shares(self.labels, evidence.shape[1], self.weights))


def as_numbers(digests: list[str]) -> np.ndarray:
    return np.array([int(digest[:DIGITS], 16) for digest in digests], np.int64)


def is_spot_check(digest: str, rate: float) -> bool:
    """A random draw that depends on a part's values alone, so that every interface marks the same parts."""
    return bool(digest) and int(digest[-DIGITS:], 16) < rate * 16**DIGITS


def selected(earlier: TrainingSet, evidence: np.ndarray, fault: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Which of the added parts, with this evidence under the earlier model, were no fair draw."""

    def moved(faulty: bool, sign: int) -> bool:
        old, new = (earlier.labels > 0) == faulty, fault == faulty
        added = sign * earlier.scored(evidence[new]), groups[new], np.ones(new.sum())
        return lacks_low_scores(
            added, (sign * earlier.scores[old], earlier.groups[old], earlier.weights[old])
        )

    # Whoever picked the good parts by their score picked the defects so too, though few may be missing.
    picked = moved(False, 1)
    caught = (
        moved(True, 1)
        if is_learnable(earlier.groups[earlier.labels > 0])
        else _all_caught(earlier, evidence, fault)
    )
    return np.where(fault, picked or caught, picked or moved(False, -1))


def _all_caught(earlier: TrainingSet, evidence: np.ndarray, fault: np.ndarray) -> bool:
    """For a model that knew no defects to compare with. Those that it finds odd may be the ones it stopped.

    Only a fair draw of good parts beside them shows that parts were labelled whatever their score.
    """
    usual = np.quantile(earlier.scores[earlier.labels == 0], USUAL)
    missed = np.count_nonzero(earlier.scored(evidence[fault]) < usual)
    return bool((~fault).sum() < FEWEST_WITNESSES and missed <= FEW_MISSED * fault.sum())


def lacks_low_scores(added: tuple[np.ndarray, ...], held: tuple[np.ndarray, ...]) -> bool:
    """Fisher's exact test of the shares below a few cuts. Each side is its scores, groups and weights."""
    from scipy.stats import fisher_exact

    if not (len(added[0]) and len(held[0])):
        return False
    sides = [(s, weights * effective_count(s, groups) / len(s)) for s, groups, weights in (added, held)]
    for cut in np.quantile(held[0], CUTS, weights=held[2], method="inverted_cdf"):
        table = np.round([[worth @ (s <= cut), worth @ (s > cut)] for s, worth in sides])
        if fisher_exact(table, "less").pvalue < FALSE_ALARMS / len(CUTS):
            return True
    return False
