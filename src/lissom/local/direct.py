"""Local fits straight from the definition: for small data, few neighbours and awkward windows."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lissom.local.problem import LocalProblem, factors
from lissom.neighbors.neighborhood import ROUNDING
from lissom.records import Array

# A term of which less than this share is new, beside the terms before it, is left out.
_LEAST_NEW_SHARE = 1e-8
# Where less than this share of a term is new, rounding errors call for a second projection.
_SAFE_NEW_SHARE = 0.1
_COLLINEAR = 0.01  # the new share below which a covariate counts as nearly collinear
# Past this variance inflation of a term, the normal equations lose too many digits.
_MOST_INFLATION = 1e5
# They also take no spread under about this share of a coordinate, or sum near underflow, for real.
_LEAST_SPREAD, _LEAST_SUM = 1e-11, 1e-200


class Shares(NamedTuple):
    """Some `rows` of the smoother matrix: `equivalent_kernel`'s answer for these `sites`."""

    rows: Array
    sites: Array
    shares: Array
    influence: Array


def fit_directly(problem: LocalProblem, points: Array) -> Array:
    """The problem's table. It is NaN only where all of a point's neighbours have weight zero."""
    return apply_shares(problem, find_shares(problem, points), len(points))


def find_shares(problem: LocalProblem, points: Array) -> Iterator[Shares]:
    """They depend on the weights, but not on the responses."""
    for rows, index, kernel in problem.neighborhood.weighted(problem.sites, points):
        weights = problem.loads[0].take(index)
        yield Shares(rows, index, *equivalent_kernel(problem, points[rows], index, kernel, weights))


def apply_shares(problem: LocalProblem, groups: Iterable[Shares], n_points: int) -> Array:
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
    problem: LocalProblem, points: Array, index: Array, kernel: Array, site_weights: Array
) -> tuple[Array, Array]:
    """The share in each estimate of a unit of weight at each site `index`, and at the point.

    The shares are l(x0) of Hastie, Tibshirani and Friedman (2009, equation 6.9).
    """
    weights = kernel * site_weights
    if not problem.degree or problem.derivative[1]:
        return _by_orthogonal_terms(problem, points, index, kernel, weights)
    with np.errstate(all="ignore"):
        shares, influence, is_sound = _by_normal_equations(problem, points, index, kernel, weights)
    if len(rows := (~is_sound).nonzero()[0]):
        own = (each[rows] for each in (points, index, kernel, weights))
        shares[rows], influence[rows] = _by_orthogonal_terms(problem, *own)
    return shares, influence


def _by_normal_equations(
    problem: LocalProblem, points: Array, index: Array, kernel: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """With terms about each point, of which the first is wanted. Also says where that is sound."""
    steps, n_columns = factors(problem.n_columns, problem.degree).tolist(), problem.n_columns
    size = len(steps)
    terms, gram = np.empty((size - 1, *index.shape)), np.empty((size, size, len(points)))
    problem.sites.columns.take(index, axis=1, out=terms[:n_columns], mode="clip")
    terms[:n_columns] -= points.T[:, :, None]
    for j, (earlier, column) in enumerate(steps[1 + n_columns :], start=n_columns):
        np.multiply(terms[earlier - 1], terms[column], out=terms[j])
    gram[0, 0] = np.einsum("mk->m", weights)
    gram[0, 1:] = gram[1:, 0] = np.vecdot(terms, weights)
    for j in range(1, size):
        gram[j, j:] = gram[j:, j] = np.vecdot(terms[j - 1 :], terms[j - 1] * weights)
    squares = gram.diagonal().T + _LEAST_SUM
    squares[1 : 1 + n_columns] += gram[0, 0] * np.square(_LEAST_SPREAD * points.T)
    inverse_pivots = np.empty_like(squares)
    for j in range(size):  # Gauss-Jordan inversion of all at once, in place
        inverse = np.reciprocal(gram[j, j], out=inverse_pivots[j])
        row, column = gram[j] * inverse, gram[:, j].copy()
        row[j], gram[:, j] = inverse, 0.0
        gram -= column[:, None] * row
        gram[j] = row
    shares = _combined(gram[0, 1:], terms)
    shares += gram[0, 0, :, None]
    shares *= kernel
    # After a pivot of rounding errors, the inverse's own diagonal may be anything.
    inflation = squares * np.maximum(np.abs(inverse_pivots), gram.diagonal().T)
    is_sound = inflation.max(axis=0) < _MOST_INFLATION
    return shares, gram[0, 0], is_sound & np.isfinite(np.einsum("mk->m", shares))


def _by_orthogonal_terms(
    problem: LocalProblem, points: Array, index: Array, kernel: Array, weights: Array
) -> tuple[Array, Array]:
    """Terms made orthogonal under the weights keep their accuracy in lopsided windows."""
    total = np.einsum("mk->m", weights)
    inverse_total = np.divide(1, total, out=np.full_like(total, np.nan), where=total > 0)
    if problem.degree == 0:
        return kernel * inverse_total[:, None], inverse_total
    weights *= inverse_total[:, None]
    steps, (column, order) = factors(problem.n_columns, problem.degree), problem.derivative
    # After its values at the sites, each term holds its Taylor coefficients at the point along
    # `column`, which have no weight. The last of them is the one that is wanted.
    width = index.shape[1]
    terms = np.empty((len(steps), len(points), width + 1 + order))
    terms[0], linear = 1.0, terms[1 : 1 + problem.n_columns]
    unit, noise = _center(problem.sites.columns, points, index, weights, linear[:, :, : width + 1])
    if order:
        terms[:, :, width + 1 :] = 0.0
        linear[column, :, width + 1] = 1 / unit[column]
    inverses, plain = np.ones(terms.shape[:2]), linear.copy()
    least = np.maximum(noise, _LEAST_NEW_SHARE)
    for j in range(1, 1 + len(linear)):
        inverses[j] = _orthogonalize(terms[: j + 1], weights, inverses[:j], least[j - 1])
    if problem.degree > 1:
        # A nearly collinear covariate would lose twice the digits in products. Take its new part.
        gains = inverses[1 : 1 + len(linear)]
        plain[gains > _COLLINEAR**-2] = linear[gains > _COLLINEAR**-2]
        plain[gains == 0] = 0.0
    for j, (earlier, factor) in enumerate(steps[len(linear) + 1 :].tolist(), start=len(linear) + 1):
        other = plain[earlier - 1] if earlier <= len(linear) else terms[earlier]
        _multiply(other, plain[factor], width, terms[j])
    for j in range(1 + len(linear), len(terms)):
        inverses[j] = _orthogonalize(terms[: j + 1], weights, inverses[:j], _LEAST_NEW_SHARE)
    wanted = terms[:, :, -1] * math.factorial(order)
    scaled = wanted * inverses
    shares = _combined(scaled * inverse_total, terms[:, :, :width])
    shares *= kernel
    return shares, np.vecdot(scaled.T, wanted.T) * inverse_total


def _combined(coefficients: Array, terms: Array) -> Array:
    """Each point's sum of coefficients (p, m) times terms (p, m, k)."""
    return np.einsum("pm,pmk->mk", coefficients, terms)


def _center(
    columns: Array, points: Array, index: Array, weights: Array, into: Array
) -> tuple[Array, Array]:
    """Each column of the sites, then of the point, about the weighted mean in units of the spread.

    Returns those units (d, m), and the size of a rounding error in them.
    """
    offsets = into[:, :, :-1]
    offsets[...], into[:, :, -1] = columns.take(index, axis=1), points.T
    heaviest = into[:, np.arange(len(points)), weights.argmax(axis=1), None]
    into -= heaviest
    into -= np.vecdot(weights, offsets)[:, :, None]
    # A weightless site may be so far out that its powers would overflow.
    np.copyto(offsets, 0.0, where=weights == 0)
    spread = np.sqrt(np.vecdot(weights * offsets, offsets))
    # A spread of rounding errors is none: an infinite unit makes the column zero.
    rounding = ROUNDING * np.abs(heaviest[:, :, 0])
    unit = np.where(spread > rounding, spread, np.inf)
    into *= 1 / unit[:, :, None]
    return unit, rounding / unit


def _multiply(term: Array, linear: Array, width: int, into: Array) -> None:
    """A term times a linear one, at `width` sites and then in Taylor coefficients."""
    np.multiply(term, linear, out=into)
    if into.shape[1] > width + 1:
        into[:, width + 1 :] = term[:, width + 1 :] * linear[:, width, None]
        into[:, width + 1 :] += term[:, width:-1] * linear[:, width + 1, None]


def _orthogonalize(terms: Array, weights: Array, inverses: Array, least: Array | float) -> Array:
    """Gram-Schmidt on the last of `terms`, given 1 / the squared norms of the others.

    Returns its own, or 0 if under the share `least` of it is new, which leaves it out.
    """
    at_sites = terms[:, :, : weights.shape[1]]
    weighted = weights * at_sites[-1]
    overlaps = np.vecdot(at_sites, weighted)
    before = overlaps[-1]
    for is_again in (False, True):
        coefficients = overlaps[:-1] * inverses
        terms[-1] -= _combined(coefficients, terms[:-1])
        after = overlaps[-1] - np.vecdot(coefficients.T, overlaps[:-1].T)
        if is_again or not (after < _SAFE_NEW_SHARE**2 * before).any():
            break
        overlaps = np.vecdot(at_sites, np.multiply(weights, at_sites[-1], out=weighted))
    return 1 / np.where(after > least**2 * before, after, np.inf)
