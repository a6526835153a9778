"""The outer iteration: a trust-region search for the smoothing parameters.

Its model is the criterion of the latest expansion, which costs nothing in the number of rows. Each
iteration minimises that within the region, and then expands again at the answer. The model has the
true gradient, so the search ends at the true optimum. Tolerances are in units of log likelihood.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from lissom.errors import DataError
from lissom.fitting.coefficients import NoProgress, evaluate, pirls, step_to, with_true_gradient
from lissom.fitting.criteria import Evaluation
from lissom.fitting.likelihood import Expansion
from lissom.fitting.newton import Minimum, minimise
from lissom.fitting.start import Objective
from lissom.fitting.status import Status
from lissom.linalg.factorisation import NotPositiveDefinite
from lissom.records import Array

TOLERANCE = 1e-7  # the most that may be left to gain, for each million rows or fewer
ROUGH = 0.1  # a search with a looser tolerance than this ignores that the weights move
_MOST_ITERATIONS = 150
_MOST_INDEFINITE = 30  # iterations in a row at which the likelihood has no proper maximum
_MOST_IDLE = 4  # steps in a row that are kept though they show no gain
_LEAST_RADIUS = 1e-6
_STALLED_RADIUS = 1e-3  # within which a model that cannot be minimised shows no optimum
_LEAST_SHARE = 0.05  # of the gain that the model promised, for a step to be kept
_NOISE = 1e-6  # in the values of two expansions at one point
_FURTHEST_FALL = 4.0  # of a log λ in one iteration: the slope holds only near where it was taken
_INNER_SHARE = 1e-3  # of a gain, which a model's own minimum may leave
_THETA_LIMIT = 25.0


@dataclass(frozen=True, eq=False)
class Optimum:
    """`hessian` is that of the criterion, in x. `first` is the fit's first expansion."""

    objective: Objective
    evaluation: Evaluation
    hessian: Array
    status: Status
    first: Expansion

    @property
    def converged(self) -> bool:
        return self.status == "converged"


def _pending(evaluation: Evaluation) -> float:
    """The log likelihood that another step of β would gain."""
    return evaluation.decrement / evaluation.unit


def _lowest_safe(objective: Objective, current: Evaluation) -> Array:
    """Where X'WX is indefinite, too little penalty makes the expansion singular, and its log
    determinant falsely attractive."""
    criterion, family = objective.criterion, objective.likelihood.family
    log_sp = current.x[: criterion.n_free]
    edge = np.minimum(log_sp, objective.plateau)
    furthest = 50 if current.expansion.slope is None else _FURTHEST_FALL
    if _pending(current) > 100 and not family.is_quadratic:
        furthest = 3  # far from the fit, rows in sparse tails have the wrong weights
    if family.is_canonical or not criterion.n_free:
        return np.maximum(edge - furthest, objective.lowest)
    for fall in (furthest, 3, 2, 1, 0.5, 0.2, 0.05):
        lowest = np.maximum(edge - fall, objective.lowest)
        with suppress(NotPositiveDefinite):
            current.expansion.hessian.inverse(criterion.penalty(lowest - min(fall, 1)))
            return lowest
    return log_sp


def _limits(objective: Objective, current: Evaluation) -> tuple[Array, Array]:
    """The box within which an expansion's criterion means something."""
    criterion, family = current.criterion, objective.likelihood.family
    rest = current.x[criterion.n_free :]
    # With a scale, the loss and the normaliser are large and nearly cancel as θ moves.
    reach = np.full(len(rest), 0.4 if family.has_scale else 1.5)
    limit = np.full(len(rest), _THETA_LIMIT)
    if criterion.estimates_scale:
        limit[0], reach[0] = math.inf, math.inf if family.is_quadratic else 2
        if criterion.n_rows <= criterion.n_unpenalised:  # nothing is left to estimate it from
            reach[0] = 0
    lowest = np.append(_lowest_safe(objective, current), np.maximum(rest - reach, -limit))
    return lowest, np.append(objective.highest, np.minimum(rest + reach, limit))


def minimise_expansion(objective: Objective, current: Evaluation, tolerance: float) -> Minimum:
    """The whole search, where the expansion is exact."""
    criterion_at = partial(current.criterion.at, current.expansion)
    return minimise(
        criterion_at, current, *_limits(objective, current), least=tolerance * _INNER_SHARE
    )


def feasible(objective: Objective, current: Evaluation) -> Evaluation:
    """GCV has no value where the degrees of freedom use up the rows."""
    criterion = objective.criterion
    for _ in range(20):
        if math.isfinite(current.value) or not criterion.n_free or criterion.method != "GCV":
            return current
        smoother = np.minimum(current.x + 3, objective.highest)
        current = evaluate(objective, current.expansion, smoother)
    raise DataError("There are too few rows for GCV with this many terms. Use method='REML'.")


def is_better(reached: Evaluation, current: Evaluation, promised: float) -> bool:
    curvatures = current.expansion.curvature, reached.expansion.curvature
    if curvatures[0] != curvatures[1]:  # their values cannot be compared
        return curvatures[1] == "observed"
    doubt = _NOISE + 1e-13 * abs(current.value) + _pending(current) + _pending(reached)
    drift = abs(current.drift) + abs(reached.drift)  # only a first-order estimate
    doubt += min(10 * drift**2, drift, 1)
    if reached.expansion.slope is None or current.expansion.slope is None:
        doubt += 1 + promised  # the promise itself was only approximate
    return reached.value <= current.value - _LEAST_SHARE * promised + doubt


class _TrustRegion:
    """`remaining` is what the latest model promised, and `previous` what the last good one did."""

    def __init__(self, objective: Objective, current: Evaluation, tolerance: float) -> None:
        criterion, expansion = objective.criterion, current.expansion
        self.objective, self.current, self.iteration = objective, current, 0
        self.searching = criterion.n_free + len(current.theta) > 0
        self.sloped = self.searching and tolerance < ROUGH
        # With many rows to each coefficient, a pass is dear and the model is all but exact.
        self.plentiful = criterion.n_rows > max(1_000 * len(expansion.hessian.corner), 100_000)
        self.tolerance = tolerance * min(max(criterion.n_rows / 1e6, 1), 10)
        if not self.searching:  # Newton's method for β alone gains its last digits at no cost
            self.tolerance = tolerance**1.8
        self.radius, self.remaining, self.previous = math.inf, math.inf, math.inf
        self.idle = 0
        self.rate = 0.0  # `previous`, over the promise before it
        self.correction = np.zeros((len(current.x), len(current.x)))
        self.leaps = True  # over the plateau, beyond the region, until such a leap has failed

    @property
    def _has_true_gradient(self) -> bool:
        expansion = self.current.expansion
        is_indefinite = expansion.curvature == "expected" and self.iteration > 0
        return not self.sloped or expansion.slope is not None or is_indefinite

    def _off_plateau(self, x: Array) -> Array:
        """Moves beyond the plateau change nothing, and so count for nothing."""
        count = len(self.objective.plateau)
        return np.append(np.minimum(x[:count], self.objective.plateau), x[count:])

    def propose(self) -> tuple[Minimum, bool]:
        """The model's minimum within the region, and whether the region held it back."""
        current, (lowest, highest) = self.current, _limits(self.objective, self.current)
        below, above = current.x - self.radius, current.x + self.radius
        if (
            self.leaps and self.previous < math.inf
        ):  # after a failure, even the plateau is not trusted
            below = self._off_plateau(current.x) - self.radius
            above[self._off_plateau(above) < above] = math.inf
        best = minimise(
            partial(current.criterion.at, current.expansion),
            current,
            np.maximum(lowest, below),
            np.minimum(highest, above),
            self.correction,
            share=TOLERANCE if self.plentiful else _INNER_SHARE,
            least=self.tolerance * _INNER_SHARE,
        )
        self.remaining = max(current.value - best.value, 0.0) + _pending(current)
        x = best.evaluation.x
        pushing = np.abs(best.gradient) > self.tolerance
        return best, bool((((x <= below) | (x >= above)) & pushing).any())

    def is_finished(self) -> bool:
        """Whether the proposed step, which no pass checks, would leave less than the tolerance."""
        left = self.remaining
        if self.searching and self.iteration > 1 and self.previous < math.inf:
            left *= min(max(self.remaining / self.previous, self.rate), 1)  # one may be luck
        longest = max(1e-2 if self.plentiful else 1e-5, self.tolerance)
        return self._has_true_gradient and left < self.tolerance and self.remaining < longest

    def _reach(self, target: Evaluation) -> Evaluation:
        """The true criterion at the target's x."""
        objective, expansion, sloped = self.objective, self.current.expansion, self.sloped
        tolerance = max(0.03 * self.remaining, self.tolerance / 10)
        if sloped and not self.plentiful:
            reached = step_to(objective, expansion, target, False)
            reached = with_true_gradient(objective, pirls(objective, reached, tolerance, False))
        else:  # among many rows the slope is small, and a short step hardly changes it
            keeps_slope = self.plentiful and self.iteration == 1 and self.remaining < 30
            slope = expansion.slope if keeps_slope else None
            reached = step_to(objective, expansion, target, sloped, slope)
        return pirls(objective, reached, tolerance, sloped)

    def _learn_curvature(self, best: Minimum, reached: Evaluation) -> bool:
        """What the expansions miss, by a symmetric rank-one update, if this step can show it."""
        if self.iteration <= 2 or not self._has_true_gradient or reached.expansion.slope is None:
            return False
        if _pending(self.current) > 0.01 * self.remaining:  # β's own step would pass for curvature
            return False
        moved = reached.x - self.current.x
        missed = (
            reached.known_derivatives[0]
            - best.evaluation.known_derivatives[0]
            - self.correction @ moved
        )
        along, lengths = float(missed @ moved), np.linalg.norm(missed) * np.linalg.norm(moved)
        if learnt := np.abs(moved).max() <= 1 and abs(along) > 0.01 * lengths:
            self.correction = self.correction + np.outer(missed, missed) / along
            self.radius = min(self.radius, 1)  # what was learnt holds only nearby
        return learnt

    def _is_circling(self, reached: Evaluation, promised: float) -> bool:
        """Steps that pass only by the benefit of the doubt can go back and forth for ever."""
        is_idle = self.current.value - reached.value + _NOISE < _LEAST_SHARE * promised
        self.idle = self.idle + 1 if is_idle else 0
        return self.idle > _MOST_IDLE

    def take(self, best: Minimum, held_back: bool) -> bool:
        """Moves to the proposal if it is truly better, or else shrinks the region."""
        current, promised = self.current, max(self.current.value - best.value, 0.0)
        learnt = False
        with suppress(NoProgress):
            learnt = self._learn_curvature(best, reached := self._reach(best.evaluation))
            if is_better(reached, current, promised) and not self._is_circling(reached, promised):
                self.rate = self.remaining / self.previous
                self.current, self.previous = (
                    feasible(self.objective, reached),
                    self.remaining + 1e-300,
                )
                self.radius *= 2 if held_back else 1
                return True
        moved = np.abs(self._off_plateau(best.evaluation.x) - self._off_plateau(current.x))
        length = np.abs(best.evaluation.x - current.x).max(initial=0) or 1
        self.leaps = self.leaps and length <= 1.01 * self.radius
        tried = max(moved.max(initial=0), min(length, 1))
        self.radius = min(tried, self.radius, 2 * _FURTHEST_FALL) / 3
        self.correction, self.previous = self.correction * learnt, math.inf
        try:
            self.current = pirls(
                self.objective, current, 1e-3 * min(promised, 1) + self.tolerance / 10, self.sloped
            )
        except NoProgress:
            return False
        return self.radius > _LEAST_RADIUS


def outer_iteration(
    objective: Objective, start: Evaluation, tolerance: float, most: int | None = None
) -> Optimum:
    """The nearest optimum, from a start whose β is near its best."""
    search = _TrustRegion(objective, start, tolerance)
    status: Status = "iteration limit"
    indefinite = 0
    for search.iteration in range(most or _MOST_ITERATIONS):
        best, held_back = search.propose()
        if best.status != "converged" and search.radius < _STALLED_RADIUS:
            status = "no progress"
            break
        if not held_back and search.is_finished():
            hessian = best.hessian  # of the last step but one, which serves if nothing uses it
            if search.sloped:
                hessian = best.evaluation.known_derivatives[1] + search.correction
            return Optimum(objective, best.evaluation, hessian, "converged", start.expansion)
        is_indefinite = search.current.expansion.curvature == "expected"
        indefinite = indefinite + 1 if is_indefinite else 0
        if indefinite > _MOST_INDEFINITE or not search.take(best, held_back):
            status = "no progress"
            break
    return Optimum(objective, search.current, best.hessian, status, start.expansion)
