"""Rows to stand for all: those of lowest hash, and landmarks that hold each level and extreme."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lissom.additive.frame.row_filter import Filtered, RowFilter
from lissom.compiled.mixing import TOP
from lissom.compiled.sketching import lowest_in_each, rows_at_ends
from lissom.data.columns import Column
from lissom.data.hashing import hashed, joint_hashes, row_hashes, vectors
from lissom.data.ordered import firsts
from lissom.data.stacking import stacked
from lissom.data.table import Table
from lissom.design.summation import cells, width_of
from lissom.records import Array
from lissom.terms.limits import MOST_COLUMNS

_MOST_WAITING_PARTS = 256


@dataclass(frozen=True)
class Wanted:
    """By key: whose distinct values matter, which numbers are levels, and which variables need
    that many of their distinct points in the sample."""

    distinct: Collection[str] = ()
    as_levels: Collection[str] = ()
    points: Collection[tuple[Sequence[str], int]] = ()


class Chosen(NamedTuple):
    """Distinct rows, in the data's own columns: landmarks, and all whose hash is within the cutoff.

    `copies` says how often each occurs. `priorities` are their hashes, but 0 for landmarks.
    """

    columns: dict[str, Column]
    copies: Array
    priorities: Array
    cutoff: np.uint64


class RowSample:
    """Any thread may `sift`, against a cutoff that only falls. One thread adds what passes."""

    def __init__(self, row_filter: RowFilter, wanted: Wanted, size: int) -> None:
        self._row_filter, self._wanted, self._size, self._cutoff = row_filter, wanted, size, TOP
        self._names = row_filter.names
        self._parts: list[Chosen] = []
        self._n_waiting = 0

    def sift(self, table: Table, filtered: Filtered, copies: Array | None = None) -> Chosen:
        """`copies` says how many rows each of the table's stands for, if not one."""
        columns, positions, cutoff = filtered.counted(), filtered.positions, self._cutoff
        hashes = row_hashes(columns.values())
        marks = self._landmarks(columns, hashes)
        passes = hashes <= cutoff
        passes[marks] = True
        rows = np.flatnonzero(passes)
        rows = rows[hashes[rows].argsort()]
        starts = np.flatnonzero(firsts(hashes[rows]))
        copies = np.add.reduceat(np.ones_like(rows) if copies is None else copies[rows], starts)
        priorities = hashes[rows := rows[starts]]
        if len(rows) > self._size:
            cutoff = min(cutoff, priorities[self._size - 1])
        copies[priorities > cutoff] = 1
        priorities[priorities.searchsorted(np.sort(hashes[marks]))] = 0
        rows = rows[kept := priorities <= cutoff]
        places = rows if positions is None else positions[rows]
        chosen = {name: table.column(name).take(places) for name in self._names}
        return Chosen(chosen, copies[kept], priorities[kept], cutoff)

    def add(self, part: Chosen) -> None:
        """Merges can decide the order of levels, so their times ignore how stale a cutoff was."""
        self._parts.append(part)
        self._cutoff = min(self._cutoff, part.cutoff)
        self._n_waiting += int(np.count_nonzero(part.priorities <= self._cutoff))
        is_full = self._n_waiting > 2 * max(self._size, len(self._parts[0].copies))
        if is_full or len(self._parts) > _MOST_WAITING_PARTS:
            self.merged()

    def merged(self) -> Chosen:
        parts = self._parts
        table = Table({name: stacked([p.columns[name] for p in parts]) for name in self._names})
        whole = self.sift(table, self._row_filter(table), np.concatenate([p.copies for p in parts]))
        self._parts, self._n_waiting, self._cutoff = [whole], 0, whole.cutoff
        return whole

    def _landmarks(self, columns: dict[str, Column], hashes: Array) -> Array:
        """For each level, each end of a range and each chosen point, its rows of lowest hash."""
        found = []
        for key, column in columns.items():
            if column.kind == "boolean":
                found.append(_rows_of_levels((column.values != 0).astype(np.int32), 2, hashes))
            elif column.kind == "factor" or key in self._wanted.as_levels:
                factor = column.as_factor()
                for codes in np.atleast_2d(factor.values.T):
                    found.append(_rows_of_levels(codes, len(factor.levels), hashes))
            else:
                found += [rows_at_ends(v, v.min(), v.max(), hashes) for v in vectors(column.values)]
        for keys, most in self._wanted.points:
            axes = {key: columns[key].values for key in keys if columns[key].kind != "factor"}
            if len(axes) > 1:
                points = joint_hashes(map(hashed, cells(axes, axes).values()))
                ordered = np.sort(points)
                chosen = ordered[firsts(ordered)][: most + 1]
                places = np.flatnonzero(points <= chosen[-1])
                codes = np.searchsorted(chosen, points[places]).astype(np.int32)
                rows = places // (width_of(axes, axes) or 1)
                found.append(rows[_rows_of_levels(codes, len(chosen), hashes[rows], most=1)])
        return np.concatenate(found)


def _rows_of_levels(codes: Array, count: int, hashes: Array, most: int = 3) -> Array:
    """One of each. A factor that may have a slope for each level gets more, to whiten those by."""
    rows = lowest_in_each(*vectors(codes), count, hashes, 1 if count > MOST_COLUMNS // 2 else most)
    return rows[rows >= 0]
