"""What holds for every basis."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import lissom
from lissom import bases

POINTS = np.random.default_rng(0).uniform([1, -1], [3, 2], size=(300, 2))
X, Z = POINTS.T

# Each basis, with the dimension of the null space of ∫ f''², where that is known.
BASES = {
    "polynomial": (bases.polynomial(X, 6), 2),
    "raw polynomial": (bases.polynomial(X, 3, raw=True), 2),
    "polynomial 2": (bases.polynomial(POINTS, 3), 4),
    "raw polynomial 2": (bases.polynomial(POINTS, 2, raw=True), 4),
    "bspline": (bases.bspline(X, df=9), 2),
    "quintic": (bases.bspline(X, knots=[1.5, 2, 2, 2.5], degree=5), 2),
    "natural": (bases.natural_spline(X, df=6), 2),
    "truncated": (bases.truncated_power(X, n_knots=3), 2),
    "textbook natural": (bases.truncated_power(X, n_knots=3, natural=True), 2),
    "piecewise": (bases.piecewise(X, [1.6, 2.4], degree=2), 6),
    "continuous": (bases.piecewise(X, [1.6, 2.4], continuity=0), 4),
    "steps": (bases.boxes(X, 5), 5),
    "boxes": (bases.boxes(POINTS, [2, 3]), 6),
    "gaussian": (bases.rbf(X, 6), 0),
    "gaussian 2": (bases.rbf(POINTS, 9), 0),
    "multiquadric": (bases.rbf(POINTS, 5, kernel="multiquadric"), 0),
    "radial thin plate": (bases.rbf(POINTS, [[0, 0], [4, 1]], kernel="thin_plate"), 0),
    "cr": (bases.cubic_regression(X, 7), 2),
    "cc": (bases.cubic_regression(X, 7, cyclic=True, boundary=[1, 3]), 1),
    "ps": (bases.p_spline(X, 8), 2),
    "cp": (bases.p_spline(X, 8, cyclic=True), 1),
    "tp": (bases.thin_plate_regression(X, 8), 2),
    "tp 2": (bases.thin_plate_regression(POINTS, 12), 3),
    "tensor": (bases.tensor(bases.cubic_regression(X, 4), bases.polynomial(Z, 3)), 4),
}
every = pytest.mark.parametrize("name", BASES)


def points_for(basis, n=40):
    """Points inside the range and outside."""
    points = np.random.default_rng(1).uniform([0.5, -1.5], [3.5, 2.5], size=(n, 2))
    return points[:, : basis.dimension]


@every
def test_derivatives_match_differences(name):
    basis, step = BASES[name][0], 1e-6
    x = points_for(basis)
    for axis, nudge in enumerate(step * np.eye(basis.dimension)):
        for order in (1,) if name == "tp 2" else (1, 2):
            above, below = (basis(x + sign * nudge, order - 1, axis) for sign in (1, -1))
            assert_allclose(basis(x, order, axis), (above - below) / (2 * step), 1e-6, 1e-6)


@every
def test_a_row_depends_on_no_other(name):
    basis = BASES[name][0]
    x = points_for(basis, 40_000)
    values = basis(x)
    assert values.shape == (len(x), basis.size) == (len(x), len(basis.names))
    assert_allclose(values[-5:], [basis(row[None])[0] for row in x[-5:]], atol=1e-11)
    assert_allclose(basis(x, 1)[-5:], basis(x[-5:], 1), atol=1e-10)
    assert basis(x[:0]).shape == (0, basis.size)


@every
def test_functions_are_independent(name):
    basis = BASES[name][0]
    assert np.linalg.matrix_rank(basis(POINTS[:, : basis.dimension])) == basis.size


@every
def test_penalties_have_their_ranks(name):
    basis, free = BASES[name]
    assert np.linalg.matrix_rank(basis.roughness(), rtol=1e-11) == basis.size - free
    for root, penalty in zip(basis.penalty_roots, basis.penalties, strict=False):
        assert np.linalg.matrix_rank(penalty, rtol=1e-11) == len(root) == basis.size - free


@pytest.mark.parametrize("name", [name for name in BASES if name != "tp 2"])
def test_roughness_is_the_integral(name):
    basis = BASES[name][0]
    count = 40_000 if basis.dimension == 1 else 150
    ends = np.array([edges[[0, -1]] for edges in basis.edges])
    axes = [low + (high - low) * (np.arange(count) + 0.5) / count for low, high in ends]
    grid = np.column_stack([each.ravel() for each in np.meshgrid(*axes)])
    curvatures = [basis(grid, 2, axis) for axis in range(basis.dimension)]
    midpoint = sum(each.T @ each for each in curvatures) * np.ptp(ends, axis=1).prod() / len(grid)
    assert_allclose(basis.roughness(), midpoint, atol=1e-3 * midpoint.max())
    if name in ("cr", "cc", "tp"):
        assert_allclose(basis.penalties[0], basis.roughness(), atol=1e-9 * midpoint.max())


@pytest.mark.parametrize("name", ["piecewise", "steps", "tp", "tensor", "boxes"])
def test_draws_itself(name):
    basis = BASES[name][0]
    figure = basis.plot()
    assert basis.size <= (len(figure.axes) if basis.dimension > 1 else len(figure.axes[0].lines))
    assert str(basis.size) in repr(basis)
    plt.close(figure)


@pytest.mark.parametrize("degree", range(6))
def test_bsplines_are_scipys(degree):
    basis = bases.bspline(X, knots=[1.2, 2.5] + [2.0] * max(degree, 1), degree=degree)
    assert_allclose(basis(X), BSpline.design_matrix(X, basis.knots, degree).toarray(), atol=1e-13)


def test_truncated_powers_are_the_textbooks():
    x, knots = np.linspace(0, 4, 41), [1.5, 2, 2.5]
    for degree in (1, 3, 4):
        want = [x**j for j in range(degree + 1)] + [(x - k).clip(0) ** degree for k in knots]
        assert_allclose(bases.truncated_power(X, knots, degree)(x).T, want, atol=1e-10)
    d = [((x - k).clip(0) ** 3 - (x - 3).clip(0) ** 3) / (3 - k) for k in (1, *knots)]
    natural = bases.truncated_power(X, knots, natural=True, boundary=[1, 3])
    assert_allclose(natural(x).T, [x**0, x, *(each - d[-1] for each in d[:-1])], atol=1e-12)


def test_radial_functions_are_as_defined():
    r = np.linalg.norm((POINTS - [2, 0]) / [0.5, 2], axis=1)
    wanted = {"gaussian": np.exp(-(r**2) / 2), "multiquadric": np.hypot(1, r)}
    for kernel, want in (wanted | {"thin_plate": r**2 * np.log(r)}).items():
        assert_allclose(bases.rbf(POINTS, [[2, 0]], [0.5, 2], kernel)(POINTS)[:, 0], want)


def test_orthogonal_polynomials_stay_orthonormal_far_from_zero():
    values = bases.polynomial(X + 1e9, 15, intercept=False)(X + 1e9)
    assert_allclose(values.T @ values, np.eye(15), atol=1e-9)


@pytest.mark.parametrize("make", [list, pd.Series, pl.Series, lambda x: pd.DataFrame({"a": x})])
def test_takes_any_column_and_keeps_missing_rows_in_place(make):
    gappy = make(np.append(np.nan, X))
    values = bases.natural_spline(gappy, df=6)(gappy)
    assert np.isnan(values[0]).all()
    assert_array_equal(values[1:], BASES["natural"][0](X))
    assert BASES["natural"][0](2.0).shape == (1, 6)


def test_a_basis_owns_its_knots():
    knots = np.array([1.5, 2.0, 2.5])
    made = [bases.bspline(X, knots=knots), bases.cubic_regression(X, knots=knots)]
    made.append(bases.rbf(X, knots))
    before = [basis(X) for basis in made]
    knots[:] = 0
    for basis, values in zip(made, before, strict=True):
        assert_array_equal(basis(X), values)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bases.bspline([]), "no complete row"),
        (lambda: bases.bspline([2, 2, 2]), "only the value 2"),
        (lambda: bases.bspline([1, np.inf]), "infinite"),
        (lambda: bases.bspline(["a", "b"]), "numeric"),
        (lambda: bases.bspline(POINTS), "1 column"),
        (lambda: bases.bspline(X, df=5.5), "whole number"),
        (lambda: bases.bspline(X, df=10**9), "whole number"),
        (lambda: bases.bspline(X, knots=[2, np.nan]), "finite"),
        (lambda: bases.bspline(X, knots=[2] * 5), "5 times"),
        (lambda: bases.bspline(X, df=6, spacing="evn"), "even"),
        (lambda: bases.piecewise(X, 2, continuity=3), "continuity"),
        (lambda: bases.polynomial([1, 2, 3], 3), "3 distinct"),
        (lambda: bases.polynomial(np.ones((5, 20)), 9), "functions"),
        (lambda: bases.boxes(POINTS, [2, 3, 4]), "one for each"),
        (lambda: bases.rbf(POINTS, [1, 2, 3]), "2 complete"),
        (lambda: bases.rbf(X, width=0), "above zero"),
        (lambda: bases.cubic_regression([1, 2, 3, 4]), "4 distinct"),
        (lambda: bases.thin_plate_regression(np.c_[X, 2 * X]), "line"),
        (lambda: bases.tensor(X, Z), "bases"),
        (lambda: BASES["tensor"][0](X), "2 column"),
        (lambda: BASES["cr"][0](X, derivative=-1), "derivative"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lissom.DataError, match=message):
        call()
