"""From calibrated evidence to probabilities and to pass, review or reject."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import entr, expit, softmax

from faultwise.config.schema import Decision
from faultwise.dataset.classes import Classes
from faultwise.dataset.splits import MIN_SAMPLES, is_learnable
from faultwise.decision.calibration import class_shares
from faultwise.decision.combining import combine
from faultwise.decision.novelty import Outliers
from faultwise.decision.thresholds import Limit, count_needed, lower_limit
from faultwise.errors import InputError

SURE_CLASS = 0.8  # without a good class, a less likely best guess goes to review
# Selected parts were chosen by a model that had learned the fair ones. They resemble those, and make them
# look easier than new parts are.
SELECTION_MARGIN = 1.5
LIMITED = {"max_escape_rate": "defects", "max_false_reject_rate": "good parts"}


@dataclass(frozen=True)
class Verdicts:
    decision: np.ndarray
    reason: np.ndarray
    label: np.ndarray
    probabilities: np.ndarray  # samples × classes
    p_fault: np.ndarray
    uncertainty: np.ndarray  # nats
    disagreement: np.ndarray
    novelty: np.ndarray
    evidence: np.ndarray  # samples × classes


@dataclass(frozen=True)
class Policy:
    prior: list[float]  # the classes' shares on the line
    confidence: float
    escapes: Limit | None  # absent while there are too few defects
    false_rejects: Limit | None  # on the negated score. Both are absent where every class is a fault.
    combine: str = "mean-logit"
    passing: float = 0.0  # without a limit on escapes, the score below which parts pass

    @classmethod
    def fit(
        cls,
        evidence: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        has_good: bool,
        settings: Decision,
        margin: float = 1.0,
        weights: np.ndarray | None = None,
    ) -> "Policy":
        weights = np.ones(len(labels)) if weights is None else weights
        prior, confidence = class_shares(labels, evidence.shape[1], weights), settings.confidence
        if not has_good:
            return cls(prior.tolist(), confidence, None, None)
        if not is_learnable(groups[labels > 0]):
            return cls._from_good_parts(
                evidence[labels == 0], groups[labels == 0], weights[labels == 0], settings
            )
        if settings.defect_rate is not None:
            prior = np.r_[1 - settings.defect_rate, prior[1:] / prior[1:].sum() * settings.defect_rate]
        scores, fault = fault_score(evidence, prior), labels > 0
        # A limit that was asked for is kept by a stricter threshold. The default is widened instead, since
        # the strictest thresholds rest on a single defect and pass almost nothing.
        rate = settings.max_escape_rate * (1 if _is_asked("max_escape_rate", settings) else margin)
        escapes = lower_limit(scores[fault], groups[fault], rate, confidence, margin, weights[fault])
        rejects = lower_limit(
            -scores[~fault], groups[~fault], settings.max_false_reject_rate, confidence, 1.0, weights[~fault]
        )
        for key, limit in zip(LIMITED, (escapes, rejects), strict=True):
            _refuse_weaker(key, limit, settings)
        return cls(prior.tolist(), confidence, escapes, rejects)

    @classmethod
    def _from_good_parts(
        cls, evidence: np.ndarray, groups: np.ndarray, weights: np.ndarray, settings: Decision
    ) -> "Policy":
        faults, confidence = evidence.shape[1] - 1, settings.confidence
        prior = np.r_[0.5, np.full(faults, 0.5 / faults)]
        scores = fault_score(evidence, prior)
        rejects = lower_limit(-scores, groups, settings.max_false_reject_rate, confidence, 1.0, weights)
        _refuse_weaker("max_false_reject_rate", rejects, settings)
        if "max_escape_rate" in settings.model_fields_set:
            raise InputError(f"decision.max_escape_rate cannot be kept. {defects_needed(settings)}")
        passing = np.quantile(scores, settings.good_pass_rate, weights=weights, method="inverted_cdf")
        return cls(prior.tolist(), confidence, None, rejects, passing=float(np.nextafter(passing, np.inf)))

    @property
    def limits(self) -> dict[str, Limit]:
        """Those that it states, by their setting."""
        return {key: one for key, one in zip(LIMITED, (self.escapes, self.false_rejects), strict=True) if one}

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, **state: Any) -> "Policy":
        limits: dict[str, Any] = {
            key: Limit(**value) for key, value in state.items() if isinstance(value, dict)
        }
        return cls(**state | limits)

    @property
    def review_band(self) -> tuple[float, float]:
        """Limits are ceilings, not quotas: nothing is decided against the weight of the evidence."""
        if not self.false_rejects:
            return -np.inf, np.inf
        if not self.escapes:
            return self.passing, max(-self.false_rejects.threshold, self.passing)
        return min(self.escapes.threshold, 0), max(-self.false_rejects.threshold, 0)

    @property
    def thresholds(self) -> tuple[float | None, float | None]:
        """The review band as values of `p_fault`. There is none where every class is a fault."""
        if not self.false_rejects:
            return None, None
        low, high = expit(np.array(self.review_band) + np.log(sum(self.prior[1:]) / self.prior[0])).tolist()
        return low, high

    def decide(self, members: np.ndarray, outliers: Outliers | None = None) -> Verdicts:
        """`members` is evidence as members × samples × classes."""
        evidence, log_prior = combine(members, self.combine), np.log(self.prior)
        probabilities, label = softmax(evidence + log_prior, axis=-1), evidence.argmax(1)
        each = softmax(members + log_prior, axis=-1)
        uncertainty = entr(probabilities).sum(-1)
        disagreement = np.clip(entr(each.mean(0)).sum(-1) - entr(each).sum(-1).mean(0), 0, uncertainty)
        if self.false_rejects:
            score, p_fault = fault_score(evidence, np.array(self.prior)), probabilities[:, 1:].sum(1)
            if not self.escapes:
                label = np.where(score < self.passing, 0, 1 + evidence[:, 1:].argmax(1))
            passed, rejected = (score < self.review_band[0]) & (label == 0), score > self.review_band[1]
            doubt = np.select(
                [np.full(len(label), not self.escapes), p_fault >= 0.5, label > 0],
                ["unlike most good parts", "likely a fault, but not certain", "some signs of a fault"],
                "not clearly enough good",
            )
        else:
            passed, p_fault = np.zeros(len(label), bool), np.ones(len(label))
            rejected = softmax(evidence, axis=1).max(1) >= SURE_CLASS
            doubt = np.full(len(label), "the class is in doubt")
        if outliers:
            # A known defect is unlike the good parts too, so only an untrusted input undoes a rejection.
            odd, untrusted = (
                outliers.unusual & (~rejected | (not self.false_rejects)),
                outliers.untrusted != "",
            )
            doubt = np.where(
                untrusted, outliers.untrusted, np.where(odd, "novel: unlike the training data", doubt)
            )
            passed, rejected = passed & ~odd & ~untrusted, rejected & ~odd & ~untrusted
        decision = np.select([passed, rejected], ["pass", "reject"], "review")
        reason = np.where(decision == "review", doubt, "")
        p_fault, novelty = np.minimum(p_fault, 1), outliers.rank if outliers else np.full(len(label), np.nan)
        return Verdicts(
            decision, reason, label, probabilities, p_fault, uncertainty, disagreement, novelty, evidence
        )


def fault_score(evidence: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The log likelihood ratio of any fault against good. It does not depend on the defect rate."""
    return np.logaddexp.reduce(evidence[:, 1:] + np.log(prior[1:] / prior[1:].sum()), axis=1) - evidence[:, 0]


def check_supported(labels: np.ndarray, classes: Classes, settings: Decision) -> None:
    """Refuse before training what even wholly independent samples could not give."""
    for key, chosen in zip(LIMITED, (labels > 0, labels == 0), strict=True) if classes.has_good else ():
        each = np.arange(chosen.sum())
        if chosen.any():
            _refuse_weaker(
                key, lower_limit(each, each, getattr(settings, key), settings.confidence), settings
            )
        elif key == "max_false_reject_rate":
            raise InputError("No good parts are left that can set a limit. Add some, drawn at random.")
        elif key in settings.model_fields_set:
            raise InputError(f"decision.{key} cannot be kept. {defects_needed(settings)}")


def defects_needed(settings: Decision) -> str:
    needed = count_needed(settings.max_escape_rate, settings.confidence)
    return (
        f"Only defects can show how many escape: a first, weak limit takes {MIN_SAMPLES} of them, drawn at "
        f"random, and a limit of {100 * settings.max_escape_rate:g}% takes {needed}."
    )


def shortfall(limit: Limit, wanted: float, confidence: float, what: str) -> str:
    """Why a limit is weaker than was wanted."""
    needed = count_needed(wanted / limit.margin, confidence)
    if limit.rate == wanted * limit.margin:
        return f"That is wider than {100 * wanted:g}%, because selected parts make the fair ones look easy."
    beside = " beside the selected ones" * (limit.margin > 1)
    grouped = f", worth {limit.effective:.0f} since they are grouped or were not drawn alike"
    grouped *= limit.effective < limit.count - 0.5
    return (
        f"A limit of {100 * wanted:g}% needs {needed} independent {what}{beside}, "
        f"and there are {limit.count}{grouped}."
    )


def _is_asked(key: str, settings: Decision) -> bool:
    return bool(settings.model_fields_set & {key, "confidence"})


def _refuse_weaker(key: str, limit: Limit, settings: Decision) -> None:
    """A default gives way to the limit that holds. One that the user asked for does not."""
    wanted, what = getattr(settings, key), LIMITED[key]
    if _is_asked(key, settings) and limit.rate > wanted:
        raise InputError(
            f"decision.{key}={wanted:g} cannot be kept at {settings.confidence:.0%} confidence. "
            f"{shortfall(limit, wanted, settings.confidence, what)} Add {what} from further groups, "
            f"or ask for {math.ceil(1000 * limit.rate) / 1000:g} or more."
        )
