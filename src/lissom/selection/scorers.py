"""What a search chooses among, and how it scores a subset of those units."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy.linalg import lapack

from lissom.additive.prediction.posterior import Posterior
from lissom.design.rows import Rows
from lissom.errors import DataError, require_choice
from lissom.fitting.fitter import optimise
from lissom.fitting.solution import conclude
from lissom.inference.sp_uncertainty import corrected_edf
from lissom.linalg.dependence import independent_columns
from lissom.records import Array
from lissom.selection.candidates import Candidates
from lissom.selection.cross_products import CrossProducts, Quadratic
from lissom.selection.folds import Folds, error_name, held_out_error, make_folds

Subset: TypeAlias = frozenset[int]
CriterionName: TypeAlias = Literal["aic", "bic", "cv"]
UnitKind: TypeAlias = Literal["term", "basis"]

# Cross products cannot tell a residual sum of squares below this share of the total from zero.
_EXACT = 1e-12


@dataclass(frozen=True, eq=False)
class Unit:
    """Columns that enter and leave together. It may only be present with the units it `needs`."""

    label: str
    text: str
    columns: Array
    needs: Subset = frozenset()


class Scored(NamedTuple):
    """`misfit` is -2 log likelihood, or the deviance where there is none."""

    misfit: float
    edf: float
    n_parameters: float
    held_out: float = 0.0


class Scorer(ABC):
    """Fits subsets to some rows and, if it has others, finds the error on those."""

    def __init__(self, search: "SubsetSearch") -> None:
        self.search = search
        self._known: dict[Subset, Scored] = {}

    def __call__(self, subset: Subset) -> Scored:
        if subset not in self._known:
            self._known[subset] = self._score(self.search.mask(subset))
        return self._known[subset]

    @abstractmethod
    def _score(self, kept: Array) -> Scored: ...


class LeastSquares(Scorer):
    """From cross products alone, at no cost in the number of rows."""

    def __init__(
        self, search: "SubsetSearch", train: Quadratic, test: Quadratic | None = None
    ) -> None:
        super().__init__(search)
        self.train, self.test = train, test
        self.least = _EXACT * train.matrix[-1, -1] + 1e-300

    def _score(self, kept: Array) -> Scored:
        matrix, columns = self.train.matrix, np.flatnonzero(kept)
        coefficients, left = self.train.centre.copy(), matrix[-1, -1]
        if len(columns):
            gram = matrix.take(columns, 0).take(columns, 1)
            factor, failed = lapack.dpotrf(gram)
            if failed or (factor.diagonal() ** 2 < 1e-10 * gram.diagonal()).any():
                columns = columns[independent_columns(gram)]
                factor = lapack.dpotrf(matrix[np.ix_(columns, columns)])[0]
        if len(columns):
            step = lapack.dpotrs(factor, matrix[-1, columns])[0]
            coefficients[columns] += step
            left -= step @ matrix[-1, columns]
        n_rows = len(self.search.candidates.rows)
        misfit = n_rows * (math.log(2 * math.pi * max(left, self.least) / n_rows) + 1)
        held_out = max(self.test.deviance(coefficients), self.least) if self.test else 0.0
        return Scored(misfit - self.search.log_weights, len(columns), len(columns) + 1, held_out)


class Refits(Scorer):
    """By the additive model's own fitter, for any family and for penalised terms."""

    def __init__(self, search: "SubsetSearch", train: Rows, test: Rows | None = None) -> None:
        super().__init__(search)
        self.train, self.test = train, test

    def _score(self, kept: Array) -> Scored:
        family = self.search.candidates.frame.family
        built, problem = self.search.candidates.posed(kept, self.train)
        solution = conclude(problem, optimise(problem))
        held_out = 0.0
        if (test := self.test) is not None:
            eta = Posterior(built.model, solution).mean(test.columns, len(test))
            eta += 0 if test.offsets is None else test.offsets
            held_out = held_out_error(family, test, eta, solution.theta, solution.scale)
        misfit = -2 * solution.log_likelihood if family.has_likelihood else solution.deviance
        count = corrected_edf(built.model, solution) + family.has_scale + family.n_parameters
        return Scored(misfit, float(solution.edf.sum()), count, held_out)


@dataclass(frozen=True, eq=False)
class SubsetSearch:
    """`forced` marks the columns that every subset has. Only CV has `folds`."""

    candidates: Candidates
    units: list[Unit]
    forced: Array
    by_terms: bool
    criterion: str
    folds: Folds | None

    @classmethod
    def of(cls, candidates: Candidates, unit: str, criterion: str, *folding: Any) -> "SubsetSearch":
        criterion = criterion.lower() if isinstance(criterion, str) else criterion
        require_choice("criterion", criterion, get_args(CriterionName))
        require_choice("unit", unit, get_args(UnitKind))
        family = candidates.frame.family
        if criterion != "cv" and not family.has_likelihood:
            raise DataError(f"The {family.name} family has no likelihood. Use criterion='cv'.")
        if candidates.has_shapes:
            raise DataError("A search cannot hold shape=. Choose the terms first, then add it.")
        if unit == "basis":
            candidates = candidates.plain()
            names = list(enumerate(candidates.model.coefficient_names))
            units = [
                Unit(name, name, np.array([j])) for j, name in names[candidates.has_intercept :]
            ]
        else:
            units = _terms(candidates)
        forced = np.ones(candidates.model.size, dtype=bool)
        for each in units:
            forced[each.columns] = False
        folds = make_folds(candidates.frame, *folding) if criterion == "cv" else None
        return cls(candidates, units, forced, unit == "term", criterion, folds)

    @property
    def is_least_squares(self) -> bool:
        return self.candidates.frame.family.is_quadratic and not self.candidates.is_penalised

    @property
    def criterion_name(self) -> str:
        return self.folds.name if self.folds else self.criterion.upper()

    @property
    def score_name(self) -> str:
        return error_name(self.candidates.frame.family) if self.folds else self.criterion.upper()

    @cached_property
    def log_weights(self) -> float:
        return float(np.log(self.candidates.rows.w).sum())

    @cached_property
    def _owners(self) -> Array:
        owners = np.full(len(self.forced), len(self.units))
        for number, unit in enumerate(self.units):
            owners[unit.columns] = number
        return owners

    def mask(self, subset: Subset) -> Array:
        present = np.zeros(len(self.units) + 1, dtype=bool)
        present[[*subset, -1]] = True
        return present[self._owners]

    def allows(self, subset: Subset) -> bool:
        return all(self.units[number].needs <= subset for number in subset)

    @cached_property
    def _products(self) -> CrossProducts:
        return CrossProducts.of(self.candidates.plain(), self.folds)

    @cached_property
    def whole(self) -> Scorer:
        if self.is_least_squares:
            return LeastSquares(self, self._products.total)
        return Refits(self, self.candidates.rows)

    @cached_property
    def by_fold(self) -> list[Scorer]:
        assert self.folds
        if self.is_least_squares:
            total = self._products.total
            return [LeastSquares(self, total - own, own) for own in self._products.first]
        rows, labels = self.candidates.rows, self.folds.labels
        return [
            Refits(self, rows.take(labels != k), rows.take(labels == k))
            for k in range(self.folds.count)
        ]

    def information(self, scored: Scored) -> float:
        """The AIC or BIC. A model that leaves no residual degrees of freedom is never chosen."""
        n_rows = len(self.candidates.rows)
        if scored.edf > n_rows - 0.5 or not math.isfinite(scored.misfit):
            return math.inf
        price = math.log(n_rows) if self.criterion == "bic" else 2
        return scored.misfit + price * scored.n_parameters

    @cached_property
    def _total_weight(self) -> float:
        return float(self.candidates.rows.w.sum())

    def score(self, subset: Subset) -> float:
        if not self.folds:
            return self.information(self.whole(subset))
        error = sum(scorer(subset).held_out for scorer in self.by_fold) / self._total_weight
        return error if math.isfinite(error) else math.inf


def _terms(candidates: Candidates) -> list[Unit]:
    """Each term but the intercept, or but the factor that stands in for one."""
    (formula,) = candidates.frame.specification.formulas
    factors = [[node.text for node in nodes] for nodes in formula.parametric]
    factors += [[call.text] for call in formula.smooths]
    factors += [[each.label] for each in formula.random + formula.series]
    terms = list(zip(candidates.model.placed[formula.intercept :], factors, strict=True))
    if not formula.intercept:
        main = [pair for pair in terms if pair[0].term.fixed_factors and len(pair[1]) == 1]
        main = [pair for pair in main if pair[0].term.kind == "parametric"]
        terms = [pair for pair in terms if not main or pair is not main[0]]
    sets = [set(own) for _, own in terms]
    units = []
    for (placed, own), whole in zip(terms, sets, strict=True):
        needs = frozenset(j for j, other in enumerate(sets) if other < whole)
        units.append(Unit(placed.term.label, ":".join(own), np.r_[placed.coef], needs))
    return units
