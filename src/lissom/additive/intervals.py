"""Intervals for an additive model's predictions."""

from typing import TYPE_CHECKING

import numpy as np

from lissom.errors import DataError
from lissom.families import Family
from lissom.records import Array
from lissom.results.intervals import critical_value

if TYPE_CHECKING:
    from lissom.additive.fit import AdditiveFit


def around_link(eta: Array, variance: Array, critical: float) -> tuple[Array, Array, Array, Array]:
    se = np.sqrt(variance)
    return eta, se, eta - critical * se, eta + critical * se


def around_mean(
    family: Family, theta: Array, eta: Array, variance: Array, critical: float
) -> tuple[Array, Array, Array, Array]:
    """The link's interval mapped to the mean, so that it stays within the family's range."""
    _, se, low, high = around_link(eta[0], variance[0, 0], critical)
    if family.link_name == "identity":
        return eta[0], se, low, high
    if family.link_name in ("inverse", "1/mu^2", "sqrt"):  # these are monotone on one side only
        low = np.where(eta[0] > 0, np.maximum(low, 1e-150), low)
    ends = family.predict(low[None], theta)[0], family.predict(high[None], theta)[0]
    mean_se = se * np.abs(family.predict_slope(eta, theta)[0, 0])
    return family.predict(eta, theta)[0], mean_se, np.minimum(*ends), np.maximum(*ends)


def interval_columns(
    fit: "AdditiveFit", eta: Array, variance: Array, level: float, kind: str, scale: str
) -> tuple[Array, Array, Array, Array]:
    """The fit, its standard error and the two ends."""
    critical = critical_value(level, fit.scale_df)
    if kind == "prediction":
        if not fit.family.is_quadratic:
            raise DataError("Prediction intervals need the Gaussian family.")
        half = critical * np.sqrt(variance[0, 0] + fit.scale)
        return eta[0], np.sqrt(variance[0, 0]), eta[0] - half, eta[0] + half
    if scale == "link":
        return around_link(eta[0], variance[0, 0], critical)
    return around_mean(fit.family, fit.solution.theta, eta, variance, critical)
