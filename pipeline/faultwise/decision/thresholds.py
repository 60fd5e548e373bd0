"""Thresholds from order statistics: they hold for any distribution of scores."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Limit:
    """At most `rate` of new samples score below `threshold`, with the confidence that was asked for."""

    threshold: float
    rate: float
    count: int
    effective: float  # how many independent samples those are worth
    margin: float = 1.0


def lower_limit(
    scores: np.ndarray,
    groups: np.ndarray,
    rate: float,
    confidence: float,
    margin: float = 1.0,
    weights: np.ndarray | None = None,
) -> Limit:
    """The highest threshold that keeps `rate` or, with too few scores, the lowest and the rate it keeps.

    New samples are allowed to fall below a threshold `margin` times as often as these did. `weights` are in
    proportion to 1 / each sample's chance of being labelled, and are 1 for the least likely.
    """
    order, alike = np.argsort(scores), len(scores) / effective_count(scores, groups)
    each = (np.ones(len(scores)) if weights is None else weights[order]) / alike
    bounds = np.minimum(margin * _shares_below(each, confidence, alike), 1)
    position = max(0, int(np.cumprod(bounds <= rate).sum()) - 1)
    threshold, worth = float(scores[order[position]]), float(each.sum())
    return Limit(threshold, max(rate, float(bounds[0])), len(scores), worth, margin)


def _shares_below(weights: np.ndarray, confidence: float, alike: float) -> np.ndarray:
    """An upper bound on the share below each of the sorted samples.

    With equal weights, that below the (k + 1)-th of n is distributed as Beta(k + 1, n − k): a ratio of gamma
    variables. With unequal ones, each side is the gamma variable of the same mean and variance. The further 1
    is a sample of the greatest weight, which may have been missed, as in Fay and Feuer's interval.
    """
    above, above_variance = (np.cumsum(terms[::-1])[::-1] for terms in (weights, alike * weights**2))
    below, below_variance = 1 + above[0] - above, 1 + above_variance[0] - above_variance
    share = special.betaincinv(below**2 / below_variance, above**2 / above_variance, confidence)
    lower = share * below_variance / below
    return lower / (lower + (1 - share) * above_variance / above)


def count_needed(rate: float, confidence: float) -> int:
    return math.ceil(math.log1p(-confidence) / math.log1p(-rate))


def effective_count(scores: np.ndarray, groups: np.ndarray) -> float:
    """Kish's effective sample size, from the correlation of the scores' ranks within groups."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    count, clusters = len(scores), len(sizes)
    if clusters in (1, count):
        return float(clusters)
    ordered = np.sort(scores)
    ranks = (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / 2
    means = np.bincount(group, ranks) / sizes
    between = sizes @ (means - ranks.mean()) ** 2 / (clusters - 1)
    # A few groups can look alike by chance, so take the upper quartile of what their spread may be.
    between /= special.fdtri(clusters - 1, count - clusters, 0.25)
    within = np.sum((ranks - means[group]) ** 2) / (count - clusters)
    typical = sizes @ sizes / count  # the size of the group that a sample finds itself in
    total = between + ((count - typical) / (clusters - 1) - 1) * within
    correlation = max(0.0, (between - within) / total) if total else 1.0
    return float(count / (1 + (typical - 1) * correlation))
