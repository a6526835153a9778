"""`lissom.gam`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lissom.additive.autoregression import whitened
from lissom.additive.fit import AdditiveFit
from lissom.additive.large.header import specify_for
from lissom.additive.observed import observe
from lissom.additive.preparation import Settings, assemble, prepare, with_offsets
from lissom.additive.quantile_calibration import solve
from lissom.additive.rehearsal import rehearsed
from lissom.design.rows import MemorySource, Source
from lissom.errors import DataError
from lissom.families import Family
from lissom.parallel import blas_for, serial_blas


def gam(
    formula: str | Sequence[str],
    data: Any,
    *,
    family: str | Family | None = None,
    link: str | None = None,
    weights: Any = None,
    method: str = "REML",
    select: bool = False,
    gamma: float = 1.0,
    knots: Mapping[str, Any] | None = None,
    sp: Sequence[float] | Mapping[str, float] | None = None,
    rho: float = 0.0,
    ar_start: Any = None,
) -> AdditiveFit:
    """Fit a generalized additive model, from a formula that means what it means in R's mgcv.

    Args:
        formula: Such as `"wage ~ s(age) + education"`; a list for several linear predictors.
        data: A pandas, polars or Arrow table, or a dict of columns. Data of any size may be a
            path or pattern of CSV or Parquet files, a polars LazyFrame or a Dask DataFrame.
        family: A name, or an object from `lissom.families`. The default is `"gaussian"` or, for a
            boolean or two-level response, `"binomial"`.
        link: The family's usual link by default.
        weights: Precision weights: a column's name, or values.
        method: What chooses the smoothness: `"REML"`, `"ML"` or `"GCV"`.
        select: Also penalise each smooth's straight part, so that it can vanish.
        gamma: Above 1 for smoother fits; it divides the effective number of rows.
        knots: Knots by variable, such as `{"hour": [0, 24]}` for the ends of a cycle.
        sp: Smoothing parameters, in order or by name. A negative one is chosen from the data.
        rho: The AR(1) correlation of the errors of neighbouring rows, for the Gaussian family.
        ar_start: Where series begin: a boolean column, or a label that changes there.
    """
    settings, streamed = Settings(method, select, gamma, knots, sp), None
    with serial_blas():
        specification, table, partitions = specify_for(formula, data, weights, ar_start)
        if partitions is None:
            observed = observe(specification, table, family, link, weights)
        elif rho:
            raise DataError("rho= needs the rows in memory, and these data are read in parts.")
        else:
            from lissom.additive.large.observing import observe_parts

            observed, streamed = observe_parts(
                specification, partitions, table, family, link, weights
            )
        chosen = observed.family
        specification = specification.for_predictors(chosen.n_predictors, chosen.name)
        rows, notes = with_offsets(observed.rows, specification), []
        if specification.formulas[0].local and streamed is None and not rho:
            from lissom.additive.backfitting import backfit

            return backfit(specification, observed, rows, settings)
        if rho:
            rows = whitened(rows, observed, table, rho, ar_start)
            notes.append(
                f"Errors are AR(1) with rho = {rho:g}; the deviance is of the innovations."
            )
        source: Source = MemorySource(rows, once=chosen.is_quadratic)
        source = rehearsed(specification, observed, streamed or source, rows, settings)
        prepared = prepare(specification, observed, source, rows, settings)
    with blas_for(prepared.problem.likelihood.matrix.corner_size):
        problem, optimum = solve(prepared.problem)
        fit = assemble(replace(prepared, problem=problem), optimum, tuple(notes))
    return replace(fit, rho=float(rho)) if rho else fit
