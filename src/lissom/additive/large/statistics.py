"""What a formula learns from whole columns, such as `mean(x)`, found by a pass for each."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import NamedTuple

from lissom.additive.frame.row_filter import RowFilter
from lissom.additive.large.partitions import Partitions, Piece
from lissom.additive.large.sample import Wanted
from lissom.additive.large.sketch import sketch_of
from lissom.data.table import Table
from lissom.errors import DataError
from lissom.formula.expressions import NAMED_CONSTANTS, as_node, column_names
from lissom.formula.learning import (
    FIXERS,
    OF_LEVELS,
    fixed,
    learns,
    looks_among_rows,
    scale_with,
    with_breaks,
)
from lissom.formula.statistics import STATISTICS
from lissom.formula.syntax import Call, Chain, Name, Node, with_children
from lissom.terms.specification import Specification

_FROM_MOMENTS = ("mean", "sum", "sd", "var", "scale")
# These need only the levels or the range, which a sketch has.
_FROM_LANDMARKS = ("min", "max", "range", "cut", *OF_LEVELS)


class _Moments(NamedTuple):
    n: int = 0
    mean: float = 0.0
    squares: float = 0.0  # about the mean

    def joined(self, other: "_Moments") -> "_Moments":
        """Chan, Golub and LeVeque (1979)."""
        n, gap = self.n + other.n, other.mean - self.mean
        share = other.n / max(n, 1)
        squares = self.squares + other.squares + gap**2 * self.n * share
        return _Moments(n, self.mean + gap * share, squares)


def _joined(parts: Iterable[_Moments]) -> _Moments:
    return reduce(_Moments.joined, parts, _Moments())


def _moments(row_filter: RowFilter, key: str, pieces: Iterable[Piece]) -> _Moments:
    each = (
        piece.read(lambda table: row_filter(table).counted()[key].flattened().numbers())
        for piece in pieces
    )
    return _joined(_Moments(len(x), x.mean(), len(x) * x.var()) for x in each if len(x))


def _from_moments(call: Call, moments: _Moments) -> Node:
    n, mean, squares = moments
    if call.function != "scale":
        variance = squares / (n - 1) if n > 1 else math.nan
        values = {"mean": mean, "sum": n * mean, "var": variance, "sd": math.sqrt(variance)}
        return as_node(values[call.function])
    return scale_with(call, Table({}), *moments)


@dataclass(frozen=True, eq=False)
class _Learner:
    """Learns from the rows that pass `row_filter`."""

    partitions: Partitions
    row_filter: RowFilter
    known: dict[str, Node] = field(default_factory=dict)

    def fixed(self, node: Node) -> Node:
        """As `expressions.fixed` on the whole data."""
        if not set(column_names(node)) - (set(NAMED_CONSTANTS) - set(self.partitions.names)):
            return fixed(node, Table({}))
        if isinstance(node, Name):
            return Name(node.name)
        node = with_children(node, [self.fixed(child) for child in node.children])
        if isinstance(node, Chain) and looks_among_rows(node):
            raise _refusal(node)
        if not isinstance(node, Call) or not learns(node):
            return node
        if node.text not in self.known:
            self.known[node.text] = self._learnt(node)
        return self.known[node.text]

    def _learnt(self, call: Call) -> Node:
        if call.function not in _FROM_MOMENTS + _FROM_LANDMARKS or _has_settings(call):
            raise _refusal(call)
        x = call.keywords.get("x") or call.children[0]
        if call.function in _FROM_MOMENTS:
            row_filter = self.row_filter.plus(x)
            moments = self.partitions.fold(
                row_filter.names, partial(_moments, row_filter, x.text), _joined
            )
            _require_values(moments.n, x)
            return _from_moments(call, moments)
        learner = (
            replace(self, row_filter=RowFilter((), {})) if call.function in OF_LEVELS else self
        )
        table = learner._landmarks(x, as_levels=call.function in ("factor", "ordered", "relevel"))
        if call.function == "cut":  # it also asks which bins have rows
            table = self._landmarks(x, with_breaks(call, table)[0])
        return FIXERS[call.function](call, table)

    def _landmarks(self, x: Node, *others: Node, as_levels: bool = False) -> Table:
        """Rows that have all the levels and extremes of the expressions."""
        row_filter = self.row_filter.plus(x, *others)
        sketch = sketch_of(
            self.partitions, row_filter, Wanted(as_levels=[x.text] if as_levels else [])
        )
        _require_values(sketch.n_active, x)
        return Table(sketch.rows.columns)


def _has_settings(call: Call) -> bool:
    """Whether a statistic has other arguments than its column and `na.rm=TRUE`."""
    skips = "na.rm" in call.keywords and call.keywords["na.rm"].text in ("TRUE", "T", "True")
    return call.function in STATISTICS and len(call.children) - skips != 1


def _require_values(count: int, x: Node) -> None:
    if not count:
        raise DataError(f"{x.text!r} has only missing values.")


def require_exact_settings(specification: Specification) -> None:
    """A basis finds its settings from the sample, of whose statistics only extremes are exact."""
    keys = {node.text for node in specification.covariates}
    for call in (each for setting in specification.basis_settings for each in setting.walk()):
        if isinstance(call, Call) and call.function in STATISTICS:
            extreme = call.function in _FROM_LANDMARKS and call.children[0].text in keys
            if column_names(call) and (not extreme or _has_settings(call)):
                raise _refusal(call)


def _refusal(call: Node) -> DataError:
    return DataError(
        f"{call.text} needs a whole column at once, and these data are read in parts. "
        "Work out its value beforehand, and write that in the formula."
    )


def learn(
    nodes: Sequence[Node], partitions: Partitions, row_filter: RowFilter | None = None
) -> tuple[dict[str, Node], bool]:
    """Each expression with its statistics written in, and whether there were any."""
    learner = _Learner(partitions, row_filter or RowFilter((), {}))
    return {node.text: learner.fixed(node) for node in nodes}, bool(learner.known)
