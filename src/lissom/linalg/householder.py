"""Orthogonal matrices held as LAPACK's reflections, which multiply without being formed."""

import numpy as np
from scipy.linalg import lapack

from lissom.records import Array


def _reflect(reflectors: tuple[Array, Array], matrix: Array, side: str, transpose: str) -> Array:
    """Multiply by the Q of a QR factorisation. This may overwrite `matrix`."""
    work = 64 * max(matrix.shape) + 4_160
    return lapack.dormqr(side, transpose, *reflectors, matrix, work, overwrite_c=True)[0]


class Complement:
    """Z, an orthonormal basis of the vectors that are orthogonal to a few columns."""

    def __init__(self, columns: Array) -> None:
        self._count = columns.shape[1]
        self._reflectors = lapack.dgeqrf(columns)[:2]

    def of(self, matrix: Array) -> Array:
        """Z' matrix. This overwrites a matrix in Fortran order."""
        return _reflect(self._reflectors, matrix, "L", "T")[self._count :]

    def around(self, symmetric: Array) -> Array:
        """Z' symmetric Z. This overwrites `symmetric`."""
        half = _reflect(self._reflectors, symmetric.T, "R", "N")[:, self._count :]
        return np.asfortranarray(self.of(half))

    def times(self, matrix: Array) -> Array:
        """Z matrix."""
        padded = np.zeros((self._count + len(matrix), matrix.shape[1]), order="F")
        padded[self._count :] = matrix
        return _reflect(self._reflectors, padded, "L", "N")


class Tridiagonal:
    """A symmetric matrix, which this overwrites, as Q T Q'. T has `diagonal` and `beside`."""

    def __init__(self, symmetric: Array) -> None:
        self.diagonal, self.beside = np.diag(symmetric), np.empty(0)
        if len(symmetric) > 1:
            work = int(lapack.dsytrd_lwork(len(symmetric), lower=True)[0])
            packed, self.diagonal, self.beside, tau, _ = lapack.dsytrd(symmetric, True, work, True)
            self._reflectors = np.asfortranarray(packed[1:, :-1]), tau

    def rotated(self, matrix: Array, transpose: bool = False) -> Array:
        """Q matrix, or Q' matrix."""
        result = np.array(matrix)
        if len(result) > 1 and result.size:
            result[1:] = _reflect(self._reflectors, result[1:], "L", "T" if transpose else "N")
        return result
