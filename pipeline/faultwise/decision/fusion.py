"""One answer from a part's inputs. A defect may show in only one, so the others cannot outvote it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from faultwise.dataset.splits import is_learnable
from faultwise.decision.calibration import Calibration, class_shares, platt_targets
from faultwise.decision.weighing import HeldOut

SLOPE_PENALTY, BIAS_PENALTY = 0.5, 0.02  # on the slopes' logarithms, and on the biases


@dataclass(frozen=True)
class Fusion:
    """The odds of a fault are the sum of those that each input gives, and that their mean gives.

    Where every class is a fault, the inputs' evidence is added instead.
    """

    slopes: list[float]  # for each input, then for the mean
    biases: list[list[float]]  # likewise, for each fault. Empty where evidence is added.

    @classmethod
    def fit(cls, evidence: np.ndarray, held: HeldOut) -> "Fusion":
        """`evidence` is inputs × held-out samples × classes."""
        from scipy.optimize import minimize  # slow to import, and prediction does without it

        (inputs, _, classes), fair = evidence.shape, held.weights > 0
        evidence, held = evidence[:, fair], held.among(fair)
        if inputs == 1:
            return cls([1.0], [])
        if not held.has_good:
            return cls(Calibration.fit(evidence, held.labels, held.weights).weights, [])

        def moved(values: np.ndarray) -> Fusion:
            slopes, biases, by_class = np.split(values, [inputs + 1, 2 * inputs + 2])
            return cls(np.exp(slopes).tolist(), (biases[:, None] + by_class - np.log(inputs + 1)).tolist())

        start = np.zeros(2 * inputs + 1 + classes)
        if not is_learnable(held.groups[held.fault]):
            return moved(start)
        targets, prior = (
            platt_targets(held.labels, classes),
            np.log(class_shares(held.labels, classes, held.weights)),
        )
        worth = held.weights * held.weights.sum() / (held.weights @ held.weights)
        ridge = np.where(np.arange(len(start)) <= inputs, SLOPE_PENALTY, BIAS_PENALTY)

        def loss(values: np.ndarray) -> float:
            log_p = log_softmax(moved(values).evidence(evidence) + prior, axis=1)
            return ridge @ values**2 / 2 - worth @ (targets * log_p).sum(1)

        return moved(minimize(loss, start, method="L-BFGS-B").x)

    def evidence(self, each: np.ndarray) -> np.ndarray:
        """From inputs × … × classes to … × classes."""
        if not self.biases:
            return np.tensordot(self.slopes, each, 1)
        faults = np.logaddexp.reduce(self.log_odds(each), -2)
        return np.concatenate([np.zeros_like(faults[..., :1]), faults], -1)

    def log_odds(self, each: np.ndarray) -> np.ndarray:
        """As … × inputs and their mean × faults."""
        odds = np.moveaxis(each[..., 1:] - each[..., :1], 0, -2)
        return np.concatenate([odds, odds.mean(-2, keepdims=True)], -2) * np.c_[self.slopes] + self.biases

    def strongest(self, each: np.ndarray) -> int:
        """The input that says most, from one part's inputs × classes."""
        said = self.log_odds(each)[:-1].max(1) if self.biases else self.slopes * np.ptp(each, axis=1)
        return int(said.argmax())
