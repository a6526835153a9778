"""Random slopes that follow from the intercepts, so that a penalty is stiff but not diagonal."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lissom

FORMULA = "y ~ x + z + (1 + x | g)"


def tied_effects(seed, n, levels):
    random = np.random.default_rng(seed)
    (x, z), g = random.uniform(size=(2, n)), random.integers(levels, size=n)
    y = random.normal(z + random.normal(size=levels)[g] * (1 + 2 * x))
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("term", ["(1 + x | g)", "(1 + x + z | g)"])
@pytest.mark.parametrize(("n", "levels"), [(200, 8), (3_000, 20), (3_000, 300)])
def test_the_order_of_the_rows_changes_nothing(term, n, levels, seed):
    data = tied_effects(seed, n, levels)
    fit, other = (lissom.gam(f"y ~ x + z + {term}", rows) for rows in (data, data[::-1]))
    assert fit.converged and other.converged
    errors = (each.interval(data[:40], corrected=True)["se"] for each in (fit, other))
    assert_allclose(*errors, rtol=0.02)
    assert fit.aic == pytest.approx(other.aic, abs=0.2)
    ends = (each.variance_components()[["lower", "upper"]][:2] for each in (fit, other))
    assert_allclose(*ends, rtol=0.02)


@pytest.mark.parametrize("levels", [12, 300])
def test_a_correlation_of_one_has_the_curvature_of_the_criterion(levels):
    for seed in range(9):
        fit = lissom.gam(FORMULA, data := tied_effects(seed, 3_000, levels))
        if "follows from the other" in str(fit.summary()):
            break
    else:
        pytest.fail("no fit is singular")
    down, up = (
        lissom.gam(FORMULA, data, sp=fit.sp * [1, 1, np.exp(step)]).criterion
        for step in (-0.01, 0.01)
    )
    curvature = (down - 2 * fit.criterion + up) / 0.01**2
    assert fit.solution.sp_hessian[2, 2] == pytest.approx(curvature, rel=0.01)


@pytest.mark.parametrize("sp", [[0, -1, -1], [1, 0, 1], [-1, -1, 0]])
def test_a_parameter_of_zero_is_refused(sp):
    with pytest.raises(lissom.DataError, match=rf"sp= is 0 for \(1 \+ x \| g\){sp.index(0) + 1}"):
        lissom.gam(FORMULA, tied_effects(0, 200, 8), sp=sp)
