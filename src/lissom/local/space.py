"""Exact local fits over wide neighbourhoods in several covariates.

Nearby points share their candidate sites and one origin, which turns their power sums into one
matrix product: kernel weights (points, sites) times weighted monomials (sites, terms).
"""

import numpy as np

from lissom.local.problem import Problem, factors, n_terms
from lissom.neighbors.neighborhood import GAUSSIAN_REACH, tie_slack
from lissom.records import Array

_BATCH = 176
_LEAST_PIVOT = 1e-7


def fit_in_space(problem: Problem, points: Array, radius: Array | None = None) -> Array:
    """The problem's table, for a kernel that is fixed or falls to zero at the k-th row.

    `radius` is that of each point's kernel, if it is already known.
    """
    rule, sites = problem.neighborhood, problem.sites
    if not rule.k:
        radius = np.full(len(points), rule.radius)
    table = np.empty((problem.n_outputs, len(points)))
    pending = [(np.arange(len(points)), np.arange(len(sites)), sites.columns)]
    while pending:
        rows, index, x = pending.pop()
        batch = points[rows]
        near, reach = _candidates(problem, x, batch, None if radius is None else radius[rows].max())
        if len(near) < 0.9 * len(index):
            index, x = index[near], x.take(near, axis=1)
        extent = np.ptp(batch, axis=0)
        if len(rows) > _BATCH or (len(rows) > 4 and extent.max() > 3 * reach):
            ranked = rows[np.argsort(batch[:, extent.argmax()])]
            pending += [(half, index, x) for half in np.array_split(ranked, 2)]
        elif radius is None:
            counts = sites.counts[index] if sites.has_ties else None
            found = rule.stretch * kth_radii(x, counts, batch, rule.k)
            table[:, rows] = _fit_batch(problem, batch, found, index, x)
        else:
            table[:, rows] = _fit_batch(problem, batch, radius[rows], index, x)
    return table


def kth_radii(x: Array, counts: Array | None, points: Array, k: int) -> Array:
    """The distance from each point to its k-th nearest row among the sites `x` (d, s)."""
    from lissom.compiled.local_space import kth_distances

    radius = np.empty(len(points))
    kth_distances(
        x, np.empty(0) if counts is None else counts, np.ascontiguousarray(points), k, radius
    )
    return radius


def _candidates(
    problem: Problem, x: Array, points: Array, radius: float | None
) -> tuple[Array, float]:
    """Which sites can be neighbours of any of the points, and the greatest radius among them."""
    from lissom.compiled.local_space import box_distances

    rule = problem.neighborhood
    least, most = np.empty((2, x.shape[1]))
    box_distances(x, points.min(axis=0), points.max(axis=0), least, most)
    if radius is None:
        # Any k sites bound the radius of every point in the box.
        rank = min(rule.k, len(most)) - 1
        radius = reach = rule.stretch * np.sqrt(np.partition(most, rank)[rank])
    elif rule.is_unbounded:
        reach = np.hypot(np.sqrt(most.min()), GAUSSIAN_REACH * radius)
    else:
        reach = max(radius, np.sqrt(least.min()))
    return np.flatnonzero(least <= reach**2 * (1 + 1e-9)), float(radius)


def _fit_batch(problem: Problem, points: Array, radius: Array, index: Array, x: Array) -> Array:
    from lissom.compiled.local_space import power_sums

    rule = problem.neighborhood
    assert rule.kernel is not None
    # Rounding must not decide on which side of the edge a site falls.
    radius += tie_slack(points, radius[:, None])[:, 0] * (-1 if rule.kernel.outer else 1)
    origin, widest = np.sort(points, axis=0)[len(points) // 2], np.abs(radius).max() or 1.0
    # Where most sites are much closer than the radius, their spread is the natural unit.
    spreads = np.sort(np.abs(x[:, :: len(index) // 32 + 1] - origin[:, None]).max(axis=0))
    unit = min(max(spreads[len(spreads) // 2], 1e-4 * widest), widest)
    x, points, radius = (x - origin[:, None]) / unit, (points - origin) / unit, radius / unit
    loads = problem.loads.take(index, axis=1)
    steps = (
        factors(problem.n_columns, 2 * problem.degree),
        n_terms(problem.n_columns, problem.degree),
    )
    of_weights, in_all = problem.n_sums
    sums, noise_sums = (
        np.zeros((size, in_all)) for size in (len(points), len(points) * problem.variance)
    )
    shape = rule.kernel.inner, rule.kernel.outer
    power_sums(x, loads, points, radius, *shape, *steps, sums, noise_sums)
    frames = np.empty((len(points), 2 + problem.n_columns))
    frames[:, 0], frames[:, 1], frames[:, 2:] = _LEAST_PIVOT * np.abs(loads[0]).mean(), unit, points
    return problem.solve(sums, noise_sums[:, :of_weights].copy(), frames)
