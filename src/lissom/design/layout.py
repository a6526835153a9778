"""Where each block's columns lie in a design, and which route it takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lissom.bases.elementary import Identity, Indicators, LevelScores
from lissom.design.blocks import Columns, Combination, Margin, Product
from lissom.design.departures import Departures
from lissom.design.matrix import Design, Runs
from lissom.linalg.thinning import thinned
from lissom.records import Array

# Below this many cells the dense route costs less than loading Numba does.
_MOST_DENSE_CELLS = 300_000
_MOST_CACHED_COLUMNS = 700
_FLOPS_A_SUM = 400  # what BLAS does while one entry of a large X'WX is cleared, added and mapped
_LEAST_LEVELS = 5
_WIDEST_LEVEL = 128


def wants_compiled(n_rows: int, n_columns: int) -> bool:
    return n_rows * n_columns > _MOST_DENSE_CELLS


def _is_bloated(block: Product | Combination) -> bool:
    """Whether runs hold it in several times its own columns, as they hold a thin plate."""
    return isinstance(block, Product) and block.has_runs and block.raw_size > 3 * block.size


def wants_compact(n_rows: int, products: Sequence[Product]) -> bool:
    """Whether the raw X'WX of the bloated blocks would cost more than their dense products."""
    bloated = list(filter(_is_bloated, products))
    raw_size, size = sum(each.raw_size for each in bloated), sum(each.size for each in bloated)
    return raw_size > _MOST_CACHED_COLUMNS and n_rows * size**2 < _FLOPS_A_SUM * raw_size**2


def _round_up(count: int) -> int:
    return -(-count // 4) * 4


@dataclass(frozen=True, eq=False)
class _ByLevel:
    """A factor times functions that have no runs. A row's own level holds its dense values."""

    product: Product

    @classmethod
    def suits(cls, product: Product) -> bool:
        basis = product.margins[0].basis if len(product.margins) > 1 else None
        has_levels = isinstance(basis, Indicators) and basis.size >= _LEAST_LEVELS
        has_levels &= not isinstance(basis, LevelScores)
        return has_levels and not product.summed and cls(product)._group.width <= _WIDEST_LEVEL

    @cached_property
    def _group(self) -> "GroupLayout":
        inner = Product(self.product.margins[1:])
        return GroupLayout(self.product.margins[:1], inner, np.eye(inner.size))

    @property
    def raw_size(self) -> int:
        return Product(self._group.groups).raw_size * self._group.width

    @property
    def run_widths(self) -> list[int]:
        return [min(left, 4) for left in range(self._group.width, 0, -4)]

    def to_raw(self) -> Array:
        return np.eye(self.raw_size, self.product.size, self.product.size - self.raw_size)

    def fill_runs(self, columns: Columns, offset: int, starts: Array, values: Array) -> None:
        runs = self._group.encode(columns, starts.shape[1]).runs
        assert runs
        starts[:], values[:] = runs.starts + offset, runs.values


class Layout:
    """Dense blocks come first, then (on the compiled route) those that are held as runs.

    A `compact` layout keeps bloated blocks dense.
    """

    def __init__(
        self, blocks: Sequence[Product | Combination], compiled: bool, compact: bool = False
    ) -> None:
        self.blocks = tuple(blocks)
        self.compiled = compiled
        self.sparse: dict[int, Product | _ByLevel] = {
            position: block if block.has_runs else _ByLevel(block)
            for position, block in enumerate(blocks)
            if compiled and isinstance(block, Product) and (block.has_runs or _ByLevel.suits(block))
            if not (compact and _is_bloated(block))
        }
        # B-splines and indicators add up to one, so the intercept needs no column beside them.
        unity = [
            position
            for position, block in self.sparse.items()
            if isinstance(block, Product)
            and all(_adds_up_to_one(margin) for margin in block.margins)
        ]
        self.borrowed = {
            position: unity[0]
            for position, block in enumerate(blocks)
            if unity and isinstance(block, Product) and not block.margins
        }
        self.dense = sorted(set(range(len(blocks))) - self.sparse.keys() - self.borrowed.keys())
        self.plates = {
            position: (block.margins[0], plate)
            for position, block in enumerate(blocks)
            if compiled and isinstance(block, Product) and len(block.margins) == 1
            if (plate := block.margins[0].two_levels)
        }
        self.places: dict[int, slice] = {}
        end = 0
        for position in self.dense:
            own = self.plates.get(position)
            width = len(own[1].to_raw) if own else blocks[position].size
            self.places[position] = slice(end, end := end + width)
        end = self.dense_size = _round_up(end) if compiled else end
        for position, block in self.sparse.items():
            self.places[position] = slice(end, end := end + block.raw_size)
        # Runs need three spare columns. An odd size keeps a column of X'WX out of one cache set.
        self.size = (end + 3) | 1 if self.sparse else end
        self.widths = np.array([w for block in self.sparse.values() for w in block.run_widths])

    @property
    def row_bytes(self) -> int:
        return 8 * self.dense_size + 36 * len(self.widths)

    def from_basis(self, position: int, matrix: Array | None = None) -> Array:
        """M with X @ M == (one block's basis functions) @ matrix."""
        width = self.blocks[position].size if matrix is None else matrix.shape[1]
        full = np.zeros((self.size, width))
        if position in self.borrowed:
            full[self.places[self.borrowed[position]]] = 1 if matrix is None else matrix
        elif position in self.sparse:
            raw = self.sparse[position].to_raw()
            full[self.places[position]] = raw if matrix is None else thinned(raw) @ matrix
        elif position in self.plates:
            raw = self.plates[position][1].to_raw
            full[self.places[position]] = raw if matrix is None else raw @ matrix
        else:
            full[self.places[position]] = np.eye(width) if matrix is None else matrix
        return full

    def encode(self, columns: Columns, n_rows: int) -> Design:
        dense = np.zeros((n_rows, self.dense_size)) if self.dense or not self.sparse else None
        for position in self.dense:
            assert dense is not None
            out = dense[:, self.places[position]]
            if position in self.plates:
                margin, plate = self.plates[position]
                plate.fill(margin.points(columns), out)
            else:
                out[:] = self.blocks[position].dense(columns, n_rows, self.compiled)
        departures = Departures.of(dense) if self.compiled and dense is not None else None
        if not self.sparse:
            return Design(self.size, n_rows, dense, None, departures)
        runs, end = Runs.empty(self.widths, n_rows), 0
        for position, product in self.sparse.items():
            own = slice(end, end := end + len(product.run_widths))
            offset = self.places[position].start
            product.fill_runs(columns, offset, runs.starts[own], runs.values[own])
        return Design(self.size, n_rows, dense, runs, departures)


def _adds_up_to_one(margin: Margin) -> bool:
    """Not so for a number, or for a random effect, which is all zeros at a new level."""
    return not isinstance(margin.basis, Identity) and not getattr(margin.basis, "open", False)


@dataclass(frozen=True, eq=False)
class GroupLayout:
    """A term with a few columns, `inner @ matrix`, for each of very many groups.

    Its own X'WX is block diagonal, and is found from two designs: the whole, and `stacked`.
    """

    groups: tuple[Margin, ...]
    inner: Product
    matrix: Array
    links: Array | None = None  # the pairs of its coefficients that a sparse penalty ties, (2, any)
    normals: Array | None = None  # see `Tail`
    flat: Array | None = None

    @property
    def n_groups(self) -> int:
        return math.prod(margin.basis.size for margin in self.groups)

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    @property
    def size(self) -> int:
        return self.n_groups * self.width + 3

    @property
    def row_bytes(self) -> int:
        return 10 * _round_up(self.width)

    def cells(self, columns: Columns, n_rows: int) -> Runs:
        """One run: each row's group, and what multiplies its columns."""
        cell = Runs.empty(np.ones(1, dtype=int), n_rows)
        Product(self.groups).fill_runs(columns, 0, cell.starts, cell.values)
        return cell

    def encode(self, columns: Columns, n_rows: int) -> Design:
        cell = self.cells(columns, n_rows)
        values = cell.values[0]
        if self.inner.margins:
            padded = np.pad(self.matrix, [(0, 0), (0, -self.width % 4)])
            values = values[:, :1] * (self.inner.dense(columns, n_rows, True) @ padded)
        elif self.matrix[0, 0] != 1:
            values *= self.matrix[0, 0]
        firsts = np.arange(0, self.width, 4, dtype=np.int32)
        quads = np.ascontiguousarray(values.reshape(n_rows, len(firsts), 4).transpose(1, 0, 2))
        widths = np.minimum(self.width - firsts, 4).astype(int)
        runs = Runs(cell.starts * np.int32(self.width) + firsts[:, None], quads, widths)
        return Design(self.size, n_rows, None, runs)

    def stacked(self, whole: Design) -> Design:
        """The same rows, with every group's columns on top of each other."""
        assert whole.runs
        starts = np.empty_like(whole.runs.starts)
        starts[:] = np.resize(np.arange(0, self.width, 4), (len(starts), 1))
        return Design(self.width + 3, whole.n_rows, None, whole.runs._replace(starts=starts))
