"""Eight doubles that kernels treat as one number, so that each operation is a vector instruction.

The compiler cannot find this form by itself where a loop carries state, or calls the logarithm.
`+ - * /` work between lanes, and between lanes and floats. LLVM splits the vectors to suit the CPU.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_BITS_OF_ONE = 0x3FF << 52
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
_BITS_OF_TWO_TO_52 = 0x433 << 52


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = Lanes()


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _DOUBLES)


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _DOUBLES:
        return value
    first = builder.insert_element(_DOUBLES(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(operation: Any, instruction: str) -> None:
    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in values))

    type_callable(operation)(lambda context: lambda a, b: _LANES if (a, b) in pairs else None)
    for pair in pairs:
        lower_builtin(operation, *pair)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _DOUBLES.as_pointer())


@intrinsic
def filled(typing: Any, value: Any) -> Any:
    """The same float in every lane."""
    return _LANES(types.float64), lambda _, builder, __, values: _spread(builder, values[0])


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + WIDTH]` of a contiguous array, unchecked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _LANES(array, types.intp), lower


@intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, types.intp, _LANES), lower


@intrinsic
def lane(typing: Any, lanes: Any, position: Any) -> Any:
    """One lane as a float."""
    signature = types.float64(_LANES, types.intp)
    return signature, lambda _, builder, __, values: builder.extract_element(*values)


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
