"""The caller's table, whatever its library, and tables for the caller."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import narwhals as nw
import numpy as np

from lissom.data.columns import Column
from lissom.data.conversion import read_column
from lissom.errors import DataError, suggestion, warn
from lissom.parallel import map_threads, row_slices
from lissom.records import Array

LIBRARIES = ("pandas", "polars", "pyarrow")


def library_of(data: Any) -> str:
    """The frame library that results go back in: "pandas", "polars" or "pyarrow"."""
    package = type(data).__module__.partition(".")[0]
    return package if package in LIBRARIES else "pandas"


def _is_short_vector(values: Any) -> bool:
    is_vector = type(values) is np.ndarray and values.ndim == 1
    return is_vector and values.dtype == float and len(values) < 4_096


@lru_cache(maxsize=64)
def _header(names: tuple[str, ...]) -> Any:
    """Making one takes pandas longer than all the rest of a short table."""
    import pandas as pd

    return pd.Index(names)


def make_table(
    columns: Mapping[str, Any], library: str = "pandas", index: Any = None, copy: bool = True
) -> Any:
    """A data frame of the given library. Only pandas has an index, or would `copy` the arrays."""
    if library == "pandas":
        import pandas as pd

        arrays = columns.values()
        if arrays and all(_is_short_vector(values) for values in arrays):  # one block is quicker
            header = _header(tuple(columns)).copy(deep=True)
            return pd.DataFrame(np.array([*arrays]).T, index, header, copy=False)
        return pd.DataFrame(dict(columns), index=index, copy=copy)
    plain = {
        name: list(values) if getattr(values, "dtype", object) == np.dtype(object) else values
        for name, values in columns.items()
    }
    return nw.from_dict(plain, backend=library).to_native()  # type: ignore[arg-type]


class Table:
    """Columns by name, each converted when it is first asked for.

    A vector is a table of one column, `x`; a matrix has columns `x0`, `x1`, ... Those two are not
    `named`: they are matched by position.
    """

    def __init__(self, data: Any) -> None:
        self.library = library_of(data)
        self.index = data.index if hasattr(data, "iloc") else None
        self._repeated: set[str] = set()
        self._converted: dict[str, Column] = {}
        self._source: Any = data
        self._row_labels = self.index
        self._notes: Any = None
        self.named = True
        self.n_rows: int | None = None
        keys = self._find_keys(data)
        self._keys: dict[str, Any] = {}
        for key in keys:
            if str(key) in self._keys:
                self._repeated.add(str(key))
            self._keys[str(key)] = key

    def _find_keys(self, data: Any) -> Iterable[Any]:
        if isinstance(data, dict):
            self._row_labels = next((v.index for v in data.values() if hasattr(v, "iloc")), None)
        if isinstance(data, Mapping):
            return data
        if hasattr(data, "iloc") and hasattr(data, "columns"):
            self.n_rows = len(data)
            return data.columns.tolist()
        if self.library == "pyarrow" and hasattr(data, "schema"):
            from lissom.data.arrow import Notes

            self.n_rows, self._notes = len(data), Notes(data.schema)
            return data.schema.names
        if getattr(getattr(data, "dtype", None), "names", None):
            return data.dtype.names
        is_array = isinstance(data, np.ndarray)
        frame = data if is_array else nw.from_native(data, pass_through=True, allow_series=True)
        if isinstance(frame, nw.LazyFrame):
            raise DataError("This needs the rows in memory. Collect the lazy table first.")
        if isinstance(frame, nw.DataFrame):
            self.n_rows = len(frame)
            return frame.columns
        if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
            names = dict.fromkeys(name for row in data for name in row)
            self._source = {name: [row.get(name) for row in data] for name in names}
            return names
        self.named = False
        self._source = _unnamed_columns(data, isinstance(frame, nw.Series))
        return self._source

    @property
    def names(self) -> tuple[str, ...]:
        return self._notes.names if self._notes else tuple(self._keys)

    def __len__(self) -> int:
        if self.n_rows is None:
            self.n_rows = len(self.column(self.names[0])) if self._keys else 0
        return self.n_rows

    def column(self, name: str) -> Column:
        if name not in self._converted:
            if name not in self._keys:
                raise DataError(f"The data have no column {name!r}. {suggestion(name, self._keys)}")
            if name in self._repeated:
                raise DataError(f"The data have several columns named {name!r}. Rename them.")
            values = self._source[self._keys[name]]
            if self.index is None:  # the columns of a dict may each have their own row labels
                values = self._in_order(values, name)
            if self._notes:
                column = self._notes.column(self._source.schema.field(name), values, name)
            else:
                column = read_column(values, name, may_be_matrix=True)
            if self.n_rows is None:
                self.n_rows = len(column)
            self._converted[name] = self.aligned(column)
        return self._converted[name]

    @property
    def columns_read(self) -> Mapping[str, Column]:
        """The columns that have been asked for so far."""
        return self._converted

    def replacing(self, columns: Mapping[str, Column]) -> "Table":
        """The same table, with other values in these columns."""
        table = copy.copy(self)
        table._converted = {**self._converted, **columns}
        return table

    def _in_order(self, values: Any, name: str) -> Any:
        """A pandas object that has our row labels in another order is put in ours."""
        if not hasattr(values, "iloc"):
            return values
        if self._row_labels is None:
            self._row_labels = values.index
        ours, theirs = self._row_labels, values.index
        if len(ours) != len(theirs) or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
            return values
        if not (ours.isin(theirs).all() and theirs.isin(ours).all()):
            return values
        if not theirs.is_unique:
            raise DataError(
                f"{name!r} has the row labels of the other data in another order, and some are "
                "repeated. Put its rows in their order, and give it as an array."
            )
        return values.reindex(ours)

    def refuse_row(self, wanted: Iterable[str]) -> None:
        """A pandas row is a series, and would be taken for the values of one column."""
        if self.named or self.index is None:
            return
        names = set(wanted)
        if names and all(name in self.index for name in names):
            raise DataError(
                "The new data are a series with the columns' names as its index. For one row, "
                "give a table or a dict, such as data.iloc[[0]] or row.to_dict()."
            )

    def aligned(self, column: Column) -> Column:
        """The column, if it has a value for each row of this table."""
        if len(column) != len(self):
            raise DataError(
                f"{column.name!r} has {len(column)} rows, but the other data have {len(self)}. "
                "Give columns of one length."
            )
        return column

    def column_or_values(self, given: Any, name: str) -> Column:
        """An argument that is either a column's name or its values."""
        if isinstance(given, str):
            return self.column(given)
        name = getattr(given, "name", None) or name
        return self.aligned(read_column(self._in_order(given, name), name))

    def beside(self, data: Any) -> "Table":
        """Other columns of the same rows."""
        return Table(self._in_order(data, "y"))

    def result(self, columns: Mapping[str, Any], copy: bool = True) -> Any:
        """A table with a row for each of ours, in our library and with our index."""
        return make_table(columns, self.library, self.index, copy)


def _unnamed_columns(data: Any, is_series: bool) -> dict[str, Any]:
    if data is None or isinstance(data, str):
        raise DataError(
            f"Expected a table or an array, but got {data!r}. "
            "Give the columns themselves, such as data['x'], read into memory."
        )
    if is_series:
        return {str(getattr(data, "name", None) or "x"): data}
    if isinstance(data, list | tuple):
        if not data or np.ndim(data[0]) == 0:
            return {"x": data}
        if len({np.size(row) for row in data}) > 1:
            raise DataError("The rows of x have different lengths. Give each the same columns.")
        return {f"x{j}": list(column) for j, column in enumerate(zip(*data, strict=True))}
    if np.ndim(data) < 2:
        return {"x": data}
    if np.ndim(data) > 2 or hasattr(data, "toarray"):
        raise DataError(f"x must be a vector or a dense matrix, not {type(data).__name__}.")
    matrix = np.asanyarray(data)
    if type(matrix) is np.ndarray and matrix.size > 1 << 20 and matrix.strides[0] > 32:
        matrix = _column_major(matrix)
    return {f"x{j}": matrix[:, j] for j in range(matrix.shape[1])}


def _column_major(matrix: Array) -> Array:
    """Copied by blocks of rows: taking each column in turn would read the whole matrix for each."""
    copy = np.empty(matrix.shape, matrix.dtype, order="F")

    def fill(part: slice) -> None:
        for rows in row_slices(part.stop - part.start, 2048):
            copy[part][rows] = matrix[part][rows]

    map_threads(fill, row_slices(len(matrix), 1 << 17))
    return copy


def complete_rows(columns: Sequence[Column]) -> Array | None:
    """Which rows have every value, or None if all do."""
    is_long = columns and len(columns[0]) > 100_000
    found = map_threads(Column.missing, columns) if is_long else map(Column.missing, columns)
    gaps = [gap for gap in found if gap is not None]
    return ~np.logical_or.reduce(gaps) if gaps else None


def missing_counts(columns: Iterable[Column]) -> dict[str, int]:
    """By name, for the columns that lack any value."""
    return {c.name: int(gap.sum()) for c in columns if (gap := c.missing()) is not None}


def rows_to_fit(columns: Sequence[Column]) -> Array | None:
    """As `complete_rows`, but warns of the rows left out and refuses to leave none."""
    if not len(columns[0]):
        raise DataError("The data have no rows.")
    kept = complete_rows(columns)
    if kept is not None:
        report_dropped(len(kept), len(kept) - int(kept.sum()), missing_counts(columns))
    return kept


def report_dropped(n_rows: int, n_dropped: int, gaps: Mapping[str, int]) -> None:
    """Warn of rows that a fit leaves out; `gaps` counts the missing values of each column."""
    where = ", ".join(f"{name!r} ({count})" for name, count in gaps.items() if count)
    if n_dropped == n_rows:
        raise DataError(f"No row is complete: values are missing in {where}. Fill or drop those.")
    if n_dropped:
        warn(f"Dropped {n_dropped} of {n_rows} rows with missing values in {where}.")


def with_gaps(values: Array, kept: Array | None) -> Array:
    """Per-row results at the input's length and order, NaN where a row was left out."""
    if kept is None:
        return values
    full = np.full((len(kept), *values.shape[1:]), np.nan)
    full[kept] = values
    return full


def checked_weights(column: Column) -> Array:
    """Weights, which may be zero but not negative."""
    weights = column.numbers()
    if (weights < 0).any():
        raise DataError(f"The weights {column.name!r} have negative values. Give none below zero.")
    return weights


def unused_name(name: str, taken: Collection[str]) -> str:
    """For a column of a result: the name, with underscores after it if another column has it."""
    return unused_name(name + "_", taken) if name in taken else name


def by_row(table: Table, given: Any, name: str) -> Column:
    """An argument that is a column's name, a value for each row, or one for all."""
    if not isinstance(given, str) and np.ndim(given) == 0:
        given = np.full(len(table), given)
    return table.column_or_values(given, name)
