"""The one-dimensional fast Gauss transform: moments of cells, and Taylor series from them."""

import math

import numpy as np

from lissom.compiled.jit import kernel, summing_kernel
from lissom.compiled.lanes import WIDTH, filled, load, store
from lissom.records import Array

TERMS = 12
_RUN = 512
_MOST_SERIES = 1 << 17


@kernel
def _past_edge(position: float) -> float:
    """Compiled apart and clamped, so that no reordering of sums loses it at a huge position."""
    return max(position - np.floor(position), 0.0)


@summing_kernel
def cell_moments(x: Array, weights: Array, scale: float, starts: Array, moments: Array) -> None:
    """moments[c, j, k] = sum of weights[j] u^k over rows starts[c]:starts[c + 1], which share the
    cell floor(x scale); u is the offset from its middle. Empty `weights` are all one."""
    offsets, powers = np.empty(_RUN), np.empty(_RUN)
    for cell in range(len(starts) - 1):
        for first in range(starts[cell], starts[cell + 1], _RUN):
            size = min(_RUN, starts[cell + 1] - first)
            run = x[first : first + size]
            for i in range(size):
                offsets[i] = _past_edge(run[i] * scale) - 0.5
            for column in range(moments.shape[1]):
                for i in range(size):
                    powers[i] = weights[column, first + i] if weights.shape[1] else 1.0
                for k in range(TERMS):
                    total = 0.0
                    for i in range(size):
                        total += powers[i]
                        powers[i] *= offsets[i]
                    moments[cell, column, k] += total


@kernel
def fill_slopes(step: float, lowest: int, slopes: Array) -> None:
    """g's derivatives from the order `lowest` up, a row for each of some falling multiples of
    `step` around zero, by Hermite's recurrence. That of order -1 is the integral."""
    for row in range(len(slopes)):
        z = step * (len(slopes) // 2 - row)
        slope, higher = math.sqrt(math.pi / 2) * math.erfc(-z / math.sqrt(2)), math.exp(-z * z / 2)
        for order in range(-1, lowest + slopes.shape[1]):
            if order >= lowest:
                slopes[row, order - lowest] = slope
            slope, higher = higher, -z * higher - (order + 1) * slope


@summing_kernel
def series_sums(
    points: Array,
    scale: float,
    cells: Array,
    moments: Array,
    slopes: Array,
    factors: Array,
    passed: Array,
    out: Array,
) -> None:
    """Evaluate at each point the Taylor series of its cell, made on first need and remembered.

    Its term q is factors[q] times the sum over cells in reach and k of slopes[lag, q + k] times
    moment k. `factors` has 2 WIDTH entries, and `slopes` TERMS more columns than that.
    `passed[c]` is what all the cells before c add, once they are out of reach on the left.
    """
    columns = moments.shape[1]
    reach = len(slopes) // 2
    slots = 128
    while slots < min(len(points), 2 * len(cells) + 4096, _MOST_SERIES // columns):
        slots *= 2
    remembered = np.empty(slots)
    for slot in range(slots):
        remembered[slot] = np.nan
    series = np.empty((slots, columns, 2 * WIDTH))
    for i in range(len(points)):
        position = min(max(points[i] * scale, -1e308), 1e308)
        cell = np.floor(position)
        slot = int(min(max(cell, -1e18), 1e18)) & (slots - 1)
        if remembered[slot] != cell:
            remembered[slot] = cell
            first, stop = 0, len(cells)
            while first < stop:
                middle = (first + stop) // 2
                if cell - cells[middle] > reach:
                    first = middle + 1
                else:
                    stop = middle
            while stop < len(cells) and cells[stop] - cell <= reach:
                stop += 1
            for column in range(columns):
                low = high = filled(0.0)
                for source in range(first, stop):
                    row = (int(cells[source] - cell) + reach) * slopes.shape[1]
                    more_low = more_high = filled(0.0)  # apart, so that sources overlap in the CPU
                    for k in range(TERMS):
                        moment = moments[source, column, k]
                        more_low = more_low + load(slopes, row + k) * moment
                        more_high = more_high + load(slopes, row + k + WIDTH) * moment
                    low, high = low + more_low, high + more_high
                at = (slot * columns + column) * 2 * WIDTH
                store(series, at, low * load(factors, 0))
                store(series, at + WIDTH, high * load(factors, WIDTH))
                series[slot, column, 0] += passed[first, column]
        offset = _past_edge(position) - 0.5
        for column in range(columns):
            total = 0.0
            for k in range(TERMS - 1, -1, -1):
                total = total * offset + series[slot, column, k]
            out[i, column] = total
