"""A sample on a line as rising distinct values with masses; a large one pooled without sorting."""

import math
import operator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from lissom.parallel import map_threads, row_slices
from lissom.records import Array

_FEWEST_TO_POOL = 60_000
_FIRST_CELLS = 1 << 13
_ROWS_PER_TASK = 1 << 20
_ROWS_PER_CELL = 5  # a cell costs about as much as this many rows left unpooled
_PEAK_ROWS = 32  # of the probe
_PROBE = 2048
_NOWHERE = (math.inf, -math.inf)
_CORE = 8  # interquartile ranges on each side of the median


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
    pooled: tuple[float, float] = _NOWHERE

    @cached_property
    def cumulative(self) -> Array:
        """The mass before each value, and lastly the total."""
        totals = np.zeros(len(self.mass) + 1)
        self.mass.cumsum(out=totals[1:])
        return totals

    @cached_property
    def middle(self) -> float:
        return self.quantile(0.5)

    @cached_property
    def standard_deviation(self) -> float:
        centred = self.values - self.values[self.cumulative[1:-1].searchsorted(0.5)]
        unit = max(-centred.item(0), centred.item(-1))  # keeps the squares of far outliers finite
        if unit == 0:
            return 0.0
        centred /= unit
        centred -= np.einsum("i,i", centred, self.mass)
        variance = np.einsum("i,i", np.square(centred, out=centred), self.mass)
        variance *= self.size / max(self.size - 1, 1e-9)
        return float(unit * math.sqrt(variance))

    def quantile(self, p: float) -> float:
        """R's type 7, as the mean over a window one row wide, which extends it to weights."""
        start = p * (self.size - 1) / self.size
        stop = start + 1 / self.size
        inner = self.cumulative[1:-1]
        first, last = inner.searchsorted(start), inner.searchsorted(stop)
        near = self.values[first : last + 1]
        # Each gap counts by the share of the window that lies beyond it.
        beyond = float((near[1:] - near[:-1]).dot(stop - inner[first:last]))
        return near.item(0) + beyond / (stop - start)

    def spread(self, normal_range: float = 1.349) -> float:
        """The standard deviation, or that which the interquartile range implies if it is less."""
        robust = (self.quantile(0.75) - self.quantile(0.25)) / normal_range
        # A quartile on the edge of a tie leaves a range of rounding error, which counts as none.
        deviation, rank = self.standard_deviation, self.cumulative.searchsorted
        real = robust > 1e-9 * deviation or (robust > 0 and rank(0.75 - 1e-9) > rank(0.25 + 1e-9))
        return min(robust, deviation) if real else deviation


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
        return Tally(values, _shares(mass), tied, self.size)

    @cached_property
    def quick(self) -> Tally:
        """Pooled, if the sample is large, in cells fine enough for most bandwidths."""
        if len(self.x) < _FEWEST_TO_POOL:
            return self.exact
        return self._pool(_first_width(self._few, self.size))

    def within(self, width: float) -> Tally:
        """A tally whose cells are no wider than this."""
        if self.quick.width <= width:
            return self.quick
        parts = 3 ** math.ceil(math.log(self.quick.width / width, 3))
        if parts not in self._finer:
            self._finer[parts] = self._pool(self.quick.width / parts)
        return self._finer[parts]

    @cached_property
    def _few(self) -> Array:
        return np.sort(probe(self.x))

    def _pool(self, width: float) -> Tally:
        low, high, share = crowded_range(self._few, width * len(self.x) / _ROWS_PER_CELL)
        # Cells must take in most rows to be of use, and be many rounding errors wide to be exact.
        if share < 0.5 or width <= 1e3 * np.spacing(max(-low, high)):
            return self.exact
        from lissom.compiled.density_line import two_point_rules

        low -= width / 2
        sums, outside = self._cell_sums(low, width, int((high - low) / width) + 2)
        weighted = self.weights is not None
        far = _distinct(self.x[outside], None if self.weights is None else self.weights[outside])
        below = far[0].searchsorted((low + high) / 2)
        whole = [np.empty(len(part) + 2 * len(sums), part.dtype) for part in far]
        one_row = 1.0 if self.weights is None else float(self.weights.max())
        count, first, last = two_point_rules(
            sums, low, width, weighted, one_row, *(part[below:] for part in whole)
        )
        size = count + len(far[0])
        for part, own in zip(whole, far, strict=True):
            part[:below], part[below + count : size] = own[:below], own[below:]
        values, mass, tied = (part[:size] for part in whole)
        pooled = (low + (first - 1) * width, low + (last + 2) * width) if last >= 0 else _NOWHERE
        return Tally(values, _shares(mass), tied, self.size, width, pooled)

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
        return reduce(operator.iadd, sums), np.concatenate(outside)


def probe(x: Array) -> Array:
    """A few rows from all over `x`, at steps that no period in the rows' order matches."""
    if len(x) <= _PROBE:
        return x
    return x[(np.arange(_PROBE) * 0.6180339887498949 % 1 * len(x)).astype(np.intp)]


def _first_width(few: Array, size: float) -> float:
    """A small part of the bulk's range; less where a sharp peak will narrow the bandwidth."""
    lower, middle, upper = few[np.arange(1, 4) * len(few) // 4]
    reach, margin = _CORE * (upper - lower), (upper - lower) / 4
    bulk = min(few[-1] + margin, middle + reach) - max(few[0] - margin, middle - reach)
    distinct = few[1:][few[1:] > few[:-1]]
    peak = (distinct[_PEAK_ROWS:] - distinct[:-_PEAK_ROWS]).min(initial=np.inf)
    return float(min(bulk / _FIRST_CELLS, 0.5 * peak * size**-0.2))


def crowded_range(few: Array, break_even: float) -> tuple[float, float, float]:
    """The interval that best repays a cost by length, and the share of the sorted `few` in it.

    A length of `break_even` costs as much as holding them all gains.
    """
    with np.errstate(all="ignore"):
        lengths = np.fmin(np.diff(few) / break_even, 1.0)
    gains = np.append(0.0, (1 / len(few) - lengths).cumsum())
    last = int((gains - np.minimum.accumulate(gains)).argmax())
    first = int(gains[: last + 1].argmin())
    return float(few[first]), float(few[last]), (last - first + 1) / len(few)


def _shares(mass: Array) -> Array:
    return np.divide(mass, mass.sum(), out=mass)


def _distinct(x: Array, weights: Array | None) -> tuple[Array, ...]:
    """The rising distinct values, their total weights, and which of them are repeated."""
    if weights is None:
        x = np.sort(x)
    else:
        order = np.argsort(x)
        x, weights = x[order], weights[order]
    changes = x[1:] != x[:-1]
    if np.count_nonzero(changes) == len(changes):
        return x, np.ones(len(x)) if weights is None else weights, np.zeros(len(x), dtype=bool)
    edges = np.concatenate([[True], changes, [True]]).nonzero()[0]
    starts, counts = edges[:-1], edges[1:] - edges[:-1]
    mass = counts.astype(float) if weights is None else np.add.reduceat(weights, starts)
    return x[starts], mass, counts > 1
