"""A kernel on each row: the density itself, on plain arrays."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from lissom.density.bandwidth import bandwidth_root
from lissom.density.kernel_distribution import kernel_draws
from lissom.density.kernel_sums import KernelSums, kernel_sums
from lissom.density.reflection import Reflected, folded
from lissom.density.tally import Line
from lissom.neighbors.kernels import KernelName, kernel_named
from lissom.records import Array, Range, Shape, record, require


@record("KernelMixture")
class KernelMixture:
    """Rows `x` (n, d) with positive `weights`. The kernel's covariance is root root'; in the
    coordinates of that lower triangular root it is a product over axes. `bounds` is (d, 2)."""

    x: Annotated[Array, Shape("n d")]
    weights: Annotated[Array, Shape("n"), Range(above=0)] | None
    root: Annotated[Array, Shape("d d")]
    kernel: KernelName
    bounds: Annotated[Array, Shape("d 2", finite=False, ascending=True)] | None

    def _validate(self) -> None:
        require(self.x.size, "it has no rows")
        is_root = (self.root.diagonal() > 0).all() and not np.triu(self.root, 1).any()
        require(is_root, "its bandwidth is not a Cholesky factor")
        if self.bounds is not None:
            low, high = self.bounds.T
            require(
                ((low <= self.x) & (self.x <= high) & (low < high)).all(), "a row is out of bounds"
            )
            Reflected(self._free, self.bounds).require_few_images()

    @property
    def dimension(self) -> int:
        return len(self.root)

    @classmethod
    def fitted(
        cls,
        x: Array,
        weights: Array | None,
        bandwidth: Any,
        names: Sequence[str],
        kernel: KernelName = "gaussian",
        bounds: Array | None = None,
    ) -> "KernelMixture":
        shape = kernel_named(kernel)
        lines = [Line(column, weights) for column in x.T]
        mixture = cls(x, weights, bandwidth_root(bandwidth, lines, names, shape), kernel, bounds)
        mixture.__dict__["_free"] = kernel_sums(x, weights, mixture.root, shape, lines[0])
        if isinstance(mixture._sums, Reflected):
            mixture._sums.require_few_images()
        return mixture

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _free(self) -> KernelSums:
        return kernel_sums(self.x, self.weights, self.root, kernel_named(self.kernel))

    @cached_property
    def _sums(self) -> KernelSums | Reflected:
        return self._free if self.bounds is None else Reflected(self._free, self.bounds)

    @property
    def deviations(self) -> Array:
        """The kernel's standard deviation along each column."""
        return np.hypot.reduce(self.root, axis=1)

    @property
    def _log_volume(self) -> float:
        kernel = self._free.kernel
        per_width = kernel.moment(0) / kernel.standard_deviation
        return sum(math.log(width * per_width) for width in self.root.diagonal().tolist())

    def density(self, points: Array) -> Array:
        return self._sums.sums(points) * np.exp(-self._log_volume)

    def log_density(self, points: Array) -> Array:
        logs = np.zeros(len(points))
        self.add_log_density(points, logs)
        return logs

    def add_log_density(self, points: Array, out: Array) -> None:
        self._sums.add_log_sums(points, -self._log_volume, out)

    def cumulative(self, points: Array) -> Array:
        return np.clip(self._sums.cumulative(points), 0.0, 1.0)

    def extent(self, reach: float) -> Array:
        """(d, 2): that many bandwidths beyond the rows, or to where the density ends."""
        kernel = self._free.kernel
        margins = reach * self.deviations
        if not kernel.is_gaussian:
            margins = np.abs(self.root).sum(axis=1) / kernel.standard_deviation
        ends = self._free.box + margins[:, None] * [-1.0, 1.0]
        return ends if self.bounds is None else np.clip(ends, *self.bounds.T[:, :, None])

    def quantile(self, p: Array) -> Array:
        """On a line: Newton's method, kept inside a shrinking bracket."""
        (ends,) = self.extent(40.0)
        tally, width = self._free.line.quick, self.root[0, 0]  # type: ignore[attr-defined]
        # Within the kernel's reach of the sample's own quantile lies that of the density.
        reach = 40 * width + 4 * tally.width
        ranks = np.searchsorted(tally.cumulative[1:-1], [p * (1 - 1e-9), p * (1 + 1e-9)])
        low, high = np.clip(tally.values[ranks] + [[-reach], [reach]], *ends)
        x = tally.values[ranks[0]]
        active = np.flatnonzero((p > 0) & (p < 1))
        for step in range(200):
            if not len(active):
                break
            at = x[active]
            excess = self.cumulative(at[:, None]) - p[active]
            low[active[excess < 0]], high[active[excess >= 0]] = at[excess < 0], at[excess >= 0]
            with np.errstate(all="ignore"):
                newton = at - excess / self.density(at[:, None])
            safe = (newton >= low[active]) & (newton <= high[active]) & (step < 12)
            x[active] = np.where(safe, newton, (low[active] + high[active]) / 2)
            active = active[np.abs(x[active] - at) > 1e-10 * width + np.spacing(np.abs(at))]
        (support,) = self.extent(math.inf)
        return np.select([p == 0, p == 1], support, x)

    def draws(self, n: int, random: np.random.Generator) -> Array:
        rows = random.choice(len(self.x), n, p=None if self.weights is None else self._free.mass)
        x = self.x[rows] + kernel_draws(n, self.root, self._free.kernel, random)
        return x if self.bounds is None else folded(x, self.bounds)

    def marginal(self, axes: list[int]) -> "KernelMixture":
        upper: Any = np.linalg.qr(self.root[axes].T, mode="r")
        root = upper.T * np.sign(np.diag(upper))
        bounds = None if self.bounds is None else self.bounds[axes]
        return KernelMixture(self.x.take(axes, axis=1), self.weights, root, self.kernel, bounds)


def positive_rows(x: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """The rows that count, with weights of at most one. Equal weights are as none."""
    if weights is None:
        return x, None
    weights = weights / weights.max(initial=1e-300)
    if not (counted := weights > 1e-290).all():
        x, weights = x[counted], weights[counted]
    return x, None if (weights == 1).all() else weights
