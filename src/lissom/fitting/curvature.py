"""The criterion's Hessian, where the average information is too far from it."""

from contextlib import suppress

import numpy as np

from lissom.fitting.criteria import Evaluation
from lissom.linalg.factorisation import NotPositiveDefinite
from lissom.records import Array

_STEP = 1e-4
# The two differ by at most about the standard error of log λ, as a share of either.
_MOST_VARIANCE = 0.03
# On a plateau a difference of gradients is only rounding error, but the curvature equals the slope.
FLAT = 1e-3


def _variances(hessian: Array) -> Array:
    """Of each parameter. A direction of negative curvature counts by its size."""
    values, vectors = np.linalg.eigh(hessian)
    return np.square(vectors) @ (1 / abs(values).clip(1e-12))


def exact_hessian(best: Evaluation, hessian: Array) -> Array:
    """`hessian`, with differences of the gradient in the averaged rows of ill-known log λ.

    Each such row costs two factorisations.
    """
    felt = abs(hessian.diagonal()) > FLAT
    averaged = np.flatnonzero(best.averaged)
    if len(flat := averaged[~felt[averaged]]):
        hessian = hessian.copy()
        hessian[flat, flat] = np.maximum(hessian[flat, flat], abs(best.known_derivatives[0][flat]))
    averaged = averaged[felt[averaged]]
    if len(averaged):
        averaged = averaged[_variances(hessian)[averaged] > _MOST_VARIANCE]
    if not len(averaged):
        return hessian
    known, missed = best.known_derivatives[1], np.zeros_like(hessian)
    for j, move in zip(averaged, _STEP * np.eye(len(known))[averaged], strict=True):
        with suppress(NotPositiveDefinite):  # as under separation
            up, down = (best.criterion.at(best.expansion, best.x + each) for each in (move, -move))
            differences = (up.derivatives()[0] - down.derivatives()[0]) / (2 * _STEP)
            missed[j, : len(known)] = differences - known[j]
    missed *= felt
    missed[:, averaged] /= 2
    return hessian + missed + missed.T


class Overshoots:
    """The curvature that the average information lacks in a correlation, by the secant.

    With little variance it can be a hundred times too small, and Newton's method then zigzags.
    """

    def __init__(self, first: Evaluation) -> None:
        self.own = np.flatnonzero(first.averaged & ~first.criterion.smoothing.free_multipliers)
        self.missed, self.x, self.gradient = np.zeros(len(self.own)), first.x, 0 * first.x

    def stiffened(self, x: Array, gradient: Array, hessian: Array) -> Array:
        """The Hessian for a step from x, which must be the point after that of the last call."""
        if not len(own := self.own):
            return hessian
        step, before = x - self.x, self.gradient[own]
        unforeseen = gradient[own] - before - hessian[own] @ step
        secant = np.divide(unforeseen, step[own], out=self.missed.copy(), where=step[own] != 0)
        self.missed = secant.clip(0, np.where(before * gradient[own] < 0, np.inf, self.missed))
        self.x, self.gradient, hessian = x, gradient, hessian.copy()
        hessian[own, own] += self.missed
        return hessian
