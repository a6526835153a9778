"""Which sites count for a point, and how much: the definition that all local methods share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np

from lissom.neighbors.kernels import Kernel
from lissom.neighbors.sites import Sites
from lissom.parallel import row_slices
from lissom.records import Array

# Further out, a Gaussian weight is below 3e-18 of the largest.
GAUSSIAN_REACH = 9.0
# Distances that differ by this share of the coordinates differ by rounding alone, and so tie.
ROUNDING = 4 * float(np.finfo(float).eps)

_PAIRS_AT_ONCE = 1 << 17
# Arrays under 128 kB reuse their memory. With few sites, fresh pages would be half the time.
_FEW_PAIRS_AT_ONCE = 16_000
_FIRST_WIDTH = 32
_FEW_SITES = 256
_LARGEST_SQUARE = 1_000.0  # the exponential is slow where it underflows


@dataclass(frozen=True)
class Neighborhood:
    """A kernel stretched to the `k`-th nearest row (times `stretch`) or to a fixed `radius`.

    Without a kernel, the k nearest rows are weighted by inverse distance. The methods take
    `distance` (m, width) from each point to sites, rising along each row, and the number of rows at
    those sites, `counts`, which is None if there is one at each.
    """

    kernel: Kernel | None
    k: int = 0
    radius: float = 0.0
    stretch: float = 1.0

    @property
    def is_unbounded(self) -> bool:
        return not self.k and self.kernel is not None and self.kernel.is_gaussian

    def reach(self, distance: Array, counts: Array | None) -> Array:
        """How far the neighbourhood goes, (m, 1). It is at least the last distance if not known."""
        if self.is_unbounded:
            return np.hypot(distance[:, :1], GAUSSIAN_REACH * self.radius)
        if not self.k:
            return np.full((len(distance), 1), self.radius)
        if counts is None:
            return self.stretch * distance[:, min(self.k, distance.shape[1]) - 1, None]
        kth = (counts.cumsum(axis=1)[:, :-1] < self.k).sum(axis=1, keepdims=True)
        return self.stretch * np.take_along_axis(distance, kth, axis=1)

    def weights(self, points: Array, distance: Array, counts: Array | None) -> Array:
        """The weight of one row at each site; that of a row at the point itself would be 1.

        Rows tied at the k-th distance share what is left of k. If none has weight, the nearest do.
        """
        reach, nearest = self.reach(distance, counts), distance[:, :1]
        slack = tie_slack(points, reach)
        within, inside = distance <= reach + slack, distance < reach - slack
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if self.is_unbounded:
                excess = (distance - nearest) / self.radius * ((distance + nearest) / self.radius)
                return np.exp(-0.5 * np.fmin(excess, _LARGEST_SQUARE)) * within
            if self.kernel is None:
                weights = np.where(nearest > slack, nearest / distance, distance <= slack) * within
            elif self.kernel.name == "uniform":
                weights = within.astype(float)
            else:
                weights = self.kernel.shape(np.where(inside, distance / reach, 1.0))
                weights *= within
        has_edge = self.kernel is None or not self.kernel.outer
        if self.k and has_edge and (counts is not None or within[:, self.k :].any()):
            edge, sizes = within & ~inside, 1.0 if counts is None else counts
            n_inside, n_edge = (
                (sizes * part).sum(axis=1, keepdims=True) for part in (inside, edge)
            )
            share = np.where(n_inside > 0, (self.k - n_inside) / np.maximum(n_edge, 1), 1.0)
            weights *= np.where(edge, share, 1.0)
        if len(empty := np.flatnonzero(weights[:, 0] == 0)):
            limit = nearest[empty] + tie_slack(points[empty], nearest[empty])
            weights[empty] = distance[empty] <= limit
        return weights

    def search(self, sites: Sites, points: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Groups of (positions in `points`, sites, distances), wide enough to hold every tie."""
        pending = np.arange(len(points))
        width = self.k + 1 if self.k else _FEW_SITES if len(sites) <= _FEW_SITES else _FIRST_WIDTH
        while len(pending):
            width = min(width, len(sites))
            too_narrow = []
            for part in _parts(sites, len(pending), width):
                rows = pending[part]
                index, distance = nearest_sites(sites, points[rows], width)
                reach = self.reach(distance, sites.counts[index] if sites.has_ties else None)
                reach = np.maximum(reach, distance[:, :1])
                beyond = distance[:, -1:] > reach + tie_slack(points[rows], reach)
                done = beyond[:, 0] | (width == len(sites))
                too_narrow.append(rows[~done])
                if done.all():
                    yield rows, index, distance
                elif done.any():
                    yield rows[done], index[done], distance[done]
            pending, width = np.concatenate(too_narrow), 3 * width

    def weighted(self, sites: Sites, points: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Groups of (positions in `points`, sites in any order, the `weights` there)."""
        rest = np.arange(len(points))
        is_window = sites.x.shape[1] == 1 and self.k > 2 and self.stretch == 1
        if is_window and self.kernel and self.kernel.outer and not sites.has_ties:
            # The edge has no weight, so a run of k sites will do, with no sorting and no ties.
            left = []
            for part in _parts(sites, len(points), self.k):
                index, distance = _runs(sites, points[part], self.k)
                reach = np.maximum(distance[:, :1], distance[:, -1:])
                inside = distance < reach - tie_slack(points[part], reach)
                if inside[:, 1].all():
                    yield rest[part], index, self.kernel.shape(distance / reach) * inside
                else:
                    left += rest[part].tolist()
            if not left:
                return
            rest = np.array(left)
        for rows, index, distance in self.search(sites, points[rest]):
            counts = sites.counts[index] if sites.has_ties else None
            yield rest[rows], index, self.weights(points[rest[rows]], distance, counts)


def _parts(sites: Sites, n_points: int, width: int) -> list[slice]:
    at_once = _FEW_PAIRS_AT_ONCE if len(sites) <= 2 * _FEW_SITES else _PAIRS_AT_ONCE
    return row_slices(n_points, max(at_once // width, 1))


def tie_slack(points: Array, distance: Array | float) -> Array:
    """By how much two distances from each point may differ and still tie, (m, 1)."""
    return ROUNDING * (np.abs(points).dot(np.ones((points.shape[1], 1))) + distance)


def _runs(sites: Sites, points: Array, width: int) -> tuple[Array, Array]:
    """On a line, the `width` nearest sites to each point and their distances, left to right."""
    x = sites.x[:, 0]
    # A run of sites is best until the point passes halfway from its first to the next one.
    low, high = 0, len(x) - width
    if high > len(points):
        below, above = x.searchsorted([points.min(), points.max()]).tolist()
        low, high = min(max(below - width, 0), high), min(above, high)
    first = low + ((x[low:high] + x[low + width : high + width]) / 2).searchsorted(points)
    index = first + np.arange(width)
    distance = x.take(index)
    distance -= points
    return index, np.abs(distance, out=distance)


def nearest_sites(sites: Sites, points: Array, width: int) -> tuple[Array, Array]:
    """The `width` nearest sites to each point and their distances, nearest first."""
    n_sites, n_columns = sites.x.shape
    if n_columns == 1:
        index, distance = _runs(sites, points, width)
    elif n_sites <= max(_FEW_SITES, 8 * width):
        pairs = zip(sites.columns, points.T, strict=True)
        distance = reduce(iadd, ((x - at[:, None]) ** 2 for x, at in pairs))
    else:
        distance, index = sites.tree.query(points, width)
        return index.reshape(-1, width), distance.reshape(-1, width)
    # A stable sort merges the falling and the rising run of a line in linear time.
    order = distance.argsort(axis=1, kind="stable") if n_columns == 1 else _least(distance, width)
    distance = distance.take(order + distance.shape[1] * np.arange(len(order))[:, None])
    return (index[:, :1] + order, distance) if n_columns == 1 else (order, np.sqrt(distance))


def _least(squares: Array, count: int) -> Array:
    """`squares.argsort()[:, :count]`, by sorting keys with their positions in the lowest bits."""
    mask = (1 << squares.shape[1].bit_length()) - 1
    keys = squares.view(np.int64) & ~mask
    keys |= np.arange(squares.shape[1])
    keys.sort()
    least = keys[:, : count + 1]
    if (least[:, 1:] - least[:, :-1]).min(initial=2 * mask) < 2 * mask:  # those bits may matter
        return squares.argsort()[:, :count]
    return keys[:, :count] & mask
