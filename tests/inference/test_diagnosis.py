import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

import lissom
from tests.inference.examples import RESPONSES, R, fitted, simulated, table

_random = np.random.default_rng(1)
X, Z = _random.uniform(size=(2, 500))
NOISE = _random.normal(size=500)
COVARIATES = {"x": X, "z": Z, "t": np.arange(500), "twin": X + _random.normal(0, 0.03, 500)}
SERIES = lfilter([1], [1, -0.6], NOISE)


@pytest.mark.parametrize("family", RESPONSES)
def test_a_sound_model_has_normal_residuals_and_no_advice(family):
    diagnosis = fitted(family).diagnose()
    assert diagnosis.advice == []
    assert stats.kstest(diagnosis.residuals["quantile_residual"], "norm").pvalue > 0.001
    assert "s(x)" in repr(diagnosis)


@pytest.mark.parametrize(
    ("formula", "y", "options", "advice"),
    [
        ("y ~ s(x)", np.sin(30 * X) + NOISE, {}, "s(x): k=10 may be too small; try 20."),
        ("y ~ s(x, bs='cc', k=5)", np.sin(10 * np.pi * X) + NOISE, {}, "k=5 may be too small"),
        ("y ~ te(x, z, k=3)", 3 * np.sin(9 * X * Z) + NOISE, {}, "try c(6, 6)"),
        ("y ~ x", np.sin(6 * X) + NOISE, {}, "try s(x)"),
        ("y ~ s(x)", _random.poisson(np.exp(1 + NOISE)), {"family": "poisson"}, "negative_bin"),
        ("y ~ s(x)", 5 * X + NOISE * (0.2 + X), {}, "spread grows"),
        ("y ~ s(x)", X + _random.standard_t(3, 500), {}, "student_t"),
        ("y ~ s(x)", X + _random.gamma(2, size=500), {}, "skewed to the right"),
        ("y ~ s(x) + s(twin)", 3 * np.sin(5 * X) + NOISE, {}, "chiefly s(twin)"),
        ("y ~ s(t)", SERIES, {}, "try rho=0."),
        ("y ~ s(x)", np.where(X.max() == X, 300, NOISE), {}, f"Row {X.argmax()} "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_gets_its_advice_first(formula, y, options, advice):
    assert advice in lissom.gam(formula, COVARIATES | {"y": y}, **options).diagnose().advice[0]


def test_modelled_correlation_and_an_exact_fit_need_no_advice():
    assert lissom.gam("y ~ s(t)", COVARIATES | {"y": SERIES}, rho=0.6).diagnose().advice == []
    assert lissom.gam("y ~ s(x)", COVARIATES | {"y": 2 * X}).diagnose().advice == []


@pytest.mark.parametrize("case", R["corrected"], ids=lambda case: case["formula"])
def test_concurvity_and_influence_are_mgcvs(case):
    found = lissom.gam(case["formula"], table(case["table"]), family=case["family"]).diagnose()
    assert_allclose(found.concurvity["worst"], case["worst"], atol=1e-4)
    assert_allclose(found.concurvity["observed"], case["observed"], atol=1e-4)
    assert found.residuals["leverage"].max() == pytest.approx(case["largest_leverage"], rel=1e-3)
    assert found.influence["cooks_distance"][0] == pytest.approx(case["largest_cooks"], rel=1e-3)


def test_rows_are_numbered_as_in_the_callers_table():
    data = simulated("gaussian", 60).assign(w=lambda d: (d.index != 9) * 1.0)
    data.loc[4, "x"], data.loc[30, "y"] = np.nan, 50
    with pytest.warns(lissom.FitWarning):
        diagnosis = lissom.gam("y ~ s(x)", data, weights="w").diagnose()
    assert list(diagnosis.residuals["row"]) == [row for row in range(60) if row not in (4, 9)]
    assert diagnosis.influence["row"][0] == 30


def test_many_rows_are_sampled():
    diagnosis = fitted("gaussian", 70_000).diagnose()
    assert len(diagnosis.residuals) < 20_000 and {"x", "z"} < set(diagnosis.influence)
    assert len(diagnosis.plot().axes) == 4
    plt.close("all")
