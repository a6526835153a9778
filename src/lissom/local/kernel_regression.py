"""Kernel regression: a local polynomial with a fixed bandwidth (Fan and Gijbels 1996)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.data.observations import read_observations
from lissom.errors import DataError
from lissom.local.fit import LocalFit
from lissom.local.rows import (
    Rows,
    as_list,
    checked_degree,
    checked_positive,
    same_scales,
    standard_deviations,
)
from lissom.local.tuning import LeaveOneOut, Scores, search
from lissom.neighbors.kernels import Kernel, kernel_named
from lissom.neighbors.neighborhood import Neighborhood
from lissom.records import Array, record
from lissom.results.smoother import Sample
from lissom.results.summary import Summary

_WIDEST = 2.0  # in widths of the data, where a fit is all but one polynomial
_MOST_SEPARATE_COLUMNS = 6


@record
class KernelRegressionFit(LocalFit):
    """`width` is the kernel's standard deviation along each column of x / `scales`."""

    kernel: str
    width: float

    _setting = "bandwidth"

    @property
    def bandwidth(self) -> Any:
        """The kernel's standard deviation: a number for one covariate, else one for each."""
        bandwidths = self.width * self.scales
        return float(bandwidths[0]) if len(bandwidths) == 1 else bandwidths

    @property
    def _neighborhood(self) -> Neighborhood:
        return _fixed_neighborhood(kernel_named(self.kernel), self.width, len(self.scales))

    def summary(self) -> Summary:
        return self._summary(
            "Kernel regression", {"Kernel": self.kernel, "Bandwidth": self.bandwidth}
        )


def kernel_regression(
    x: Any,
    y: Any,
    *,
    bandwidth: float | Sequence[float] | None = None,
    kernel: str = "gaussian",
    degree: int = 1,
    weights: Any = None,
) -> KernelRegressionFit:
    """Fit a polynomial at each point, weighting rows by a kernel of their distance from it.

    Args:
        x: One or several covariates.
        y: The response, or the name of a column of `x`.
        bandwidth: The kernel's standard deviation, in the units of x: a number, or one for each
            covariate. It is chosen by leave-one-out if omitted.
        kernel: "gaussian", "epanechnikov", "tricube", "biweight", "triweight", "triangular" or
            "uniform".
        degree: 0 (Nadaraya-Watson) to 3.
        weights: Precision weights, or the name of a column of `x`.
    """
    sample = Sample.of(read_observations(x, y, weights))
    shape, n_columns = kernel_named(kernel), sample.x.shape[1]
    degree = checked_degree(degree, 3, n_columns)
    if bandwidth is None:
        rows, width, scores = _choose_bandwidths(sample, shape, degree)
    else:
        bandwidths = _checked_bandwidths(bandwidth, n_columns)
        rows, scores = Rows.of(sample, same_scales(sample.x) * (bandwidths / bandwidths[0])), None
        width = float(bandwidths[0] / rows.scales[0])
    fit = KernelRegressionFit(sample, rows.scales, degree, scores, kernel, width)
    return fit._knowing(_rows=rows)


def _checked_bandwidths(bandwidth: Any, n_columns: int) -> Array:
    given = as_list("bandwidth", bandwidth) or [bandwidth] * n_columns
    if len(given) != n_columns:
        raise DataError(
            f"bandwidth has {len(given)} values for {n_columns} covariate(s). "
            "Give one number, or one for each covariate."
        )
    return np.array([checked_positive("bandwidth", each) for each in given])


def _fixed_neighborhood(kernel: Kernel, width: float, n_columns: int) -> Neighborhood:
    """The round kernel whose standard deviation along each axis is `width`."""
    if kernel.is_gaussian:
        return Neighborhood(kernel, radius=width)
    variance = kernel.moment(n_columns + 1) / kernel.moment(n_columns - 1) / n_columns
    return Neighborhood(kernel, radius=width / math.sqrt(variance))


def _choose_bandwidths(sample: Sample, kernel: Kernel, degree: int) -> tuple[Rows, float, Scores]:
    """One search over bandwidths in proportion to the spreads; with several covariates, their
    proportions are then improved and the search is repeated. The scores are the first covariate's."""
    n_columns = sample.x.shape[1]
    rows = Rows.of(sample, standard_deviations if n_columns > 1 else same_scales)
    scores = _score_widths(rows, kernel, degree)
    if 1 < n_columns <= _MOST_SEPARATE_COLUMNS and len(rows.sites) > 1:
        improved = Rows.of(sample, _improve_bandwidths(rows, kernel, degree, scores.best))
        again = _score_widths(improved, kernel, degree)
        if again.errors.min() < scores.errors.min():
            rows, scores = improved, again
    return rows, scores.best, Scores("bandwidth", scores.values * rows.scales[0], scores.errors)


def _score_widths(rows: Rows, kernel: Kernel, degree: int) -> Scores:
    """From where the kernel just reaches the next site, so that ties cannot shrink it to nothing."""
    held_out, n_columns = LeaveOneOut.for_scans(rows), rows.x.shape[1]
    extent = float(np.linalg.norm(np.ptp(rows.sites.columns, axis=1))) or 1.0
    reach = _fixed_neighborhood(kernel, 1.0, n_columns).radius * (2.2 if kernel.is_gaussian else 1)
    least = max(1.1 * held_out.typical_gap / reach, 1e-12 * extent) if len(rows.sites) > 1 else 1.0

    def error(width: float) -> float:
        return held_out.error(_fixed_neighborhood(kernel, width, n_columns), degree)

    return search("bandwidth", error, least, _WIDEST * extent, len(rows.sites))


def _improve_bandwidths(rows: Rows, kernel: Kernel, degree: int, width: float) -> Array:
    """A compass search over the logarithms of the bandwidths."""
    held_out, n_columns = LeaveOneOut.for_scans(rows), rows.x.shape[1]
    neighborhood = _fixed_neighborhood(kernel, width, n_columns)
    widest = _WIDEST * np.ptp(rows.sites.columns, axis=1) / width
    gaps = [np.diff(np.unique(column)) for column in rows.sites.columns]
    narrowest = np.array([0.5 * np.median(gap) / width if len(gap) else np.inf for gap in gaps])
    best, least = np.ones(n_columns), held_out.error(neighborhood, degree)
    for step in (2.0, 1.4, 1.15):
        for column in range(n_columns):
            for factor in (step, 1 / step):
                moved = False
                while True:
                    trial = best.copy()
                    trial[column] *= factor
                    if (
                        trial[column] > widest[column]
                        if factor > 1
                        else trial[column] < narrowest[column]
                    ):
                        break
                    error = held_out.error(neighborhood, degree, trial)
                    if not error < least * (1 - 1e-6):
                        break
                    best, least, moved = trial, error, True
                if moved:
                    break
    return best * rows.scales
