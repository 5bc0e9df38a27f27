"""How every kernel is compiled.

Numba's cache notices changes only in the kernel's own file: after editing a helper that lives in another,
delete `__pycache__`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Not `fastmath=True`, which would also assume that NaN and infinity never occur.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache the machine code wherever a folder is writable."""
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(Function, njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A piece of a hot loop, which LLVM always inlines into the kernel that calls it."""
    options: dict[str, Any] = {"forceinline": True, "_nrt": False}
    return cast(Function, njit(**_OPTIONS, **options)(function))
