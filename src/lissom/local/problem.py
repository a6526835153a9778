"""A local regression as every route to it sees it, and the polynomial's terms."""

import itertools
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from lissom.neighbors.neighborhood import Neighborhood
from lissom.neighbors.sites import Sites
from lissom.records import Array


@cache
def exponents(n_columns: int, degree: int) -> Array:
    """The powers (terms, d) of each monomial up to a degree, lowest degree first."""
    terms = [
        np.bincount(np.array(factors, dtype=int), minlength=n_columns)
        for order in range(degree + 1)
        for factors in itertools.combinations_with_replacement(range(n_columns), order)
    ]
    return np.array(terms, dtype=np.int64)


@cache
def products(n_columns: int, degree: int) -> Array:
    """Where the product of each two terms stands among the terms of twice the degree."""
    position = {tuple(term): i for i, term in enumerate(exponents(n_columns, 2 * degree))}
    terms = exponents(n_columns, degree)
    return np.array([[position[tuple(a + b)] for b in terms] for a in terms], dtype=np.int64)


@cache
def factors(n_columns: int, degree: int) -> Array:
    """Each term as (an earlier term, the column that multiplies it); the constant's is unused."""
    terms = exponents(n_columns, degree)
    position = {tuple(term): i for i, term in enumerate(terms)}
    columns = (terms > 0).argmax(axis=1)
    earlier = np.maximum(terms - np.eye(n_columns, dtype=int)[columns], 0)
    return np.array([(position[tuple(e)], c) for e, c in zip(earlier, columns, strict=True)])


def n_terms(n_columns: int, degree: int) -> int:
    return math.comb(n_columns + degree, degree)


@dataclass(frozen=True, eq=False)
class LocalProblem:
    """Weighted least squares of each response on a polynomial, in each point's neighbourhood.

    `loads` (1 + responses, s) holds each site's sum of weights, then its weighted sum of each
    response. `derivative` is (column, order).

    Every route answers with a table (n_outputs, m): each response's estimate; the influence, which
    is the share in the estimate of a row of weight 1 at the point; and, if `variance` is set, the
    estimate's variance where a row's noise is 1 / weight.
    A fast route leaves the influence NaN where it cannot vouch for its answer.
    """

    sites: Sites
    neighborhood: Neighborhood
    degree: int
    loads: Array
    variance: bool = False
    derivative: tuple[int, int] = (0, 0)

    @property
    def n_columns(self) -> int:
        return self.sites.x.shape[1]

    @property
    def n_responses(self) -> int:
        return len(self.loads) - 1

    @property
    def n_outputs(self) -> int:
        return len(self.loads) + self.variance

    @property
    def n_sums(self) -> tuple[int, int]:
        """How many weighted power sums the normal equations take of the weights, and in all."""
        of_weights = n_terms(self.n_columns, 2 * self.degree)
        return of_weights, of_weights + self.n_responses * n_terms(self.n_columns, self.degree)

    def unanswered(self, table: Array) -> Array:
        """The points at which a route could not vouch for its answer."""
        return np.isnan(table[self.n_responses]).nonzero()[0]

    def _differentiated_terms(self) -> tuple[Array, Array]:
        """The wanted derivative of each term, as its constant factor and its powers."""
        column, order = self.derivative
        powers = exponents(self.n_columns, self.degree).copy()
        constants = np.array([float(math.perm(power, order)) for power in powers[:, column]])
        powers[:, column] = np.maximum(powers[:, column] - order, 0)
        return constants, powers

    def solve(self, sums: Array, noise_sums: Array, frames: Array) -> Array:
        """The table from power sums (m, n_sums), by the normal equations.

        Each row of `frames` holds the least pivot that its sums can resolve, the unit of length in
        which they were taken, and the point's offset from their origin in that unit.
        """
        from lissom.compiled.local_solve import solve_normal_equations

        table = np.empty((self.n_outputs, len(frames)))
        solve_normal_equations(
            sums,
            noise_sums,
            frames,
            products(self.n_columns, self.degree),
            *self._differentiated_terms(),
            self.derivative[1],
            self.n_responses,
            table,
        )
        return table
