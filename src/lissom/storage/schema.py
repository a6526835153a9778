"""The records that a model file may hold, and the check of each against its declaration."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from numbers import Integral, Real
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from lissom.records import RECORD_TYPES, Range, Shape, require

# A line for each of lissom's records: its saved name, and the module that declares it.
INDEX = Path(__file__).with_name("records.txt")
_DTYPES = {"float64": float, "int64": int, "int32": int, "bool": bool}
_PLAIN: dict[Any, Any] = {float: Real, int: Integral, bool: (bool, np.bool_)}


class Invalid(ValueError):
    """A record does not hold what it declares."""


@cache
def record_modules() -> dict[str, str]:
    return dict(line.split() for line in INDEX.read_text(encoding="utf-8").splitlines())


def find_record(name: str) -> type | None:
    """The record of that saved name. Only a module in our own index is ever imported for it."""
    if name not in RECORD_TYPES and name in record_modules():
        import_module(record_modules()[name])
    return RECORD_TYPES.get(name)


@cache
def saved_fields(cls: Any) -> dict[str, Any]:
    """The annotation of each field that a file keeps."""
    hints: dict[str, Any] = {}
    for field in dataclasses.fields(cls):
        if field.init and field.metadata.get("saved", True):
            owner = next(b for b in cls.__mro__ if field.name in getattr(b, "__annotations__", ()))
            names = getattr(sys.modules.get(owner.__module__), "__dict__", {})
            holder = SimpleNamespace(__annotations__={field.name: field.type})
            hints |= get_type_hints(holder, names, include_extras=True)
    return hints


def validate(record: Any) -> None:
    """Check a record, whose inner records have been checked, against its declaration."""
    check, where = _Check(record), record._saved_name
    try:
        for name, hint in saved_fields(record.__class__).items():
            where = f"{record._saved_name}.{name}"
            check.value(getattr(record, name), hint)
        where = record._saved_name
        for base in reversed(type(record).__mro__):
            if "_validate" in vars(base):
                vars(base)["_validate"](record)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise Invalid(f"{where}: {error}") from error


def are_texts(items: Sequence[Any]) -> bool:
    """As a factor's levels are, which may be far too many to take one by one."""
    return {*map(type, items)} <= {str}


def _is_kind(value: Any, hint: Any) -> bool:
    """Whether a value is of an annotation's kind, whatever is inside it."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        return _is_kind(value, arguments[0])
    if origin in (Union, UnionType):
        return any(_is_kind(value, each) for each in arguments)
    if origin is Literal:
        return any(type(value) is type(each) and value == each for each in arguments)
    # NumPy's `NDArray` may be an alias that stands for the class.
    origin = get_origin(getattr(origin, "__value__", None)) or origin
    return hint is Any or isinstance(value, _PLAIN.get(origin, origin))


@dataclasses.dataclass
class _Check:
    record: Any
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)

    def value(self, value: Any, hint: Any) -> None:
        if not _is_kind(value, hint):
            shown = repr(value[:40]) if isinstance(value, str) else f"a {type(value).__name__}"
            raise ValueError(f"it cannot be {shown}")
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            self.value(value, arguments[0])
            for rule in arguments[1:] if value is not None else ():
                if isinstance(rule, Shape):
                    self._shape(value, rule)
                elif isinstance(rule, Range):
                    self._range(value, rule)
                elif isinstance(rule, tuple | Mapping):
                    require(value in rule, f"it cannot be {value!r:.40}")
        elif origin in (Union, UnionType):
            self.value(value, next(each for each in arguments if _is_kind(value, each)))
        elif origin is tuple and ... not in arguments:
            require(len(value) == len(arguments), f"it must have {len(arguments)} items")
            for item, own in zip(value, arguments, strict=True):
                self.value(item, own)
        elif origin in (tuple, list, Sequence):
            for item in () if are_texts(value) and arguments[0] is str else value:
                self.value(item, arguments[0])
        elif origin in (dict, Mapping):
            for item in value.values():
                self.value(item, arguments[1])

    def _size(self, word: Any) -> Any:
        if not isinstance(word, str):
            return word
        if word.startswith("self."):
            return attrgetter(word.removeprefix("self."))(self.record)
        return int(word) if word.isdigit() else self.sizes[word]

    def _shape(self, value: Any, rule: Shape) -> None:
        is_array = isinstance(value, np.ndarray)
        words, shape = rule.sizes.split(), value.shape if is_array else (len(value),)
        require(len(shape) == len(words), f"its shape is {shape}, not ({', '.join(words)})")
        for word, size in zip(words, shape, strict=True):
            self.sizes.setdefault(word, size)
            if word != "_" and size != self._size(word):
                raise ValueError(f"its shape is {shape}, where {word} is {self._size(word)}")
        if is_array:
            allowed = rule.dtype if isinstance(rule.dtype, tuple) else (rule.dtype,)
            require(_DTYPES.get(value.dtype.name) in allowed, f"it cannot hold {value.dtype}")
            require(not rule.finite or np.isfinite(value).all(), "it is not finite")
        if rule.ascending:
            values = np.asarray(value)
            require((values[..., :-1] <= values[..., 1:]).all(), "it is not in ascending order")

    def _range(self, value: Any, rule: Range) -> None:
        if np.size(value):
            low, high = np.min(value), np.max(value)
            require(
                self._size(rule.least) <= low
                and high <= self._size(rule.most)
                and (rule.above is None or low > self._size(rule.above))
                and (rule.below is None or high < self._size(rule.below)),
                "it is out of range",
            )
