"""A part of an image, a recording and numbers. All are simulated, and each defect shows in one input only."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from sklearn.metrics import roc_auc_score

import faultwise
from faultwise.config.schema import Data
from faultwise.decision.fusion import Fusion
from faultwise.decision.weighing import HeldOut
from faultwise.errors import UnusableSample
from faultwise.formats.numbers import to_numbers
from faultwise.line.server import create_app
from faultwise.line.station import Station
from faultwise.store import runs
from faultwise.tracker import Tracker

SHOWN = ["path", "path_trace", "numbers", *[""] * 5]


@pytest.fixture(scope="module")
def write(plates):
    def write(folder, count, seed):
        rng, time, rows = np.random.default_rng(seed), np.linspace(0, 1, 100), []
        frames = plates(3 * count, seed)[0]
        folder.mkdir(exist_ok=True)
        for number in range(count):
            shown = SHOWN[number % len(SHOWN)]
            cv2.imwrite(str(folder / f"{number}.tiff"), frames[3 * number + (shown != "path")])
            trace = (
                np.sin(3 * time)
                + (shown == "path_trace") * (abs(time - 0.5) < 0.1)
                + rng.normal(0, 0.05, 100)
            )
            pd.DataFrame({"current": trace}).to_csv(folder / f"{number}.csv", index=False)
            power = rng.normal(900 + 70 * (shown == "numbers"), 10)
            rows.append([f"{number}.tiff", f"{number}.csv", power, "fault" if shown else "good", shown])
        table = pd.DataFrame(rows, columns=["path", "path_trace", "Power", "label", "shown"])
        table.to_csv(folder / "labels.csv", index=False, sep=";", decimal=",")
        return table

    return write


@pytest.fixture(scope="module")
def welds(tmp_path_factory, write, tiny):
    write(folder := tmp_path_factory.mktemp("welds"), 160, 0)
    return faultwise.train(folder, config=tiny | {"data.numbers": "power"}, track=False, verbose=False)


def test_a_defect_in_any_one_input_is_stopped_and_its_input_named(welds, write):
    truth, table = write(Path("new"), 120, 1), welds.predict("new")
    fault = truth.label == "fault"
    assert table.path.tolist() == truth.path.tolist()  # and the traces get no rows of their own
    assert roc_auc_score(fault, table.p_fault) > 0.98 and (table.decision[fault] == "pass").mean() < 0.1
    assert (table.evidence_in == truth.shown)[fault].mean() > 0.9 and (
        table.decision[~fault] == "pass"
    ).mean() > 0.7
    assert [one.name for one in welds.card.inputs] == SHOWN[:3] and min(
        one.added for one in welds.card.inputs
    ) > 0.05


def test_a_table_a_dataframe_a_saved_model_and_an_export_agree(welds, write, monkeypatch):
    truth = write(Path("new"), 16, 2)
    expected = welds.predict("new/labels.csv")
    welds.save("m")
    faultwise.export("m", "e", verbose=False)
    models = faultwise.load("m"), faultwise.load("e")
    monkeypatch.chdir("new")
    in_memory = truth.assign(path=[cv2.imread(name, cv2.IMREAD_UNCHANGED) for name in truth.path])
    for model, given in zip(models, (truth, in_memory), strict=True):
        np.testing.assert_allclose(model.predict(given).p_fault, expected.p_fault, atol=1e-6)


def test_a_part_that_lacks_an_input_goes_to_review_with_the_reason(welds, write, monkeypatch):
    truth = write(Path("new"), 8, 3)[3:].astype(object)
    monkeypatch.chdir("new")
    truth.loc[3, "path_trace"], truth.loc[4, "Power"], truth.loc[5, "Power"] = None, None, "high"
    table = welds.predict(truth)
    assert (table.decision[:3] == "review").all() and table.p_fault.isna().tolist() == [True] * 3 + [
        False
    ] * 2
    assert "path_trace" in table.reason[0] and "power" in table.reason[1] and "high" in table.error[2]
    assert "lacks an input" in welds.predict("7.tiff").reason[0]


def posted(model, *files):
    """The server's rows for files, given as the name to send and the file on disk."""
    client = TestClient(create_app(Station(model, None, Tracker()), 8, ["testserver"]))
    sent = [("files", (name, Path(file).read_bytes())) for name, file in files]
    return pd.DataFrame(client.post("/predict?heatmaps=true", files=sent).json()["rows"])


def test_the_server_and_mlflow_give_the_rows_of_predict(welds, write, monkeypatch):
    truth = write(Path("new"), 8, 8)
    monkeypatch.chdir("new")
    expected, names = welds.predict("labels.csv"), ["labels.csv", *truth.path, *truth.path_trace]
    rows = posted(welds, *[(f"C:\\line\\{name.upper()}", name) for name in reversed(names)])
    assert rows.pop("heatmap").all()
    pd.testing.assert_frame_equal(rows, expected, check_dtype=False)
    faultwise.promote(welds, "models:/welds@line")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", runs.tracking_uri())
    loaded = runs.mlflow().pyfunc.load_model("models:/welds@line")
    np.testing.assert_allclose(loaded.predict(truth).p_fault, expected.p_fault, atol=1e-6)


def test_the_server_takes_a_tables_files_from_the_uploads_only(welds, write):
    write(Path("new"), 8, 9)
    on_disk = Path("new/1.csv").resolve()
    lines = ["0.tiff,0.csv", f"1.tiff,{on_disk}", "a/2.tiff,2.csv", "b/2.tiff,3.csv", "4.tiff,"]
    Path("t.csv").write_text("path,path_trace,power\n" + "".join(f"{line},900\n" for line in lines))
    Path("bad.csv").write_text("path,power,power\n0.tiff,1,2\n")
    names = ["0.tiff", "0.csv", "1.tiff", "2.tiff", "2.csv", "3.csv", "4.tiff"]
    rows = posted(welds, ("t.csv", "t.csv"), *[(one, f"new/{one}") for one in names], ("bad.csv", "bad.csv"))
    assert rows.path.tolist() == ["0.tiff", "1.tiff", "a/2.tiff", "b/2.tiff", "4.tiff", "2.tiff", "bad.csv"]
    assert not rows.error[0] and (rows.decision[1:] == "review").all() and rows.p_fault[1:].isna().all()
    assert "path_trace: no upload" in rows.reason[1] and rows.error[2:4].str.contains("several files").all()
    assert "bad.csv has two columns" in rows.error[6]


def test_a_study_scores_the_fused_model_and_misses_each_input(write, tiny):
    write(Path("parts"), 96, 10)
    arms = [{"name": f"no {name}", "without_input": name} for name in SHOWN[:3]]
    config = tiny | {"data.numbers": "power", "study.repeats": 2, "study.removals": False, "study.arms": arms}
    full, *without = faultwise.ablate("parts", "study", config=config, verbose=False).rows
    # A third of the defects show in each input. Without it they rank by chance, which costs a sixth.
    assert full["shipped_auroc"] > 0.97 and full["auroc"] < 0.85
    assert all(-0.3 < row["delta"] < -0.07 and row["delta"] == row["shipped_delta"] for row in without)
    with pytest.raises(faultwise.InputError, match="--validation cannot score"):
        faultwise.ablate("parts", "other", config=config, validation="parts", verbose=False)


def test_a_frozen_further_sensor_is_noticed(welds, write, monkeypatch):
    truth = write(Path("new"), 8, 4)[3:5].assign(path_trace="3.csv")
    monkeypatch.chdir("new")
    assert "frozen" in welds.predict(truth).reason[1]


def test_verdicts_bring_all_inputs_and_nothing_unnamed_is_one(cli, welds, write, tiny):
    write(Path("first"), 48, 5)
    truth = write(Path("new"), 24, 6)
    welds.predict("new/labels.csv").assign(verdict=truth.label).to_csv("p.csv", index=False)
    config = tiny | {"ensemble.without": "network, neighbours"}
    for numbers, inputs in (("", 2), ("Power", 3)):
        model = faultwise.train(
            "first", reviewed="p.csv", config=config | {"data.numbers": numbers}, track=False
        )
        assert len(model.learned.digests) == 72 and len(model.inputs) == inputs


def test_the_audit_finds_a_number_that_is_the_answer(write, monkeypatch):
    truth = write(Path("new"), 64, 7)
    monkeypatch.chdir("new")
    truth["code"] = 7 * (truth.label == "fault")
    (found,) = faultwise.audit(truth, config={"data.numbers": "power, code"}, verbose=False)
    assert found["kind"] == "shortcut" and "`code`" in found["message"]
    for name, message in (("label", "no measurement"), ("speed", "no column speed")):
        with pytest.raises(faultwise.InputError, match=message):
            faultwise.audit(truth, config={"data.numbers": name}, verbose=False)


def test_good_evidence_from_other_inputs_never_outvotes_one():
    rng, labels = np.random.default_rng(0), (np.arange(600) < 150).astype(int)
    scores = rng.normal(size=(3, 600)) + 5 * labels * (np.arange(600) % 3 == np.c_[:3])
    fusion = Fusion.fit(np.stack([0 * scores, scores], -1), HeldOut(labels, np.arange(600), np.ones(600)))
    assert (
        fusion.evidence(np.array([[0, 5], [0, -50], [0, -50]]))[1]
        > 2
        > 0
        > fusion.evidence(np.zeros((3, 2)))[1]
    )


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,5", None, 1.5),
        ("1.234,5", None, 1234.5),
        ("1,234.5", None, 1234.5),
        ("1 200", None, 1200),
        ("−2e3", None, -2000),
        ("1,200", "point", 1200),
        ("1,200", "comma", 1.2),
        ("0,125", None, 0.125),
    ],
)
def test_numbers_are_read_as_people_write_them(cell, decimal, value):
    assert to_numbers({"power": cell}, Data(decimal=decimal)).values == [value]


@pytest.mark.parametrize("cell", ["1,200", "", "nan", "inf", "12 kW"])
def test_a_cell_that_is_no_certain_number_is_refused(cell):
    with pytest.raises(UnusableSample, match="power"):
        to_numbers({"power": cell}, Data())
