"""The families that have names, and how a caller's text becomes one of them."""

import dataclasses
import inspect
from functools import cache
from typing import Any, TypeVar, dataclass_transform

from lissom.data.table import Table
from lissom.errors import DataError, FormulaError, listing, suggestion
from lissom.families.base import Family
from lissom.formula.expressions import column_names, constant
from lissom.formula.parser import parse_expression
from lissom.formula.syntax import Call, Literal, Name, Node
from lissom.records import record

_Kind = TypeVar("_Kind", bound=type[Family])

FAMILIES: dict[str, type[Family]] = {}  # by plain name
_SPELLINGS: dict[str, type[Family]] = {}  # by any name
_signature = cache(inspect.signature)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def register(kind: _Kind) -> _Kind:
    """A class decorator. The family gets its annotated fields as settings, can be saved with a
    fit, and is known to `family=` by its `name` and its `r_names`."""
    if "name" not in vars(kind):
        raise TypeError(f"{kind.__name__} needs a name of its own, as in name = 'weibull'.")
    spellings = (kind.name, *vars(kind).get("r_names", ()))
    for spelling in spellings:
        known = _SPELLINGS.get(spelling, kind)
        if (known.__module__, known.__name__) != (kind.__module__, kind.__name__):
            raise TypeError(f"{known.__module__} already has a family named {spelling!r}.")
    FAMILIES[kind.name] = record(kind)
    _SPELLINGS.update(dict.fromkeys(spellings, kind))
    return kind


def resolve_family(family: str | Family, link: str | None = None) -> Family:
    """The family that a text stands for, ours or R's, with another link if one is given.

    Arguments go to the family's `from_text`: "quantile(0.9)", "nb(theta=4)", "Gamma(link=log)".
    """
    if isinstance(family, type) and issubclass(family, Family):  # R takes a family uncalled too
        family = family()
    if not isinstance(family, Family):
        family, inside = _called(str(family))
        if link and inside and link != inside:
            raise DataError(f"family= has the link {inside!r}, but link= is {link!r}. Give one.")
    return family if link is None or link == family.link_name else family.with_link(link)


def _called(text: str) -> tuple[Family, str | None]:
    """The family, and the link if one stands in its brackets."""
    try:
        node = parse_expression(text)
        call = node if isinstance(node, Call) else Call(node.text, ())
        values = [_value(each) for each in call.arguments]
        named = {key.replace(".", "_").lower(): _value(v) for key, v in call.keywords.items()}
    except FormulaError as error:
        raise DataError(f"family={text!r} cannot be read. {error}") from None
    if (kind := _SPELLINGS.get(call.function)) is None:
        raise DataError(f"family={text!r} is not known. {suggestion(call.function, FAMILIES)}")
    build = getattr(kind, "from_text", kind)
    names = list((signature := _signature(build)).parameters)
    if values and isinstance(values[0], str) and "link" in names and "link" not in named:
        named["link"] = values.pop(0)
    unnamed = [name for name in names if name not in named]  # as in R: names first, then places
    refused = [f"argument {key!r}" for key in named if key not in names]
    if refused := refused + [repr(value) for value in values[len(unnamed) :]]:
        others = listing(names) or "no arguments"
        raise DataError(f"The {kind.name} family takes no {refused[0]}. It has {others}.")
    named |= zip(unnamed, values, strict=False)
    try:
        signature.bind(**named)
    except TypeError as mismatch:
        raise DataError(f"family={text!r} is {mismatch}.") from None
    return build(**named), named.get("link")


def _value(node: Node) -> Any:
    """A number, None, a tuple for `c()` or `list()`, or else text, as for a link or a family."""
    if isinstance(node, Literal):
        return node.value
    if isinstance(node, Call) and node.function in ("c", "list"):
        return tuple(map(_value, node.children))
    if isinstance(node, Call) and node.function == "power":
        return f"power({_value(node.children[0]) if node.children else 1})"
    is_family = isinstance(node, Call) and node.function in _SPELLINGS
    if is_family or isinstance(node, Name) or column_names(node):
        return node.text
    values = constant(node, Table({}))
    return values[0] if len(values) == 1 else tuple(values)
