"""Both sides of each size at which a local fit changes its route, against the definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lissom
from lissom.local.direct import _by_orthogonal_terms, fit_directly
from lissom.local.problem import LocalProblem
from lissom.neighbors.kernels import KERNELS
from lissom.neighbors.neighborhood import Neighborhood, nearest_sites
from lissom.neighbors.sites import Sites

LAYOUTS = ["heavy tails", "sorted", "huge offset", "narrow peak"]


def rows(layout, n, n_columns):
    random = np.random.default_rng(n)
    x = random.standard_t(3, (n, n_columns))
    if layout != "heavy tails":
        x = random.uniform(-2, 2, x.shape)
    if layout == "sorted":
        x = x[x[:, 0].argsort()]
    y = np.tanh(x.sum(axis=1)) + random.normal(scale=0.1, size=n)
    if layout == "narrow peak":
        y += 5 * np.exp(-np.square(x / 0.05).sum(axis=1))
    return x + 1.7e9 * (layout == "huge offset"), y


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("n", "n_columns", "span"),
    [(300, 1, 0.3), (500, 1, 0.3), (5_000, 1, 0.003), (5_000, 1, 0.005), (17_000, 1, 0.3)]
    + [(2_000, 2, 0.03), (2_000, 2, 0.04), (25_000, 2, 0.3), (27_000, 2, 0.3)],
)
def test_loess_keeps_its_bound_on_each_side_of_a_threshold(layout, n, n_columns, span):
    x, y = rows(layout, n, n_columns)
    fit = lissom.loess(x, y, span=span)
    surface, some = fit._surface, np.r_[0 : n : n // 40, x.argmin(axis=0), x.argmax(axis=0)]
    assert surface.is_interpolated == (n == 27_000)
    exact, influence = fit_directly(surface.problem, surface.scaled(x[some]))
    errors = np.abs(fit.fitted[some] - exact - surface.level)
    if surface.is_interpolated:
        assert errors.max() < 1e-3 * np.ptp(fit.fitted)
    else:  # in standard errors: the variance of a fit is over half its influence
        assert (errors / (0.1 * np.sqrt(influence / 2))).max() < 1e-4


def awkward(name, n, n_columns):
    normal = np.random.default_rng(n).normal(size=(n, n_columns))
    return {
        "heavy tails": np.sinh(3 * normal),
        "grid": 0.1 * np.indices((n,) if n_columns == 1 else (10, n // 10)).reshape(-1, n).T,
        "bursts": 1e-7 * normal + np.arange(n)[:, None] % 3,
        "timestamps": 1.7e9 + normal,
        "rounding errors": 1 + 2e-16 * np.arange(n)[:, None] + (normal > 0),
        "tiny": 1e-55 * normal,
    }[name]


@pytest.mark.parametrize(
    "name", ["heavy tails", "grid", "bursts", "timestamps", "rounding errors", "tiny"]
)
@pytest.mark.parametrize(("n_columns", "degree"), [(1, 1), (1, 3), (2, 2)])
@pytest.mark.parametrize("k", [3, 5, 30, 100])
def test_small_fits_equal_orthogonal_terms_on_sorted_neighbours(name, n_columns, degree, k):
    x, random = awkward(name, 100, n_columns), np.random.default_rng(0)
    sites, rule = Sites.of(x), Neighborhood(KERNELS["tricube"], k)
    loads = random.uniform(0.5, 2, (2, len(sites)))
    problem = LocalProblem(sites, rule, degree, loads)
    points = np.r_[sites.x, (sites.x[1:] + sites.x[:-1]) / 2]
    table = fit_directly(problem, points)
    for some, index, distance in rule.search(sites, points):
        kernel = rule.weights(points[some], distance, sites.counts[index])
        shares, influence = _by_orthogonal_terms(
            problem, points[some], index, kernel, kernel * loads[0, index]
        )
        gaps = np.abs(table[0, some] - (shares * loads[1, index]).sum(axis=1))
        assert (gaps < 1e-7 * np.abs(shares).sum(axis=1)).all()
        assert_allclose(table[1, some], influence, rtol=1e-7)


@pytest.mark.parametrize("gap", [0, 1e-15, 1e-13, 1e-3])
def test_neighbours_are_in_order_however_nearly_they_tie(gap):
    angles = np.arange(100.0)
    x = np.c_[np.cos(angles), np.sin(angles)] * (1 - gap * angles[:, None])
    _, distance = nearest_sites(Sites.distinct(x), np.zeros((1, 2)), 10)
    assert_array_equal(distance[0], np.sort(np.sqrt(np.square(x).sum(axis=1)))[:10])
