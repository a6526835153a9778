"""A series, array or list from any library, as a `Column`."""

import datetime
import numbers
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from lissom.data.columns import MOST_EXACT, Column, Form, integer_column, numerals_as_numbers
from lissom.data.levels import positions_in, sorted_levels
from lissom.data.times import DAY, to_days, zone_name
from lissom.errors import DataError, listing
from lissom.parallel import map_threads, row_slices
from lissom.records import Array

_FEW = 16  # so few texts are quicker to read without pandas
_TEXT_ROWS = 2**18  # for one thread


def read_column(values: Any, name: str, may_be_matrix: bool = False) -> Column:
    """A pandas, polars or Arrow series, a NumPy array or a list."""
    package = type(values).__module__.partition(".")[0]
    if isinstance(values, Column):
        column = values.named(name)
    elif package == "pandas" and hasattr(values, "ndim"):  # not a scalar
        column = _from_pandas(values, name)
    elif package == "pyarrow" and hasattr(values, "null_count"):
        column = _from_arrow(values, name)
    elif package == "polars" and hasattr(values, "dtype"):
        column = _from_polars(values, name)
    else:
        column = _from_sequence(values, name)
    if not may_be_matrix:
        column.require_vector()
    return column


def _from_sequence(values: Any, name: str) -> Column:
    try:
        array = np.atleast_1d(np.asarray(values))
    except ValueError:
        array = np.fromiter(values, dtype=object)
    if isinstance(values, list | tuple) and array.ndim == 1:
        rounded = array.dtype.kind == "f" and (np.abs(array) >= MOST_EXACT).any()
        if rounded or array.dtype.kind in "US":  # objects also keep NaN apart from "nan"
            array = np.array(values, dtype=object)
    if np.ma.is_masked(values):
        array = np.array(values.tolist(), dtype=object)  # None where masked
    if array.ndim == 2:
        entries = _from_sequence(array.ravel(), name)
        return entries if array.shape[1] == 1 else _as_matrix(entries, array.shape)
    if array.ndim != 1:
        raise DataError(f"{name!r} must be one column, but has shape {array.shape}.")
    match array.dtype.kind:
        case "f":
            form: Form = "float32" if array.itemsize == 4 else ""
            return Column(name, np.ascontiguousarray(array, dtype=float), form=form)
        case "i" | "u":
            return integer_column(name, array)
        case "b":
            return Column(name, array.astype(float), "boolean")
        case "M":
            is_date = np.datetime_data(array.dtype)[0] in "YMWD"
            return Column(name, to_days(array), "time", form="date" if is_date else "")
        case "m":
            return Column(name, array / DAY, form="duration")
        case "c":
            raise DataError(f"{name!r} holds complex numbers. Give real ones.")
    return _from_objects(array, name)


def _as_matrix(entries: Column, shape: tuple[int, ...]) -> Column:
    if not shape[1]:
        raise DataError(f"{entries.name!r} is a matrix with no columns.")
    return entries.reshaped(shape)


def _from_lists(entries: Column, lengths: Array) -> Column:
    """Rows laid end to end. The length of a missing row is NaN."""
    present = ~np.isnan(lengths)
    if not present.any():
        return Column(entries.name, np.full(len(lengths), np.nan))
    if np.ptp(lengths[present]):
        raise DataError(
            f"{entries.name!r} has rows of different lengths. Give each as many values."
        )
    filled = _as_matrix(entries, (int(present.sum()), int(lengths[present][0])))
    if not present.all():
        blank = np.int32(-1) if filled.kind == "factor" else np.nan
        matrix = np.full((len(lengths), filled.values.shape[1]), blank)
        matrix[present] = filled.values
        filled = replace(filled, values=matrix)
    return filled if filled.values.shape[1] > 1 else filled.flattened()


def _from_pandas(values: Any, name: str) -> Column:
    import pandas as pd

    if isinstance(values, pd.DataFrame):
        if values.shape[1] != 1:
            return _from_sequence(values.to_numpy(), name)
        values = values.iloc[:, 0]
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return _from_sequence(values.to_numpy(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        codes = getattr(values, "array", values).codes.astype(np.int32)
        return _categories(_from_pandas(dtype.categories, name), codes, bool(dtype.ordered))
    if isinstance(dtype, pd.PeriodDtype):
        return _from_pandas(pd.PeriodIndex(values).to_timestamp(), name)
    if isinstance(dtype, pd.SparseDtype):
        return _from_sequence(np.asarray(values), name)
    if isinstance(dtype, pd.ArrowDtype) or dtype.kind in "fiubM":
        import pyarrow as pa

        return _from_arrow(pa.array(values), name)
    texts = getattr(values, "array", values)
    in_arrow = getattr(dtype, "storage", "") == "pyarrow"
    if in_arrow and (column := _from_arrow(texts.__arrow_array__(), name)).levels:
        return column
    return _from_objects(texts, name)


def _categories(categories: Column, codes: Array, ordered: bool) -> Column:
    """Codes into categories, of which some may be missing or the same."""
    factor = categories.as_factor()
    labels = [factor.levels[code] for code in factor.values.tolist() if code >= 0]
    levels = tuple(dict.fromkeys(labels))
    if len(levels) < len(categories):
        codes = np.append(factor.codes_in(levels), np.int32(-1))[codes]
    form: Form = "" if categories.kind == "factor" or not levels else "values"
    return Column(categories.name, codes, "factor", levels, ordered, form)


def _from_objects(values: Any, name: str) -> Column:
    """Python objects or text, read through their distinct values."""
    if 0 < len(values) <= _FEW and {*map(type, texts := values.tolist())} == {str}:
        return text_column(name, np.arange(len(texts)), texts)
    import pandas as pd

    try:
        codes, found = pd.factorize(values)
    except TypeError:
        return _from_rows(values, name)
    distinct = found.tolist()

    def all_are(kinds: Any) -> bool:
        return bool(distinct) and all(isinstance(value, kinds) for value in distinct)

    if all_are(str | pd.Interval | UUID):
        return text_column(name, codes, [str(value) for value in distinct])
    if all_are(datetime.date | np.datetime64):
        return _from_moments(distinct, name).take(codes)
    if all_are(datetime.timedelta | np.timedelta64):
        return _from_pandas(pd.to_timedelta([*distinct, None]), name).take(codes)
    if all_are(tuple):
        return _from_rows(values, name)
    strays = [value for value in distinct if not isinstance(value, numbers.Number | np.bool_)]
    if strays:
        raise DataError(
            f"{name!r} mixes kinds of value, such as {listing(strays, 3)}. "
            "Make it all numbers or all text, with None or NaN for missing values."
        )
    if all_are(bool | np.bool_):
        return Column(name, np.array([*distinct, np.nan], dtype=float)[codes], "boolean")
    if all_are(numbers.Integral | Decimal) and all(value % 1 == 0 for value in distinct):
        return numerals_as_numbers(text_column(name, codes, [str(int(v)) for v in distinct]))
    return Column(name, np.array([*distinct, np.nan], dtype=float)[codes])


def _from_moments(moments: list[Any], name: str) -> Column:
    """Python's dates and times, followed by a missing one."""
    import pandas as pd

    zones = {zone_name(tzinfo) for tzinfo in {getattr(each, "tzinfo", None) for each in moments}}
    if len(zones) > 1 and "" in zones:
        raise DataError(f"{name!r} has times with a zone and times with none. Give all a zone.")
    days = to_days(pd.to_datetime([*moments, None], utc=True).tz_convert(None).to_numpy())
    if len(zones) > 1:
        return Column(name, days, "time", form="offsets", zone="UTC")
    are_dates = all(type(each) is datetime.date for each in moments)
    return Column(name, days, "time", form="date" if are_dates else "", zone=zones.pop())


def _from_rows(rows: Any, name: str) -> Column:
    import pandas as pd

    absent = pd.isna(rows)
    if any(np.ndim(row) != 1 for row in rows[~absent]):
        raise DataError(f"{name!r} holds containers. Give one value, or one array, in each row.")
    lengths = np.full(len(rows), np.nan)
    lengths[~absent] = [len(row) for row in rows[~absent]]
    return _from_lists(_from_sequence(np.concatenate(list(rows[~absent])), name), lengths)


def text_column(name: str, codes: Array, labels: Sequence[str | None]) -> Column:
    """Text, from each row's position in `labels`. None and the position -1 are missing."""
    ranks = positions_in(levels := sorted_levels(labels), labels)
    return Column(name, ranks.take(codes, mode="wrap"), "factor", levels, form="text")


def _from_polars(series: Any, name: str) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float() or (dtype.is_integer() and not series.has_nulls() and dtype != pl.Int128):
        return _from_sequence(series.to_numpy(), name)
    if dtype in (pl.Object, pl.Int128):
        return _from_sequence(np.fromiter(series, dtype=object), name)
    if dtype not in (pl.Enum, pl.String, pl.Categorical):
        return _from_arrow(series.to_arrow(), name)
    form: Form = "text" if dtype == pl.String else ""
    if dtype != pl.Enum:
        series = series.cast(pl.String)
        series = series.cast(pl.Enum(series.unique().drop_nulls().sort()))
    codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return Column(name, codes, "factor", tuple(series.dtype.categories), form=form)


def _from_arrow(array: Any, name: str) -> Column:
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    stored, types = array.type, pa.types
    if isinstance(array, pa.ExtensionArray):  # such as pandas' periods and intervals
        return _from_pandas(pa.table({name: array}).to_pandas(), name)
    if stored in (pa.string(), pa.large_string(), pa.string_view()):
        if len(array) > _TEXT_ROWS:
            parts = [array[rows] for rows in row_slices(len(array), _TEXT_ROWS)]
            encoded = pa.concat_arrays(map_threads(pa.Array.dictionary_encode, parts))
        else:
            encoded = array.dictionary_encode()
        return text_column(name, arrow_codes(encoded), encoded.dictionary.to_pylist())
    if types.is_dictionary(stored):
        return _categories(_from_arrow(array.dictionary, name), arrow_codes(array), stored.ordered)
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lengths = _from_arrow(array.value_lengths(), name).values
        return _from_lists(_from_arrow(array.flatten(), name), lengths)
    if types.is_decimal(stored):
        numerals = array.cast(pa.string())
        if stored.scale:
            return _from_arrow(numerals.cast(pa.float64()), name)
        return numerals_as_numbers(_from_arrow(numerals, name))
    if types.is_integer(stored):
        return integer_column(name, *_arrow_numbers(array))
    if types.is_floating(stored):
        floats, missing = _arrow_numbers(array)
        return _from_sequence(
            floats if missing is None else np.where(missing, np.nan, floats), name
        )
    if types.is_boolean(stored):
        return replace(_from_arrow(array.cast(pa.float64()), name), kind="boolean")
    if types.is_timestamp(stored) or types.is_date(stored):
        is_date = types.is_date(stored)
        times = array.cast(pa.timestamp("ms")) if is_date else array
        ticks, missing = _arrow_numbers(times.view(pa.int64()))
        ticks = ticks if missing is None else np.where(missing, np.iinfo(np.int64).min, ticks)
        days = to_days(ticks.view(f"datetime64[{times.type.unit}]"))
        return Column(name, days, "time", form="date" if is_date else "", zone=times.type.tz or "")
    return _from_sequence(array.to_numpy(zero_copy_only=False), name)


def _arrow_numbers(array: Any) -> tuple[Array, Array | None]:
    """The numbers, with 0 for null, and which are null. Arrow's `to_numpy` would import pandas."""
    if not array.null_count:
        return np.from_dlpack(array), None
    missing = np.from_dlpack(array.is_null().cast("uint8")).view(bool)
    filled = np.zeros(len(array), (present := np.from_dlpack(array.drop_null())).dtype)
    filled[~missing] = present
    return filled, missing


def arrow_codes(encoded: Any) -> Array:
    """The positions in an Arrow dictionary array, with -1 for missing."""
    codes, missing = _arrow_numbers(encoded.indices)
    codes = codes.astype(np.int32, copy=False)
    return codes if missing is None else codes - missing
