"""Pictures of densities."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lissom.data.observations import Covariates
from lissom.density.mixture import KernelMixture
from lissom.density.tally import probe
from lissom.plotting import panels
from lissom.records import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 24


def crossed(axes: Sequence[Array]) -> Array:
    """Every combination as a row, the last axis changing fastest."""
    points = np.empty((*map(len, axes), len(axes)))
    for j, axis in enumerate(axes):
        points.swapaxes(j, -2)[..., j] = axis
    return points.reshape(-1, len(axes))


def _view(mixture: KernelMixture) -> Array:
    """The extent, less any far outliers that would squeeze the rest into a spike."""
    lower, upper = np.quantile(probe(mixture.x), [0.03, 0.97], axis=0)
    room = upper - lower + 6 * mixture.deviations
    return np.clip(mixture.extent(3.0), (lower - room)[:, None], (upper + room)[:, None])


def density_figure(mixture: KernelMixture, covariates: Covariates, ax: panels.Where) -> "Figure":
    names, shown = covariates.names, covariates.for_display
    if len(names) == 2:
        figure, (axes,) = panels.new_figure(1, ax)
        x, y = (np.linspace(low, high, 120) for low, high in _view(mixture))
        heights = mixture.density(crossed([x, y])).reshape(len(x), len(y))
        heights = np.maximum(heights, 1e-9 * heights.max())  # no contour at zero
        panels.draw_surface(axes, shown(0, x), shown(1, y), heights.T, "Density")
        rows = mixture.x[panels.thinned(len(mixture.x), 1_000)].T
        dots = {"color": "white", "ms": 2, "mew": 0, "alpha": 0.6}
        axes.plot(shown(0, rows[0]), shown(1, rows[1]), "o", scalex=False, scaley=False, **dots)  # type: ignore[arg-type]
        axes.set(xlim=shown(0, x[[0, -1]]), ylim=shown(1, y[[0, -1]]))
        panels.label(axes, *names)
        return figure
    figure, all_axes = panels.new_figure(min(len(names), MOST_PANELS), ax)
    for position, axes in enumerate(all_axes):
        single = mixture if len(names) == 1 else mixture.marginal([position])
        (ends,) = _view(single)
        x = np.linspace(
            ends[0], ends[1], int(np.clip(4 * np.ptp(ends) / single.root[0, 0], 400, 4000))
        )
        height = single.density(x[:, None])
        panels.draw_curve(axes, shown(position, x), height, band=(0 * height, height))
        rows = single.x[panels.thinned(len(single.x), 2_000), 0]
        panels.draw_rug(axes, shown(position, rows[(rows >= ends[0]) & (rows <= ends[1])]))
        axes.set_ylim(bottom=0)
        panels.label(axes, names[position], "Density")
    return figure
