"""The earlier models whose training set a new one may extend: at --out, and in MLflow."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from faultwise.errors import InputError
from faultwise.model import Model
from faultwise.store import runs
from faultwise.store.registry import load_uri
from faultwise.tracker import Tracker
from faultwise.workflow.additions import Earlier

# A run's artifact, so that its model need not be fetched to be ruled out.
TRAINING_PARTS = "training-parts.json"
LATEST = 500  # runs


def earlier_models(out: Path | None, tracked: bool, tracker: Tracker) -> Iterator[Earlier]:
    with suppress(InputError):
        if out:
            model = Model.load(out)
            yield model.learned.digests, lambda: model
    if tracked and (runs.remote_uri() or (runs.ROOT / runs.DATABASE).exists()):
        try:
            yield from _in_mlflow()
        except Exception:  # MLflow, its database and its HTTP client each have their own kinds
            tracker.note("MLflow's earlier models cannot be read, so this data is not compared with theirs.")


def _in_mlflow() -> Iterator[Earlier]:
    client, experiment = runs.open_experiment()
    found = client.search_runs([experiment], "tags.training_parts != ''", max_results=LATEST)
    newest = {run.data.tags["data_digest"]: run for run in reversed(found) if run.info.status == "FINISHED"}
    for run in reversed(newest.values()):
        with tempfile.TemporaryDirectory() as folder, suppress(runs.mlflow().MlflowException, OSError):
            listed = Path(client.download_artifacts(run.info.run_id, TRAINING_PARTS, folder)).read_bytes()
            yield np.array(json.loads(listed)), partial(load_uri, f"runs:/{run.info.run_id}/model")
