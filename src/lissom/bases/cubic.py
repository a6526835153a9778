"""Cubic splines whose coefficients are their values at the knots (Wood 2017, section 5.3)."""

from functools import cache

import numpy as np

from lissom.bases.basis import full_rank_root
from lissom.bases.spline import SplineBasis, clamped_knots
from lissom.records import Array


def spread_knots(distinct: Array, count: int) -> Array:
    """Knots evenly spread through sorted distinct values."""
    places = np.linspace(0, len(distinct) - 1, count)
    below = np.minimum(places.astype(int), len(distinct) - 2)
    knots = distinct[below] + (places - below) * (distinct[below + 1] - distinct[below])
    knots[-1] = distinct[-1]
    return knots


@cache
def _cosine_steps(count: int) -> Array:
    return (1 - np.cos(np.linspace(0, np.pi, count))) / 2


def telling_ranks(total: int, count: int) -> tuple[Array, Array]:
    """Up to `count` ranks among `total`, and how many each stands for.

    They crowd towards both ends, where sparse values weigh most on a smooth basis.
    """
    ranks = (_cosine_steps(count) * (total - 1)).round().astype(int)
    ranks = ranks[np.concatenate([[True], ranks[1:] > ranks[:-1]])]
    edges = np.concatenate([[-1], ranks[1:] + ranks[:-1], [2 * total - 1]]) / 2
    return ranks, edges[1:] - edges[:-1]


def cubic_from_derivatives(
    knots: Array, values: Array, slopes: Array, curvatures: Array, outside: str = "linear"
) -> SplineBasis:
    """The splines with these derivatives (knots, size) at the knots, penalised by ∫ f''².

    The B-spline coefficients come from de Boor and Fix's formula, which divides by no gap.
    """
    padded = np.concatenate([[0], knots[1:] - knots[:-1], [0]])[:, None]
    before, gaps, after = padded[:-1], padded[1:-1], padded[1:]
    inner = values + slopes * (after - before) / 3 - curvatures * before * after / 6
    mapping = np.concatenate([values[:1], inner, values[-1:]])
    left, right = curvatures[:-1], curvatures[1:]
    root = np.vstack([np.sqrt(gaps / 4) * (left + right), np.sqrt(gaps / 12) * (left - right)])
    rank = values.shape[1] - (1 if outside == "periodic" else 2)
    return SplineBasis(clamped_knots(knots, 3), 3, mapping, outside, (full_rank_root(root, rank),))


def _interpolating(knots: Array, periodic: bool) -> SplineBasis:
    gaps = np.diff(knots)[:, None]
    size = len(knots) - periodic
    values = np.eye(size)[np.arange(len(knots)) % size]
    chords = np.diff(values, axis=0) / gaps
    # Slopes are continuous at each knot: Bδ = Dβ, with δ the second derivatives.
    left, right = values[:-1], values[1:]
    cross = left.T @ (gaps * right) / 6
    continuity = (left.T @ (gaps * left) + right.T @ (gaps * right)) / 3 + cross + cross.T
    kinks = (left - right).T @ chords
    free = slice(None) if periodic else slice(1, -1)
    curvatures = values[:, free] @ np.linalg.solve(continuity[free, free], kinks[free])
    starts = chords - gaps * (2 * curvatures[:-1] + curvatures[1:]) / 6
    end = chords[-1] + gaps[-1] * (curvatures[-2] + 2 * curvatures[-1]) / 6
    outside = "periodic" if periodic else "linear"
    return cubic_from_derivatives(knots, values, np.vstack([starts, end]), curvatures, outside)


def cubic_regression(knots: Array) -> SplineBasis:
    """Natural cubic splines, one for each rising knot: mgcv's "cr"."""
    return _interpolating(np.asarray(knots, dtype=float), periodic=False)


def cyclic_cubic(knots: Array) -> SplineBasis:
    """Cubic splines that join the last knot to the first: mgcv's "cc"."""
    return _interpolating(np.asarray(knots, dtype=float), periodic=True)
