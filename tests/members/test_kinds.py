"""One suite for every kind of member, on images and on recordings."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import faultwise
from faultwise.config.sources import configure
from faultwise.dataset.listing import list_labelled
from faultwise.dataset.samples import load_samples
from faultwise.dataset.splits import held_rows, split
from faultwise.decision.calibration import Calibration
from faultwise.members.interface import Fitted
from faultwise.members.kinds import member_kinds
from faultwise.members.network.outputs import encoded
from faultwise.members.network.runtime import session
from faultwise.members.prepared_set import PreparedSet
from faultwise.sensors.kinds import fit_sensor
from faultwise.tracker import Tracker
from faultwise.workflow.additions import examine
from faultwise.workflow.export import evidence_graph, run_evidence
from faultwise.workflow.train import train


def curves(count, seed=0):
    """Simulated cycles of two channels, of which every third has a bump."""
    rng, time, fault = np.random.default_rng(seed), np.linspace(0, 1, 200), np.arange(count) % 3 == 0
    bumps = [one * np.exp(-(((time - rng.uniform(0.4, 0.6)) / 0.08) ** 2)) for one in fault]
    arrays = [np.c_[np.sin(3 * time) + bump, time**2] + rng.normal(0, 0.05, (200, 2)) for bump in bumps]
    return arrays, np.where(fault, "spot", "good").tolist()


def alone(kind, arrays, labels, tiny):
    others = [name for name in member_kinds() if name != kind]
    config = configure(tiny, {"ensemble.without": others, "training.epochs": 6})
    samples = load_samples(list_labelled(arrays, config.data, labels), config.data, Tracker())
    return train(examine(samples, [], config.decision, Tracker()), config, Tracker())


@pytest.fixture(scope="module", params=["image", "signal"])
def make(request, plates):
    return plates if request.param == "image" else curves


@pytest.fixture(scope="module", params=member_kinds())
def kind(request, make):
    if request.param == "neighbours" and make is curves:
        pytest.skip("it reads only images")
    if request.param == "frames":
        pytest.skip("it reads only sequences, and is tested with them")
    return request.param


@pytest.fixture(scope="module")
def trained(kind, make, tiny):
    return alone(kind, *make(60), tiny)


def prepared(model, arrays):
    return encoded(
        model.main.network, [model.main.prepare(model.main.read(part)) for part in model.parts(arrays)]
    )


def test_it_learns(trained, kind, make):
    arrays, labels = make(30, seed=1)
    weighted = zip(
        trained.model.main.ensemble.members, trained.model.main.ensemble.calibration.weights, strict=True
    )
    assert {member.kind for member, weight in weighted if weight} == {kind}
    assert roc_auc_score(np.array(labels) == "spot", trained.model.predict(arrays).p_fault) > 0.9


def test_its_out_of_fold_scores_are_those_of_the_fold_that_held_each_part_out(trained, make):
    batch, ensemble = prepared(trained.model, make(60)[0]), trained.model.main.ensemble
    again = [
        ensemble.evidence([batch[row] for row in fold.held], slice(i, i + 1)).mean(0)
        for i, fold in enumerate(trained.folds)
    ]
    assert sorted(held_rows(trained.folds)) == list(range(60))
    np.testing.assert_allclose(np.vstack(again), trained.held_out.verdicts.evidence, atol=0.3)


def test_random_labels_are_not_learned_out_of_fold(kind, make, tiny):
    labels = np.random.default_rng(0).permutation(["good", "spot"] * 45)
    assert alone(kind, make(90)[0], labels, tiny).model.card.cross_validated["auroc"]["value"] < 0.7


def test_it_is_saved_and_loaded(trained, make):
    trained.model.save("m")
    arrays = make(6, seed=2)[0]
    assert faultwise.load("m").predict(arrays).equals(trained.model.predict(arrays))


def test_its_export_gives_its_evidence(trained, make):
    batch, ensemble = prepared(trained.model, make(30, seed=3)[0]), trained.model.main.ensemble
    runtime = session(evidence_graph(trained.model, batch[:1]))
    found = np.stack([run_evidence(runtime, trained.model, [one]) for one in batch], 1)
    np.testing.assert_allclose(found, ensemble.evidence(batch), atol=1e-3)


def test_a_score_does_not_depend_on_the_batch(trained, make):
    arrays = make(9, seed=4)[0]
    singly = [trained.model.predict([array]).p_fault[0] for array in arrays]
    np.testing.assert_allclose(trained.model.predict(arrays[::-1]).p_fault[::-1], singly, atol=1e-5)


@pytest.mark.parametrize(
    ("others_know", "in_the_curves", "trial", "tuned"),
    [(9, True, True, False), (0, True, True, True), (2, False, True, False), (9, True, False, True)],
    ids=["nothing left to mend", "it sees what others miss", "it sees nothing", "forced"],
)
def test_a_trial_decides_whether_the_network_is_tuned_on_signals(
    tiny, others_know, in_the_curves, trial, tuned
):
    rng, (arrays, labels) = np.random.default_rng(0), curves(120)
    labels = labels if in_the_curves else rng.permutation(labels)
    config = configure(tiny, {"ensemble.trial": trial, "training.epochs": 1})
    samples = load_samples(list_labelled(arrays, config.data, labels), config.data, Tracker())
    folds = split(samples.labels, samples.groups, samples.classes.names, 3, 0)
    scores = others_know * samples.labels[held_rows(folds)] + rng.normal(size=120)
    others = [Fitted(None, np.c_[-scores, scores])]
    prepared = PreparedSet(samples, fit_sensor(samples, config), config, Tracker())
    assert len(list(member_kinds()["network"].fit(prepared, folds, others))) == tuned


def test_a_member_with_a_negligible_share_gets_no_weight():
    rng, labels = np.random.default_rng(0), np.arange(20_000) % 2
    scores = np.c_[[3, 0.06, 1]] * labels + rng.normal(size=(3, len(labels)))
    logits = np.stack([-scores, scores], -1)
    strong, faint, weak = Calibration.fit(logits, labels).weights
    assert faint == 0 and strong / weak == pytest.approx(3, rel=0.1)  # as in Fisher's discriminant
