"""Running independent pieces of work on threads, with results in a fixed order."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from importlib import import_module
from typing import TypeVar

from threadpoolctl import threadpool_limits

from kinrl.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 4096


class _Crew:
    """Spare threads. The caller of `parallel_map` works too, so nested calls never wait for a free one."""

    def __init__(self, spare: int) -> None:
        # `idle` limits how many run. Threads that only wait for others come on top of those.
        self.executor = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="kinrl")
        self.spare, self.idle = spare, threading.Semaphore(spare)
        self.stopping = threading.Event()


class _SerialBlas:
    """BLAS sums in an order that depends on its thread count. That is set for the whole process, so users share it."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0

    def __enter__(self) -> None:
        import_module("scipy.linalg")  # Only libraries that are loaded can be limited.
        with self.lock:
            if not self.users:
                self.limits = threadpool_limits(1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limits.restore_original_limits()


_crew: ContextVar[_Crew | None] = ContextVar("crew", default=None)
_serial_blas = _SerialBlas()


@contextmanager
def threads(jobs: int | None) -> Iterator[None]:
    """Let `parallel_map` use `jobs` threads in this block; None means one for each core."""
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}.")
    if in_threads():
        yield
        return
    crew = _Crew((jobs or usable_cores()) - 1)
    token = _crew.set(crew)
    try:
        with _serial_blas:
            yield
    finally:
        crew.stopping.set()
        crew.executor.shutdown()
        _crew.reset(token)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep `parallel_map` to the calling thread, inside a block of `threads`."""
    token = _crew.set(_Crew(0))
    try:
        yield
    finally:
        _crew.reset(token)


def in_threads() -> bool:
    return _crew.get() is not None


def has_spare_threads() -> bool:
    crew = _crew.get()
    return bool(crew and crew.spare)


def spare_cores() -> threading.Semaphore:
    """To hold while something other than a thread of `parallel_map` keeps a core busy."""
    crew = _crew.get()
    assert crew is not None
    return crew.idle


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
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
    if not all(helper.done() for helper in helpers):
        crew.idle.release()  # The helpers' own calls of `parallel_map` can use this thread's core meanwhile.
        wait(helpers)
        crew.idle.acquire()
    for helper in helpers:
        helper.result()
    return [results[index] for index in range(len(queue))]


def usable_cores() -> int:
    """Those that this process may use, which in a container or a batch job are fewer than the machine's."""
    return int(import_module("loky").cpu_count())
