"""Latent series so faint that the criterion has several minima, plateaus and valleys."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import lissom
from lissom.fitting.criteria import Criterion

FORMULA = "y ~ s(z) + ar1(t)"
DRAWS = [(0, 0), (2, 0), (3, 0.3), (5, 1)]


def series(seed, n, rho=0.0, sd=0.0, family="gaussian"):
    random = np.random.default_rng(seed)
    z, states = random.uniform(size=n), lfilter([1], [1, -rho], random.normal(size=n + 500))[500:]
    eta = np.sin(5 * z) + states * sd * np.sqrt(1 - rho**2)
    y = random.normal(eta) if family == "gaussian" else random.poisson(np.exp(eta))
    return pd.DataFrame({"y": y, "z": z, "t": np.arange(n)})


@pytest.mark.parametrize(
    ("seed", "rho", "sd", "family"),
    [(1, -0.9, 0.3, "gaussian"), (9, 0.99, 0.3, "gaussian"), (0, 0.99, 0.15, "poisson")],
)
def test_no_given_correlation_beats_the_chosen_one(seed, rho, sd, family):
    data = series(seed, 1_000, rho, sd, family)
    fit = lissom.gam(FORMULA, data, family=family)
    for log_odds in (-4.5, -3, 3, 4.5, 6):
        given = lissom.gam(FORMULA, data, family=family, sp=[-1, -1, np.exp(log_odds)])
        assert fit.criterion < given.criterion + 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_a_series_that_trades_with_the_residuals_converges_with_sane_errors(seed):
    data = series(seed, 400)
    fit = lissom.gam(FORMULA, data)
    assert fit.converged
    assert fit.interval(data, corrected=True)["se"].mean() < data.y.std()


@pytest.mark.parametrize("n", [120, 400])
@pytest.mark.parametrize(
    ("others", "seed", "sd"),
    [
        *((others, seed, sd) for others in ("s(z) + z", "s(t) + (1 | few)") for seed, sd in DRAWS),
        ("z + (1 + z | many)", 5, 1),
    ],
)
def test_its_test_is_the_likelihood_ratio_of_two_fits(others, seed, sd, n):
    data = series(seed, n, 0.8, sd).eval("few = t % 7").eval("many = t % 80")
    fit, without = (lissom.gam(f"y ~ {others}{more}", data) for more in (" + ar1(t)", ""))
    row, ratio = fit.summary().smooths.iloc[-1], 2 * (without.criterion - fit.criterion)
    assert row.term == "ar1(t)" and row.ref_df == 2
    assert 2 * row.statistic == pytest.approx(ratio, abs=0.01)
    assert row.p_value == pytest.approx(np.exp(-ratio / 2), rel=0.01)


def test_a_count_has_nearly_that_ratio(tmp_path):
    data = series(3, 400, 0.8, 0.3, "poisson")
    fit, without = (lissom.gam(each, data, family="poisson") for each in (FORMULA, "y ~ s(z)"))
    fit.save(tmp_path / "fit.lissom")
    found = lissom.load(tmp_path / "fit.lissom").summary().smooths.statistic.iloc[-1]
    assert found == pytest.approx(2 * (without.criterion - fit.criterion), rel=0.1)


@pytest.mark.parametrize(
    ("formula", "options"),
    [([FORMULA, "~ 1"], {"family": "gaulss"}), (FORMULA, {"method": "GCV"})],
)
def test_a_fit_that_collapses_on_the_rows_is_refused(formula, options):
    with pytest.raises(lissom.DataError, match=r"ar1\(t\) passes through every row"):
        lissom.gam(formula, series(7, 140, 0.6, 5), **options)


def test_a_series_with_no_noise_beside_it_says_so_and_is_still_found():
    data = series(0, 300).assign(
        y=lfilter([1], [1, -0.6], np.random.default_rng(1).normal(size=300))
    )
    fit, without = lissom.gam("y ~ ar1(t)", data), lissom.gam("y ~ 1", data)
    assert "ar1(t) has taken nearly all" in str(fit.summary())
    assert fit.summary().smooths.p_value[0] < 1e-10
    assert lissom.anova(without, fit).p_value.iloc[-1] < 1e-10


@pytest.mark.parametrize("seed", range(4))
def test_the_search_does_not_zigzag_in_the_correlation(monkeypatch, seed):
    data, at, count = series(seed, 600, family="poisson"), Criterion.at, itertools.count()
    monkeypatch.setattr(Criterion, "at", lambda *given: (next(count), at(*given))[1])
    assert lissom.gam("y ~ z + ar1(t)", data, family="nb").converged
    assert next(count) < 150


def test_a_local_term_beside_a_series_with_no_noise_is_refused():
    data = series(0, 300)
    data["y"] = data.z + lfilter([1], [1, -0.6], np.random.default_rng(1).normal(size=300))
    with pytest.raises(lissom.DataError, match=r"no residuals for lo\(\)"):
        lissom.gam("y ~ lo(z) + ar1(t)", data)


@pytest.mark.parametrize("seed", [29, 41, 46, 174])
def test_a_series_that_could_take_the_spread_scores_no_worse_than_none(seed):
    data, random = series(seed, 80), np.random.default_rng(seed + 1_000)
    data["y"] = random.gamma(4, np.exp(np.sin(5 * data.z)))
    options = {"family": "gamma", "link": "log", "method": "ML"}
    fit, without = (lissom.gam(formula, data, **options) for formula in (FORMULA, "y ~ s(z)"))
    assert fit.converged and fit.criterion < without.criterion + 1e-3
