"""Text to tree, with R's operators and precedence."""

import re
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, NamedTuple, TypeVar

from lissom.errors import FormulaError
from lissom.formula.syntax import (
    PLAIN_NAME,
    RESERVED,
    Blank,
    Call,
    Chain,
    Dot,
    Index,
    Literal,
    Name,
    Node,
    Unary,
    located,
)

MOST_CHARACTERS = 1_000_000
MOST_NESTING = 60

_Parsed = TypeVar("_Parsed")

_TOKEN = re.compile(
    rf"""(?:\s|\#[^\n]*)*+(?:
      (?P<number>0[xX][0-9a-fA-F]{{1,13}}|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?
    | (?:(?:splines|mgcv|stats|base|gam|survival|nlme|MASS|np)::)?(?P<name>{PLAIN_NAME})
    | `(?P<backticked>(?:[^`\\]|\\.)*)`
    | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<sign>%in%|%/%|%%|\*\*|[<>=!]=|&&|\|\||[-+*/^:~()\[\],=<>!&|$])
    | (?P<end>\Z)
    | (?P<stray>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{1,2}|u[0-9a-f]{1,4}|u\{[0-9a-f]{1,4}\}|.)", re.DOTALL | re.I)
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_SYNONYMS = {"**": "^", "&&": "&"}
_BINARY = {
    **dict.fromkeys(("|", "||"), 1),
    "&": 2,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 4),
    **dict.fromkeys("+-", 5),
    **dict.fromkeys("*/", 6),
    **dict.fromkeys(("%in%", "%%", "%/%"), 7),
    ":": 8,
    "^": 10,
}
_UNARY = {"!": 3, "-": 9, "+": 9}


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def _number(text: str) -> float:
    """An integer too large for a double may be a label, and stays exact."""
    if text.isdigit() and len(text) < 20 and 2**53 <= int(text) < 2**63:
        return int(text)
    return float.fromhex(text) if "x" in text.lower() else float(text)


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[1]) > 1:
        return chr(int(escape[1][1:].strip("{}"), 16))
    return _CONTROLS.get(escape[1], escape[1])


def _tokens(source: str) -> list[_Token]:
    tokens = []
    for match in _TOKEN.finditer(source):
        kind = str(match.lastgroup)
        text, position = match[kind], match.start(kind)
        if kind == "stray":
            hint = "Close the quote." if text in "`'\"" else "Put an unusual name in `backticks`."
            raise located(f"The formula cannot hold {text!r} here. {hint}", source, position)
        if kind in ("text", "backticked"):
            text = _ESCAPE.sub(_unescaped, text[1:-1] if kind == "text" else text)
        tokens.append(_Token(kind, _SYNONYMS.get(text, text) if kind == "sign" else text, position))
    return tokens


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = _tokens(source)
        self.next = 0
        self.depth = 0

    def sign(self, ahead: int = 0) -> str:
        token = self.tokens[self.next + ahead]
        return token.text if token.kind == "sign" else ""

    def accept(self, sign: str) -> bool:
        found = self.sign() == sign
        self.next += found
        return found

    def unexpected(self, wanted: str) -> FormulaError:
        token = self.tokens[self.next]
        found = "the formula ends" if token.kind == "end" else f"found {token.text!r}"
        return located(f"Expected {wanted}, but {found}.", self.source, token.position)

    def finish(self) -> None:
        if self.tokens[self.next].kind != "end":
            raise self.unexpected("an operator such as + (put a name with spaces in `backticks`)")

    def place(self) -> dict[str, Any]:
        return {"source": self.source, "position": self.tokens[self.next].position}

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MOST_NESTING:
            raise located(f"A formula may nest {MOST_NESTING} levels deep at most.", **self.place())

    def expression(self, weakest: int = 1) -> Node:
        place = self.place()
        self.descend()
        node = self.indexed(self.operand())
        while (strength := _BINARY.get(self.sign(), 0)) >= weakest:
            operands, operators = [node], []
            while _BINARY.get(self.sign()) == strength:
                operators.append(self.sign())
                self.next += 1
                operands.append(self.expression(strength + (operators[-1] != "^")))
            node = Chain(tuple(operands), tuple(operators), **place)
        self.depth -= 1
        return node

    def indexed(self, node: Node) -> Node:
        """The operand with each `$`, `[` and `[[` that follows it."""
        depth = self.depth
        while self.sign() in ("$", "["):
            self.descend()
            if self.accept("$"):
                kind, key, _ = self.tokens[self.next]
                if kind not in ("name", "backticked", "text"):
                    raise self.unexpected("a name after '$'")
                self.next += 1
                node = Index("$", (node, Literal(key)), **node.place)
                continue
            self.next += 1
            opening = "[[" if self.accept("[") else "["
            indices: list[Node] = []
            while not indices or self.accept(","):
                indices.append(Blank() if self.sign() in (",", "]") else self.expression())
            if not all(self.accept("]") for _ in opening):
                raise self.unexpected("']'")
            node = Index(opening, (node, *indices), **node.place)
        self.depth = depth
        return node

    def operand(self) -> Node:
        place, sign = self.place(), self.sign()
        kind, text, _ = self.tokens[self.next]
        if kind == "end" or (sign and sign not in (*_UNARY, "(", "[")):
            raise self.unexpected("a name, a number or a bracket")
        self.next += 1
        if sign in _UNARY:
            return Unary(sign, self.expression(_UNARY[sign]), **place)
        if sign == "(":
            inner = self.expression()
            if not self.accept(")"):
                raise self.unexpected("')'")
            return Unary("(", inner, **place)
        if sign == "[":
            return self.call("c", "]", place)
        if kind in ("number", "text"):
            return Literal(_number(text) if kind == "number" else text, **place)
        if kind == "name":
            if self.accept("("):
                return self.call(text, ")", place)
            if text in RESERVED:
                return Literal(RESERVED[text], **place)
            if text == ".":
                return Dot(**place)
        return Name(text, **place)

    def call(self, function: str, closing: str, place: dict[str, Any]) -> Call:
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        while not self.accept(closing):
            kind, key, position = self.tokens[self.next]
            if kind in ("name", "backticked") and self.sign(1) == "=":
                if key in keywords:
                    raise located(f"The argument {key!r} is given twice.", self.source, position)
                self.next += 2
                keywords[key] = self.expression()
            else:
                arguments.append(self.expression())
            if not self.accept(",") and self.sign() != closing:
                raise self.unexpected(f"',' or {closing!r}")
        return Call(function, tuple(arguments), keywords, **place)


def _remembered(parse: Callable[[str], _Parsed]) -> Callable[[str], _Parsed]:
    """A loop over groups gives the same text again and again, and trees are never changed."""
    cached = lru_cache(maxsize=32)(parse)

    @wraps(parse)
    def checked(source: str) -> _Parsed:
        if not isinstance(source, str):
            raise FormulaError(
                f'A formula is text such as "y ~ s(x)", not {type(source).__name__}.'
            )
        return cached(source)

    return checked


@_remembered
def parse_expression(source: str) -> Node:
    parser = _Parser(source)
    node = parser.expression()
    parser.finish()
    return node


@_remembered
def parse_sides(source: str) -> tuple[Node | None, Node]:
    """The two sides of `~`. The left may be empty."""
    if len(source) > MOST_CHARACTERS:
        raise FormulaError(f"A formula may have {MOST_CHARACTERS:,} characters at most.")
    parser = _Parser(source)
    left = None if parser.sign() == "~" else parser.expression()
    if not parser.accept("~"):
        raise parser.unexpected("'~' after the response, as in y ~ s(x)")
    right = parser.expression()
    parser.finish()
    return left, right
