"""What the choice of smoothing parameters adds to the covariance (Wood, Pya and Säfken 2016, 4)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import rq

from lissom.fitting.solution import Solution
from lissom.inference.simultaneous import covariance_factor
from lissom.inference.smooth_tests import alternative_edf
from lissom.records import Array
from lissom.terms.model import Model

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


def _triangular_root(model: Model, corner: Array) -> Array:
    """F with F F' = V, which is R⁻¹ of the Cholesky factor in the coordinates of `coef`.

    The correction depends a little on the choice of root, and this one is mgcv's.
    """
    root = covariance_factor(corner)
    in_coef = model.to_coef(np.pad(root, [(0, model.size - len(root)), (0, 0)]))
    return root @ rq(in_coef[in_coef.any(axis=1)], mode="economic")[1].T


def correction(model: Model, solution: Solution) -> Correction:
    """J Vρ J', as γ moves with ρ = log λ, and Σ Vρ_jk F_j F_k', as the root F of V does."""
    inverse, size = solution.inverse, len(solution.inverse.corner)
    parts = (solution.sp[:, None] * solution.penalty_diagonals)[solution.chosen]
    if solution.method == "GCV" or not len(parts):
        return Correction(np.zeros((len(solution.gamma), 0)), np.zeros((size, size)))
    factor = inverse.times((parts * solution.gamma).T) @ _covariance_root(solution.sp_hessian, 0)
    if not inverse.corner.any():
        return Correction(factor, np.zeros((size, size)))
    root = _triangular_root(model, inverse.corner)
    middle = np.zeros((root.shape[1],) * 2)
    for direction in _covariance_root(solution.sp_hessian, _PRIOR_PRECISION).T:
        moved = np.triu(root.T * (direction @ parts)[:size] @ root)
        moved[np.diag_indices_from(moved)] /= 2
        middle += moved @ moved.T
    return Correction(factor, root @ middle @ root.T * solution.scale)


def corrected_edf(solution: Solution, added: Correction) -> float:
    """tr(V' H) / φ for the corrected covariance V', kept below tr(2F - FF). The AIC uses it."""
    edf = float(solution.edf.sum())
    if not added.factor.size or not solution.scale > 0:
        return edf
    # With J = -VB, the product HJ is -B - SJ, so no row of a grouped term is needed.
    parts = (solution.sp[:, None] * solution.penalty_diagonals)[solution.chosen]
    pulls = (parts * solution.gamma).T @ _covariance_root(solution.sp_hessian, 0)
    moved = np.vdot(added.factor, pulls - solution.penalty[:, None] * added.factor)
    gained = (moved + np.vdot(added.corner, solution.information)) / solution.scale
    ceiling = alternative_edf(solution, [slice(0, len(solution.gamma))])[0]
    return float(np.clip(edf + gained, edf, max(ceiling, edf)))
