"""Single passes over many values on a line: pooling them in cells, and reading a cubic table.

Cells are found for a run of values at a time, which vectorises. The last row of a table is for
the values that lie beyond all the cells.
"""

import math

import numpy as np

from lissom.compiled.jit import kernel
from lissom.compiled.lanes import add_at, quad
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
    n_outside, last = 0, len(sums) - 1
    for first in range(0, len(x), _RUN):
        run = x[first : first + _RUN]
        shares = weights[first : first + _RUN] if len(weights) else ones
        if _locate(run, origin, scale, last, cells, places):
            for j in range(len(run)):
                outside[n_outside] = first + j
                n_outside += cells[j] == last
        for j in range(len(run)):
            at, u = 4 * np.intp(cells[j]), places[j]
            add_at(sums, at, shares[j] * quad(1.0, u, u * u, u * u * u))
    return n_outside


@kernel
def two_point_rules(
    sums: Array,
    origin: float,
    width: float,
    weighted: bool,
    one_row: float,
    values: Array,
    masses: Array,
    tied: Array,
) -> tuple[int, int, int]:
    """Gauss quadrature from each cell's sums: two values with masses, or one if its rows are equal.

    Returns how many values it wrote, and the first and last cells whose rows they only stand for.
    """
    count, first, last = 0, len(sums), -1
    for cell in range(len(sums)):
        mass = sums[cell, 0]
        if mass == 0:
            continue
        mean, second, third = sums[cell, 1] / mass, sums[cell, 2] / mass, sums[cell, 3] / mass
        variance = second - mean * mean
        lean = reach = upper = 0.0
        if variance > 1e-10:
            lean = (third - mean * (3 * variance + mean * mean)) / (2 * variance)
            lean = min(max(lean, -0.5), 0.5)
            reach = math.sqrt(lean * lean + variance)
            upper = min(max(0.5 - 0.5 * lean / reach, 1e-12), 1 - 1e-12)
            if weighted or mass > 2:
                first, last = min(first, cell), cell
        for side in range(2 if reach else 1):
            # Rounding must not carry a value out of its cell, which would spoil their order.
            place = min(max(mean + lean + (2 * side - 1) * reach, 0.0), 1.0)
            values[count] = (place + cell) * width + origin
            masses[count] = mass * (upper if side else 1 - upper)
            tied[count] = not reach and mass > one_row
            count += 1
    return count, first, last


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
