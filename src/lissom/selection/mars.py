"""`lissom.mars`."""

from collections.abc import Mapping
from dataclasses import field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from lissom.additive.estimation.problem import pose
from lissom.additive.fit import AdditiveFit
from lissom.additive.frame.model_frame import ModelFrame, model_frame
from lissom.additive.settings import Settings
from lissom.additive.steps import fit_problem
from lissom.bases.hinges import Hinge, HingeProducts
from lissom.bases.inputs import whole
from lissom.data.table import Table
from lissom.design.blocks import Margin
from lissom.errors import DataError, FormulaError
from lissom.families import Family
from lissom.formula.environment import with_columns
from lissom.formula.syntax import Call
from lissom.parallel import serial_blas
from lissom.records import Array, read_only, record
from lissom.results.summary import Summary
from lissom.selection.mars_search import Function, HingeSearch
from lissom.terms.building import Built
from lissom.terms.fixed_bases import FIXED_BASES
from lissom.terms.limits import require_dense
from lissom.terms.model import Model
from lissom.terms.parametric import INTERCEPT
from lissom.terms.specification import Specification, specify
from lissom.terms.term import Term
from lissom.terms.variables import Variable
from lissom.terms.whitening import whitened_predictor

_MOST_TERMS = 500
_MOST_LEVELS = 5_000


@record("MarsFit")
class MarsFit(AdditiveFit):
    """A fit with one term for each set of variables, such as "age" or "age:year"."""

    pruning: tuple[float, ...] = field(default=(), kw_only=True)

    refittable = False

    @property
    def gcv_path(self) -> Array:
        """The GCV score of the pruned model with 1, 2, ... functions."""
        return read_only(np.array(self.pruning))

    @property
    def gcv(self) -> float:
        return min(self.pruning)

    @cached_property
    def _own_summary(self) -> Summary:
        plain = super().summary()
        added = {"Functions": f"{self.model.size} of {len(self.pruning)}", "GCV": self.gcv}
        title = "Multivariate adaptive regression splines"
        return replace(plain, title=title, facts={**plain.facts, **added})

    def summary(self) -> Summary:
        return self._own_summary


def _covariates(specification: Specification) -> list[str]:
    formula = specification.formulas[0]
    advice = "List the variables, as in y ~ x + z, and allow interactions with degree=2."
    for first, *others in (*formula.parametric, *zip((*formula.smooths, *formula.local))):
        is_basis = isinstance(first, Call) and first.function in FIXED_BASES
        if others or is_basis or first in (*formula.smooths, *formula.local):
            raise first.fault(f"mars finds its own basis functions and interactions. {advice}")
    for each in formula.random + formula.series:
        raise FormulaError(f"mars has no random effects, such as {each.label}. Use gam.")
    if len(specification.formulas) > 1 or not formula.intercept or not formula.parametric:
        raise FormulaError(f"mars takes one formula, with variables and an intercept. {advice}")
    return [nodes[0].text for nodes in formula.parametric]


def _searched_response(frame: ModelFrame) -> Array:
    family, rows = frame.family, frame.rows
    if family.n_predictors > 1 or len(frame.response.levels) > 2:
        raise DataError(
            f"mars fits one mean, which the {family.name} family does not have. Use a numeric or "
            "two-class response."
        )
    if rows.offsets is None:
        return family.observed(rows.y)
    if not family.is_quadratic:
        raise FormulaError("mars takes an offset for the Gaussian family only. Model a rate.")
    return rows.y - rows.offsets[0]


def _describe(hinge: Hinge, variable: Variable) -> str:
    knot = f"{hinge.knot:.8g}"
    if variable.kind == "time":
        knot = np.datetime_as_string(variable.for_display(np.array([hinge.knot])), "auto")[0]
    return hinge.describe(variable.label, variable.levels, knot)


def _terms(functions: list[Function], variables: list[Variable]) -> list[Term]:
    """Friedman's ANOVA decomposition (equation 24): the functions, grouped by their variables."""
    terms = [Term(INTERCEPT, "parametric", (), names=(INTERCEPT,))]
    for group in sorted({tuple(sorted(f)) for f in functions[1:]}, key=lambda g: (len(g), g)):
        own = [variables[v] for v in group]
        products = [tuple(f[v] for v in group) for f in functions if tuple(sorted(f)) == group]
        products.sort(key=lambda hinges: [(hinge.knot, hinge.sign) for hinge in hinges])
        margin = Margin(tuple(variable.key for variable in own), HingeProducts(tuple(products)))
        names = tuple(":".join(map(_describe, hinges, own)) for hinges in products)
        label = ":".join(variable.label for variable in own)
        terms.append(Term(label, "parametric", (margin,), names=names))
    return terms


def mars(
    formula: str,
    data: Any,
    degree: int = 1,
    *,
    family: str | Family | None = None,
    link: str | None = None,
    weights: Any = None,
    max_terms: int | None = None,
    penalty: float | None = None,
    env: Mapping[str, Any] | None = None,
) -> MarsFit:
    """Multivariate adaptive regression splines (Friedman 1991): knots are found from the data.

    Args:
        formula: The response and the variables to search, such as `"y ~ x + z"` or `"y ~ ."`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        degree: The most variables in one function; 1 gives an additive model.
        family: As in `gam`. The functions are chosen by least squares and then fitted as a GLM.
        link: The family's usual link by default.
        weights: Precision weights: a column's name, or values.
        env: Values for the formula's names that are not columns.
        max_terms: The most functions before pruning, the constant included.
        penalty: The degrees of freedom that GCV charges for a knot: 2, or 3 with interactions.
    """
    degree, table = whole("degree", degree, 1, 100), Table(data)
    penalty = (2.0 if degree == 1 else 3.0) if penalty is None else penalty
    if not isinstance(penalty, Real) or not 0 <= float(penalty) < np.inf:
        raise DataError(f"penalty={penalty!r} must be a number from 0 up, such as 3.")
    specification = specify(formula, table, weights, env)
    table = with_columns(table, specification.env_columns)
    keys = _covariates(specification)
    frame = model_frame(specification, table, Settings(family, link, weights, env=env))
    if frame.family.is_survival:
        raise DataError("mars needs independent rows, which the cox family lacks. Use gam.")
    training, rows = frame.training, frame.rows
    variables = [training.variables[key] for key in keys]
    for variable in variables:
        if variable.width:
            raise DataError(f"{variable.label!r} is a matrix. Give mars its columns one by one.")
        if len(variable.levels) > _MOST_LEVELS:
            raise DataError(
                f"{variable.label!r} has {len(variable.levels):,} levels, and mars takes "
                f"{_MOST_LEVELS:,}. Merge levels or leave it out."
            )
    if max_terms is None:
        max_terms = min(max(2 * len(keys), 20 if len(rows) < 1_000 else 30), 200) + 1
    max_terms = min(whole("max_terms", max_terms, 1, _MOST_TERMS), len(rows))
    require_dense("The basis of the search", len(rows), max_terms + len(keys))
    with serial_blas():
        xs, n_levels = [rows.columns[key] for key in keys], [len(v.levels) for v in variables]
        search = HingeSearch(xs, n_levels, _searched_response(frame), rows.w, max_terms)
        search.grow(degree, penalty)
        functions, gcv = search.prune(penalty)
        del search
        terms = _terms(functions, variables)
        predictor = whitened_predictor(terms, specification.formulas[0], training)
        used = [*(key for term in terms for key in term.variables), *predictor.offsets]
        built = Built(Model({key: training.variables[key] for key in used}, (predictor,)), {}, [])
        fit = fit_problem(frame, built, pose(frame, built), AdditiveFit)
    return fit.extended(MarsFit, selected_by="MARS", pruning=tuple((gcv * rows.w.mean()).tolist()))
