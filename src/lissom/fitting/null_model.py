"""The deviance of the model that has only its intercepts and offsets."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from lissom.design.rows import MemorySource, Rows, Source, Sums
from lissom.families.base import Family
from lissom.fitting.fitter import Optimum
from lissom.fitting.start import Problem
from lissom.records import Array


def _null_pass(family: Family, levels: Array, theta: Array, chunks: Iterable[Rows]) -> Sums:
    count = len(levels)
    sums: Sums = {"loss": 0.0, "deviance": 0.0, "gradient": 0.0, "hessian": 0.0}
    for rows in chunks:
        eta = levels[:, None] + (np.zeros(len(rows)) if rows.offsets is None else rows.offsets)
        loss = family.loss(rows.y, eta, rows.w, theta)
        sums["loss"] += loss.value
        sums["gradient"] += loss.gradient[:count].sum(axis=1)
        sums["hessian"] += loss.hessian[:count, :count].sum(axis=2)
        if np.isfinite(loss.value):
            sums["deviance"] += family.deviance(rows.y, eta, rows.w, theta).sum()
    return sums


def _fit_levels(
    problem: Problem, source: Source, levels: Array, theta: Array, tolerance: float
) -> tuple[Array, float]:
    likelihood = problem.likelihood
    free = np.array([place is not None for place in problem.intercepts])
    best: Sums = {"loss": np.inf, "deviance": np.nan}
    step = np.zeros(len(levels))
    for _ in range(60):
        each = partial(_null_pass, likelihood.family, levels + step, theta)
        sums = source.total(each, likelihood.matrix.demands)
        if not sums["loss"] <= best["loss"] or np.isinf(sums["loss"]):
            if np.abs(step).max() < 1e-9 * np.abs(levels).max() + 1e-300:
                break
            step /= 2
            continue
        best, levels = sums, levels + step
        values, vectors = np.linalg.eigh(sums["hessian"][free][:, free])
        step[free] = -vectors @ (sums["gradient"][free] @ vectors / np.abs(values).clip(1e-300))
        if -sums["gradient"] @ step <= tolerance * (abs(sums["loss"]) + 1e-8):
            break
    return levels, float(best["deviance"])


def null_deviance(problem: Problem, optimum: Optimum) -> float:
    """NaN where deviances of different fits cannot be compared, as when the scale is modelled."""
    family, first, sample = problem.likelihood.family, optimum.first, problem.sample
    if family.is_quadratic:  # its first expansion was about a constant
        place = problem.intercepts[0]
        gain = (
            0 if place is None else first.gradient[place] ** 2 / first.hessian.corner[place, place]
        )
        return max(2 * first.loss - gain, 0.0)
    if family.n_predictors > 1 and not family.categorical:
        return np.nan
    theta, constant = optimum.evaluation.theta, problem.constant_point().gamma
    levels = np.array([0.0 if place is None else constant[place] for place in problem.intercepts])
    # In an exponential family the mean alone settles the intercept, which saves passes.
    if sample.offsets is None and not family.needs_levels:
        sample = Rows({}, np.array([first.mean_response]), np.ones(1))
        if problem.intercepts[0] is not None:
            levels = family.start(sample.y, np.array([1e9]))[0][:, 0]
    levels, _ = _fit_levels(problem, MemorySource(sample), levels, theta, 1e-10)
    return _fit_levels(problem, problem.likelihood.source, levels, theta, 1e-11)[1]
