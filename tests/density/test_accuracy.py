"""Every fast route against the direct sum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import lissom
from lissom.neighbors.kernels import KERNELS
from tests.density import naive

SAMPLES = {
    "normal": lambda random, size: random.normal(size=size),
    "uniform": lambda random, size: 1.7e9 + 1e4 * random.uniform(size=size),
    "cauchy": lambda random, size: random.standard_cauchy(size=size),
    "rounded": lambda random, size: random.gamma(3, 4, size=size).round(),
    "far clusters": lambda random, size: (
        random.normal(size=size) + 1e5 * (random.random((size[0], 1)) < 0.3)
    ),
    "outliers": lambda random, size: (
        random.normal(size=size) * np.append([1e7, 1e14], np.ones(size[0] - 2))[:, None]
    ),
}


def check(fit, x, random, weights=None, n_points=3000, log_error=1e-5):
    """Asks for many points, so as to take the fast route, and checks some."""
    spread = np.subtract(*np.quantile(x, [0.6, 0.4], axis=0))
    near = x[random.integers(len(x), size=n_points)]
    near = near + 0.1 * spread * random.normal(size=near.shape)
    far = np.median(x, axis=0) + spread * np.geomspace(1, 1e4, 20)[:, None] * random.normal(
        size=(20, x.shape[1])
    )
    points = np.concatenate([far, x[:3], x[[x[:, 0].argmin(), x[:, 0].argmax()]], near])
    logs = naive.log_density(x, points[:45], fit.bandwidth, weights, fit.kernel)
    assert_allclose(fit.pdf(points)[:45], np.exp(logs), rtol=0, atol=1e-6 * np.exp(logs.max()))
    assert_allclose(fit.logpdf(points)[:45], logs, rtol=1e-9, atol=log_error)


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize(
    ("n", "weighted"), [(40, True), (3000, False), (70_000, False), (70_000, True)]
)
def test_on_a_line(sample, n, weighted):
    random = np.random.default_rng(1)
    x = SAMPLES[sample](random, (n, 1))
    weights = random.exponential(size=n) if weighted else None
    fit = lissom.kde(x, weights=weights)
    check(fit, x, random, weights, n_points=50_000 if n > 3000 else 3000)
    points = x[random.integers(n, size=500), 0]
    direct = np.average(ndtr((points[:20, None] - x.T) / fit.bandwidth), axis=1, weights=weights)
    assert_allclose(fit.cdf(points)[:20], direct, rtol=0, atol=2e-7)


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize(("n", "d"), [(30_000, 2), (300, 2), (2000, 3), (1500, 6)])
def test_in_several_dimensions(sample, n, d):
    random = np.random.default_rng(2)
    x = SAMPLES[sample](random, (n, d))
    weights = random.exponential(size=n) if d == 3 else None
    n_points = 20_000 if n > 2000 else 300
    check(lissom.kde(x, weights=weights), x, random, weights, n_points, log_error=1e-4)


@pytest.mark.parametrize("d", [2, 3])
def test_a_lattice_resolves_a_lone_heavy_row(d):
    random = np.random.default_rng(3)
    x, weights = random.uniform(-4, 4, size=(9000, d)), np.append(1e9, np.ones(8999))
    matrix = 0.5 * np.eye(d) + 0.3
    points = x[0] + random.normal(size=(20_000, d))
    direct = np.exp(naive.log_density(x, np.vstack([x[:1], points[:150]]), matrix, weights))
    fast = lissom.kde(x, bandwidth=matrix, weights=weights).pdf(points)[:150]
    assert 1e-12 < np.abs(fast - direct[1:]).max() / direct[0] < 1e-6


@pytest.mark.parametrize("kernel", [name for name in KERNELS if name != "gaussian"])
@pytest.mark.parametrize(("n", "d"), [(30, 1), (9000, 1), (2000, 2)])
def test_compact_kernels(kernel, n, d):
    random = np.random.default_rng(4)
    x, weights = random.standard_t(2, size=(n, d)), random.uniform(size=n)
    check(lissom.kde(x, kernel=kernel, weights=weights), x, random, weights, n_points=200)


def test_the_far_tail_of_two_rows():
    assert lissom.kde([0, 1], bandwidth=0.1).logpdf(50) == pytest.approx(-120049.31, abs=0.005)


@pytest.mark.parametrize("n", [50, 9000])
def test_the_ends_of_the_floating_point_range(n):
    x = np.append(np.random.default_rng(5).normal(size=n), [1e200, -1e250])
    fit = lissom.kde(x)
    assert 0.1 < fit.bandwidth < 0.7
    assert_allclose(fit.pdf([0.0]), lissom.kde(x[:n], bandwidth=fit.bandwidth).pdf(0) * n / (n + 2))
    assert fit.pdf([-1e300, 1e300]).tolist() == [0, 0]
    assert_allclose(fit.pdf([1e200]), 1 / ((n + 2) * fit.bandwidth * np.sqrt(2 * np.pi)))
    assert_allclose(fit.cdf([-1e300, 1e300]), [0, 1], atol=1e-12)
    assert (fit.logpdf([-1e300, 1e100]) < -1e199).all()


def test_coarse_narrow_and_shuffled_grids_agree():
    random = np.random.default_rng(6)
    x = np.append(random.normal(size=20_000), 1e6)
    fit = lissom.kde(x, bandwidth=0.05)
    for points in (np.linspace(-5, 1e6, 7), np.linspace(0, 1e-3, 9), random.normal(size=20)):
        assert_allclose(fit.pdf(points), np.exp(naive.log_density(x, points, 0.05)), atol=1e-10)


@pytest.mark.parametrize("d", [1, 2, 4])
def test_threads_change_nothing(d, monkeypatch):
    x = np.random.default_rng(7).normal(size=(600_000 if d < 3 else 3000, d))
    answers = []
    for threads in "13":
        monkeypatch.setenv("LISSOM_NUM_THREADS", threads)
        answers.append(lissom.kde(x, bandwidth=0.2).pdf(x[:40_000]))
    assert np.array_equal(*answers)


@pytest.mark.parametrize("shape", [0.3, 0.8])
@pytest.mark.parametrize("points", [np.linspace(-1, 15, 40), [-50.0], [0.0, 0.0, 1e-4, 99.0]])
def test_a_few_points_among_many_rows_get_one_answer_every_time(shape, points):
    x = np.random.default_rng(8).gamma(shape, size=80_000)
    fit = lissom.kde(x)
    first = fit.pdf(points)
    direct = np.exp(naive.log_density(x, np.append(points, fit.bandwidth), fit.bandwidth))
    assert_allclose(first, direct[:-1], rtol=0, atol=1e-7 * direct.max())
    assert np.array_equal(first, fit.pdf(points))


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("n_points", [127, 128, 1000])
@pytest.mark.parametrize("half_width", [-5, 40, 75, 300])
def test_an_even_grid_keeps_its_digits_far_into_the_tails(sample, n_points, half_width):
    random = np.random.default_rng(2)
    x, weights = SAMPLES[sample](random, (60, 1)), random.exponential(size=60)
    fit = lissom.kde(x, weights=weights)
    points = np.median(x) + fit.bandwidth * np.linspace(-half_width, half_width, n_points)
    logs = naive.log_density(x, points[:, None], fit.bandwidth, weights, "gaussian")
    assert_allclose(fit.logpdf(points), logs, rtol=1e-9, atol=1e-9)


def test_editing_the_header_of_one_grid_changes_no_other():
    fit = lissom.kde(np.arange(20.0))
    header = fit.grid().columns
    header.name = "edited"
    assert fit.grid().columns.name is None
