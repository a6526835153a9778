"""The tables of variance components and of each level's effects."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from lissom.additive.fitted_model import FittedModel
from lissom.additive.prediction.random_effects import (
    criterion_scale,
    random_parts,
    relative_covariance,
    sp_places,
)
from lissom.bases.elementary import Indicators
from lissom.fitting.error_process import ErrorProcess
from lissom.linalg.penalty_matrix import Patch
from lissom.penalties.autoregressive import AutoregressivePenalty
from lissom.records import Array
from lissom.results.intervals import critical_value
from lissom.terms.term import Term

_STEP = 1e-5
# A term with fewer degrees of freedom than this has no variance left.
_NO_EDF = 1e-3
_PERFECT_CORRELATION = 0.9999


def _components(term: Term, sp: Array) -> dict[str, float]:
    """The log of each standard deviation over the residual one, and atanh of each correlation."""
    if term.kind != "random" or not (term.width == 1 or term.names):
        scales = (*term.penalty_scales, *[1.0] * len(sp))
        names = ["sd"] if len(sp) == 1 else [f"sd{j + 1}" for j in range(len(sp))]
        return {name: -np.log(sp[j] * scales[j]) / 2 for j, name in enumerate(names)}
    assert term.natural is not None
    covariance = term.natural @ relative_covariance(term, sp) @ term.natural.T
    names = [f"sd({name})" for name in term.names] or ["sd"]
    deviations = np.sqrt(covariance.diagonal())
    found = dict(zip(names, np.log(deviations), strict=True))
    correlations = (covariance / deviations / deviations[:, None]).clip(1e-15 - 1, 1 - 1e-15)
    for a, b in combinations(range(term.width), 2):
        found[f"cor({term.names[a]}, {term.names[b]})"] = np.arctanh(correlations[a, b])
    if isinstance(term.penalty, AutoregressivePenalty):
        found[f"cor(lag {term.penalty.unit:g})"] = np.arctanh(term.penalty.correlation(sp[1]))
    return found


def _process_rows(
    process: ErrorProcess, chosen: Array, root: Array, critical: float
) -> list[tuple[str, str, Array]]:
    """A coefficient that follows from one θ takes its ends from that θ's, and so stays in range."""
    assert process.slopes is not None and process.covariance is not None
    theta, through_sp = process.theta, process.slopes[1:, chosen] @ root
    covariance = process.covariance[1:, 1:] + through_sp @ through_sp.T

    def at(moved: Array) -> Array:
        return np.array(list(process.at(theta + moved).estimates.values()))

    units, rows = np.eye(len(theta)), []
    slopes = units
    if len(theta) > 1:
        slopes = np.transpose([at(_STEP * unit) - at(-_STEP * unit) for unit in units]) / 2 / _STEP
    for j, (name, value) in enumerate(process.estimates.items()):
        if np.count_nonzero(slopes[j]) > 1:
            ends = value + np.array([-1, 1]) * critical * np.sqrt(
                slopes[j] @ covariance @ slopes[j]
            )
        else:
            half = critical * np.sqrt(covariance[j, j]) * units[j]
            ends = np.sort([at(-half)[j], at(half)[j]])
        rows.append(("Residual", name, np.append(value, ends)))
    return rows


@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def variance_components(
    fit: FittedModel, labels: Sequence[str], level: float = 0.95
) -> dict[str, Any]:
    """Of these terms and the residuals. Intervals are Wald's on the log and atanh scales."""
    critical = critical_value(level)
    solution, (scale, scale_slopes, scale_variance) = fit.solution, criterion_scale(fit)
    values, vectors = np.linalg.eigh(solution.sp_precision)
    root = vectors / np.sqrt(np.abs(values).clip(1e-12))
    if solution.method not in ("REML", "ML"):
        root, scale_variance = root * np.nan, np.nan
    rows: list[tuple[str, str, Array]] = []

    def add(label: str, name: str, value: float, slopes: Array, vanishes: bool = False) -> None:
        is_deviation, variance = name.startswith("sd"), 0.0
        if is_deviation:
            value, slopes = value + np.log(scale) / 2, slopes + scale_slopes / 2
            variance = scale_variance / 4
        spread = critical * np.sqrt(np.square(slopes @ root).sum() + variance)
        found = (np.exp if is_deviation else np.tanh)(value + np.array([0, -spread, spread]))
        of_effects = not (is_deviation or name.startswith("cor(lag "))
        if of_effects and abs(found[0]) > _PERFECT_CORRELATION and not np.isnan(spread):
            found[1:] = -1, 1  # Wald's interval says nothing at a limit
        if vanishes:
            found = np.array([0, 0, np.inf] if is_deviation else [np.nan, -1, 1])
        rows.append((label, name, found))

    for label in labels:
        part = fit.model.parts[label]
        term, numbers = part.placed.term, sp_places(fit, part)
        if not term.penalty or not 0 < len(numbers) == term.penalty.n_parameters:
            continue
        if term.kind != "random" and not term.penalty_scales:  # a format 1 file lacks them
            continue
        sp = solution.sp[numbers].clip(1e-300)
        found = _components(term, sp)
        slopes = np.zeros((len(found), len(solution.sp)))
        for j, number in enumerate(numbers):
            moved = _components(term, sp * np.exp(_STEP * (np.arange(len(sp)) == j)))
            slopes[:, number] = [(moved[name] - found[name]) / _STEP for name in found]
        vanishes = term.kind == "random" and solution.edf[part.beta].sum() < _NO_EDF
        for (name, value), own in zip(found.items(), slopes[:, solution.chosen], strict=True):
            add(label, name, value, own, vanishes)
    if fit.has_free_scale:
        add("Residual", "sd", 0.0, np.zeros(len(root)))
    if fit.process and not fit.process.is_fixed:
        rows += _process_rows(fit.process, solution.chosen, root, critical)
    numbers = np.reshape([row[2] for row in rows], (-1, 3))
    table = {"term": [row[0] for row in rows], "parameter": [row[1] for row in rows]}
    return table | dict(zip(("estimate", "lower", "upper"), numbers.T, strict=True))


def boundary_notes(table: dict[str, Any]) -> list[str]:
    """What a table of variance components says of variances of zero and correlations of one."""
    notes = []
    for term, name, value in zip(table["term"], table["parameter"], table["estimate"], strict=True):
        if name.startswith("sd") and value == 0:
            notes.append(f"The variance of {term} is estimated as zero: its levels do not differ.")
        elif name.startswith("cor") and abs(value) > _PERFECT_CORRELATION:
            notes.append(f"In {term}, {name} is {value:.0f}: one effect follows from the other.")
    return list(dict.fromkeys(notes))


def level_effects(fit: FittedModel) -> dict[str, Any]:
    """Each level's effects with their posterior errors, for every term but the random curves."""
    table: dict[str, list[Any]] = {name: [] for name in ("term", "level", "parameter")}
    estimates, variances = [np.zeros(0)], [np.zeros(0)]
    for part in random_parts(fit):
        term = part.placed.term
        assert term.natural is not None
        # With a factor `by`, the levels are the basis of each copy.
        is_plain = term.kind == "random" and np.count_nonzero(term.natural) == term.width
        factors = [m for m in term.margins if is_plain and type(m.basis) is Indicators]
        if len(factors) < len(term.margins) and not term.names:
            continue
        groups = (*term.groups[term.separate :], *factors)
        levels = [
            ":".join(filter(None, each[::-1])) for each in product(*(m.basis.names for m in groups))
        ]
        coef = fit.coef[part.coef].reshape(len(levels), -1)
        for name, row, own in zip(term.names or ("",), term.natural, coef.T, strict=False):
            if factors:
                diagonal = fit.solution.inverse.diagonal()[part.beta]
                variances.append(np.square(term.natural) @ diagonal * fit.scale)
            else:
                patch = Patch(np.outer(row, row), None, part.beta.start, len(levels))
                products = fit.solution.inverse.selected().against(patch)
                variances.append(products.reshape(coef.shape).sum(axis=1) * fit.scale)
            estimates.append(own)
            table["term"] += [part.label] * len(levels)
            table["level"] += levels
            table["parameter"] += [name or "effect"] * len(levels)
    errors = np.sqrt(np.concatenate(variances).clip(0))
    return table | {"estimate": np.concatenate(estimates), "se": errors}
