"""Each member's weight, from no defects to many.

Weight moves from the members that model good parts to those that learn from defects, then to those that did
best on held-out parts, and only with many groups of defects to freely fitted values. Cross-validation chose
the constants.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from faultwise.dataset.splits import is_learnable
from faultwise.decision.calibration import Calibration
from faultwise.ranking import macro_auroc

EVEN = 5.0  # groups of defects at which the members that learn from them start with half of the weight
MERIT, MERIT_DEFECTS = 6.0, 40.0  # the power of the ratio of errors, and the defects at which it is halved
TRUSTED = 20.0  # groups of defects at which fitted weights count for half
RESERVE = 0.15  # for kinds of defect never seen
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
    has_good: bool = True

    @property
    def fault(self) -> np.ndarray:
        return (self.labels > 0) | (not self.has_good)

    def among(self, chosen: np.ndarray) -> "HeldOut":
        return HeldOut(self.labels[chosen], self.groups[chosen], self.weights[chosen], self.has_good)


def weigh(logits: np.ndarray, roles: Sequence[Role], held: HeldOut) -> Calibration:
    """`logits` is members × samples × classes."""
    fair, weights = held.weights > 0, np.array([role.prior for role in roles])
    if (held.fault & fair).sum() >= ENOUGH_FAIR:
        weights = _earned(logits[:, fair], roles, held.among(fair))
    elif held.fault.any():
        weights = _earned(logits, roles, replace(held, weights=np.ones(len(fair))))
    scale = calibrated(np.tensordot(weights, logits[:, fair], 1), held.among(fair))
    return replace(scale, weights=(weights * scale.weights[0]).tolist())


def calibrated(logits: np.ndarray, held: HeldOut) -> Calibration:
    """One weight for samples × classes. With too few defects, evidence is 0 at the 90th good percentile."""
    if is_learnable(held.groups[held.fault]):
        return Calibration.fit(logits[None], held.labels, held.weights)
    good, faults = logits[~held.fault], logits.shape[1] - 1
    median, high = np.quantile(good[:, 1:].max(1) - good[:, 0], [0.5, 0.9])
    scale = STEEPNESS / (high - median + 1e-9)
    return Calibration([scale], [0.0] + [-scale * high] * faults, [0.5] + [0.5 / faults] * faults)


def _earned(logits: np.ndarray, roles: Sequence[Role], held: HeldOut) -> np.ndarray:
    priors, reserved, learning = np.array(roles, float).T
    residuals = _within_classes(logits, held.labels)

    def unit(weights: np.ndarray) -> np.ndarray:
        """Scaled so that the sum scatters by 1 within the classes."""
        return weights / (np.linalg.norm(weights @ residuals) + 1e-9)

    defects = held.fault.sum()
    groups = len(np.unique(held.groups[held.fault])) / (1 if held.has_good else logits.shape[2])
    start = EVEN * priors / (priors.sum() or 1) + groups * learning / (learning.sum() or 1)
    errors = np.array([1 - macro_auroc(one, held.labels)(held.weights) for one in logits]) + 0.5 / defects
    merits = (errors.min() / errors) ** (MERIT * defects / (defects + MERIT_DEFECTS))
    fixed = unit(start * merits / (np.linalg.norm(residuals, axis=1) + 1e-9))
    fitted = unit(np.array(Calibration.fit(logits, held.labels, held.weights).weights))
    trust = groups**2 / (groups**2 + TRUSTED**2)
    weights = unit(trust * fitted + (1 - trust) * fixed)
    shares = Calibration(weights.tolist(), [], []).shares(logits)
    weights = unit(weights * (shares >= min(NEGLIGIBLE, shares.max())))
    return (1 - RESERVE) * weights + RESERVE * unit(reserved)


def _within_classes(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each member's departures from its classes' means, as one row in which every class counts alike."""
    centred, present = logits - logits.mean(-1, keepdims=True), np.unique(labels)
    each = (centred[:, labels == label] for label in present)
    return np.hstack(
        [
            ((one - one.mean(1, keepdims=True)) / np.sqrt(one[0].size * len(present))).reshape(len(one), -1)
            for one in each
        ]
    )
