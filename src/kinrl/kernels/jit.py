"""How every kernel is compiled and cached.

A first run waits for the compiler, whose time goes more on Numba's bookkeeping than on the loops. So a kernel
leaves making arrays to its caller, and what only kernels call is a `helper`.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Not `fastmath=True`, which would also assume that NaN and infinity never occur.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache the machine code wherever a folder is writable."""
    # Numba files machine code under this name, and by itself notices changes only in the kernel's own file.
    function.__qualname__ += f"_{_sources_digest()}"
    try:
        compiled = njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return cast(Function, njit(nogil=True, **_OPTIONS)(function))
    _drop_cut_files(compiled.stats.cache_path)
    return cast(Function, compiled)


def helper(function: Function, **options: Any) -> Function:
    """For kernels to call. It is compiled once, whatever constants they pass it."""
    return register_jitable(**_OPTIONS, **options)(function)


def inlined(function: Function) -> Function:
    """A piece of a hot loop, which LLVM always inlines into the kernel that calls it."""
    return helper(function, forceinline=True)


def is_first_run() -> bool:
    """Whether no kernel's machine code is cached yet."""
    folder = cast(Any, kernel(lambda: None)).stats.cache_path
    return not (folder and any(Path(folder).glob(f"*{_sources_digest()}*.nbc")))


@cache
def _drop_cut_files(folder: str) -> None:
    """A full disk or a power cut leaves files on which Numba would fail at every later run."""
    for path in Path(folder).glob(f"*{_sources_digest()}*.nb[ic]"):
        with suppress(OSError):
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - 1, 0))
                whole = file.read() == pickle.STOP
            if not whole:
                path.unlink()


@cache
def _sources_digest() -> str:
    """Of this package, where every helper and every constant that a kernel reads must live."""
    sources = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()[:12]
