"""The lasso's path by its kinks, against coordinate descent at each strength."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import lasso_path as descended

from lissom.selection import homotopy
from lissom.selection.cross_products import Quadratic
from lissom.selection.elastic_net import Profile


def problem(n_rows, n_columns, seed):
    """Columns so alike that slopes leave the model as well as enter it."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n_rows, n_columns)).cumsum(axis=1)
    y = x @ random.normal(size=n_columns) + random.normal(size=n_rows)
    return x, y, np.abs(y @ x).max() / n_rows * np.geomspace(1.5, 1e-3, 30)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [(80, 12), (15, 25), (40, 1)])
def test_the_path_is_that_of_coordinate_descent(shape, seed):
    x, y, strengths = problem(*shape, seed)
    path = homotopy.lasso_path(x.T @ x / len(x), y @ x / len(x), strengths)
    slow = descended(x, y, alphas=strengths, tol=1e-13, max_iter=10**6)[1].T
    assert_allclose(path, slow, atol=1e-6)


def test_repeated_and_empty_columns_change_no_fitted_value():
    x, y, strengths = problem(60, 8, 3)
    wide = np.column_stack([x, -x[:, :3], np.zeros(60)])
    narrow, both = (homotopy.lasso_path(z.T @ z / 60, y @ z / 60, strengths) for z in (x, wide))
    assert_allclose(both @ wide.T, narrow @ x.T, atol=1e-9)


def test_a_path_that_is_cut_short_is_finished_by_descent(monkeypatch):
    x, y, strengths = problem(80, 12, 4)
    columns = np.column_stack([np.ones(80), x, y])
    profile = Profile(Quadratic(np.zeros(13), columns.T @ columns, 80.0), 1)
    whole = profile.lasso_path(strengths)
    monkeypatch.setattr(homotopy, "_KINKS_PER_COLUMN", 0)
    assert_allclose(profile.lasso_path(strengths), whole, atol=1e-8)
