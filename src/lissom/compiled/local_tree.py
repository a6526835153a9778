"""A k-d tree of boxes, and the distance to the k-th nearest row in it.

Places are stored a covariate a row, so that loops over them use vector instructions. Node j has
the children 2j and 2j + 1, and `boxes[j]` holds its lowest and its highest corner. The nodes of a
level hold equally many consecutive places, except the last ones, which may hold none.
"""

from typing import Any

import numpy as np

from lissom.compiled.jit import inlined, kernel, summing_kernel
from lissom.compiled.lanes import WIDTH, filled, load, store
from lissom.compiled.local_line import aligned_empty
from lissom.records import Array

# A leaf holds this many places, and up to as many points share one search.
GROUP, LEAST_GROUP = 4 * WIDTH, WIDTH
_MOST_SECANTS = 10
_MARGIN = 1e-9
_GUESS_ERROR = 0.015


@kernel
def _put_lowest_first(keys: Array, order: Array, start: Any, stop: Any, middle: Any) -> None:
    """Quickselect, with no branch on the keys."""
    one = np.uintp(1)
    while start < middle < stop:
        a, b, c = keys[start], keys[middle], keys[stop - one]
        pivot, edge = max(min(a, b), min(max(a, b), c)), start
        for has_equal in range(2):
            for j in range(start, stop):
                key, row = keys[j], order[j]
                keys[j], order[j] = keys[edge], order[edge]
                keys[edge], order[edge] = key, row
                edge += np.uintp(key <= pivot if has_equal else key < pivot)
            if edge > start:
                break
        if edge <= middle:
            start = edge
        elif has_equal:
            return
        else:
            stop = edge


@kernel
def build_tree(x: Array, least: int, order: Array, columns: Array, boxes: Array) -> None:
    """Rearrange `order`, the rows of `x` (n, d), and fill `columns` and `boxes` to match.

    Halving goes on until `least` places are left, which may be fewer than a leaf's.
    """
    n, n_columns = x.shape
    n_leaves, keys = len(boxes) // 2, np.empty(n)
    node, size = 1, GROUP * n_leaves
    while node:
        start = node * size - GROUP * n_leaves
        stop = min(start + size, n)
        if size == least or start >= n:
            node, size = next_node(node, size)
            continue
        widest, extent = 0, 0.0
        for column in range(n_columns):
            low, high = np.inf, -np.inf
            for j in range(start, stop, (stop - start) // 32 + 1):
                value = x[np.uintp(order[np.uintp(j)]), column]
                low, high = min(low, value), max(high, value)
            if high - low > extent:
                widest, extent = column, high - low
        for j in range(np.uintp(start), np.uintp(stop)):
            keys[j] = x[np.uintp(order[j]), widest]
        node, size = 2 * node, size // 2
        _put_lowest_first(keys, order, np.uintp(start), np.uintp(stop), np.uintp(start + size))
    for node in range(len(boxes) - 1, 0, -1):
        start = (node - n_leaves) * GROUP
        for column in range(n_columns):
            low, high = np.inf, -np.inf
            if node < n_leaves:
                low = min(boxes[2 * node, 0, column], boxes[2 * node + 1, 0, column])
                high = max(boxes[2 * node, 1, column], boxes[2 * node + 1, 1, column])
            else:
                for j in range(np.uintp(start), np.uintp(min(start + GROUP, n))):
                    value = columns[column, j] = x[np.uintp(order[j]), column]
                    low, high = min(low, value), max(high, value)
            boxes[node, 0, column], boxes[node, 1, column] = low, high


@kernel
def next_node(node: int, size: int) -> tuple[int, int]:
    """What follows a node and all below it, and how many places that spans; node 0 at the end."""
    while node & 1:
        node, size = node >> 1, 2 * size
    return node + (node > 0), size


@inlined
def _box_distances(boxes: Array, node: Any, point: Array) -> tuple[float, float]:
    """The least and the greatest squared distance to a box. Both are infinite if it is empty."""
    least, most = 0.0, 0.0
    for column in range(np.uintp(len(point))):
        below = boxes[node, 0, column] - point[column]
        above = point[column] - boxes[node, 1, column]
        least += max(below, above, 0.0) ** 2
        most += min(below, above) ** 2
    return least, most


@inlined
def squared_distances(columns: Array, first: int, point: Array, into: Array, to: int) -> None:
    """From a point to the GROUP places from `first` on."""
    a = b = c = d = filled(0.0)
    for column in range(len(point)):
        at, value = column * columns.shape[1] + first, point[np.uintp(column)]
        p, q = load(columns, at) - value, load(columns, at + WIDTH) - value
        r, s = load(columns, at + 2 * WIDTH) - value, load(columns, at + 3 * WIDTH) - value
        a, b, c, d = a + p * p, b + q * q, c + r * r, d + s * s
    store(into, to, a)
    store(into, to + WIDTH, b)
    store(into, to + 2 * WIDTH, c)
    store(into, to + 3 * WIDTH, d)


@kernel
def tie_slack(point: Array, radius: float, rounding: float) -> float:
    """As `neighborhood.tie_slack`."""
    for value in point:
        radius += abs(value)
    return rounding * radius


@kernel
def centre_of(columns: Array, start: int, stop: int, centre: Array, offsets: Array) -> float:
    """Find the middle of some places and each one's distance from it. Returns the greatest."""
    for j in range(stop - start):
        offsets[j] = 0.0
    for column in range(len(centre)):
        low, high = np.inf, -np.inf
        for j in range(np.uintp(start), np.uintp(stop)):
            low, high = min(low, columns[column, j]), max(high, columns[column, j])
        centre[column] = (low + high) / 2
        for j in range(stop - start):
            offsets[j] += (columns[column, np.uintp(start + j)] - centre[column]) ** 2
    furthest = 0.0
    for j in range(stop - start):
        offsets[j] = np.sqrt(offsets[j])
        furthest = max(furthest, offsets[j])
    return furthest


@inlined
def largest_group(start: int) -> int:
    """How many places from here on make up one node."""
    return 1 if start % LEAST_GROUP else (start | GROUP) & -(start | GROUP)


@inlined
def smaller_group(size: int) -> int:
    return size // 2 if size > LEAST_GROUP else 1


@kernel
def search_ring(
    columns: Array,
    boxes: Array,
    reached: Array,
    centre: Array,
    inner: float,
    outer: float,
    leaves: Array,
    squares: Array,
) -> tuple[int, float]:
    """List the first place of each leaf that a ring touches, and its places' squared distances.

    Returns how many leaves, and the rows in those that the ring encloses.
    """
    low, high = _squared_limits(inner, outer)
    n, capacity = len(reached) - 1, GROUP * (len(boxes) // 2)
    node, size, count, nearer = 1, capacity, 0, 0.0
    while node:
        least, most = _box_distances(boxes, np.uintp(node), centre)
        start = node * size - capacity
        if least <= high and start < n:
            stop = min(start + size, n)
            if most < low:
                nearer += reached[np.uintp(stop)] - reached[np.uintp(start)]
            elif size > GROUP and (least < low or most > high):
                node, size = 2 * node, size // 2
                continue
            else:
                for first in range(start, stop, GROUP):
                    squared_distances(columns, first, centre, squares, count * GROUP)
                    leaves[np.uintp(count)] = first
                    count += 1
        node, size = next_node(node, size)
    return count, nearer


@inlined
def _squared_limits(inner: float, outer: float) -> tuple[float, float]:
    return max(inner, 0.0) ** 2 * (1 - _MARGIN), outer**2 * (1 + _MARGIN)


@kernel
def list_ring(
    inner: float, outer: float, leaves: Array, n_leaves: int, squares: Array, found: Array
) -> int:
    """List the places that lie in the ring, of those that `search_ring` measured."""
    (low, high), count = _squared_limits(inner, outer), np.uintp(0)
    for leaf in range(n_leaves):
        first = leaves[leaf]
        for j in range(GROUP):
            square, found[count] = squares[np.uintp(leaf * GROUP + j)], first + j
            count += np.uintp((square >= low) & (square <= high))
    return np.intp(count)


@summing_kernel
def _rows_within(squares: Array, counts: Array, size: int, limit: float) -> float:
    """`counts` is empty if there is one row at each place."""
    found, total = 0, 0.0
    for j in range(0 if len(counts) else size):
        found += squares[j] <= limit
    for j in range(size if len(counts) else 0):
        total += counts[j] if squares[j] <= limit else 0.0
    return found + total


@kernel
def _next_square(squares: Array, size: int, limit: float, is_above: bool) -> float:
    """The least square above a limit or else the greatest of the others, if there is one."""
    # As integers they sort alike, and their extremes vectorise. The wrong side wraps around.
    bits, origin = squares.view(np.uint64), np.float64(limit).view(np.uint64)
    flip = np.uint64(0) if is_above else ~np.uint64(0)
    origin, least = (origin + np.uint64(is_above)) ^ flip, ~np.uint64(0)
    for j in range(size):
        least = min(least, (bits[j] ^ flip) - origin)
    return np.uint64((least + origin) ^ flip).view(np.float64)


@kernel
def _kth_square(
    squares: Array, counts: Array, size: int, k: float, guess: float, slope: float
) -> float:
    """That of the k-th nearest row, which must exist. `slope` is about the gap to the next.

    Counting the rows below a guess is a vector loop, unlike a quickselect. Guesses come from the
    secant method, or else by bisection. The last ones narrow the bracket onto actual distances.
    """
    low, high, last_guess, last_miss, step = 0.0, np.inf, 0.0, 0.0, 0
    while low < high:
        miss, step = _rows_within(squares, counts, size, guess) - (k - 0.5), step + 1
        if abs(miss) < 1 or step > _MOST_SECANTS // 2:
            guess = _next_square(squares, size, guess, miss < 0)
            if abs(miss) < 1:
                return guess
        low, high = (low, guess) if miss > 0 else (guess, high)
        if step > 1 and abs(miss - last_miss) > 3:
            slope = (guess - last_guess) / (miss - last_miss)
        estimate = max(guess - miss * slope, low)
        if step > _MOST_SECANTS or not estimate < high:
            estimate = 4 * low if high == np.inf else np.sqrt(max(low, 1e-2 * high)) * np.sqrt(high)
        last_guess, last_miss, guess = guess, miss, estimate if estimate < high else low
    return high


@inlined
def _enclosing_radius(boxes: Array, reached: Array, centre: Array, k: int) -> float:
    """A distance that holds k rows: to the far corner of a near box with as many."""
    n, capacity = len(reached) - 1, GROUP * (len(boxes) // 2)
    node, size = 1, capacity
    while size > GROUP:
        left = _box_distances(boxes, np.uintp(2 * node), centre)[0]
        child = 2 * node + (_box_distances(boxes, np.uintp(2 * node + 1), centre)[0] < left)
        start = child * (size // 2) - capacity
        if reached[min(start + size // 2, n)] - reached[start] < k:
            break
        node, size = child, size // 2
    return np.sqrt(_box_distances(boxes, np.uintp(node), centre)[1])


@kernel
def _copy_counts(all_counts: Array, leaves: Array, n_leaves: int, counts: Array) -> None:
    for leaf in range(n_leaves if len(counts) else 0):
        for j in range(0, GROUP, WIDTH):
            store(counts, leaf * GROUP + j, load(all_counts, leaves[leaf] + j))


@kernel
def _kth_in_ring(
    tree: tuple[Array, Array, Array, Array],
    centre: Array,
    k: int,
    inner: float,
    outer: float,
    scratch: tuple[Array, Array, Array],
) -> float:
    """The distance from a centre to its k-th nearest row, or NaN if that is not in the ring."""
    (columns, boxes, reached, all_counts), (leaves, squares, counts) = tree, scratch
    n_leaves, nearer = search_ring(columns, boxes, reached, centre, inner, outer, leaves, squares)
    _copy_counts(all_counts, leaves, n_leaves, counts)
    size, rank, (low, high) = n_leaves * GROUP, k - nearer, _squared_limits(inner, outer)
    fewest = _rows_within(squares, counts, size, low) if low else 0.0
    most = _rows_within(squares, counts, size, high)
    if not fewest < rank <= most:
        return np.nan
    slope = (high - low) / (most - fewest)
    guess = min(low + (rank - fewest) * slope, high)
    return np.sqrt(_kth_square(squares, counts, size, rank, guess, slope))


@kernel
def kth_distances(
    columns: Array,
    boxes: Array,
    reached: Array,
    all_counts: Array,
    points: Array,
    guesses: Array,
    k: int,
    rounding: float,
    radius: Array,
    share: Array,
) -> None:
    """The distance from each point, in the order of their own tree, to its k-th nearest row.

    That distance changes no faster than the point moves, so the one at a group's centre leaves
    only a ring of rows in doubt. Points that lie far apart are better served by `guesses`.
    `share` is that of each row tied on the edge. Either may be empty.
    """
    tree, (n_columns, room) = (columns, boxes, reached, all_counts), columns.shape
    found, leaves = np.empty(room + 1, np.intp), np.empty(room // GROUP, np.intp)
    squares, counts = aligned_empty(room), aligned_empty(len(all_counts))
    near, scratch = aligned_empty(n_columns * room).reshape(-1, room), (leaves, squares, counts)
    centre, last, point = np.zeros(n_columns), np.zeros(n_columns), np.empty(n_columns)
    offsets = np.empty(GROUP)
    # A group is worth its wider ring up to this spread, as a share of the radius.
    affordable = 0.75 * 2**n_columns * k + 800 * reached[-1] / (len(reached) - 1)
    widest = ((affordable / k) ** (1 / n_columns) - 1) / 2 if affordable < reached[-1] else np.inf
    start, group, central = 0, GROUP, np.inf
    while start < len(radius):
        stop = min(start + group, len(radius))
        spread, moved = centre_of(points, start, stop, centre, offsets), 0.0
        # With guesses, only points as dense as the rows gain from a group.
        if spread and len(guesses) and spread > (3 * group / k) ** (1 / n_columns) * guesses[start]:
            group = smaller_group(group)
            continue
        for column in range(n_columns):
            moved += (centre[column] - last[column]) ** 2
            last[column] = centre[column]
        inner, outer = central - np.sqrt(moved), central + np.sqrt(moved)
        for attempt in range(0 if len(guesses) else 2, 4):
            if attempt < 2:
                doubt = _GUESS_ERROR * 4**attempt * guesses[start] + offsets[0]
                low, high = guesses[start] - doubt, guesses[start] + doubt
            else:
                low, high = 0.0, _enclosing_radius(boxes, reached, centre, k)
                if attempt == 2 and outer < np.inf:
                    low, high = inner, min(outer, high)
            central = _kth_in_ring(tree, centre, k, low, high, scratch)
            if central >= 0:
                break
        if spread > widest * central:
            group = smaller_group(group)
            continue
        if not spread and not len(share):
            for i in range(start, stop):
                radius[i] = central
            start, group = stop, largest_group(stop)
            continue
        doubt = 2 * (spread + tie_slack(centre, central + n_columns * spread, rounding))
        inner, outer = central - doubt, central + doubt
        n_leaves, nearer = search_ring(
            columns, boxes, reached, centre, inner, outer, leaves, squares
        )
        count = list_ring(inner, outer, leaves, n_leaves, squares, found)
        if count > 2 * affordable and spread:
            group = smaller_group(group)
            continue
        _copy_counts(all_counts, leaves, n_leaves, counts)
        if inner > 0:
            below = np.nextafter(_squared_limits(inner, outer)[0], -1.0)
            nearer += _rows_within(squares, counts, n_leaves * GROUP, below)
        size = -(-count // GROUP) * GROUP
        for column in range(n_columns):
            for j in range(size):
                near[column, j] = columns[column, np.uintp(found[j])] if j < count else np.inf
        for j in range(count if len(counts) else 0):
            counts[j] = all_counts[np.uintp(found[j])]
        rank, square = k - nearer, central**2
        slope = (outer**2 - max(inner, 0.0) ** 2) * (len(reached) - 1) / (count * reached[-1])
        for i in range(start, stop):
            for column in range(n_columns):
                point[column] = points[column, i]
            for first in range(0, size, GROUP):
                squared_distances(near, first, point, squares, first)
            square = _kth_square(squares, counts, size, rank, square, slope)
            radius[i] = np.sqrt(square)
            if len(share):
                slack = tie_slack(point, radius[i], rounding)
                within, inside = _rows_within(squares, counts, size, (radius[i] + slack) ** 2), 0.0
                if within > rank and radius[i] > slack:
                    inside = _rows_within(squares, counts, size, (radius[i] - slack) ** 2)
                share[i] = (rank - inside) / (within - inside) if inside + nearer else 1.0
        start, group = stop, largest_group(stop)
