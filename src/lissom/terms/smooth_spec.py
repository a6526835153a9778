"""What a call of `s`, `te` or `ti` asks for, checked before any data are read."""

import math
from dataclasses import dataclass
from typing import Any

from lissom.data.table import Table
from lissom.errors import suggestion
from lissom.formula.expressions import column_names, constant
from lissom.formula.remedies import FOR_ARGUMENT, FOR_BASIS
from lissom.formula.syntax import Call, Literal, Node, label_of

BASES = ("tp", "ts", "cr", "cs", "cc", "ps", "cp", "bs", "re", "fs")
SHAPES = ("increasing", "decreasing", "convex", "concave")
_COMMON = ("k", "bs", "m", "by", "fx", "sp", "id", "xt")
_KEYWORDS = {
    "s": (*_COMMON, "pc", "shape"),
    "te": (*_COMMON, "pc", "d", "np"),
    "ti": (*_COMMON, "d", "np", "mc"),
}


@dataclass(frozen=True)
class MarginSpec:
    nodes: tuple[Node, ...]
    bs: str
    k: int | None
    m: tuple[int | None, ...]
    fixed: bool
    centred: bool = False  # on its own, as in ti()

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(node.text for node in self.nodes)


@dataclass(frozen=True)
class SmoothSpec:
    call: Call
    margins: tuple[MarginSpec, ...]
    by: Node | None
    sp: tuple[float, ...]
    id: str | None
    shapes: tuple[str, ...] = ()
    by_values: bool = False  # whether tensor margins are rewritten by their values on a grid
    curve_basis: str = "tp"  # of "fs"
    zero_at: tuple[float, ...] = ()  # pc=, which takes the place of centring

    @property
    def nodes(self) -> list[Node]:
        return [*self.call.arguments, *([self.by] if self.by else [])]

    def label(self, suffix: str = "") -> str:
        inside = ",".join(map(label_of, self.call.arguments))
        return f"{self.call.function}{suffix}({inside})" + (
            f":{label_of(self.by)}" if self.by else ""
        )


class _Arguments:
    def __init__(self, call: Call, table: Table) -> None:
        self.call, self.table = call, table

    def values(self, name: str, kind: type, node: Node | None = None) -> list[Any]:
        """A setting as a list, in which NA is None."""
        node = node or self.call.keywords.get(name)
        values = [] if node is None else constant(node, self.table)
        values = [None if value != value else value for value in values]
        for value in values:
            if kind is str:
                fits = isinstance(value, str)
            else:
                whole = isinstance(value, float | bool) and (kind is float or value % 1 == 0)
                fits = value is None or whole
            if not fits and node:
                wanted = {str: "text in quotes", int: "whole numbers", bool: "TRUE or FALSE"}
                raise node.fault(f"{name}= takes {wanted.get(kind, 'numbers')}, not {value!r}.")
        return [None if value is None else kind(value) for value in values]

    def each(self, name: str, kind: type, count: int, default: Any) -> list[Any]:
        """One value for each margin."""
        values = self.values(name, kind) or [default]
        if len(values) not in (1, count):
            expected = "one value" + (f", or {count}: one for each margin" if count > 1 else "")
            raise self.call.keywords[name].fault(f"{name}= takes {expected}.")
        return values * (count // len(values))

    def require_among(self, name: str, values: list[str], choices: tuple[str, ...]) -> None:
        for value in values:
            if value not in choices:
                advice = FOR_BASIS.get(value) or suggestion(value, choices)
                message = f"{name}={value!r} is not known here. {advice}"
                raise self.call.keywords[name].fault(message)

    def orders(self, count: int) -> list[tuple[int | None, ...]]:
        node = self.call.keywords.get("m")
        if self.call.function == "s":
            orders = [tuple(self.values("m", int))]
        elif isinstance(node, Call) and node.function == "list":
            if len(node.arguments) != count:
                raise node.fault(f"m= takes a list of {count}: one for each margin.")
            orders = [tuple(self.values("m", int, part)) for part in node.arguments]
        else:
            orders = [(order,) for order in self.each("m", int, count, None)]
        if node and any(not 0 <= (order or 0) <= 10 for each in orders for order in each):
            raise node.fault("m= takes orders between 0 and 10.")
        return orders

    def curve_basis(self, bs: list[str]) -> str:
        node = self.call.keywords.get("xt")
        if node is None:
            return "tp"
        if isinstance(node, Call) and node.function == "list" and list(node.keywords) == ["bs"]:
            node = node.keywords["bs"]
        if bs != ["fs"] or not isinstance(node, Literal):
            raise node.fault('Leave xt= out: it only names the basis of bs="fs", as in xt="cr".')
        self.require_among("xt", [str(node.value)], BASES[:-2])
        return str(node.value)

    def point(self, bs: list[str]) -> tuple[float, ...]:
        node, names = self.call.keywords.get("pc"), [*map(label_of, self.call.arguments)]
        if node is None:
            return ()
        parts = [node]
        if isinstance(node, Call) and node.function in ("c", "list"):
            parts = [*map(node.bind(*names, required=len(names)).__getitem__, names)]
        point = [value for part in parts for value in self.values("pc", float, part)]
        if len(point) not in (0, len(names)) or None in point or not all(map(math.isfinite, point)):
            raise node.fault("pc= takes one finite value for each variable.")
        if point and {"re", "fs"} & {*bs}:
            raise node.fault("A random effect is not constrained. Leave pc= out.")
        return tuple(point)


def _require_variables(call: Call) -> None:
    if not call.arguments:
        raise call.fault(f"{call.function}() needs a variable, as in {call.function}(x).")
    seen = set()
    for node in call.arguments:
        if not column_names(node):
            for_df = FOR_ARGUMENT.get((call.function, "df"), "")
            raise node.fault(
                f"{call.function}() takes variables here. Name each setting, as in k={node.text}. "
                f"{for_df}".strip()
            )
        if node.text in seen:
            raise node.fault(f"{node.text} appears twice in {call.function}().")
        seen.add(node.text)


def read_smooth(call: Call, table: Table) -> SmoothSpec:
    call.require_keywords(_KEYWORDS[call.function])
    _require_variables(call)
    given, nodes, tensor = _Arguments(call, table), call.arguments, call.function != "s"
    dimensions = given.values("d", int) or ([1] * len(nodes) if tensor else [len(nodes)])
    if not all(d and d > 0 for d in dimensions) or sum(dimensions) != len(nodes):
        raise call.keywords["d"].fault(f"d= must add up to the {len(nodes)} variables.")
    count, shapes = len(dimensions), given.values("shape", str)
    given.require_among("shape", shapes, SHAPES)
    if {*SHAPES[:2]} <= {*shapes} or {*SHAPES[2:]} <= {*shapes}:
        raise call.keywords["shape"].fault("A smooth cannot have both a shape and its opposite.")
    bs = given.each("bs", str, count, "cr" if tensor else "ps" if shapes else "tp")
    given.require_among("bs", bs, BASES[:-1] if tensor else BASES)
    if shapes and (len(nodes) > 1 or bs[0] in ("cc", "cp", "re", "fs")):
        raise call.keywords["shape"].fault("shape= needs one variable and a basis with no period.")
    margins, first = [], 0
    settings = zip(
        dimensions,
        bs,
        given.each("k", int, count, None),
        given.orders(count),
        given.each("fx", bool, count, False),
        given.each("mc", bool, count, call.function == "ti"),
        strict=True,
    )
    for dimension, basis, k, m, unpenalised, centred in settings:
        if dimension > 1 and basis not in ("tp", "ts", "re", "fs"):
            if not tensor:
                raise call.fault(f'bs="{basis}" takes one variable. For several, use te().')
            basis = "tp"
        own = nodes[first : (first := first + dimension)]
        size = None if k is None or k < 0 else k
        margins.append(MarginSpec(own, basis, size, m, bool(unpenalised), bool(centred)))
    by, identifier = call.keywords.get("by"), call.keywords.get("id")
    return SmoothSpec(
        call,
        tuple(margins),
        by if by and column_names(by) else None,
        tuple(-math.inf if value is None else value for value in given.values("sp", float)),
        None if identifier is None or identifier.text == "NULL" else identifier.text.strip('"'),
        tuple(shapes),
        bool(given.each("np", bool, 1, tensor)[0]),
        given.curve_basis(bs),
        given.point(bs),
    )
