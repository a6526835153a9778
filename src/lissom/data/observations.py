"""The `x, y, weights` of a smoother as checked arrays, and new `x` read the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, get_args

import numpy as np

from lissom.data.column_types import ColumnType, without_type
from lissom.data.columns import Column, Kind
from lissom.data.table import LIBRARIES, Table, checked_weights, complete_rows, rows_to_fit
from lissom.data.times import to_datetimes
from lissom.errors import DataError, listing
from lissom.records import Array, Shape, record, require


@record("Covariates")
class Covariates:
    """What a fit remembers of the columns of `x`. A format 1 file has no `types`."""

    names: Annotated[tuple[str, ...], Shape("d")]
    kinds: Annotated[tuple[Annotated[str, get_args(Kind)], ...], Shape("d")]
    named: bool
    library: Annotated[str, LIBRARIES]
    types: tuple[ColumnType, ...] = ()

    def _validate(self) -> None:
        require(self.names, "it has no columns")
        require(len(self.types) in (0, len(self.names)), "it needs a type for each column")

    @property
    def dimension(self) -> int:
        return len(self.names)

    def only(self, positions: Sequence[int]) -> "Covariates":
        return replace(
            self,
            names=tuple(self.names[j] for j in positions),
            kinds=tuple(self.kinds[j] for j in positions),
            types=tuple(self.types[j] for j in positions if self.types),
        )

    def columns(self, table: Table) -> list[Column]:
        """The matching columns of new data, read as the fit's."""
        found = enumerate(self._matching(table))
        return [self.as_at_the_fit(position, column, table.named) for position, column in found]

    def as_at_the_fit(self, position: int, column: Column, named: bool = False) -> Column:
        """Bare numbers, which are not `named` in a table, may stand for durations in days."""
        if not self.types:
            return without_type(column, self.kinds[position])
        if not named and column.kind == "number" and self.types[position].form == "duration":
            return column
        if self.kinds[position] == "boolean" and column.kind == "number":
            return column  # a smoother may be asked between false and true
        return self.types[position].read(column)

    def _matching(self, table: Table) -> list[Column]:
        """By name where both have names, else by position."""
        table.refuse_row(self.names)
        if (table.named and self.named) or set(self.names) <= set(table.names):
            return [table.column(name) for name in self.names]
        columns = [table.column(name) for name in table.names]
        if len(columns) != len(self.names):
            raise DataError(
                f"The fit has {len(self.names)} covariate(s), {listing(self.names)}, but the new "
                f"data have {len(columns)} column(s). Give one row per point."
            )
        return columns

    def read(self, new: Any) -> "Points":
        """Numeric new data."""
        table = Table(new)
        columns = self.columns(table)
        for column, kind in zip(columns, self.kinds, strict=True):
            if not column.kind == kind == "number":
                column.require_kind(kind)
        kept = complete_rows(columns)
        return Points(_matrix(columns, kept), kept, table)

    def for_display(self, position: int, values: Array) -> Array:
        """Values of one covariate as the caller gave them: dates for dates."""
        if self.kinds[position] != "time":
            return values
        return to_datetimes(values, self.types[position].zone if self.types else "")


@dataclass(frozen=True, eq=False)
class Points:
    """The complete rows `x` (n, d) of new data; `kept` is None if all were complete."""

    x: Array
    kept: Array | None
    table: Table


@dataclass(frozen=True, eq=False)
class Observations:
    """Complete rows, copied from the input: `x` (n, d), `y` (n,) and `weights` (n,) or None."""

    covariates: Covariates
    x: Array
    y: Column | None
    weights: Array | None
    kept: Array | None

    @property
    def n_dropped(self) -> int:
        return 0 if self.kept is None else len(self.kept) - len(self.x)


def _matrix(columns: list[Column], kept: Array | None) -> Array:
    matrix = np.empty((len(columns[0]) if kept is None else int(kept.sum()), len(columns)))
    for position, column in enumerate(columns):
        matrix[:, position] = column.values if kept is None else column.values[kept]
    return matrix


def split_columns(
    x: Any, y: Any, weights: Any
) -> tuple[Covariates, list[Column], Column | None, Column | None]:
    """Covariates, response and weights. The last two may name columns of `x`."""
    table = Table(x)
    taken = {given for given in (y, weights) if isinstance(given, str)}
    names = tuple(name for name in table.names if name not in taken)
    if not names:
        raise DataError("x has no columns. Give at least one covariate.")
    columns = [table.column(name) for name in names]
    for column in columns:
        column.require_vector()
    kinds = tuple(column.kind for column in columns)
    types = tuple(ColumnType.of(column, column.kind == "factor") for column in columns)
    covariates = Covariates(names, kinds, table.named, table.library, types)
    response = None if y is None else table.column_or_values(y, "y")
    weighting = None if weights is None else table.column_or_values(weights, "weights")
    return covariates, columns, response, weighting


def read_observations(x: Any, y: Any = None, weights: Any = None) -> Observations:
    """Numeric covariates with an optional response of any kind. Drops incomplete rows."""
    covariates, columns, response, weighting = split_columns(x, y, weights)
    for column in columns:
        column.numbers()
    kept = rows_to_fit([*columns, *(c for c in (response, weighting) if c is not None)])

    def own(column: Column) -> Column:
        return replace(column, values=column.values.copy()) if kept is None else column.take(kept)

    row_weights = None if weighting is None else checked_weights(own(weighting))
    if row_weights is not None and not row_weights.any():
        raise DataError("All weights are zero. Give some rows a positive weight.")
    y_column = None if response is None else own(response)
    return Observations(covariates, _matrix(columns, kept), y_column, row_weights, kept)
