"""One command serves a line from no defects to many."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import faultwise
from faultwise.decision.weighing import HeldOut, Role, weigh


@pytest.fixture(scope="module")
def good(plates):
    return [frame for frame, label in zip(*plates(150, seed=7), strict=True) if label == "good"]


@pytest.fixture(scope="module")
def first(good, tiny):
    return faultwise.train(good, ["good"] * len(good), config=tiny, track=False, verbose=False)


def test_good_parts_alone_rank_defects_and_keep_their_rates(first, plates):
    frames, labels = plates(600, seed=8)
    table, fault = first.predict(frames), np.array(labels) == "spot"
    assert roc_auc_score(fault, table.p_fault) > 0.97
    assert 0.8 < (table.decision[~fault] == "pass").mean() < 0.97
    assert (table.decision[~fault] == "reject").mean() < 0.07 and (
        table.decision[fault] == "pass"
    ).mean() < 0.05
    assert faultwise.evaluate(first, frames, labels, verbose=False)["auroc"]["value"] > 0.97


def test_no_limit_on_escapes_is_stated_or_can_be_asked_for(first):
    assert faultwise.limits(first, verbose=False) == {
        "max_escape_rate": None,
        "max_false_reject_rate": 0.05,
        "confidence": 0.9,
    }
    assert "takes 45" in first.card.limits[0]
    with pytest.raises(faultwise.InputError, match="cannot be kept"):
        faultwise.limits(first, config={"decision.max_escape_rate": 0.1})


def test_the_share_that_passes_is_a_setting(first):
    faultwise.limits(first, config={"decision.good_pass_rate": 0.6}, out="m", verbose=False)
    assert faultwise.load("m").card.cross_validated["good_pass_rate"]["value"] == pytest.approx(0.6, abs=0.02)


def test_a_plain_folder_trains_and_its_verdicts_teach(cli, good, options, plates, write_folders):
    write_folders(Path(), good[:40], ["monday"] * 40)
    result = cli("train", "monday", "--out", "m", *options)
    assert result.exit_code == 0 and "taken to be good parts" in result.stderr
    assert cli("export", "m", "--out", "e").exit_code == 0
    frames, labels = plates(30, seed=9)
    cli("predict", "m", write_folders(Path("new"), frames, labels), "--out", "p.csv", "--report")
    table = pd.read_csv("p.csv")
    table.assign(verdict=[Path(name).parent.name for name in table.path]).to_csv("p.csv", index=False)
    assert cli("train", "monday", "--reviewed", "p.csv", "--out", "m", *options).exit_code == 0
    assert json.loads(cli("limits", "m", "--json").stdout)["max_escape_rate"] == pytest.approx(1 - 0.1**0.1)


@pytest.mark.parametrize("name", ["defect", "parts"])
def test_a_plain_folder_that_may_hold_defects_is_not_taken_for_good(cli, good, write_folders, name):
    write_folders(Path(), good[:20], [name] * 20)
    if name == "parts":
        Path("parts/results.csv").write_text("name,finding\n000.tiff,crack\n")
    result = cli("train", name, "--out", "m", "--set", "data.kind=image")
    assert result.exit_code == 2 and not Path("m").exists()


@pytest.mark.parametrize(
    ("faults", "classes", "limited"),
    [
        (["crack"], ["good", "crack"], False),
        (["crack", "pore"], ["good", "defect"], False),
        (["crack", "crack", "pore"], ["good", "defect"], True),
        (["crack"] * 4 + ["pore"], ["good", "crack"], True),
    ],
)
def test_any_number_of_defects_is_used(good, plates, tiny, faults, classes, limited):
    frames = good[:40] + plates(15, seed=3)[0][::3][: len(faults)]
    config = tiny | {"ensemble.without": "network, neighbours"}
    model = faultwise.train(frames, ["good"] * 40 + faults, config=config, track=False, verbose=False)
    assert model.classes.names == classes and bool(model.policy.escapes) == limited
    assert model.card.cross_validated["samples"] == len(frames)


def test_a_misspelt_good_label_is_not_taken_for_a_fault(good, plates):
    frames, labels = plates(30)
    with pytest.raises(faultwise.InputError, match="goood"):
        faultwise.train([*frames, good[0]], [*labels, "goood"], track=False, verbose=False)


def test_recordings_of_good_parts_alone():
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 200)
    curves = [
        np.sin(3 * time) + (i >= 80) * (abs(time - 0.5) < 0.03) + rng.normal(0, 0.05, 200) for i in range(100)
    ]
    table = faultwise.train(curves[:60], ["ok"] * 60, track=False, verbose=False).predict(curves[60:])
    assert table.p_fault[20:].min() > table.p_fault[:20].max() and "pass" not in set(table.decision[20:])


def test_weight_moves_to_the_member_that_learns_but_never_all_of_it():
    rng, shares = np.random.default_rng(0), []
    for defects in (0, 3, 10, 300):
        labels = np.arange(1000 + defects) >= 1000
        scores = np.c_[[0.0, 3]] * labels + rng.normal(size=(2, len(labels)))
        logits = np.stack([np.zeros_like(scores), scores], -1)
        held = HeldOut(labels.astype(int), np.arange(len(labels)), np.ones(len(labels)))
        weights = weigh(logits, [Role(1, True, False), Role(0, False, True)], held).weights
        shares.append(weights[1] / sum(weights))
    assert 0 == shares[0] < shares[1] < 0.7 < min(shares[2:]) and max(shares) < 0.95


@pytest.mark.parametrize(("contrast", "more_good", "limited"), [(25, 0, False), (25, 30, True), (0, 0, True)])
def test_defects_that_the_first_model_may_have_chosen_set_no_limit(
    good, plates, contrast, more_good, limited
):
    options = {
        "config": {"ensemble.without": "network, neighbours"},
        "out": "m",
        "track": False,
        "verbose": False,
    }
    faultwise.train(good[:60], ["good"] * 60, **options)
    frames = good[: 60 + more_good] + plates(36, seed=4, contrast=contrast)[0][::3]
    model = faultwise.train(frames, ["good"] * (60 + more_good) + ["spot"] * 12, **options)
    assert bool(model.policy.escapes) == limited and len(model.learned.digests) == len(frames)
