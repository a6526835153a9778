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
