"""The covariances of β that a fit offers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lissom.additive.backfitting.local_curves import POINTWISE, LocalCurves
from lissom.errors import DataError
from lissom.fitting.solution import Solution
from lissom.inference.linear_forms import Uncertainty
from lissom.inference.sp_uncertainty import Correction, averaging, correction
from lissom.parallel import blas_for
from lissom.records import Array, read_only
from lissom.results.intervals import IntervalKind
from lissom.terms.limits import require_dense
from lissom.terms.model import Model


@dataclass(frozen=True, eq=False)
class Covariances:
    """β's covariance at the chosen smoothness, corrected for that choice, and averaged over it."""

    model: Model
    solution: Solution
    curves: LocalCurves | None = None

    @cached_property
    def correction(self) -> Correction:
        with blas_for(len(self.solution.information)):
            return correction(self.model, self.solution)

    @cached_property
    def _plain(self) -> Uncertainty:
        return Uncertainty(self.solution)

    @cached_property
    def _corrected(self) -> Uncertainty:
        return Uncertainty(self.solution, self.correction)

    @cached_property
    def _averaged(self) -> Uncertainty:
        return Uncertainty(self.solution, averaging(self.solution, of_slopes=False))

    @cached_property
    def _averaged_for_slopes(self) -> Uncertainty:
        return Uncertainty(self.solution, averaging(self.solution, of_slopes=True))

    def chosen(
        self, corrected: bool, kind: IntervalKind = "confidence", order: int = 0
    ) -> Uncertainty:
        """The uncertainty to use for an interval of this kind, on derivatives of this `order`."""
        if kind == "simultaneous":
            if self.curves:
                raise DataError(POINTWISE.format("this model has no simultaneous bands"))
            return self._averaged_for_slopes if order else self._averaged
        return self._corrected if corrected else self._plain

    def of_coef(self, corrected: bool) -> Array:
        require_dense("cov", self.model.size, self.model.size)
        total, uncertainty = self.solution.inverse.full(), self.chosen(corrected)
        if self.curves:
            total = total + self.curves.in_beta @ self.curves.in_beta.T
        total = total * self.solution.scale
        if added := uncertainty.correction:
            total += added.factor @ added.factor.T
            total[: len(added.corner), : len(added.corner)] += added.corner
            if added.levels:
                root = added.levels.root
                total[len(added.corner) :, len(added.corner) :] += (root @ root.T).toarray()
        if shaped := uncertainty.shaped:
            total += shaped.change @ shaped.loadings.T
        return read_only(self.model.to_coef(np.ascontiguousarray(self.model.to_coef(total).T)))
