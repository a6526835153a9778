"""How the errors of `lo()` curves bear on each other and on the other terms.

Each smoother is stood in for by a penalised regression with the same trace, a pseudospline (Hastie
1996). Backfitting those is one penalised regression, whose posterior covariance is known.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lissom.additive.backfitting.local_curves import ErrorModes, LocalCurve
from lissom.additive.backfitting.local_terms import LocalTerm
from lissom.design.model_matrix import ModelMatrix
from lissom.design.rows import Rows, Sums
from lissom.fitting.solution import Solution
from lissom.parallel import row_slices
from lissom.records import Array

_MOST_MODES = 100
_MOST_SITES = 4_096
_RIDGES = np.logspace(-10, 6, 81)


def _modes(term: LocalTerm, curve: LocalCurve, edf: float) -> tuple[ErrorModes, float]:
    """Modes whose coefficients would be standard normal alone, and their least prior precision."""
    step = len(curve.x) // _MOST_SITES + 1
    x, weights = curve.x[::step], curve.weights[::step]
    weights = weights * (curve.weights.sum() / weights.sum())
    count, dimension = min(2 * math.ceil(edf) + 2, _MOST_MODES), x.shape[1]
    every = itertools.product(range(2 * math.ceil(count ** (1 / dimension))), repeat=dimension)
    frequencies = np.array(sorted(every, key=lambda each: math.hypot(*each))[1 : count + 2])
    quantiles = np.sort(x, axis=0)[np.linspace(0, len(x) - 1, 33).astype(int)].T
    modes = ErrorModes(quantiles, frequencies, np.empty((0, 0)))
    # As for a spline, a wave is penalised by the square of a derivative above the polynomial's.
    prior = np.linalg.norm(frequencies, axis=1) ** -(curve.degree + 1.0)
    waves, monomials = modes.cosines(modes.slowest(x)).T * prior, term.basis.monomials(x)
    trend = curve.trend_inverse @ (monomials.T * weights) @ waves
    waves -= monomials @ trend
    information, vectors = np.linalg.eigh((waves.T * weights) @ waves)
    information = information.clip(0)
    ridges = _RIDGES * weights.sum()
    traces = (information / (information + ridges[:, None])).sum(axis=1)
    ridge = math.exp(np.interp(-edf, -traces, np.log(ridges)))
    mapping = np.vstack([np.diag(prior), -trend]) @ (vectors / np.sqrt(information + ridge))
    return replace(modes, mapping=mapping), ridge / (information[-1] + ridge)


def joint_errors(
    terms: Iterable[tuple[LocalTerm, LocalCurve, float]],
    matrix: ModelMatrix,
    solution: Solution,
    rows: Rows,
    weights: Array,
) -> tuple[tuple[ErrorModes, ...], Array, Array]:
    """The `modes`, `mixing` and `in_beta` of `LocalCurves`, from each term, its curve and its edf.

    With B the modes at the rows and V the covariance of β given the curves, the modes'
    coefficients have the precision B'WB + prior - B'WX V X'WB. `weights` (n,) is W.
    """
    found = [(term, *_modes(term, curve, edf)) for term, curve, edf in terms]
    owners = np.repeat(range(len(found)), [modes.mapping.shape[1] for _, modes, _ in found])
    gram = np.zeros((len(owners), len(owners)))
    sums: Sums = {}
    for mode in range(len(owners)):
        sums |= matrix.zero_vector(mode)
    for own in row_slices(len(rows), matrix.demands.chunk_rows):
        some = rows.take(own)
        shapes = np.vstack([_at_rows(term, modes, some) for term, modes, _ in found])
        weighted, chunk = shapes * weights[own], matrix.chunk(some.design)
        gram += weighted @ shapes.T
        for mode, values in enumerate(weighted):
            chunk.add_transposed_times(values[None], sums, mode)
    cross = np.column_stack([matrix.vector(sums, mode) for mode in range(len(owners))])
    moved = solution.inverse.times(cross)
    alone = np.where(owners[:, None] == owners, np.eye(len(owners)), gram)
    precisions, vectors = np.linalg.eigh(alone - cross.T @ moved)
    mixing = vectors / np.sqrt(precisions.clip(min(least for *_, least in found)))
    return tuple(modes for _, modes, _ in found), mixing, -moved @ mixing


def _at_rows(term: LocalTerm, modes: ErrorModes, rows: Rows) -> Array:
    x = np.column_stack([rows.columns[key] for key in term.keys])
    return modes.at(modes.slowest(x), term.basis.monomials(x))
