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
    scores: np.ndarray, groups: np.ndarray, rate: float, confidence: float, margin: float = 1.0
) -> Limit:
    """The highest threshold that keeps `rate` or, with too few scores, the lowest and the rate it keeps.

    New samples are allowed to fall below a threshold `margin` times as often as these did.
    """
    effective = effective_count(scores, groups)
    below = np.arange(math.ceil(effective))
    # The share below the (k + 1)-th lowest of n scores is distributed as Beta(k + 1, n − k).
    bounds = np.minimum(margin * special.betaincinv(below + 1, effective - below, confidence), 1)
    allowed = max(0, int(np.sum(bounds <= rate)) - 1)
    position = int(allowed * len(scores) / effective)
    return Limit(
        float(np.sort(scores)[position]), max(rate, float(bounds[0])), len(scores), effective, margin
    )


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
