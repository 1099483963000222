"""Shortening the command's start and exit. These change the whole process, so the library does not do them."""

import atexit
import gc
import sys
from importlib import import_module

_BLAS = "scipy.linalg.cython_blas"


def _freeze() -> None:
    # PyTorch's optimisers import Triton, which reports pages of leaks unless its objects are collected.
    if "triton" not in sys.modules:
        gc.freeze()


def spare_the_garbage_collector() -> None:
    """Imports make many objects that live for ever. Searching them, at start-up and again at exit, frees nothing."""
    gc.set_threshold(50_000)
    atexit.register(_freeze)


def import_numba_without_scipy() -> None:
    """Where SciPy is installed, Numba imports it to look for a BLAS, which none of our kernels calls."""
    if _BLAS in sys.modules:
        return
    sys.modules[_BLAS] = None  # type: ignore[assignment]
    try:
        import_module("numba.np.arraymath")
    finally:
        del sys.modules[_BLAS]
