"""Sums of a polynomial kernel on a line, exactly, from running moments (Fan and Marron 1994)."""

import math

import numpy as np
from numpy.polynomial import polynomial

from lissom.density.tally import Tally
from lissom.neighbors.gauss_transform import cell_starts
from lissom.neighbors.kernels import Kernel
from lissom.parallel import map_threads, row_slices
from lissom.records import Array

_POINTS_PER_TASK = 1 << 14


class WindowSums:
    """Moments are about the first row of each cell, one half-width wide, so no power is large."""

    def __init__(self, tally: Tally, kernel: Kernel, half_width: float) -> None:
        self._x, self._kernel, self._half_width = tally.values, kernel, half_width
        self._starts = np.append(cell_starts(self._x, 0.0, half_width), len(self._x))
        offsets = self._x - np.repeat(self._x[self._starts[:-1]], np.diff(self._starts))
        offsets /= half_width
        self._running = np.zeros((len(kernel.coefficients) + 1, len(self._x) + 1))
        terms = tally.mass.copy()
        for row in self._running:
            np.cumsum(terms, out=row[1:])
            terms *= offsets

    def at(self, points: Array, cumulative: bool = False) -> Array:
        """The sum of mass times the kernel's shape, or times its distribution function."""
        parts = row_slices(len(points), _POINTS_PER_TASK)
        return np.concatenate(map_threads(lambda p: self._sums(points[p], cumulative), parts))

    def _sums(self, points: Array, cumulative: bool) -> Array:
        order = np.argsort(points)  # searches in rising order stay in cache
        points = points[order]
        first = np.searchsorted(self._x, points - self._half_width)
        middle = np.searchsorted(self._x, points)
        stop = np.searchsorted(self._x, points + self._half_width, side="right")
        left = right = self._kernel.coefficients
        total = np.zeros(len(points))
        if cumulative:
            left = polynomial.polyint(left) / self._kernel.moment(0)
            right = -left
            left[0] = right[0] = 0.5
            total += self._running[0, first]
        mirrored = left * (-1.0) ** np.arange(len(left))
        total += self._side(points, first, middle, mirrored)
        total += self._side(points, middle, stop, right)
        total[order] = total.copy()
        return total

    def _side(self, points: Array, first: Array, stop: Array, coefficients: Array) -> Array:
        """The sum of mass times a polynomial in (x - point) / half-width over rows first:stop."""
        total = np.zeros(len(points))
        active = np.flatnonzero(first < stop)
        first = first[active]
        while len(active):
            cell = np.searchsorted(self._starts, first, side="right") - 1
            end = np.minimum(stop[active], self._starts[cell + 1])
            shift = (self._x[self._starts[cell]] - points[active]) / self._half_width
            for power, running in enumerate(self._running[: len(coefficients)]):
                taylor = [math.comb(k, power) * c for k, c in enumerate(coefficients)][power:]
                total[active] += polynomial.polyval(shift, taylor) * (running[end] - running[first])
            unfinished = end < stop[active]
            active, first = active[unfinished], end[unfinished]
        return total
