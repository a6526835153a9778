"""A picture of a basis's functions."""

import math
from typing import TYPE_CHECKING

import numpy as np

from lissom.plotting import panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lissom.bases.basis import Basis

_MOST_SURFACES = 64
_MOST_MARKED_KNOTS = 40


def _curves(basis: "Basis", derivative: int) -> "Figure":
    (edges,) = basis.edges
    marked = edges[1:-1] if len(edges) <= _MOST_MARKED_KNOTS else edges[:0]
    # A point on each side of a knot keeps a jump upright.
    sides = np.nextafter(marked, [[-np.inf], [np.inf]]).ravel()
    x = np.union1d(np.linspace(edges[0], edges[-1], 500), sides)
    figure, (axes,) = panels.new_figure()
    axes.plot(x, basis(x, derivative), linewidth=1.5)
    axes.plot(marked, marked * 0, "^", color="black", ms=5, transform=axes.get_xaxis_transform())
    panels.label(axes, "x", f"derivative {derivative}" if derivative else "basis functions")
    return figure


def _surfaces(basis: "Basis", derivative: int) -> "Figure":
    x, z = (np.linspace(edges[0], edges[-1], 60) for edges in basis.edges[:2])
    middles = [(edges[0] + edges[-1]) / 2 for edges in basis.edges[2:]]
    points = np.column_stack([grid.ravel() for grid in np.meshgrid(x, z, *middles)])
    values, count = basis(points, derivative), min(basis.size, _MOST_SURFACES)
    across = math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    figure, _ = panels.new_figure()
    figure.clear()
    figure.set_size_inches(max(1.3 * across, 4), max(1.45 * down, 3))
    for j, name in enumerate(basis.names[:count]):
        axes, reach = figure.add_subplot(down, across, j + 1), np.abs(values[:, j]).max() or 1
        heights = values[:, j].reshape(len(z), len(x))
        axes.imshow(heights, "RdBu_r", vmin=-reach, vmax=reach, origin="lower")
        axes.set(xticks=[], yticks=[])
        axes.set_title(name, fontsize="x-small")
    notes = [f"the first {count} of {basis.size}"] * (count < basis.size)
    notes += ["other variables at the middle of their ranges"] * bool(middles)
    figure.supxlabel("; ".join(["first variable across, second up", *notes]), fontsize="small")
    return figure


def plot_basis(basis: "Basis", derivative: int) -> "Figure":
    return (_curves if basis.dimension == 1 else _surfaces)(basis, derivative)
