import numpy as np
import pytest
from scipy.stats import norm

from faultwise.decision import metrics
from faultwise.workflow.compare import Answers, Trial

SEPARATIONS, THRESHOLD = (1.5, 2.0), 0.3


def simulated(rng, groups, size):
    """Scores of unit variance. Half of it is the group's, and each model has its own view of a group."""
    group = np.repeat(np.arange(groups), size)
    fault = group % 3 == 0

    def noise():
        return (rng.normal(size=groups)[group] + rng.normal(size=len(group))) / 2

    common = noise()
    scores = [separation * fault + common + noise() for separation in SEPARATIONS]
    answers = [Answers(np.where(s < THRESHOLD, "pass", "review"), s, (s > 1) == fault, s) for s in scores]
    return Trial(*answers, fault, fault.astype(int), group, same_model=False)


@pytest.mark.parametrize(("groups", "size"), [(150, 1), (24, 12)])
def test_intervals_cover_the_true_change(monkeypatch, groups, size):
    monkeypatch.setattr(metrics, "RESAMPLES", 40)
    true = {
        "auroc": np.diff(norm.cdf(np.array(SEPARATIONS) / np.sqrt(2)))[0],
        "escape_rate": np.diff(norm.cdf(THRESHOLD - np.array(SEPARATIONS)))[0],
        "good_pass_rate": 0.0,
    }
    rng = np.random.default_rng(0)
    found = [simulated(rng, groups, size).figures() for _ in range(150)]
    for key, change in true.items():
        low, delta, high = (np.array([one[key][end] for one in found]) for end in ("low", "delta", "high"))
        assert np.mean((low <= change) & (change <= high)) >= 0.9, key
        assert np.mean(high - low) < 1.5 * 2 * 1.96 * delta.std(), key


def test_no_changed_part_is_no_proof_of_no_change():
    trial = simulated(np.random.default_rng(0), 60, 1)
    alike = Trial(trial.old, trial.old, trial.fault, trial.classes, trial.groups, same_model=False)
    assert alike.figures()["escape_rate"]["delta"] == 0 and alike.figures()["escape_rate"]["high"] > 2 / 20
