"""The criteria's derivatives against differences, and the fitter's answer against a search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import lissom
from benchmarks import minima, robustness
from lissom.additive import steps as pipeline
from lissom.additive.estimation import problem as posing
from lissom.fitting import outer
from lissom.inference.chi_squares import mixture_tail, mixture_tails

MODELS = [
    ("y ~ s(x) + te(z, v, k=3)", {}),
    ("y ~ s(x) + s(z) + g", {"method": "ML", "gamma": 1.3}),
    ("y ~ s(x) + te(z, v, k=3)", {"method": "GCV"}),
    ("y ~ s(z) + s(x, id, bs='fs', k=3)", {}),
    ("y ~ s(x, bs='bs', m=c(3, 2, 1, 0)) + s(z)", {}),
    ("y ~ s(x, bs='bs', m=c(3, 2, 1, 0)) + s(z)", {"method": "GCV"}),
    (
        "event ~ s(x, bs='bs', m=c(3, 3, 2, 1)) + s(id, bs='re')",
        {"family": "binomial", "method": "ML"},
    ),
    ("event ~ s(x) + s(z)", {"family": "binomial", "method": "GCV"}),
    ("event ~ s(x) + s(id, bs='re')", {"family": "binomial", "link": "probit"}),
    ("size ~ s(x) + s(z)", {"family": "gamma", "link": "log", "method": "ML"}),
    ("count ~ s(x) + s(z)", {"family": "negative_binomial"}),
    ("claim ~ s(x) + s(z)", {"family": "tweedie"}),
    (["y ~ s(x) + s(z)", "~ s(v, k=5)"], {"family": "gaussian_ls"}),
]


@pytest.mark.parametrize(("formula", "arguments"), MODELS)
def test_derivatives_match_differences(mixed, monkeypatch, formula, arguments):
    seen, conclude = [], pipeline.conclude
    monkeypatch.setattr(pipeline, "conclude", lambda *a: seen.append(a[1]) or conclude(*a))
    lissom.gam(formula, mixed, **arguments)
    best = seen[0].evaluation
    x = np.minimum(best.x, 4) + 0.1

    def at(point):
        return best.criterion.at(best.expansion, point)

    gradient, hessian = at(x).derivatives()
    for j, step in enumerate(1e-4 * np.eye(len(x))):
        up, down = at(x + step), at(x - step)
        assert (up.value - down.value) / 2e-4 == pytest.approx(gradient[j], rel=1e-5, abs=1e-5)
        slopes = (up.derivatives()[0] - down.derivatives()[0]) / 2e-4
        assert_allclose(hessian[j], slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("formula", "arguments"), MODELS)
def test_no_nearby_smoothing_scores_better(mixed, formula, arguments):
    fit = lissom.gam(formula, mixed, **arguments)
    for step in np.vstack([np.eye(len(fit.sp)), -np.eye(len(fit.sp))]) * 0.05:
        other = lissom.gam(formula, mixed, sp=fit.sp * np.exp(step), **arguments)
        assert (
            other.solution.criterion
            > fit.solution.criterion - 1e-7 * abs(fit.solution.criterion) ** 0.25
        )


def test_the_lower_of_two_minima_is_found():
    model = robustness.random_model(442)  # Newton alone stops 316 above the optimum
    fit = lissom.gam(**model)
    for sp in np.exp(np.arange(-30.0, 10, 4)):
        other = lissom.gam(**model, sp=[sp, -1, -1])
        assert fit.solution.criterion < other.solution.criterion + 1e-6


def test_a_pilot_sample_changes_nothing(monkeypatch):
    random, n = np.random.default_rng(5), 120_000
    data = {"x": random.uniform(size=n), "z": random.lognormal(size=n)}
    data["y"] = random.binomial(1, stats.norm.cdf(np.sin(6 * data["x"]) - np.tanh(data["z"])))
    piloted = lissom.gam("y ~ s(x) + s(z)", data, family="binomial")
    monkeypatch.setattr(posing, "SAMPLE_ROWS", n)
    plain = lissom.gam("y ~ s(x) + s(z)", data, family="binomial")
    assert piloted.edf == pytest.approx(plain.edf, abs=1e-3)
    assert_allclose(piloted.fitted, plain.fitted, atol=1e-4)


@pytest.mark.parametrize("first", range(0, 136, 34))
def test_random_models_converge(first):
    assert {robustness.outcome(seed) for seed in range(first, first + 34)} == {"converged"}


def test_a_spread_that_collapses_is_fitted_from_a_smoother_start():
    assert robustness.outcome(507) == "converged"
    model = robustness.random_model(507)  # its first search stalls, at 154
    fit = lissom.gam(**model)
    assert fit.criterion < lissom.gam(**model, sp=[1] + [np.inf] * 4).criterion


OTHER_FAMILIES = {
    "gaussian": [(None, "identity"), ("student_t", None)],
    "binomial": [(None, "cloglog"), ("quasibinomial", "probit")],
    "poisson": [(None, "sqrt"), ("negative_binomial", None)],
}


@pytest.mark.parametrize("seed", range(5_000, 5_016))
def test_a_converged_fit_has_no_gradient_left(seed):
    """By differences of refits, on models that played no part in choosing the tolerances."""
    model = minima.random_model(seed)
    assert minima.left_to_gain(model, list(minima.METHODS)[seed % 3]) < 1e-6
    family, link = OTHER_FAMILIES[model["family"]][seed % 2]
    other = model | {"family": family or model["family"], "link": link}
    assert minima.left_to_gain(other, "REML") < 1e-6


def test_gcv_finds_the_lower_of_two_minima():
    several = 0
    for seed in range(40):
        random = np.random.default_rng(seed)
        x = random.uniform(size=80)
        data = {"x": x, "y": x + 0.4 * np.sin(30 * x) + random.normal(size=80)}
        model = {"formula": "y ~ s(x, k=20)", "data": data, "method": "GCV"}
        grid = np.array([lissom.gam(**model, sp=[sp]).criterion for sp in np.exp(np.r_[-14:8])])
        several += (np.diff(np.sign(np.diff(grid))) < 0).any()
        assert lissom.gam(**model).criterion < grid.min() * (1 + 1e-4)
    assert several > 5


def test_a_fit_that_is_cut_short_says_why(mixed, monkeypatch):
    monkeypatch.setattr(outer, "_MOST_ITERATIONS", 1)
    with pytest.warns(lissom.FitWarning, match="still improving when its iterations ran out"):
        fit = lissom.gam("event ~ s(x) + s(z)", mixed, family="binomial")
    assert not fit.converged and fit.status == "iteration limit"


@pytest.mark.parametrize("scale_df", [np.inf, 3, 40, 1e6])
@pytest.mark.parametrize("statistic", [1e-3, 0.7, 4, 30, 150])
@pytest.mark.parametrize("count", [1, 2, 7, 400])
def test_mixture_tail_with_equal_weights(count, statistic, scale_df):
    exact = stats.chi2(count) if np.isinf(scale_df) else stats.f(count, scale_df, scale=count)
    got = mixture_tail(2.5 * statistic * count**0.5, np.full(count, 2.5), scale_df)
    assert got == pytest.approx(exact.sf(statistic * count**0.5), rel=1e-4, abs=1e-250)


@pytest.mark.parametrize("scale_df", [np.inf, 3, 40])
def test_tails_on_both_sides_are_found_together(scale_df):
    statistics, df = np.array([0, 1e-3, 4, 150, 20, 500]), np.array([2, 2, 3, 5, 60, 60])
    counts = np.column_stack([df - 2, np.ones((6, 2))])
    exact = stats.chi2(df) if np.isinf(scale_df) else stats.f(df, scale_df, scale=df)
    got = mixture_tails(statistics, np.ones((6, 3)), counts, scale_df)
    assert got == pytest.approx(exact.sf(statistics), rel=1e-7, abs=0)


def test_mixture_tail_with_unequal_weights():
    wanted = integrate.quad(
        lambda u: stats.chi2.sf(5 - 0.3 * u * u, 3) * 2 * stats.norm.pdf(u), 0, 9
    )
    assert mixture_tail(5, np.array([1, 1, 1, 0.3])) == pytest.approx(wanted[0], rel=1e-6)


@pytest.mark.parametrize("terms", ["s(x) + te(x, v, k=4)", "x + s(z) + te(x, z, v, k=3)"])
def test_rounding_decides_neither_the_dropped_columns_nor_the_start(mixed, terms):
    fits = [lissom.gam(f"y ~ {terms}", mixed.sample(frac=1, random_state=s)) for s in range(5)]
    for fit in fits[1:]:
        assert fit.solution.criterion == pytest.approx(fits[0].solution.criterion, abs=1e-5)
        natural, first = (np.abs(each.model.placed[-1].term.natural) for each in (fit, fits[0]))
        np.testing.assert_allclose(natural, first, atol=1e-5)


def test_a_step_on_an_eighth_of_the_rows_changes_no_answer(monkeypatch):
    from lissom.fitting import fitter

    random, n = np.random.default_rng(0), 600_000
    x, rare = np.sort(random.lognormal(size=n)), random.random(n) < 1e-4
    data = {"x": x, "g": np.where(rare, "rare", "common")}
    data["y"] = random.random(n) < 0.02 * np.tanh(x) + 0.2 * rare
    new = {name: values[rare | (np.arange(n) % 999 == 0)] for name, values in data.items()}
    refine, sizes = fitter._refined, []

    def fitted(refined):
        monkeypatch.setattr(fitter, "_refined", refined)
        return lissom.gam("y ~ s(x, bs='cr') + g", data).interval(new, scale="link")

    def watched(problem, rough):
        sizes.append((found := refine(problem, rough)).criterion.n_rows)
        return found

    stepped, plain = fitted(watched), fitted(lambda _, rough: rough)
    assert sizes == [n // 8]
    assert np.abs((stepped["fit"] - plain["fit"]) / plain["se"]).max() < 0.01
    assert np.abs(stepped["se"] / plain["se"] - 1).max() < 0.01
