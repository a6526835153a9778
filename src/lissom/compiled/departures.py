"""Products with sparse rows D whose entries come in aligned quads of four columns.

Row i of D has the quads from `starts[i]` to `starts[i + 1]`, each with its first column in
`columns` and its entries in `values` (quads, 4). Those that begin at column 4q are
`by_column[firsts[q] : firsts[q + 1]]`, each as its row and its place among the quads. A product
goes through four rows of the square matrix at a time, which stay in the cache as 4 by 4 tiles.
"""

import numpy as np

from lissom.compiled.jit import kernel
from lissom.compiled.lanes import (
    add_at,
    aligned_empty,
    filled,
    lane_sum,
    load,
    load_quad,
    outer,
    quad,
    store,
)
from lissom.records import Array


@kernel
def gather(dense: Array, common: Array) -> tuple[Array, Array, Array, Array, Array]:
    """D = dense - common: its starts, columns, values, firsts and by_column."""
    n_rows, size = dense.shape
    starts, firsts = np.zeros(n_rows + 1, np.uint32), np.zeros(size // 4 + 1, np.int32)
    found, count = np.empty(n_rows * size // 4 + 1, np.uint32), 0
    for i in range(n_rows):
        for j in range(0, size, 4):
            differs = False
            for k in range(j, j + 4):
                differs |= dense[i, k] != common[k]
            found[count] = j
            count += differs
            firsts[j // 4 + 1] += differs
        starts[i + 1] = count
    firsts = np.cumsum(firsts)
    columns, values = found[:count].copy(), aligned_empty(4 * count)
    by_column, free = np.empty((count, 2), np.uint32), firsts.copy()
    for i in range(n_rows):
        for at in range(starts[i], starts[i + 1]):
            j = int(columns[at])
            store(values, 4 * at, load_quad(dense, i * size + j) - load_quad(common, j))
            by_column[free[j // 4], 0], by_column[free[j // 4], 1] = i, at
            free[j // 4] += 1
    return starts, columns, values, firsts, by_column


@kernel
def times(starts: Array, columns: Array, values: Array, beta: Array) -> Array:
    """D β"""
    out = np.empty(len(starts) - 1)
    for i in range(len(out)):
        total = quad(0.0, 0.0, 0.0, 0.0)
        for at in range(starts[i], starts[i + 1]):
            total = total + load_quad(values, 4 * at) * load_quad(beta, columns[at])
        out[i] = lane_sum(total)
    return out


@kernel
def add_transposed_times(
    starts: Array, columns: Array, values: Array, v: Array, out: Array
) -> None:
    """out += D'v"""
    for i in range(len(v)):
        for at in range(starts[i], starts[i + 1]):
            add_at(out, columns[at], v[i] * load_quad(values, 4 * at))


@kernel
def add_half_gram(
    starts: Array,
    columns: Array,
    values: Array,
    firsts: Array,
    by_column: Array,
    w: Array,
    left: Array,
    right: Array,
    out: Array,
) -> None:
    """out += A + left right', where A + A' = D'WD."""
    size, line = len(left), out.shape[1]
    tiles = aligned_empty(4 * size)
    for top in range(0, size, 4):
        tiles.fill(0.0)
        for each in range(firsts[top // 4], firsts[top // 4 + 1]):
            i, own = by_column[each, 0], by_column[each, 1]
            weighted = w[i] * load_quad(values, 4 * own)
            for at in range(own, starts[i + 1]):
                upper, lower = outer(weighted, load_quad(values, 4 * at))
                place = 4 * np.intp(columns[at])
                add_at(tiles, place, upper)
                add_at(tiles, place + 8, lower)
        tiles[4 * top : 4 * top + 16] *= 0.5
        for k in range(4):
            for j in range(0, size, 4):
                product = load_quad(tiles, 4 * (j + k)) + left[top + k] * load_quad(right, j)
                add_at(out, (top + k) * line + j, product)


@kernel
def add_quadratic(
    starts: Array,
    columns: Array,
    values: Array,
    firsts: Array,
    by_column: Array,
    middle: Array,
    out: Array,
) -> None:
    """out += diag(D middle D')"""
    size, line = 4 * len(firsts) - 4, middle.shape[1]
    tiles = aligned_empty(4 * size)
    for top in range(0, size, 4):
        for k in range(4):
            for j in range(top, size, 4):
                twice = 1.0 if j == top else 2.0
                store(tiles, 4 * (j + k), twice * load_quad(middle, (top + k) * line + j))
        for each in range(firsts[top // 4], firsts[top // 4 + 1]):
            i, own = by_column[each, 0], by_column[each, 1]
            entries, total = load_quad(values, 4 * own), filled(0.0)
            for at in range(own, starts[i + 1]):
                upper, lower = outer(entries, load_quad(values, 4 * at))
                place = 4 * np.intp(columns[at])
                total = total + (upper * load(tiles, place) + lower * load(tiles, place + 8))
            out[i] += lane_sum(total)
