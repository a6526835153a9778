"""The distribution function of one kernel, and draws from it."""

import numpy as np
from numpy.polynomial import polynomial

from lissom.errors import DataError
from lissom.neighbors.kernels import Kernel
from lissom.records import Array


def kernel_cdf(offsets: Array, root: Array, kernel: Kernel) -> Array:
    """The kernel's mass below `offsets` (..., d) on every axis."""
    from scipy.special import ndtr

    deviations = np.hypot.reduce(root, axis=1)
    u = np.clip(offsets, -40 * deviations, 40 * deviations) / deviations
    if np.tril(root, -1).any():
        if len(root) > 2 or not kernel.is_gaussian:
            raise DataError(
                "With a full bandwidth matrix, cdf needs two columns and the Gaussian kernel. "
                "Fit with a bandwidth for each column, or use marginal(column).cdf."
            )
        return _bivariate_normal(u[..., 0], u[..., 1], *root[1] / deviations[1])
    if kernel.is_gaussian:
        return ndtr(u).prod(axis=-1)
    u = np.clip(u * kernel.standard_deviation, -1, 1)
    half = polynomial.polyval(np.abs(u), polynomial.polyint(kernel.coefficients))
    return (0.5 + np.sign(u) * half / kernel.moment(0)).prod(axis=-1)


def _bivariate_normal(h: Array, k: Array, correlation: float, rest: float) -> Array:
    """Owen (1956), equation 2.1; `rest` is the root of one less the squared correlation."""
    from scipy.special import ndtr, owens_t

    mass = ndtr(np.minimum(h, k))  # all there is to it where either is far out
    near = np.maximum(np.abs(h), np.abs(k)) < 8.5
    h, k = (np.where(np.abs(each) < 1e-30, 1e-30, each) for each in (h[near], k[near]))
    wedges = owens_t(h, (k / h - correlation) / rest) + owens_t(k, (h / k - correlation) / rest)
    mass[near] = (ndtr(h) + ndtr(k) - (h * k < 0)) / 2 - wedges
    return mass


def kernel_draws(n: int, root: Array, kernel: Kernel, random: np.random.Generator) -> Array:
    """(n, d) draws with covariance root root'."""
    size = (n, len(root))
    if kernel.is_gaussian:
        return random.standard_normal(size) @ root.T
    # Under the shape (1 - |u|^inner)^outer, |u|^inner has a beta distribution.
    lengths = random.beta(1 / kernel.inner, kernel.outer + 1, size) ** (1 / kernel.inner)
    return (lengths * random.choice([-1.0, 1.0], size)) @ root.T / kernel.standard_deviation
