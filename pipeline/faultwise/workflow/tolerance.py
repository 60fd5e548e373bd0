"""Measures how far a sensor may drift before defects escape, by shifting held-out defects."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from faultwise.dataset.samples import Samples
from faultwise.dataset.splits import Fold, held_rows, holders
from faultwise.decision.policy import fault_score
from faultwise.model import Model
from faultwise.parallel import in_parallel

TRIED = 16  # defects
NEAREST = 4  # times the limit: the share of the defects, lowest scores first, that they are drawn from
OFFSETS = np.array([0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0])  # spreads of the training values
LOG_GAINS = np.array([0.03, 0.06, 0.1, 0.15, 0.22, 0.33, 0.5])
ANY = 1e9  # without a limit on escapes, no drift can break it


def with_tolerance(model: Model, samples: Samples, folds: list[Fold]) -> Model:
    """`folds` are those of the scores in `model.learned`."""
    if not model.policy.escapes:
        return replace(model, indicators=replace(model.indicators, harmless=[[-ANY, ANY]] * 2))
    rate, learned = model.policy.escapes.rate, model.learned
    defects = np.flatnonzero(learned.labels)[np.argsort(learned.scores[learned.labels > 0])]
    below = learned.weights[defects].cumsum() / learned.weights[defects].sum()
    nearest = min(1, max(below[:TRIED][-1], NEAREST * rate))
    tried = defects[np.unique(np.searchsorted(below, (np.arange(TRIED) + 0.5) / TRIED * nearest))]
    pairs = list(zip(held_rows(folds)[tried], holders(folds)[tried], strict=True))
    inputs = [samples.of(one.name) for one in model.inputs]

    def keeps_limit(offset: float, log_gain: float) -> bool:
        def evidence(pair: tuple[int, int]) -> np.ndarray:
            """Only of the members that did not learn the defect."""
            each = []
            for one, recorded in zip(model.inputs, inputs, strict=True):
                shifted = one.preparation.shifted(recorded[pair[0]], offset, np.exp(log_gain))
                each += one.scores([one.prepare(shifted)], folds=slice(pair[1], pair[1] + 1))
            return model.fused(each).evidence.mean(0)

        scores = fault_score(np.array(list(in_parallel(evidence, pairs))), np.array(model.policy.prior))
        return bool(np.mean(scores < model.policy.review_band[0]) * nearest <= rate)

    harmless = [
        [_furthest(sign * OFFSETS, partial(keeps_limit, log_gain=0)) for sign in (-1, 1)],
        [_furthest(sign * LOG_GAINS, partial(keeps_limit, 0)) for sign in (-1, 1)],
    ]
    return replace(model, indicators=replace(model.indicators, harmless=harmless))


def _furthest(steps: np.ndarray, keeps_limit: Callable[[float], bool]) -> float:
    kept = bisect_left(steps.tolist(), True, key=lambda step: not keeps_limit(step))
    return float(steps[kept - 1]) if kept else 0.0
