"""Models in MLflow: the way back from a URI, versions and aliases, and what `mlflow.pyfunc` loads."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from faultwise.errors import InputError
from faultwise.model import Model
from faultwise.store import runs

# MLflow keeps `latest` and names such as `v2` for itself.
ALIAS = re.compile(r"models:/([^/:@'\"]+)@(?!(?i:latest|v\d+)$)([A-Za-z0-9_-]+)")


def load(model: str | Path) -> Model:
    return load_uri(str(model)) if str(model).startswith(("models:/", "runs:/")) else Model.load(model)


def version_of(alias: str) -> str:
    """The version that models:/NAME@ALIAS points at now, as models:/NAME/VERSION."""
    name, word = parse_alias(alias)
    try:
        client = runs.mlflow().MlflowClient(runs.tracking_uri(), runs.tracking_uri())
        return f"models:/{name}/{client.get_model_version_by_alias(name, word).version}"
    except Exception as error:  # MLflow, its database and its HTTP client each have their own kinds
        raise InputError(f"MLflow cannot give {alias}: {runs.explain(error)}") from None


def load_uri(uri: str) -> Model:
    if not runs.remote_uri() and not (runs.ROOT / runs.DATABASE).exists():
        raise InputError(f"{uri}: there is no mlruns/ in this folder, and MLFLOW_TRACKING_URI is not set.")
    # MLflow resolves models:/ in the store that the environment names, whichever it is passed.
    named = _environment(
        MLFLOW_TRACKING_URI=runs.tracking_uri(), MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false"
    )
    with tempfile.TemporaryDirectory() as folder:
        try:
            if runs.folder():
                runs.open_experiment()  # which mends a store that has moved
            with named:
                found = runs.mlflow().artifacts.download_artifacts(uri, dst_path=folder)
        except Exception as error:  # MLflow, its database and its HTTP client each have their own kinds
            raise InputError(f"MLflow cannot give {uri}: {runs.explain(error)}") from None
        return Model.load(found)


def parse_alias(uri: str) -> tuple[str, str]:
    if not (found := ALIAS.fullmatch(uri)):
        raise InputError(
            f"`{uri}` is no alias. Write it as models:/NAME@ALIAS, such as models:/welds@line. The alias may "
            "hold letters, digits, - and _, and cannot be `latest` or a version such as `v2`."
        )
    return found[1], found[2]


def promote(model: Model, name: str, alias: str, log: Callable[[], str]) -> dict[str, Any]:
    """Points the alias at the model. If no run holds it yet, `log` makes one and gives its id."""
    try:
        client, experiment = runs.open_experiment()
        version = _version(client, experiment, model, name, log)
        before = client.get_registered_model(name).aliases.get(alias)
        replaced = None if before is None else f"models:/{name}/{before}"
        changed = str(before) != str(version.version)
        if changed:
            client.set_registered_model_alias(name, alias, version.version)
            _record(client, version, alias, replaced)
    except InputError:
        raise
    except Exception as error:  # MLflow, its database and its HTTP client each have their own kinds
        raise InputError(f"MLflow cannot promote to models:/{name}@{alias}: {runs.explain(error)}") from None
    return {
        "model_id": model.model_id,
        "version": f"models:/{name}/{version.version}",
        "changed": changed,
        "replaced": replaced if changed else None,
    }


def _version(client: Any, experiment: str, model: Model, name: str, log: Callable[[], str]) -> Any:
    """The model's version under that name, which is registered once."""
    tagged = f"tags.model_id = '{model.model_id}'"
    run_ids = [run.info.run_id for run in client.search_runs([experiment], tagged)]
    for version in client.search_model_versions(f"name = '{name}'"):
        candidate = version.tags.get("model_id") == model.model_id or version.run_id in run_ids
        if candidate and _holds(f"models:/{name}/{version.version}", model):
            return version
    run_id = next((one for one in run_ids if _holds(f"runs:/{one}/model", model)), None) or log()
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    source = f"{client.get_run(run_id).info.artifact_uri}/model"
    return client.create_model_version(name, source, run_id, {"model_id": model.model_id})


def _holds(uri: str, model: Model) -> bool:
    """An id is not enough: an export shares it, as does a copy with another share of spot checks."""
    with suppress(InputError):  # a run may have ended before its files arrived
        found = load_uri(uri)
        return (found.model_id, found.about) == (model.model_id, model.about)
    return False


def _record(client: Any, version: Any, alias: str, replaced: str | None) -> None:
    """The tags tell of the latest promotion, and the description of every one."""
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    for key, value in {"promoted_to": alias, "promoted_at": now, "replaced": replaced or "nothing"}.items():
        client.set_model_version_tag(version.name, version.version, key, value)
    entry = f"{now}: became @{alias}, and replaced {replaced or 'nothing'}."
    client.update_model_version(
        version.name, version.version, f"{version.description or ''}\n\n{entry}".strip()
    )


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
