"""Which rows of a table count in a fit: those that are complete and have weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lissom.data.columns import Column
from lissom.data.table import Table, checked_weights, complete_rows, missing_counts
from lissom.formula.expressions import column_names
from lissom.formula.syntax import Name, Node
from lissom.formula.values import filled
from lissom.records import Array
from lissom.terms.response import LeftSide
from lissom.terms.training import evaluate_learnt
from lissom.terms.variables import for_labels

NO_WEIGHT = "All weights, or numbers of trials, are zero. Give some rows a weight."


def within(outer: Array | None, inner: Array | None) -> Array | None:
    """A mask on all rows, from a mask on the rows that `outer` keeps. None keeps all."""
    if outer is None or inner is None:
        return inner if outer is None else outer
    combined = outer.copy()
    combined[outer] = inner
    return combined


@dataclass(frozen=True, eq=False)
class Filtered:
    """`columns` and `weights` hold the complete rows, which the mask `complete` marks in the table.

    The mask `active` marks those of them that have weight. None stands for all rows. `gaps` counts
    the missing values by column.
    """

    columns: dict[str, Column]
    weights: Array | None
    complete: Array | None
    active: Array | None
    gaps: dict[str, int]

    @property
    def n_dropped(self) -> int:
        return 0 if self.complete is None else int(np.count_nonzero(~self.complete))

    @property
    def positions(self) -> Array | None:
        """The places in the table of the rows that count, or None if all do."""
        counted = within(self.complete, self.active)
        return None if counted is None else np.flatnonzero(counted)

    def counted(self) -> dict[str, Column]:
        """The columns at the rows that count."""
        if self.active is None:
            return self.columns
        return {key: column.take(self.active) for key, column in self.columns.items()}


def filter_rows(
    columns: Mapping[str, Column], weights: Column | None, left: LeftSide | None = None
) -> Filtered:
    """With `left`, the family says which rows have weight, such as those with some trials."""
    columns = columns if left is None else left.opened(columns)
    checked = [*columns.values(), *([] if weights is None else [weights])]
    complete, gaps = complete_rows(checked), {}
    if complete is not None:
        gaps = missing_counts(checked)
        columns = {key: column.take(complete) for key, column in columns.items()}
        weights = None if weights is None else weights.take(complete)
    prior = None if weights is None else checked_weights(weights)
    counted = prior if left is None else left.weights(columns, prior)
    active = None if counted is None else counted > 0
    active = None if active is None or active.all() else active
    return Filtered(dict(columns), prior, complete, active, gaps)


@dataclass(frozen=True, eq=False)
class RowFilter:
    """`filter_rows` for each part of large data, on expressions with their statistics `learnt`."""

    nodes: Sequence[Node]
    learnt: Mapping[str, Node]
    weights: str | None = None
    left: LeftSide | None = None
    fills: Mapping[str, float | str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The columns that it reads."""
        names = [name for node in self.learnt.values() for name in column_names(node)]
        return list(dict.fromkeys(names if self.weights is None else [*names, self.weights]))

    def plus(self, *nodes: Node) -> "RowFilter":
        """With more expressions, which have nothing left to learn."""
        learnt = {**{node.text: node for node in nodes}, **self.learnt}
        return replace(self, nodes=[*self.nodes, *nodes], learnt=learnt)

    def __call__(self, table: Table) -> Filtered:
        learnt = {key: for_labels(node, table) for key, node in self.learnt.items()}
        columns, weights = evaluate_learnt(self.nodes, learnt, table), None
        columns |= {key: filled(columns[key], fill) for key, fill in self.fills.items()}
        if self.weights is not None:
            columns[Name(self.weights).text] = weights = table.column(self.weights)
        return filter_rows(columns, weights, self.left)
