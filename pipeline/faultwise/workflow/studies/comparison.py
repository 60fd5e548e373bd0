"""Is one arm better than another? A paired difference in AUROC, with an interval."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from faultwise import ranking
from faultwise.decision import metrics
from faultwise.decision.combining import combine
from faultwise.decision.policy import fault_score


@dataclass(frozen=True)
class Scoring:
    """The held-out samples that every arm is scored on."""

    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    has_good: bool

    def auroc(self, logits: np.ndarray) -> ranking.Statistic:
        if not self.has_good:
            return ranking.macro_auroc(logits, self.labels)
        return ranking.auroc(fault_score(logits, np.bincount(self.labels)), self.labels > 0)


@dataclass(frozen=True)
class ArmLogits:
    """An arm's logits. The seeds of one fold all held it out, so their ensemble can be scored on it."""

    logits: np.ndarray  # seeds × draws × samples × classes
    rule: str
    together: bool  # if not, each seed is scored alone and the scores are averaged

    def combined(self, seeds: np.ndarray | None = None) -> list[np.ndarray]:
        logits = self.logits if seeds is None else self.logits[seeds]
        return [combine(one, self.rule) for one in ([np.concatenate(logits)] if self.together else logits)]


@dataclass(frozen=True)
class Difference:
    delta: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        """Of the arm's change."""
        return "helps" if self.low > 0 else "hurts" if self.high < 0 else "no clear difference"


def score(scored: ArmLogits, scoring: Scoring) -> ranking.Statistic:
    return _mean([scoring.auroc(logits) for logits in scored.combined()])


def difference(arm: ArmLogits, full: ArmLogits, scoring: Scoring) -> Difference:
    """The variance is that of resampling groups plus that of the seeds, and the interval is Student's."""
    ours, theirs, everyone = score(arm, scoring), score(full, scoring), np.ones(len(scoring.labels))
    delta = ours(everyone) - theirs(everyone)
    with np.errstate(invalid="ignore"):  # a resample can lack a class
        sampling = np.nanvar(
            [ours(weights) - theirs(weights) for weights in metrics.resamples(scoring.groups)]
        )
    groups, seeds, folds = len(np.unique(scoring.groups)), len(full.logits), np.unique(scoring.folds)
    sampling *= groups / (groups - 1)
    # Each fold's members are seeded independently, so a jackknife over each fold's seeds adds up.
    without = [[_without(one, seed, scoring) for seed in range(seeds)] for one in (arm, full)]
    seeding = (seeds - 1) * np.subtract(without[0], without[1]).var(0).sum()
    variance = sampling + seeding
    if not variance:
        return Difference(delta, delta, delta)
    freedom = variance**2 / (sampling**2 / (groups - 1) + seeding**2 / (len(folds) * (seeds - 1)))
    margin = special.stdtrit(freedom, metrics.TAILS[1]) * variance**0.5
    return Difference(delta, float(delta - margin), float(delta + margin))


def _without(scored: ArmLogits, seed: int, scoring: Scoring) -> list[float]:
    """The arm's score with one seed taken from one fold, for each fold."""
    others, everyone = np.delete(np.arange(len(scored.logits)), seed), np.ones(len(scoring.labels))
    whole, scores = scored.combined(), []
    if scored.together:
        pairs = [[(scored.combined(others)[0], whole[0])]]
    else:  # each of the other seeds stands in for it in turn
        pairs = [[(whole[other if i == seed else i], one) for i, one in enumerate(whole)] for other in others]
    for fold in np.unique(scoring.folds):
        inside = (scoring.folds == fold)[:, None]
        scores.append(
            _mean([scoring.auroc(np.where(inside, *pair)) for row in pairs for pair in row])(everyone)
        )
    return scores


def _mean(statistics: list[ranking.Statistic]) -> ranking.Statistic:
    return lambda weights: float(np.mean([statistic(weights) for statistic in statistics]))
