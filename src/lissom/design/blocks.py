"""Blocks of columns: row-wise Kronecker products of bases, as dense values or as sparse runs.

As runs, a block is written in "raw" columns (B-splines and indicators) and a small matrix turns
those into the basis. So no covariate is rounded, and no constraint spoils the sparsity.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import TypeAlias

import numpy as np

from lissom.bases.basis import Basis
from lissom.bases.elementary import Identity, Indicators, LevelScores
from lissom.bases.spline import SplineBasis
from lissom.bases.tensor_product import row_kronecker
from lissom.bases.two_levels import TwoLevels
from lissom.design.matrix import Runs, kernels
from lissom.design.summation import summed_product, width_of
from lissom.errors import DataError
from lissom.linalg.diagonalise import kronecker
from lissom.records import (
    Array,
    read_only,
    record,
    require,
)

Columns: TypeAlias = Mapping[str, Array]

# Beyond these, dense products are faster or the raw X'WX is too large.
_MOST_BSPLINES = 256
_MOST_RAW_COLUMNS = 3_000
_MOST_RUNS = 16


@record("Margin")
class Margin:
    """A basis tied to variables."""

    variables: tuple[str, ...]
    basis: Basis
    keeps_points: bool = False  # whether the basis holds points that are some rows' own
    summed: bool = False  # whether a variable is a matrix, over whose columns the term is summed

    def _validate(self) -> None:
        require(self.variables and self.basis.size > 0, "it is empty")
        with suppress(DataError):  # a basis need not say how many variables it takes
            require(len(self.variables) == self.basis.dimension, "its basis takes other variables")

    def points(self, columns: Columns) -> Array:
        if len(self.variables) == 1:
            return columns[self.variables[0]]
        return np.column_stack([columns[variable] for variable in self.variables])

    def values(self, columns: Columns, compiled: bool = False) -> Array:
        return (self.basis.evaluate_many if compiled else self.basis.evaluate)(self.points(columns))

    @property
    def known(self) -> "Margin | None":
        """What it adds with no coefficient, as a soap film's known boundary does."""
        return Margin(self.variables, known) if (known := self.basis.known) else None

    def total(self, columns: Columns, derivative: int = 0, along: str | None = None) -> Array:
        """The sum of its functions (n,), or a derivative of that."""
        if any(columns[key].ndim > 1 for key in self.variables):
            raise DataError("A smooth with known values cannot be summed over a matrix.")
        axis = self.variables.index(along) if along else 0
        return self.basis.evaluate(self.points(columns), derivative, axis).sum(axis=1)

    @cached_property
    def run_shape(self) -> tuple[int, int] | None:
        """The number of raw columns, and of those that a row touches; None if it has no run."""
        basis = self.basis
        if self.summed:
            return None
        if isinstance(basis, SplineBasis):
            count = len(basis.mapping)
            fits = basis.degree <= 3 and count <= max(_MOST_BSPLINES, 4 * basis.size + 8)
            return (count, basis.degree + 1) if fits else None
        if isinstance(basis, Indicators):
            return len(basis.levels), 1
        return (1, 1) if isinstance(basis, Identity) else None

    @cached_property
    def two_levels(self) -> TwoLevels | None:
        return None if self.summed else TwoLevels.of(self.basis)

    def to_raw(self) -> Array:
        if isinstance(self.basis, SplineBasis):
            return self.basis.mapping
        if isinstance(self.basis, LevelScores):
            return self.basis.scores
        assert self.run_shape
        return np.eye(self.run_shape[0], self.basis.size, self.basis.size - self.run_shape[0])

    def fill_run(self, columns: Columns, offset: int, starts: Array, values: Array) -> None:
        x, basis = self.points(columns), self.basis
        if isinstance(basis, SplineBasis):
            basis.fill_run(x, offset, starts, values)
        elif isinstance(basis, Indicators):
            codes = read_only(np.ascontiguousarray(basis.codes(x), dtype=np.int32))
            kernels().fill_levels(codes, len(basis.levels), offset, starts, values)
        else:
            starts[:], values[:] = offset, 0
            values[:, 0] = x


@dataclass(frozen=True, eq=False)
class Product:
    """The last margin changes fastest. With no margin, this is a column of ones."""

    margins: tuple[Margin, ...]

    @cached_property
    def size(self) -> int:
        return math.prod(margin.basis.size for margin in self.margins)

    @property
    def summed(self) -> bool:
        return any(margin.summed for margin in self.margins)

    def dense(self, columns: Columns, n_rows: int, compiled: bool = False) -> Array:
        """A `summed` product that is given vectors is evaluated at single cells."""
        if not self.margins:
            return np.ones((n_rows, 1))
        if any(m.summed and width_of(columns, m.variables) for m in self.margins):
            each = [
                (m.variables, m.basis.size, partial(m.values, compiled=compiled))
                for m in self.margins
            ]
            return summed_product(each, columns, n_rows)
        return reduce(row_kronecker, [m.values(columns, compiled) for m in self.margins])

    @cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        return [margin.run_shape for margin in self.margins if margin.run_shape]

    @cached_property
    def raw_size(self) -> int:
        return math.prod(size for size, _ in self._shapes)

    @cached_property
    def run_widths(self) -> list[int]:
        return [self._shapes[-1][1]] * math.prod(width for _, width in self._shapes[:-1])

    @cached_property
    def has_runs(self) -> bool:
        return (
            len(self._shapes) == len(self.margins)
            and 1 < self.raw_size <= max(_MOST_RAW_COLUMNS, 2 * self.size)
            and len(self.run_widths) <= _MOST_RUNS
        )

    def to_raw(self) -> Array:
        return kronecker([margin.to_raw() for margin in self.margins])

    def fill_runs(self, columns: Columns, offset: int, starts: Array, values: Array) -> None:
        if len(self.margins) == 1:
            self.margins[0].fill_run(columns, offset, starts[0], values[0])
            return
        outer, (stride, _) = Product(self.margins[:-1]), self._shapes[-1]
        widths = outer.run_widths
        parts = Runs.empty(np.array([*widths, 0]), starts.shape[1])
        outer.fill_runs(columns, 0, parts.starts[:-1], parts.values[:-1])
        inner = parts.starts[-1], parts.values[-1]
        self.margins[-1].fill_run(columns, offset, *inner)
        for run, (source, entry) in enumerate(np.ndindex(len(widths), widths[0])):
            entries = parts.starts[source], parts.values[source], entry
            kernels().fill_product(*entries, stride, *inner, starts[run], values[run])


@dataclass(frozen=True, eq=False)
class Combination:
    """Several products side by side, times a matrix that is applied before any cross product."""

    products: tuple[Product, ...]
    matrix: Array

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    def dense(self, columns: Columns, n_rows: int, compiled: bool = False) -> Array:
        parts = [product.dense(columns, n_rows, compiled) for product in self.products]
        return np.hstack(parts) @ self.matrix
