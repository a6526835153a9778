"""Every penalty against dense algebra and differences."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lissom.linalg.pattern import SparsePattern
from lissom.penalties.autoregressive import AutoregressivePenalty
from lissom.penalties.correlated import CorrelatedPenalty
from lissom.penalties.diagonal import DiagonalPenalty
from lissom.penalties.overlapping import OverlappingPenalty, penalty_from_roots
from lissom.penalties.sparse import SparsePenalty
from lissom.penalties.total import PlacedPenalty, TotalPenalty, merged

_random = np.random.default_rng(0)
ROOTS = [_random.normal(size=(rows, 7)) * (np.arange(7) < 6) for rows in (2, 3, 4)]
PENALTIES = {
    "diagonal": DiagonalPenalty(_random.uniform(size=(2, 5)) * [1, 1, 1, 1, 0]),
    "overlapping": OverlappingPenalty(tuple(ROOTS)),
    "correlated": CorrelatedPenalty(3),
    "series": AutoregressivePenalty(np.array([0, 0, 1, 3, 3]), np.array([1.0, 1, 3, 1, 2])),
    "uneven series": AutoregressivePenalty(np.array([2, 0, 2]), np.array([0.4, 1.7, 1])),
    # The graph Laplacian of a path of three, whose eigenvalues are 0, 1 and 3.
    "sparse": SparsePenalty(
        SparsePattern(np.array([0, 2, 4, 5]), np.array([0, 1, 1, 2, 2])),
        np.array([1.0, -1, 2, -1, 1]),
        2,
        np.log(3),
    ),
}


@pytest.fixture(params=PENALTIES)
def at(request):
    """The penalty as a function of its log parameters, twice over, after two free coefficients."""
    penalty = PENALTIES[request.param]
    count = penalty.n_parameters
    placed = [PlacedPenalty(penalty, tuple(range(count)), 2 + j * penalty.size) for j in range(2)]
    if request.param in ("diagonal", "overlapping", "correlated"):
        placed = [PlacedPenalty(penalty, tuple(range(count)), 2, copies=2)]
    placed = merged(placed, count, 2 + 2 * penalty.size)

    def total(move=0):
        return TotalPenalty(placed, np.exp(np.cos(np.arange(count)) + move), np.ones(count, bool))

    total.rank, total.steps = 2 * penalty.rank(np.ones(count, bool)), 1e-5 * np.eye(count)
    return total


def differences(function, at):
    return np.array([(function(at(step)) - function(at(-step))) / 2e-5 for step in at.steps])


def test_products_and_log_determinant(at):
    total = at()
    dense = total.matrix.dense()
    assert_allclose(total.matrix @ np.eye(len(dense)), dense, atol=1e-12)
    values = np.linalg.eigvalsh(dense)
    assert np.count_nonzero(values > 1e-10) == at.rank
    assert total.log_determinant == pytest.approx(np.log(values[-at.rank :]).sum())


def test_derivatives_of_the_log_determinant(at):
    gradient, hessian = at().log_determinant_derivatives()
    assert_allclose(gradient, differences(lambda t: t.log_determinant, at), atol=1e-7)
    assert_allclose(
        hessian, differences(lambda t: t.log_determinant_derivatives()[0], at), atol=1e-7
    )


def test_derivatives_of_the_matrix(at):
    total = at()
    dense = total.matrix.dense()
    beta = np.sin(np.arange(len(dense)))
    pulls = total.slopes.times(beta)
    assert_allclose(pulls, differences(lambda t: t.matrix @ beta, at), atol=1e-7)
    hessian = total.hessian_of(lambda stack: stack.times(beta) @ beta, pulls @ beta)
    assert_allclose(hessian, differences(lambda t: t.slopes.times(beta) @ beta, at), atol=1e-6)
    assert_allclose(total.shares(beta) @ dense, pulls, atol=1e-9)


@pytest.mark.parametrize("logs", [(40, 0, -5), (0, 35, 35), (-20, 20, 0)])
def test_overlapping_penalties_of_very_different_sizes(logs):
    with mpmath.workdps(80):
        roots = [mpmath.matrix(root[:, :6]) for root in ROOTS]
        total = sum(mpmath.exp(log) * r.T * r for log, r in zip(logs, roots, strict=True))
        wanted = float(mpmath.log(mpmath.det(total)))
    assert PENALTIES["overlapping"].at(np.exp(logs)).log_determinant == pytest.approx(wanted, 1e-12)


def test_a_zero_parameter_lowers_the_rank():
    penalty, values = PENALTIES["overlapping"], np.array([2.0, 3.0, 0.0])
    assert penalty.rank(values > 0) == 5
    wanted = np.linalg.eigvalsh(penalty.at(values).matrix.dense())[-5:]
    assert penalty.at(values).log_determinant == pytest.approx(np.log(wanted).sum())


@pytest.mark.parametrize(("count", "kind"), [(2, DiagonalPenalty), (3, OverlappingPenalty)])
def test_new_coordinates_keep_every_penalty(count, kind):
    natural, penalty = penalty_from_roots(ROOTS[:count], 7)
    assert isinstance(penalty, kind)
    for j, root in enumerate(ROOTS[:count]):
        got = penalty.at(np.ones(count)).slopes[j].dense()
        assert_allclose(got, (root @ natural).T @ (root @ natural), atol=1e-10)


@pytest.mark.parametrize(
    "penalty", [CorrelatedPenalty(2), CorrelatedPenalty(4), PENALTIES["sparse"]]
)
def test_the_curvature_of_a_linear_function_of_the_covariance(penalty):
    random, count = np.random.default_rng(0), penalty.n_parameters
    weights, logs = random.normal(size=(penalty.size, penalty.size)), random.normal(size=count)

    def linear(x):
        return np.vdot(weights, np.linalg.pinv(penalty.at(np.exp(x)).matrix.dense(), 1e-10))

    def slopes(function, x):
        return (
            np.array([function(x + step) - function(x - step) for step in 1e-3 * np.eye(count)])
            / 2e-3
        )

    found = penalty.linear_curvature(np.exp(logs), slopes(linear, logs))
    assert_allclose(found, slopes(lambda x: slopes(linear, x), logs), rtol=1e-4, atol=1e-4)
