"""The inverse of X'WX + S during a search, where penalties have all but removed many coefficients.

Only the rest are factorised. The determinant and the variances keep what the stiff coefficients
share with those to first order, which leaves an error of 10⁻¹² for each. Solutions are refined
against the whole matrix, and `corner` is the exact inverse.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas

from lissom.linalg.arrow import Arrow, DenseInverse, Factored
from lissom.linalg.factorisation import cholesky
from lissom.linalg.penalty_matrix import PenaltyMatrix, PenaltyStack
from lissom.records import Array

_STIFF = 1e6  # a penalty, over the coefficient's information
_LEAST_SIZE = 200
_LEAST_SHARE = 0.15


def inverse_for_search(matrix: Arrow, penalty: PenaltyMatrix) -> DenseInverse:
    """`matrix.inverse(penalty)`, or what stands for it."""
    if type(matrix) is Arrow and len(matrix.corner) >= _LEAST_SIZE and not penalty.patches:
        stiff = penalty.diagonal > _STIFF * np.abs(matrix.diagonal())
        if _LEAST_SHARE < stiff.mean() < 1 and not matrix.levels:
            return _WithoutStiff(matrix, penalty, ~stiff)
    return matrix.inverse(penalty)


class _WithoutStiff(DenseInverse):
    matrix: Arrow
    penalty: PenaltyMatrix
    free: Array
    inner: Factored  # on the `free` coordinates
    own: Array  # the variances of the others, and zeros

    def __init__(self, matrix: Arrow, penalty: PenaltyMatrix, free: Array) -> None:
        rows = matrix.corner.compress(free, axis=0)
        within = penalty.within(free).added_to(rows.compress(free, axis=1))
        inner = Factored(*cholesky(within.T, overwrite=True))
        shared = blas.dtrsm(
            1, inner.triangle, rows.compress(~free, axis=1).T, side=1, overwrite_b=1
        )
        own = np.zeros(len(free))
        own[~free] = 1 / (
            (matrix.diagonal() + penalty.diagonal)[~free] - np.square(shared).sum(axis=1)
        )
        log_determinant = inner.log_determinant - float(np.log(own[~free]).sum())
        vars(self).update(matrix=matrix, penalty=penalty, free=free, inner=inner, own=own)
        vars(self).update(log_determinant=log_determinant)

    @cached_property
    def corner(self) -> Array:  # type: ignore[override]
        return self.matrix.inverse(self.penalty).corner

    def _roughly_times(self, v: Array) -> Array:
        product = (self.own * v.T).T
        product[self.free] = self.inner.times(v[self.free])
        return product

    def times(self, v: Array) -> Array:
        product = self._roughly_times(v)
        for _ in range(3 if v.ndim == 1 else 0):  # a matrix serves only for second derivatives
            product += self._roughly_times(v - self.matrix.times(product) - self.penalty @ product)
        return product

    def diagonal(self) -> Array:
        diagonal = self.own.copy()
        diagonal[self.free] = self.inner.diagonal()
        return diagonal

    def selected(self, pattern: Any = None) -> Arrow:
        return self.inner.selected().spread(self.free)

    def pair_traces(self, stack: PenaltyStack) -> Array:
        shares = stack.diagonals * self.own
        return self.inner.pair_traces(stack.within(self.free)) + shares @ shares.T

    def kept(self) -> DenseInverse:
        return DenseInverse(self.corner, self.log_determinant)
