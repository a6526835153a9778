"""The distinct values of a covariate: those of lowest hash, and all those in its tails."""

from typing import NamedTuple

import numpy as np

from lissom.compiled.mixing import TOP, unmixed
from lissom.compiled.sketching import sifted
from lissom.data.hashing import vectors
from lissom.data.ordered import firsts
from lissom.records import Array

_TAIL = 512  # so many of the lowest and highest values are all kept: they shape a thin plate basis
_SEEN = 2**18


class Values(NamedTuple):
    """Some of the data's values: the `hashes` within the cutoff, and the rising `tails`."""

    hashes: Array
    tails: Array
    cutoff: np.uint64 = TOP

    def ranked(self) -> tuple[Array, Array | None]:
        """The rising values, and their likely ranks among all; None if these are all."""
        values = _distinct(np.append(unmixed(self.hashes).view(float), self.tails))
        if self.cutoff == TOP:
            return values, None
        ranks = np.arange(len(values), dtype=float)
        skipped = np.minimum(ranks, len(values) - _TAIL)  # values, by each between the tails
        skipped -= _TAIL - 1
        skipped *= float(TOP) / float(self.cutoff) - 1
        ranks += skipped.clip(0, out=skipped)
        return values, ranks


def _distinct(values: Array) -> Array:
    """As `np.unique`, but it sorts in place, and never takes the slower way of a hash table."""
    values.sort()
    return values if (is_first := firsts(values)).all() else values[is_first]


def _tails(values: Array) -> Array:
    values = _distinct(values)
    return np.delete(values, slice(_TAIL, -_TAIL))


class DistinctValues:
    """Any thread may `sift`, against bounds that only tighten. One thread adds what passes."""

    def __init__(self, size: int) -> None:
        self._size, self._cutoff, self._tails = size, TOP, np.zeros(0)
        self._hashes, self.count = np.zeros(0, dtype=np.uint64), 0  # how many of them are in use
        self._seen = np.zeros(_SEEN, dtype=np.uint64)
        self._seen[0] = TOP  # so that no slot starts with a hash that belongs in it

    def sift(self, values: Array) -> Values:
        tails, cutoff = self._tails, self._cutoff
        low, high = tails[_TAIL - 1 : _TAIL + 1] if len(tails) == 2 * _TAIL else (np.inf, -np.inf)
        # Of very many values only the commonest are worth remembering.
        seen = self._seen if cutoff == TOP else self._seen[: 2**10].copy()
        hashes, outside = sifted(*vectors(values.ravel()), cutoff, low, high, seen)
        return Values(hashes, _tails(outside))

    def add(self, values: Values) -> None:
        start, self.count = self.count, self.count + len(values.hashes)
        if self.count > len(self._hashes):  # seldom, since fresh memory is slow to touch
            held = self._hashes[:start]
            self._hashes = np.empty(self.count + min(8 * self.count, 2 * self._size), np.uint64)
            self._hashes[:start] = held
        self._hashes[start : self.count] = values.hashes
        self._cutoff = min(self._cutoff, values.cutoff)
        if len(values.tails):
            self._tails = _tails(np.append(self._tails, values.tails))

    def merged(self) -> Values:
        """Its `hashes` hold only until more are added and merged."""
        hashes = _distinct(self._hashes[: self.count])
        if len(hashes) > self._size:
            self._cutoff = min(self._cutoff, hashes[self._size - 1])
        self.count = int(hashes.searchsorted(self._cutoff, "right"))
        self._hashes[: self.count] = hashes[: self.count]
        return Values(self._hashes[: self.count], self._tails, self._cutoff)
