"""A local fit in several covariates on large data, interpolated between exact fits.

Space is halved into boxes. In each, the fit is a tensor Chebyshev polynomial through exact fits, and
is held against further exact fits; a box that fails is halved again, and one with too few rows to
repay that is left to exact fits.
"""

import dataclasses
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import chebyshev

from lissom.local.problem import Problem
from lissom.local.routes import fit_exactly, typical_neighbors
from lissom.parallel import map_threads, row_slices, serial_blas
from lissom.records import Array

# The promise is 1e-3 of the fitted range everywhere; the checks see only some of the errors.
_TOLERANCE = 4e-4
_INFLUENCE_TOLERANCE = 0.02
_NODES = {2: 9, 3: 7, 4: 6}
_CHECKS = {2: 24, 3: 64, 4: 128}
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
    """It has `halves`, which meet in the middle of `column`, or a `series`, or is fitted exactly."""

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

    def locate(self, points: Array) -> Array:
        return (points - self.middle) * (2 / (self.high - self.low))

    def halve(self, column: int) -> None:
        top, bottom = self.high.copy(), self.low.copy()
        top[column] = bottom[column] = self.middle[column]
        self.column, self.halves = column, [_Box(self.low, top), _Box(bottom, self.high)]

    def share_out(self, columns: Array, rows: Array) -> list[tuple["_Box", Array]]:
        is_lower = columns[self.column].take(rows) <= self.middle[self.column]
        return list(
            zip(self.halves, (rows.compress(is_lower), rows.compress(~is_lower)), strict=True)
        )


class Cells:
    """The interpolated answer to a problem that asks for no derivative."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        columns = problem.sites.columns
        self._root = _Box(columns.min(axis=1), columns.max(axis=1))
        self._leaves: list[_Box] = []
        if (self._root.high > self._root.low).all():
            with serial_blas():
                self._refine()

    @property
    def interpolates(self) -> bool:
        return bool(self._leaves)

    def _refine(self) -> None:
        problem, sites = self._problem, self._problem.sites
        nodes, checks, _ = _layout(problem.n_columns)
        both = np.concatenate([nodes, checks])
        most_sites = typical_neighbors(problem)
        pending, low, high = [(self._root, np.arange(len(sites)))], np.inf, -np.inf
        while pending:
            ready = []
            while pending:
                box, rows = pending.pop()
                if len(rows) > most_sites and (np.ptp(box.place(nodes), axis=0) > 0).all():
                    box.halve(int((box.high - box.low).argmax()))
                    pending += box.share_out(sites.columns, rows)
                elif len(rows) > 3 * len(both):
                    ready.append((box, rows))
            # Exact fits at a few of each box's rows give a range no wider than the true one.
            places = [np.vstack([b.place(both), sites.x[r[:: len(r) // 4]]]) for b, r in ready]
            tables = map_threads(lambda points: fit_exactly(problem, points), places)
            for table in tables:
                at_rows = table[: problem.n_responses, len(both) :]
                low, high = min(low, at_rows.min()), max(high, at_rows.max())
            size = max(_TOLERANCE * (high - low), 1e-11 * max(high, -low), np.finfo(float).tiny)
            tolerance = np.array([size] * problem.n_responses + [_INFLUENCE_TOLERANCE])
            for (box, rows), table in zip(ready, tables, strict=True):
                series = _series(problem, table[:, : len(nodes)])
                error = _values(series, checks) - _logged(problem, table[:, len(nodes) : len(both)])
                tails = _tails(series, tolerance)
                if (np.abs(error).max(axis=1) <= tolerance).all() and tails.max() <= 1:
                    box.series = series
                    self._leaves.append(box)
                else:
                    box.halve(int(tails.argmax()))
                    pending += box.share_out(sites.columns, rows)

    @cached_property
    def _with_variance(self) -> dict[_Box, Array]:
        problem = dataclasses.replace(self._problem, variance=True)
        nodes = _layout(problem.n_columns)[0]
        tables = map_threads(lambda box: fit_exactly(problem, box.place(nodes)), self._leaves)
        return {box: _series(problem, t) for box, t in zip(self._leaves, tables, strict=True)}

    def fit(self, problem: Problem, points: Array) -> Array:
        """The table of our problem, with or without the variance."""
        table = np.empty((problem.n_outputs, len(points)))
        columns, root = np.ascontiguousarray(points.T), self._root
        is_inside = ((columns >= root.low[:, None]) & (columns <= root.high[:, None])).all(axis=0)
        pending, exact, jobs = [(root, np.flatnonzero(is_inside))], [np.flatnonzero(~is_inside)], []
        while pending:
            box, rows = pending.pop()
            if box.halves and len(rows):
                pending += box.share_out(columns, rows)
            elif box.series is None:
                exact.append(rows)
            else:
                series = self._with_variance[box] if problem.variance else box.series
                jobs += [(box, series, rows[part]) for part in row_slices(len(rows), 4096)]

        def fill(job: tuple[_Box, Array, Array]) -> None:
            box, series, rows = job
            values = _values(series, box.locate(points.take(rows, axis=0)))
            np.exp(values[problem.n_responses :], out=values[problem.n_responses :])
            table[:, rows] = values

        with serial_blas():
            map_threads(fill, jobs)
        rows = np.concatenate(exact)
        table[:, rows] = fit_exactly(problem, points[rows])
        return table


def _tails(series: Array, tolerance: Array) -> Array:
    """For each covariate, the most that its highest power adds anywhere, in tolerances."""
    nodes = _layout(series.ndim - 1)[0]
    tails = []
    for axis in range(1, series.ndim):
        highest = series.copy()
        np.moveaxis(highest, axis, 0)[:-1] = 0
        tails.append((np.abs(_values(highest, nodes)).max(axis=1) / tolerance).max())
    return np.array(tails)
