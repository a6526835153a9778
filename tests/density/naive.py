"""The definitions, summed over every row."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from lissom.neighbors.kernels import KERNELS


def data(name):
    return pd.read_csv(Path(__file__).parents[1] / "data" / f"{name}.csv")


def log_density(x, points, bandwidth, weights=None, kernel="gaussian"):
    x, points = (np.asarray(a, dtype=float).reshape(len(a), -1) for a in (x, points))
    d, shape = x.shape[1], KERNELS[kernel]
    matrix = bandwidth if np.ndim(bandwidth) == 2 else np.diag(np.ones(d) * np.square(bandwidth))
    root = np.linalg.cholesky(matrix) / shape.standard_deviation
    mass = np.ones(len(x)) if weights is None else weights
    logs = []
    with np.errstate(divide="ignore"):
        for point in points:
            u = np.linalg.inv(root) @ (point - x).T
            if shape.is_gaussian:
                logs.append(logsumexp(-0.5 * (u * u).sum(axis=0) + np.log(mass)))
            else:
                logs.append(np.log(shape.shape(u).prod(axis=0) @ mass))
    return np.array(logs) - np.log(mass.sum() * np.diag(root).prod() * shape.moment(0) ** d)
