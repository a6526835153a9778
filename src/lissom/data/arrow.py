"""Arrow's conventions: what pandas and polars note in a schema, hive keys, and our columns."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from lissom.data.columns import Column
from lissom.data.conversion import arrow_codes, read_column, text_column
from lissom.data.stacking import Vocabulary
from lissom.data.times import to_datetimes

TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


class Notes:
    """`names` are those of a schema's columns, without a pandas index."""

    def __init__(self, schema: Any) -> None:
        pandas = schema.pandas_metadata or {"index_columns": [], "columns": []}
        self.names = tuple(name for name in schema.names if name not in pandas["index_columns"])
        self._categorical = {
            each.get("field_name"): bool(each["metadata"]["ordered"])
            for each in pandas["columns"]
            if each["pandas_type"] == "categorical"
        }

    def column(self, field: Any, values: Any, name: str, known: Vocabulary | None = None) -> Column:
        """A field's values as their writer meant them. Text may have come as a dictionary."""
        notes = field.metadata or {}
        is_text = field.type in TEXT_TYPES and field.name not in self._categorical
        if pa.types.is_dictionary(values.type) and (is_text or b"_PL_CATEGORICAL2" in notes):
            values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
            read = known.column if known else text_column
            column = read(name, arrow_codes(values), values.dictionary.to_pylist())
            return column if is_text else replace(column, form="")  # polars gives them no order
        column = read_column(values, name, may_be_matrix=True)
        if field.name in self._categorical:  # Parquet keeps numbers' categories as plain numbers
            return replace(column.as_factor(), ordered=self._categorical[field.name])
        if listed := notes.get(b"_PL_ENUM_VALUES2"):
            levels = tuple(dict.fromkeys([*_enum_levels(listed), *column.levels]))
            return Column(name, column.codes_in(levels), "factor", levels)
        return column


def _enum_levels(listed: bytes) -> list[str]:
    """polars writes each level after its length in bytes and a semicolon."""
    levels, end = [], 0
    while end < len(listed):
        start = listed.index(b";", end) + 1
        end = start + abs(int(listed[end : start - 1]))
        levels.append(listed[start:end].decode())
    return levels


def hive_keys(paths: list[str]) -> list[dict[str, Any]]:
    """For each path, the Arrow scalars that its `key=value` folders give."""
    from pyarrow import dataset

    keys = dict.fromkeys(key for path in paths for key in re.findall(r"([^/=]+)=[^/]*/", path))
    hive = dataset.partitioning(pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive")
    found = [dataset.get_partition_keys(hive.parse(path)) for path in paths]
    columns = {key: pa.array([each.get(key) for each in found], pa.string()) for key in keys}
    for key, text in columns.items():
        with suppress(pa.ArrowInvalid):  # whole numbers, unless that makes 07 and 7 the same
            if len((numbers := text.cast(pa.int64())).unique()) == len(text.unique()):
                columns[key] = numbers
    return [{key: values[j] for key, values in columns.items()} for j in range(len(paths))]


def as_arrow(values: Any) -> Any:
    """A `Column`, a pandas series or an array, with nulls where it is missing."""
    if isinstance(values, pa.Array):
        return values
    if not isinstance(values, Column):
        is_pandas = hasattr(values, "iloc")
        return pa.array(values if is_pandas else np.asarray(values), from_pandas=True)
    if values.kind == "factor":
        codes = pa.array(values.values, mask=values.values < 0)
        return pa.array(values.levels, pa.string()).take(codes)
    if values.kind == "time":
        return pa.array(to_datetimes(values.values), pa.timestamp("ms", values.zone or None))
    if values.exact is not None:
        return pa.array(values.exact, mask=np.isnan(values.values))
    numbers = pa.array(values.numbers(), from_pandas=True)
    return numbers.cast(pa.bool_()) if values.kind == "boolean" else numbers
