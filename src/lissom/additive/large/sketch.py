"""One pass that finds rows to stand for all, and the distinct values of the covariates.

Rows and values are chosen by a hash of their contents (a bottom-k sketch: Cohen and Kaplan 2007),
so the choice does not depend on their order, on the files or on the threads.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np

from lissom.additive.frame.row_filter import RowFilter
from lissom.additive.large.distinct import DistinctValues, Values
from lissom.additive.large.partitions import Partitions, Piece
from lissom.additive.large.sample import Chosen, RowSample, Wanted
from lissom.compiled.mixing import TOP
from lissom.data.table import Table
from lissom.parallel import map_threads

SAMPLED_ROWS = 2**17
SAMPLED_VALUES = 2**20  # of each covariate; knots from so many are off by about 0.05% in rank
_LEAST_SHARE = 2**13


@dataclass(eq=False)
class Sketch:
    n_rows: int = 0
    n_dropped: int = 0
    n_active: int = 0
    gaps: Counter[str] = field(default_factory=Counter)
    rows: Chosen = Chosen({}, np.zeros(0), np.zeros(0), TOP)
    distinct: dict[str, Values] = field(default_factory=dict)

    def sample(self) -> Table:
        """The rows in their true proportions, but each at least once."""
        copies = self.rows.copies
        if copies.sum() > 2 * SAMPLED_ROWS:
            copies = np.ceil(copies * (SAMPLED_ROWS / copies.sum())).astype(int)
        rows = np.repeat(np.arange(len(copies)), copies)
        return Table({name: column.take(rows) for name, column in self.rows.columns.items()})


class _Sketcher:
    """What it has gathered spares the pieces that follow nearly all their work."""

    def __init__(self, row_filter: RowFilter, wanted: Wanted, n_rows: int, n_values: int) -> None:
        self._row_filter, self._n_values = row_filter, n_values
        self._sample = RowSample(row_filter, wanted, n_rows)
        self._distinct = {key: DistinctValues(n_values) for key in wanted.distinct}

    def sift(self, pieces: Iterable[Piece]) -> list[Sketch]:
        return [piece.read(self._of_table) for piece in pieces]

    def _of_table(self, table: Table) -> Sketch:
        filtered = self._row_filter(table)
        columns = filtered.counted()
        n_active = len(next(iter(columns.values())))
        sketch = Sketch(len(table), filtered.n_dropped, n_active, Counter(filtered.gaps))
        if n_active:
            sketch.rows = self._sample.sift(table, filtered)
            for key, each in self._distinct.items():
                if columns[key].kind != "factor":
                    sketch.distinct[key] = each.sift(columns[key].values)
        return sketch

    def gather(self, parts: Iterable[list[Sketch]]) -> list[Sketch]:
        """All the sketches as one."""
        whole, numeric = Sketch(), {}
        for sketch in chain.from_iterable(parts):
            whole.n_rows += sketch.n_rows
            whole.n_dropped += sketch.n_dropped
            whole.n_active += sketch.n_active
            whole.gaps.update(sketch.gaps)
            if sketch.n_active:
                self._sample.add(sketch.rows)
            for key, values in sketch.distinct.items():
                numeric[key] = self._distinct[key]
                numeric[key].add(values)
            if any(each.count > 2 * self._n_values for each in numeric.values()):
                soon_due = (v for v in numeric.values() if v.count > 1.5 * self._n_values)
                map_threads(DistinctValues.merged, soon_due)
        if whole.n_active:
            whole.rows = self._sample.merged()
            merged = map_threads(DistinctValues.merged, numeric.values())
            whole.distinct = dict(zip(numeric, merged, strict=True))
        return [whole]


def _sifted_apart(new: Callable[[], _Sketcher], pieces: Iterable[Piece]) -> list[Sketch]:
    sketcher = new()
    return sketcher.gather(sketcher.sift([piece]) for piece in pieces)


def _gathered_apart(new: Callable[[], _Sketcher], parts: Iterable[list[Sketch]]) -> list[Sketch]:
    return new().gather(parts)


def sketch_of(partitions: Partitions, row_filter: RowFilter, wanted: Wanted) -> Sketch:
    """A part that is summarised elsewhere sends only twice its share of the sample."""
    sizes = SAMPLED_ROWS, SAMPLED_VALUES
    whole = partial(_Sketcher, row_filter, wanted, *sizes)
    if partitions.is_local:
        sketcher = whole()
        return partitions.fold(row_filter.names, sketcher.sift, sketcher.gather)[0]
    shares = (min(max(2 * n // partitions.count, _LEAST_SHARE), n) for n in sizes)
    each = partial(_sifted_apart, partial(_Sketcher, row_filter, wanted, *shares))
    return partitions.fold(row_filter.names, each, partial(_gathered_apart, whole))[0]
