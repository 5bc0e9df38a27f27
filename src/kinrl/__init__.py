"""Small, readable policies for related tasks, learnt from logs and honestly valued."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kinrl.errors import InputError

if TYPE_CHECKING:
    from kinrl.logs.log import Log
    from kinrl.logs.reading import read_log

__all__ = ["InputError", "Log", "read_log"]

# Names load on first use, so that `import kinrl` and `kinrl --help` do not wait for NumPy, Polars or Numba.
_HOMES = {"Log": "logs.log", "read_log": "logs.reading"}
_PACKAGES = {"aspects", "report", "transfer", "worlds"}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"kinrl.{name}")
    if name in _HOMES:
        return getattr(import_module(f"kinrl.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'kinrl' has no attribute {name!r}")
