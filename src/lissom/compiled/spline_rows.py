"""From the B-splines that cover each point to a dense row of basis functions."""

import numpy as np

from lissom.compiled.jit import kernel, summing_kernel
from lissom.records import Array


@kernel
def add_mapped(starts: Array, values: Array, mapping: Array, bands: Array, out: Array) -> None:
    """out[i] += Σ_j values[i, j] · mapping[starts[i] + j].

    Row b of `mapping` is zero outside the columns from `bands[b, 0]` to before `bands[b, 1]`.
    """
    for i in range(len(out)):
        for j in range(min(values.shape[1], len(mapping) - starts[i])):
            row, value = np.uint32(starts[i] + j), values[i, j]
            for column in range(bands[row, 0], bands[row, 1]):
                out[i, column] += value * mapping[row, column]


@summing_kernel
def power_sums(x: Array, cuts: Array, origins: Array, scales: Array) -> Array:
    """Σ uᵖ up to p = 3 over each piece, x[cuts[i] : cuts[i + 1]], with u = (x - origin) · scale."""
    sums = np.empty((len(origins), 4))
    for piece in range(len(origins)):
        own, origin, scale = x[cuts[piece] : cuts[piece + 1]], origins[piece], scales[piece]
        first = second = third = 0.0
        for i in range(len(own)):
            u = own[i] - origin
            first, second, third = first + u, second + u * u, third + u * u * u
        sums[piece, 0], sums[piece, 1] = len(own), first * scale
        sums[piece, 2], sums[piece, 3] = second * scale**2, third * scale**3
    return sums
