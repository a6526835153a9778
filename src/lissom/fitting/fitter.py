"""The fitter: where the search for a model's optimum starts, and where else it looks."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lissom.design.rows import MemorySource
from lissom.errors import DataError
from lissom.fitting.basins import other_basins, tries_near_misses
from lissom.fitting.coefficients import (
    NoProgress,
    descend,
    evaluate,
    pirls,
    step_to,
    with_true_gradient,
)
from lissom.fitting.criteria import Evaluation
from lissom.fitting.likelihood import Point
from lissom.fitting.outer import (
    TOLERANCE,
    Optimum,
    feasible,
    minimise_expansion,
    outer_iteration,
)
from lissom.fitting.start import Objective, Problem, set_up
from lissom.linalg.arrow import Arrow
from lissom.records import Array

_MOST_BASINS = 8
_LEAST_SHARE = 0.2  # of its degrees of freedom, that a penalty leaves at the start
_CLEARLY_LOWER = 1e-3
_STIFFER = 4.0  # in log λ, for a second start
_MOST_SERIES_SHARE = 0.25  # of the rows, in degrees of freedom, without that start
_MOST_DENSE_FROM_AFAR = 1_000


@dataclass(frozen=True, eq=False)
class Start:
    """Where to begin when there is no earlier fit of the same family. `x` has the free log λ.

    From a `far` point the expansion would send λ the wrong way, so PIRLS comes first.
    """

    point: Point
    x: Array
    far: bool = False


def _vector(objective: Objective, log_sp: Array, point: Point) -> Array:
    scale = [point.log_scale or 0.0] if objective.criterion.estimates_scale else []
    return np.concatenate(
        [np.clip(log_sp, objective.lowest, objective.highest), scale, point.theta]
    )


def _lowest(best: Optimum, search: Callable[[Optimum, Array], Optimum | None]) -> Optimum:
    """The lowest of an optimum and those that a search finds from the other basins in sight."""
    waiting = None
    for _ in range(_MOST_BASINS if best.converged else 0):
        if waiting is None:
            waiting = other_basins(best.evaluation, best.objective.lowest, best.objective.highest)
        if not waiting:
            break
        other = search(best, waiting.pop(0))
        if other and other.converged and _is_lower(other.evaluation, best.evaluation):
            best, waiting = replace(other, first=best.first), None
    return best


def _is_lower(other: Evaluation, best: Evaluation) -> bool:
    if other.expansion.curvature != best.expansion.curvature:  # their values cannot be compared
        return other.expansion.curvature == "observed"
    return other.value < best.value - _CLEARLY_LOWER


def _fit_quadratic(problem: Problem, rough: Evaluation | None, tolerance: float) -> Optimum:
    """One pass, and another only if the fit is so close that the first loses its digits."""
    first = problem.likelihood.expand(problem.constant_point(), sums=problem.raw_sums)
    objective, expansion, log_sp = set_up(problem, first)
    if rough:
        log_sp = rough.x[: len(log_sp)]

    def search(x: Array) -> Optimum:
        start = feasible(objective, evaluate(objective, expansion, x)).at_best_scale()
        found = minimise_expansion(objective, start, tolerance)
        return Optimum(objective, found.evaluation, found.hessian, found.status, first)

    for _ in range(3):
        best = _lowest(search(_vector(objective, log_sp, expansion.point)), lambda _, x: search(x))
        if best.evaluation.loss > 1e-4 * expansion.loss:
            break
        log_sp = best.evaluation.x[: objective.criterion.n_free]
        expansion = objective.likelihood.expand(best.evaluation.point)
        with suppress(NoProgress):  # or the search would chase the error of an ill-conditioned β
            refined = pirls(objective, evaluate(objective, expansion, best.evaluation.x), 1, False)
            expansion = refined.expansion
    return best


def _loosened(objective: Objective, guess: Evaluation) -> Evaluation:
    """Starts go by the diagonal of X'WX, and are far too stiff for a smooth with collinear columns.

    Other predictors would then take up what it misses, and could run off to infinity.
    """
    for _ in range(3):
        own, edf = guess.penalties.slopes.diagonals > 0, 1 - guess.inverse.shrinkage(guess.penalty)
        if not (stiff := own @ edf < _LEAST_SHARE * own.sum(axis=1)).any():
            break
        x = guess.x.copy()
        x[: len(stiff)] -= 3 * stiff
        guess = evaluate(objective, guess.expansion, x)
    return guess


def _cold_start(
    problem: Problem, sloped: bool = True, stiffness: float = 0
) -> tuple[Objective, Evaluation]:
    constant = problem.constant_point()
    objective, regression, log_sp = set_up(problem, problem.likelihood.expand(constant, "start"))
    stiffer = log_sp + stiffness * objective.criterion.smoothing.free_multipliers
    x = _vector(objective, stiffer, constant)
    guess = evaluate(objective, replace(regression, loss=1.0), x)
    if problem.likelihood.family.n_predictors > 1 and not stiffness:
        guess = _loosened(objective, guess)
    x, target = guess.x, replace(constant, beta=guess.beta)
    if regression.curvature == "observed":  # no guess at η, but a Newton step, which may overshoot
        expansion = descend(objective, regression, target, guess.penalty, 0.0)
    else:
        expansion = objective.likelihood.expand(target)
    if not math.isfinite(expansion.loss):
        base = objective.likelihood.expand(constant)
        if not math.isfinite(base.loss):
            family = problem.likelihood.family
            raise DataError(
                f"No first fit was found whose means the {family.name} family allows with the "
                f"{family.link_name} link. Use its usual link, or add an intercept."
            )
        expansion = descend(objective, base, target, guess.penalty, abs(base.loss))
    current = feasible(objective, evaluate(objective, expansion, x)).at_best_scale()
    current = pirls(objective, current, 3, False)
    current = feasible(objective, current.at_best_scale())
    if problem.likelihood.family.has_scale or len(current.theta):
        # A last step, with log φ in its place, brings in the normaliser.
        current = feasible(objective, step_to(objective, current.expansion, current, False))
    return objective, with_true_gradient(objective, current) if sloped else current


def _warm_start(
    problem: Problem, earlier: Evaluation | Start, along: Arrow | None
) -> tuple[Objective, Evaluation] | None:
    """A start from another fit of the model; None if its coefficients do not suit these rows."""
    first = problem.likelihood.expand(earlier.point, along=along)
    if not math.isfinite(first.loss) or not (first.hessian.diagonal() >= 0).all():
        return None
    objective, expansion, _ = set_up(problem, first)
    if earlier.point.beta[objective.aliased].any():
        return None
    x = _vector(objective, earlier.x[: objective.criterion.n_free], earlier.point)
    current = feasible(objective, evaluate(objective, expansion, x))
    is_far = isinstance(earlier, Start) and earlier.far
    return objective, pirls(objective, current, 3, False) if is_far else current


def _refined(problem: Problem, rough: Evaluation) -> Evaluation:
    """After one more step on an eighth of very many rows, which often spares a pass over all."""
    source = problem.likelihood.source
    if not isinstance(source, MemorySource) or source.n_rows < 32 * len(problem.sample):
        return rough
    some = MemorySource(source.rows.strided(source.n_rows // 8), once=True)
    smaller = replace(problem, likelihood=replace(problem.likelihood, source=some))
    begun = _warm_start(smaller, rough, None)
    return minimise_expansion(*begun, 1).evaluation if begun else rough


def _pilot(problem: Problem) -> Start | None:
    """A rough fit to the sample, if the source is much larger."""
    likelihood, sample = problem.likelihood, problem.sample
    is_wide = problem.smoothing.free.any() and likelihood.matrix.size > len(sample) / 20
    if likelihood.source.n_rows < 4 * len(sample) or is_wide:  # a sample would mislead its λ
        return None
    small = replace(problem, likelihood=replace(likelihood, source=MemorySource(sample)))
    try:
        rough = outer_iteration(*_cold_start(small, False), tolerance=0.3).evaluation
        rough = _refined(problem, rough)
    except (NoProgress, DataError):
        return None
    # A rare level's few rows may be separated in the sample; zero is then the better start.
    felt = rough.beta**2 * rough.expansion.hessian.diagonal() > rough.unit / 2
    beta = np.where(felt | rough.criterion.smoothing.penalised, rough.beta, 0)
    return Start(point=replace(rough.point, beta=beta), x=rough.x)


def _rough_fit(problem: Problem, earlier: Evaluation | Start | None) -> Evaluation | None:
    """Where crossed effects need a large dense factorisation: a fit that only approximates it."""
    likelihood, tail = problem.likelihood, problem.likelihood.matrix.tail
    if tail.is_rough or tail.dense_size <= _MOST_DENSE_FROM_AFAR:
        return None
    matrix = replace(likelihood.matrix, tail=replace(tail, is_rough=True))
    rough = replace(problem, likelihood=replace(likelihood, matrix=matrix))
    return optimise(rough, earlier, tolerance=1e-2).evaluation


def _search_from(tolerance: float, found: Optimum, x: Array) -> Optimum | None:
    objective, expansion = found.objective, replace(found.evaluation.expansion, slope=None)
    try:
        reached = step_to(objective, expansion, evaluate(objective, expansion, x), False)
        reached = pirls(objective, reached, 0.1, False).at_best_scale()
        ceiling = found.evaluation.value + (10 if tries_near_misses(reached) else 0)
        if reached.expansion.curvature != "observed" or reached.value > ceiling:
            return None
        return outer_iteration(objective, with_true_gradient(objective, reached), tolerance, 20)
    except NoProgress:
        return None


def _may_have_collapsed(found: Optimum) -> bool:
    """A modelled spread can collapse on a few rows, and a series can take a family's own spread for
    itself. A start from smoother terms keeps clear of both."""
    best, criterion = found.evaluation, found.objective.criterion
    if not found.converged and best.expansion.curvature == "expected":
        return True
    series = [each.place for each in criterion.smoothing.penalties if each.penalty.is_series]
    if not series or not (criterion.has_scale or len(best.theta)):
        return False
    edf = 1 - best.inverse.shrinkage(best.penalty)
    return sum(edf[place].sum() for place in series) > _MOST_SERIES_SHARE * criterion.n_rows


def optimise(
    problem: Problem, earlier: Evaluation | Start | None = None, tolerance: float = TOLERANCE
) -> Optimum:
    """The optimum of the problem's criterion, starting from an earlier fit if there is one."""
    rough = _rough_fit(problem, earlier)
    if problem.likelihood.family.is_quadratic:
        return _fit_quadratic(problem, rough, tolerance)
    earlier, along = rough or earlier or _pilot(problem), rough.sensitivity() if rough else None
    try:
        start = (earlier and _warm_start(problem, earlier, along)) or _cold_start(problem)
    except NoProgress:
        family = problem.likelihood.family
        raise DataError(
            f"The {family.name} likelihood with the {family.link_name} link has no maximum that "
            "can be reached on these data. Try its usual link, or a simpler model."
        ) from None
    found = outer_iteration(*start, tolerance)
    if _may_have_collapsed(found):
        with suppress(NoProgress, DataError):
            again = outer_iteration(*_cold_start(problem, stiffness=_STIFFER), tolerance)
            if again.converged and not _is_lower(found.evaluation, again.evaluation):
                found = again
    return _lowest(found, partial(_search_from, tolerance))
