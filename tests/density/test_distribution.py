"""A density's distribution, its bounds, and the rules that hold for every method."""

import dataclasses
import datetime
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import cumulative_trapezoid, trapezoid
from scipy.stats import kstest

import lissom
from lissom.neighbors.kernels import KERNELS
from tests.density.naive import data, log_density

FAITHFUL = data("faithful")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("bounds", "bandwidth"), [(None, 0.05), ((0, None), 0.1), ((None, 1), 0.1), ((0, 1), 0.7)]
)
def test_pdf_cdf_quantile_and_sample_are_one_distribution(kernel, bounds, bandwidth):
    random = np.random.default_rng(0)
    x, weights = random.beta(0.7, 1.5, 60), random.uniform(size=60)
    fit = lissom.kde(x, bandwidth=bandwidth, kernel=kernel, bounds=bounds, weights=weights)
    grid = fit.grid(8001)
    area = cumulative_trapezoid(grid["density"], grid["x"], initial=0)
    assert_allclose(area[-1], 1, atol=2e-4)
    assert_allclose(fit.cdf(grid["x"]), area, atol=3e-4)
    assert_allclose(np.exp(fit.logpdf(grid["x"][1:-1])), grid["density"][1:-1], atol=1e-8)
    p = np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 0.9999])
    assert_allclose(fit.cdf(fit.quantile(p)), p, atol=1e-9)
    assert kstest(fit.sample(4000, seed=1), fit.cdf).pvalue > 1e-3


def test_quantiles_at_the_ends_across_gaps_and_missing():
    fit = lissom.kde([0, 1, 1e9], bandwidth=0.1)
    assert_allclose(
        fit.quantile([0, 1 / 6, 0.5, 5 / 6, 1, np.nan]),
        [-np.inf, 0, 1, 1e9, np.inf, np.nan],
        atol=1e-6,
    )
    assert lissom.kde([0.2, 0.4], bounds=(0, 1)).quantile([0, 1]).tolist() == [0, 1]
    with pytest.raises(lissom.DataError, match="from 0 to 1"):
        fit.quantile(50)


def test_bounds_leave_no_mass_outside_and_no_dip():
    fit = lissom.kde(np.random.default_rng(1).uniform(size=100_000), bounds=(0, 1))
    assert_allclose(fit.pdf([0, 0.5, 1]), 1, atol=0.06)
    assert fit.pdf([-1e-9, 1 + 1e-9]).tolist() == [0, 0]
    assert fit.logpdf([-1e-9]) == -np.inf
    assert fit.cdf([-5, 0, 1, 5]).tolist() == [0, 0, 1, 1]
    draws = fit.sample(9000, seed=0)
    assert draws.min() >= 0 and draws.max() <= 1


def test_bounded_log_density_is_right_far_from_the_rows():
    x, points = np.array([0.0, 0.1, 50.0]), np.array([0.0, 5.0, 20.0, 300.0])
    fit = lissom.kde(x, bandwidth=0.1, bounds=(0, None))
    assert_allclose(fit.logpdf(points), log_density(np.append(x, -x), points, 0.1) + np.log(2))


@pytest.mark.parametrize("bandwidth", ["sj", [0.3, 0.1]])
@pytest.mark.parametrize("bounds", [None, {"a": (0, None), "b": (0, 1)}])
def test_joint_marginal_and_cdf_agree_in_a_plane(bandwidth, bounds):
    random = np.random.default_rng(2)
    b = random.uniform(size=80)
    fit = lissom.kde(
        {"a": b * random.gamma(4, size=80), "b": b}, bandwidth=bandwidth, bounds=bounds
    )
    grid = fit.grid(151)
    a, b, heights = (grid[name].to_numpy().reshape(151, 151) for name in grid)
    along_b = trapezoid(heights, a[:, 0], axis=0)
    assert_allclose(trapezoid(along_b, b[0]), 1, atol=1e-4)
    assert_allclose(fit.marginal("b").pdf(b[0]), along_b, atol=1e-4)
    corner = trapezoid(trapezoid(heights[:61, :91], b[0, :91]), a[:61, 0])
    assert_allclose(fit.cdf([a[60, 0], b[0, 90]]), corner, atol=5e-4)
    draws = fit.sample(20_000, seed=0)
    assert_allclose(((draws.a <= a[60, 0]) & (draws.b <= b[0, 90])).mean(), corner, atol=0.015)


def test_weights_repeat_and_remove_rows():
    x, weights = FAITHFUL.to_numpy(), np.arange(272) % 3
    repeated = lissom.kde(x.repeat(weights, axis=0), bandwidth=[0.2, 3])
    assert_allclose(lissom.kde(x, bandwidth=[0.2, 3], weights=weights).pdf(x), repeated.pdf(x))
    by_name = lissom.kde(FAITHFUL.assign(w=7.0 * (weights > 0)), weights="w")
    assert_allclose(by_name.bandwidth, lissom.kde(x[weights > 0]).bandwidth)


@pytest.mark.parametrize("columns", [["waiting"], ["eruptions", "waiting"]])
def test_one_row_a_batch_and_a_reloaded_fit_agree(columns, tmp_path):
    rows = FAITHFUL[columns]
    fit = lissom.kde(rows, bounds=(0, None))
    assert_allclose([fit.pdf(rows[i : i + 1])[0] for i in range(5)], fit.pdf(rows)[:5])
    fit.save(tmp_path / "fit.lissom")
    for twin in (lissom.load(tmp_path / "fit.lissom"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(twin.logpdf(rows), fit.logpdf(rows))
        assert twin.grid(70).equals(fit.grid(70))
        assert str(twin.summary()) == str(fit.summary())


def test_missing_values():
    with pytest.warns(lissom.FitWarning, match="1 of 4") as caught:
        fit = lissom.kde([1, np.nan, 2, 4])
    assert (len(caught), fit.n_obs, fit.n_dropped) == (1, 3, 1)
    for function in (fit.pdf, fit.logpdf, fit.cdf):
        assert np.isnan(function([1, None])).tolist() == [False, True]
        assert function([]).shape == (0,)


def test_a_fit_is_frozen_and_owns_its_data():
    x = FAITHFUL.to_numpy(copy=True)
    fit = lissom.kde(x)
    x[:], fit.bandwidth[:] = 0, 0
    assert_allclose(fit.pdf(FAITHFUL), lissom.kde(FAITHFUL).pdf(FAITHFUL))
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.rule = "cv"


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_any_frame_library(make):
    table = make(FAITHFUL.to_dict("list"))
    fit = lissom.kde(table)
    assert type(fit.grid(5)) is type(fit.sample(3)) is type(table)
    assert_allclose(fit.pdf(FAITHFUL[["waiting", "eruptions"]]), fit.pdf(table))
    assert_allclose(lissom.kde(table["waiting"]).bandwidth, lissom.kde(FAITHFUL.waiting).bandwidth)


def test_dates():
    days, start = FAITHFUL["waiting"].to_numpy(), np.datetime64("2020-01-01")
    dates = start + days.astype("timedelta64[D]")
    fit = lissom.kde(dates, bandwidth=datetime.timedelta(days=9), bounds=(start + 40, None))
    plain = lissom.kde(days, bandwidth=9, bounds=(40, None))
    assert_allclose(fit.pdf(dates), plain.pdf(days))
    assert_allclose((fit.quantile(0.3) - start) / np.timedelta64(1, "D"), plain.quantile(0.3))
    assert fit.grid()["x"].dtype.kind == fit.sample(2).dtype.kind == "M"
    plt.close(fit.plot())
    with pytest.raises(lissom.DataError, match="dates"):
        fit.pdf([1.0])


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([], {}, "no rows"),
        ([np.nan] * 3, {}, "missing"),
        ([1, 2, np.inf], {}, "infinite"),
        (["a", "b"], {}, "numeric"),
        ([1, 2], {"weights": [1]}, "rows"),
        ([1, 2], {"weights": [1, -1]}, "negative"),
        ([1, 2], {"weights": [0, 0]}, "zero"),
        ([1, 2], {"kernel": "gausian"}, "Did you mean"),
        ([1, 2], {"bounds": (1.5, None)}, "outside its bounds"),
        ([1, 2], {"bounds": (3, 0)}, "lower below"),
        ([1, 2], {"bounds": 0}, "lower, upper"),
        ([1, 2], {"bounds": {"y": (0, 3)}}, "no column"),
        ([1, 2], {"bounds": (0, 3), "bandwidth": 1e9}, "reflections"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(lissom.DataError, match=message):
        lissom.kde(x, **options)


def test_what_several_columns_cannot_give_is_refused():
    fit = lissom.kde(data("iris").iloc[:, :3])
    for call, message in [
        (lambda: fit.quantile(0.5), "marginal"),
        (lambda: fit.cdf([5, 3, 4]), "bandwidth for each"),
        (lambda: fit.grid(1000), "smaller n"),
        (lambda: fit.marginal("Sepal"), "no column"),
    ]:
        with pytest.raises(lissom.DataError, match=message):
            call()


@pytest.mark.parametrize("d", [1, 2, 4])
def test_shows_itself(d):
    fit = lissom.kde(data("iris").iloc[:, :d])
    assert "150" in repr(fit) and len(repr(fit)) < 300 and "<table" in fit._repr_html_()
    figure = fit.plot()
    assert figure.axes[0].lines and figure.axes[0].collections
    plt.close(figure)
