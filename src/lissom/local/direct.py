"""Local fits straight from the definition: for small data, few neighbours and awkward windows."""

import numpy as np

from lissom.local.problem import Problem, factors
from lissom.neighbors.neighborhood import tie_slack
from lissom.records import Array

# A term of which less than this share is new, beside the terms before it, is left out.
_LEAST_NEW_SHARE = 1e-8


def fit_directly(problem: Problem, points: Array) -> Array:
    """The problem's table. It is NaN only where all of a point's neighbours have weight zero."""
    sites, neighborhood = problem.sites, problem.neighborhood
    table = np.empty((problem.n_outputs, len(points)))
    for rows, index, distance in neighborhood.search(sites, points):
        counts = sites.counts[index] if sites.has_ties else None
        kernel = neighborhood.weights(points[rows], distance, counts)
        loads = problem.loads.take(index, axis=1)
        shares, influence = equivalent_kernel(problem, points[rows], index, kernel, loads[0])
        table[: problem.n_responses, rows] = np.einsum("cmk,mk->cm", loads[1:], shares)
        table[problem.n_responses, rows] = influence
        if problem.variance:
            table[-1, rows] = np.einsum("mk,mk,mk->m", shares, shares, loads[0])
    return table


def equivalent_kernel(
    problem: Problem, points: Array, index: Array, kernel: Array, site_weights: Array
) -> tuple[Array, Array]:
    """The share in each estimate of a unit of weight at each site `index`, and at the point.

    The shares are l(x0) of Hastie, Tibshirani and Friedman (2009, equation 6.9), found from terms
    made orthonormal under the weights, which keeps their accuracy in lopsided windows.
    """
    weights = kernel * site_weights
    total = np.einsum("mk->m", weights)
    inverse_total = np.divide(1, total, out=np.full_like(total, np.nan), where=total > 0)
    if problem.degree == 0:
        return kernel * inverse_total[:, None], inverse_total
    weights *= inverse_total[:, None]
    offsets, target, unit = _centered(problem.sites.x, points, index, weights)
    steps = factors(problem.n_columns, problem.degree)
    terms = np.ones((len(points), len(steps), index.shape[1]))
    for term, (earlier, column) in enumerate(steps[1:], start=1):
        terms[:, term] = terms[:, earlier] * offsets[column]
    constants, powers = problem.differentiated_terms()
    wanted = constants * np.prod(target[:, None, :] ** powers, axis=2)
    wanted /= unit[:, problem.derivative[0], None] ** problem.derivative[1]
    _orthonormalize(terms, wanted, weights)
    shares = (wanted[:, None, :] @ terms)[:, 0] * kernel * inverse_total[:, None]
    return shares, np.einsum("mp,mp->m", wanted, wanted) * inverse_total


def _centered(
    x: Array, points: Array, index: Array, weights: Array
) -> tuple[list[Array], Array, Array]:
    """Each column of the sites, and the points, about the weighted mean in units of the spread."""
    offsets, target, unit = [], np.empty_like(points), np.empty_like(points)
    for column, values in enumerate(x.T):
        near = values[index]
        offset = near - near[:, :1]
        mean = np.einsum("mk,mk->m", weights, offset)
        offset -= mean[:, None]
        spread = np.sqrt(np.einsum("mk,mk,mk->m", weights, offset, offset))
        # A spread of rounding errors is none: an infinite unit makes the column zero.
        unit[:, column] = np.where(spread > tie_slack(near[:, :1], 0.0)[:, 0], spread, np.inf)
        target[:, column] = (points[:, column] - near[:, 0] - mean) / unit[:, column]
        offsets.append(np.where(weights > 0, offset / unit[:, column, None], 0.0))
    return offsets, target, unit


def _orthonormalize(terms: Array, wanted: Array, weights: Array) -> None:
    """Gram-Schmidt, twice over, on `terms` (m, p, k); `wanted` (m, p) undergoes the same map."""
    for j in range(1, terms.shape[1]):
        term, earlier = terms[:, j], terms[:, :j]
        before = np.einsum("mk,mk,mk->m", weights, term, term)
        for _ in range(2):
            overlap = np.einsum("mpk,mk->mp", earlier, weights * term)
            term -= np.einsum("mp,mpk->mk", overlap, earlier)
            wanted[:, j] -= np.einsum("mp,mp->m", overlap, wanted[:, :j])
        after = np.einsum("mk,mk,mk->m", weights, term, term)
        norm = np.sqrt(np.where(after > _LEAST_NEW_SHARE**2 * before, after, np.inf))
        term /= norm[:, None]
        wanted[:, j] /= norm
