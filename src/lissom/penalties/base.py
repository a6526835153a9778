"""What every penalty offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lissom.linalg.penalty_matrix import PenaltyMatrix, PenaltyStack
from lissom.records import Array

# The search reaches this far, in log λ, past where the data and the penalty weigh the same.
_REACH_BELOW = 20.0
_REACH_ABOVE = 19.0
_FLAT_ABOVE = 3.0


class SearchRange(NamedTuple):
    """The range of each log parameter. Above `plateau`, it has all but removed what it covers."""

    lowest: Array
    first: Array
    plateau: Array
    highest: Array


@dataclass(frozen=True, eq=False)
class PenaltyValue:
    """S (w, w) at given parameters, and its derivatives in their k logarithms ρ.

    `bends` has ∂²S/∂ρ_j∂ρ_k for j ≤ k, less ∂S/∂ρ_j where j = k. So a sum of λ_j S_j has none.
    `shares` takes coefficients (copies, w) to S⁻ ∂S/∂ρ_j times them, (k, copies, w).
    """

    matrix: PenaltyMatrix
    slopes: PenaltyStack
    log_determinant: float  # on the range of S
    gradient: Array  # of that, (k,)
    hessian: Array  # (k, k)
    shares: Callable[[Array], Array]
    bends: Mapping[tuple[int, int], PenaltyMatrix] = field(default_factory=dict)


class Penalty(ABC):
    """β'Sβ on w coefficients, with k parameters that are not negative. Subclasses are records."""

    @property
    @abstractmethod
    def n_parameters(self) -> int: ...

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def multipliers(self) -> Array:
        """Which parameters multiply a matrix, as a smoothing parameter does, (k,)."""
        return np.ones(self.n_parameters, dtype=bool)

    @property
    def has_correlations(self) -> bool:
        return not self.multipliers.all()

    @property
    def is_series(self) -> bool:
        """Whether its states may be as many as the rows, and trade variance with the residuals."""
        return False

    @property
    def links(self) -> Array | None:
        """For a sparse penalty: the pairs of coefficients that it ties together, (2, any)."""
        return None

    @property
    def normals(self) -> Array | None:
        """For a sparse penalty: orthonormal vectors (w, any) to which β is held orthogonal."""
        return None

    @property
    def flat(self) -> Array | None:
        """For a sparse penalty: orthonormal directions (w, any) that are left free."""
        return None

    def penalised(self, active: Array) -> Array:
        """Which coefficients have a penalty, (w,), if only the `active` parameters are not 0."""
        return np.full(self.size, active.any())

    def rank(self, active: Array) -> int:
        return int(self.penalised(active).sum())

    @abstractmethod
    def at(self, values: Array) -> PenaltyValue: ...

    @abstractmethod
    def search_range(self, information: Array) -> SearchRange:
        """From the diagonal of X'WX on each copy of the coefficients, (copies, w)."""

    def linear_curvature(self, values: Array, gradient: Array) -> Array:
        """The Hessian (k, k) of the linear function of the covariance S⁻ that has this gradient.

        The average information lacks it. This is exact for λ S₁, and else serves as an estimate.
        """
        return -np.diag(gradient * self.multipliers)

    def softened(self, values: Array, information: Array) -> Array:
        """The parameters, with any λ lowered that would lose the derivatives to rounding.

        It stays on its plateau. `information` is as in `search_range`.
        """
        return values

    def trials(self, information: Array) -> Array:
        """A path of log parameters (any, k), near which other minima may lie."""
        return np.zeros((0, self.n_parameters))


def balanced_range(diagonals: Array, information: Array, widest: float = np.inf) -> SearchRange:
    """For penalties with these diagonals (k, w). The start leaves 40% of the degrees of freedom.

    A penalty that is not diagonal is rounded when it is added to X'WX, so it may outweigh no
    diagonal entry by more than a factor of exp(widest).
    """
    ranges = np.zeros((4, len(diagonals)))
    for j, diagonal in enumerate(diagonals):
        if (own := diagonal > 0).any():
            weights = np.abs(information[:, own]) if information[:, own].any() else diagonal[own]
            weights = np.maximum(weights, 1e-12 * weights.max() + 1e-300)
            balance = np.sort(np.log(weights / diagonal[own]), axis=None)
            highest = balance[-1] + _REACH_ABOVE
            if widest < np.inf:
                typical = np.atleast_2d(weights).mean(axis=0)
                highest = min(highest, np.log(typical / diagonal[own]).min() + widest)
            first = min(balance[int(0.6 * (len(balance) - 1))], highest - 5)
            plateau = min(balance[-1] + _FLAT_ABOVE, highest)
            ranges[:, j] = balance[0] - _REACH_BELOW, first, plateau, highest
    return SearchRange(*ranges)
