"""Tail probabilities of weighted sums of chi-squared variables."""

from bisect import bisect

import numpy as np
from scipy.special import chdtrc, expit, fdtrc

from lissom.records import Array

_STEP = 0.025


def chi_square_tail(statistic: float, df: float, scale_df: float = np.inf) -> float:
    """P(χ²_df > statistic · χ²_k / k), for k = `scale_df`."""
    if np.isinf(scale_df):
        return float(chdtrc(df, statistic))
    return float(fdtrc(df, scale_df, statistic / df))


def mixture_tail(statistic: float, weights: Array, scale_df: float = np.inf) -> float:
    """P(Σ weights_j χ²₁ > statistic · χ²_k / k), for k = `scale_df`.

    The moment generating function is inverted along a contour through its saddle point, so the
    result keeps its relative accuracy far into the tail.
    """
    weights = weights[weights > 1e-10 * weights.max(initial=0)]
    if not np.isfinite(statistic):
        return float(statistic < 0) if statistic == statistic else np.nan
    if not len(weights) or statistic <= 1e-12 * weights.max():
        return 1.0
    statistic, weights = statistic / weights.max(), weights / weights.max()
    counts: Array = np.ones(len(weights))
    if len(weights) > 2:  # near weights are pooled
        near = np.round((100 if len(weights) > 40 else 1e9) * weights)
        _, pool, counts = np.unique(near, return_inverse=True, return_counts=True)
        weights = np.bincount(pool, weights) / counts
    shift = statistic if np.isinf(scale_df) else 0.0
    if not shift:
        weights, counts = np.append(weights, -statistic / scale_df), np.append(counts, scale_df)

    def slope(t: float) -> float:
        return float(counts @ (weights / (1 - 2 * t * weights))) - shift - 1 / t

    # The smaller tail is the one to integrate: its saddle point lies on that side of zero.
    upper = counts @ weights < shift
    if upper:
        edge = (1 - 1e-13) / (2 * weights.max())
    else:
        edge = (1 - 1e-13) / (2 * weights.min()) if not shift else -(counts.sum() + 2) / shift
    # Bisection on the logit of the way to the edge, which spares the import of scipy.optimize.
    logits = range(-600_000, 40_000)
    step = bisect(logits, False, key=lambda k: slope(edge * expit(k / 1000)) * edge > 0)
    centre = edge * expit((logits.start + step) / 1000)
    width = (2 * counts @ (weights / (1 - 2 * centre * weights)) ** 2 + centre**-2) ** -0.5
    # A hyperbola that leans to the right, where exp(-t · statistic) dies away; but gently among
    # many terms, whose own factor grows there.
    many = counts @ weights.clip(0)
    lean = 0.4 / np.sqrt(max(many, 1)) if scale_df > many else 0.0
    u = np.arange(0, 36, _STEP)
    t = centre + width * (lean * (np.cosh(u) - 1) + 1j * np.sinh(u))
    speed = width * (lean * np.sinh(u) + 1j * np.cosh(u))
    exponent = -np.log1p(-2 * np.outer(t, weights)) @ counts / 2 - t * shift
    values = (np.exp(exponent) * speed / t).imag
    integral = (values.sum() - values[0] / 2) * _STEP / np.pi
    return float(np.clip(integral + (not upper), 0, 1))
