"""A fitted `lo()` term: a polynomial, which has coefficients, and a curve, which has none.

Only the curves need `lissom.local`, so it is imported when one is first evaluated.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Annotated

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from lissom.bases import radial
from lissom.bases.basis import Basis
from lissom.design.blocks import Columns
from lissom.errors import DataError
from lissom.inference.linear_forms import Forms, form_chunks
from lissom.parallel import map_threads
from lissom.records import Array, Finite, Positive, Range, Shape, record, require
from lissom.terms.model import Model, Part

if TYPE_CHECKING:
    from lissom.local.surface import Surface

POINTWISE = "The errors of a lo() term are known only point by point, so {}. Use s() for that."


@record("LocalBasis")
class LocalBasis(Basis):
    """The centred polynomial of a `lo()` term, which is fitted with the other terms."""

    centres: Annotated[Array, Shape("d")]
    spreads: Annotated[Array, Shape("d"), Range(above=0)]
    degree: Annotated[int, Range(1, 2)]
    means: Annotated[Array, Shape("_")]

    def _validate(self) -> None:
        count = math.comb(self.dimension + self.degree, self.degree)
        require(self.size + 1 == count, "its polynomial has other terms")

    @property
    def dimension(self) -> int:
        return len(self.centres)

    @property
    def size(self) -> int:
        return len(self.means)

    def monomials(self, x: Array) -> Array:
        """(m, size + 1) at points (m, d), with the constant first."""
        from lissom.local.problem import exponents

        standard = (x.reshape(len(x), self.dimension) - self.centres) / self.spreads
        return radial.monomials(standard, exponents(self.dimension, self.degree))

    def evaluate(self, x: Array, derivative: int = 0, axis: int = 0) -> Array:
        if derivative:
            raise DataError("A lo() term has no derivative with errors. Use s() for that.")
        return self.monomials(x)[:, 1:] - self.means


@record("LocalCurve")
class LocalCurve:
    """A loess of partial residuals, less the weighted least-squares polynomial `trend` of it.

    Rows are pooled at the distinct `x`. `trend_inverse` inverts the polynomial's cross products.
    """

    x: Annotated[Array, Shape("n _")]
    residuals: Annotated[Array, Shape("n")]
    weights: Annotated[Array, Shape("n"), Range(0)]
    span: Positive
    degree: Annotated[int, Range(1, 2)]
    trend: Annotated[Array, Shape("p")]
    trend_inverse: Annotated[Array, Shape("p p")]

    def _validate(self) -> None:
        require(len(self.x) > 1 and self.weights.any(), "it has too few rows")

    @cached_property
    def surface(self) -> "Surface":
        from lissom.local.loess import loess_smoother

        smoother = loess_smoother(self.x, self.span, self.degree, scaled=False)
        return smoother.fit(self.residuals, self.weights)

    def at(self, x: Array) -> Array:
        """The loess and its leverage (2, m), at points in spatial order."""
        surface = self.surface
        if np.array_equal(x, surface.problem.sites.x):  # as for residuals
            table = surface.at_sites
        else:
            table = surface.table(surface.scaled(x))
        return table + np.array([[surface.level], [0]])


@record("ErrorModes")
class ErrorModes:
    """The k shapes that a curve's error is a mix of: cosines of the ranks, less a polynomial."""

    quantiles: Annotated[Array, Shape("d _", ascending=True)]
    frequencies: Annotated[Array, Shape("_ d", int), Range(0, 1000)]
    mapping: Annotated[Array, Shape("_ _")]  # from the cosines and then the monomials

    def slowest(self, x: Array) -> Array:
        """The cosine of frequency one along each axis, (d, m). Sorted points are far quicker."""
        angles = np.linspace(0, np.pi, self.quantiles.shape[1])
        return np.cos([np.interp(*own, angles) for own in zip(x.T, self.quantiles, strict=True)])

    def cosines(self, slowest: Array) -> Array:
        """(any, m)"""
        axes = zip(slowest, self.frequencies.T, strict=True)
        return reduce(np.multiply, [chebvander(c, own.max(initial=0)).T[own] for c, own in axes])

    def at(self, slowest: Array, monomials: Array) -> Array:
        """(k, m)"""
        return self.mapping.T @ np.vstack([self.cosines(slowest), monomials.T])


@record("LocalCurves")
class LocalCurves:
    """The curves of a model's last terms, which add to the linear predictor beside Xβ.

    For one standard normal z, the error of a curve is its modes times its rows of `mixing @ z`,
    and β has the further error `in_beta @ z`, both in units of the noise. For each curve's test,
    `gains` is the deviance that it saves, and `dfs` is tr(2S - S'S) - 1. `rank` is what the curves
    add to the model's tr(2F - FF).
    """

    curves: Annotated[tuple[LocalCurve, ...], Shape("c")]
    modes: Annotated[tuple[ErrorModes, ...], Shape("c")]
    mixing: Annotated[Array, Shape("k k")]
    in_beta: Annotated[Array, Shape("_ k")]
    gains: Annotated[Array, Shape("c")]
    dfs: Annotated[Array, Shape("c")]
    rank: Finite

    def require_suits(self, model: Model) -> None:
        """Refuse a model file whose curves do not suit its terms."""
        parts = local_parts(model)
        require(len(parts) == len(self.curves), "it has other local terms")
        sizes = model.size, sum(modes.mapping.shape[1] for modes in self.modes)
        require(self.in_beta.shape == sizes, "its curves have other errors")
        for part, curve, modes in zip(parts, self.curves, self.modes, strict=True):
            basis, count = _polynomial(part), len(curve.trend)
            require(
                curve.x.shape[1] == len(modes.quantiles) == basis.dimension
                and count == basis.size + 1 == len(modes.mapping) - len(modes.frequencies)
                and modes.quantiles.size,
                "its curve has other variables",
            )

    def errors(self, model: Model, parts: Collection[Part], columns: Columns, n_rows: int) -> Array:
        """(n, k): what each entry of z adds to the sum of some parts' curves, by their modes."""
        total, end = np.zeros((n_rows, len(self.mixing))), 0
        for part, modes in zip(local_parts(model), self.modes, strict=True):
            mixing = self.mixing[end : (end := end + modes.mapping.shape[1])]
            if part in parts:
                x = part.placed.term.margins[0].points(columns).reshape(n_rows, -1)
                total += modes.at(modes.slowest(x), _polynomial(part).monomials(x)).T @ mixing
        return total

    def moments(
        self,
        model: Model,
        parts: Collection[Part],
        signed: Sequence[tuple[float, Columns]],
        n_rows: int,
        forms_at: Callable[[slice], Forms] | None = None,
    ) -> tuple[Array, Array]:
        """What the curves add to a sum of parts (n,), and to its variance in units of the noise's.

        The parts are summed over each sign and set of points in `signed`. `forms_at` gives some
        rows of that sum in β. Without it, the variance is left at zero.
        """
        from lissom.neighbors.sites import spatial_order

        values, variances = np.zeros((2, n_rows))
        present, mixings, end = [], [], 0
        for part, curve, modes in zip(local_parts(model), self.curves, self.modes, strict=True):
            mixing = self.mixing[end : (end := end + modes.mapping.shape[1])]
            for sign, columns in signed if part in parts and n_rows else ():
                basis = _polynomial(part)
                x = part.placed.term.margins[0].points(columns).reshape(n_rows, basis.dimension)
                ranked = x.take(order := spatial_order(x), axis=0)
                found = [*curve.at(ranked), *(modes.slowest(ranked) if forms_at else ())]
                table = np.empty((len(found), n_rows))
                for into, own in zip(table, found, strict=True):
                    into[order] = own
                present.append((sign, curve, modes, basis, x, table))
                mixings.append(mixing)

        def fill(rows: slice) -> None:
            errors = []
            for sign, curve, modes, basis, x, table in present:
                monomials = basis.monomials(x[rows])
                values[rows] += sign * (table[0, rows] - monomials @ curve.trend)
                if forms_at:
                    # The modes give the error's direction, and its squared length is the exact
                    # leverage beyond the trend's.
                    shapes = modes.at(table[2:, rows], monomials)
                    of_trend = np.einsum("im,im->m", curve.trend_inverse @ monomials.T, monomials.T)
                    squares = np.einsum("km,km->m", shapes, shapes).clip(1e-300)
                    shapes *= sign * np.sqrt((table[1, rows] - of_trend).clip(0) / squares)
                    errors.append(shapes)
            if forms_at:
                total = forms_at(rows).times(self.in_beta)
                for shapes, mixing in zip(errors, mixings, strict=True):
                    total += shapes.T @ mixing
                variances[rows] = np.einsum("ij,ij->i", total, total)

        # A chunk has several arrays as wide as `mixing`, which should stay in the cache.
        map_threads(fill, form_chunks(model, n_rows, 6 * len(self.mixing)))
        return values, variances


def local_parts(model: Model) -> list[Part]:
    return [part for part in model.parts.values() if part.placed.term.kind == "local"]


def _polynomial(part: Part) -> LocalBasis:
    basis = part.placed.term.margins[0].basis
    if not isinstance(basis, LocalBasis):
        raise ValueError("a local term has another basis")
    return basis
