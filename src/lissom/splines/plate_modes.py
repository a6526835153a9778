"""The thin plate problem in its Demmler-Reinsch form, where a fit at any q = 1 / lam costs O(rank).

Beside the polynomials, the surface is a sum of modes that are orthonormal on the weighted data.
The penalty of a mode is 1 / e for its eigenvalue e, so the fit keeps q e / (1 + q e) of the data's
score on it.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, eigh_tridiagonal, lapack, solve_triangular

from lissom.bases.radial import radial_matrix
from lissom.errors import DataError, listing
from lissom.parallel import row_slices
from lissom.records import Array
from lissom.splines.plate_basis import PlateBasis
from lissom.splines.plate_sites import Evidence, Sites
from lissom.splines.pooling import power
from lissom.splines.problem import Problem

_EPSILON = float(np.finfo(float).eps)


def _reflect(reflectors: tuple[Array, Array], matrix: Array, side: str, transpose: str) -> Array:
    """Multiply by the Q of LAPACK's QR. This may overwrite `matrix`."""
    work = 64 * max(matrix.shape) + 4_160
    return lapack.dormqr(side, transpose, *reflectors, matrix, work, overwrite_c=True)[0]


class _Contrasts:
    """Z, an orthonormal basis of the vectors that are orthogonal to the polynomials' columns."""

    def __init__(self, polynomials: Array) -> None:
        self.count = polynomials.shape[1]
        self.reflectors = lapack.dgeqrf(polynomials)[:2]

    def of(self, columns: Array) -> Array:
        """Z' columns."""
        return _reflect(self.reflectors, np.array(columns, order="F"), "L", "T")[self.count :]

    def of_symmetric(self, matrix: Array) -> Array:
        """Z' matrix Z. This overwrites `matrix`."""
        rotated = _reflect(self.reflectors, _reflect(self.reflectors, matrix.T, "L", "T"), "R", "N")
        return np.array(rotated[self.count :, self.count :], order="F")

    def times(self, columns: Array) -> Array:
        """Z columns."""
        padded = np.zeros((self.count + len(columns), columns.shape[1]), order="F")
        padded[self.count :] = columns
        return _reflect(self.reflectors, padded, "L", "N")


class Modes(Problem):
    """Eigenvalues up to `noise` are rounding error; those `n_lost` modes are left out."""

    eigenvalues: Array
    scores: Array
    noise: float
    n_lost: int
    _overlap: Array  # of the orthonormal polynomials with the radial functions, on the data

    def __init__(self, sites: Sites, evidence: Evidence, basis: PlateBasis) -> None:
        self.rows, self.evidence, self.basis = sites.rows, evidence, basis
        self.lam_unit = (
            power(basis.span, 2 * basis.order - len(basis.origin)) * self.rows.weight_unit
        )
        self.least_df = len(basis.powers)
        self._roots = np.sqrt(evidence.weights)
        polynomials = basis.polynomials(evidence.points)
        _require_determined(polynomials, sites)
        self._polynomials = self._roots[:, None] * polynomials
        self._flat, self._triangle = np.linalg.qr(self._polynomials)
        self._flat_scores = (self._roots * evidence.y) @ self._flat
        self._detrended = self._roots * evidence.y - self._flat @ self._flat_scores

    def _keep(self, rising: Array, noise: float, rank: int) -> slice:
        self.noise, self.n_lost = noise, int(np.count_nonzero(rising <= noise))
        first = max(self.n_lost, len(rising) + self.least_df - rank)
        self.eigenvalues = rising[first:]
        self.most_df = self.least_df + len(self.eigenvalues)
        return slice(first, None)

    @abstractmethod
    def _radial(self, amplitudes: Array) -> Array:
        """The radial coefficients of sums of modes, a column for each."""

    @abstractmethod
    def _on_data(self) -> Iterator[tuple[slice, Array]]:
        """The modes at the weighted points, some rows at a time."""

    def _coefficients(self, amplitudes: Array, flat_amplitudes: Array) -> Array:
        radial = self._radial(amplitudes)
        polynomial = solve_triangular(self._triangle, flat_amplitudes - self._overlap @ radial)
        return np.vstack([radial, polynomial])

    def kept(self, q: float) -> Array:
        """The share of each mode that the fit keeps."""
        return q * self.eigenvalues / (1 + q * self.eigenvalues)

    def coefficients(self, q: float) -> Array:
        amplitudes = self.kept(q) * self.scores
        return self._coefficients(amplitudes[:, None], self._flat_scores[:, None])[:, 0]

    def covariance_factor(self, q: float) -> Array:
        """F, where F F' is the posterior covariance of the coefficients for a scale of 1."""
        spreads = np.diag(np.append(np.sqrt(self.kept(q)), np.ones(self.least_df)))
        return self._coefficients(spreads[: -self.least_df], spreads[-self.least_df :])

    @property
    def interpolating_q(self) -> float:
        return 1e17 / float(self.eigenvalues.min(initial=1.0))

    def search_range(self) -> tuple[float, float]:
        small = self.eigenvalues[len(self.eigenvalues) // 10]
        return math.log(1e-5 / self.eigenvalues[-1]), math.log(1e3 / small)

    def sums(self, log_q: Array, method: str) -> Array:
        signal = np.exp(log_q)[:, None] * self.eigenvalues
        shrunk = 1 / (1 + signal)
        if method == "REML":
            return np.array([shrunk @ self.scores**2, np.log1p(signal).sum(axis=1)])
        kept = signal * shrunk
        sums = [self.least_df + kept.sum(axis=1), shrunk.sum(axis=1), shrunk**2 @ self.scores**2]
        return np.array([*sums, self._left_out_squares(kept)] if method == "LOO" else sums)

    def _left_out_squares(self, kept: Array) -> list[float]:
        residuals, leverages = np.empty((2, len(kept), len(self._roots)))
        for rows, modes in self._on_data():
            residuals[:, rows] = self._detrended[rows] - (kept * self.scores) @ modes.T
            leverages[:, rows] = kept @ np.square(modes).T
        residuals /= self._roots
        leverages += np.square(self._flat).sum(axis=1)
        return list(map(self.evidence.left_out_squares, residuals, leverages))


def _require_determined(polynomials: Array, sites: Sites) -> None:
    needed = polynomials.shape[1]
    if len(sites) < needed:
        raise DataError(
            f"A surface in {listing(sites.names)} needs at least {needed} distinct sites, but the "
            f"data have {len(sites)}. Give more sites or fewer covariates."
        )
    lengths = np.maximum(np.linalg.norm(polynomials, axis=0), np.finfo(float).tiny)
    if np.linalg.svd(polynomials / lengths, compute_uv=False)[-1] < 1e-10 + 8 * sites.resolution:
        shapes = {2: "one line", 3: "one plane or line"}
        shape = shapes.get(len(sites.names), f"one surface of degree {sites.order - 1}")
        raise DataError(
            f"All sites in {listing(sites.names)} lie on {shape} (they are collinear), so the fit "
            "is not determined away from it. Drop a covariate; for one, use smoothing_spline."
        )


class ExactModes(Modes):
    """A centre at every site (Wahba 1990, section 2.4).

    The eigenvectors stay a product of reflections and those of a tridiagonal matrix, since a fit
    needs only two products with them.
    """

    def __init__(self, sites: Sites) -> None:
        super().__init__(sites, sites.evidence(), sites.basis(sites.points))
        centres = self.basis.centres
        kernel = np.empty((len(centres), len(centres)))
        for rows in row_slices(len(centres), 32):
            kernel[rows] = radial_matrix(centres[rows], centres, self.basis.order)
        kernel *= self._roots[:, None]
        self._overlap = self._flat.T @ kernel
        kernel *= self._roots
        noise = 2 * _EPSILON * math.sqrt(np.einsum("ij,ij", kernel, kernel))
        self._contrasts = _Contrasts(self._polynomials)
        kernel = self._contrasts.of_symmetric(kernel)
        if len(kernel) > 1:
            work = int(lapack.dsytrd_lwork(len(kernel), lower=True)[0])
            kernel, diagonal, beside, tau, _ = lapack.dsytrd(kernel, True, work, True)
            self._reflectors = np.asfortranarray(kernel[1:, :-1]), tau
            del kernel
            values, vectors = eigh_tridiagonal(diagonal, beside)
        else:
            values, vectors = np.linalg.eigh(kernel)
        contrasts = self._contrasts.of(self._detrended[:, None])
        scores = self._rotated(contrasts, "T")[:, 0] @ vectors
        resolved = self._keep(values, noise, len(centres))
        self._vectors, self.scores = vectors[:, resolved], scores[resolved]
        self.unexplained = self.evidence.within + float(np.square(scores[: self.n_lost]).sum())

    def _rotated(self, columns: Array, transpose: str) -> Array:
        if len(columns) > 1 and columns.size:
            columns[1:] = _reflect(self._reflectors, columns[1:], "L", transpose)
        return columns

    def _radial(self, amplitudes: Array) -> Array:
        mixed = self._vectors @ (amplitudes / self.eigenvalues[:, None])
        return self._roots[:, None] * self._contrasts.times(self._rotated(mixed, "N"))

    @cached_property
    def _modes(self) -> Array:
        return self._contrasts.times(self._rotated(self._vectors.copy(), "N"))

    def _on_data(self) -> Iterator[tuple[slice, Array]]:
        yield slice(None), self._modes


class LowRankModes(Modes):
    """The smoothest `rank` modes of given centres. The data are met some rows at a time."""

    def __init__(self, sites: Sites, evidence: Evidence, centres: Array, rank: int) -> None:
        super().__init__(sites, evidence, sites.basis(centres))
        # Cross products of the raw radial functions would lose the fine modes to rounding.
        whitening = _whitening(self.basis)
        size = whitening.shape[1]
        gram, products = np.zeros((size, size)), np.zeros(size)
        self._overlap = np.zeros((self.least_df, len(centres)))
        for rows, radial in self.basis.radial_blocks(evidence.points):
            radial *= self._roots[rows, None]
            self._overlap += self._flat[rows].T @ radial
            features = radial @ whitening
            gram += features.T @ features
            products += self._detrended[rows] @ features
        noise = 8 * _EPSILON * float(np.trace(gram))
        flat_part = self._overlap @ whitening
        values, vectors = np.linalg.eigh(gram - flat_part.T @ flat_part)
        vectors = vectors[:, self._keep(values, noise, rank)] / np.sqrt(self.eigenvalues)
        self._to_radial = whitening @ vectors
        self.scores = products @ vectors
        rest = float(self._detrended @ self._detrended - self.scores @ self.scores)
        self.unexplained = evidence.within + max(rest, 0.0)

    def _radial(self, amplitudes: Array) -> Array:
        return self._to_radial @ amplitudes

    def _on_data(self) -> Iterator[tuple[slice, Array]]:
        flat_part = solve_triangular(self._triangle, self._overlap @ self._to_radial)
        coefficients = np.vstack([self._to_radial, -flat_part])
        for rows, values in self.basis.blocks(self.evidence.points, coefficients):
            yield rows, self._roots[rows, None] * values


def _whitening(basis: PlateBasis) -> Array:
    """Radial coefficients that meet the constraints and have the identity as their penalty."""
    kernel = radial_matrix(basis.centres, basis.centres, basis.order)
    noise = 8 * _EPSILON * np.linalg.norm(kernel)
    contrasts = _Contrasts(basis.polynomials(basis.centres))
    penalty = contrasts.of_symmetric(kernel)
    penalty[np.diag_indices_from(penalty)] += noise
    return contrasts.times(lapack.dtrtri(cholesky(penalty, overwrite_a=True))[0])
