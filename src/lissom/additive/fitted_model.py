"""A model with its posterior: all that tables, plots, diagnosis and export are made from."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Annotated, Any, ClassVar

import numpy as np

from lissom.additive.backfitting.local_curves import LocalCurves, local_parts
from lissom.additive.digest import DataColumn, Digest
from lissom.additive.frame.model_frame import FittedRows, ModelFrame
from lissom.additive.prediction.covariances import Covariances
from lissom.additive.prediction.posterior import Posterior
from lissom.data.table import LIBRARIES, Table
from lissom.design.blocks import Columns, Product
from lissom.design.rows import rows_of
from lissom.errors import DataError
from lissom.families import Family
from lissom.fitting.error_process import ErrorProcess
from lissom.fitting.solution import Solution
from lissom.fitting.status import Status
from lissom.inference.sp_uncertainty import corrected_edf
from lissom.linalg.arrow import BorderedInverse
from lissom.parallel import row_slices
from lissom.records import UNSAVED, Array, Count, Finite, Range, Shape, read_only, require
from lissom.results.extrapolation import Outside, within_reach
from lissom.results.fit import Fit
from lissom.terms.model import Model, Part
from lissom.terms.ordering import labels_in_order
from lissom.terms.reach import unbounded_ranges
from lissom.terms.response import Response


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(Fit):
    """`extents` has each numeric variable's lowest, middle and highest value."""

    formulas: tuple[str, ...]
    family: Family
    response: Response
    model: Model
    solution: Solution
    extents: dict[str, Annotated[tuple[Finite, Finite, Finite], Shape("3", ascending=True)]]
    notes: tuple[str, ...]
    n_dropped: Count
    library: Annotated[str, LIBRARIES]
    rho: Annotated[float, Range(above=-1, below=1)] = field(default=0.0, kw_only=True)
    process: ErrorProcess | None = field(default=None, kw_only=True)  # of correlated errors
    # The rows and the settings that it was fitted with, from which `fit_frame` can refit.
    frame: ModelFrame | None = field(default=None, kw_only=True, metadata=UNSAVED)
    # What chose the terms from these same data, if anything did. Such a fit shows no tests.
    selected_by: str = field(default="", kw_only=True)
    chosen_k: dict[str, tuple[Count, ...]] = field(default_factory=dict, kw_only=True)  # by "auto"
    curves: LocalCurves | None = field(default=None, kw_only=True)  # of its `lo()` terms
    # Each term's importance, which `save` writes in the place of the rows that it comes from.
    spreads: dict[str, Annotated[float, Range(0)]] | None = field(default=None, kw_only=True)
    # And for plots: the means of parametric terms' columns, and the numbers with only two values.
    column_means: dict[str, Annotated[Array, Shape("_")]] | None = field(default=None, kw_only=True)
    two_valued: tuple[str, ...] = field(default=(), kw_only=True)
    # And for tables: the columns that only expressions read, and the rest of what they need.
    data_columns: dict[str, DataColumn] = field(default_factory=dict, kw_only=True)
    digest: Digest | None = field(default=None, kw_only=True)

    refittable: ClassVar[bool] = True  # whether `gam` with its formula gives this fit

    def _validate(self) -> None:
        model, family, solution = self.model, self.family, self.solution
        require(self.formulas, "it has no formula")
        require(len(model.predictors) == family.n_predictors, "its family has other predictors")
        require(len(solution.theta) == family.n_parameters, "its family has other parameters")
        require(len(solution.beta) == model.size, "its terms have other coefficients")
        if self.process:
            slopes = self.process.slopes
            require(family.is_quadratic, "its family has no correlated errors")
            require(slopes is None or slopes.shape[1] == len(solution.sp), "its errors do not fit")
        inverse = solution.inverse
        grouped = [model.predictors[k].terms[j] for k, j in model.grouped]
        require(all(term.penalty for term in grouped), "a grouped term has no penalty")
        in_groups = sum(term.size for term in grouped)
        require(inverse.size - len(inverse.corner) == in_groups, "it groups other terms")
        if isinstance(inverse, BorderedInverse):
            require(model.matrix(True).tail.suits(inverse.tail), "it groups other levels")
        numbers = {key for key, each in model.variables.items() if each.kind in ("number", "time")}
        require(numbers <= self.extents.keys(), "a variable has no range")
        require(self.curves or not local_parts(model), "its local terms have no curves")
        labels = {label for label, part in model.parts.items() if part.placed.term.variables}
        require(self.spreads is None or self.spreads.keys() == labels, "it ranks other terms")
        sizes = {placed.term.label: placed.term.size for placed in model.placed}
        means = (self.column_means or {}).items()
        require(all(len(own) == sizes.get(label) for label, own in means), "it centres other terms")
        require(numbers >= set(self.two_valued), "it lacks a variable of two values")
        if self.digest:
            self.digest.require_suits(model)
        if self.curves:
            self.curves.require_suits(model)

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """The terms' labels, in the formula's order and without the intercept."""
        return labels_in_order(self.model, self.formulas)

    @property
    def n_obs(self) -> int:
        return self.solution.n_obs

    @property
    def edf(self) -> float:
        """The effective degrees of freedom of the whole model."""
        own = self.family.n_parameters if self.family.parameters_in_edf else 0
        return float(self.solution.edf.sum()) + own

    @property
    def residual_df(self) -> float:
        return self.solution.residual_df

    @property
    def scale(self) -> float:
        """The residual variance or dispersion; 1 where the family has none."""
        return self.solution.scale

    @property
    def has_free_scale(self) -> bool:
        return self.family.has_scale and not self.solution.scale_is_given

    @property
    def scale_df(self) -> float:
        """The degrees of freedom of t in intervals; infinite where the scale is known."""
        return max(self.residual_df, 1e-6) if self.has_free_scale else np.inf

    @property
    def deviance(self) -> float:
        return self.solution.deviance

    @property
    def deviance_explained(self) -> float:
        null = self.solution.null_deviance
        return 1 - self.deviance / null if null > 0 else np.nan

    @property
    def log_likelihood(self) -> float:
        return self.solution.log_likelihood

    @cached_property
    def n_parameters(self) -> float:
        """What the AIC counts: the edf corrected for the choice of smoothness, the scale and θ."""
        of_curves = self.curves.rank if self.curves else 0.0
        edf = corrected_edf(self.model, self.solution, of_curves)
        of_errors = self.process.n_estimated if self.process else 0
        return edf + self.has_free_scale + self.family.n_parameters + of_errors

    @property
    def aic(self) -> float:
        return 2 * (self.n_parameters - self.log_likelihood)

    @property
    def bic(self) -> float:
        return float(np.log(self.n_obs)) * self.n_parameters - 2 * self.log_likelihood

    @property
    def criterion(self) -> float:
        """The score that the smoothing parameters minimise, on mgcv's scale."""
        return self.solution.criterion

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def status(self) -> Status:
        """Why the search for the optimum stopped."""
        return self.solution.status

    @property
    def sp(self) -> Array:
        """The smoothing parameters, named by `sp_names`."""
        return read_only(self.solution.sp)

    @property
    def sp_names(self) -> tuple[str, ...]:
        return self.solution.sp_names

    @property
    def family_parameters(self) -> dict[str, float]:
        return self.family.parameters(self.solution.theta)

    @property
    def correlation(self) -> dict[str, float]:
        """The coefficients of correlated errors, with nlme's names and in its order."""
        return self.process.estimates if self.process else {"Phi": self.rho} if self.rho else {}

    @cached_property
    def coef(self) -> Array:
        """The coefficients of `design`, named by `coef_names`. An aliased one is zero."""
        return read_only(self.model.to_coef(self.solution.beta))

    @property
    def coef_names(self) -> list[str]:
        return self.model.coefficient_names

    @cached_property
    def cov(self) -> Array:
        """The Bayesian covariance of `coef` at the chosen smoothing parameters."""
        return self.covariances.of_coef(corrected=False)

    @cached_property
    def covariances(self) -> Covariances:
        return Covariances(self.model, self.solution, self.curves)

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.model, self.solution, curves=self.curves)

    @property
    def rows(self) -> FittedRows | None:
        return None if self.frame is None else self.frame.fitted_rows

    @property
    def training_rows(self) -> FittedRows:
        if self.rows is None:
            raise DataError("A saved additive model holds no training rows. Use predict(data).")
        return self.rows

    def link_at(self, columns: Columns, n_rows: int, posterior: Posterior | None = None) -> Array:
        """η (K, n), offsets included, at rows that the model has read."""
        eta = (posterior or self.posterior).mean(columns, n_rows)
        offsets = self.model.offsets(columns)
        return eta if offsets is None else eta + offsets

    @cached_property
    def _ranges(self) -> dict[str, tuple[str, float, float]]:
        return unbounded_ranges(self.model, self.model.parts.values(), self.extents)

    def within_reach(self, posterior: Posterior, columns: Columns, outside: Outside) -> Columns:
        """The columns at which to evaluate the terms. Offsets are taken at `columns` themselves."""
        if posterior.kept is None:
            return within_reach(columns, self._ranges, outside)
        ranges = unbounded_ranges(self.model, posterior.kept, self.extents)
        return within_reach(columns, ranges, outside)

    def read(
        self, table: Table, exclude: Collection[str], integrated: Collection[Part] = ()
    ) -> tuple[Posterior, Columns, int, Any]:
        """The posterior of the terms that count; the complete rows, their number and mask.

        Random terms that are `integrated` out do not count, but their slopes' variables are read.
        """
        excluded = [*self.model.excluded(exclude), *integrated]
        slopes = {key for part in integrated for key in part.placed.term.fixed_factors}
        columns, kept = self.model.read(table, excluded, slopes)
        n_rows = len(table) if kept is None else int(kept.sum())
        parts = [each for each in excluded if isinstance(each, Part)]
        posterior = self.posterior.without(parts)
        if (inside := _within_outlines(posterior.parts, columns, n_rows)) is None:
            return posterior, columns, n_rows, kept
        kept = np.ones(n_rows, dtype=bool) if kept is None else kept.copy()
        kept[kept] = inside
        return posterior, rows_of(columns, inside), int(inside.sum()), kept


def _within_outlines(parts: Collection[Part], columns: Columns, n_rows: int) -> Array | None:
    """The rows that no smooth's boundary leaves without a value, or None for all."""
    margins = {m for part in parts for m in part.placed.term.margins if m.basis.outlines}
    if not margins:
        return None
    inside = np.ones(n_rows, dtype=bool)
    for margin, rows in product(margins, row_slices(n_rows, 2**12)):
        values = Product((margin,)).dense(rows_of(columns, rows), rows.stop - rows.start)
        inside[rows] &= ~np.isnan(values[:, 0])
    return None if inside.all() else inside
