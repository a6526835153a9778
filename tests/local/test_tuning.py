import numpy as np
import pytest
from numpy.testing import assert_allclose

import lissom
from tests.local import naive


def refitted_error(x, y, weights, rows_of):
    """Leave-one-out by leaving each row out."""
    misses = []
    for row in range(len(y)):
        others = np.arange(len(y)) != row
        misses.append(y[row] - rows_of(x[others], x[[row]], weights[others])[0] @ y[others])
    return np.average(np.square(misses), weights=weights)


@pytest.mark.parametrize(
    ("weighting", "degree"),
    [("uniform", 0), ("inverse_distance", 0), ("uniform", 1), ("biweight", 0)],
)
@pytest.mark.parametrize(
    ("n", "n_columns", "steps"), [(90, 1, 0), (90, 1, 60), (300, 2, 0), (300, 2, 14)]
)
def test_k_scores_equal_refitting(weighting, degree, n, n_columns, steps):
    x, y = naive.curve(n, n_columns)
    x = (x * steps).round() if steps else x
    weights, ks = np.random.default_rng(1).uniform(0.5, 2, n), [14, 30]
    fit = lissom.knn(x, y, k=ks, weighting=weighting, degree=degree, weights=weights)
    expected = [
        refitted_error(
            x,
            y,
            weights,
            lambda rest, at, w, k=k: naive.nearest_smoother(rest, at, k, weighting, degree, w),
        )
        for k in ks
    ]
    assert_allclose(fit.scores["score"], expected, rtol=1e-9)
    assert fit.k == ks[np.argmin(expected)]


def test_k_scores_along_a_long_line_equal_refitting():
    x, y = naive.curve(1_300)
    x = (x * 5_000).round()
    expected = refitted_error(
        x,
        y,
        np.ones(len(y)),
        lambda rest, at, w: naive.nearest_smoother(rest, at, 120, "uniform", 0),
    )
    assert lissom.knn(x, y, k=[1, 120]).scores["score"][1] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("n_columns", [1, 2])
def test_k_grows_past_fifty_where_the_data_ask(n_columns):
    assert lissom.knn(*naive.curve(5_000, n_columns, noise=3)).k > 60


def shortcut_error(smoother, y):
    return np.mean(((y - smoother @ y) / (1 - np.diag(smoother))) ** 2)


@pytest.mark.parametrize("seed", range(3))
def test_bandwidth_is_no_worse_than_the_best_of_a_dense_grid(seed):
    x, y = naive.curve(200, seed=seed)
    fit = lissom.kernel_regression(x, y, degree=0)

    def error(bandwidth):
        kernel = naive.SHAPES["gaussian"]((x - x[:, None]) / bandwidth)
        return shortcut_error(kernel / kernel.sum(axis=1, keepdims=True), y)

    assert fit.scores["score"].min() == pytest.approx(error(fit.bandwidth), rel=1e-9)
    assert error(fit.bandwidth) <= min(map(error, np.geomspace(0.008, 1, 200))) * (1 + 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_span_is_no_worse_than_any_other(seed):
    x, y = naive.curve(100, seed=seed)
    fit = lissom.loess(x, y)
    smoother = naive.nearest_smoother(x, x, round(fit.span * 100), "tricube", 2)
    every = lissom.loess(x, y, span=np.arange(6, 101) / 100)
    assert shortcut_error(smoother, y) == pytest.approx(every.scores["score"].min(), rel=1e-9)


@pytest.mark.parametrize("method", [lissom.knn, lissom.kernel_regression, lissom.loess])
def test_copied_rows_do_not_shrink_the_neighbourhood(method):
    x, y = naive.curve(100)
    assert method(np.tile(x, 3), np.tile(y, 3)).edf < 1.5 * method(x, y).edf


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_tied_rows_keep_a_bandwidth_that_reaches_their_neighbours(kernel):
    x = np.repeat(np.arange(12.0), 20)
    y = 5 * (-1) ** x + np.random.default_rng(0).normal(size=len(x))
    assert lissom.kernel_regression(x, y, kernel=kernel).bandwidth > 0.45


def test_an_irrelevant_covariate_is_smoothed_away():
    x, y = naive.curve(300)
    other = np.random.default_rng(5).uniform(size=300)
    first, second = lissom.kernel_regression(np.c_[x, other], y).bandwidth
    assert second > 4 * first


def test_a_given_width_has_no_scores():
    with pytest.raises(lissom.DataError, match="span was given"):
        lissom.loess(*naive.curve(50), span=0.5).plot_scores()
