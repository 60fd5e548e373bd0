import io

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import mahalanobis

import faultwise
from faultwise.decision.drift import FALSE_ALARMS, Indicators
from faultwise.formats.reading import read
from faultwise.members.kinds import gaussian
from faultwise.workflow.explain import explain

ABOUT = [(name, "K", 1.0) for name in "abc"]


def line(rng, count, fault_share, group_size, between):
    """Indicators of which faults raise the first."""
    groups, fault = np.arange(count) // group_size, rng.random(count) < fault_share
    values = rng.standard_t(8, (count, 3)) + between * rng.normal(size=(count, 3))[groups]
    values[:, 0] += 3 * fault
    return values, fault.astype(int), groups


@pytest.mark.parametrize(("count", "fault_share"), [(20, 0.13), (200, 0.13), (3000, 0), (200, 0.9)])
@pytest.mark.parametrize(("group_size", "between"), [(1, 0), (20, 1)])
def test_unchanged_batches_are_flagged_at_no_more_than_the_stated_rate(
    count, fault_share, group_size, between
):
    rng, flagged, shifted = np.random.default_rng(0), [], []
    for _ in range(150):
        indicators = Indicators.fit(ABOUT, *line(rng, 600, 0.13, group_size, between), True)
        values, fault, _ = line(rng, count, fault_share, group_size, between)
        recognised = 0.8 * fault.mean()
        flagged.append(bool(indicators.moved(values.mean(0), count, recognised).moved))
        shifted.append(bool(indicators.moved(values.mean(0) + 3, count, recognised).moved))
    assert np.mean(flagged) <= FALSE_ALARMS
    assert np.mean(shifted) > (0.95 if count > group_size else 0.5)


def test_a_warmer_batch_is_named_and_more_defects_are_not(model, plates):
    frames, _ = plates(150, seed=1)
    assert model.predict(frames).attrs["drift"] == model.predict(frames[::3]).attrs["drift"] == []
    with pytest.warns(faultwise.DriftWarning, match=r"(2\.[6-9]|3(\.[0-3])?)\d* K warmer"):
        model.predict([frame + 3 for frame in frames])


def test_a_gaussian_gives_the_mahalanobis_distance():
    rng = np.random.default_rng(0)
    rows, new = rng.normal(size=(500, 5)) @ rng.normal(size=(5, 5)), rng.normal(size=(1, 5))
    centre, scale, axes = gaussian.fit_gaussian(rows, bend=0)
    member = gaussian.Gaussian("levels", 2, 0, 1, "whole", 0, centre[None], scale[None], axes[None])
    covariance = np.cov(rows.T, bias=True) + gaussian.SHRINKAGE * np.diag(scale[0] ** 2)
    expected = mahalanobis(new[0], rows.mean(0), np.linalg.inv(covariance)) ** 2
    assert member.distances(new, slice(1)).item() / gaussian.SHRINKAGE == pytest.approx(expected, rel=1e-3)


def test_strange_frames_go_to_review_and_few_good_ones_do(model, plates):
    frames, labels = plates(900, seed=2)
    rng, good = np.random.default_rng(0), frames[1]
    cold_crack = good.copy()
    cold_crack[10:20, 20] -= 15
    strange = [np.full_like(good, 312), rng.normal(312, 7, good.shape), good + 273.15, good * 1.8 + 32]
    table = model.predict([*strange, cold_crack])
    assert (table.decision[:4] == "review").all() and (table.novelty[:4] == 1).all()
    assert table.reason[:4].str.startswith("novel").all() and table.decision[4] != "pass"
    usual = model.predict(frames)[np.array(labels) == "good"]
    assert usual.reason.str.startswith("novel").mean() < 0.04


def test_a_dead_sensor_never_passes_and_descriptors_are_named(tiny):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(200, 2)) + np.array([2 * (index % 2), 0]) for index in range(41)]
    model = faultwise.train(arrays[1:], ["high", "good"] * 20, config=tiny, track=False, verbose=False)
    table = model.predict([arrays[0], arrays[0] * [1, 0]])
    assert table.decision.tolist() == ["pass", "review"] and "channel 2" in table.reason[1]
    explanation = explain(model, model.main, read(arrays[1], model.main.reading), 1)
    assert explanation.descriptor_share > 0.5 and explanation.heat.shape == (200,)
    assert not any(name.startswith("channel 2:") for name in explanation.descriptors[:1])


def test_flipped_labels_are_the_most_doubtful(plates, tiny):
    frames, labels = plates(90)
    labels[3], labels[4], labels[50] = "good", "spot", "spot"
    model = faultwise.train(frames, labels, config=tiny, track=False, verbose=False)
    doubtful = pd.read_csv(io.BytesIO(model.attachments["doubtful-labels.csv"]))
    assert set(doubtful.path[:3]) == {"array 3", "array 4", "array 50"}


def test_an_input_two_spreads_past_every_training_sample_is_untrusted(model):
    scores = model.novelty.scores[-1] + np.array([1, 2])
    assert model.novelty.judge(scores, np.full(2, "")).untrusted.tolist() == [
        "",
        "novel: unlike anything in training",
    ]
