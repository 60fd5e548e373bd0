import io
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import requests

import faultwise
from faultwise.reports.terminal import Terminal
from faultwise.store import runs, ui
from faultwise.store.tracking import Run


def log_a_run():
    with Run("a run", Terminal()) as run:
        run.artifacts({"note.txt": b"kept"})
    return run


@pytest.fixture
def ablate(folders, tiny):
    """A study with one arm that works and one that fails."""
    arms = [
        {"name": "light", "set": {"network.dropout": 0.05}},
        {"name": "broken", "set": {"training.tasks": "absent"}},
    ]
    quick = {"training.epochs": 1, "ensemble.members": 2, "study.repeats": 2, "study.removals": False}
    return lambda out: faultwise.ablate(folders, out, config=tiny | quick | {"study.arms": arms})


def assert_link_shows_the_table(study):
    client, experiment = runs.open_experiment()
    view = client.get_experiment(experiment).tags["mlflow.sharedViewState." + study.link.rpartition("=")[2]]
    search = json.loads(json.loads(view)["state"])["searchFilter"]
    shown = {run.info.run_id: run for run in client.search_runs([experiment], search)}
    table = pd.read_csv(study.folder / "arms.csv", index_col="run_id", keep_default_na=False)
    assert sorted(shown) == sorted(table.index) and "failed" in set(table.status)
    for run_id, row in table.iterrows():
        run = shown[run_id]
        assert run.info.run_name == f"{study.folder.as_posix()}: {row.arm}"
        if row.status == "failed":
            assert (run.info.status, run.data.tags["verdict"]) == ("FAILED", "failed")
        elif row.delta != "":
            assert run.data.metrics["delta"] == pytest.approx(float(row.delta))
            assert run.data.tags.get("verdict", "") == row.verdict
    assert "report.html" in {file.path for file in client.list_artifacts(table.index[0])}
    return table[table.status != "failed"].index.tolist()


def test_a_rerun_logs_a_study_that_the_store_lacks_and_does_so_once(ablate, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", "unknown://nowhere")
        assert not ablate("a/study").link
    assert "the same command logs it" in " ".join(capsys.readouterr().err.split())
    first = assert_link_shows_the_table(ablate("a/study"))
    assert assert_link_shows_the_table(ablate("a/study")) == first
    other = ablate("b/study")
    dead = assert_link_shows_the_table(other)
    shutil.copytree("b", "fresh/b")
    monkeypatch.chdir("fresh")
    assert not set(assert_link_shows_the_table(ablate("b/study"))) & set(dead)


def test_training_a_study_and_a_promotion_reach_a_real_server(ablate, folders, tiny, monkeypatch):
    port = ui._free_port()
    command = (
        f"-m mlflow server --host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///s.db"
    )
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
    with subprocess.Popen([sys.executable, *command.split()]) as server:
        try:
            while server.poll() is None and not ui._answers(port):
                time.sleep(0.2)
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
            model = faultwise.train(folders, config=tiny | {"preset": "fast"})
            faultwise.promote(model, "models:/welds@line")
            assert faultwise.load("models:/welds@line").model_id == model.model_id
            client, experiment = runs.open_experiment()
            assert [run.info.status for run in client.search_runs([experiment])] == ["FINISHED"]
            study = ablate("study")
            assert study.link.startswith(f"http://127.0.0.1:{port}/")
            assert_link_shows_the_table(study)
            assert not Path("mlruns/mlflow.db").exists()
        finally:
            server.terminate()


@pytest.mark.parametrize("through_uri", [False, True])
def test_a_moved_store_keeps_its_files_under_another_name(model, monkeypatch, through_uri):
    before = log_a_run()
    faultwise.promote(model, "models:/welds@line")
    with closing(sqlite3.connect("mlruns/mlflow.db")) as database, database:
        database.execute("DELETE FROM experiment_tags")  # as the first release left it
        database.execute("UPDATE experiments SET name = 'welds' WHERE name = 'faultwise'")
    old, new = Path("mlruns").resolve(), Path(shutil.move("mlruns", "moved/mlruns")).resolve()
    if through_uri:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{new.as_posix()}/mlflow.db")
    else:
        monkeypatch.chdir("moved")
    assert faultwise.load("models:/welds@line").model_id == model.model_id
    for name in ("welds", "faultwise"):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name)
        assert (new / "artifacts" / log_a_run().run_id / "artifacts/note.txt").exists()
    assert [file.path for file in runs.open_experiment()[0].list_artifacts(before.run_id)] == ["note.txt"]
    assert not old.exists()


def test_a_name_outside_the_outputs_encoding_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    Terminal().table([["class", "°C"], ["błąd", "3"]])
    written = sys.stdout.buffer.getvalue().decode("cp1252")
    assert r"b\u0142\u0105d" in written and "°C" in written


def test_mlflow_prints_no_link_of_its_own(monkeypatch):
    monkeypatch.delenv("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", raising=False)
    assert runs.mlflow().environment_variables.MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT.get()


@pytest.mark.parametrize("scheme", ["http", "unknown"])
@pytest.mark.parametrize("password", ["hunter2", "hun%40ter2", "hun@ter2"])
def test_a_password_is_in_no_link_note_or_error(cli, capsys, monkeypatch, scheme, password):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://anna:{password}@{host}")
        log_a_run()
        note, shown = capsys.readouterr().err, cli("ui")
        with pytest.raises(faultwise.InputError) as refused:
            faultwise.load("models:/welds@line")
    assert "not fully logged" in note and shown.exit_code == 2 and refused.value.__cause__ is None
    assert "ter2" not in f"{note} {shown.output} {refused.value}"
    assert scheme != "http" or ui.comparison_link("1", "a").startswith(f"http://{host}/#/experiments/1/")


def test_every_experiment_of_ours_follows_a_move_and_no_other(monkeypatch):
    logged = [log_a_run()]
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/anna/welds")
    logged.append(log_a_run())
    elsewhere = Path("theirs/artifacts").resolve().as_uri()
    runs.open_experiment()[0].create_experiment("theirs", elsewhere)
    shutil.move("mlruns", "moved/mlruns")
    monkeypatch.chdir("moved")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "theirs")
    client, theirs = runs.open_experiment()
    assert client.get_experiment(theirs).artifact_location == elsewhere
    for run, name in zip(logged, ["faultwise", "/Users/anna/welds"], strict=True):
        assert client.get_experiment(run.experiment_id).name == name
        assert [file.path for file in client.list_artifacts(run.run_id)] == ["note.txt"]


def test_an_older_database_gets_one_message_and_is_left_as_it_is(cli, capsys, monkeypatch):
    log_a_run()
    shutil.copytree("mlruns", "old/mlruns")  # MLflow checks a path only the first time that it opens it
    monkeypatch.chdir("old")
    with closing(sqlite3.connect("mlruns/mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '451aebb31d03'")
    before, result = Path("mlruns/mlflow.db").read_bytes(), cli("ui")
    assert result.exit_code == 2 and len(result.stderr.splitlines()) == 1
    assert not log_a_run().enabled and Path("mlruns/mlflow.db").read_bytes() == before
    for message in (result.stderr, capsys.readouterr().err):
        assert "mlflow db upgrade sqlite:///mlruns/mlflow.db" in message


def test_the_ui_passes_over_a_held_port_and_links_name_the_one_it_took(cli, monkeypatch):
    run = log_a_run()
    with socket.create_server(("127.0.0.1", 0)) as holder:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            held, free = holder.getsockname()[1], spare.getsockname()[1]
        monkeypatch.setattr(ui, "PORTS", [held, free])
        link = ui.comparison_link(run.experiment_id, "a")
        assert link.startswith(f"http://127.0.0.1:{free}/")
        assert "in use" in cli("ui", "--port", held).stderr
        program = (
            f"from faultwise import cli; from faultwise.store import ui; ui.PORTS = {ui.PORTS}; cli.app()"
        )
        with subprocess.Popen(
            [sys.executable, "-c", program, "ui"], stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                assert any(line.startswith(f"Open http://127.0.0.1:{free}/") for line in server.stderr)
                assert ui.comparison_link(run.experiment_id, "a") == link
                assert f":{free}/" in cli("ui").stderr
                assert runs.mlflow().MlflowClient(ui.address()).get_run(run.run_id).info.run_name == "a run"
                assistant = f"{ui.address()}/ajax-api/3.0/mlflow/assistant"
                assert requests.get(f"{assistant}/config", timeout=30).status_code == 404
                assert "autoOpenedOnFirstLoad" in requests.get(ui.address(), timeout=30).text
            finally:
                server.terminate()


def test_loading_by_uri_leaves_the_environment_alone(model):
    with Run("a run", Terminal()) as run:
        run.artifacts({}, model)
    before = dict(os.environ)
    assert faultwise.load(f"runs:/{run.run_id}/model").model_id == model.model_id
    assert dict(os.environ) == before
