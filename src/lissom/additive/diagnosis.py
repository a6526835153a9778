"""What `fit.diagnose()` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betaincinv, ndtri

from lissom.additive.diagnostics import residual_advice
from lissom.additive.diagnostics.basis_checks import BasisChecks
from lissom.additive.diagnostics.checked_rows import ByRow, CheckedRows, every_row, largest
from lissom.additive.diagnostics.concurvity import Gram, concurvity
from lissom.additive.diagnostics.proportional_hazards import proportionality_advice
from lissom.additive.diagnostics.residual_totals import ResidualTotals
from lissom.additive.diagnostics.serial_correlation import order_advice
from lissom.additive.fitted_model import FittedModel
from lissom.data.table import make_table
from lissom.parallel import stream_threads
from lissom.plotting import panels
from lissom.records import Array
from lissom.results.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_TREND_BINS = 15


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Checks of an additive model. `advice` says what to change, if anything."""

    advice: list[str]
    _summary: Summary
    _by_row: ByRow
    _drawn: ByRow  # those and the rows that stand out, with how many rows each `stands_for`
    _expected_sd: float  # below 1, as the fit has taken up some of the noise
    _autocorrelation: dict[str, Array]

    @property
    def basis_sizes(self) -> Any:
        """For each smooth, its edf, the most it could have, and a test for a pattern left over."""
        return self._summary.basis_sizes

    @property
    def concurvity(self) -> Any:
        """For each smooth, the share of it that the other terms could explain."""
        return self._summary.concurvity

    @property
    def influence(self) -> Any:
        """The rows that sway the fit most."""
        return self._summary.influence

    @property
    def residuals(self) -> Any:
        """Each row's fitted mean, quantile residual, leverage and Cook's distance.

        Of over a million rows, it lists a random million.
        """
        return make_table(self._by_row, self._summary.library)

    @property
    def autocorrelation(self) -> Any:
        """At each `lag` in rows, the residuals' `correlation`, and the `limit` of chance at 95%.

        Where the fit has correlated errors, it is of their innovations within each series.
        """
        return make_table(self._autocorrelation, self._summary.library)

    def summary(self) -> Summary:
        return self._summary

    def __repr__(self) -> str:
        return repr(self._summary)

    def _repr_html_(self) -> str:
        return self._summary._repr_html_()

    def plot(self, *, ax: panels.Where = None) -> "Figure":
        """Quantile residuals against the normal, the fit, the leverage, the row and their past."""
        figure, axes = panels.new_figure(6, ax)
        qq, against_fit, histogram, against_leverage, in_order, lags = axes
        residuals, name = self._drawn["quantile_residual"], "Quantile residual"
        _draw_qq(qq, residuals, self._drawn["stands_for"], self._expected_sd)
        panels.label(qq, "Normal quantile", name)
        _draw_trend(against_fit, self._drawn["fitted"], residuals)
        panels.label(against_fit, "Fitted mean", name)
        bins = int(np.clip(np.sqrt(len(residuals)), 5, 50))
        edges = histogram.hist(residuals, bins, density=True, color=panels.POINTS, alpha=0.5)[1]
        z = np.linspace(min(edges[0], -3.5), max(edges[-1], 3.5), 200)
        panels.draw_curve(histogram, z, np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
        panels.label(histogram, name, "Density")
        leverage = self._drawn["leverage"]
        panels.draw_points(against_leverage, leverage, residuals)
        top = largest(self._drawn["cooks_distance"], 3)
        against_leverage.plot(leverage[top], residuals[top], "o", ms=4, color=panels.ACCENT)
        for row in top:
            place = leverage[row], residuals[row]
            against_leverage.annotate(f" {self._drawn['row'][row]}", place, fontsize="small")
        panels.label(against_leverage, "Leverage", name)
        _draw_trend(in_order, self._drawn["row"], residuals)
        panels.label(in_order, "Row", name)
        _draw_autocorrelation(lags, **self._autocorrelation)
        return figure


def _draw_autocorrelation(axes: "Axes", lag: Array, correlation: Array, limit: Array) -> None:
    axes.fill_between(lag, -limit, limit, color=panels.LINE, alpha=0.2, linewidth=0)
    axes.vlines(lag, 0, correlation, color="black")
    axes.axhline(0, color="black", linewidth=0.6)
    axes.locator_params("x", integer=True)
    panels.label(axes, "Lag", "Autocorrelation")


def _draw_qq(axes: "Axes", residuals: Array, stands_for: Array, sd: float) -> None:
    """A normal plot with each order statistic's 95% range. Thinning spares the tails."""
    order, places = np.argsort(residuals), np.arange(len(residuals))
    shown = (np.minimum(places, places[::-1]) < 150) | (places % (len(places) // 500 + 1) == 0)
    n, ranks = stands_for.sum(), np.cumsum(stands_for[order])[shown] - 1
    expected = ndtri((ranks + 0.5) / n)
    low, high = (sd * ndtri(betaincinv(ranks + 1, n - ranks, p)) for p in (0.025, 0.975))
    panels.draw_curve(axes, expected, sd * expected, (low, high))
    axes.plot(expected, residuals[order[shown]], "o", ms=3, mew=0, color="black", zorder=4)


def _draw_trend(axes: "Axes", fitted: Array, residuals: Array) -> None:
    """With the residuals' mean, and a standard deviation either side, in bins."""
    panels.draw_points(axes, fitted, residuals)
    axes.axhline(0, color="black", linewidth=0.6)
    bins = np.array_split(np.argsort(fitted), int(np.clip(len(fitted) // 25, 1, _TREND_BINS)))
    x, mean, sd = np.array(
        [(np.median(fitted[own]), residuals[own].mean(), residuals[own].std()) for own in bins]
    ).T
    panels.draw_curve(axes, x, mean, (mean - sd, mean + sd))


def _evaluated(checked: CheckedRows) -> CheckedRows:
    """Does the costly work, which the rows then keep, on the thread that calls it."""
    _ = checked.quantile_residuals, checked.influence, checked.scores
    return checked


def diagnose(fit: FittedModel) -> Diagnosis:
    """Every check is a sum over all the rows, from one pass. A sample only places their bins."""
    sample = fit.training_rows.sample()
    totals, bases = ResidualTotals(fit, sample), BasisChecks(fit, sample)
    products = Gram(fit)
    for checked in stream_threads(_evaluated, every_row(fit)):
        for check in (totals, bases, products):
            check.add(checked)
    sizes, about_sizes = bases.findings()
    shared, about_shared = concurvity(fit, products)
    advice = []
    if not fit.converged:
        advice.append("The fit did not converge; try smaller bases or fewer terms.")
    if not totals.is_exact:
        about_rows = residual_advice.row_advice(totals)
        advice += about_rows + order_advice(fit, totals.in_order) + about_sizes
        # A stray row or a missed curve distorts the residuals' distribution too.
        advice += [] if about_rows or about_sizes else residual_advice.distribution_advice(totals)
        advice += residual_advice.zeros_advice(totals)
    advice += about_shared
    if fit.family.is_survival:
        advice += proportionality_advice(fit)
    facts = {
        "Rows checked": fit.n_obs,
        "Quantile residuals": {k: round(v, 3) + 0.0 for k, v in totals.moments.items()},
    }
    influence = residual_advice.influence_table(totals)
    tables = {"basis_sizes": sizes, "concurvity": shared, "influence": influence}
    notes = tuple(advice) or ("These checks found nothing to change.",)
    summary = Summary("Diagnostics", facts, tables, notes, fit.library)
    shrunk = max(fit.residual_df, 0) / fit.n_obs if fit.has_free_scale else 1.0
    return Diagnosis(
        advice, summary, totals.listed, totals.drawn(), shrunk**0.5, totals.in_order.table()
    )
