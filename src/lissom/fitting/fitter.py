"""The search for the smoothing parameters.

Each round minimises the criterion of the latest expansion, which costs nothing in the number of
rows, and then expands again at the answer. That criterion has the true gradient, so the rounds end
at the true optimum. A round that does not lower the true criterion is taken again with damping.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lissom.design.rows import MemorySource
from lissom.errors import DataError
from lissom.fitting.coefficients import NoProgress, descend, evaluate, settle, step_to
from lissom.fitting.criteria import Evaluation
from lissom.fitting.likelihood import Expansion, Point
from lissom.fitting.newton import Minimum, minimise
from lissom.fitting.start import Problem, Setting, set_up
from lissom.records import Array

_MOST_ROUNDS = 150
_LONGEST_THETA_STEP = 1.5
_THETA_LIMIT = 25.0


@dataclass(frozen=True, eq=False)
class Optimum:
    """`hessian` is that of the criterion, in x. `first` is the fit's first expansion."""

    setting: Setting
    evaluation: Evaluation
    hessian: Array
    converged: bool
    first: Expansion


def _vector(setting: Setting, log_sp: Array, point: Point) -> Array:
    scale = [point.log_scale or 0.0] * setting.criterion.estimates_scale
    return np.concatenate([np.clip(log_sp, setting.lowest, setting.highest), scale, point.theta])


def _with_best_scale(setting: Setting, current: Evaluation) -> Evaluation:
    """With log φ near its optimum, which Newton's method would be slow to reach from afar."""
    criterion = setting.criterion
    if not criterion.estimates_scale:
        return current
    x, spare = current.x.copy(), max(criterion.n_rows - criterion.n_unpenalised, 1)
    x[criterion.n_free] = math.log(2 * current.penalised_loss / spare)
    return criterion.at(current.expansion, x)


def _minimise(
    setting: Setting, current: Evaluation, added: Array | None = None, tolerance: float = 1e-12
) -> Minimum:
    criterion, family = setting.criterion, setting.likelihood.family
    rest = current.x[criterion.n_free :]
    reach = np.full(len(rest), math.inf if family.is_quadratic else _LONGEST_THETA_STEP)
    limit = np.full(len(rest), _THETA_LIMIT)
    if criterion.estimates_scale:
        limit[0] = math.inf
        if criterion.n_rows <= criterion.n_unpenalised:  # nothing is left to estimate it from
            reach[0] = 0
    lowest = np.append(setting.lowest, np.maximum(rest - reach, -limit))
    highest = np.append(setting.highest, np.minimum(rest + reach, limit))
    criterion_at = partial(criterion.at, current.expansion)
    return minimise(criterion_at, current, lowest, highest, added, tolerance)


def _feasible(setting: Setting, current: Evaluation) -> Evaluation:
    """GCV has no value where the degrees of freedom use up the rows."""
    for _ in range(20):
        if math.isfinite(current.value) or not setting.criterion.n_free:
            return current
        current = evaluate(setting, current.expansion, np.minimum(current.x + 3, setting.highest))
    raise DataError("There are too few rows for GCV with this many terms. Use method='REML'.")


def _fit_quadratic(problem: Problem) -> Optimum:
    """One pass, and another only if the fit is so close that the first loses its digits."""
    first = problem.likelihood.expand(problem.constant_point())
    setting, expansion, log_sp = set_up(problem, first)
    for _ in range(3):
        current = evaluate(setting, expansion, _vector(setting, log_sp, expansion.point))
        best = _minimise(setting, _with_best_scale(setting, _feasible(setting, current)))
        if best.evaluation.loss > 1e-4 * expansion.loss:
            break
        log_sp = best.evaluation.x[: setting.criterion.n_free]
        expansion = setting.likelihood.expand(best.evaluation.point)
    return Optimum(setting, best.evaluation, best.hessian, best.converged, first)


def _cold_start(problem: Problem) -> tuple[Setting, Evaluation]:
    constant = problem.constant_point()
    setting, regression, log_sp = set_up(problem, problem.likelihood.expand(constant, "start"))
    x = _vector(setting, log_sp, constant)
    guess = evaluate(setting, replace(regression, loss=1.0), x)
    target = replace(constant, gamma=guess.gamma)
    expansion = setting.likelihood.expand(target)
    if not math.isfinite(expansion.loss):
        base = setting.likelihood.expand(constant)
        if not math.isfinite(base.loss):
            family = problem.likelihood.family
            raise DataError(
                f"No first fit was found whose means the {family.name} family allows with the "
                f"{family.link_name} link. Use its usual link, or add an intercept."
            )
        expansion = descend(setting, base, target, guess.penalty, abs(base.loss))
    current = _with_best_scale(setting, _feasible(setting, evaluate(setting, expansion, x)))
    # The first step brings in the normaliser, and the second finds log φ in its right place.
    current = settle(setting, step_to(setting, current.expansion, current, False), 0.5, False)
    if problem.likelihood.family.has_scale:
        current = _with_best_scale(setting, current)
        current = step_to(setting, current.expansion, current, False)
    return setting, _feasible(setting, current)


def _warm_start(problem: Problem, earlier: Evaluation) -> tuple[Setting, Evaluation] | None:
    """From another fit of the same model; None if its coefficients do not suit these rows."""
    first = problem.likelihood.expand(earlier.point)
    if not math.isfinite(first.loss) or not (first.hessian.diagonal() >= 0).all():
        return None
    setting, expansion, _ = set_up(problem, first)
    if earlier.gamma[setting.aliased].any():
        return None
    x = _vector(setting, earlier.x[: setting.criterion.n_free], earlier.point)
    return setting, _feasible(setting, evaluate(setting, expansion, x))


def _pilot(problem: Problem) -> Evaluation | None:
    """A rough fit to the sample, if the source is much larger."""
    likelihood, sample = problem.likelihood, problem.sample
    if likelihood.source.n_rows < 4 * len(sample) or likelihood.matrix.size > len(sample) / 20:
        return None
    small = replace(problem, likelihood=replace(likelihood, source=MemorySource(sample)))
    try:
        return _rounds(*_cold_start(small), tolerance=0.3).evaluation
    except (NoProgress, DataError):
        return None


def _secant(correction: Array, best: Minimum, reached: Evaluation, moved: Array) -> Array:
    """Learns the curvature that the expansions miss, by a symmetric rank-one update."""
    missed = reached.derivatives()[0] - best.evaluation.derivatives()[0] - correction @ moved
    along = float(missed @ moved)
    if np.abs(moved).max() > 1 or abs(along) < 0.1 * np.linalg.norm(missed) * np.linalg.norm(moved):
        return correction
    return correction + np.outer(missed, missed) / along if along else correction


def _rounds(setting: Setting, current: Evaluation, tolerance: float) -> Optimum:
    first, size = current.expansion, len(current.x)
    searching = setting.criterion.n_free + len(first.point.theta) > 0
    sloped, tolerance = searching and tolerance < 0.1, tolerance if searching else tolerance**1.6
    correction, damping, previous = np.zeros((size, size)), 0.0, math.inf

    def pending(evaluation: Evaluation) -> float:
        return evaluation.decrement / evaluation.unit

    for count in range(_MOST_ROUNDS):
        exact = not sloped or current.expansion.slope is not None
        added = correction + damping * np.eye(size)
        best = _minimise(setting, current, added, max(min(previous, 1e4) * 1e-7, 1e-12))
        gain = max(current.value - best.value, 0.0)
        progress = gain * (1 + damping) + pending(current)
        coming = progress * min(progress / previous, 1) if count > 1 else progress
        stalled = progress < 1e-5 and progress > 0.7 * previous
        if exact and (coming < tolerance or stalled) and progress < max(1e-2, tolerance):
            return Optimum(setting, best.evaluation, best.hessian - added + correction, True, first)
        try:
            reached = step_to(setting, current.expansion, best.evaluation, sloped)
            reached = settle(setting, reached, max(0.03 * progress, tolerance / 10), sloped)
            doubt = 1e-6 + 1e-13 * abs(current.value) + pending(current) + pending(reached)
            comparable = current.expansion.curvature == reached.expansion.curvature
            accepted = reached.value <= current.value - 0.05 * gain + doubt or not comparable
            if accepted or not exact:
                if exact and sloped and count > 2 and reached.expansion.slope is not None:
                    correction = _secant(correction, best, reached, reached.x - current.x)
                current, previous = _feasible(setting, reached), progress
                damping = damping / 4 if damping > 0.01 else 0.0
                continue
        except NoProgress:
            pass
        correction, previous = np.zeros((size, size)), math.inf
        reach = float(np.sum((best.evaluation.x - current.x) ** 2))
        damping = max(4 * damping, 2 * gain / (reach + 1e-12), 0.02)
        try:
            current = settle(setting, current, 1e-3 * gain + tolerance / 10, sloped)
        except NoProgress:
            break
        if damping > 1e4 * setting.criterion.n_rows:
            break
    return Optimum(setting, current, best.hessian - added, progress < 1e-3, first)


def optimise(problem: Problem, earlier: Evaluation | None = None) -> Optimum:
    """The optimum of the problem's criterion, starting from an earlier fit if there is one."""
    if problem.likelihood.family.is_quadratic:
        return _fit_quadratic(problem)
    earlier = earlier or _pilot(problem)
    try:
        start = (earlier and _warm_start(problem, earlier)) or _cold_start(problem)
    except NoProgress:
        family = problem.likelihood.family
        raise DataError(
            f"The {family.name} likelihood with the {family.link_name} link has no maximum that "
            "can be reached on these data. Try its usual link, or a simpler model."
        ) from None
    return _rounds(*start, tolerance=1e-8)
