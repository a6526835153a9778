import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lissom
from tests.local import naive


@pytest.mark.parametrize("kernel", naive.SHAPES)
@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize(
    ("n", "bandwidth"), [(80, 0.1), (4_000, 0.0015), (4_000, 0.05), (4_000, 30)]
)
def test_equals_the_definition(kernel, degree, n, bandwidth):
    x, y = naive.curve(n)
    weights = np.random.default_rng(1).uniform(0.5, 2, n)
    fit = lissom.kernel_regression(
        x, y, bandwidth=bandwidth, kernel=kernel, degree=degree, weights=weights
    )
    points, radius = np.linspace(0, 1, n), bandwidth * math.sqrt(naive.RADII_SQUARED[kernel])
    rows = np.r_[0 : n : n // 8, -1]
    smoother = naive.fixed_smoother(x, points[rows], radius, kernel, degree, weights)
    table = fit.interval(points).iloc[rows]
    assert_allclose(table["fit"], smoother @ y, atol=1e-8)
    assert_allclose(table["se"] ** 2 / fit.scale, smoother**2 @ (1 / weights), rtol=1e-5)
    for order in range(1, degree + 1):
        slopes = naive.fixed_smoother(x, points[rows], radius, kernel, degree, weights, order) @ y
        assert_allclose(
            fit.derivative(points, order)[rows],
            math.factorial(order) * slopes,
            rtol=1e-5,
            atol=1e-7,
        )


@pytest.mark.parametrize(
    ("kernel", "radius"), [("gaussian", 1), ("epanechnikov", 6**0.5), ("uniform", 2)]
)
@pytest.mark.parametrize(("n", "degree"), [(100, 1), (1_500, 0), (1_500, 3)])
def test_two_covariates_with_a_bandwidth_each(kernel, radius, n, degree):
    x, y = naive.curve(n, 2)
    x, bandwidth = x * [1, 100], np.array([0.15, 25])
    fit = lissom.kernel_regression(x, y, bandwidth=bandwidth, kernel=kernel, degree=degree)
    assert_allclose(fit.bandwidth, bandwidth)
    assert_allclose(
        fit.fitted[:20],
        naive.fixed_smoother(x, x[:20], radius * bandwidth, kernel, degree) @ y,
        atol=1e-8,
    )
    if degree:
        slopes = naive.fixed_smoother(x, x[:20], radius * bandwidth, kernel, degree, term=2) @ y
        assert_allclose(fit.derivative(x, column="x1")[:20], slopes, atol=1e-8)


def test_gaussian_on_bursts_of_rows():
    random = np.random.default_rng(0)
    x, y = (
        random.normal(scale=1e-4, size=5_000) + random.integers(0, 2, 5_000),
        random.normal(size=5_000),
    )
    fit = lissom.kernel_regression(x, y, bandwidth=0.15)
    assert_allclose(
        fit.fitted[:20], naive.fixed_smoother(x, x[:20], 0.15, "gaussian", 1) @ y, atol=1e-9
    )


def test_interpolation_stays_within_its_promise():
    x, y = naive.curve(20_000, 2)
    fit = lissom.kernel_regression(x, y, bandwidth=0.08)
    exact = naive.fixed_smoother(x, x[:150], 0.08, "gaussian", 1) @ y
    assert "Interpolated" in str(fit.summary())
    assert np.abs(fit.fitted[:150] - exact).max() < 1e-3 * np.ptp(fit.fitted)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("repeats", [1, 10_000])
def test_far_from_every_row_the_nearest_decides(kernel, repeats):
    fit = lissom.kernel_regression([0, 1, 10], [3.0, 5, 9], bandwidth=0.2, kernel=kernel)
    assert_allclose(fit.predict([-50, 4, 8, 1e6, 1e300] * repeats), [3, 5, 9, 9, 9] * repeats)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units(unit):
    x, y = naive.curve(60, 2)
    plain = lissom.kernel_regression(x, y, bandwidth=0.3)
    assert_allclose(
        lissom.kernel_regression(x * unit, y, bandwidth=0.3 * unit).fitted, plain.fitted
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bandwidth": -1}, "positive"),
        ({"bandwidth": [1, 2]}, "2 values for 1"),
        ({"kernel": "epanechnikow"}, "epanechnikov"),
        ({"degree": 4}, "from 0 to 3"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(lissom.DataError, match=message):
        lissom.kernel_regression(*naive.curve(50), **settings)


def test_derivatives_need_the_degree_and_a_column():
    x, y = naive.curve(50, 2)
    fit = lissom.kernel_regression(x, y, bandwidth=0.3)
    with pytest.raises(lissom.DataError, match="degree of the fit"):
        fit.derivative(x, 2, "x0")
    with pytest.raises(lissom.DataError, match="'x0', 'x1'"):
        fit.derivative(x)


@pytest.mark.parametrize(("n_columns", "bandwidth", "degree"), [(1, 0.005, 3), (2, 0.05, 2)])
def test_errors_keep_their_digits_where_a_few_rows_hold_the_weight(n_columns, bandwidth, degree):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(3_000, n_columns)), random.normal(size=3_000)
    points = x + 3 * bandwidth * random.normal(size=x.shape)
    fit = lissom.kernel_regression(x, y, bandwidth=bandwidth, degree=degree)
    # Few points at a time are fitted straight from the definition.
    few = [fit.interval(part)["se"] for part in np.array_split(points, 60)]
    assert_allclose(fit.interval(points)["se"], np.concatenate(few), rtol=1e-5)


@pytest.mark.parametrize("n_columns", [1, 2])
def test_a_vast_bandwidth_fits_one_plane(n_columns):
    x, y = naive.curve(500, n_columns)
    design = np.c_[np.ones(500), x]
    plane = design @ np.linalg.lstsq(design, y)[0]
    assert_allclose(lissom.kernel_regression(x, y, bandwidth=1e200).fitted, plane, atol=1e-9)
