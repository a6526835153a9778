"""Linear predictors and their variances at any rows: the one path from a fit to its predictions."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lissom.additive.backfitting.local_curves import LocalCurves
from lissom.design.blocks import Columns
from lissom.design.model_matrix import ModelMatrix
from lissom.design.rows import MemorySource, Rows, rows_of
from lissom.design.tail import Tail
from lissom.fitting.solution import Solution
from lissom.inference.linear_forms import Forms, Uncertainty, forms_of
from lissom.linalg.arrow import Arrow, BorderedArrow
from lissom.parallel import map_threads, row_slices
from lissom.records import Array
from lissom.terms.model import Model, Part


@dataclass(frozen=True, eq=False)
class _Route:
    matrix: ModelMatrix
    posterior: "Posterior"

    @cached_property
    def raw_beta(self) -> list[Array]:
        return self.matrix.raw_vectors(self.posterior.solution.beta)

    @cached_property
    def raw_covariance(self) -> list[Array]:
        return self.matrix.raw_matrices(self.posterior.covariance(self.matrix.tail))

    def for_variances(self, columns: Columns, n_rows: int) -> "_Route":
        """New rows may bring levels together that no fitted row did."""
        if not self.matrix.tail.is_sparse:
            return self
        rows = Rows(columns, np.empty(n_rows), np.empty(n_rows))
        return replace(self, matrix=self.matrix.with_pattern(MemorySource(rows)))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The posterior of the sum of the parts `kept` (None: all), without offsets."""

    model: Model
    solution: Solution
    kept: Collection[Part] | None = None
    curves: LocalCurves | None = None
    _routes: dict[ModelMatrix, _Route] = field(default_factory=dict)

    @property
    def parts(self) -> Collection[Part]:
        return self.model.parts.values() if self.kept is None else self.kept

    def covariance(self, tail: Tail) -> Arrow:
        """The entries of β's covariance that a row's variance needs."""
        return self.solution.inverse.selected(tail.pattern).scaled(self.solution.scale)

    def only(self, kept: Collection[Part]) -> "Posterior":
        return Posterior(self.model, self.solution, kept, self.curves)

    def without(self, excluded: Collection[Part]) -> "Posterior":
        if not excluded:
            return self
        return self.only([part for part in self.model.parts.values() if part not in excluded])

    def route(self, n_rows: int) -> _Route:
        whole = self.model.matrix_for(n_rows)
        if whole not in self._routes:
            matrix = whole if self.kept is None else self.model.keeping(whole, self.kept)
            self._routes[whole] = _Route(matrix, self)
        return self._routes[whole]

    def _evaluate(self, columns: Columns, n_rows: int, with_variance: bool) -> tuple[Array, Array]:
        route, count = self.route(n_rows), len(self.model.predictors)
        raw_beta = route.raw_beta
        if with_variance := with_variance and n_rows > 0:
            route = route.for_variances(columns, n_rows)
        raw_covariance = route.raw_covariance if with_variance else None
        eta, variance = np.empty((count, n_rows)), np.empty((count, count, n_rows * with_variance))

        def fill(rows: slice) -> None:
            own = rows_of(columns, rows)
            chunk = route.matrix.chunk(lambda encoder: encoder.encode(own, rows.stop - rows.start))
            eta[:, rows] = chunk.times(raw_beta)
            if raw_covariance is not None:
                variance[:, :, rows] = chunk.quadratic(raw_covariance)

        map_threads(fill, row_slices(n_rows, route.matrix.demands.chunk_rows))
        if self.curves:
            model, parts = self.model, self.parts

            def forms_at(rows: slice) -> Forms:
                return forms_of(model, parts, 0, rows_of(columns, rows), rows.stop - rows.start)

            wanted = forms_at if with_variance else None
            values, added = self.curves.moments(model, parts, [(1.0, columns)], n_rows, wanted)
            eta += values
            if with_variance:
                variance += self.solution.scale * added
        return eta, variance

    def mean(self, columns: Columns, n_rows: int) -> Array:
        """η (K, n)"""
        return self._evaluate(columns, n_rows, False)[0]

    def moments(self, columns: Columns, n_rows: int) -> tuple[Array, Array]:
        """η (K, n) and each row's covariance of it (K, K, n)."""
        eta, variance = self._evaluate(columns, n_rows, True)
        for k in range(len(eta)):
            np.maximum(variance[k, k], 0, out=variance[k, k])
        return eta, variance


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrectedPosterior(Posterior):
    uncertainty: Uncertainty

    def covariance(self, tail: Tail) -> Arrow:
        total = super().covariance(tail)
        if added := self.uncertainty.correction:
            total = total.updated(1, added.factor, added.factor)
            total = replace(total, corner=total.corner + added.corner)
            if added.levels:
                assert isinstance(total, BorderedArrow)
                total = replace(total, tail=tail.plus_blocks(total.tail, added.levels.blocks))
        if shaped := self.uncertainty.shaped:
            total = total.updated(1, shaped.change, shaped.loadings)
        return total


def with_uncertainty(posterior: Posterior, uncertainty: Uncertainty) -> Posterior:
    if not uncertainty.correction and not uncertainty.shaped:
        return posterior
    return CorrectedPosterior(
        posterior.model,
        posterior.solution,
        posterior.kept,
        posterior.curves,
        uncertainty=uncertainty,
    )
