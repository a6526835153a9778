"""A panel for each term of an additive model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lissom.additive.effects import (
    axis_values,
    crossed,
    effect_at,
    held_variables,
    is_numeric,
    varying_variables,
)
from lissom.design.rows import Rows
from lissom.errors import DataError
from lissom.plotting import panels
from lissom.records import Array
from lissom.results.summary import format_value
from lissom.terms.model import Part

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from lissom.additive.fit import AdditiveFit

_MOST_PANELS = 48
_MOST_LEVELS_NAMED = 25
_MOST_CURVES = 60
# A surface is blank where it is this share of the axes away from all data.
_TOO_FAR = 0.1


class _Panel:
    def __init__(self, fit: "AdditiveFit", part: Part, axes: "Axes", level: float) -> None:
        self.fit, self.part, self.axes, self.level = fit, part, axes, level
        keys = varying_variables(part)
        self.numbers = [key for key in keys if is_numeric(fit, key)]
        self.factors = [key for key in keys if not is_numeric(fit, key)]
        edf = fit.solution.edf[part.gamma].sum()
        parametric = part.placed.term.kind == "parametric"
        self.name = part.label if parametric else f"{part.label}, edf {edf:.3g}"

    def label(self, key: str) -> str:
        return self.fit.model.variables[key].label

    def shown(self, key: str, values: Array) -> Array:
        return self.fit.model.variables[key].for_display(values)

    def cells(self) -> tuple[dict[str, Array], list[str]]:
        """Each combination of the factors' levels, and its name."""
        cells = crossed({key: axis_values(self.fit, key, 2) for key in self.factors})
        names = zip(*(self.shown(key, values) for key, values in cells.items()), strict=True)
        return cells, [":".join(map(str, name)) for name in names]

    def draw(self, rows: Rows | None, residuals: Array | None) -> None:
        term = self.part.placed.term
        if rows is not None and term.separate:
            key = term.groups[0].variables[0]
            own = rows.columns[key] == held_variables(self.part).get(key)
            rows, residuals = rows.take(own), None if residuals is None else residuals[own]
        if not self.numbers:
            self.levels()
        elif len(self.numbers) > 1:
            self.surface(rows)
        elif self.factors:
            self.curves()
        else:
            self.curve(rows, residuals)

    def curve(self, rows: Rows | None, residuals: Array | None) -> None:
        key, part = self.numbers[0], self.part
        x = axis_values(self.fit, key, 300)
        effect = effect_at(self.fit, part, {key: x}, self.level)
        panels.draw_curve(self.axes, self.shown(key, x), effect.fit, effect.band)
        if rows is not None:
            seen = self.shown(key, rows.columns[key])
            panels.draw_rug(self.axes, seen)
            if residuals is not None and (part.placed.term.separate or not part.placed.term.groups):
                own = self.fit.posterior.only([part]).mean(rows.columns, len(rows))
                panels.draw_points(self.axes, seen, own[part.placed.predictor] + residuals)
        panels.label(self.axes, self.label(key), self.name)

    def curves(self) -> None:
        key, (cells, names) = self.numbers[0], self.cells()
        x, few = axis_values(self.fit, key, 100), len(names) <= 8
        chosen = np.unique(np.linspace(0, len(names) - 1, _MOST_CURVES).astype(int))
        points = {name: np.repeat(codes[chosen], len(x)) for name, codes in cells.items()}
        effect = effect_at(
            self.fit, self.part, {key: np.tile(x, len(chosen)), **points}, self.level
        )
        fits, lows, highs = (each.reshape(len(chosen), -1) for each in (effect.fit, *effect.band))
        for j, cell in enumerate(chosen):
            if few:
                band, color = (lows[j], highs[j]), f"C{j}"
                panels.draw_curve(self.axes, self.shown(key, x), fits[j], band, color, names[cell])
            else:
                self.axes.plot(self.shown(key, x), fits[j], color=panels.LINE, alpha=0.4, lw=0.8)
        if few:
            self.axes.legend(frameon=False, fontsize="small")
        title = f"{len(chosen)} of {len(names):,} curves" if len(chosen) < len(names) else ""
        panels.label(self.axes, self.label(key), self.name, title)

    def surface(self, rows: Rows | None) -> None:
        across, up, *others = self.numbers
        x, y = axis_values(self.fit, across, 60), axis_values(self.fit, up, 60)
        held = {key: np.array([self.fit.extents[key][1]]) for key in others}
        held |= {key: axis_values(self.fit, key, 2)[-1:] for key in self.factors}
        points = crossed({up: y, across: x, **held})
        heights = effect_at(self.fit, self.part, points).fit
        if rows is not None and len(rows):
            from scipy.spatial import KDTree

            spans = np.array([np.ptp(x) or 1, np.ptp(y) or 1])
            seen = np.column_stack([rows.columns[across], rows.columns[up]])
            distances = KDTree(seen / spans).query(
                np.column_stack([points[across], points[up]]) / spans
            )
            heights = np.where(distances[0] > _TOO_FAR, np.nan, heights)
            seen = seen[panels.thinned(len(seen), 2_000)]
            places = self.shown(across, seen[:, 0]), self.shown(up, seen[:, 1])
            self.axes.plot(*places, ".", color="black", ms=1.5, mew=0, alpha=0.5, zorder=3)
        heights = heights.reshape(len(y), len(x))
        panels.draw_surface(self.axes, self.shown(across, x), self.shown(up, y), heights, self.name)
        at = ", ".join(
            f"{self.label(k)} = {format_value(self.shown(k, v)[0])}" for k, v in held.items()
        )
        panels.label(self.axes, self.label(across), self.label(up), at and f"at {at}")

    def levels(self) -> None:
        cells, names = self.cells()
        effect = effect_at(self.fit, self.part, cells, self.level)
        if len(names) <= _MOST_LEVELS_NAMED:
            panels.draw_levels(self.axes, names, effect.fit, effect.band)
            panels.label(self.axes, ":".join(map(self.label, self.factors)), self.name)
            return
        order = np.argsort(effect.fit)
        ranks = np.arange(len(order))[panels.thinned(len(order), 1_000)]
        ends = (end[order[ranks]] for end in effect.band)
        self.axes.vlines(ranks + 1, *ends, color=panels.LINE, alpha=0.25, linewidth=0.8)
        self.axes.plot(ranks + 1, effect.fit[order[ranks]], ".", color=panels.LINE, ms=3)
        panels.label(self.axes, f"{len(names):,} levels, by size of effect", self.name)


def _working_residuals(fit: "AdditiveFit", rows: Rows) -> Array:
    """(K, n): how far, on the scale of the link, each response lies from its fit."""
    arguments = rows.y, fit.link_at(rows.columns, len(rows)), rows.w, fit.solution.theta
    information = fit.family.expected_hessian(*arguments).diagonal().T
    return -fit.family.loss(*arguments).gradient[: len(information)] / information.clip(1e-300)


def plot_terms(
    fit: "AdditiveFit", labels: Sequence[str] | None, residuals: bool, level: float
) -> "Figure":
    model = fit.model
    parts = list(model.parts.values()) if labels is None else model.parts_named(labels)
    parts = [part for part in parts if varying_variables(part)]
    if not parts:
        raise DataError("The model has no term with a variable to plot.")
    rows = fit.training_rows.sample() if fit.rows or residuals else None
    working = _working_residuals(fit, rows) if residuals and rows is not None else None
    figure, axes = panels.new_figure(min(len(parts), _MOST_PANELS))
    for part, panel in zip(parts, axes, strict=False):
        own = None if working is None else working[part.placed.predictor]
        _Panel(fit, part, panel, level).draw(rows, own)
    if len(parts) > _MOST_PANELS:
        figure.suptitle(f"The first {_MOST_PANELS} of {len(parts)} terms; choose others by label")
    return figure
