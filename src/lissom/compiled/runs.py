"""Products with a model matrix whose rows are a few runs of up to four neighbouring entries.

Run r of row i has the values `values[r, i]` from column `starts[r, i]` on, with zeros past its
width. Whatever a run indexes as columns has three spare ones at its end.
"""

import numpy as np

from lissom.compiled.jit import kernel
from lissom.compiled.lanes import add_at, aligned_empty, lane_sum, load_quad, outer, quad, store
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
def _add_products(
    places: Array, left: Array, width: int, right: Array, w: Array, sums: Array
) -> None:
    """Each row's weighted products of two runs, side by side from its place on."""
    if width == 1:
        for i in range(len(w)):
            add_at(sums, places[i], w[i] * left[i, 0] * load_quad(right, 4 * i))
        return
    for i in range(len(w)):
        at = np.intp(places[i])
        upper, lower = outer(load_quad(left, 4 * i), w[i] * load_quad(right, 4 * i))
        add_at(sums, at, upper)
        add_at(sums, at + 8, lower)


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

    A pair that is small beside the rows is first summed in a table, where a row's sixteen products
    lie side by side. If the table is smaller still, no two starts share any of those places.
    """
    line, places = out.shape[1], np.empty(len(w), np.uint32)
    extents = [_extent(starts[run]) for run in range(len(starts))]
    other_extents = extents
    if starts.ctypes.data != other_starts.ctypes.data:
        other_extents = [_extent(other_starts[run]) for run in range(len(other_starts))]
    for pair in range(len(pairs)):
        r, s, share, width = pairs[pair, 0], pairs[pair, 1], shares[pair], widths[pairs[pair, 0]]
        rows, left, columns, right = starts[r], values[r], other_starts[s], other_values[s]
        (top, height), (first, breadth) = extents[r], other_extents[s]
        # A run with itself meets only on the diagonal, so the table's columns are free for turns.
        diagonal = rows.ctypes.data == columns.ctypes.data
        breadth = 4 if diagonal else breadth
        if 4 * height * breadth > width * len(w):
            for i in range(len(w)):
                weighted = share * w[i] * load_quad(right, 4 * i)
                for entry in range(width):
                    add_at(out, (rows[i] + entry) * line + columns[i], left[i, entry] * weighted)
            continue
        own = diagonal or (width > 1 and 32 * height * breadth < len(w))
        down = 16 if own else 4
        across = down * height + 12 * (not own)
        for i in range(len(w)):
            column = i & 3 if diagonal else columns[i] - first
            places[i] = (rows[i] - top) * down + column * across
        sums = _aligned_zeros(across * breadth)
        _add_products(places, left, width, right, w, sums)
        for column in range(breadth):
            for entry in range(width if own else 1):
                corner = (top + entry) * line + first + (0 if diagonal else column)
                for row in range(height if own else height + width - 1):
                    found = load_quad(sums, column * across + row * down + 4 * entry)
                    add_at(out, corner + row * (line + diagonal), share * found)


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
