"""The penalty of random effects with any covariance, such as an intercept and a slope."""

from typing import Annotated

import numpy as np

from lissom.linalg.penalty_matrix import Patch, PenaltyMatrix, PenaltyStack
from lissom.penalties.base import Penalty, PenaltyValue, SearchRange, balanced_range
from lissom.records import Array, Range, record

_WIDEST = 16.0
_STEEPEST = 300.0


@record("CorrelatedPenalty")
class CorrelatedPenalty(Penalty):
    """S = L' diag(λ) L for unit lower triangular L: the modified Cholesky form (Pourahmadi 1999).

    The parameters are the λ, then the exponentials of L's entries by rows. An infinite λ makes an
    effect a multiple of the earlier ones, so a correlation of one is a plateau like any other.
    """

    width: Annotated[int, Range(2, 1_000)]

    @property
    def n_parameters(self) -> int:
        return self.width * (self.width + 1) // 2

    @property
    def size(self) -> int:
        return self.width

    @property
    def multipliers(self) -> Array:
        return np.arange(self.n_parameters) < self.width

    def root(self, values: Array) -> Array:
        """diag(√λ) L"""
        lower = np.eye(self.width)
        lower[np.tri(self.width, k=-1, dtype=bool)] = np.log(values[self.width :])
        return np.sqrt(values[: self.width, None]) * lower

    def at(self, values: Array) -> PenaltyValue:
        width, identity, nothing = self.width, np.eye(self.width), np.zeros(self.width)
        sp, root = values[:width], self.root(values)
        entries = list(enumerate(((a, b) for a in range(width) for b in range(a)), width))

        def both_ways(left: Array, right: Array) -> Patch:
            return Patch(np.outer(left, right) + np.outer(right, left))

        slopes = [Patch(np.outer(row, row), row[None]) for row in root]
        slopes += [both_ways(root[a, a] * root[a], identity[b]) for _, (a, b) in entries]
        bends = {(a, j): slopes[j] for j, (a, _) in entries}
        for j, (a, b) in entries:
            for k, (row, c) in entries[j - width :]:
                if row == a:
                    second = both_ways(sp[a] * identity[b], identity[c]).matrix
                    bends[j, k] = Patch(second - slopes[j].matrix if j == k else second)

        def shares(beta: Array) -> Array:
            back = np.linalg.inv(root)
            return np.array([patch.times(beta.T).T @ back @ back.T for patch in slopes])

        return PenaltyValue(
            PenaltyMatrix(nothing, (Patch(root.T @ root, root),)),
            PenaltyStack(np.zeros((len(slopes), width)), tuple(enumerate(slopes))),
            float(np.log(sp).sum()),
            self.multipliers.astype(float),
            np.zeros((len(slopes), len(slopes))),
            shares,
            {pair: PenaltyMatrix(nothing, (patch,)) for pair, patch in bends.items()},
        )

    def search_range(self, information: Array) -> SearchRange:
        own = balanced_range(np.eye(self.width), information, _WIDEST)
        ends = _STEEPEST * np.array([[-1.0], [0], [1], [1]])
        return SearchRange(*np.hstack([own, ends.repeat(self.n_parameters - self.width, axis=1)]))
