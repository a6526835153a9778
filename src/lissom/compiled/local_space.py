"""Distances, kernel weights and monomials for local fits in several covariates.

Sites are stored a covariate a row, (d, s), so that loops over them use vector instructions.
"""

import numpy as np

from lissom.compiled.density_tree import exp_of_negative
from lissom.compiled.jit import inlined, kernel, summing_kernel
from lissom.compiled.local_line import compact_shape
from lissom.records import Array

TILE = 512
# BLAS multiplies small matrices without repacking them.
_PRODUCT_TILE, _PRODUCT_POINTS = 256, 36
_MOST_SECANTS = 10


@inlined
def _squared_distances(x: Array, first: int, point: Array, into: Array) -> None:
    for column in range(len(x)):
        values, at = x[column, first:], point[column]
        if column:
            for j in range(len(into)):
                into[j] += (values[j] - at) ** 2
        else:
            for j in range(len(into)):
                into[j] = (values[j] - at) ** 2


@summing_kernel
def _split(squares: Array, counts: Array, limit: float) -> tuple[float, float, float]:
    """The rows at or below a limit, the largest square among them, and the next square."""
    bits = squares.view(np.int64)  # as integers they sort alike, and their extremes vectorise
    top, limit_bits = np.float64(np.inf).view(np.int64), np.float64(limit).view(np.int64)
    below, above, found = 0, top, 0
    for j in range(len(bits)):
        is_below = bits[j] <= limit_bits
        found += is_below
        below = max(below, bits[j] if is_below else 0)
        above = min(above, top if is_below else bits[j])
    count = 0.0 if len(counts) else float(found)
    for j in range(len(counts)):
        count += counts[j] if bits[j] <= limit_bits else 0.0
    return count, np.int64(below).view(np.float64), np.int64(above).view(np.float64)


@kernel
def kth_distances(x: Array, counts: Array, points: Array, k: int, radius: Array) -> None:
    """The distance from each point to its k-th nearest row. `counts` is empty without ties.

    Counting the rows below a guess is a vector loop, unlike a quickselect. Each count narrows a
    bracket onto actual distances. Guesses come from the secant method, or else by bisection.
    """
    squares, guess = np.empty(x.shape[1]), 0.0
    for i in range(len(points)):
        _squared_distances(x, 0, points[i], squares)
        low, high, last_guess, last_miss, step = 0.0, np.inf, np.nan, np.nan, 0
        while low < high:
            count, below, above = _split(squares, counts, guess)
            if count >= k:
                low, high = (below if count == k else low), below
            else:
                low, high = above, (above if count == k - 1 else high)
            miss, step = count - (k - 0.5), step + 1
            if step > 1 and miss != last_miss:
                estimate = guess - miss * (guess - last_guess) / (miss - last_miss)
            else:
                estimate = max(guess, low) * (k / max(count, 1.0)) ** (2 / len(x))
            if step > _MOST_SECANTS or not low <= estimate < high:
                estimate = (
                    4 * low if high == np.inf else np.sqrt(max(low, 1e-2 * high)) * np.sqrt(high)
                )
            last_guess, last_miss, guess = guess, miss, estimate if estimate < high else low
        guess, radius[i] = high, np.sqrt(high)


@kernel
def _kernel_weights(
    x: Array,
    first: int,
    points: Array,
    radius: Array,
    live: Array,
    inner: int,
    outer: int,
    weights: Array,
) -> None:
    for i in range(len(weights)):
        row, per_square = weights[i], 1.0 / radius[live[i]] ** 2
        _squared_distances(x, first, points[live[i]], row)
        if inner == 0:
            for j in range(len(row)):
                exponent = -0.5 * per_square * row[j]
                row[j] = exp_of_negative(exponent) if exponent > -45.0 else 0.0
        else:
            for j in range(len(row)):
                u = np.sqrt(row[j] * per_square)
                row[j] = compact_shape(u, inner, outer) if u <= 1.0 else 0.0


@kernel
def _weighted_terms(
    x: Array, first: int, loads: Array, factors: Array, n_response_terms: int, terms: Array
) -> None:
    """The first load times every monomial, then each other load times the lower monomials."""
    start = np.uintp(0)
    for column in range(len(loads)):
        for j in range(len(terms)):
            terms[j, start] = loads[column, np.uintp(first + j)]
        n_terms = np.uintp(n_response_terms if column else len(factors))
        for term in range(np.uintp(1), n_terms):
            earlier, values = start + np.uintp(factors[term, 0]), x[factors[term, 1], first:]
            for j in range(len(terms)):
                terms[j, start + term] = terms[j, earlier] * values[j]
        start += n_terms


@kernel
def _reaching(x: Array, first: int, size: int, points: Array, limits: Array, live: Array) -> int:
    """List in `live` the points (d, m) within a squared distance of the box around a tile."""
    low, high = np.empty(len(x)), np.empty(len(x))
    for column in range(len(x)):
        values = x[column, first:]
        bottom = top = values[0]
        for j in range(size):
            bottom, top = min(bottom, values[j]), max(top, values[j])
        low[column], high[column] = bottom, top
    least, most = np.empty(len(limits)), np.empty(len(limits))
    box_distances(points, low, high, least, most)
    count = 0
    for i in range(len(limits)):
        live[count] = i
        count += not least[i] > limits[i]
    return count


@kernel
def power_sums(
    x: Array,
    loads: Array,
    points: Array,
    radius: Array,
    inner: int,
    outer: int,
    factors: Array,
    n_response_terms: int,
    sums: Array,
    noise_sums: Array,
) -> None:
    """Add kernel weights times weighted monomials to `sums`, a tile of sites at a time.

    `noise_sums`, of the same shape, gets the squared kernel's unless it is empty.
    """
    live, limits = np.empty(len(points), np.int64), np.empty(len(points))
    columns = np.empty((len(x), len(points)))
    for i in range(len(points)):
        limits[i] = radius[i] ** 2 * (1 + 1e-9 if inner else 90.0)
        for column in range(len(x)):
            columns[column, i] = points[i, column]
    for first in range(0, x.shape[1], _PRODUCT_TILE):
        size = min(_PRODUCT_TILE, x.shape[1] - first)
        count = _reaching(x, first, size, columns, limits, live)
        if not count:
            continue
        terms = np.empty((size, sums.shape[1]))
        _weighted_terms(x, first, loads, factors, n_response_terms, terms)
        for start in range(0, count, _PRODUCT_POINTS):
            rows = live[start : min(start + _PRODUCT_POINTS, count)]
            weights, product = np.empty((len(rows), size)), np.empty((len(rows), sums.shape[1]))
            _kernel_weights(x, first, points, radius, rows, inner, outer, weights)
            for power in range(2 if len(noise_sums) else 1):
                totals, flat = noise_sums if power else sums, weights.ravel()
                for j in range(len(flat) if power else 0):
                    flat[j] *= flat[j]
                np.dot(weights, terms, product)
                for i in range(len(rows)):
                    into, part = totals[rows[i]], product[i]
                    for j in range(len(into)):
                        into[j] += part[j]


@kernel
def box_distances(x: Array, low: Array, high: Array, least: Array, most: Array) -> None:
    """The least and the greatest squared distance from each of the places `x` to a box's points."""
    for j in range(len(least)):
        least[j] = most[j] = 0
    for column in range(len(x)):
        values, bottom, top = x[column], low[column], high[column]
        for j in range(len(values)):
            least[j] += (values[j] - min(max(values[j], bottom), top)) ** 2
            most[j] += max(values[j] - bottom, top - values[j]) ** 2


@kernel
def count_within(
    x: Array, lows: Array, highs: Array, points: Array, squares: Array, counts: Array
) -> None:
    """How many rows are within a squared distance of each point (d, m), for d from 2 to 4.

    All is in single precision. Only tiles of rows whose boxes the edge crosses are looked into.
    """
    last = len(x) - 1
    least, most = np.empty_like(squares), np.empty_like(squares)
    for tile in range(len(lows)):
        box_distances(points, lows[tile], highs[tile], least, most)
        first = tile * TILE
        a, b = x[0, first : first + TILE], x[1, first:]
        c, d = x[min(2, last), first:], x[last, first:]
        for i in range(len(squares)):
            limit, found = squares[i], np.int32(0)
            if not least[i] <= limit < most[i]:
                counts[i] += len(a) * (limit >= most[i])
                continue
            p, q, r, s = points[0, i], points[1, i], points[min(2, last), i], points[last, i]
            for j in range(len(a)):
                square = (a[j] - p) * (a[j] - p) + (b[j] - q) * (b[j] - q)
                if last > 1:
                    square += (c[j] - r) * (c[j] - r)
                if last > 2:
                    square += (d[j] - s) * (d[j] - s)
                found = np.int32(found + np.int32(square <= limit))
            counts[i] += found


@kernel
def spread_on_lattice(
    places: Array, loads: Array, strides: Array, offsets: Array, lattice: Array
) -> None:
    """Add each site's loads to the 4^d nodes around its place, by cubic Lagrange weights."""
    shares = np.empty(len(offsets))
    for site in range(places.shape[1]):
        corner, size, shares[0] = 0, np.uintp(1), 1.0
        for column in range(len(places)):
            node = int(places[column, site])
            t = places[column, site] - node
            corner += (node - 1) * strides[column]
            inner, outer = t * (t - 1) / 6, (t + 1) * (t - 2) / 2
            for j in range(size):
                share = shares[j]
                shares[j] = share * inner * (2 - t)
                shares[j + size] = share * outer * (t - 1)
                shares[j + size + size] = -share * outer * t
                shares[j + size + size + size] = share * inner * (t + 1)
            size *= np.uintp(4)
        for load in range(len(loads)):
            value, into = loads[load, site], lattice[load]
            for j in range(size):
                into[np.uintp(corner + offsets[j])] += value * shares[j]
