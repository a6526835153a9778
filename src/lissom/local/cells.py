"""A local fit in several covariates on large data, interpolated between fits at chosen points.

Space is halved into boxes. In each, the fit is a tensor Chebyshev polynomial through local fits,
and is held against further ones. A box that fails is halved again, and one with too few rows to
repay that is fitted point by point. Those local fits come from a lattice where that saves work and
the result then agrees with exact fits; otherwise they are exact themselves.
"""

import dataclasses
import itertools
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from lissom.linalg.diagonalise import kronecker
from lissom.local.coarse import CoarseFit, Radii
from lissom.local.problem import LocalProblem
from lissom.local.routes import fit_exactly, typical_neighbors
from lissom.neighbors.neighborhood import ROUNDING
from lissom.parallel import map_threads, row_slices, serial_blas
from lissom.records import Array

# The promise is 1e-3 of the fitted range everywhere; the checks see only some of the errors.
_TOLERANCE = 3e-4
_INFLUENCE_TOLERANCE = 0.02
_NODES = {2: 9, 3: 7, 4: 6}
_CHECKS = {2: 40, 3: 80, 4: 160}
_EXACT_CHECKS = 40
_STEPS_PER_RADIUS = (10, 17, 30, 50)
_AFFORDABLE_PAIRS = 2e8
_LEAST_NEIGHBORS = 1_000
_ROWS_PER_TASK = 1 << 15
_THIN = 0.5  # of the volume; two covariates then have a correlation over 0.87


def is_worth_interpolating(problem: LocalProblem) -> bool:
    kernel = problem.neighborhood.kernel
    if problem.n_columns not in _NODES or kernel is None or kernel.name == "uniform":
        return False
    neighbors = typical_neighbors(problem)
    is_costly = neighbors * len(problem.sites) > _AFFORDABLE_PAIRS
    return neighbors >= _LEAST_NEIGHBORS and is_costly


@cache
def _layout(n_columns: int) -> tuple[Array, Array, Array]:
    """In the box [-1, 1]^d: the nodes, the points to check, and the map from values to series."""
    line = chebyshev.chebpts2(_NODES[n_columns])
    nodes = np.stack(np.meshgrid(*[line] * n_columns, indexing="ij"), axis=-1)
    # Multiples of irrational numbers spread evenly; the cosine crowds them as the nodes crowd.
    steps = np.sqrt([2, 3, 5, 7][:n_columns])
    checks = np.cos(np.pi * (np.arange(1, _CHECKS[n_columns] + 1)[:, None] * steps % 1))
    inverse = np.linalg.inv(chebyshev.chebvander(line, len(line) - 1))
    return nodes.reshape(-1, n_columns), checks, inverse


def _series(problem: LocalProblem, table: Array) -> Array:
    """Chebyshev coefficients (boxes, outputs, p, ..., p) from the table at each box's nodes.

    They are of the logarithm for influence and variance.
    """
    inverse = _layout(problem.n_columns)[2]
    series = _logged(problem, table).reshape(len(table), -1, *[len(inverse)] * problem.n_columns)
    series = series.swapaxes(0, 1)
    for _ in range(problem.n_columns):
        series = np.tensordot(series, inverse, axes=(2, 1))
    return series


def _logged(problem: LocalProblem, table: Array) -> Array:
    positive = np.maximum(table[problem.n_responses :], np.finfo(float).tiny)
    return np.concatenate([table[: problem.n_responses], np.log(positive)])


@dataclass(eq=False)
class _Box:
    """It has `halves` that meet in the middle of `column`, or a `series`, or neither."""

    low: Array
    high: Array
    series: Array | None = None
    column: int = 0
    halves: list["_Box"] = field(default_factory=list)

    @cached_property
    def middle(self) -> Array:
        return (self.low + self.high) / 2

    def place(self, points: Array) -> Array:
        return self.middle + points * (self.high - self.low) / 2

    def interpolate(self, series: Array, points: Array, rows: Array, table: Array) -> None:
        """Fill those rows of a table with a series' values."""
        from lissom.compiled.local_space import chebyshev_values

        flat = series.reshape(len(series), -1)
        chebyshev_values(flat, series.shape[1], self.low, self.high, points, rows, table)

    @property
    def has_room(self) -> bool:
        """Whether the nodes would differ by more than rounding."""
        return bool((self.high - self.low > 1e-11 * np.abs(self.middle)).all())

    def halve(self, x: Array, rows: Array, columns: list[int]) -> list[tuple["_Box", Array]]:
        """Halve along each of `columns` in turn. Returns the new boxes with their rows of `x`."""
        if not columns:
            return [(self, rows)]
        column = self.column = columns[0]
        top, bottom = self.high.copy(), self.low.copy()
        top[column] = bottom[column] = self.middle[column]
        self.halves = [_Box(self.low, top), _Box(bottom, self.high)]
        halves = self.share_out(x, rows)
        return [part for box, own in halves for part in box.halve(x, own, columns[1:])]

    def share_out(self, columns: Array, rows: Array) -> list[tuple["_Box", Array]]:
        is_lower = columns[self.column].take(rows) <= self.middle[self.column]
        return list(
            zip(self.halves, (rows.compress(is_lower), rows.compress(~is_lower)), strict=True)
        )


class Interpolant:
    """The interpolated answer to a problem that asks for no derivative."""

    def __init__(self, problem: LocalProblem) -> None:
        self._given, self._axes = problem, _principal_axes(problem.sites.x)
        sites = problem.sites
        if self._axes is not None:
            sites = dataclasses.replace(sites, x=self._turned(sites.x))
        problem = self._problem = dataclasses.replace(problem, sites=sites)
        # Errors are largest at the outermost sites.
        directions = np.array(list(itertools.product((-1.0, 1.0), repeat=problem.n_columns)))
        with serial_blas():
            outermost = (directions @ sites.columns).argmax(axis=1)
            chosen = np.union1d(_some(np.arange(len(sites)), _EXACT_CHECKS), outermost)
            probes, given = sites.x[chosen], self._given.sites.x[chosen]
            exact = fit_exactly(problem, probes)
            self._at_rows = exact[: problem.n_responses]
            self._coarse: CoarseFit | None
            radii, typical = Radii(problem), float(np.median(exact[problem.n_responses]))
            for steps in _STEPS_PER_RADIUS:
                self._coarse = CoarseFit(problem, radii, steps, typical, self._tolerance()[0])
                if self._excess(_logged(problem, exact), self._coarse.fit(probes)).max() <= 1:
                    self._refine()
                    if self._excess(_logged(problem, exact), self.fit(given)).max() <= 2:
                        return
            self._coarse = None
            self._refine()

    def _turned(self, points: Array) -> Array:
        """The points in the boxes' coordinates. A rotation changes no fit."""
        return points if self._axes is None else (points - self._given.sites.x[0]) @ self._axes

    def _tolerance(self) -> Array:
        """Each output's tolerance. The range of the fits at rows is at most the true one."""
        seen = self._at_rows
        size = max(_TOLERANCE * np.ptp(seen), 1e-11 * np.abs(seen).max(), 1e-300)
        return np.array([size] * len(seen) + [_INFLUENCE_TOLERANCE])

    @property
    def interpolates(self) -> bool:
        return bool(self._leaves or self._coarse)

    def _fit_each(self, points: Array, variance: bool = False) -> Array:
        if self._coarse:
            return self._coarse.fit(points, variance)
        return fit_exactly(dataclasses.replace(self._problem, variance=variance), points)

    def _series_of(self, boxes: list[_Box], variance: bool = False) -> Array:
        nodes = _layout(self._problem.n_columns)[0]
        points = np.vstack([box.place(nodes) for box in boxes])
        return _series(self._problem, self._fit_each(points, variance))

    def _refine(self) -> None:
        problem, sites = self._problem, self._problem.sites
        nodes = _layout(problem.n_columns)[0]
        self._root = _Box(sites.columns.min(axis=1), sites.columns.max(axis=1))
        self._leaves: list[_Box] = []
        pending, most_sites = [(self._root, np.arange(len(sites)))], typical_neighbors(problem)
        while pending:
            ready, smooth = [], []
            while pending:
                box, rows = pending.pop()
                if len(rows) > most_sites and box.has_room:
                    pending += box.halve(sites.columns, rows, [int((box.high - box.low).argmax())])
                elif len(rows) > 3 * len(nodes) and box.has_room:
                    ready.append((box, rows))
            if not ready:
                break
            each = self._series_of([box for box, _ in ready])
            for (box, rows), series, tails in zip(
                ready, each, _tails(each, self._tolerance()), strict=True
            ):
                if tails.max() <= 1:
                    smooth.append((box, rows, series, [int(tails.argmax())]))
                else:
                    pending += box.halve(sites.columns, rows, np.flatnonzero(tails > 1).tolist())
            if not smooth:
                continue
            passed = self._check([trial[:3] for trial in smooth])
            for (box, rows, series, roughest), is_good in zip(smooth, passed, strict=True):
                if is_good:
                    box.series = series
                    self._leaves.append(box)
                else:
                    pending += box.halve(sites.columns, rows, roughest)

    def _check(self, trials: list[tuple[_Box, Array, Array]]) -> Array:
        """Whether each series holds across its box and at its rows, which may crowd in a corner."""
        problem, checks = self._problem, _layout(self._problem.n_columns)[1]
        groups = [
            np.vstack([box.place(checks), problem.sites.x[_some(rows, len(checks))]])
            for box, rows, _ in trials
        ]
        points, starts = np.vstack(groups), np.cumsum([0, *map(len, groups)])
        table = self._fit_each(points)
        logged, is_row = np.empty_like(table), np.ones(len(points), dtype=bool)
        for (box, _, series), start, stop in zip(trials, starts, starts[1:], strict=False):
            box.interpolate(series, points, np.arange(start, stop), logged)
            is_row[start : start + len(checks)] = False
        self._at_rows = np.hstack([self._at_rows, table[: problem.n_responses, is_row]])
        return np.maximum.reduceat(self._excess(logged, table), starts[:-1]) <= 1

    def _excess(self, logged: Array, table: Array) -> Array:
        """The gap between two answers at each point, in tolerances."""
        gaps = np.abs(logged - _logged(self._problem, table))
        return (gaps / self._tolerance()[:, None]).max(axis=0)

    @cached_property
    def _with_variance(self) -> dict[_Box, Array]:
        return dict(zip(self._leaves, self._series_of(self._leaves, variance=True), strict=True))

    def fit(self, given: Array, variance: bool = False) -> Array:
        """The problem's table. Outside the box around the data it is exact."""
        problem = dataclasses.replace(self._given, variance=variance)
        table = np.zeros((problem.n_outputs, len(given)))
        points = np.ascontiguousarray(self._turned(given))
        columns, root = points.T.copy(), self._root
        is_inside = ((columns >= root.low[:, None]) & (columns <= root.high[:, None])).all(axis=0)
        pending, jobs, singly = [(root, np.flatnonzero(is_inside))], [], [np.empty(0, int)]
        while pending:
            box, rows = pending.pop()
            if box.halves and len(rows):
                pending += box.share_out(columns, rows)
            elif box.series is None:
                singly.append(rows)
            elif len(rows):
                series = self._with_variance[box] if variance else box.series
                parts = row_slices(len(rows), _ROWS_PER_TASK)
                jobs += [partial(box.interpolate, series, points, rows[p], table) for p in parts]
        n_tasks = len(points) // _ROWS_PER_TASK + 1
        map_threads(lambda first: [job() for job in jobs[first::n_tasks]], range(n_tasks))
        np.exp(table[problem.n_responses :], out=table[problem.n_responses :])
        if len(rows := np.concatenate(singly)):
            table[:, rows] = self._fit_each(points[rows], variance)
        if not is_inside.all():
            table[:, ~is_inside] = fit_exactly(problem, given[~is_inside])
        return table


def _principal_axes(x: Array) -> Array | None:
    """Their directions as columns, if the sites (s, d) fill only a thin slab of their box.

    Sites that lie in a plane to within rounding keep their axes, since the order of the covariates
    then says which terms are left out.
    """
    some = _some(x, 2_000)
    _, spreads, axes = np.linalg.svd(some - some.mean(axis=0), full_matrices=False)
    rounding = 1e-7 * spreads[0] + 1e3 * ROUNDING * np.linalg.norm(some)
    is_thin = spreads.prod() < _THIN * np.prod(some.std(axis=0) * len(some) ** 0.5)
    return axes.T if is_thin and spreads[-1] > rounding else None


def _some(rows: Array, count: int) -> Array:
    return rows[len(rows) // (2 * count) :: len(rows) // count + 1]


def _tails(series: Array, tolerance: Array) -> Array:
    """For each box and covariate, the most that its highest power adds at a node, in tolerances."""
    tails, basis = [], _basis_at_nodes(series.ndim - 2)
    for axis in range(2, series.ndim):
        highest = series.take(-1, axis=axis).reshape(*series.shape[:2], -1)
        tails.append((np.abs(highest @ basis.T).max(axis=2) / tolerance).max(axis=1))
    return np.transpose(tails)


@cache
def _basis_at_nodes(n_columns: int) -> Array:
    """The basis at the nodes of all covariates but one."""
    line: Any = np.linalg.inv(_layout(n_columns)[2])
    return kronecker([line] * (n_columns - 1))
