"""Whether parts were added to a training set because a model had pointed at them.

Inspectors label what the model doubts, so the defects that it misses are never added. Limits that were set on
such parts would rest on easy defects.
"""

from dataclasses import dataclass

import numpy as np

from faultwise.decision.thresholds import effective_count

FALSE_ALARMS = 0.02  # share of fair additions that may be taken for selected ones
CUTS = np.array([0.1, 0.25, 0.5])  # quantiles of the held-out scores
DIGITS = 12  # of a digest


@dataclass(frozen=True)
class TrainingSet:
    """What a model remembers of the parts that it learned. It holds none of their values or names."""

    digests: np.ndarray
    selected: np.ndarray
    group_digests: np.ndarray  # of the groups' names
    # Of the fair parts that were held out.
    scores: np.ndarray
    fault: np.ndarray
    groups: np.ndarray


def as_numbers(digests: list[str]) -> np.ndarray:
    return np.array([int(digest[:DIGITS], 16) for digest in digests], np.int64)


def selected(earlier: TrainingSet, scores: np.ndarray, fault: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Which of the added parts, with these scores under the earlier model, were no fair draw."""

    def moved(faulty: bool, sign: int) -> bool:
        old, new = earlier.fault == faulty, fault == faulty
        return lacks_low_scores(
            sign * scores[new], groups[new], sign * earlier.scores[old], earlier.groups[old]
        )

    # Whoever picked the good parts by their score picked the defects so too, though few may be missing.
    picked = moved(False, 1)
    return np.where(fault, picked or moved(True, 1), picked or moved(False, -1))


def lacks_low_scores(
    added: np.ndarray, groups: np.ndarray, held: np.ndarray, held_groups: np.ndarray
) -> bool:
    """Fisher's exact test of the shares below a few cuts, on effective counts."""
    from scipy.stats import fisher_exact

    if not (len(added) and len(held)):
        return False
    samples = [(added, effective_count(added, groups)), (held, effective_count(held, held_groups))]
    for cut in np.quantile(held, CUTS):
        table = [np.round(worth * np.array([np.mean(s <= cut), np.mean(s > cut)])) for s, worth in samples]
        if fisher_exact(table, "less").pvalue < FALSE_ALARMS / len(CUTS):
            return True
    return False
