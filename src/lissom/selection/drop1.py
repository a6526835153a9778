"""`lissom.drop1`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lissom.additive.fit import AdditiveFit
from lissom.additive.prediction.random_effects import random_parts
from lissom.additive.steps import fit_frame
from lissom.additive.summary import term_table
from lissom.additive.tables.refitting import arguments_of, require_refittable, without_terms
from lissom.data.table import make_table
from lissom.errors import DataError, silenced, warn
from lissom.formula.algebra import Formula
from lissom.formula.syntax import label_of
from lissom.formula.updating import smooth_label
from lissom.inference.chi_squares import chi_square_tail
from lissom.selection.anova import FLATTERED, deviance_tests, marginal_tests, require_fits
from lissom.terms.specification import Specification

_KINDS = ("parametric", "smooths", "local", "random", "series")


def _droppable(formula: Formula) -> Iterator[tuple[str, str, int]]:
    """Each term's label, its kind and its place. As in R, not those within an interaction."""
    sets = [{node.text for node in nodes} for nodes in formula.parametric]
    for j, nodes in enumerate(formula.parametric):
        if not any(sets[j] < other for other in sets):
            yield ":".join(map(label_of, nodes)), "parametric", j
    for kind in _KINDS[1:]:
        for j, each in enumerate(getattr(formula, kind)):
            yield getattr(each, "label", None) or str(smooth_label(each)), kind, j


def _without(specification: Specification, predictors: range, kind: str, j: int) -> Specification:
    formulas, smooths = list(specification.formulas), list(specification.smooths)
    for k in predictors:
        terms = getattr(formulas[k], kind)
        formula = replace(formulas[k], **{kind: terms[:j] + terms[j + 1 :]})
        is_empty = not any(getattr(formula, each) for each in _KINDS) and not specification.sharing
        formulas[k] = replace(formula, intercept=formula.intercept or is_empty)
        if kind == "smooths":
            smooths[k] = smooths[k][:j] + smooths[k][j + 1 :]
    return replace(specification, formulas=tuple(formulas), smooths=tuple(smooths))


def _reductions(
    fit: AdditiveFit, specification: Specification
) -> list[tuple[list[str], Specification]]:
    """The labels of each term, and the model without it. A formula for all classes counts once."""
    count, found = len(specification.formulas), []
    shared = len(specification.texts) < count
    for k, formula in enumerate(specification.formulas[: 1 if shared else count]):
        predictors, seen = range(count) if shared else range(k, k + 1), []
        for label, kind, j in _droppable(formula):
            labels = [_in_predictor(label, kind, each) for each in predictors]
            seen.append(label)
            if (repeats := seen.count(label)) > 1:
                labels = [f"{each}#{repeats}" for each in labels]
            found.append((labels, _without(specification, predictors, kind, j)))
    order = [fit.model.parts[label].placed.term.label for label in fit.terms]
    return sorted(found, key=lambda pair: order.index(pair[0][0]))


def _in_predictor(label: str, kind: str, k: int) -> str:
    if not k:
        return label
    return label.replace("(", f".{k}(", 1) if kind == "smooths" else f"{label}.{k}"


def _test(fit: AdditiveFit, smaller: AdditiveFit) -> tuple[float, float, float] | None:
    """The degrees of freedom, statistic and p-value, where the two fits give any."""
    if random_parts(fit):  # they take up what the term leaves, so deviances say nothing
        if fit.solution.method != "ML":
            return None
        tests = marginal_tests([smaller, fit])
    elif fit.family.target_quantile:  # each fit has a loss of its own
        return None
    else:
        tests = deviance_tests([smaller, fit])
    df, statistic, p_value = (float(tests[name][1]) for name in ("df", "statistic", "p_value"))
    is_penalised = len(fit.sp) > 0
    return None if is_penalised and (df < 0.5 or np.isnan(p_value)) else (df, statistic, p_value)


def _wald_test(fit: AdditiveFit, labels: list[str]) -> tuple[float, float, float]:
    """The test in `anova(fit)`. The statistics of a term's several parts are added."""
    table = term_table(fit, jointly=labels)
    df, statistic, p_value = (table[name] for name in ("df", "statistic", "p_value"))
    if len(df) == 1:
        return df[0], statistic[0], p_value[0]
    total = np.nansum(statistic * df if fit.has_free_scale else statistic)
    shown = total / df.sum() if fit.has_free_scale else total
    return df.sum(), shown, chi_square_tail(total, df.sum(), fit.scale_df)


def drop1(fit: Any) -> Any:
    """Refit without each term in turn, on the same rows, as R's `drop1` does.

    The table has each `term`, the `deviance` and `aic` of the model without it, and a test of it:
    `df`, `statistic` and `p_value`. The statistic is F where the scale is estimated, and
    chi-squared otherwise. A term within an interaction is not dropped.
    """
    require_fits("drop1", [fit])
    require_refittable(fit)
    if (frame := fit.frame) is None:
        raise DataError("A saved model holds no rows to refit. Use lissom.anova(fit), or update.")
    reductions, rows = _reductions(fit, frame.specification), []
    for labels, specification in reductions:
        settings = replace(frame.settings, **without_terms(fit, arguments_of(fit)[0], labels))
        with silenced("knots="):
            smaller = fit_frame(
                replace(frame, specification=specification, settings=settings), AdditiveFit
            )
        df, *test = _test(fit, smaller) or _wald_test(fit, labels)
        rows.append((df, smaller.deviance, smaller.aic, *test))
    numbers = np.reshape(rows, (-1, 5)).T.astype(float)
    if fit.selected_by:
        warn(FLATTERED)
        numbers[3:] = np.nan
    columns = dict(zip(("df", "deviance", "aic", "statistic", "p_value"), numbers, strict=True))
    return make_table({"term": [labels[0] for labels, _ in reductions], **columns}, fit.library)
