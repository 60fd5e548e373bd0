"""Measures how far a sensor may drift before defects escape, by shifting held-out defects."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

import numpy as np

from faultwise.dataset.samples import Samples
from faultwise.decision.policy import fault_score
from faultwise.model import Model

TRIED = 16  # defects
NEAREST = 4  # times the limit: the share of the defects, lowest scores first, that they are drawn from
OFFSETS = np.array([0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0])  # spreads of the training values
LOG_GAINS = np.array([0.03, 0.06, 0.1, 0.15, 0.22, 0.33, 0.5])


def harmless_shifts(
    model: Model, samples: Samples, defects: np.ndarray, folds: np.ndarray, members: int
) -> list[list[float]]:
    """As `Indicators.harmless`. `defects` are rows, lowest score first, and `folds` say which held each out."""
    assert model.policy.escapes
    rate = model.policy.escapes.rate
    nearest = min(len(defects), max(TRIED, round(NEAREST * rate * len(defects))))
    tried = np.unique(np.linspace(0, nearest - 1, TRIED).astype(int))

    def keeps_limit(offset: float, log_gain: float) -> bool:
        shifted = (
            model.preparation.shifted(samples[row], offset, np.exp(log_gain)) for row in defects[tried]
        )
        answers = model.score_prepared([model.prepare(sample) for sample in shifted]).evidence
        # Only the answers of the member that did not learn the defect.
        own = answers.reshape(members, -1, *answers.shape[1:]).mean(1)[folds[tried], range(len(tried))]
        passing = fault_score(own, np.array(model.policy.prior)) < model.policy.review_band[0]
        return bool(passing.mean() * nearest / len(defects) <= rate)

    return [
        [_furthest(sign * OFFSETS, partial(keeps_limit, log_gain=0)) for sign in (-1, 1)],
        [_furthest(sign * LOG_GAINS, partial(keeps_limit, 0)) for sign in (-1, 1)],
    ]


def _furthest(steps: np.ndarray, keeps_limit: Callable[[float], bool]) -> float:
    kept = bisect_left(steps.tolist(), True, key=lambda step: not keeps_limit(step))
    return float(steps[kept - 1]) if kept else 0.0
