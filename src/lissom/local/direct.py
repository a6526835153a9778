"""Local fits straight from the definition: for small data, few neighbours and awkward windows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lissom.local.problem import Problem, factors
from lissom.neighbors.neighborhood import ROUNDING
from lissom.records import Array

# A term of which less than this share is new, beside the terms before it, is left out.
_LEAST_NEW_SHARE = 1e-8
# Where less than this share of a term is new, rounding errors call for a second projection.
_SAFE_NEW_SHARE = 0.1


class Shares(NamedTuple):
    """Some `rows` of the smoother matrix: `equivalent_kernel`'s answer for these `sites`."""

    rows: Array
    sites: Array
    shares: Array
    influence: Array


def fit_directly(problem: Problem, points: Array) -> Array:
    """The problem's table. It is NaN only where all of a point's neighbours have weight zero."""
    return apply_shares(problem, find_shares(problem, points), len(points))


def find_shares(problem: Problem, points: Array) -> Iterator[Shares]:
    """They depend on the weights, but not on the responses."""
    sites, neighborhood = problem.sites, problem.neighborhood
    for rows, index, distance in neighborhood.search(sites, points):
        counts, own = sites.counts[index] if sites.has_ties else None, points[rows]
        kernel, weights = neighborhood.weights(own, distance, counts), problem.loads[0][index]
        yield Shares(rows, index, *equivalent_kernel(problem, own, index, kernel, weights))


def apply_shares(problem: Problem, groups: Iterable[Shares], n_points: int) -> Array:
    table = np.empty((problem.n_outputs, n_points))
    for rows, index, shares, influence in groups:
        table[: problem.n_responses, rows] = np.vecdot(
            problem.loads[1:].take(index, axis=1), shares
        )
        table[problem.n_responses, rows] = influence
        if problem.variance:
            table[-1, rows] = np.vecdot(shares * shares, problem.loads[0][index])
    return table


def equivalent_kernel(
    problem: Problem, points: Array, index: Array, kernel: Array, site_weights: Array
) -> tuple[Array, Array]:
    """The share in each estimate of a unit of weight at each site `index`, and at the point.

    The shares are l(x0) of Hastie, Tibshirani and Friedman (2009, equation 6.9), found from terms
    made orthogonal under the weights, which keeps their accuracy in lopsided windows.
    """
    weights = kernel * site_weights
    total = np.einsum("mk->m", weights)
    inverse_total = np.divide(1, total, out=np.full_like(total, np.nan), where=total > 0)
    if problem.degree == 0:
        return kernel * inverse_total[:, None], inverse_total
    weights *= inverse_total[:, None]
    steps, (column, order) = factors(problem.n_columns, problem.degree), problem.derivative
    # The last entry of each term is its wanted value at the point, which has no weight.
    terms = np.empty((len(steps), len(points), index.shape[1] + 1))
    terms[0], linear = 1.0, terms[1 : 1 + problem.n_columns]
    unit = _center(problem.sites.columns, points, index, weights, linear)
    for term, (earlier, factor) in enumerate(steps[len(linear) + 1 :], start=len(linear) + 1):
        np.multiply(terms[earlier], linear[factor], out=terms[term])
    if order:
        constants, powers = problem.differentiated_terms()
        wanted = constants * np.prod(linear[:, :, -1].T[:, None, :] ** powers, axis=2)
        terms[:, :, -1] = wanted.T / unit[column] ** order
    scaled = terms[:, :, -1] * _orthogonalize(terms, weights)
    shares = _combined(scaled * inverse_total, terms[:, :, :-1])
    shares *= kernel
    return shares, np.vecdot(scaled.T, terms[:, :, -1].T) * inverse_total


def _combined(coefficients: Array, terms: Array) -> Array:
    """Each point's sum of coefficients (p, m) times terms (p, m, k)."""
    return np.einsum("pm,pmk->mk", coefficients, terms)


def _center(columns: Array, points: Array, index: Array, weights: Array, into: Array) -> Array:
    """Each column of the sites, then of the point, about the weighted mean in units of the spread.

    Returns those units (d, m).
    """
    offsets = into[:, :, :-1]
    offsets[...], into[:, :, -1] = columns.take(index, axis=1), points.T
    nearest = into[:, :, :1].copy()
    into -= nearest
    into -= np.vecdot(weights, offsets)[:, :, None]
    # A weightless site may be so far out that its powers would overflow.
    np.copyto(offsets, 0.0, where=weights == 0)
    spread = np.sqrt(np.vecdot(weights * offsets, offsets))
    # A spread of rounding errors is none: an infinite unit makes the column zero.
    unit = np.where(spread > ROUNDING * np.abs(nearest[:, :, 0]), spread, np.inf)
    into *= 1 / unit[:, :, None]
    return unit


def _orthogonalize(terms: Array, weights: Array) -> Array:
    """Gram-Schmidt on `terms` (p, m, k + 1). Returns 1 / their squared norms, or 0 if left out."""
    inverses, at_sites = np.ones(terms.shape[:2]), terms[:, :, :-1]
    for j in range(1, len(terms)):
        weighted = weights * at_sites[j]
        overlaps = np.vecdot(at_sites[: j + 1], weighted)
        before = overlaps[j]
        for is_again in (False, True):
            coefficients = overlaps[:j] * inverses[:j]
            terms[j] -= _combined(coefficients, terms[:j])
            after = overlaps[j] - np.vecdot(coefficients.T, overlaps[:j].T)
            if is_again or not (after < _SAFE_NEW_SHARE**2 * before).any():
                break
            overlaps = np.vecdot(at_sites[: j + 1], np.multiply(weights, at_sites[j], out=weighted))
        inverses[j] = 1 / np.where(after > _LEAST_NEW_SHARE**2 * before, after, np.inf)
    return inverses
