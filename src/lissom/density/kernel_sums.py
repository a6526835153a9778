"""The sum over rows of mass times the kernel's shape, by whichever route suits the job.

Masses add to one and the shape peaks at one. Series, windows and lattices bound the absolute
error; where the sum is too small for its logarithm to be right, a tree redoes it.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.polynomial import polynomial

from lissom.density.kernel_distribution import kernel_cdf
from lissom.density.lattice_sums import LatticeBox
from lissom.density.tabulation import add_tabulated
from lissom.density.tally import Line, Tally
from lissom.density.tree_sums import LEAST_LOG, Metric, TreeSums
from lissom.neighbors.gauss_transform import GaussTransform, is_fine_grid, sums_on_grid
from lissom.neighbors.kernels import Kernel
from lissom.neighbors.running_moments import Windows, running_sums
from lissom.parallel import map_threads, row_slices
from lissom.records import Array

_FEW_PAIRS = 1 << 18  # up to here the plain sum is quick, and spares loading compiled code
_FEW_ROWS = 1 << 13
_CELLS_TO_A_BANDWIDTH = 14  # pooling then moves a density by under 1e-7 of its peak
_MANY_POINTS = 20_000
_POINTS_PER_TASK = 1 << 16
_PAIRS_PER_NODE = 60  # a lattice node costs about this many pairs in the tree
_PAIRS_PER_SORTED_ROW = 300  # and sorting a row into the tree this many
_UNDERFLOW = -690.0  # the exponential is slow where its result nears the least float


def _exponents(offsets: Iterator[Array], least: float) -> Array:
    """Minus half the sum of their squares, which overwrite them."""
    total, *others = (np.square(each, out=each) for each in offsets)
    for other in others:
        total += other
    total *= -0.5
    return total.clip(least, 0.0, out=total)


class KernelSums:
    """Any kernel in any dimension: the plain sum for small jobs, and otherwise a tree."""

    def __init__(self, x: Array, weights: Array | None, root: Array, kernel: Kernel) -> None:
        self.x, self.weights, self.root, self.kernel = x, weights, root, kernel
        self.metric = Metric(root, kernel, x)

    @property
    def mass(self) -> Array:
        """A new array each time."""
        if self.weights is None:
            return np.full(len(self.x), 1 / len(self.x))
        return self.weights / self.weights.sum()

    @cached_property
    def box(self) -> Array:
        """(d, 2): lower and upper ends that hold all the rows."""
        return np.array([[column.min(), column.max()] for column in self.x.T])

    def sums(self, points: Array) -> Array:
        if self._is_small(points):
            return self._plain_sums(points)
        if (rough := self._rough(points)) is None:
            return np.exp(self.log_sums(points))
        return np.maximum(rough[0], 0, out=rough[0])

    def log_sums(self, points: Array) -> Array:
        if self._is_small(points):
            sums, least, redo = self._plain_sums(points), 1e-280, self._plain_log_sums
        elif (rough := self._rough(points)) is None:
            return self._careful_log_sums(points)
        else:
            (sums, least), redo = rough, self._careful_log_sums
        doubtful = (sums <= least).nonzero()[0]
        logs = np.log(np.maximum(sums, 1e-300, out=sums), out=sums)
        if len(doubtful):
            logs[doubtful] = redo(points[doubtful])
        return logs

    def add_log_sums(self, points: Array, constant: float, out: Array) -> None:
        """In place, so that naive Bayes adds up its columns without an array for each."""
        out += self.log_sums(points) + constant

    def cumulative(self, points: Array) -> Array:
        """The mass below each point on every axis."""
        mass = self.mass

        def below(part: Array) -> Array:
            return kernel_cdf(part[:, None] - self.x, self.root, self.kernel) @ mass

        return self._in_blocks(below, points)

    def _is_small(self, points: Array) -> bool:
        small = len(self.x) <= _FEW_ROWS and self.x.size * len(points) <= _FEW_PAIRS
        return small or not len(points)

    def _in_blocks(self, function: Callable[[Array], Array], points: Array) -> Array:
        out = np.empty(len(points))
        for part in row_slices(len(points), max(1, (1 << 15) // len(self.x))):
            out[part] = function(points[part])
        return out

    def _over_pairs(self, function: Callable[[Iterator[Array]], Array], points: Array) -> Array:
        """`function` gets, for each axis, the (points, rows) offsets in units of the kernel."""
        rows = self.metric.coordinates(self.x).T

        def offsets(part: Array) -> Iterator[Array]:
            for at, row, scale in zip(part.T, rows, self.metric.scales, strict=True):
                gaps = at[:, None] - row
                yield np.multiply(gaps, scale, out=gaps)

        with np.errstate(divide="ignore", over="ignore"):
            return self._in_blocks(lambda p: function(offsets(p)), self.metric.coordinates(points))

    def _plain_sums(self, points: Array) -> Array:
        mass = self.mass

        def sums(offsets: Iterator[Array]) -> Array:
            if not self.kernel.is_gaussian:
                return math.prod(map(self.kernel.shape, offsets)) @ mass
            exponents = _exponents(offsets, _UNDERFLOW)
            return np.exp(exponents, out=exponents) @ mass

        totals = self._over_pairs(sums, points)
        totals[totals < 2 * math.exp(_UNDERFLOW)] = 0.0
        return totals

    def _plain_log_sums(self, points: Array) -> Array:
        if not self.kernel.is_gaussian:
            with np.errstate(divide="ignore"):
                return np.log(self._plain_sums(points))
        log_mass = np.log(self.mass)

        def log_sums(offsets: Iterator[Array]) -> Array:
            exponents = _exponents(offsets, LEAST_LOG) + log_mass
            top = exponents.max(axis=1)
            exponents -= top[:, None]
            return top + np.log(np.exp(np.maximum(exponents, -60, out=exponents)).sum(axis=1))

        return self._over_pairs(log_sums, points)

    def _rough(self, points: Array) -> tuple[Array, float] | None:
        """Sums with a small absolute error, and the least of them whose logarithm is right."""
        return None

    def _careful_log_sums(self, points: Array) -> Array:
        return self._tree.log_sums(points)

    @cached_property
    def _tree(self) -> TreeSums:
        return TreeSums(self.x, self.mass, self.metric, self.kernel)


class _OnLine(KernelSums):
    @cached_property
    def line(self) -> Line:
        return Line(self.x[:, 0], self.weights)

    def _tree_of(self, tally: Tally) -> TreeSums:
        return TreeSums(tally.values[:, None], tally.mass, self.metric, self.kernel)

    @cached_property
    def _tree(self) -> TreeSums:
        return self._tree_of(self.line.exact)


class _CompactOnLine(_OnLine):
    def _rough(self, points: Array) -> tuple[Array, float]:
        return self._window_sums(points, self.kernel.coefficients, self.kernel.coefficients), 1e-7

    def cumulative(self, points: Array) -> Array:
        if self._is_small(points):
            return super().cumulative(points)
        # A row within reach adds the kernel's distribution function, and one further left all.
        half = polynomial.polyint(self.kernel.coefficients) / self.kernel.moment(0)
        sums = self._window_sums(points, np.append(0.5, half[1:]), np.append(0.5, -half[1:]))
        passed = self.line.exact.values.searchsorted(points[:, 0] - 1 / self.metric.scales[0])
        return sums + self.line.exact.cumulative[passed]

    def _window_sums(self, points: Array, left: Array, right: Array) -> Array:
        """The sums of mass times these polynomials in the distance, on each side of the points."""
        tally, radius = self.line.exact, 1 / self.metric.scales[0]
        order, out = points[:, 0].argsort(), np.empty(len(points))

        def fill(part: slice) -> None:
            windows = Windows.within(tally.values, points[order[part], 0], radius)
            sums, _ = running_sums(tally.values, tally.mass[None], windows, left, right, degree=0)
            out[order[part]] = sums[:, 0]

        map_threads(fill, row_slices(len(points), _POINTS_PER_TASK))
        return out


class _GaussianOnLine(_OnLine):
    @cached_property
    def _tally(self) -> Tally:
        return self.line.within(self.root[0, 0] / _CELLS_TO_A_BANDWIDTH)

    @cached_property
    def box(self) -> Array:
        return self._tally.values[None, [0, -1]] + self._tally.width * np.array([-1, 1])

    @cached_property
    def _transform(self) -> GaussTransform:
        return GaussTransform(self._tally.values, self._tally.mass, self.root[0, 0])

    @cached_property
    def _pooled_tree(self) -> TreeSums:
        return self._tree_of(self._tally)

    def _plain_sums(self, points: Array) -> Array:
        width = self.root.item()
        if not is_fine_grid(points[:, 0], self.x[:, 0], width):
            return super()._plain_sums(points)
        totals = sums_on_grid(self.x[:, 0], self.mass, width, points[:, 0])
        if len(faint := (totals < 1e-80).nonzero()[0]):
            totals[faint] = super()._plain_sums(points[faint])
        return totals

    def _rough(self, points: Array) -> tuple[Array, float]:
        return self._transform.at(points[:, 0]), 1e-11

    def add_log_sums(self, points: Array, constant: float, out: Array) -> None:
        if len(points) < _MANY_POINTS:
            super().add_log_sums(points, constant, out)
        else:
            step = self.root[0, 0] / 32
            add_tabulated(lambda x: self.log_sums(x[:, None]) + constant, points[:, 0], step, out)

    def _careful_log_sums(self, points: Array) -> Array:
        """Far points are usually near only rows that were not pooled, which spares a sort."""
        logs = self._pooled_tree.log_sums(points)
        low, high = self._tally.pooled
        if low < high:
            gaps = np.maximum(np.maximum(low - points[:, 0], points[:, 0] - high), 0)
            doubtful = np.flatnonzero(gaps <= self.root[0, 0] * np.sqrt(2 * (14 - logs)))
            if len(doubtful):
                logs[doubtful] = self._tree.log_sums(points[doubtful])
        return logs

    def cumulative(self, points: Array) -> Array:
        if self._is_small(points):
            return super().cumulative(points)
        return self._transform.at(points[:, 0], cumulative=True) / math.tau**0.5


class _GaussianOnLattice(KernelSums):
    """Each crowd of rows gets a lattice of its own, and the stragglers a tree."""

    @cached_property
    def _first_patch(self) -> LatticeBox:
        return LatticeBox(self.x, self.root)

    @cached_property
    def _parts(self) -> tuple[list[LatticeBox], KernelSums | None, float]:
        x, mass, patches = np.require(self.x, float, ["C", "W"]), self.mass, [self._first_patch]
        while True:
            left = patches[-1].fill(x, mass)
            worthwhile = len(left) < 0.9 * len(x)
            x, mass = x[left], mass[left]
            if not len(x):
                return patches, None, 0.0
            if not worthwhile or len(x) < 20_000 or len(patches) == 8:
                return patches, KernelSums(x, mass, self.root, self.kernel), float(mass.sum())
            patches.append(LatticeBox(x, self.root))

    def _rough(self, points: Array) -> tuple[Array, float] | None:
        pairs = len(self.x) * (len(points) + _PAIRS_PER_SORTED_ROW)
        if pairs < _PAIRS_PER_NODE * self._first_patch.n_nodes:
            return None
        patches, stragglers, their_mass = self._parts
        points = np.require(points, float, ["C", "W"])
        sums = patches[0].sums(points)
        for patch in patches[1:]:
            sums += patch.sums(points)
        if stragglers is not None:
            outer = patches[0].not_deep_inside(points)
            sums[outer] += their_mass * stragglers.sums(points[outer])
        return sums, 1e-5 * max(patch.peak for patch in patches)


def kernel_sums(
    x: Array, weights: Array | None, root: Array, kernel: Kernel, line: Line | None = None
) -> KernelSums:
    """`line` hands on the tallies that choosing the bandwidth has made."""
    if x.shape[1] > 1:
        on_lattice = kernel.is_gaussian and x.shape[1] <= 3
        return (_GaussianOnLattice if on_lattice else KernelSums)(x, weights, root, kernel)
    sums = (_GaussianOnLine if kernel.is_gaussian else _CompactOnLine)(x, weights, root, kernel)
    if line is not None:
        sums.line = line
    return sums
