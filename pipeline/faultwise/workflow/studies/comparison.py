"""Is one arm better than another? Paired differences, with intervals that cover parts and seeds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from faultwise.decision.calibration import class_shares
from faultwise.decision.combining import combine
from faultwise.decision.policy import fault_score

HELPS, HURTS, TOO_SMALL = "helps", "hurts", "too small to matter"
UNDECIDED, NOT_TESTED = "not enough data to say", "not tested"
RISK = 0.05  # that an interval misses
EARLY_RISK = 0.005  # for a verdict before the last seed, so that looking again and again adds little to RISK
MATTERS, SLIGHT = 0.01, 0.002  # in AUROC: what must be ruled out, and what is too small even if it is real
FEWEST = 20  # parts on either side. Fewer can agree by luck, and then rule nothing out.
SEED_SHARE = 0.5  # of the variance, below which a further seed would hardly narrow the interval


@dataclass(frozen=True)
class Scoring:
    """The parts that every arm is scored on. Each score is a sum of one term for each part."""

    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray  # parts of one fold were answered by the same members
    has_good: bool

    @property
    def truth(self) -> np.ndarray:
        """Questions × parts: is it a fault or, without a good class, is it each class in turn?"""
        return self.labels[None] > 0 if self.has_good else self.labels == np.unique(self.labels)[:, None]

    def auroc(self, evidence: np.ndarray) -> float:
        return float(self.placements(evidence, evidence).sum() / 2)  # each pair counts from both sides

    def placements(self, evidence: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """The share of the other side's `rivals` that each part is ranked rightly against, as in DeLong."""
        terms = np.zeros(self.truth.shape)
        for row, truth, own, other in zip(
            terms, self.truth, self._odds(evidence), self._odds(rivals), strict=True
        ):
            for side, sign in ((truth, 1), (~truth, -1)):
                ranked, scores = np.sort(sign * other[~side]), sign * own[side]
                beaten = ranked.searchsorted(scores, "left") + ranked.searchsorted(scores, "right")
                row[side] = beaten / (2 * len(ranked) * len(scores))
        return terms.mean(0)

    def closeness(self, evidence: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """The balanced Brier score, negated. It moves smoothly, where AUROC jumps when two parts swap."""
        truth = self.truth
        sizes = np.where(truth, truth.sum(1, keepdims=True), (~truth).sum(1, keepdims=True))
        return -((special.expit(self._odds(evidence)) - truth) ** 2 / (2 * sizes)).mean(0)

    def centred(self, terms: np.ndarray) -> np.ndarray:
        """Less their side's mean, which leaves each part's influence on the score."""
        side = np.minimum(self.labels, 1) if self.has_good else self.labels
        return terms - (np.bincount(side, terms) / np.bincount(side).clip(1))[side]

    def _odds(self, evidence: np.ndarray) -> np.ndarray:
        if self.has_good:
            prior = class_shares(self.labels, evidence.shape[1], np.ones(len(self.labels)))
            return fault_score(evidence, prior[: evidence.shape[1]])[None]
        each = [(evidence[:, k], np.delete(evidence, k, 1)) for k in np.unique(self.labels)]
        return np.array([own - special.logsumexp(others, 1, 1 / others.shape[1]) for own, others in each])


@dataclass(frozen=True)
class Answers:
    """An arm's calibrated evidence, from members that learned none of the parts that they answer."""

    evidence: np.ndarray  # members × draws × parts × classes
    rule: str
    together: bool  # if not, each member is scored alone and the scores are averaged
    reweighed: tuple[np.ndarray, ...] = ()  # the evidence under weights that were fitted without each fold

    def combined(self) -> list[np.ndarray]:
        sets = [np.concatenate(self.evidence)] if self.together else self.evidence
        return [combine(one, self.rule) for one in sets]

    def without(self, member: int) -> "Answers":
        return replace(self, evidence=np.delete(self.evidence, member, 0))

    def alternatives(self) -> list["Answers"]:
        return [replace(self, evidence=one) for one in self.reweighed]

    def auroc(self, scoring: Scoring) -> float:
        return float(np.mean([scoring.auroc(one) for one in self.combined()]))


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # its standard error
    freedom: float
    seed_share: float  # of its variance

    @property
    def interval(self) -> tuple[float, float]:
        margin = float(special.stdtrit(self.freedom, 1 - RISK / 2)) * self.error
        return self.value - margin, self.value + margin

    @property
    def p(self) -> float:
        """The chance of so large a value, of either sign, from a change without effect."""
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / self.error)) if self.error else 1.0


@dataclass(frozen=True)
class Difference:
    auroc: Estimate
    closeness: Estimate
    changed: bool
    fewest: int  # parts on the smaller side

    @property
    def p(self) -> float:
        """Of either score. The smoother one must move as AUROC does, and is held to half the risk."""
        if abs(self.auroc.value) < SLIGHT:
            return 1.0
        agreed = self.auroc.value * self.closeness.value > 0
        return min(self.auroc.p, 2 * self.closeness.p if agreed else 1.0)

    def verdict(self, risk: float = RISK) -> str:
        """Of the arm's change."""
        if not self.changed:
            return NOT_TESTED
        if self.p < risk:
            return HELPS if self.auroc.value > 0 else HURTS
        small = max(map(abs, self.auroc.interval)) < MATTERS and self.fewest >= FEWEST
        return TOO_SMALL if small else UNDECIDED

    @property
    def is_open(self) -> bool:
        """Whether a further seed could change the verdict. Early stopping may act under one seed only."""
        unsettled = self.verdict(EARLY_RISK) == UNDECIDED and self.auroc.seed_share >= SEED_SHARE
        return unsettled or not self.changed


def difference(arm: Answers, full: Answers, scoring: Scoring) -> Difference:
    """Both come from the same seeds."""

    def closeness(answers: Answers) -> float:
        return float(_terms(answers, scoring.closeness).sum())

    ours, theirs = arm.combined(), full.combined()
    return Difference(
        _estimate(lambda one: one.auroc(scoring), scoring.placements, arm, full, scoring),
        _estimate(closeness, scoring.closeness, arm, full, scoring),
        len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=0, atol=1e-9),
        int(min(scoring.truth.sum(1).min(), (~scoring.truth).sum(1).min())),
    )


Score = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _terms(answers: Answers, score: Score, rivals: np.ndarray | None = None) -> np.ndarray:
    return np.mean([score(one, one if rivals is None else rivals) for one in answers.combined()], 0)


def _estimate(
    total: Callable[[Answers], float], score: Score, arm: Answers, full: Answers, scoring: Scoring
) -> Estimate:
    """The variance between groups of parts, plus what seeds add by moving all of a member's answers at once.

    A seed's noise on single parts already shows between the groups. Counted twice, it would make intervals
    that never miss.
    """
    groups = min(len(np.unique(scoring.groups[side])) for truth in scoring.truth for side in (truth, ~truth))
    members, folds = len(full.evidence), len(np.unique(scoring.folds))

    def between(units: np.ndarray, terms: np.ndarray) -> float:
        count = len(np.unique(units))
        return (np.bincount(units, scoring.centred(terms)) ** 2).sum() * count / max(1, count - 1)

    terms = _terms(arm, score) - _terms(full, score)
    sampling = between(scoring.groups, terms)
    if members == 1:  # then only the folds show how members differ
        seeding, counted, freedom = between(scoring.folds, terms), sampling, folds - 1
    else:  # a jackknife over each fold's members
        left = [
            [_terms(one.without(member), score, rivals) for member in range(members)]
            for one, rivals in ((one, np.mean(one.combined(), 0)) for one in (arm, full))
        ]
        moves = np.array(left[0]) - np.array(left[1])
        moves = (moves - moves.mean(0)) * ((members - 1) / members) ** 0.5
        seeding = sum((np.bincount(scoring.folds, one) ** 2).sum() for one in moves)
        counted, freedom = sum(between(scoring.groups, one) for one in moves), folds * (members - 1)
    added = max(0.0, seeding - counted)
    value = total(arm) - total(full)
    # All members of a seed share its weights, so their luck needs a jackknife of its own, over the folds.
    pairs = zip(arm.alternatives(), full.alternatives(), strict=True)
    others = [total(ours) - total(theirs) for ours, theirs in pairs] or [value]
    weighing = (len(others) - 1) * float(np.var(others))
    if not (variance := sampling + added + weighing):
        return Estimate(value, 0.0, 1.0, 1.0)
    # Satterthwaite's. The seeds' part rests on few members, so it is in doubt even where it came out small.
    doubt = sampling**2 / max(1, groups - 1) + max(added, counted / 2) ** 2 / max(1, freedom)
    doubt += weighing**2 / max(1, len(others) - 1)
    share = 1.0 if members == 1 else max(seeding, counted) / variance
    return Estimate(value, float(variance**0.5), max(1.0, float(variance**2 / doubt)), float(share))
