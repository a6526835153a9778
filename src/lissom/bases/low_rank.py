"""What low-rank bases share: centres that stand for the points, and a kernel's eigenvectors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import cholesky_banded

from lissom.bases.radial import squared_distances
from lissom.bases.spline import SplineBasis
from lissom.bases.stand_ins import SHARED_BY, lagrange_weights, rounded_down
from lissom.records import Array


def _leading_eigenvectors(
    times: Callable[[Array], Array], count: int, rank: int
) -> tuple[Array, Array]:
    """The `rank` eigenvalues of largest size, falling, of the matrix that `times` applies."""
    if count <= max(70, 5 * rank):
        values, vectors = np.linalg.eigh(times(np.eye(count)))
    else:
        from scipy.sparse.linalg import LinearOperator, eigsh

        operator = LinearOperator((count, count), times, dtype=float)
        operator.matvec = times  # SciPy's own checks cost as much as a small product
        start = np.random.default_rng(0).normal(size=count)
        values, vectors = eigsh(operator, rank, v0=start, tol=1e-10)
    largest = np.argsort(-np.abs(values))[:rank]
    largest = largest[np.argsort(-values[largest])]
    vectors = vectors[:, largest]
    # A sign of our own choosing, so that coefficients do not vary with the LAPACK build.
    return values[largest], vectors * np.where(
        np.sqrt(np.arange(1, count + 1)) @ vectors < 0, -1, 1
    )


def leading_weights(times: Callable[[Array], Array], root: Array, rank: int) -> tuple[Array, Array]:
    """The leading eigenvalues of a kernel's matrix, and the weights of its eigenfunctions.

    The centres stand for points by a matrix of masses `root @ root.T` (Nyström's method). A
    diagonal root is given as a vector.
    """
    if root.ndim == 1:
        values, vectors = _leading_eigenvectors(
            lambda v: (root * times((root * v.T).T).T).T, len(root), rank
        )
        return values, vectors * root[:, None]
    values, vectors = _leading_eigenvectors(lambda v: root.T @ times(root @ v), root.shape[1], rank)
    return values, root @ vectors


def padded_root(weights: Array, penalty: Array, size: int) -> tuple[Array, Array]:
    """The mapping and the penalty's root, with unpenalised polynomials after the radial weights."""
    count, wiggly = weights.shape
    mapping = np.zeros((count + size - wiggly, size))
    mapping[:count, :wiggly], mapping[count:, wiggly:] = weights, np.eye(size - wiggly)
    values, vectors = np.linalg.eigh(penalty)
    root = np.zeros((wiggly, size))
    root[:, :wiggly] = np.sqrt(np.maximum(values, 1e-18 * values[-1]))[:, None] * vectors.T
    return mapping, root


def rescaled(basis: Any, factors: Array) -> Any:
    """The first `len(factors)` functions, each times its factor."""
    size = len(factors)
    roots = tuple(root[:, :size] * factors for root in basis.penalty_roots)
    mapping = basis.mapping[:, :size] * factors
    if isinstance(basis, SplineBasis):
        return basis.combined(mapping, roots)
    return replace(basis, mapping=mapping, penalty_roots=roots)


def masses_on_a_line(points: Array, knots: Array, degree: int) -> Array:
    """The root (knots, at most knots) of W'W, where W interpolates from the knots to the points.

    The radial matrix of the points is nearly W E W', for that of the knots E.
    """
    near, weights = lagrange_weights(points, knots, degree)
    count = len(knots)
    if len(points) <= count:
        root = np.zeros((count, len(points)))
        root[near, np.arange(len(points))[:, None]] = weights
        return root
    near, weights, size = near.T, weights.T, degree + 1
    bands = np.array(
        [
            np.bincount(
                near[: size - j].ravel(), (weights[j:] * weights[: size - j]).ravel(), count
            )
            for j in range(size)
        ]
    )
    bands[0] += 1e-12 * bands[0] + 1e-30
    root = np.zeros((count, count))
    for j, band in enumerate(cholesky_banded(bands, lower=True, check_finite=False)):
        np.fill_diagonal(root[j:], band[: count - j])
    return root


def centres_in_space(points: Array, count: int) -> tuple[Array, Array]:
    """`count` centres that cover the distinct points well, and how many each is nearest to.

    Some follow the points' density; the rest go, in turn, to the point that is worst served. Each
    is then the mean of its points, rounded if they are so few that it would show them.
    """
    chosen = np.unique(np.linspace(0, len(points) - 1, count // 4).astype(int)).tolist()
    distances = squared_distances(points, points[chosen])
    nearest, gap = distances.argmin(axis=1), distances.min(axis=1)
    while len(chosen) < count and gap.any():
        chosen.append(int(gap.argmax()))
        distance = squared_distances(points, points[chosen[-1:]])[:, 0]
        nearest[distance < gap] = len(chosen) - 1
        gap = np.minimum(gap, distance)
    masses = np.bincount(nearest)
    means = np.column_stack([np.bincount(nearest, axis) for axis in points.T]) / masses[:, None]
    gaps = squared_distances(means, means)
    np.fill_diagonal(gaps, np.inf)
    few = masses < SHARED_BY
    most = np.sqrt(gaps[few].min(axis=1, keepdims=True)) / 16
    means[few] = rounded_down(means[few], most, points.min(axis=0), points.max(axis=0))
    return means, masses.astype(float)
