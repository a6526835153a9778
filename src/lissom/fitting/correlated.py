"""The Gaussian likelihood of errors with covariance φ W^-½ R W^-½, for a process's correlations R.

The Kalman filter makes the rows independent, whatever the process. For the first order R⁻¹ is
tridiagonal, so that products of neighbouring rows serve, and X stays sparse.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from lissom.design.blocks import Columns
from lissom.design.layout import Layout
from lissom.design.matrix import Design, Runs
from lissom.design.model_matrix import Chunk, ModelMatrix
from lissom.design.rows import Encoder, MemorySource, Rows, Sums, add_sums
from lissom.fitting.error_process import ErrorProcess, Filter, Series
from lissom.fitting.likelihood import Curvature, Expansion, Likelihood, Point
from lissom.linalg.arrow import Arrow
from lissom.linalg.pattern import kernels
from lissom.parallel import map_threads, row_slices
from lissom.records import Array

# Of the terms of 1'R⁻¹1 over their sum. Beyond it, products of neighbours lose too many digits.
_MOST_CANCELLATION = 1e7
_MOST_GAPS = 24
_MOST_KEPT_BYTES = 2**28

_Pass: TypeAlias = tuple[ModelMatrix, Sums, float]  # sums in the raw columns of a matrix; log |R|


def _taken(design: Design, rows: Array) -> Design:
    runs = design.runs and Runs.empty(design.runs.widths, len(rows))
    if runs and design.runs:
        for source, target in zip(design.runs[:2], runs[:2], strict=True):
            source.take(rows, axis=1, out=target, mode="clip")
    dense = None if design.dense is None else design.dense.take(rows, axis=0)
    return Design(design.size, len(rows), dense, runs)


class _InBeta(Layout):
    """A layout's rows times its map from β: dense, and often far narrower than the raw columns."""

    def __init__(self, layout: Layout, to_raw: Array) -> None:
        super().__init__((), compiled=True)
        self._layout, self._to_raw = layout, np.pad(to_raw, [(0, 0), (0, -to_raw.shape[1] % 4)])
        self.size = self.dense_size = self._to_raw.shape[1]
        self.places = {0: slice(0, self.size)}

    def encode(self, columns: Columns, n_rows: int) -> Design:
        raw, to_raw = self._layout.encode(columns, n_rows), self._to_raw
        dense = raw._runs_times(to_raw, self.size) if raw.runs else np.zeros((n_rows, self.size))
        if raw.dense is not None:
            dense += raw.dense @ to_raw[: raw.dense.shape[1]]
        return Design(self.size, n_rows, dense)


@dataclass(frozen=True, eq=False)
class _Side:
    """Rows of X, and of two more columns (2, n): the fit less the response, and a constant."""

    chunk: Chunk
    more: Array

    def take(self, rows: Array) -> "_Side":
        designs = [_taken(design, rows) for design in self.chunk.designs]
        return _Side(replace(self.chunk, designs=designs), self.more.take(rows, axis=1))

    def add_square(self, w: Array, sums: Sums) -> None:
        self.chunk.add_gram(w[None, None], sums, (weighted := w * self.more)[:1])
        sums["more"] += np.vecdot(weighted[:, None], self.more)

    def add_products(self, other: "_Side", w: Array, sums: Sums) -> None:
        """Adds A'WB + B'WA. Rows that have weight are at the same levels of grouped terms."""
        matrix, count = self.chunk.matrix, len(self.chunk.matrix.layouts)
        for left, right in ((self, other), (other, self)):
            ours, theirs = left.chunk.designs, right.chunk.designs
            for a, b in matrix.pairs:
                if a != b or left is self:  # the sums hold half of a design's own square
                    ours[a].add_cross(theirs[b], w, sums["gram", a, b])
            each = (matrix.tail.crossing_arguments(own[count:]) for own in (ours, theirs))
            for (_, _, first), (_, _, second) in zip(*each, strict=True):
                kernels().add_crossing(*first[:-1], second[-1], w, sums["gram", "crossings"])
            left.chunk.add_transposed_times(w * right.more[:1], sums, "gradient")
        half = np.vecdot((w * self.more)[:, None], other.more)
        sums["more"] += half + half.T


def _zeros(matrix: ModelMatrix) -> Sums:
    return matrix.zero_gram() | matrix.zero_vector("gradient") | {"more": np.zeros((2, 2))}


def _side(matrix: ModelMatrix, rows: Rows, raw_beta: Sequence[Array]) -> _Side:
    chunk, more = matrix.chunk(rows.design), np.ones((2, len(rows)))
    np.subtract(chunk.times(raw_beta, rows.offsets)[0], rows.y, out=more[0])
    return _Side(chunk, more)


def _chunks(rows: Rows, matrix: ModelMatrix, overlap: int) -> list[tuple[slice, Rows]]:
    """Each with its place. They keep their designs where those are small, or costly to make."""
    demands = matrix.demands
    cached = len(rows) * demands.row_bytes < _MOST_KEPT_BYTES * (4 if demands.costly else 0.25)
    slices = row_slices(len(rows), demands.chunk_rows)
    places = [slice(max(own.start - overlap, 0), own.stop) for own in slices]
    return [(own, rows.take(own, cached)) for own in places]


def _whitened(kalman: Filter, first: int, rows: Rows, side: _Side) -> _Side:
    """The innovations of a chunk that begins at row `first`. Its ungrouped columns are dense."""
    matrix, roots = side.chunk.matrix, np.sqrt(rows.w)[:, None]
    designs: dict[Encoder, Design] = dict(zip(matrix.encoders, side.chunk.designs, strict=False))

    def of(values: Array, name: object) -> Array:
        return kalman.innovations(np.multiply(values, roots, order="C"), first, name)

    def design_of(encoder: Encoder) -> Design:
        design = _taken(designs[encoder], np.arange(len(rows)))
        for run, values in enumerate(design.runs.values if design.runs else ()):
            values[:] = of(values, (encoder, run))
        return design if design.dense is None else replace(design, dense=of(design.dense, encoder))

    return _Side(matrix.chunk(design_of), of(side.more.T, None).T)


class OrderedRows:
    """The passes over rows in the order of their series."""

    def __init__(self, rows: Rows, series: Series, matrix: ModelMatrix) -> None:
        self.rows, self.series, self._matrix = rows, series, matrix
        self._chunks = _chunks(rows, matrix, overlap=1)
        self._by_gap: dict[bytes, list[Sums]] = {}

    @cached_property
    def _dense(self) -> tuple[ModelMatrix, list[tuple[slice, Rows]]]:
        layout = _InBeta(self._matrix.layouts[0], self._matrix.maps[0])
        maps = (np.eye(layout.size, self._matrix.corner_size),)
        matrix = replace(self._matrix, layouts=(layout,), maps=maps)
        return matrix, _chunks(self.rows, matrix, overlap=0)

    @cached_property
    def log_weights(self) -> float:
        return float(np.log(self.rows.w).sum()) if (self.rows.w != 1).any() else 0.0

    def _tridiagonal_part(
        self, matrix: ModelMatrix, raw_beta: Sequence[Array], tables: Array, numbers: Array
    ) -> Sums:
        found, kinds = [_zeros(matrix) for _ in tables], self.series.kinds
        for number in numbers:
            own, rows = self._chunks[number]
            side, before = _side(matrix, rows, raw_beta), kinds[own]
            after = np.append(before[1:], kinds[own.stop % len(kinds)])
            for (on, beside), sums in zip(tables, found, strict=True):
                if on.any():
                    w = (on[before] + on[after]) * rows.w
                    w[0] *= number == 0
                    if 2 * len(used := w.nonzero()[0]) > len(w):
                        side.add_square(w, sums)
                    elif len(used):
                        side.take(used).add_square(w[used], sums)
                if beside.any():
                    w = beside[before]
                    w[0], w[1:] = 0, w[1:] * np.sqrt(rows.w[1:] * rows.w[:-1])
                    if 2 * len(used := w.nonzero()[0]) > len(w):
                        side.add_products(side.take(np.arange(-1, len(w) - 1)), w, sums)
                    elif len(used):
                        side.take(used).add_products(side.take(used - 1), w[used], sums)
        return {(j, name): value for j, own in enumerate(found) for name, value in own.items()}

    def _tridiagonal(self, matrix: ModelMatrix, beta: Array, tables: Array) -> list[Sums]:
        """One pass for the sums under several tridiagonal matrices, each a table (2, gaps).

        A gap adds its first entry to the diagonal at both its ends, and has its second beside it.
        """
        most = np.clip(2**24 // (matrix.demands.sum_bytes * len(tables)), 2, 16)
        parts = np.array_split(np.arange(len(self._chunks)), min(most, len(self._chunks)))
        each = partial(self._tridiagonal_part, matrix, matrix.raw_vectors(beta), tables)
        sums = add_sums(map_threads(each, parts))
        return [{name: v for (k, name), v in sums.items() if k == j} for j in range(len(tables))]

    def _from_gaps(self, matrix: ModelMatrix, beta: Array, table: Array) -> Sums:
        """Sums are linear in the table, so those of a basis of tables serve for any correlation."""
        count, commonest = table.shape[1], self.series.counts.argmax()
        if (key := beta.tobytes()) not in self._by_gap:
            basis = np.eye(2 * count)[:-1].reshape(-1, 2, count)
            basis[commonest, 0] = 1  # which leaves few rows to the other gaps
            self._by_gap[key] = self._tridiagonal(matrix, beta, basis)
        shares = np.append(table[0] - table[0, commonest], table[1, :-1])
        shares[commonest] = table[0, commonest]
        each = list(zip(shares, self._by_gap[key], strict=True))
        return {name: sum(share * own[name] for share, own in each) for name in each[0][1]}

    def filtered(self, given: ModelMatrix, beta: Array, process: ErrorProcess) -> _Pass:
        dense, chunks = self._dense
        matrix = replace(dense, tail=given.tail)
        matrix = matrix if given.aliased is None else matrix.holding_at_zero(given.aliased)
        kalman = Filter(process, self.series)
        sums = _zeros(matrix)
        raw_beta = matrix.raw_vectors(beta)
        for own, rows in chunks:
            side = _whitened(kalman, own.start, rows, _side(matrix, rows, raw_beta))
            side.add_square(1 / kalman.variances[own], sums)
        return matrix, sums, float(np.log(kalman.variances).sum())

    def sums(self, matrix: ModelMatrix, beta: Array, process: ErrorProcess) -> _Pass:
        """As `filtered`, by the quickest way."""
        if not process.is_first_order:
            return self.filtered(matrix, beta, process)
        counts, c = self.series.counts, process.transitions(self.series.gaps)[:, 0, 0]
        table = np.array([c * c, -c]) / (1 - c * c) + [[0.5], [0]]
        if not counts @ table[0] < _MOST_CANCELLATION * (counts @ table.sum(axis=0)):
            return self.filtered(matrix, beta, process)
        kept_bytes = 2 * len(c) * matrix.demands.sum_bytes
        if process.is_fixed or len(c) > _MOST_GAPS or kept_bytes > _MOST_KEPT_BYTES:
            (sums,) = self._tridiagonal(matrix, beta, table[None])
        else:
            sums = self._from_gaps(matrix, beta, table)
        return matrix, sums, float(counts @ np.log1p(-c * c))


@dataclass(frozen=True, eq=False)
class CorrelatedLikelihood(Likelihood):
    """Each grouped term must have one level throughout a series."""

    ordered: OrderedRows = field(kw_only=True)
    process: ErrorProcess = field(kw_only=True)

    @classmethod
    def of(cls, plain: Likelihood, series: Series, process: ErrorProcess) -> "CorrelatedLikelihood":
        source = plain.source
        assert isinstance(source, MemorySource)
        rows = source.rows if series.order is None else source.rows.take(series.order)
        ordered = OrderedRows(rows, series, plain.matrix)
        return cls(source, plain.matrix, plain.family, ordered=ordered, process=process)

    @np.errstate(all="ignore")
    def expand(
        self,
        point: Point,
        curvature: Curvature = "observed",
        along: Arrow | None = None,
        sums: Sums | None = None,
    ) -> Expansion:
        matrix, sums, log_determinant = self.ordered.sums(self.matrix, point.beta, self.process)
        n_rows, more = self.source.n_rows, sums["more"]
        value = n_rows * (np.log(2 * np.pi) + (point.log_scale or 0)) - self.ordered.log_weights
        sums |= {
            "loss": more[0, 0] / 2,
            "response": more[1],
            "extreme": 0,
            "theta": np.zeros((1, 0)),
            ("normaliser", "value"): (value + log_determinant) / 2,
            ("normaliser", "gradient"): np.array([n_rows / 2]),
            ("normaliser", "hessian"): np.zeros((1, 1)),
        }
        return Likelihood(self.source, matrix, self.family).expand(point, curvature, sums=sums)
