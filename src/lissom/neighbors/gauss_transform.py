"""Sums of Gaussians on a line at any points in O(n + m) (Greengard and Strain 1991)."""

import math

import numpy as np

from lissom.parallel import map_threads, row_slices
from lissom.records import Array

REACH = 9.0  # bandwidths; a row further off adds under 3e-18 of its weight and is left out
_POINTS_PER_TASK = 1 << 17
_CELLS_PER_TASK = 1 << 15


def cell_starts(x: Array, origin: float, width: float) -> Array:
    """Where each run of sorted `x` that shares a cell floor((x - origin) / width) starts."""
    first, last = np.floor((x[[0, -1]] - origin) / width)
    if last - first < len(x) / 16:  # searching for the edges then beats reading every row
        starts = np.searchsorted(x, origin + np.arange(first + 1, last + 1) * width)
        return np.unique(np.append(0, starts[starts < len(x)]))
    cells = np.floor((x - origin) / width)
    return np.append(0, np.flatnonzero(cells[1:] != cells[:-1]) + 1)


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
        self._slopes: dict[int, Array] = {}

    def at(self, points: Array, derivative: int = 0) -> Array:
        """The sums at finite `points` (m,), as (m,) or (m, columns). `derivative` puts that
        derivative of g in its place; -1 is the integral of g from minus infinity."""
        from lissom.compiled.gauss_series import series_sums

        points = np.require(points, float, ["C", "W"])
        if derivative not in self._slopes:
            self._slopes[derivative] = self._derivatives(derivative)
        passed = np.zeros((len(self._cells) + 1, self._moments.shape[1]))
        if derivative < 0:
            passed[1:] = math.sqrt(2 * math.pi) * self._moments[:, :, 0].cumsum(axis=0)
        tables = (self._cells, self._moments, self._slopes[derivative], self._factors, passed)
        out = np.empty((len(points), self._moments.shape[1]))
        map_threads(
            lambda part: series_sums(points[part], 1 / self._width, *tables, out[part]),
            row_slices(len(points), _POINTS_PER_TASK),
        )
        return out.reshape(len(points), *self._shape)

    def _derivatives(self, lowest: int) -> Array:
        """g's derivatives from that order up, at the distance of each cell in reach."""
        from scipy.special import ndtr

        lags = math.ceil(REACH / self._step) + 1
        z = self._step * np.arange(lags, -lags - 1, -1)
        slopes = [math.sqrt(2 * math.pi) * ndtr(z), np.exp(-z * z / 2)]
        for order in range(len(self._factors) + self._moments.shape[2] + lowest):
            slopes.append(-z * slopes[-1] - order * slopes[-2])  # Hermite's recurrence
        return np.array(slopes[lowest + 1 :]).T.copy()
