from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

import lissom
from lissom.neighbors.sites import Sites
from tests.local import naive


def test_rows_tied_at_the_kth_distance_share_its_weight():
    assert lissom.knn([-2, 2, 9], [10, 30, 0], k=1).predict([0]) == pytest.approx(20)
    assert lissom.knn([0, -2, 2, 2], [4, 1, 2, 3], k=2).predict([0]) == pytest.approx(3)
    # 0.3 - 0.2 and 0.2 - 0.1 differ in doubles.
    assert lissom.knn([0.1, 0.3], [1, 5], k=1).predict([0.2]) == pytest.approx(3)


def test_inverse_distance_at_a_row_is_the_mean_there():
    fit = lissom.knn([0, 0, 4], [2, 6, 50], k=3, weighting="inverse_distance")
    assert fit.predict([0]) == pytest.approx(4)


@pytest.mark.parametrize("weighting", ["uniform", "inverse_distance", "gaussian", "tricube"])
@pytest.mark.parametrize(("k", "degree"), [(18, 0), (90, 0), (90, 1)])
@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize("tied", [False, True])
def test_equals_the_definition(weighting, k, degree, n_columns, tied):
    (x, y), (new, _) = (
        naive.curve(2_000, n_columns),
        naive.curve(12_000 // n_columns**2, n_columns, seed=1),
    )
    if tied:
        steps = 1_000 if n_columns == 1 else 14
        x, new = (x * steps).round(), (new * steps).round() + 0.5
    weights = np.random.default_rng(2).uniform(0.5, 2, len(y))
    fit = lissom.knn(x, y, k=k, weighting=weighting, degree=degree, weights=weights)
    expected = naive.nearest_smoother(x, new[:25], k, weighting, degree, weights) @ y
    assert_allclose(fit.predict(new)[:25], expected, atol=1e-9)
    assert_allclose(fit.predict(new[:25]), expected, atol=1e-9)


def test_standardizing_removes_the_units():
    x, y = naive.curve(200, 2)
    fit = lissom.knn(np.c_[x * [1e-3, 1e6], np.ones(200)], y, k=5, standardize=True)
    assert_allclose(fit.fitted, lissom.knn(x / x.std(axis=0), y, k=5).fitted)


@pytest.mark.parametrize("settings", [{"k": 1}, {"k": 8, "weighting": "inverse_distance"}])
def test_a_fit_through_every_row_still_estimates_the_noise(settings):
    x, y = naive.curve(2_000)
    fit = lissom.knn(x, y, **settings)
    assert_allclose(fit.fitted, y)
    assert fit.scale == pytest.approx(0.09, rel=0.15)


@pytest.fixture
def iris():
    return pd.read_csv(Path(__file__).parents[1] / "data" / "iris.csv")


@pytest.mark.parametrize(
    ("ours", "theirs"), [("uniform", "uniform"), ("inverse_distance", "distance")]
)
def test_votes_agree_with_scikit_learn(iris, ours, theirs):
    x = iris.drop(columns="Species") + np.random.default_rng(0).normal(scale=0.01, size=(150, 4))
    fit = lissom.knn(x, iris["Species"], k=7, weighting=ours)
    peer = KNeighborsClassifier(7, weights=theirs).fit(x, iris["Species"])
    assert_array_equal(fit.classes, peer.classes_)
    assert_allclose(fit.predict_proba(x + 0.1), peer.predict_proba(x + 0.1), atol=1e-12)
    assert_array_equal(fit.predict(x + 0.1), peer.predict(x + 0.1))
    assert_array_equal(fit.fitted, peer.predict(x))


def test_numeric_categories_come_back_as_numbers():
    data = pd.DataFrame({"x": [0.0, 1, 5, 6], "grade": pd.Categorical([7, 7, 2, 2], [9, 7, 2])})
    assert lissom.knn(data, "grade", k=1).predict([0.2, 9]).tolist() == [7, 2]


def test_a_classifier_is_tuned_saved_and_shown(iris, tmp_path):
    fit = lissom.knn(iris, "Species")
    assert np.mean(fit.fitted == iris["Species"]) > 0.95
    fit.save(tmp_path / "iris.lissom")
    loaded = lissom.load(tmp_path / "iris.lissom")
    assert_array_equal(loaded.predict_proba(iris), fit.predict_proba(iris))
    assert loaded.summary().classes["rows"].tolist() == [50, 50, 50]


@pytest.mark.parametrize("degree", [0, 1])
def test_booleans_classify_along_a_long_line(degree):
    x, y = naive.curve(5_000)
    fit = lissom.knn(x, y > 0, k=101, degree=degree)
    shares = np.clip(naive.nearest_smoother(x, x[:30], 101, "uniform", degree) @ (y > 0), 0, 1)
    assert_allclose(fit.predict_proba(x)[:30], np.c_[1 - shares, shares], atol=1e-10)
    assert fit.predict([0.25, 0.75]).tolist() == [True, False]
    assert fit.predict([0.25, np.nan]).tolist() == [True, None]


@pytest.mark.parametrize("n_columns", [1, 2, 5])
def test_sites_are_the_distinct_rows_even_beside_an_outlier(n_columns):
    random = np.random.default_rng(0)
    x = random.integers(0, 4, (3_000, n_columns)) * 1e-9
    x[0], x[1] = -1e12, -0.0
    sites = Sites.of(x)
    assert len(sites) == len(np.unique(x + 0.0, axis=0))
    assert_array_equal(sites.spread(sites.columns).T, x)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": 51}, "from 1 to 50"),
        ({"k": 2.5}, "whole number"),
        ({"k": [3, 50]}, "from 1 to 49"),
        ({"weighting": "distance"}, "inverse_distance"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(lissom.DataError, match=message):
        lissom.knn(*naive.curve(50), **settings)
