"""Sums of Gaussians on a line at any points in O(n + m) (Greengard and Strain 1991)."""

import math

import numpy as np

from lissom.data.ordered import firsts
from lissom.neighbors.neighborhood import GAUSSIAN_REACH
from lissom.parallel import map_threads, row_slices, thread_count
from lissom.records import Array

_POINTS_PER_TASK = (1 << 16, 1 << 22)
_CELLS_PER_TASK = 1 << 15
_FEWEST_ON_GRID = 128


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
    return firsts(cells).nonzero()[0]


def is_fine_grid(points: Array, x: Array, bandwidth: float) -> bool:
    """Whether the points are evenly spaced, and so near that `sums_on_grid` keeps its digits."""
    if len(points) < _FEWEST_ON_GRID:
        return False
    first, slack = points.item(0), 1e-12 * bandwidth
    step = (points.item(-1) - first) / (len(points) - 1)
    if not abs(points.item(1) - first - step) < slack:
        return False
    ends = first, points.item(-1), float(x.min()), float(x.max())
    extent = (max(ends) - min(ends)) / bandwidth
    if not (extent < 1e3 and abs(step) / bandwidth * len(points) ** 0.5 * extent < 400):
        return False
    return bool(np.abs(points - first - step * np.arange(len(points))).max() < slack)


def sums_on_grid(x: Array, weights: Array, bandwidth: float, points: Array) -> Array:
    """`GaussTransform`'s sums on a fine grid, by one matrix product. Those under 1e-80 are rough.

    With each point as a + b on a coarse and a fine grid, g(a + b - z) is g(a - z) exp(bz) times a
    factor that is free of z. That takes 2√m exponentials a row, not m.
    """
    first, count = points.item(0), math.isqrt(len(points))
    step = (points.item(-1) - first) / (len(points) - 1) / bandwidth
    a = np.arange(count // 2, len(points) + count // 2, count)[:, None] * step
    b, z = np.arange(-(count // 2), count - count // 2) * step, (x - first) / bandwidth
    exponents = -0.5 * np.square(a - z)
    coarse = np.exp(exponents.clip(-450.0, 0.0, out=exponents), out=exponents)
    sums = coarse @ (np.exp(b[:, None] * z) * weights).T
    return (sums * np.exp((a + b / 2) * -b)).ravel()[: len(points)]


class GaussTransform:
    """t -> sum over i of weights[i] g((t - x[i]) / bandwidth), where g(z) = exp(-z^2 / 2).

    `x` (n,) is sorted; `weights` (n,) may have any sign. Each row's term is
    right to 1e-11 of its weight, and to 2e-6 of itself up to seven bandwidths away. Only the
    occupied cells are kept, so outliers cost nothing.
    """

    def __init__(self, x: Array, weights: Array, bandwidth: float) -> None:
        from lissom.compiled.gauss_series import TERMS, WIDTH, cell_moments

        # Dividing by a power of two is exact, so cells are right however large x is.
        self._width = 2.0 ** math.floor(math.log2(bandwidth / 2))
        self._step = self._width / bandwidth
        x, weights = (np.require(each, float, ["C", "W"]) for each in (x, weights))
        starts = np.append(cell_starts(x, 0.0, self._width), len(x))
        self._cells = np.floor(x[starts[:-1]] / self._width)
        self._moments = np.empty((len(self._cells), TERMS))
        # g(z + v - u) is the sum over q and k of g^(q + k)(z) v^q (-u)^k / (q! k!).
        power = np.arange(2.0 * WIDTH)
        self._factors = self._step**power / np.maximum(power, 1).cumprod()
        signed = self._factors * (-1) ** power

        def fill(part: slice) -> None:
            edges = starts[part.start : part.stop + 1]
            cell_moments(x, weights, 1 / self._width, edges, signed, self._moments[part])

        map_threads(fill, row_slices(len(self._cells), _CELLS_PER_TASK))

    def at(self, points: Array, cumulative: bool = False) -> Array:
        """The sums at finite `points` (m,); if `cumulative`, those of the integral of g."""
        from lissom.compiled.gauss_series import TERMS, fill_slopes, series_sums

        points = np.require(points, float, ["C", "W"])
        slopes = np.empty(
            (2 * math.ceil(GAUSSIAN_REACH / self._step) + 3, len(self._factors) + TERMS)
        )
        fill_slopes(self._step, -int(cumulative), slopes)
        passed = np.zeros(len(self._cells) + 1)
        if cumulative:
            passed[1:] = math.sqrt(2 * math.pi) * self._moments[:, 0].cumsum()
        tables = (self._cells, self._moments, slopes, self._factors, passed)
        out = np.empty(len(points))
        # Each task makes the series anew, and its size changes no result.
        least, most = _POINTS_PER_TASK
        size = least if len(points) <= least else min(len(points) // thread_count() + 1, most)
        map_threads(
            lambda part: series_sums(points[part], 1 / self._width, *tables, out[part]),
            row_slices(len(points), size),
        )
        return out
