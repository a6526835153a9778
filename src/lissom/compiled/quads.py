"""Four neighbouring doubles at a time: as many as the cubic B-splines that cover one point.

Numba vectorises loops but not straight code, so these spell out the vector instructions. A quad
is a tuple of four floats. Positions count through the flattened array, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_QUAD = types.UniTuple(types.float64, 4)
_VECTOR = ir.VectorType(ir.DoubleType(), 4)


def _as_vector(builder: Any, parts: list[Any]) -> Any:
    vector = _VECTOR(None)
    for position, part in enumerate(parts):
        vector = builder.insert_element(vector, part, ir.IntType(32)(position))
    return vector


def _from_tuple(builder: Any, quad: Any) -> Any:
    return _as_vector(builder, [builder.extract_value(quad, position) for position in range(4)])


def _to_tuple(context: Any, builder: Any, vector: Any) -> Any:
    parts = [builder.extract_element(vector, ir.IntType(32)(position)) for position in range(4)]
    return context.make_tuple(builder, _QUAD, parts)


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_pointer(context, builder, signature, values), align=8)
        return _to_tuple(context, builder, vector)

    return _QUAD(array, types.intp), lower


@intrinsic
def store(typing: Any, array: Any, position: Any, quad: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, signature, values)
        builder.store(_from_tuple(builder, values[2]), pointer, align=8)

    return types.void(array, types.intp, _QUAD), lower


@intrinsic
def scaled(typing: Any, factor: Any, quad: Any) -> Any:
    """factor * quad"""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(
            _as_vector(builder, [values[0]] * 4), _from_tuple(builder, values[1])
        )
        return _to_tuple(context, builder, product)

    return _QUAD(types.float64, _QUAD), lower


@intrinsic
def add_scaled(typing: Any, total: Any, factor: Any, quad: Any) -> Any:
    """total + factor * quad"""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors, fused = _as_vector(builder, [values[1]] * 4), ("contract",)
        product = builder.fmul(factors, _from_tuple(builder, values[2]), flags=fused)
        result = builder.fadd(_from_tuple(builder, values[0]), product, flags=fused)
        return _to_tuple(context, builder, result)

    return _QUAD(_QUAD, types.float64, _QUAD), lower


@intrinsic
def dot(typing: Any, left: Any, right: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = builder.fmul(*(_from_tuple(builder, value) for value in values))
        for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
            mask = ir.VectorType(ir.IntType(32), 4)(order)
            total = builder.fadd(total, builder.shuffle_vector(total, total, mask))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float64(_QUAD, _QUAD), lower
