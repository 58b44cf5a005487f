"""How kernels are compiled and cached. Use these decorators, never numba's own."""

import re
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from llvmlite.binding import add_symbol
from numba import njit, typeof
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime._nrt_python import c_helpers

Function = TypeVar("Function", bound=Callable[..., Any])

# Code that never allocates can do without numba's reference counting (`_nrt`).
_NO_ALLOCATION = {"error_model": "numpy", "_nrt": False}
_STEP = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_NO_ALLOCATION}
_IMPORT = re.compile(r"^(?:from|import) ([\w.]+)(?: import (\([^)]*|.*))?", re.MULTILINE)
_INSTALLED = Path(__file__).parents[1] / "compiled"  # filled by setup/build_hook.py


class _CacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """numba's own cache, behind what the install compiled, which may be for another machine."""

    def __init__(self, function: Callable[..., Any], cache: Any) -> None:
        # numba bakes in constants and functions from other files, but watches only one.
        name, stamp = cache._impl.filename_base, _sources_checksum(function.__module__)
        super().__init__(cache.cache_path, name, stamp)
        folder = Path(function.__code__.co_filename).parent.name
        self._installed = IndexDataCacheFile(str(_INSTALLED / folder), name, stamp)

    def load(self, key: Any) -> Any:
        return self._installed.load(key) or super().load(key)

    def save(self, key: Any, data: Any) -> None:
        """Without the empty environments of numba's own functions, which import their modules."""
        *kernel, environments = data
        super().save(key, (*kernel, tuple(each for each in environments if each.consts)))


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFile(function, self)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import the rest of its compiler, and scipy, which doubles a start."""
        _link_runtime()
        return self._load_overload(signature, context)


@cache
def _link_runtime() -> None:
    """A cached kernel has all of numba's runtime but these C functions.

    numba would compile the rest again at each start, which takes 20 MB.
    """
    for name, address in c_helpers.items():
        add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


def compiled(**options: Any) -> Callable[[Function], Function]:
    """numba's `njit`, cached until the function's file, or any file that it imports, changes."""

    def decorate(function: Function) -> Function:
        dispatcher = njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
        dispatcher._cache = _Cache(function)
        return cast(Function, dispatcher)

    return decorate


def kernel(function: Function) -> Function:
    """Called from Python, and never allocates."""
    return compiled(**_NO_ALLOCATION)(function)


def summing(function: Function) -> Function:
    """A kernel that may add in any order, so that its sums become vector instructions."""
    return compiled(fastmath={"reassoc", "contract"}, **_NO_ALLOCATION)(function)


def direct(function: Callable[..., Any], *like: Any) -> Callable[..., Any]:
    """A kernel for arguments like these alone, which skips numba's check of their types."""
    return cast(Callable[..., Any], cast(Any, function).compile(tuple(map(typeof, like))))


def step(function: Function) -> Function:
    """Called only from kernels."""
    return cast(Function, njit(**_STEP)(function))


def inlined(function: Function) -> Function:
    """A step that is always written into its caller, so that its values stay in registers."""
    return cast(Function, njit(forceinline=True, **_STEP)(function))


@cache
def _sources_checksum(module: str) -> tuple[int, ...]:
    """Of a module, and of all that it imports from its own package, directly or not."""
    package = module.partition(".")[0]
    found, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in found and name.partition(".")[0] == package and name in sys.modules:
            found[name], imports = _read_source(name)
            waiting += imports
    return tuple(found[name] for name in sorted(found))


@cache
def _read_source(module: str) -> tuple[int, list[str]]:
    """Its checksum, and every name that it imports, any of which may be a module."""
    file = sys.modules[module].__file__
    source = Path(file).read_bytes() if file else b""
    imports = []
    for parent, names in _IMPORT.findall(source.decode()):
        imports += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return zlib.crc32(source), imports
