"""Short runs of the studies in benchmarks/coverage.py, and the rates of false positives."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lissom
from benchmarks.coverage import NESTED, STUDIES, nested
from lissom.inference import sp_uncertainty
from lissom.inference.smooth_tests import smooth_tests
from tests.inference.examples import grouped

BY_NAME = {study.name: study for study in STUDIES}


def test_binomial_terms_are_covered_once_smoothness_is_averaged_over():
    rates = BY_NAME["binomial"].our_rates(15)
    assert rates["terms"]["coverage"] < 0.91 < rates["terms, averaged"]["coverage"]
    assert 0.9 < rates["linear predictor"]["coverage"] < 0.98
    assert rates["bands of terms"]["coverage"] > 0.88
    assert rates["terms, averaged"]["width"] < 1.05 * rates["terms, corrected"]["width"]


def test_a_band_of_slopes_finds_a_trend_and_still_holds_a_faint_wave():
    line, wave = (
        BY_NAME[name].our_rates(count)["band of slopes"]
        for name, count in (("a line", 100), ("a faint wave", 50))
    )
    assert line["power"] >= 0.85 and line["coverage"] >= 0.95
    assert wave["coverage"] >= 0.75  # the corrected covariance gives a half


def test_intervals_cover_a_step_that_a_shape_binds_beside():
    assert 0.91 < BY_NAME["shape, a step"].our_rates(25)["mean"]["coverage"] < 0.98


def test_a_quantile_of_many_skewed_rows_is_covered():
    rates = BY_NAME["quantile(0.1), 200,000 rows, lognormal(2)"].our_rates(3)
    assert rates["quantile"]["coverage"] > 0.88


@pytest.mark.parametrize(
    ("formula", "term"), [(NESTED, "s(room)"), (NESTED.replace("room, bs='re'", "z"), "s(z)")]
)
def test_null_p_values_are_uniform_beside_a_random_effect(formula, term):
    """At fixed smoothness the estimates are linear in y, so new responses need no new fits."""
    random = np.random.default_rng(0)
    data = nested(0, random)[0].assign(z=random.uniform(size=200))
    fit = lissom.gam(formula, data, sp={"s(school)": 1, term: 5})
    model, solution = fit.model, replace(fit.solution, scale=1.0)
    design = fit.design(data) @ model.to_coef(np.eye(model.size))
    places = [placed.beta for placed in model.placed if placed.term.kind == "random"]
    p_values = []
    for _ in range(1_000):
        y = random.normal(np.sin(5 * data["x"]) + random.normal(size=8)[np.arange(200) % 8])
        drawn = replace(solution, beta=solution.inverse.times(y @ design))
        p_values.append(smooth_tests(drawn, [model.part(term).beta], places, False)[0].p_value)
    # Three binomial errors either side of 5%. A curve's test is a little safe at a fixed sp.
    assert (0.03 if term == "s(room)" else 0.015) < np.mean(np.array(p_values) < 0.05) < 0.07
    assert term == "s(z)" or stats.kstest(p_values, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    "terms", ["s(x) + s(z) + s(g, bs='re')", "te(x, z) + s(x, bs='bs', m=c(3, 2, 1, 0), by=g)"]
)
def test_the_sweep_gives_the_correction_as_it_is_defined(terms):
    solution = lissom.gam(f"y ~ {terms}", grouped()[:300]).solution
    slopes, root = solution.total_penalty.slopes, solution.inverse.root
    mixing = np.random.default_rng(0).normal(size=(len(slopes),) * 2)
    halved = np.triu(1 - np.eye(root.shape[1]) / 2)
    triangles = [root.T @ (slopes.summed(each) @ root) * halved for each in mixing]
    rows, weights = sp_uncertainty._as_diagonals(slopes, root)
    found = sp_uncertainty._squared_triangles(rows, mixing @ weights)
    assert_allclose(found, sum(each @ each.T for each in triangles), atol=1e-6)


@pytest.mark.parametrize("rank", [None, 12])
def test_the_root_is_triangular_in_the_coefficients(rank):
    fit = lissom.gam("y ~ g + s(x, k=5, by=g) + te(x, z, k=3)", grouped()[:300])
    factor = fit.solution.inverse.root[:, :rank]
    root = sp_uncertainty._triangular_root(fit.model, factor @ factor.T)
    assert_allclose(root @ root.T, factor @ factor.T, atol=1e-9)
    assert_allclose(np.tril(fit.model.to_coef(root), -1), 0, atol=1e-9)


@pytest.mark.parametrize("terms", ["s(x)", "s(z)", "s(x) + s(z)", "te(x, z)", "x + (1 + x | g)"])
def test_the_aic_counts_the_corrected_edf_up_to_its_ceiling(terms):
    fit = lissom.gam(f"y ~ {terms}", data := grouped()[:100])
    gram = fit.design(data).T @ fit.design(data) / fit.scale
    hat = fit.cov @ gram
    wanted = min(np.vdot(fit.cov_corrected, gram), np.trace(2 * hat - hat @ hat))
    assert fit.n_parameters - 1 == pytest.approx(wanted, abs=1e-6)
