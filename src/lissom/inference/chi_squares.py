"""Tail probabilities of weighted sums of chi-squared variables."""

import numpy as np
from scipy.special import chdtrc, fdtrc

from lissom.records import Array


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
    from scipy.optimize import brentq

    weights = weights[weights > 1e-10 * weights.max(initial=0)]
    if not np.isfinite(statistic):
        return float(statistic < 0) if statistic == statistic else np.nan
    if not len(weights) or statistic <= 1e-12 * weights.max():
        return 1.0
    statistic, weights = statistic / weights.max(), weights / weights.max()
    counts = np.ones(len(weights))
    if len(weights) > 200:
        counts, edges = np.histogram(weights, 200)
        weights = np.histogram(weights, edges, weights=weights)[0][counts > 0] / counts[counts > 0]
        counts = counts[counts > 0]
    shift = statistic if np.isinf(scale_df) else 0.0
    if not shift:
        weights, counts = np.append(weights, -statistic / scale_df), np.append(counts, scale_df)

    def slope(t: float) -> float:
        return float(counts @ (weights / (1 - 2 * t * weights))) - shift - 1 / t

    edge = (1 - 1e-13) / (2 * weights.max())
    centre = edge if slope(edge) <= 0 else brentq(slope, 1e-300, edge, xtol=1e-300, rtol=1e-6)
    width = (2 * counts @ (weights / (1 - 2 * centre * weights)) ** 2 + centre**-2) ** -0.5
    # A hyperbola that leans to the right, where exp(-t · statistic) dies away.
    step = 0.04
    u = np.arange(0, 60, step)
    t = centre + width * (0.4 * (np.cosh(u) - 1) + 1j * np.sinh(u))
    speed = width * (0.4 * np.sinh(u) + 1j * np.cosh(u))
    exponent = -np.log1p(-2 * np.outer(t, weights)) @ counts / 2 - t * shift
    values = (np.exp(exponent) * speed / t).imag
    return float(np.clip((values.sum() - values[0] / 2) * step / np.pi, 0, 1))
