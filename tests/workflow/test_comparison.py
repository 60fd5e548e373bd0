import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from faultwise.workflow.studies.comparison import Answers, Scoring, difference

LABELS = (np.arange(300) % 7 == 0).astype(int)
SCORING = Scoring(LABELS, np.arange(300) // 3, np.arange(300) // 60, True)


def arms(rng, loss=0.0, together=True, seeds=3, noise=1.0):
    """Two arms that share the samples' difficulty. Each member has its own offset, skill and noise."""
    shared = rng.normal(size=300) + rng.normal(size=100)[SCORING.groups] / 2

    def arm(separation):
        skill, offset = noise * rng.normal(0, 0.2, (2, seeds, 5))[..., SCORING.folds]
        margins = (separation + skill) * LABELS + offset + shared + noise * rng.normal(0, 0.4, (seeds, 300))
        return Answers(
            np.stack([0 * margins, 1.5 * margins - 0.75 * separation], -1)[:, None], "mean-logit", together
        )

    return arm(2 - loss), arm(2)


@pytest.mark.parametrize(("seeds", "together"), [(1, True), (2, True), (3, True), (3, False)])
def test_intervals_between_seeds_cover_about_95_percent_and_not_all(seeds, together):
    rng = np.random.default_rng(0)
    found = [difference(*arms(rng, together=together, seeds=seeds), SCORING) for _ in range(300)]
    assert 0.92 <= np.mean([np.prod(one.auroc.interval) <= 0 for one in found]) <= 0.985
    assert (
        np.mean([one.verdict() in ("helps", "hurts") for one in found]) <= 0.1
    )  # two scores risk up to 7.5%


def test_each_verdict_is_reached():
    rng = np.random.default_rng(0)
    assert [difference(*arms(rng, loss=0.8), SCORING).verdict() for _ in range(20)].count("hurts") >= 18
    worse, full = arms(rng, loss=1.2)
    assert (clear := difference(full, worse, SCORING)).verdict() == "helps" and not clear.is_open
    assert difference(full, full, SCORING).verdict() == "not tested"
    assert difference(*arms(rng, noise=0.05), SCORING).verdict() == "too small to matter"
    assert (noisy := difference(*arms(rng, noise=3), SCORING)).verdict() == "not enough data to say"
    assert noisy.is_open


def test_a_few_defects_that_both_arms_find_rule_nothing_out():
    labels, rng = (np.arange(300) < 5).astype(int), np.random.default_rng(0)
    evidence = 20 * np.eye(2)[labels] + rng.normal(size=(2, 3, 1, 300, 2))
    scoring = Scoring(labels, np.arange(300), np.arange(300) % 5, True)
    found = difference(*(Answers(one, "mean-logit", True) for one in evidence), scoring)
    assert found.verdict() == "not enough data to say"


def test_the_difference_is_that_of_the_ensembles_auroc():
    arm, full = arms(np.random.default_rng(0), loss=0.5)
    ours, theirs = (roc_auc_score(LABELS, one.evidence.mean((0, 1))[:, 1]) for one in (arm, full))
    assert difference(arm, full, SCORING).auroc.value == pytest.approx(ours - theirs)


def test_without_a_good_class_each_class_is_ranked_against_the_rest():
    labels, rng = np.arange(90) % 3, np.random.default_rng(0)
    odds = np.exp(evidence := np.eye(3)[labels] + rng.normal(size=(90, 3)))
    expected = roc_auc_score(labels, odds / odds.sum(1, keepdims=True), multi_class="ovr")
    assert Scoring(labels, np.arange(90), labels * 0, False).auroc(evidence) == pytest.approx(expected)
