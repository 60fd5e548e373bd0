"""Keeps all cores busy without letting results pile up."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 8  # each holds a sample's arrays, and Python would not keep up with more


def thread_count() -> int:
    """Ray, like other schedulers, states a worker's share of the cores in OMP_NUM_THREADS."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return int(stated) if stated.isdigit() and int(stated) else min(os.cpu_count() or 1, MOST_THREADS)


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`, on threads."""
    threads = thread_count()
    # numpy's own threads would compete with ours.
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        for job in ahead((pool.submit(work, item) for item in items), 2 * threads):
            yield job.result()


def ahead(jobs: Iterable[T], count: int) -> Iterator[T]:
    """The jobs in their order, each once `count` later ones have been started too."""
    started: deque[T] = deque()
    for job in jobs:
        started.append(job)
        if len(started) > count:
            yield started.popleft()
    yield from started


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    waiting = iter(items)
    while batch := list(islice(waiting, size)):
        yield batch


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()  # finding them takes longer than judging a sample
