"""Moves weight from the members that model good parts to those that learn from defects, as defects arrive."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from faultwise.dataset.splits import is_learnable
from faultwise.decision.calibration import Calibration

# Groups of defects at which the members that learn from them count as much as those that model good parts,
# and at which fitted weights count as much as those fixed ones. Both were chosen by cross-validation.
EVEN, TRUSTED = 14.0, 20.0
RESERVE = 0.2  # of the evidence, for kinds of defect never seen
NEGLIGIBLE = 0.04
ENOUGH_FAIR = 10  # defects. With fewer, selected parts help to choose the weights.
STEEPNESS = 3.0  # nats from the median good part to the 90th percentile, while nothing can calibrate


class Role(NamedTuple):
    prior: float  # its weight without defects
    reserved: bool
    learns: bool  # from defects


@dataclass(frozen=True)
class HeldOut:
    labels: np.ndarray
    groups: np.ndarray
    weights: np.ndarray  # 0 for a selected part


def weigh(logits: np.ndarray, roles: Sequence[Role], held: HeldOut) -> Calibration:
    """`logits` is members × samples × classes."""
    priors, reserved, learning = np.array(roles, float).T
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
        learners = unit(np.sum([unit(one) for one in np.diag(learning)], 0))
        fixed = unit(EVEN * weights + count * learners)
        trust = count**2 / (count**2 + TRUSTED**2)
        weights = (1 - RESERVE) * unit(trust * unit(np.array(fitted.weights)) + (1 - trust) * fixed)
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
