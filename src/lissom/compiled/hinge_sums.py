"""Sums from which MARS scores every knot at once (Friedman 1991, equation 52).

Row i of variable v lies `offsets[v, i]` above the knot `bins[v, i]`, the last one not above it.
"""

import numpy as np

from lissom.compiled.jit import kernel, summing_kernel
from lissom.compiled.lanes import add_at, load_quad, quad, store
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


@summing_kernel
def orthogonalise(columns: Array, shares: Array, first: int, stop: int, wanted: int) -> Array:
    """On some rows, take `shares` of columns 1, 2, ... from the last column. Returns its products
    with the first `wanted` columns, zeros, and lastly that with itself."""
    last, products = len(columns) - 1, np.zeros(len(columns))
    for low in range(first, stop, _TILE):
        high = min(low + _TILE, stop)
        own = columns[last, low:high]
        for j in range(len(shares)):
            other, share = columns[j + 1, low:high], shares[j]
            for i in range(len(own)):
                own[i] -= share * other[i]
        for j in range(len(columns)):
            if j < wanted or j == last:
                other, total = columns[j, low:high], 0.0
                for i in range(len(own)):
                    total += own[i] * other[i]
                products[j] += total
    return products


@kernel
def add_bin_products(
    parent: Array,
    columns: Array,
    skipped: Array,
    bins: Array,
    offsets: Array,
    first: int,
    stop: int,
    out: Array,
) -> None:
    """out[g, v, k, e, j] += Σ parent · columns[4g + j] · offsetᵉ over the rows of bin k, among
    those from `first` to `stop`."""
    rows, products = np.empty(_TILE, np.uint32), np.empty((_TILE, 4))
    for low in range(first, stop, _TILE):
        count = 0
        for i in range(low, min(low + _TILE, stop)):
            rows[count] = i
            count += parent[i] != 0
        for group in range(len(out)):
            a, b = columns[4 * group], columns[min(4 * group + 1, len(columns) - 1)]
            c = columns[min(4 * group + 2, len(columns) - 1)]
            d = columns[min(4 * group + 3, len(columns) - 1)]
            for r in range(count):
                row = rows[r]
                own = parent[row]
                store(products, 4 * r, own * quad(a[row], b[row], c[row], d[row]))
            for v in range(len(bins)):
                if not skipped[v]:
                    places, above, sums = bins[v], offsets[v], out[group, v]
                    for r in range(count):
                        row, four = rows[r], load_quad(products, 4 * r)
                        at, u = 8 * np.intp(places[row]), above[row]
                        add_at(sums, at, four)
                        add_at(sums, at + 4, u * four)


@kernel
def add_bin_squares(
    parent: Array, bins: Array, offsets: Array, first: int, stop: int, out: Array
) -> None:
    """out[v, k] += Σ (1, b², b²u, b²u², u > 0) over bin k, where the parent b is not 0."""
    rows, count = np.empty(stop - first, np.uint32), 0
    for i in range(first, stop):
        rows[count] = i
        count += parent[i] != 0
    for v in range(len(bins)):
        places, above, sums = bins[v], offsets[v], out[v]
        for r in range(count):
            row = rows[r]
            k, u, square = places[row], above[row], parent[row] ** 2
            add_at(sums, 5 * np.intp(k), quad(1.0, square, square * u, square * u * u))
            sums[k, 4] += u > 0


@kernel
def project_out(
    sums: Array,
    effects: Array,
    response_first: bool,
    gaps: Array,
    dots: Array,
    norms: Array,
    with_line: Array,
) -> None:
    """Take orthonormal columns out of each hinge h = parent · (x - knot)₊.

    That lowers its product with the residual, with itself and with the lowest hinge, the line.
    """
    products = np.empty(gaps.shape[1])
    for j in range(len(effects)):
        for v in range(len(gaps)):
            own, own_gaps, lane, mass, total = sums[j // 4, v], gaps[v], np.uint64(j % 4), 0.0, 0.0
            for step in range(len(products)):
                at = np.uint64(len(products) - 1 - step)
                total += own_gaps[at] * mass + own[at, 1, lane]
                mass += own[at, 0, lane]
                products[at] = total
            effect, own_dots, own_norms, overlaps = effects[j], dots[v], norms[v], with_line[v]
            for k in range(len(products)):
                own_dots[k] -= effect * products[k]
            for k in range(0 if response_first and j == 0 else len(products)):
                own_norms[k] -= products[k] * products[k]
                overlaps[k] -= products[k] * total


@kernel
def best_knot(
    dots: Array, norms: Array, with_line: Array, floors: Array, per_line: float, per_hinge: float
) -> tuple[float, float, float, int, int]:
    """The top score, its gain, the drop to its neighbours, its variable and its knot (0: the line).

    A hinge whose squared length falls to its floor is no candidate.
    """
    best, gains = (-np.inf, 0.0, 0.0, 0, 0), np.empty(dots.shape[1])
    for v in range(len(dots)):
        inverse = 1 / norms[v, 0] if norms[v, 0] > floors[v, 0] else 0.0
        line_dot = dots[v, 0]
        line_gain = line_dot**2 * inverse
        line_score = line_gain - per_line * (inverse > 0)
        if inverse > 0 and line_score > best[0]:
            best = (line_score, line_gain, 0.0, v, 0)
        own_dots, own_norms, overlaps, own_floors = dots[v], norms[v], with_line[v], floors[v]
        needed, n_better = max(best[0] + per_hinge - line_score, 0.0), 0
        for k in range(len(gains)):  # with no branch, so that it vectorises
            share = overlaps[k] * inverse
            norm, dot = own_norms[k] - share * overlaps[k], own_dots[k] - share * line_dot
            gain = dot * dot / norm
            gain = gain if norm > own_floors[k] else 0.0
            gains[k] = gain
            n_better += gain > needed
        for k in range(1, len(gains) - 1 if n_better else 0):
            if gains[k] > 0 and line_score + gains[k] - per_hinge > best[0]:
                drop = gains[k] - min(gains[k - 1], gains[k + 1])
                best = (line_score + gains[k] - per_hinge, line_gain + gains[k], drop, v, k)
    return best
