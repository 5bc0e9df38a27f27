"""The errors that a user can put right."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the place and the cure; the command prints it and exits with status 2."""


class UnknownKeywordError(InputError, TypeError):
    """A `TypeError` too, as Python's own would be."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {error.name}. In a clone of kinrl, run: pip install ".[{extra}]"'
        ) from error
