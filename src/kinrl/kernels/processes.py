"""Sharing whole jobs with worker processes of loky, joblib's pool, since threads that run mostly Python only take
turns.

The workers only ever help. The caller takes any job that none has begun, and does again any that one failed to
finish, so it never waits for a worker to start and every error is raised here.
"""

import pickle
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from importlib import import_module
from queue import SimpleQueue
from typing import Any, TypeVar

from kinrl.garbage import collect_seldom
from kinrl.kernels.pool import in_threads, one_thread, parallel_map, spare_cores, threads, usable_cores

Result = TypeVar("Result")
_Orders = SimpleQueue[tuple[Callable[[], Any], Future[bytes | None]] | None]

_LEAST_ROWS, _LEAST_THREADED_ROWS = 2000, 20_000
"""A fit of fewer rows is over before a worker has started, or is so much Python that threads slow it down."""
_MOST_WORKERS = 3
"""One for each fold. Each holds its own copy of the libraries, about 250 MB, and as much again with JAX."""
_IDLE_SECONDS = 60
"""So that a worker cannot long outlive a fit that was killed."""
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
"""loky would take the loading of JAX for a leak."""

_orders: ContextVar[_Orders | None] = ContextVar("orders", default=None)


@contextmanager
def workers(jobs: int | None, *, wanted: bool = True) -> Iterator[None]:
    """`threads(jobs)`, and processes for `shared_out` that count against the same number and end with this block."""
    cores = jobs or usable_cores()
    # A bundled program's executable is the program itself, and not Python.
    count = min(cores - 1, _MOST_WORKERS) if wanted and not (in_threads() or getattr(sys, "frozen", False)) else 0
    orders: _Orders = SimpleQueue()
    with ExitStack() as stack:
        stack.enter_context(threads(jobs))
        for _ in range(count):
            worker = import_module("loky").ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=_NO_RESTARTS)
            stack.callback(worker.shutdown, kill_workers=True)
            stack.callback(orders.put, None)
            with suppress(OSError, AssertionError):  # A daemon may have no children.
                feeding = worker, worker.submit(_prepare), orders, spare_cores(), cores // (count + 1)
                threading.Thread(target=_feed, args=feeding, daemon=True).start()
        if count:
            stack.callback(_orders.reset, _orders.set(orders))
        yield


@contextmanager
def workers_for(rows: int, jobs: int | None, *, wanted: bool = True) -> Iterator[None]:
    """`workers`, with only those processes and threads that would speed up a fit of so many rows."""
    with (
        workers(jobs, wanted=wanted and rows >= _LEAST_ROWS),
        one_thread() if rows < _LEAST_THREADED_ROWS else nullcontext(),
    ):
        yield


def shared_out(jobs: Sequence[Callable[[], Result]], finished: Callable[[], None] = lambda: None) -> list[Result]:
    """Each job's result. Jobs and results are copied by pickling wherever they run, so the place changes nothing."""

    def collect(job: Callable[[], Result], answer: bytes | None = None) -> Result:
        result = pickle.loads(answer or _done(pickle.dumps(job)))
        finished()
        return result

    if (orders := _orders.get()) is None:
        return parallel_map(collect, jobs)
    answers: list[Future[bytes | None]] = [Future() for _ in jobs]
    for order in [*zip(jobs, answers, strict=True)][1:]:
        orders.put(order)
    results = {place: collect(jobs[place]) for place, answer in enumerate(answers) if answer.cancel()}
    return [
        results[place] if place in results else collect(job, answers[place].result()) for place, job in enumerate(jobs)
    ]


def _feed(worker: Executor, ready: Future[None], orders: _Orders, cores: threading.Semaphore, share: int) -> None:
    """Until the worker ends or fails."""
    with suppress(Exception):
        ready.result()
        for job, answer in iter(orders.get, None):
            with cores:
                if answer.set_running_or_notify_cancel():
                    found = None
                    try:
                        found = worker.submit(_done, pickle.dumps(job), share).result()
                    finally:
                        answer.set_result(found)


def _prepare() -> None:
    collect_seldom()
    import_module("kinrl.pipeline.flow")


def _done(job: bytes, cores: int | None = None) -> bytes:
    with threads(cores) if cores else nullcontext():
        return pickle.dumps(pickle.loads(job)())
