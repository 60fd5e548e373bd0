import numpy as np
import pytest
from scipy import stats

from faultwise import InputError
from faultwise.config.schema import Decision
from faultwise.dataset.classes import Classes
from faultwise.decision.policy import Policy, check_supported
from faultwise.decision.thresholds import count_needed, effective_count, lower_limit

TRIALS = 1500


@pytest.mark.parametrize("count", [45, 80, 200, 1000])
def test_the_threshold_is_the_binomial_order_statistic(count):
    allowed = max(k for k in range(count) if stats.binom.cdf(k, count, 0.05) <= 0.1)
    limit = lower_limit(np.arange(count, 0, -1) - 1.0, np.arange(count), 0.05, 0.9)
    assert (limit.threshold, limit.rate) == (allowed, 0.05)


def test_too_few_give_the_strictest_threshold_and_a_weaker_limit():
    limit = lower_limit(np.arange(20.0), np.arange(20), 0.05, 0.9)
    assert count_needed(0.05, 0.9) == 45
    assert (limit.threshold, limit.rate) == (0, pytest.approx(1 - 0.1 ** (1 / 20)))


@pytest.mark.parametrize(
    ("sizes", "correlation"),
    [
        ([1] * 80, 0),
        ([1] * 20, 0),
        ([4] * 20, 0),
        ([4] * 20, 0.5),
        ([10] * 30, 0.3),
        ([10] * 60, 0.9),
        ([24] * 7, 0.6),
        ([22, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1], 0.6),
        ([50] * 3, 0.5),
        ([50] * 2, 0.8),
    ],
)
def test_the_stated_limit_holds_with_the_stated_confidence(sizes, correlation):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    held = []
    for _ in range(TRIALS):
        shared, own = rng.normal(size=len(sizes))[groups], rng.normal(size=len(groups))
        limit = lower_limit(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own, groups, 0.05, 0.9)
        held.append(stats.norm.cdf(limit.threshold) <= limit.rate)
    assert np.mean(held) >= 0.9 - 2 * (0.09 / TRIALS) ** 0.5


def test_copies_count_once():
    scores = np.random.default_rng(0).normal(size=30)
    assert effective_count(np.repeat(scores, 5), np.repeat(np.arange(30), 5)) == pytest.approx(30)


def evidence(scores):
    return np.c_[np.zeros(len(scores)), scores]


def decisions(good, faulty, new):
    labels = np.repeat([0, 1], [len(good), len(faulty)])
    policy = Policy.fit(evidence(np.r_[good, faulty]), labels, np.arange(len(labels)), True, Decision())
    return policy.decide(evidence(new)[None]).decision.tolist()


def test_limits_are_ceilings_and_not_quotas():
    good, faulty = np.linspace(-9, -3, 500), np.linspace(3, 9, 500)
    assert decisions(good, faulty, [-3, -1, 1, 3]) == ["pass", "pass", "reject", "reject"]


def test_ties_count_against_the_claim():
    assert decisions(np.full(100, 2.0), np.full(100, -2.0), [-2.1, -2, 2, 2.1]) == [
        "pass",
        "review",
        "review",
        "reject",
    ]


def test_the_defect_rate_moves_probabilities_by_bayes_rule_and_no_decision():
    scores, labels = np.linspace(-5, 5, 200), np.arange(200) % 2
    usual, rare = (
        Policy.fit(evidence(scores), labels, np.arange(200), True, Decision(defect_rate=rate)).decide(
            evidence(scores)[None]
        )
        for rate in (None, 0.01)
    )
    np.testing.assert_allclose(rare.p_fault / (1 - rare.p_fault), np.exp(scores) / 99)
    assert (usual.decision == rare.decision).all() and (usual.label == rare.label).all()


def test_disagreement_is_the_members_mutual_information():
    policy = Policy([0.5, 0.5], 0.9, None, None)
    verdicts = policy.decide(np.array([[[0, 30.0], [0, 0]], [[0, -30.0], [0, 0]]]))
    np.testing.assert_allclose(verdicts.uncertainty, np.log(2))
    np.testing.assert_allclose(verdicts.disagreement, [np.log(2), 0], atol=1e-9)
    assert verdicts.decision.tolist() == ["review"] * 2 and verdicts.p_fault.tolist() == [1, 1]


def test_an_impossible_request_is_refused_and_the_default_is_not():
    labels, classes = np.repeat([0, 1], [500, 20]), Classes(["good", "bad"], True)
    check_supported(labels, classes, Decision())
    with pytest.raises(InputError, match="needs 230 independent defects, and there are 20"):
        check_supported(labels, classes, Decision(max_escape_rate=0.01))
