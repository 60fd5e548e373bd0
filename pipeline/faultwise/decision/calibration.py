"""Weighs the kinds of member and calibrates their sum, in one fit on out-of-fold logits."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from faultwise.ranking import macro_auroc

WEIGHT_PENALTY = 0.25
# A few defects cannot say which of two close rivals is better, so those are drawn towards equal weights.
RIVALRY_PENALTY = 5.0
RIVAL_FACTOR = 1.5  # on the best kind's 1 − AUROC
BIAS_PENALTY = 0.25  # a class with three samples cannot earn a bias of its own
NEGLIGIBLE = 0.03  # a share of the evidence that is not worth a member's time in prediction


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """Sample weights that sum to 1 and give every class present the same total."""
    weights = 1 / np.bincount(labels)[labels]
    return weights / weights.sum()


def class_shares(labels: np.ndarray, classes: int, weights: np.ndarray) -> np.ndarray:
    """A class that only selected parts have is rare, and not impossible."""
    counts = np.maximum(np.bincount(labels, weights, classes), 0.5 * weights.min())
    return counts / counts.sum()


def platt_targets(labels: np.ndarray, classes: int) -> np.ndarray:
    """n samples of a class cannot prove more than (n + 1) / (n + 2), even where the classes separate."""
    doubt = 1 / (np.bincount(labels)[labels, None] + 2)
    return np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))


@dataclass(frozen=True)
class Calibration:
    weights: list[float]  # for each kind of member, never negative
    bias: list[float]  # balanced sampling and label smoothing both shift the logits
    prior: list[float]  # the classes' shares in training

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> "Calibration":
        """`logits` is kinds × samples × classes. A kind that would add next to nothing gets no weight."""
        weights = np.ones(len(labels)) if weights is None else weights
        every = cls._fit_all(logits, labels, weights)
        shares = every.shares(logits)
        kept = shares >= min(NEGLIGIBLE, shares.max())
        if kept.all():
            return every
        fewer, padded = cls.fit(logits[kept], labels, weights), np.zeros(len(logits))
        padded[kept] = fewer.weights
        return replace(fewer, weights=padded.tolist())

    @classmethod
    def _fit_all(cls, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "Calibration":
        from scipy.optimize import minimize  # slow to import, and prediction does without it

        kinds, _, classes = logits.shape
        centred = logits - logits.mean(-1, keepdims=True)
        spread = centred.std((1, 2)) + 1e-9
        inputs = centred / spread[:, None, None]
        counts, shares = np.bincount(labels, minlength=classes), class_shares(labels, classes, weights)
        targets = platt_targets(labels, classes)
        worth = weights[:, None] * weights.sum() / (weights @ weights)  # they add up to Kish's count
        ridge = np.repeat([WEIGHT_PENALTY, BIAS_PENALTY], [kinds, classes])
        errors = np.array([1 - macro_auroc(one, labels)(weights) for one in logits])
        one_miss = 0.5 / counts[counts > 0].min()  # what a single sample of the rarest class can cost
        rivals = np.r_[errors <= RIVAL_FACTOR * errors.min() + one_miss, np.zeros(classes)]
        from_their_mean = np.diag(rivals) - np.outer(rivals, rivals) / rivals.sum()
        penalty = np.diag(ridge) + RIVALRY_PENALTY * from_their_mean

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            combined = np.tensordot(values[:kinds], inputs, 1) + values[kinds:] + np.log(shares)
            log_p = log_softmax(combined, axis=1)
            error = worth * (np.exp(log_p) - targets)
            gradient = np.r_[np.tensordot(inputs, error, 2), error.sum(0)]
            return values @ penalty @ values / 2 - (
                worth * targets * log_p
            ).sum(), gradient + penalty @ values

        # The best kind keeps a trace of weight, so that scores rank even where nothing was learned.
        bounds = [(1e-3 * (kind == errors.argmin()), np.inf) for kind in range(kinds)]
        bounds += [(-np.inf, np.inf)] * classes
        best = minimize(loss, np.r_[np.ones(kinds) / kinds, np.zeros(classes)], jac=True, bounds=bounds).x
        return cls((best[:kinds] / spread).tolist(), best[kinds:].tolist(), shares.tolist())

    def evidence(self, logits: np.ndarray) -> np.ndarray:
        """From kinds × … × classes to logits for a world in which all classes are equally common."""
        return np.tensordot(self.weights, logits, 1) + self.bias

    def shares(self, logits: np.ndarray) -> np.ndarray:
        """Each kind's share of the evidence."""
        sizes = np.multiply(self.weights, (logits - logits.mean(-1, keepdims=True)).std((1, 2))) + 1e-12
        return sizes / sizes.sum()
