"""`lissom.anova`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from lissom.additive.fit import AdditiveFit
from lissom.additive.steps import fit_frame
from lissom.additive.summary import formula_of, term_table
from lissom.data.table import make_table
from lissom.errors import DataError, warn
from lissom.inference.chi_squares import chi_square_tail
from lissom.records import Array

FLATTERED = "A model was chosen from these same data, so no tests are shown: they would flatter it."
_ROWS_TO_CHECK = 2_000


def anova(*fits: Any) -> Any:
    """Test each term of one fit of `gam`, or compare nested fits, as R's `anova` does.

    For one fit the table has `term`, `df`, `statistic` and `p_value`: a joint Wald test of each
    parametric term, and then the test of each smooth.

    For several it compares each with the one before it, and has each `model`'s `residual_df` and
    `deviance`, the falls in those (`df` and `deviance_change`), a `statistic` and its `p_value`.

    The statistic is F where the scale is estimated, and chi-squared otherwise.
    """
    fits = tuple(fits[0]) if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits
    require_fits("anova", fits)
    require_same_rows(fits, same_family=True)
    if len(fits) == 1:
        columns = term_table(fits[0])
    elif any(map(_has_bar_terms, fits)) and not fits[0].family.target_quantile:
        columns = {"model": [*map(formula_of, fits)], **marginal_tests([*map(_by_ml, fits)])}
    else:
        columns = {"model": [*map(formula_of, fits)], **deviance_tests(fits)}
    if any(fit.selected_by for fit in fits):
        warn(FLATTERED)
        columns |= {name: np.full(len(columns["df"]), np.nan) for name in ("statistic", "p_value")}
    else:
        for j, pair in enumerate(pairwise(fits), start=1):
            if not _is_nested(*(pair if columns["df"][j] >= 0 else pair[::-1])):
                warn(
                    f"Models {j} and {j + 1} are not nested, so their test is rough. Compare AICs."
                )
    return make_table(columns, fits[0].library)


def deviance_tests(fits: Sequence[AdditiveFit]) -> dict[str, Any]:
    """Test each fit against the one before it. F is on the scale of the largest."""
    family = fits[0].family
    spare = np.array([fit.n_obs - _test_df(fit) for fit in fits])
    # Deviances differ in units if each fit has its own θ or correlation, or models the scale.
    by_likelihood = bool(family.n_parameters) or family.n_predictors > 1 or family.is_survival
    by_likelihood |= any(fit.correlation != fits[0].correlation for fit in fits)
    misfit = np.array([-2 * fit.log_likelihood if by_likelihood else fit.deviance for fit in fits])
    if by_likelihood:
        return _tests(spare, misfit)
    largest = fits[int(spare.argmin())]
    return _tests(spare, misfit, largest.scale, largest.has_free_scale)


def marginal_tests(fits: Sequence[AdditiveFit]) -> dict[str, Any]:
    """lme4's likelihood ratio tests, of ML fits. The penalised coefficients are integrated out."""
    spare = [fit.n_obs - _n_marginal(fit) for fit in fits]
    return _tests(np.array(spare, float), np.array([2 * fit.criterion for fit in fits]), rough=True)


def _n_marginal(fit: AdditiveFit) -> int:
    solution, of_errors = fit.solution, fit.process.n_estimated if fit.process else 0
    fixed = (~solution.penalised).sum() - len(solution.aliased)
    others = fit.has_free_scale + fit.family.n_parameters + of_errors
    return int(fixed + solution.chosen.sum() + others)


def _has_bar_terms(fit: AdditiveFit) -> bool:
    terms = (each.term for each in fit.model.placed)
    return any(term.kind == "random" and term.label.startswith(("(", "ar1(")) for term in terms)


def _by_ml(fit: AdditiveFit) -> AdditiveFit:
    """As in lme4, since REML scores of different fixed effects cannot be compared."""
    if fit.solution.method == "ML":
        return fit
    if fit.frame is None or not fit.refittable:
        raise DataError("Mixed models are compared by their likelihoods. Fit with method='ML'.")
    settings = replace(fit.frame.settings, method="ML", nei=None)
    return fit_frame(replace(fit.frame, settings=settings), AdditiveFit)


def _tests(
    spare: Array, misfit: Array, scale: float = 1.0, has_scale: bool = False, rough: bool = False
) -> dict[str, Any]:
    """With `rough` misfits, one that rises as the model grows counts as level."""
    df, change = -np.diff(spare, prepend=np.nan), -np.diff(misfit, prepend=np.nan)
    scale_df = spare.min() if has_scale else np.inf
    statistic, p_value = np.full((2, len(spare)), np.nan)
    for j in range(1, len(spare)):
        fall = change[j] * np.sign(df[j])
        if abs(df[j]) > 1e-6 and (rough or fall > -1e-10 * abs(misfit[j])) and scale > 0:
            statistic[j] = max(fall, 0) / scale / (abs(df[j]) if has_scale else 1)
            p_value[j] = chi_square_tail(max(fall, 0) / scale, abs(df[j]), scale_df)
    return {
        "residual_df": spare,
        "deviance": misfit,
        "df": df,
        "deviance_change": change,
        "statistic": statistic,
        "p_value": p_value,
    }


def _test_df(fit: AdditiveFit) -> float:
    """tr(2F - FF), with what the choice of smoothness adds (Wood, Pya and Säfken 2016)."""
    from lissom.inference.smooth_tests import alternative_edf

    solution = fit.solution
    if not len(solution.sp):
        return fit.edf + (fit.process.n_estimated if fit.process else 0)
    whole = slice(0, len(solution.beta))
    in_beta = 1 - solution.inverse.shrinkage(solution.penalty)
    in_beta[solution.aliased] = 0
    rank = alternative_edf(solution, [whole])[0] + fit.edf - in_beta.sum()
    corrected = fit.n_parameters - fit.has_free_scale - fit.family.n_parameters
    return float(rank + corrected - fit.edf)


def require_fits(function: str, fits: Sequence[Any]) -> None:
    for fit in fits or [None]:
        if not isinstance(fit, AdditiveFit):
            raise DataError(f"{function} takes fits of lissom.gam, not a {type(fit).__name__}.")


def require_same_rows(fits: Sequence[AdditiveFit], same_family: bool) -> None:
    first = fits[0]
    for number, fit in enumerate(fits[1:], start=2):
        families = [f"{each.family.name} ({each.family.link_name} link)" for each in (first, fit)]
        for what, own, other, remedy in [
            ("responses", first.response.label, fit.response.label, "one response"),
            ("families", *families, "one family"),
            ("numbers of rows", first.n_obs, fit.n_obs, "the rows that are complete for all"),
        ]:
            if own != other and (same_family or what != "families"):
                raise DataError(
                    f"Models 1 and {number} have different {what}: {own} and {other}. "
                    f"Fit them with {remedy}."
                )
        if first.rows and fit.rows and first.family.needs_levels == fit.family.needs_levels:
            ours, theirs = first.rows.sample(), fit.rows.sample()
            if len(ours) == len(theirs) == first.n_obs and not np.allclose(
                np.sort([first.family.observed(ours.y), ours.w]),
                np.sort([fit.family.observed(theirs.y), theirs.w]),
                rtol=1e-9,
                atol=0,
            ):
                raise DataError(
                    f"Models 1 and {number} have different rows or weights. Fit them to the same."
                )


def _is_nested(smaller: AdditiveFit, larger: AdditiveFit) -> bool:
    """Whether one fit lies in the span of the other's columns; true where that cannot be told."""
    if not (smaller.rows and larger.rows) or larger.family.n_predictors > 1:
        return True
    terms = [each.term for fit in (smaller, larger) for each in fit.model.placed]
    ours, theirs = smaller.rows.sample(), larger.rows.sample()
    if any(term.kind != "parametric" for term in terms) or not np.array_equal(ours.y, theirs.y):
        return True
    some = slice(None, None, len(ours) // _ROWS_TO_CHECK + 1)
    ours, theirs = ours.take(some), theirs.take(some)
    model = larger.model
    columns = model.design(theirs.columns, len(theirs)) @ model.to_coef(np.eye(model.size))
    columns /= np.linalg.norm(columns, axis=0).clip(1e-300)
    gap = (smaller.link_at(ours.columns, len(ours)) - larger.link_at(theirs.columns, len(ours)))[0]
    left = gap - columns @ np.linalg.lstsq(columns, gap)[0]
    size = np.linalg.norm(larger.link_at(theirs.columns, len(ours)))
    return bool(np.linalg.norm(left) <= 1e-4 * np.linalg.norm(gap) + 1e-9 * size)
