"""How kernels are compiled and cached."""

import contextlib
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., object])

# Kernels allocate nothing, so they go without reference counts, which cost more than a word does.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
_CALLED = ("classify", "modelfile", "read/html")


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk if there is room."""
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile at each start
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # compiles faster
    return cast(Function, numba.njit(forceinline=True, **unwrapped, **_OPTIONS)(function))


class _Cache(FunctionCache):  # type: ignore[misc]  # Numba is untyped
    """Numba's own key misses edits to a callee in another file, and the bounds-check switch."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _callees(), numba.config.BOUNDSCHECK

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk must not stop the kernel from running
            super().save_overload(signature, result)


@cache
def _callees() -> str:
    """A digest of the packages whose functions and constants reach kernels in other files."""
    root = Path(__file__).parent
    sources = [path for name in _CALLED for path in sorted((root / name).glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
