"""Running independent pieces of work on threads, with results in a fixed order."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from threadpoolctl import threadpool_limits

from kinrl.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Crew:
    """Spare threads. The caller of `spread` works too, so nested calls never wait for a free one."""

    def __init__(self, spare: int) -> None:
        self.executor = ThreadPoolExecutor(max(spare, 1), thread_name_prefix="kinrl")
        self.idle = threading.Semaphore(spare)
        self.stopping = threading.Event()


_crew: ContextVar[_Crew | None] = ContextVar("crew", default=None)


@contextmanager
def threads(jobs: int | None) -> Iterator[None]:
    """Let `spread` use `jobs` threads in this block; None means one for each core."""
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}.")
    if _crew.get() is not None:
        yield
        return
    crew = _Crew((jobs or os.cpu_count() or 1) - 1)
    token = _crew.set(crew)
    try:
        # BLAS sums in an order that depends on its thread count.
        with threadpool_limits(1):
            yield
    finally:
        crew.stopping.set()
        crew.executor.shutdown()
        _crew.reset(token)


def spread(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, on as many threads as are idle."""
    crew, queue = _crew.get(), list(items)
    if crew is None:
        return [function(item) for item in queue]
    results: dict[int, Result] = {}
    indices = iter(range(len(queue)))
    helpers: list[Future[None]] = []

    def work(index: int) -> None:
        if crew.stopping.is_set():
            raise InterruptedError
        results[index] = function(queue[index])

    def help_out() -> None:
        try:
            for index in indices:
                work(index)
        finally:
            crew.idle.release()

    for index in indices:
        for _ in range(len(queue) - index - 1):
            if not crew.idle.acquire(blocking=False):
                break
            helpers.append(crew.executor.submit(copy_context().run, help_out))
        work(index)
    for helper in helpers:
        helper.result()
    return [results[index] for index in range(len(queue))]
