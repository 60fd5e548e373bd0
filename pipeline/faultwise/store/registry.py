"""Models in MLflow: the way back from a URI, and what `mlflow.pyfunc` loads."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from faultwise.errors import InputError
from faultwise.model import Model
from faultwise.store import runs


def load_uri(uri: str) -> Model:
    if not runs.remote_uri() and not (runs.ROOT / runs.DATABASE).exists():
        raise InputError(f"{uri}: there is no mlruns/ in this folder, and MLFLOW_TRACKING_URI is not set.")
    # MLflow resolves models:/ in the store that the environment names, whichever it is passed.
    named = _environment(
        MLFLOW_TRACKING_URI=runs.tracking_uri(), MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false"
    )
    with tempfile.TemporaryDirectory() as folder:
        try:
            if not runs.remote_uri():
                runs.open_experiment()  # which mends a store that has moved
            with named:
                found = runs.mlflow().artifacts.download_artifacts(uri, dst_path=folder)
        except Exception as error:  # MLflow, its database and its HTTP client each have their own kinds
            raise InputError(f"MLflow cannot give {uri}: {runs.explain(error)}") from None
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
