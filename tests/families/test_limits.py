"""Accuracy where the textbook formulas cancel, against many-digit arithmetic."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lissom.families import (
    Beta,
    Binomial,
    NegativeBinomial,
    Poisson,
    StudentT,
    Tweedie,
    compound_poisson,
    tweedie_series,
)
from lissom.families.stirling import remainder

ONE = np.ones(1)


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(50):
        yield


def in_first_parameter(family, y, eta, theta):
    """A row's negative log likelihood, and its two derivatives in θ₁."""
    loss = family.loss(y * ONE, np.array([[eta]]), ONE, np.array(theta))
    rest = family.normaliser(y * ONE, ONE, 0.0, np.array(theta))
    slope, bend = loss.gradient[1, 0] + rest.gradient[1], loss.hessian[1, 1, 0] + rest.hessian[1, 1]
    return [loss.value + rest.value, slope, bend]


def derivatives(function, at, order=2):
    return [float(value) for value in mp.diffs(function, mp.mpf(at), order)]


@pytest.mark.parametrize("x", [1e-9, 0.3, 1, 9.99, 10, 57.5, 1e9])
def test_stirlings_remainder(x):
    def exact(x):
        return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2

    assert_allclose(remainder(x, 3)[:, 0], derivatives(exact, x, 3), rtol=1e-10)


@pytest.mark.parametrize("size", [1e-3, 2.0, 1e5, 1e10])
@pytest.mark.parametrize(("y", "mean"), [(0, 3.0), (7, 3.0), (0, 2e6), (2_001_000, 2e6)])
def test_negative_binomial_with_large_theta_or_counts(size, y, mean):
    def exact(theta):
        k, mu = mp.exp(theta), mp.exp(np.log(mean))
        ways = mp.loggamma(y + k) - mp.loggamma(k) - mp.loggamma(y + 1)
        return -(ways + k * mp.log(k / (k + mu)) + y * mp.log(mu / (k + mu)))

    ours = in_first_parameter(NegativeBinomial(), y, np.log(mean), [np.log(size)])
    assert_allclose(ours, derivatives(exact, np.log(size)), rtol=1e-10, atol=1e-12)


def test_poisson_with_large_counts():
    y, eta = 2_001_000, np.log(2e6)
    ours = Poisson().loss(y * ONE, np.array([[eta]]), ONE, ONE[:0]).value
    ours += Poisson().normaliser(y * ONE, ONE, 0.0, ONE[:0]).value
    assert ours == pytest.approx(
        float(mp.exp(eta) - y * mp.mpf(eta) + mp.loggamma(y + 1)), abs=1e-12
    )


@pytest.mark.parametrize("log_df", [-20.0, 0.0, 10.0, 25.0])
def test_student_t_with_many_degrees_of_freedom(log_df):
    def exact(theta):
        df = 3 + mp.exp(theta)
        return mp.log(mp.sqrt(df) * mp.beta(df / 2, 0.5)) + (df + 1) / 2 * mp.log1p(4 / df)

    ours = in_first_parameter(StudentT(), 2.0, 0.0, [log_df, 0.0])
    assert_allclose(ours, derivatives(exact, log_df), rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("log_precision", [-5.0, 3.0, 14.0])
def test_beta_with_any_precision(log_precision):
    y = mp.mpf(0.731)

    def exact(theta):
        a, b = mp.exp(theta) / (1 + mp.exp(-1)), mp.exp(theta) / (1 + mp.exp(1))
        return mp.log(mp.beta(a, b)) - (a - 1) * mp.log(y) - (b - 1) * mp.log(1 - y)

    ours = in_first_parameter(Beta(), float(y), 1.0, [log_precision])
    assert_allclose(ours, derivatives(exact, log_precision), rtol=1e-8)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_a_wrong_certainty_costs_more_the_further_it_goes(link):
    for y, sign in ((0.0, 1), (1.0, -1)):
        losses = [
            Binomial(link).loss(y * ONE, np.array([[sign * size]]), ONE, ONE[:0]).value
            for size in (1.0, 10.0, 100.0, 700.0, 1e4)
        ]
        assert (np.diff(losses) > 0).all()


def test_a_separated_row_keeps_its_newton_step():
    loss = Binomial().loss(np.array([0.0, 1]), np.array([[-60.0, 60]]), np.ones(2), ONE[:0])
    assert_allclose(loss.gradient[0] / loss.hessian[0, 0], [1, -1])


@pytest.mark.parametrize("shape", [0.0102, 0.3, 1.0, 9.0, 98.0])
def test_the_tweedie_series_equals_the_sum_of_all_its_terms(shape):
    rates = np.array([1e-6, 0.2, 1.5, 8, 48, 52, 99, 700, 5000])
    ours = tweedie_series.series(np.log(rates), shape)[0]
    j = np.arange(1, 7000)[:, None]
    terms = stats.poisson.logpmf(j, rates) + stats.gamma.logpdf(rates * shape, j * shape)
    assert_allclose(ours, np.logaddexp.reduce(terms) + np.log(rates * shape), rtol=1e-9)
    for rate, together in zip(rates, ours, strict=True):
        assert_allclose(tweedie_series.series(np.log([rate]), shape)[0], together, rtol=1e-13)


@pytest.mark.parametrize("shape", [0.0102, 1.0, 98.0])
def test_the_saddlepoint_form_joins_the_series(shape):
    join = np.log(1e5 * (1 + 1 / shape))
    before, after = tweedie_series.series(join + np.array([-1e-12, 1e-12]), shape).T
    assert before[0] == pytest.approx(after[0], abs=1e-10)
    assert_allclose(before, after, rtol=1e-7, atol=1e-5)


@pytest.mark.parametrize("theta", [-4.0, -1.0, 0.5, 6.0])
@pytest.mark.parametrize("log_scale", [-9.0, 0.0, 3.0])
def test_the_tweedie_table_equals_the_series_row_by_row(theta, log_scale):
    random = np.random.default_rng(0)
    y = random.lognormal(size=3000) * (random.random(3000) < 0.9)
    w, theta = random.uniform(0.5, 2, 3000), np.array([theta])
    pooled = Tweedie().normaliser(y, w, log_scale, theta)
    parts = [
        Tweedie().normaliser(y[rows], w[rows], log_scale, theta)
        for rows in np.arange(3000).reshape(-1, 100)
    ]
    for field, tolerance in (("value", 1e-10), ("gradient", 1e-9), ("hessian", 1e-7)):
        direct = sum(getattr(part, field) for part in parts)
        assert_allclose(getattr(pooled, field), direct, rtol=tolerance, atol=tolerance * 3000)


@pytest.mark.parametrize("shape", [0.05, 1.0, 98.0])
def test_compound_poisson_quantiles_invert_the_plain_sum(shape):
    rates, j = np.array([0.01, 0.9, 5, 39, 45, 300, 3000]), np.arange(1, 4000)[:, None]
    for p in (0.025, 0.5, 0.999):
        x = compound_poisson.quantile(p, rates, shape)
        plain = np.exp(-rates) + (stats.poisson.pmf(j, rates) * stats.gamma.cdf(x, j * shape)).sum(
            0
        )
        assert_allclose(compound_poisson.cdf(x, rates, shape), plain, atol=1e-10)
        assert_allclose(plain, np.maximum(p, np.exp(-rates)), atol=1e-10)


@pytest.mark.parametrize("shape", [0.05, 1.0, 98.0])
@pytest.mark.parametrize("spread", [0.0, 1.5])
def test_quantiles_of_many_rows_equal_those_of_a_few(shape, spread):
    rates = np.random.default_rng(0).lognormal(2, spread, 9000)
    for p in (0.025, 0.975):
        many = compound_poisson.quantile(p, rates, shape)
        assert_allclose(many[:500], compound_poisson.quantile(p, rates[:500], shape), rtol=1e-9)
