"""Products with a model matrix whose rows are a few runs of up to four neighbouring entries.

Run r of row i has the values `values[r, i]` from column `starts[r, i]` on, with zeros past its
width. Whatever a run indexes as columns has three spare ones at its end.
"""

import numpy as np

from lissom.compiled.jit import kernel
from lissom.compiled.lanes import (
    add_at,
    aligned_empty,
    lane_sum,
    load,
    load_quad,
    outer,
    own_products,
    quad,
    store,
)
from lissom.records import Array

# Rows at a time, where a kernel goes over the same rows again and again.
_TILE = 2048


@kernel
def fill_spline(
    x: Array,
    breaks: Array,
    guide: Array,
    origins: Array,
    scales: Array,
    firsts: Array,
    table: Array,
    reach: int,
    offset: int,
    starts: Array,
    values: Array,
) -> None:
    """The B-splines at x, from `bases.spline.Pieces` whose breaks are padded with NaN.

    For each of even cells over the range, `guide` has a piece that is less than 2 · reach short.
    """
    lowest, last = origins[0], len(guide) - 1.0
    density = last / (breaks[len(origins) - 2] - lowest)
    for low in range(0, len(x), _TILE):
        points, pieces = x[low : low + _TILE], starts[low : low + _TILE]
        for i in range(len(points)):
            cell = (points[i] - lowest) * density
            pieces[i] = np.int32(min(cell if cell > 0 else 0.0, last))  # NaN goes to cell 0
        for i in range(len(points)):
            pieces[i] = guide[np.uint32(pieces[i])]
        # Bisection, all rows in step, so that no branch depends on the data.
        step = np.uint32(reach)
        while step:
            probes = breaks[step - 1 :]
            for i in range(len(points)):
                pieces[i] += step * np.uint32(probes[np.uint32(pieces[i])] <= points[i])
            step = np.uint32(step >> 1)
        for i in range(len(points)):
            piece = np.uint32(pieces[i])
            u, at = (points[i] - origins[piece]) * scales[piece], 16 * np.intp(piece)
            upper = load_quad(table, at + 8) + u * load_quad(table, at + 12)
            upper = load_quad(table, at + 4) + u * upper
            store(values, 4 * (low + i), load_quad(table, at) + u * upper)
            pieces[i] = firsts[piece] + offset


@kernel
def fill_levels(codes: Array, n_levels: int, offset: int, starts: Array, values: Array) -> None:
    """An indicator; all zeros for a code past the last level."""
    for i in range(len(codes)):
        starts[i] = min(codes[i], n_levels - 1) + offset
        store(values, 4 * i, quad(np.float64(codes[i] < n_levels), 0.0, 0.0, 0.0))


@kernel
def fill_product(
    outer_starts: Array,
    outer_values: Array,
    entry: int,
    stride: int,
    inner_starts: Array,
    inner_values: Array,
    starts: Array,
    values: Array,
) -> None:
    """One entry of the outer run times the inner run: a run of their Kronecker product."""
    for i in range(len(starts)):
        starts[i] = (outer_starts[i] + entry) * stride + inner_starts[i]
        store(values, 4 * i, outer_values[i, entry] * load_quad(inner_values, 4 * i))


@kernel
def _aligned_zeros(size: int) -> Array:
    zeros = aligned_empty(size)
    zeros.fill(0.0)
    return zeros


@kernel
def _extent(starts: Array) -> tuple[int, int]:
    """A run's lowest start, and how many starts lie from there to its highest."""
    lowest = highest = starts[0]
    for i in range(len(starts)):
        lowest, highest = min(lowest, starts[i]), max(highest, starts[i])
    return int(lowest), int(highest - lowest + 1)


@kernel
def add_times(starts: Array, values: Array, beta: Array, out: Array) -> None:
    """out += X β"""
    used = len(beta)  # a fit starts from an intercept alone, which leaves most runs out
    while used and beta[used - 1] == 0:
        used -= 1
    for run in range(len(starts) if len(out) else 0):
        firsts, entries = starts[run], values[run]
        if firsts[0] < used or _extent(firsts)[0] < used:
            for i in range(len(out)):
                out[i] += lane_sum(load_quad(entries, 4 * i) * load_quad(beta, firsts[i]))


@kernel
def add_transposed_times(starts: Array, values: Array, v: Array, out: Array) -> None:
    """out += X'v

    A sum waits for the last one at its place, and far longer if the two overlap in part. So where
    the rows are many, each start first has four quads of its own, which the rows take in turn.
    """
    apart = 16 * len(out) < len(v)
    sums = _aligned_zeros(16 * len(out)) if apart else out
    stride, turns = (16, 3) if apart else (1, 0)
    for run in range(len(starts)):
        firsts, entries = starts[run], values[run]
        for i in range(len(v)):
            add_at(sums, stride * firsts[i] + 4 * (i & turns), v[i] * load_quad(entries, 4 * i))
    for slot in range(4 * (len(out) - 3) if apart else 0):
        add_at(out, slot >> 2, load_quad(sums, 4 * slot))


@kernel
def add_own(
    starts: Array, values: Array, widths: Array, w: Array, v: Array, half: Array, vector: Array
) -> None:
    """For each run A: half += H, where H + H' = A'WA, and vector += A'v.

    Both go by a row's start alone, so they share a table, with turns as in `add_transposed_times`.
    """
    for run in range(len(starts)):
        firsts, entries, (top, height) = starts[run], values[run], _extent(starts[run])
        if 8 * height > widths[run] * len(w):
            for i in range(len(w)):
                at, own = firsts[i], load_quad(entries, 4 * i)
                add_at(vector, at, v[i] * own)
                for row in range(widths[run]):
                    add_at(half, (at + row) * half.shape[1] + at, w[i] / 2 * entries[i, row] * own)
            continue
        turns = 4 if 32 * height < len(w) else 1
        sums = _aligned_zeros(16 * turns * height)
        for i in range(len(w)):
            at = 16 * (turns * (firsts[i] - top) + (i & (turns - 1)))
            first, second = own_products(load_quad(entries, 4 * i), w[i], v[i])
            add_at(sums, at, first)
            add_at(sums, at + 8, second)
        for start in range(top, top + height):
            at = 16 * turns * (start - top)
            for turn in range(at + 16, at + 16 * turns, 8):
                add_at(sums, at + (turn & 8), load(sums, turn))
            add_at(vector, start, load_quad(sums, at))
            for row in range(widths[run]):
                at += min(5 - row, 4)
                half[start + row, start + row] += sums[at] / 2
                for column in range(row + 1, widths[run]):
                    half[start + row, start + column] += sums[at + column - row]


@kernel
def add_cross(
    starts: Array,
    values: Array,
    widths: Array,
    other_starts: Array,
    other_values: Array,
    pairs: Array,
    w: Array,
    out: Array,
) -> None:
    """out += A_r' W B_s for each pair (r, s) of a run of A and a run of B.

    A pair that is small beside the rows is first summed in a table, where a row's sixteen products
    lie side by side. If the table is smaller still, no two starts share any of those places.
    """
    line, places = out.shape[1], np.empty(len(w), np.uint32)
    scaled, scaled_run = np.empty(len(w)), -1  # the weights times a run of one entry
    extents = [_extent(starts[run]) for run in range(len(starts))]
    other_extents = extents
    if starts.ctypes.data != other_starts.ctypes.data:
        other_extents = [_extent(other_starts[run]) for run in range(len(other_starts))]
    for pair in range(len(pairs)):
        r, s, width = pairs[pair, 0], pairs[pair, 1], widths[pairs[pair, 0]]
        rows, left, columns, right = starts[r], values[r], other_starts[s], other_values[s]
        (top, height), (first, breadth) = extents[r], other_extents[s]
        if 4 * height * breadth > width * len(w):
            for i in range(len(w)):
                weighted = w[i] * load_quad(right, 4 * i)
                for entry in range(width):
                    add_at(out, (rows[i] + entry) * line + columns[i], left[i, entry] * weighted)
            continue
        own = width > 1 and 32 * height * breadth < len(w)
        down = 16 if own else 4
        across = down * height + 12 * (not own)
        for i in range(len(w)):
            places[i] = (rows[i] - top) * down + (columns[i] - first) * across
        sums = _aligned_zeros(across * breadth)
        if width > 1:
            for i in range(len(w)):
                at = np.intp(places[i])
                upper, lower = outer(load_quad(left, 4 * i), w[i] * load_quad(right, 4 * i))
                add_at(sums, at, upper)
                add_at(sums, at + 8, lower)
        else:
            for i in range(len(w) if r != scaled_run else 0):
                scaled[i] = w[i] * left[i, 0]
            scaled_run = r
            for i in range(len(w)):
                add_at(sums, places[i], scaled[i] * load_quad(right, 4 * i))
        for column in range(breadth):
            for entry in range(width if own else 1):
                corner = (top + entry) * line + first + column
                for row in range(height if own else height + width - 1):
                    found = load_quad(sums, column * across + row * down + 4 * entry)
                    add_at(out, corner + row * line, found)


@kernel
def add_quadratic(
    starts: Array,
    values: Array,
    widths: Array,
    other_starts: Array,
    other_values: Array,
    pairs: Array,
    shares: Array,
    middle: Array,
    out: Array,
) -> None:
    """out += share · diag(A_r middle B_s') for each pair (r, s)."""
    line = middle.shape[1]
    for low in range(0, len(out), _TILE):
        sums = out[low : low + _TILE]
        for pair in range(len(pairs)):
            r, s, share = pairs[pair, 0], pairs[pair, 1], shares[pair]
            rows, left = starts[r, low:], values[r, low:]
            columns, right = other_starts[s, low:], other_values[s, low:]
            wide = widths[r] > 1
            third = line * min(widths[r] - 1, 2)
            fourth = line * (widths[r] - 1)
            for i in range(len(sums)):
                at = rows[i] * line + columns[i]
                row = left[i, 0] * load_quad(middle, at)
                if wide:
                    row = row + left[i, 1] * load_quad(middle, at + line)
                    row = row + left[i, 2] * load_quad(middle, at + third)
                    row = row + left[i, 3] * load_quad(middle, at + fourth)
                sums[i] += share * lane_sum(row * load_quad(right, 4 * i))


@kernel
def add_cross_dense(
    starts: Array, values: Array, widths: Array, dense: Array, w: Array, out: Array
) -> None:
    """out[:, :m] += A'WD, for dense D (n, m) with m a multiple of four."""
    line, size = out.shape[1], dense.shape[1]
    for i in range(len(w)):
        for run in range(len(starts)):
            for entry in range(widths[run]):
                factor, at = w[i] * values[run, i, entry], (starts[run, i] + entry) * line
                for j in range(0, size, 4):
                    add_at(out, at + j, factor * load_quad(dense, i * size + j))


@kernel
def add_times_matrix(
    starts: Array, values: Array, widths: Array, matrix: Array, out: Array
) -> None:
    """out += A matrix[:, :m], for out (n, m) with m a multiple of four."""
    line, size = matrix.shape[1], out.shape[1]
    for i in range(len(out)):
        for run in range(len(starts)):
            for entry in range(widths[run]):
                factor, at = values[run, i, entry], (starts[run, i] + entry) * line
                for j in range(0, size, 4):
                    add_at(out, i * size + j, factor * load_quad(matrix, at + j))
