"""Both sides of each threshold in docs/shortcuts.md, on awkward data."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lissom
from lissom.additive.backfitting import local_errors
from lissom.additive.estimation import problem
from lissom.additive.large import partitions, sketch
from lissom.bases import two_levels
from lissom.fitting import fitter, outer, solution
from lissom.inference import bands
from lissom.linalg import block_diagonal, stiff
from lissom.linalg.arrow import Arrow
from lissom.selection import shrinkage
from lissom.terms import building


@cache
def awkward(n):
    """Sorted rows, heavy tails, a narrow feature, a huge offset, a rare level and rare events."""
    random = np.random.default_rng(0)
    x, u = np.sort(random.standard_t(3, n)), random.uniform(size=n)
    g = np.where(np.arange(n) % (n // 40) == 7, "rare", "common")
    a, b = np.minimum(random.zipf(1.3, (2, n)) * 7 % 211, 200)
    f = np.tanh(x) + np.exp(-((30 * (u - 0.4)) ** 2)) + (g == "rare") + 0.4 * np.sin(a) + b % 3 / 4
    responses = {
        "y": 1e6 + f + random.standard_t(4, n),
        "count": random.poisson(np.exp(f - 2)),
        "event": random.uniform(size=n) < np.where(g == "rare", 0.3, 0.005 * np.exp(f / 2)),
    }
    return pd.DataFrame({"x": x, "t": 1.7e9 + 3600 * u, "g": g, "a": a, "b": b} | responses)


def telling_rows(data):
    return pd.concat([data[:5], data[-5:], data[:: len(data) // 100], data[data.g == "rare"][:5]])


def gaps(fit, exact, data):
    """The largest move of the fit, and of its errors, in standard errors."""
    ours, theirs = (each.interval(telling_rows(data), scale="link") for each in (fit, exact))
    return [((ours[name] - theirs[name]).abs() / theirs["se"]).max() for name in ("fit", "se")]


@pytest.mark.parametrize(("response", "family"), [("event", "binomial"), ("count", "poisson")])
def test_the_pilot_and_the_kept_products(monkeypatch, response, family):
    data, formula = awkward(110_000), f"{response} ~ s(x, bs='cr') + s(t, k=20) + g"
    quick = lissom.gam(formula, data, family=family)
    monkeypatch.setattr(fitter, "_pilot", lambda _: None)
    monkeypatch.setattr(solution, "_last_pass_serves", lambda *_: False)
    monkeypatch.setattr(
        outer._TrustRegion, "plentiful", property(lambda _: False, lambda *_: None), False
    )
    assert max(gaps(quick, lissom.gam(formula, data, family=family), data)) < 0.01


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
@pytest.mark.parametrize(
    ("groups", "module", "name", "value"),
    [
        ("a", building, "_MOST_UNGROUPED", 10_000),
        ("a", block_diagonal, "_MOST_ROWS_FOR_PAIRS", 0),
        ("ab", fitter, "_MOST_DENSE_FROM_AFAR", 0),
    ],
    ids=["grouping", "average information", "rough start"],
)
def test_routes_of_many_levels(monkeypatch, response, family, groups, module, name, value):
    data = awkward(3_000)
    formula = f"{response} ~ s(x, bs='cr') + t + g" + "".join(f" + (1 | {g})" for g in groups)
    one = lissom.gam(formula, data, family=family)
    assert len(one.model.grouped) == len(groups)
    monkeypatch.setattr(module, name, value)
    other = lissom.gam(formula, data, family=family)
    assert max(gaps(one, other, data)) < 0.01
    assert one.aic == pytest.approx(other.aic, abs=0.5)
    corrected = [fit.interval(telling_rows(data), corrected=True)["se"] for fit in (one, other)]
    assert_allclose(*corrected, rtol=0.05)
    assert_allclose(*(np.log(fit.summary().smooths["p_value"] + 1e-9) for fit in (one, other)), 0.1)


def test_a_quantiles_sample(monkeypatch):
    data, formula = awkward(70_000), "y ~ s(x, bs='cr') + t + g"
    quick = lissom.gam(formula, data, family="quantile(0.2)")
    monkeypatch.setattr(problem, "SAMPLE_ROWS", len(data))
    moved, errors = gaps(quick, lissom.gam(formula, data, family="quantile(0.2)"), data)
    assert moved < 0.05 and errors < 0.05


@pytest.mark.parametrize("terms", ["s(x, bs='cr') + s(t) + g", "s(x, bs='cr') + (1 | a)"])
def test_a_band_over_many_rows_errs_on_the_wide_side(monkeypatch, terms):
    data = awkward(3_000)
    fit, new = lissom.gam(f"y ~ {terms}", data), data[:: 1 if "g" in terms else 3]
    stretched = fit.interval(new, kind="simultaneous")
    monkeypatch.setattr(bands, "_MOST_ROWS", len(new))
    monkeypatch.setattr(bands, "_MOST_GROUPED_ROWS", len(new))
    exact = fit.interval(new, kind="simultaneous")
    ratios = (stretched["upper"] - stretched["fit"]) / (exact["upper"] - exact["fit"])
    assert ratios.between(0.99, 1.08).all()


def test_the_errors_of_a_local_term_on_many_sites(monkeypatch):
    data, formula = awkward(4_200), "y ~ lo(x) + t + g"
    thinned = lissom.gam(formula, data)
    monkeypatch.setattr(local_errors, "_MOST_SITES", len(data) + 1)
    assert max(gaps(thinned, lissom.gam(formula, data), data)) < 0.05


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_a_streamed_fit(monkeypatch, tmp_path, response, family):
    data, formula = awkward(30_000), f"{response} ~ s(x) + s(t, bs='ps', k=20) + g"
    data.to_parquet(tmp_path / "rows.parquet", row_group_size=7_000)
    monkeypatch.setattr(partitions, "MOST_HELD_CELLS", 0)
    monkeypatch.setattr(sketch, "SAMPLED_ROWS", 4_096)
    fits = [lissom.gam(formula, each, family=family) for each in (tmp_path / "rows.parquet", data)]
    assert max(gaps(*fits, data)) < 0.01


@pytest.mark.parametrize("formula", ["event ~ ns(x, 4) + t + g", "event ~ tanh(x) + t"])
@pytest.mark.parametrize("method", [lissom.ridge, lissom.lasso])
def test_folds_by_one_step_choose_as_refits_do(monkeypatch, method, formula):
    data = awkward(30_000)
    alphas = np.geomspace(1e-2, 1e-5, 7)
    quick = method(formula, data, alphas, family="binomial", folds=5)
    monkeypatch.setattr(shrinkage, "_MANY_ROWS", len(data) + 1)
    exact = method(formula, data, alphas, family="binomial", folds=5)
    assert_allclose(quick.scores.score, exact.scores.score, rtol=1e-3)
    assert quick.alpha == exact.alpha


@pytest.mark.parametrize("n_sensors", [30, 40])
@pytest.mark.parametrize("terms", ["t * sensor", "0 + sensor + t:sensor", "0 + sensor + t"])
def test_slopes_within_an_hour_for_any_number_of_sensors(monkeypatch, tmp_path, terms, n_sensors):
    random = np.random.default_rng(0)
    hours, sensor = np.sort(random.uniform(size=6_000)), random.integers(3, n_sensors, size=6_000)
    sensor[[1, 1_001, 4_000]], sensor[[2, 5_000]], sensor[3] = 0, 1, 2  # the last has no slope
    t = pd.Timestamp("2024-05-01") + pd.to_timedelta(hours, "h")
    y = random.normal(np.sin(sensor) * hours, 0.1)
    data = pd.DataFrame({"t": t, "sensor": sensor.astype(str), "y": y})
    data.to_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr(partitions, "MOST_HELD_CELLS", 0)
    monkeypatch.setattr(sketch, "SAMPLED_ROWS", 512)
    levels = np.eye(n_sensors)[sensor]
    design = np.column_stack([levels, hours if terms[-2:] == " t" else levels * hours[:, None]])
    for source in (data, tmp_path / "rows.parquet"):
        fit = lissom.gam(f"y ~ {terms}", source)
        assert_allclose(fit.predict(data), design @ np.linalg.lstsq(design, y)[0], atol=1e-6)
        assert len(fit.solution.aliased) == (terms[-2:] != " t")


@pytest.mark.parametrize("centres", ["t, x, k=220", "t, x, k=220, m=3", "x, a, b, k=220"])
def test_a_large_plate_summed_in_its_radial_functions(monkeypatch, centres):
    data, formula = awkward(2_500), f"count ~ s({centres}) + g"
    data = data.assign(t=data.t / 1e3, a=data.a / 50, b=data.b / 50)
    monkeypatch.setattr(two_levels, "_MOST_CANCELLATION", 0)
    plain = lissom.gam(formula, data, family="poisson")
    assert not plain.model.matrix_for(len(data)).layouts[0].plates
    monkeypatch.undo()
    quick = lissom.gam(formula, data, family="poisson")
    assert quick.model.matrix_for(len(data)).layouts[0].plates
    assert max(gaps(quick, plain, data)) < 1e-5
    assert_allclose(quick.predict(data), plain.predict(data), rtol=1e-5)


@pytest.mark.parametrize("method", ["REML", "ML"])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_a_search_without_the_stiff_coefficients(monkeypatch, response, family, method):
    data, random = awkward(1_000), np.random.default_rng(1)
    noise = {f"z{j}": np.tanh(data.x) + random.normal(size=len(data)) for j in range(22)}
    data = data.assign(**noise)
    formula = f"{response} ~ g + " + " + ".join(f"s({z}, bs='cr')" for z in ["x", "t", *noise])
    quick = lissom.gam(formula, data, family=family, method=method)
    penalty, information = quick.solution.penalty, Arrow(quick.solution.information)
    assert isinstance(stiff.inverse_for_search(information, penalty), stiff._WithoutStiff)
    monkeypatch.setattr(stiff, "_LEAST_SIZE", 10_000)
    plain = lissom.gam(formula, data, family=family, method=method)
    assert max(gaps(quick, plain, data)) < 1e-3
    assert quick.criterion == pytest.approx(plain.criterion, abs=1e-6)
    assert quick.aic == pytest.approx(plain.aic, abs=1e-2)
