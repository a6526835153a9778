"""Reading columns from files, whole or in batches."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lissom.data.files.engine import Engine
from lissom.data.files.options import ReadOptions
from lissom.data.files.sources import Paths, Source, expand, open_sources
from lissom.data.files.survey import Labels, TextSurvey
from lissom.data.files.text_file import TextFile
from lissom.data.stacking import Agreement, Batch, Vocabulary, in_slices, stacked, with_same_levels
from lissom.errors import DataError, checked_whole

BATCH_ROWS = 2**18
_SMALL_BYTES = 2**20  # a text file this small is fetched whole, which spares the import of pyarrow


class DataFiles:
    """A file, pattern, folder of Parquet, list of those, or "-", with the `ReadOptions`.

    Keep one for several passes: it remembers each column's kind and levels, and standard input.
    """

    def __init__(self, path: Paths, **options: Any) -> None:
        self.options, self.paths, self._given = ReadOptions(**options), expand(path), path
        self._labels: Labels = {}
        self._surveys: dict[tuple[str, ...], TextSurvey] = {}
        self.sources  # noqa: B018 - a file that cannot be read is refused at once

    def __getstate__(self) -> dict[str, Any]:
        """A pickled copy opens the files again, when it first needs them."""
        kept = {name: vars(self)[name] for name in ("options", "paths", "_given", "_labels")}
        return kept | {"_surveys": {}}

    def with_labels(self, labels: Labels) -> "DataFiles":
        """The same files, in whose text these columns are labels, even the missing words listed."""
        other = copy.copy(self)
        vars(other).update(vars(self), _labels=labels, _surveys={})
        return other

    @cached_property
    def engine(self) -> Engine:
        return Engine()

    @cached_property
    def sources(self) -> list[Source]:
        return open_sources(self._given, self.engine, self.options)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the first file's columns."""
        return self.sources[0].names

    @property
    def texts(self) -> list[TextFile]:
        """The sources, if they are text; otherwise none."""
        return self.sources if isinstance(self.sources[0], TextFile) else []

    def count_rows(self) -> int | None:
        """The number of rows if the files state it, as Parquet does; otherwise None."""
        return None if self.texts else sum(each.n_rows for each in self.sources)

    def read(self, columns: Sequence[str] | None = None) -> Batch:
        """The columns, whole. The result is a table for any method."""
        names, first = self._wanted(columns), self.sources[0]
        if self.texts:  # not through Arrow, whose import would slow a small file
            parts = [self._survey(names).whole(text) for text in self.texts]
        else:
            parts = [b for _, batches in self.batches_by_file(names, 2**22) for b in batches]
            parts = parts or [{n: first.column(first.schema.empty_table(), n) for n in names}]
        return {name: stacked([part[name] for part in parts]) for name in names}

    def batches(
        self, columns: Sequence[str] | None = None, rows: int = BATCH_ROWS
    ) -> Iterator[Batch]:
        """The columns in order, at most `rows` at a time. Every batch has the same levels."""

        def read(names: Sequence[str] | None) -> Iterator[Batch]:
            return (b for _, batches in self.batches_by_file(names, rows) for b in batches)

        return read(columns) if self.texts else with_same_levels(read, columns)

    def batches_by_file(
        self, columns: Sequence[str] | None, rows: int
    ) -> Iterator[tuple[str, Iterator[Batch]]]:
        """Each file's name, as messages give it, and its batches, whose levels may differ."""
        names, rows, kinds = self._wanted(columns), checked_whole("rows", rows, 1), Agreement()
        vocabularies = {name: Vocabulary() for name in names}
        # Once glibc has freed a block this large it reuses memory, where it would map fresh pages
        # for every batch. That halves the time of reading.
        np.empty(31 * 2**20, dtype=np.uint8)
        for source in self.sources:
            if not self.texts:
                batches: Any = map(self._with_text, source.batches(vocabularies, rows))
            elif source.n_bytes <= _SMALL_BYTES:
                batches = in_slices(self._survey(names).whole(source), rows)
            else:
                batches = (batch for batch, _ in self._survey(names).batches(source, rows))
            yield source.label, kinds.checked(batches, source.label)

    def with_cells(self, source: Source, names: Sequence[str], rows: int) -> Iterator[Any]:
        """One file's batches, each beside an Arrow batch of all its cells, blank rows included."""
        if self.texts:
            yield from self._survey(self._wanted(names)).batches(source, rows, all_cells=True)
            return
        for cells in source.records(source.header, rows):
            yield self._with_text({name: source.column(cells, name) for name in names}), cells

    def _with_text(self, batch: Batch) -> Batch:
        return batch | {name: batch[name].as_factor() for name in batch.keys() & self.options.text}

    def _wanted(self, columns: Sequence[str] | None) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(self.names if columns is None else columns))
        if not names:
            raise DataError(f"No column of {self.sources[0].label} was asked for. Name one.")
        return names

    def _survey(self, names: tuple[str, ...]) -> TextSurvey:
        if names not in self._surveys:
            self._surveys[names] = TextSurvey(names, self.texts, self.options, self._labels)
        return self._surveys[names]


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
