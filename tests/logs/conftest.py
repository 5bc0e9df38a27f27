import numpy as np
import polars as pl
import pytest

from kinrl import read_log


@pytest.fixture(scope="session")
def table():
    """A clean log with every default column, and a column of decimals."""
    rng = np.random.default_rng(0)
    rows = []
    for task in ("007", "site2", "site10", "Zürich"):
        for episode in range(1, 12):
            length = rng.integers(1, 6)
            for step in range(length):
                available = bool(rng.random() < 0.8)
                treated = available and bool(rng.random() < 0.6)
                rows.append(
                    {
                        "task": task,
                        "episode": episode,
                        "step": step,
                        "observation": [None, "at work", "home"][rng.integers(3)],
                        "walked": None if rng.random() < 0.1 else round(rng.random() * 3000, 1),
                        "action": "send" if treated else "wait",
                        "reward": rng.normal() * 900 // 0.25 * 0.25 + 0.123456789012,
                        "propensity": (0.6 if treated else 0.4) if available else 1.0,
                        "available": available,
                        "done": bool(step == length - 1 and episode % 2),
                    }
                )
    return pl.DataFrame(rows).with_columns(pl.col("reward").round(12))


@pytest.fixture(scope="session")
def read():
    return lambda source, **roles: read_log(source, **{"observation": ["observation", "walked"]} | roles)


@pytest.fixture(scope="session")
def log(table, read):
    return read(table)


@pytest.fixture(scope="session")
def assert_same():
    def check(one, other, ignoring=()):
        (header, arrays), (other_header, other_arrays) = one.to_arrays(), other.to_arrays()
        if "times" in ignoring:
            ignoring = (*ignoring, "record_0")
        for key in header.keys() - {"source", "roles", *ignoring}:
            assert header[key] == other_header[key]
        assert arrays.keys() == other_arrays.keys()
        for name in arrays.keys() - set(ignoring):
            np.testing.assert_array_equal(arrays[name], other_arrays[name], err_msg=name, strict=True)

    return check


@pytest.fixture
def saved(tmp_path):
    """Write text to a file, with a line for each part between spaces unless it has lines of its own."""

    def save(text, name="log.csv"):
        path = tmp_path / name
        path.write_bytes((text if text.splitlines() != [text] else text.replace(" ", "\n")).encode())
        return path

    return save
