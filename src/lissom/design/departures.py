"""Dense columns whose rows mostly repeat one row's values, as covariates that are mostly 0 give.

Then X = 1 b' + D with sparse D, and X'WX costs the square of D's density.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lissom.records import Array, read_only

_LEAST_COLUMNS = 96
_PROBED_ROWS = 31
_MOST_DENSITY = 0.55


def _kernels() -> Any:
    from lissom.compiled import departures

    return departures


@dataclass(frozen=True, eq=False)
class Departures:
    """D is in the `quads` of `compiled.departures`."""

    common: Array  # b
    quads: tuple[Array, ...]

    @classmethod
    def of(cls, dense: Array) -> "Departures | None":
        """The departures of X (n, a multiple of four). None if dense products are faster."""
        if dense.shape[1] < _LEAST_COLUMNS or len(dense) < _PROBED_ROWS:
            return None
        probed = dense[np.linspace(0, len(dense) - 1, _PROBED_ROWS).astype(int)]
        common = np.sort(probed, axis=0)[_PROBED_ROWS // 2]
        if (probed != common).reshape(-1, 4).any(axis=1).mean() > _MOST_DENSITY:
            return None
        return cls(common, _kernels().gather(dense, common))

    def times(self, beta: Array) -> Array:
        return _kernels().times(*self.quads[:3], read_only(beta)) + self.common @ beta

    def transposed_times(self, v: Array) -> Array:
        out = v.sum() * self.common
        _kernels().add_transposed_times(*self.quads[:3], read_only(v), out)
        return out

    def add_half_gram(self, w: Array, out: Array) -> None:
        """As `Design.add_half_gram`."""
        shared = self.transposed_times(w) - w.sum() / 2 * self.common
        _kernels().add_half_gram(*self.quads, read_only(w), self.common, shared, out)

    def quadratic(self, middle: Array) -> Array:
        """diag(X middle X'), where `middle` is symmetric and may have more columns than X."""
        pulled = middle[: len(self.common), : len(self.common)] @ self.common
        out = self.times(2 * pulled) - self.common @ pulled
        _kernels().add_quadratic(*self.quads, np.ascontiguousarray(middle), out)
        return out
