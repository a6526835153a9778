import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lissom
from lissom.local.loess import loess_smoother
from tests.local import naive

TESTS = Path(__file__).parents[1]
CASES = json.loads((TESTS / "reference" / "local.json").read_text())


def trimmed(x):
    trim = int(np.ceil(0.1 * len(x)))
    return x / np.sort(x, axis=0)[trim:-trim].std(axis=0, ddof=1)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['file']}-{case['span']}")
def test_agrees_with_r(case):
    data = pd.read_csv(TESTS / "data" / f"{case['file']}.csv")[[*case["x"], case["y"]]].dropna()
    weights = 1.0 + np.arange(1, len(data) + 1) % 4 if case["weighted"] else None
    settings = {name: case[name] for name in ("span", "degree", "robust")}
    fit = lissom.loess(data, case["y"], weights=weights, **settings)
    table = fit.interval(case["new"])
    # R rounds bisquare weights near 0 and 1.
    assert_allclose(table["fit"], case["fit"], rtol=1e-5 if case["robust"] else 1e-8)
    if case["se"]:
        # Robust and weighted errors are defined differently from R's: see docs/loess.md.
        rtol = 0.05 if case["robust"] else 0.03 if case["weighted"] else 1e-7
        assert_allclose(table["se"], case["se"], rtol=rtol)
    assert fit.edf == pytest.approx(case["edf"], rel=1e-8)


def spreads(random, n):
    return {
        "uniform": random.uniform(size=n),
        "lognormal": random.lognormal(sigma=3, size=n),
        "cauchy": random.standard_cauchy(n),
        "timestamps": 1.7e9 + random.uniform(0, 1e4, n),
        "tied": random.normal(size=n).round(2),
        "bursts": random.normal(scale=1e-4, size=n) + random.integers(0, 3, n),
        "outlier": np.append(random.uniform(0, 2, n - 1), 5e4),
    }


@pytest.mark.parametrize("spread", spreads(np.random.default_rng(0), 2))
@pytest.mark.parametrize(("span", "degree"), [(0.004, 1), (0.1, 2), (0.5, 2), (0.9, 0)])
def test_running_moments_equal_the_definition(spread, span, degree):
    random = np.random.default_rng(1)
    x = np.sort(spreads(random, 6_000)[spread])
    y, weights = random.normal(size=len(x)), random.uniform(0.2, 3, len(x))
    if spread == "tied":
        span = max(span, 0.05)
    rows = np.r_[0:3, 3 : len(x) : 300, -3:0]
    fit = lissom.loess(x, y, span=span, degree=degree, weights=weights)
    smoother = naive.nearest_smoother(x, x[rows], int(span * len(x)), "tricube", degree, weights)
    assert_allclose(fit.fitted[rows], smoother @ y, atol=2e-8)
    assert_allclose(fit.leverages[rows], smoother[np.arange(len(rows)), rows], rtol=1e-6)
    se = fit.interval(x)["se"].to_numpy()[rows]
    assert_allclose(se**2 / fit.scale, smoother**2 @ (1 / weights), rtol=1e-4)


@pytest.mark.parametrize(
    ("n_columns", "span", "degree"),
    [(1, 0.3, 2), (2, 0.4, 2), (2, 0.08, 1), (3, 0.5, 1), (4, 1, 2)],
)
def test_errors_equal_those_of_the_smoother_matrix(n_columns, span, degree):
    x, y = naive.curve(400, n_columns)
    weights = np.random.default_rng(2).uniform(0.5, 2, len(y))
    fit = lissom.loess(x, y, span=span, degree=degree, weights=weights)
    smoother = naive.nearest_smoother(
        trimmed(x), trimmed(x), int(span * 400), "tricube", degree, weights
    )
    assert_allclose(fit.fitted, smoother @ y, atol=1e-9)
    assert fit.edf == pytest.approx(np.trace(smoother), rel=1e-9)
    assert_allclose(
        fit.interval(x)["se"], naive.standard_errors(smoother, smoother, y, weights), rtol=1e-7
    )


def test_tied_rows_in_two_covariates():
    x, y = naive.curve(3_000, 2)
    x = (x * 24).round()
    smoother = naive.nearest_smoother(trimmed(x), trimmed(x)[:30], 900, "tricube", 2)
    assert_allclose(lissom.loess(x, y, span=0.3).fitted[:30], smoother @ y, atol=1e-9)


@pytest.mark.parametrize("spread", ["uniform", "skewed", "noise"])
def test_interpolation_stays_within_its_promise(spread):
    x, y = naive.curve(22_000, 2, noise=30 if spread == "noise" else 0.3)
    x = -np.log(x) if spread == "skewed" else x
    fit = lissom.loess(x, y, span=0.5)
    assert "Interpolated" in str(fit.summary())
    rows = np.r_[:1_500, x.argmin(axis=0), x.argmax(axis=0)]
    exact = loess_smoother(x, 0.5, 2, exact=True).fit(y)
    mean, variance = exact.predict_with_variance(x[rows])
    assert_allclose(
        mean[:5],
        naive.nearest_smoother(trimmed(x), trimmed(x)[:5], 11_000, "tricube", 2) @ y,
        atol=1e-9,
    )
    assert np.abs(fit.fitted[rows] - mean).max() < 1e-3 * np.ptp(fit.fitted)
    assert_allclose(fit.interval(x[rows])["se"], np.sqrt(fit.scale * variance), rtol=0.02)
    assert_allclose([fit.predict([row])[0] for row in x[:5]], fit.fitted[:5], atol=1e-9)
    outside = 1.2 * x.max(axis=0, keepdims=True)
    assert_allclose(fit.predict(outside), exact.predict(outside))


def test_few_distinct_values_give_their_means_in_any_row_order():
    random = np.random.default_rng(0)
    x, y = np.repeat([1.0, 2, 3, 4], 30), random.normal(size=120)
    means, order = y.reshape(4, 30).mean(axis=1), random.permutation(120)
    fit = lissom.loess(x[order], y[order], span=0.2)
    assert_allclose(fit.fitted, np.repeat(means, 30)[order])
    assert_allclose(fit.predict([1.5, 3.9, 7]), [means[:2].mean(), means[3], means[3]])
    assert np.isfinite(fit.interval([1.5, 7]).to_numpy()).all()


@pytest.mark.parametrize("slope", [0, 2])
@pytest.mark.parametrize("spike", [0, 100])
@pytest.mark.parametrize("span", [0.1, 0.3, 0.75])
def test_robust_fit_of_an_exact_line_is_the_line(slope, spike, span):
    x = np.arange(100.0)
    fit = lissom.loess(x, slope * x + spike * (x == 40), span=span, degree=1, robust=3)
    assert_allclose(fit.fitted, slope * x, atol=1e-7)
    assert np.isfinite(fit.interval(x).to_numpy()).all()


def test_robust_fit_looks_past_a_window_of_outliers():
    x, y = np.arange(200.0), np.random.default_rng(0).normal(scale=0.01, size=200)
    y[90:110] += 50 * (-1) ** np.arange(20)
    assert np.abs(lissom.loess(x, y, span=0.05, degree=0, robust=2).fitted).max() < 0.05


def test_a_far_outlier_in_x_does_not_hide_the_curve():
    x, y = naive.curve(120, noise=0.1)
    fit = lissom.loess(np.append(2 * x, 5e4), np.append(y, 0))
    assert np.abs(fit.fitted[:-1] - np.sin(6 * x)).mean() < 0.05


def test_covariates_on_a_line_fit_as_one():
    x, y = naive.curve(200)
    assert_allclose(
        lissom.loess(np.c_[x, 3 * x], y, span=0.4).fitted,
        lissom.loess(x, y, span=0.4).fitted,
        atol=1e-7,
    )


def test_standard_errors_need_no_square_matrix():
    x, y = naive.curve(100_000)
    lissom.loess(x[:3000], y[:3000], span=0.1).interval(
        x[:3000]
    )  # imports are not the fit's memory
    tracemalloc.start()
    table = lissom.loess(x, y, span=0.1).interval(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert 0.002 < table["se"].median() < 0.01


def test_weights_times_a_constant_change_nothing():
    x, y = naive.curve(500)
    one, seven = (lissom.loess(x, y, weights=factor * (1 + x)) for factor in (1, 7))
    assert_allclose(seven.interval(x), one.interval(x), atol=1e-9)


def test_threads_change_nothing(monkeypatch):
    x, y = naive.curve(80_000)
    fits = []
    for threads in "13":
        monkeypatch.setenv("LISSOM_NUM_THREADS", threads)
        fits.append(lissom.loess(x, y, span=0.2).fitted)
    assert_array_equal(*fits)


def test_one_smoother_serves_changing_responses_and_weights():
    x, y = naive.curve(300)
    smoother = loess_smoother(x[:, None], 0.4, 1)
    for response, weights in ((y, np.ones(300)), (5 + y**2, 1 + x)):
        surface = smoother.fit(response, weights)
        matrix = naive.nearest_smoother(x, x, 120, "tricube", 1, weights)
        assert_allclose(surface.fitted(), matrix @ response, atol=1e-9)
        assert_allclose(surface.leverages(), np.diag(matrix), atol=1e-9)
        assert_allclose(surface.variances(), matrix**2 @ (1 / weights), atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"span": 0}, "positive"),
        ({"span": np.nan}, "positive"),
        ({"span": "wide"}, "positive"),
        ({"span": []}, "empty"),
        ({"span": 0.001}, "none of the 50 rows"),
        ({"degree": 3}, "from 0 to 2"),
        ({"robust": True}, "number of reweightings"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(lissom.DataError, match=message):
        lissom.loess(*naive.curve(50), **settings)


def test_five_covariates_are_refused():
    with pytest.raises(lissom.DataError, match="at most 4"):
        lissom.loess(*naive.curve(50, 5))


@pytest.mark.parametrize("n_columns", [1, 2])
def test_answers_at_the_training_rows_do_not_depend_on_what_was_asked_before(n_columns):
    x, y = naive.curve(600, n_columns)
    fit, fresh = (lissom.loess(x, y, span=0.4) for _ in range(2))
    table = fit.interval(x[::-1])
    fit.predict(x)[:] = 0
    assert_allclose(table["se"][:-21:-1], fresh.interval(x[:20])["se"], rtol=1e-8)
    assert_allclose(fit.predict(x)[:20], fresh.predict(x[:20]), atol=1e-9)
    assert_allclose(fit.fitted[:20], fresh.predict(x[:20]), atol=1e-9)


def test_interpolation_keeps_its_promise_where_the_box_is_empty(monkeypatch):
    monkeypatch.setattr("lissom.local.cells._AFFORDABLE_PAIRS", 5e7)
    random = np.random.default_rng(13_500)
    along, across, noise = random.normal(size=(3, 13_500))
    x, y = np.c_[along, along + 0.2 * across], np.sin(3 * along) + noise
    fit = lissom.loess(x, y, span=0.6)
    assert "Interpolated" in str(fit.summary())
    points = np.r_[
        x[np.argsort(-np.abs(across))[:300]], random.uniform(x.min(0), x.max(0), (300, 2))
    ]
    exact = loess_smoother(x, 0.6, 2, exact=True).fit(y).predict(points)
    assert np.abs(fit.predict(points) - exact).max() < 1e-3 * np.ptp(fit.fitted)


@pytest.mark.parametrize(("n", "n_columns"), [(150, 1), (150, 2), (2_000, 1)])
def test_a_refit_equals_a_fresh_fit(n, n_columns):
    x, y = naive.curve(n, n_columns)
    x, weights = naive.matrix(x).round(3), np.linspace(0.5, 2, n)
    first = loess_smoother(x, 0.4, 1).fit(y, weights)
    first.fitted()
    again, scaled = first.refit(7 + y**2), trimmed(x)
    matrix = naive.nearest_smoother(scaled, scaled[:20], int(0.4 * n), "tricube", 1, weights)
    assert_allclose(again.fitted()[:20], matrix @ (7 + y**2), atol=1e-9)
    assert_allclose(again.variances()[:20], matrix**2 @ (1 / weights), atol=1e-9)
    assert_allclose(again.predict(x), again.fitted())


@pytest.mark.parametrize("n_responses", [2, 3])
@pytest.mark.parametrize("stride", [1, 170])
def test_running_moments_of_several_responses_at_dense_and_sparse_points(n_responses, stride):
    random = np.random.default_rng(0)
    x, y = random.gamma(2, size=(20_000, 1)), random.normal(size=(n_responses, 20_000))
    points = x[::stride] + 1e-3
    mean, variance = loess_smoother(x, 0.2, 2).fit(y).predict_with_variance(points)
    matrix = naive.nearest_smoother(x, points[:15], 4_000, "tricube", 2)
    assert_allclose(mean[:15], matrix @ y.T, atol=1e-9)
    assert_allclose(variance[:15], np.square(matrix).sum(axis=1), rtol=1e-6)
