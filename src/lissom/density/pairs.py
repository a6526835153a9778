"""Sums over all pairs of rows on a line, from the power spectrum of their bins."""

import math
from functools import cached_property

import numpy as np

from lissom.density.tally import Tally
from lissom.neighbors.gauss_transform import cell_starts
from lissom.records import Array

_LAGS = 750  # a table serves pilots of 24 to 96 cells, and so reaches 8 of the widest
_LONGEST = 1 << 14  # cells; a longer table leaves out the thinnest stretches
_STRETCHES = 2048
_HIGHEST = 9.5 / 24  # radians a cell; beyond, the narrowest pilot's transform is under 3e-20
_FEW_VALUES = 2_000


class PairSums:
    """Lengths are in units of `unit`, so that no power of one overflows.

    Each table leaves out the thin tails that suit its step or, if given, the step `cut_at`.
    """

    def __init__(self, tally: Tally, unit: float, cut_at: float | None = None) -> None:
        self._x = (tally.values - tally.middle) / unit
        self._tally, self._cut_at = tally, cut_at
        self._mass = tally.mass
        self._tables: dict[int, tuple[Array, Array]] = {}

    def functional(self, order: int, pilot: float) -> float:
        """The mean over all pairs of that derivative of the normal density with this deviation.

        It estimates the integral of f^(order) f (Wand and Jones 1995, section 3.5), for an even
        order up to 6. By Parseval's identity it is a short sum over frequencies.
        """
        level = math.floor(math.log(pilot / 1.6, 4))
        step = 1.6 * 4.0**level / 24
        if level not in self._tables:
            self._tables[level] = self._table(step)
        squares, powers = self._tables[level]
        variance = (pilot / step) ** 2 - 1 / 3  # linear binning has added the rest
        total = float(powers[order // 2].dot(np.exp(squares * (variance / 2))))
        return total / step ** (order + 1)

    def _table(self, step: float) -> tuple[Array, Array]:
        """Minus the squared frequencies, and the spectrum times their powers up to the third."""
        rows, alone = self._crowded(self._cut_at or step)
        x, mass = self._x[rows], self._mass[rows]
        if len(x) > _FEW_VALUES:  # the rows of one cell are binned just as their mean is
            starts = cell_starts(x, 0.0, step)
            moments, mass = np.add.reduceat(mass * x, starts), np.add.reduceat(mass, starts)
            x = moments / mass
        bins = _bins(x / step, mass)
        spectrum = np.fft.rfft(bins)[: int(_HIGHEST / math.tau * len(bins)) + 1]
        squares = np.arange(float(len(spectrum))) ** 2 * -((math.tau / len(bins)) ** 2)
        powers = np.empty((4, len(spectrum)))
        powers[0] = (np.abs(spectrum) ** 2 + alone) * (2 / len(bins))
        powers[0, 0] /= 2  # each other frequency also stands for its negative
        for j in range(3):
            np.multiply(powers[j], squares, out=powers[j + 1])
        return squares, powers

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


def _bins(position: Array, mass: Array) -> Array:
    """Bin linearly, with each long gap cut short, and with such a gap at the end."""
    from scipy.fft import next_fast_len

    cells = np.floor(position)
    places = np.zeros(len(cells), np.intp)
    places[1:] = np.minimum(abs(cells[1:] - cells[:-1]), _LAGS + 2)
    places.cumsum(out=places)
    upper = mass * (position - cells)
    length = next_fast_len(int(places[-1]) + _LAGS + 2, real=True)
    return np.bincount(places, mass - upper, length) + np.bincount(places + 1, upper, length)
