"""Sums over all pairs of rows on a line, from a table of the mass at each distance."""

import math

import numpy as np

from lissom.density.tally import Tally
from lissom.neighbors.gauss_transform import cell_starts
from lissom.records import Array

_LAGS = 750  # a table serves pilots of 24 to 96 cells, and so reaches 8 of the widest
_LONGEST = 1 << 17
_SQUARED_LAGS = np.arange(_LAGS + 1.0) ** 2
_LAG_POWERS = _SQUARED_LAGS ** np.arange(4)[:, None]
_HERMITE = {0: [1], 4: [3, -6, 1], 6: [-15, 45, -15, 1]}  # in rising powers of z²


class PairSums:
    """Lengths are in units of `unit`, so that no power of one overflows."""

    def __init__(self, tally: Tally, unit: float) -> None:
        self._x = (tally.values - tally.quantile(0.5)) / unit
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
        starts = cell_starts(self._x, 0.0, step)
        mass = np.add.reduceat(self._mass, starts)
        return _mass_by_lag(np.add.reduceat(self._moments, starts) / mass / step, mass)


def _mass_by_lag(position: Array, mass: Array) -> Array:
    """Bin linearly, with each long gap cut short, and correlate the bins with themselves."""
    from scipy.fft import irfft, next_fast_len, rfft

    alone, neighbour = 0.0, 4
    while True:
        cells = np.floor(position)
        places = np.append(0, np.clip(np.diff(cells), 0, _LAGS + 2).cumsum()).astype(np.intp)
        if places[-1] < _LONGEST or neighbour > _LAGS:
            break
        # Very long tails: rows with few others in reach count only as paired with themselves.
        spans = np.pad(cells[neighbour:] - cells[:-neighbour], neighbour, constant_values=np.inf)
        crowded = np.minimum(spans[neighbour:], spans[:-neighbour]) <= _LAGS
        crowded[0] = True
        alone += (mass[~crowded] ** 2).sum()
        position, mass, neighbour = position[crowded], mass[crowded], neighbour * 4
    upper = mass * (position - cells)
    length = next_fast_len(int(places[-1]) + _LAGS + 2 + _LAGS, real=True)
    bins = np.bincount(places, mass - upper, length) + np.bincount(places + 1, upper, length)
    table = irfft(np.abs(rfft(bins)) ** 2, length)[: _LAGS + 1]
    table[1:] *= 2
    table[0] += alone
    return table
