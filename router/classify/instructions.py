"""Processor instructions that Numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LONG = ir.IntType(64)


def _eight_bytes(_: Any, data: Any, at: Any) -> Any:
    """data[at : at + 8] as one little-endian number."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array, start = context.make_array(data)(context, builder, arguments[0]), arguments[1]
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, builder.add(start, _LONG(7)), array.nitems)
        address = builder.bitcast(builder.gep(array.data, [start]), _LONG.as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, types.int64), generate


def _first_marked(_: Any, marks: Any) -> Any:
    """Which byte of a number is the first that is not 0; 8 if none is."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.lshr(builder.cttz(arguments[0], cgutils.false_bit), _LONG(3))

    return types.int64(types.uint64), generate


eight_bytes, first_marked = intrinsic(_eight_bytes), intrinsic(_first_marked)
