"""The thin plate radial function for eight centres at a time."""

import math
from typing import Any

from lissom.compiled.jit import kernel
from lissom.compiled.lanes import WIDTH, filled, lane, load, split_exponent, square_root, store
from lissom.records import Array


@kernel
def _log(x: Any) -> Any:
    """log m = 2 atanh((m - 1) / (m + 1)) by its series, to the last digit. Finite at zero."""
    mantissa, exponent = split_exponent(x)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    t = s * s
    t2 = t * t
    even = 2.0 + t2 * (2 / 5 + t2 * (2 / 9 + t2 * (2 / 13 + t2 * (2 / 17))))
    odd = 2 / 3 + t2 * (2 / 7 + t2 * (2 / 11 + t2 * (2 / 15 + t2 * (2 / 19))))
    return s * (even + t * odd) + math.log(2.0) * exponent


@kernel
def radial_rows(x: Array, centres: Array, factors: Array, power: int, out: Array) -> None:
    """factor · r^(2 power), times r in odd dimensions and log r² in even ones.

    `x` is (n, d). `centres` (d, c) and `factors` (c,) are padded to a multiple of eight.
    `out` (n, c) gets each value, without the padding; `out` (n, 1) gets the sum of each row.
    """
    dimension, padded = centres.shape
    width = out.shape[1]
    for i in range(len(x)):
        total = filled(0.0)
        for j in range(0, padded, WIDTH):
            squared = filled(0.0)
            for axis in range(dimension):
                difference = load(centres, axis * padded + j) - x[i, axis]
                squared = squared + difference * difference
            value = load(factors, j) * (square_root(squared) if dimension % 2 else _log(squared))
            for _ in range(power):
                value = value * squared
            if width == 1:
                total = total + value
            elif j + WIDTH <= width:
                store(out, i * width + j, value)
            else:
                for k in range(width - j):
                    out[i, j + k] = lane(value, k)
        if width == 1:
            out[i, 0] = 0.0
            for k in range(WIDTH):
                out[i, 0] += lane(total, k)
