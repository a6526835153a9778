"""The caller's `bandwidth=`, in whatever form, as the Cholesky root of the kernel's covariance."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lissom.data.columns import in_days
from lissom.density.bandwidth_matrix import covariance, is_singular, plug_in_matrix
from lissom.density.bandwidth_rules import RULES
from lissom.density.tally import Line
from lissom.errors import DataError, listing, require_choice
from lissom.neighbors.kernels import Kernel
from lissom.records import Array


class NoSpread(DataError):
    """The rows give a rule nothing to measure: they lie on a point, a line or a plane."""


def rule_name(bandwidth: Any) -> str:
    return bandwidth if isinstance(bandwidth, str) else "given"


def bandwidth_root(
    bandwidth: Any, lines: Sequence[Line], names: Sequence[str], kernel: Kernel
) -> Array:
    if not isinstance(bandwidth, str):
        return _given_root(bandwidth, names)
    require_choice("bandwidth", bandwidth, RULES)
    for line, name in zip(lines, names, strict=True):
        if len(line.quick.values) == 1 or line.size < 1 + 1e-9:
            raise NoSpread(
                f"{name!r} has only one distinct value, so no bandwidth can be chosen from the "
                "data. Give one as a number, such as bandwidth=1.0."
            )
    if len(lines) == 1 or bandwidth in ("silverman", "robust"):
        return np.diag([RULES[bandwidth](line) for line in lines])
    if bandwidth == "scott":
        x = np.column_stack([line.x for line in lines])
        matrix: Any = covariance(x, lines[0].weights) * lines[0].size ** (-2 / (len(lines) + 4))
    else:
        # A product of compact kernels has exact marginals only along its own axes.
        matrix = plug_in_matrix(lines, not kernel.is_gaussian, bandwidth == "cv")
    if matrix is None or is_singular(matrix):
        raise NoSpread(
            f"The columns {listing(names)} are collinear, or have too few rows, so they have no "
            "joint density. Drop a column, or give a bandwidth for each."
        )
    return np.linalg.cholesky(matrix)


def _given_root(bandwidth: Any, names: Sequence[str]) -> Array:
    d = len(names)
    if isinstance(bandwidth, Mapping) and set(bandwidth) == set(names):
        bandwidth = [bandwidth[name] for name in names]
    try:
        given = np.asarray(in_days(bandwidth), dtype=float)
    except (TypeError, ValueError):
        given = np.empty(0)
    if given.shape == (d, d):
        scales = np.sqrt(np.abs(np.diag(given)))
        if is_singular(given) or (abs(given - given.T) > 1e-8 * np.outer(scales, scales)).any():
            raise DataError(
                "A bandwidth matrix is the kernel's covariance. Give a symmetric, positive "
                "definite one."
            )
        return np.linalg.cholesky(given)
    if given.shape not in ((), (d,)) or not ((given > 1e-300) & np.isfinite(given)).all():
        raise DataError(
            f"bandwidth={bandwidth!r} does not suit {listing(names)}. Give one of "
            f"{listing(RULES)}, a positive number, one for each column, or a {d} by {d} matrix."
        )
    return np.diag(np.broadcast_to(given, d))
