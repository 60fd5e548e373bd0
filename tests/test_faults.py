import itertools
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import mlflow
import pytest

import faultwise
from faultwise.members.network.training import loop
from faultwise.model import Model
from faultwise.reports.terminal import Terminal
from faultwise.store import runs
from faultwise.store.background import BackgroundRun
from faultwise.store.tracking import Run
from faultwise.tracker import Tracker

# Runs the command, and ends the process as a kill does when a function is called for the second time.
KILLED = """
import os, pkgutil, sys
from faultwise.cli import app
owner, name = pkgutil.resolve_name(sys.argv[1]), sys.argv[2]
original, calls = getattr(owner, name), iter([1])
setattr(owner, name, lambda *a: original(*a) if next(calls, 0) else os._exit(137))
app(sys.argv[3:])
"""


def killed(*words):
    assert subprocess.run([sys.executable, "-c", KILLED, *map(str, words)]).returncode == 137


def statuses():
    client = mlflow.MlflowClient(runs.tracking_uri())
    found = client.search_runs([client.get_experiment_by_name("faultwise").experiment_id])
    return [run.info.status for run in found]


def test_a_killed_training_is_marked_failed_and_resumes_to_the_same_model(cli, folders, options, model):
    killed("faultwise.members.network.training.loop", "_run_epoch", "train", folders, "--out", "m", *options)
    assert not Path("m").exists()
    assert "Resuming after epoch 1" in cli("train", folders, "--out", "m", *options).stderr
    assert faultwise.load("m").model_id == model.model_id
    assert statuses() == ["FINISHED", "FAILED"] and sorted(map(str, Path().iterdir())) == ["m", "mlruns"]


def test_ctrl_c_keeps_the_earlier_model_and_other_settings_start_afresh(
    cli, folders, options, model, monkeypatch
):
    def interrupted(learners, epoch):
        if epoch == 2:
            raise KeyboardInterrupt
        return run_epoch(learners, epoch)

    model.save("m")
    run_epoch = loop._run_epoch
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_run_epoch", interrupted)
        assert cli("train", folders, "--out", "m", "--set", "seed=1", *options).exit_code == 130
    assert faultwise.load("m").model_id == model.model_id and statuses() == ["FAILED"]
    assert "Resuming" not in cli("train", folders, "--out", "m", "--set", "seed=2", *options).stderr


def test_a_kill_or_a_full_disk_keeps_the_earlier_predictions(cli, saved, folders, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    cli("predict", saved, folders, "--out", "p.csv")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    killed("faultwise.input:Input", "prepare", "predict", saved, folders / "spot", "--out", "p.csv")
    monkeypatch.setattr(os, "fsync", full)
    result = cli("predict", saved, folders / "spot", "--out", "p.csv")
    assert result.exit_code == 2 and "No space left" in result.stderr
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def two_models(model):
    return [
        replace(
            model,
            model_id=name,
            novelty=replace(model.novelty, far=ord(name[0])),  # which renames the weights
            attachments={"report.html": name.encode(), f"{name}.png": name.encode()},
        )
        for name in ("old", "new")
    ]


def after_each_change(patch, act):
    def observed(change):
        return lambda *arguments, **options: (change(*arguments, **options), act())[0]

    for name in ("write_bytes", "replace", "rename", "unlink"):
        patch.setattr(Path, name, observed(getattr(Path, name)))


@pytest.mark.parametrize("empty", [False, True])
def test_a_kill_at_any_step_of_a_save_leaves_one_models_files(model, monkeypatch, empty):
    old, new = two_models(model)
    Path("m").mkdir()
    if not empty:
        old.save("m")
        Path("m/notes.txt").write_text("mine")
    states = []  # a kill leaves the folder as it is, with no cleaning up
    with monkeypatch.context() as patch:
        after_each_change(patch, lambda: states.append(shutil.copytree("m", Path(f"{len(states)}"))))
        new.save("m")
    found = []
    for folder in states:
        found.append(Model.load(folder).model_id if (folder / "manifest.json").exists() else None)
        shown = {file.read_text() for file in folder.iterdir() if file.suffix in (".html", ".png")}
        assert shown <= {found[-1]} and (empty or (folder / "notes.txt").exists())
        new.save(folder)
        assert Model.load(folder).attachments == new.attachments and not list(folder.glob("report.2*"))
    assert list(dict.fromkeys(found)) == [None if empty else "old", "new"]


@pytest.mark.parametrize("reads", range(1, 6))
def test_a_save_at_any_step_of_a_load_gives_a_whole_model(model, monkeypatch, reads):
    old, new = two_models(model)
    old.save("m")
    read, calls = Path.read_bytes, itertools.count(1)

    def overtaken(path):
        content = read(path)
        if next(calls) == reads:
            new.save("m")
        return content

    monkeypatch.setattr(Path, "read_bytes", overtaken)
    loaded = Model.load("m")
    assert (loaded.model_id, loaded.main.reading, loaded.attachments) == (
        "new",
        new.main.reading,
        new.attachments,
    )


def test_two_processes_can_start_the_store_at_once_and_a_live_run_is_left_alone():
    code = """
import faultwise
from faultwise.store.tracking import Run, Tracker
with Run("a", Tracker()) as run:
    run.metrics({"x": 1})
assert run.enabled
"""
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    with Run("alive", Tracker()) as first, Run("next", Tracker()) as second:
        first.start()
        second.start()
        assert statuses() == ["RUNNING"] * 2 + ["FINISHED"] * 2


def test_a_run_whose_logger_was_killed_is_told_and_marked_by_the_next(capsys):
    with BackgroundRun("killed", Terminal()) as run:
        run.start()
        while not any(Path("mlruns/running").glob("*[0-9a-f]")):
            assert run.process.poll() is None
            time.sleep(0.05)
        run.process.kill()
        run.process.wait()
        run.metrics({"x": 1})
    assert "not fully logged" in capsys.readouterr().err and statuses() == ["RUNNING"]
    runs.open_experiment()
    assert statuses() == ["FAILED"]


def test_an_unreachable_tracking_server_does_not_cost_the_model(cli, folders, options, monkeypatch):
    with socket.socket() as ours:  # bound and not listening, so connections are refused
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{ours.getsockname()[1]}")
        result = cli("train", folders, "--out", "m", *options)
    assert result.exit_code == 0 and result.stderr.count("not fully logged") == 1
    assert isinstance(faultwise.load("m"), Model)


def test_prediction_opens_no_connection(saved, folders, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("connected"))
    assert not faultwise.load(saved).predict(folders / "spot").error.any()
