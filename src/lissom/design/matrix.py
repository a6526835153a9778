"""A chunk of the model matrix X, as the operations that fitting and prediction need."""

from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import NamedTuple

import numpy as np

from lissom.design.departures import Departures
from lissom.records import Array, read_only

# Pairs are taken among so many runs at a time, which stay in the cache meanwhile.
_CACHED_RUNS = 4


def kernels() -> ModuleType:
    """Imported on first use, so that a small fit never loads Numba."""
    from lissom.compiled import runs

    return runs


class Runs(NamedTuple):
    """Sparse rows: see `compiled.runs`."""

    starts: Array  # (runs, n)
    values: Array  # (runs, n, 4)
    widths: Array  # (runs,)

    @classmethod
    def empty(cls, widths: Array, n_rows: int) -> "Runs":
        shape = (len(widths), n_rows)
        # No quad may straddle two cache lines.
        padded = np.empty(4 * len(widths) * n_rows + 4)
        skipped = -padded.__array_interface__["data"][0] % 32 // 8
        values = padded[skipped : skipped - 4].reshape(*shape, 4)
        return cls(np.empty(shape, dtype=np.int32), values, widths)


@cache
def _all_pairs(count: int, other_count: int) -> Array:
    return np.array(list(np.ndindex(count, other_count)))


@cache
def _half_of_pairs(widths: tuple[int, ...], with_own: bool) -> Array:
    """Each unordered pair once, the narrower run first."""
    order = np.argsort(widths, kind="stable")
    places = np.column_stack(np.triu_indices(len(widths), not with_own))
    return order[places[np.lexsort(places.T[::-1] // _CACHED_RUNS)]]


@dataclass(frozen=True, eq=False)
class Design:
    """X = [dense, runs], with `size` columns in all. Either part may be absent."""

    size: int
    n_rows: int
    dense: Array | None
    runs: Runs | None = None
    departures: Departures | None = None  # the dense part again, where this form is faster

    def times(self, beta: Array) -> Array:
        """X @ beta"""
        if self.dense is None:
            out = np.zeros(self.n_rows)
        else:
            own = beta[: self.dense.shape[1]]
            out = self.departures.times(own) if self.departures else self.dense @ own
        if self.runs:
            kernels().add_times(*self.runs[:2], beta, out)
        return out

    def times_matrix(self, matrix: Array) -> Array:
        """X @ matrix"""
        dense, width = self.dense, matrix.shape[1]
        if not self.runs:
            assert dense is not None
            return dense @ matrix
        padded = np.pad(matrix, [(0, 0), (0, -width % 4)])
        out = self._runs_times(padded, padded.shape[1])[:, :width]
        return (
            np.ascontiguousarray(out) if dense is None else out + dense @ matrix[: dense.shape[1]]
        )

    def add_transposed_times(self, v: Array, out: Array) -> None:
        """out += X.T @ v"""
        if self.dense is not None:
            self._add_dense_transposed_times(v, out)
        if self.runs:
            kernels().add_transposed_times(*self.runs[:2], read_only(v), out)

    def _add_dense_transposed_times(self, v: Array, out: Array) -> None:
        product = self.departures.transposed_times(v) if self.departures else v @ self.dense
        out[: len(product)] += product

    def add_cross(self, other: "Design", w: Array, out: Array) -> None:
        """out += X.T @ (w[:, None] * other)"""
        w = read_only(w)
        if self.dense is not None:
            size = self.dense.shape[1]
            if other.dense is not None:
                out[:size, : other.dense.shape[1]] += (self.dense.T * w) @ other.dense
            if other.runs:
                turned = np.zeros((other.size, size))
                kernels().add_cross_dense(*other.runs, self.dense, w, turned)
                out[:size, : other.size] += turned.T
        if self.runs and other.dense is not None:
            kernels().add_cross_dense(*self.runs, other.dense, w, out)
        if self.runs and other.runs:
            pairs = _all_pairs(len(self.runs.widths), len(other.runs.widths))
            kernels().add_cross(*self.runs, *other.runs[:2], pairs, w, out)

    def add_half_gram(self, w: Array, out: Array, also: tuple[Array, Array] | None = None) -> None:
        """out += A, where A + A.T == X.T @ (w[:, None] * X), for half the work.

        `also` has the arguments of `add_transposed_times`, which runs then get for nothing.
        """
        if also and self.dense is not None:
            self._add_dense_transposed_times(*also)
        if self.departures:
            self.departures.add_half_gram(w, out)
        elif self.dense is not None:
            size = self.dense.shape[1]
            # The first two let BLAS use its symmetric product.
            if size > 16 and (least := w.min()) == w.max():
                out[:size, :size] += least / 2 * (self.dense.T @ self.dense)
            elif size > 16 and least >= 0:
                rooted = self.dense * np.sqrt(w / 2)[:, None]
                out[:size, :size] += rooted.T @ rooted
            else:
                out[:size, :size] += (self.dense.T * (w / 2)) @ self.dense
        if runs := self.runs:
            w, (v, vector) = read_only(w), also or (w, np.zeros(self.size))
            kernels().add_own(*runs, w, read_only(v), out, vector)
            pairs = _half_of_pairs(tuple(runs.widths.tolist()), with_own=False)
            kernels().add_cross(*runs, *runs[:2], pairs, w, out)
            if self.dense is not None:
                kernels().add_cross_dense(*runs, self.dense, w, out)

    def quadratic(self, middle: Array, other: "Design | None" = None) -> Array:
        """diag(X @ middle @ other.T). Without `other` it is X, and `middle` is symmetric."""
        right, out = other or self, np.zeros(self.n_rows)
        if right.dense is not None:
            size = right.dense.shape[1]
            if self.runs:
                product = self._runs_times(middle, size)
                out += (1 if other else 2) * np.einsum("ij,ij->i", product, right.dense)
            if self.departures and not other:
                out += self.departures.quadratic(middle)
            elif self.dense is not None:
                product = self.dense @ middle[: self.dense.shape[1], :size]
                out += np.einsum("ij,ij->i", product, right.dense)
        if other and other.runs and self.dense is not None:
            size = self.dense.shape[1]
            product = other._runs_times(np.ascontiguousarray(middle[:size].T), size)
            out += np.einsum("ij,ij->i", product, self.dense)
        if self.runs and right.runs:
            if other:
                pairs = _all_pairs(len(self.runs.widths), len(right.runs.widths))
                shares = np.ones(len(pairs))
            else:
                pairs = _half_of_pairs(tuple(self.runs.widths.tolist()), with_own=True)
                shares = 2.0 - (pairs[:, 0] == pairs[:, 1])
            kernels().add_quadratic(*self.runs, *right.runs[:2], pairs, shares, middle, out)
        return out

    def _runs_times(self, matrix: Array, size: int) -> Array:
        assert self.runs
        out = np.zeros((self.n_rows, size))
        kernels().add_times_matrix(*self.runs, matrix, out)
        return out
