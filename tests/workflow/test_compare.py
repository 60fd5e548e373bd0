import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import faultwise
from faultwise.config.schema import Data
from faultwise.dataset.classes import Classes
from faultwise.dataset.listing import list_labelled
from faultwise.errors import UnusableSample
from faultwise.input import Input
from faultwise.workflow.evaluate import group_digests


@pytest.fixture(scope="module")
def other(plates, tiny):
    settings = tiny | {"training.epochs": 1, "ensemble.members": 2}
    frames, labels = plates(60, seed=5, contrast=5)
    named = [{"good": "gut", "spot": "fleck"}[label] for label in labels]
    return faultwise.train(frames, named, good="gut", config=settings, track=False, verbose=False)


@pytest.fixture(scope="module")
def table(tmp_path_factory, plates, write_folders):
    root = write_folders(tmp_path_factory.mktemp("unseen"), *plates(90, seed=9, contrast=6))
    with (root / "parts.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "Fault Type", "variant"])
        for path in sorted(root.glob("*/*.tiff")):
            number, label = int(path.stem), path.parent.name
            kind = "" if label == "good" else ("<b>pore</b>", "crack")[number % 2]
            writer.writerow([path, label, kind, "AB"[number % 2]])
    return root / "parts.csv"


def test_figures_and_changed_parts_are_those_of_the_two_predictions(model, other, table):
    result = faultwise.compare(model, other, table, by="fault type", verbose=False)
    old, new = model.predict(table), other.predict(table)
    fault = (old.input_label == "spot").to_numpy()
    for which, rows in (("old", old), ("new", new)):
        assert result["auroc"][which] == pytest.approx(roc_auc_score(fault, rows.p_fault))
        assert result["escape_rate"][which] == pytest.approx((rows.decision[fault] == "pass").mean())
        assert result["review_rate"][which] == pytest.approx((rows.decision == "review").mean())
        cracks = ~fault | (rows["fault type"] == "crack")
        by_type = roc_auc_score(fault[cracks], rows.p_fault[cracks])
        assert result["by"]["crack"]["auroc"][which] == pytest.approx(by_type)
    assert result["auroc"]["delta"] == pytest.approx(result["auroc"]["new"] - result["auroc"]["old"])
    assert {one["path"] for one in result["changed"]} == set(old.path[old.decision != new.decision]) != set()
    assert {value: one["samples"] for value, one in result["by"].items()} == {"<b>pore</b>": 75, "crack": 75}


def test_variants_keep_their_own_good_parts(model, table):
    result = faultwise.compare(model, model, table, by="VARIANT", verbose=False)
    assert [(one["samples"], one["defects"]) for one in result["by"].values()] == [(45, 15), (45, 15)]


def test_defects_that_now_pass_come_first(model, plates):
    escapes = replace(model.policy.escapes, threshold=-np.inf)
    strict = replace(model, policy=replace(model.policy, escapes=escapes), model_id="strict")
    result = faultwise.compare(strict, model, *plates(30, seed=4, contrast=0), verbose=False)
    kinds = [(one["defect"], one["new"]) for one in result["changed"]]
    assert kinds == sorted(kinds, reverse=True) and {kinds[0], kinds[-1]} == {(True, "pass"), (False, "pass")}


def test_parts_that_either_model_learned_are_left_out(model, other, plates):
    sets = plates(90), plates(60, seed=5, contrast=5), plates(12, seed=11)
    frames, labels = ([item for one in sets for item in one[column]] for column in (0, 1))
    result = faultwise.compare(model, other, frames, labels, verbose=False)
    assert (result["samples"], len(result["training_parts"])) == (12, 150)
    with pytest.raises(faultwise.InputError, match="each of the 150 parts"):
        faultwise.compare(model, other, frames[:150], labels[:150], verbose=False)


def test_a_part_that_one_model_cannot_judge_counts_as_review(model, plates):
    class Fussy(Input):
        def read(self, part):
            if part.name == "array 0":
                raise UnusableSample("too small")
            return super().read(part)

    fussy = replace(model, inputs=[Fussy(**vars(model.main))])
    result = faultwise.compare(model, fussy, *plates(12, seed=11), verbose=False)
    assert result["samples"] == 12 and result["defect_review_rate"]["delta"] == pytest.approx(1 / 4)
    assert result["not_judged"] == [{"path": "array 0", "model": "new", "error": "too small"}]
    assert [(one["path"], one["new"]) for one in result["changed"]] == [("array 0", "review")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (Classes(["good", "spot"], True), Classes(["good", "spot"], False), "Only one of them"),
        (Classes(["a", "b"], False), Classes(["good", "spot"], False), "no class in common"),
        (Classes(["good", "spot"], True), Classes(["spot", "good"], True), "for good parts, and the other"),
    ],
)
def test_models_that_answer_different_questions_are_refused(model, table, old, new, message):
    with pytest.raises(faultwise.InputError, match=message):
        faultwise.compare(replace(model, classes=old), replace(model, classes=new), table, verbose=False)


def test_models_without_a_good_class_or_a_limit_are_compared(model, table):
    policy = replace(model.policy, escapes=None, false_rejects=None)
    sorter = replace(model, classes=Classes(["good", "spot"], False), policy=policy)
    result = faultwise.compare(sorter, sorter, table, by="variant", out="page.html", tables=True)
    assert result["auroc"]["old"] == pytest.approx(faultwise.evaluate(sorter, table)["auroc"]["value"])
    assert "escape_rate" not in result and result["auroc"]["low"] == result["auroc"]["high"] == 0


def test_a_weaker_limit_and_groups_shared_with_training_are_told(model, table, capsys):
    grouped = {"data.group_column": "variant"}
    seen = group_digests(list_labelled(table, Data(group_column="variant")))[:1]
    wider = replace(model.policy, escapes=replace(model.policy.escapes, rate=0.5))
    new = replace(model, policy=wider, learned=replace(model.learned, group_digests=seen))
    result = faultwise.compare(model, new, table, config=grouped, tables=True)
    assert (result["groups"], result["shared_groups"]) == (2, ["B"])
    assert "states a limit of 50.0% on defects that pass" in capsys.readouterr().out


def test_the_page_replaces_only_its_own_unchanged_self(cli, saved, model, table):
    words, page = ("compare", saved, saved, table), Path("compare.html")
    result = json.loads(cli(*words, "--json", "--by", "Fault type").stdout)
    assert set(result["auroc"]) == {"old", "new", "delta", "low", "high"}
    assert model.model_id in page.read_text() and "&lt;b&gt;pore" in page.read_text()
    assert "It has" in cli(*words, "--by", "shift").stderr
    page.write_text(page.read_text() + "Signed")
    cli(*words)
    cli(*words)
    assert [one.read_text().endswith("Signed") for one in Path().glob("compare.*.html")] == [True]
    Path("mine.html").write_text("mine")
    assert cli(*words, "--out", "mine.html").exit_code == 2 and Path("mine.html").read_text() == "mine"
