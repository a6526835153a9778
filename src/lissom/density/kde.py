"""Kernel density estimates in one or several dimensions."""

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from lissom.data.observations import Covariates, read_observations
from lissom.data.table import make_table, unused_name, with_gaps
from lissom.density import pictures
from lissom.density.bandwidth import rule_name
from lissom.density.mixture import KernelMixture, positive_rows
from lissom.density.reflection import read_bounds
from lissom.errors import DataError, checked_whole, listing, suggestion
from lissom.neighbors.kernels import KernelName
from lissom.plotting.estimates import GridAxis
from lissom.plotting.panels import Where
from lissom.records import Array, Count, record, require
from lissom.results.fit import Fit
from lissom.results.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lissom.results.story import Story

MOST_GRID_POINTS = 1 << 25


def kde(
    x: Any,
    *,
    bandwidth: Any = "sj",
    kernel: KernelName = "gaussian",
    bounds: Any = None,
    weights: Any = None,
) -> "KDEFit":
    """Estimate the density of a vector, or the joint density of the columns of a matrix or table.

    Args:
        bandwidth: "sj" (Sheather-Jones; a plug-in matrix for several columns), "silverman",
            "robust", "scott" or "cv"; the kernel's standard deviation, or one for each column;
            or its covariance matrix.
        kernel: "gaussian", "epanechnikov", "biweight", "triweight", "tricube", "triangular" or
            "uniform".
        bounds: (lower, upper), with None for an open side; or such pairs in a list or by column.
        weights: sample weights, or the name of their column.
    """
    data = read_observations(x, None, weights)
    rows, row_weights = positive_rows(data.x, data.weights)
    limits = None if bounds is None else read_bounds(bounds, data.covariates, rows)
    names = data.covariates.names
    mixture = KernelMixture.fitted(rows, row_weights, bandwidth, names, kernel, limits)
    return KDEFit(data.covariates, mixture, rule_name(bandwidth), data.n_dropped)


def reported_bandwidth(mixture: KernelMixture) -> Any:
    """The bandwidth in the simplest form that `bandwidth=` takes back."""
    if np.tril(mixture.root, -1).any():
        return mixture.root @ mixture.root.T
    return float(mixture.root[0, 0]) if len(mixture.root) == 1 else mixture.deviations


@record("KDEFit")
class KDEFit(Fit):
    """A distribution. `rule` names how its bandwidth was chosen."""

    covariates: Covariates
    mixture: KernelMixture
    rule: str
    n_dropped: Count

    def _validate(self) -> None:
        require(self.mixture.dimension == self.covariates.dimension, "it has other columns")

    @property
    def n_obs(self) -> int:
        return len(self.mixture.x)

    @property
    def kernel(self) -> str:
        return self.mixture.kernel

    @property
    def bandwidth(self) -> Any:
        """The kernel's standard deviation, one for each column, or else its covariance matrix."""
        return reported_bandwidth(self.mixture)

    def _at(self, function: Any, new: Any) -> Array:
        d = len(self.covariates.names)
        if d > 1 and isinstance(new, list | tuple | np.ndarray) and len(new) == d:
            new = [list(new)] if np.isscalar(new[0]) and not isinstance(new[0], np.void) else new
        points = self.covariates.read(new)
        return with_gaps(function(points.x), points.kept)

    def pdf(self, new: Any) -> Array:
        """The density at each row of `new`; NaN where a value is missing."""
        return self._at(self.mixture.density, new)

    def logpdf(self, new: Any) -> Array:
        """Its logarithm, which stays right far beyond where the density underflows."""
        return self._at(self.mixture.log_density, new)

    def cdf(self, new: Any) -> Array:
        """The probability of lying at or below each row of `new`, in every column."""
        return self._at(self.mixture.cumulative, new)

    def quantile(self, p: Any) -> Array:
        """The inverse of `cdf`, for one column."""
        if len(self.covariates.names) > 1:
            raise DataError("Only one column has quantiles. Use marginal(column).quantile(p).")
        levels = np.atleast_1d(p)
        if levels.dtype.kind not in "fiu" or ((levels < 0) | (levels > 1)).any():
            raise DataError("p must hold probabilities. Give numbers from 0 to 1.")
        known = ~np.isnan(levels)
        values = np.full(levels.shape, np.nan)
        values[known] = self.mixture.quantile(levels[known].astype(float))
        return self.covariates.for_display(0, values)

    def sample(self, n: int, seed: Any = None) -> Any:
        """Random draws: a vector for one column, and otherwise a table or a matrix as `x` was."""
        n = checked_whole("n", n, 0)
        draws = self.mixture.draws(n, np.random.default_rng(seed))
        if draws.shape[1] == 1:
            return self.covariates.for_display(0, draws[:, 0])
        return self._table(draws, {}) if self.covariates.named else draws

    def grid(self, n: int | None = None) -> Any:
        """A table of the columns and `density`, with `n` even steps along each column.

        The last column changes fastest. It reaches four bandwidths past the data, or to the bounds.
        """
        d = len(self.covariates.names)
        n = {1: 512, 2: 128, 3: 32}.get(d, 8) if n is None else n
        n = checked_whole("n", n, 2)
        if int(n) ** d > MOST_GRID_POINTS:
            raise DataError(
                f"A grid of {n} steps in {d} columns has over {MOST_GRID_POINTS:,} points. "
                "Give a smaller n, or take a marginal first."
            )
        ends = self.mixture.extent(4.0).tolist()
        points = pictures.crossed([np.linspace(low, high, n) for low, high in ends])
        name = unused_name("density", self.covariates.names)
        return self._table(points, {name: self.mixture.density(points)})

    def _table(self, points: Array, more: dict[str, Array]) -> Any:
        shown = self.covariates.for_display
        columns = {name: shown(j, points[:, j]) for j, name in enumerate(self.covariates.names)}
        return make_table(columns | more, self.covariates.library, copy=False)

    def marginal(self, *columns: Any) -> "KDEFit":
        """The distribution of some of the columns, given by name or position."""
        if len(columns) == 1 and isinstance(columns[0], list | tuple):
            columns = tuple(columns[0])
        old = self.covariates
        axes = [column_position(column, old.names) for column in columns]
        if not axes or len(set(axes)) < len(axes):
            raise DataError(f"Name one or more of the columns {listing(old.names)}, each once.")
        covariates = old.only(axes)
        return KDEFit(covariates, self.mixture.marginal(axes), self.rule, self.n_dropped)

    def summary(self) -> Summary:
        mixture = self.mixture
        facts: dict[str, Any] = {"Rows": self.n_obs, "Kernel": self.kernel}
        facts |= {"Bandwidth": mixture.deviations.squeeze().tolist(), "Bandwidth rule": self.rule}
        if self.n_dropped:
            facts["Dropped rows"] = self.n_dropped
        columns = {"column": list(self.covariates.names), "bandwidth": mixture.deviations}
        if mixture.bounds is not None:
            columns |= {"lower": mixture.bounds[:, 0].copy(), "upper": mixture.bounds[:, 1].copy()}
        notes = ["Dates are measured in days."] if "time" in self.covariates.kinds else []
        tables = {"columns": columns}
        return Summary("Kernel density", facts, tables, notes, self.covariates.library)

    def _story(self) -> "Story":
        from lissom.results.story import Story, in_words

        names, shown = self.covariates.names, self.covariates.for_display
        lead = [f"This estimate shows how common each value of {in_words(names)} is."]
        quartiles = np.quantile(self.mixture.x, [0.25, 0.75], axis=0)
        for j, name in enumerate(names[:8] if self.mixture.weights is None else ()):
            axis = GridAxis(name, shown(j, np.linspace(quartiles[0, j], quartiles[1, j], 20)))
            lead.append(
                f"About half of the rows have {name} from {axis.text(0)} to {axis.text(-1)}."
            )
        return Story(f"The distribution of {in_words(names)}", lead)

    def plot(self, *, ax: Where = None) -> "Figure":
        """A curve with a rug; contours for two columns; and for more, each column's own curve."""
        return pictures.density_figure(self.mixture, self.covariates, ax)


def column_position(column: Any, names: tuple[str, ...]) -> int:
    if str(column) in names:
        return names.index(str(column))
    if isinstance(column, numbers.Integral) and 0 <= int(column) < len(names):
        return int(column)
    raise DataError(f"The fit has no column {column!r}. {suggestion(column, names)}")
