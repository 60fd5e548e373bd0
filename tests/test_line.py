"""The ways to run a model on the line: ONNX, MLflow, the server and Ray."""

import io
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import h5py
import httpx
import mlflow
import numpy as np
import pandas as pd
import pytest

import faultwise
from faultwise import InputError
from faultwise.dataset.part import Part
from faultwise.members.network.outputs import encoded
from faultwise.reports.batch import Batch
from faultwise.store import runs as store
from faultwise.workflow import export
from faultwise.workflow.cluster import connect

RELEASED = Path(__file__).parent / "released"
WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys("torch timm albumentations sklearn mlflow onnx matplotlib".split()))
from faultwise.cli import app
app()
"""


def same_rows(found, expected):
    found, expected = (pd.DataFrame(rows).replace("", None).fillna(np.nan) for rows in (found, expected))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5, check_dtype=False)


def read_rows(path):
    return pd.read_csv(path, dtype={"model_id": str})


def uploads(files):
    return [("files", (name, Path(name).read_bytes())) for name in files]


@pytest.fixture(scope="module")
def files(tmp_path_factory, plates, write_folders):
    """Clear parts, doubtful ones, a novel one and a broken one."""
    frames = [*plates(6, seed=5)[0], *plates(9, seed=6, contrast=6)[0], np.full((32, 48), 20, np.float32)]
    root = write_folders(tmp_path_factory.mktemp("line"), frames, ["new"] * len(frames))
    (root / "new" / "broken.tiff").write_text("?")
    return sorted(map(str, root.glob("new/*")))


@pytest.fixture(scope="module")
def server(saved):
    command = [sys.executable, "-m", "faultwise", "serve", saved, "--port", "0", "--max-mb", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        address = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
        with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
            yield client
        process.terminate()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address of a Ray cluster on loopback."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # without it, Ray asks which cloud it runs in
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        import ray

        assert ray.util.get_node_ip_address() == "127.0.0.1"  # before anything listens
        with pytest.MonkeyPatch.context() as starting:
            starting.setenv("HOME", str(home))
            started = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=2**27)
        assert started.address_info["gcs_address"].startswith("127.0.0.1:")
        yield started.address_info["gcs_address"]
        ray.shutdown()


def test_every_interface_gives_the_same_rows(cli, folders, options, files, server, cluster, monkeypatch):
    assert cli("train", folders, "--out", "m", *options).exit_code == 0
    expected = faultwise.load("m").predict(files)
    assert set(expected.decision) == {"pass", "review", "reject"}
    same_rows(server.post("/predict", files=uploads(files)).json()["rows"], expected)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri())
    (run_id,) = mlflow.search_runs(experiment_names=["faultwise"]).run_id
    registered = mlflow.register_model(f"runs:/{run_id}/model", "welds")
    mlflow.MlflowClient().set_registered_model_alias("welds", "line", registered.version)
    same_rows(mlflow.pyfunc.load_model("models:/welds@line").predict(pd.DataFrame({"path": files})), expected)
    assert not list(Path("mlruns").rglob("*.pkl"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI")

    assert cli("export", "models:/welds@line", "--out", "onnx").exit_code == 0
    for words in (["m"], ["onnx"], ["models:/welds@line"]):
        assert cli("predict", *words, *files, "--out", "rows.csv").exit_code == 3
        same_rows(read_rows("rows.csv"), expected)
    assert faultwise.load("m").about["int8"]
    assert cli("predict", "m", "--torch", *files, "--out", "rows.csv").exit_code == 3
    assert read_rows("rows.csv").model_id[0] != expected.model_id[0]
    same_rows(read_rows("rows.csv"), faultwise.load("m").in_torch().predict(files))
    for command in (
        ["-c", WITHOUT_TORCH, "predict", "onnx"],
        ["-m", "faultwise", "predict", "m", "--ray", cluster],
    ):
        Path("rows.csv").unlink()
        assert subprocess.call([sys.executable, *command, *files, "--out", "rows.csv"]) == 3
        same_rows(read_rows("rows.csv"), expected)

    assert subprocess.call([sys.executable, "-c", WITHOUT_TORCH, "train", folders, "--out", "other"]) == 2

    Path("moved").mkdir()
    shutil.move("mlruns", "moved")
    monkeypatch.chdir("moved")
    assert faultwise.load("models:/welds@line").model_id == expected.model_id[0]
    with pytest.raises(InputError, match="alias"):
        faultwise.load("models:/welds@absent")


def test_a_registered_model_needs_a_store():
    with pytest.raises(InputError, match="no mlruns/"):
        faultwise.load("models:/welds@line")
    assert not Path("mlruns").exists()


@pytest.mark.parametrize("kind", ["image", "signal"])
def test_a_model_of_format_1_exports_with_its_answers(kind):
    folder = RELEASED / "format-1" / kind
    samples = np.load(folder.with_suffix(".npy"))
    with pytest.raises(InputError, match="--check"):
        faultwise.export(folder, "onnx")
    faultwise.export(folder, "onnx", check=samples, verbose=False)
    expected = pd.read_csv(folder.with_suffix(".csv"))
    np.testing.assert_allclose(faultwise.load("onnx").predict(samples).p_fault, expected.p_fault, atol=1e-4)


def test_exported_trees_split_on_their_thresholds_as_before(model, plates):
    exported, rng = faultwise.export(model, "onnx", verbose=False), np.random.default_rng(0)
    trees = next(member for member in model.main.ensemble.members if member.kind == "trees")
    rows = (trees.usual * rng.normal(1, 2, (60, len(trees.usual)))).astype(np.float32)
    nodes = rng.integers(len(trees.feature), size=(60, 200))
    np.put_along_axis(rows, trees.feature[nodes], trees.threshold[nodes], axis=1)
    others = encoded(model.main.network, [model.main.prepare(model.main.read(Part("", plates(1)[0][0])))])[0]
    batch = [others | {"levels": row} for row in rows]
    (graph,) = Path("onnx").glob("evidence-*.onnx")
    runtime = export.session(graph.read_bytes())
    found = np.stack([export.run_evidence(runtime, model, [one]) for one in batch], 1)
    np.testing.assert_allclose(found, model.main.ensemble.evidence(batch), atol=1e-4)
    assert exported.model_id == model.model_id and not list(Path("onnx").glob("*.png"))
    assert "onnxruntime==" in (listed := Path("onnx/requirements.txt").read_text()) and "torch" not in listed


def test_an_export_that_disagrees_is_not_written(cli, saved, monkeypatch):
    run = export.run_evidence
    monkeypatch.setattr(export, "run_evidence", lambda *given: run(*given) + np.array([0, 1]))
    result = cli("export", saved, "--out", "onnx")
    assert result.exit_code == 2 and "disagrees" in result.stderr and not Path("onnx").exists()
    assert "replace the original" in cli("export", saved, "--out", saved).stderr


def test_a_changed_graph_is_refused(saved):
    (graph,) = shutil.copytree(saved, Path("copy")).glob("*.onnx")
    graph.write_bytes(graph.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        faultwise.load("copy")


def test_a_network_that_onnx_cannot_hold_predicts_in_torch(folders, tiny, plates, monkeypatch, capsys):
    monkeypatch.setattr("torch.onnx.export", lambda *arguments, **options: 1 / 0)
    faultwise.train(folders, config=tiny, out="m", track=False)
    assert "will predict in torch" in capsys.readouterr().err
    frames, labels = plates(6, seed=1)
    assert faultwise.load("m").predict(frames).label.tolist() == labels


def test_sixteen_clients_each_get_their_own_answer(server, files, model):
    with ThreadPoolExecutor(16) as clients:
        answers = clients.map(lambda name: server.post("/predict", files=uploads([name])).json(), files * 3)
    same_rows([answer["rows"][0] for answer in answers], model.predict(files * 3))
    assert server.get("/health").json()["model_id"] == model.model_id


def test_the_server_opens_no_path_that_a_client_names(server, files):
    def pointing(how):
        content = io.BytesIO()
        with h5py.File(content, "w") as file:
            how(file)
        return content.getvalue()

    raw = Path("secret.raw").resolve()
    raw.write_bytes(cv2.imread(files[1], cv2.IMREAD_UNCHANGED).tobytes())
    with h5py.File("secret.h5", "w") as file:
        file["frame"] = cv2.imread(files[1], cv2.IMREAD_UNCHANGED)
    stored = pointing(lambda file: file.create_dataset("frame", (32, 48), "f4", external=str(raw)))
    linked = pointing(lambda file: file.update(frame=h5py.ExternalLink(str(raw.with_suffix(".h5")), "frame")))
    sent = {files[1]: b"", "labels.csv": f"path\n{files[2]}\n".encode(), f"{Path.cwd()}/written.tiff": b"?"}
    sent |= {"a.h5": stored, "b.h5": linked, "a.mat": stored, "b.mat": linked}
    rows = server.post("/predict", files=[("files", pair) for pair in sent.items()]).json()["rows"]
    assert [(row["path"], row["decision"], row["p_fault"]) for row in rows] == [
        (files[2] if name == "labels.csv" else name, "review", None) for name in sent
    ]
    assert "other files" in rows[-1]["error"] and not Path("written.tiff").exists()
    assert server.post("/predict", data={"files": files[1]}).status_code == 422
    assert server.get("/health", headers={"host": "rebound.example"}).status_code == 400


def test_the_size_limit_holds_whether_or_not_the_size_is_stated(server):
    request = server.build_request("POST", "/predict", files={"files": ("a.png", bytes(2**20 + 1))})
    chunked = {
        "content": iter([request.read()]),
        "headers": {"content-type": request.headers["content-type"]},
    }
    for answer in (server.send(request), server.post("/predict", **chunked)):
        assert answer.status_code == 413 and "1 MB" in answer.json()["detail"]


def test_the_server_notices_drift_over_many_requests(server, plates):
    for first in range(0, 200, 20):
        frames = plates(20, seed=first)[0]
        warm = [("files", ("a.tiff", cv2.imencode(".tiff", frame + 5)[1].tobytes())) for frame in frames]
        server.post("/predict", files=warm)
    assert "warmer" in server.get("/health").json()["drift"]


def test_every_row_arrives_once_when_a_worker_is_killed(cluster, model, files):
    class Fatal:
        """An array that kills the first worker that reads it."""

        def __array__(self, *arguments, **options):
            if not Path("killed").exists():
                Path("killed").write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return frame

    frame = cv2.imread(files[0], cv2.IMREAD_UNCHANGED)
    inputs = [*files * 12, Fatal(), *files * 12]
    with connect(cluster) as connected:
        rows = list(Batch(model).rows(connected.score(model, model.parts(inputs))))
    assert int(Path("killed").read_text()) != os.getpid()
    same_rows(rows, model.predict(inputs))


def test_a_study_on_ray_equals_one_at_home(cluster, folders, tiny):
    arms = [
        {"name": "no dropout", "set": {"network.dropout": 0}},
        {"name": "bad", "set": {"training.tasks": "x"}},
    ]
    config = tiny | {"study.removals": False, "study.repeats": 2, "training.epochs": 1, "study.arms": arms}
    config |= {"training.mixed_precision": False}
    here, there = (
        pd.DataFrame(faultwise.ablate(folders, out, config=config, ray=address, verbose=False).rows)
        for out, address in (("here", None), ("there", cluster))
    )
    assert there.status.tolist() == ["finished", "finished", "failed"] and there.error[2] == here.error[2]
    np.testing.assert_allclose(there.auroc[:2].tolist(), here.auroc[:2].tolist(), atol=0.01)


def test_a_wrong_address_is_refused_at_once(saved, files):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in ("nowhere", f"127.0.0.1:{closed.getsockname()[1]}"):
            command = [sys.executable, "-m", "faultwise", "predict", saved, files[0], "--out", "a.csv"]
            result = subprocess.run([*command, "--ray", address], capture_output=True, text=True)
            assert result.returncode == 2 and "No Ray cluster" in result.stderr
