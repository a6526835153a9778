"""One term's contribution to its linear predictor, over a grid or at given points."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lissom.bases.elementary import Identity
from lissom.data.table import Table, make_table
from lissom.design.blocks import Columns
from lissom.errors import DataError
from lissom.records import Array
from lissom.results.intervals import critical_value
from lissom.terms.model import Part
from lissom.terms.variables import read_variables

if TYPE_CHECKING:
    from lissom.additive.fit import AdditiveFit

_POINTS_BY_DIMENSION = (100, 40, 12, 6)
_MOST_GRID_POINTS = 5_000_000


@dataclass(frozen=True, eq=False)
class Effect:
    """`columns` holds the points by variable key; on a grid, the last key changes fastest."""

    part: Part
    columns: Columns
    fit: Array
    se: Array
    critical: float

    @property
    def band(self) -> tuple[Array, Array]:
        return self.fit - self.critical * self.se, self.fit + self.critical * self.se


def held_variables(part: Part) -> dict[str, int | float]:
    """A smooth's `by` at this part's level, and its numeric multipliers at 1."""
    term = part.placed.term
    held: dict[str, int | float] = {}
    for margin in term.groups:
        if isinstance(margin.basis, Identity):
            held[margin.variables[0]] = 1.0
        elif term.separate:
            skipped = getattr(margin.basis, "drop_first", False)
            held[margin.variables[0]] = part.within.start // term.width + skipped
    own = {key for margin in term.margins for key in margin.variables}
    return {key: value for key, value in held.items() if key not in own}


def varying_variables(part: Part) -> list[str]:
    """The keys of a term's variables, in the order of its label."""
    term, held = part.placed.term, held_variables(part)
    margins = term.margins[::-1] if term.kind == "parametric" else term.margins + term.groups[::-1]
    return list(dict.fromkeys(k for margin in margins for k in margin.variables if k not in held))


def is_numeric(fit: "AdditiveFit", key: str) -> bool:
    return fit.model.variables[key].kind in ("number", "time")


def axis_values(fit: "AdditiveFit", key: str, n: int) -> Array:
    variable = fit.model.variables[key]
    if variable.levels:
        return np.arange(len(variable.levels), dtype=np.int32)
    low, _, high = fit.extents[key]
    return np.array([0.0, 1.0]) if variable.kind == "boolean" else np.linspace(low, high, n)


def crossed(axes: dict[str, Array]) -> dict[str, Array]:
    if np.prod([len(values) for values in axes.values()], dtype=float) > _MOST_GRID_POINTS:
        raise DataError(f"A grid may have {_MOST_GRID_POINTS:,} points. Give a smaller n=, or at=.")
    grids = np.meshgrid(*axes.values(), indexing="ij")
    return {key: grid.ravel() for key, grid in zip(axes, grids, strict=True)}


def effect_points(fit: "AdditiveFit", part: Part, at: Any, n: int | None) -> Columns:
    """The caller's points, or a grid over the range of the data."""
    keys = varying_variables(part)
    if at is not None:
        table, variables = Table(at), [fit.model.variables[key] for key in keys]
        if not table.named and len(table.names) == len(variables):
            pairs = zip(variables, table.names, strict=True)
            return {v.key: v.values(table.column(name)) for v, name in pairs}
        columns, kept = read_variables(variables, table)
        if kept is not None:
            raise DataError("The points in at= have missing values. Leave those rows out.")
        return columns
    if n is not None and (not isinstance(n, int | np.integer) or n < 2):
        raise DataError(f"n={n!r} must be a whole number of points, at least 2.")
    dimension = sum(is_numeric(fit, key) for key in keys)
    n = n or _POINTS_BY_DIMENSION[min(max(dimension, 1), 4) - 1]
    return crossed({key: axis_values(fit, key, n) for key in keys})


def part_columns(fit: "AdditiveFit", part: Part, points: Columns) -> tuple[Columns, int]:
    """Points of one term as rows of the whole model, and their number."""
    n_rows = len(next(iter(points.values()))) if points else 1
    held = {key: np.full(n_rows, value) for key, value in held_variables(part).items()}
    return fit.model.filled({**points, **held}, n_rows), n_rows


def effect_at(fit: "AdditiveFit", part: Part, points: Columns, level: float = 0.95) -> Effect:
    k = part.placed.predictor
    eta, variance = fit.posterior.only([part]).moments(*part_columns(fit, part, points))
    return Effect(
        part, points, eta[k], np.sqrt(variance[k, k]), critical_value(level, fit.scale_df)
    )


def effect_table(fit: "AdditiveFit", effect: Effect) -> Any:
    results = dict(
        zip(("fit", "se", "lower", "upper"), (effect.fit, effect.se, *effect.band), strict=True)
    )
    places = {}
    for key, values in effect.columns.items():
        variable = fit.model.variables[key]
        places[variable.label + "_" * (variable.label in results)] = variable.for_display(values)
    return make_table(places | results, fit.library)
