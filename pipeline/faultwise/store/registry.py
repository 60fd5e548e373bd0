"""Models in MLflow: a folder that `mlflow.pyfunc` loads without pickle, and the way back from its URI."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from faultwise.errors import InputError
from faultwise.model import Model
from faultwise.store import runs as store


def save_pyfunc(model: Model, folder: Path, run_id: str) -> None:
    """The model folder itself, with a file that tells MLflow which module loads it."""
    model.save(folder)
    described = store.mlflow().models.Model(artifact_path=folder.name, run_id=run_id)
    store.mlflow().pyfunc.add_to_model(described, loader_module="faultwise.outputs.pyfunc")
    described.save(folder / "MLmodel")
    (folder / "requirements.txt").write_text(f"faultwise=={version('faultwise')}\n", encoding="utf-8")


def load_uri(uri: str) -> Model:
    if not store.remote_uri() and not (store.ROOT / store.DATABASE).exists():
        raise InputError(f"{uri}: there is no mlruns/ in this folder, and MLFLOW_TRACKING_URI is not set.")
    # MLflow resolves models:/ in the store that the environment names, whichever it is passed.
    named = _environment(
        MLFLOW_TRACKING_URI=store.tracking_uri(), MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false"
    )
    with tempfile.TemporaryDirectory() as folder:
        try:
            if not store.remote_uri():
                store.open_experiment()  # which mends a store that has moved
            with named:
                found = store.mlflow().artifacts.download_artifacts(uri, dst_path=folder)
        except Exception as error:  # MLflow, its database and its HTTP client each have their own kinds
            raise InputError(f"MLflow cannot give {uri}: {store.explain(error)}") from None
        return Model.load(found)


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


class Predictor:
    def __init__(self, folder: str) -> None:
        self.model = Model.load(folder)

    def predict(self, model_input: Any, params: Any = None) -> Any:
        return self.model.predict(model_input)
