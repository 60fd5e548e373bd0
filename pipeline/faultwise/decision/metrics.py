"""The reported figures, each with an interval that respects groups."""

import math
from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np
from scipy import special

from faultwise.dataset.classes import Classes
from faultwise.decision.policy import Policy, Verdicts, fault_score
from faultwise.decision.thresholds import effective_count
from faultwise.ranking import Statistic, auroc, average_precision, macro_auroc

LEVEL = 0.95
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
ONE_SIDED = (1 - LEVEL, LEVEL)
# What becomes of good parts, and of defects.
FATES = {
    "pass": ("good_pass_rate", "escape_rate"),
    "review": ("good_review_rate", "defect_review_rate"),
    "reject": ("false_reject_rate", "defect_reject_rate"),
}
RESAMPLES = 500
BINS = 10
NEW_FAULTS = "new kinds of fault"


class Figure(TypedDict):
    value: float
    low: float
    high: float


def measure(
    verdicts: Verdicts,
    labels: np.ndarray,
    groups: np.ndarray,
    classes: Classes,
    policy: Policy,
    defect_rate: float | None = None,
    weights: np.ndarray | None = None,
) -> dict[str, Any]:
    """Figures that the labels present allow. A label past the model's classes is a fault of a new kind.

    Figures that depend on the mix of parts are for `defect_rate` or, without it, for the mix as it is.
    """
    figures: dict[str, Any] = {"samples": len(labels)}
    weights = np.ones(len(labels)) if weights is None else weights
    margins = verdicts.evidence - verdicts.evidence.mean(1, keepdims=True)
    recall, worth = {}, []
    for label, name in enumerate([*classes.names, NEW_FAULTS]):
        if (chosen := labels == label).any():
            new, guess = name is NEW_FAULTS, verdicts.label[chosen]
            worth.append(
                effective_count(margins[chosen, 0 if new else label], groups[chosen]) * weights[chosen].mean()
            )
            right = (guess > 0) & classes.has_good if new else guess == label
            recall[name] = proportion(np.average(right, weights=weights[chosen]), worth[-1])
    if recall:
        mean = np.mean([figure["value"] for figure in recall.values()])
        figures["balanced_accuracy"] = proportion(mean, len(worth) ** 2 / np.sum(1 / np.array(worth)))
    if classes.has_good:
        mix = float(np.mean(labels > 0)) if defect_rate is None else defect_rate
        return figures | _detection(verdicts, labels > 0, groups, weights, policy, mix) | {"recall": recall}
    for decision in ("review", "reject"):
        share = np.mean(verdicts.decision == decision)
        figures[f"{decision}_rate"] = proportion(share, effective_count(verdicts.uncertainty, groups))
    if len(recall.keys() - {NEW_FAULTS}) > 1:
        figures["auroc"] = resampled(macro_auroc(verdicts.evidence, labels), groups)
        sure, right = verdicts.probabilities.max(1), verdicts.probabilities.argmax(1) == labels
        figures["calibration_error"] = resampled(calibration_error(sure, right), groups)
    return figures | {"recall": recall}


def _detection(
    verdicts: Verdicts, fault: np.ndarray, groups: np.ndarray, weights: np.ndarray, policy: Policy, mix: float
) -> dict[str, Any]:
    prior = np.array(policy.prior)
    score = fault_score(verdicts.evidence, prior)
    figures: dict[str, Any] = {"defect_rate": mix, "contradicted": {}}
    sides = [(side, chosen) for side, chosen in enumerate((~fault, fault)) if chosen.any()]
    for decision, names in FATES.items():
        for side, chosen in sides:
            share = np.average(verdicts.decision[chosen] == decision, weights=weights[chosen])
            worth = effective_count(score[chosen], groups[chosen]) * weights[chosen].mean()
            figures[names[side]] = proportion(share, worth)
            limit = policy.limits.get(f"max_{names[side]}")
            if limit and (least := proportion(share, worth, ONE_SIDED)["low"]) > limit.rate:
                figures["contradicted"][f"max_{names[side]}"] = {"measured": float(share), "least": least}
        figures[f"{decision}_rate"] = mixture([((1 - mix, mix)[s], figures[names[s]]) for s, _ in sides])
    if fault.any() and not fault.all():
        # Probabilities are for the line, so they are judged on a sample weighted to the line's defect rate.
        line = line_weights(fault, 1 - prior[0], weights)
        error, squared = calibration_error(verdicts.p_fault, fault), (verdicts.p_fault - fault) ** 2
        ranked = auroc(score, fault)
        figures["auroc"] = resampled(lambda w: ranked(w * weights), groups)
        precision, mixed = average_precision(score, fault), line_weights(fault, mix, weights)
        figures["average_precision"] = resampled(lambda w: precision(w * mixed), groups)
        figures["calibration_error"] = resampled(lambda w: error(w * line), groups)
        figures["brier_score"] = resampled(lambda w: np.average(squared, weights=w * line), groups)
    return figures


def line_weights(fault: np.ndarray, defect_rate: float, weights: np.ndarray) -> np.ndarray:
    return weights * np.where(fault, defect_rate / (weights @ fault), (1 - defect_rate) / (weights @ ~fault))


def mixture(parts: list[tuple[float, Figure]]) -> Figure:
    """The weighted sum of independent figures, with their margins added in squares."""
    value = sum(weight * one["value"] for weight, one in parts)
    below = math.hypot(*(weight * (one["value"] - one["low"]) for weight, one in parts))
    above = math.hypot(*(weight * (one["high"] - one["value"]) for weight, one in parts))
    return Figure(value=value, low=value - below, high=value + above)


def proportion(share: float | np.floating, count: float, tails: tuple[float, float] = TAILS) -> Figure:
    """Clopper and Pearson's interval. Unlike resampling, it does not collapse when nothing went wrong."""
    hits = share * count
    low = special.betaincinv(hits, count - hits + 1, tails[0]) if share > 0 else 0
    high = special.betaincinv(hits + 1, count - hits, tails[1]) if share < 1 else 1
    return Figure(value=float(share), low=float(low), high=float(high))


def resampled(statistic: Statistic, groups: np.ndarray) -> Figure:
    value = statistic(np.ones(len(groups)))
    if len(np.unique(groups)) == 1:
        return Figure(value=float(value), low=0.0, high=1.0)
    with np.errstate(invalid="ignore"):  # a resample can lack a class
        low, high = np.nanquantile([statistic(weights) for weights in resamples(groups)], TAILS)
    return Figure(value=float(value), low=float(min(low, value)), high=float(max(high, value)))


def resamples(groups: np.ndarray) -> Iterator[np.ndarray]:
    """Sample weights for bootstraps of whole groups."""
    rng, group = np.random.default_rng(0), np.unique(groups, return_inverse=True)[1]
    count = group.max() + 1
    for _ in range(RESAMPLES):
        yield np.bincount(rng.integers(count, size=count), minlength=count)[group]


def calibration_error(probability: np.ndarray, happened: np.ndarray) -> Statistic:
    """The mean gap between probability and frequency, over bins of equal width."""
    bins = probability_bins(probability)
    return lambda weights: abs(np.bincount(bins, weights * (probability - happened))).sum() / weights.sum()


def probability_bins(probability: np.ndarray) -> np.ndarray:
    return np.minimum(probability * BINS, BINS - 1).astype(int)
