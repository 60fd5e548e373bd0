"""A run that a second process logs, since MLflow takes seconds to import and to create its database.

Calls travel as lines of JSON. multiprocessing would pickle them, and run the user's script again.
"""

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from faultwise.store import runs
from faultwise.store.tracking import Run
from faultwise.tracker import Tracker


class BackgroundRun(Run):
    """Complete once its block ends, which is also when trouble with the store is told."""

    def __init__(self, name: str, progress: Tracker) -> None:
        super().__init__(name, progress)
        self.started = False
        self.process = Popen(
            [sys.executable, "-P", "-X", "utf8", "-m", __name__, name],
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            encoding="utf-8",
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # so that it outlives Ctrl-C, and can end the run as failed
        )

    def end(self, status: str) -> None:
        if self.started:
            self._forward("end", status)
        else:
            self.process.kill()
        for message in self.process.communicate()[0].splitlines():
            self.note(message)
        if self.started and self.process.returncode:
            self.note("This run is not fully logged to MLflow: the process that logs it ended early.")

    def start(self) -> None:
        self._forward("start")

    def describe(self, parameters: Mapping[str, Any], tags: Mapping[str, Any]) -> None:
        self._forward("describe", *({key: str(one[key]) for key in one} for one in (parameters, tags)))

    def dataset(self, name: str, digest: str) -> None:
        self._forward("dataset", name, digest)

    def metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        self._forward("metrics", dict(metrics), step)

    def upload(self, folder: str) -> None:
        self._forward("upload", folder)

    def _forward(self, *call: object) -> None:
        self.started = True
        with suppress(OSError):
            print(json.dumps(call, default=float), file=self.process.stdin, flush=True)


class _Printer(Tracker):
    def note(self, message: str) -> None:
        print(message, flush=True)


def _replay(run: Run) -> None:
    runs.mlflow()
    import_module("mlflow.store.tracking.sqlalchemy_store")  # now, while the training leaves a core idle
    with suppress(ValueError):  # half a line, from a training that was killed
        for method, *arguments in map(json.loads, sys.stdin):
            getattr(run, method)(*arguments)
            if method == "end":
                return
    run.end("FAILED")


if __name__ == "__main__":
    _replay(Run(sys.argv[1], _Printer()))
    os._exit(0)  # the training waits, and Python takes long to unload MLflow
