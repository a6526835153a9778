"""`lissom.gam`."""

from collections.abc import Mapping, Sequence
from typing import Any

from lissom.additive.fit import AdditiveFit
from lissom.additive.settings import Method
from lissom.additive.steps import fit_formula
from lissom.families import Family


def gam(
    formula: str | Sequence[str],
    data: Any,
    *,
    family: str | Family | None = None,
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    method: Method = "REML",
    scale: float = 0.0,
    select: bool = False,
    gamma: float = 1.0,
    knots: Mapping[str, Any] | None = None,
    sp: Sequence[float] | Mapping[str, float] | None = None,
    min_sp: Sequence[float] | Mapping[str, float] | None = None,
    para_pen: Mapping[str, Any] | None = None,
    nei: Any = None,
    rho: float = 0.0,
    ar_start: Any = None,
    correlation: str | None = None,
    env: Mapping[str, Any] | None = None,
    discrete: Any = None,
    nthreads: Any = None,
    control: Any = None,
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
        offset: Added to the linear predictor of the fitted rows: a column's name, or values. As
            in mgcv, predictions leave it out; they include an `offset()` in the formula.
        method: What chooses the smoothness: `"REML"`, `"ML"`, `"GCV"`, `"NCV"`, `"QNCV"`,
            `"GACV"`, `"P-REML"` or `"P-ML"`. R's spellings, such as `"GCV.Cp"`, work too.
        scale: The scale parameter if it is known; negative to estimate it; 0 for the family's way.
        select: Also penalise each smooth's straight part, so that it can vanish.
        gamma: Above 1 for smoother fits; it divides the effective number of rows.
        knots: Knots by variable, such as `{"hour": [0, 24]}` for the ends of a cycle.
        sp: Smoothing parameters, in order or by name. A negative one is chosen from the data.
        min_sp: Lower limits for them, in order or by name.
        para_pen: Penalty matrices on parametric terms, such as `{"X": [S1, S2]}`.
        nei: What NCV leaves out with each row: a list of each row's neighbours, a column that
            groups the rows, or mgcv's dict of `a`, `ma`, `d` and `md`.
        rho: The AR(1) correlation of the errors of neighbouring rows, for the Gaussian family.
        ar_start: Where series begin: a boolean column, or a label that changes there.
        correlation: Gaussian errors' correlation to estimate, in nlme's text: `"corAR1()"`,
            `"corCAR1(form = ~ t | g)"` or `"corARMA(p = 2, q = 1)"`.
        env: Values for the formula's names that are not columns, such as `{"k": 20}`.
        discrete: Not needed. A call copied from R gets a warning that says so.
        nthreads: The same.
        control: The same.
    """
    keywords = {name: value for name, value in locals().items() if name not in ("formula", "data")}
    return fit_formula(formula, data, keywords, AdditiveFit)
