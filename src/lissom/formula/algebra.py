"""A formula's operators expanded into its list of terms, by R's rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from lissom.formula.parser import parse_sides
from lissom.formula.syntax import Call, Chain, Dot, Literal, Name, Node, Unary

MOST_TERMS = 5_000
SMOOTHS = ("s", "te", "ti")
_STANDS_ALONE = (*SMOOTHS, "lo", "offset")

_Terms: TypeAlias = list[frozenset[str]]


@dataclass(frozen=True)
class Formula:
    """`parametric` holds each term's variables; the terms are in the order of their columns."""

    response: Node | None
    intercept: bool
    parametric: tuple[tuple[Node, ...], ...]
    smooths: tuple[Call, ...]
    local: tuple[Call, ...]
    offsets: tuple[Node, ...]


class _Expansion:
    def __init__(self, others: Sequence[str]) -> None:
        self.others = others
        self.variables: dict[str, Node] = {}
        self.intercept = True

    def terms(self, node: Node, adding: bool = True) -> _Terms:
        if isinstance(node, Literal):
            if node.value not in (0, 1):
                raise node.fault("Only 0 and 1 may stand alone. Put arithmetic inside I().")
            self.intercept = adding == bool(node.value)
            return []
        if isinstance(node, Dot):
            return [term for name in self.others for term in self.terms(Name(name))]
        if isinstance(node, Unary) and node.operator != "!":
            inner = self.terms(node.operand, adding != (node.operator == "-"))
            return [] if node.operator == "-" else inner
        if isinstance(node, Chain) and node.operators[0] == "|":
            raise node.fault('For a random effect of g write s(g, bs="re"); for "or" use I().')
        if isinstance(node, Chain) and set(node.operators) <= {*"+-*/:^", "%in%"}:
            return self.chain(node, adding)
        self.variables.setdefault(node.text, node)
        return [frozenset([node.text])]

    def chain(self, node: Chain, adding: bool) -> _Terms:
        left = self.terms(node.operands[0], adding)
        for operator, operand in zip(node.operators, node.operands[1:], strict=True):
            if operator == "^":
                left = self.power(left, operand)
                continue
            right = self.terms(operand, adding != (operator == "-"))
            if operator == "-":
                removed = set(right)
                left = [term for term in left if term not in removed]
            elif operator == "+":
                left = _distinct(left + right, node)
            elif operator == ":":
                left = _crossed(left, right, node)
            elif operator == "*":
                left = _distinct(left + right + _crossed(left, right, node), node)
            elif operator == "/":
                left = _distinct(left + _crossed([frozenset().union(*left)], right, node), node)
            else:
                left = _crossed(left, [frozenset().union(*right)], node)
        return left

    def power(self, base: _Terms, exponent: Node) -> _Terms:
        value = exponent.value if isinstance(exponent, Literal) else None
        if not isinstance(value, float) or not value.is_integer() or value < 1:
            raise exponent.fault("^ between terms takes a whole number. For a power write I(x^p).")
        terms = base
        for _ in range(min(int(value), len(base)) - 1):
            terms = _crossed(base, terms, exponent)
        return terms


def _distinct(terms: Iterable[frozenset[str]], node: Node) -> _Terms:
    distinct = list(dict.fromkeys(terms))
    _require_few(len(distinct), MOST_TERMS, node)
    return distinct


def _crossed(left: _Terms, right: _Terms, node: Node) -> _Terms:
    _require_few(len(left) * len(right), 20 * MOST_TERMS, node)
    return _distinct((a | b for a in left for b in right), node)


def _require_few(count: int, most: int, node: Node) -> None:
    if count > most:
        raise node.fault(f"This expands to over {MOST_TERMS:,} terms. Ask for fewer interactions.")


def read_formula(source: str, columns: Sequence[str] = ()) -> Formula:
    """Expand a formula; `.` stands for those of `columns` that are not in the response."""
    response, right = parse_sides(source)
    used = {n.name for n in response.walk() if isinstance(n, Name)} if response else set()
    expansion = _Expansion([name for name in columns if name not in used])
    expanded = expansion.terms(right)
    order = {text: position for position, text in enumerate(expansion.variables)}
    special: dict[str, list[Call]] = {"smooth": [], "lo": [], "offset": []}
    parametric = []
    for term in sorted(expanded, key=len):
        nodes = tuple(expansion.variables[text] for text in sorted(term, key=order.__getitem__))
        alone = [n for n in nodes if isinstance(n, Call) and n.function in _STANDS_ALONE]
        if alone and len(nodes) > 1:
            raise alone[0].fault(
                f"{alone[0].function}() cannot be part of an interaction. "
                "Use s(x, by=g) for a curve per group, or ti(x, z) for two numbers."
            )
        if alone:
            special.get(alone[0].function, special["smooth"]).append(alone[0])
        elif nodes and not (response and term == {response.text}):
            parametric.append(nodes)
    offsets = tuple(call.bind("object")["object"] for call in special["offset"])
    smooths, local = tuple(special["smooth"]), tuple(special["lo"])
    return Formula(response, expansion.intercept, tuple(parametric), smooths, local, offsets)
