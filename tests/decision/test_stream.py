import numpy as np
import pytest
from scipy import stats

from faultwise.decision.drift import Indicators
from faultwise.decision.stream import Stream, tolerated


def figures(**rates):
    return {name: {"high": rate} for name, rate in rates.items()}


def parts(rng, count, shift=0.0):
    """Simulated indicators, of which one is skewed, and one is higher in the 13% that are faults."""
    labels = (rng.random(count) < 0.13).astype(int)
    return np.c_[rng.normal(shift, size=count), rng.gamma(4, size=count), rng.normal(labels)], labels


@pytest.fixture
def stream():
    values, labels = parts(np.random.default_rng(0), 400)
    indicators = Indicators.fit([(name, "K", 1) for name in "abc"], values, labels, np.arange(400), True)
    return Stream.of(indicators, figures(reject_rate=0.1, review_rate=0.2), None)


def run(stream, rng, count, shift=0.0):
    """The kinds of alarm that were raised, and the last decisions."""
    raised = {}
    for _ in range(count // 20):
        stream.monitor.see(*parts(rng, 20, shift))
        decisions = rng.choice(["pass", "review", "reject"], 20, p=[0.7, 0.2, 0.1])
        rows = stream.final([{"decision": one, "reason": "", "error": ""} for one in decisions], raised)
    return set(raised), {row["decision"] for row in rows}


def test_an_unchanged_line_raises_no_alarm_in_100_000_parts(stream):
    assert not run(stream, np.random.default_rng(1), 100_000)[0]


@pytest.mark.parametrize(("shift", "within"), [(-2, 100), (-0.55, 1500)])
def test_parts_are_held_only_while_a_drift_lasts(stream, shift, within):
    rng = np.random.default_rng(2)
    run(stream, rng, 1000)
    raised, decisions = run(stream, rng, within, shift)
    assert raised == {"drift"} == stream.holding() and "pass" not in decisions
    assert "pass" in run(stream, rng, 120)[1] and not stream.causes()


@pytest.mark.parametrize("expected", [0, 0.01, 0.1, 0.3, 0.5, 0.6])
def test_the_count_that_alarms_is_rare_by_chance_and_at_most_73(stream, expected):
    stream.tolerated, raised = tolerated(figures(reject_rate=expected), None, True), {}
    stream.final([{"decision": "pass", "reason": "", "error": ""}] * 100, raised)
    count = 0
    while not raised:
        stream.final([{"decision": "reject", "reason": "", "error": ""}], raised)
        count += 1
    assert set(raised) == {"rejects"} and count <= 73
    assert stats.binom.sf(count - 1, 100, min(expected, 0.5)) < 1e-5 / 3


def test_an_earlier_format_expects_its_defects_to_be_rejected():
    stored = figures(false_reject_rate=0.01, defect_reject_rate=0.9, review_rate=0.1)
    assert 0.9 * 0.2 < tolerated(stored, 0.2, True)["rejects"] < 0.5


def test_a_model_that_only_sorts_faults_is_expected_to_reject():
    assert tolerated(figures(reject_rate=0.9, review_rate=0.1), None, False)["rejects"] == 1
