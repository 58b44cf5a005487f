"""How the meter's and the alerts' kernels are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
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


def source_mark(module_file: str) -> tuple[str, str]:
    """A field for a kernel's state, named after the sources here and beside `module_file`.

    numba's cache notices edits to a kernel's own file only, and would go on running the old steps
    after an update. The field's name is part of the kernel's signature, so it is compiled again.
    """
    folders = {Path(__file__).parent, Path(module_file).parent}
    sources = sorted(path for folder in folders for path in folder.glob("*.py"))
    return f"source_{zlib.crc32(b''.join(map(Path.read_bytes, sources))):x}", "u1"
