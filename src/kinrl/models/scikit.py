"""scikit-learn, imported only when it is needed."""

import threading
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

_importing = threading.Lock()


def import_sklearn(module: str) -> Any:
    """It takes most of a second. Threads must not import it at once."""
    with _importing:
        return import_module(f"sklearn.{module}")


def on_one_thread() -> Any:
    """OpenMP's limit holds for the calling thread alone, so each thread that uses an estimator sets it."""
    return _thread_pools().limit(limits=1, user_api="openmp")


@cache
def _thread_pools() -> ThreadpoolController:
    import_sklearn("ensemble")  # Only libraries that are loaded can be limited.
    return ThreadpoolController()
