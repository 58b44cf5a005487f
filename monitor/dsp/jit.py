"""How the meter's and the alerts' kernels are compiled.

A kernel's cache notices edits to its own file only. After editing a step that it calls in another
file, delete the `*.nbi` files in `__pycache__`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they can do without numba's reference counting (`_nrt`).
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Called from Python."""
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


def step(function: Function) -> Function:
    """Called only from kernels."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))
