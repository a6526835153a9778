"""The cubic smoothing spline as a Kalman filter (Wecker and Ansley 1983), for eight lams at once.

The state is (f, f'), and f'' is white noise of intensity q = 1 / lam. What the knots on one side
say of the state, a mean m and a covariance P, is held as nine numbers up to a common factor:

    s,    (a, b, c) = s · (P₀₀, P₀₁, P₁₁),    d = s · det P,
    (u, v) = s · m,    (y, z) = d · (η₀, -η₁) for η = P⁻¹ m.

In this form both steps are linear, knowing nothing is exactly (s, a, b, c, d) = (0, 0, 0, 0, 1),
and those five are only ever sums of positive terms. So no digits are lost, however close the knots.

`gaps[i]` lies before knot i, with a zero at each end. `totals` are weights times mean responses.
"""

import math
from typing import Any

import numpy as np

from lissom.compiled.jit import kernel
from lissom.compiled.lanes import WIDTH, filled, lane, load, split_exponent, store
from lissom.records import Array

_BLOCK = 256
_STATE = 9 * WIDTH


@kernel
def _ignorance() -> Any:
    zero = filled(0.0)
    return zero, zero, zero, zero, filled(1.0), zero, zero, zero, zero


@kernel
def _advance(state: Any, h: float, q: Any) -> Any:
    """The state a distance h further on, scaled to s = 1 once two knots have been seen."""
    s, a, b, c, d, u, v, y, z = state
    q1 = q * h
    q2 = q1 * (h / 2)
    q3 = q1 * (h * h * (1 / 3))
    r = 1.0 / s if lane(s, 0) > 0 else filled(1.0)
    return (
        r * s,
        r * (a + (2 * h) * b + (h * h) * c + q3 * s),
        r * (b + h * c + q2 * s),
        r * (c + q1 * s),
        r * (d + q1 * (a + h * b) + q3 * (c + 0.25 * q1 * s)),
        r * (u + h * v),
        r * v,
        r * (y + q1 * u + q2 * v),
        r * (z + h * y + q2 * u + 0.5 * q3 * v),
    )


@kernel
def _observe(state: Any, weight: float, total: float) -> Any:
    s, a, b, c, d, u, v, y, z = state
    means = u + total * a, v + total * b - weight * z, y + total * d, z
    return (s + weight * a, a, b, c + weight * d, d, *means)


@kernel
def _meet(left: Any, right: Any) -> Any:
    """(s, a, u) given both sides. `right` is mirrored: it was filtered from the last knot down."""
    sl, al, bl, cl, dl, ul, _, yl, zl = left
    sr, ar, br, cr, dr, ur, _, yr, zr = right
    s = sl * dr + sr * dl + al * cr + ar * cl + 2.0 * bl * br
    return s, al * dr + ar * dl, ul * dr + ur * dl + al * yr + ar * yl + bl * zr + br * zl


@kernel
def _derivatives(left: Any, right: Any) -> Any:
    """f' and f'' / q given both sides, times the s of `_meet`."""
    sl, al, bl, cl, dl, ul, vl, yl, zl = left
    sr, ar, br, cr, dr, ur, vr, yr, zr = right
    slope = vl * dr - vr * dl + cl * zr - cr * zl + bl * yr - br * yl
    return slope, sl * zr + sr * zl - bl * ur - br * ul - al * vr - ar * vl


@kernel
def _keep(memory: Array, slot: int, state: Any) -> None:
    for k in range(9):
        store(memory, slot * _STATE + k * WIDTH, state[k])


@kernel
def _recall(memory: Array, slot: int) -> Any:
    at = slot * _STATE
    return (
        load(memory, at),
        load(memory, at + WIDTH),
        load(memory, at + 2 * WIDTH),
        load(memory, at + 3 * WIDTH),
        load(memory, at + 4 * WIDTH),
        load(memory, at + 5 * WIDTH),
        load(memory, at + 6 * WIDTH),
        load(memory, at + 7 * WIDTH),
        load(memory, at + 8 * WIDTH),
    )


@kernel
def likelihood(gaps: Array, weights: Array, totals: Array, noise: Array, out: Array) -> None:
    """For each q in `noise` (8 k,), `out` (2, 8 k) gets what REML needs. Weights are positive.

    These are the penalised sum of squares, and a log determinant up to a constant.
    """
    for first in range(0, len(noise), WIDTH):
        q = load(noise, first)
        state = _ignorance()
        squares, product, exponents = filled(0.0), filled(1.0), filled(0.0)
        for i in range(len(weights)):
            ahead = _advance(state, gaps[i], q)
            state = _observe(ahead, weights[i], totals[i])
            if i > 1:
                surprise = totals[i] - weights[i] * ahead[5]
                squares = squares + surprise * surprise * (1.0 / state[0]) * (1.0 / weights[i])
                product, exponent = split_exponent(product * state[0])
                exponents = exponents + exponent
        store(out, first, squares)
        for k in range(WIDTH):
            out[1, first + k] = math.log(lane(product, k)) + math.log(2.0) * lane(exponents, k)


@kernel
def smooth(
    gaps: Array,
    weights: Array,
    totals: Array,
    noise: Array,
    starts: Array,
    rows: Array,
    sums: Array,
    curve: Array,
    spread: Array,
) -> None:
    """Meet the filters from both ends at each knot (Fraser and Potter 1969). Weights may be zero.

    For each q in `noise` (8 k,), `sums` (4, 8 k) gets the sums over knots of the leverages, of one
    less the leverages and of the squared residuals, then the leave-one-out sum over `rows`: their
    weights and their distances from the knot's mean (2, n), where knot i begins at `starts[i]`.
    For a single q, `curve` (3, m) gets f, f' and f'', and `spread` (2, m) the variance of f and the
    determinant of the covariance of (f, f'). `starts`, `curve` and `spread` may each be empty.
    """
    m = len(weights)
    blocks = (m + _BLOCK - 1) // _BLOCK
    # The left filter is kept at the start of each block and run again, so its states stay in cache.
    checkpoints, lefts = np.empty(blocks * _STATE), np.empty(_BLOCK * _STATE)
    for first in range(0, len(noise), WIDTH):
        q = load(noise, first)
        left = right = _ignorance()
        for block in range(blocks - 1):
            _keep(checkpoints, block, left)
            for i in range(block * _BLOCK, (block + 1) * _BLOCK):
                left = _observe(_advance(left, gaps[i], q), weights[i], totals[i])
        _keep(checkpoints, blocks - 1, left)
        trace = slack = squares = left_out = filled(0.0)
        for block in range(blocks - 1, -1, -1):
            start, stop = block * _BLOCK, min((block + 1) * _BLOCK, m)
            left = _recall(checkpoints, block)
            for i in range(start, stop):
                left = _advance(left, gaps[i], q)
                _keep(lefts, i - start, left)
                left = _observe(left, weights[i], totals[i])
            for i in range(stop - 1, start - 1, -1):
                weight, total = weights[i], totals[i]
                left, right = _recall(lefts, i - start), _advance(right, gaps[i + 1], q)
                s, a, u = _meet(left, right)
                right = _observe(right, weight, total)
                whole = s + weight * a
                r = 1.0 / whole
                miss = (total / weight if weight > 0 else 0.0) * s - u
                trace = trace + weight * a * r
                slack = slack + s * r
                squares = squares + weight * (miss * r) * (miss * r)
                if len(starts):
                    for j in range(starts[i], starts[i + 1]):
                        error = (rows[1, j] * whole + miss) / (s + (weight - rows[0, j]) * a)
                        left_out = left_out + rows[0, j] * error * error
                if curve.size:
                    slope, bend = _derivatives(left, right)
                    curve[0, i] = lane((u + total * a) * r, 0)
                    curve[1, i] = lane(slope * r, 0)
                    curve[2, i] = lane(bend * r * q, 0)
                if spread.size:
                    spread[0, i] = lane(a * r, 0)
                    spread[1, i] = lane(left[4] * r * right[4], 0)
        for k, value in enumerate((trace, slack, squares, left_out)):
            store(sums, k * len(noise) + first, value)
