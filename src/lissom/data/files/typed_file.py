"""One file whose columns have types of their own, as Arrow batches."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lissom.data.arrow import TEXT_TYPES, Notes
from lissom.data.atomic import reading
from lissom.data.columns import Column
from lissom.data.files.layout import find_column
from lissom.data.stacking import Vocabulary, in_slices, stacked

_CELLS_DECODED = 2**22  # at once, if there are levels: all of those are read each time
_MANY_LABELS = 2_000
# Otherwise Arrow reads a row group's columns whole, however long they are.
_BY_PAGE = {"pre_buffer": False, "buffer_size": 2**16}


def _runs(batches: Iterator[Any], rows: int) -> Iterator[list[Any]]:
    """Batches with many labels together, up to `rows`: Arrow merges labels faster than Python."""
    run: list[Any] = []
    for batch in batches:
        if run and sum(map(len, run)) + len(batch) > rows:
            yield run
            run = []
        run.append(batch)
        if all(len(getattr(each, "dictionary", ())) < _MANY_LABELS for each in batch.columns):
            yield run
            run = []
    if run:
        yield run


class TypedFile:
    """Parquet, Feather, or a pandas `frame` that came from the file. `keys` are its folders'.

    `header` has every column, and `names` all but a pandas index.
    """

    def __init__(self, path: Path, label: str, keys: Mapping[str, Any], frame: Any = None) -> None:
        self.label, self._path = label, path
        with reading(label, OSError, pa.ArrowException), path.open("rb") as file:
            self._is_parquet = frame is None and file.read(6) != b"ARROW1"
            if self._is_parquet:
                parquet = pq.ParquetFile(file)
                schema, self.n_rows = parquet.schema_arrow, parquet.metadata.num_rows
            else:
                from pyarrow import dataset

                rows = path if frame is None else pa.Table.from_pandas(frame, preserve_index=False)
                self._rows = dataset.dataset(rows, format="feather" if frame is None else None)
                schema, self.n_rows = self._rows.schema, self._rows.count_rows()
        self._keys = {name: key for name, key in keys.items() if name not in schema.names}
        self.schema = pa.schema([*schema, *((k, v.type) for k, v in self._keys.items())])
        self._notes = Notes(self.schema.with_metadata(schema.metadata or {}))
        self.header, self.names = tuple(self.schema.names), self._notes.names

    def field(self, name: str) -> Any:
        return self.schema.field(find_column(name, self.header, self.label))

    def records(self, names: Sequence[str], rows: int, encoded: bool = False) -> Iterator[Any]:
        """Batches that hold these columns. `encoded` text comes as a dictionary, for speed."""
        fields = {field.name: field for field in map(self.field, names)}
        stored = [name for name in fields if name not in self._keys]
        with reading(self.label, OSError, pa.ArrowException):
            if self._is_parquet:
                texts = [name for name in stored if encoded and fields[name].type in TEXT_TYPES]
                file = pq.ParquetFile(self._path, read_dictionary=texts, **_BY_PAGE)
                batches = file.iter_batches(rows, columns=stored, use_threads=False)
            else:
                batches = self._rows.to_batches(columns=stored, batch_size=rows, use_threads=False)
            for batch in batches:
                for name in fields.keys() & self._keys.keys():
                    batch = batch.append_column(name, pa.repeat(self._keys[name], len(batch)))
                yield batch

    def batches(self, wanted: Mapping[str, Vocabulary], rows: int) -> Iterator[dict[str, Column]]:
        names = list(wanted)
        types = [self.field(name).type for name in names]
        has_levels = any(each in TEXT_TYPES or pa.types.is_dictionary(each) for each in types)
        decoded = rows * max(has_levels * _CELLS_DECODED // (len(names) * rows), 1)
        for run in _runs(self.records(names, decoded, encoded=True), decoded):
            columns = {
                name: self.column(pa.Table.from_batches(run), name, wanted[name])
                if stored in TEXT_TYPES
                else stacked([self.column(batch, name, wanted[name]) for batch in run])
                for name, stored in zip(names, types, strict=True)
            }
            yield from in_slices(columns, rows)

    def column(self, batch: Any, name: str, known: Vocabulary | None = None) -> Column:
        field = self.field(name)
        return self._notes.column(field, batch[field.name], name, known)
