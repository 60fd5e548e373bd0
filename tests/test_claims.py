"""The limits and figures that a model states are true, and what it cannot judge does not pass."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import faultwise
from faultwise import InputError
from faultwise.decision import selection
from faultwise.decision.monitor import Monitor

QUIET = {"track": False, "verbose": False}


def test_fair_additions_are_seldom_taken_for_selected_ones_and_selected_ones_are_found():
    rng, fault, found = np.random.default_rng(0), np.arange(600) < 80, []
    for _ in range(100):
        held = np.c_[0 * fault, rng.normal(2 * fault)], fault.astype(int), np.arange(600), np.ones(600)
        earlier, new = selection.TrainingSet(*[None] * 3, *held, None, None, 1), rng.normal(2 * fault)
        for rows in (np.arange(600), np.flatnonzero(new > -0.5)):
            evidence = np.c_[0 * new, new][rows]
            found.append(selection.selected(earlier, evidence, fault[rows], rows)[fault[rows]].all())
    fair, picked = np.mean(np.reshape(found, (-1, 2)), 0)
    assert fair <= 0.06 and picked == 1


def test_selected_parts_teach_but_set_no_limit_and_the_training_repeats(cli, plates, write_folders, options):
    def trained(out, *more):
        result = cli("train", "d", "--out", out, *options, *more)
        assert result.exit_code == 0
        return faultwise.load(out), result.stderr

    write_folders(Path("d"), *plates(90, contrast=5))
    first, _ = trained("first")
    frames, labels = plates(240, seed=1, contrast=5)
    top = np.argsort(-first.predict(frames).p_fault)[:100]
    write_folders(Path("new"), [frames[row] for row in top], [labels[row] for row in top])
    for folder in Path("new").iterdir():
        shutil.move(folder, Path("d", folder.name, "more"))

    second, said = trained("second")  # which finds the first in MLflow
    assert "100 parts were added" in said and "selected" in said
    assert second.about["cross_validated"]["samples"] == 90 and second.policy.escapes.count == 30
    assert second.policy.escapes.rate == pytest.approx(1.5 * first.policy.escapes.rate)
    shutil.rmtree("mlruns")
    assert trained("again", "--config", "second/config.yaml")[0].model_id == second.model_id
    assert (
        trained("second", "--set", "decision.added_parts=fair")[0].about["cross_validated"]["samples"] == 190
    )


def test_fair_additions_count_in_full(plates, tiny):
    frames, labels = plates(150, contrast=5)
    faultwise.train(frames[:90], labels[:90], config=tiny, out="m", **QUIET)
    model = faultwise.train(frames, labels, config=tiny, out="m", **QUIET)
    assert model.about["cross_validated"]["samples"] == 150 and "fair draw" in model.about["additions"]


def test_a_limit_that_the_test_contradicts_is_withdrawn(cli, folders, options, model, plates, write_folders):
    test = write_folders(Path("t"), *plates(60, seed=1, contrast=0))
    result = cli("train", folders, "--out", "m", "--test", test, *options)
    page, trained = Path("m/report.html").read_text(encoding="utf-8"), faultwise.load("m")
    assert result.exit_code == 4 and "withdrawn" in result.stderr and trained.policy == model.policy
    assert "% of defects pass." not in result.stderr + page and page.index("withdrawn:") < page.index(
        "Of 1,000"
    )
    result = cli("evaluate", "m", test, "--json")
    found = json.loads(result.stdout)["contradicted"]["max_escape_rate"]
    exact = stats.binomtest(round(20 * found["measured"]), 20, alternative="greater").proportion_ci()
    assert result.exit_code == 4 and found["least"] == pytest.approx(exact.low)


def test_training_parts_are_left_out_of_an_evaluation(model, folders, plates):
    with pytest.raises(InputError, match="trained on every part"):
        faultwise.evaluate(model, folders, verbose=False)
    (old, old_labels), (new, labels) = plates(30), plates(30, seed=1, contrast=6)
    mixed = faultwise.evaluate(model, old + new, old_labels + labels, verbose=False)
    assert mixed["samples"] == len(mixed["training_parts"]) == 30
    assert mixed["auroc"] == faultwise.evaluate(model, new, labels, verbose=False)["auroc"]


def test_unseen_faults_count_in_balanced_accuracy(model, plates):
    frames, labels = plates(60, seed=1, contrast=6)
    renamed = [f"kind {row % 2}" if label == "spot" else label for row, label in enumerate(labels)]
    known, unseen = (faultwise.evaluate(model, frames, given, verbose=False) for given in (labels, renamed))
    assert unseen["balanced_accuracy"]["value"] == known["balanced_accuracy"]["value"] < 1


def test_a_limit_that_was_asked_for_is_refused_when_the_groups_cannot_keep_it(plates, tiny):
    frames, labels = [], []
    for contrast in (0, 8, 16, 32, 64):
        frames += plates(45, seed=contrast, contrast=contrast)[0][:: 3 if contrast else 1]
        labels += [("spot", contrast)] * 15 if contrast else [("good", -row) for row in range(45)]
    labels, groups = zip(*labels, strict=True)
    with pytest.raises(InputError, match="there are 60, worth"):
        faultwise.train(
            frames, labels, groups=groups, config=tiny | {"decision.max_escape_rate": 0.05}, **QUIET
        )


def test_a_frame_of_another_size_or_past_the_range_goes_to_review_with_its_scores(model, plates):
    spot, good = plates(2, seed=3)[0]
    hottest = spot >= np.sort(spot, None)[-5]
    dead = good.copy()
    dead[5, 5] = np.nan
    frames = {
        "its size": good[:, :24],
        "training's was": np.pad(spot, 8, "edge"),
        "clipped": np.minimum(good, np.quantile(good, 0.9)),
        "range": np.where(hottest, np.inf, spot),
        "camera's": np.where(hottest, np.nan, spot + 1),
    }
    table = model.predict([*frames.values(), dead, good[:-2]])
    assert table.decision.tolist() == ["review"] * 5 + ["pass"] * 2 and table.p_fault.notna().all()
    assert [why for word, why in zip(frames, table.reason, strict=False) if word not in why] == []


def test_a_frozen_camera_passes_nothing_more(model, plates, write_folders):
    good = plates(2, seed=3)[0][1]
    first, second = sorted(write_folders(Path("d"), [good] * 2, ["good"] * 2).glob("*/*"))
    table = model.predict([first, first, second, second])
    assert table.decision.tolist() == ["pass", "pass", "review", "review"] and table.p_fault.std() < 1e-6
    live = Monitor(model.indicators, window=100)
    assert [live.repeats("latest.tiff", digest) for digest in "aab"] == [False, True, False]


def test_drift_holds_parts_only_where_it_would_let_defects_pass(cli, saved, model, plates, write_folders):
    frames, labels = plates(90, seed=4)
    dimmed = [(frame - frame.mean()) * 0.3 + frame.mean() for frame in frames]
    assert cli("predict", saved, write_folders(Path("dim"), dimmed, labels), "--out", "p.csv").exit_code == 4
    assert "pass" not in set(pd.read_csv("p.csv").decision) | set(model.predict(dimmed).decision)
    warmer = write_folders(Path("warm"), [frame + 1 for frame in frames], labels)
    result = cli("predict", saved, warmer, "--out", "p.csv")
    assert (
        result.exit_code == 0 and "warmer" in result.stderr and "pass" in set(pd.read_csv("p.csv").decision)
    )
