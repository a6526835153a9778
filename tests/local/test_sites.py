import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lissom.neighbors.sites import Sites


@pytest.mark.parametrize("n_columns", [1, 2])
def test_rows_too_close_for_the_sort_key_are_still_told_apart(n_columns):
    random = np.random.default_rng(0)
    x = random.integers(20, size=(5_000, n_columns)).astype(float)
    x += (x % 3 > 0) * 1e-14 * random.integers(5, size=x.shape)
    sites = Sites.of(x)
    assert len(sites) == len(np.unique(x, axis=0))
    assert_array_equal(sites.spread(sites.columns).T, x)


@pytest.mark.parametrize("decimals", [1, 9])
def test_sites_know_their_own_rows(decimals):
    x = np.random.default_rng(0).normal(size=(300, 2)).round(decimals)
    sites = Sites.of(x)
    assert sites.holds(x.copy())
    assert not sites.holds(x[1:])
    x[sites.order[7], 1] += 1e-12
    assert not sites.holds(x)
