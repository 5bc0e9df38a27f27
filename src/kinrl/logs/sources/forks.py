"""Polars' threads do not survive a fork, and a query in the child then waits for ever."""

import multiprocessing
import os
import threading
from functools import cache

import polars as pl

from kinrl.errors import InputError

PATIENCE_SECONDS = 10.0
_IMPORTED_BY = os.getpid()


def refuse_if_stalled() -> None:
    is_child = os.getpid() != _IMPORTED_BY or multiprocessing.parent_process() is not None
    if is_child and not _answers(os.getpid()):
        raise InputError(
            "Tables cannot be read in a process forked from one that has used Polars. Start the workers with "
            'multiprocessing.get_context("spawn"), or read the log in the parent and pass it to them.'
        )


@cache
def _answers(process: int) -> bool:
    """Polars cannot be asked whether it has lost its threads, so try it once in each process."""
    query = pl.LazyFrame({"number": [2, 1]}).sort("number")
    trial = threading.Thread(target=query.collect, daemon=True)
    trial.start()
    trial.join(PATIENCE_SECONDS)
    return not trial.is_alive()
