"""The variables of a model: how each is computed from a table, at the fit and ever after."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Annotated, get_args

import numpy as np

from lissom.data.column_types import (
    ColumnType,
    in_precision_of,
    matched,
    reads_back,
    tidied,
    without_type,
)
from lissom.data.columns import Column, Kind
from lissom.data.table import Table, complete_rows
from lissom.data.times import from_clock, to_datetimes
from lissom.errors import DataError, suggestion
from lissom.formula.expressions import column_names, evaluate
from lissom.formula.parser import parse_expression
from lissom.formula.syntax import Call, Name, Node, label_of
from lissom.records import Array, Count, record, require

BOOLEAN_LEVELS = ("FALSE", "TRUE")
_LABELLING = ("factor", "as.factor", "ordered", "as.ordered", "interaction", "addNA")


@record("Variable")
class Variable:
    """`key` is its text in the formula; `expression` also holds what it learnt from the data.

    `sources` has the type of each column that it reads, unless it comes from a format 1 file.
    `zone` is that of its own times. A matrix has a `width`; if smooths sum over it, its `kind` is
    that of its cells, and new data may give single cells.
    """

    key: str
    label: str
    expression: str
    kind: Annotated[str, get_args(Kind)]
    levels: tuple[str, ...] = ()
    sources: dict[str, ColumnType] = field(default_factory=dict)
    zone: str = ""
    unbounded: bool = False  # whether it may be infinite, as the end of a censored response
    width: Count = 0

    @classmethod
    def of(
        cls, key: str, node: Node, column: Column, levels: tuple[str, ...], table: Table
    ) -> "Variable":
        """The expression `node`, whose values in the table of the fit are `column`."""
        sources = {}
        for name in (name for name in column_names(node) if name in table.names):
            source = table.column(name)
            are_own = isinstance(node, Name) and source.kind == "factor"  # so kept in `levels`
            matter = source.kind == "factor" or column.kind == "factor"
            sources[name] = ColumnType.of(source, with_labels=matter and not are_own)
        width = column.values.shape[1] if column.values.ndim > 1 else 0
        others = column.zone, column.unbounded, width
        return cls(key, column.name, node.text, column.kind, levels, sources, *others)

    def _validate(self) -> None:
        require(len(set(self.levels)) == len(self.levels), "a level is repeated")
        column_names(self.node)  # refuses an expression that cannot be read

    @cached_property
    def node(self) -> Node:
        is_column = self.expression in self.sources
        return Name(self.expression) if is_column else parse_expression(self.expression)

    @cached_property
    def columns(self) -> list[str]:
        """The columns of the data that it reads."""
        return column_names(self.node)

    def read(self, table: Table) -> Column:
        """Its value in every row of new data, whose columns are first read as the fit's."""
        for name in self.sources or [name for name in self.columns if name in table.names]:
            given = table.column(name)
            if (typed := self._as_at_the_fit(name, given)) is not given:
                table = table.replacing({name: typed})
        found = column_of(for_labels(self.node, table), table).named(label_of(self.node))
        if self.kind != "matrix" and not self.width:
            found.require_vector()
        return replace(found, unbounded=True) if self.unbounded else found

    def _as_at_the_fit(self, name: str, column: Column) -> Column:
        if (source := self.sources.get(name)) is None:
            return without_type(column, self.kind)
        if source.kind == "matrix" != self.kind and column.values.ndim == 1:
            source = ColumnType("number")
        is_label = self.kind == "factor" and self.is_label(name)
        were_exact = source.form == "integer" or source.kind == "factor"
        if is_label and (were_exact or column.form == "float32" != source.form):
            column.require_exact()
        typed = source.read(column, self.levels if isinstance(self.node, Name) else ())
        if is_label and typed.kind == "number" and "float32" in {source.form} ^ {column.form}:
            return in_precision_of(source, typed, self.levels)
        if source.ordered and not is_label:
            _refuse_new_level(name, typed, typed.codes_in(source.levels), source.levels)
        return typed

    def is_label(self, name: str) -> bool:
        """Whether the column's values become levels as they are, and not by way of numbers."""
        calls = (node for node in self.node.walk() if isinstance(node, Call))
        labelled = [node for call in calls if call.function in _LABELLING for node in call.children]
        return any(isinstance(node, Name) and node.name == name for node in [self.node, *labelled])

    def values(self, column: Column, any_level: bool = False) -> Array:
        """Complete rows as the model takes them: numbers, or codes into the fit's levels."""
        if self.kind != "factor":
            column.require_kind("matrix" if self.width and column.kind == "matrix" else self.kind)
            if self.kind == "boolean" != column.kind and not np.isin(column.values, (0, 1)).all():
                raise DataError(f"{self.label!r} held booleans when the model was fitted.")
            if self.zone and not column.zone:
                return from_clock(column.values, self.zone, self.label)
            return column.values
        factor = column.as_factor()
        codes = factor.codes_in(self.levels)
        if self.sources and codes.max(initial=0) == len(self.levels):
            used = factor.used_levels()  # a text file may have tidied them, now or at the fit
            labels = matched(self.label, used, self.levels, tidied)
            codes = replace(factor, values=factor.codes_in(used), levels=labels).codes_in(
                self.levels
            )
        if not any_level:
            _refuse_new_level(self.label, factor, codes, self.levels)
        return codes

    def for_display(self, values: Array) -> Array:
        """The reverse of `values`."""
        if self.kind == "factor":
            return np.array(self.levels, dtype=object)[values.astype(int)]
        if self.kind == "matrix" and values.dtype.kind == "i":  # see `MatrixColumns`
            return values + 1
        if self.kind == "boolean":
            return values != 0
        return to_datetimes(values, self.zone) if self.kind == "time" else values


def _refuse_new_level(label: str, factor: Column, codes: Array, levels: tuple[str, ...]) -> None:
    if codes.max(initial=0) == len(levels):
        level = factor.levels[factor.values.flat[codes.argmax()]]
        raise DataError(
            f"{label!r} has the level {level!r}, which the model was not fitted on. "
            f"{suggestion(level, levels)}"
        )


def for_labels(node: Node, table: Table) -> Node:
    """`factor(g)` as `g`, if that is a factor: to drop unused levels is slow, if they are many."""
    match node:
        case Call(function="factor", children=(Name() as inner,), arguments=(_,)):
            is_factor = inner.name in table.names and table.column(inner.name).kind == "factor"
            return inner if is_factor else node
    return node


def column_of(node: Node, table: Table) -> Column:
    """An expression's value in every row."""
    column = evaluate(node, table)
    if len(column) == 1 and not column_names(node):
        return column.take(np.zeros(len(table), dtype=int))
    return table.aligned(column)


def text_columns(variables: Iterable[Variable]) -> dict[str, Sequence[str]]:
    """The columns that a file must give as text, each with labels that it is known to have."""
    found: dict[str, list[str]] = {}
    for variable in variables:
        for name in variable.columns:
            if (source := variable.sources.get(name)) is not None:
                is_text = source.holds_words
            else:
                is_bare = variable.key.removeprefix("factor(").removesuffix(")").strip("`") == name
                is_text = is_bare and not all(map(reads_back, variable.levels))
            if is_text:
                own = variable.levels if variable.is_label(name) else ()
                found.setdefault(name, []).extend(own)
    return dict(found)


def read_variables(
    variables: Collection[Variable], table: Table, any_level: Collection[str] = ()
) -> tuple[dict[str, Array], Array | None]:
    """The complete rows of new data by key, and which rows those are (None for all)."""
    table.refuse_row(name for variable in variables for name in variable.columns)
    found = [(variable, variable.read(table)) for variable in variables]
    kept = complete_rows([column for _, column in found])
    return {
        variable.key: variable.values(
            column if kept is None else column.take(kept), variable.key in any_level
        )
        for variable, column in found
    }, kept
