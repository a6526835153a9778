"""Points to a lattice and back by B-splines of degree 7, in two or three dimensions.

A lattice is always three-dimensional; for points in a plane its first axis has length one.
`frame` (d + 2, d) stacks a point, its lattice position, and the matrix for offsets from it.
`taps[k]` holds the coefficients of u^k in the eight B-splines over a cell.
"""

import numpy as np

from lissom.compiled.jit import inlined, kernel
from lissom.compiled.lanes import WIDTH, filled, lane, load, store
from lissom.records import Array


@inlined
def _position(points: Array, i: int, frame: Array, axis: int) -> float:
    position = frame[1, axis]
    for column in range(points.shape[1]):
        position += (points[i, column] - frame[0, column]) * frame[column + 2, axis]
    return position


@inlined
def _splines(taps: Array, position: float):  # type: ignore[no-untyped-def]
    u = position - np.floor(position)
    values = load(taps, WIDTH * (WIDTH - 1))
    for power in range(WIDTH - 2, -1, -1):
        values = values * u + load(taps, WIDTH * power)
    return values


@kernel
def exchange(
    points: Array, values: Array, frame: Array, taps: Array, lattice: Array, spreading: bool
) -> None:
    """Spread `values` from the points onto the lattice, or else read the lattice into `values`.

    A point beyond the lattice reads zero. In spreading it keeps its value; the others get zero.
    """
    depth, height, width = lattice.shape
    d = points.shape[1]
    layers = WIDTH if d == 3 else 1
    for i in range(len(points)):
        a = _position(points, i, frame, 0) if d == 3 else 0.0
        b, c = _position(points, i, frame, d - 2), _position(points, i, frame, d - 1)
        weight = values[i]
        if not (0 <= a <= depth - layers and 0 <= b <= height - WIDTH and 0 <= c <= width - WIDTH):
            values[i] = weight if spreading else 0.0
            continue
        across = _splines(taps, a) if d == 3 else filled(1.0)
        down, along = _splines(taps, b), _splines(taps, c)
        total = filled(0.0)
        for layer in range(layers):
            corner = ((int(a) + layer) * height + int(b)) * width + int(c)
            shares = down * lane(across, layer)
            if spreading:
                shares = shares * weight
                for row in range(WIDTH):
                    at = corner + row * width
                    store(lattice, at, load(lattice, at) + along * lane(shares, row))
            else:
                for row in range(WIDTH):
                    total = total + load(lattice, corner + row * width) * lane(shares, row)
        total = total * along
        value = 0.0
        for column in range(WIDTH):
            value += lane(total, column)
        values[i] = value
