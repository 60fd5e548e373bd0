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
OURS = "faultwise.experiment"  # tags those that faultwise made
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


def folder() -> Path | None:
    """The `mlruns/` in use, which MLFLOW_TRACKING_URI may name too. None for any other store."""
    if not (uri := remote_uri()):
        return ROOT
    database = Path(unquote(uri.removeprefix("sqlite:///").partition("?")[0]))
    ours = (
        uri.startswith("sqlite:///") and database.name == DATABASE and (database.parent / ARTIFACTS).is_dir()
    )
    return database.parent if ours else None


def artifact_root(root: Path) -> str:
    return (root / ARTIFACTS).resolve().as_uri()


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

    if not (root := folder()):
        return connect(None)
    (root / ARTIFACTS).mkdir(parents=True, exist_ok=True)
    with FileLock(root / "mlflow.lock"):  # two processes creating the database at once crash
        _create_database(root)
        opened = connect(artifact_root(root))
        _follow_move(root)
        return opened


def _create_database(root: Path) -> None:
    """In memory, and then copied: on disk, each of MLflow's many migrations waits for the drive."""
    with closing(sqlite3.connect(root / DATABASE, timeout=60)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            name = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
            # SQLAlchemy warns that it will pool such connections otherwise, which does not matter here.
            with closing(sqlite3.connect(name, uri=True)) as memory, warnings.catch_warnings(action="ignore"):
                mlflow().MlflowClient(f"sqlite:///{name}&uri=true").search_experiments()
                memory.backup(database)


def _follow_move(root: Path) -> None:
    """MLflow keeps absolute paths, so a moved store would list no artifacts and write to its old place."""
    # In SQL, because MLflow has no call that changes where an experiment, a run or a version keeps its files.
    with closing(sqlite3.connect(root / DATABASE, timeout=60)) as database, database:
        for old, new in _moves(database, root).items():
            for table, column in PATH_COLUMNS:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old, "new": new},
                )


def _moves(database: sqlite3.Connection, root: Path) -> dict[str, str]:
    """The old and new places of the experiments that are ours, or whose runs' files came along."""
    query = (
        "SELECT experiment_id, artifact_location, "
        "name = ? OR experiment_id IN (SELECT experiment_id FROM experiment_tags WHERE key = ?) "
        "FROM experiments"
    )
    moves = {}
    for experiment, old, ours in database.execute(query, [EXPERIMENT, OURS]).fetchall():
        here = root / old.rpartition("/")[2]
        run_ids = database.execute("SELECT run_uuid FROM runs WHERE experiment_id = ?", [experiment])
        if old != (new := here.resolve().as_uri()) and (
            (ours and here.name == ARTIFACTS) or any((here / run_id).is_dir() for (run_id,) in run_ids)
        ):
            moves[old] = new
    return moves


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
    markers = (folder() or ROOT) / "running"
    markers.mkdir(parents=True, exist_ok=True)
    return markers.resolve()
