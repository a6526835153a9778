"""Records as JSON values and a list of arrays, and back.

None, booleans, finite numbers, text and lists are themselves. Anything else is a JSON object
whose key says what it stands for.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lissom.errors import DataError, listing
from lissom.records import Array
from lissom.storage.schema import are_texts, find_record, saved_fields, validate

NUMERIC_KINDS = "biufc"
MAX_DEPTH = 64


class UnknownRecord(ValueError):
    """A file names a record or a field that is not here. The text says which, and what to do."""


class Saved(dict[str, Any]):
    """A record as a file has it, not yet checked: its fields, arrays included, and its name."""

    def __init__(self, name: str, /, **fields: Any) -> None:
        super().__init__(fields)
        self.name = name


class RecordEncoder:
    """Turns a record into JSON values, setting each distinct array aside in `arrays`."""

    def __init__(self, keep_points: bool = False) -> None:
        self.keep_points = keep_points
        self.arrays: list[Array] = []
        self._positions: dict[int, int] = {}

    def encode(self, value: Any, where: str) -> Any:
        match value:
            case np.ndarray() if value.dtype.kind in NUMERIC_KINDS:
                position = self._positions.setdefault(id(value), len(self.arrays))
                if position == len(self.arrays):
                    self.arrays.append(value)
                return {"array": position}
            case np.bool_() | np.integer() | np.floating():
                return {"scalar": self.encode(value.item(), where), "dtype": value.dtype.name}
            case float() if not math.isfinite(value):
                return {"float": repr(value)}
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self.encode(item, where) for item in value]
            case tuple() if type(value) is tuple:
                if are_texts(value):
                    return {"tuple": list(value)}
                return {"tuple": [self.encode(item, where) for item in value]}
            case dict() if all(isinstance(key, str) for key in value):
                return {"dict": {key: self.encode(item, where) for key, item in value.items()}}
        name = vars(type(value)).get("_saved_name")
        if name is None:
            raise TypeError(
                f"{where} holds a value of type {type(value).__name__}, which a model file cannot "
                "keep. A class of your own needs `@lissom.records.record`."
            )
        if getattr(value, "keeps_points", False) and not self.keep_points:
            if hasattr(value, "own_points"):
                raise DataError(value.own_points)
            raise DataError(
                f"The smooth of {listing(value.variables)} is built on the rows' own points, and "
                "the file would hold them. To allow that, save with keep_points=True. "
                "A smooth by te(), or on knots= of your own, holds no points."
            )
        fields = {
            field: self.encode(getattr(value, field), f"{name}.{field}")
            for field in saved_fields(value.__class__)
        }
        validate(value)  # so that no file is written that would be refused
        return {"record": name, "fields": fields}


def decode(node: Any, read_array: Callable[[int], Array], depth: int = 0) -> Any:
    """The inverse of `Encoder.encode`, with a `Saved` for each record."""
    if depth > MAX_DEPTH:
        raise RecursionError
    inner = partial(decode, read_array=read_array, depth=depth + 1)
    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return [inner(item) for item in node]
        case {"array": int(position)}:
            return read_array(position)
        case {"scalar": value, "dtype": str(name)} if np.dtype(name).kind in NUMERIC_KINDS:
            return np.dtype(name).type(inner(value))
        case {"float": "nan" | "inf" | "-inf" as word}:
            return float(word)
        case {"tuple": list(items)}:
            return tuple(items if are_texts(items) else map(inner, items))
        case {"dict": dict(items)}:
            return {key: inner(item) for key, item in items.items()}
        case {"record": str(name), "fields": dict(fields)}:
            return Saved(name, **{key: inner(item) for key, item in fields.items()})
    raise ValueError("it holds a value of no known kind")


def map_records(value: Any, change: Callable[[Saved], Any]) -> Any:
    """A decoded value with `change` applied to each record, the inner ones first."""
    if isinstance(value, list | tuple):
        return value if are_texts(value) else type(value)(map_records(v, change) for v in value)
    if not isinstance(value, dict):
        return value
    items = {key: map_records(item, change) for key, item in value.items()}
    return change(Saved(value.name, **items)) if isinstance(value, Saved) else items


def build(saved: Saved) -> Any:
    """The record itself, checked against its declaration."""
    cls = find_record(saved.name)
    extra = saved.keys() - saved_fields(cls) if cls else ()
    if cls is None or extra:
        shown = repr(".".join([saved.name, *sorted(extra)[:1]])[:120])
        if "." in saved.name:
            raise UnknownRecord(
                f"holds {shown}, which is not lissom's own and is not defined here. Import the "
                "package, or run the code, that defines it before you load the file."
            )
        raise UnknownRecord(
            f"holds {shown}, which this version of lissom does not know. Upgrade lissom."
        )
    record = cls(**saved)
    validate(record)
    return record
