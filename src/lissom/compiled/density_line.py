"""Single passes over many values on a line: pooling them in cells, and reading a cubic table.

Cells are found for a run of values at a time, which vectorises. The last row of a table is for
the values that lie beyond all the cells.
"""

import numpy as np

from lissom.compiled.jit import kernel
from lissom.records import Array

_RUN = 256


@kernel
def _locate(run: Array, origin: float, scale: float, last: int, cells: Array, places: Array) -> int:
    """Each value's cell and place in it. Returns how many lie beyond the cells."""
    beyond = 0
    for j in range(len(run)):
        position = (run[j] - origin) * scale
        inside = (position >= 0) & (position < last)
        position = position if inside else float(last)
        beyond += not inside
        cell = np.int32(position)
        cells[j], places[j] = cell, position - cell
    return beyond


@kernel
def pool_cells(
    x: Array, weights: Array, origin: float, scale: float, sums: Array, outside: Array
) -> int:
    """Add w (1, u, u², u³) to the row of `sums` for each value's cell, where u is its place in
    the cell. Lists in `outside` the rows beyond all cells, and returns their number."""
    cells, places, ones = np.empty(_RUN, np.uint32), np.empty(_RUN), np.empty(_RUN)
    for j in range(_RUN):
        ones[j] = 1.0
    n_outside, last, flat = 0, len(sums) - 1, sums.reshape(-1)
    for first in range(0, len(x), _RUN):
        run = x[first : first + _RUN]
        shares = weights[first : first + _RUN] if len(weights) else ones
        if _locate(run, origin, scale, last, cells, places):
            for j in range(len(run)):
                if cells[j] == last:
                    outside[n_outside] = first + j
                    n_outside += 1
        for j in range(len(run)):
            at, weight, u = np.uint64(4) * cells[j], shares[j], places[j]
            flat[at] += weight
            flat[at + np.uint64(1)] += weight * u
            flat[at + np.uint64(2)] += weight * u * u
            flat[at + np.uint64(3)] += weight * u * u * u
    return n_outside


@kernel
def add_cubics(
    x: Array, origin: float, scale: float, cubics: Array, out: Array, missed: Array
) -> int:
    """Add to `out` the cubic of each value's cell at its place in the cell. Lists in `missed` the
    values whose cubic is NaN, and returns their number."""
    cells, places = np.empty(_RUN, np.uint32), np.empty(_RUN)
    n_missed = 0
    for first in range(0, len(x), _RUN):
        run, totals = x[first : first + _RUN], out[first : first + _RUN]
        _locate(run, origin, scale, len(cubics) - 1, cells, places)
        for j in range(len(run)):
            cell, u = cells[j], places[j]
            value = (cubics[cell, 3] * u + cubics[cell, 2]) * u + cubics[cell, 1]
            value = value * u + cubics[cell, 0]
            if np.isnan(value):
                missed[n_missed] = first + j
                n_missed += 1
            else:
                totals[j] += value
    return n_missed
