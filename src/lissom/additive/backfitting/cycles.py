"""Models with `lo()` terms, by modified backfitting and local scoring.

Each cycle fits all other terms, with each local term's polynomial part, while the local curves
are offsets; then it smooths each curve's partial working residuals (Hastie and Tibshirani 1990,
sections 5.4 and 6.3).
"""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from lissom.additive.backfitting.local_curves import LocalCurve, LocalCurves, local_parts
from lissom.additive.backfitting.local_errors import joint_errors
from lissom.additive.backfitting.local_terms import LocalTerm
from lissom.additive.estimation.conclusion import Kind, make_fit
from lissom.additive.estimation.problem import build_terms, pose
from lissom.additive.frame.model_frame import SAMPLE_ROWS, ModelFrame
from lissom.design.rows import MemorySource, Rows
from lissom.errors import DataError
from lissom.fitting.fitter import optimise
from lissom.fitting.likelihood import Point
from lissom.fitting.null_model import null_deviance
from lissom.fitting.outer import Optimum
from lissom.fitting.shapes import hold_shapes
from lissom.fitting.solution import Solution, conclude
from lissom.fitting.start import Problem
from lissom.records import Array
from lissom.terms.model import Model

_MOST_CYCLES = 100
_MEMORY = 6
# The curves' weighted squared change, in noise variances. The fitter's own tolerance, or an
# interpolated surface, may keep it above the first figure; then it is enough that it stalls.
_CONVERGED = 1e-13
_STALLED = 1e-3


@dataclass(frozen=True, eq=False)
class _Cycle:
    """The other terms' fit beside the curves' `values` (terms, n), and the curves that follow."""

    problem: Problem
    optimum: Optimum
    weights: Array
    values: Array
    curves: list[LocalCurve]
    following: Array
    change: float


def backfit(frame: ModelFrame, kind: type[Kind]) -> Kind:
    specification, family = frame.specification, frame.family
    formula, *others = specification.formulas
    if frame.streamed or frame.process or not formula.local:
        call = next(call for each in (formula, *others) for call in each.local)
        raise call.fault(
            "lo() needs rows in memory, one predictor and no rho or correlation. Use s()."
        )
    if family.n_predictors > 1 or family.target_quantile or family.is_survival:
        raise DataError(f"lo() cannot be used with the {family.name} family. Use s().")
    if frame.settings.method != frame.settings.first_method:
        raise DataError(f"lo() cannot be used with method={frame.settings.method!r}. Use s().")
    if not formula.intercept:
        raise formula.local[0].fault("lo() is centred, so the model needs its intercept.")
    local = [LocalTerm.of(call, frame.training) for call in formula.local]
    if len({frozenset(each.keys) for each in local}) < len(local):
        raise formula.local[-1].fault("Two lo() terms have the same variables. Keep one.")
    built = build_terms(frame)
    (predictor,) = built.model.predictors
    predictor = replace(predictor, terms=(*predictor.terms, *(each.term for each in local)))
    built = replace(built, model=replace(built.model, predictors=(predictor,)), raw_sums=None)
    posed, rows = pose(frame, built), replace(frame.rows, designs={})  # all rounds share them

    current = _cycle(posed, local, rows, np.zeros((len(local), len(rows))), None)
    null = null_deviance(current.problem, current.optimum)
    history: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
    converged = False
    for _ in range(_MOST_CYCLES):
        history.append((current.following, current.following - current.values))
        reached = _cycle(posed, local, rows, _extrapolated(history), current)
        if not reached.change < 2 * current.change and len(history) > 1:
            history.clear()
            reached = _cycle(posed, local, rows, current.following, current)
        enough = _STALLED
        if any(curve.surface.is_interpolated for curve in reached.curves):
            enough += 1e-7 * len(rows)
        converged = reached.change < _CONVERGED or 0.7 * current.change < reached.change < enough
        current = reached
        if converged:
            break
    history.clear()
    optimum = current.optimum if converged else replace(current.optimum, status="iteration limit")
    solution, curves = conclude(current.problem, optimum), current.curves
    in_trends = [np.linalg.matrix_rank(curve.trend_inverse, hermitian=True) for curve in curves]
    edfs = (np.array([curve.surface.trace() for curve in curves]) - in_trends).clip(0)
    dfs = np.array([len(curve.x) - curve.surface.residual_df() - 1 for curve in curves])
    smoothers = zip(local, curves, edfs, strict=True)
    component = LocalCurves(
        tuple(curves),
        *joint_errors(smoothers, posed.likelihood.matrix, solution, rows, current.weights),
        gains=_gains(posed, rows, current, solution),
        dfs=dfs,
        rank=float((dfs + 1 - in_trends).sum()),
    )
    has_scale = optimum.objective.criterion.has_scale
    solution = _counting(replace(solution, null_deviance=null), built.model, edfs, has_scale)
    return replace(make_fit(frame, built, family, solution, kind), curves=component)


def _offset_by(problem: Problem, rows: Rows, offset: Array) -> tuple[Problem, Rows]:
    rows = replace(rows, offsets=offset[None] + (0 if rows.offsets is None else rows.offsets))
    source = MemorySource(rows, once=problem.likelihood.family.is_quadratic)
    likelihood = replace(problem.likelihood, source=source)
    return replace(problem, likelihood=likelihood, sample=rows.strided(SAMPLE_ROWS)), rows


def _cycle(
    posed: Problem, local: list[LocalTerm], rows: Rows, values: Array, earlier: _Cycle | None
) -> _Cycle:
    problem, rows = _offset_by(posed, rows, values.sum(axis=0))
    family, matrix = problem.likelihood.family, problem.likelihood.matrix
    optimum = optimise(problem, earlier.optimum.evaluation if earlier else None)
    point = optimum.evaluation.point
    if (inequalities := posed.inequalities) is not None:
        point = hold_shapes(optimum, inequalities)[0]
    eta = matrix.link_at(rows, point.beta)
    arguments = rows.y, eta, rows.w, point.theta
    weights = family.expected_hessian(*arguments)[0, 0]
    weights = np.maximum(weights, 1e-12 * weights.max())
    residuals = -family.loss(*arguments).gradient[0] / weights
    noise = weights @ residuals**2 / len(rows) + 1e-14 * (weights @ eta[0] ** 2) / len(rows)
    curves, following = [], np.empty_like(values)
    alike = earlier.curves if earlier and np.array_equal(weights, earlier.weights) else None
    for j, term in enumerate(local):
        residuals += values[j]
        curve, following[j] = term.smooth(residuals, weights, alike[j] if alike else None)
        residuals -= following[j]
        curves.append(curve)
    unit = noise + 1e-300 if family.has_scale else 1.0
    change = float(((following - values) ** 2 @ weights).sum() / unit)
    return _Cycle(problem, optimum, weights, values, curves, following, change)


def _extrapolated(history: deque[tuple[Array, Array]]) -> Array:
    """The mix of recent results whose moves cancel best (Anderson 1965).

    Plain backfitting crawls where covariates are strongly related.
    """
    *earlier, (result, move) = history
    if not earlier:
        return result
    changes = np.array([(move - each).ravel() for _, each in earlier])
    shares = np.linalg.lstsq(changes @ changes.T, changes @ move.ravel(), rcond=1e-12)[0]
    return result - sum(s * (result - own) for s, (own, _) in zip(shares, earlier, strict=True))


def _counting(solution: Solution, model: Model, edfs: Array, has_scale: bool) -> Solution:
    """The solution with each curve's edf counted at its term's first coefficient."""
    edf = solution.edf.copy()
    edf[[part.beta.start for part in local_parts(model)]] += edfs
    spare, scale = solution.n_obs - edf.sum(), solution.scale
    if has_scale:
        scale = scale * solution.residual_df / spare if spare > 1e-6 else np.nan
    return replace(solution, edf=edf, scale=float(scale))


def _gains(posed: Problem, rows: Rows, last: _Cycle, solution: Solution) -> Array:
    """The deviance's rise without each curve, after one Newton step in the other terms."""
    point, total = Point(solution.beta, solution.theta), last.values.sum(axis=0)

    def best_loss(offset: Array) -> float:
        likelihood = _offset_by(posed, rows, offset)[0].likelihood
        expansion = likelihood.expand(point, "expected")
        slope = expansion.gradient[: len(solution.beta)] + solution.penalty @ solution.beta
        return float(expansion.loss - slope @ solution.inverse.times(slope) / 2)

    with_all = best_loss(total)
    return np.array([2 * (best_loss(total - own) - with_all) for own in last.values]).clip(0)
