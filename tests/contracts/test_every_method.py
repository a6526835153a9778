"""What holds for every regression method."""

import dataclasses
import pickle
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lissom
from tests.contracts.method import registered

METHODS = registered()
GRID = np.linspace(0.05, 0.95, 19)


def each(methods):
    return pytest.mark.parametrize("method", methods, ids=lambda method: method.name)


def curve(n=150):
    random = np.random.default_rng(7)
    x = random.uniform(size=n)
    return x, np.sin(6 * x) + random.normal(scale=0.3, size=n)


def at(fit, x=GRID):
    return fit.predict({"x": x})


@each(METHODS)
def test_recovers_a_curve(method):
    assert np.abs(at(method.fit(*curve(600))) - np.sin(6 * GRID)).mean() < 0.08


@each(METHODS)
@pytest.mark.parametrize(("shift", "factor"), [(0, 1e-6), (5e9, 1e9), (1.7e9, 86400)])
def test_units_change_nothing(method, shift, factor):
    x, y = curve()
    plain = method.fit(x, y)
    new_x, new_y = method.fit(shift + factor * x, y), method.fit(x, shift + factor * y)
    assert_allclose(at(new_x, shift + factor * GRID), at(plain), atol=1e-4)
    assert_allclose((at(new_y) - shift) / factor, at(plain), atol=1e-4)
    assert_allclose([new_x.edf, new_y.edf], plain.edf, rtol=1e-3)


@each(METHODS)
def test_row_order_changes_nothing(method):
    x, y = curve()
    x = x.round(2)
    order = np.random.default_rng(1).permutation(len(x))
    assert_allclose(at(method.fit(x[order], y[order])), at(method.fit(x, y)), atol=1e-6)


@each([method for method in METHODS if method.fixed and not method.counts_neighbours])
def test_weight_two_is_a_repeated_row(method):
    x, y = curve()
    weights = np.where(np.arange(len(x)) < 40, 2.0, 1.0)
    repeated = method.fixed(np.append(x, x[:40]), np.append(y, y[:40]))
    assert_allclose(at(method.fixed(x, y, weights=weights)), at(repeated), atol=1e-7)


@each([method for method in METHODS if method.fixed])
def test_weight_zero_is_an_absent_row(method):
    x, y = curve()
    weights = (np.arange(len(x)) >= 40).astype(float)
    absent = method.fixed(x[40:], y[40:])
    assert_allclose(at(method.fixed(x, y, weights=weights)), at(absent), atol=1e-7)


@each(METHODS)
def test_one_row_a_batch_and_a_reloaded_model_agree(method, tmp_path):
    fit = method.fit(*curve())
    assert_allclose([at(fit, [value])[0] for value in GRID], at(fit), atol=1e-9)
    fit.save(tmp_path / "fit.lissom")
    loaded = lissom.load(tmp_path / "fit.lissom")
    for twin in (loaded, pickle.loads(pickle.dumps(fit))):
        assert_array_equal(at(twin), at(fit))
        assert twin.interval({"x": GRID}).equals(fit.interval({"x": GRID}))
        assert str(twin.summary()) == str(fit.summary())
    if method.keeps_rows:
        assert_array_equal(loaded.fitted, fit.fitted)


@each(METHODS)
def test_incomplete_rows_are_dropped_with_one_warning(method):
    x, y = curve()
    gappy_x, gappy_y = np.append([np.nan, 9.0], x), np.append([9.0, np.nan], y)
    with pytest.warns(lissom.FitWarning, match="2 of 152") as caught:
        fit = method.fit(gappy_x, gappy_y)
    assert (len(caught), fit.n_dropped, fit.n_obs) == (1, 2, 150)
    assert_allclose(fit.fitted, np.append([np.nan] * 2, method.fit(x, y).fitted), atol=1e-9)
    assert_allclose(fit.residuals, gappy_y - fit.fitted, atol=1e-9)
    assert np.isnan(at(fit, [0.5, np.nan])).tolist() == [False, True]
    assert fit.interval({"x": [0.5, np.nan]})["se"].isna().tolist() == [False, True]


@each(METHODS)
def test_a_fit_is_frozen_and_owns_its_data(method):
    x, y = curve()
    fit, twin = method.fit(x, y), method.fit(*curve())
    assert_array_equal([x, y], curve())
    x[:], y[:] = 0, 0
    assert_array_equal(fit.fitted, twin.fitted)
    assert_array_equal(fit.residuals, twin.residuals)
    assert_array_equal(at(fit), at(twin))
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.edf = 1


@each(METHODS)
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_come_back_in_the_callers_library(method, make):
    fit = method.fit(*curve())
    new = make({"x": GRID})
    table = fit.interval(new)
    assert type(table) is type(new)
    assert_allclose(np.asarray(table["fit"]), at(fit), atol=1e-9)


@each(METHODS)
def test_intervals_nest(method):
    fit = method.fit(*curve())
    narrow, usual = fit.interval({"x": GRID}, level=0.5), fit.interval({"x": GRID})
    wide = fit.interval({"x": GRID}, kind="prediction")
    assert list(usual) == ["fit", "se", "lower", "upper"]
    ends = [wide.lower, usual.lower, narrow.lower, usual.fit, narrow.upper, usual.upper, wide.upper]
    assert (np.diff(ends, axis=0) > 0).all()


@each(METHODS)
def test_dates_are_covariates(method):
    x, y = curve()
    seconds = np.round(x * 1e7)
    start = np.datetime64("2020-01-01T00:00:00")
    dated = method.fit(start + seconds.astype("timedelta64[s]"), y)
    assert_allclose(dated.fitted, method.fit(seconds, y).fitted, atol=1e-4)
    with pytest.raises(lissom.DataError, match="dates"):
        at(dated)


@each(METHODS)
def test_predictions_are_finite_outside_the_data(method):
    assert np.isfinite(at(method.fit(*curve()), [-1e3, -1, 2, 1e3])).all()


DEGENERATE = {
    "no rows": ([], []),
    "one row": ([1.0], [2.0]),
    "two rows": ([1.0, 2.0], [2.0, 5.0]),
    "constant x": ([3.0] * 30, np.arange(30.0)),
    "constant y": (np.arange(30.0), [3.0] * 30),
    "zero y": (np.arange(30.0), [0.0] * 30),
}


@each(METHODS)
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_give_an_answer_or_a_clear_error(method, case):
    x, y = map(np.array, DEGENERATE[case])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lissom.FitWarning)
        try:
            fit = method.fit(x, y)
        except (lissom.DataError, lissom.FormulaError):
            assert not case.endswith(" y")
            return
    assert_allclose(at(fit, x), np.clip(at(fit, x), y.min(), y.max()), atol=1e-8, equal_nan=False)
    assert "nan" not in str(fit.summary())


@each(METHODS)
@pytest.mark.parametrize(
    ("x", "y", "weights", "message"),
    [
        ([np.nan] * 30, range(30), None, "missing"),
        (range(30), range(29), None, "rows"),
        ([*range(29), np.inf], range(30), None, "infinite"),
        (range(30), range(30), [-1.0] * 30, "negative"),
        (range(30), range(30), [0.0] * 30, "zero"),
    ],
)
def test_bad_input_is_named(method, x, y, weights, message):
    with pytest.raises(lissom.DataError, match=message):
        method.fit(np.array(x), np.array(y), weights=weights)


@each(METHODS)
def test_shows_itself(method):
    fit = method.fit(*curve())
    assert "150" in repr(fit) and len(repr(fit)) < 300
    assert "<table" in fit._repr_html_()
    figure = fit.plot()
    assert figure.axes[0].lines or figure.axes[0].collections
    plt.close(figure)
