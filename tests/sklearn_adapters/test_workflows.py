import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lissom
import lissom.sklearn as adapters
from lissom import DataError, FitWarning, FormulaError

WAGE = lissom.datasets.wage().head(600)
MIXED, NUMBERS, Y = WAGE[["age", "year", "education"]], WAGE[["age", "year"]], WAGE["wage"]
WEIGHTS = 1.0 + np.arange(600) % 3


@pytest.mark.parametrize(
    ("name", "function", "columns", "settings"),
    [
        ("SmoothingSplineRegressor", "smoothing_spline", ["age"], {"df": 5}),
        ("ThinPlateRegressor", "thin_plate", ["age", "year"], {"method": "GCV"}),
        ("LoessRegressor", "loess", ["age", "year"], {"span": 0.5, "robust": 1}),
        ("KernelRegressor", "kernel_regression", ["age"], {"degree": 0}),
        ("KNNRegressor", "knn", ["age", "year"], {"k": 30, "standardize": True}),
    ],
)
def test_a_smoother_is_its_function(name, function, columns, settings):
    X = WAGE[columns]
    estimator = getattr(adapters, name)(**settings).fit(X, Y, sample_weight=WEIGHTS)
    expected = getattr(lissom, function)(X, Y, weights=WEIGHTS, **settings).predict(X)
    assert_allclose(estimator.predict(X), expected)
    assert list(estimator.feature_names_in_) == columns


@pytest.mark.parametrize(
    "formula", [None, "s(age) + s(year) + education", "wage ~ s(age) + s(year) + education"]
)
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, lambda d: d.astype({"education": "category"})]
)
def test_gam_takes_text_and_categories(formula, convert):
    X = convert(MIXED)
    estimator = adapters.GAMRegressor(formula).fit(X, Y, sample_weight=WEIGHTS)
    expected = lissom.gam("wage ~ s(age) + s(year) + education", WAGE, weights=WEIGHTS)
    assert_allclose(estimator.predict(X), expected.fitted)


def test_gam_after_a_column_transformer_that_mixes_text_and_numbers():
    scaled = make_column_transformer((StandardScaler(), ["age", "year"]), remainder="passthrough")
    pipeline = make_pipeline(scaled, adapters.GAMRegressor()).fit(MIXED, Y)
    assert_allclose(
        pipeline.predict(MIXED), adapters.GAMRegressor().fit(MIXED, Y).predict(MIXED), rtol=1e-4
    )


def test_awkward_names_dates_and_unused_gaps():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(WAGE["age"], unit="D")
    X = pd.DataFrame(
        {"y": WAGE["year"], "a ~ `b`": days, "flag": WAGE["age"] % 2 == 0, "same": 1.0}
    )
    data = X.set_axis(["year", "day", "flag", "same"], axis=1).assign(wage=Y)
    expected = lissom.gam("wage ~ s(year) + s(day) + flag", data).fitted
    assert_allclose(adapters.GAMRegressor().fit(X, Y).predict(X), expected)
    gappy = MIXED.assign(year=np.nan)
    assert np.isfinite(adapters.GAMRegressor("s(age)").fit(gappy, Y).predict(gappy)).all()
    with pytest.raises(DataError, match="'year' contains NaN"):
        adapters.GAMRegressor("wage ~ .").fit(gappy, Y)


def test_the_left_side_only_names_y():
    with pytest.raises(FormulaError, match="Transform y first"):
        adapters.GAMRegressor("log(wage) ~ s(age)").fit(MIXED, Y)
    leaky = MIXED.assign(wage=Y)
    assert adapters.GAMRegressor("wage ~ .").fit(leaky, Y).score(leaky, Y) < 0.5


def test_mars_is_its_function():
    expected = lissom.mars("wage ~ age + year + education", WAGE, degree=2).predict(WAGE)
    assert_allclose(adapters.MARSRegressor(degree=2).fit(MIXED, Y).predict(MIXED), expected)


def test_several_columns_make_a_smoothing_spline_additive_but_not_silently():
    with pytest.warns(FitWarning, match="additive"):
        estimator = adapters.SmoothingSplineRegressor().fit(NUMBERS, Y)
    expected = lissom.gam("wage ~ s(age, bs='cr') + s(year, bs='cr')", WAGE).fitted
    assert_allclose(estimator.predict(NUMBERS), expected)
    with pytest.raises(DataError, match="one covariate"):
        adapters.SmoothingSplineRegressor(df=4).fit(NUMBERS, Y)


@pytest.mark.parametrize("name", ["GAMClassifier", "KDEClassifier", "NaiveBayesClassifier"])
def test_probabilities_follow_the_order_of_numeric_classes(name):
    random = np.random.default_rng(0)
    y = np.repeat([10, 2, -1], 60)
    X = (np.repeat([0, 3, 6], 60) + random.normal(size=180))[:, None]
    estimator = getattr(adapters, name)().fit(X, y)
    assert list(estimator.classes_) == [-1, 2, 10]
    assert list(estimator.predict([[0], [3], [6]])) == [10, 2, -1]
    without = getattr(adapters, name)().fit(X, y, sample_weight=y != 2).predict_proba([[0], [6]])
    assert_allclose(without, [[0, 0, 1], [1, 0, 0]], atol=0.01)


@pytest.mark.parametrize("priors", [[0.8, 0.2], {2: 0.8, 10: 0.2}])
def test_priors_follow_the_classes(priors):
    X, y = [[0], [1], [2]] * 2, [10, 10, 10, 2, 2, 2]
    assert_allclose(
        adapters.KDEClassifier(priors=priors).fit(X, y).predict_proba([[1]]), [[0.8, 0.2]]
    )


def test_classifiers_of_text_are_their_functions():
    X = MIXED.assign(age=MIXED["age"].where(MIXED["year"] > 2003))
    shares = adapters.NaiveBayesClassifier().fit(X, WAGE["maritl"]).predict_proba(X)
    assert_allclose(shares, lissom.naive_bayes(X, WAGE["maritl"]).predict_proba(X))
    shares = adapters.GAMClassifier("s(age)").fit(MIXED, WAGE["jobclass"]).predict_proba(MIXED)
    assert_allclose(shares[:, 1], lissom.gam("jobclass ~ s(age)", WAGE).fitted)


def test_grid_search_scores_are_those_of_the_function_on_each_fold():
    formulas, folds = ["education", "s(age) + education"], KFold(3)
    search = GridSearchCV(
        adapters.GAMRegressor(), {"formula": formulas}, cv=folds, scoring="neg_mean_squared_error"
    ).fit(MIXED, Y)
    errors = [
        lissom.gam(f"wage ~ {formulas[1]}", WAGE.iloc[train]).predict(WAGE.iloc[test]) - Y[test]
        for train, test in folds.split(WAGE)
    ]
    assert search.best_params_ == {"formula": formulas[1]}
    assert search.best_score_ == pytest.approx(-np.mean(np.square(errors)))


@pytest.mark.parametrize("name", [name for name in adapters.__all__ if name != "BasisTransformer"])
def test_cross_validation_in_a_pipeline(name):
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"), getattr(adapters, name)()
    )
    y = Y > 100 if "Classifier" in name else Y
    scores = cross_val_score(pipeline, WAGE[["age"]], y, cv=3, error_score="raise")
    assert scores.mean() > {"Classifier": 0.55, "nelDensity": -300}.get(name[-10:], 0)


def test_kernel_density():
    estimator = adapters.KernelDensity(bandwidth=2.0).fit(NUMBERS)
    assert_allclose(
        estimator.score_samples(NUMBERS), lissom.kde(NUMBERS, bandwidth=2).logpdf(NUMBERS)
    )
    draws = estimator.sample(5000, random_state=0)
    assert_allclose(draws.mean(axis=0), NUMBERS.mean(), atol=0.5)
    assert_allclose(draws, estimator.sample(5000, random_state=0))


@pytest.mark.parametrize(
    ("settings", "terms"),
    [
        ({"df": 5}, "bs(age, df=5) + bs(year, df=5)"),
        ({"basis": "natural_spline", "df": 3}, "ns(age, df=3) + ns(year, df=3)"),
        ({"basis": "polynomial", "degree": 3}, "poly(age, 3) + poly(year, 3)"),
        (
            {"basis": "cubic_regression", "k": 4},
            " + ".join(f"s({x}, bs='cr', k=4, fx=True)" for x in NUMBERS),
        ),
        ({"basis": "boxes", "bins": 2}, "box(age, year, bins=2)"),
    ],
)
def test_a_basis_before_least_squares_is_the_formula(settings, terms):
    basis = adapters.BasisTransformer(**settings).set_output(transform="pandas")
    pipeline = make_pipeline(basis, LinearRegression()).fit(NUMBERS, Y)
    assert_allclose(pipeline.predict(NUMBERS), lissom.gam(f"wage ~ {terms}", WAGE).fitted)
    names = pipeline[-1].feature_names_in_
    assert len(set(names)) == len(names) and "(age" in names[0] and "year)" in names[-1]


def test_a_basis_refuses_a_setting_of_another():
    with pytest.raises(DataError, match="bins= does not apply"):
        adapters.BasisTransformer(bins=3).fit(NUMBERS)
