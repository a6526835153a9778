"""Tests that a smooth is zero: Wood (2013a) for curves, Wood (2013b) for fully penalised terms."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lissom.fitting.solution import Solution
from lissom.inference.chi_squares import chi_square_tail, mixture_tail, mixture_tails
from lissom.inference.likelihood_ratio import LikelihoodRatios
from lissom.linalg.arrow import BorderedInverse
from lissom.linalg.dependence import ALIASED
from lissom.linalg.factorisation import covariance_factor
from lissom.linalg.penalty_matrix import PenaltyStack
from lissom.linalg.sandwich import Sandwich
from lissom.records import Array

_PROBES = 40


class SmoothTest(NamedTuple):
    """`statistic` is chi-squared or, with an estimated scale, that over `reference_df`."""

    reference_df: float
    statistic: float
    p_value: float


def alternative_edf(solution: Solution, places: list[slice]) -> Array:
    """The sums over each place of diag(2F - FF), which is the rank for a test."""
    penalty, estimable = solution.penalty, 1 - solution.inverse.constrained
    estimable[solution.aliased] = 0
    own = PenaltyStack.of([*map(penalty.only, places), penalty])
    sizes = np.array([estimable[place].sum() for place in places])
    return sizes - solution.inverse.pair_traces(own)[:-1, -1]


def _balanced(gram: Array) -> tuple[Array, Array]:
    """The cross products of the columns at unit length, which may be singular; and the lengths."""
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    return gram / lengths / lengths[:, None], lengths


def _rank(gram: Array) -> int:
    return int(np.count_nonzero(np.linalg.eigvalsh(_balanced(gram)[0]) > ALIASED))


def _scores(solution: Solution, place: slice) -> Array:
    """The standardised principal components of a term's fitted values, the most variable first."""
    unit, lengths = _balanced(solution.information[place, place])
    factor, pivots, rank, _ = lapack.dpstrf(unit)
    if not rank:
        return np.zeros(0)
    root = np.triu(factor[:rank]).take(pivots.argsort(), axis=1) * lengths
    values, vectors, _ = lapack.dsyevd(root @ solution.inverse.corner[place, place] @ root.T)
    kept = values > 1e-14 * values[-1]
    scores = (root @ solution.beta[place] @ vectors)[kept] / np.sqrt(values[kept])
    return scores[::-1] / _deviation(solution)


def _curve_tests(solution: Solution, places: list[slice], scale_df: float) -> list[SmoothTest]:
    """The statistic of Wood (2013a, section 2.2), whose rank need not be whole."""
    tests: list[SmoothTest] = []
    fractional, mixtures = [], []
    for place, rank in zip(places, alternative_edf(solution, places).tolist(), strict=True):
        scores = _scores(solution, place)
        rank = float(min(max(1, rank), len(scores)))
        whole = int(rank + 1e-7)
        statistic, part = float(scores[:whole] @ scores[:whole]) if whole else np.nan, rank - whole
        if part >= 1e-7 and math.isfinite(statistic):
            last, extra = scores[whole - 1 : whole + 1].tolist()
            statistic += part * extra * extra
            cross = math.sqrt(2 * part * (1 - part)) * last * extra
            larger = (part + 1 + math.sqrt(1 - part**2)) / 2
            # The sign of an eigenvector is arbitrary, so both signs of the cross term are averaged.
            rest = 1, larger, part + 1 - larger, whole - 1, 1, 1
            mixtures += [(statistic + cross, *rest), (statistic - cross, *rest)]
            fractional.append(len(tests))
        tests.append(SmoothTest(rank, statistic, chi_square_tail(statistic, whole or 1, scale_df)))
    if fractional:
        table = np.array(mixtures)
        tails = mixture_tails(table[:, 0], table[:, 1:4], table[:, 4:], scale_df)
        for j, both in zip(fractional, (tails[::2] + tails[1::2]).tolist(), strict=True):
            tests[j] = tests[j]._replace(p_value=both / 2)
    return tests


def _deviation(solution: Solution) -> float:
    return math.sqrt(max(solution.scale, 1e-250))


def _variance_test(solution: Solution, place: slice, fixed: Array, scale_df: float) -> SmoothTest:
    """β'V⁻¹β on the term, which is a weighted sum of χ² if the term is zero.

    β then has the covariance V - VSV, where S has the penalties of the term and of the coordinates
    that are `fixed`. Those of other random effects are left out, since their effects vary too.
    """
    if place.start < len(solution.inverse.corner):
        root = covariance_factor(solution.penalty.within(place).dense())
        # In these coordinates the term's penalty is the identity, and V is diagonal.
        kept, vectors = np.linalg.eigh(root.T @ solution.inverse.corner[place, place] @ root)
        directions = np.zeros((len(solution.beta), len(kept)))
        directions[place] = root @ vectors / np.sqrt(kept.clip(1e-15))
        statistic = np.square(solution.beta @ directions).sum() / _deviation(solution) ** 2
        others = fixed.copy()
        others[place] = False
        pulled = solution.inverse.times(directions) * others[:, None]
        weights = np.linalg.eigvalsh(np.diag(1 - kept) - pulled.T @ (solution.penalty @ pulled))
        flat = np.flatnonzero(~solution.penalised)
        both = np.append(flat, np.arange(place.start, place.stop))
        gram = solution.information[both][:, both]
        rank = _rank(gram) - _rank(gram[: len(flat), : len(flat)])
    else:
        statistic, weights = _grouped_test(solution, place)
        rank = int(np.count_nonzero(weights > 1e-6 * weights.max()))
        patches = solution.penalty.within(place).patches
        if any(hasattr(patch.matrix, "tocoo") for patch in patches) and weights.sum() > 1e-7:
            weights = _weights_of_tied_levels(solution, place)
    return SmoothTest(
        float(max(rank, 1)), float(statistic), mixture_tail(statistic, weights, scale_df)
    )


def _covariance_times(solution: Solution, place: slice, v: Array) -> Array:
    padded = np.zeros((len(solution.beta), *v.shape[1:]))
    padded[place] = v
    return solution.inverse.times(padded)[place]


def _weights_of_tied_levels(solution: Solution, place: slice) -> Array:
    """The eigenvalues of F = I - VS on a map or a series, whose diagonal says little of them.

    The largest come from subspace iteration. The rest are equal ones with the right sum, and with
    the sum of squares that random probes find (Meyer, Musco, Musco and Woodruff 2021).
    """
    assert isinstance(inverse := solution.inverse, BorderedInverse)
    penalty, size = solution.penalty.within(place), place.stop - place.start
    own = slice(place.start - len(inverse.corner), place.stop - len(inverse.corner))
    normals = getattr(inverse.tail, "normals", np.zeros((inverse.size, 0)))[own]

    def smoothed(v: Array) -> Array:
        v = v - normals @ (normals.T @ v)
        return v - _covariance_times(solution, place, penalty @ v)

    basis, probes = np.random.default_rng(0).standard_normal((2, size, _PROBES))
    for _ in range(3):
        basis = np.linalg.qr(smoothed(basis))[0]
    once = smoothed(basis)
    largest = np.sort(np.linalg.eigvals(basis.T @ once).real.clip(1e-300))[_PROBES // 2 :]
    probes -= basis @ (basis.T @ probes)
    squares = np.vdot(basis, smoothed(once)) + np.vdot(probes, smoothed(smoothed(probes))) / _PROBES
    if (rest := solution.edf[place].sum() - largest.sum()) <= 0:
        return largest
    each = np.clip((squares - largest @ largest) / rest, rest / size, max(largest[0], rest / size))
    count = int(np.ceil(rest / each))
    return np.append(largest, np.full(count, rest / count))


def _grouped_test(solution: Solution, place: slice) -> tuple[float, Array]:
    """V⁻¹β by conjugate gradients. Each level's own weights are scaled to the exact total."""
    from scipy.sparse.linalg import LinearOperator, cg

    beta, penalty = solution.beta[place], solution.penalty.within(place)
    edf, shape = solution.edf[place].clip(0), (len(beta), len(beta))

    covariance_times = partial(_covariance_times, solution, place)
    information = edf / solution.inverse.diagonal()[place]
    pulled, _ = cg(
        LinearOperator(shape, covariance_times, dtype=float),
        beta,
        M=LinearOperator(shape, lambda v: penalty @ v + information * v, dtype=float),
        maxiter=500,
    )
    assert isinstance(inverse := solution.inverse, BorderedInverse)
    size = len(inverse.corner)
    shrunk = inverse.tail.spectrum(solution.penalty.within(slice(size, None)))
    weights = (1 - shrunk[place.start - size : place.stop - size]).clip(0)
    total = solution.edf[place].sum()
    exact = weights.sum() > 1e-10 * len(beta)  # below this, the total is lost to cancellation
    statistic = float(beta @ pulled) / _deviation(solution) ** 2
    return statistic, weights * (total / weights.sum() if exact and total > 0 else 1)


def smooth_tests(
    solution: Solution, places: list[slice], random: list[slice], has_scale: bool
) -> list[SmoothTest]:
    """`random` has the places of the model's random effects."""
    scale_df = max(solution.residual_df, 1e-6) if has_scale else np.inf
    fixed = np.ones(len(solution.beta), dtype=bool)
    for place in random:
        fixed[place] = False
    is_posterior = not isinstance(solution.inverse, Sandwich)
    curves = [place for place in places if not (is_posterior and solution.penalised[place].all())]
    of_curves, tests = iter(_curve_tests(solution, curves, scale_df) if curves else ()), []
    ratios = LikelihoodRatios(solution, has_scale)
    for place in places:
        if place in curves:
            rank, statistic, p_value = next(of_curves)
        elif ratio := ratios.of(place):
            rank, statistic = ratio
            p_value = chi_square_tail(statistic, rank, np.inf)
        else:
            rank, statistic, p_value = _variance_test(solution, place, fixed, scale_df)
        tests.append(SmoothTest(rank, statistic / (rank if has_scale and rank else 1), p_value))
    return tests
