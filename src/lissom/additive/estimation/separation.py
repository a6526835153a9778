"""Noticing that a term separates the responses, so that its estimates run off to infinity."""

import numpy as np

from lissom.additive.diagnostics.checked_rows import (
    Largest,
    every_row,
    joined,
    link_moments,
    uniform_draws,
)
from lissom.additive.effects.points import axis_values, crossed
from lissom.additive.fitted_model import FittedModel
from lissom.additive.prediction.posterior import Posterior
from lissom.design.blocks import Columns
from lissom.errors import listing
from lissom.inference.linear_forms import forms_of
from lissom.records import Array
from lissom.terms.model import Part

# A standard error this large, on a log or logit scale, says that the data set no bound.
_UNBOUNDED = 100.0
# The fitter may stop short of that where the rest has converged. This much is then enough, if it
# comes from unpenalised terms and is twice the estimate itself.
_RUNNING_OFF = 20.0
_ROWS_KEPT = 16_384


def _errors_of(fit: FittedModel, variance: Array) -> Array:
    """The largest standard error among each row's linear predictors."""
    return np.sqrt(
        variance.diagonal()[:, fit.family.separating].max(axis=1) / max(min(fit.scale, 1), 1e-300)
    )


def _errors(fit: FittedModel, posterior: Posterior, columns: Columns, n_rows: int) -> Array:
    return _errors_of(fit, link_moments(fit, posterior, columns, n_rows)[1])


def _largest_error(fit: FittedModel, part: Part, columns: Columns, n_rows: int) -> float:
    """A term's largest standard error. For speed, a smooth's comes from its own columns alone."""
    placed = part.placed
    is_plain = fit.family.n_predictors == 1 and not fit.family.is_survival
    if placed.term.kind != "smooth" or placed.grouped or not is_plain:
        return _errors(fit, fit.posterior.only([part]), columns, n_rows).max()
    own = fit.model.alone(placed)
    x = forms_of(own, [own.parts[part.label]], 0, columns, n_rows).head[:, part.within]
    variance = np.einsum("ij,ij->i", x @ fit.solution.inverse.corner[part.beta, part.beta], x)
    return float(np.sqrt(variance.max().clip(0) * max(fit.scale, 1)))


def _is_suspect(fit: FittedModel) -> bool:
    """Whether to read every row: errors are large in a sample, or at some term's levels or ends."""
    sample = fit.training_rows.sample()
    if len(sample) == fit.n_obs:
        return bool(fit.solution.extreme_rows)
    probes = [dict(sample.columns)] if fit.solution.extreme_rows else []
    for term in (placed.term for placed in fit.model.placed if placed.term.kind != "random"):
        keys = [key for key in term.variables if not fit.model.variables[key].width]
        ends = crossed({key: axis_values(fit, key, 2) for key in keys[:8]})
        count = max(map(len, ends.values()), default=1)
        probes.append(dict(sample.take(np.zeros(count, dtype=int)).columns) | ends)
    if not probes:
        return False
    columns = joined(probes)
    n_rows = len(columns[fit.response.parts[0].key])
    return bool(_errors(fit, fit.posterior, columns, n_rows).max() > _RUNNING_OFF)


def _separated(fit: FittedModel, columns: Columns, n_rows: int) -> Array:
    eta, variance = link_moments(fit, fit.posterior, columns, n_rows)
    errors, offsets = _errors_of(fit, variance), fit.model.offsets(columns)
    eta = eta if offsets is None else eta + offsets
    limits = np.maximum(_RUNNING_OFF, 2 * np.abs(eta).max(axis=0))
    if not (errors > limits).any():
        return errors > _UNBOUNDED
    parts = [part for part in fit.model.parts.values() if part.placed.term.kind == "parametric"]
    unpenalised = _errors(fit, fit.posterior.only(parts), columns, len(errors))
    return (errors > _UNBOUNDED) | (np.minimum(errors, unpenalised) > limits)


def separation_warning(fit: FittedModel) -> str | None:
    if not fit.family.can_separate or not _is_suspect(fit):
        return None
    model, some = fit.model, Largest(_ROWS_KEPT)
    bounded = {key: np.zeros(len(v.levels), bool) for key, v in model.variables.items() if v.levels}
    for checked in every_row(fit):
        columns = checked.rows.columns
        separated = _separated(fit, columns, len(checked.rows))
        lots = uniform_draws(6, checked.first, len(separated))
        some.offer(lots[separated], {key: columns[key][separated] for key in columns})
        for key, seen in bounded.items():
            seen[columns[key][~separated]] = True
    if not len(some.keys):
        return None
    # Where the first level is separated, it is at the other levels that its factor's error shows.
    sample, culprits = fit.training_rows.sample(), []
    judged = joined([some.rows, dict(sample.columns)]), len(some.keys) + len(sample)
    for part in model.parts.values():
        keys = part.placed.term.variables
        if not keys or _largest_error(fit, part, *judged) <= _RUNNING_OFF:
            continue
        levels = []
        if len(keys) == 1 and (known := model.variables[keys[0]].levels):
            levels = [known[code] for code in np.flatnonzero(~bounded[keys[0]])]
        culprits.append(f"{part.label} (at {listing(levels)})" if levels else part.label)
    return (
        f"Separation: {', '.join(culprits) or 'the intercept'} predicts some responses perfectly, "
        "so estimates run towards infinity and their errors and p-values mean little. Merge "
        "levels, drop the term, or penalise it fully (select=True, or bs='re' for a factor)."
    )
