"""One MLflow run. Trouble with the store costs the record, and never the model."""

import json
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from faultwise.store import runs
from faultwise.tracker import Relay, Tracker

if TYPE_CHECKING:
    from faultwise.model import Model


class Run(Relay):
    """Logs to MLflow and passes progress on. It starts with its first entry, so bad input leaves no run."""

    def __init__(self, name: str, progress: Tracker, enabled: bool = True, run_id: str = "") -> None:
        super().__init__(progress)
        self.name, self.enabled, self.run_id, self.began = name, enabled, run_id, now()
        self.alive, self.experiment_id = ExitStack(), ""
        self.waiting: list[Callable[[Any], object]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.end("FAILED" if error else "FINISHED")

    def end(self, status: str) -> None:
        if self.run_id:
            self.waiting.clear()
            self._send(lambda client: client.set_terminated(self.run_id, status))
        self.alive.close()

    def start(self) -> None:
        self._send(lambda client: None)

    def result(self, metrics: Mapping[str, float], tags: Mapping[str, str]) -> None:
        self.describe({}, tags)
        self.metrics(metrics)

    def epoch(self, number: int, metrics: Mapping[str, float]) -> None:
        self.metrics(metrics, number)

    def describe(self, parameters: Mapping[str, Any], tags: Mapping[str, Any]) -> None:
        def send(client: Any) -> None:
            from mlflow.entities import Param, RunTag

            client.log_batch(
                self.run_id,
                params=[Param(key, str(value)) for key, value in parameters.items()],
                tags=[RunTag(key, str(value)) for key, value in tags.items()],
            )

        self.waiting.append(send)

    def dataset(self, name: str, digest: str) -> None:
        def send(client: Any) -> None:
            from mlflow.entities import Dataset, DatasetInput

            dataset = Dataset(name[-200:], digest, "local", json.dumps({"uri": name}))
            client.log_inputs(self.run_id, [DatasetInput(dataset)])

        self.waiting.append(send)

    def metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        def send(client: Any) -> None:
            from mlflow.entities import Metric

            entries = [Metric(key, value, now(), step) for key, value in metrics.items()]
            client.log_batch(self.run_id, metrics=entries)

        self._send(send)

    def figures(self, prefix: str, figures: Mapping[str, Any]) -> None:
        named = {key: one for key, one in figures.items() if isinstance(one, dict) and key != "recall"}
        named.pop("contradicted", None)
        named |= {f"recall/{_metric_name(name)}": figure for name, figure in figures["recall"].items()}
        ends = {"value": "", "low": "_low", "high": "_high"}
        self.metrics(
            {f"{prefix}_{key}{end}": named[key][part] for key in named for part, end in ends.items()}
        )

    def artifacts(self, files: Mapping[str, bytes], model: "Model | None" = None) -> None:
        if not self.enabled:
            return
        try:
            with ExitStack() as unfinished:
                unfinished.callback(shutil.rmtree, folder := tempfile.mkdtemp())
                if model:
                    model.save(Path(folder, "model"))
                for name, content in files.items():
                    Path(folder, name).write_bytes(content)
                unfinished.pop_all()
        except Exception as error:
            self._give_up(error)
        else:
            self.upload(folder)

    def upload(self, folder: str) -> None:
        """Moves a folder's files into the run."""

        def send(client: Any) -> None:
            if Path(folder, "model").exists():
                _mark_as_pyfunc(Path(folder, "model"), self.run_id)
            client.log_artifacts(self.run_id, folder)

        self._send(send)
        shutil.rmtree(folder, ignore_errors=True)

    @cached_property
    def _client(self) -> Any:
        client, self.experiment_id = runs.open_experiment()
        if not self.run_id:
            self.run_id = client.create_run(self.experiment_id, self.began, run_name=self.name).info.run_id
            self.alive.enter_context(runs.running(self.run_id))
        return client

    def _send(self, entry: Callable[[Any], object]) -> None:
        if not self.enabled:
            return
        self.waiting.append(entry)
        try:
            while self.waiting:
                self.waiting.pop(0)(self._client)
        except Exception as error:  # MLflow, its database and its HTTP client each have their own kinds
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self.enabled = False
        self.note(f"This run is not fully logged to MLflow: {runs.explain(error)}")


def _mark_as_pyfunc(folder: Path, run_id: str) -> None:
    """Tells MLflow which module loads a model folder, so that it needs no pickle."""
    described = runs.mlflow().models.Model(artifact_path=folder.name, run_id=run_id)
    runs.mlflow().pyfunc.add_to_model(described, loader_module="faultwise.outputs.pyfunc")
    described.save(folder / "MLmodel")
    (folder / "requirements.txt").write_text(f"faultwise=={version('faultwise')}\n", encoding="utf-8")


def _metric_name(name: str) -> str:
    """MLflow refuses most punctuation. Writing its code keeps different names different."""
    return re.sub(r"[^\w -]", lambda match: f"_{ord(match[0]):x}_", name)[:200]


def now() -> int:
    return int(time.time() * 1000)
