"""How kernels are compiled and cached. Every use of the internals of Numba's compiler is here."""

import contextlib
import hashlib
import itertools
import pickle
import re
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, codegen, compiler
from numba.core.types.misc import unliteral

from router.errors import RouterWarning
from router.kernels.allocator import collector_paused

Function = TypeVar("Function", bound=Callable[..., object])

# Kernels allocate nothing, so they go without reference counts, which cost more than a word does.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
_UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # compiles faster
_CACHE_FAULTS = (OSError, RuntimeError, EOFError, pickle.UnpicklingError)
_MANY_COMPILATIONS = 20  # fewer take about a second, which needs no explaining
_compilations = itertools.count(1)
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (router[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk if there is room."""
    compiled = numba.njit(pipeline_class=_KernelCompiler, **_OPTIONS)(function)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return _callee(function, forceinline=True)


def called(function: Function) -> Function:
    """Compile a function that kernels call off their hot path."""
    return _callee(function)


def _callee(function: Function, **options: bool) -> Function:
    compiled = numba.njit(pipeline_class=_CalleeCompiler, **options, **_UNWRAPPED, **_OPTIONS)(
        function
    )
    resolve = compiled.get_call_template
    # Numba would compile it afresh for each constant that it is called with.
    compiled.get_call_template = lambda args, kws: resolve(tuple(map(unliteral, args)), kws)
    return cast(Function, compiled)


class _KernelCode(codegen.JITCodeLibrary):  # type: ignore[misc]  # Numba is untyped
    """Optimised once. Numba's extra passes serve to remove reference counts, and we have none."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _CalleeCode(_KernelCode):
    """It only ever runs inside a kernel, so it is optimised and made into machine code there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)


class _KernelCompiler(compiler.Compiler):  # type: ignore[misc]  # Numba is untyped
    code = _KernelCode

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.code(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        _say_if_slow()
        with collector_paused():
            return super().compile_extra(function)


class _CalleeCompiler(_KernelCompiler):
    code = _CalleeCode


def _say_if_slow() -> None:
    if next(_compilations) == _MANY_COMPILATIONS:
        notice = "compiling the kernels for this processor. It takes about 20 seconds, once"
        warnings.warn(notice, RouterWarning, stacklevel=1)


class _Writable(caching.FunctionCache):  # type: ignore[misc]  # Numba is untyped
    """Numba's own key misses edits to a callee in another file, and the bounds-check switch."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        sources = _digest(Path(self._py_func.__code__.co_filename))
        return super()._index_key(signature, codegen), sources, numba.config.BOUNDSCHECK


class _BesideSource(caching.InTreeCacheLocator):  # type: ignore[misc]  # Numba is untyped
    def ensure_cache_path(self) -> None:
        """Numba would pass over a folder that it cannot write to."""


class _Installed(_Writable):
    """What was compiled when the package was installed, as in a read-only image."""

    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]  # Numba is untyped
        _locator_classes = (_BesideSource,)


class _Cache(caching.NullCache):  # type: ignore[misc]  # Numba is untyped
    """A folder that is read-only, full or damaged costs a compilation, and nothing else."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        for place in _Installed, _Writable:
            with contextlib.suppress(*_CACHE_FAULTS):
                if (found := place(self._function).load_overload(signature, context)) is not None:
                    return found
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(*_CACHE_FAULTS):
            _Writable(self._function).save_overload(signature, result)


@cache
def _digest(source: Path) -> bytes:
    """Of a file and all that it imports from this package, whose code and constants it may use."""
    text = source.read_bytes()
    digest = hashlib.sha256(text)
    for module, names in _IMPORT.findall(text):
        for name in b"", *re.findall(rb"\w+", names):
            imported = _ROOT.joinpath(*module.decode().split("."), name.decode()).with_suffix(".py")
            if imported.is_file():
                digest.update(_digest(imported))
    return digest.digest()
