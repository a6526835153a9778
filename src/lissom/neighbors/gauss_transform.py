"""Sums of Gaussians on a line at any points in O(n + m) (Greengard and Strain 1991)."""

import math

import numpy as np

from lissom.parallel import map_threads, row_slices, thread_count
from lissom.records import Array

REACH = 9.0  # bandwidths; a row further off adds under 3e-18 of its weight and is left out
_POINTS_PER_TASK = (1 << 16, 1 << 22)
_CELLS_PER_TASK = 1 << 15


def cell_starts(x: Array, origin: float, width: float) -> Array:
    """Where each run of sorted `x` that shares a cell floor((x - origin) / width) starts."""
    first, last = np.floor((x[0] - origin) / width), np.floor((x[-1] - origin) / width)
    if last - first < len(x) / 16:  # searching for the edges then beats reading every row
        starts = np.zeros(int(last - first) + 2, np.intp)
        starts[1:-1] = x.searchsorted(origin + np.arange(first + 1, last + 1) * width)
        starts[-1] = len(x)
        return starts[:-1][starts[1:] > starts[:-1]]
    cells = x - origin
    np.floor(np.divide(cells, width, out=cells), out=cells)
    changes = np.ones(len(x), dtype=bool)
    np.not_equal(cells[1:], cells[:-1], out=changes[1:])
    return changes.nonzero()[0]


class GaussTransform:
    """t -> sum over i of weights[i] g((t - x[i]) / bandwidth), where g(z) = exp(-z^2 / 2).

    `x` (n,) is sorted; `weights` is None, (n,) or (n, columns), of any sign. Each row's term is
    right to 1e-11 of its weight, and to 2e-6 of itself up to seven bandwidths away. Only the
    occupied cells are kept, so outliers cost nothing.
    """

    def __init__(self, x: Array, weights: Array | None, bandwidth: float) -> None:
        from lissom.compiled.gauss_series import TERMS, WIDTH, cell_moments

        # Dividing by a power of two is exact, so cells are right however large x is.
        self._width = 2.0 ** math.floor(math.log2(bandwidth / 2))
        self._step = self._width / bandwidth
        self._shape = () if weights is None else weights.shape[1:]
        x = np.require(x, float, ["C", "W"])
        by_column = np.empty((1, 0)) if weights is None else weights.reshape(len(x), -1).T
        by_column = np.require(by_column, float, ["C", "W"])
        starts = np.append(cell_starts(x, 0.0, self._width), len(x))
        self._cells = np.floor(x[starts[:-1]] / self._width)
        self._moments = np.zeros((len(self._cells), len(by_column), TERMS))

        def fill(part: slice) -> None:
            edges = starts[part.start : part.stop + 1]
            cell_moments(x, by_column, 1 / self._width, edges, self._moments[part])

        map_threads(fill, row_slices(len(self._cells), _CELLS_PER_TASK))
        # g(z + v - u) is the sum over q and k of g^(q + k)(z) v^q (-u)^k / (q! k!).
        power = np.arange(2.0 * WIDTH)
        self._factors = self._step**power / np.maximum(power, 1).cumprod()
        self._moments *= (self._factors * (-1) ** power)[:TERMS]

    def at(self, points: Array, derivative: int = 0) -> Array:
        """The sums at finite `points` (m,), as (m,) or (m, columns). `derivative` puts that
        derivative of g in its place; -1 is the integral of g from minus infinity."""
        from lissom.compiled.gauss_series import TERMS, fill_slopes, series_sums

        points = np.require(points, float, ["C", "W"])
        slopes = np.empty((2 * math.ceil(REACH / self._step) + 3, len(self._factors) + TERMS))
        fill_slopes(self._step, derivative, slopes)
        passed = np.zeros((len(self._cells) + 1, self._moments.shape[1]))
        if derivative < 0:
            passed[1:] = math.sqrt(2 * math.pi) * self._moments[:, :, 0].cumsum(axis=0)
        tables = (self._cells, self._moments, slopes, self._factors, passed)
        out = np.empty((len(points), self._moments.shape[1]))
        # Each task makes the series anew, and its size changes no result.
        least, most = _POINTS_PER_TASK
        size = least if len(points) <= least else min(len(points) // thread_count() + 1, most)
        map_threads(
            lambda part: series_sums(points[part], 1 / self._width, *tables, out[part]),
            row_slices(len(points), size),
        )
        return out.reshape(len(points), *self._shape)
