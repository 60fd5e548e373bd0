"""Moves weight from the members that model good parts to those that learn from defects, as defects arrive."""

from dataclasses import dataclass, replace

import numpy as np

from faultwise.dataset.splits import is_learnable
from faultwise.decision.calibration import Calibration

HALFWAY = 8.0  # groups of defects at which the fitted weights count as much as the starting ones
RESERVE = 0.15  # of the evidence, for kinds of defect never seen
NEGLIGIBLE = 0.04
ENOUGH_FAIR = 10  # defects. With fewer, selected parts help to choose the weights.
STEEPNESS = 3.0  # nats from the median good part to the 90th percentile, while nothing can calibrate


@dataclass(frozen=True)
class HeldOut:
    labels: np.ndarray
    groups: np.ndarray
    weights: np.ndarray  # 0 for a selected part


def weigh(logits: np.ndarray, priors: np.ndarray, reserved: np.ndarray, held: HeldOut) -> Calibration:
    """`logits` is members × samples × classes. `priors` are their weights without defects.

    The `reserved` ones keep a share however many defects there are.
    """
    fault, fair = held.labels > 0, held.weights > 0
    good = logits[:, fair & ~fault]

    def unit(weights: np.ndarray) -> np.ndarray:
        """Scaled so that good parts scatter by 1."""
        summed = np.tensordot(weights, good, 1)
        return weights / ((summed[:, 1:] - summed[:, :1]).std(0).mean() + 1e-9)

    weights = unit(priors)
    if fault.any():
        rows = fair if (fault & fair).sum() >= ENOUGH_FAIR else np.ones(len(fair), bool)
        counted = held.weights[rows] if rows is fair else None
        fitted = Calibration.fit(logits[:, rows], held.labels[rows], counted)
        count = len(np.unique(held.groups[rows & fault]))
        trust = count**2 / (count**2 + HALFWAY**2) if priors.any() else 1
        weights = (1 - RESERVE) * (trust * unit(np.array(fitted.weights)) + (1 - trust) * weights)
        weights += RESERVE * unit(priors * reserved)
        weights = _without_negligible(weights, logits)
    if is_learnable(held.groups[fault & fair]):
        summed = Calibration.fit(
            np.tensordot(weights, logits[:, fair], 1)[None], held.labels[fair], held.weights[fair]
        )
        return replace(summed, weights=(weights * summed.weights[0]).tolist())
    summed_good = np.tensordot(weights, good, 1)
    median, high = np.quantile(summed_good[:, 1:].max(1) - summed_good[:, 0], [0.5, 0.9])
    scale, faults = STEEPNESS / (high - median + 1e-9), logits.shape[2] - 1
    return Calibration(
        (scale * weights).tolist(), [0.0] + [-scale * high] * faults, [0.5] + [0.5 / faults] * faults
    )


def _without_negligible(weights: np.ndarray, logits: np.ndarray) -> np.ndarray:
    shares = Calibration(weights.tolist(), [], []).shares(logits)
    return weights * (shares >= min(NEGLIGIBLE, shares.max()))
