"""Kernel sums in any dimension that keep their relative accuracy however far the point lies."""

import numpy as np

from lissom.density.tally import probe
from lissom.neighbors.kernels import Kernel
from lissom.parallel import map_threads, row_slices
from lissom.records import Array

_LEAF = 256
_PAIRS_PER_TASK = 1 << 24
LEAST_LOG = -1e300  # stands for a Gaussian's logarithm where the squared distance overflows


class Metric:
    """Coordinates whose differences, times `scales`, are in units of the kernel.

    Scaling after subtracting keeps every digit of a difference, however far out the rows are.
    """

    def __init__(self, root: Array, kernel: Kernel, x: Array) -> None:
        self.scales = kernel.standard_deviation / root.diagonal()
        self._shear = None
        if np.count_nonzero(root) > len(root):
            self._shear = np.linalg.inv(root / root.diagonal()).T
            self._centre = np.median(probe(x)[:255], axis=0)

    def coordinates(self, x: Array) -> Array:
        if self._shear is None:
            return x
        return np.clip(x - self._centre, -1e250, 1e250) @ self._shear


class TreeSums:
    """Rows in a balanced tree of boxes. If they are not sorted, the sums are right but slow."""

    def __init__(self, x: Array, mass: Array, metric: Metric, kernel: Kernel, sort: bool) -> None:
        self._metric, self._kernel = metric, kernel
        rows = metric.coordinates(x)
        if sort and len(x) > _LEAF:
            from scipy.spatial import cKDTree

            order = cKDTree(rows * metric.scales, _LEAF // 2).indices
            rows, mass = rows.take(order, axis=0), mass.take(order)
        edges = np.array([0, len(x)])
        while edges[-1] - edges[-2] > _LEAF:  # halve as the k-d tree does
            edges = np.insert(edges, range(1, len(edges)), edges[:-1] + np.diff(edges) // 2)
        self._rows = np.ascontiguousarray(rows.T)
        leaves = len(edges) - 1
        boxes, masses = np.zeros((2 * leaves, 2, x.shape[1])), np.ones(2 * leaves)
        for values, combine, nodes in [
            (self._rows, np.minimum, boxes[:, 0]),
            (self._rows, np.maximum, boxes[:, 1]),
            (mass, np.add, masses),
        ]:
            first = leaves
            nodes[first:] = combine.reduceat(values, edges[:-1], axis=-1).T
            while first > 1:
                children = nodes[first : 2 * first]
                nodes[first // 2 : first] = combine(children[::2], children[1::2])
                first //= 2
        with np.errstate(divide="ignore"):
            self._masses = np.log(mass) if kernel.is_gaussian else np.array(mass)
            self._tree = (edges, boxes, np.log(masses))

    def log_sums(self, points: Array) -> Array:
        from lissom.compiled.density_tree import tree_log_sums

        points = np.require(self._metric.coordinates(points), float, ["C", "W"])
        shape = (self._metric.scales, self._kernel.inner, self._kernel.outer)
        out = np.empty(len(points))

        def walk(part: slice) -> None:
            tree_log_sums(points[part], self._rows, self._masses, *shape, *self._tree, out[part])

        size = int(np.clip(_PAIRS_PER_TASK // self._rows.size, 16, 8192))
        map_threads(walk, row_slices(len(points), size))
        return np.maximum(out, LEAST_LOG) if self._kernel.is_gaussian else out
