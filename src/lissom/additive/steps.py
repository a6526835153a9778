"""The way through `gam`. The `kind` of fit is an argument, since `fit.update` comes here too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from lissom.additive.estimation.conclusion import Kind, make_fit
from lissom.additive.estimation.direct_methods import direct_criterion, with_neighbourhoods
from lissom.additive.estimation.optimum import find_optimum
from lissom.additive.estimation.problem import build_terms, pose
from lissom.additive.frame.model_frame import ModelFrame
from lissom.additive.frame.reading import read_frame
from lissom.additive.settings import Settings
from lissom.errors import warn
from lissom.fitting.correlated import CorrelatedLikelihood
from lissom.fitting.direct_search import minimise_directly
from lissom.fitting.solution import conclude
from lissom.fitting.start import Problem
from lissom.parallel import blas_for, serial_blas
from lissom.terms.building import Built

_NEEDLESS = {
    "discrete": "large fits are fast without rounding the data",
    "nthreads": "all cores are used, or LISSOM_NUM_THREADS of them",
    "control": "the search has no settings, and `fit.status` says how it ended",
}


def fit_formula(
    formula: str | Sequence[str], data: Any, keywords: Mapping[str, Any], kind: type[Kind]
) -> Kind:
    """Formula and data to model frame, and on to the fit. The `keywords` are those of `gam`."""
    if needless := [name for name in _NEEDLESS if keywords.get(name) is not None]:
        warn(" ".join(f"{name}= is not needed: {_NEEDLESS[name]}." for name in needless))
    settings = Settings(**{name: own for name, own in keywords.items() if name not in _NEEDLESS})
    with serial_blas():
        frame = read_frame(formula, data, settings)
    return fit_frame(frame, kind)


def fit_frame(frame: ModelFrame, kind: type[Kind]) -> Kind:
    """Model frame to terms, to problem, and on to the fit."""
    if frame.specification.has_growing_bases:
        from lissom.additive.estimation.basis_sizes import grow_bases

        return cast(Kind, grow_bases(frame, partial(fit_frame, kind=kind)))
    with serial_blas():
        if any(formula.local for formula in frame.specification.formulas):
            from lissom.additive.backfitting.cycles import backfit

            return backfit(frame, kind)
        built = build_terms(frame)
        problem = pose(frame, built)
    return fit_problem(frame, built, problem, kind)


def fit_problem(frame: ModelFrame, built: Built, problem: Problem, kind: type[Kind]) -> Kind:
    """Problem to optimum, to posterior, to fit."""
    with blas_for(problem.likelihood.matrix.corner_size):
        direct = direct_criterion(frame := with_neighbourhoods(frame))
        problem, optimum = find_optimum(problem)
        optimum = minimise_directly(optimum, direct) if direct else optimum
        solution = conclude(problem, optimum)
        if direct:
            solution = direct.completed(optimum.objective, optimum.evaluation, solution)
        if isinstance(problem.likelihood, CorrelatedLikelihood):
            frame = replace(frame, process=problem.likelihood.process)
        family = optimum.objective.likelihood.fitted_family(solution.beta)
        return make_fit(frame, built, family, solution, kind)
