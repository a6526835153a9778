"""Products with a model matrix whose rows are a few runs of up to four neighbouring entries.

Run r of row i has the values `values[r, i]` from column `starts[r, i]` on, with zeros past its
width. Whatever a run indexes as columns has three spare ones at its end.
"""

import numpy as np

from lissom.compiled.jit import kernel
from lissom.compiled.quads import add_scaled, dot, load, scaled, store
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
            quad = add_scaled(load(table, at + 8), u, load(table, at + 12))
            quad = add_scaled(load(table, at + 4), u, quad)
            store(values, 4 * (low + i), add_scaled(load(table, at), u, quad))
            pieces[i] = firsts[piece] + offset


@kernel
def fill_levels(codes: Array, n_levels: int, offset: int, starts: Array, values: Array) -> None:
    """An indicator; all zeros for a code past the last level."""
    for i in range(len(codes)):
        starts[i] = min(codes[i], n_levels - 1) + offset
        store(values, 4 * i, (np.float64(codes[i] < n_levels), 0.0, 0.0, 0.0))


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
        store(values, 4 * i, scaled(outer_values[i, entry], load(inner_values, 4 * i)))


@kernel
def add_times(starts: Array, values: Array, beta: Array, out: Array) -> None:
    """out += X β"""
    for run in range(len(starts)):
        firsts, entries = starts[run], values[run]
        for i in range(len(out)):
            out[i] += dot(load(entries, 4 * i), load(beta, firsts[i]))


@kernel
def add_transposed_times(starts: Array, values: Array, v: Array, out: Array) -> None:
    """out += X'v"""
    n_rows = len(v)
    for i in range(n_rows):
        for run in range(len(starts)):
            at = starts[run, i]
            store(out, at, add_scaled(load(out, at), v[i], load(values, 4 * (run * n_rows + i))))


@kernel
def _ranges(starts: Array) -> Array:
    """For each run: its lowest start, and how many starts lie from there to its highest."""
    ranges = np.empty((len(starts), 2), np.intp)
    for run in range(len(starts)):
        own = starts[run]
        lowest = highest = own[0]
        for i in range(len(own)):
            lowest, highest = min(lowest, own[i]), max(highest, own[i])
        ranges[run, 0], ranges[run, 1] = lowest, highest - lowest + 1
    return ranges


@kernel
def add_cross(
    starts: Array,
    values: Array,
    widths: Array,
    other_starts: Array,
    other_values: Array,
    pairs: Array,
    shares: Array,
    w: Array,
    out: Array,
) -> None:
    """out += share · A_r' W B_s for each pair (r, s) of a run of A and a run of B.

    Quads that overlap in part stall the processor. So a pair that is small beside the rows is first
    summed in a table that has a place of its own for the quad at each row and start.
    """
    line, whole = out.shape[1], out.reshape(-1)
    ranges, other_ranges = _ranges(starts), _ranges(other_starts)
    for pair in range(len(pairs)):
        r, s, share, width = pairs[pair, 0], pairs[pair, 1], shares[pair], widths[pairs[pair, 0]]
        top, height = ranges[r, 0], ranges[r, 1] + width - 1
        first, breadth = other_ranges[s, 0], other_ranges[s, 1]
        apart = 16 * height * breadth < len(w) * width
        sums = np.zeros(4 * height * breadth) if apart else whole
        down, across = (4, 4 * height) if apart else (line, 1)
        origin = top * down + first * across if apart else 0
        third, fourth = down * min(width - 1, 2), down * (width - 1)  # past the width: zeros
        rows, left, columns, right = starts[r], values[r], other_starts[s], other_values[s]
        for i in range(len(w)):
            quad = scaled(share * w[i], load(right, 4 * i))
            at = rows[i] * down + columns[i] * across - origin
            entries = load(left, 4 * i)
            store(sums, at, add_scaled(load(sums, at), entries[0], quad))
            if width > 1:
                store(sums, at + down, add_scaled(load(sums, at + down), entries[1], quad))
                store(sums, at + third, add_scaled(load(sums, at + third), entries[2], quad))
                store(sums, at + fourth, add_scaled(load(sums, at + fourth), entries[3], quad))
        for column in range(breadth if apart else 0):
            for row in range(height):
                at = (top + row) * line + first + column
                store(
                    out, at, add_scaled(load(out, at), 1.0, load(sums, 4 * (column * height + row)))
                )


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
                quad = scaled(left[i, 0], load(middle, at))
                if wide:
                    quad = add_scaled(quad, left[i, 1], load(middle, at + line))
                    quad = add_scaled(quad, left[i, 2], load(middle, at + third))
                    quad = add_scaled(quad, left[i, 3], load(middle, at + fourth))
                sums[i] += share * dot(quad, load(right, 4 * i))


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
                    total = add_scaled(load(out, at + j), factor, load(dense, i * size + j))
                    store(out, at + j, total)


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
                    total = add_scaled(load(out, i * size + j), factor, load(matrix, at + j))
                    store(out, i * size + j, total)
