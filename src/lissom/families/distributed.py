"""Probabilities, quantiles and draws for families whose response has a SciPy distribution."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from lissom.families.base import Family
from lissom.records import Array


class Distributed(Family):
    """A family whose response is `_unit` times a variable with the law `_distribution`."""

    discrete: ClassVar[bool] = False

    @abstractmethod
    def _distribution(self, stats: Any, eta: Array, w: Array, theta: Array, scale: float) -> Any:
        """A frozen distribution from the module `stats`, with parameters for each row."""

    def _unit(self, w: Array, scale: float) -> Array | float:
        return 1.0

    def step(self, w: Array, scale: float) -> Array | None:
        return np.broadcast_to(self._unit(w, scale), w.shape) if self.discrete else None

    def _law(self, eta: Array, w: Array, theta: Array, scale: float) -> Any:
        from scipy import stats

        # An exact fit has a scale of zero, which SciPy refuses.
        return self._distribution(stats, eta, w, theta, max(scale, 1e-200))

    def cdf(
        self, y: Array, eta: Array, w: Array, theta: Array, scale: float
    ) -> tuple[Array, Array]:
        law, value = self._law(eta, w, theta, scale), y / self._unit(w, scale)
        if self.discrete:
            return law.cdf(np.rint(value) - 1), law.cdf(np.rint(value))
        below = law.cdf(value)
        return below, below

    def sample(
        self, eta: Array, w: Array, theta: Array, scale: float, random: np.random.Generator
    ) -> Array:
        law = self._law(eta, w, theta, scale)
        return law.rvs(size=eta.shape[1], random_state=random) * self._unit(w, scale)

    def quantile(self, p: float, eta: Array, w: Array, theta: Array, scale: float) -> Array:
        return self._law(eta, w, theta, scale).ppf(p) * self._unit(w, scale)
