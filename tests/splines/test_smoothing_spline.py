import json
from pathlib import Path

import matplotlib.pyplot as plt
import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline, make_smoothing_spline

import lissom
from lissom import smoothing_spline

TESTS = Path(__file__).parents[1]
R = json.loads((TESTS / "reference" / "splines.json").read_text())
MCYCLE = pd.read_csv(TESTS / "data" / "mcycle.csv")
METHODS = ["REML", "GCV", "LOO"]


def tied_rows(seed=0, n=90):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 4, n).round(1)
    y = np.sin(2 * x) + 0.3 * np.sin(11 * x) + random.normal(scale=0.3, size=n)
    return x, y, random.uniform(0.3, 3, n)


def dense_penalty(knots):
    """K with ∫ f''² = f' K f (Green and Silverman 1994, section 2.1)."""
    h = np.diff(knots)
    differences = np.diff(np.diff(np.eye(len(knots)), axis=0) / h[:, None], axis=0)
    gram = np.diag(h[1:] + h[:-1]) / 3 + (np.diag(h[1:-1], 1) + np.diag(h[1:-1], -1)) / 6
    return differences.T @ np.linalg.solve(gram, differences)


def dense_smoother(x, weights, lam):
    knots, index = np.unique(x, return_inverse=True)
    design = np.eye(len(knots))[index]
    precision = design.T * weights @ design + lam * dense_penalty(knots)
    return design @ np.linalg.solve(precision, design.T * weights)


def dense_score(x, y, weights, lam, method):
    smoother, n = dense_smoother(x, weights, lam), len(x)
    residuals = y - smoother @ y
    if method == "GCV":
        return n * weights @ residuals**2 / (n - np.trace(smoother)) ** 2
    if method == "LOO":
        return np.mean(weights * (residuals / (1 - np.diag(smoother))) ** 2)
    shrinkage = np.sort(1 - np.linalg.eigvals(smoother).real)[2:]
    return ((n - 2) * np.log(weights * y @ residuals) - np.log(shrinkage).sum()) / 2


@pytest.mark.parametrize(("name", "settings"), [("df", {"df": 12}), ("GCV", {"method": "GCV"})])
def test_agrees_with_smooth_spline(name, settings):
    fit = smoothing_spline(MCYCLE, "accel", **settings)
    assert fit.edf == pytest.approx(R[name]["edf"], abs=0.01)
    assert_allclose(fit.predict(R["times"]), R[name]["fit"], atol=0.05)
    assert_allclose(fit.derivative(R["times"]), R[name]["slope"], atol=0.01)


def test_reml_and_errors_agree_with_mgcv():
    fit = smoothing_spline(MCYCLE, "accel")
    assert fit.edf == pytest.approx(R["REML"]["edf"], abs=1e-4)
    assert_allclose(fit.fitted, R["REML"]["fitted"], atol=1e-4)
    assert_allclose(fit.interval(MCYCLE)["se"], R["REML"]["se"], rtol=1e-5)


def test_values_and_derivatives_agree_with_scipy():
    x = np.linspace(0, 4, 700) + 0.002 * np.sin(np.arange(700))
    y, weights = np.random.default_rng(0).uniform(1, 2, (2, 700))
    fit = smoothing_spline(x, y, lam=1e-3, weights=weights)
    theirs, grid = make_smoothing_spline(x, y, weights, lam=1e-3), np.linspace(0.01, 3.99, 333)
    for order in range(4):
        assert_allclose(fit.derivative(grid, order), theirs(grid, order), atol=10.0 ** (order - 8))
    assert_array_equal(fit.gradient(grid)[:, 0], fit.derivative(grid))


def test_is_straight_outside_the_data_also_as_a_ppoly():
    x, y, _ = tied_rows()
    fit = smoothing_spline(x, y)
    for end, far in ((x.min(), -100.0), (x.max(), 100.0)):
        line = fit.predict([end]) + (far - end) * fit.derivative([end])
        assert_allclose([fit.predict([far])[0], fit.to_ppoly()(far)], line[0])


def precise_fit(x, y, lam):
    """Reinsch's banded equations, and the band of their inverse (Hutchinson and de Hoog 1985)."""
    x, y, lam = [mpmath.mpf(v) for v in x], [mpmath.mpf(v) for v in y], mpmath.mpf(lam)
    h, m = np.diff(x), len(x) - 2
    q = [{j: 1 / h[j], j + 1: -1 / h[j] - 1 / h[j + 1], j + 2: 1 / h[j + 1]} for j in range(m)]
    band = {}
    for i in range(m):
        for j in range(i, min(i + 3, m)):
            gram = [(h[i] + h[i + 1]) / 3, h[i + 1] / 6, 0][j - i]
            band[i, j] = gram + lam * sum(v * q[j].get(k, 0) for k, v in q[i].items())
    right = [sum(v * y[k] for k, v in column.items()) for column in q]
    for i in range(m):
        for j in range(i + 1, min(i + 3, m)):
            right[j] -= band[i, j] / band[i, i] * right[i]
            for k in range(j, min(i + 3, m)):
                band[j, k] -= band[i, j] / band[i, i] * band[i, k]
    inverse = {}
    for i in reversed(range(m)):
        later = range(i + 1, min(i + 3, m))
        right[i] = (right[i] - sum(band[i, k] * right[k] for k in later)) / band[i, i]
        for j in [*later, i]:
            rest = sum(band[i, k] * inverse[k, j] for k in later)
            inverse[i, j] = inverse[j, i] = ((i == j) - rest) / band[i, i]
    fitted, leverages = [], []
    for k in range(len(x)):
        near = range(max(k - 2, 0), min(k + 1, m))
        fitted.append(y[k] - lam * sum(q[j][k] * right[j] for j in near))
        leverages.append(
            1 - lam * sum(q[i][k] * q[j][k] * inverse[i, j] for i in near for j in near)
        )
    return np.array([fitted, leverages], dtype=float)


@pytest.mark.parametrize("lam", [1e-30, 1e-14, 1e-6, 1e-2, 1e3, 1e16])
def test_holds_ten_digits_when_gaps_span_twelve_orders(lam):
    random = np.random.default_rng(3)
    gaps = 10 ** random.uniform(-12, 0, 300)
    gaps[[1, 2, -1]] = 1e-12  # the filters start here
    x = np.cumsum(gaps)
    y = np.sin(x) + random.normal(scale=0.3, size=300)
    with mpmath.workdps(100):
        fitted, leverages = precise_fit(x, y, lam)
    fit = smoothing_spline(x, y, lam=lam)
    assert_allclose(fit.fitted, fitted, rtol=0, atol=1e-10)
    assert_allclose(fit.leverages, leverages, rtol=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("skewed", [False, True])
def test_a_million_points(method, skewed):
    random = np.random.default_rng(0)
    x = random.lognormal(sigma=2, size=10**6) if skewed else random.uniform(0, 50, 10**6)
    truth = np.sin(np.log1p(x)) if skewed else np.sin(x / 8)
    fit = smoothing_spline(x, truth + random.normal(scale=0.3, size=10**6), method=method)
    assert 10 < fit.edf < (600 if skewed else 60)
    assert np.sqrt(np.mean((fit.predict(x[:50_000]) - truth[:50_000]) ** 2)) < 0.008
    if method == "REML":
        assert (fit.interval(x[:100])["se"] < 0.1).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(4))
def test_search_is_no_worse_than_a_dense_grid(method, seed):
    x, y, weights = tied_rows(seed)
    fit = smoothing_spline(x, y, weights=weights, method=method)
    lams = np.append(np.geomspace(1e-7, 1e3, 60), fit.lam * np.array([0.999, 1.001]))
    best = min(dense_score(x, y, weights, lam, method) for lam in lams)
    assert dense_score(x, y, weights, fit.lam, method) <= best + 1e-10


@pytest.mark.parametrize("method", METHODS)
def test_criterion_table_and_plot(method):
    x, y, weights = tied_rows()
    fit = smoothing_spline(x, 5 * y, weights=weights, df=6)
    table = fit.criterion(method).query("3 < df < 30")
    scores = np.array([dense_score(x, 5 * y, weights, lam, method) for lam in table.lam])
    assert_allclose(table.score, scores - (scores.min() if method == "REML" else 0), atol=1e-6)
    figure = fit.plot_criterion(method)
    assert method in figure.axes[0].get_ylabel()
    plt.close(figure)


def test_smoother_matrix_leverages_and_eigenvalues():
    x, y, weights = tied_rows()
    fit, dense = smoothing_spline(x, y, weights=weights, lam=0.02), dense_smoother(x, weights, 0.02)
    assert_allclose(fit.smoother_matrix(), dense, atol=1e-10)
    assert_allclose(fit.leverages, np.diag(dense))
    expected = np.sort(np.linalg.eigvals(dense).real)[::-1][: len(fit.knots)]
    assert_allclose(fit.eigenvalues(), expected, atol=1e-10)
    new = [-3, -1, 0.55, 0.55, x[0], 9]
    assert_allclose(fit.smoother_matrix(new) @ y, fit.predict(new))


def test_smoother_matrix_keeps_the_inputs_rows():
    x, y, weights = tied_rows()
    y[3], weights[5] = np.nan, 0
    with pytest.warns(lissom.FitWarning):
        fit = smoothing_spline(x, y, weights=weights)
    assert_allclose(fit.smoother_matrix() @ np.nan_to_num(y), fit.fitted)
    assert np.nansum(fit.leverages) == pytest.approx(fit.edf)


def test_errors_between_and_beyond_knots_are_those_of_the_posterior():
    x, y, weights = tied_rows()
    new = np.array([-1.0, 0.73, 2.051, 5.5])
    fit = smoothing_spline(x, y, weights=weights, lam=0.02)
    smoother = dense_smoother(np.append(x, new), np.append(weights, [1e-9] * 4), 0.02)
    assert_allclose(fit.interval(new)["se"] ** 2, fit.scale * np.diag(smoother)[-4:] / 1e-9, 1e-5)


def test_simultaneous_band_covers_draws_from_the_posterior():
    x = np.linspace(0, 1, 300)
    random = np.random.default_rng(0)
    fit = smoothing_spline(x, random.normal(size=300), df=12)
    band = fit.interval(x, kind="simultaneous")
    errors = random.multivariate_normal(np.zeros(300), fit.scale * fit.smoother_matrix(), 4000)
    assert 0.945 < (np.abs(errors) < (band.upper - band.fit).to_numpy()).all(axis=1).mean() < 0.97


@pytest.mark.parametrize("df", [2, 2.0001, 3.5, 20, 36.999])
def test_df_is_the_trace(df):
    x, y, weights = tied_rows()
    fit = smoothing_spline(x, y, weights=weights, df=df)
    assert fit.edf == pytest.approx(df, abs=1e-6)
    assert_allclose(smoothing_spline(x, y, weights=weights, lam=fit.lam).fitted, fit.fitted)


@pytest.mark.parametrize("lam", [0, 1e-3, 10])
def test_ties_and_near_ties_are_group_means(lam):
    x, y, weights = tied_rows()
    knots, index = np.unique(x, return_inverse=True)
    summed = np.bincount(index, weights)
    pooled = smoothing_spline(
        knots, np.bincount(index, weights * y) / summed, weights=summed, lam=lam
    )
    fit = smoothing_spline(x + 1e-13 * (np.arange(len(x)) % 3), y, weights=weights, lam=lam)
    assert_allclose(fit.fitted, pooled.predict(x), atol=1e-9)


def test_the_ends_of_lam_are_interpolation_and_the_line():
    x, grid = np.arange(30.0) ** 1.3, np.linspace(0, 79, 200)
    y = np.random.default_rng(0).normal(size=30)
    for settings in ({"lam": 0}, {"lam": 1e-14}, {"df": 30}):
        fit = smoothing_spline(x, y, **settings)
        assert_allclose(fit.predict(grid), CubicSpline(x, y, bc_type="natural")(grid), atol=1e-9)
        with pytest.raises(lissom.DataError, match="interpolates"):
            fit.interval(grid)
        plt.close(fit.plot())
    for lam in (1e16, np.inf):
        line = np.polyval(np.polyfit(x, y, 1), grid)
        assert_allclose(smoothing_spline(x, y, lam=lam).predict(grid), line, atol=1e-9)


def test_a_distant_point_hides_nothing_or_the_fit_says_so():
    x = np.append(np.linspace(0, 2, 120), 50_000)
    truth = np.sin(5 * x)
    y = truth + np.random.default_rng(0).normal(scale=0.1, size=121)
    for method in ("REML", "GCV"):
        assert np.abs(smoothing_spline(x, y, method=method).fitted - truth)[:120].mean() < 0.04
    with pytest.warns(lissom.FitWarning, match="far from all others"):
        smoothing_spline(x, y, method="LOO")


@pytest.mark.parametrize("method", METHODS)
def test_an_exact_line_gets_two_df(method):
    x = np.random.default_rng(0).uniform(size=500)
    assert smoothing_spline(x, 3 * x + 1, method=method).edf == pytest.approx(2, abs=1e-3)


def test_scaling_the_weights_changes_nothing():
    x, y, weights = tied_rows()
    one, seven = (smoothing_spline(x, y, weights=k * weights).interval(x) for k in (1, 7))
    assert_allclose(one, seven, atol=1e-8)


@pytest.mark.parametrize("settings", [{}, {"df": 7}])
def test_several_responses_equal_single_fits(settings, tmp_path):
    x, y, weights = tied_rows()
    table = pl.DataFrame({"t": x, "a": y, "b": x**2 + y[::-1], "w": weights})
    singles = [smoothing_spline(x, table[name], weights=weights, **settings) for name in "ab"]
    fit = smoothing_spline(table, ["a", "b"], weights="w", **settings)
    fit.save(tmp_path / "fit.lissom")
    from_matrix = smoothing_spline(x, table["a", "b"].to_numpy(), weights=weights, **settings)
    for each in (fit, from_matrix, lissom.load(tmp_path / "fit.lissom")):
        assert_allclose(each.predict(x), np.column_stack([single.fitted for single in singles]))
        assert_allclose(each.edf, [single.edf for single in singles])
    assert_allclose(fit["b"].residuals, fit.residuals[:, 1])
    assert_allclose(fit.interval(table).filter(response="b")["se"], singles[1].interval(x)["se"])
    assert list(fit.summary().responses["response"]) == ["a", "b"]
    plt.close(fit.plot())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"df": 1.5}, "from 2"),
        ({"df": 31}, "to 30"),
        ({"df": 4, "lam": 1}, "one of them"),
        ({"lam": -1}, "negative"),
        ({"lam": np.nan}, "number"),
        ({"method": "gvc"}, "GCV"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(lissom.DataError, match=message):
        smoothing_spline(np.arange(30), np.arange(30) ** 2, **settings)


def test_large_matrices_are_refused():
    fit = smoothing_spline(np.arange(20_000), np.arange(20_000) % 7, df=5)
    for ask in (fit.smoother_matrix, fit.eigenvalues):
        with pytest.raises(lissom.DataError, match="limit"):
            ask()
    assert fit.smoother_matrix([5.5]).sum() == pytest.approx(1)
