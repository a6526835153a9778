"""Bandwidths for one column: Silverman's, Scott's, Sheather and Jones's, and cross-validation."""

import dataclasses
import math
from collections.abc import Callable
from functools import cache

import numpy as np

from lissom.density.pairs import PairSums
from lissom.density.tally import Line, Tally
from lissom.errors import warn
from lissom.linalg.scalar_search import global_minimum

_ROUGHNESS = 1 / (2 * math.sqrt(math.pi))  # of the normal density
_MOST_OVERSTATED = 10
_LEAST = 1e-12  # of the spread


def silverman(line: Line) -> float:
    """R's `bw.nrd0` (Silverman 1986, equation 3.31)."""
    return _rule_of_thumb(line.exact)


def scott(line: Line) -> float:
    return line.quick.standard_deviation * line.size**-0.2


def sheather_jones(line: Line) -> float:
    """R's `bw.SJ`, guarded against rounding, point masses and far-apart clusters."""
    return _on_fine_enough_cells(line, _sheather_jones)


def cross_validated(line: Line) -> float:
    """The least-squares, or unbiased, criterion of R's `bw.ucv`."""
    return _on_fine_enough_cells(line, _cross_validated)


def robust(line: Line) -> float:
    """Silverman's rule, guarded against rounding and point masses."""

    def rule(tally: Tally) -> float:
        return max(_rule_of_thumb(tally), rounding_step(tally) / 2)

    return _on_fine_enough_cells(line, rule)


RULES = {
    "sj": sheather_jones,
    "silverman": silverman,
    "robust": robust,
    "scott": scott,
    "cv": cross_validated,
}


def _rule_of_thumb(tally: Tally) -> float:
    return 0.9 * tally.spread(1.34) * tally.size**-0.2


def _on_fine_enough_cells(line: Line, rule: Callable[[Tally], float]) -> float:
    tally = line.quick if len(line.quick.values) > 2 else line.exact
    while (bandwidth := rule(without_atoms(tally))) < 2 * tally.width:
        tally = line.within(bandwidth / 16)
    return bandwidth


def _is_mostly_repeats(tally: Tally) -> bool:
    tied = tally.mass[tally.tied]
    return bool(len(tied) and (tied - 1 / tally.size).sum() >= 0.5)


def without_atoms(tally: Tally) -> Tally:
    """Cut each point mass down to its neighbours' size. No bandwidth suits one, and it would
    drive that of all the other rows towards zero."""
    heavy = (tally.mass > max(0.002, 20 / tally.size)).nonzero()[0]
    if not len(heavy):
        return tally
    mass = tally.mass.copy()
    for i in heavy:
        around = np.sort(tally.mass[max(i - 3, 0) : i + 4])
        if mass[i] > 10 * (usual := around[(len(around) - 1) // 2]):
            mass[i] = usual
    if not _is_mostly_repeats(tally):  # then a row of heavy ties is no rounding either
        mass[heavy[tally.tied[heavy] & (mass[heavy] == tally.mass[heavy])]] = 1 / tally.size
    left = mass.sum()
    if left > 1 - 1e-9:
        return tally
    return dataclasses.replace(tally, mass=mass / left, size=max(tally.size * left, 2.0))


def rounding_step(tally: Tally) -> float:
    """The usual gap between values where most rows are tied, as after rounding; otherwise 0."""
    if len(tally.values) < 2 or not _is_mostly_repeats(tally):
        return 0.0
    gaps = np.full(len(tally.values) + 1, np.inf)
    gaps[1:-1] = tally.values[1:] - tally.values[:-1]
    nearest = np.minimum(gaps[1:], gaps[:-1])
    order = nearest.argsort()
    return float(nearest[order[tally.mass[order].cumsum().searchsorted(0.5 + 1e-9)]])


def _sheather_jones(tally: Tally) -> float:
    n, unit = tally.size, tally.spread()
    pairs, step = PairSums(tally, unit), rounding_step(tally) / unit
    scale = 1.0
    for _ in range(30):
        bandwidth = _solve_the_equation(pairs, n, scale, step, tally.width / unit)
        # Between far-apart clusters the spread overstates the scale that the pilots should have.
        implied = _MOST_OVERSTATED * bandwidth * n**0.2 / 1.06
        if implied > 0.99 * scale or implied < _LEAST or bandwidth * unit < 2 * tally.width:
            break
        scale = implied
    return bandwidth * unit


def _solve_the_equation(pairs: PairSums, n: float, scale: float, step: float, cell: float) -> float:
    """The largest root of equation 12 of Sheather and Jones (1991). No pilot is narrower than
    the rounding step, nor the answer than half of it: they would see the rounding as peaks.
    The search also ends at the width of a pooled `cell`, below which the tally shows nothing."""
    from scipy.optimize import brentq

    def roughness(derivative: int, pilot: float) -> float:
        signed = (-1) ** derivative * pairs.functional(2 * derivative, max(pilot, step))
        return max(signed * n / max(n - 1, 1), 1e-300)

    ratio = roughness(2, 1.24 * scale * n ** (-1 / 7)) / roughness(3, 1.23 * scale * n ** (-1 / 9))

    @cache
    def excess(log_bandwidth: float) -> float:
        pilot = 1.357 * ratio ** (1 / 7) * math.exp(log_bandwidth * 5 / 7)
        return log_bandwidth - 0.2 * math.log(_ROUGHNESS / (n * roughness(2, pilot)))

    high = math.log(1.144 * scale * n**-0.2)
    while excess(high) < 0:
        high += 0.4
    floor = math.log(max(step / 2, cell, _LEAST * scale))
    # The roughness rises as the pilot narrows, so a step down by the excess passes no root.
    while high > floor and excess(low := high - max(excess(high), 0.4)) > 0:
        high = low
    if high <= floor:
        return math.exp(floor)
    return math.exp(max(brentq(excess, low, high, xtol=1e-7), floor))


def _cross_validated(tally: Tally) -> float:
    start = _sheather_jones(tally)
    # Scores compare only if they leave out the same rows.
    pairs = PairSums(tally, start, cut_at=0.1)
    least = max(1 / 8, rounding_step(tally) / start / 2)
    mean_kernel = lambda factor: pairs.functional(0, factor)  # noqa: E731
    return start * least_squares_factor(mean_kernel, 1, tally.size, least)


def least_squares_factor(
    mean_kernel: Callable[[float], float], d: int, n: float, least: float
) -> float:
    """The multiple of a plug-in bandwidth that minimises the cross-validated squared error.

    `mean_kernel(c)` is the mean over all pairs of the normal density at c times that bandwidth,
    in its units (Silverman 1986, equation 3.39). Ties send the score to minus infinity at zero,
    so the answer is the best dip, and never the lower end.
    """

    def score(log_factor: float) -> float:
        factor = math.exp(log_factor)
        own = (math.tau**0.5 * factor) ** -d / n
        others = (mean_kernel(factor) - own) * n / max(n - 1, 1e-9)
        return mean_kernel(math.sqrt(2) * factor) - 2 * others

    grid = np.linspace(math.log(least), math.log(6), 33)
    scores = np.array([score(point) for point in grid])
    falls = np.flatnonzero(np.diff(scores) < 0)
    if not len(falls):
        warn("Cross-validation finds no best bandwidth, as happens with ties; 'sj' is used.")
        return 1.0
    return math.exp(global_minimum(score, grid[falls[0] :], scores[falls[0] :]).point)
