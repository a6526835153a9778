"""One formula's held-out errors, with all that it learns from the data relearnt in each fold."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from lissom.additive.estimation.problem import build_terms, pose
from lissom.additive.fit import AdditiveFit
from lissom.additive.frame.model_frame import ModelFrame, model_frame
from lissom.additive.prediction.posterior import Posterior
from lissom.additive.settings import Settings
from lissom.additive.steps import fit_frame
from lissom.data.table import Table
from lissom.fitting.fitter import optimise
from lissom.fitting.solution import conclude
from lissom.formula.expressions import column_names
from lissom.formula.learning import fixed
from lissom.formula.syntax import Call
from lissom.records import Array
from lissom.selection.folds import Folds, held_out_error
from lissom.terms.fixed_bases import FIXED_BASES
from lissom.terms.specification import Specification
from lissom.terms.variables import column_of, read_variables

# Their knots or breaks move only one way as the value that is left out rises.
_MONOTONE = ("ns", "bs", "cut", "tpower", "piecewise", "poly")
_POLYNOMIALS = ("poly", "polym")


class Split:
    """A table's rows, as those to `test` on and to `train` on (None: the rest).

    Candidates share its copies of them.
    """

    def __init__(
        self,
        table: Table,
        weights: Array,
        frame: ModelFrame,
        test: Array,
        train: Array | None = None,
    ) -> None:
        train = np.delete(np.arange(len(frame.rows)), test) if train is None else train
        self.levels, self.weights = frame.response.levels, weights[train]
        self.rows = replace(frame.rows, columns={}, offsets=None).take(test)
        self.train_column = cache(lambda name: table.column(name).take(train))
        self.test_column = cache(lambda name: table.column(name).take(test))


@dataclass(frozen=True, eq=False)
class Validation:
    """`table` holds only complete rows with weight, and true values only in the columns `read`.

    `options` are further arguments of `gam`.
    """

    specification: Specification
    table: Table
    weights: Array
    options: Mapping[str, Any]
    read: Collection[str]

    def _frame_with(self, weights: Array) -> ModelFrame:
        return model_frame(
            self.specification, self.table, Settings(**self.options, weights=weights)
        )

    @cached_property
    def frame(self) -> ModelFrame:
        return self._frame_with(self.weights)

    def held_out(self, split: Split) -> tuple[float, float]:
        """The error on some rows of the fit to all others, and that fit's edf."""
        names = [name for name in self.table.names if name in self.read]
        train = Table({name: split.train_column(name) for name in names})
        settings = Settings(**self.options, weights=split.weights)
        fit = fit_frame(model_frame(self.specification, train, settings), AdditiveFit)
        if fit.response.levels != split.levels:
            return np.inf, fit.edf
        # A level that the other folds lack gets no effect of its own.
        variables, test = fit.model.variables, {name: split.test_column(name) for name in names}
        values, _ = read_variables(variables.values(), Table(test), variables)
        eta = fit.link_at(values, len(split.rows))
        return held_out_error(fit.family, split.rows, eta, fit.solution.theta, fit.scale), fit.edf

    def has_shortcut(self, folds: Folds) -> bool:
        return folds.are_single_rows and self._learners is not None

    def by_shortcut(self, folds: Folds) -> tuple[Array, float]:
        """The error on each fold of one row, and the model's edf."""
        errors, edf = self._by_leverage()
        for row in np.flatnonzero(np.isnan(errors)):
            split = Split(self.table, self.weights, self.frame, np.array([row]))
            errors[row] = self.held_out(split)[0]
        return np.bincount(folds.labels, errors), edf

    def n_fits(self, folds: Folds) -> int:
        """About how many fits its errors need."""
        if not self.has_shortcut(folds):
            return folds.count
        return min(len(self._kinds), 200) if len(self._learners or ()) == 1 else len(self._kinds)

    @cached_property
    def _learners(self) -> dict[str, Array] | None:
        """For least squares, the values of each variable that knots or breaks are learnt from.

        None if the leverage formula cannot be made exact.
        """
        formula, training = self.specification.formulas[0], self.frame.training
        if not self.frame.family.is_quadratic or formula.smooths or formula.local:
            return None
        if formula.random or formula.series or self.frame.process:
            return None
        calls = []
        for node in self.specification.nodes:
            if training.variables[node.text].expression != node.text:
                if not isinstance(node, Call) or node.function != "cut":
                    return None
                calls.append(node)
        for nodes in formula.parametric:
            bases = [n for n in nodes if isinstance(n, Call) and n.function in FIXED_BASES]
            # Beside a constant, polynomials span the same space whatever the rows.
            is_alone = formula.intercept and len(nodes) == 1
            calls += [call for call in bases if not (is_alone and call.function in _POLYNOMIALS)]
        found = {}
        for call in calls:
            variable, *settings = call.children
            if call.function not in _MONOTONE or any(map(column_names, settings)):
                return None
            if fixed(variable, self.table) is not variable:
                return None
            found[variable.text] = column_of(variable, self.table).values
        return found

    @cached_property
    def _kinds(self) -> list[Array]:
        """The rows, in rising groups; leaving out any one of a group gives the same basis."""
        if not self._learners:
            return [np.arange(len(self.weights))]
        values = np.array(list(self._learners.values()))
        order = np.lexsort(values)
        return np.split(order, 1 + np.flatnonzero(np.diff(values[:, order]).any(axis=0)))

    def _leverage_errors(self, absent: int | None) -> tuple[Array, float]:
        """w (r / (1 - h))² for all rows, in the basis that is learnt without one of them."""
        frame = self._frame_with(self.weights * (np.arange(len(self.weights)) != absent))
        (batch,) = frame.fitted_rows.batches()
        if batch.kept is not None and not batch.kept.all():  # it was alone in its level
            return np.full(len(self.weights), np.nan), np.nan
        built = build_terms(frame)
        rows = replace(batch.rows, w=self.weights, offsets=built.model.offsets(batch.rows.columns))
        problem = pose(replace(frame, rows=rows), built)
        solution = replace(conclude(problem, optimise(problem)), scale=1.0)
        eta, variance = Posterior(built.model, solution).moments(rows.columns, len(rows))
        residuals = rows.y - eta[0] - (0 if rows.offsets is None else rows.offsets[0])
        spare = 1 - rows.w * variance[0, 0]
        errors = rows.w * (residuals / np.where(spare > 1e-7, spare, np.nan)) ** 2
        return errors, float(solution.edf.sum())

    def _by_leverage(self) -> tuple[Array, float]:
        """NaN for a row that has to be refitted, because the fit passes through it."""
        errors, edf = self._leverage_errors(None)
        kinds = self._kinds

        def without(kind: int) -> Array:
            own = self._leverage_errors(kinds[kind][0])[0]
            errors[kinds[kind]] = own[kinds[kind]]
            return own

        def bisect(low: int, at_low: Array, high: int, at_high: Array) -> None:
            """Where two values of the one variable leave the same basis, so do all between."""
            if high - low < 2:
                return
            known = np.nan_to_num([at_low, at_high], nan=-1.0)
            if known.max() >= 0 and np.ptp(known, axis=0).max() <= 1e-11 * known.max():
                between = np.concatenate(kinds[low + 1 : high])
                errors[between] = at_low[between]
                return
            at_middle = without(middle := (low + high) // 2)
            bisect(low, at_low, middle, at_middle)
            bisect(middle, at_middle, high, at_high)

        if self._learners and len(self._learners) == 1 and not np.isnan(errors).all():
            bisect(0, without(0), len(kinds) - 1, without(len(kinds) - 1))
        elif self._learners:
            for kind in range(len(kinds)):
                without(kind)
        return errors, edf
