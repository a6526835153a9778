"""What a fit keeps of the optimum: coefficients, covariance, degrees of freedom and totals."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Annotated

import numpy as np

from lissom.families.base import Family, Normaliser
from lissom.fitting.criteria import Evaluation
from lissom.fitting.curvature import FLAT, exact_hessian
from lissom.fitting.likelihood import Point, Totals
from lissom.fitting.null_model import first_null_pass, null_deviance
from lissom.fitting.outer import Optimum
from lissom.fitting.shapes import Shapes, hold_shapes, without_aliased
from lissom.fitting.smoothing import Smoothing
from lissom.fitting.start import Problem
from lissom.fitting.status import Status
from lissom.linalg.arrow import Arrow, BorderedArrow, BorderedInverse, DenseInverse
from lissom.linalg.block_diagonal import BlockInverse
from lissom.linalg.factorisation import NotPositiveDefinite
from lissom.linalg.penalty_matrix import PenaltyMatrix
from lissom.linalg.sparse import SparseInverse
from lissom.penalties.diagonal import DiagonalPenalty
from lissom.penalties.total import PlacedPenalty, TotalPenalty
from lissom.records import Array, Count, Range, Shape, record, require


@record("Solution")
class Solution:
    """The posterior of β. Its covariance is `scale` times `inverse`, (H + S)⁻¹.

    `information` is H without a grouped term's rows. `sp_hessian` is the criterion's Hessian in the
    log of those `sp` that were `chosen`. Where H is the expected information and not the observed,
    β moves with each such log λ by -(H + S)⁻¹ (S_j β + `extra_pulls`).
    """

    beta: Annotated[Array, Shape("self.inverse.size")]
    theta: Annotated[Array, Shape("_")]
    inverse: DenseInverse
    information: Annotated[Array, Shape("_ _")]
    aliased: Annotated[Array, Shape("_", int), Range(0, below="self.beta.size")]
    edf: Annotated[Array, Shape("self.beta.size")]
    sp_names: Annotated[tuple[str, ...], Shape("m")]
    sp: Annotated[Array, Shape("m"), Range(0)]
    chosen: Annotated[Array, Shape("m", bool)]
    penalties: tuple[PlacedPenalty, ...]
    sp_hessian: Annotated[Array, Shape("c c")]
    scale: Annotated[float, Range(0, below=math.inf)]
    deviance: float
    null_deviance: float
    log_likelihood: float
    criterion: float
    method: str
    n_obs: Annotated[int, Range(1, 2**62)]
    status: Status
    extreme_rows: Count
    extra_pulls: Annotated[Array, Shape("self.beta.size c")] | None = None
    shapes: Shapes | None = None
    scale_is_given: bool = False

    def _validate(self) -> None:
        require(self.information.shape == self.inverse.corner.shape, "its matrices differ in size")
        require(len(self.sp_hessian) == self.chosen.sum(), "its Hessian is of other parameters")
        fits = not self.shapes or len(self.shapes.free_beta) == len(self.beta)
        require(fits, "its shapes are of other coefficients")
        for each in self.penalties:
            is_within = each.place.stop <= len(self.beta) and (each.numbers < len(self.sp)).all()
            require(is_within, "a penalty lies outside it")
        merged = self.penalties[0].penalty
        is_whole = (merged.n_parameters, merged.size) == (len(self.sp), len(self.beta))
        require(is_whole and isinstance(merged, DiagonalPenalty), "its diagonal penalty is partial")

    @cached_property
    def total_penalty(self) -> TotalPenalty:
        """S, with its derivatives in the logs of the `chosen` parameters."""
        return TotalPenalty(self.penalties, self.sp, self.chosen)

    @property
    def penalty(self) -> PenaltyMatrix:
        return self.total_penalty.matrix

    @cached_property
    def smoothing(self) -> Smoothing:
        """With every parameter given, at its value in the fit."""
        return Smoothing(self.sp_names, self.penalties, self.sp)

    @property
    def penalised(self) -> Array:
        """Which coordinates of β have any penalty."""
        return self.smoothing.penalised

    @property
    def sp_precision(self) -> Array:
        """`sp_hessian`, with a faint prior on correlations.

        Where effects follow from others, some of their correlations move nothing, and would divide
        one rounding error by another.
        """
        return self.sp_hessian + np.diag(FLAT * ~self.smoothing.multipliers[self.chosen])

    def whole_information(self) -> Arrow:
        """H with a grouped term's rows, which follow from the inverse."""
        inverse = self.inverse
        if not isinstance(inverse, BorderedInverse):
            return Arrow(self.information)
        assert isinstance(inverse.tail, SparseInverse | BlockInverse)
        whole, own = inverse.tail.matrix, self.penalty.within(slice(len(inverse.corner), None))
        return BorderedArrow(self.information, whole.times(inverse.coupling), whole.plus(own, -1))

    @property
    def residual_df(self) -> float:
        return self.n_obs - float(self.edf.sum())


def _totals_of_quadratic(best: Evaluation, point: Point) -> Totals:
    """No further pass is needed."""
    expansion = best.expansion
    loss = expansion.loss_at(point.beta)
    assert expansion.normaliser is not None
    moved = (point.log_scale or 0) - (expansion.point.log_scale or 0)
    value = expansion.normaliser.value + moved * expansion.normaliser.gradient[0]
    normaliser = replace(expansion.normaliser, value=value)
    return Totals(expansion.hessian, loss, 2 * loss, np.array([2 * loss, 0]), normaliser, 0)


def _last_pass_serves(family: Family, best: Evaluation) -> bool:
    """Whether the rows are many, and the fit within 0.005 standard errors of its last pass."""
    plain = family.is_canonical and not (family.has_scale or family.needs_levels or len(best.theta))
    return plain and best.criterion.n_rows > 100_000 and best.decrement < 1e-5


def _scale(family: Family, totals: Totals, n_rows: int, spare: float, smooth: bool) -> float:
    """Pearson's estimate, with Fletcher's (2012) correction where mgcv has it and `glm` has not."""
    if not family.has_scale:
        return 1.0
    if spare < 1e-6:
        return math.nan
    pearson, skew = totals.scale_sums
    return pearson / spare / (1 + max(skew / n_rows, -0.9) * smooth)


def _log_likelihood(family: Family, totals: Totals, log_scale: float, best_scale: float) -> float:
    if not family.has_likelihood:
        return math.nan
    normaliser: Normaliser = totals.normaliser
    if not family.has_scale:
        return -totals.loss - normaliser.value
    moved = math.log(best_scale) - log_scale
    rise = moved * (normaliser.gradient[0] + moved * normaliser.hessian[0, 0] / 2)
    return -totals.loss / best_scale - normaliser.value - rise


def _criterion(best: Evaluation, totals: Totals) -> float:
    """The criterion's value on mgcv's scale."""
    criterion = best.criterion
    n, gamma = criterion.n_rows, criterion.gamma
    if criterion.method == "GCV":
        score = best.value - best.drift
        if criterion.has_scale:
            return 2 * n * math.exp(2 * score / n)
        return (2 * score / n - 1) * criterion.scale
    left_out = 0 if best.expansion.normaliser else totals.normaliser.value / gamma
    flat = criterion.n_unpenalised * (criterion.method == "REML")
    return best.value + left_out - flat / 2 * math.log(2 * math.pi / gamma)


def _profiled(hessian: Array, count: int) -> Array:
    """The Hessian in the first `count` variables, with the others at their optimum."""
    cross = hessian[:count, count:]
    if not cross.size:
        return hessian[:count, :count]
    return (
        hessian[:count, :count]
        - cross @ np.linalg.lstsq(hessian[count:, count:], cross.T, 1e-15)[0]
    )


def _lost_to_shapes(inverse: DenseInverse, information: Arrow, binding: Array) -> Array:
    """The degrees of freedom that each coordinate gives up to the binding inequalities."""
    pulled = inverse.times(binding.T)
    lengths = np.sqrt(np.einsum("ij,ji->i", binding, pulled))
    pulled, binding = pulled / lengths, binding / lengths[:, None]
    shared = pulled @ np.linalg.pinv(binding @ pulled, rcond=1e-10, hermitian=True)
    return np.einsum("ij,ij->i", shared, information.times(pulled))


def _extra_pulls(best: Evaluation, information: Arrow, beta: Array) -> Array:
    slopes = best.criterion.smoothing.at(best.x[: best.criterion.n_free]).slopes
    moves = best.inverse.times(slopes.times(beta).T)
    return information.times(moves) - best.expansion.hessian.times(moves)


def conclude(problem: Problem, optimum: Optimum) -> Solution:
    objective, best = optimum.objective, optimum.evaluation
    family, criterion, aliased = objective.likelihood.family, objective.criterion, objective.aliased
    point, shapes, binding, held = best.point, None, np.zeros((0, 0)), True
    if problem.inequalities is not None:
        point, free, binding, held = hold_shapes(optimum, problem.inequalities)
        inequalities = without_aliased(problem.inequalities, aliased)
        shapes = Shapes.of(problem.likelihood.matrix, problem.sample, inequalities, free)
    information, inverse = best.expansion.hessian, best.inverse
    null_pass = first_null_pass(problem, optimum)
    if family.is_quadratic:
        totals = _totals_of_quadratic(best, point)
    elif problem.inequalities is None and _last_pass_serves(family, best):
        totals = objective.likelihood.totals_near(best.expansion, point, null_pass)
    else:
        totals = objective.likelihood.totals(point, null_pass)
        if not math.isfinite(totals.loss):  # the last, untried step left the family's range
            point = best.expansion.point
            totals = objective.likelihood.totals(point)
        with suppress(NotPositiveDefinite):  # as under separation; the fitter's was made definite
            inverse, information = totals.information.inverse(best.penalty), totals.information
    inverse = inverse.kept()
    if len(aliased):
        corner = inverse.corner.copy()
        corner[aliased, aliased] = 0
        inverse = replace(inverse, corner=corner)
    edf = 1 - inverse.shrinkage(best.penalty)
    edf[aliased] = 0
    if len(binding):
        edf -= _lost_to_shapes(inverse, information, binding)
    n_rows, smoothing = criterion.n_rows, criterion.smoothing
    smooth = len(smoothing.names) > 0
    scale = _scale(family, totals, n_rows, n_rows - edf.sum(), smooth)
    log_scale = point.log_scale or 0.0
    likeliest = max(totals.deviance, 2 * criterion.least_loss) / n_rows
    if problem.known_scale:
        scale = likeliest = problem.known_scale
    elif criterion.estimates_scale and len(point.theta):  # φ and θ only make sense as a pair
        scale = likeliest = math.exp(log_scale)
    elif smooth and family.has_scale and not family.is_normal:
        likeliest = math.exp(log_scale) if criterion.estimates_scale else scale
    sp = smoothing.values(best.x[: criterion.n_free])
    chosen = smoothing.free & (sp > smoothing.least * (1 + 1e-9))  # one at its limit is as if given
    among = np.ix_(chosen[smoothing.free], chosen[smoothing.free])
    extra_pulls = None
    if information is not best.expansion.hessian and criterion.n_free and not family.is_canonical:
        extra_pulls = _extra_pulls(best, information, point.beta)
    return Solution(
        beta=point.beta,
        theta=point.theta.copy(),
        inverse=inverse,
        information=information.corner,
        aliased=aliased,
        edf=edf,
        sp_names=smoothing.names,
        sp=sp,
        chosen=chosen,
        penalties=smoothing.penalties,
        sp_hessian=_profiled(exact_hessian(best, optimum.hessian), criterion.n_free)[among],
        scale=float(scale),
        deviance=float(totals.deviance),
        null_deviance=float(null_deviance(problem, optimum, null_pass, totals.others)),
        log_likelihood=float(_log_likelihood(family, totals, log_scale, likeliest)),
        criterion=float(_criterion(best, totals)),
        method=criterion.method,
        n_obs=n_rows,
        status=optimum.status if held else "no progress",
        extreme_rows=int(totals.extreme_rows),
        extra_pulls=extra_pulls,
        shapes=shapes,
        scale_is_given=problem.known_scale is not None,
    )
