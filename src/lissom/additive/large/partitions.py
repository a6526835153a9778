"""Tables that are read a part at a time, and how a pass over one is shared among threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from lissom.additive.large.progress import tracked
from lissom.data.files import DataFiles
from lissom.data.table import Table
from lissom.errors import DataError
from lissom.parallel import stream_threads, thread_count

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

    def read(self, function: Callable[[Table], Result]) -> Result:
        return self.given_to(lambda data: function(Table(data)))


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
        with tracked(f"Pass {self.passes}", self.n_rows) as advance:
            pieces = (advance(piece.n_rows) or piece for piece in self.pieces(columns))
            return combine(stream_threads(lambda piece: summarise([piece]), pieces))


class FilePartitions(Partitions):
    has_exact_names = False  # a file's column may be asked for in another case

    def __init__(self, files: DataFiles) -> None:
        self.files, self.names, self.n_rows = files, files.names, files.count_rows()
        self.is_parquet = self.n_rows is not None

    def held(self, columns: Sequence[str]) -> Any:
        most = MOST_HELD_CELLS // len(columns)
        if not self.is_parquet and self.files.most_text_rows() > most:
            seen = 0
            for piece in self.pieces(columns):
                if (seen := seen + piece.n_rows) > most:
                    return None
        return self.files.read(columns) if (self.n_rows or 0) <= most else None

    def pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        if self.is_parquet:  # quick to decode, so DuckDB's threads would mostly hinder ours
            self.files.engine.use_threads(thread_count() // 2)
        for label, batches in self.files.batches_by_file(columns, BATCH_ROWS):
            first = 0
            for batch in batches:
                yield Piece(batch, first, count := len(batch[columns[0]]), label)
                first += count

    def map_rows(self, columns: Sequence[str], compute: Callable[[Any], Any]) -> Any:
        if (held := self.held(columns)) is not None:
            return compute(held)
        import pandas as pd

        with tracked("Predicting", self.n_rows) as advance:
            pieces = (advance(piece.n_rows) or piece for piece in self.pieces(columns))
            parts = list(stream_threads(lambda piece: piece.given_to(compute), pieces))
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
        most = MOST_HELD_CELLS // len(columns)
        first = self._selected(columns).head(most + 1).collect(engine="streaming")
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
