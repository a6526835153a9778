"""The rules against R and against theory, and the default on awkward data."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import gaussian_kde, multivariate_normal, norm

import lissom
from lissom.density import pairs
from lissom.density.tally import Line
from tests.density.naive import data

R = json.loads((Path(__file__).parents[1] / "reference" / "density.json").read_text())
RULES = ["sj", "silverman", "robust", "scott", "cv"]


@pytest.mark.parametrize("case", R["bandwidths"], ids=lambda case: case["column"])
def test_rules_agree_with_r(case):
    x = data(case["data"])[case["column"]]
    assert_allclose(lissom.kde(x, bandwidth="silverman").bandwidth, case["silverman"], rtol=1e-12)
    assert_allclose(lissom.kde(x).bandwidth, case["sj"], rtol=1e-3)


def test_cross_validation_agrees_with_r():
    fit = lissom.kde(data("faithful")["eruptions"], bandwidth="cv")
    assert_allclose(fit.bandwidth, R["ucv"], rtol=0.01)  # R divides by n² where we use n(n - 1)


@pytest.mark.parametrize("kernel", R["curves"])
def test_kernels_are_scaled_as_in_r(kernel):
    fit = lissom.kde(data("faithful")["eruptions"], bandwidth=0.25, kernel=kernel)
    assert_allclose(fit.pdf(np.arange(1, 6.1, 0.5)), R["curves"][kernel], atol=5e-5)


@pytest.mark.parametrize("d", [1, 3])
def test_scott_is_scipys(d):
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(200, d)).cumsum(axis=1), random.uniform(size=200)
    ours = lissom.kde(x, bandwidth="scott", weights=weights)
    assert_allclose(ours.pdf(x), gaussian_kde(x.T, weights=weights)(x.T), rtol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_cross_validation_is_no_worse_than_a_dense_grid(seed):
    random = np.random.default_rng(seed)
    x = np.append(random.normal(size=100), random.normal(2, 0.2, 50))
    gaps = (x[:, None] - x)[np.triu_indices(150, 1)]

    def score(h):
        spread = norm.pdf(0, 0, 2**0.5 * h) / 150 + norm.pdf(gaps, 0, 2**0.5 * h).sum() / 11250
        return spread - 2 * norm.pdf(gaps, 0, h).mean()

    best = min(map(score, np.geomspace(0.04, 1, 80)))
    assert score(lissom.kde(x, bandwidth="cv").bandwidth) <= best + 1e-5


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("size", [(300, 1), (70_000, 1), (200, 2), (3000, 2), (1100, 3)])
def test_units_and_row_order_change_nothing(rule, size):
    x = np.random.default_rng(1).gamma(3, size=size)
    widths = lambda rows: np.asarray(lissom.kde(rows, bandwidth=rule).summary().columns.bandwidth)  # noqa: E731
    factors = np.array([1e-6, 1e9, 86400])[: size[1]]
    plain = widths(x)
    assert_allclose(widths(factors * (x + 2e4)), factors * plain, rtol=1e-5)
    assert_allclose(widths(x[::-1]), plain, rtol=1e-3 if size[0] > 60_000 else 1e-9)


@pytest.mark.parametrize(("n", "d"), [(200_000, 1), (500, 2), (50_000, 2), (5000, 3)])
def test_normal_data_get_nearly_the_best_bandwidth(n, d):
    covariance = 0.2 * np.eye(d) + 0.8
    x = np.random.default_rng(2).multivariate_normal(np.zeros(d), covariance, n)
    best = covariance * (4 / ((d + 2) * n)) ** (2 / (d + 4))
    chosen = np.atleast_2d(lissom.kde(x).bandwidth) ** (2 if d == 1 else 1)
    assert_allclose(np.linalg.eigvals(np.linalg.solve(best, chosen)) ** 0.5, 1, atol=0.2)


@pytest.mark.parametrize("n", [600, 6000])
def test_the_plug_in_matrix_beats_scott_on_two_clusters(n):
    random = np.random.default_rng(3)
    x = random.normal(size=(n, 2)) + 10 * (np.arange(n) % 2)[:, None]
    points = random.uniform(-4, 14, size=(3000, 2))
    truth = sum(multivariate_normal([c, c]).pdf(points) for c in (0, 10)) / 2
    errors = [
        ((lissom.kde(x, bandwidth=b).pdf(points) - truth) ** 2).sum() for b in ("sj", "scott")
    ]
    assert errors[0] < 0.4 * errors[1]


@pytest.mark.parametrize("rule", ["sj", "robust", "cv"])
@pytest.mark.parametrize("n", [3000, 200_000])
@pytest.mark.filterwarnings("ignore:Cross-validation")
def test_rounding_makes_no_peaks(rule, n):
    x = np.random.default_rng(4).normal(0, 2, n).round()
    grid = np.linspace(-4, 4, 161)
    assert_allclose(lissom.kde(x, bandwidth=rule).pdf(grid), norm.pdf(grid, 0, 2), atol=0.02)


def test_rounding_makes_no_peaks_in_a_plane():
    x = np.random.default_rng(4).normal(0, 2, (50_000, 2)).round()
    assert_allclose(lissom.kde(x).pdf([[0, 0], [0.5, 0.5]]), 0.036, rtol=0.1)


@pytest.mark.parametrize("n", [1000, 100_000])
def test_a_point_mass_or_a_far_cluster_barely_moves_the_bandwidth(n):
    x = np.random.default_rng(5).normal(size=n)
    alone = lissom.kde(x).bandwidth
    assert_allclose(lissom.kde(np.append(x, np.zeros(2 * n))).bandwidth, alone, rtol=0.1)
    assert 0.8 < lissom.kde(np.append(x, x[::-1] * 1.01 + 1e4)).bandwidth / alone < 1.6


def test_very_long_tails():
    x = np.random.default_rng(6).lognormal(0, 6, 30_000)
    assert 0 < lissom.kde(x).bandwidth < np.median(x)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "x", [[7] * 18 + [9, 12], [1, 2], [0] * 70 + [*range(1, 31)], [0] * 999 + [1]]
)
@pytest.mark.filterwarnings("ignore:Cross-validation")
def test_ties_leave_a_positive_bandwidth(rule, x):
    assert 1e-3 < lissom.kde(x, bandwidth=rule).bandwidth < 10


@pytest.mark.parametrize("x", [[7] * 5, [7], [0.1] * 70_000])
def test_one_value_needs_a_given_bandwidth(x):
    with pytest.raises(lissom.DataError, match="Give one as a number"):
        lissom.kde(x)
    assert_allclose(lissom.kde(x, bandwidth=2).pdf(x[0]), norm.pdf(0, 0, 2))


@pytest.mark.parametrize("rule", ["sj", "scott", "cv"])
def test_collinear_columns_are_named(rule):
    with pytest.raises(lissom.DataError, match="'a', 'b' are collinear"):
        lissom.kde({"a": np.arange(9.0), "b": 3 * np.arange(9.0)}, bandwidth=rule)


@pytest.mark.parametrize(
    "given", [0, -1, np.nan, None, "SJ", [1, 2, 3], [[1, 2], [2, 1]], [[1, 0], [0.5, 1]]]
)
def test_bad_bandwidths_are_refused(given):
    with pytest.raises(lissom.DataError, match="bandwidth"):
        lissom.kde(data("faithful"), bandwidth=given)


@pytest.mark.parametrize("given", ["sj", "silverman", 0.5, {"waiting": 3, "eruptions": 0.2}])
def test_the_reported_bandwidth_gives_the_same_fit(given):
    rows = data("faithful")
    fit = lissom.kde(rows, bandwidth=given)
    assert_allclose(lissom.kde(rows, bandwidth=fit.bandwidth).pdf(rows), fit.pdf(rows))


LONG_TAILED = {
    "lognormal": lambda random, n: random.lognormal(0, 2, n),
    "singular": lambda random, n: random.gamma(0.3, size=n),
    "cauchy": lambda random, n: random.standard_cauchy(n),
    "rounded": lambda random, n: random.lognormal(3, 2, n).round(1),
    "far clusters": lambda random, n: random.normal(size=n) + 1e3 * random.integers(2, size=n),
}


@pytest.mark.parametrize("sample", LONG_TAILED)
def test_tables_of_lags_equal_the_sum_over_all_pairs(sample):
    x = np.sort(LONG_TAILED[sample](np.random.default_rng(7), 1500))
    tally, gaps = Line(x, None).exact, (x[:, None] - x).ravel()
    sums = pairs.PairSums(tally, 1.0)
    for pilot in lissom.kde(x).bandwidth * np.array([1.5, 10]):
        z = gaps[abs(gaps) < 9 * pilot] / pilot
        direct = (z**4 - 6 * z**2 + 3) @ norm.pdf(z) / len(gaps) / pilot**5
        assert_allclose(sums.functional(4, pilot), direct, rtol=3e-3)


@pytest.mark.parametrize(
    ("sample", "n"), [*((s, 100_000) for s in LONG_TAILED), ("rounded", 10**6)]
)
def test_pooling_and_thin_tails_barely_move_the_bandwidth(sample, n, monkeypatch):
    x = LONG_TAILED[sample](np.random.default_rng(1), n)
    quick = lissom.kde(x).bandwidth
    monkeypatch.setattr(pairs, "_LONGEST", 1 << 19)
    monkeypatch.setattr(Line, "quick", property(lambda line: line.exact))
    assert_allclose(quick, lissom.kde(x).bandwidth, rtol=2e-3)


@pytest.mark.parametrize("sample", ["lognormal", "cauchy"])
def test_thin_tails_barely_move_the_cross_validated_bandwidth(sample, monkeypatch):
    x = LONG_TAILED[sample](np.random.default_rng(2), 70_000)
    quick = lissom.kde(x, bandwidth="cv").bandwidth
    monkeypatch.setattr(pairs, "_LONGEST", 1 << 16)
    assert_allclose(quick, lissom.kde(x, bandwidth="cv").bandwidth, rtol=5e-3)


@pytest.mark.parametrize("n", [800, 100_000])
def test_a_point_mass_does_not_shrink_the_bandwidth_matrix(n):
    random = np.random.default_rng(0)
    x, dry = (
        np.column_stack([random.gamma(4, size=n), random.normal(size=n)]),
        np.arange(n) % 3 == 0,
    )
    wanted = np.diag(lissom.kde(x[~dry]).bandwidth)
    x[dry, 0] = 0
    np.testing.assert_allclose(np.diag(lissom.kde(x).bandwidth), wanted, rtol=0.15)


def test_a_matrix_is_no_narrower_than_its_columns_when_all_rows_are_on_point_masses():
    x = np.random.default_rng(0).gamma(4, size=(2_000, 2))
    x[::2, 0] = x[1::2, 1] = 0
    alone = np.array([lissom.kde(column).bandwidth for column in x.T])
    assert (np.sqrt(np.diag(lissom.kde(x).bandwidth)) >= 0.999 * alone).all()


@pytest.mark.parametrize("n", [30_000, 300_000])
def test_a_row_of_point_masses_beside_continuous_data_leaves_their_bandwidth(n):
    x = np.random.default_rng(0).normal(size=n)
    alone = lissom.kde(x[n // 3 :]).bandwidth
    x[: n // 3] = 20 + np.round(3 * x[: n // 3])
    assert lissom.kde(x).bandwidth == pytest.approx(alone, rel=0.5)
