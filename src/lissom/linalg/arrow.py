"""Symmetric matrices [[A, B'], [B, T]] with a small dense corner A and a large structured tail T.

That is X'WX with the terms of many levels last. T is eliminated by a Schur complement, so the cost
is that of T's own factorisation. A model without such terms has only the corner.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy.linalg import blas, lapack

from lissom.linalg.factorisation import (
    Factorisation,
    Symmetric,
    cholesky,
    covariance_factor,
    inverse_root,
)
from lissom.linalg.level_blocks import LEAST_SIZE, LevelBlocks, LevelInverse
from lissom.linalg.penalty_matrix import Patch, PenaltyMatrix, PenaltyStack
from lissom.linalg.thinning import thinned
from lissom.parallel import map_threads, row_slices
from lissom.records import Array, Shape, record

_LEAST_FACTORED = 64


def _halves(tall: Array) -> list[slice]:
    return row_slices(len(tall), max(len(tall) // 2 + 1, 10_000))


def _times(tall: Array, right: Array) -> Array:
    product = np.empty((len(tall), *right.shape[1:]))
    map_threads(lambda rows: np.matmul(tall[rows], right, product[rows]), _halves(tall))
    return product


def _transposed_times(tall: Array, right: Array) -> Array:
    return np.sum(map_threads(lambda rows: right[rows].T @ tall[rows], _halves(tall)), axis=0).T


def _traces_by_roots(left: Array, right: Array, stack: PenaltyStack, ranks: list[int]) -> Array:
    """What patches of low rank add to `paired_traces`: with S = R'R, sums in RAR' ∘ RBR'."""
    roots, ends = np.zeros((sum(ranks), len(left))), np.cumsum(ranks)
    for (_, patch), end, rank in zip(stack.patches, ends, ranks, strict=True):
        roots[end - rank : end, patch.place] = patch.root
    owners = np.eye(len(stack))[np.repeat([j for j, _ in stack.patches], ranks)]
    a, b = roots @ left, roots @ right
    with_diagonals = owners.T @ (a * b) @ stack.diagonals.T
    return owners.T @ ((a @ roots.T) * (b @ roots.T)) @ owners + with_diagonals + with_diagonals.T


def paired_traces(left: Array, right: Array, stack: PenaltyStack) -> Array:
    """tr(A S_j B S_k), (J, J), for dense symmetric A and B."""
    traces = thinned(stack.diagonals) @ (left * right) @ stack.diagonals.T
    ranks = [len(p.root) for _, p in stack.patches if p.root is not None and p.copies == 1]
    if 2 < len(ranks) == len(stack.patches) and sum(ranks) <= 2 * len(left):
        return traces + _traces_by_roots(left, right, stack, ranks)
    lefts = [patch.times(left[patch.place]) for _, patch in stack.patches]
    for (j, patch), own in zip(stack.patches, lefts, strict=True):
        product = own if right is left else patch.times(right[patch.place])
        with_diagonals = stack.diagonals @ np.einsum("ij,ij->j", left[patch.place], product)
        traces[j] += with_diagonals
        traces[:, j] += with_diagonals
        turned, place = np.ascontiguousarray(product.T), patch.place
        for (k, other), theirs in zip(stack.patches, lefts, strict=True):
            traces[j, k] += np.vdot(theirs[:, place], turned[other.place])
    return traces


@dataclass(frozen=True, eq=False)
class Arrow(Symmetric):
    """A dense matrix: an arrow with nothing but its corner."""

    corner: Array  # (p, p)

    def diagonal(self) -> Array:
        return self.corner.diagonal()

    def times(self, v: Array) -> Array:
        return self.corner @ v

    def against(self, patch: Patch) -> Array:
        return np.einsum("ij,ij->i", self.corner[patch.place, patch.place], patch.dense())

    def updated(self, factor: float, left: Array, right: Array) -> "Arrow":
        return Arrow(factor * self.corner + left @ right.T if left.size else factor * self.corner)

    def scaled(self, factor: float) -> "Arrow":
        nothing = np.empty((len(self.diagonal()), 0))
        return self.updated(factor, nothing, nothing)

    def within(self, kept: Array) -> "Arrow":
        """The matrix on those of the corner's coordinates that the mask `kept` (p,) has."""
        return Arrow(self.corner.compress(kept, axis=0).compress(kept, axis=1))

    def spread(self, kept: Array) -> "Arrow":
        """The reverse of `within`, with zeros for what it left out."""
        corner = np.zeros((len(kept), len(kept)))
        corner[np.ix_(kept, kept)] = self.corner
        return Arrow(corner)

    @cached_property
    def levels(self) -> LevelBlocks | None:
        return LevelBlocks.of(self.corner) if len(self.corner) >= LEAST_SIZE else None

    def inverse(self, penalty: PenaltyMatrix) -> "DenseInverse":
        if not penalty.patches and self.levels:
            return _InverseByLevel(self.levels.inverse(penalty.diagonal))
        if len(self.corner) >= _LEAST_FACTORED:
            return Factored(*cholesky(penalty.added_to(self.corner).T, overwrite=True))
        root, log_determinant = inverse_root(penalty.added_to(self.corner))
        return DenseInverse(root @ root.T, log_determinant)

    def inverse_within(
        self, kept: Array, penalty: PenaltyMatrix, whole: Factorisation
    ) -> "DenseInverse":
        """On the coordinates `kept` (P,), all of the tail among them, given the `whole`."""
        return self.within(kept).inverse(penalty.within(kept))


@dataclass(frozen=True, eq=False)
class BorderedArrow(Arrow):
    border: Array  # (N, p)
    tail: Symmetric  # (N, N)

    def diagonal(self) -> Array:
        return np.append(self.corner.diagonal(), self.tail.diagonal())

    def times(self, v: Array) -> Array:
        head, tail = np.split(v, [len(self.corner)])
        top = self.corner @ head + _transposed_times(self.border, tail)
        return np.concatenate([top, _times(self.border, head) + self.tail.times(tail)])

    def against(self, patch: Patch) -> Array:
        in_tail = patch.within(slice(len(self.corner), None), len(self.corner) + len(self.border))
        return self.tail.against(in_tail) if in_tail else super().against(patch)

    def updated(self, factor: float, left: Array, right: Array) -> "BorderedArrow":
        size, border = len(self.corner), factor * self.border
        if left.size:
            border += left[size:] @ right[:size].T
        return BorderedArrow(
            factor * self.corner + left[:size] @ right[:size].T,
            border,
            self.tail.updated(factor, left[size:], right[size:]),
        )

    def within(self, kept: Array) -> "BorderedArrow":
        return BorderedArrow(super().within(kept).corner, self.border[:, kept], self.tail)

    def spread(self, kept: Array) -> "BorderedArrow":
        border = np.zeros((len(self.border), len(kept)))
        border[:, kept] = self.border
        return BorderedArrow(super().spread(kept).corner, border, self.tail)

    def inverse(self, penalty: PenaltyMatrix) -> "BorderedInverse":
        tail = self.tail.inverse(penalty.within(slice(len(self.corner), None)))
        return self._eliminating(tail, tail.times(self.border), penalty)

    def inverse_within(
        self, kept: Array, penalty: PenaltyMatrix, whole: Factorisation
    ) -> "BorderedInverse":
        assert isinstance(whole, BorderedInverse)
        own = kept[: len(self.corner)]
        tail = whole.tail.on_penalised()
        coupling = whole.coupling if tail is whole.tail else tail.times(self.border)
        return self.within(own)._eliminating(tail, coupling[:, own], penalty.within(kept))

    def _eliminating(
        self, tail: Factorisation, coupling: Array, penalty: PenaltyMatrix
    ) -> "BorderedInverse":
        size = len(self.corner)
        schur = Arrow(self.corner - _transposed_times(self.border, coupling))
        head = schur.inverse(penalty.within(slice(size)))
        log_determinant = head.log_determinant + tail.log_determinant
        return BorderedInverse(head.corner, log_determinant, coupling, tail)


@record("DenseInverse")
class DenseInverse(Factorisation):
    """`corner` is all of V here, and V's entries on the corner's coordinates in a subclass."""

    corner: Annotated[Array, Shape("p p")]
    log_determinant: float

    @property
    def size(self) -> int:
        return len(self.corner)

    def times(self, v: Array) -> Array:
        return self.corner @ v if v.ndim == 1 else (thinned(v.T) @ self.corner).T

    def selected(self, pattern: Any = None) -> Arrow:
        return Arrow(self.corner)

    def diagonal(self) -> Array:
        return self.corner.diagonal()

    def pair_traces(self, stack: PenaltyStack) -> Array:
        return paired_traces(self.corner, self.corner, stack)

    @cached_property
    def root(self) -> Array:
        """F (P, any) with FF' = V, less the inverse of the tail if there is one."""
        return covariance_factor(self.corner)

    def draws(self, noise: Array) -> Array:
        return self.root @ noise[: self.root.shape[1]]

    def kept(self) -> "DenseInverse":
        """This inverse in the form that a fit keeps."""
        return self


class Factored(DenseInverse):
    """Its `corner` is formed only if it is asked for: a trial step needs a third of that work."""

    triangle: Array

    def __init__(self, triangle: Array, log_determinant: float) -> None:
        vars(self).update(triangle=triangle, log_determinant=log_determinant)

    @cached_property
    def corner(self) -> Array:  # type: ignore[override]
        upper = lapack.dpotri(self.triangle)[0]
        inverse = upper.T + upper
        np.fill_diagonal(inverse, upper.diagonal())
        return inverse

    def times(self, v: Array) -> Array:
        if v.ndim > 1:
            return super().times(v)
        return blas.dtrsv(self.triangle, blas.dtrsv(self.triangle, v, trans=1))

    def kept(self) -> DenseInverse:
        return DenseInverse(self.corner, self.log_determinant)


class _InverseByLevel(Factored):
    levels: LevelInverse

    def __init__(self, levels: LevelInverse) -> None:
        vars(self).update(levels=levels, log_determinant=levels.log_determinant)

    @property
    def corner(self) -> Array:  # type: ignore[override]
        return self.levels.dense

    @property
    def size(self) -> int:
        return len(self.levels.factor)

    def times(self, v: Array) -> Array:
        return self.levels.times(v)

    def diagonal(self) -> Array:
        return self.levels.diagonal()

    def pair_traces(self, stack: PenaltyStack) -> Array:
        if stack.patches:
            return super().pair_traces(stack)
        return self.levels.pair_traces(stack.diagonals)


@record("BorderedInverse")
class BorderedInverse(DenseInverse):
    """V = [[C, -CE'], [-EC, T⁻¹ + ECE']], where C inverts the Schur complement and E = T⁻¹B."""

    coupling: Annotated[Array, Shape("self.tail.size p")]  # E
    tail: Factorisation  # T⁻¹

    @property
    def size(self) -> int:
        return len(self.corner) + len(self.coupling)

    def times(self, v: Array) -> Array:
        head, tail = v[: len(self.corner)], v[len(self.corner) :]
        top = self.corner @ (head - _transposed_times(self.coupling, tail))
        return np.concatenate([top, self.tail.times(tail) - _times(self.coupling, top)])

    @cached_property
    def _border(self) -> Array:
        return _times(self.coupling, -self.corner)

    @cached_property
    def _selected(self) -> BorderedArrow:
        return self._on(self.tail.selected())

    def _on(self, own: Symmetric) -> BorderedArrow:
        return BorderedArrow(
            self.corner, self._border, own.updated(1, -self._border, self.coupling)
        )

    def selected(self, pattern: Any = None) -> BorderedArrow:
        return self._selected if pattern is None else self._on(self.tail.selected(pattern))

    def diagonal(self) -> Array:
        shared = np.einsum("ij,ij->i", self._border, self.coupling)
        return np.append(self.corner.diagonal(), self.tail.diagonal() - shared)

    @property
    def constrained(self) -> Array:
        return np.append(np.zeros(len(self.corner)), self.tail.constrained)

    @property
    def has_cheap_pair_traces(self) -> bool:
        return self.tail.has_cheap_pair_traces

    def pair_traces(self, stack: PenaltyStack) -> Array:
        heads, tails = (stack.within(own) for own in np.s_[: len(self.corner), len(self.corner) :])
        traces = super().pair_traces(heads)
        if not (used := np.flatnonzero(tails.used())).size:
            return traces
        pulled = [tails[j] @ self.coupling for j in used]
        folded = [self.corner @ _transposed_times(self.coupling, each) for each in pulled]
        for j, own, own_folded in zip(used, pulled, folded, strict=True):
            with_heads = Arrow(own_folded @ self.corner).traces(heads)
            traces[j] += with_heads
            traces[:, j] += with_heads
            solved = self.tail.times(_times(own, self.corner))
            traces[j, used] += [2 * np.vdot(solved, other) for other in pulled]
            traces[j, used] += [np.vdot(own_folded.T, other) for other in folded]
        return traces + self.tail.pair_traces(tails)

    @cached_property
    def root(self) -> Array:
        root = covariance_factor(self.corner)
        return np.vstack([root, _times(self.coupling, -root)])

    def draws(self, noise: Array) -> Array:
        size = len(self.corner)
        draws = super().draws(noise)
        draws[size:] += self.tail.draws(noise[size:])
        return draws
