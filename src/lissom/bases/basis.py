"""What every basis offers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from lissom.errors import DataError
from lissom.records import Array


class Basis(ABC):
    """Functions of numbers. A row's values depend on no other row. Subclasses are records."""

    # Each penalty is |root β|². A root has full row rank, so the penalty's rank is its length.
    penalty_roots: tuple[Array, ...] = ()

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of functions."""

    @abstractmethod
    def evaluate(self, x: Array, derivative: int = 0, axis: int = 0) -> Array:
        """Values (n, size) at x, (n,) or (n, d), or a derivative along one coordinate."""

    def evaluate_many(self, x: Array) -> Array:
        """`evaluate` for a large fit, where it may use compiled code."""
        return self.evaluate(x)

    def __call__(self, x: Any, derivative: int = 0, axis: int = 0) -> Array:
        return self.evaluate(np.atleast_1d(np.asarray(x, dtype=float)), derivative, axis)

    @property
    def edges(self) -> list[Array]:
        """For each variable, the ends of its range and the places between where pieces meet."""
        raise DataError("This basis has no range of its own.")

    @property
    def penalties(self) -> tuple[Array, ...]:
        """The roughness penalties, as matrices."""
        return tuple(root.T @ root for root in self.penalty_roots)

    @property
    def names(self) -> tuple[str, ...]:
        """What follows a term's label in the name of each coefficient."""
        return tuple(str(position + 1) for position in range(self.size))


def full_rank_root(root: Array, rank: int) -> Array:
    """The same penalty from a root with exactly `rank` rows.

    Roots are kept instead of their squares because uneven knots spread a penalty's eigenvalues
    over more digits than a float has.
    """
    _, singular, right = np.linalg.svd(root, full_matrices=False)
    return singular[:rank, None] * right[:rank]
