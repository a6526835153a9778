"""Weak random effects of many levels, whose errors the choice of smoothness widens most."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lissom
from lissom.terms import building


def weak_effects(seed, n=1_500):
    random = np.random.default_rng(seed)
    (x, z), (a, b) = random.uniform(size=(2, n)), random.integers(160, size=(2, n))
    effects = random.normal(0, 0.12, (3, 160))
    eta = np.sin(5 * z) + effects[0, a] + effects[1, a] * (2 * x - 1) + effects[2, b]
    columns = {"y": random.normal(eta), "count": random.poisson(np.exp(eta)), "x": x, "z": z}
    return pd.DataFrame(columns | {"a": a.astype(str), "b": b.astype(str), "c": a // 5})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
@pytest.mark.parametrize("term", ["(1 | a)", "(1 + x | a)", "s(x, factor(c), bs='fs', k=5)"])
def test_level_by_level_agrees_with_dense_algebra(monkeypatch, term, response, family, seed):
    data, formula = weak_effects(seed), f"{response} ~ s(z) + x + {term}"
    grouped = lissom.gam(formula, data, family=family)
    monkeypatch.setattr(building, "_MOST_UNGROUPED", 10_000)
    dense = lissom.gam(formula, data, family=family)
    assert grouped.model.grouped and not dense.model.grouped
    errors = [fit.interval(data[::7], corrected=True)["se"] for fit in (grouped, dense)]
    assert_allclose(*errors, rtol=0.03)
    assert grouped.aic == pytest.approx(dense.aic, abs=0.5)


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
