import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import faultwise
from faultwise import InputError
from faultwise.dataset.verdicts import read_judged, store_verdict
from faultwise.decision.sampling import design
from faultwise.decision.thresholds import lower_limit

QUIET = {"track": False, "verbose": False}


@pytest.mark.parametrize("rate", [0.05, 0.1, 0.25])
@pytest.mark.parametrize("inspectors", ["all", "lazy", "curious"])
def test_the_weighted_limit_holds_whatever_else_the_inspectors_look_at(rate, inspectors):
    """Simulated defects, whose old and new scores are standard normal and alike."""
    rng, escapes = np.random.default_rng(0), []
    for _ in range(400):
        old = rng.normal(size=600)
        new, passed, spot = 0.9 * old + 0.19**0.5 * rng.normal(size=600), old < -1.5, rng.random(600) < rate
        inspected = spot | {"all": ~passed, "lazy": old > 0, "curious": old > -1.8}[inspectors]
        weights = np.r_[np.ones(80), design(passed, inspected, spot, np.full(600, rate)).weights]
        scores = np.r_[rng.normal(size=80), new][weights > 0]
        limit = lower_limit(scores, np.arange(len(scores)), 0.05, 0.9, weights=weights[weights > 0])
        escapes.append(stats.norm.cdf(limit.threshold))
    assert limit.rate == 0.05 and np.mean(np.greater(escapes, 0.05)) <= 0.12 and np.mean(escapes) > 0.02


def test_a_batch_counts_only_with_all_its_spot_checks_and_all_its_rows():
    passed, spot = np.arange(200) < 100, np.arange(200) % 4 == 0
    rates, inspected = np.full(200, 0.25), ~passed | spot
    assert design(passed, inspected, spot, rates).weights.tolist() == np.where(passed, spot, 0.25).tolist()
    filtered = design(passed[inspected], inspected[inspected], spot[inspected], rates[inspected])
    assert filtered.weights.tolist() == np.where(passed, spot, 0.25)[inspected].tolist()
    inspected[0] = False
    assert not (found := design(passed, inspected, spot, rates)).weights.any() and found.missing == 1


@pytest.fixture
def predicted(cli, saved, plates, write_folders):
    """A batch that was named by a table in another folder, and its true labels."""
    root = write_folders(Path("line"), *plates(120, seed=7))
    files = sorted(root.glob("*/*"))
    pd.DataFrame({"path": [f.relative_to(root) for f in files], "label": "?"}).to_csv(
        "line/new.csv", index=False
    )
    assert (
        cli(
            "predict", saved, "line/new.csv", "--out", "p.csv", "--set", "decision.spot_check_rate=0.25"
        ).exit_code
        == 0
    )
    return pd.read_csv("p.csv", dtype={"digest": str}), np.array([file.parent.name for file in files])


def test_verdicts_from_excel_and_from_the_page_give_the_same_model(predicted, folders, tiny):
    table, truth = predicted
    looked = (table.decision != "pass") | table.spot_check
    assert 15 < table.spot_check.sum() < 45 and "input_label" in table
    typed = table.assign(verdict=np.where(looked, np.where(truth == "good", "OK", "Spot "), ""))
    typed.replace({True: "WAHR", False: "FALSCH"}).assign(spot_check_rate=0.25).to_csv(
        "excel.csv", sep=";", decimal=",", index=False, encoding="cp1252"
    )
    for row, label, wanted in zip(read_judged(Path("p.csv")), truth, looked, strict=True):
        for verdict in ("spot", label if wanted else ""):  # the second one corrects or undoes the first
            store_verdict(Path("p.csv"), row.key, verdict)
    first, second = (
        faultwise.train(folders, config=tiny, reviewed=name, **QUIET) for name in ("excel.csv", "p.csv")
    )
    assert first.model_id == second.model_id and len(first.learned.labels) == 90 + looked.sum()
    passes = (table.spot_check & (table.decision == "pass")).sum()
    assert first.learned.weights.sum() == 90 + passes + 0.25 * (table.decision != "pass").sum()


@pytest.mark.parametrize("deleted", [False, True])
def test_without_spot_checks_verdicts_teach_and_set_no_limit(predicted, folders, tiny, model, deleted):
    table, truth = predicted
    table = table.assign(verdict=np.where(table.decision == "reject", truth, ""))
    (table[table.verdict != ""] if deleted else table).to_csv("v.csv", index=False)
    again = faultwise.train(folders, config=tiny, reviewed="v.csv", **QUIET)
    assert len(again.learned.labels) == 90 < len(again.learned.digests)
    assert again.policy.escapes.rate > model.policy.escapes.rate
    assert ("deleted" if deleted else "spot checks have no verdict") in again.card.additions


def test_a_rare_new_class_and_a_changed_file_do_not_stop_the_training(predicted, folders, tiny):
    table, truth = predicted
    table.assign(verdict=[*truth[:-1], "burn"]).to_csv("v.csv", index=False)
    Path("line", table.path[0]).write_bytes(Path("line", table.path[1]).read_bytes())
    again = faultwise.train(folders, config=tiny, reviewed="v.csv", **QUIET)
    assert again.classes.names == ["good", "spot"] and "changed" in again.card.left_out[0].error
    with pytest.raises(InputError, match="no verdict"):
        faultwise.train(folders, config=tiny, reviewed="p.csv", **QUIET)


def test_verdicts_on_doubtful_labels_correct_them(plates, write_folders, tiny):
    frames, labels = plates(90)
    labels[3] = "good"
    faultwise.train(write_folders(Path("d"), frames, labels), config=tiny, out="m", **QUIET)
    first = read_judged(Path("m/doubtful-labels.csv"))[0]
    store_verdict(Path("m/doubtful-labels.csv"), first.key, "spot")
    again = faultwise.train("d", config=tiny, out="m", reviewed="m/doubtful-labels.csv", **QUIET)
    assert np.bincount(again.learned.labels).tolist() == [60, 30]


def test_new_limits_are_those_that_training_would_have_set(cli, plates, tiny, saved):
    data, asked = plates(150, contrast=4), {"decision.max_escape_rate": 0.2}
    first = faultwise.train(*data, config=tiny, out="m", **QUIET)
    assert "Good parts that pass" in cli("limits", "m").stdout
    result = cli("limits", "m", "--set", "decision.max_escape_rate=0.2", "--out", "new", "--json")
    assert json.loads(result.stdout) == {
        "max_escape_rate": 0.2,
        "max_false_reject_rate": 0.05,
        "confidence": 0.9,
    }
    new, trained = faultwise.load("new"), faultwise.train(*data, config=tiny | asked, **QUIET)
    assert new.policy == trained.policy and new.card.cross_validated == trained.card.cross_validated
    assert new.model_id != first.model_id and b"at most 20% of defects" in new.attachments["report.html"]
    for words in (["--set", "decision.max_escape_rate=0.01"], ["--set", "seed=1"], ["--out", saved]):
        assert cli("limits", "m", *words).exit_code == 2
