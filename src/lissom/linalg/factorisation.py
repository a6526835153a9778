"""What the fitter and a posterior need of X'WX + S, however it is stored and factorised."""

import math
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from lissom.linalg.penalty_matrix import Patch, PenaltyMatrix, PenaltyStack
from lissom.records import Array


class NotPositiveDefinite(ArithmeticError):
    pass


def cholesky(matrix: Array, overwrite: bool = False) -> tuple[Array, float]:
    """Upper triangular R with R'R the matrix, and the matrix's log determinant."""
    factor, failed = lapack.dpotrf(matrix, overwrite_a=overwrite)
    # Cholesky's accuracy does not depend on the scales of the columns, however large a penalty is.
    if failed or not math.isfinite(log_root := np.log(factor.diagonal()).sum()):
        raise NotPositiveDefinite
    return factor, 2 * float(log_root)


def inverse_root(matrix: Array) -> tuple[Array, float]:
    """Upper triangular U with UU' the inverse of the matrix, and the matrix's log determinant."""
    if not len(matrix):
        return matrix, 0.0
    factor, log_determinant = cholesky(matrix)
    return lapack.dtrtri(factor, overwrite_c=True)[0], log_determinant


def covariance_factor(covariance: Array) -> Array:
    """F (n, rank) with F F' = covariance, which may be singular and badly scaled."""
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    spread[spread == 0] = 1.0
    values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
    kept = values > 1e-14 * values.max(initial=0)
    return spread[:, None] * vectors[:, kept] * np.sqrt(values[kept])


class Symmetric(ABC):
    """A symmetric matrix M (P, P) that stores only some of its entries."""

    @abstractmethod
    def diagonal(self) -> Array: ...

    @abstractmethod
    def times(self, v: Array) -> Array:
        """M @ v, for v (P,) or (P, any)."""

    @abstractmethod
    def against(self, patch: Patch) -> Array:
        """diag(M @ patch) on the patch's place. It lies within the stored entries."""

    @abstractmethod
    def updated(self, factor: float, left: Array, right: Array) -> Self:
        """factor · M + left @ right.T on the stored entries, for left and right (P, any)."""

    @abstractmethod
    def inverse(self, penalty: PenaltyMatrix) -> "Factorisation":
        """The inverse of M + penalty, or NotPositiveDefinite."""

    def traces(self, stack: PenaltyStack) -> Array:
        """tr(M S_j), (J,)."""
        traces = stack.diagonals @ self.diagonal()
        for j, patch in stack.patches:
            traces[j] += self.against(patch).sum()
        return traces

    def product_diagonal(self, penalty: PenaltyMatrix) -> Array:
        """diag(M S), (P,)."""
        diagonal = penalty.diagonal * self.diagonal()
        for patch in penalty.patches:
            diagonal[patch.place] += self.against(patch)
        return diagonal


class Factorisation(ABC):
    """The inverse V (P, P) of a positive definite matrix. Subclasses are records."""

    log_determinant: float  # of the matrix that was inverted

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def times(self, v: Array) -> Array:
        """V @ v, for v (P,) or (P, any)."""

    @abstractmethod
    def selected(self, pattern: Any = None) -> Symmetric:
        """V's entries where the matrix has entries or, if it is sparse, on another pattern."""

    @abstractmethod
    def pair_traces(self, stack: PenaltyStack) -> Array:
        """tr(V S_j V S_k), (J, J)."""

    @abstractmethod
    def draws(self, noise: Array) -> Array:
        """F @ noise (P, any), for some F with FF' = V."""

    @property
    def has_cheap_pair_traces(self) -> bool:
        """If not, the search for smoothing parameters does without them."""
        return True

    @property
    def constrained(self) -> Array:
        """Each coefficient's share (P,) of the dimensions that constraints have taken away."""
        return np.zeros(self.size)

    def on_penalised(self) -> "Factorisation":
        """A tail's factorisation without the directions that no penalty covers."""
        return self

    def diagonal(self) -> Array:
        return self.selected().diagonal()

    def traces(self, stack: PenaltyStack) -> Array:
        """tr(V S_j), (J,)."""
        return self.selected().traces(stack) if stack.patches else stack.diagonals @ self.diagonal()

    def shrinkage(self, penalty: PenaltyMatrix) -> Array:
        """diag(V S), (P,): one less each coefficient's effective degrees of freedom."""
        if penalty.patches:
            return self.selected().product_diagonal(penalty) + self.constrained
        return penalty.diagonal * self.diagonal() + self.constrained

    def spectrum(self, penalty: PenaltyMatrix) -> Array:
        """The eigenvalues of V S, roughly, each in the place of a coefficient of its level."""
        return self.shrinkage(penalty)

    def full(self) -> Array:
        return self.times(np.eye(self.size))

    def variances(self, rows: Any) -> Array:
        """diag(Z V Z') for sparse Z (n, P)."""
        return np.square(self.factor(rows)).sum(axis=1)

    def factor(self, rows: Any) -> Array:
        """Some F (n, any) with FF' = Z V Z', for sparse Z (n, P)."""
        used = np.unique(rows.indices)
        units = np.zeros((rows.shape[1], len(used)))
        units[used, np.arange(len(used))] = 1
        return rows[:, used] @ covariance_factor(self.times(units)[used])
