"""Nearly exact local fits over wide neighbourhoods, from rows summed onto a lattice.

Over a tenth of its radius a kernel is close to a cubic, so moving each row's loads to the lattice
nodes around it, with the weights of cubic interpolation, barely changes any weighted sum.
"""

import dataclasses
import itertools
from functools import cached_property

import numpy as np

from lissom.local.problem import Problem
from lissom.local.routes import fit_exactly, unanswered
from lissom.local.space import fit_in_space, kth_radii
from lissom.neighbors.sites import Sites, spatial_order
from lissom.parallel import map_threads, row_slices
from lissom.records import Array

_GAUSSIAN_RADIUS = 2.5  # standard deviations that look as wide as a compact kernel's radius
_TRIMS = np.array([0.0, 0.001, 0.003, 0.01, 0.03, 0.1])
_COUNT_SLACKS = (5e-4, 1e-4, 0.0)
_MOST_COUNTS = 10
_LARGEST = 1e18  # its square is still a single-precision number


class Lattice:
    """A problem's coarse twin. Rows far out stay as they are.

    Radii are found in the roughest way that moves no fit at `probes` by more than `negligible`.
    """

    def __init__(
        self, problem: Problem, steps_per_radius: int, probes: Array, negligible: float
    ) -> None:
        self._problem, rule, sites = problem, problem.neighborhood, problem.sites
        self._rows = sites.columns
        if sites.has_ties:
            self._rows = sites.columns.take(sites.of_ranked_rows, axis=1)
        # A few hundred rows a neighbourhood give a first guess of its radius.
        self._stride = max(min(rule.k // 200, sites.n_rows // 500), 1) if rule.k else 1
        self._sample = np.ascontiguousarray(self._rows[:, :: self._stride])
        self._origin = np.median(self._sample, axis=1)
        least = float(self._guess_radii(sites.x[:: len(sites) // 128 + 1]).min())
        self._unit = least or 1.0
        step = least * (_GAUSSIAN_RADIUS if rule.is_unbounded else 1) / steps_per_radius
        self._coarse = _summed(problem, step) if step > 0 else problem
        self._slack: float | None = None
        exact = self.fit(probes)[: problem.n_responses]
        for share in _COUNT_SLACKS if rule.k and rule.k < sites.n_rows else ():
            self._slack = share * rule.k
            if np.abs(self.fit(probes)[: problem.n_responses] - exact).max() <= negligible:
                return
        self._slack = None

    def fit(self, points: Array, variance: bool = False) -> Array:
        """The problem's table at points among the data."""
        problem = dataclasses.replace(self._problem, variance=variance)
        coarse = dataclasses.replace(self._coarse, variance=variance)
        table = np.empty((problem.n_outputs, len(points)))

        def fill(rows: slice) -> None:
            table[:, rows] = fit_in_space(coarse, points[rows], self._radii(points[rows]))

        n_tasks = 1 if len(points) < 100 else 2 + 2 * (len(points) // 1024)
        map_threads(fill, row_slices(len(points), len(points) // n_tasks + 1))
        doubtful = unanswered(problem, table)
        table[:, doubtful] = fit_exactly(problem, points[doubtful])
        return table

    def _guess_radii(self, points: Array) -> Array:
        rule = self._problem.neighborhood
        if not rule.k:
            return self._exact_radii(points)
        rank = min(round(rule.k / self._stride), self._sample.shape[1])
        return kth_radii(self._sample, None, points, rank)

    def _single(self, columns: Array) -> Array:
        """Places in single precision, about an origin and in a unit that suit it."""
        places = (columns - self._origin[:, None]) / self._unit
        return np.clip(places, -_LARGEST, _LARGEST).astype(np.float32, order="C")

    @cached_property
    def _tiles(self) -> tuple[Array, Array, Array]:
        from lissom.compiled.local_space import TILE

        rows = self._single(self._rows)
        starts = np.arange(0, rows.shape[1], TILE)
        lows, highs = (
            end.reduceat(rows, starts, axis=1).T.copy() for end in (np.minimum, np.maximum)
        )
        return rows, lows, highs

    def _count(self, points: Array, radius: Array) -> Array:
        from lissom.compiled.local_space import count_within

        squares = np.square(np.minimum(radius / self._unit, _LARGEST), dtype=np.float32)
        counts = np.zeros(len(points))
        count_within(*self._tiles, self._single(points.T), squares, counts)
        return counts

    def _exact_radii(self, points: Array) -> Array:
        rule = self._problem.neighborhood
        if not rule.k:
            return np.full(len(points), rule.radius)
        return rule.stretch * kth_radii(self._rows, None, points, rule.k)

    def _radii(self, points: Array) -> Array:
        """By the secant method on counts of all rows, until within `_slack` rows of k."""
        if self._slack is None:
            return self._exact_radii(points)
        rule, radius = self._problem.neighborhood, self._guess_radii(points)
        pending = np.arange(len(points))
        slope, last = points.shape[1] * rule.k / np.maximum(radius, 1e-9 * self._unit), None
        for _ in range(_MOST_COUNTS):
            tried = radius[pending]
            excess = self._count(points[pending], tried) - rule.k
            if last is not None:
                secant = (excess - last[1]) / np.where(tried == last[0], np.inf, tried - last[0])
                slope = np.where(secant > 0, secant, slope)
            is_open = np.abs(excess) > self._slack
            radius[pending] = np.clip(tried - excess / slope, tried / 2, tried * 2)
            pending, slope, last = (
                pending[is_open],
                slope[is_open],
                (tried[is_open], excess[is_open]),
            )
            if not len(pending):
                break
        else:
            radius[pending] = self._exact_radii(points[pending])
        return radius


def _summed(problem: Problem, step: float) -> Problem:
    """The problem on a lattice, or as it is if that would not leave fewer sites."""
    from lissom.compiled.local_space import spread_on_lattice

    x, loads = problem.sites.columns, problem.loads
    # Leaving a share of the rows at each end of each column as they are can spare many nodes.
    ends = np.quantile(x[:, :: x.shape[1] // 4000 + 1], [_TRIMS, 1 - _TRIMS], axis=1)
    n_nodes = (np.floor((ends[1] - ends[0]) / step) + 5).prod(axis=1)
    best = (n_nodes + 2 * _TRIMS * x.size).argmin()
    if n_nodes[best] > 2 * x.shape[1]:
        return problem
    low, high = ends[0, best] - step, ends[1, best] + step
    sizes = np.floor((high - low) / step) + 5
    shape, origin = sizes.astype(int), (low - 1.5 * step)[:, None]
    is_far = ((x < low[:, None]) | (x > high[:, None])).any(axis=0)
    far_x, far_loads = x.compress(is_far, axis=1), loads.compress(is_far, axis=1)
    if is_far.any():
        x, loads = x.compress(~is_far, axis=1), loads.compress(~is_far, axis=1)
    strides = np.cumprod([1, *shape[:-1]])
    offsets = np.array(list(itertools.product(range(4), repeat=len(x)))) @ strides[::-1]
    lattice = np.zeros((len(loads), shape.prod()))
    spread_on_lattice((x - origin) / step, loads, strides, offsets, lattice)
    used = np.flatnonzero(lattice[0])
    nodes = origin + step * np.array(np.unravel_index(used, shape, order="F"))
    size = len(used) + far_x.shape[1]
    if size > len(problem.sites) / 2:
        return problem
    places, loads = np.hstack([nodes, far_x]).T, np.hstack([lattice[:, used], far_loads])
    order = spatial_order(places)
    return dataclasses.replace(
        problem, sites=Sites.distinct(places[order]), loads=loads.take(order, axis=1)
    )
