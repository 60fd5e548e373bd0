"""Runs batches of predictions, and a study's trainings, on a Ray cluster."""

import logging
import os
import socket
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from faultwise.dataset.part import Part
from faultwise.errors import InputError
from faultwise.model import Model, Scored
from faultwise.parallel import ahead, batched

TASK_PARTS = 128
RETRIES = 5  # of a task whose worker has died
# Ray shows a machine's GPUs to the tasks that ask for none, and they would all crowd onto the first.
NO_GPU: dict[str, Any] = {"runtime_env": {"env_vars": {"CUDA_VISIBLE_DEVICES": ""}}}
_held: dict[str, Any] = {}  # in a worker: what it last built, so that its next task need not


class Cluster:
    """Results are taken by task, so one that Ray has run again still arrives once."""

    def __init__(self, ray: Any) -> None:
        self.ray = ray
        resources = ray.cluster_resources()
        self.cores, self.has_gpu = max(1, int(resources.get("CPU", 1))), resources.get("GPU", 0) >= 1

    def share(self, build: Callable[..., Any], *arguments: Any) -> Any:
        """A handle on `build(*arguments)`, which each worker calls once."""
        # In a list, or Ray would fetch it for every task.
        return [self.ray.put((Path.cwd(), build, arguments))]

    def start(self, task: Callable[..., Any], shared: Any, *arguments: Any, gpu: bool = True) -> Any:
        """With `gpu`, the task has a GPU to itself if the cluster has any."""
        needs = {"num_gpus": 1} if gpu and self.has_gpu else NO_GPU
        return self.ray.remote(_run).options(max_retries=RETRIES, **needs).remote(task, shared, *arguments)

    def result(self, job: Any) -> Any:
        try:
            return self.ray.get(job)
        except self.ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except self.ray.exceptions.RayError as error:
            raise ConnectionError(f"the Ray cluster failed: {str(error).partition('.')[0][:200]}") from error

    def score(self, model: Model, inputs: Iterable[Part]) -> Iterator[list[Scored]]:
        """As `Model.score`. The workers read the files, so they must see them under the same paths."""
        with tempfile.TemporaryDirectory() as folder:
            replace(model, attachments={}).save(folder)
            shared = self.share(_restore, {file.name: file.read_bytes() for file in Path(folder).iterdir()})
        parts = batched(inputs, TASK_PARTS)
        for job in ahead((self.start(_score, shared, part, gpu=False) for part in parts), 2 * self.cores):
            yield from self.result(job)


@contextmanager
def connect(address: str | None) -> Iterator[Cluster | None]:
    """To a running cluster. Without an address, the work stays on this machine."""
    if address is None:
        yield None
        return
    try:
        import ray
    except ImportError:
        raise InputError('--ray needs Ray. In the checkout, run: pip install ".[ray]"') from None
    joining = not ray.is_initialized()  # a caller's own connection is used, and left open
    if joining:
        _join(ray, address)
    try:
        yield Cluster(ray)
    finally:
        if joining:
            ray.shutdown()


def _join(ray: Any, address: str) -> None:
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address  # as Ray reads it
    try:
        if address != "auto":
            _knock(address)
        # Ray itself would wait for a node to appear on this machine, and has no public call that looks.
        if address.startswith("ray://") or ray._private.services.find_gcs_addresses():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            return
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({str(error).strip().partition('.')[0][:200]}). "
            "Give the HOST:PORT that `ray start --head` prints."
        ) from error
    raise InputError(
        f"No Ray cluster has this machine as a node, which --ray {address} needs. Join one with "
        "`ray start --address HOST:PORT`, or reach it from outside with --ray ray://HOST:10001."
    )


def _knock(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("it names no host and port")
    socket.create_connection((parts.hostname, parts.port), timeout=5).close()


def _run(task: Callable[..., Any], shared: list[Any], *arguments: Any) -> Any:
    import ray

    if (key := shared[0].hex()) not in _held:
        _held.clear()
        folder, build, given = ray.get(shared[0])
        # A relative path must name the caller's file, or none.
        os.chdir(folder if folder.is_dir() else tempfile.mkdtemp())
        _held[key] = build(*given)
    return task(_held[key], *arguments)


def _restore(files: dict[str, bytes]) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        return Model.load(folder)


def _score(model: Model, inputs: list[Part]) -> list[list[Scored]]:
    return list(model.score(inputs))
