"""Kernel densities and naive Bayes against KDEpy, SciPy and scikit-learn. Fitting is included."""

import numpy as np
from KDEpy import FFTKDE
from scipy.stats import gaussian_kde
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity

import lissom
from benchmarks.harness import Row, timed

MILLION = 1_000_000


def two_clusters(n, d):
    random = np.random.default_rng(0)
    second = random.random((n, 1)) < 0.4
    return random.normal(size=(n, d)) * np.where(second, 0.6, 1) + 2.5 * second


def error(x, bandwidth, points, values):
    """Against the direct sum, at the highest point and 40 others, as a share of the peak."""
    points, values = np.reshape(points, (len(values), -1)), np.asarray(values)
    rows = np.append(values.argmax(), np.linspace(0, len(values) - 1, 40).astype(int))
    columns = np.ascontiguousarray(x.T) / bandwidth
    squares = (((columns - point[:, None] / bandwidth) ** 2).sum(axis=0) for point in points[rows])
    direct = np.array([np.exp(-np.minimum(each, 200) / 2).mean() for each in squares])
    direct /= (bandwidth * np.sqrt(2 * np.pi)) ** x.shape[1]
    return np.abs(values[rows] - direct).max() / direct.max()


def grid():
    yield on_a_grid("Automatic bandwidth and a grid, 1,000,000 points", two_clusters(MILLION, 1))
    random, shape = np.random.default_rng(0), (MILLION, 1)
    yield on_a_grid("The same, lognormal", random.lognormal(size=shape))
    yield on_a_grid("The same, lognormal with σ = 2", random.lognormal(0, 2, shape))


def on_a_grid(work, x):
    seconds, table = timed(lambda: lissom.kde(x[:, 0]).grid(1024))
    peer_seconds, theirs = timed(lambda: FFTKDE(bw="ISJ").fit(x[:, 0]).evaluate(1024))
    ours = error(x, lissom.kde(x).bandwidth, table["x"], table["density"])
    accuracy = (
        f"error {ours:.0e} of the peak; KDEpy {error(x, FFTKDE(bw='ISJ').fit(x).bw, *theirs):.0e}"
    )
    return Row(work, "KDEpy FFTKDE, ISJ", seconds, peer_seconds, 2, 3, accuracy)


def plane():
    x = two_clusters(MILLION, 2)
    seconds, table = timed(lambda: lissom.kde(x, bandwidth=0.1).grid(256))
    peer_seconds, theirs = timed(lambda: FFTKDE(bw=0.1).fit(x).evaluate(256))
    ours = error(x, 0.1, table[["x0", "x1"]].to_numpy(), table["density"])
    accuracy = f"error {ours:.0e} of the peak; KDEpy {error(x, 0.1, *theirs):.0e}"
    work = "Two dimensions, 1,000,000 points, 256 by 256 grid"
    yield Row(work, "KDEpy FFTKDE", seconds, peer_seconds, 2, 4, accuracy)
    seconds, _ = timed(lambda: lissom.kde(x).grid(256))
    yield Row(
        "The same, choosing a bandwidth matrix too", "KDEpy, given one", seconds, peer_seconds
    )


def at_the_sample(d, floor, goal):
    """The peers take time in proportion to the points asked for, so they are given a tenth."""
    x = two_clusters(30_000, d)
    tenth = x[:3000]
    seconds, ours = timed(lambda: lissom.kde(x, bandwidth="scott").pdf(x))
    scipy_seconds, theirs = timed(lambda: gaussian_kde(x.T)(tenth.T), warm_up=False)
    tree = KernelDensity(bandwidth="scott", rtol=1e-6).fit(x / x.std())
    tree_seconds, _ = timed(lambda: tree.score_samples(tenth / x.std()), warm_up=False)
    peer = "SciPy" if scipy_seconds < tree_seconds else "scikit-learn, rtol=1e-6"
    accuracy = f"error {np.abs(ours[:3000] - theirs).max() / theirs.max():.0e} of the peak"
    work = f"Density at all of 30,000 sample points, {d}-D"
    peer_seconds = 10 * min(scipy_seconds, tree_seconds)
    yield Row(work, f"{peer} (a tenth, times 10)", seconds, peer_seconds, floor, goal, accuracy)


def naive_bayes():
    random = np.random.default_rng(0)
    y = random.integers(2, size=MILLION)
    x = random.normal(size=(MILLION, 10)) + 0.3 * y[:, None]
    x[:, :3] = np.exp(0.5 * x[:, :3])

    def loss(probabilities):
        return -np.log(probabilities[np.arange(MILLION), y].clip(1e-15)).mean()

    peer_seconds, theirs = timed(lambda: GaussianNB().fit(x, y).predict_proba(x))
    for density in ("kernel", "gaussian"):
        run = lambda: lissom.naive_bayes(x, y, density=density).predict_proba(x)  # noqa: B023, E731
        seconds, ours = timed(run)
        work = f"Naive Bayes ({density}), fit and predict, 1,000,000 rows by 10 columns"
        accuracy = f"log loss {loss(ours):.4f}; GaussianNB {loss(theirs):.4f}"
        yield Row(work, "scikit-learn GaussianNB", seconds, peer_seconds, 0.5, 2, accuracy)


CASES = {
    "grid": grid,
    "plane": plane,
    "sample": lambda: at_the_sample(1, 100, 1000),
    "sample_3d": lambda: at_the_sample(3, 3, 10),
    "naive_bayes": naive_bayes,
}
