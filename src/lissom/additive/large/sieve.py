"""Which rows of a table count, and the values of a model's expressions there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lissom.additive.observed import rows_with_weight
from lissom.data.columns import Column
from lissom.data.table import Table, checked_weights, complete_rows
from lissom.formula.expressions import column_names
from lissom.formula.syntax import Name, Node
from lissom.records import Array
from lissom.terms.training import evaluate_learnt


@dataclass(frozen=True, eq=False)
class Sifted:
    """`columns` hold the rows that count, which are those at `positions` (None: all)."""

    columns: dict[str, Column]
    positions: Array | None
    n_dropped: int
    gaps: dict[str, int]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


@dataclass(frozen=True, eq=False)
class Sieve:
    """`counts` are the keys of a pair of counts, whose rows need some trials."""

    nodes: Sequence[Node]
    learnt: Mapping[str, Node]
    weights: str | None = None
    counts: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """The columns that it reads."""
        names = [name for node in self.learnt.values() for name in column_names(node)]
        return list(dict.fromkeys(names if self.weights is None else [*names, self.weights]))

    def plus(self, *nodes: Node) -> "Sieve":
        """With more expressions, which have nothing left to learn."""
        learnt = {**{node.text: node for node in nodes}, **self.learnt}
        return replace(self, nodes=[*self.nodes, *nodes], learnt=learnt)

    def __call__(self, table: Table) -> Sifted:
        columns = evaluate_learnt(self.nodes, self.learnt, table)
        if self.weights is not None:
            columns[Name(self.weights).text] = table.column(self.weights)
        kept, gaps = complete_rows(list(columns.values())), {}
        positions = None if kept is None else np.flatnonzero(kept)
        if positions is not None:
            gaps = {
                c.name: int(g.sum()) for c in columns.values() if (g := c.missing()) is not None
            }
            columns = {key: column.take(positions) for key, column in columns.items()}
        n_dropped = 0 if positions is None else len(table) - len(positions)
        prior = None if self.weights is None else checked_weights(columns[Name(self.weights).text])
        if (active := rows_with_weight([columns[key] for key in self.counts], prior)) is not None:
            positions = np.flatnonzero(active) if positions is None else positions[active]
            columns = {key: column.take(active) for key, column in columns.items()}
        return Sifted(columns, positions, n_dropped, gaps)
