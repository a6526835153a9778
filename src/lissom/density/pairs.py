"""Sums over all pairs of rows on a line, from a table of the mass at each distance."""

import math
from functools import cached_property

import numpy as np

from lissom.density.tally import Tally
from lissom.neighbors.gauss_transform import cell_starts
from lissom.records import Array

_LAGS = 750  # a table serves pilots of 24 to 96 cells, and so reaches 8 of the widest
_LONGEST = 1 << 14  # cells; a longer table leaves out the thinnest stretches
_STRETCHES = 2048
_SQUARED_LAGS = np.arange(_LAGS + 1.0) ** 2
_LAG_POWERS = _SQUARED_LAGS ** np.arange(4)[:, None]
_HERMITE = {0: [1], 4: [3, -6, 1], 6: [-15, 45, -15, 1]}  # in rising powers of z²


class PairSums:
    """Lengths are in units of `unit`, so that no power of one overflows.

    Each table leaves out the thin tails that suit its step or, if given, the step `cut_at`.
    """

    def __init__(self, tally: Tally, unit: float, cut_at: float | None = None) -> None:
        self._x = (tally.values - tally.middle) / unit
        self._tally, self._cut_at = tally, cut_at
        self._mass, self._moments = tally.mass, tally.mass * self._x
        self._tables: dict[int, Array] = {}

    def functional(self, order: int, pilot: float) -> float:
        """The mean over all pairs of that derivative of the normal density with this deviation.

        It estimates the integral of f^(order) f (Wand and Jones 1995, section 3.5).
        """
        level = math.floor(math.log(pilot / 1.6, 4))
        step = 1.6 * 4.0**level / 24
        if level not in self._tables:
            self._tables[level] = _LAG_POWERS * self._table(step)
        variance = (pilot / step) ** 2 - 1 / 3  # linear binning has added the rest
        moments = (self._tables[level] @ np.exp(_SQUARED_LAGS * (-0.5 / variance))).tolist()
        total = sum(factor * moments[j] / variance**j for j, factor in enumerate(_HERMITE[order]))
        deviation = step * math.sqrt(variance)
        return total / (math.tau**0.5 * deviation ** (order + 1))

    def _table(self, step: float) -> Array:
        """The rows of one cell are binned just as their mean is."""
        rows, alone = self._crowded(self._cut_at or step)
        starts = cell_starts(self._x[rows], 0.0, step)
        mass = np.add.reduceat(self._mass[rows], starts)
        table = _mass_by_lag(np.add.reduceat(self._moments[rows], starts) / mass / step, mass)
        table[0] += alone
        return table

    @cached_property
    def _stretches(self) -> tuple[Array, ...]:
        """Runs of equally many values: their edges, lengths, masses and sums of squared masses."""
        size = len(self._x)
        edges = np.append(np.arange(0, size, size // _STRETCHES + 1), size)
        lengths = np.diff(self._x[np.minimum(edges, size - 1)])
        squares = np.add.reduceat(self._mass * self._mass, edges[:-1])
        return edges, lengths, np.diff(self._tally.cumulative[edges]), squares

    def _crowded(self, step: float) -> tuple[slice | Array, float]:
        """The values to bin, and what the others add at lag zero.

        In a long thin tail, the pairs of different rows add next to nothing to a derivative, and
        the same to the density itself at any pilot. That leaves each row paired with itself.
        """
        if self._x[-1] - self._x[0] < _LONGEST * step:
            return slice(None), 0.0
        edges, lengths, masses, squares = self._stretches
        counts, size = np.diff(edges), self._tally.size
        cells = np.minimum(lengths, counts * _LAGS * step) / step
        # Cutting the sample off where it is denser than this would add roughness of its own.
        kept = masses * 500 * math.sqrt(size) > cells
        order = np.argsort(cells / np.maximum(masses, 1e-300))
        kept[order[cells[order].cumsum() <= _LONGEST]] = kept[order[0]] = True
        kept[1:] |= kept[:-1]  # a stretch ends at the first value of the next
        # A tie or a pooled cell stands alone only where no other is within two pilots.
        alone = np.where(cells > 100 * counts, squares, masses / size)[~kept].sum()
        first, last = np.flatnonzero(kept)[[0, -1]]
        unbroken = kept[first:last].all()
        return slice(edges[first], edges[last + 1]) if unbroken else kept.repeat(counts), alone


def _mass_by_lag(position: Array, mass: Array) -> Array:
    """Bin linearly, with each long gap cut short, and correlate the bins with themselves."""
    from scipy.fft import next_fast_len

    cells = np.floor(position)
    places = np.zeros(len(cells), np.intp)
    places[1:] = np.minimum(abs(cells[1:] - cells[:-1]), _LAGS + 2)
    places.cumsum(out=places)
    upper = mass * (position - cells)
    length = next_fast_len(int(places[-1]) + _LAGS + 2, real=True)
    bins = np.bincount(places, mass - upper, length)
    bins[1:] += np.bincount(places, upper, length - 1)
    spectrum = np.fft.rfft(bins)
    spectrum *= spectrum.conj()
    table = np.fft.irfft(spectrum, length)[: _LAGS + 1]
    table[1:] *= 2
    return table
