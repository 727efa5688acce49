"""How kernels are compiled and cached. Every use of the internals of Numba's compiler is here."""

import contextlib
import copy
import hashlib
import itertools
import operator
import pickle
import re
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba import types
from numba.core import caching, cgutils, codegen, compiler, datamodel, ir, lowering
from numba.core import typed_passes as typed
from numba.core import untyped_passes as untyped
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.registry import cpu_target
from numba.cpython import builtins
from numba.extending import intrinsic

from router.errors import RouterWarning
from router.kernels.allocator import collector_paused

Function = TypeVar("Function", bound=Callable[..., object])

# Kernels allocate nothing, so they go without reference counts, which cost more than a word does.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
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
    return called(function, forceinline=True)


def called(function: Function, **options: object) -> Function:
    """Compile a function that kernels call off their hot path."""
    options |= _OPTIONS | {"no_cpython_wrapper": True}
    compiled = numba.njit(pipeline_class=_CalleeCompiler, **options)(function)
    resolve = compiled.get_call_template
    # Numba would compile it afresh for each constant that it is called with.
    compiled.get_call_template = lambda args, kws: resolve(tuple(map(types.unliteral, args)), kws)
    return cast(Function, compiled)


# Kernels use little of Python, so they can skip half of Numba's work.


def _extreme(comparison: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, both: Any) -> Any:
        return builtins.do_minmax(context, builder, signature.args, both, comparison)

    def extreme(typing: Any, one: Any, other: Any) -> Any:
        return typing.unify_types(one, other)(one, other), generate

    return intrinsic(extreme)


_BUILTINS = {  # by function and number of arguments
    (min, 2): _extreme(operator.lt),
    (max, 2): _extreme(operator.gt),
    (int, 1): builtins.cast_int,
}


@register_pass(mutates_CFG=False, analysis_only=False)
class _SwapBuiltins(FunctionPass):  # type: ignore[misc]  # Numba is untyped
    """Numba's own are Python, which it compiles afresh for each type and each constant."""

    _name = "swap_builtins"

    def __init__(self) -> None:  # abstract in Numba
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for call in block.find_exprs("call"):
                if isinstance(named := state.func_ir.get_definition(call.func), ir.Global):
                    named.value = _BUILTINS.get((named.value, len(call.args)), named.value)
        return True


def _resolve(function: Any, arguments: Any, named: Any) -> Any:
    resolve = _signature if isinstance(function, types.Type) else _signature.__wrapped__
    return resolve(function, tuple(arguments), tuple(dict(named).items()))


@cache
def _signature(function: Any, arguments: Any, named: Any) -> Any:
    """Numba would try every meaning of + again, for each + and in each round of inference."""
    return cpu_target.typing_context.resolve_function_type(function, arguments, dict(named))


class _WholeTuple(datamodel.models.TupleModel):  # type: ignore[misc]  # Numba is untyped
    """Passed as one value. Numba would take a model apart into 300 arguments for every call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, _: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


_OWN_MODELS = datamodel.DataModelManager({types.NamedTuple: _WholeTuple})
_MODELS = _OWN_MODELS.chain(datamodel.default_manager)


class _Lower(lowering.Lower):  # type: ignore[misc]  # Numba is untyped
    """From Numba's code to LLVM's, in fewer instructions."""

    def _find_singly_assigned_variable(self) -> None:
        """What is set once, at the start, needs no place on the stack."""
        super()._find_singly_assigned_variable()
        names = [
            [it.target.name for it in block.find_insts(ir.Assign)] for block in self.blocks.values()
        ]
        times = Counter(itertools.chain(*names))
        self._singly_assigned_vars.update(name for name in names[0] if times[name] == 1)

    def lower_binop(self, kind: Any, expression: Any, operation: Any) -> Any:
        """With the signature that inference found, which Numba would look for again."""
        call = self.fndesc.calltypes[expression]
        if not all(isinstance(it, types.Number) for it in call.args):
            return super().lower_binop(kind, expression, operation)
        both = list(map(self._cast_var, (expression.lhs, expression.rhs), call.args))
        value = self.context.get_function(operation, call)(self.builder, both)
        return self.context.cast(self.builder, value, call.return_type, kind)

    def lower_getitem(self, kind: Any, expression: Any, array: Any, index: Any, call: Any) -> Any:
        if not self._is_element(array, index):
            return super().lower_getitem(kind, expression, array, index, call)
        element = self.typeof(array.name).dtype
        value = self.context.unpack_value(self.builder, element, self._address(array, index))
        return self.context.cast(self.builder, value, element, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, call: Any) -> Any:
        if not self._is_element(array, index):
            return super().lower_setitem(array, index, value, call)
        element, at = self.typeof(array.name).dtype, self._address(array, index)
        return self.context.pack_value(self.builder, element, self._cast_var(value, element), at)

    def _is_element(self, array: Any, index: Any) -> bool:
        """That takes one load or store. So only a constant index can count from the end."""
        kind, by = self.typeof(array.name), self.typeof(index.name)
        axes = by if isinstance(by, types.BaseTuple) else [by]
        return (
            isinstance(kind, types.Array)
            and (kind.layout, kind.ndim) == ("C", len(axes))
            and all(isinstance(it, types.Integer) for it in axes)
            and all(getattr(it, "literal_value", 0) >= 0 for it in axes)
        )

    def _address(self, array: Any, index: Any) -> Any:
        builder, kind, value = self.builder, self.typeof(array.name), self.loadvar(array.name)
        if isinstance(self.typeof(index.name), types.Integer):
            places = [self._cast_var(index, types.int64)]
        else:
            whole = self._cast_var(index, types.UniTuple(types.int64, kind.ndim))
            places = cgutils.unpack_tuple(builder, whole)
        member, at = _MODELS[kind].get, places[0]
        for axis, place in enumerate(places):
            size = builder.extract_value(member(builder, value, "shape"), axis)
            if self.context.enable_boundscheck:
                cgutils.do_boundscheck(self.context, builder, place, size)
            at = builder.add(builder.mul(at, size), place) if axis else place
        return builder.gep(member(builder, value, "data"), [at])


@register_pass(mutates_CFG=False, analysis_only=False)
class _Lowering(typed.NativeLowering):  # type: ignore[misc]  # Numba is untyped
    _name, lowering_class = "kernel_lowering", _Lower


_PASSES = (
    *(untyped.TranslateByteCode, untyped.FixupArgs, untyped.IRProcessing),
    *(_SwapBuiltins, untyped.GenericRewrites, untyped.ReconstructSSA),
    *(typed.NopythonTypeInference, typed.PreLowerStripPhis, _Lowering, typed.NoPythonBackend),
)


class _KernelCode(codegen.JITCodeLibrary):  # type: ignore[misc]  # Numba is untyped
    """Optimised once. Numba's extra passes serve to remove reference counts, and we have none."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":  # a callee, which only this kernel calls
                function.linkage = "internal"
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = False  # most loops are short, or do eight topics at once already
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _CalleeCode(_KernelCode):
    """It only ever runs inside a kernel, so it is optimised and made into machine code there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)


class _KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]  # Numba is untyped
    code = _KernelCode

    def define_pipelines(self) -> list[Any]:
        pipeline = PassManager("kernel")
        for step in _PASSES:
            pipeline.add_pass(step)
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        # The contexts are copied, since the program may have other uses for Numba.
        state = self.state
        state.typingctx = copy.copy(state.typingctx)
        state.typingctx.resolve_function_type = _resolve
        state.targetctx = state.targetctx.subtarget(data_model_manager=_MODELS)
        state.library = self.code(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        if next(_compilations) == _MANY_COMPILATIONS:
            notice = "compiling the kernels for this processor. It takes about 10 seconds, once"
            warnings.warn(notice, RouterWarning, stacklevel=1)
        with collector_paused():
            return super().compile_extra(function)


class _CalleeCompiler(_KernelCompiler):
    code = _CalleeCode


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
