"""The log gamma function as Stirling's formula and a remainder.

Likelihoods subtract large log gammas from each other. With the formula's part cancelled by hand,
what is left is small and accurate, and its series is much quicker than SciPy's polygamma.
"""

import numpy as np

from lissom.records import Array

LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))

_SHIFT = 10  # from here on the series is exact to rounding
_PAIRED = np.array([[j * (_SHIFT - j)] for j in range(1, _SHIFT // 2)], dtype=float)
_TERMS = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156])
_POWERS = -1.0 - 2 * np.arange(len(_TERMS))
_SERIES = _TERMS * np.cumprod([np.ones_like(_POWERS), _POWERS, _POWERS - 1, _POWERS - 2], axis=0)


def remainder(x: Array | float, order: int) -> Array:
    """δ(x) = log Γ(x) - (x - ½) log x + x - ½ log 2π and derivatives up to 3, (order + 1, n)."""
    x = np.atleast_1d(np.asarray(x, dtype=float))
    # Shifting a moderate x costs less than picking out the small ones, and is nearly as exact.
    small = slice(None) if x.max(initial=0) < 2 * _SHIFT else np.flatnonzero(x < _SHIFT)
    inverse = x.copy()
    inverse[small] += _SHIFT
    np.reciprocal(inverse, out=inverse)
    square, terms = inverse * inverse, _SERIES[: order + 1].T[::-1, :, None]
    result = terms[0] * square
    for term in terms[1:-1]:
        result += term
        result *= square
    result += terms[-1]
    for row in range(order + 1):
        result[row:] *= inverse
    if len(shifted := x[small]):
        for values, step in zip(result, _steps_down(shifted, order), strict=True):
            values[small] += step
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
    # (x + j)(x + _SHIFT - j) is x (x + _SHIFT) plus a constant, so the factors go in pairs.
    centre, pairs = x + _SHIFT / 2, x * (x + _SHIFT) + _PAIRED
    np.reciprocal(pairs, out=pairs)
    middle, eighth = 1 / centre, np.square(np.square(far * far))
    steps = [(x + 0.5) * log_ratio + np.log(pairs.prod(axis=0) * middle / (eighth * far)) - _SHIFT]
    if order >= 1:
        first = pairs.sum(axis=0)
        steps.append(log_ratio - (near + far) / 2 - 2 * centre * first - middle)
    if order >= 2:
        second, square = np.einsum("jn,jn->n", pairs, pairs), centre * centre
        ends = near * (near / 2 - 1) + far * (far / 2 + 1)
        steps.append(ends + 4 * square * second - 2 * first + middle * middle)
    if order >= 3:
        third = np.einsum("jn,jn,jn->n", pairs, pairs, pairs)
        ends = near * near * (1 - near) - far * far * (1 + far)
        steps.append(ends - centre * (16 * square * third - 12 * second) - 2 * middle / square)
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
