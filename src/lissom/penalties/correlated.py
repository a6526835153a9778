"""The penalty of random effects with any covariance, such as an intercept and a slope."""

from typing import Annotated

import numpy as np

from lissom.linalg.penalty_matrix import Patch, PenaltyMatrix, PenaltyStack
from lissom.penalties.base import Penalty, PenaltyValue, SearchRange, balanced_range
from lissom.records import Array, Range, record

_WIDEST = 16.0
_STEEPEST = 300.0
# Over the information. Rounding in the curvature of L grows with its square, and the error of
# extending derivatives from there falls with it.
_STIFFEST = 5_000.0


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

    def _lower(self, values: Array) -> Array:
        lower = np.eye(self.width)
        lower[np.tri(self.width, k=-1, dtype=bool)] = np.log(values[self.width :])
        return lower

    def root(self, values: Array) -> Array:
        """diag(√λ) L"""
        return np.sqrt(values[: self.width, None]) * self._lower(values)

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

    def linear_curvature(self, values: Array, gradient: Array) -> Array:
        """Lβ has the covariance D = diag(1 / λ), which parameter j moves by -A_j D - D A_j'.

        The function is tr(Γ D), and its gradient -2 tr(A_j D Γ) gives the `weights` Γ.
        """
        width, sp, lower = self.width, values[: self.width], self._lower(values)
        identity, (rows, columns) = np.eye(width), np.tril_indices(width, -1)
        rights = np.vstack([identity / 2, np.linalg.inv(lower)[columns]])
        moves = np.vstack([identity, identity[rows]])[:, :, None] * rights[:, None]
        slopes = np.zeros((width, width))
        slopes[columns, rows] = gradient[width:]
        upper = -sp[:, None] * (np.triu(lower @ slopes, 1) + np.diag(gradient[:width])) / 2
        weights = upper + upper.T
        once = np.tensordot(weights @ moves / sp, moves, ((1, 2), (1, 2)))
        twice = np.tensordot(moves, moves / sp @ weights, ((1, 2), (2, 1)))
        twice[:width] *= self.multipliers / 2
        return 2 * (once + twice + twice.T)

    def softened(self, values: Array, information: Array) -> Array:
        sp, entries = np.split(values, [self.width])
        most = _STIFFEST * np.abs(information).max(axis=0) @ np.linalg.inv(self._lower(values)) ** 2
        return np.append(np.minimum(sp, most + 1e-300), entries)

    def search_range(self, information: Array) -> SearchRange:
        own = balanced_range(np.eye(self.width), information, _WIDEST)
        ends = _STEEPEST * np.array([[-1.0], [0], [1], [1]])
        return SearchRange(*np.hstack([own, ends.repeat(self.n_parameters - self.width, axis=1)]))
