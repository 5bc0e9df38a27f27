import json
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import postgres
import pytest
from hypothesis import settings

from kinrl.cli.main import run
from kinrl.kernels import pool, processes
from kinrl.learners import shape

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_core_by_default():
    """The tests already run side by side. Those of parallel work ask for their `jobs`."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (pool, processes):
            patch.setattr(module, "usable_cores", lambda: 1)
        yield


@pytest.fixture(scope="session", autouse=True)
def simulator_only_on_request():
    """It takes some seconds a fold. The tests of it name the method, or put the threshold back."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shape, "LEAST_SIMULATED_ROWS", float("inf"))
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.programs():
        pytest.skip("PostgreSQL is not installed")
    with postgres.server() as url:
        yield url


@pytest.fixture
def database(request, tmp_path):
    """The URL of an empty one. Parametrise it indirectly, by its kind."""
    if request.param == "postgresql":
        import psycopg

        server, name = request.getfixturevalue("postgres_server"), f"shop_{uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"
    driver = sqlite3 if request.param == "sqlite" else pytest.importorskip("duckdb")
    driver.connect(str(tmp_path / "shop.db")).close()
    return f"{request.param}:///{tmp_path / 'shop.db'}"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the command in this process: `cli("solve", path, "--json").json`."""

    def invoke(*arguments):
        with pytest.raises(SystemExit) as stopped:
            run([str(argument) for argument in arguments])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return invoke
