"""B-splines with a penalty on coefficient differences (Eilers and Marx 1996) or on derivatives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lissom.bases.basis import full_rank_root
from lissom.bases.spline import SplineBasis
from lissom.records import Array


def even_knots(low: float, high: float, size: int, degree: int) -> Array:
    """Evenly spaced knots for `size` B-splines, over a range 0.1% wider at each end."""
    margin = (high - low) * 0.001
    step = (high - low + 2 * margin) / (size - degree)
    return low - margin + step * np.arange(-degree, size + 1)


def p_spline(knots: Array, degree: int = 3, order: int = 2) -> SplineBasis:
    """mgcv's "ps". `knots` has `degree` knots beyond each end of the range."""
    identity = np.eye(len(knots) - degree - 1)
    return SplineBasis(knots, degree, identity, "linear", (np.diff(identity, order, axis=0),))


def cyclic_p_spline(breaks: Array, degree: int = 3, order: int = 2) -> SplineBasis:
    """mgcv's "cp": the last of `breaks` is joined to the first."""
    size, period = len(breaks) - 1, breaks[-1] - breaks[0]
    turns, place = np.divmod(np.arange(-degree, size + degree + 1), size)
    identity = np.eye(size)
    root = np.diff(identity[np.arange(size + order) % size], order, axis=0)
    mapping = identity[np.arange(size + degree) % size]
    roots = (full_rank_root(root, size - (order > 0)),)
    return SplineBasis(breaks[place] + turns * period, degree, mapping, "periodic", roots)


def derivative_penalised(
    knots: Array, degree: int = 3, orders: Sequence[int] = (2,)
) -> SplineBasis:
    """mgcv's "bs": a penalty ∫ f⁽ᵐ⁾² for each m in `orders` (Wood 2017, section 5.3.4)."""
    basis = SplineBasis(knots, degree, np.eye(len(knots) - degree - 1))
    roots = tuple(full_rank_root(basis.roughness_root(m), basis.size - m) for m in orders)
    return replace(basis, penalty_roots=roots)
