import io
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import faultwise
from faultwise.reports.terminal import Terminal
from faultwise.store import runs, ui
from faultwise.store.tracking import Run


def log_a_run():
    with Run("a run", Terminal()) as run:
        run.artifacts({"note.txt": b"kept"})
    return run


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
    assert scheme != "http" or ui.comparison_link("1", ["a"]).startswith(f"http://{host}/#/compare-runs")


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
        link = ui.comparison_link(run.experiment_id, [run.run_id])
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
                assert ui.comparison_link(run.experiment_id, [run.run_id]) == link
                assert f":{free}/" in cli("ui").stderr
                assert runs.mlflow().MlflowClient(ui.address()).get_run(run.run_id).info.run_name == "a run"
            finally:
                server.terminate()


def test_loading_by_uri_leaves_the_environment_alone(model):
    with Run("a run", Terminal()) as run:
        run.artifacts({}, model)
    before = dict(os.environ)
    assert faultwise.load(f"runs:/{run.run_id}/model").model_id == model.model_id
    assert dict(os.environ) == before
