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
from lissom.local.lattice import Lattice
from lissom.local.problem import Problem
from lissom.local.routes import fit_exactly, typical_neighbors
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


def is_worth_interpolating(problem: Problem) -> bool:
    kernel = problem.neighborhood.kernel
    if problem.n_columns not in _NODES or kernel is None or kernel.name == "uniform":
        return False
    neighbors = typical_neighbors(problem)
    return neighbors >= _LEAST_NEIGHBORS and neighbors * len(problem.sites) > _AFFORDABLE_PAIRS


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


def _series(problem: Problem, table: Array) -> Array:
    """Chebyshev coefficients (outputs, p, ..., p); of the logarithm for influence and variance."""
    inverse = _layout(problem.n_columns)[2]
    series = _logged(problem, table).reshape(-1, *[len(inverse)] * problem.n_columns)
    for _ in range(problem.n_columns):
        series = np.tensordot(series, inverse, axes=(1, 1))
    return series


def _logged(problem: Problem, table: Array) -> Array:
    positive = np.maximum(table[problem.n_responses :], np.finfo(float).tiny)
    return np.concatenate([table[: problem.n_responses], np.log(positive)])


def _values(series: Array, points: Array) -> Array:
    """A series at points of [-1, 1]^d."""
    size = series.shape[1]
    bases = chebyshev.chebvander(points.T, size - 1).transpose(0, 2, 1)
    values = series.reshape(-1, size) @ bases[-1]
    for basis in bases[-2::-1]:
        values = np.einsum("apm,pm->am", values.reshape(-1, size, len(points)), basis)
    return values


@dataclass(eq=False)
class _Box:
    """It has `halves` that meet in the middle of `column`, or a `series`, or neither."""

    low: Array
    high: Array
    series: Array | None = None
    column: int = 0
    halves: list["_Box"] = field(default_factory=list)

    @property
    def middle(self) -> Array:
        return (self.low + self.high) / 2

    def place(self, points: Array) -> Array:
        return self.middle + points * (self.high - self.low) / 2

    def locate(self, columns: Array) -> Array:
        """The inverse of `place`, for points given as (d, m)."""
        return ((columns - self.middle[:, None]) * (2 / (self.high - self.low))[:, None]).T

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


class Cells:
    """The interpolated answer to a problem that asks for no derivative."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        sites = problem.sites
        # Errors are largest at the outermost sites.
        directions = np.array(list(itertools.product((-1.0, 1.0), repeat=problem.n_columns)))
        with serial_blas():
            outermost = (directions @ sites.columns).argmax(axis=1)
            probes = sites.x[np.union1d(_some(np.arange(len(sites)), _EXACT_CHECKS), outermost)]
            exact = np.hstack(map_threads(partial(fit_exactly, problem), np.array_split(probes, 2)))
            self._at_rows = exact[: problem.n_responses]
            self._lattice: Lattice | None
            for steps in _STEPS_PER_RADIUS:
                self._lattice = Lattice(problem, steps, probes, self._tolerance()[0] / 5)
                if self._excess(_logged(problem, exact), self._lattice.fit(probes)) <= 1:
                    self._refine()
                    if self._excess(_logged(problem, exact), self.fit(probes)) <= 2:
                        return
            self._lattice = None
            self._refine()

    def _tolerance(self) -> Array:
        """For each output. The fits seen at rows have a range no wider than the true one."""
        seen = self._at_rows
        size = max(_TOLERANCE * np.ptp(seen), 1e-11 * np.abs(seen).max(), 1e-300)
        return np.array([size] * len(seen) + [_INFLUENCE_TOLERANCE])

    @property
    def interpolates(self) -> bool:
        return bool(self._leaves or self._lattice)

    def _fit_each(self, points: Array, variance: bool = False) -> Array:
        if self._lattice:
            return self._lattice.fit(points, variance)
        return fit_exactly(dataclasses.replace(self._problem, variance=variance), points)

    def _fit_groups(self, groups: list[Array], variance: bool = False) -> list[Array]:
        if self._lattice and groups:
            ends = np.cumsum([len(points) for points in groups])
            return np.split(self._fit_each(np.vstack(groups), variance), ends[:-1], axis=1)
        return map_threads(lambda points: self._fit_each(points, variance), groups)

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
            tables = self._fit_groups([box.place(nodes) for box, _ in ready])
            for (box, rows), table in zip(ready, tables, strict=True):
                series = _series(problem, table)
                tails = _tails(series, self._tolerance())
                if tails.max() <= 1:
                    smooth.append((box, rows, series, [int(tails.argmax())]))
                else:
                    pending += box.halve(sites.columns, rows, np.flatnonzero(tails > 1).tolist())
            passed = self._check([trial[:3] for trial in smooth])
            for (box, rows, series, roughest), is_good in zip(smooth, passed, strict=True):
                if is_good:
                    box.series = series
                    self._leaves.append(box)
                else:
                    pending += box.halve(sites.columns, rows, roughest)

    def _check(self, trials: list[tuple[_Box, Array, Array]]) -> list[bool]:
        """Whether each series holds across its box and at its rows, which may crowd in a corner."""
        problem, checks = self._problem, _layout(self._problem.n_columns)[1]
        groups = [
            np.vstack([box.place(checks), problem.sites.x[_some(rows, len(checks))]])
            for box, rows, _ in trials
        ]
        tables = self._fit_groups(groups)
        at_rows = [table[: problem.n_responses, len(checks) :] for table in tables]
        self._at_rows = np.hstack([self._at_rows, *at_rows])
        return [
            self._excess(_values(series, box.locate(points.T)), table) <= 1
            for (box, _, series), points, table in zip(trials, groups, tables, strict=True)
        ]

    def _excess(self, logged: Array, table: Array) -> float:
        """The largest gap between two answers, in tolerances."""
        gaps = np.abs(logged - _logged(self._problem, table)).max(axis=1)
        return float((gaps / self._tolerance()).max())

    @cached_property
    def _with_variance(self) -> dict[_Box, Array]:
        nodes = _layout(self._problem.n_columns)[0]
        tables = self._fit_groups([box.place(nodes) for box in self._leaves], variance=True)
        return {b: _series(self._problem, t) for b, t in zip(self._leaves, tables, strict=True)}

    def fit(self, points: Array, variance: bool = False) -> Array:
        """The problem's table. Outside the box around the data it is exact."""
        problem = dataclasses.replace(self._problem, variance=variance)
        table = np.empty((problem.n_outputs, len(points)))
        columns, root = np.ascontiguousarray(points.T), self._root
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
                jobs += [(box, series, rows[part]) for part in row_slices(len(rows), 8192)]
        rows = np.concatenate(singly)

        def interpolate(job: tuple[_Box, Array, Array]) -> None:
            box, series, part = job
            values = _values(series, box.locate(columns.take(part, axis=1)))
            np.exp(values[problem.n_responses :], out=values[problem.n_responses :])
            for into, row in zip(table, values, strict=True):
                into[part] = row

        with serial_blas():
            map_threads(interpolate, jobs)
            table[:, rows] = self._fit_each(points[rows], variance)
        table[:, ~is_inside] = fit_exactly(problem, points[~is_inside])
        return table


def _some(rows: Array, count: int) -> Array:
    return rows[len(rows) // (2 * count) :: len(rows) // count + 1]


def _tails(series: Array, tolerance: Array) -> Array:
    """For each covariate, the most that its highest power adds at any node, in tolerances."""
    tails, basis = [], _basis_at_nodes(series.ndim - 1)
    for axis in range(1, series.ndim):
        highest = np.moveaxis(series, axis, 0)[-1].reshape(len(series), -1)
        tails.append((np.abs(highest @ basis.T).max(axis=1) / tolerance).max())
    return np.array(tails)


@cache
def _basis_at_nodes(n_columns: int) -> Array:
    """For all covariates but one."""
    line: Any = np.linalg.inv(_layout(n_columns)[2])
    return kronecker([line] * (n_columns - 1))
