"""AUROC and average precision as functions of the samples' weights, so that resampling sorts only once."""

from collections.abc import Callable

import numpy as np
from scipy import special

Statistic = Callable[[np.ndarray], float]


def auroc(scores: np.ndarray, positive: np.ndarray) -> Statistic:
    tally = _tally(scores, positive)

    def statistic(weights: np.ndarray) -> float:
        hits, misses = tally(weights)
        return misses @ (hits.cumsum() - hits / 2) / (hits.sum() * misses.sum())

    return statistic


def macro_auroc(evidence: np.ndarray, labels: np.ndarray) -> Statistic:
    """Each class against the rest, averaged."""
    scores = special.log_softmax(evidence, axis=1)
    each = [auroc(scores[:, label], labels == label) for label in np.unique(labels[labels < scores.shape[1]])]
    return lambda weights: float(np.mean([statistic(weights) for statistic in each]))


def average_precision(scores: np.ndarray, positive: np.ndarray) -> Statistic:
    tally = _tally(scores, positive)

    def statistic(weights: np.ndarray) -> float:
        hits, misses = tally(weights)
        return hits @ (hits.cumsum() / np.maximum((hits + misses).cumsum(), 1e-12)) / hits.sum()

    return statistic


def _tally(scores: np.ndarray, positive: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """The weight of positives and of negatives at each distinct score, highest first. Sorts once."""
    level = np.unique(-scores, return_inverse=True)[1]
    return lambda weights: (np.bincount(level, weights * positive), np.bincount(level, weights * ~positive))
