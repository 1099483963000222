"""Compiling kernels with Numba.

A fresh install compiles them on first use, so those that every prediction needs are written to compile quickly:
loops of constant length, arrays allocated by the caller, and no assignment to slices.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

Kernel = Callable[..., Any]
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Kernel) -> Kernel:
    """A kernel that Python calls. It is cached on disk, unless neither the package's folder nor home is writable."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return njit(**_OPTIONS)(function)


def subroutine(function: Kernel) -> Kernel:
    """A function that only kernels call. Inlined, it is optimised once and not again with each caller."""
    return njit(inline="always", **_OPTIONS)(function)
