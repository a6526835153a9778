"""A fit's rows, a chunk at a time, with their residuals of each kind."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from lissom.additive.fitted_model import FittedModel
from lissom.additive.prediction.posterior import Posterior
from lissom.design.blocks import Columns
from lissom.design.rows import Rows, rows_of
from lissom.fitting.error_process import ErrorProcess, Filter, Series
from lissom.inference.linear_forms import form_chunks, forms_of
from lissom.parallel import row_slices, stream_threads
from lissom.records import Array

_CHUNK_ROWS = 65_536

ByRow = dict[Any, Array]  # arrays with an entry for each of the same rows


def uniform_draws(stream: int, first: int, count: int) -> Array:
    """A seeded number for each row, which does not depend on how the rows are cut into chunks.

    The seed is a long one, lest data simulated from a small seed share these draws.
    """
    return np.random.Generator(np.random.PCG64([1996, 5, stream]).advance(first)).random(count)


def link_moments(
    fit: FittedModel, posterior: Posterior, columns: Columns, n_rows: int
) -> tuple[Array, Array]:
    """As `Posterior.moments`. Beside a baseline hazard, which absorbs constants, the variance is of
    η less the events' mean."""
    if not fit.family.is_survival:
        return posterior.moments(columns, n_rows)
    parts = posterior.parts
    sample = fit.training_rows.sample()
    events = sample.take(
        np.argsort(-sample.y[:, 1], kind="stable")[: int(sample.y[:, 1].sum()) or 1]
    )
    events = events.strided(256)
    centre = forms_of(fit.model, parts, 0, events.columns, len(events)).head.mean(axis=0)
    eta, variance = np.empty((1, n_rows)), np.empty((1, 1, n_rows))
    for rows in form_chunks(fit.model, n_rows):
        x = forms_of(fit.model, parts, 0, rows_of(columns, rows), rows.stop - rows.start).head
        eta[0, rows], x = x @ fit.solution.beta, x - centre
        variance[0, 0, rows] = np.einsum("ij,ij->i", x @ fit.solution.inverse.corner, x).clip(0)
    return eta, variance


@dataclass(frozen=True, eq=False)
class CheckedRows:
    """Rows with weight that follow `first` others. `positions` are their places in the table."""

    fit: FittedModel
    rows: Rows
    first: int
    positions: Array
    innovations: Array | None = None  # where the errors are correlated

    @cached_property
    def eta(self) -> Array:
        return self.fit.link_at(self.rows.columns, len(self.rows))

    @property
    def _arguments(self) -> tuple[Array, Array, Array, Array]:
        return self.rows.y, self.eta, self.rows.w, self.fit.solution.theta

    @cached_property
    def mean(self) -> Array:
        return self.fit.family.mean(self.eta, self.fit.solution.theta)

    @cached_property
    def _gradient(self) -> Array:
        return self.fit.family.loss(*self._arguments).gradient[: len(self.eta)]

    @cached_property
    def _information(self) -> Array:
        return self.fit.family.expected_hessian(*self._arguments)

    @property
    def working(self) -> Array:
        """(K, n): how far, on the scale of the link, each response lies from its fit."""
        family = self.fit.family
        if family.target_quantile:
            slope = family.predict_slope(self.eta, self.fit.solution.theta)[0]
            return (self.rows.y - self.mean) / slope
        return -self._gradient / self._information.diagonal().T.clip(1e-300)

    @cached_property
    def scores(self) -> Array:
        """(K, n): Pearson residuals for each predictor, with correlated errors made independent."""
        if self.innovations is not None:
            return self.innovations[None]
        return -self._gradient / np.sqrt(self._information.diagonal().T.clip(1e-300))

    @cached_property
    def quantile_residuals(self) -> Array:
        """Standard normal if the model is right (Dunn and Smyth 1996). The draws are seeded."""
        if not self.fit.scale > 0:
            return np.zeros(len(self.rows))
        below, at_most = self.fit.family.cdf(*self._arguments, self.fit.scale)
        shares = uniform_draws(3, self.first, len(below))
        return ndtri(np.clip(below + shares * (at_most - below), 1e-15, 1 - 1e-15))

    @cached_property
    def chance_of_zero(self) -> Array:
        """Each row's fitted probability of a response of exactly zero."""
        y, eta, w, theta = self._arguments
        below, at_most = self.fit.family.cdf(np.zeros_like(y), eta, w, theta, self.fit.scale)
        return at_most - below

    @cached_property
    def influence(self) -> tuple[Array, Array]:
        """Each row's leverage, and Cook's distance by one Newton step from the fit."""
        fit, scale = self.fit, self.fit.scale
        if not scale > 0:
            return np.full(len(self.rows), np.nan), np.full(len(self.rows), np.nan)
        variance = link_moments(fit, fit.posterior, self.rows.columns, len(self.rows))[1]
        leverage = np.einsum("abn,abn->n", self._information, variance) / scale
        pull = self._gradient / scale
        moved = np.einsum("an,abn,bn->n", pull, variance, pull)
        rest = np.maximum(1 - leverage / len(self.eta), 1e-6)
        return leverage, moved / max(fit.edf, 1e-6) / rest**2

    def share_of(self, most: int) -> Array:
        """A random mask that keeps about `most` of the fit's rows, or all if they are fewer."""
        return uniform_draws(4, self.first, len(self.rows)) * self.fit.n_obs < most


def innovations_of(residuals: Array, process: ErrorProcess, series: Series) -> Array:
    """What each Pearson residual's past does not predict, at the residuals' own variance."""
    kalman, found = Filter(process, series), np.empty(len(residuals))
    own = kalman.innovations(series.ordered(residuals)[:, None].copy())[:, 0]
    found[slice(None) if series.order is None else series.order] = own / np.sqrt(kalman.variances)
    return found


def every_row(fit: FittedModel) -> Iterator[CheckedRows]:
    """One pass, in order, over the rows in memory or in files."""
    passed = counted = 0
    frame, innovations = fit.frame, None
    if frame and frame.process and frame.series:
        residuals = CheckedRows(fit, frame.rows, 0, np.empty(0)).scores[0]
        innovations = innovations_of(residuals, frame.process, frame.series)
    for batch in fit.training_rows.batches():
        rows = batch.rows
        places = np.arange(len(rows)) if batch.kept is None else np.flatnonzero(batch.kept)
        if not rows.w.all():
            rows, places = rows.take(rows.w > 0), places[rows.w > 0]
        for own in row_slices(len(rows), _CHUNK_ROWS) if len(rows) else ():
            left = None if innovations is None else innovations[own]  # such rows are one batch
            yield CheckedRows(fit, rows.take(own), counted + own.start, passed + places[own], left)
        passed += len(batch.rows) if batch.kept is None else len(batch.kept)
        counted += len(rows)


def taken(table: ByRow, rows: Array) -> ByRow:
    return {name: values[rows] for name, values in table.items()}


def joined(tables: Iterable[ByRow]) -> ByRow:
    each = [table for table in tables if table]
    return {name: np.concatenate([table[name] for table in each]) for name in each[0]}


def largest(values: Array, count: int) -> Array:
    """The places of the `count` largest values, largest first."""
    some = np.argpartition(-values, count)[:count] if len(values) > count else np.r_[: len(values)]
    return some[np.lexsort((some, -values[some]))]


class Largest:
    """Keeps the `count` rows with the largest keys, of all that it is offered."""

    def __init__(self, count: int) -> None:
        self.count, self.keys = count, np.empty(0)
        self.rows: ByRow = {}

    def offer(self, keys: Array, table: ByRow) -> None:
        new = largest(keys, self.count)
        keys = np.concatenate([self.keys, keys[new]])
        best = largest(keys, self.count)
        self.keys, self.rows = keys[best], taken(joined([self.rows, taken(table, new)]), best)


def rows_with_residuals(fit: FittedModel, typical: int, extreme: int) -> tuple[ByRow, Array]:
    """About `typical` random rows and the `extreme` that lie furthest from the fit: their
    variables by key, and their working residuals (n, K)."""
    sampled, furthest = [], Largest(extreme)
    for checked, working in stream_threads(lambda c: (c, c.working.T), every_row(fit)):
        table: ByRow = {key: checked.rows.columns[key] for key in fit.model.variables}
        table[None] = working
        kept = checked.share_of(typical)
        sampled.append(taken(table, kept))
        furthest.offer(np.abs(working[~kept]).max(axis=1), taken(table, ~kept))
    table = joined([*sampled, furthest.rows])
    return table, table.pop(None)
