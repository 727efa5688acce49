"""Processor instructions and vectors that Numba has no name for. LLVM translates them."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.cgutils import false_bit
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from router.kernels.arrays import LANES, Floats
from router.kernels.compiled import inlined

BLOCK = 32  # bytes that are compared or copied at once

_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_BLOCK = ir.VectorType(_BYTE, BLOCK)


def _eight_bytes(_: Any, data: Any, at: Any) -> Any:
    """data[at : at + 8] as one little-endian number."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(address_of(context, builder, data, arguments, _LONG), align=1)

    return types.uint64(data, types.int64), generate


def _first_bit(_: Any, bits: Any) -> Any:
    """Which bit of a number is the first that is set; 64 if none is."""
    return types.int64(types.int64), lambda _, builder, __, one: builder.cttz(*one, false_bit)


def _bit_count(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, one: builder.ctpop(one[0])


def _comparison(operator: str) -> Any:
    """A bit for each byte of a block that so compares with `value`. Bytes count as signed."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature.args[0], arguments[:2], _BLOCK)
        each = repeated(builder, arguments[2], _BLOCK)
        flags = builder.icmp_signed(operator, builder.load(address, align=1), each)
        return builder.zext(builder.bitcast(flags, ir.IntType(BLOCK)), _LONG)

    return lambda _, data, at, value: (types.int64(data, types.int64, types.uint8), generate)


def _ascii_letters(_: Any, data: Any, at: Any) -> Any:
    """A bit for each byte of a block that is an ASCII letter or digit."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def within(block: Any, first: str, count: int) -> Any:
            moved = builder.sub(block, _BLOCK([ord(first)] * BLOCK))
            return builder.icmp_unsigned("<", moved, _BLOCK([count] * BLOCK))

        block = builder.load(address_of(context, builder, data, arguments, _BLOCK), align=1)
        lower = builder.or_(block, _BLOCK([0x20] * BLOCK))
        flags = builder.or_(within(lower, "a", 26), within(block, "0", 10))
        return builder.zext(builder.bitcast(flags, ir.IntType(BLOCK)), _LONG)

    return types.int64(data, types.int64), generate


def _likely(_: Any, condition: Any) -> Any:
    """Marks a condition as likely, so that the compiler lays that path out first."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(cgutils.bool_t, [cgutils.bool_t] * 2)
        expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(expect, [arguments[0], cgutils.true_bit])

    return types.boolean(types.boolean), generate


def _copy_block(_: Any, origin: Any, at: Any, target: Any, to: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        block = builder.load(address_of(context, builder, origin, arguments[:2], _BLOCK), align=1)
        address = address_of(context, builder, target, arguments[2:], _BLOCK)
        builder.store(block, address, align=1)
        return context.get_dummy_value()

    return types.none(origin, types.int64, target, types.int64), generate


def _prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to load array.flat[at] into the cache. An index out of range is safe."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), _BYTE.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, _INT(0), _INT(3), _INT(1)])  # read, keep close, data
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


def address_of(context: Any, builder: Any, kind: Any, element: Any, to: Any) -> Any:
    """A pointer of the type `to`, a vector or eight bytes. `element` is an array and an index."""
    array, at = context.make_array(kind)(context, builder, element[0]), element[1]
    if context.enable_boundscheck:
        size = to.count if isinstance(to, ir.VectorType) else 8
        cgutils.do_boundscheck(context, builder, at, array.nitems)
        cgutils.do_boundscheck(context, builder, builder.add(at, _LONG(size - 1)), array.nitems)
    return builder.bitcast(builder.gep(array.data, [at]), to.as_pointer())


def repeated(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, vector.count)(None))


eight_bytes, ascii_letters, likely = map(intrinsic, (_eight_bytes, _ascii_letters, _likely))
first_bit, bit_count = intrinsic(_first_bit), intrinsic(_bit_count)
copy_block, prefetch = intrinsic(_copy_block), intrinsic(_prefetch)
bytes_below, bytes_equal = intrinsic(_comparison("<")), intrinsic(_comparison("=="))


# Eight topics' numbers as one value, inside kernels.
# Left to itself, the compiler vectorises a loop over topics with checks and a remainder that cost
# as much as a hundred topics do. These always come to one instruction.

Lanes = Any  # only Numba knows its type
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
