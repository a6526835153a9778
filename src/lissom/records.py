"""Frozen records: what fits are made of, and all that a model file may hold."""

import dataclasses
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
_Class = TypeVar("_Class", bound=type)

RECORD_TYPES: dict[str, type] = {}
# The metadata of a field that a model file leaves out, such as training rows.
UNSAVED = {"saved": False}


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def record(cls: _Class) -> _Class:
    """Make a frozen dataclass that can be saved.

    The class name and the field names are part of the file format. Fields hold None, booleans,
    numbers, text, numeric arrays, other records, and tuples, lists or text-keyed dicts of those.
    """
    known = RECORD_TYPES.setdefault(cls.__name__, cls)
    if known.__module__ != cls.__module__:
        raise TypeError(f"{known.__module__} already has a record named {cls.__name__}")
    RECORD_TYPES[cls.__name__] = cls
    inherits_repr = cls.__repr__ is not object.__repr__ and not hasattr(cls.__repr__, "__wrapped__")
    return dataclasses.dataclass(frozen=True, eq=False, repr=not inherits_repr)(cls)  # type: ignore


def read_only(values: Array) -> Array:
    """A view that cannot be written to, for an array that a fit hands out and keeps."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view
