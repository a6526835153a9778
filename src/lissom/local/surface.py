"""Local regression on fixed covariates, for one response and set of weights after another."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lissom.local.cells import Interpolant, is_worth_interpolating
from lissom.local.direct import Shares, apply_shares, find_shares
from lissom.local.problem import LocalProblem
from lissom.local.routes import completed, fit_exactly, is_small, typical_neighbors
from lissom.neighbors.neighborhood import Neighborhood
from lissom.neighbors.sites import Sites, spatial_order
from lissom.records import Array

# Points further away than this many widths of the data are brought in to that distance.
_FURTHEST = 1e8


@dataclass(frozen=True, eq=False)
class LocalSmoother:
    """The covariates, sorted once, with a neighbourhood and a degree.

    `sites` holds the covariates divided by `scales`. With `exact`, nothing is interpolated, so that
    fits are exactly linear in the response.
    """

    sites: Sites
    scales: Array
    neighborhood: Neighborhood
    degree: int
    exact: bool = False

    def fit(self, y: Array, weights: Array | None = None) -> "Surface":
        """`y` is (n,) or (responses, n). A row of weight zero still counts as a neighbour."""
        responses = np.atleast_2d(y)
        # A large constant in y would take digits from the sums.
        level = float(min(max(0.0, responses.min()), responses.max()))
        if level:
            responses = responses - level
        loads = np.empty((1 + len(responses), len(self.sites)))
        if weights is None:
            loads[0] = self.sites.counts if self.sites.has_ties else 1.0
        else:
            loads[0] = self.sites.pool(weights)
        loads[1:] = self.sites.pool(responses if weights is None else responses * weights)
        problem = LocalProblem(self.sites, self.neighborhood, self.degree, loads)
        return Surface(self, problem, level, np.ndim(y) == 1, weights)


@dataclass(frozen=True, eq=False)
class Surface:
    """The local fits to one response. Variances are for rows whose noise is 1 / weight."""

    smoother: LocalSmoother
    problem: LocalProblem
    level: float
    is_single: bool
    weights: Array | None
    _shares: list[Shares] = field(default_factory=list)

    def refit(self, y: Array) -> "Surface":
        """The fit to another response, with the same weights."""
        return dataclasses.replace(self.smoother.fit(y, self.weights), _shares=self._shares)

    @cached_property
    def _cells(self) -> Interpolant | None:
        if self.smoother.exact or not is_worth_interpolating(self.problem):
            return None
        return Interpolant(self.problem)

    @property
    def is_interpolated(self) -> bool:
        return self._cells is not None and self._cells.interpolates

    def table(
        self, points: Array, variance: bool = False, derivative: tuple[int, int] = (0, 0)
    ) -> Array:
        """`LocalProblem`'s table, without the level, at scaled points in spatial order."""
        problem = dataclasses.replace(self.problem, variance=variance, derivative=derivative)
        if derivative[1] or self._cells is None:
            return fit_exactly(problem, points)
        return self._cells.fit(points, variance)

    @cached_property
    def at_sites(self) -> Array:
        return self._table_at_sites(variance=False)

    def _table_at_sites(self, variance: bool) -> Array:
        """A small smoother matrix is kept, for the variances and for other responses."""
        problem = dataclasses.replace(self.problem, variance=True) if variance else self.problem
        x = problem.sites.x
        if not self._shares and is_small(problem, len(x), typical_neighbors(problem)):
            self._shares[:] = list(find_shares(problem, x))
        if not self._shares:
            return self.table(x, variance)
        return completed(problem, x, apply_shares(problem, self._shares, len(x)))

    def _responses(self, values: Array) -> Array:
        return values[0] if self.is_single else values.T

    def fitted(self) -> Array:
        """The fit at each row: (n,), or (n, responses)."""
        values = self.problem.sites.spread(self.at_sites[:-1])
        values += self.level
        return self._responses(values)

    def leverages(self) -> Array:
        """The diagonal of the smoother matrix."""
        influence = self.problem.sites.spread(self.at_sites[-1])
        return influence if self.weights is None else influence * self.weights

    def trace(self) -> float:
        return float(np.einsum("s,s->", self.at_sites[-1], self.problem.loads[0]))

    @cached_property
    def _at_sites_with_variance(self) -> Array:
        table = self._table_at_sites(variance=True)
        if self._cells is None:  # exact fits are the same with and without their variances
            vars(self).setdefault("at_sites", table[:-1])
        return table

    def variances(self) -> Array:
        """The variance of the fit at each row."""
        return self.problem.sites.spread(self._at_sites_with_variance[-1])

    def residual_df(self) -> float:
        """The expected weighted sum of squared residuals, in noise variances, without bias."""
        spread = np.einsum("s,s->", self._at_sites_with_variance[-1], self.problem.loads[0])
        return self.problem.sites.n_rows - 2 * self.trace() + float(spread)

    def weights_around(self, x: Array) -> Array:
        """The weight of each row in the local fit at one point (1, d)."""
        sites = self.problem.sites
        ((_, index, weights),) = self.problem.neighborhood.weighted(sites, self.scaled(x))
        kernel = np.zeros(len(sites))
        kernel[index] = weights
        return sites.spread(kernel) * (1.0 if self.weights is None else self.weights)

    def predict(self, x: Array, derivative: tuple[int, int] = (0, 0)) -> Array:
        """The fit, or its derivative (column, order), at points (m, d) in the caller's units."""
        return self._at(x, False, derivative)[0]

    def predict_with_variance(self, x: Array) -> tuple[Array, Array]:
        return self._at(x, True, (0, 0))

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        columns = self.problem.sites.columns
        low, high = columns.min(axis=1), columns.max(axis=1)
        margin = _FURTHEST * ((high - low).max() or 1.0)
        return low - margin, high + margin

    def scaled(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            points = x / self.smoother.scales
        return np.clip(points, *self._limits, out=points)

    def _at(self, x: Array, variance: bool, derivative: tuple[int, int]) -> tuple[Array, Array]:
        sites = self.problem.sites
        with np.errstate(over="ignore"):
            are_rows = not derivative[1] and sites.holds(x / self.smoother.scales)
        if are_rows:
            order, table = sites.order, self._at_sites_with_variance if variance else self.at_sites
            table = table.take(sites.of_ranked_rows, axis=1) if sites.has_ties else table
        else:
            points = self.scaled(x)
            order = spatial_order(points)
            table = self.table(points.take(order, axis=0), variance, derivative)
        values = np.empty((self.problem.n_responses, len(x)))
        variances = np.empty(variance * len(x))
        for into, ranked in zip(values, table, strict=False):
            into[order] = ranked
        per_unit = self.smoother.scales[derivative[0]] ** -float(derivative[1])
        if derivative[1]:
            values *= per_unit
        else:
            values += self.level
        if variance:
            variances[order] = np.maximum(table[-1], 0.0) * per_unit**2
        return self._responses(values), variances
