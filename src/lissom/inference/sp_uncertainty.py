"""What the choice of smoothing parameters adds to the covariance (Wood, Pya and Säfken 2016, 4)."""

from dataclasses import dataclass

import numpy as np

from lissom.fitting.solution import Solution
from lissom.inference.smooth_tests import alternative_edf
from lissom.records import Array

# A weak prior on log λ, without which a flat criterion would give it an infinite variance.
_PRIOR_PRECISION = 0.1


@dataclass(frozen=True, eq=False)
class Correction:
    """The covariance of γ gains `factor @ factor.T` and, on the ungrouped coordinates, `corner`."""

    factor: Array
    corner: Array


def _covariance_root(hessian: Array, prior: float) -> Array:
    values, vectors = np.linalg.eigh(hessian)
    return vectors / np.sqrt(np.where(values + prior > 1e-10, values + prior, np.inf))


def correction(solution: Solution) -> Correction:
    """J Vρ J', as γ moves with ρ = log λ, and ¼ Σ Vρ_jk V S_j V S_k V, as its spread does."""
    inverse, size = solution.inverse, len(solution.inverse.corner)
    parts = (solution.sp[:, None] * solution.penalty_diagonals)[solution.chosen]
    if solution.method == "GCV" or not len(parts):
        return Correction(np.zeros((len(solution.gamma), 0)), np.zeros((size, size)))
    factor = inverse.times((parts * solution.gamma).T) @ _covariance_root(solution.sp_hessian, 0)
    corner = np.zeros((size, size))
    for direction in _covariance_root(solution.sp_hessian, _PRIOR_PRECISION).T:
        moved = inverse.corner * (direction @ parts)[:size]
        corner += moved @ inverse.corner @ moved.T / 4
    return Correction(factor, corner * solution.scale)


def corrected_edf(solution: Solution) -> float:
    """tr(V' H) / φ for the corrected covariance V', kept below tr(2F - FF). The AIC uses it."""
    edf, added = float(solution.edf.sum()), correction(solution)
    if not added.factor.size or not solution.scale > 0:
        return edf
    # With J = -VB, the product HJ is -B - SJ, so no row of a grouped term is needed.
    parts = (solution.sp[:, None] * solution.penalty_diagonals)[solution.chosen]
    pulls = (parts * solution.gamma).T @ _covariance_root(solution.sp_hessian, 0)
    moved = np.vdot(added.factor, pulls - solution.penalty[:, None] * added.factor)
    gained = (moved + np.vdot(added.corner, solution.information)) / solution.scale
    ceiling = alternative_edf(solution, [slice(0, len(solution.gamma))])[0]
    return float(np.clip(edf + gained, edf, max(ceiling, edf)))
