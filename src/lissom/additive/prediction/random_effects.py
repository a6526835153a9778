"""The prior variance that random effects add to a prediction, and means over them."""

from collections.abc import Collection
from itertools import product

import numpy as np

from lissom.additive.fitted_model import FittedModel
from lissom.additive.prediction.posterior import Posterior
from lissom.design.blocks import Columns, Product
from lissom.design.rows import rows_of
from lissom.errors import DataError
from lissom.parallel import row_slices
from lissom.penalties.autoregressive import AutoregressivePenalty
from lissom.penalties.correlated import CorrelatedPenalty
from lissom.records import Array
from lissom.terms.model import Part
from lissom.terms.term import Term

_MOST_NODES = 4_096
_WITH_A_POLE = ("inverse", "1/mu^2")
_POLE_DEVIATIONS = 5.0  # beyond which a pole is out of the effects' reach


def _is_random(term: Term) -> bool:
    return term.kind == "random" or not term.fixed_factors.issuperset(term.variables)


def random_parts(fit: FittedModel) -> list[Part]:
    """Those with a proper prior for a new level, as a tensor product with an `re` margin has."""
    parts = (part for part in fit.model.parts.values() if _is_random(part.placed.term))
    return [part for part in parts if fit.solution.penalised[part.beta].all()]


def sp_places(fit: FittedModel, part: Part) -> Array:
    """The places in `sp` of the parameters of a part's penalty."""
    diagonal, *others = fit.solution.penalties
    for each in others:
        if each.start == part.beta.start:
            return each.numbers
    slopes = diagonal.penalty.at(np.ones(len(fit.sp))).slopes
    return np.flatnonzero(slopes.within(part.beta).used())


def relative_covariance(term: Term, sp: Array) -> Array:
    """The prior covariance of one level's β, over the scale."""
    assert term.penalty
    if isinstance(term.penalty, AutoregressivePenalty):
        return np.eye(1) / sp[0]
    if isinstance(term.penalty, CorrelatedPenalty):  # its root keeps a correlation of one accurate
        inverse = np.linalg.inv(term.penalty.root(sp))
        return inverse @ inverse.T
    return np.linalg.inv(term.penalty.at(sp).matrix.dense())


def criterion_scale(fit: FittedModel) -> tuple[float, Array, float]:
    """The φ of the criterion, the slope of its log in each log λ, and that log's own variance."""
    solution, pulls = fit.solution, fit.solution.total_penalty.slopes.times(fit.solution.beta)
    if not fit.has_free_scale:
        return fit.scale, np.zeros(len(pulls)), 0.0
    flat = int(np.count_nonzero(~solution.penalised)) - len(solution.aliased)
    spare, scale = max(solution.n_obs - flat * (solution.method != "ML"), 1), solution.scale
    if fit.family.is_quadratic and solution.method == "ML":
        scale = (solution.deviance + solution.penalty.quadratic(solution.beta)) / spare
    if (process := fit.process) and process.slopes is not None and process.covariance is not None:
        return scale, process.slopes[0, solution.chosen], process.covariance[0, 0]
    return scale, pulls @ solution.beta / (scale * spare), 2 / spare


def prior_variance(fit: FittedModel, part: Part, columns: Columns, n_rows: int) -> Array:
    """The variance (n,) that a random term adds to the linear predictor at a level drawn anew."""
    term = part.placed.term
    assert term.to_basis is not None
    covariance = criterion_scale(fit)[0] * relative_covariance(term, fit.sp[sp_places(fit, part)])
    # Levels are alike, so the first stands for any.
    opened = set(term.variables) - term.fixed_factors
    columns = {**columns, **dict.fromkeys(opened, np.zeros(n_rows, np.int32))}
    if term.product.summed or not term.groups[term.separate :]:
        own = slice(part.within.start // term.width, part.within.stop // term.width)
        covariance, variances = term.to_basis @ covariance @ term.to_basis.T, np.empty(n_rows)
        for rows in row_slices(n_rows, 2**22 // term.product.size + 1):
            values = term.product.dense(rows_of(columns, rows), rows.stop - rows.start)
            values = values.reshape(-1, term.copies, len(covariance))[:, own]
            variances[rows] = np.sum(values @ covariance * values, axis=(1, 2))
        return variances
    values = Product(term.margins).dense(columns, n_rows) @ term.to_basis
    for position, margin in enumerate(term.groups):
        if term.separate and position == 0:  # only this part's own level of by=
            values = (
                values
                * margin.basis.evaluate(margin.points(columns))[
                    :, [part.within.start // term.width]
                ]
            )
        elif not getattr(margin.basis, "open", False):
            values = values * margin.points(columns)[:, None]
    return np.einsum("ij,ij->i", values @ covariance, values)


def predictor_sets(fit: FittedModel) -> list[tuple[int, ...]]:
    """Those that one effect moves together: each predictor alone, then any that share a term."""
    alone = [(k,) for k in range(fit.family.n_predictors)]
    return list(dict.fromkeys([*alone, *(tuple(each.predictors) for each in fit.model.placed)]))


def marginal_mean(fit: FittedModel, parts: Collection[Part], eta: Array, columns: Columns) -> Array:
    """`family.predict` averaged over the parts' normal effects."""
    sets, n_rows = predictor_sets(fit), eta.shape[1]
    variances = np.zeros((len(sets), n_rows))
    for part in parts:
        own = sets.index(tuple(part.placed.predictors))
        variances[own] += prior_variance(fit, part, columns, n_rows)
    return averaged(fit, eta, variances)


def averaged(fit: FittedModel, eta: Array, variances: Array) -> Array:
    """`family.predict` averaged over a normal effect on each of `predictor_sets`, by quadrature."""
    if fit.family.is_quadratic:
        return eta
    varying = np.flatnonzero(variances.any(axis=1))
    count = min(int(_MOST_NODES ** (1 / max(len(varying), 1)) + 1e-9), 64)
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    if fit.family.link_name in _WITH_A_POLE:
        if (np.square(eta) < _POLE_DEVIATIONS**2 * variances).any():
            raise DataError(
                f"The random effects can take the {fit.family.link_name} link through zero, where "
                "the mean is infinite, so there is no mean over them. Fit with link='log'."
            )
        nodes = nodes.clip(0.5 - _POLE_DEVIATIONS, _POLE_DEVIATIONS - 0.5)
    loadings = np.array([np.isin(range(len(eta)), own) for own in predictor_sets(fit)]).T
    weights = weights / weights.sum()
    mean = np.zeros((len(fit.family.output_names()), eta.shape[1]))
    for rows in row_slices(eta.shape[1], 2**15):
        deviations = np.sqrt(variances[varying, rows])
        for chosen in map(list, product(range(count), repeat=len(varying))):
            moved = eta[:, rows] + loadings[:, varying] * nodes[chosen] @ deviations
            mean[:, rows] += weights[chosen].prod() * fit.family.predict(moved, fit.solution.theta)
    return mean


def new_level_variance(
    fit: FittedModel, posterior: Posterior, columns: Columns, n_rows: int
) -> Array:
    """For each of `predictor_sets`, the prior variance (n,) of levels that the fit has not seen."""
    model, random, sets = fit.model, random_parts(fit), predictor_sets(fit)
    added = np.zeros((len(sets), n_rows))
    for part in posterior.parts:
        term = part.placed.term
        keys = [key for key in term.variables if model.variables[key].levels]
        keys = [key for key in keys if key not in term.fixed_factors]
        if not keys or part not in random:
            continue
        unseen = {key: columns[key] == len(model.variables[key].levels) for key in keys}
        rows = np.flatnonzero(np.logical_or.reduce(list(unseen.values())))
        added[sets.index(tuple(part.placed.predictors)), rows] += prior_variance(
            fit, part, rows_of(columns, rows), len(rows)
        )
    return added
