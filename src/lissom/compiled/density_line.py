"""Single passes over many values on a line: pooling them in cells, and reading a cubic table."""

import numpy as np

from lissom.compiled.jit import kernel
from lissom.records import Array


@kernel
def pool_cells(
    x: Array, weights: Array, origin: float, scale: float, sums: Array, outside: Array
) -> int:
    """Add (1, w, w u, w u²) to the row of `sums` for each value's cell, where u is its place in
    the cell. Lists in `outside` the rows beyond all cells, and returns their number."""
    n_outside = 0
    for i in range(len(x)):
        position = (x[i] - origin) * scale
        if 0 <= position < len(sums):
            cell = np.uint32(position)
            place = position - cell
            weight = weights[i] if len(weights) else 1.0
            sums[cell, 0] += 1.0
            sums[cell, 1] += weight
            sums[cell, 2] += weight * place
            sums[cell, 3] += weight * place * place
        else:
            outside[n_outside] = i
            n_outside += 1
    return n_outside


@kernel
def read_cubics(
    x: Array, origin: float, scale: float, cubics: Array, out: Array, missed: Array
) -> int:
    """The cubic of each value's cell at its place in the cell. Lists in `missed` the values that
    have no cell, or a cubic of NaN, and returns their number."""
    n_missed = 0
    for i in range(len(x)):
        position = (x[i] - origin) * scale
        value = np.nan
        if 0 <= position < len(cubics):
            cell = np.uint32(position)
            u = position - cell
            value = (cubics[cell, 3] * u + cubics[cell, 2]) * u + cubics[cell, 1]
            value = value * u + cubics[cell, 0]
        out[i] = value
        if np.isnan(value):
            missed[n_missed] = i
            n_missed += 1
    return n_missed
