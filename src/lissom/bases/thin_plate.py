"""Thin plate regression splines: the leading eigenvectors of the radial matrix (Wood 2003)."""

from collections.abc import Callable
from dataclasses import field
from typing import Annotated

import numpy as np

from lissom.bases.basis import Basis
from lissom.bases.cubic import cubic_from_derivatives
from lissom.bases.low_rank import leading_weights, padded_root
from lissom.bases.radial import (
    monomial_powers,
    monomials,
    radial_matrix,
    radial_slope,
    require_plate,
)
from lissom.bases.spline import SplineBasis, clamped_knots
from lissom.errors import DataError
from lissom.parallel import map_threads, row_slices
from lissom.records import UNSAVED, Array, Range, Shape, record

_CELLS_PER_BLOCK = 65_536


@record("ThinPlateBasis")
class ThinPlateBasis(Basis):
    """The functions [η(|x - shift - centres|), polynomials(x - shift)] @ mapping."""

    shift: Annotated[Array, Shape("d")]
    centres: Annotated[Array, Shape("_ d")]
    order: Annotated[int, Range(1, 50)]
    mapping: Annotated[Array, Shape("_ _")]
    penalty_roots: tuple[Array, ...] = field(default=(), metadata=UNSAVED)

    def _validate(self) -> None:
        require_plate(self.centres, self.order, len(self.mapping))

    @property
    def size(self) -> int:
        return self.mapping.shape[1]

    @property
    def edges(self) -> list[Array]:
        ends = np.array([self.centres.min(axis=0), self.centres.max(axis=0)]) + self.shift
        return list(np.linspace(ends[0], ends[1], 9).T)

    def roughness(self, derivative: int = 2) -> Array:
        """At the spline's own order, the thin plate penalty over all of space."""
        return self.penalties[0] if derivative == self.order else super().roughness(derivative)

    def _combine(self, x: Array, radial: Callable[[Array], Array], *derivative: int) -> Array:
        x = x.reshape(len(x), len(self.shift)) - self.shift
        count = len(self.centres)
        powers = monomial_powers(len(self.shift), self.order - 1)
        polynomials, values = monomials(x, powers, *derivative), np.empty((len(x), self.size))

        def fill(rows: slice) -> None:
            np.matmul(np.hstack([radial(x[rows]), polynomials[rows]]), self.mapping, values[rows])

        blocks = row_slices(len(x), max(_CELLS_PER_BLOCK // count, self.size, 64))
        map_threads(fill, blocks)
        return values

    def evaluate(self, x: Array, derivative: int = 0, axis: int = 0) -> Array:
        if derivative > 1:
            raise DataError("A thin plate basis gives first derivatives only.")
        if derivative:
            return self._combine(
                x, lambda u: radial_slope(u, self.centres, self.order, axis), 1, axis
            )
        return self._combine(x, lambda u: radial_matrix(u, self.centres, self.order))

    def evaluate_many(self, x: Array) -> Array:
        return self._combine(x, lambda u: radial_matrix(u, self.centres, self.order, compiled=True))


def _radial_weights(
    times: Callable[[Array], Array], polynomials: Array, root: Array, size: int
) -> tuple[Array, Array]:
    """Columns δ of radial weights, orthogonal to the polynomials, and their penalty δ'Eδ."""
    values, vectors = leading_weights(times, root, size)
    # Reflecting from the last row up gives the columns that mgcv has, and so its scale of `sp`.
    overlaps = vectors.T @ polynomials
    overlaps[np.abs(overlaps) < 1e-11 * np.abs(overlaps).max(axis=0)] = 0  # zero by symmetry
    orthogonal = np.linalg.qr(overlaps[::-1], mode="complete")[0]
    free = orthogonal[::-1, : polynomials.shape[1] - 1 : -1]
    return vectors @ free, free.T @ (values[:, None] * free)


def _integrate_cubics(knots: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Σ_j δ_j |x - knot_j|³ / 12 and two derivatives at the knots, in O(knots) for each δ."""
    gaps, reach = np.diff(knots)[:, None], knots - knots[0]

    def running(first: Array, steps: Array) -> Array:
        return np.concatenate([first[None], steps]).cumsum(axis=0)

    totals = np.cumsum(weights, axis=0)
    rises = (totals[:-1] - totals[-1] / 2) * gaps
    curvatures = running(reach @ weights / 2, rises)
    slopes = running(-(reach**2) @ weights / 4, gaps * (curvatures[:-1] + rises / 2))
    steps = gaps * (slopes[:-1] + gaps * (curvatures[:-1] / 2 + rises / 6))
    return running(reach**3 @ weights / 12, steps), slopes, curvatures


def _on_a_line(knots: Array, root: Array, size: int, shift: float) -> SplineBasis:
    """In one variable the basis is a natural cubic spline with a knot at each centre."""
    span = knots[-1] - knots[0]
    unit = (knots - shift) / span
    line = np.column_stack([np.ones(len(unit)), unit])

    def by_sums(weights: Array) -> Array:
        return _integrate_cubics(unit, weights.reshape(len(unit), -1))[0].reshape(weights.shape)

    times = by_sums if len(unit) > 400 else radial_matrix(unit[:, None], unit[:, None], 2).dot
    weights, _ = _radial_weights(times, line, root, size)
    values, slopes, curvatures = _integrate_cubics(unit, weights)
    curvatures[[0, -1]] = 0
    flat = np.zeros_like(line)
    return cubic_from_derivatives(
        knots,
        np.hstack([values, line]),
        np.hstack([slopes, flat + [0, 1]]) / span,
        np.hstack([curvatures, flat]) / span**2,
    )


def thin_plate_regression(
    centres: Array, size: int, order: int, shift: Array, root: Array | None = None
) -> SplineBasis | ThinPlateBasis:
    """mgcv's "tp" on distinct centres (c, d), sorted if d = 1. The polynomials come last.

    `root` is that of the masses of points that the centres stand for.
    """
    root = np.ones(len(centres)) if root is None else root
    if centres.shape[1] == 1 and order == 2:
        return _on_a_line(centres[:, 0], root, size, float(shift[0]))
    centres = centres - shift
    radial = radial_matrix(centres, centres, order)
    polynomials = monomials(centres, monomial_powers(centres.shape[1], order - 1))
    weights, penalty = _radial_weights(radial.__matmul__, polynomials, root, size)
    mapping, root = padded_root(weights, penalty, size)
    return ThinPlateBasis(shift, centres, order, mapping, (root,))


def as_broken_lines(basis: ThinPlateBasis) -> SplineBasis:
    """A basis of order one in one variable as lines between its centres, level beyond them."""
    centres = basis.centres[:, 0] + basis.shift
    breaks = np.concatenate([2 * centres[:1] - centres[1], centres, 2 * centres[-1:] - centres[-2]])
    values = np.pad(basis.evaluate(centres), [(1, 1), (0, 0)], mode="edge")
    return SplineBasis(clamped_knots(breaks, 1), 1, values, "linear", basis.penalty_roots)
