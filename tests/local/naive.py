"""Local fits one point and one row at a time, straight from their definitions."""

import itertools

import numpy as np

SHAPES = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "epanechnikov": lambda u: np.clip(1 - u**2, 0, None),
    "tricube": lambda u: np.clip(1 - u**3, 0, None) ** 3,
    "biweight": lambda u: np.clip(1 - u**2, 0, None) ** 2,
    "triweight": lambda u: np.clip(1 - u**2, 0, None) ** 3,
    "triangular": lambda u: np.clip(1 - u, 0, None),
    "uniform": lambda u: 1.0 * (u <= 1),
}
# The square of the support's radius over the variance, in one dimension.
RADII_SQUARED = {
    "gaussian": 1,
    "epanechnikov": 5,
    "tricube": 243 / 35,
    "biweight": 7,
    "triweight": 9,
    "triangular": 6,
    "uniform": 3,
}


def matrix(x):
    return np.asarray(x, float).reshape(len(x), -1)


def shares(x, point, weights, degree, term=0):
    """The row of the smoother matrix, or of a local coefficient's."""
    offsets, root = matrix(x) - point, np.sqrt(weights)
    columns = [
        np.prod(offsets[:, list(chosen)], axis=1) * root
        for order in range(degree + 1)
        for chosen in itertools.combinations_with_replacement(range(offsets.shape[1]), order)
    ]
    norms = np.linalg.norm(columns, axis=1)
    q, r = np.linalg.qr(np.transpose(columns) / norms)
    return np.linalg.solve(r, q.T)[term] / norms[term] * root


def nearest_weights(x, point, k, weighting):
    distance = np.linalg.norm(matrix(x) - point, axis=1)
    radius = np.sort(distance)[k - 1]
    tied = np.isclose(distance, radius, rtol=1e-13, atol=0)
    inside = (distance < radius) & ~tied
    share = inside + tied * (k - inside.sum()) / tied.sum()
    if weighting == "inverse_distance":
        return share / distance if distance.min() > 0 else 1.0 * (distance == 0)
    return share * SHAPES[weighting](np.where(tied, 1, distance / (radius or 1)))


def nearest_smoother(x, points, k, weighting, degree, weights=1.0):
    return np.array(
        [
            shares(x, p, weights * nearest_weights(x, p, k, weighting), degree)
            for p in matrix(points)
        ]
    )


def fixed_smoother(x, points, radius, kernel, degree, weights=1.0, term=0):
    def around(point):
        return weights * SHAPES[kernel](np.linalg.norm((matrix(x) - point) / radius, axis=1))

    return np.array([shares(x, p, around(p), degree, term) for p in matrix(points)])


def standard_errors(at_rows, at_points, y, weights):
    """With the unbiased estimate of the noise, from the n by n smoother matrix."""
    residual = np.eye(len(y)) - at_rows
    scale = weights @ (residual @ y) ** 2 / (weights @ residual**2 @ (1 / weights))
    return np.sqrt(scale * at_points**2 @ (1 / weights))


def curve(n, n_columns=1, seed=0, noise=0.3):
    random = np.random.default_rng(seed)
    x = random.uniform(size=(n, n_columns))
    y = np.sin(6 * x[:, 0]) + x[:, 1:].sum(axis=1) ** 2 + random.normal(scale=noise, size=n)
    return (x[:, 0] if n_columns == 1 else x), y
