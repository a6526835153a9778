"""The inverse that leaves stiff coefficients out, against the whole one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lissom.linalg.arrow import Arrow
from lissom.linalg.penalty_matrix import PenaltyMatrix, PenaltyStack
from lissom.linalg.stiff import inverse_for_search


@pytest.mark.parametrize("stiffness", [0.9e6, 1.1e6, 1e12])
def test_it_agrees_with_the_whole_inverse(stiffness):
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 240)) + random.normal(size=(400, 1))
    gram, terms = x.T @ x, np.kron(np.eye(30), np.ones(8))
    ratios = np.where(np.arange(30) % 2, stiffness, 0.1)
    stack = PenaltyStack(terms * ratios[:, None] * gram.diagonal())
    penalty = PenaltyMatrix(stack.diagonals.sum(axis=0))
    found, whole = inverse_for_search(Arrow(gram), penalty), np.linalg.inv(penalty.added_to(gram))
    assert found.log_determinant == pytest.approx(-np.linalg.slogdet(whole)[1], abs=1e-8)
    beta = random.normal(size=240)
    assert_allclose(found.times(gram @ beta + penalty @ beta), beta, atol=1e-8)
    assert_allclose(found.corner, whole, atol=1e-13)
    # Of a stiff term, the search needs the little by which its trace falls short of its rank.
    assert_allclose(8 - found.traces(stack), 8 - stack.diagonals @ whole.diagonal(), 1e-4, 1e-14)
    pairs = stack.diagonals @ whole**2 @ stack.diagonals.T
    assert_allclose(found.pair_traces(stack), pairs, atol=1e-4)
