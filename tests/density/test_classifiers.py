"""The two Bayes classifiers against their definitions."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import gaussian_kde
from sklearn.naive_bayes import GaussianNB

import lissom
from tests.density.naive import data, log_density

IRIS = data("iris")
X, Y = IRIS.iloc[:, :4], IRIS["Species"]
both = pytest.mark.parametrize("method", [lissom.kde_classifier, lissom.naive_bayes])


def mixed(n=300):
    random = np.random.default_rng(0)
    y = random.integers(3, size=n)
    table = {
        "size": random.normal(y, 1),
        "colour": np.array(["red", "blue", "green"])[(y + (random.random(n) < 0.4)) % 3],
        "flag": random.random(n) < 0.2 + 0.3 * y,
        "day": np.datetime64("2024-01-01") + random.integers(0, 100 + 50 * y),
    }
    return pd.DataFrame(table), y


def test_the_joint_classifier_is_prior_times_scipys_density():
    priors = {"virginica": 0.5, "setosa": 0.2, "versicolor": 0.3}
    fit = lissom.kde_classifier(IRIS, "Species", bandwidth="scott", priors=priors)
    logs = [gaussian_kde(X[c == Y].T).logpdf(X.T) + np.log(priors[c]) for c in sorted(priors)]
    assert_allclose(fit.predict_proba(X), softmax(logs, axis=0).T, rtol=1e-8)
    assert_allclose(fit.densities["setosa"].logpdf(X), logs[0] - np.log(0.2))


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_naive_bayes_on_a_mixed_table_is_its_definition(alpha):
    table, y = mixed()
    table = table.drop(columns="day")
    logs = []
    for _, own in table.groupby(y):
        total = np.log(len(own)) + log_density(own["size"], table["size"], 0.4)
        for name, levels in [("colour", 3), ("flag", 2)]:
            counts = (table[name].to_numpy()[:, None] == own[name].to_numpy()).sum(axis=1)
            total += np.log((counts + alpha) / (len(own) + alpha * levels))
        logs.append(total)
    fit = lissom.naive_bayes(table, y, bandwidth={"size": 0.4}, alpha=alpha)
    assert_allclose(fit.predict_proba(table), softmax(logs, axis=0).T)
    assert_allclose(fit.predict_proba(table.astype({"flag": int})), fit.predict_proba(table))


def test_gaussian_naive_bayes_is_scikit_learns():
    weights = np.arange(150) % 4 + 0.5
    ours = lissom.naive_bayes(X, Y, density="gaussian", weights=weights)
    theirs = GaussianNB(var_smoothing=0).fit(X, Y, weights)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-9)


def test_many_rows_agree_with_the_direct_sum():
    random = np.random.default_rng(1)
    y = random.integers(2, size=150_000)
    x = np.column_stack([random.normal(3 * y), random.uniform(size=len(y)) + 0.9 * y])
    fit = lissom.naive_bayes(x, y, priors=[1, 1])
    logs = [
        sum(log_density(x[y == c, j], x[:30, j], fit.bandwidth[f"x{j}"][c]) for j in (0, 1))
        for c in (0, 1)
    ]
    assert_allclose(fit.log_odds(x)[:30], logs[1] - logs[0], atol=1e-5)


def test_effects_and_the_prior_add_up_to_the_log_odds():
    table, y = mixed()
    fit = lissom.naive_bayes(table, y)
    logs = fit.predict_log_proba(table)
    assert_allclose(fit.log_odds(table), logs[:, 1:] - logs[:, :1], atol=1e-11)
    parts = fit.contributions(table, of=2)
    assert_allclose(parts.sum(axis=1), fit.log_odds(table)[:, 1], atol=1e-11)
    for name in table:
        effect = fit.effect(name, at=table[name])
        assert_allclose(effect["effect"][effect["class"] == 2], parts[name])
    assert fit.effect("colour")["colour"].tolist() == ["blue", "green", "red"] * 2
    assert fit.effect("day")["day"].min() == table["day"].min()


def test_a_missing_value_or_a_new_level_leaves_out_only_its_column():
    table, y = mixed()
    fit = lissom.naive_bayes(table, y)
    for name, value in [("size", np.nan), ("size", None), ("colour", None), ("colour", "pink")]:
        without = lissom.naive_bayes(table.drop(columns=name), y).predict_proba(table)
        assert_allclose(fit.predict_proba(table.assign(**{name: value})), without)
    gappy = lissom.naive_bayes(table.assign(size=table["size"].mask(table.index < 99)), y)
    assert (gappy.n_obs, gappy.n_dropped) == (300, 0)
    assert gappy.effect("colour").equals(fit.effect("colour"))
    assert gappy.effect("size").equals(lissom.naive_bayes(table[99:], y[99:]).effect("size"))


def test_plain_frequencies_rule_classes_out_but_never_all():
    table = {"a": list("ppqqq"), "b": list("uuvvv")}
    fit = lissom.naive_bayes(table, list("AABBB"), alpha=0)
    assert_allclose(fit.predict_proba({"a": ["p", "p"], "b": ["u", "v"]}), [[1, 0], [0.5, 0.5]])


@pytest.mark.parametrize("density", ["kernel", "gaussian"])
def test_odd_scales_and_constant_columns(density):
    random, y = np.random.default_rng(2), np.arange(200) % 2
    table = {
        "small": 1e-3 * random.normal(8 * y),
        "large": 1e6 * random.normal(size=200),
        "flat in a class": np.where(y, 0.1, random.normal(size=200)),
        "absent in a class": np.where(y, np.nan, random.normal(size=200)),
        "constant": np.ones(200),
        "empty": np.full(200, np.nan),
    }
    fit = lissom.naive_bayes(table, y, density=density)
    assert_array_equal(fit.predict(table), y)
    assert np.isfinite(fit.predict_proba(table)).all()


def test_numbers_that_are_codes_act_as_categories():
    random = np.random.default_rng(3)
    y = random.random(2000) < 0.3
    x = random.random(2000) < np.where(y, 0.6, 0.05)
    as_numbers = lissom.naive_bayes(x * 1.0, y).predict_proba([0, 1])
    assert_allclose(as_numbers, lissom.naive_bayes(x, y).predict_proba([False, True]), atol=0.005)


def test_a_class_of_one_row_borrows_a_bandwidth():
    with pytest.warns(lissom.FitWarning, match="'virginica'"):
        fit = lissom.kde_classifier(X[:101], Y[:101])
    assert fit.predict(X[100:101]) == ["virginica"]


@both
def test_probabilities_add_to_one_far_out(method):
    fit = method([0, 1, 3, 4], list("aabb"), bandwidth=0.1)
    probabilities = fit.predict_proba([-50, 50, 1e9, 1e300])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[:3, 1].tolist() == [0, 1, 1]


@both
@pytest.mark.parametrize(
    "y",
    [
        Y,
        Y == "setosa",
        Y.str.len() - 9,
        Y.str.len() / 4,
        Y.str.len().astype("category"),
        pd.Categorical(Y, ["virginica", "unused", "setosa", "versicolor"]),
    ],
)
def test_classes_are_sorted_and_keep_their_type(method, y):
    fit = method(X, y)
    assert fit.classes.tolist() == sorted(set(y))
    assert (fit.predict(X) == np.asarray(y)).mean() > 0.95


@both
def test_units_row_order_and_weights(method):
    plain = method(X, Y).predict_proba(X)
    moved = (X + 1e3) * [1e-6, 1e9, 86400, 1]
    assert_allclose(method(moved, Y).predict_proba(moved), plain, atol=1e-6)
    assert_allclose(method(X[::-1], Y[::-1]).predict_proba(X), plain, atol=1e-9)
    weights = np.arange(150) % 3 * (1 + (Y == "setosa"))
    repeated = IRIS.loc[IRIS.index.repeat(weights)]
    assert_allclose(
        method(X, Y, bandwidth=0.3, weights=weights).predict_proba(X),
        method(repeated, "Species", bandwidth=0.3).predict_proba(X),
    )


@both
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_any_frame_library_and_a_reloaded_fit(method, make, tmp_path):
    table = make(IRIS.to_dict("list"))
    fit = method(table, "Species")
    assert type(fit.summary().classes) is type(table)
    fit.save(tmp_path / "fit.lissom")
    for twin in (lissom.load(tmp_path / "fit.lissom"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(twin.predict_proba(IRIS.iloc[:, ::-1]), fit.predict_proba(table))
        assert_allclose(twin.predict_proba(X[70:71]), fit.predict_proba(X)[70:71])
        assert str(twin.summary()) == str(fit.summary())


@both
def test_owns_its_data_and_drops_rows_without_a_class(method):
    x = X.to_numpy(copy=True)
    with pytest.warns(lissom.FitWarning, match="2 of 150"):
        fit = method(x, Y.mask(Y.index < 2))
    x[:] = 0
    assert (fit.n_obs, fit.n_dropped) == (148, 2)
    assert_allclose(fit.predict_proba(X), method(X[2:], Y[2:]).predict_proba(X))
    assert fit.predict_proba(X[:0]).shape == (0, 3)


def test_the_joint_classifier_has_no_answer_for_an_incomplete_row():
    fit, new = lissom.kde_classifier(X, Y), [[5, 3, 1.4, 0.2], [5, 3, np.nan, 0.2]]
    assert fit.predict(new).tolist() == ["setosa", None]
    assert np.isnan(fit.predict_proba(new)[1]).all()


@both
@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([], [], {}, "no rows"),
        ([1, 2, 3], list("aaa"), {}, "1 class"),
        (range(2000), range(2000), {}, "regression"),
        ([1, 2, 3], list("ab"), {}, "rows"),
        ([1, 1, 1, 1], list("aabb"), {}, "one distinct|constant"),
        ([np.nan] * 4, list("aabb"), {}, "missing"),
        ([1, 2, 3, np.inf], list("aabb"), {}, "infinite"),
        ([1, 2, 3, 4], list("aabb"), {"priors": [1]}, "priors"),
        ([1, 2, 3, 4], list("aabb"), {"priors": {"a": 1, "c": 1}}, "priors"),
        ([1, 2, 3, 4], list("aabb"), {"weights": [0] * 4}, "zero"),
        ([1, 2, 3, 4], list("aabb"), {"bandwidth": "scot"}, "Did you mean"),
    ],
)
def test_bad_input_is_named(method, x, y, options, message):
    with pytest.raises(lissom.DataError, match=message):
        method(x, y, **options)


def test_they_show_themselves():
    joint, naive = lissom.kde_classifier(X.iloc[:, :2], Y), lissom.naive_bayes(*mixed(150))
    for fit in (joint, naive):
        assert "150" in repr(fit) and len(repr(fit)) < 300 and "<table" in fit._repr_html_()
    regions = lissom.naive_bayes(X.iloc[:, :2], Y).plot("regions")
    assert len(joint.plot().axes[0].collections) == len(regions.axes[0].collections) == 3
    assert [axes.get_xlabel() for axes in naive.plot().axes] == ["size", "colour", "flag", "day"]
    plt.close("all")
