"""Eight topics' numbers as one value, inside kernels.

Left to itself, the compiler vectorises a loop over topics with checks and a remainder that cost
as much as a hundred topics do. These always come to one instruction.
"""

import operator
from typing import TYPE_CHECKING, Any, Self

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from router.kernels.arrays import LANES, Floats
from router.kernels.compiled import inlined
from router.kernels.instructions import address_of, prefetch, repeated

_PREFETCHED = 128  # topics; the processor itself prefetches the rest of a longer row
_IN_CACHE_LINE = 16
_FLOATS, _FLAGS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(1), LANES)


class _Vector(types.Type):  # type: ignore[misc]  # Numba is untyped
    def __init__(self, name: str, layout: Any) -> None:
        self.layout = layout
        super().__init__(name)


_NUMBERS, _TRUTHS = _Vector("Lanes", _FLOATS), _Vector("Truths", _FLAGS)
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.layout))


def _define(operation: Any, operand: Any, result: Any, build: Any) -> None:
    def typer(left: Any, right: Any) -> Any:
        return result if left == right == operand else None

    type_callable(operation)(lambda _: typer)
    lower_builtin(operation, _Vector, _Vector)(lambda _, builder, __, both: build(builder, *both))


_define(operator.add, _NUMBERS, _NUMBERS, ir.IRBuilder.fadd)
_define(operator.sub, _NUMBERS, _NUMBERS, ir.IRBuilder.fsub)
_define(operator.mul, _NUMBERS, _NUMBERS, ir.IRBuilder.fmul)
_define(operator.ge, _NUMBERS, _TRUTHS, lambda builder, *both: builder.fcmp_ordered(">=", *both))
_define(operator.gt, _NUMBERS, _TRUTHS, lambda builder, *both: builder.fcmp_ordered(">", *both))
_define(operator.eq, _NUMBERS, _TRUTHS, lambda builder, *both: builder.fcmp_ordered("==", *both))
_define(operator.and_, _TRUTHS, _TRUTHS, ir.IRBuilder.and_)
_define(operator.or_, _TRUTHS, _TRUTHS, ir.IRBuilder.or_)

if TYPE_CHECKING:

    class Truths:
        def __and__(self, other: Self) -> Self: ...
        def __or__(self, other: Self) -> Self: ...

    class Lanes:
        def __add__(self, other: Self) -> Self: ...
        def __sub__(self, other: Self) -> Self: ...
        def __mul__(self, other: Self) -> Self: ...
        def __ge__(self, other: Self) -> Truths: ...
        def __gt__(self, other: Self) -> Truths: ...
        def __eq__(self, other: Self) -> Truths: ...  # type: ignore[override]  # lane by lane


def _load(_: Any, array: Any, at: Any) -> Any:
    """array.flat[at : at + LANES]"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(address_of(context, builder, array, arguments, _FLOATS), align=4)

    return _NUMBERS(array, types.int64), generate


def _store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = address_of(context, builder, array, arguments[:2], _FLOATS)
        builder.store(arguments[2], address, align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, _NUMBERS), generate


def _each(_: Any, number: Any) -> Any:
    """One number in every lane."""
    return _NUMBERS(types.float32), lambda _, builder, __, one: repeated(builder, one[0], _FLOATS)


def _where(_: Any, truths: Any, then: Any, otherwise: Any) -> Any:
    signature = _NUMBERS(_TRUTHS, _NUMBERS, _NUMBERS)
    return signature, lambda _, builder, __, three: builder.select(*three)


def _bits(_: Any, truths: Any) -> Any:
    """A bit for each lane that is true."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_TRUTHS), generate


load, store, each, where, bits = map(intrinsic, (_load, _store, _each, _where, _bits))


@inlined
def prefetch_row(table: Floats, row: int) -> None:
    """Start to load a row from memory, and go on meanwhile. A row out of range is safe."""
    width = table.shape[1]
    for first in range(0, min(width, _PREFETCHED), _IN_CACHE_LINE):
        prefetch(table, row * width + first)
