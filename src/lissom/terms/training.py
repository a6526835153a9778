"""What terms learn from: the complete rows, their distinct values, and a small sample of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lissom.bases.cubic import telling_ranks
from lissom.bases.stand_ins import typical_value
from lissom.data.columns import Column
from lissom.data.ordered import firsts
from lissom.data.table import Table, complete_rows
from lissom.design.summation import cells, width_of
from lissom.errors import DataError
from lissom.formula.expressions import column_names
from lissom.formula.learning import fixed
from lissom.formula.syntax import Node, label_of
from lissom.parallel import map_threads
from lissom.records import Array
from lissom.terms.variables import Variable, column_of

SAMPLE_ROWS = 4_096


@dataclass(frozen=True, eq=False)
class TypicalRows:
    """Rows that stand for all: all of them if they are few, and otherwise the extremes too."""

    columns: Mapping[str, Array]
    weights: Array

    def __len__(self) -> int:
        return len(self.weights)


@dataclass(frozen=True, eq=False)
class Spread:
    """How one variable's values lie, in a form that does not depend on the order of the rows."""

    distinct: Array
    sample: Array
    sample_weights: Array
    mean: float
    ordered: Array  # all the values that were seen
    ranks: Array | None = None  # of `distinct` among all distinct values, if it lacks some

    @property
    def counts(self) -> Array:
        """How often each distinct value was seen."""
        return _counts(self.ordered, self.distinct)


def _counts(ordered: Array, distinct: Array) -> Array:
    if len(distinct) == len(ordered):
        return np.ones(len(ordered))
    return (ordered.searchsorted(distinct, "right") - ordered.searchsorted(distinct)).astype(float)


def _spread(values: Array, weights: Array) -> Spread:
    values = values.ravel()
    first = firsts(ordered := np.sort(values))
    distinct = ordered if first.all() else ordered[first]
    if len(values) <= SAMPLE_ROWS and weights.min() < weights.max():
        weights = weights.repeat(len(values) // len(weights))
        return Spread(distinct, values, weights, float(weights @ values / weights.sum()), ordered)
    mean = float(ordered.sum()) / len(ordered)
    if len(distinct) <= SAMPLE_ROWS:
        return Spread(distinct, distinct, _counts(ordered, distinct), mean, ordered)
    ranks, counts = telling_ranks(len(values), 512)
    return Spread(distinct, ordered[ranks], counts, mean, ordered)


@dataclass(frozen=True, eq=False)
class Training:
    """Complete rows with positive weights, by variable key. `table` serves for constants."""

    variables: Mapping[str, Variable]
    columns: Mapping[str, Array]
    weights: Array
    table: Table
    _spreads: dict[str, Spread] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.weights)

    def numbers(self, key: str) -> Array:
        variable = self.variables[key]
        if variable.kind == "factor":
            return Column(variable.label, self.columns[key], "factor", variable.levels).numbers()
        return self.columns[key]

    def sort_ahead(self, keys: Collection[str]) -> None:
        """Find several spreads side by side."""
        wanted = [key for key in keys if self.variables[key].kind != "factor"]
        if len(self) > 50_000:
            map_threads(self.spread, wanted)

    def spread(self, key: str) -> Spread:
        if key not in self._spreads:
            self._spreads[key] = _spread(self.numbers(key), self.weights)
        return self._spreads[key]

    def by_cell(self, keys: Sequence[str]) -> "Training":
        """With a row for each cell of the matrices among these variables, if there are any."""
        if not (width := width_of(self.columns, keys)):
            return self
        spreads = {key: self.spread(key) for key in keys if self.variables[key].kind != "factor"}
        columns, weights = cells(self.columns, keys), self.weights.repeat(width)
        return replace(self, columns=columns, weights=weights, _spreads=spreads)

    def with_distinct(self, distinct: Mapping[str, tuple[Array, Array | None]]) -> "Training":
        """As a sample of larger data, in which variables take these values, at these ranks."""
        spreads = {
            key: replace(self.spread(key), distinct=values, ranks=ranks)
            for key, (values, ranks) in distinct.items()
        }
        return replace(self, _spreads=spreads)

    def extent(self, key: str) -> tuple[float, float, float]:
        """The lowest, a typical and the highest value of a numeric variable."""
        values = self.columns[key]
        if key in self._spreads:
            ends, few = self._spreads[key].distinct[[0, -1]], self._spreads[key].ordered
        else:
            ends = values
            few = np.sort(values if len(self) <= SAMPLE_ROWS else values[self._strided], axis=None)
        return float(ends.min()), typical_value(few), float(ends.max())

    @cached_property
    def _strided(self) -> Array:
        return np.arange(SAMPLE_ROWS) * len(self) // SAMPLE_ROWS

    def sample(self, keys: Sequence[str]) -> TypicalRows:
        numeric = [key for key in keys if self.variables[key].kind != "factor"]
        if len(keys) == len(numeric) == 1 and not width_of(self.columns, keys):
            spread = self.spread(keys[0])
            return TypicalRows({keys[0]: spread.sample}, spread.sample_weights)
        if len(self) <= SAMPLE_ROWS:
            return TypicalRows(self.columns, self.weights)
        each = [self.columns[key] for key in numeric]
        ends = [end(own) // own[0].size for own in each for end in (np.argmin, np.argmax)]
        rows = np.append(self._strided, ends).astype(int)
        weights = self.weights[rows]
        weights[SAMPLE_ROWS:] *= SAMPLE_ROWS / len(self)
        return TypicalRows({key: self.columns[key][rows] for key in keys}, weights)


def evaluate_for_fit(
    nodes: Sequence[Node], table: Table, weights: Column | None
) -> tuple[dict[str, Node], dict[str, Column], Table]:
    """Each expression with what it learns written in, its values, and the table it learnt from.

    What is learnt, such as a mean or the breaks of `cut`, comes from the complete rows only.
    """
    given = {node.text: node for node in nodes}

    def learn(learnt_from: Table) -> tuple[dict[str, Node], dict[str, Column]]:
        learnt = {key: fixed(node, table, learnt_from) for key, node in given.items()}
        return learnt, evaluate_learnt(nodes, learnt, table)

    for node in nodes:
        for name in column_names(node):
            if name in table.names or name not in ("pi", "T", "F"):
                table.column(name)
    if not len(table):
        raise DataError("The data have no rows.")
    learnt, columns = learn(table)
    if all(learnt[key] is node for key, node in given.items()):
        return learnt, columns, table
    usable = complete_rows([*columns.values(), *([weights] if weights else [])])
    if weights is not None and not weights.numbers().all():
        usable = (weights.values > 0) & (True if usable is None else usable)
    if usable is None or not usable.any():
        return learnt, columns, table
    learnt_from = table_rows(table, nodes, usable)
    return *learn(learnt_from), learnt_from


def evaluate_learnt(
    nodes: Sequence[Node], learnt: Mapping[str, Node], table: Table
) -> dict[str, Column]:
    """The values of what the expressions have become, under their names in the formula."""
    labels = {node.text: label_of(node) for node in nodes}
    return {key: column_of(learnt[key], table).named(label) for key, label in labels.items()}


def table_rows(table: Table, nodes: Sequence[Node], rows: Array) -> Table:
    """Some rows of the columns that the expressions read."""
    names = {name for node in nodes for name in column_names(node)} & set(table.names)
    return Table({name: table.column(name).take(rows) for name in names})
