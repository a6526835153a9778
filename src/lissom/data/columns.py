"""One column of any library as plain arrays: numbers, booleans, times or a factor."""

import datetime
import numbers
from dataclasses import dataclass
from itertools import compress
from typing import Any, Literal, TypeAlias

import narwhals as nw
import numpy as np

from lissom.errors import DataError, listing
from lissom.records import Array

Kind: TypeAlias = Literal["number", "boolean", "time", "factor"]

_FEW = 16  # so few texts are quicker to read without pandas
_EPOCH = np.datetime64(0, "s")
_DAY = np.timedelta64(1, "D")
_KIND_WORDS = {"number": "numbers", "boolean": "booleans", "time": "dates", "factor": "categories"}


@dataclass(frozen=True, eq=False)
class Column:
    """Values with their meaning. They may be a view of the caller's data: copy before keeping.

    A factor holds int32 codes into `levels`, with -1 for missing. All other kinds hold float64,
    with NaN for missing; a time is days since 1970-01-01 UTC.
    """

    name: str
    values: Array
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array | slice) -> "Column":
        return Column(self.name, self.values[rows], self.kind, self.levels, self.ordered)

    def missing(self) -> Array | None:
        """Which rows are missing, or None if none is. Infinite values are an error."""
        if self.kind == "factor":
            return self.values < 0 if self.values.min(initial=0) < 0 else None
        finite = np.isfinite(self.values)
        if finite.all():
            return None
        if (infinite := np.flatnonzero(np.isinf(self.values))).size:
            raise DataError(
                f"{self.name!r} is infinite in {infinite.size} row(s), first in row "
                f"{infinite[0] + 1}. Remove those rows or make them missing."
            )
        return ~finite

    def numbers(self) -> Array:
        """The values, where only numbers, booleans or times will do."""
        if self.kind != "factor":
            return self.values
        words = [level for level in self.levels if not _reads_as_number(level)]
        found = f"text such as {listing(words, 3)}" if words else "numbers stored as categories"
        raise DataError(f"{self.name!r} must be numeric, but holds {found}. Convert it to numbers.")

    def as_factor(self) -> "Column":
        """Each distinct value as a level, in rising order, as R's `factor`."""
        if self.kind == "factor":
            return self
        distinct, codes = _distinct_codes(self.values)
        if self.kind == "boolean":
            labels = ["TRUE" if value else "FALSE" for value in distinct]
        elif self.kind == "time":
            labels = np.datetime_as_string(to_datetimes(distinct), unit="auto").tolist()
        else:
            labels = [number_label(value) for value in distinct.tolist()]
        return Column(self.name, codes, "factor", tuple(labels))

    def used_levels(self) -> tuple[str, ...]:
        """The levels of a factor that occur, in order."""
        used = np.zeros(len(self.levels) + 1, dtype=bool)
        used[self.values[:4_096]] = True
        if not used[:-1].all():
            used[self.values] = True
        return tuple(compress(self.levels, used.tolist()))

    def codes_in(self, levels: tuple[str, ...]) -> Array:
        """Positions in another list of levels: -1 if missing, `len(levels)` if not in the list."""
        factor = self.as_factor()
        if factor.levels == levels:
            return factor.values
        position = {level: code for code, level in enumerate(levels)}
        mapping = [position.get(level, len(levels)) for level in factor.levels]
        return np.array([*mapping, -1], dtype=np.int32)[factor.values]

    def require_kind(self, kind: str) -> None:
        """Refuse new data whose numbers would silently mean something else than at the fit."""
        blank = self.missing()
        if blank is not None and blank.all():
            return
        self.numbers()
        if len(self) and (self.kind == "time") != (kind == "time"):
            raise DataError(
                f"{self.name!r} held {_KIND_WORDS[kind]} when the model was fitted, but holds "
                f"{_KIND_WORDS[self.kind]} now. Convert it."
            )


def _distinct_codes(values: Array) -> tuple[Array, Array]:
    """The rising distinct numbers, and each value's position among them; -1 for NaN."""
    if len(values) and values.min() >= 0 and values.max() < 4096:  # often codes: count, not sort
        whole = values.astype(np.intp)
        if (whole == values).all():
            used = np.bincount(whole) > 0
            return np.flatnonzero(used).astype(float), (used.cumsum(dtype=np.int32) - 1).take(whole)
    distinct, codes = np.unique(values, return_inverse=True)
    distinct = distinct[~np.isnan(distinct)]
    return distinct, np.where(codes < len(distinct), codes, -1).astype(np.int32)


def number_label(value: float) -> str:
    """A number as a level, the same whether it came as an integer or a float."""
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e16 else repr(value)


def to_datetimes(days: Array) -> Array:
    """The inverse of how times are read, to the millisecond."""
    return np.round(np.asarray(days) * 86_400_000).astype("datetime64[ms]")


def in_days(value: Any) -> Any:
    """A setting, with each duration in it in the unit that times are read in."""
    if isinstance(value, datetime.timedelta):
        return value.total_seconds() / 86_400
    if isinstance(value, np.timedelta64):
        return value / _DAY
    return [in_days(each) for each in value] if isinstance(value, list | tuple) else value


def _reads_as_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def read_column(values: Any, name: str) -> Column:
    """A pandas, polars or Arrow series, a NumPy array or a list."""
    if isinstance(values, Column):
        return Column(name, values.values, values.kind, values.levels, values.ordered)
    if isinstance(values, np.ndarray | list | tuple | range):
        return _from_sequence(values, name)
    if type(values).__module__.startswith("pandas") and hasattr(values, "ndim"):  # not a scalar
        return _from_pandas(values, name)
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_series(series, name)
    return _from_sequence(values, name)


def _from_sequence(values: Any, name: str) -> Column:
    try:
        array = np.atleast_1d(np.asarray(values))
    except ValueError:
        raise DataError(f"{name!r} has rows of different lengths. Give one value a row.") from None
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        array = np.atleast_1d(np.array(values, dtype=object))  # keeps NaN apart from "nan"
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(f"{name!r} must be one column, but has shape {array.shape}.")
    if np.ma.is_masked(values):
        array = np.array(values.ravel().tolist(), dtype=object)  # None where masked
    match array.dtype.kind:
        case "f" | "i" | "u":
            return Column(name, np.ascontiguousarray(array, dtype=float))
        case "b":
            return Column(name, array.astype(float), "boolean")
        case "M":
            return Column(name, (array.astype("datetime64[us]") - _EPOCH) / _DAY, "time")
        case "m":
            return Column(name, array / _DAY)
        case "c":
            raise DataError(f"{name!r} holds complex numbers. Give real ones.")
    return _from_objects(array, name)


def _from_pandas(values: Any, name: str) -> Column:
    import pandas as pd

    if isinstance(values, pd.DataFrame):
        if values.shape[1] != 1:
            raise DataError(f"{name!r} must be one column, but is {values.shape[1]} columns.")
        values = values.iloc[:, 0]
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return _from_sequence(values.to_numpy(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        labels = _labels(dtype.categories)
        codes = getattr(values, "array", values).codes.astype(np.int32)
        return Column(name, codes, "factor", labels, bool(dtype.ordered))
    if dtype.kind in "fiub":
        kind: Kind = "boolean" if dtype.kind == "b" else "number"
        return Column(name, values.to_numpy(dtype=float, na_value=np.nan), kind)
    if dtype.kind == "M":
        in_utc = pd.to_datetime(pd.Series(values), utc=True).dt.tz_localize(None)
        return _from_sequence(in_utc.to_numpy(), name)
    if isinstance(dtype, pd.PeriodDtype):
        return _from_pandas(pd.PeriodIndex(values).to_timestamp(), name)
    return _from_objects(values.array, name)


def _labels(categories: Any) -> tuple[str, ...]:
    if categories.dtype.kind in "iu":  # exact beyond 2^53, as identifiers may be
        return tuple(map(str, categories.tolist()))
    factor = read_column(categories, "").as_factor()
    return tuple(map(factor.levels.__getitem__, factor.values.tolist()))


def _from_objects(values: Any, name: str) -> Column:
    """Python objects or text, read through their distinct values."""
    if 0 < len(values) <= _FEW and {*map(type, texts := values.tolist())} == {str}:
        levels = sorted(set(texts))
        return Column(name, np.array([*map(levels.index, texts)], np.int32), "factor", (*levels,))
    import pandas as pd

    try:
        codes, found = pd.factorize(values)
    except TypeError:
        raise DataError(
            f"{name!r} holds lists or other containers. Give one value a row."
        ) from None
    distinct = found.tolist()
    if all(isinstance(value, str | pd.Interval) for value in distinct) and distinct:
        return _sorted_factor(name, codes, [str(value) for value in distinct])
    if all(isinstance(value, datetime.date | np.datetime64) for value in distinct) and distinct:
        days = _from_pandas(pd.to_datetime(distinct, utc=True), name).values
        return Column(name, np.append(days, np.nan)[codes], "time")
    strays = [value for value in distinct if not isinstance(value, numbers.Number | np.bool_)]
    if strays:
        raise DataError(
            f"{name!r} mixes kinds of value, such as {listing(strays, 3)}. "
            "Make it all numbers or all text, with None or NaN for missing values."
        )
    is_boolean = bool(distinct) and all(isinstance(value, bool | np.bool_) for value in distinct)
    numeric = np.array([*distinct, np.nan], dtype=float)[codes]
    return Column(name, numeric, "boolean" if is_boolean else "number")


def _sorted_factor(name: str, codes: Array, labels: list[str]) -> Column:
    order = sorted(range(len(labels)), key=labels.__getitem__)
    rank = np.full(len(labels) + 1, -1, dtype=np.int32)
    rank[order] = np.arange(len(labels))
    return Column(name, rank[codes], "factor", tuple(labels[position] for position in order))


def _from_series(series: Any, name: str) -> Column:
    """A polars or Arrow series."""
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        kind: Kind = "boolean" if dtype == nw.Boolean else "number"
        return Column(name, np.ascontiguousarray(series.cast(nw.Float64).to_numpy()), kind)
    is_arrow = series.implementation.is_pyarrow()
    if is_arrow and (dtype == nw.String or dtype == nw.Categorical):
        native = series.to_native()
        return _from_pandas(native.to_pandas(), name)
    if dtype == nw.Enum:
        levels = tuple(dtype.categories)
    elif dtype == nw.String or dtype == nw.Categorical:
        series = series.cast(nw.String)
        levels = tuple(sorted(series.unique().drop_nulls().to_list()))
    else:
        return _from_sequence(series.to_numpy(), name)
    if not levels:
        return Column(name, np.full(len(series), -1, dtype=np.int32), "factor")
    positions = series.cast(nw.Enum(levels)).to_native().to_physical()
    codes = nw.from_native(positions, series_only=True).cast(nw.Int32).fill_null(-1).to_numpy()
    return Column(name, codes, "factor", levels)
