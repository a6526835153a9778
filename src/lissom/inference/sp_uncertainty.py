"""What the choice of smoothing parameters adds to the covariance (Wood, Pya and Säfken 2016, 4)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack, rq
from scipy.special import softmax

from lissom.fitting.curvature import FLAT
from lissom.fitting.solution import Solution
from lissom.inference.level_correction import LevelCorrection, level_correction
from lissom.inference.smooth_tests import alternative_edf
from lissom.linalg.factorisation import covariance_factor
from lissom.linalg.penalty_matrix import PenaltyStack
from lissom.linalg.sandwich import Sandwich
from lissom.parallel import blas_for, row_slices
from lissom.records import Array
from lissom.terms.model import Model

# A weak prior on log λ, without which a flat criterion would give it an infinite variance.
_PRIOR_PRECISION = 0.1
_LOG_MULTIPLES = np.linspace(-32, 10, 421)
_SWEPT_COLUMNS = 20
_HALVES = np.triu(1 - np.eye(_SWEPT_COLUMNS) / 2)
# The prior for bands, set by `benchmarks/coverage.py`. A faint wiggle moves slopes more than
# values, and would hide a plain trend from them unless it were less likely.
_FEW_EDF, _DECAY, _DECAY_FOR_SLOPES = 3.0, 0.6, 1.25


@dataclass(frozen=True, eq=False)
class Correction:
    """The covariance of β gains `factor @ factor.T` and, on the ungrouped coordinates, `corner`."""

    factor: Array
    corner: Array
    levels: LevelCorrection | None = None  # on the grouped ones


def _covariance_root(hessian: Array, prior: float) -> Array:
    values, vectors = np.linalg.eigh(hessian)
    return vectors / np.sqrt(np.where(values + prior > 1e-10, values + prior, np.inf))


def _triangular_root(model: Model, corner: Array) -> Array:
    """F with F F' = V, which is R⁻¹ of the Cholesky factor in the coordinates of `coef`.

    The correction depends a little on the choice of root, and this one is mgcv's.
    """
    # Any upper triangular root is that one, but for a rotation within each term.
    aliased = corner.diagonal() == 0
    lower, failed = lapack.dpotrf((corner + np.diag(aliased))[::-1, ::-1], lower=True)
    root = np.ascontiguousarray(lower[::-1, ::-1])
    root[aliased] = 0
    if failed:
        factor = covariance_factor(corner)
        root = rq(np.pad(factor, [(0, 0), (len(factor) - factor.shape[1], 0)]), mode="r")
    for placed in model.placed:
        term, own = placed.term, placed.beta
        if term.natural is None or term.width == 1 or placed.grouped or placed.whitened:
            continue
        for first in range(own.start, own.stop, term.width):
            columns = root[: first + term.width, first : first + term.width]
            reflectors, scales, *_ = lapack.dgerqf(term.natural @ columns[first:])
            columns[:] = columns @ lapack.dorgrq(reflectors, scales)[0].T
    return root


def _pulls(solution: Solution) -> Array:
    """S_j β, times a root of the covariance of log λ.

    As in mgcv it has no prior, but for a series. That can trade its variance with the residuals' at
    hardly any cost, and its errors would then be many times the response's whole spread.
    """
    pulls = solution.total_penalty.slopes.times(solution.beta).T
    if solution.extra_pulls is not None:
        pulls = pulls + solution.extra_pulls
    of_series = np.zeros(len(solution.sp), dtype=bool)
    for each in solution.penalties:
        of_series[each.numbers] = each.penalty.multipliers & each.penalty.is_series
    prior = np.diag(_PRIOR_PRECISION * of_series[solution.chosen])
    return pulls @ _covariance_root(solution.sp_precision + prior, 0)


def _as_diagonals(slopes: PenaltyStack, root: Array) -> tuple[Array, Array]:
    """A and D with root' S_j root = A' diag(D_j) A."""
    used = slopes.diagonals.any(axis=0)
    rows, weights = [root[used]], [slopes.diagonals[:, used]]
    for j, patch in slopes.patches:
        values, vectors = np.linalg.eigh(replace(patch, copies=1).dense())
        kept = abs(values) > 1e-15 * abs(values).max()
        copies = root[patch.place].reshape(patch.copies, len(values), -1)
        rows.append((vectors.T[kept] @ copies).reshape(-1, root.shape[1]))
        weights.append(np.zeros((len(slopes), len(rows[-1]))))
        weights[-1][j].reshape(patch.copies, -1)[:] = values[kept]
    return np.vstack(rows), np.hstack(weights)


def _squared_triangles(rows: Array, weights: Array) -> Array:
    """Σ_j T_j T_j', for T_j the upper triangle, with half its diagonal, of A' diag(weights_j) A.

    Entry (a, b) is a sum over the columns from the later of the two on. One sweep from the last
    column carries those sums for all j together, so the cost does not grow with their number.
    """
    # A is nearly triangular, so ever fewer of its rows count.
    firsts = (rows != 0).argmax(axis=1)
    order = firsts.argsort()
    rows, weights, firsts = rows[order], weights[:, order], firsts[order]
    coupling, upper = weights.T @ weights, np.zeros((rows.shape[1],) * 2)
    later = np.zeros_like(coupling)
    for own in row_slices(rows.shape[1], _SWEPT_COLUMNS)[::-1]:
        count = firsts.searchsorted(own.stop)
        block, size = rows[:count, own], own.stop - own.start
        pairs = np.einsum("rb,rc->rbc", block, block).reshape(count, size * size)
        mixed = weights[:, :count].T @ (weights[:, :count] @ pairs * _HALVES[:size, :size].ravel())
        later = later[:count, :count]
        pulled = later @ block + (mixed.reshape(count, size, size) @ block[:, :, None])[:, :, 0]
        upper[: own.stop, own] = rows[:count, : own.stop].T @ pulled
        upper[own, own] *= _HALVES[:size, :size]
        later += coupling[:count, :count] * (block @ block.T)
    return upper + upper.T - np.diag(np.square(weights @ rows**2).sum(axis=0) / 4)


def _is_corrected(solution: Solution) -> bool:
    return solution.method.endswith("ML") and bool(solution.chosen.any())


def _spread(solution: Solution) -> Array:
    """A root of the covariance of log λ, as far as it moves the root of V.

    Correlations are held, and so is a variance of zero beside them. They mostly turn the root, and
    a first-order expansion would mistake that turn for more variance.
    """
    moving, is_flat = solution.smoothing.multipliers.copy(), np.zeros(len(solution.sp), dtype=bool)
    is_flat[solution.chosen] = np.abs(solution.sp_hessian.diagonal()) < FLAT
    for each in solution.penalties:
        if each.penalty.has_correlations:
            moving[each.numbers] &= ~is_flat[each.numbers]
    return _covariance_root(solution.sp_hessian, _PRIOR_PRECISION) * moving[solution.chosen, None]


def _moves_of_root(model: Model, solution: Solution) -> Array:
    """Σ Vρ_jk F_j F_k', as the root F of V moves with ρ."""
    if not (corner := solution.inverse.corner).any():
        return np.zeros_like(corner)
    root = _triangular_root(model, corner)
    rows, weights = _as_diagonals(solution.total_penalty.slopes.within(slice(len(root))), root)
    return root @ _squared_triangles(rows, _spread(solution).T @ weights) @ root.T * solution.scale


def _moves_of_levels(model: Model, solution: Solution) -> LevelCorrection | None:
    if not model.grouped:
        return None
    spread = _spread(solution)
    return level_correction(model.matrix(True).tail, solution, spread @ spread.T)


def correction(model: Model, solution: Solution) -> Correction:
    """J Vρ J', as β moves with ρ = log λ, and what the root of V adds as it moves."""
    if not _is_corrected(solution):
        return Correction(np.zeros((len(solution.beta), 0)), np.zeros_like(solution.information))
    factor = solution.inverse.times(_pulls(solution))
    return Correction(factor, _moves_of_root(model, solution), _moves_of_levels(model, solution))


def _averaged_over(solution: Solution, part: Array, decay: float) -> Array:
    """A factor of what β's squared error gains when one penalty, `part`, may be t times as large.

    With M = S^½ V S^½ diagonalised, the fit and the REML score are known for every t. The prior is
    on the degrees of freedom that the penalty leaves: exponential over the first few, then flat.
    """
    own = np.flatnonzero(part)
    roots = np.sqrt(part[own])
    shrunk, vectors = np.linalg.eigh(
        solution.inverse.corner[np.ix_(own, own)] * np.outer(roots, roots)
    )
    shrunk, effects = shrunk.clip(0, 1), (roots * solution.beta[own]) @ vectors
    t, shares = np.exp(_LOG_MULTIPLES)[:, None], part[own] / solution.penalty.diagonal[own]
    stiffness = 1 - shrunk + t * shrunk
    gains = (1 - t) / stiffness
    score = np.log(stiffness).sum(axis=1) - np.log(1 - shares + t * shares).sum(axis=1)
    score -= gains @ effects**2 / solution.scale
    free = (1 - shrunk) / stiffness
    per_log_t = np.log((free * (1 - free)).sum(axis=1).clip(1e-300))
    weights = softmax(per_log_t - score / 2 - decay * free.sum(axis=1).clip(max=_FEW_EDF))
    moves = gains * effects
    added = np.diag(weights @ gains * solution.scale) + moves.T * weights @ moves
    values, directions = np.linalg.eigh(added)
    pulls = np.zeros((len(part), np.count_nonzero(values > 0)))
    pulls[own] = roots[:, None] * vectors @ directions[:, values > 0] * np.sqrt(values[values > 0])
    return solution.inverse.times(pulls)


def averaging(solution: Solution, of_slopes: bool) -> Correction:
    """The covariance averaged over the posterior of each λ in turn, for simultaneous bands.

    `correction` expands about the estimate, so it vanishes where a faint curve was fitted as a
    line, and a band then fails. This does not. A grouped term's λ is taken as known.
    """
    size = len(solution.inverse.corner)
    if isinstance(solution.inverse, Sandwich):  # which is no posterior to average
        return Correction(np.zeros((size, 0)), np.zeros((size, size)))
    slopes = solution.total_penalty.slopes
    factors = [
        _averaged_over(solution, part, _DECAY_FOR_SLOPES if of_slopes else _DECAY)
        for part in slopes.diagonals
        if part.any() and not part[size:].any() and solution.scale > 0
    ]
    return Correction(
        np.hstack([np.zeros((len(solution.beta), 0)), *factors]), np.zeros((size, size))
    )


def corrected_edf(model: Model, solution: Solution, outside: float = 0.0) -> float:
    """tr(V' H) / φ for the corrected covariance V', kept below tr(2F - FF). The AIC uses it.

    `outside` is the part of that ceiling that no coefficient carries.
    """
    edf = float(solution.edf.sum())
    if not _is_corrected(solution) or not solution.scale > 0:
        return edf
    with blas_for(len(solution.information)):
        room = alternative_edf(solution, [slice(0, len(solution.beta))])[0] + outside - edf
        moves = solution.inverse.times(_pulls(solution))
        gained = np.vdot(moves, solution.whole_information().times(moves)) / solution.scale
        if levels := _moves_of_levels(model, solution):
            gained += levels.gained_edf
        if gained < room:  # the rest is never negative, and costs far more
            moved = _moves_of_root(model, solution)
            gained += np.vdot(moved, solution.information) / solution.scale
    return edf + float(max(min(gained, room), 0))
