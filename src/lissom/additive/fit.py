"""What `lissom.gam` returns."""

from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import numpy as np

from lissom.additive.effects import quantities
from lissom.additive.effects.centring import column_means, term_effect
from lissom.additive.effects.differences import difference_of
from lissom.additive.effects.points import has_two_values
from lissom.additive.effects.quantities import Band
from lissom.additive.fitted_model import FittedModel
from lissom.additive.large.inputs import partitions_of
from lissom.additive.plots.methods import PlotMethods
from lissom.additive.prediction import random_effects
from lissom.additive.prediction.draws import DrawKind, draw
from lissom.additive.prediction.intervals import IntervalRequest, interval
from lissom.additive.tables.methods import TableMethods
from lissom.additive.tables.random_effects import level_effects, variance_components
from lissom.data.table import Table, make_table, with_gaps
from lissom.errors import DataError, require_choice
from lissom.export import Dialect
from lissom.parallel import blas_for
from lissom.plotting.panels import Where
from lissom.records import Array, read_only, record
from lissom.results.extrapolation import Outside
from lissom.results.intervals import BandKind, IntervalKind, Scale
from lissom.results.summary import Summary
from lissom.terms.limits import require_dense

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lissom.additive.diagnosis import Diagnosis

_Kind = TypeVar("_Kind", bound="AdditiveFit")


@record("AdditiveFit")
class AdditiveFit(TableMethods, PlotMethods):
    """A fitted additive model."""

    def extended(self, kind: type[_Kind], **added: Any) -> _Kind:
        """This fit as a subclass, given the fields that the subclass adds or changes."""
        return kind(**{each.name: getattr(self, each.name) for each in fields(self)} | added)

    def update(
        self, formula: str | Sequence[str] | None = None, data: Any = None, **changes: Any
    ) -> "AdditiveFit":
        """`gam` again, with some arguments changed. In `formula`, `.` is that side as it was."""
        from lissom.additive.steps import fit_formula
        from lissom.additive.tables.refitting import update_arguments

        if data is None:
            raise DataError('A fit keeps no table to refit. Give one: update(". ~ . + z", data).')
        keywords = update_arguments(self, formula, changes)
        return fit_formula(keywords.pop("formula"), data, keywords, AdditiveFit)

    @cached_property
    def cov_corrected(self) -> Array:
        """`cov`, widened for the choice of smoothing parameters (Wood, Pya and Säfken 2016)."""
        return self.covariances.of_coef(corrected=True)

    def _by_row(self, values: Array, kept: Array | None) -> Array:
        return with_gaps(values[0] if len(values) == 1 else np.ascontiguousarray(values.T), kept)

    def _for_training_rows(self, residuals: bool) -> Array:
        parts = []
        for batch in self.training_rows.batches():
            arguments = self.link_at(batch.rows.columns, len(batch.rows)), self.solution.theta
            if residuals:
                parts.append(
                    self._by_row(self.family.residuals(batch.rows.y, *arguments), batch.kept)
                )
            else:
                parts.append(self._by_row(self.family.predict(*arguments), batch.kept))
        return read_only(parts[0] if len(parts) == 1 else np.concatenate(parts))

    @cached_property
    def fitted(self) -> Array:
        """`predict` at each input row, NaN where a row was dropped."""
        return self._for_training_rows(residuals=False)

    @cached_property
    def residuals(self) -> Array:
        """The response less its fitted mean at each input row, NaN where a row was dropped."""
        return self._for_training_rows(residuals=True)

    def predict(
        self,
        new: Any,
        scale: Scale = "response",
        exclude: Collection[str] = (),
        *,
        outside: Outside = "extend",
        marginal: bool = False,
    ) -> Array:
        """The mean, or with `scale="link"` the linear predictor; a column each if several.

        Terms named in `exclude` count as zero, and their columns need not be there. Beyond the
        data, terms go on as their bases do or, with `outside="hold"`, stay level. `marginal`
        gives the mean over all random effects, whose grouping columns need not be there.
        """
        require_choice("scale", scale, get_args(Scale))
        if partitions := partitions_of(new):
            from lissom.additive.large.prediction import by_parts

            return by_parts(
                self,
                "predict",
                partitions,
                scale=scale,
                exclude=exclude,
                outside=outside,
                marginal=marginal,
            )
        table, integrated = Table(new), random_effects.random_parts(self) if marginal else []
        posterior, columns, n_rows, kept = self.read(table, exclude, integrated)
        eta = posterior.mean(self.within_reach(posterior, columns, outside), n_rows)
        if (offsets := self.model.offsets(columns)) is not None:
            eta += offsets
        if integrated and scale != "link":
            return self._by_row(random_effects.marginal_mean(self, integrated, eta, columns), kept)
        return self._by_row(
            eta if scale == "link" else self.family.predict(eta, self.solution.theta), kept
        )

    def save(self, path: str | PathLike[str], *, keep_points: bool = False) -> None:
        two_valued = tuple(key for key in self.extents if has_two_values(self, key))
        kept = replace(self._with_digest, column_means=column_means(self), two_valued=two_valued)
        FittedModel.save(kept, path, keep_points=keep_points)

    def variance_components(self, level: float = 0.95) -> Any:
        """`term`, `parameter`, `estimate`, `lower`, `upper`: deviations and correlations."""
        return make_table(variance_components(self, self.terms, level), self.library)

    def random_effects(self) -> Any:
        """`term`, `level`, `parameter`, `estimate`, `se`: each level's effects."""
        return make_table(level_effects(self), self.library)

    def interval(
        self,
        new: Any,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        scale: Scale = "response",
        exclude: Collection[str] = (),
        *,
        output: str | int | None = None,
        weights: Any = None,
        corrected: bool = False,
        outside: Outside = "extend",
    ) -> Any:
        """A table of `fit`, `se`, `lower` and `upper`. `se` is that of the fitted mean.

        Args:
            kind: `"confidence"`, `"prediction"`, or `"simultaneous"` over all the rows of `new`.
            output: Which column of `predict`, by name or position, if it has several. The default
                is the mean or, for classes, each row's most probable one.
            weights: The precision, or number of trials, of each new response.
            corrected: Allow for the choice of smoothness. Simultaneous bands always do.
        """
        request = IntervalRequest(level, kind, scale, exclude, output, weights, corrected, outside)
        if partitions := partitions_of(new):
            request.require_row_wise()
            from lissom.additive.large.prediction import by_parts

            return by_parts(self, "interval", partitions, **vars(request))
        return interval(self, Table(new), request)

    def forecast(
        self, new: Any, level: float = 0.95, *, past: Any = None, weights: Any = None
    ) -> Any:
        """A prediction interval for later times, that carries each series' last errors forward.

        Args:
            past: The series so far, for correlated errors. By default it is the fitted rows.
            weights: The precision, or number of trials, of each new response.
        """
        from lissom.additive.prediction.forecast import forecast

        return forecast(self, Table(new), level, past, weights)

    def sample(
        self,
        new: Any,
        n: int = 1000,
        seed: Any = None,
        *,
        kind: DrawKind = "mean",
        weights: Any = None,
        exclude: Collection[str] = (),
        corrected: bool = False,
    ) -> Array:
        """`n` posterior draws, (rows, n), of the mean or of new responses."""
        return draw(self, Table(new), n, seed, kind, weights, exclude, corrected)

    def design(self, new: Any) -> Array:
        """The model matrix: `design(new) @ coef` is the linear predictor, less offsets.

        It also leaves out the curves of `lo()` terms, which have no coefficients.
        """
        _, columns, n_rows, kept = self.read(Table(new), ())
        require_dense("The design", n_rows, self.model.size)
        return with_gaps(self.model.design(columns, n_rows), kept)

    def effect(
        self,
        label: str,
        at: Any = None,
        n: int | None = None,
        level: float = 0.95,
        *,
        kind: BandKind = "confidence",
        corrected: bool = False,
        centred: bool | None = None,
    ) -> Any:
        """One term's contribution to the linear predictor, with its interval.

        The table covers the range of the data with `n` points along each axis, or the points `at`.
        A `kind="simultaneous"` band holds at all of them at once. A fixed basis such as `ns(x, 4)`
        is less its mean over the rows, unless `centred` is False. If True, so are lines, raw
        powers and their interactions, as in `plot`.
        """
        quantity = term_effect(self, self.model.part(label), centred)
        return quantities.effect_table(self, quantity, at, n, Band(level, kind, corrected))

    def derivative(
        self,
        label: str,
        at: Any = None,
        n: int | None = None,
        level: float = 0.95,
        *,
        order: int = 1,
        variable: str | None = None,
        kind: BandKind = "confidence",
        corrected: bool = False,
    ) -> Any:
        """As `effect`, for a term's derivative; for a surface, the one along `variable`."""
        quantity = quantities.derivative_of(self, self.model.part(label), order, variable)
        return quantities.effect_table(self, quantity, at, n, Band(level, kind, corrected))

    def difference(
        self,
        label: str,
        a: Any,
        b: Any,
        at: Any = None,
        n: int | None = None,
        level: float = 0.95,
        *,
        main_effect: bool = True,
        kind: BandKind = "confidence",
        corrected: bool = False,
    ) -> Any:
        """As `effect`, for level `a`'s curve less `b`'s, with or without the main effect."""
        quantity = difference_of(self, label, a, b, main_effect)
        return quantities.effect_table(self, quantity, at, n, Band(level, kind, corrected))

    def survival(self, new: Any, times: Any = None, level: float = 0.95) -> Any:
        """For a Cox model, each row's chance of no event by each time.

        The table has `row`, `time`, `fit`, `se`, `lower` and `upper`. `times` are numbers, or the
        name of a column with each row's own. By default they are up to 200 of the event times.
        """
        from lissom.additive.prediction.survival import survival_table

        return survival_table(self, Table(new), times, level)

    def plot_survival(
        self, new: Any, times: Any = None, level: float = 0.95, *, ax: Where = None
    ) -> "Figure":
        """`survival` as a curve, with its band, for each row."""
        from lissom.additive.plots.survival import plot_curves

        return plot_curves(self, Table(new), times, level, ax)

    def diagnose(self) -> "Diagnosis":
        """Checks of the residuals, basis sizes, concurvity and influence, with advice."""
        from lissom.additive.diagnosis import diagnose

        return diagnose(self)

    def _diagnostics(self) -> "Diagnosis":
        if self.rows is None:
            raise DataError(
                "A saved model holds no rows, so it has no diagnostics. They are in a report that "
                "is made when the model is fitted."
            )
        return self.diagnose()

    def to_ppoly(self, label: str | None = None) -> Any:
        """A term in one variable, or the linear predictor of a model in one, as a SciPy `PPoly`."""
        from lissom.additive.export.piecewise import to_ppoly

        return to_ppoly(self, label)

    def to_sql(
        self,
        dialect: Dialect = "duckdb",
        scale: Scale = "response",
        output: str | int | None = None,
    ) -> str:
        """`predict` as an SQL expression over columns of the same names.

        Several outputs give a list of named expressions, unless `output` picks one.
        """
        from lissom.additive.export.scoring import to_sql

        return to_sql(self, dialect, scale, output)

    def to_onnx(self, path: str | PathLike[str], scale: Scale = "response") -> None:
        """Write `predict` as an ONNX graph, with an input for each column and the output `fit`."""
        from lissom.additive.export.scoring import to_onnx

        to_onnx(self, path, scale)

    @cached_property
    def _summary(self) -> Summary:
        from lissom.additive.summary import summarise

        with blas_for(len(self.solution.information)):
            return summarise(self)

    def summary(self) -> Summary:
        if self.selected_by:
            return self._summary.without_tests(self.selected_by)
        return self._summary
