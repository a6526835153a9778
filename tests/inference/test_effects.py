import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lissom
from tests.inference.examples import fitted, grouped, row_variances

POINTS = pd.DataFrame({"x": np.linspace(0.06, 0.93, 9), "z": np.linspace(0.8, 0.1, 9)})
POINTS = POINTS.assign(g="a", id="7")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("term", "variable"),
    [
        ("s(x)", "x"),
        ("s(x, bs='ps')", "x"),
        ("s(x, z)", "z"),
        ("te(x, z)", "x"),
        ("te(x, z)", "z"),
        ("s(x, by=x)", "x"),
        ("s(x, g, bs='fs')", "x"),
        ("s(x, id, bs='fs', k=4)", "x"),
        ("poly(x, 4, raw=TRUE)", "x"),
        ("ns(x, df=4):z", "x"),
    ],
)
def test_effects_and_derivatives_match_differences_of_the_design(term, variable):
    fit = lissom.gam(f"y ~ {term}", grouped())
    label, step = list(fit.model.parts)[-1], 1e-4
    below, at, above = (
        fit.design(POINTS.assign(**{variable: POINTS[variable] + move}))
        for move in (-step, 0, step)
    )
    rows = [at * (np.arange(at.shape[1]) > 0), (above - below) / 2 / step]
    rows.append((above - 2 * at + below) / step**2)
    found = [fit.effect(label, POINTS)]
    orders = [1] if term == "s(x, z)" else [1, 2]  # a thin plate bends infinitely at its centres
    found += [fit.derivative(label, POINTS, order=order, variable=variable) for order in orders]
    for table, design in zip(found, rows, strict=False):
        se = np.sqrt(row_variances(design, fit.cov))
        assert_allclose(table["fit"], design @ fit.coef, rtol=1e-3, atol=1e-3 * se.max())
        assert_allclose(table["se"], se, rtol=1e-3)


@pytest.mark.parametrize(
    ("terms", "label", "factor", "a", "b"),
    [
        ("g + s(x, by=g)", "s(x)", "g", "a", "b"),
        ("g + s(x, by=g)", "s(x):g", "g", "c", "a"),
        ("o + s(x) + s(x, by=o)", "s(x)", "o", "b", "a"),
        ("g + te(x, z, by=g, k=3)", "te(x,z)", "g", "a", "c"),
        ("s(x) + s(x, g, bs='fs')", "s(x,g)", "g", "a", "b"),
        ("s(x, id, bs='fs', k=4)", "s(x,id)", "id", "3", "150"),
        ("s(g, bs='re') + s(x, by=g)", "x", "g", "a", "b"),
    ],
)
def test_a_difference_is_that_of_two_predictions(terms, label, factor, a, b):
    data = grouped().assign(o=lambda d: pd.Categorical(d["g"], ordered=True))
    fit = lissom.gam(f"y ~ {terms}", data)
    design = fit.design(POINTS.assign(**{factor: a})) - fit.design(POINTS.assign(**{factor: b}))
    found = fit.difference(label, a, b, POINTS)
    assert_allclose(found["fit"], design @ fit.coef, atol=1e-9)
    assert_allclose(found["se"] ** 2, row_variances(design, fit.cov))
    band = fit.difference(label, a, b, POINTS, kind="simultaneous")
    assert (band["upper"] > found["upper"]).all()


def test_a_difference_can_leave_out_the_main_effect():
    fit = lissom.gam("y ~ g + s(x, by=g)", grouped())
    curves = fit.effect("s(x):ga")["fit"] - fit.effect("s(x):gb")["fit"]
    assert_allclose(fit.difference("s(x)", "a", "b", main_effect=False)["fit"], curves)


def test_a_slope_in_time_is_per_day():
    days = np.arange(200)
    data = {"t": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), "y": 3 * days + days % 2}
    assert_allclose(lissom.gam("y ~ s(t)", data).derivative("s(t)")["fit"], 3, rtol=1e-3)


def test_every_kind_of_panel_draws_also_from_a_loaded_model(tmp_path):
    formula = "y ~ g + s(x, by=g) + ti(x, z) + s(id, bs='re') + s(z, g, bs='fs', k=4) + poly(z, 2)"
    fit = lissom.gam(formula, grouped())
    fit.save(tmp_path / "fit.lissom")
    for each, residuals in ((fit, True), (lissom.load(tmp_path / "fit.lissom"), False)):
        figure = each.plot(residuals=residuals, kind="simultaneous")
        assert sum(bool(axes.get_xlabel()) for axes in figure.axes) == len(fit.model.parts) - 1
        assert sum(bool(axes.get_xlabel()) for axes in each.plot_derivative().axes) == 7
    assert len(lissom.gam("y ~ 1", grouped()).plot().axes) == 1
    assert len(fitted("multinomial").plot(residuals=True).axes) == 4


def test_a_plot_draws_its_table():
    fit = lissom.gam("y ~ g + s(x, by=g)", grouped())
    for figure, table in (
        (fit.plot_difference("s(x)", "a", "b"), fit.difference("s(x)", "a", "b", n=300)),
        (fit.plot_derivative(["s(x):ga"]), fit.derivative("s(x):ga", n=300)),
    ):
        _zero, curve, marked, _rug = figure.axes[0].lines
        assert_allclose(curve.get_ydata(), table["fit"])
        assert list(np.isnan(marked.get_ydata())) == list(table["lower"] * table["upper"] < 0)


def test_bad_requests_are_explained():
    fit = lissom.gam("y ~ g + s(x, by=g) + te(x, z)", grouped())
    for call, message in (
        (lambda: fit.derivative("te(x,z)"), "variable="),
        (lambda: fit.derivative("g"), "no numeric variable"),
        (lambda: fit.derivative("s(x):ga", order=0), "order=0"),
        (lambda: fit.difference("te(x,z)", "a", "b"), "by=g"),
        (lambda: fit.difference("s(x)", "a", "d"), "level 'd'"),
        (lambda: fit.effect("g", kind="prediction"), "not known"),
        (lambda: fit.sample(POINTS, 0), "n=0"),
    ):
        with pytest.raises(lissom.DataError, match=message):
            call()
