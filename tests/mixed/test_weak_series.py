"""Latent series so faint that the criterion has several minima, plateaus and valleys."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import lissom

FORMULA = "y ~ s(z) + ar1(t)"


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
