"""What the choice of smoothing parameters adds to the covariance of each level of a grouped term.

Levels are taken as independent, so each has a triangular root F of its own covariance. As log λ_j
moves, F moves by -F T_j, for T_j the upper triangle of F' S_j F with half its diagonal.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lissom.design.tail import Tail
from lissom.fitting.solution import Solution
from lissom.linalg.arrow import BorderedArrow
from lissom.linalg.block_diagonal import as_blocks, as_sparse
from lissom.linalg.factorisation import Symmetric
from lissom.linalg.penalty_matrix import PenaltyMatrix
from lissom.records import Array


@dataclass(frozen=True, eq=False)
class LevelCorrection:
    """`blocks` has each grouped term's added covariances (L, m, m)."""

    blocks: list[Array]
    gained_edf: float

    @cached_property
    def root(self) -> Any:
        """Sparse R, with RR' the blocks down a diagonal."""
        from scipy.sparse import block_diag

        roots = []
        for own in self.blocks:
            values, vectors = np.linalg.eigh(own)
            roots.append(as_sparse(vectors * np.sqrt(values.clip(0))[:, None]))
        return block_diag(roots, format="csr")


def _upper_roots(blocks: Array) -> Array:
    # A little more on the diagonal, since effects may be perfectly correlated or held at zero.
    unit = np.eye(blocks.shape[1])
    raised = blocks * (1 + 1e-14 * unit) + 1e-300 * unit
    return np.linalg.cholesky(raised[:, ::-1, ::-1])[:, ::-1, ::-1]


def _standardised(penalty: PenaltyMatrix, inverse: Symmetric, place: slice, roots: Array) -> Array:
    """F' S F for each level of the term at `place`."""
    own, width = penalty.within(place), roots.shape[1]
    if all(isinstance(patch.matrix, np.ndarray) for patch in own.patches):
        return roots.swapaxes(1, 2) @ as_blocks(own, width) @ roots
    # Neighbours on a map share their penalty, so the diagonal of V S takes its place.
    return as_blocks(PenaltyMatrix(inverse.product_diagonal(penalty)[place]), width)


def level_correction(tail: Tail, solution: Solution, sp_covariance: Array) -> LevelCorrection:
    """`sp_covariance` is that of the log λ."""
    selected, in_tail = solution.inverse.selected(), slice(len(solution.inverse.corner), None)
    assert isinstance(selected, BorderedArrow)
    inverse, blocks, gained = selected.tail, [], 0.0
    slopes, penalty = (
        solution.total_penalty.slopes.within(in_tail),
        solution.penalty.within(in_tail),
    )
    constrained = PenaltyMatrix(solution.inverse.constrained[in_tail])
    covariances = replace(tail, pattern=getattr(inverse, "pattern", None)).blocks(inverse)
    for place, roots in zip(tail.places, map(_upper_roots, covariances), strict=True):
        used, unit = np.flatnonzero(slopes.within(place).used()), np.eye(roots.shape[1])
        each = [_standardised(slopes[j], inverse, place, roots) for j in used]
        triangles = np.reshape(each, (len(used), *roots.shape)) * np.triu(1 - unit / 2)
        mixed = np.tensordot(sp_covariance[np.ix_(used, used)], triangles, 1)
        squares = (triangles @ mixed.swapaxes(2, 3)).sum(axis=0)
        blocks.append(roots @ squares @ roots.swapaxes(1, 2) * solution.scale)
        informed = unit - _standardised(penalty, inverse, place, roots)
        gained += np.vdot(squares, informed - as_blocks(constrained.within(place), len(unit)))
    return LevelCorrection(blocks, float(gained))
