"""Sparse symmetric matrices, and what their factorisations share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from lissom.linalg.factorisation import Factorisation, Symmetric
from lissom.linalg.pattern import SparsePattern, kernels
from lissom.linalg.penalty_matrix import Patch, PenaltyMatrix, PenaltyStack
from lissom.parallel import row_slices
from lissom.records import Array, Shape

_DIFFERENCE_STEP = 1e-7
_SOLVED_NUMBERS = 2**23


@dataclass(frozen=True, eq=False)
class SparseMatrix(Symmetric):
    """`kind` is the factorisation that suits the pattern."""

    pattern: SparsePattern
    values: Array
    kind: Callable[[SparsePattern, Array], "SparseInverse"]

    def diagonal(self) -> Array:
        return self.values[self.pattern.starts[:-1]]

    def times(self, v: Array) -> Array:
        upper = self.pattern.upper(self.values)
        return upper @ v + upper.T @ v - (self.diagonal() * v.T).T

    def against(self, patch: Patch) -> Array:
        rows, columns, values = patch.entries()
        products = self.values[self.pattern.find(rows, columns)] * values
        return np.bincount(rows - patch.start, products, patch.place.stop - patch.start)

    def updated(self, factor: float, left: Array, right: Array) -> "SparseMatrix":
        values, pattern = self.values.copy(), self.pattern
        left, right = (np.require(each, float, ["C", "W"]) for each in (left, right))
        kernels().sampled_products(
            pattern.starts, pattern.columns, left, right, 1.0 * factor, values
        )
        return replace(self, values=values)

    def plus(self, penalty: PenaltyMatrix, sign: int = 1) -> "SparseMatrix":
        values = np.zeros_like(self.values)
        values[self.pattern.starts[:-1]] = penalty.diagonal
        for patch in penalty.patches:
            rows, columns, entries = patch.entries()
            upper = rows <= columns
            values[self.pattern.find(rows[upper], columns[upper])] += entries[upper]
        return replace(self, values=self.values + sign * values)

    def inverse(self, penalty: PenaltyMatrix) -> "SparseInverse":
        inverse = self.kind(self.pattern, self.plus(penalty).values)
        inverse.require_positive()
        return inverse


@dataclass(frozen=True, eq=False)
class SparseInverse(Factorisation):
    """The inverse of the matrix with these entries. A file keeps them, and not the factor."""

    pattern: SparsePattern
    values: Annotated[Array, Shape("self.n_entries")]

    @property
    def n_entries(self) -> int:
        return len(self.pattern.columns)

    @property
    def size(self) -> int:
        return self.pattern.size

    def require_positive(self) -> float:
        """Factorises the matrix, or raises NotPositiveDefinite."""
        return self.log_determinant

    def _validate(self) -> None:
        self.require_positive()

    def _like(self, pattern: SparsePattern, values: Array) -> "SparseInverse":
        return replace(self, pattern=pattern, values=values)

    @property
    def matrix(self) -> SparseMatrix:
        """The one that was inverted."""
        return SparseMatrix(self.pattern, self.values, self._like)

    @abstractmethod
    def _on_own_pattern(self) -> Array: ...

    @cached_property
    def _selected(self) -> Array:
        """Not as a matrix, whose reference back to this would keep a search's factors alive."""
        return self._on_own_pattern()

    def _entries(self, rows: Array, columns: Array) -> Array:
        """Any entries with rows ≤ columns, by a solve for each distinct column."""
        distinct, which = np.unique(columns, return_inverse=True)
        entries = np.empty(len(rows))
        for batch in row_slices(len(distinct), max(_SOLVED_NUMBERS // self.size, 1)):
            units = np.zeros((self.size, batch.stop - batch.start))
            units[distinct[batch], np.arange(units.shape[1])] = 1
            own = np.flatnonzero((which >= batch.start) & (which < batch.stop))
            entries[own] = self.times(units)[rows[own], which[own] - batch.start]
        return entries

    def selected(self, pattern: SparsePattern | None = None) -> SparseMatrix:
        if pattern is None or pattern is self.pattern:
            return SparseMatrix(self.pattern, self._selected, self._like)
        places = self.pattern.find(pattern.rows, pattern.columns)
        values, missing = self._selected[places], places < 0
        values[missing] = self._entries(pattern.rows[missing], pattern.columns[missing])
        return SparseMatrix(pattern, values, self._like)

    @property
    def has_cheap_pair_traces(self) -> bool:
        return False

    def pair_traces(self, stack: PenaltyStack) -> Array:
        """As -d tr(V S_j) / dε when εS_k is added: one more factorisation for each k."""
        matrix, traces = self.matrix, self.traces(stack)
        pairs = np.zeros((len(stack), len(stack)))
        for k in np.flatnonzero(stack.used()):
            moved = matrix.inverse(stack.summed(_DIFFERENCE_STEP * (np.arange(len(stack)) == k)))
            pairs[k] = (traces - moved.traces(stack)) / _DIFFERENCE_STEP
        return (pairs + pairs.T) / 2

    def variances(self, rows: Any) -> Array:
        from scipy.sparse import triu

        # The mean over a group has more pairs of entries than a solve has steps.
        is_wide = np.diff(rows.indptr).astype(float) ** 2 > self.size
        variances, narrow = np.empty(len(is_wide)), rows[np.flatnonzero(~is_wide)]
        pattern = SparsePattern.of(triu(abs(narrow).T @ abs(narrow)))
        unknown = pattern.columns[self.pattern.find(pattern.rows, pattern.columns) < 0]
        if len(np.unique(unknown)) >= narrow.shape[0]:  # each of those would take a solve
            is_wide[:] = True
        else:
            selected = self.selected(pattern)
            halves = (narrow @ pattern.upper(selected.values) * narrow).sum(axis=1)
            variances[~is_wide] = 2 * halves - narrow.power(2) @ selected.diagonal()
        wide = np.flatnonzero(is_wide)
        for batch in row_slices(len(wide), max(_SOLVED_NUMBERS // self.size, 1)):
            dense = rows[wide[batch]].T.toarray()
            variances[wide[batch]] = np.einsum("ij,ij->j", dense, self.times(dense))
        return variances
