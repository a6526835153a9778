"""Sums from which MARS scores every knot at once (Friedman 1991, equation 52).

Row i of variable v lies `offsets[v, i]` above the knot `bins[v, i]`, the last one not above it.
"""

import numpy as np

from lissom.compiled.jit import kernel
from lissom.compiled.quads import add_scaled, load, store
from lissom.records import Array

_TILE = 2048


@kernel
def fill_bins(x: Array, knots: Array, scale: float, bins: Array, offsets: Array) -> None:
    """For 256 rising knots, by a bisection with no branch that depends on the data."""
    for i in range(len(x)):
        k = np.uint64(0)
        for power in range(7, -1, -1):
            step = np.uint64(1 << power)
            k += step * np.uint64(knots[k + step] <= x[i])
        bins[i], offsets[i] = k, (x[i] - knots[k]) * scale


@kernel
def add_bin_products(
    parent: Array, columns: Array, bins: Array, offsets: Array, skipped: Array, out: Array
) -> None:
    """out[g, v, k, e, j] += Σ parent · columns[4g + j] · offsetᵉ over the rows of bin k."""
    rows, products = np.empty(_TILE, np.uint32), np.empty((_TILE, 4))
    for low in range(0, len(parent), _TILE):
        count = 0
        for i in range(low, min(low + _TILE, len(parent))):
            rows[count] = i
            count += parent[i] != 0
        for group in range(len(out)):
            a, b = columns[4 * group], columns[min(4 * group + 1, len(columns) - 1)]
            c = columns[min(4 * group + 2, len(columns) - 1)]
            d = columns[min(4 * group + 3, len(columns) - 1)]
            for r in range(count):
                row = rows[r]
                own = parent[row]
                store(products, 4 * r, (own * a[row], own * b[row], own * c[row], own * d[row]))
            for v in range(len(bins)):
                if not skipped[v]:
                    places, above, sums = bins[v], offsets[v], out[group, v]
                    for r in range(count):
                        row, quad = rows[r], load(products, 4 * r)
                        at, u = 8 * np.intp(places[row]), above[row]
                        store(sums, at, add_scaled(load(sums, at), 1.0, quad))
                        store(sums, at + 4, add_scaled(load(sums, at + 4), u, quad))


@kernel
def add_bin_squares(parent: Array, bins: Array, offsets: Array, out: Array) -> None:
    """out[v, k] += Σ (1, b², b²u, b²u², u > 0) over bin k, where the parent b is not 0."""
    rows, count = np.empty(len(parent), np.uint32), 0
    for i in range(len(parent)):
        rows[count] = i
        count += parent[i] != 0
    for v in range(len(bins)):
        places, above, sums = bins[v], offsets[v], out[v]
        for r in range(count):
            row = rows[r]
            k, u, square = places[row], above[row], parent[row] ** 2
            quad = (1.0, square, square * u, square * u * u)
            store(sums, 5 * np.intp(k), add_scaled(load(sums, 5 * np.intp(k)), 1.0, quad))
            sums[k, 4] += u > 0


@kernel
def hinge_products(sums: Array, gaps: Array, out: Array) -> None:
    """out[j, v, k] = Σ parent · columns[j] · (x - knot k)₊, from the top knot down."""
    for j in range(len(out)):
        for v in range(len(gaps)):
            own, mass, total = sums[j // 4, v], 0.0, 0.0
            for k in range(gaps.shape[1] - 1, -1, -1):
                total += gaps[v, k] * mass + own[k, 1, j % 4]
                mass += own[k, 0, j % 4]
                out[j, v, k] = total
