"""Linear functions of the coefficients, such as a curve's slopes, and their posterior."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lissom.bases.elementary import Indicators
from lissom.design.blocks import Columns, Margin, Product, row_kronecker
from lissom.design.summation import by_column, width_of
from lissom.fitting.solution import Solution
from lissom.inference.shaped import ShapedErrors
from lissom.inference.sp_uncertainty import Correction
from lissom.linalg.arrow import BorderedInverse
from lissom.linalg.factorisation import Factorisation, covariance_factor
from lissom.parallel import row_slices
from lissom.records import Array
from lissom.terms.model import Model, Part
from lissom.terms.term import Term

_CHUNK_NUMBERS = 2**20


@dataclass(frozen=True, eq=False)
class Forms:
    """Rows that multiply β: dense on the ungrouped coordinates, sparse on the grouped ones."""

    head: Array
    tail: Any = None

    def times(self, beta: Array) -> Array:
        size = self.head.shape[1]
        product = self.head @ beta[:size]
        return product if self.tail is None else product + self.tail @ beta[size:]

    def scaled(self, factors: Array) -> "Forms":
        """Each row times its factor."""
        column = factors[:, None]
        return Forms(
            self.head * column, None if self.tail is None else (self.tail * column).tocsr()
        )

    def __add__(self, other: "Forms") -> "Forms":
        tails = [each.tail for each in (self, other) if each.tail is not None]
        return Forms(self.head + other.head, sum(tails[1:], tails[0]) if tails else None)


def _differentiated(
    margins: Sequence[Margin], columns: Columns, n_rows: int, key: str | None, order: int
) -> Array:
    """A product of bases, differentiated in one variable by Leibniz's rule."""
    if not order:
        return Product(tuple(margins)).dense(columns, n_rows)
    total = np.zeros((n_rows, Product(tuple(margins)).size))
    if not any(key in margin.variables for margin in margins):
        return total
    first, *rest = margins
    axis = first.variables.index(key) if key in first.variables else None
    for own in range(1 if axis is None else order + 1):
        if own == order or any(key in margin.variables for margin in rest):
            left = first.basis.evaluate(first.points(columns), own, axis or 0)
            right = _differentiated(rest, columns, n_rows, key, order - own)
            total += math.comb(order, own) * row_kronecker(left, right)
    return total


def _term_rows(term: Term, columns: Columns, n_rows: int, key: str | None, order: int) -> Any:
    """One term's rows in β, or in `coef` if it is whitened. Sparse if it has a copy per level."""
    if term.product.summed and width_of(columns, term.variables):
        first, *rest = by_column(columns, term.variables)
        each = (_term_rows(term, own, n_rows, key, order) for own in rest)
        return sum(each, _term_rows(term, first, n_rows, key, order))
    numeric = [m for m in term.groups if not isinstance(m.basis, Indicators)]
    values = _differentiated([*numeric, *term.margins], columns, n_rows, key, order)
    if term.to_basis is not None:
        values = values @ term.to_basis
    if len(numeric) == len(term.groups):
        return values
    from scipy.sparse import csr_array

    copy, known = np.zeros(n_rows, dtype=np.int64), np.ones(n_rows, dtype=bool)
    for margin in term.groups:
        if isinstance(margin.basis, Indicators):
            codes = margin.points(columns).astype(np.int64) - margin.basis.drop_first
            known &= (codes >= 0) & (codes < margin.basis.size)
            copy = copy * margin.basis.size + codes
    places = (copy * known)[:, None] * term.width + np.arange(term.width)
    starts = np.arange(n_rows + 1) * term.width
    entries = (values * known[:, None]).ravel(), places.ravel(), starts
    return csr_array(entries, shape=(n_rows, term.size))


def _moved(rows: Any, first: int, size: int) -> Any:
    """Sparse rows as the columns from `first` on of a matrix with `size` columns."""
    return type(rows)((rows.data, rows.indices + first, rows.indptr), (rows.shape[0], size))


def corner_size(model: Model) -> int:
    return model.size - sum(placed.term.size for placed in model.placed if placed.grouped)


def forms_of(
    model: Model,
    parts: Collection[Part],
    predictor: int,
    columns: Columns,
    n_rows: int,
    key: str | None = None,
    order: int = 0,
) -> Forms:
    """The sum of those parts that are in one predictor, or its derivative in the variable `key`."""
    head, tail = np.zeros((n_rows, corner_size(model))), None
    whitened = np.r_[
        0:0, *(p.beta for p in model.placed if p.whitened and p.predictor == predictor)
    ]
    for placed in model.placed:
        own = [part for part in parts if part.placed is placed]
        if not own or predictor not in placed.predictors:
            continue
        rows = _term_rows(placed.term, columns, n_rows, key, order)
        if placed.grouped:
            rows = _moved(rows, placed.beta.start - head.shape[1], model.size - head.shape[1])
            tail = rows if tail is None else tail + rows
            continue
        rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
        for part in own:
            head[:, part.beta] = rows[:, part.within]
    if (whitener := model.predictors[predictor].whitener) is not None:
        head[:, whitened] = head[:, whitened] @ whitener
    return Forms(head, tail)


def form_chunks(model: Model, n_rows: int, other_columns: int = 0) -> list[slice]:
    """Slices of rows whose forms take a few megabytes."""
    return row_slices(n_rows, max(_CHUNK_NUMBERS // max(corner_size(model), other_columns, 1), 64))


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """β's error as `shared` z + `own` z', for standard normal z and z'.

    `own` is a root of the tail's inverse, and is never formed, so nothing is quadratic in its size.
    Where the fit has shapes, `shaped` then moves that error.
    """

    solution: Solution
    correction: Correction | None = None

    @property
    def _deviation(self) -> float:
        return math.sqrt(self.solution.scale)

    @cached_property
    def shared(self) -> Array:
        root = self.solution.inverse.root * self._deviation
        if self.correction is None or not np.isfinite(self.correction.corner).all():
            return root
        added = covariance_factor(self.correction.corner)
        padded = np.pad(added, [(0, len(root) - len(added)), (0, 0)])
        return np.hstack([root, self.correction.factor, padded])

    @cached_property
    def shaped(self) -> ShapedErrors | None:
        has_errors = self.solution.shapes and self.solution.scale > 0
        return ShapedErrors.of(self.solution, self.shared) if has_errors else None

    @property
    def _tail(self) -> Factorisation:
        assert isinstance(self.solution.inverse, BorderedInverse)
        return self.solution.inverse.tail

    @property
    def _level_root(self) -> Any:
        """What the correction adds to `own`, if anything."""
        return self.correction and self.correction.levels and self.correction.levels.root

    def errors(self, count: int, random: np.random.Generator) -> Array:
        """Normal draws of β less its estimate, (P, count)."""
        errors = self.shared @ random.standard_normal((self.shared.shape[1], count))
        if isinstance(self.solution.inverse, BorderedInverse):
            noise = random.standard_normal((self._tail.size, count))
            errors[-len(noise) :] += self._tail.draws(noise) * self._deviation
            if (root := self._level_root) is not None:
                errors[-len(noise) :] += root @ random.standard_normal(noise.shape)
        return errors

    def variances(self, forms: Forms) -> Array:
        variances = np.square(forms.times(self.shared)).sum(axis=1)
        if forms.tail is not None:
            variances += self._tail.variances(forms.tail) * self.solution.scale
            if (root := self._level_root) is not None:
                variances += (forms.tail @ root).power(2).sum(axis=1)
        if shaped := self.shaped:
            variances += (forms.times(shaped.change) * forms.times(shaped.loadings)).sum(axis=1)
        return variances.clip(0)

    def factor(self, forms: Forms) -> Array:
        """F with F F' the normal covariance of the forms, for bands, which correct no levels."""
        assert self._level_root is None
        factor = forms.times(self.shared)
        if forms.tail is not None:
            factor = np.hstack([factor, self._tail.factor(forms.tail) * self._deviation])
        return factor
