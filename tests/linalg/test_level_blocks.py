"""The route of a factor `by` with many levels, against the dense one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lissom
from lissom.design import layout
from lissom.linalg import arrow
from lissom.linalg.factorisation import NotPositiveDefinite
from lissom.linalg.level_blocks import LevelBlocks


@pytest.mark.parametrize("n_shared", [0, 3, 12])
def test_it_inverts_as_dense_algebra_does(n_shared):
    random = np.random.default_rng(n_shared)
    owners = random.permutation(np.r_[np.arange(70) % 20, [-1] * n_shared])
    rows = np.arange(600)[:, None] % 20
    design = random.normal(size=(600, len(owners))) * ((owners == rows) | (owners < 0))
    gram, stack = design.T @ design, random.random((4, len(owners)))
    added = stack[0] * 10 ** random.uniform(-8, 12, len(owners))
    found, expected = LevelBlocks.of(gram).inverse(added), np.linalg.inv(gram + np.diag(added))
    assert_allclose(found.dense, expected, atol=1e-13)
    assert_allclose(found.times(stack.T), expected @ stack.T, atol=1e-13)
    assert_allclose(found.diagonal(), expected.diagonal())
    assert_allclose(found.pair_traces(stack), stack @ expected**2 @ stack.T)
    assert found.log_determinant == pytest.approx(-np.linalg.slogdet(expected)[1])
    with pytest.raises(NotPositiveDefinite):
        LevelBlocks.of(gram).inverse(-added)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ g + s(z, k=5) + s(x, by=g, k=6)", {}),
        ("y ~ s(x, k=5) + s(x, by=g, k=5)", {"method": "ML"}),  # one slope is aliased
        ("y ~ g + s(x, z, by=ordered(g), k=7)", {"method": "GCV"}),
        ("count ~ g + s(x, by=g, k=5)", {"family": "poisson"}),
    ],
)
def test_the_fit_is_the_dense_one(formula, options, monkeypatch):
    random = np.random.default_rng(0)
    (x, z), g = random.random((2, 900)), np.arange(900) % 15
    mean = np.sin(5 * x + g) + z
    data = {"x": x, "z": z, "g": g.astype(str), "y": random.normal(mean, 0.3)}
    data["count"] = random.poisson(np.exp(mean + 1))
    dense = lissom.gam(formula, data, **options)
    monkeypatch.setattr(arrow, "LEAST_SIZE", 0)
    monkeypatch.setattr(layout, "_MOST_DENSE_CELLS", 0)
    monkeypatch.setattr("lissom.design.blocks._MOST_RAW_COLUMNS", 0)
    fit = lissom.gam(formula, data, **options)
    assert arrow.Arrow(fit.solution.information).levels
    assert any(
        isinstance(b, layout._ByLevel) for b in fit.model.matrix(True).layouts[0].sparse.values()
    )
    assert_allclose(fit.interval(data), dense.interval(data), atol=1e-4)
