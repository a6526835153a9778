"""Rows pooled by place, so that ties cost nothing and row order cannot matter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lissom.neighbors.box_tree import BoxTree
from lissom.records import Array

_ROWS_PER_CELL = 128


def spatial_order(x: Array) -> Array:
    """An order of (n, d) rows with equal rows adjacent and near rows mostly close; rising in 1-D.

    Sorting keys with row numbers in their lowest bits is three times as fast as `argsort`.
    """
    if len(x) <= 2 * _ROWS_PER_CELL:
        return np.lexsort(x.T)
    mask = (1 << len(x).bit_length()) - 1
    keys = _sort_key(x).view(np.int64)  # doubles that are not negative sort as their bits do
    keys &= np.iinfo(np.int64).max - mask
    order = np.arange(len(x))
    keys |= order
    keys.sort()
    np.bitwise_and(keys, mask, out=order)
    keys -= order
    same = np.flatnonzero(keys[1:] == keys[:-1])
    differs = (x.take(order[same], axis=0) != x.take(order[same + 1], axis=0)).any(axis=1)
    if differs.any():
        run = np.cumsum(np.diff(same, prepend=-2) > 1)
        firsts = same[np.bincount(run, differs)[run] > 0]
        is_mixed = np.zeros(len(x), dtype=bool)
        is_mixed[firsts] = is_mixed[firsts + 1] = True
        mixed = np.flatnonzero(is_mixed)
        rows = order[mixed]
        order[mixed] = rows[_lexical_order(x.take(rows, axis=0), keys[mixed])]
    return order


def _lexical_order(x: Array, keys: Array) -> Array:
    """As `np.lexsort((*x.T, keys))`, for keys that rise already and are not negative."""
    # Complex numbers sort by their real part first, and a stable sort is quick on short runs.
    pairs = np.cumsum(np.diff(keys, prepend=-1) != 0) + 1j * x[:, -1]
    order = np.argsort(pairs, kind="stable")
    if x.shape[1] == 1:
        return order
    pairs = pairs[order]
    places = np.cumsum(np.append(True, pairs[1:] != pairs[:-1]))
    return order[_lexical_order(x[order, :-1], places)]


def _sort_key(x: Array) -> Array:
    """With several columns its whole part is a grid cell, and its fraction tells rows apart."""
    n_rows, n_columns = x.shape
    if n_columns == 1:
        return x[:, 0] - x.min()
    cells = max(int((n_rows / _ROWS_PER_CELL) ** (1 / n_columns)), 1)
    key, fraction = np.zeros(n_rows), np.zeros(n_rows)
    for position, column in enumerate(x.T):
        low, high = column.min(), column.max()
        share = (column - low) / ((high - low) * (1 + 1e-9) or 1.0)
        fraction += share * (1 / (n_columns * np.sqrt(position + np.pi)))
        key *= cells
        key += np.floor(share * cells)
    return key + fraction


@dataclass(frozen=True, eq=False)
class Sites:
    """The distinct rows `x` (s, d). Rows `order[starts[j] : starts[j + 1]]` lie at site j."""

    x: Array
    order: Array
    starts: Array

    @classmethod
    def of(cls, x: Array) -> "Sites":
        order = spatial_order(x)
        ranked = x.take(order, axis=0)
        is_first = np.zeros(len(x) + 1, dtype=bool)
        is_first[[0, -1]] = True
        for column in ranked.T:
            is_first[1:-1] |= column[1:] != column[:-1]
        starts = np.flatnonzero(is_first)
        return cls(ranked if len(starts) > len(x) else ranked[starts[:-1]], order, starts)

    @classmethod
    def distinct(cls, x: Array) -> "Sites":
        """One row at each of these sites, as they stand."""
        return cls(x, np.arange(len(x)), np.arange(len(x) + 1))

    def __len__(self) -> int:
        return len(self.x)

    @property
    def n_rows(self) -> int:
        return len(self.order)

    @property
    def has_ties(self) -> bool:
        return len(self) < self.n_rows

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.starts).astype(float)

    @cached_property
    def of_ranked_rows(self) -> Array:
        """The site of each row of `order`."""
        return (
            np.repeat(np.arange(len(self)), np.diff(self.starts)) if self.has_ties else self.starts
        )

    @cached_property
    def columns(self) -> Array:
        """`x` with a covariate a row."""
        return np.ascontiguousarray(self.x.T)

    @cached_property
    def tree(self) -> Any:
        from scipy.spatial import cKDTree

        return cKDTree(self.x, leafsize=32, balanced_tree=False, compact_nodes=False)

    @cached_property
    def box_tree(self) -> BoxTree:
        return BoxTree.of(self.x, self.counts if self.has_ties else None)

    def holds(self, x: Array) -> bool:
        """Whether these are the very rows that were pooled."""
        if len(x) != self.n_rows or (x[self.order[-1]] != self.x[-1]).any():
            return False
        ranked = self.x.take(self.of_ranked_rows, axis=0) if self.has_ties else self.x
        return np.array_equal(x.take(self.order, axis=0), ranked)

    def pool(self, values: Array) -> Array:
        """Sums over each site's rows, along the last axis."""
        ranked = values.take(self.order, axis=-1)
        return np.add.reduceat(ranked, self.starts[:-1], axis=-1) if self.has_ties else ranked

    def spread(self, values: Array) -> Array:
        """Each row's entry of one value per site, along the last axis."""
        per_row = np.empty((*values.shape[:-1], self.n_rows))
        for into, source in zip(np.atleast_2d(per_row), np.atleast_2d(values), strict=True):
            into[self.order] = source[self.of_ranked_rows] if self.has_ties else source
        return per_row
