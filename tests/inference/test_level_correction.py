"""Weak random effects of many levels, whose errors the choice of smoothness widens most."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lissom
from lissom.fitting import curvature
from lissom.linalg import block_diagonal
from lissom.smooths import markov_field
from lissom.terms import building

MAP = "s(a, bs='mrf', xt=list(nb=near))"
NEAR = {
    str(i): [str(j) for j in (i - 16, i - 1, i + 1, i + 16) if 0 <= j < 160] for i in range(160)
}


def weak_effects(seed, n=1_500):
    random = np.random.default_rng(seed)
    (x, z), (a, b) = random.uniform(size=(2, n)), random.integers(160, size=(2, n))
    effects = random.normal(0, 0.12, (3, 160))
    eta = np.sin(5 * z) + effects[0, a] + effects[1, a] * (2 * x - 1) + effects[2, b]
    columns = {"y": random.normal(eta), "count": random.poisson(np.exp(eta)), "x": x, "z": z}
    return pd.DataFrame(columns | {"a": a.astype(str), "b": b.astype(str), "c": a // 5})


def both_routes(monkeypatch, formula, data, **options):
    grouped = lissom.gam(formula, data, env={"near": NEAR}, **options)
    monkeypatch.setattr(building, "_MOST_UNGROUPED", 10_000)
    monkeypatch.setattr(markov_field, "_MOST_DENSE_REGIONS", 10_000)
    dense = lissom.gam(formula, data, env={"near": NEAR}, **options)
    assert grouped.model.grouped and not dense.model.grouped
    return grouped, dense


def corrected_errors(fits, data):
    return [fit.interval(data[::7], corrected=True)["se"] for fit in fits]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
@pytest.mark.parametrize(
    "term", ["(1 | a)", "(1 + x | a)", "s(x, factor(c), bs='fs', k=5)", "(1 | a) + (1 | b)"]
)
def test_level_by_level_agrees_with_dense_algebra(monkeypatch, term, response, family, seed):
    data, formula = weak_effects(seed), f"{response} ~ s(z) + x + {term}"
    grouped, dense = both_routes(monkeypatch, formula, data, family=family)
    assert_allclose(*corrected_errors((grouped, dense), data), rtol=0.03)
    assert grouped.aic == pytest.approx(dense.aic, abs=0.5)


@pytest.mark.parametrize("method", ["REML", "ML"])
@pytest.mark.parametrize(
    "terms", ["(1 | a) + (1 | b)", "(1 | a) + (0 + x | a)", "(1 + x | a) + (1 | b)", "(1 + x | a)"]
)
def test_variances_have_the_dense_intervals(monkeypatch, terms, method):
    monkeypatch.setattr(block_diagonal, "_MOST_ROWS_FOR_PAIRS", 0)
    fits = both_routes(monkeypatch, f"y ~ s(z) + x + {terms}", weak_effects(0), method=method)
    ends = [fit.variance_components()[["lower", "upper"]] for fit in fits]
    assert_allclose(*ends, rtol=0.01, atol=0.002)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("term", [MAP, "ar1(t)", "ar1(t %% 20 | run)"])
def test_linked_levels_agree_with_dense_algebra(monkeypatch, term, seed):
    data = weak_effects(seed, 400).assign(t=np.arange(400), run=np.arange(400) // 20)
    data["y"] += 0.3 * np.sin((data.a.astype(int) if term == MAP else data.t) / 6)
    grouped, dense = both_routes(monkeypatch, f"y ~ s(z) + x + {term}", data)
    assert_allclose(*corrected_errors((grouped, dense), data), rtol=0.05)
    assert grouped.aic == pytest.approx(dense.aic, abs=max(2, 0.08 * dense.edf))


def test_the_average_information_serves_for_variances_that_are_well_known(monkeypatch):
    data, random = weak_effects(0, 6_000), np.random.default_rng(1)
    a, b = random.integers(600, size=(2, len(data)))
    data = data.assign(a=a, b=b, y=data.y + random.normal(size=600)[a] + random.normal(size=600)[b])
    averaged = lissom.gam("y ~ s(z) + (1 | a) + (1 | b)", data)
    monkeypatch.setattr(curvature, "_MOST_VARIANCE", 0)
    exact = lissom.gam("y ~ s(z) + (1 | a) + (1 | b)", data)
    assert not np.array_equal(averaged.solution.sp_hessian, exact.solution.sp_hessian)
    assert_allclose(*corrected_errors((averaged, exact), data), rtol=1e-3)
    assert averaged.aic == pytest.approx(exact.aic, abs=0.1)


@pytest.mark.parametrize("terms", ["(1 + x | a)", "(1 | a) + (1 | b)"])
def test_intervals_effects_and_draws_have_the_corrected_covariance(terms):
    data = weak_effects(0)
    fit, new = lissom.gam(f"y ~ s(z) + x + {terms}", data), data[:20]

    def errors_of(design):
        return np.sqrt(np.einsum("ij,jk,ik->i", design, fit.cov_corrected, design))

    design = fit.design(new)
    assert_allclose(fit.interval(new, corrected=True)["se"], errors_of(design), rtol=1e-7)
    draws = fit.sample(new, 20_000, seed=0, corrected=True)
    assert_allclose(draws.std(axis=1), errors_of(design), rtol=0.02)
    placed = next(each for each in fit.model.placed if each.grouped)
    own = np.zeros_like(design)
    own[:, placed.coef] = design[:, placed.coef]
    effect = fit.effect(placed.term.label, at=new, corrected=True)
    assert_allclose(effect["se"], errors_of(own), rtol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_slopes_of_few_levels_beside_crossed_effects_agree_with_dense_algebra(monkeypatch, seed):
    data = weak_effects(seed).eval("few = c % 8")
    formula = "y ~ s(z) + x + (1 + x | few) + (1 | a) + (1 | b)"
    grouped, dense = both_routes(monkeypatch, formula, data)
    assert grouped.criterion == pytest.approx(dense.criterion, abs=1e-4)
    assert_allclose(*corrected_errors((grouped, dense), data), rtol=0.03)


def test_a_map_with_no_variance_adds_nothing_to_the_aic(monkeypatch):
    data = weak_effects(0)
    data["y"] -= data.groupby("a").y.transform("mean") - data.groupby("a").z.transform("mean")
    data["y"] += np.random.default_rng(0).normal(0, 0.3, 160)[data.b.astype(int)]
    grouped, dense = both_routes(monkeypatch, f"y ~ z + {MAP} + (1 | b)", data)
    assert grouped.summary().smooths.edf[0] < 0.01
    assert grouped.aic == pytest.approx(dense.aic, abs=0.5)
