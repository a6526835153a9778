"""The terms with very many levels, whose part of X'WX is block diagonal or sparse."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, combinations
from typing import Any

import numpy as np

from lissom.design.layout import GroupLayout
from lissom.design.matrix import Design
from lissom.design.rows import Demands, Rows, Source, Sums
from lissom.linalg.block_diagonal import BlockDiagonal, BlockInverse
from lissom.linalg.constrained import ConstrainedLDL
from lissom.linalg.crossed import CrossedInverse, RoughCrossedInverse
from lissom.linalg.factorisation import Factorisation, Symmetric
from lissom.linalg.pattern import SparsePattern, kernels
from lissom.linalg.sparse import SparseInverse, SparseMatrix
from lissom.linalg.sparse_ldl import SparseLDL
from lissom.records import Array

_MOST_PAIRS_HELD = 2**23


@dataclass(frozen=True, eq=False)
class Tail:
    """Grouped terms side by side, each in the linear predictor that `owners` gives.

    One term with independent levels needs no `pattern`. Otherwise it says which levels meet, in a
    row or in a penalty, and `with_pattern` finds it.
    """

    groups: tuple[GroupLayout, ...] = ()
    owners: tuple[int, ...] = ()
    pattern: SparsePattern | None = None
    is_rough: bool = False  # whether its dense factorisation is only approximated

    @cached_property
    def places(self) -> list[slice]:
        ends = [0, *accumulate(group.n_groups * group.width for group in self.groups)]
        return [slice(*pair) for pair in zip(ends, ends[1:], strict=False)]

    @property
    def size(self) -> int:
        return self.places[-1].stop if self.groups else 0

    @property
    def is_sparse(self) -> bool:
        return len(self.groups) > 1 or any(group.links is not None for group in self.groups)

    @cached_property
    def crossings(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.groups)), 2))

    @property
    def dense_size(self) -> int:
        """The width of the dense matrix that its factorisation needs."""
        pattern = self.pattern
        return pattern.size - pattern.lead if pattern and pattern.fills_in else 0

    def _stacked(self, each: Sequence[Array | None]) -> Array:
        stacked = np.zeros((self.size, 0))
        for own, place in zip(each, self.places, strict=True):
            if own is not None:
                stacked = np.hstack([stacked, np.zeros((self.size, own.shape[1]))])
                stacked[place, stacked.shape[1] - own.shape[1] :] = own
        return stacked

    @cached_property
    def normals(self) -> Array:
        """Vectors (size, any) to which its coefficients are held orthogonal."""
        return self._stacked([group.normals for group in self.groups])

    @cached_property
    def flat(self) -> Array:
        """Its directions (size, any) that have no penalty."""
        return self._stacked([group.flat for group in self.groups])

    def _entries(self, pairs: list[tuple[Array, Array]]) -> Any:
        from scipy.sparse import coo_array

        rows, columns = (
            np.concatenate([each.ravel() for each in own]) for own in zip(*pairs, strict=True)
        )
        ones = np.ones(len(rows), dtype=bool)
        return coo_array((ones, (rows, columns)), shape=(self.size, self.size)).tocsr()

    def _block(self, g: int, firsts: Array, h: int, seconds: Array) -> tuple[Array, Array]:
        """The rows and columns of all entries between some levels of two terms."""
        down, across = np.indices((self.groups[g].width, self.groups[h].width)).reshape(2, -1, 1)
        if g == h:
            down, across = np.minimum(down, across), np.maximum(down, across)
        return (
            (firsts + down + self.places[g].start).astype(np.int32),
            (seconds + across + self.places[h].start).astype(np.int32),
        )

    def _meetings(self, chunks: Iterable[Rows]) -> Sums:
        pairs = []
        for g, group in enumerate(self.groups):
            every = group.width * np.arange(group.n_groups)
            pairs.append(self._block(g, every, g, every))
            if group.links is not None:
                pairs.append(tuple(self.places[g].start + np.sort(group.links, axis=0)))
        met = self._entries(pairs)
        pairs.clear()
        for rows in chunks:
            firsts = [
                group.cells(rows.columns, len(rows)).starts[0] * group.width
                for group in self.groups
            ]
            pairs += [self._block(g, firsts[g], h, firsts[h]) for g, h in self.crossings]
            if sum(each.size for each, _ in pairs) > max(_MOST_PAIRS_HELD, met.nnz):
                met, pairs = met + self._entries(pairs), []
        return {"met": met + self._entries(pairs) if pairs else met}

    @property
    def _lead(self) -> int:
        return self.places[0].stop if all(group.links is None for group in self.groups) else 0

    def with_pattern(self, source: Source) -> "Tail":
        """The tail with the pattern of a source's rows. Several terms need a pass for that."""
        if not self.is_sparse:
            return self
        sums = (
            source.total(self._meetings, Demands(64, 2**30))
            if self.crossings
            else self._meetings(())
        )
        return replace(
            self, pattern=SparsePattern.of(sums["met"], self._lead, self.groups[0].width)
        )

    @cached_property
    def _block_places(self) -> list[Array]:
        assert self.pattern
        pairs = zip(self.places, self.groups, strict=True)
        return [self.pattern.block_places(own.start, g.n_groups, g.width) for own, g in pairs]

    def matrix(self, blocks: Sequence[Array], sums: Array | None) -> Symmetric:
        """From each term's diagonal blocks, and the sums of `add_crossings`."""
        if sums is None:
            return BlockDiagonal(blocks[0].copy())
        assert self.pattern
        values = sums.copy()
        for places, own in zip(self._block_places, blocks, strict=True):
            values[places] = own
        if self.normals.size or self.flat.size:
            kind = partial(ConstrainedLDL, normals=self.normals, flat=self.flat)
            return SparseMatrix(self.pattern, values, kind)
        crossed = RoughCrossedInverse if self.is_rough else CrossedInverse
        return SparseMatrix(self.pattern, values, crossed if self.pattern.fills_in else SparseLDL)

    def suits(self, inverse: Factorisation) -> bool:
        """Whether a factorisation of its size is of the kind that `matrix` leads to."""
        if not self.is_sparse:
            return (
                isinstance(inverse, BlockInverse)
                and inverse.blocks.shape[1] == self.groups[0].width
            )
        if not isinstance(inverse, SparseInverse):
            return False
        pattern, (rows, columns) = inverse.pattern, self._meetings(())["met"].nonzero()
        leads = (pattern.lead, pattern.lead_width) == (self._lead, self.groups[0].width)
        return leads and bool((pattern.find(rows, columns) >= 0).all())

    def blocks(self, matrix: Symmetric) -> list[Array]:
        """Each term's diagonal blocks (L, m, m)."""
        if isinstance(matrix, BlockDiagonal):
            return [matrix.blocks]
        assert isinstance(matrix, SparseMatrix)
        return [matrix.values[places] for places in self._block_places]

    def plus_blocks(self, matrix: Symmetric, blocks: Sequence[Array]) -> Symmetric:
        """The matrix with more in each term's diagonal blocks."""
        sums = [own + more for own, more in zip(self.blocks(matrix), blocks, strict=True)]
        return self.matrix(sums, matrix.values if isinstance(matrix, SparseMatrix) else None)

    def crossing_arguments(
        self, designs: Sequence[Design]
    ) -> Iterable[tuple[int, int, tuple[Array, ...]]]:
        """For each pair of terms: their predictors, and their rows as the kernels take them."""
        if not self.crossings:
            return
        assert self.pattern
        own = []
        for design, group, place in zip(designs, self.groups, self.places, strict=False):
            assert design.runs
            values = np.hstack(list(design.runs.values))[:, : group.width]
            own.append((design.runs.starts[0] + np.intp(place.start), np.ascontiguousarray(values)))
        for g, h in self.crossings:
            yield (
                self.owners[g],
                self.owners[h],
                (self.pattern.starts, self.pattern.columns, *own[g], *own[h]),
            )

    def add_crossings(self, designs: Sequence[Design], w: Array, out: Array) -> None:
        """Adds Z_g'WZ_h for each pair of terms, with w (K, K, n)."""
        for a, b, rows in self.crossing_arguments(designs):
            kernels().add_crossing(*rows, np.array(w[a, b]), out)

    def add_quadratic(self, designs: Sequence[Design], middle: Array, out: Array) -> None:
        """Adds each row's Z_g middle Z_h', for each pair of terms, to out (K, K, n)."""
        for a, b, rows in self.crossing_arguments(designs):
            values = np.zeros(out.shape[2])
            kernels().crossing_quadratic(*rows, middle, values)
            out[a, b] += values
            out[b, a] += values
