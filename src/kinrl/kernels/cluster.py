"""Running work on a Dask cluster, with the results that threads would give.

A round trip costs about 60 ms, and most EM steps take one, so only three kinds of work travel: whole jobs, and
the E-steps and replays of very large data sets. Data goes inside tasks and is never scattered, so Dask itself
can send it again when a worker dies.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from kinrl.errors import InputError, import_extra
from kinrl.kernels.pool import parallel_map, threads
from kinrl.kernels.processes import shared_out

Item = TypeVar("Item")
Result = TypeVar("Result")

LEAST_SHARDED_ROWS = 1_000_000
"""An E-step on fewer rows is over before a worker could answer."""


@dataclass(frozen=True)
class _Cluster:
    client: Any
    kept: weakref.WeakKeyDictionary[Any, list[Any]] = field(default_factory=weakref.WeakKeyDictionary)
    """The futures of a data set's shards, by its first block. The workers let go of them when we do."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    def submit(self, job: Callable[..., Any], *futures: Any) -> Any:
        return self.client.submit(partial(_on_worker, job), *futures, key=f"kinrl-{uuid4()}", pure=False)


_cluster: ContextVar[_Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def connected(client: Any) -> Iterator[None]:
    """Use a `dask.distributed.Client`, or the scheduler at an address, in this block. None changes nothing."""
    if client is None:
        yield
        return
    distributed, dask = import_extra("distributed", "dask"), import_extra("dask", "dask")
    with ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(_client_of(distributed, client))
        elif not isinstance(client, distributed.Client):
            raise InputError(f"client must be a Dask Client or a scheduler's address, not {client!r}.")
        _check_versions(client.get_versions(packages=["kinrl"]))
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}))
        stack.callback(_cluster.reset, _cluster.set(_Cluster(client)))
        try:
            yield
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise ConnectionError(
                f"The Dask cluster gave up. Check that its scheduler runs and its workers have enough memory. {error}"
            ) from error


def dispatch(
    jobs: Sequence[Callable[[], Result]], finished: Callable[[], None], *, here: bool = False, plain: bool = True
) -> list[Result]:
    """Each job's result, from the cluster if there is one, unless it must run `here`. `finished` hears of each.

    Jobs that are not `plain` hold users' code, or are costly to move. Without a cluster they stay in this process.
    """

    def collect(outcome: Callable[[], Result]) -> Result:
        result = outcome()
        finished()
        return result

    cluster = _cluster.get()
    if here or (cluster is None and not plain):
        return parallel_map(collect, jobs)
    if cluster is None:
        return shared_out(jobs, finished)
    return [collect(future.result) for future in [cluster.submit(job) for job in jobs]]


def stream(
    items: Sequence[Item], job_of: Callable[[Item], Callable[[], Result]], take: Callable[[Item, Result], None]
) -> None:
    """Hand each item's result to `take`, in any order. Only as many jobs exist at a time as keep the workers busy."""
    cluster = _cluster.get()
    if cluster is None or len(items) == 1:
        parallel_map(lambda item: take(item, job_of(item)()), items)
        return
    pending: deque[tuple[Item, Any]] = deque()
    room = sum(cluster.client.nthreads().values())
    for place, item in enumerate(items, 1):
        pending.append((item, cluster.submit(job_of(item))))
        while len(pending) > (room if place < len(items) else 0):
            first, future = pending.popleft()
            take(first, future.result())


def takes_shards(rows: int) -> bool:
    return _cluster.get() is not None and rows >= LEAST_SHARDED_ROWS


def map_shards(function: Callable[[Sequence[Item]], Result], shards: Sequence[Sequence[Item]]) -> list[Result]:
    """`[function(shard) for shard in shards]` on the workers. They keep the shards, so later calls send no data."""
    cluster = _cluster.get()
    assert cluster is not None
    with cluster.lock:
        if shards[0][0] not in cluster.kept:
            cluster.kept[shards[0][0]] = [cluster.submit(partial(tuple, shard)) for shard in shards]
    steps = cluster.client.map(partial(_on_worker, function), cluster.kept[shards[0][0]], key="kinrl-step", pure=False)
    return cluster.client.gather(steps)


def _client_of(distributed: Any, address: str) -> Any:
    cure = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
    if not address.strip():
        raise InputError(f"The scheduler's address is empty. {cure}")
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r} ({error}). {cure}") from error


def _check_versions(versions: dict[str, Any]) -> None:
    wanted = versions["client"]["packages"]["kinrl"]
    for name, found in {"scheduler": versions["scheduler"], **versions["workers"]}.items():
        if (version := found["packages"]["kinrl"]) != wanted:
            raise InputError(f"The Dask cluster's {name} has {version or 'no version'} of kinrl. Install {wanted}.")


def _on_worker(job: Callable[..., Result], *arguments: Any) -> Result:
    with threads(import_extra("distributed", "dask").get_worker().state.nthreads):
        return job(*arguments)
