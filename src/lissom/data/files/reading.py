"""Reading columns from files, whole or in batches."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from lissom.data.atomic import PathName
from lissom.data.columns import Column
from lissom.data.files.engine import Engine
from lissom.data.files.options import ReadOptions
from lissom.data.files.parquet_file import ParquetFile
from lissom.data.files.plan import ColumnPlan, parquet_plan
from lissom.data.files.sources import Source, expand, open_sources
from lissom.data.files.survey import TextSurvey
from lissom.data.files.text_file import TextFile
from lissom.errors import DataError

Paths: TypeAlias = PathName | Sequence[PathName]
Batch: TypeAlias = dict[str, Column]

BATCH_ROWS = 2**18
_VECTOR_ROWS = 2048  # DuckDB hands over rows in multiples of this
_SMALL_BYTES = 2**20  # a file this small is fetched whole, which spares the import of pandas


class DataFiles:
    """A file, pattern, folder of Parquet, list of those, or "-", with the `ReadOptions`.

    Keep one for several passes: it remembers each column's kind and levels, and standard input.
    """

    def __init__(self, path: Paths, **options: Any) -> None:
        self.options = ReadOptions(**options)
        self.paths = expand(path)
        self._planned: dict[tuple[str, ...], tuple[list[ColumnPlan], list[str]]] = {}
        self.sources  # noqa: B018 - a file that cannot be read is refused at once

    def __getstate__(self) -> dict[str, Any]:
        """A pickled copy opens the files again, when it first needs them."""
        return {"options": self.options, "paths": self.paths, "_planned": {}}

    @cached_property
    def engine(self) -> Engine:
        return Engine()

    @cached_property
    def sources(self) -> list[Source]:
        return open_sources(self.paths, self.engine, self.options)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the first file's columns."""
        return self.sources[0].names

    def count_rows(self) -> int | None:
        """The number of rows if the files state it, as Parquet does; otherwise None."""
        if isinstance(self.sources[0], TextFile):
            return None
        counts = (self.engine.rows(f"SELECT count(*) FROM {s.scan}", s.task) for s in self.sources)
        return sum(count for [(count,)] in counts)

    def most_text_rows(self) -> int:
        """A bound on the rows of text files, from their sizes."""
        texts = [each for each in self.sources if isinstance(each, TextFile)]
        return sum(text.n_bytes // len(text.header) for text in texts)

    def read(self, columns: Sequence[str] | None = None) -> Batch:
        """The columns, whole. The result is a table for any method."""
        plans, filters = self._plan(columns)
        parts = [
            self._fetch_all(source, _query(plans, source, where))
            for source, where in zip(self.sources, filters, strict=True)
        ]
        whole = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        return {plan.name: plan.column(values) for plan, values in zip(plans, whole, strict=True)}

    def batches(
        self, columns: Sequence[str] | None = None, rows: int = BATCH_ROWS
    ) -> Iterator[Batch]:
        """The columns in order, at most `rows` at a time. Every batch has the same levels."""
        for _, batches in self.batches_by_file(columns, rows):
            yield from batches

    def batches_by_file(
        self, columns: Sequence[str] | None, rows: int
    ) -> Iterator[tuple[str, Iterator[Batch]]]:
        """Each file's name, as messages give it, and its batches."""
        plans, filters = self._plan(columns)
        for source, where in zip(self.sources, filters, strict=True):
            yield source.label, self._stream(plans, source, where, rows)

    def batches_of(self, source: Source, columns: Sequence[str], rows: int) -> Iterator[Batch]:
        """As `batches`, for one file and with its blank rows, so as to line up with its `scan`."""
        return self._stream(self._plan(columns)[0], source, "", rows)

    def _plan(self, columns: Sequence[str] | None) -> tuple[list[ColumnPlan], list[str]]:
        names = tuple(dict.fromkeys(self.names if columns is None else columns))
        if not names:
            raise DataError(f"No column of {self.sources[0].label} was asked for. Name one.")
        if self._key(names) not in self._planned:
            if texts := [each for each in self.sources if isinstance(each, TextFile)]:
                survey = TextSurvey(names, texts, self.engine, self.options)
                self._planned[self._key(names)] = survey.plans, survey.filters
            else:
                files = [each for each in self.sources if isinstance(each, ParquetFile)]
                text = self.options.text
                plans = [parquet_plan(name, files, self.engine, name in text) for name in names]
                self._planned[self._key(names)] = plans, [""] * len(files)
        return self._planned[self._key(names)]

    def _key(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """A plan holds only until a text file is replaced by its regular copy."""
        return (*names, *(source.scan for source in self.sources))

    def _fetch_all(self, source: Source, query: str) -> list[Any]:
        with self.engine.cursor(source.task) as cursor:
            return list(cursor.execute(query).fetchnumpy().values())

    def _fetch_chunks(self, source: Source, query: str, rows: int) -> Iterator[list[Any]]:
        if isinstance(source, TextFile) and source.n_bytes <= _SMALL_BYTES:
            yield self._fetch_all(source, query)
            return
        # Once glibc has freed a block this large it reuses memory, where it would map fresh pages
        # for every batch. That halves the time of reading.
        np.empty(31 * 2**20, dtype=np.uint8)
        with self.engine.cursor(source.task) as cursor:
            cursor.execute(query)
            while len(frame := cursor.fetch_df_chunk(max(1, rows // _VECTOR_ROWS))):
                yield [frame[name].array.to_numpy() for name in frame]

    def _stream(
        self, plans: list[ColumnPlan], source: Source, where: str, rows: int
    ) -> Iterator[Batch]:
        if rows < 1:
            raise DataError(f"rows={rows} will not do. Give a positive number.")
        for chunk in self._fetch_chunks(source, _query(plans, source, where), rows):
            for start in range(0, len(chunk[0]), rows):
                yield {
                    plan.name: plan.column(values[start : start + rows])
                    for plan, values in zip(plans, chunk, strict=True)
                }


def _query(plans: list[ColumnPlan], source: Source, where: str) -> str:
    selected = ", ".join(f"{plan.select(source)} AS v{j}" for j, plan in enumerate(plans))
    return f"SELECT {selected} FROM {source.scan} {where}"


def column_names(path: Paths, **options: Any) -> tuple[str, ...]:
    return DataFiles(path, **options).names


def read_table(path: Paths, columns: Sequence[str] | None = None, **options: Any) -> Batch:
    """The named columns of a file, or all of them, as a table for any method."""
    return DataFiles(path, **options).read(columns)


def iter_batches(
    path: Paths, columns: Sequence[str] | None = None, rows: int = BATCH_ROWS, **options: Any
) -> Iterator[Batch]:
    """One pass over the named columns, in bounded memory."""
    return DataFiles(path, **options).batches(columns, rows)
