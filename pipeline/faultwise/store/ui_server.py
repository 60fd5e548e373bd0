"""MLflow's server without the parts that can send data out. `mlflow server` always has its assistant."""

import os
import sys
from pathlib import Path

import uvicorn

from faultwise.store import runs

# Or its panel opens on the first visit, and takes a quarter of the screen.
NO_PANEL = """<script>localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true")</script>
<style>button[data-assistant-ui] { display: none }</style>"""


def serve(host: str, port: int) -> None:
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_ENABLE_AI_GATEWAY="false",
        MLFLOW_MODEL_CATALOG_URI="",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )
    from mlflow.server import app, constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = runs.tracking_uri()
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = runs.artifact_root(runs.folder() or runs.ROOT)
    # Where `mlflow server` keeps the files of a database that it has served.
    os.environ[constants.SERVE_ARTIFACTS_ENV_VAR] = "true"
    os.environ[constants.ARTIFACTS_DESTINATION_ENV_VAR] = "./mlartifacts"
    from mlflow.server.assistant.api import assistant_router

    # It hands runs and files to a language model: by default, to any coding agent that is installed.
    assistant_router.routes.clear()
    page = Path(str(app.static_folder), "index.html").read_text(encoding="utf-8")
    app.view_functions["serve"] = lambda: page.replace("</head>", f"{NO_PANEL}</head>")
    uvicorn.run("mlflow.server.asgi:app", host=host, port=port, log_level="error")


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
