"""Block diagonal matrices with very many small blocks: X'WX of one random effect."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from lissom.linalg.factorisation import Factorisation, NotPositiveDefinite, Symmetric
from lissom.linalg.penalty_matrix import Patch, PenaltyMatrix, PenaltyStack
from lissom.records import Array, Shape, read_only, record

# With more rows than this, a search is quicker with the average information for its Hessian.
_MOST_ROWS_FOR_PAIRS = 4_000


def as_blocks(penalty: PenaltyMatrix, width: int) -> Array:
    blocks = np.zeros((len(penalty.diagonal) // width, width, width))
    blocks.reshape(len(blocks), -1)[:, :: width + 1] = penalty.diagonal.reshape(-1, width)
    for patch in penalty.patches:
        blocks[patch.start // width : patch.place.stop // width] += patch.matrix
    return blocks


def as_sparse(blocks: Array) -> Any:
    """The CSR matrix with the blocks (L, m, m) down its diagonal."""
    from scipy.sparse import bsr_array

    return bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()


@dataclass(frozen=True, eq=False)
class BlockDiagonal(Symmetric):
    blocks: Array  # (L, m, m)

    @property
    def width(self) -> int:
        return self.blocks.shape[1]

    def diagonal(self) -> Array:
        return self.blocks.diagonal(axis1=1, axis2=2).ravel()

    def times(self, v: Array) -> Array:
        if self.width == 1:
            return v * self.blocks.reshape(-1, *[1] * (v.ndim - 1))
        from lissom.compiled.small_blocks import multiply_blocks

        right = read_only(np.ascontiguousarray(v, dtype=float).reshape(len(v), v[:1].size))
        product = np.empty(right.shape)
        multiply_blocks(read_only(np.ascontiguousarray(self.blocks)), right, product)
        return product.reshape(v.shape)

    def against(self, patch: Patch) -> Array:
        own = self.blocks[patch.start // self.width : patch.place.stop // self.width]
        by_row = np.eye(self.width)[:, None] * patch.matrix[:, :, None]
        return (own.reshape(len(own), -1) @ by_row.reshape(-1, self.width)).ravel()

    def updated(self, factor: float, left: Array, right: Array) -> "BlockDiagonal":
        left, right = (
            each.reshape(*self.blocks.shape[:2], left.shape[1]) for each in (left, right)
        )
        return BlockDiagonal(factor * self.blocks + np.einsum("lap,lbp->lab", left, right))

    def plus(self, penalty: PenaltyMatrix, sign: int = 1) -> "BlockDiagonal":
        return BlockDiagonal(self.blocks + sign * as_blocks(penalty, self.width))

    def inverse(self, penalty: PenaltyMatrix) -> "BlockInverse":
        return inverted(self.plus(penalty).blocks)


def inverted(blocks: Array) -> "BlockInverse":
    if blocks.shape[1] == 1 and blocks.min() > 0:
        inverses, log_determinant = 1 / blocks, float(np.log(blocks).sum())
    else:
        from lissom.compiled.small_blocks import invert_blocks

        inverses = np.empty_like(blocks)
        log_determinant = invert_blocks(blocks, inverses)
    if not math.isfinite(log_determinant):
        raise NotPositiveDefinite
    return BlockInverse(inverses, log_determinant)


@record("BlockInverse")
class BlockInverse(Factorisation):
    blocks: Annotated[Array, Shape("L m m")]  # each inverted
    log_determinant: float

    @property
    def size(self) -> int:
        return self.blocks.shape[0] * self.blocks.shape[1]

    @property
    def matrix(self) -> BlockDiagonal:
        """The one that was inverted."""
        return inverted(self.blocks).selected()

    def times(self, v: Array) -> Array:
        return self.selected().times(v)

    def selected(self, pattern: Any = None) -> BlockDiagonal:
        return BlockDiagonal(self.blocks)

    @property
    def has_cheap_pair_traces(self) -> bool:
        return self.size <= _MOST_ROWS_FOR_PAIRS

    def pair_traces(self, stack: PenaltyStack) -> Array:
        used, traces = np.flatnonzero(stack.used()), np.zeros((len(stack), len(stack)))
        products = [self.blocks @ as_blocks(stack[j], self.blocks.shape[1]) for j in used]
        each = np.reshape(products, (len(used), *self.blocks.shape))
        traces[np.ix_(used, used)] = np.einsum("jlab,klba->jk", each, each)
        return traces

    def spectrum(self, penalty: PenaltyMatrix) -> Array:
        product = self.blocks @ as_blocks(penalty, self.blocks.shape[1])
        return (product if product.shape[1] == 1 else np.linalg.eigvals(product).real).ravel()

    @cached_property
    def _root(self) -> Any:
        return as_sparse(np.linalg.cholesky(self.blocks))

    def draws(self, noise: Array) -> Array:
        return self._root @ noise

    def variances(self, rows: Any) -> Array:
        return (rows @ self._root).power(2).sum(axis=1)

    def factor(self, rows: Any) -> Array:
        product = rows @ self._root
        return product[:, np.unique(product.indices)].toarray()
