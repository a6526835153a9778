"""Tail probabilities of weighted sums of chi-squared variables."""

import math

import numpy as np
from scipy.special import chdtrc, expit, fdtrc

from lissom.records import Array

_STEP = 0.025
_NODES = np.arange(0, 36, _STEP).reshape(6, -1)  # in stretches, of which most integrals need one
_COSH, _SINH = np.cosh(_NODES), np.sinh(_NODES)
_SHARES = np.where(_NODES, 1, 0.5)[..., None] * _STEP / np.pi  # of the trapezium rule
_SECTIONS = np.arange(1, 160) / 160


def chi_square_tail(statistic: float, df: float, scale_df: float = np.inf) -> float:
    """P(χ²_df > statistic · χ²_k / k), for k = `scale_df`."""
    if np.isinf(scale_df):
        return float(chdtrc(df, statistic))
    return float(fdtrc(df, scale_df, statistic / df))


def _log_one_plus(real: Array, imaginary: Array) -> tuple[Array, Array]:
    """Both parts of log(1 + z) in real arithmetic, which is several times faster."""
    shifted, squared = 1 + real, imaginary * imaginary
    near_one = np.log1p(np.maximum(real * (1 + shifted) + squared, -0.9))
    sizes = np.where(real > -0.5, near_one, np.log(shifted * shifted + squared))
    return sizes / 2, np.arctan2(imaginary, shifted)


def mixture_tail(statistic: float, weights: Array, scale_df: float = np.inf) -> float:
    """P(Σ weights_j χ²₁ > statistic · χ²_k / k), for k = `scale_df`."""
    weights = weights[weights > 1e-10 * (largest := weights.max(initial=0))]
    if not math.isfinite(statistic):
        return float(statistic < 0) if statistic == statistic else np.nan
    if not len(weights):
        return 1.0
    weights, counts = weights / largest, np.ones(len(weights))
    if len(weights) > 40:  # near weights are pooled
        pool = np.rint(100 * weights).astype(int)
        sizes = np.bincount(pool)
        counts = sizes[sizes > 0].astype(float)
        weights = np.bincount(pool, weights)[sizes > 0] / counts
    statistics = np.array([statistic / largest])
    return float(mixture_tails(statistics, weights[None], counts[None], scale_df)[0])


def mixture_tails(statistics: Array, weights: Array, counts: Array, scale_df: float) -> Array:
    """The same for n finite statistics at once, with weights (n, m), the largest about 1, on χ²
    of `counts` (n, m) degrees of freedom.

    The moment generating function is inverted along a contour through its saddle point, so the
    result keeps its relative accuracy far into the tail.
    """
    # From here on, arrays are (n, terms, points), with an axis of one where they do not vary.
    shift = np.maximum(statistics, 1e-12)[:, None, None]
    twice, halves = -2 * weights[:, :, None], counts[:, None] / 2
    many = -halves @ twice
    upper = many < shift  # the smaller tail is integrated, whose saddle point lies on that side
    lower_edge = -(2 * halves.sum(axis=2, keepdims=True) + 2) / shift
    if not math.isinf(scale_df):
        lower_edge = (1e-13 - 1) * scale_df / 2 / shift
        twice = np.concatenate([twice, 2 * shift / scale_df], axis=1)
        halves = np.concatenate([halves, np.full(shift.shape, scale_df / 2)], axis=2)
        shift = 0 * shift
    edge = np.where(upper, (1e-13 - 1) / twice.min(axis=1, keepdims=True), lower_edge)
    # The search is on the logit of the way to the edge, and spares the import of scipy.optimize.
    logit = np.array(-600.0)
    for span in (640.0, 4.0):
        t = edge / (1 + np.exp(-span * _SECTIONS - logit))
        falls = halves @ (twice / (1 + twice * t)) + shift + 1 / t
        logit = logit + span / 160 * (falls * edge >= 0).sum(axis=2, keepdims=True)
    centre = edge * expit(logit + span / 320)
    width = (halves @ (twice / (1 + centre * twice)) ** 2 + centre**-2) ** -0.5
    # A hyperbola that leans to the right, where exp(-t · statistic) dies away; but gently among
    # many terms, whose own factor grows there.
    lean = 0.4 * (scale_df > many) / np.sqrt(np.maximum(many, 1))
    integrals = np.zeros(edge.shape)
    for cosh, sinh, share in zip(_COSH, _SINH, _SHARES, strict=True):
        x, y = centre + width * lean * (cosh - 1), width * sinh
        sizes, angles = _log_one_plus(twice * x, twice * y)
        exponent = -(halves @ sizes + x * shift) - 1j * (halves @ angles + y * shift)
        values = np.exp(exponent) * width * (lean * sinh + 1j * cosh) / (x + 1j * y)
        integrals += values.imag @ share
        if (abs(values[..., -1:]) <= 1e-15 * abs(integrals)).all():
            break
    return np.where(statistics > 1e-12, (integrals + ~upper).ravel().clip(0, 1), 1.0)
