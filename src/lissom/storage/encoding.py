"""Records as JSON values and a list of arrays, and back.

None, booleans, finite numbers, text and lists are themselves. Anything else is a JSON object
whose key says what it stands for.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lissom.records import RECORD_TYPES, Array

NUMERIC_KINDS = "biufc"
MAX_DEPTH = 64


class UnknownRecord(ValueError):
    """A file names a record or a field that this version does not have."""


def _saved_fields(cls: Any) -> list[str]:
    return [f.name for f in dataclasses.fields(cls) if f.init and f.metadata.get("saved", True)]


class Encoder:
    """Turns a record into JSON values, setting each distinct array aside in `arrays`."""

    def __init__(self) -> None:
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
                return {"tuple": [self.encode(item, where) for item in value]}
            case dict() if all(isinstance(key, str) for key in value):
                return {"dict": {key: self.encode(item, where) for key, item in value.items()}}
        name = type(value).__name__
        if RECORD_TYPES.get(name) is not type(value):
            raise TypeError(
                f"{where} holds a value of type {name}, which a model file cannot keep."
            )
        fields = {
            field: self.encode(getattr(value, field), f"{name}.{field}")
            for field in _saved_fields(value)
        }
        return {"record": name, "fields": fields}


@dataclasses.dataclass(frozen=True)
class Decoder:
    """The inverse of `Encoder`. It builds records only of the types that `find_record` gives."""

    read_array: Callable[[int], Array]
    find_record: Callable[[str], type | None]

    def decode(self, node: Any, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise RecursionError
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.decode(item, depth + 1) for item in node]
            case {"array": int(position)}:
                return self.read_array(position)
            case {"scalar": value, "dtype": str(name)} if np.dtype(name).kind in NUMERIC_KINDS:
                return np.dtype(name).type(self.decode(value, depth + 1))
            case {"float": "nan" | "inf" | "-inf" as word}:
                return float(word)
            case {"tuple": list(items)}:
                return tuple(self.decode(items, depth))
            case {"dict": dict(items)}:
                return {key: self.decode(item, depth + 1) for key, item in items.items()}
            case {"record": str(name), "fields": dict(fields)}:
                return self._record(name, fields, depth)
        raise ValueError("it holds a value of no known kind")

    def _record(self, name: str, fields: dict[str, Any], depth: int) -> Any:
        cls = self.find_record(name)
        if cls is None:
            raise UnknownRecord(repr(name[:80]))
        if extra := fields.keys() - _saved_fields(cls):
            raise UnknownRecord(repr(f"{name}.{min(extra)[:80]}"))
        return cls(**{field: self.decode(node, depth + 1) for field, node in fields.items()})
