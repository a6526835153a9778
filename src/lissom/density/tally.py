"""A sample on a line as rising distinct values with masses; a large one pooled without sorting."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lissom.parallel import map_threads, row_slices
from lissom.records import Array

_FEWEST_TO_POOL = 60_000
_FIRST_CELLS = 1 << 13
_ROWS_PER_TASK = 1 << 20
_PROBE = 2048
_CORE = 8  # interquartile ranges on each side of the median; rows beyond are never pooled


@dataclass(frozen=True, eq=False)
class Tally:
    """Rising `values` whose `mass` adds to one; `size` is Kish's effective number of rows.

    `tied` marks the values that several rows share. Between the ends of `pooled`, pairs of values
    stand for all the rows of cells `width` wide, with their mass and first three moments.
    """

    values: Array
    mass: Array
    tied: Array
    size: float
    width: float = 0.0
    pooled: tuple[float, float] = (math.inf, -math.inf)

    @cached_property
    def cumulative(self) -> Array:
        """The mass before each value, and lastly the total."""
        return np.append(0.0, self.mass.cumsum())

    @cached_property
    def standard_deviation(self) -> float:
        centred = self.values - self.quantile(0.5)
        unit = max(-centred[0], centred[-1])  # keeps the squares of far outliers finite
        if unit == 0:
            return 0.0
        centred /= unit
        centred -= (centred * self.mass).sum()
        variance = (centred * centred * self.mass).sum() * self.size / max(self.size - 1, 1e-9)
        return float(unit * math.sqrt(variance))

    def quantile(self, p: float) -> float:
        """R's type 7, as the mean over a window one row wide, which extends it to weights."""
        start = p * (self.size - 1) / self.size
        stop = start + 1 / self.size
        first, last = np.searchsorted(self.cumulative[1:-1], [start, stop])
        shares = np.diff(np.clip(self.cumulative[first : last + 2], start, stop))
        near = self.values[first : last + 1]
        return float(near[0] + (near - near[0]) @ shares / shares.sum())

    def spread(self, normal_range: float = 1.349) -> float:
        """The standard deviation, or that which the interquartile range implies if it is less."""
        robust = (self.quantile(0.75) - self.quantile(0.25)) / normal_range
        # A quartile on the edge of a tie leaves a range of rounding error, which counts as none.
        gaps = np.diff(np.searchsorted(self.cumulative, [0.25 + 1e-9, 0.75 - 1e-9]))
        real = robust > 0 and (gaps[0] > 0 or robust > 1e-9 * self.standard_deviation)
        return min(robust, self.standard_deviation) if real else self.standard_deviation


def effective_size(n_rows: int, weights: Array | None) -> float:
    if weights is None:
        return float(n_rows)
    shares = weights / weights.max()
    return float(shares.sum() ** 2 / (shares * shares).sum())


class Line:
    """The tallies of one column, each made when first needed. Weights are positive."""

    def __init__(self, x: Array, weights: Array | None) -> None:
        self.x = np.require(x, float, ["C", "W"])
        self.weights = weights
        self.size = effective_size(len(x), weights)
        self._finer: dict[int, Tally] = {}

    @cached_property
    def exact(self) -> Tally:
        values, mass, tied = _distinct(self.x, self.weights)
        return Tally(values, mass / mass.sum(), tied, self.size)

    @cached_property
    def quick(self) -> Tally:
        """Pooled, if the sample is large, in cells fine enough for most bandwidths."""
        if len(self.x) < _FEWEST_TO_POOL:
            return self.exact
        low, high = self._core
        return self._pool((high - low) / _FIRST_CELLS)

    def within(self, width: float) -> Tally:
        """A tally whose cells are no wider than this."""
        if self.quick.width <= width:
            return self.quick
        parts = 3 ** math.ceil(math.log(self.quick.width / width, 3))
        if parts not in self._finer:
            self._finer[parts] = self._pool(self.quick.width / parts)
        return self._finer[parts]

    @cached_property
    def _core(self) -> tuple[float, float]:
        return core_range(self.x)

    def _pool(self, width: float) -> Tally:
        low, high = self._core
        # Cells must be many rows each to be of use, and many rounding errors wide to be exact.
        if width <= max((high - low) * 8 / len(self.x), 1e3 * np.spacing(max(-low, high))):
            return self.exact
        sums, outside = self._cell_sums(low, width, int((high - low) / width) + 2)
        cells = np.flatnonzero(sums[:, 0])
        sums = sums.take(cells, axis=0).T
        places, masses, varied = _two_point_rule(sums)
        inexact = cells[varied if self.weights is not None else varied & (sums[0] > 2)]
        pooled = (math.inf, -math.inf)
        if len(inexact):
            pooled = (low + (inexact[0] - 1) * width, low + (inexact[-1] + 2) * width)
        places = (places + cells) * width + low
        far, far_mass, _ = _distinct(
            self.x[outside], None if self.weights is None else self.weights[outside]
        )
        # A stable sort merges the two rising runs in linear time.
        values, mass, _ = _distinct(
            np.append(places.T, far), np.append(masses.T, far_mass), "stable"
        )
        one_row = 1.0 if self.weights is None else self.weights.max()
        tied = np.zeros(len(values), dtype=bool)
        tied[np.searchsorted(values, places[0, ~varied & (sums[0] > one_row)])] = True
        return Tally(values, mass / mass.sum(), tied, self.size, width, pooled)

    def _cell_sums(self, origin: float, width: float, n_cells: int) -> tuple[Array, Array]:
        from lissom.compiled.density_line import pool_cells

        weights = (
            np.empty(0) if self.weights is None else np.require(self.weights, float, ["C", "W"])
        )

        def pool(rows: slice) -> tuple[Array, Array]:
            sums, outside = np.zeros((n_cells + 1, 4)), np.empty(rows.stop - rows.start, np.int32)
            found = pool_cells(self.x[rows], weights[rows], origin, 1 / width, sums, outside)
            return sums[:-1], rows.start + outside[:found].astype(np.intp)

        parts = map_threads(pool, row_slices(len(self.x), max(_ROWS_PER_TASK, 8 * n_cells)))
        sums, outside = zip(*parts, strict=True)
        return sum(sums[1:], sums[0]), np.concatenate(outside)


def _two_point_rule(sums: Array) -> tuple[Array, Array, Array]:
    """Gauss quadrature from sums of powers 0 to 3: two places and their masses, each (2, cells),
    and whether they differ."""
    mean, second, third = sums[1:] / sums[0]
    variance = second - mean * mean
    varied = variance > 1e-10
    variance = np.where(varied, variance, 1.0)
    lean = (
        np.clip((third - mean * (3 * variance + mean * mean)) / (2 * variance), -0.5, 0.5) * varied
    )
    reach = np.sqrt(lean * lean + variance)
    upper = np.clip(0.5 - 0.5 * lean / reach, 1e-12, 1 - 1e-12)
    places = np.array([lean - reach, lean + reach]) * varied + mean
    return places, np.array([1 - upper, upper]) * sums[0], varied


def probe(x: Array) -> Array:
    """A few rows from all over `x`, at steps that no period in the rows' order matches."""
    if len(x) <= _PROBE:
        return x
    return x[(np.arange(_PROBE) * 0.6180339887498949 % 1 * len(x)).astype(np.intp)]


def core_range(x: Array) -> tuple[float, float]:
    """An interval with most of the values and no far outlier, judged from a few of them."""
    few = np.sort(probe(x))
    lower, middle, upper = few[np.arange(1, 4) * len(few) // 4]
    reach = _CORE * (upper - lower)
    margin = (upper - lower) / 4
    return float(max(few[0] - margin, middle - reach)), float(min(few[-1] + margin, middle + reach))


def _distinct(x: Array, weights: Array | None, kind: Any = "quicksort") -> tuple[Array, ...]:
    """The rising distinct values, their total weights, and which of them are repeated."""
    if weights is None:
        x = np.sort(x)
    else:
        order = np.argsort(x, kind=kind)
        x, weights = x[order], weights[order]
    changes = x[1:] != x[:-1]
    if changes.all():
        return x, np.ones(len(x)) if weights is None else weights, np.zeros(len(x), dtype=bool)
    starts = np.append(0, np.flatnonzero(changes) + 1)
    counts = np.diff(starts, append=len(x))
    mass = counts.astype(float) if weights is None else np.add.reduceat(weights, starts)
    return x[starts], mass, counts > 1
