"""Tables that are read a part at a time, and how a pass over one is shared among threads."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from lissom.additive.large.progress import tracked
from lissom.data.files import DataFiles
from lissom.data.hashing import checksum
from lissom.data.table import Table
from lissom.errors import DataError, listing
from lissom.parallel import stream_threads
from lissom.terms.new_levels import NewLevels

Result = TypeVar("Result")

BATCH_ROWS = 2**17
# Columns with no more cells than this are read into memory.
MOST_HELD_CELLS = 2**24


@dataclass(frozen=True, eq=False)
class Piece:
    """`n_rows` rows that follow the `first` rows of what `whole` names."""

    data: Any
    first: int
    n_rows: int
    whole: str

    def given_to(self, function: Callable[[Any], Result]) -> Result:
        """`function(data)`, whose errors say where the rows are."""
        try:
            return function(self.data)
        except DataError as error:
            place = f"rows {self.first + 1:,} to {self.first + self.n_rows:,} of {self.whole}"
            raise DataError(f"Among {place}: {error}") from None

    @cached_property
    def table(self) -> Table:
        return Table(self.data)

    def read(self, function: Callable[[Table], Result]) -> Result:
        return self.given_to(lambda _: function(self.table))

    def checksum(self) -> int:
        return self.read(lambda table: checksum([*map(table.column, sorted(table.names))]))


def _summary_and_checksum(
    summarise: Callable[[Iterable[Piece]], Result], pieces: Iterable[Piece]
) -> tuple[Result, int]:
    checksums = []

    def checked() -> Iterator[Piece]:
        for piece in pieces:
            checksums.append(piece.checksum())
            yield piece

    return summarise(checked()), sum(checksums)


def _combined_with_checksums(
    combine: Callable[[Iterable[Result]], Result], parts: Iterable[tuple[Result, int]]
) -> tuple[Result, int]:
    checksums = []

    def summaries() -> Iterator[Result]:
        for summary, total in parts:
            checksums.append(total)
            yield summary

    return combine(summaries()), sum(checksums)


def as_columns(result: Any) -> dict[str, Any]:
    """A table's columns; an array is `fit`, or `fit0`, `fit1`, ... if it has several."""
    if not isinstance(result, np.ndarray):
        return {name: result[name] for name in result.columns}
    return {"fit": result} if result.ndim == 1 else {f"fit{j}": v for j, v in enumerate(result.T)}


class Partitions(ABC):
    """`count` is the number of parts that are summarised out of each other's sight."""

    names: tuple[str, ...]
    library = "pandas"
    has_exact_names = True
    is_local = True
    count = 1
    n_rows: int | None = None
    passes = 0

    def reading_as_text(self, labels: Mapping[str, Sequence[str]]) -> "Partitions":
        """The same data, in which these columns are labels, where their source leaves that open."""
        return self

    @abstractmethod
    def held(self, columns: Sequence[str]) -> Any:
        """The columns in memory, or None if they are too large for that."""

    @abstractmethod
    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        """All the rows, in order."""

    @abstractmethod
    def map_rows(self, columns: Sequence[str], compute: Callable[[Any], Any]) -> Any:
        """`compute`, which gives an array or a table with a row for each row, over all rows."""

    def fold(
        self,
        columns: Sequence[str],
        summarise: Callable[[Iterable[Piece]], Result],
        combine: Callable[[Iterable[Result]], Result],
    ) -> Result:
        """One pass: the summaries of the parts, combined in an order that never changes."""
        self.passes += 1
        result, total = self._fold(
            columns,
            partial(_summary_and_checksum, summarise),
            partial(_combined_with_checksums, combine),
        )
        self._require_unchanged(columns, total)
        return result

    def unchanged_pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        """As `pieces`, but an error at the end if they are not what an earlier pass read."""
        total = 0
        for piece in self.pieces(columns):
            total += piece.checksum()
            yield piece
        self._require_unchanged(columns, total)

    @cached_property
    def _checksums(self) -> dict[frozenset[str], int]:
        return {}

    def _require_unchanged(self, columns: Sequence[str], total: int) -> None:
        if self._checksums.setdefault(frozenset(columns), total % 2**64) != total % 2**64:
            raise DataError(
                f"The values of {listing(columns)} have changed since they were first read. Give "
                "files that do not change, or a query that is repeatable."
            )

    def _fold(
        self,
        columns: Sequence[str],
        summarise: Callable[[Iterable[Piece]], Result],
        combine: Callable[[Iterable[Result]], Result],
    ) -> Result:
        with tracked(f"Pass {self.passes}", self.n_rows) as advance:
            pieces = (advance(piece.n_rows) or piece for piece in self.pieces(columns))
            return combine(stream_threads(summarise, _in_tasks(pieces)))


def _in_tasks(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Short pieces, as of small files, share a task and its one set of sums."""
    task, n_rows = [], 0
    for piece in pieces:
        task.append(piece)
        if 2 * (n_rows := n_rows + piece.n_rows) > BATCH_ROWS:
            yield task
            task, n_rows = [], 0
    if task:
        yield task


def _most_held_rows(columns: Sequence[str], starts: Iterable[Any]) -> int:
    """A matrix counts for its width in the first of `starts`, which has a few rows."""
    if (start := next(iter(starts), None)) is None:
        return MOST_HELD_CELLS // len(columns)
    table = Table(start)
    return MOST_HELD_CELLS // sum(math.prod(table.column(n).values.shape[1:]) for n in table.names)


class FilePartitions(Partitions):
    has_exact_names = False  # a file's column may be asked for in another case

    def __init__(self, files: DataFiles) -> None:
        self.files, self.names, self.n_rows = files, files.names, files.count_rows()

    def reading_as_text(self, labels: Mapping[str, Sequence[str]]) -> Partitions:
        return FilePartitions(self.files.with_labels(labels))

    def held(self, columns: Sequence[str]) -> Any:
        first = self.files.sources[0]
        has_lists = not self.files.texts and any(first.field(c).type.num_fields for c in columns)
        most = _most_held_rows(columns, first.records(columns, 64) if has_lists else ())
        if sum(text.n_bytes // len(text.header) for text in self.files.texts) > most:
            seen = 0
            for piece in self.pieces(columns):
                if (seen := seen + piece.n_rows) > most:
                    return None
        return self.files.read(columns) if (self.n_rows or 0) <= most else None

    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        for label, batches in self.files.batches_by_file(columns, BATCH_ROWS):
            first = 0
            for batch in batches:
                yield Piece(batch, first, count := len(batch[columns[0]]), label)
                first += count

    def map_rows(self, columns: Sequence[str], compute: Callable[[Any], Any]) -> Any:
        if (held := self.held(columns)) is not None:
            return compute(held)
        import pandas as pd

        new_levels = NewLevels()
        counted = partial(new_levels.counting, compute)
        with tracked("Predicting", self.n_rows) as advance:
            pieces = (advance(piece.n_rows) or piece for piece in self.pieces(columns))
            parts = list(stream_threads(lambda piece: piece.given_to(counted), pieces))
        new_levels.warn()
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)
        return pd.concat(parts, ignore_index=True)


class PolarsPartitions(Partitions):
    library = "polars"

    def __init__(self, frame: Any) -> None:
        self.frame, self.names = frame, tuple(frame.collect_schema())

    def _selected(self, columns: Sequence[str]) -> Any:
        import polars as pl

        return self.frame.select(pl.nth([self.names.index(name) for name in columns]))

    def held(self, columns: Sequence[str]) -> Any:
        selected = self._selected(columns)
        has_lists = any(dtype.is_nested() for dtype in selected.collect_schema().values())
        most = _most_held_rows(columns, [selected.head(64).collect()] if has_lists else ())
        first = selected.head(most + 1).collect(engine="streaming")
        return first if len(first) <= most else None

    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        first = 0
        for batch in self._selected(columns).collect_batches(chunk_size=BATCH_ROWS):
            yield Piece(batch, first, len(batch), "the lazy frame")
            first += len(batch)

    def map_rows(self, columns: Sequence[str], compute: Callable[[Any], Any]) -> Any:
        import polars as pl

        def each(batch: Any) -> Any:
            return pl.DataFrame(as_columns(compute(batch)))

        selected = self._selected(columns)
        return selected.map_batches(
            each,
            schema=each(pl.DataFrame(schema=selected.collect_schema())).schema,
            predicate_pushdown=False,
            projection_pushdown=False,
            streamable=True,
        )
