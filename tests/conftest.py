import os

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # such small networks gain nothing from more, and files run side by side
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # loopback only, on any system. Ray reads it on import.
os.environ.pop("MLFLOW_TRACKING_URI", None)

import cv2
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from typer.testing import CliRunner

import faultwise
from faultwise.cli import app


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Settings for a very small backbone with local weights, so that tests need no download."""
    torch.manual_seed(0)
    weights = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_file(timm.create_model("test_resnet", zero_init_last=False).state_dict(), weights)
    return {
        "network.backbone": "test_resnet",
        "network.weights": str(weights),
        "network.pixels": 32 * 48,
        "training.epochs": 3,
        "training.batch_size": 16,
        "ensemble.members": 3,
    }


@pytest.fixture(scope="session")
def options(tiny):
    return [word for key, value in tiny.items() for word in ("--set", f"{key}={value}")]


@pytest.fixture(scope="session")
def plates():
    """Makes warm plates in °C, of which every third has a hot spot."""

    def make(count, seed=0, contrast=25):
        rng = np.random.default_rng(seed)
        y, x = np.mgrid[:32, :48]
        frames, labels = [], []
        for index in range(count):
            frame = 300 + x / 2 + rng.normal(0, 1) + rng.normal(0, 1, x.shape)
            if index % 3 == 0:
                frame += contrast * np.exp(
                    -((y - rng.uniform(6, 26)) ** 2 + (x - rng.uniform(6, 42)) ** 2) / 8
                )
            frames.append(frame.astype(np.float32))
            labels.append("spot" if index % 3 == 0 else "good")
        return frames, labels

    return make


@pytest.fixture(scope="session")
def write_folders():
    def write(root, frames, labels):
        for index, (frame, label) in enumerate(zip(frames, labels, strict=True)):
            (root / label).mkdir(parents=True, exist_ok=True)
            (root / label / f"{index:03}.tiff").write_bytes(cv2.imencode(".tiff", frame)[1].tobytes())
        return root

    return write


@pytest.fixture(scope="session")
def folders(tmp_path_factory, plates, write_folders):
    return write_folders(tmp_path_factory.mktemp("plates"), *plates(90))


@pytest.fixture(scope="session")
def model(folders, tiny):
    return faultwise.train(folders, config=tiny, track=False, verbose=False)


@pytest.fixture(scope="session")
def saved(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    model.save(folder)
    return folder


@pytest.fixture(scope="session")
def cli():
    return lambda *words: CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
