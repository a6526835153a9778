"""The whole model matrix: a layout for each linear predictor, and perhaps a tail of grouped terms.

The fitter works in coordinates β in which penalties are diagonal. Chunks work in each layout's raw
columns, and small matrices translate between the two, before and after a pass over the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lissom.design.layout import GroupLayout, Layout
from lissom.design.matrix import Design
from lissom.design.rows import Demands, Encoder, Rows, Source, Sums
from lissom.design.tail import Tail
from lissom.linalg.arrow import Arrow, BorderedArrow
from lissom.linalg.sparse import SparseMatrix
from lissom.linalg.thinning import thinned
from lissom.parallel import row_slices
from lissom.records import Array


def _used_columns(matrix: Array) -> slice:
    used = np.flatnonzero(matrix.any(axis=0))
    return slice(used[0], used[-1] + 1) if len(used) else slice(0)


class _BlockMap:
    """Products with a map from β to raw columns. A large one is nearly all zeros between terms."""

    def __init__(self, matrix: Array, layout: Layout) -> None:
        self.matrix, self.shape = matrix, matrix.shape
        self.blocks: list[tuple[slice, slice, Any]] = [(slice(None), slice(None), matrix)]
        if matrix.size > 10_000:
            used = [(rows, _used_columns(matrix[rows])) for rows in layout.places.values()]
            self.blocks = [(rows, own, thinned(matrix[rows, own])) for rows, own in used]

    def times(self, right: Array) -> Array:
        out = np.zeros((self.shape[0], right.shape[1]))
        for rows, columns, block in self.blocks:
            out[rows] = block @ right[columns]
        return out

    def transposed_times(self, right: Array) -> Array:
        out = np.zeros((self.shape[1], right.shape[1]))
        for rows, columns, block in self.blocks:
            out[columns] += block.T @ right[rows]
        return out

    @cached_property
    def _thinned(self) -> Any:
        return thinned(self.matrix)

    def around(self, raw: Array, other: "_BlockMap") -> Array:
        """self' raw' other. The sums of a smooth for each of many levels are mostly zeros too."""
        maps = self._thinned, other._thinned
        if any(map(_is_dense, maps)) or _is_dense(own := thinned(raw)):
            return self.transposed_times(other.transposed_times(raw).T)
        return (maps[0].T @ own.T @ maps[1]).toarray()


def _is_dense(matrix: Any) -> bool:
    return isinstance(matrix, np.ndarray)


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    """`maps[k]` turns predictor k's part of β into raw columns. The tail's part is last.

    A coordinate that is `aliased` has no column, and stays at zero.
    """

    layouts: tuple[Layout, ...]
    maps: tuple[Array, ...]
    tail: Tail = Tail()
    aliased: Array | None = None
    shares: bool = False  # whether predictors share terms, so that each map takes all but the tail

    @cached_property
    def slices(self) -> list[slice]:
        if self.shares:
            return [slice(0, matrix.shape[1]) for matrix in self.maps]
        ends = np.cumsum([0, *(matrix.shape[1] for matrix in self.maps)]).tolist()
        return [slice(*pair) for pair in zip(ends, ends[1:], strict=False)]

    @property
    def corner_size(self) -> int:
        return self.slices[-1].stop

    @property
    def size(self) -> int:
        return self.corner_size + self.tail.size

    def with_pattern(self, source: Source) -> "ModelMatrix":
        """Ready for cross products over the rows of a source."""
        return replace(self, tail=self.tail.with_pattern(source)) if self.tail.is_sparse else self

    @cached_property
    def encoders(self) -> list[Layout | GroupLayout]:
        return [*self.layouts, *self.tail.groups]

    @cached_property
    def _widths(self) -> list[int]:
        """The width of each design: the encoders', then each grouped term's stacked one."""
        return [e.size for e in self.encoders] + [group.width + 3 for group in self.tail.groups]

    @cached_property
    def owners(self) -> list[int]:
        """The linear predictor of each encoder."""
        return [*range(len(self.layouts)), *self.tail.owners]

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of designs whose cross products make up X'WX."""
        count = len(self.layouts)
        pairs = [(a, b) for a in range(len(self.owners)) for b in range(min(a + 1, count))]
        return pairs + [(a, a + len(self.tail.groups)) for a in range(count, len(self.owners))]

    def pair_owners(self, a: int, b: int) -> tuple[int, int]:
        return self.owners[a], self.owners[min(a, b)]

    @cached_property
    def demands(self) -> Demands:
        sum_bytes = sum(8 * self._widths[a] * self._widths[b] for a, b in self.pairs)
        costly = any(layout.dense_size > 8 for layout in self.layouts)
        costly |= any(group.inner.margins for group in self.tail.groups)
        sum_bytes += self.tail.pattern.columns.nbytes if self.tail.pattern else 0
        return Demands(sum(e.row_bytes for e in self.encoders), max(sum_bytes, 1), costly)

    @cached_property
    def _block_maps(self) -> list[_BlockMap]:
        return [_BlockMap(*pair) for pair in zip(self.maps, self.layouts, strict=True)]

    def holding_at_zero(self, aliased: Array) -> "ModelMatrix":
        free = ~np.isin(np.arange(self.size), aliased)
        maps = [matrix * free[own] for matrix, own in zip(self.maps, self.slices, strict=True)]
        return replace(self, maps=tuple(maps), aliased=aliased)

    def raw_vectors(self, beta: Array) -> list[Array]:
        raw = [matrix @ beta[own] for matrix, own in zip(self.maps, self.slices, strict=True)]
        return raw + [
            np.append(beta[self.corner_size :][own], np.zeros(3)) for own in self.tail.places
        ]

    def raw_matrices(self, middle: Arrow) -> list[Array]:
        """For each of `pairs`, the matrix that stands between them in diag(X middle X').

        Last come the entries of a sparse tail, which serve between two grouped terms.
        """
        count, raw = len(self.layouts), []
        for a, b in self.pairs:
            if a < count:
                half = self._block_maps[b].times(middle.corner[self.slices[b], self.slices[a]])
                raw.append(self._block_maps[a].times(half.T))
            elif b < count:
                assert isinstance(middle, BorderedArrow)
                border = middle.border[self.tail.places[a - count], self.slices[b]]
                raw.append(border @ self.maps[b].T)
        if self.tail.groups:
            assert isinstance(middle, BorderedArrow)
            for blocks in self.tail.blocks(middle.tail):
                raw.append(np.pad(blocks.reshape(-1, blocks.shape[2]), [(0, 0), (0, 3)]))
            if isinstance(middle.tail, SparseMatrix):
                raw.append(middle.tail.values)
        return raw

    def zero_vector(self, name: object) -> Sums:
        return {(name, e): np.zeros(encoder.size) for e, encoder in enumerate(self.encoders)}

    def zero_gram(self) -> Sums:
        sums: Sums = {
            ("gram", a, b): np.zeros((self._widths[a], self._widths[b])) for a, b in self.pairs
        }
        if self.tail.pattern:
            sums["gram", "crossings"] = np.zeros(len(self.tail.pattern.columns))
        return sums

    def vector(self, sums: Sums, name: object) -> Array:
        """X'v in β, from what `Chunk.add_transposed_times` gathered."""
        parts = [sums[name, e] @ matrix for e, matrix in enumerate(self.maps)]
        in_tail = [sums[name, e][:-3] for e in range(len(parts), len(self.owners))]
        return np.concatenate(([sum(parts)] if self.shares else parts) + in_tail)

    def gram(self, sums: Sums) -> Arrow:
        """X'WX in β, from what `Chunk.add_gram` gathered. A sparse tail needs `with_pattern`."""
        count, corner = len(self.layouts), np.zeros((self.corner_size, self.corner_size))
        for a, b in self.pairs:
            if a < count:
                product = self._block_maps[b].around(sums["gram", a, b], self._block_maps[a])
                corner[self.slices[b], self.slices[a]] += product
        corner = corner + corner.T
        if self.aliased is not None:
            corner[self.aliased, self.aliased] = 1
        if not self.tail.groups or (self.tail.is_sparse and not self.tail.pattern):
            return Arrow(corner)
        border, blocks = np.empty((self.tail.size, self.corner_size)), []
        for a, (group, own) in enumerate(
            zip(self.tail.groups, self.tail.places, strict=True), count
        ):
            for b, matrix in enumerate(self.maps):
                if self.shares and b:
                    border[own] += sums["gram", a, b][:-3] @ matrix
                else:
                    np.matmul(sums["gram", a, b][:-3], matrix, border[own, self.slices[b]])
            stacked = sums["gram", a, a + len(self.tail.groups)][:-3, : group.width]
            blocks.append(stacked.reshape(-1, group.width, group.width))
        return BorderedArrow(
            corner, border, self.tail.matrix(blocks, sums.get(("gram", "crossings")))
        )

    def link_at(self, rows: Rows, beta: Array) -> Array:
        """X @ beta + offsets, (K, n), a chunk at a time."""
        raw, size = self.raw_vectors(beta), self.demands.chunk_rows
        chunks = map(rows.take, row_slices(len(rows), size))
        return np.hstack([self.chunk(own.design).times(raw, own.offsets) for own in chunks])

    def chunk(self, design_of: Callable[[Encoder], Design]) -> "Chunk":
        designs = [design_of(encoder) for encoder in self.encoders]
        grouped = zip(self.tail.groups, designs[len(self.layouts) :], strict=True)
        return Chunk(self, designs + [group.stacked(design) for group, design in grouped])


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some rows of the model matrix. Arrays have a leading axis, or two, for the K predictors."""

    matrix: ModelMatrix
    designs: Sequence[Design]

    def times(self, raw_vectors: Sequence[Array], offsets: Array | None = None) -> Array:
        parts = [design.times(raw) for design, raw in zip(self.designs, raw_vectors, strict=False)]
        for owner in reversed(self.matrix.tail.owners):
            last = parts.pop()
            parts[owner] += last
        eta = parts[0][None] if len(parts) == 1 else np.array(parts)
        if offsets is not None:
            eta += offsets
        return eta

    def times_matrix(self, right: Array) -> Array:
        """X @ right, (n, K, any), for a matrix in β with no tail."""
        each = zip(self.designs, self.matrix.maps, self.matrix.slices, strict=True)
        return np.stack([design.times_matrix(raw @ right[own]) for design, raw, own in each], 1)

    def add_transposed_times(self, v: Array, sums: Sums, name: object) -> None:
        for e, owner in enumerate(self.matrix.owners):
            self.designs[e].add_transposed_times(np.ascontiguousarray(v[owner]), sums[name, e])

    def add_gram(self, w: Array, sums: Sums, gradient: Array | None = None) -> None:
        """X'WX and, in less time than it takes alone, X' `gradient` under that name."""
        vectors = {
            e: (np.ascontiguousarray(gradient[owner]), sums["gradient", e])
            for e, owner in enumerate(self.matrix.owners)
            if gradient is not None
        }
        for a, b in self.matrix.pairs:
            weights = np.ascontiguousarray(w[self.matrix.pair_owners(a, b)])
            if a == b:
                self.designs[a].add_half_gram(weights, sums["gram", a, b], vectors.pop(a, None))
            else:
                self.designs[a].add_cross(self.designs[b], weights, sums["gram", a, b])
        for e, arguments in vectors.items():
            self.designs[e].add_transposed_times(*arguments)
        if self.matrix.tail.pattern:
            self.matrix.tail.add_crossings(self._grouped, w, sums["gram", "crossings"])

    @property
    def _grouped(self) -> Sequence[Design]:
        return self.designs[len(self.matrix.layouts) :]

    def quadratic(self, raw_matrices: Sequence[Array]) -> Array:
        """Each row's X_a middle X_b', (K, K, n)."""
        count = len(self.matrix.layouts)
        out = np.zeros((count, count, self.designs[0].n_rows))
        for (a, b), middle in zip(self.matrix.pairs, raw_matrices, strict=False):
            values = self.designs[a].quadratic(middle, None if a == b else self.designs[b])
            row, column = self.matrix.pair_owners(a, b)
            out[row, column] += values
            if a > b:
                out[column, row] += values
        self.matrix.tail.add_quadratic(self._grouped, raw_matrices[-1], out)
        return out
