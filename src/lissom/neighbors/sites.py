"""Rows pooled by place, so that ties cost nothing and row order cannot matter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lissom.records import Array

_ROWS_PER_CELL = 8


def spatial_order(x: Array) -> Array:
    """An order of (n, d) rows with equal rows adjacent and near rows mostly close. Rising in 1-D."""
    n_rows, n_columns = x.shape
    if n_columns == 1 or n_rows < 2:
        return np.argsort(x[:, 0])
    # The key's whole part is a grid cell; its fraction tells the rows of a cell apart.
    cells = max(int((n_rows / _ROWS_PER_CELL) ** (1 / n_columns)), 1)
    key, fraction = np.zeros(n_rows), np.zeros(n_rows)
    for position, column in enumerate(x.T):
        low, high = column.min(), column.max()
        share = (column - low) / ((high - low) * (1 + 1e-9) or 1.0)
        fraction += share * (1 / (n_columns * np.sqrt(position + np.pi)))
        key *= cells
        key += np.floor(share * cells)
    key += fraction
    order = np.argsort(key)
    ranked = key[order]
    same = np.flatnonzero(ranked[1:] == ranked[:-1])
    differs = (x[order[same]] != x[order[same + 1]]).any(axis=1)
    if differs.any():
        clashing = np.flatnonzero(np.isin(ranked, ranked[same[differs]]))
        rows = order[clashing]
        order[clashing] = rows[np.lexsort((*x[rows].T, key[rows]))]
    return order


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

        return cKDTree(self.x, balanced_tree=False, compact_nodes=False)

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
