import gc
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from time import sleep

import numpy as np
import polars as pl
import pytest
from samples import machines_frame

import kinrl
from kinrl.evaluation import replay
from kinrl.kernels import cluster, passes
from kinrl.kernels.blocks import make_blocks
from kinrl.kernels.parameters import ChainParameters
from kinrl.kernels.pool import threads
from kinrl.settings import Settings
from kinrl.storage.archive import write_archive
from kinrl.storage.records import RECORDS

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
psutil = pytest.importorskip("psutil")


@pytest.fixture(scope="module")
def client():
    options = {"processes": True, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame():
    """Two kinds of task, which pay for opposite answers to what is seen."""
    rng, rows = np.random.default_rng(0), np.arange(1200)
    tasks, (seen, actions) = rows // 300, rng.integers(2, size=(2, len(rows)))
    rewards = (seen ^ actions ^ tasks % 2) + rng.normal(0, 0.2, len(rows))
    columns = {"task": tasks, "episode": rows // 5, "observation": seen, "action": actions, "reward": rewards}
    return pl.DataFrame(columns | {"propensity": 0.5})


def saved(fitted, folder):
    """Every number of the result, as the bytes of its archive."""
    write_archive(folder / "policy.zip", fitted._result, RECORDS)
    return (folder / "policy.zip").read_bytes()


def leaves(value):
    if isinstance(value, dict | list | tuple):
        return [leaf for each in (value.items() if isinstance(value, dict) else value) for leaf in leaves(each)]
    return [value]


def kill(client, workers):
    """Its nanny then starts another."""
    worker = min(workers)
    [nanny] = [each for each in client.cluster.workers.values() if each.worker_address == worker]
    psutil.Process(nanny.pid).kill()


def tasks_run(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def test_a_fit_equals_that_on_threads_though_a_worker_dies(client, frame):
    with ThreadPoolExecutor(1) as background:
        fitting = background.submit(kinrl.fit, frame, client=client, folds=2)
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            assert not fitting.done(), fitting.result()
            sleep(0.02)
        kill(client, busy)
    found, expected = fitting.result(), kinrl.fit(frame, jobs=1, folds=2)
    assert len(found.groups) == 2
    # Estimates from another process's models can differ by about 1e-11.
    assert leaves(found.summary) == [
        pytest.approx(each, rel=1e-7, abs=1e-9) if isinstance(each, float) else each
        for each in leaves(expected.summary)
    ]
    for task, seen in product(range(4), range(2)):
        assert found.agent(task).probabilities(seen) == expected.agent(task).probabilities(seen)


def test_shards_stay_on_the_workers_and_outlive_one(client, monkeypatch):
    monkeypatch.setattr(cluster, "LEAST_SHARDED_ROWS", 0)
    rng, rows = np.random.default_rng(0), 2000
    table = ChainParameters.of(
        rng.dirichlet(np.ones(5), 3), rng.dirichlet(np.ones(5), (3, 5)), rng.uniform(0.1, 1, (4, 5))
    )
    data = np.arange(0, rows + 1, 10), rng.integers(3, size=rows), rng.integers(4, size=(rows, 1)), rng.random(rows)
    blocks = make_blocks(*data, block_rows=100)
    client.wait_for_workers(2)
    shards = len(passes.shards_of(blocks))
    with threads(1):
        expected = passes.expect(table, blocks, 1).counts.values
    with cluster.connected(client):
        first, before = passes.expect(table, blocks, 1), tasks_run(client)
        second = passes.expect(table, blocks, 1)
        assert tasks_run(client) - before == shards
        kill(client, [worker for worker, keys in client.has_what().items() if len(keys) >= shards // 2])
        for found in (first, second, passes.expect(table, blocks, 1)):
            np.testing.assert_array_equal(found.counts.values, expected)
        del blocks
        gc.collect()
        assert not cluster._cluster.get().kept


def test_the_command_takes_an_address(client, frame, cli, tmp_path):
    frame.write_csv(tmp_path / "log.csv")
    command = "fit", tmp_path / "log.csv", "-o", tmp_path / "out", "--method", "mv", "--folds", 0, "--json"
    before = tasks_run(client)
    client.wait_for_workers(2)
    assert cli(*command, "--scheduler", client.scheduler.address).json == cli(*command).json
    assert tasks_run(client) > before


def test_numbers_are_learnt_and_replayed_on_the_workers_as_on_one_machine(client, monkeypatch, tmp_path):
    monkeypatch.setattr(replay, "_CHUNK_ROWS", 50)
    frame, options = machines_frame(np.random.default_rng(0), rows=600), {"observation": "wear", "folds": 2}
    fitted = kinrl.fit(frame, jobs=1, **options)
    assert fitted.summary["selection"]["winner"] == "fitted-q"
    client.wait_for_workers(2)
    before = tasks_run(client)
    assert saved(kinrl.fit(frame, client=client, **options), tmp_path) == saved(fitted, tmp_path)
    assert tasks_run(client) - before >= len(frame) // 50


def test_each_streamed_result_comes_with_its_item(client):
    found = {}
    with cluster.connected(client):
        cluster.stream(range(7), lambda power: partial(pow, 2, power), found.__setitem__)
    assert found == dict(enumerate([1, 2, 4, 8, 16, 32, 64]))


def test_bad_input_on_a_worker_is_still_bad_input(client):
    with cluster.connected(client), pytest.raises(kinrl.InputError, match="--nodes"):
        cluster.dispatch([partial(Settings, nodes=0)], print)


def test_a_worker_without_kinrl_is_named(client, frame, monkeypatch):
    versions = client.get_versions(packages=["kinrl"])
    worker = max(versions["workers"])
    versions["workers"][worker]["packages"]["kinrl"] = None
    monkeypatch.setattr(client, "get_versions", lambda packages: versions)
    with pytest.raises(kinrl.InputError, match=f"{worker} has no version of kinrl"):
        kinrl.fit(frame, client=client)


def test_a_cluster_that_gives_up_says_so(client):
    with pytest.raises(ConnectionError, match="gave up"), cluster.connected(client):
        waiting = client.submit(pow, 2, 3, resources={"nobody has this": 1})
        waiting.cancel()
        waiting.result()


def test_a_scheduler_that_is_not_there(frame):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(kinrl.InputError, match="No Dask scheduler answers"):
            kinrl.fit(frame, client=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    for client, message in (("", "empty"), (3, "must be a Dask Client")):
        with pytest.raises(kinrl.InputError, match=message):
            kinrl.fit(frame, client=client)
