"""The restricted likelihood ratio test that a random term with correlations has no variance.

The test of other random effects takes their parameters as known. Correlations are chosen to suit
the noise, and a series may even take the residuals' variance, so that test would reject too often.
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from lissom.families.base import Normaliser
from lissom.fitting.criteria import Criterion
from lissom.fitting.likelihood import Expansion, Point
from lissom.fitting.newton import minimise
from lissom.fitting.smoothing import Smoothing
from lissom.fitting.solution import Solution
from lissom.linalg.factorisation import NotPositiveDefinite


def _working_model(solution: Solution, has_scale: bool) -> Expansion:
    """The normal model with the fit's weights, from what the fit keeps. It needs no rows."""
    beta = solution.beta
    normaliser = Normaliser(0.0, np.array([solution.n_obs / 2]), np.zeros((1, 1)))
    return Expansion(
        point=Point(beta, np.zeros(0)),
        loss=solution.scale * solution.residual_df / 2,
        gradient=-(solution.penalty @ beta),
        hessian=solution.whole_information(),
        mixed=np.zeros((len(beta), 0)),
        theta_hessian=np.zeros((0, 0)),
        normaliser=normaliser if has_scale else None,
        slope=None,
        curvature="observed",
        moments=np.zeros(2),
        extreme_rows=0,
    )


class LikelihoodRatios:
    """The tests of one fit's terms, which share its working model and its own criterion."""

    def __init__(self, solution: Solution, has_scale: bool) -> None:
        self.solution = solution
        # A family's own parameters, such as the spread of `scat`, would take over from the term.
        self.has_scale = has_scale or len(solution.theta) > 0

    @cached_property
    def _expansion(self) -> Expansion:
        return _working_model(self.solution, self.has_scale)

    @cached_property
    def _with_all_terms(self) -> float:
        return self._least_criterion(self.solution.smoothing)

    def _least_criterion(self, smoothing: Smoothing) -> float:
        solution, expansion, has_scale = self.solution, self._expansion, self.has_scale
        flat = len(solution.beta) - smoothing.rank - len(solution.aliased)
        criterion = Criterion(
            "REML", smoothing, solution.n_obs, has_scale, flat, scale=solution.scale
        )
        lowest, first, plateau, highest = smoothing.search_range(expansion.hessian.diagonal())
        free, of_scale = smoothing.free, np.full(int(has_scale), np.inf)
        # A term that the tested one had made idle may be needed without it.
        log_sp = np.log(solution.sp[free])
        x = np.append(
            np.where(log_sp > plateau[free], first[free], log_sp), np.zeros(len(of_scale))
        )
        return minimise(
            partial(criterion.at, expansion),
            criterion.at(expansion, x).at_best_scale(),
            np.minimum(np.append(lowest[free], -of_scale), x),
            np.maximum(np.append(highest[free], of_scale), x),
            least=1e-4,
        ).value

    def of(self, place: slice) -> tuple[float, float] | None:
        """The degrees of freedom and the χ², if such a term is there with chosen variances."""
        solution = self.solution
        own = next((each for each in solution.penalties[1:] if each.place == place), None)
        if not own or not own.penalty.has_correlations:
            return None
        multipliers = own.penalty.multipliers
        if not solution.chosen[own.numbers[multipliers]].any() or not solution.scale > 0:
            return None
        given = np.where(solution.chosen, np.nan, solution.sp)
        highest = solution.smoothing.search_range(self._expansion.hessian.diagonal()).highest
        given[own.numbers] = np.exp(highest[own.numbers] * multipliers)
        df = float(solution.chosen[own.numbers].sum())
        try:
            without = self._least_criterion(replace(solution.smoothing, given=given))
            return df, max(2 * (without - self._with_all_terms), 0.0)
        except NotPositiveDefinite:  # as under separation
            return df, np.nan
