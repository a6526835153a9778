"""The log gamma function as Stirling's formula and a remainder.

Likelihoods subtract large log gammas from each other. With the formula's part cancelled by hand,
what is left is small and accurate, and its series is much quicker than SciPy's polygamma.
"""

import numpy as np

from lissom.records import Array

LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))

_SHIFT = 10  # from here on the series is exact to rounding
_TERMS = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156])
_POWERS = -1.0 - 2 * np.arange(len(_TERMS))
_SERIES = _TERMS * np.cumprod([np.ones_like(_POWERS), _POWERS, _POWERS - 1, _POWERS - 2], axis=0)


def remainder(x: Array | float, order: int) -> Array:
    """δ(x) = log Γ(x) - (x - ½) log x + x - ½ log 2π and derivatives up to 3, (order + 1, n)."""
    x = np.atleast_1d(np.asarray(x, dtype=float))
    small = np.flatnonzero(x < _SHIFT)
    shifted = x.copy()
    shifted[small] += _SHIFT
    power = 1 / shifted
    inverse, square = power.copy(), power * power
    result = np.empty((order + 1, len(x)))
    for row, terms in zip(result, _SERIES, strict=False):
        row[:] = terms[-1]
        for term in terms[-2::-1]:
            row *= square
            row += term
        row *= power
        power *= inverse
    if len(small):
        for row, step in zip(result, _steps_down(x[small], order), strict=False):
            row[small] += step
    return result


def remainder_in_log(x: Array | float, order: int) -> Array:
    """δ(x) and its derivatives with respect to log x, (order + 1, n)."""
    terms = remainder(x, order)
    for row in range(1, order + 1):
        terms[row:] *= x
    if order >= 3:
        terms[3] += 3 * terms[2] + terms[1]
    if order >= 2:
        terms[2] += terms[1]
    return terms


def _steps_down(x: Array, order: int) -> list[Array]:
    """δ(x) - δ(x + _SHIFT) and its derivatives, by Γ(x + 1) = x Γ(x)."""
    near, far = 1 / x, 1 / (x + _SHIFT)
    log_ratio = np.log1p(_SHIFT * near)
    product, sums = np.ones_like(x), np.zeros((order, len(x)))
    for step in range(1, _SHIFT):
        power = inverse = 1 / (x + step)
        product *= inverse
        for row in sums:
            row += power
            power = power * inverse
    steps = [(x + 0.5) * log_ratio + np.log(product / far ** (_SHIFT - 1)) - _SHIFT]
    if order >= 1:
        steps.append(log_ratio - (near + far) / 2 - sums[0])
    if order >= 2:
        steps.append(far - near + (near * near + far * far) / 2 + sums[1])
    if order >= 3:
        steps.append(near * near * (1 - near) - far * far * (1 + far) - 2 * sums[2])
    return steps


def factorial_excess(y: Array) -> Array:
    """log y! - y log y + y, which is 0 at y = 0: minus the log Poisson density at its mean."""
    positive = np.where(y > 0, y, 1.0)
    return (y > 0) * (remainder(positive, 0)[0] + 0.5 * np.log(positive) + LOG_ROOT_TWO_PI)


def pooled_counts(y: Array, w: Array) -> tuple[Array, Array]:
    """Small whole numbers as their distinct values with summed weights; other y as they are."""
    if len(y) and y.max() < 4 * len(y):
        whole = y.astype(np.intp)
        if np.array_equal(whole, y):
            totals = np.bincount(whole, w)
            seen = np.flatnonzero(totals)
            return seen.astype(float), totals[seen]
    return y, w
