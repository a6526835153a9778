"""Fixed bases in formulas give R's names, coefficients, predictions and errors."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lissom
from lissom.data.bins import bin_labels, even_breaks

TESTS = Path(__file__).parents[1]
R = json.loads((TESTS / "reference" / "bases.json").read_text())
QUAKES = pd.read_csv(TESTS / "data" / "quakes.csv")


@pytest.mark.parametrize("right", R["linear"])
def test_linear_models(right):
    fit, want = lissom.gam(f"stations ~ {right}", QUAKES), R["linear"][right]
    assert fit.coef_names == want["names"]
    assert_allclose(fit.coef, want["coef"], rtol=1e-8)
    table = fit.interval(pd.DataFrame(R["new"]).iloc[want["rows"]])
    assert_allclose(table["fit"], want["fit"], rtol=1e-8)
    assert_allclose(table["se"], want["se"], rtol=1e-8)


@pytest.mark.parametrize("case", R["labels"])
def test_bin_labels(case):
    assert bin_labels(even_breaks(np.array(case["x"], dtype=float), 3)) == case["levels"]
