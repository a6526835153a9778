"""A look along each smoothing parameter's whole range for a lower minimum than Newton found.

A criterion often has several minima. Changing one λ is a low-rank update, so one
small eigendecomposition gives the criterion on a whole grid.
"""

from contextlib import suppress

import numpy as np

from lissom.fitting.criteria import Evaluation
from lissom.linalg.factorisation import NotPositiveDefinite
from lissom.records import Array

_LARGEST_BLOCK = 300
_GRID_STEP = 1.0
_CLEAR = 0.02
_NEAR_MISS = 2.0
_FEW_ROWS = 20_000
_FEW_PARAMETERS = 25


def _update(covariance: Array, roots: Array, factors: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues and vectors of S½ V S½, and how a factor on S stretches their precision."""
    shares, vectors = np.linalg.eigh(covariance * roots * roots[:, None])
    return shares, vectors, np.maximum(1 - shares, 1e-13) + factors * np.maximum(shares, 0)


def _laplace_profile(current: Evaluation, part: Array, own: Array, factors: Array) -> Array:
    """The change in REML or ML as the penalty `part`, on the coordinates `own`, is scaled."""
    criterion, roots = current.criterion, np.sqrt(part[own])
    shares, vectors, stretch = _update(current.inverse.corner[own][:, own], roots, factors)
    rise = ((factors - 1) / stretch) @ ((roots * current.beta[own]) @ vectors) ** 2 / 2
    flat = criterion.n_unpenalised
    if criterion.method == "ML":
        within, flat = np.cumsum(criterion.smoothing.penalised)[own] - 1, 0
        shares, _, stretch = _update(current.integrated.corner[within][:, within], roots, factors)
    share = part[own] / current.penalty.diagonal[own]
    determinants = np.log(stretch / (np.maximum(1 - share, 0) + factors * share)).sum(axis=1) / 2
    # Where X'WX is indefinite, the approach to a singular expansion only looks like a basin.
    determinants[(1 - shares + 1e-12 < -factors * shares / 3).any(axis=1)] = np.inf
    if not criterion.has_scale:
        return rise / criterion.gamma / criterion.scale + determinants
    spare = criterion.n_rows / criterion.gamma - flat
    return spare / 2 * np.log(np.maximum(1 + rise / current.penalised_loss, 1e-8)) + determinants


def _prediction_profile(current: Evaluation, part: Array, own: Array, factors: Array) -> Array:
    """The same for GCV or UBRE, where a basin that all but interpolates the rows does not count."""
    criterion, roots, covariance = current.criterion, np.sqrt(part[own]), current.inverse.corner
    _, vectors, stretch = _update(covariance[own][:, own], roots, factors)
    gains, directions = (factors - 1) / stretch, covariance[:, own] * roots @ vectors
    moves = gains * ((roots * current.beta[own]) @ vectors)
    bends = directions.T @ current.expansion.hessian.times(directions)
    rise = moves @ (current.penalty @ current.beta @ directions)
    rise += np.einsum("ij,ij->i", moves @ bends, moves) / 2
    gained = -criterion.gamma * gains @ bends.diagonal()
    spare = criterion.n_rows - criterion.gamma * current.edf
    changes = rise / criterion.scale + gained
    if criterion.has_scale:
        ratios = (1 + rise / current.loss) / np.maximum(1 - gained / spare, 1e-8) ** 2
        changes = criterion.n_rows / 2 * np.log(np.maximum(ratios, 1e-8))
    return np.where(spare - gained < min(criterion.n_rows / 2, spare), np.inf, changes)


def tries_near_misses(current: Evaluation) -> bool:
    """The profile is approximate, and holds the other λ still; so a near miss is worth a try,
    if a try is cheap."""
    return current.criterion.n_rows <= _FEW_ROWS and len(current.x) <= _FEW_PARAMETERS


def _dips(
    current: Evaluation, own: Array, path: Array, lowest: Array, highest: Array
) -> list[tuple[float, Array]]:
    """The change in the criterion, and x, at each dip as the parameters `own` follow a path."""
    criterion, count, start = current.criterion, current.criterion.n_free, current.x.copy()

    def tried(values: Array) -> Evaluation:
        x = start.copy()
        x[own] = values
        x[:count] = x[:count].clip(lowest, highest)
        return criterion.at(current.expansion, x).at_best_scale()

    if criterion.estimates_scale:  # the term may have held most of φ, which each λ must follow
        rise = tried(path[0]).x[count] - start[count]
        start[:count] += rise * criterion.smoothing.free_multipliers
    ends = [(end.value - current.value, end.x) for end in map(tried, path)]
    changes = np.array([np.inf, *(change for change, _ in ends), np.inf])
    is_dip = changes[1:-1] < np.minimum(changes[:-2], changes[2:])
    return [ends[j] for j in np.flatnonzero(is_dip)]


def _along_trials(current: Evaluation, lowest: Array, highest: Array) -> list[tuple[float, Array]]:
    """The dips on the paths that penalties propose."""
    smoothing, found = current.criterion.smoothing, []
    information = current.expansion.hessian.diagonal()
    for each in smoothing.penalties[1:]:
        path = each.penalty.trials(information[each.place].reshape(each.copies, -1))
        if path.size and smoothing.free[each.numbers].all():
            with suppress(NotPositiveDefinite):
                own = smoothing.free.cumsum()[each.numbers] - 1
                found += _dips(current, own, path, lowest, highest)
    return found


def other_basins(current: Evaluation, lowest: Array, highest: Array) -> list[Array]:
    """Points x in basins that may be lower, each found by moving one log λ; the likeliest first."""
    profile = _prediction_profile if current.criterion.method == "GCV" else _laplace_profile
    limit, found = _NEAR_MISS if tries_near_misses(current) else -_CLEAR, []
    for j, part in enumerate(current.penalties.slopes.diagonals):
        own = part.nonzero()[0]
        if not 0 < len(own) <= _LARGEST_BLOCK or own[-1] >= len(current.inverse.corner):
            continue
        here = current.x[j]
        below = -np.arange(_GRID_STEP, here - lowest[j] - 10, _GRID_STEP)
        moves = np.concatenate([below, np.arange(_GRID_STEP, highest[j] - here, _GRID_STEP)])
        changes = profile(current, part, own, np.exp(moves)[:, None])
        ridges = [
            np.maximum.accumulate(side) for side in (changes[: len(below)], changes[len(below) :])
        ]
        beyond_a_ridge = changes < np.maximum(np.concatenate(ridges), 0) - _CLEAR
        if (lower := (beyond_a_ridge & (changes < limit)).nonzero()[0]).size:
            choice, x = lower[changes[lower].argmin()], current.x.copy()
            x[j] += moves[choice]
            found.append((changes[choice], x))
    # A near miss there would gain little, and its search can crawl for long at no variance.
    found += [pair for pair in _along_trials(current, lowest, highest) if pair[0] < -_CLEAR]
    return [x for _, x in sorted(found, key=lambda pair: pair[0])]
