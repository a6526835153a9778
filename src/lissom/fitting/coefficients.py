"""Newton's method for the coefficients at fixed smoothing parameters (penalised IRLS)."""

import math
from copy import copy
from dataclasses import replace

import numpy as np

from lissom.fitting.criteria import Evaluation
from lissom.fitting.likelihood import Expansion, Point
from lissom.fitting.start import Objective
from lissom.linalg.arrow import Arrow
from lissom.linalg.factorisation import NotPositiveDefinite
from lissom.linalg.penalty_matrix import PenaltyMatrix
from lissom.records import Array

_MOST_STEPS = 60
_MOST_HALVINGS = 16


class NoProgress(ArithmeticError):
    """No step could be found that lowers the penalised loss."""


def evaluate(objective: Objective, expansion: Expansion, x: Array) -> Evaluation:
    """The criterion, with the Hessian made positive definite if it is not."""
    criterion = objective.criterion
    if criterion.estimates_scale and expansion.point.log_scale is None:
        x = x.copy()
        x[criterion.n_free] = math.log(
            2 * (expansion.loss + criterion.least_loss) / criterion.n_rows
        )
    try:
        return criterion.at(expansion, x)
    except NotPositiveDefinite:
        if expansion.curvature == "observed" and not objective.likelihood.family.is_canonical:
            return evaluate(objective, objective.likelihood.expand(expansion.point, "expected"), x)
    hessian = expansion.hessian
    sizes = np.abs(hessian.corner.diagonal())
    for ridge in 10.0 ** np.arange(-13, 2, 2):  # where rounding, or separation, makes it singular
        corner = hessian.corner + np.diag(ridge * (sizes + 1e-12 * sizes.max() + 1e-200))
        try:
            return criterion.at(replace(expansion, hessian=replace(hessian, corner=corner)), x)
        except NotPositiveDefinite:
            continue
    raise NoProgress


def descend(
    objective: Objective,
    base: Expansion,
    target: Point,
    penalty: PenaltyMatrix,
    slack: float,
    along: Arrow | None = None,
) -> Expansion:
    """The expansion at the target, or short of it if the penalised loss is worse there."""
    start = base.point.beta
    ceiling = base.loss + penalty.quadratic(start) / 2 + slack + 1e-13 * abs(base.loss)
    if (turn := target.theta - base.point.theta).any():
        ceiling += abs(base.gradient[len(start) :] @ turn) + abs(turn @ base.theta_hessian @ turn)
        ceiling += 0.5 * abs(base.loss) * np.abs(turn).max()
    beta = target.beta
    for failures in range(_MOST_HALVINGS):
        trial = objective.likelihood.expand(replace(target, beta=beta), along=along)
        if trial.loss + penalty.quadratic(beta) / 2 <= ceiling < math.inf:
            return trial
        beta = start + (beta - start) / (2 if failures < 2 else 4 if failures < 4 else 16)
    raise NoProgress


def step_to(
    objective: Objective,
    base: Expansion,
    target: Evaluation,
    sloped: bool,
    slope: Array | None = None,
) -> Evaluation:
    """One pass, at the fit that `target` predicts.

    `sloped` asks for the criterion's exact gradient too, unless an earlier `slope` is to serve.
    """
    wanted = sloped and slope is None and math.isfinite(target.value)
    slack = 1e-5 * target.unit + 100 * objective.criterion.least_loss
    along = target.sensitivity() if wanted else None
    expansion = descend(objective, base, target.point, target.penalty, slack, along)
    expansion = expansion if slope is None else replace(expansion, slope=slope)
    return evaluate(objective, expansion, target.x)


def with_true_gradient(objective: Objective, current: Evaluation) -> Evaluation:
    """With the slope for its own X'WX. That of `step_to` is for the X'WX of the pass before."""
    if not math.isfinite(current.value):
        return current
    point, along = current.expansion.point, current.sensitivity()
    return current.with_slope(objective.likelihood.slope(point, along))


def pirls(objective: Objective, current: Evaluation, tolerance: float, sloped: bool) -> Evaluation:
    """Steps until one promises to gain less log likelihood than `tolerance`."""
    previous = math.inf
    for _ in range(_MOST_STEPS):
        # At a true minimum the observed Hessian is definite, so press on until it is.
        wanted = tolerance if current.expansion.curvature == "observed" else min(tolerance, 1e-6)
        if abs(current.drift) > 3:  # the criterion would be far from its converged value
            wanted = min(wanted, 1e-9)
        if current.decrement <= wanted * current.unit + 10 * objective.criterion.least_loss:
            break
        # Under separation every step gains 1/e of the one before, so take several at once.
        creeping = (
            current.decrement < 0.5 * current.unit and 0.33 < current.decrement / previous < 0.4
        )
        previous, start = current.decrement, current.expansion.point.beta
        if creeping:
            current = copy(current)
            current.beta = start + 6 * (current.beta - start)
        current = step_to(objective, current.expansion, current, sloped)
    return current
