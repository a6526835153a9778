"""Gaussian sums in two or three dimensions through a lattice, as in a non-uniform FFT.

B-splines carry the rows to the lattice and the result to the points. Dividing out their transform
leaves only aliasing, which is under 4e-7 of a row's peak at three nodes to a bandwidth.
"""

import math
from functools import cache

import numpy as np

from lissom.density.tally import probe
from lissom.parallel import map_threads, row_slices, thread_count
from lissom.records import Array

_TAPS = 8
_NODES = 3.0  # to a bandwidth
_MARGIN = 20  # nodes; a Gaussian has fallen to 2e-10 there
_DEEP = 27  # nodes; and to 3e-18 there
_MOST_NODES = {2: 1 << 22, 3: 1 << 24}
_ROWS_PER_TASK = 1 << 19
_POINTS_PER_TASK = 1 << 15


@cache
def _taps() -> Array:
    """The polynomial pieces of the cardinal B-spline, from its truncated powers."""
    degree = _TAPS - 1
    taps = np.zeros((_TAPS, _TAPS))
    for power, node in np.ndindex(taps.shape):
        piece = degree - node
        terms = (
            (-1) ** knot * math.comb(_TAPS, knot) * (piece - knot) ** (degree - power)
            for knot in range(piece + 1)
        )
        taps[power, node] = math.comb(degree, power) * sum(terms) / math.factorial(degree)
    return taps


class Patch:
    """A box in units of the bandwidth around most of the rows, or around a crowd of them."""

    def __init__(self, x: Array, root: Array) -> None:
        from scipy.fft import next_fast_len

        d = x.shape[1]
        few = probe(x)
        to_nodes = _NODES * np.linalg.inv(root).T
        centre = _crowded_row(few, to_nodes, _MOST_NODES[d] ** (1 / d) / 4)
        places = np.sort((few - centre) @ to_nodes, axis=0)
        # Leave out ever more of the outermost rows until the box is small enough.
        trimmed, reach = 0, np.inf
        while True:
            low, high = np.clip(places[[trimmed, -1 - trimmed]], -reach, reach)
            slack = 0.2 * (high - low) * (trimmed == 0 and len(few) < len(x)) + 1
            sizes = high - low + 2 * slack + _TAPS
            if np.log(sizes + 2 * _MARGIN).sum() <= math.log(_MOST_NODES[d]):
                break
            if 4 * trimmed + 1 < len(few) / 16:
                trimmed = 4 * trimmed + 1
            else:
                reach = 0.4 * (high - low).max()
        self._inner = tuple(math.ceil(size) for size in sizes)
        self._outer = tuple(next_fast_len(size + 2 * _MARGIN, True) for size in self._inner)
        self._frame = np.vstack([centre, slack - low, to_nodes])
        self.n_nodes = math.prod(self._outer)

    def fill(self, x: Array, mass: Array) -> Array:
        """Take in the rows inside the box, zeroing their `mass`. Returns where the others are."""
        from scipy.fft import irfftn, rfftn

        from lissom.compiled.density_lattice import exchange

        d = x.shape[1]

        def spread(rows: slice) -> Array:
            lattice = np.zeros((1,) * (3 - d) + self._inner)
            exchange(x[rows], mass[rows], self._frame, _taps(), lattice, True)
            return lattice

        size = max(_ROWS_PER_TASK, 2 * math.prod(self._inner))
        lattice = sum(map_threads(spread, row_slices(len(x), size))).reshape(self._inner)  # type: ignore[union-attr]
        spectrum = rfftn(lattice, self._outer, workers=thread_count())
        for axis, length in enumerate(self._outer):
            cycles = (np.fft.rfftfreq if axis == d - 1 else np.fft.fftfreq)(length)
            gain = math.tau**0.5 * _NODES * np.exp(-0.5 * (math.tau * _NODES * cycles) ** 2)
            shift = np.exp(-1j * math.tau * _MARGIN * cycles)  # makes room on the low side
            factor = gain * shift / np.sinc(cycles) ** (2 * _TAPS)
            spectrum *= factor.reshape(-1, *[1] * (d - 1 - axis))
        smooth = irfftn(spectrum, self._outer, overwrite_x=True, workers=thread_count())
        self._lattice = smooth.reshape((1,) * (3 - d) + self._outer)
        self.peak = float(smooth.max())
        return np.flatnonzero(mass != 0)

    def sums(self, points: Array) -> Array:
        from lissom.compiled.density_lattice import exchange

        frame = self._frame.copy()
        frame[1] += _MARGIN
        out = np.empty(len(points))
        map_threads(
            lambda part: exchange(points[part], out[part], frame, _taps(), self._lattice, False),
            row_slices(len(points), _POINTS_PER_TASK),
        )
        return out

    def not_deep_inside(self, points: Array) -> Array:
        """Which points a row outside the box may reach."""
        centre, origin, to_nodes = self._frame[0], self._frame[1], self._frame[2:]
        middle = (np.array(self._inner) - _TAPS) / 2

        def find(part: slice) -> Array:
            with np.errstate(all="ignore"):
                places = to_nodes.T @ np.subtract(points[part].T, centre[:, None], order="C")
                places += (origin - middle)[:, None]
            deep = (abs(places) < (middle - _DEEP)[:, None]).all(axis=0)
            return part.start + (~deep).nonzero()[0]

        return np.concatenate(map_threads(find, row_slices(len(points), _POINTS_PER_TASK)))


def _crowded_row(few: Array, to_nodes: Array, reach: float) -> Array:
    places = (few[:128] - few[0]) @ to_nodes
    crowds = (np.abs(places[:, None] - places).max(axis=2) < reach).sum(axis=1)
    return few[crowds.argmax()]
