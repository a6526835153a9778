"""The columns of data that are read in parts, before any row is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lissom.additive.large.inputs import partitions_of
from lissom.data.table import Table
from lissom.errors import DataError, FormulaError, suggestion
from lissom.formula.expressions import NAMED_CONSTANTS, column_names
from lissom.terms.specification import Specification, specify

if TYPE_CHECKING:
    from lissom.additive.large.partitions import Partitions


class Header(Mapping[str, Any]):
    """For a setting such as `knots=quantile(x, 0.5)`, a column is read whole if it is small."""

    def __init__(self, partitions: "Partitions") -> None:
        self._partitions = partitions

    def __iter__(self) -> Iterator[str]:
        return iter(self._partitions.names)

    def __len__(self) -> int:
        return len(self._partitions.names)

    def __getitem__(self, name: str) -> Any:
        if (held := self._partitions.held([name])) is None:
            raise DataError(
                f"A setting in the formula needs all of {name!r} at once, and these data are read "
                "in parts. Work out the setting beforehand, and write its value in the formula."
            )
        return held[name]


def columns_among(partitions: "Partitions", wanted: Iterable[object]) -> list[str]:
    """The columns to read. What is a constant, or is not text, is passed over."""
    names = list(dict.fromkeys(name for name in wanted if isinstance(name, str)))
    names = [name for name in names if name in partitions.names or name not in NAMED_CONSTANTS]
    for name in names if partitions.has_exact_names else ():
        if name not in partitions.names:
            raise DataError(
                f"The data have no column {name!r}. {suggestion(name, partitions.names)}"
            )
    return names or list(partitions.names[:1])


def specify_for(
    formula: str | Sequence[str], data: Any, weights: object, *others: object
) -> tuple[Specification, Table, "Partitions | None"]:
    """The model, and a table that holds its columns or, if there are partitions, only names them.

    `weights` and `others` may be the names of further columns.
    """
    if isinstance(data, str) and not isinstance(formula, str | list | tuple):
        raise FormulaError('The formula comes first and the data second: ("y ~ s(x)", data).')
    partitions = partitions_of(data)
    table = Table(data if partitions is None else Header(partitions))
    specification = specify(formula, table, weights)
    if partitions is None:
        return specification, table, None
    factors = (node for f in specification.formulas for term in f.parametric for node in term)
    in_settings = {name for node in factors for name in column_names(node)} & set(table.names)
    wanted = [*specification.column_names, *sorted(in_settings), weights, *others]
    held = partitions.held(columns_among(partitions, wanted))
    return (
        (specification, table, partitions) if held is None else (specification, Table(held), None)
    )
