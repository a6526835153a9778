"""Raw columns for a thin plate that has nearly as many functions as centres.

Turning radial functions into the basis costs more, at each row, than their own cross products
would. But they are too alike to square. So a tenth of them, with the polynomials, are made
orthogonal and are taken out of the rest. The basis then comes from the sums.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from lissom.bases.basis import Basis
from lissom.bases.radial import monomial_powers, monomials, radial_matrix
from lissom.bases.thin_plate import ThinPlateBasis
from lissom.records import Array

_ONE_IN = 10
_LEAST_SIZE = 100
_MOST_CANCELLATION = 1e3  # X'WX loses the square of this


@dataclass(frozen=True, eq=False)
class TwoLevels:
    """The plate's own functions are the raw columns times `to_raw`."""

    plate: ThinPlateBasis
    centres: Array  # the coarse ones first
    from_coarse: Array  # (polynomials and coarse centres, raw columns)
    to_raw: Array

    @classmethod
    def of(cls, plate: Basis) -> "TwoLevels | None":
        """None where these columns would be slower than the basis's own, or less accurate."""
        if not isinstance(plate, ThinPlateBasis):
            return None
        (size, k), count = plate.mapping.shape, len(plate.centres)
        if k < _LEAST_SIZE or size**2 * (1 + 2 / _ONE_IN) > 0.9 * k * (2 * size + k):
            return None
        order = np.argsort(np.arange(count) % _ONE_IN > 0, kind="stable")
        centres, n_coarse = plate.centres[order], size - count + -(-count // _ONE_IN)
        mapping = np.vstack([plate.mapping[count:], plate.mapping[order]])
        values = np.hstack(
            [_polynomials(plate, centres), radial_matrix(centres, centres, plate.order)]
        )
        orthogonal, triangle = np.linalg.qr(values[:, :n_coarse])
        if not triangle.diagonal().all():
            return None
        shared = orthogonal.T @ values
        to_raw = np.vstack([shared @ mapping, mapping[n_coarse:]])
        raw = np.hstack([orthogonal, (values - orthogonal @ shared)[:, n_coarse:]])
        parts = np.square(raw).sum(axis=0) @ np.square(to_raw)
        if not (parts < _MOST_CANCELLATION**2 * np.square(raw @ to_raw).sum(axis=0)).all():
            return None
        taken = np.hstack([np.eye(n_coarse), -shared[:, n_coarse:]])
        return cls(plate, centres, solve_triangular(triangle, taken), to_raw)

    def fill(self, x: Array, out: Array) -> None:
        """The raw columns at the points x."""
        x, n_coarse = (
            x.reshape(len(x), len(self.plate.shift)) - self.plate.shift,
            len(self.from_coarse),
        )
        polynomials = _polynomials(self.plate, x)
        first = n_coarse - polynomials.shape[1]
        radial = radial_matrix(x, self.centres, self.plate.order, compiled=True)
        coarse = np.hstack([polynomials, radial[:, :first]])
        np.matmul(coarse, self.from_coarse, out)
        out[:, n_coarse:] += radial[:, first:]


def _polynomials(plate: ThinPlateBasis, x: Array) -> Array:
    return monomials(x, monomial_powers(x.shape[1], plate.order - 1))
