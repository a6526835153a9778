"""A smooth's basis learnt from the data, with mgcv's default sizes and knots."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from lissom.bases import thin_plate
from lissom.bases.basis import Basis
from lissom.bases.cubic import cubic_regression, cyclic_cubic, spread_knots
from lissom.bases.penalised_bsplines import (
    cyclic_p_spline,
    derivative_penalised,
    even_knots,
    p_spline,
)
from lissom.bases.radial import default_order, monomial_powers, monomials
from lissom.bases.spline import SplineBasis, clamped_knots
from lissom.data.hashing import hashed, joint_hashes
from lissom.errors import DataError, FormulaError, warn
from lissom.linalg.diagonalise import turned_towards
from lissom.records import Array
from lissom.terms.limits import MOST_BASIS_SIZE, require_columns
from lissom.terms.smooth_spec import MarginSpec
from lissom.terms.training import Training

# mgcv makes a thin plate basis from all distinct points up to this many, and then from a sample.
_MOST_CENTRES = 2_000
_MANY_ROWS = 20_000


def most_points(spec: MarginSpec) -> int:
    """How many distinct points a basis in several variables is learnt from."""
    return max(2 * _MOST_CENTRES, 8 * (spec.k or 0))


@dataclass(frozen=True, eq=False)
class BasisLearner:
    """Learns one margin of the smooth `label`, and adds to `notes` what the summary should say."""

    spec: MarginSpec
    label: str
    training: Training
    knots: Mapping[str, Array]
    notes: list[str]
    in_tensor: bool = False

    def learn(self) -> Basis:
        for key in self.spec.keys:
            if len(self.training.spread(key).distinct) < 2:
                raise DataError(
                    f"{self.training.variables[key].label!r} has only one value, so {self.label} "
                    "has nothing to fit. Leave it out of the formula."
                )
            if not 1e-30 < (span := np.ptp(self.training.spread(key).distinct[[0, -1]])) < 1e30:
                raise DataError(f"{self._name} spans {span:g}, too extreme to smooth. Rescale it.")
        require_columns(self.label, self.spec.k or 0, MOST_BASIS_SIZE)
        bs = self.spec.bs
        if len(self.spec.keys) == 1 and len(self._distinct) == 2 and self._given is None:
            self._size(2, 2, 2)
            self.notes.append(f"{self.label} is a straight line: {self._name} has two values.")
            return SplineBasis(clamped_knots(self._distinct, 1), 1, np.eye(2))
        if bs in ("tp", "ts"):
            basis = self._thin_plate()
        elif bs in ("cr", "cs", "cc"):
            basis = self._cubic()
        else:
            basis = self._cyclic_bsplines() if bs == "cp" else self._bsplines()
        if bs not in ("cr", "cs", "cc") and len(self.spec.keys) == 1 and self._given is None:
            self._check_resolution(1e-3 if bs in ("tp", "ts") else 0.2 / basis.size)
        return _shrunk(basis, bs) if bs in ("ts", "cs") else basis

    @property
    def _name(self) -> str:
        return ", ".join(repr(self.training.variables[key].label) for key in self.spec.keys)

    @property
    def _distinct(self) -> Array:
        return self.training.spread(self.spec.keys[0]).distinct

    @property
    def _given(self) -> Array | None:
        knots = self.knots.get(self.spec.keys[0])
        return None if knots is None else np.unique(knots)

    def _order(self, position: int, default: int) -> int:
        order = self.spec.m[position] if position < len(self.spec.m) else None
        return default if order is None else order

    def _size(self, default: int, least: int, distinct: int, may_exceed: bool = False) -> int:
        k = self.spec.k
        if k is None:
            k = max(5 ** len(self.spec.keys) if self.in_tensor else default, least)
            if k > distinct:
                k = max(distinct, least)
                if distinct > 2:
                    self.notes.append(
                        f"{self.label} has k={k}, as {self._name} has {distinct} distinct values."
                    )
        elif k < least:
            warn(f"{self.label} needs k of at least {least}, so it has k={least}, not {k}.")
            k = least
        if k > distinct and not may_exceed:
            raise DataError(
                f"{self.label} has k={k}, but {self._name} has only {distinct} distinct values. "
                + (f"Use k={distinct} or less." if distinct >= least else "Use a simpler term.")
            )
        return k

    def _check_resolution(self, finest: float) -> None:
        distinct = self._distinct
        bulk = distinct[-1 - len(distinct) // 20] - distinct[len(distinct) // 20]
        if bulk < finest * (distinct[-1] - distinct[0]):
            message = (
                f"{self.label}: nearly all values of {self._name} lie in a sliver of its range, "
                'and this basis may not resolve the curve there. Use bs="cr", or take its log.'
            )
            self.notes.append(message)
            warn(message)

    def _knot_error(self, wanted: str) -> FormulaError:
        count = 0 if self._given is None else len(self._given)
        return FormulaError(
            f"{self.label} needs {wanted} distinct knots for {self._name}, but has {count}."
        )

    def _require_within(self, low: float, high: float) -> None:
        if self._distinct[0] < low or self._distinct[-1] > high:
            raise DataError(
                f"{self._name} runs from {self._distinct[0]:g} to {self._distinct[-1]:g}, but the "
                f"knots of {self.label} cover only {low:g} to {high:g}. Widen them."
            )

    def _warn_of_period(self) -> None:
        distinct = self._distinct
        gaps = np.diff(distinct) if len(distinct) <= 1_500 else np.arange(2)
        if np.allclose(gaps, gaps[0]) or (len(distinct) <= 1_500 and not (distinct % 1).any()):
            low, high = distinct[0], distinct[-1]
            warn(
                f"{self.label} joins {self._name} = {high:g} to {low:g}, as if they were one "
                f"point. If they are not, give the period: "
                f"knots={{{self._name}: [{low:g}, {high + gaps.min():g}]}}."
            )

    def _cubic(self) -> SplineBasis:
        cyclic, given, distinct = self.spec.bs == "cc", self._given, self._distinct
        build, least = (cyclic_cubic, 4) if cyclic else (cubic_regression, 3)
        if given is not None and not (cyclic and len(given) == 2):
            if len(given) != (self.spec.k or len(given)) or len(given) < least:
                raise self._knot_error(f"k={self.spec.k}" if self.spec.k else f"{least} or more")
            require_columns(self.label, len(given), MOST_BASIS_SIZE)
            return build(given)
        if given is not None:
            self._require_within(*given)
            inside = distinct[(distinct > given[0]) & (distinct < given[1])]
            distinct = np.concatenate([given[:1], inside, given[1:]])
        elif cyclic:
            self._warn_of_period()
        return build(spread_knots(distinct, self._size(10, least, len(distinct))))

    def _cyclic_bsplines(self) -> SplineBasis:
        degree = self._order(0, 2) + 1
        order, breaks = self._order(1, degree - 1), self._given
        size = self._size(10, max(degree, order + 1), len(self._distinct), may_exceed=True)
        if breaks is None:
            self._warn_of_period()
            breaks = self._distinct[[0, -1]]
        if len(breaks) not in (2, size + 1):
            raise self._knot_error(f"2 or k + 1 = {size + 1}")
        self._require_within(breaks[0], breaks[-1])
        if len(breaks) == 2:
            breaks = np.linspace(breaks[0], breaks[1], size + 1)
        return cyclic_p_spline(breaks, degree, order)

    def _bsplines(self) -> SplineBasis:
        by_differences = self.spec.bs == "ps"
        degree = self._order(0, 2) + 1 if by_differences else self._order(0, 3)
        orders = [self._order(j, max(degree - 1, 0)) for j in range(1, max(len(self.spec.m), 2))]
        if not by_differences and max(orders) > degree:
            raise FormulaError(f"{self.label} cannot penalise a derivative above its degree.")
        least = max(degree, *orders) + 1
        size = self._size(10, least, len(self._distinct), may_exceed=True)
        knots = self._distinct[[0, -1]] if self._given is None else self._given
        if len(knots) == 2:
            self._require_within(*knots)
            knots = even_knots(knots[0], knots[1], size, degree)
        elif len(knots) != size + degree + 1:
            raise self._knot_error(f"2 or {size + degree + 1}")
        self._require_within(knots[degree], knots[-degree - 1])
        if by_differences:
            return p_spline(knots, degree, orders[0])
        return derivative_penalised(knots, degree, orders)

    def _thin_plate(self) -> SplineBasis | thin_plate.ThinPlateBasis:
        keys, dimension = self.spec.keys, len(self.spec.keys)
        order = self._order(0, 0)
        order = order if 2 * order > dimension else default_order(dimension)
        polynomials = math.comb(order - 1 + dimension, dimension)
        require_columns(self.label, polynomials, MOST_BASIS_SIZE)
        points, count = self._points()
        size = self._size(polynomials + (8, 27, 100)[min(dimension, 3) - 1], polynomials + 1, count)
        shift = np.array([self.training.spread(key).mean for key in keys])
        if dimension > 1:
            values = monomials(points - shift, monomial_powers(dimension, order - 1))
            if (
                np.linalg.matrix_rank(values / np.linalg.norm(values, axis=0).clip(1e-300))
                < polynomials
            ):
                raise DataError(
                    f"The points of {self._name} lie on a line or a plane, so {self.label} is not "
                    "determined. Smooth fewer variables together."
                )
        centres, masses = points, None
        # With many rows, fewer centres keep X'WX in the cache.
        on_a_line = 48 if len(self.training) > 5_000 else 128
        enough = max(on_a_line, 3 * size) if dimension == 1 else max(200, 4 * size)
        many_rows = len(self.training) > _MANY_ROWS and dimension == 1 and count > 250
        if self._given is None and count > enough and (count > _MOST_CENTRES or many_rows):
            if dimension == 1:
                ranks = self.training.spread(keys[0]).ranks
                line, masses = thin_plate.centres_on_a_line(points[:, 0], enough, ranks)
                centres = line[:, None]
            else:
                centres, masses = thin_plate.centres_in_space(points, enough)
        basis = thin_plate.thin_plate_regression(centres, size, order, shift, masses)
        sample = self.training.sample(keys)
        values = basis.evaluate(np.column_stack([sample.columns[key] for key in keys]))
        factors = (sample.weights @ values**2 / sample.weights.sum()) ** -0.5
        without_polynomials = self._order(1, 1) == 0 and self.spec.bs == "tp"
        return thin_plate.rescaled(basis, factors[: size - polynomials * without_polynomials])

    def _points(self) -> tuple[Array, int]:
        """Distinct points and their number. Of very many, a choice and a lower bound."""
        keys = self.spec.keys
        if self._given is not None:
            if len({len(self.knots.get(key, ())) for key in keys}) > 1:
                raise FormulaError(f"{self.label} needs equally many knots for {self._name}.")
            points = np.unique(np.column_stack([self.knots[key] for key in keys]), axis=0)
            require_columns(self.label, len(points), MOST_BASIS_SIZE)
            return points, len(points)
        if len(keys) == 1:
            return self._distinct[:, None], len(self._distinct)
        columns, most = [self.training.columns[key] for key in keys], most_points(self.spec)
        # Chosen by hash, so that data which are read in parts give the same points.
        hashes, rows = joint_hashes(map(hashed, columns)), np.zeros(0, dtype=int)
        if len(hashes) > 8 * most:
            rows = self._distinct_among(
                np.flatnonzero(hashes <= np.partition(hashes, 2 * most)[2 * most])
            )
        if len(rows) <= most:
            rows = self._distinct_among(np.arange(len(hashes)))
        if (count := len(rows)) > most:
            rows = rows[np.sort(np.argpartition(hashes[rows], most)[:most])]
        return np.column_stack([column[rows] for column in columns]), count

    def _distinct_among(self, rows: Array) -> Array:
        """One of these rows for each point, found by sorting along a direction that no grid has."""
        position = np.zeros(len(rows))
        for axis, key in enumerate(self.spec.keys):
            low, high = self.training.spread(key).distinct[[0, -1]]
            position += (self.training.columns[key][rows] - low) * (math.pi**-axis / (high - low))
        order = np.argsort(position)
        return rows[order[np.append(True, np.diff(position[order]) != 0)]]


def _shrunk(basis: SplineBasis | thin_plate.ThinPlateBasis, bs: str) -> Basis:
    """The penalty extended to its null space, at a tenth of its smallest eigenvalue."""
    root = basis.penalty_roots[0]
    _, singular, right = np.linalg.svd(root)
    null = right[len(root) :]
    if bs == "cs":  # as in mgcv, the part that holds the first knot's value has a tenth again
        null = turned_towards(null[:, 0]).T @ null * [[0.1**0.5], [1]]
    return replace(basis, penalty_roots=(np.vstack([root, null * singular[-1] * 0.1**0.5]),))
