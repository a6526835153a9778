"""The penalties of all terms, on all the coefficients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from lissom.linalg.penalty_matrix import Patch, PenaltyMatrix, PenaltyStack
from lissom.penalties.base import Penalty, PenaltyValue
from lissom.penalties.diagonal import DiagonalPenalty
from lissom.records import Array, Count, Range, Shape, record


@record("PlacedPenalty")
class PlacedPenalty:
    """`copies` of a penalty, from coefficient `start` on. Its parameters have these numbers."""

    penalty: Penalty
    parameters: Annotated[tuple[Count, ...], Shape("self.penalty.n_parameters")]
    start: Count = 0
    copies: Annotated[int, Range(1, 2**62)] = 1

    @cached_property
    def place(self) -> slice:
        return slice(self.start, self.start + self.copies * self.penalty.size)

    @cached_property
    def numbers(self) -> Array:
        return np.array(self.parameters, dtype=int)

    def patches(self, patch: Patch) -> Iterator[Patch]:
        """A patch of one copy, for all of them."""
        size = self.penalty.size
        if patch.matrix.shape[0] == size:
            yield replace(patch, start=self.start, copies=self.copies)
        else:
            for first in range(self.start, self.place.stop, size):
                yield replace(patch, start=first + patch.start)


def merged(placed: Sequence[PlacedPenalty], count: int, size: int) -> tuple[PlacedPenalty, ...]:
    """First one penalty that holds all the diagonal ones, which then cost one step; then the rest.

    There are `count` parameters and `size` coefficients.
    """
    diagonals, others = np.zeros((count, size)), []
    for each in placed:
        if isinstance(each.penalty, DiagonalPenalty):
            diagonals[each.numbers, each.place] += np.tile(each.penalty.diagonals, each.copies)
        else:
            others.append(each)
    return PlacedPenalty(DiagonalPenalty(diagonals), tuple(range(count))), *others


@dataclass(eq=False)
class TotalPenalty:
    """S (P, P) at the parameters `values`, with derivatives in the logs of the J `free` ones.

    `placed` is as `merged` gives it.
    """

    placed: Sequence[PlacedPenalty]
    values: Array
    free: Array

    def __post_init__(self) -> None:
        self._diagonal = self.placed[0].penalty.at(self.values)
        self._others: list[tuple[PlacedPenalty, PenaltyValue]] = [
            (each, each.penalty.at(self.values[each.numbers])) for each in self.placed[1:]
        ]
        patches = [
            placed
            for each, value in self._others
            for patch in value.matrix.patches
            for placed in each.patches(patch)
        ]
        self.matrix = PenaltyMatrix(self._diagonal.matrix.diagonal, tuple(patches))
        self.log_determinant = self._diagonal.log_determinant + sum(
            each.copies * value.log_determinant for each, value in self._others
        )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """What it has worked out holds functions, which cannot be pickled."""
        return TotalPenalty, (self.placed, self.values, self.free)

    @cached_property
    def _among_free(self) -> list[int]:
        return (np.cumsum(self.free) - 1).tolist()

    @cached_property
    def slopes(self) -> PenaltyStack:
        """∂S/∂ρ_j"""
        patches = [
            (self._among_free[each.parameters[j]], placed)
            for each, value in self._others
            for j, patch in value.slopes.patches
            if self.free[each.parameters[j]]
            for placed in each.patches(patch)
        ]
        return PenaltyStack(self._diagonal.slopes.diagonals[self.free], tuple(patches))

    def log_determinant_derivatives(self) -> tuple[Array, Array]:
        """The gradient (J,) and the Hessian (J, J) of log|S|₊."""
        gradient, hessian = self._diagonal.gradient.copy(), self._diagonal.hessian.copy()
        for each, value in self._others:
            gradient[each.numbers] += each.copies * value.gradient
            hessian[np.ix_(each.numbers, each.numbers)] += each.copies * value.hessian
        return gradient[self.free], hessian[self.free][:, self.free]

    def hessian_of(self, linear: Callable[[PenaltyStack], Array], gradient: Array) -> Array:
        """The Hessian (J, J) of a linear function of S, whose gradient is `linear(slopes)`."""
        hessian, nothing = np.diag(gradient), np.zeros((1, len(self.matrix.diagonal)))
        for each, value in self._others:
            for pair, bend in value.bends.items():
                if self.free[numbers := each.numbers[list(pair)]].all():
                    j, k = (self._among_free[number] for number in numbers)
                    patches = tuple((0, p) for patch in bend.patches for p in each.patches(patch))
                    hessian[j, k] += linear(PenaltyStack(nothing, patches))[0]
                    hessian[k, j] = hessian[j, k]
        return hessian

    def linear_curvature(self, gradient: Array) -> Array:
        """As `Penalty.linear_curvature`, (J, J). A given parameter counts as having no slope."""
        hessian = -np.diag(gradient)
        for each, _ in self._others:
            own, is_free = np.zeros(len(each.numbers)), self.free[each.numbers]
            places = np.take(self._among_free, each.numbers[is_free])
            own[is_free] = gradient[places]
            found = each.penalty.linear_curvature(self.values[each.numbers], own)
            hessian[np.ix_(places, places)] = found[np.ix_(is_free, is_free)]
        return hessian

    def shares(self, beta: Array) -> Array:
        """S⁻ ∂S/∂ρ_j β, (J, P)."""
        shares = self._diagonal.shares(beta[None])[:, 0]
        for each, value in self._others:
            own = value.shares(beta[each.place].reshape(each.copies, -1))
            shares[each.numbers, each.place] += own.reshape(len(own), -1)
        return shares[self.free]
