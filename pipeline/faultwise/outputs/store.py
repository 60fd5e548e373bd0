"""Where runs are kept: `mlruns/` in the working folder, or MLFLOW_TRACKING_URI."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

ROOT = Path("mlruns")
DATABASE, ARTIFACTS = "mlflow.db", "artifacts"


def remote_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri() -> str:
    # Unquoted, a `?` or `%20` in the path would silently name another database.
    return remote_uri() or "sqlite:///" + quote((ROOT / DATABASE).resolve().as_posix(), safe="/:")


def artifact_root() -> str:
    return (ROOT / ARTIFACTS).resolve().as_uri()


def follow_move(experiment: str) -> None:
    """MLflow keeps absolute paths, so a moved store would list no artifacts and write to its old place."""
    with closing(sqlite3.connect(ROOT / DATABASE, timeout=60)) as database, database:
        query = "SELECT artifact_location FROM experiments WHERE name = ?"
        for (old,) in database.execute(query, [experiment]).fetchall():
            if old == artifact_root():
                continue
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old) = 1",
                    {"old": old, "new": artifact_root()},
                )
