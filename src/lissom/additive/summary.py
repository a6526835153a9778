"""An additive model's summary, laid out as R's is."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtr

from lissom.additive.backfitting.local_curves import local_parts
from lissom.additive.fitted_model import FittedModel
from lissom.additive.prediction.random_effects import random_parts
from lissom.additive.tables.random_effects import boundary_notes, variance_components
from lissom.inference.chi_squares import chi_square_tail
from lissom.inference.smooth_tests import SmoothTest, smooth_tests
from lissom.records import Array
from lissom.results.summary import Summary
from lissom.terms.model import Part

_MANY_COEFFICIENTS = 30  # beyond these, the summary has a joint test of each term as well
_BACKFITTED = "Local terms are backfitted. Errors and tests in this model are approximate."


def _positions(places: Iterable[slice]) -> Array:
    return np.array([j for own in places for j in range(own.start, own.stop)], dtype=int)


def coefficient_table(fit: FittedModel) -> dict[str, Any]:
    """Wald tests of the parametric coefficients. An aliased one is NaN, as in R."""
    model, solution = fit.model, fit.solution
    placed = [each for each in model.placed if each.term.kind == "parametric"]
    in_beta, in_coef = (_positions(getattr(p, form) for p in placed) for form in ("beta", "coef"))
    selection = np.zeros((model.size, len(in_beta)))
    selection[in_beta, np.arange(len(in_beta))] = 1
    to_coef = model.to_coef(selection)[in_coef]
    covariance = solution.inverse.corner[in_beta[:, None], in_beta] * solution.scale
    if fit.curves:
        covariance += solution.scale * fit.curves.in_beta[in_beta] @ fit.curves.in_beta[in_beta].T
    aliased = (in_beta[:, None] == solution.aliased).any(axis=1)
    estimate: Array = np.where(aliased, np.nan, fit.coef[in_coef])
    se = np.where(aliased, np.nan, np.sqrt(np.sum(to_coef @ covariance * to_coef, axis=1).clip(0)))
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / se
    below = -np.abs(statistic)
    return {
        "term": [name for each in placed for name in each.term.names],
        "estimate": estimate,
        "se": se,
        "statistic": statistic,
        "p_value": 2 * (stdtr(fit.scale_df, below) if fit.has_free_scale else ndtr(below)),
    }


def _local_test(fit: FittedModel, part: Part, gain: float, df: float) -> SmoothTest:
    """A `lo()` term's test adds the gain of its curve to the Wald statistic of its polynomial."""
    beta, df = fit.solution.beta[part.beta], max(df, 1e-6)
    precision = np.linalg.pinv(fit.solution.inverse.corner[part.beta, part.beta], hermitian=True)
    statistic = float(beta @ precision @ beta + gain) / max(fit.scale, 1e-250)
    p_value = chi_square_tail(statistic, df, fit.scale_df)
    shown = statistic / df if fit.has_free_scale else statistic
    return SmoothTest(reference_df=df, statistic=shown, p_value=p_value)


def smooth_table(fit: FittedModel, only: Collection[str] = ()) -> dict[str, Any]:
    parts = [part for part in fit.model.parts.values() if part.placed.term.kind != "parametric"]
    parts = [part for part in parts if not only or part.placed.term.label in only]
    random = [each.beta for each in fit.model.placed if each.term.kind == "random"]
    tests = smooth_tests(fit.solution, [part.beta for part in parts], random, fit.has_free_scale)
    if curves := fit.curves:
        for part, gain, df in zip(local_parts(fit.model), curves.gains, curves.dfs, strict=True):
            if part in parts:
                tests[parts.index(part)] = _local_test(fit, part, gain, df)
    return {
        "term": [part.label for part in parts],
        "edf": np.array([fit.solution.edf[part.beta].sum() for part in parts]),
        "ref_df": np.array([test.reference_df for test in tests]),
        "statistic": np.array([test.statistic for test in tests]),
        "p_value": np.array([test.p_value for test in tests]),
    }


def _joint_test(fit: FittedModel, parts: Sequence[Part]) -> tuple[float, float, float]:
    """Wald's test that some parametric terms are zero: its df, statistic and p-value."""
    model, solution = fit.model, fit.solution
    in_beta, in_coef = (_positions(getattr(p, form) for p in parts) for form in ("beta", "coef"))
    estimable = ~np.isin(in_beta, solution.aliased)
    if not (df := int(estimable.sum())):
        return 0.0, np.nan, np.nan
    places, mixing = in_beta[estimable], None
    if any(part.placed.whitened for part in parts):  # each coefficient then mixes many of β
        places = np.union1d(places, np.r_[*(p.beta for p in model.placed if p.whitened)])
        selection = np.zeros((model.size, len(places)))
        selection[places, np.arange(len(places))] = 1
        mixing = np.linalg.qr(model.to_coef(selection)[in_coef[estimable]].T)[0]
    beta, covariance = solution.beta[places], solution.inverse.corner[np.ix_(places, places)]
    if fit.curves:
        covariance = covariance + fit.curves.in_beta[places] @ fit.curves.in_beta[places].T
    if mixing is not None:
        beta, covariance = beta @ mixing, mixing.T @ covariance @ mixing
    spreads = np.sqrt(covariance.diagonal().clip(1e-300))
    correlation = covariance / spreads / spreads[:, None] + 1e-14 * np.eye(df)
    wald = float(beta / spreads @ np.linalg.solve(correlation, beta / spreads))
    wald /= float(np.maximum(fit.scale, 1e-250))
    return df, wald / df if fit.has_free_scale else wald, chi_square_tail(wald, df, fit.scale_df)


def _parametric_table(fit: FittedModel, groups: Sequence[Sequence[Part]]) -> dict[str, Any]:
    tests = np.reshape([_joint_test(fit, parts) for parts in groups], (-1, 3)).astype(float)
    columns = dict(zip(("df", "statistic", "p_value"), tests.T, strict=True))
    return {"term": [parts[0].label for parts in groups], **columns}


def _parametric_parts(fit: FittedModel) -> list[Part]:
    parts = fit.model.parts.values()
    return [p for p in parts if p.placed.term.kind == "parametric" and p.placed.term.variables]


def term_table(fit: FittedModel, jointly: Collection[str] = ()) -> dict[str, Any]:
    """A test of each parametric term and then of each smooth, or only of the terms `jointly`."""
    parametric = [p for p in _parametric_parts(fit) if not jointly or p.label in jointly]
    table = _parametric_table(
        fit, [parametric] if jointly and parametric else [[p] for p in parametric]
    )
    smooths = smooth_table(fit, jointly)
    smooths["df"] = smooths["ref_df"]
    joined = {name: np.append(table[name], smooths[name]) for name in list(table)[1:]}
    return {"term": table["term"] + smooths["term"], **joined}


def summarise(fit: FittedModel) -> Summary:
    solution, family, smooths = fit.solution, fit.family, smooth_table(fit)
    facts: dict[str, Any] = {
        "Formula": formula_of(fit),
        "Family": f"{family.name} ({family.link_name} link)",
        "Rows": fit.n_obs,
        "Degrees of freedom": fit.edf,
    }
    if not np.isnan(fit.deviance_explained):
        facts["Deviance explained"] = f"{fit.deviance_explained:.1%}"
        if family.is_normal and fit.scale > 0 and fit.residual_df > 0:
            has_intercept = fit.model.predictors[0].terms[0].variables == []
            spread = solution.null_deviance / max(fit.n_obs - has_intercept, 1)
            facts["Adjusted R-squared"] = 1 - fit.deviance / fit.residual_df / spread
    if baseline := family.baseline:
        facts["Events"] = baseline.n_events
        if len(baseline.known_strata) > 1:
            facts["Strata"] = len(baseline.known_strata)
    if fit.n_dropped:
        facts["Rows dropped"] = fit.n_dropped
    if len(fit.response.levels) == 2 and len(family.output_names()) == 1:
        facts["Probability of"] = fit.response.levels[1]
    if family.has_scale:
        facts["Scale"] = fit.scale
    if fit.family_parameters:
        facts["Family parameters"] = fit.family_parameters
    if family.has_likelihood:
        facts["AIC"] = fit.aic
    if solution.chosen.any():
        known_scale = solution.method == "GCV" and not fit.has_free_scale
        facts["UBRE" if known_scale else solution.method] = solution.criterion
    plain = "Linear model" if family.is_quadratic else "Generalized linear model"
    title = "Generalized additive model" if smooths["term"] else plain
    title = "Cox proportional hazards model" if family.is_survival else title
    tables = {"coefficients": coefficient_table(fit)}
    if len(tables["coefficients"]["term"]) > _MANY_COEFFICIENTS and not fit.selected_by:
        parametric = _parametric_parts(fit)
        if any(part.placed.term.size > 1 for part in parametric):
            tables["parametric_terms"] = _parametric_table(fit, [[part] for part in parametric])
    tables["smooths"] = smooths
    notes = (*fit.notes, _BACKFITTED) if fit.curves else fit.notes
    random = [part.label for part in random_parts(fit)]
    if random or (fit.process and not fit.process.is_fixed):
        in_order = sorted(random, key=fit.terms.index) if len(random) > 1 else random
        tables["variance_components"] = variance_components(fit, in_order)
        notes += tuple(boundary_notes(tables["variance_components"]))
    single, joint = ("t", "F") if fit.has_free_scale else ("z", "chi-sq")
    statistics = {"coefficients": single, "parametric_terms": joint, "smooths": joint}
    statistics = {name: own for name, own in statistics.items() if name in tables}
    return Summary(title, facts, tables, notes, fit.library, statistics)


def formula_of(fit: FittedModel) -> str:
    return "; ".join(" ".join(text.split()) for text in fit.formulas)
