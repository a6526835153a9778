"""Whether residuals still depend on some covariates."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from lissom.records import Array

_LEAST_CELL = 4


@dataclass(frozen=True)
class Pattern:
    """`share` is the part of the residuals' variance that the covariates explain beyond chance."""

    share: float
    p_value: float


def _cells(points: Array, count: int) -> Array:
    """About `count` boxes of about equally many rows. Tied values stay together."""
    each, cells = max(round(count ** (1 / points.shape[1])), 2), np.zeros(len(points), dtype=int)
    for values in points.T:
        edges = np.quantile(values, np.arange(1, each) / each, method="lower")
        cells = np.unique(cells * each + np.searchsorted(edges, values), return_inverse=True)[1]
    return cells


def _cell_test(cells: Array, residuals: Array) -> Pattern:
    """The products of residuals in one cell add up to about zero if their signs are random.

    That null holds whatever each row's variance is. It is matched to a χ² by two moments.
    """
    sums, squares, fourths = (np.bincount(cells, residuals**power) for power in (1, 2, 4))
    sizes = np.maximum(np.bincount(cells), 1)
    excess = float(((sums**2 - squares) / sizes).sum())
    mean, variance = (squares / sizes).sum(), 2 * ((squares**2 - fourths) / sizes**2).sum()
    if not variance > 0:
        return Pattern(0.0, 1.0)
    df = 2 * mean**2 / variance
    return Pattern(max(excess / squares.sum(), 0.0), float(chdtrc(df, df * (1 + excess / mean))))


def pattern(points: Array, residuals: Array, size: int) -> Pattern:
    """The clearer of the patterns at two resolutions finer than a basis of `size` functions."""
    counts = {min(times * size, len(residuals) // _LEAST_CELL) for times in (2, 8)}
    found = [_cell_test(_cells(points, count), residuals) for count in counts]
    best = min(found, key=lambda each: each.p_value)
    return Pattern(max(each.share for each in found), min(best.p_value * len(found), 1.0))


def k_index(points: Array, residuals: Array) -> float:
    """The variance from differences of neighbours over the plain variance (Wood 2017, 5.9)."""
    shuffled = np.random.default_rng(0).permutation(len(points))  # so that ties are in no order
    points, residuals = points[shuffled], residuals[shuffled]
    if len(points) < 4 or not residuals.any():
        return math.nan
    if points.shape[1] == 1:
        steps = np.diff(residuals[np.argsort(points[:, 0], kind="stable")])
    else:
        from scipy.spatial import KDTree

        spans = np.ptp(points, axis=0)
        scaled, residuals = points[:5_000] / np.where(spans > 0, spans, 1), residuals[:5_000]
        nearest = KDTree(scaled).query(scaled, k=4)[1]
        steps = (residuals[nearest] - residuals[:, None])[
            nearest != np.arange(len(scaled))[:, None]
        ]
    return float(np.mean(steps**2) / 2 / np.mean(residuals**2))
