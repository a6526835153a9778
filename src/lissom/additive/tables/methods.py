"""The methods of an additive fit that give tables."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from lissom.additive.digest import Digest
from lissom.additive.fitted_model import FittedModel
from lissom.additive.large.inputs import partitions_of
from lissom.additive.prediction.intervals import IntervalRequest
from lissom.additive.tables.contributions import contributions, importance_table, spreads
from lissom.data.table import Table, make_table
from lissom.records import Array
from lissom.results.extrapolation import Outside
from lissom.results.intervals import IntervalKind, Scale, critical_value

if TYPE_CHECKING:
    from lissom.results.score import Score

ResidualKind = Literal[
    "deviance", "pearson", "working", "quantile", "response", "martingale", "normalized"
]


class TableMethods(FittedModel):
    """A family with several outputs gives rows for each, unless `output` picks one."""

    def coef_intervals(self, level: float = 0.95) -> Any:
        """`term`, `estimate`, `se`, `lower`, `upper`: Wald's for each parametric coefficient."""
        tests = self.summary().tables["coefficients"]
        estimate, se = np.array(tests["estimate"]), np.array(tests["se"])
        reach = critical_value(level, self.scale_df) * se
        table = {"term": tests["term"], "estimate": estimate, "se": se}
        return make_table(
            table | {"lower": estimate - reach, "upper": estimate + reach}, self.library
        )

    def contributions(
        self,
        new: Any,
        exclude: Collection[str] = (),
        *,
        output: str | int | None = None,
        outside: Outside = "extend",
    ) -> Any:
        """A column for the intercept, each term and each offset. They add up to the linear
        predictor; `output` picks one of several, by name or position."""
        if partitions := partitions_of(new):
            from lissom.additive.large.prediction import by_parts

            options = {"exclude": exclude, "output": output, "outside": outside}
            return by_parts(self, "contributions", partitions, **options)
        return contributions(self, Table(new), exclude, output, outside)

    @cached_property
    def _spreads(self) -> dict[str, float] | None:
        return spreads(self)

    def importance(self) -> Any:
        """`term`, `importance`: each contribution's standard deviation over the training rows."""
        return importance_table(self, self._spreads)

    @property
    def _with_digest(self) -> Self:
        """For `save`: with what the tables need of the rows, which a file leaves out."""
        if self.frame is None:
            return self
        from lissom.additive.tables.rating import exposures_to_save
        from lissom.additive.tables.refitting import arguments_to_save
        from lissom.additive.tables.typical import commonest_level

        factors = [key for key, variable in self.model.variables.items() if variable.levels]
        commonest = {key: commonest_level(self, key) for key in factors}
        digest = Digest(commonest, exposures_to_save(self), *arguments_to_save(self))
        return replace(self, spreads=self._spreads, digest=digest)

    def residuals_of(self, kind: ResidualKind = "deviance") -> Array:
        """Residuals at each input row, NaN where a row was dropped or had no weight."""
        from lissom.additive.tables.residuals import residuals_of

        return residuals_of(self, kind)

    def conditional(
        self,
        *names: str,
        at: Mapping[str, Any] | None = None,
        n: int | None = None,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        scale: Scale = "response",
        exclude: Collection[str] = (),
        output: str | int | None = None,
        corrected: bool = False,
    ) -> Any:
        """`interval` over these columns of the data, with `n` points along each number.

        Other columns are at their median or commonest level, and random effects at zero, unless
        `at` gives them one value or several. The table ends with the values that were held.
        """
        from lissom.additive.tables.conditional import conditional

        request = IntervalRequest(level, kind, scale, exclude, output, corrected=corrected)
        return make_table(conditional(self, names, at, n, request), self.library)

    def average(
        self,
        new: Any,
        by: Any = None,
        weights: Any = None,
        *,
        level: float = 0.95,
        exclude: Collection[str] = (),
        output: str | int | None = None,
    ) -> Any:
        """`fit`, `se`, `lower`, `upper` of the mean prediction over the rows, or in each group."""
        from lissom.additive.tables.averages import Averaging, average

        return average(self, new, Averaging(by, weights, level, exclude, output))

    def average_slope(
        self,
        name: str,
        new: Any,
        by: Any = None,
        weights: Any = None,
        *,
        level: float = 0.95,
        exclude: Collection[str] = (),
        output: str | int | None = None,
    ) -> Any:
        """As `average`, for the prediction's derivative in a column, through all that reads it."""
        from lissom.additive.tables.averages import Averaging, average_slope

        return average_slope(self, name, new, Averaging(by, weights, level, exclude, output))

    def average_contrast(
        self,
        name: str,
        a: Any,
        b: Any,
        new: Any,
        by: Any = None,
        weights: Any = None,
        *,
        level: float = 0.95,
        exclude: Collection[str] = (),
        output: str | int | None = None,
    ) -> Any:
        """As `average`, for the prediction with a column set to `a`, less that with it at `b`."""
        from lissom.additive.tables.averages import Averaging, average_contrast

        asked = Averaging(by, weights, level, exclude, output)
        return average_contrast(self, name, a, b, new, asked)

    def rating_tables(self, bands: int | None = None, level: float = 0.95) -> dict[str, Any]:
        """By label, a table of each term's relativity and exposure at each level or band."""
        from lissom.additive.tables.rating import rating_tables

        return rating_tables(self, bands, level)

    def score(
        self, new: Any, by: Any = None, weights: Any = None, *, offset: Any = None, bands: int = 10
    ) -> "Score":
        """Deviance, calibration and lift on new rows; with `by`, actual against expected too.

        `weights` and `offset` are by default the columns that the fit took them from.
        """
        from lissom.additive.tables.held_out import score

        return score(self, new, by, weights, offset, bands)
