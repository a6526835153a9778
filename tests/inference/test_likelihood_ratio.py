"""The summary's test of correlated random effects, against the criteria of two fits."""

import numpy as np
import pandas as pd
import pytest

import lissom


def groups(seed, levels, sd):
    random = np.random.default_rng(seed)
    (x, z), g = random.uniform(size=(2, 600)), random.integers(levels, size=600)
    effects = random.normal(0, sd, (2, levels))[:, g]
    y = random.normal(np.sin(5 * z) + effects[0] + effects[1] * x)
    f, item = random.integers(3, size=600).astype(str), random.integers(170, size=600)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "f": f, "item": item})


@pytest.mark.parametrize("sd", [0, 0.3])
@pytest.mark.parametrize("levels", [20, 120])
@pytest.mark.parametrize("others", ["s(z) + x", "z + (1 | item)"])
@pytest.mark.parametrize(("term", "df"), [("(1 + x | g)", 3), ("(0 + f | g)", 6)])
def test_the_statistic_is_that_of_two_fits(term, df, others, levels, sd):
    data = groups(0, levels, sd)
    fit, without = (lissom.gam(f"y ~ {others}{more}", data) for more in (f" + {term}", ""))
    row = fit.summary().smooths.set_index("term").loc[term]
    assert row.ref_df == df
    assert df * row.statistic == pytest.approx(2 * (without.criterion - fit.criterion), abs=0.01)


def test_groups_that_do_not_differ_are_seldom_said_to():
    fits = (lissom.gam("y ~ s(z) + (0 + f | g)", groups(seed, 20, 0)) for seed in range(20))
    assert sum(fit.summary().smooths.p_value.iloc[-1] < 0.05 for fit in fits) <= 2
