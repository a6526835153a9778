"""REML, ML and GCV with their derivatives, given one expansion of the likelihood.

A criterion is a function of x = (log λ, log φ, θ), in units of log likelihood, that needs no pass
over the data. It is exact for a Gaussian model. For other families it has the value and the
gradient of the true criterion (Wood 2011) at the point of expansion, once β has converged there.
"""

import math
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lissom.fitting.likelihood import Expansion, Point
from lissom.fitting.smoothing import Smoothing
from lissom.linalg.arrow import Arrow, DenseInverse, paired_traces
from lissom.linalg.factorisation import NotPositiveDefinite
from lissom.linalg.penalty_matrix import PenaltyMatrix, PenaltyStack
from lissom.linalg.stiff import inverse_for_search
from lissom.records import Array

METHODS = ("REML", "ML", "GCV")
_LAST_DIGIT = float(np.finfo(float).eps)
_EXTENSION_ERROR = 1e-7  # for each coefficient, of derivatives that are taken at a lower λ


@dataclass(frozen=True, eq=False)
class Criterion:
    """`gamma` is mgcv's. `least_loss` is what rounding leaves of a perfect fit."""

    method: str
    smoothing: Smoothing
    n_rows: int
    has_scale: bool
    n_unpenalised: int
    gamma: float = 1.0
    least_loss: float = 0.0
    scale: float = 1.0  # φ, unless it `has_scale` to estimate

    @cached_property
    def n_free(self) -> int:
        return int(self.smoothing.free.sum())

    @property
    def estimates_scale(self) -> bool:
        """Whether log φ is part of x."""
        return self.has_scale and self.method != "GCV"

    def penalty(self, x: Array) -> PenaltyMatrix:
        return self.smoothing.at(x[: self.n_free]).matrix

    def at(self, expansion: Expansion, x: Array) -> "Evaluation":
        kind = _Prediction if self.method == "GCV" else _Laplace
        return kind(self, expansion, x)


class Evaluation:
    """The penalised fit β(x) of the expansion and a criterion there, or NotPositiveDefinite.

    Derivatives are taken in z = (log λ, θ), the parts of x that move β.
    """

    value: float
    integrated: DenseInverse  # for REML and ML, the inverse on what they integrate over
    edf: float  # for GCV
    rates: tuple[float, float, float, float]  # its slope and bend in the loss, and then in the edf

    def __init__(self, criterion: Criterion, expansion: Expansion, x: Array) -> None:
        self.criterion, self.expansion, self.x = criterion, expansion, x
        smoothing, start, size = criterion.smoothing, expansion.point, len(expansion.point.beta)
        self.penalties = smoothing.at(x[: criterion.n_free])
        self.penalty = self.penalties.matrix
        self.theta = x[len(x) - len(start.theta) :]
        if criterion.method == "GCV":  # which needs every entry
            self.inverse = expansion.hessian.inverse(self.penalty)
        else:
            self.inverse = inverse_for_search(expansion.hessian, self.penalty)

        turn = self.theta - start.theta
        gradient = expansion.gradient[:size] + expansion.mixed @ turn
        residual = gradient + self.penalty @ start.beta
        step = -self.inverse.times(residual)
        self.beta = start.beta + step
        # What the last digit of β is worth cannot be gained.
        rounding = _LAST_DIGIT**2 * float(np.abs(expansion.hessian.diagonal()) @ start.beta**2)
        self.decrement = max(-float(residual @ step) / 2 - rounding, 0.0)
        self.moves = np.concatenate([step, turn])
        bend = expansion.theta_hessian @ turn
        loss = expansion.loss + (expansion.gradient[size:] + bend / 2) @ turn
        loss += (gradient + expansion.hessian.times(step) / 2) @ step
        self.loss = max(float(loss), 0.0) + self.floor if criterion.has_scale else float(loss)
        self.theta_slope = expansion.gradient[size:] + bend + step @ expansion.mixed
        self.penalised_loss = self.loss + self.penalty.quadratic(self.beta) / 2

    @property
    def floor(self) -> float:
        """The part of the loss that may be rounding error."""
        return self.criterion.least_loss + 1e-14 * abs(self.expansion.loss)

    def _excess(self) -> Array:
        """How far x lies above where the derivatives are accurate."""
        log_sp, rest = np.split(self.x, [self.criterion.n_free])
        excess = self.criterion.smoothing.excess(log_sp, self.expansion.hessian.diagonal())
        return np.append(excess, np.zeros(len(rest)))

    @property
    def rounding(self) -> float:
        """The gain that cannot be resolved beside penalties that are large and not diagonal."""
        if not self.penalty.patches:
            return 0.0
        variances, patches = self.inverse.diagonal(), self.penalty.patches
        each = (np.tile(p.matrix.diagonal(), p.copies) @ variances[p.place] for p in patches)
        extended = _EXTENSION_ERROR * len(variances) if self._excess().any() else 0.0
        return _LAST_DIGIT * float(sum(each)) + extended

    @property
    def unit(self) -> float:
        """About φ: a loss over this is a log likelihood."""
        criterion = self.criterion
        return (
            2 * self.penalised_loss / criterion.n_rows if criterion.has_scale else criterion.scale
        )

    @property
    def point(self) -> Point:
        criterion = self.criterion
        if criterion.estimates_scale:
            return Point(self.beta, self.theta, float(self.x[criterion.n_free]))
        return Point(self.beta, self.theta, math.log(self.unit))

    @cached_property
    def _pulls(self) -> Array:
        """B (P, z), with dβ/dz = -VB."""
        return np.concatenate([self.penalties.slopes.times(self.beta).T, self.expansion.mixed], 1)

    @cached_property
    def jacobian(self) -> Array:
        """dβ/dz"""
        return -self.inverse.times(self._pulls)

    def _linear(self, weights: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian in z of weights'β."""
        count, solved = self.criterion.n_free, self.inverse.times(weights)
        gradient = -solved @ self._pulls
        half = np.zeros((len(gradient), len(gradient)))
        half[:count] = -self.penalties.slopes.times(solved) @ self.jacobian
        half[:count, :count] += self.penalties.hessian_of(
            lambda stack: -stack.times(self.beta) @ solved / 2, gradient[:count] / 2
        )
        return gradient, half + half.T

    @property
    def drift(self) -> float:
        """What the criterion gains because the weights W move with β and θ."""
        return 0.0 if self.expansion.slope is None else float(self.expansion.slope @ self.moves)

    def with_slope(self, slope: Array) -> "Evaluation":
        moved = copy(self)
        moved.expansion = replace(self.expansion, slope=slope)
        moved.value += moved.drift - self.drift
        return moved

    def _add_drift(self, gradient: Array, hessian: Array) -> None:
        if (slope := self.expansion.slope) is not None:
            first, second = self._linear(slope[: len(self.beta)])
            first[self.criterion.n_free :] += slope[len(self.beta) :]
            gradient += first
            hessian += second

    def _derivatives(self) -> tuple[Array, Array]:
        raise NotImplementedError

    def derivatives(self) -> tuple[Array, Array]:
        """The gradient and the Hessian in x.

        Far out on a plateau they may be lost to rounding. The criterion is a + b / λ there, so they
        follow from those at a lower λ.
        """
        if not self.penalty.patches or not (excess := self._excess()).any():
            return self._derivatives()
        try:
            gradient, hessian = self.criterion.at(self.expansion, self.x - excess)._derivatives()
        except NotPositiveDefinite:  # as under separation
            return self._derivatives()
        left, own = np.exp(-excess), np.flatnonzero(excess)
        gradient = np.where(excess > 0, gradient * left, gradient + hessian @ (1 - left))
        hessian *= np.outer(left, left)
        hessian[own, own] /= left[own]
        return gradient, hessian

    @property
    def averaged(self) -> Array:
        """Which log λ have the average information for their rows of that Hessian."""
        return np.zeros(self.criterion.n_free, dtype=bool)

    @cached_property
    def known_derivatives(self) -> tuple[Array, Array]:
        """`derivatives`, found once. They must not be changed in place."""
        return self.derivatives()

    def __copy__(self) -> "Evaluation":
        """A copy is made to be changed, so it must find its own derivatives."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        vars(other).pop("known_derivatives", None)
        return other

    def sensitivity(self) -> Arrow:
        """The criterion's derivative in X'WX."""
        raise NotImplementedError

    def at_best_scale(self) -> "Evaluation":
        """With log φ near its optimum, which Newton's method would be slow to reach from afar."""
        return self


class _Laplace(Evaluation):
    """(Q/φ + normaliser)/κ + ½ log|H + S| - ½ log|S|₊ - ½ M log φ, with Q the penalised loss.

    REML integrates over all of β, of which M are unpenalised; ML over the penalised ones only.
    """

    def __init__(self, criterion: Criterion, expansion: Expansion, x: Array) -> None:
        super().__init__(criterion, expansion, x)
        penalised = criterion.smoothing.penalised
        self.integrated, self.flat = self.inverse, criterion.n_unpenalised
        self.covered: Array | slice = slice(None)
        if criterion.method == "ML":
            corner = len(expansion.hessian.corner)
            self.covered = np.append(penalised[:corner], np.ones(len(penalised) - corner, bool))
            self.integrated = expansion.hessian.inverse_within(
                self.covered, self.penalty, self.inverse
            )
            self.flat = 0
        self._score()

    def at_best_scale(self) -> Evaluation:
        criterion, moved = self.criterion, copy(self)
        if criterion.has_scale:
            spare, moved.x = max(criterion.n_rows - criterion.n_unpenalised, 1), self.x.copy()
            moved.x[criterion.n_free] = math.log(2 * self.penalised_loss / spare)
            moved._score()
        return moved

    def _score(self) -> None:
        criterion, expansion, x = self.criterion, self.expansion, self.x
        self.log_scale = float(x[criterion.n_free]) if criterion.has_scale else math.log(self.unit)
        self.precision = math.exp(-self.log_scale) / criterion.gamma
        value = self.penalised_loss * self.precision + self.drift - self.flat / 2 * self.log_scale
        value += (self.integrated.log_determinant - self.penalties.log_determinant) / 2
        if normaliser := expansion.normaliser:
            start = expansion.point
            self.away = np.concatenate(
                [[self.log_scale - (start.log_scale or 0)], self.theta - start.theta]
            )
            rise = (normaliser.gradient + normaliser.hessian @ self.away / 2) @ self.away
            value += (normaliser.value + rise) / criterion.gamma
        self.value = float(value)

    def _add_determinants(self, gradient: Array, hessian: Array) -> None:
        """Completes, in place, the derivatives in log λ of the penalised loss."""
        penalties, integrated = self.penalties, self.integrated

        def linear(stack: PenaltyStack) -> Array:
            fit = stack.times(self.beta) @ self.beta * self.precision
            return (fit + integrated.traces(stack.within(self.covered))) / 2

        slopes, through_beta = penalties.slopes.within(self.covered), hessian.copy()
        gradient += integrated.traces(slopes) / 2
        first, second = penalties.log_determinant_derivatives()
        hessian += penalties.hessian_of(linear, gradient)
        if integrated.has_cheap_pair_traces:
            hessian -= (second + integrated.pair_traces(slopes)) / 2
            gradient -= first / 2
            return
        corner, size = integrated.corner, len(integrated.corner)
        hessian -= (second + paired_traces(corner, corner, slopes.within(slice(size)))) / 2
        gradient -= first / 2
        # The tail's parameters get the average information (Gilmour, Thompson and Cullis 1995).
        own = penalties.shares(self.beta) @ self._pulls[:, : len(slopes)] * self.precision
        average = (own + through_beta) / 2 + penalties.linear_curvature(gradient)
        averaged = self.averaged
        np.copyto(hessian, average, where=averaged | averaged[:, None])

    @property
    def averaged(self) -> Array:
        if self.integrated.has_cheap_pair_traces:
            return super().averaged
        return self.penalties.slopes.within(slice(len(self.inverse.corner), None)).used()

    def _derivatives(self) -> tuple[Array, Array]:
        criterion, count = self.criterion, self.criterion.n_free
        slopes = np.concatenate([self.beta @ self._pulls[:, :count] / 2, self.theta_slope])
        slopes *= self.precision
        hessian = self._pulls.T @ self.jacobian * self.precision
        hessian[count:, count:] += self.expansion.theta_hessian * self.precision
        gradient = slopes.copy()
        if count:
            self._add_determinants(gradient[:count], hessian[:count, :count])
        self._add_drift(gradient, hessian)
        if criterion.has_scale:
            order = np.array([*range(count), len(slopes), *range(count, len(slopes))])
            fit = self.penalised_loss * self.precision
            gradient = np.concatenate([gradient, [-fit - self.flat / 2]])[order]
            bordered = np.full((len(order), len(order)), fit)
            bordered[:-1, :-1], bordered[-1, :-1], bordered[:-1, -1] = hessian, -slopes, -slopes
            hessian = bordered[order[:, None], order]
        if normaliser := self.expansion.normaliser:
            own = slice(not criterion.has_scale, None)
            slope = normaliser.gradient + normaliser.hessian @ self.away
            gradient[count:] += slope[own] / criterion.gamma
            hessian[count:, count:] += normaliser.hessian[own, own] / criterion.gamma
        return gradient, hessian

    def sensitivity(self) -> Arrow:
        pattern = self.integrated.selected().scaled(0.5)
        if isinstance(self.covered, np.ndarray):
            return pattern.spread(self.covered[: len(self.expansion.hessian.corner)])
        return pattern


class _Prediction(Evaluation):
    """GCV, as n/2 log(D / (n - κτ)²), or with a known scale UBRE, as D/2 + κτ. τ is the edf."""

    def __init__(self, criterion: Criterion, expansion: Expansion, x: Array) -> None:
        super().__init__(criterion, expansion, x)
        n, gamma = criterion.n_rows, criterion.gamma
        shrunk = float(self.inverse.shrinkage(self.penalty).sum())
        self.edf = criterion.smoothing.rank + criterion.n_unpenalised - shrunk
        spare = n - gamma * self.edf
        if not criterion.has_scale:
            self.value = self.loss / self.unit + gamma * self.edf
            self.rates = (1 / self.unit, 0.0, gamma, 0.0)
        elif spare <= 0:
            self.value, self.rates = math.inf, (0.0, 0.0, 0.0, 0.0)
        else:
            self.value = n / 2 * math.log(self.loss) - n * math.log(spare)
            per_edf = n * gamma / spare
            self.rates = (n / 2 / self.loss, -n / 2 / self.loss, per_edf, per_edf**2 / n)
        self.value += self.drift

    @cached_property
    def _shrunk(self) -> Array:
        """VSV"""
        return self.inverse.corner @ (self.penalty @ self.inverse.corner)

    def _derivatives(self) -> tuple[Array, Array]:
        covariance, jacobian = self.inverse.corner, self.jacobian
        loss_first, loss_second = self._linear(-(self.penalty @ self.beta))
        loss_second += jacobian.T @ self.expansion.hessian.times(jacobian)
        frequentist = Arrow(covariance @ self.expansion.hessian.corner @ covariance)
        slopes = self.penalties.slopes
        edf_first = -frequentist.traces(slopes)
        edf_second = self.penalties.hessian_of(lambda stack: -frequentist.traces(stack), edf_first)
        edf_second += 2 * paired_traces(covariance, frequentist.corner, slopes)
        per_loss, loss_bend, per_edf, edf_bend = self.rates
        gradient = per_loss * loss_first + per_edf * edf_first
        hessian = per_loss * loss_second + per_edf * edf_second
        hessian += edf_bend * np.outer(edf_first, edf_first)
        if loss_bend:
            hessian += np.outer(loss_bend * loss_first, loss_first / self.loss)
        self._add_drift(gradient, hessian)
        return gradient, hessian

    def sensitivity(self) -> Arrow:
        return Arrow(self.rates[2] * self._shrunk)
