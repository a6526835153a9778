"""What `auto` writes its formulas in: `na=`, `bs="any"` and the parts of a time."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lissom
from lissom import DataError, FormulaError
from lissom.data.table import Table
from lissom.formula.expressions import evaluate
from lissom.formula.parser import parse_expression

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RANDOM.random(200), "g": RANDOM.choice(list("abc"), 200)})
DATA["y"] = np.sin(5 * DATA.x) + (DATA.g == "a") + RANDOM.normal(0, 0.3, 200)


def test_na_is_the_same_as_filling_the_column():
    gappy = DATA.assign(x=DATA.x.where(DATA.index % 5 > 0), g=DATA.g.where(DATA.index % 7 > 0))
    fit = lissom.gam("y ~ s(x, na=0.5) + s(g, bs='re', na='none')", gappy)
    twin = lissom.gam("y ~ s(x) + s(g, bs='re')", gappy.fillna({"x": 0.5, "g": "none"}))
    assert_allclose(fit.predict(gappy), twin.fitted, atol=1e-9)


def test_a_line_and_levels_are_ridge_regression():
    fit = lissom.gam("y ~ s(x, bs='any', xt=list(line=1), sp=1e-9) + s(g, bs='any', sp=1e-9)", DATA)
    assert_allclose(fit.fitted, lissom.gam("y ~ x + g", DATA).fitted, atol=1e-7)


def test_a_jump_is_sharp_and_a_pair_has_no_main_effect():
    fit = lissom.gam("y ~ s(x, bs='any', xt=list(jumps=1, at=0.6), sp=1e-9)", DATA)
    assert_allclose(fit.fitted, DATA.y.groupby(DATA.x >= 0.6).transform("mean"), atol=1e-7)
    pair = lissom.gam("y ~ s(x, g, bs='any', sp=1) - 1", DATA)
    assert np.ptp(pair.fitted) > 0.1
    assert_allclose(pair.predict(DATA.assign(g="a")).mean(), 0, atol=1e-10)
    assert_allclose(pair.predict(DATA.assign(x=0.3)).mean(), 0, atol=1e-10)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(x, na='a')", "needs a number"),
        ("s(g, bs='re', na=0)", "needs a level"),
        ("s(x, na=c(0, 1))", "a value for each variable"),
        ("s(x, na=0) + s(x, g, bs='any', na=list(1, NA))", "another na="),
        ("s(x, bs='any', xt=list(line=-1))", "0 or more"),
        ("s(g, bs='any', xt=list(line=1))", "needs a share"),
        ("s(x, bs='any', xt=list(knots=1e6))", "knots"),
        ("hour(x)", "needs dates"),
    ],
)
def test_bad_settings_are_refused(terms, message):
    with pytest.raises((DataError, FormulaError), match=message):
        lissom.gam(f"y ~ {terms}", DATA)


@pytest.mark.parametrize("zone", [None, ZoneInfo("America/New_York")])
def test_the_parts_of_a_time_are_those_of_pandas(zone):
    times = pd.Series(pd.date_range("1890-01-01", "2110-01-01", freq="73h", tz=zone))
    own = times.dt
    parts = {"hour": own.hour, "wday": (own.day_of_week + 1) % 7 + 1, "mday": own.day}
    parts |= {"yday": own.day_of_year, "month": own.month, "year": own.year}
    table = Table({"t": times})
    for name, expected in parts.items():
        assert_array_equal(evaluate(parse_expression(f"{name}(t)"), table).values, expected)
