"""Time and memory of the `kinrl fit` command, from reading Parquet to saving the report.

    python benchmarks/scale.py [--release SRC] [--only PART ...] [--rows N ...]

Each fit is a command of its own, on two cores. Memory is the peak resident size of all its processes together, mapped
temporary files included.
`SRC` is the src folder of a release to compare with.
"""

import argparse
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil
import scale_logs as logs

_CAP = 25 * 10**8
"""Bytes of private memory. The largest log takes 2.2 GB as arrays."""


def _write(path, make, sizes):
    make(**sizes).write_parquet(path)


def _wait(process):
    """The status, CPU seconds and peak bytes. The system keeps only the largest process's peak, so sums are sampled."""
    ended, sizes = threading.Event(), []

    def sample():
        while not ended.wait(0.2):
            with suppress(psutil.Error):
                sizes.append(sum(each.memory_info().rss for each in (process, *process.children())))

    threading.Thread(target=sample).start()
    _, status, used = os.wait4(process.pid, 0)
    ended.set()
    return status, used.ru_utime + used.ru_stime, max(1024 * used.ru_maxrss, *sizes, 0)


class Bench:
    def __init__(self, folder, release, rows):
        self.folder, self.path, self.rows = folder, folder / "log.parquet", rows
        self.versions = {"kinrl": {}} | ({"the release": {"PYTHONPATH": release}} if release else {})

    def write(self, make, **sizes):
        """In another process, since a child's peak memory starts from its parent's."""
        self.kind = "labels" if "labels" in make.__name__ else "numbers"
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(_write, (self.path, make, sizes))

    def run(self, name, *arguments, cap=None, gain=lambda: "", **variables):
        def limit():
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

        started, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
        with tempfile.TemporaryFile() as output:
            options = {"env": os.environ | variables, "stdout": output, "stderr": output, "preexec_fn": cap and limit}
            status, cpu, memory = _wait(psutil.Popen(command, **options))
            output.seek(0)
            assert not status, output.read().decode()
        seconds = f"{time.perf_counter() - started:.1f} s | {cpu:.1f} s"
        print(f"| {name} | {seconds} | {memory / 10**6:,.0f} MB | {gain()} |", flush=True)

    def fit(self, name, *flags, version="kinrl", jobs=2, **options):
        columns = [f"--observation={name}" for name in pl.read_parquet_schema(self.path) if name.startswith("x")]
        out = Path(tempfile.mkdtemp(dir=self.folder))

        def gain():
            value = json.loads((out / "summary.json").read_text())["value"]
            return f"{value['gain']['estimate']:.3g}, {value['verdict']}"

        command = ["-m", "kinrl", "fit", self.path, "-o", out, "--jobs", jobs]
        options = {"NUMBA_CACHE_DIR": str(self.folder / version / self.kind)} | self.versions[version] | options
        self.run(name, *command, *columns, *flags, gain=gain, **options)

    def first(self):
        """Each kind of log has a cache of its own, which this fills."""
        for make in (logs.labels, logs.numbers):
            self.write(make, rows=2000)
            for version in self.versions:
                self.fit(f"first run, 2,000 rows of {make.__name__}: {version}", version=version)

    def sizes(self):
        for make in (logs.labels, logs.numbers):
            for rows in self.rows:
                self.write(make, rows=rows)
                for version in self.versions:
                    self.fit(f"{rows:,} rows of {make.__name__}: {version}", version=version)

    def growth(self):
        usual = {"rows": 20_000, "columns": 5, "actions": 3, "tasks": 10}
        for grown in ({}, *({name: 10 * size} for name, size in usual.items())):
            self.write(logs.numbers, **usual | grown)
            self.fit(", ".join(f"{size:,} {name}" for name, size in (grown or usual).items()))
        for tasks in (1, 50_000):
            self.write(logs.one_step, rows=50_000, tasks=tasks)
            self.fit(f"50,000 single decisions of {tasks:,} tasks")

    def lightgbm(self):
        for rows in self.rows[:2]:
            self.write(logs.numbers, rows=rows)
            for jobs in (1, 2):
                self.fit(f"{rows:,} rows: --method fitted-q --jobs {jobs}", "--method=fitted-q", jobs=jobs)
            self.run(f"{rows:,} rows: LightGBM", Path(__file__).with_name("scale_lightgbm.py"), self.path, 2)

    def small(self):
        for make, sizes in (
            (logs.labels, {"tasks": 1}),
            (logs.labels, {"tasks": 150}),
            (logs.unrewarded_labels, {}),
            (logs.unbroken_labels, {}),
            (logs.numbers, {"tasks": 150}),
            (logs.numbers, {"columns": 200}),
            (logs.numbers, {"actions": 30}),
            (logs.one_step, {"tasks": 3000}),
        ):
            self.write(make, rows=3000, **sizes)
            self.fit(f"3,000 rows of {make.__name__} {sizes or ''}")

    def large(self):
        self.write(logs.one_step, rows=10**7, tasks=1000)
        self.fit("10 million single decisions")
        self.write(logs.numbers, rows=10**7, columns=20, tasks=1000)
        self.fit("10 million rows of 20 numbers")

    def capped(self):
        self.write(logs.numbers, rows=10**7, columns=20, tasks=1000)
        self.fit(f"the same on one thread, allowed {_CAP / 10**9} GB", jobs=1, cap=_CAP)


def main():
    parts = ["sizes", "growth", "lightgbm", "small", "large", "capped"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--release", metavar="SRC")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--rows", nargs="+", type=int, default=[10_000, 100_000, 1_000_000], help="for sizes and lightgbm"
    )
    options = parser.parse_args()
    print(f"Load average: {os.getloadavg()[0]:.1f}\n\n| Run | time | CPU | memory | estimated gain |\n{'|---' * 5}|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.release, options.rows)
        bench.first()
        for part in options.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
