import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from faultwise.decision import metrics
from faultwise.workflow.studies.comparison import ArmLogits, Scoring, difference

LABELS = (np.arange(300) % 7 == 0).astype(int)
SCORING = Scoring(LABELS, np.arange(300) // 10, np.arange(300) // 60, True)


def arms(rng, loss=0.0, together=True):
    """Two arms that share the samples' difficulty. Each member has its own offset, skill and noise."""
    shared = rng.normal(size=300) + rng.normal(size=30)[SCORING.groups] / 2

    def arm(separation):
        skill, offset = rng.normal(0, 0.3, (2, 3, 5))[..., SCORING.folds]
        margins = (separation + skill) * LABELS + offset + shared + rng.normal(0, 0.4, (3, 300))
        return ArmLogits(np.stack([0 * margins, margins], -1)[:, None], "mean-logit", together)

    return arm(2 - loss), arm(2)


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(metrics, "RESAMPLES", 60)


@pytest.mark.parametrize("together", [True, False])
def test_arms_that_differ_only_in_seed_show_no_clear_difference(together):
    rng = np.random.default_rng(0)
    verdicts = [difference(*arms(rng, together=together), SCORING).verdict for _ in range(120)]
    assert verdicts.count("no clear difference") >= 0.95 * 120


def test_a_planted_effect_is_detected():
    rng = np.random.default_rng(0)
    assert [difference(*arms(rng, loss=0.8), SCORING).verdict for _ in range(20)].count("hurts") >= 18


def test_the_difference_is_that_of_the_ensembles_auroc():
    arm, full = arms(np.random.default_rng(0), loss=0.5)
    ours, theirs = (roc_auc_score(LABELS, one.logits.mean((0, 1))[:, 1]) for one in (arm, full))
    assert difference(arm, full, SCORING).delta == pytest.approx(ours - theirs)
