"""The penalty of latent AR(1) series."""

from dataclasses import field
from functools import cached_property
from typing import Annotated

import numpy as np

from lissom.linalg.pattern import SparsePattern
from lissom.linalg.penalty_matrix import Patch, PenaltyMatrix, PenaltyStack
from lissom.linalg.sparse_ldl import SparseLDL
from lissom.penalties.base import Penalty, PenaltyValue, SearchRange, balanced_range
from lissom.records import Array, Positive, Range, Shape, record, require

_WIDEST = 12.0
_STEEPEST = 10.0
_TRIED_LOG_ODDS = np.array([-6, -4, -2.5, -1, 1, 2.5, 4, 6, 8])
_TRIED_ERRORS = 2.0


class _Layout:
    """Where the states' weights go in S. They depend on the gap alone, so each is found once.

    Weights are (3, gaps): on a state's own square, on its product with the one before, and on that
    one's square. The first of a series has a gap of zero here.
    """

    def __init__(self, before: Array, gaps: Array) -> None:
        from scipy.sparse import coo_array, triu

        here, size = np.arange(len(before)), len(before)
        self.gaps, kinds, self.counts = np.unique(
            gaps * (before != here), return_inverse=True, return_counts=True
        )
        rows, columns = np.r_[here, here, before, before], np.r_[here, before, here, before]
        entries, places = np.unique(rows * size + columns, return_inverse=True)
        weights = (np.array([[0], [1], [1], [2]]) * len(self.gaps) + kinds).ravel()
        self._sums = coo_array((np.repeat([1.0, -1, -1, 1], size), (places, weights))).tocsr()
        rows, columns = np.divmod(entries, size)
        self._ones = coo_array((np.ones(len(entries)), (rows, columns))).tocsr()
        self._pattern, self._upper = SparsePattern.of(triu(self._ones)), rows <= columns

    def matrix(self, weights: Array) -> PenaltyMatrix:
        sparse = self._ones.copy()
        sparse.data = self._sums @ weights.ravel()
        return PenaltyMatrix(np.zeros(self._pattern.size), (Patch(sparse),))

    def inverse(self, weights: Array) -> SparseLDL:
        return SparseLDL(self._pattern, (self._sums @ weights.ravel())[self._upper])


@record("AutoregressivePenalty")
class AutoregressivePenalty(Penalty):
    """β'Sβ = λ Σ (β_i - c_i β_before)² / (1 - c_i²), with c_i = ρ to the power of i's gap.

    The first of a series has itself `before` it, and c = 0. The second parameter is ρ's odds. Where
    all gaps are whole, ρ may be negative, and the odds are (1 + ρ) / (1 - ρ).
    """

    before: Annotated[Array, Shape("w", int), Range(0, below="w")]
    gaps: Annotated[Array, Shape("w"), Range(above=0)]
    unit: Positive = 1.0  # the time that a gap of one stands for
    # Each series' last state, and its time.
    ends: Annotated[Array, Shape("g", int), Range(0, below="w")] = field(
        default_factory=lambda: np.empty(0, int)
    )
    last_times: Annotated[Array, Shape("g")] = field(default_factory=lambda: np.empty(0))
    keeps_points: bool = False  # whether its times are uneven, and some are those of a few rows

    own_points = (
        "The states of ar1() are named by the rows' own times, and the file would hold those. To "
        "allow that, save with keep_points=True, or --keep-points on the command line."
    )

    def _validate(self) -> None:
        require(len(self.before), "a series is empty")

    @property
    def n_parameters(self) -> int:
        return 2

    @property
    def size(self) -> int:
        return len(self.before)

    @property
    def multipliers(self) -> Array:
        return np.array([True, False])

    @property
    def is_series(self) -> bool:
        return True

    @property
    def links(self) -> Array:
        return np.array([np.arange(self.size), self.before])

    @cached_property
    def _lowest(self) -> float:
        return 0.0 if (self.gaps % 1).any() else -1.0

    def correlation(self, odds: float) -> float:
        """ρ, across a gap of one."""
        return (odds + self._lowest) / (odds + 1)

    @cached_property
    def _layout(self) -> _Layout:
        return _Layout(self.before, self.gaps)

    def at(self, values: Array) -> PenaltyValue:
        (sp, odds), layout = values, self._layout
        follows, gaps = layout.gaps > 0, np.where(layout.gaps > 0, layout.gaps, 1)
        rho = self.correlation(odds)
        rise = (1 - self._lowest) * odds / (odds + 1) ** 2
        # c and w = 1 / (1 - c²), each with two derivatives in the log odds.
        c, per_rho = follows * rho**gaps, follows * gaps * rho ** (gaps - 1)
        c1 = per_rho * rise
        c2 = follows * gaps * (gaps - 1) * rho ** np.where(gaps == 1, 0, gaps - 2) * rise**2
        c2 += c1 * (1 - odds) / (1 + odds)
        w = 1 / (1 - c**2)
        w1 = 2 * c * c1 * w**2
        w2 = 2 * (c1**2 + c * c2) * w**2 + 4 * c * c1 * w * w1
        plain = sp * np.array([w, c * w, w - 1])
        slope = sp * np.array([w1, c1 * w + c * w1, w1])
        bend = sp * np.array([w2, c2 * w + 2 * c1 * w1 + c * w2, w2])
        matrix, turn = layout.matrix(plain), layout.matrix(slope)

        def shares(beta: Array) -> Array:
            return np.array([beta, layout.inverse(plain).times(turn @ beta.T).T])

        return PenaltyValue(
            matrix,
            PenaltyStack.of([matrix, turn]),
            float(layout.counts @ np.log(sp * w)),
            np.array([self.size, layout.counts @ (w1 / w)]),
            np.diag([0, layout.counts @ (w2 / w - (w1 / w) ** 2)]),
            shares,
            {(0, 1): turn, (1, 1): layout.matrix(bend - slope)},
        )

    def search_range(self, information: Array) -> SearchRange:
        # States are alike, and one that its row says nothing of must not limit the rest.
        own = balanced_range(np.ones((1, 1)), information.reshape(-1, 1), _WIDEST)
        return SearchRange(*np.hstack([own, [[-_STEEPEST], [1.0], [_STEEPEST], [_STEEPEST]]]))

    def trials(self, information: Array) -> Array:
        """Each correlation, with a variance that lies two of its standard errors above zero.

        A search from the wrong correlation finds no variance, and then nothing moves it on.
        """
        rho = np.array([self.correlation(odds) for odds in np.exp(_TRIED_LOG_ODDS)])
        overlap = np.minimum((1 + rho**2) / (1 - rho**2), self.size)
        precision = (np.abs(information).mean() + 1e-300) * np.sqrt(information.size * overlap / 2)
        return np.column_stack([np.log(precision / _TRIED_ERRORS), _TRIED_LOG_ODDS])
