"""From the B-splines that cover each point to a dense row of basis functions."""

import numpy as np

from lissom.compiled.jit import kernel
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
