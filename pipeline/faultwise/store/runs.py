"""Where runs are kept: `mlruns/` in the working folder, or MLFLOW_TRACKING_URI."""

import importlib
import logging
import os
import re
import sqlite3
import uuid
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from filelock import FileLock, Timeout

ROOT = Path("mlruns")
DATABASE, ARTIFACTS = "mlflow.db", "artifacts"
EXPERIMENT = "faultwise"  # unless MLFLOW_EXPERIMENT_NAME names another
OURS = "faultwise.experiment"  # tags those whose artifacts are kept in ROOT, and so move with it
KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens its pages for language models
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def remote_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri() -> str:
    # Unquoted, a `?` or `%20` in the path would silently name another database.
    return remote_uri() or "sqlite:///" + quote((ROOT / DATABASE).resolve().as_posix(), safe="/:")


def public_uri() -> str:
    """Without a user's name and password."""
    return re.sub(r"://.*@", "://", tracking_uri())


def explain(error: Exception) -> str:
    """Trouble with the store in one line. MLflow's own messages quote the URI, with its password."""
    if "out-of-date database schema" in str(error):
        uri = "URI" if remote_uri() else f"sqlite:///{(ROOT / DATABASE).as_posix()}"
        return (
            "another version of MLflow wrote this database. If that was an older one, make a backup and run "
            f"`mlflow db upgrade {uri}`, which keeps every run. If it was a newer one, upgrade MLflow."
        )
    text, uri = str(error).replace(tracking_uri(), public_uri()), remote_uri() or ""
    for password in re.findall(r"://[^:/]*:(.+)@", uri) + re.findall(r"(?i)(?:password|pwd)=([^&;]+)", uri):
        for form in (password, unquote(password), quote(unquote(password), safe="")):
            text = text.replace(form, "***")
    return " ".join(text.split())[:300]


def artifact_root() -> str:
    return (ROOT / ARTIFACTS).resolve().as_uri()


def mlflow() -> Any:
    """The library, which takes seconds to import."""
    # By default an unreachable server is retried for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    # Its links hold the password, and an emoji that ends a run's logging where the output is not UTF-8.
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    library = importlib.import_module("mlflow")
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    return library


def open_experiment() -> tuple[Any, str]:
    """A client, and the experiment's id."""
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT

    def connect(artifacts: str | None) -> tuple[Any, str]:
        client = mlflow().MlflowClient(tracking_uri())
        found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        for run_id in abandoned():
            with suppress(mlflow().MlflowException):  # the run may have been deleted
                if client.get_run(run_id).info.status == "RUNNING":
                    client.set_terminated(run_id, "FAILED")
        tags = KIND | {OURS: "true"}
        return client, found.experiment_id if found else client.create_experiment(name, artifacts, tags)

    if remote_uri():
        return connect(None)
    ROOT.mkdir(exist_ok=True)
    with FileLock(ROOT / "mlflow.lock"):  # two processes creating the database at once crash
        _create_database()
        opened = connect(artifact_root())
        follow_move()
        return opened


def _create_database() -> None:
    """In memory, and then copied: on disk, each of MLflow's many migrations waits for the drive."""
    with closing(sqlite3.connect(ROOT / DATABASE, timeout=60)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            name = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
            # SQLAlchemy warns that it will pool such connections otherwise, which does not matter here.
            with closing(sqlite3.connect(name, uri=True)) as memory, warnings.catch_warnings(action="ignore"):
                mlflow().MlflowClient(f"sqlite:///{name}&uri=true").search_experiments()
                memory.backup(database)


def follow_move() -> None:
    """MLflow keeps absolute paths, so a moved store would list no artifacts and write to its old place."""
    # In SQL, because MLflow has no call that changes where an experiment, a run or a version keeps its files.
    with closing(sqlite3.connect(ROOT / DATABASE, timeout=60)) as database, database:
        query = (
            "SELECT DISTINCT artifact_location FROM experiments "
            "WHERE name = ? OR experiment_id IN (SELECT experiment_id FROM experiment_tags WHERE key = ?)"
        )
        for (old,) in database.execute(query, [EXPERIMENT, OURS]).fetchall():
            if old == artifact_root():
                continue
            for table, column in PATH_COLUMNS:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old) = 1",
                    {"old": old, "new": artifact_root()},
                )


@contextmanager
def running(run_id: str) -> Iterator[None]:
    """Holds a lock for as long as a run lives. The system releases it when the process is killed."""
    marker = _markers() / run_id
    with FileLock(marker.with_suffix(".lock")):
        marker.touch()
        yield
        marker.unlink(missing_ok=True)
    marker.with_suffix(".lock").unlink(missing_ok=True)


def abandoned() -> Iterator[str]:
    """The runs whose process ended without a word."""
    for marker in [path for path in _markers().iterdir() if not path.suffix]:
        with suppress(Timeout), FileLock(marker.with_suffix(".lock"), timeout=0):
            yield marker.name
            marker.unlink(missing_ok=True)


def _markers() -> Path:
    folder = ROOT / "running"
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()
