"""A formula's model, built once on its complete rows, and fits of some of its columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from lissom.additive.estimation.conclusion import aliasing_notes
from lissom.additive.estimation.problem import build_terms, pose
from lissom.additive.fit import AdditiveFit
from lissom.additive.frame.model_frame import ModelFrame, model_frame
from lissom.additive.frame.reading import read_table
from lissom.additive.settings import Settings
from lissom.additive.steps import fit_problem
from lissom.design.rows import Rows
from lissom.errors import DataError, FormulaError
from lissom.fitting.start import Problem
from lissom.linalg.dependence import whitener
from lissom.records import Array
from lissom.terms.building import Built
from lissom.terms.limits import require_columns
from lissom.terms.model import Model, Predictor
from lissom.terms.term import Term


@dataclass(frozen=True, eq=False)
class Candidates:
    """Bases are learnt from all the rows, so that every part of the model has the same columns."""

    frame: ModelFrame
    built: Built

    @classmethod
    def of(cls, formula: str, data: Any, settings: Settings, groups: Any) -> "Candidates":
        specification, table = read_table(formula, data, settings.weights, groups, env=settings.env)
        for call in specification.formulas[0].local:
            raise call.fault("lo() has no basis functions to choose among. Use s() or ns() here.")
        frame = (
            model_frame(specification, table, settings) if len(specification.texts) == 1 else None
        )
        if frame and frame.family.is_survival:
            raise FormulaError("Selection needs independent rows, which the cox family lacks.")
        if frame is None or frame.family.n_predictors > 1:
            raise FormulaError("Selection takes one formula, and a family with one predictor.")
        if frame.family.target_quantile:
            raise DataError("Quantile fits have no likelihood to select by. Use lissom.tune.")
        return cls(frame, replace(build_terms(frame), raw_sums=None))

    @property
    def rows(self) -> Rows:
        return self.frame.rows

    @property
    def model(self) -> Model:
        return self.built.model

    @property
    def has_intercept(self) -> bool:
        return self.frame.specification.formulas[0].intercept

    @property
    def has_shapes(self) -> bool:
        return any(spec.shapes for spec in self.built.specs.values())

    @property
    def is_penalised(self) -> bool:
        penalties = [each.term.penalty for each in self.model.placed]
        return self.has_shapes or any(each and each.n_parameters for each in penalties)

    def plain(self) -> "Candidates":
        """The same candidates, with each smooth as its bare basis functions."""
        if self.has_shapes:
            raise DataError("shape= cannot hold when basis functions are treated one by one.")
        require_columns("The formula", self.model.size)
        (predictor,) = self.model.predictors
        predictor = replace(predictor, terms=tuple(map(_bare, predictor.terms)))
        notes = ["Smooths stand for their basis functions, without their roughness penalties."]
        notes = self.built.notes + (notes if self.is_penalised else [])
        return replace(self, built=Built(Model(self.model.variables, (predictor,)), {}, notes))

    @cached_property
    def _whitened_root(self) -> Array | None:
        """A matrix with about the cross products of the whitened columns."""
        matrix = self.model.predictors[0].whitener
        return None if matrix is None else solve_triangular(matrix, np.eye(len(matrix)))

    def posed(self, kept: Array, rows: Rows) -> tuple[Built, Problem]:
        """The model of the columns that a mask keeps. The rest of a term is held at zero."""
        placed = self.model.placed
        terms = [each for each in placed if kept[each.coef].any()] or placed[:1]
        predictor = Predictor(tuple(each.term for each in terms), self.model.predictors[0].offsets)
        whitened = tuple(position for position, each in enumerate(terms) if each.whitened)
        if whitened and self._whitened_root is not None:
            columns = np.r_[*(each.coef for each in placed if each.whitened)]
            present = np.isin(columns, np.r_[*(each.coef for each in terms)])
            factor = whitener((self._whitened_root * kept[columns])[:, present])
            if factor is not None:
                predictor = replace(predictor, whitened=whitened, whitener=factor)
        needed = {*predictor.offsets, *(key for each in terms for key in each.term.variables)}
        variables = {key: each for key, each in self.model.variables.items() if key in needed}
        in_tail = [(each.beta.start, j) for j, each in enumerate(terms) if each.grouped]
        grouped = tuple((0, j) for _, j in sorted(in_tail))
        built = replace(self.built, model=Model(variables, (predictor,), grouped))
        problem = pose(replace(self.frame, rows=rows), built)
        matrix = problem.likelihood.matrix
        own = kept[np.r_[0:0, *(each.coef for each in terms if not each.grouped)]]
        emptied = replace(problem.likelihood, matrix=replace(matrix, maps=(matrix.maps[0] * own,)))
        return built, replace(problem, likelihood=emptied)

    def fit(self, kept: Array) -> AdditiveFit:
        fit = fit_problem(self.frame, *self.posed(kept, self.rows), AdditiveFit)
        left_out = aliasing_notes(fit.model, fit.solution)  # on purpose, so that is no news
        return replace(fit, notes=tuple(note for note in fit.notes if note not in left_out))


def _bare(term: Term) -> Term:
    if term.kind == "parametric":
        return term
    constraint = term.for_all_copies(term.constraint)
    natural = None if constraint is None else np.eye(term.size)
    names = tuple(term.coefficient_names)
    return Term(
        term.label, "parametric", term.product.margins, (), constraint, natural, names=names
    )
