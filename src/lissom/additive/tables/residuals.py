"""The residuals of the training rows, of each kind."""

from collections.abc import Callable

import numpy as np

from lissom.additive.diagnostics.checked_rows import CheckedRows, every_row
from lissom.additive.fitted_model import FittedModel
from lissom.errors import require_choice
from lissom.parallel import stream_threads
from lissom.records import Array


def _response(checked: CheckedRows) -> Array:
    return checked.fit.family.residuals(checked.rows.y, checked.eta, checked.fit.solution.theta)


def _deviance(checked: CheckedRows) -> Array:
    rows, family, theta = checked.rows, checked.fit.family, checked.fit.solution.theta
    sizes = np.sqrt(family.deviance(rows.y, checked.eta, rows.w, theta).clip(0))
    return np.copysign(sizes, _response(checked)[:1])


def _pearson(checked: CheckedRows) -> Array:
    """The standardised score for the mean, which in an exponential family is (y - μ) √(w / V)."""
    rows, family, theta = checked.rows, checked.fit.family, checked.fit.solution.theta
    if (variance := family.response_variance(checked.eta, theta)) is not None:
        return _response(checked) * np.sqrt(rows.w / variance.clip(1e-300))
    arguments, count = (rows.y, checked.eta, rows.w, theta), len(checked.eta)
    scores = -family.loss(*arguments).gradient[:count]
    information = family.expected_hessian(*arguments)
    slopes = family.mean_slope(checked.eta, theta)
    if count == 1:
        return scores * np.copysign(information[0].clip(1e-300) ** -0.5, slopes)
    steadied = information.T * (1 + 1e-12 * np.eye(count)) + 1e-150 * np.eye(count)
    along = np.linalg.solve(steadied, slopes.T[:, :, None])[:, :, 0].T
    return ((along * scores).sum(axis=0) / np.sqrt((along * slopes).sum(axis=0).clip(1e-300)))[None]


_KINDS: dict[str, Callable[[CheckedRows], Array]] = {
    "deviance": _deviance,
    "pearson": _pearson,
    "working": lambda checked: checked.working,
    "quantile": lambda checked: checked.quantile_residuals[None],
    "response": _response,
}


def kinds_of(fit: FittedModel) -> dict[str, Callable[[CheckedRows], Array]]:
    if fit.process:
        return _KINDS | {"normalized": lambda checked: checked.scores / np.sqrt(fit.scale)}
    return _KINDS | {"martingale": _response} if fit.family.is_survival else _KINDS


def residuals_of(fit: FittedModel, kind: str) -> Array:
    """For each input row, and NaN for one that did not count; a column each if several."""
    require_choice("kind", kind, kinds := kinds_of(fit))
    batches, found = fit.training_rows.batches(), None
    n_rows = sum(len(each.rows) if each.kept is None else len(each.kept) for each in batches)
    for places, values in stream_threads(lambda c: (c.positions, kinds[kind](c)), every_row(fit)):
        if found is None:
            found = np.full((n_rows, len(values)), np.nan)
        found[places] = values.T
    assert found is not None
    return found[:, 0] if found.shape[1] == 1 else found
