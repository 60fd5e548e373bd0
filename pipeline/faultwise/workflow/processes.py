"""Scores many small parts in several processes. Their time goes to Python, which threads cannot share."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace
from math import prod

from faultwise.dataset.part import Part
from faultwise.input import Scored
from faultwise.members.network.runtime import CompiledNetwork
from faultwise.model import Model
from faultwise.parallel import ahead, batched, thread_count

FEWEST_PARTS = 1500  # that repay the second which a process takes to start
LARGEST_PICTURE = 2**15  # values. Larger ones spend their time in libraries, where threads do as well.
TASK_PARTS = 128
_models: list[Model] = []  # in a worker


def pays(model: Model, count: int) -> bool:
    small = all(prod(one.preparation.picture_shape) <= LARGEST_PICTURE for one in model.inputs)
    without_torch = all(isinstance(one.network, CompiledNetwork | None) for one in model.inputs)
    # Every process would parse the whole of a log.
    return (
        thread_count() > 1
        and count >= FEWEST_PARTS
        and small
        and without_torch
        and not model.main.reading.window
    )


def score(model: Model, parts: Iterable[Part]) -> Iterator[list[Scored]]:
    """As `Model.score`. Only the command uses it, since a new process would run a caller's script again."""
    workers, context = thread_count(), multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(workers, context, _start, (folder,)) as pool,
    ):
        replace(model, attachments={}).save(folder)
        try:
            for job in ahead((pool.submit(_score, some) for some in batched(parts, TASK_PARTS)), 2 * workers):
                yield from job.result()
        except BrokenExecutor:
            raise ChildProcessError(
                "a process that judged parts was ended, perhaps for lack of memory"
            ) from None


def _start(folder: str) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command ends its workers itself
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    _models.append(Model.load(folder))


def _end_with_the_command() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _score(parts: list[Part]) -> list[list[Scored]]:
    return list(_models[0].score(parts))
