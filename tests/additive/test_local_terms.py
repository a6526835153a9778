import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lissom

TESTS = Path(__file__).parents[1]
CASES = json.loads((TESTS / "reference" / "local_terms.json").read_text())


def read(name):
    table = (
        lissom.datasets.wage()
        if name == "wage"
        else pd.read_csv(TESTS / "data" / f"{name}.csv").dropna()
    )
    return table.assign(w=1 + np.arange(1, len(table) + 1) % 3)


def simulated(n=200, seed=0, shared=0.5):
    random = np.random.default_rng(seed)
    x = random.uniform(size=n)
    z = shared * x + (1 - shared) * random.uniform(size=n)
    signal = np.sin(5 * x) + 3 * z**2
    table = pd.DataFrame({"x": x, "z": z, "u": random.uniform(size=n), "g": np.arange(n) % 5})
    return table.assign(
        y=signal + random.normal(scale=0.4, size=n), b=signal - 1 + random.logistic(size=n) > 0
    )


def curve_matrix(x, w, span):
    """Residuals to a local line's values, less their weighted least-squares line."""
    line, rows = np.column_stack([np.ones(len(x)), x]), []
    for own in line:
        distances = np.abs(x - own[1])
        kernel = (
            w * (1 - (distances / np.sort(distances)[int(span * len(x)) - 1]) ** 3).clip(0) ** 3
        )
        rows.append(own @ np.linalg.solve(line.T * kernel @ line, line.T * kernel))
    return (np.eye(len(x)) - line @ np.linalg.solve(line.T * w @ line, line.T * w)) @ np.array(rows)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_is_close_to_r_which_interpolates(case):
    data = read(case["file"])
    fit = lissom.gam(
        case["formula"], data, family=case["family"], weights="w" if case["weighted"] else None
    )
    rows, label = data.iloc[case["rows"]], list(fit.model.parts)[-1]
    link, term = fit.interval(rows, scale="link"), fit.effect(label, at=rows)
    share = 0.06 if "," in label else 0.015  # R's mesh is coarser for a surface
    assert fit.converged
    assert_allclose(link.fit, case["link"], atol=share * np.ptp(case["link"]))
    assert np.ptp(term.fit - case["last_term"]) < share * np.ptp(case["last_term"])
    assert_allclose(np.median(link.se / case["se"]), 1, rtol=0.02)
    assert_allclose(np.median(term.se / case["last_se"]), 1, rtol=0.02)
    assert_allclose(fit.deviance, case["deviance"], rtol=share)
    assert_allclose(fit.edf, case["edf"], rtol=1.5 * share)
    assert_allclose(1 - fit.deviance_explained, fit.deviance / case["null_deviance"], rtol=1e-7)


@pytest.mark.parametrize("shared", [0.5, 0.95])
def test_solves_the_backfitting_equations(shared):
    data, w = simulated(shared=shared), np.linspace(0.5, 2, 200)
    fit = lissom.gam("y ~ u + lo(x) + lo(z, span=0.7)", data, weights=w)
    plain = np.column_stack([np.ones(200), data[["u", "x", "z"]]])
    smoothers = [
        plain @ np.linalg.solve(plain.T * w @ plain, plain.T * w),
        curve_matrix(data.x.to_numpy(), w, 0.5),
        curve_matrix(data.z.to_numpy(), w, 0.7),
    ]
    system = np.block(
        [[np.eye(200) if j == k else own for k in range(3)] for j, own in enumerate(smoothers)]
    )
    parts = np.linalg.solve(system, np.concatenate([own @ data.y for own in smoothers]))
    assert_allclose(fit.fitted, parts.reshape(3, -1).sum(axis=0), atol=1e-6)
    assert_allclose(fit.edf, sum(map(np.trace, smoothers)), rtol=1e-7)
    assert_allclose(fit.scale, w @ fit.residuals**2 / (200 - fit.edf), rtol=1e-6)
    assert_allclose(fit.summary().smooths.edf.sum() + 2, fit.edf)


@pytest.mark.parametrize(
    ("response", "family", "other"),
    [
        ("y", "gaussian", "s(z)"),
        ("y", "gaussian", "s(z, shape='increasing') + offset(u)"),
        ("y", "student_t", "s(z) + s(factor(g), bs='re')"),
        ("b", "binomial", "s(z) + ns(u, 2)"),
        ("exp(y)", "gamma", "te(z, u)"),
        ("round(exp(y))", "negative_binomial", "s(z)"),
    ],
)
def test_other_terms_are_the_fit_with_the_curve_as_an_offset(response, family, other):
    data, options = (
        simulated(1000),
        {"family": family, "link": "log" if family == "gamma" else None},
    )
    fit = lissom.gam(f"{response} ~ {other} + lo(x)", data, **options)
    data["curve"] = fit.effect("lo(x)", at=data).fit
    twin = lissom.gam(f"{response} ~ {other} + x + offset(curve)", data, **options)
    assert fit.converged and np.corrcoef(data.curve, np.sin(5 * data.x))[0, 1] > 0.9
    assert_allclose(fit.predict(data, "link"), twin.predict(data, "link"), atol=1e-3)
    assert_allclose(fit.summary().smooths.edf[:-1], twin.summary().smooths.edf, atol=0.01)


def test_errors_allow_for_the_other_terms():
    """u is nearly a curve in x, and z is close to x, so each term's error is mostly the others'."""
    random = np.random.default_rng(0)
    x, noise = random.uniform(size=200), random.normal(size=(2, 200))
    data = pd.DataFrame({"x": x, "z": x + 0.1 * noise[0], "u": (2 * x - 1) ** 2 + 0.1 * noise[1]})
    truths = {"lo(x)": 0.3 * np.sin(5 * x), "lo(z)": 0.3 * np.cos(4 * data.z)}
    mean, covered = data.u + sum(truths.values()), []
    for _ in range(150):
        fit = lissom.gam("y ~ u + lo(x) + lo(z)", data.assign(y=mean + random.normal(size=200)))
        pairs = [(fit.effect(key, at=data), own - own.mean()) for key, own in truths.items()]
        pairs.append((fit.interval(data), mean))
        covered.append([((t.lower < truth) & (truth < t.upper)).mean() for t, truth in pairs])
        covered[-1].append(abs(fit.coef[1] - 1) < 1.972 * fit.cov[1, 1] ** 0.5)
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.02)
    assert_allclose(fit.summary().coefficients.se[1], fit.cov[1, 1] ** 0.5)


def test_a_term_of_noise_is_significant_about_one_time_in_twenty():
    fits = (lissom.gam("y ~ lo(u)", simulated(100, seed)) for seed in range(200))
    p_values = np.array([fit.summary().tables["smooths"]["p_value"][0] for fit in fits])
    assert 0.02 <= np.mean(p_values < 0.05) <= 0.08


def test_predicts_plots_and_saves_beside_many_random_levels(tmp_path):
    data = simulated(800).assign(g=np.arange(800) % 200)
    fit = lissom.gam("y ~ lo(x) + lo(z, u, degree=2) + s(factor(g), bs='re')", data)
    assert fit.coef_names[-6:] == ["lo(x).1", *(f"lo(z,u).{j}" for j in range(1, 6))]
    curves = sum(fit.effect(label, at=data).fit for label in ("lo(x)", "lo(z,u)"))
    others = fit.design(data)[:, :-6] @ fit.coef[:-6]
    assert_allclose(others + curves, fit.fitted, atol=1e-9)
    without = fit.predict(data.drop(columns="x"), exclude=["lo(x)"])
    assert_allclose(without + fit.effect("lo(x)", at=data).fit, fit.fitted, atol=1e-9)
    assert fit.effect("lo(z, u, degree = 2)").equals(fit.effect("lo(z,u)"))
    fit.save(tmp_path / "fit.lissom")
    loaded = lissom.load(tmp_path / "fit.lissom")
    assert_allclose(loaded.interval(data), fit.interval(data), atol=1e-9)
    assert str(loaded.summary()) == str(fit.summary()) and "Aliased" not in str(fit.summary())
    figure = fit.plot(residuals=True)
    assert figure.axes[1].get_ylabel().startswith("lo(x), edf")
    plt.close(figure)


def test_spans_can_be_tuned_and_models_compared():
    data = simulated()
    assert lissom.tune("y ~ z + lo(x, span={s})", data, s=[0.4, 5]).best_values == {"s": 0.4}
    small, large = lissom.gam("y ~ z + x", data), lissom.gam("y ~ z + lo(x)", data)
    table = lissom.anova(small, large)
    assert table.p_value[1] < 1e-6 and table.df[1] >= large.edf - 3 - 1e-9


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("lo(x, span=0)", {}, "above zero"),
        ("lo(x, span=0.001)", {}, "holds none"),
        ("lo(x, degree=3)", {}, "degree"),
        ("lo(x, spam=1)", {}, "span"),
        ("lo(x, 0.5)", {}, "given by name"),
        ("lo()", {}, "variables"),
        ("lo(x) + lo(x, span=1)", {}, "same variables"),
        ("0 + lo(x)", {}, "intercept"),
        ("lo(x)", {"rho": 0.5}, "rho"),
        ("lo(x)", {"family": "gaussian_ls"}, "gaussian_ls"),
    ],
)
def test_what_cannot_be_fitted_is_refused(right, options, message):
    with pytest.raises((lissom.DataError, lissom.FormulaError), match=message):
        lissom.gam(f"y ~ {right}", simulated(), **options)


def test_what_needs_joint_errors_is_refused():
    data = simulated()
    fit = lissom.gam("y ~ lo(x)", data)
    for call in (
        lambda: fit.interval(data, 0.9, "simultaneous"),
        lambda: fit.effect("lo(x)", kind="simultaneous"),
        lambda: fit.sample(data, 5),
        lambda: fit.derivative("lo(x)"),
    ):
        with pytest.raises(lissom.DataError, match=r"Use s\(\)"):
            call()


def test_predictions_in_long_batches_equal_those_in_short_ones():
    random = np.random.default_rng(0)
    x = random.gamma(2, size=300_000)
    fit = lissom.gam("y ~ lo(x)", {"x": x, "y": np.sin(x) + random.normal(size=len(x))})
    assert_allclose(fit.predict({"x": x})[::9_000], fit.predict({"x": x[::9_000]}), atol=1e-9)


@pytest.mark.parametrize("terms", ["lo(x) + lo(z)", "lo(x, z)"])
def test_the_fitted_rows_get_the_intervals_of_any_others(terms):
    x, z, noise = np.random.default_rng(0).normal(size=(3, 120))
    fit = lissom.gam(f"y ~ {terms}", {"y": np.sin(x) + z**2 + noise, "x": x, "z": z})
    whole, some = (fit.interval({"x": x[first:], "z": z[first:]}) for first in (0, 1))
    assert_allclose(whole[1:], some, atol=1e-10)
    assert len(fit.interval({"x": x[:0], "z": z[:0]})) == 0
