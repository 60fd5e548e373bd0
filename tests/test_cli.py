import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import faultwise
from faultwise.store import runs


def logged():
    client = mlflow.MlflowClient(runs.tracking_uri())
    return client, client.search_runs([client.get_experiment_by_name("faultwise").experiment_id])


def test_training_logs_the_run_and_the_store_survives_a_move(
    cli, folders, options, model, monkeypatch, plates, write_folders
):
    test = write_folders(Path("test").resolve(), *plates(30, seed=1))
    home = Path("a %20?b").resolve()
    home.mkdir()
    monkeypatch.chdir(home)
    assert cli("train", folders, "--out", "m", "--test", test, *options).exit_code == 0
    assert faultwise.load("m").model_id == model.model_id  # so the test set chose nothing

    monkeypatch.chdir(shutil.move(home, home.with_name("moved")))
    assert cli("train", folders, "--out", "second", "--preset", "fast", *options).exit_code == 0
    client, (_, run) = logged()
    assert not home.exists() and Path("mlruns/mlflow.db").exists()
    assert run.info.status == "FINISHED" and run.data.params["training.epochs"] == "3"
    assert run.inputs.dataset_inputs[0].dataset.digest == model.about["data_digest"]
    assert {"cv_auroc", "cv_auroc_low", "test_auroc", "cv_recall/spot"} <= set(run.data.metrics)
    assert [metric.step for metric in client.get_metric_history(run.info.run_id, "held_out_loss")] == [
        1,
        2,
        3,
    ]
    assert {"model", "augmentation.png"} <= {file.path for file in client.list_artifacts(run.info.run_id)}
    assert faultwise.load(client.download_artifacts(run.info.run_id, "model")).model_id == model.model_id
    assert faultwise.load(f"runs:/{run.info.run_id}/model").model_id == model.model_id


def test_bad_files_are_named_and_left_out(cli, folders, options, model):
    shutil.copytree(folders, "d")
    Path("d/spot/broken.png").write_text("?")
    result = cli("train", "d", "--out", "m", *options)
    assert result.exit_code == 3 and "broken.png" in result.stderr
    assert faultwise.load("m").about["data_digest"] == model.about["data_digest"]


def test_bad_data_gets_one_message_and_leaves_nothing(cli, folders, options):
    Path("empty").mkdir()
    shutil.copytree(folders / "spot", "one/spot")
    shutil.copytree(folders, "mixed")
    cv2.imwrite("mixed/good/odd.png", np.eye(32, dtype=np.uint8))
    cases = {
        "empty": "one subfolder per class",
        "one": "needs good parts",
        "mixed": "odd.png",
        "absent": "not exist",
    }
    for data, message in cases.items():
        result = cli("train", data, "--out", "m", *options)
        assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1
    assert not Path("m").exists() and not Path("mlruns").exists()


def test_predict_writes_what_python_returns(cli, saved, model, folders):
    shutil.copy(folders / "spot" / "000.tiff", "=cmd.tiff")
    assert cli("predict", saved, folders, "--out", "p.csv").exit_code == 0
    np.testing.assert_allclose(pd.read_csv("p.csv").p_fault, model.predict(folders).p_fault, atol=1e-6)
    assert cli("predict", saved, "=cmd.tiff", "gone.png", "--out", "p.csv").exit_code == 3
    assert pd.read_csv("p.csv")[["path", "decision"]].values.tolist() == [
        ["'=cmd.tiff", "reject"],
        ["gone.png", "review"],
    ]


def test_predict_does_not_overwrite_a_label_table(cli, saved, folders):
    Path("labels.csv").write_text("path,label\na.png,good\n")
    assert cli("predict", saved, folders, "--out", "labels.csv").exit_code == 2
    assert Path("labels.csv").read_text().endswith("good\n")


def test_evaluate_agrees_with_scikit_learn_on_the_predictions(cli, saved, model, plates, write_folders):
    frames, labels = plates(90, seed=5, contrast=9)
    data = write_folders(Path("d"), frames, [{"good": "OK"}.get(label, label) for label in labels])
    figures, table = json.loads(cli("evaluate", saved, data, "--json").stdout), model.predict(frames)
    fault = np.array(labels) == "spot"
    assert figures["auroc"]["value"] == pytest.approx(roc_auc_score(fault, table.p_fault))
    assert figures["balanced_accuracy"]["value"] == pytest.approx(
        balanced_accuracy_score(labels, table.label)
    )
    assert figures["escape_rate"]["value"] == pytest.approx(np.mean(table.decision[fault] == "pass"))
    assert cli("evaluate", saved, data, "--set", "decision.max_escape_rate=0.2").exit_code == 2


def test_many_classes_without_a_good_one(plates, tiny):
    def data(seed):
        frames = plates(45, seed, contrast=0)[0]
        return [frame + 15 * (i % 3) for i, frame in enumerate(frames)], ["a$", "b(%)", "c"] * 15

    model = faultwise.train(*data(0), good="none", config=tiny, verbose=False)
    table = model.predict(data(1)[0])
    assert table.label.tolist() == data(1)[1]
    assert (table.p_fault == 1).all() and "pass" not in set(table.decision)
    assert logged()[1][0].info.status == "FINISHED"


def test_help_imports_nothing_heavy_and_telemetry_is_off():
    code = "import os, sys, faultwise.cli; print(*sys.modules, os.environ['MLFLOW_DISABLE_TELEMETRY'])"
    clean = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key}
    words = subprocess.check_output([sys.executable, "-c", code], env=clean, text=True).split()
    assert not {"torch", "numpy", "mlflow", "pydantic"} & set(words) and words[-1] == "true"


def test_several_processes_give_the_same_table(cli, saved, folders, monkeypatch):
    cli("predict", saved, folders, "gone.png", "--out", "threads.csv")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr("faultwise.workflow.processes.FEWEST_PARTS", 50)
    monkeypatch.setattr("faultwise.workflow.processes.TASK_PARTS", 16)
    monkeypatch.setattr(faultwise.Model, "score", None)  # which only the workers may call
    assert cli("predict", saved, folders, "gone.png", "--out", "processes.csv").exit_code == 3
    pd.testing.assert_frame_equal(pd.read_csv("processes.csv"), pd.read_csv("threads.csv"), atol=1e-6)
