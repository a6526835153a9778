"""A few doubles that kernels treat as one number, so that each operation is a vector instruction.

The compiler cannot find this form by itself in straight code, or where a loop carries state or
calls the logarithm. Lanes are eight wide, or four in a *quad*. `+ - * /` work between lanes of one
width, and between lanes and floats. LLVM splits the vectors to suit the CPU.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from lissom.compiled.jit import kernel
from lissom.records import Array

WIDTH = 8

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_BITS_OF_ONE = 0x3FF << 52
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
_BITS_OF_TWO_TO_52 = 0x433 << 52


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(name=f"Lanes{width}")
        self.vector = ir.VectorType(ir.DoubleType(), width)


_LANES, _QUAD = Lanes(WIDTH), Lanes(4)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


def _picked(builder: Any, vector: Any, positions: list[int]) -> Any:
    mask = ir.VectorType(ir.IntType(32), len(positions))(positions)
    return builder.shuffle_vector(vector, vector, mask)


def _spread(builder: Any, value: Any, kind: Lanes) -> Any:
    if value.type == kind.vector:
        return value
    first = builder.insert_element(kind.vector(None), value, ir.IntType(32)(0))
    return _picked(builder, first, [0] * kind.vector.count)


def _define(operation: Any, instruction: str) -> None:
    results = {
        pair: kind
        for kind in (_LANES, _QUAD)
        for pair in [(kind, kind), (kind, types.float64), (types.float64, kind)]
    }

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = (_spread(builder, value, signature.return_type) for value in values)
        return getattr(builder, instruction)(*vectors)

    type_callable(operation)(lambda context: lambda a, b: results.get((a, b)))
    for pair in results:
        lower_builtin(operation, *pair)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), vector.as_pointer())


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _address(context, builder, signature, values, signature.return_type.vector)
    return builder.load(address, align=8)


@intrinsic
def filled(typing: Any, value: Any) -> Any:
    """The same float in every lane."""
    signature = _LANES(types.float64)
    return signature, lambda _, builder, __, values: _spread(builder, values[0], _LANES)


@intrinsic
def quad(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _QUAD.vector(None)
        for position, value in enumerate(values):
            vector = builder.insert_element(vector, value, ir.IntType(32)(position))
        return vector

    return _QUAD(*[types.float64] * 4), lower


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + WIDTH]` of a contiguous array, unchecked."""
    return _LANES(array, types.intp), _load


@intrinsic
def load_quad(typing: Any, array: Any, start: Any) -> Any:
    return _QUAD(array, types.intp), _load


@intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """The inverse of `load` or `load_quad`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, values[2].type)
        builder.store(values[2], address, align=8)

    return types.void(array, types.intp, lanes), lower


@intrinsic
def add_at(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """As `store`, but adds to what is there."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, values[2].type)
        builder.store(builder.fadd(builder.load(address, align=8), values[2]), address, align=8)

    return types.void(array, types.intp, lanes), lower


@intrinsic
def lane(typing: Any, lanes: Any, position: Any) -> Any:
    """One lane as a float."""
    signature = types.float64(lanes, types.intp)
    return signature, lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic
def lane_sum(typing: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while half := vector.type.count // 2:
            halves = (_picked(builder, vector, [*range(low, low + half)]) for low in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float64(lanes), lower


@intrinsic
def outer(typing: Any, left: Any, right: Any) -> Any:
    """The outer product of two quads: its first two rows, and its last two."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        twice = _picked(builder, values[1], [0, 1, 2, 3] * 2)
        halves = [
            builder.fmul(_picked(builder, values[0], [row] * 4 + [row + 1] * 4), twice)
            for row in (0, 2)
        ]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_LANES, 2)(_QUAD, _QUAD), lower


@intrinsic
def own_products(typing: Any, entries: Any, w: Any, v: Any) -> Any:
    """Sixteen lanes of a quad q: v q, then the upper triangle of w q q' by rows, then two spare."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entries, w, v = (_spread(builder, value, _QUAD) for value in values)
        weighted, halves = builder.fmul(w, entries), []
        for rows, columns in [("44440000", "01230123"), ("11122333", "12323333")]:
            mask = ir.VectorType(ir.IntType(32), WIDTH)([*map(int, rows)])
            left = builder.shuffle_vector(weighted, v, mask)
            halves.append(builder.fmul(left, _picked(builder, entries, [*map(int, columns)])))
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_LANES, 2)(_QUAD, types.float64, types.float64), lower


@intrinsic
def square_root(typing: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64")
        return builder.call(root, values)

    return _LANES(_LANES), lower


@intrinsic
def split_exponent(typing: Any, lanes: Any) -> Any:
    """(m, e) with m · 2^e equal to a positive number, and m between √½ and √2."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def bits(value: int) -> Any:
            return _BITS([value] * WIDTH)

        raw = builder.bitcast(values[0], _BITS)
        shifted = builder.add(raw, bits(_BITS_OF_ONE - _BITS_OF_ROOT_HALF))
        mantissa = builder.add(builder.and_(shifted, bits(2**52 - 1)), bits(_BITS_OF_ROOT_HALF))
        # The low bits of 2^52 count in ones, which turns an integer into a float on any CPU.
        biased = builder.or_(builder.lshr(shifted, bits(52)), bits(_BITS_OF_TWO_TO_52))
        bias = _DOUBLES([2.0**52 + 1023] * WIDTH)
        exponent = builder.fsub(builder.bitcast(biased, _DOUBLES), bias)
        parts = builder.bitcast(mantissa, _DOUBLES), exponent
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_LANES, 2)(_LANES), lower


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    signature, zero_is_undefined = types.intp(types.uint64), cgutils.true_bit
    return signature, lambda _, builder, __, values: builder.cttz(values[0], zero_is_undefined)


@kernel
def aligned_empty(size: int) -> Array:
    """A vector that straddles two cache lines is slow to read back after it is written."""
    spare = np.empty(size + WIDTH)
    first = -(np.intp(spare.ctypes.data) // 8) % WIDTH
    return spare[first : first + size]
