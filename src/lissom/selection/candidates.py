"""A formula's model, built once on its complete rows, and fits of some of its columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from lissom.additive.fit import AdditiveFit
from lissom.additive.large.header import specify_for
from lissom.additive.observed import Observed, observe
from lissom.additive.preparation import (
    Prepared,
    Settings,
    aliasing_notes,
    assemble,
    pose,
    with_offsets,
)
from lissom.data.table import Table
from lissom.design.rows import MemorySource, Rows
from lissom.errors import DataError, FormulaError
from lissom.families import Quantile
from lissom.fitting.fitter import optimise
from lissom.fitting.start import Problem
from lissom.linalg.dependence import whitener
from lissom.records import Array
from lissom.terms.building import Built, build_model
from lissom.terms.limits import require_columns
from lissom.terms.model import Model, Predictor
from lissom.terms.specification import Specification
from lissom.terms.term import Term


def in_memory(formula: Any, data: Any, weights: Any, *others: Any) -> tuple[Specification, Table]:
    """A file that is small enough is read: the formula's columns, and any named `others`."""
    specification, table, partitions = specify_for(formula, data, weights, *others)
    if partitions is not None:
        raise DataError("Selection needs the rows in memory. Read them, or a sample, into a table.")
    return specification, table


@dataclass(frozen=True, eq=False)
class Candidates:
    """Bases are learnt from all the rows, so that every part of the model has the same columns."""

    specification: Specification
    table: Table
    observed: Observed
    built: Built
    rows: Rows

    @classmethod
    def of(
        cls, formula: str, data: Any, family: Any, link: str | None, weights: Any, groups: Any
    ) -> "Candidates":
        specification, table = in_memory(formula, data, weights, groups)
        for call in specification.formulas[0].local:
            raise call.fault("lo() has no basis functions to choose among. Use s() or ns() here.")
        observed = observe(specification, table, family, link, weights)
        if observed.family.n_predictors > 1 or len(specification.formulas) > 1:
            raise FormulaError("Selection takes one formula, and a family with one predictor.")
        if isinstance(observed.family, Quantile):
            raise DataError("Quantile fits have no likelihood to select by. Use lissom.tune.")
        rows = with_offsets(observed.rows, specification)
        source = MemorySource(rows, once=True)
        built = build_model(specification, observed.training, source, observed.ordered)
        return cls(specification, table, observed, built, rows)

    @property
    def model(self) -> Model:
        return self.built.model

    @property
    def has_intercept(self) -> bool:
        return self.specification.formulas[0].intercept

    @property
    def has_shapes(self) -> bool:
        return any(spec.shapes for spec in self.built.specs.values())

    @property
    def is_penalised(self) -> bool:
        penalties = [each.term.penalties for each in self.model.placed]
        return self.has_shapes or any(each is not None and len(each) for each in penalties)

    def plain(self) -> "Candidates":
        """With each smooth as its bare basis functions."""
        if self.has_shapes:
            raise DataError("shape= cannot hold when basis functions are treated one by one.")
        require_columns("The formula", self.model.size)
        (predictor,) = self.model.predictors
        predictor = replace(predictor, terms=tuple(map(_bare, predictor.terms)))
        notes = ["Smooths stand for their basis functions, without their roughness penalties."]
        notes = self.built.notes + notes * self.is_penalised
        return replace(self, built=Built(Model(self.model.variables, (predictor,)), {}, notes))

    def whole(self) -> Problem:
        return pose(
            self.built, self.observed.family, MemorySource(self.rows), self.rows, Settings()
        )

    @cached_property
    def _whitened_root(self) -> Array | None:
        """A matrix with about the cross products of the whitened columns."""
        matrix = self.model.predictors[0].whitener
        return None if matrix is None else solve_triangular(matrix, np.eye(len(matrix)))

    def prepared(self, kept: Array, source: MemorySource | None = None) -> Prepared:
        """The problem on the columns that a mask keeps. The rest of a term is held at zero."""
        placed = self.model.placed
        terms = [each for each in placed if kept[each.coef].any()] or placed[:1]
        predictor = Predictor(tuple(each.term for each in terms), self.model.predictors[0].offsets)
        whitened = tuple(position for position, each in enumerate(terms) if each.whitened)
        if whitened and self._whitened_root is not None:
            columns = np.r_[*(each.coef for each in placed if each.whitened)]
            present = np.isin(columns, np.r_[*(each.coef for each in terms)])
            matrix = whitener((self._whitened_root * kept[columns])[:, present])
            if matrix is not None:
                predictor = replace(predictor, whitened=whitened, whitener=matrix)
        needed = {*predictor.offsets, *(key for each in terms for key in each.term.variables)}
        variables = {key: each for key, each in self.model.variables.items() if key in needed}
        grouped = next(((0, j) for j, each in enumerate(terms) if each.grouped), None)
        built = replace(self.built, model=Model(variables, (predictor,), grouped))
        source = source or MemorySource(self.rows, once=self.observed.family.is_quadratic)
        problem = pose(built, self.observed.family, source, source.rows, Settings())
        likelihood, own = (
            problem.likelihood,
            kept[np.r_[0:0, *(e.coef for e in terms if not e.grouped)]],
        )
        emptied = replace(likelihood.matrix, maps=(likelihood.matrix.maps[0] * own,))
        problem = replace(problem, likelihood=replace(likelihood, matrix=emptied))
        return Prepared(self.specification, self.observed, built, problem)

    def fit(self, kept: Array) -> AdditiveFit:
        prepared = self.prepared(kept)
        fit = assemble(prepared, optimise(prepared.problem))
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
