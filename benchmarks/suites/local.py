"""Loess, lowess, nearest neighbours and their tuning, beside R and the Python peers."""

from functools import partial

import numpy as np
from scipy.special import ndtri

import lissom
from benchmarks.harness import Row, run_r, timed


def curve(n, skewed=False):
    random = np.random.default_rng(0)
    x = random.lognormal(sigma=2, size=n) if skewed else random.uniform(size=n)
    return x, np.sin(np.log(x) if skewed else 6 * x) + random.normal(scale=0.3, size=n)


def cloud(n, n_columns, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(size=(n, n_columns))
    return x, np.sin(6 * x[:, 0]) * np.cos(3 * x[:, -1]) + random.normal(scale=0.3, size=n)


def by_definition(x, y, rows, span, degree):
    """Exact loess at some rows, one weighted least-squares fit each."""
    x = x.reshape(len(x), -1)
    trim = int(np.ceil(0.1 * len(x)))
    x = x / np.sort(x, axis=0)[trim:-trim].std(axis=0, ddof=1)
    k, fits = int(span * len(x) + 1e-5), []
    for point in x[rows]:
        distance = np.linalg.norm(x - point, axis=1)
        radius = np.partition(distance, k - 1)[k - 1]
        near = distance < radius
        u, root = ((x[near] - point) / radius).T, (1 - (distance[near] / radius) ** 3) ** 1.5
        squares = [a * b for i, a in enumerate(u) for b in u[i:]] if degree == 2 else []
        design = np.array([np.ones(len(root)), *u, *squares]) * root
        fits.append(np.linalg.solve(design @ design.T, design @ (root * y[near]))[0])
    return np.array(fits)


def errors(exact, ours, theirs, extent):
    gaps = [np.abs(np.asarray(values) - exact).max() / extent for values in (ours, theirs)]
    return f"from the exact fit, by share of its range: {gaps[0]:.0e}; peer {gaps[1]:.0e}"


def agreement(ours, theirs):
    return f"largest difference {np.abs(ours - theirs).max():.0e}"


def exact_peers():
    import fastlowess
    from statsmodels.nonparametric.smoothers_lowess import lowess

    x, y = curve(100_000)
    span = 0.1
    seconds, ours = timed(lambda: lissom.loess(x, y, span=span, degree=1).fitted)
    work = f"Loess, 100,000 rows, span {span}, every fit exact"
    model = fastlowess.Lowess(fraction=span, iterations=0, delta=0.0, boundary_policy="noboundary")
    order = np.argsort(x)
    peer, theirs = timed(lambda: model.fit(x[order], y[order]).y, warm_up=False)
    yield Row(work, "fastlowess, delta=0", seconds, peer, 100, 400, agreement(ours[order], theirs))
    run = partial(lowess, y, x, frac=span, it=0, delta=0, return_sorted=False)
    peer, theirs = timed(run, warm_up=False)
    yield Row(work, "statsmodels", seconds, peer, 100, 400, agreement(ours, theirs))


def against_r_loess(work, x, y, span, floor, goal, n_checked):
    rows = np.arange(n_checked) * (len(y) // n_checked)
    frame = {"y": y} | {f"x{j}": column for j, column in enumerate(x.reshape(len(y), -1).T)}
    peer = run_r(
        f"""timed(function() loess(y ~ ., d, span = {span}, statistics = "none")$fitted[at$row])""",
        d=frame,
        at={"row": rows + 1},
    )
    seconds, ours = timed(lambda: lissom.loess(x, y, span=span).fitted)
    exact = by_definition(x, y, rows, span, 2)
    accuracy = errors(exact, ours[rows], peer["value"], np.ptp(ours))
    return Row(f"{work}, span {span}", "R loess", seconds, peer["seconds"], floor, goal, accuracy)


def loess():
    yield against_r_loess("Loess, 1,000,000 rows, degree 2", *curve(10**6), 0.3, 2, 5, 20)
    yield against_r_loess("The same, lognormal x", *curve(10**6, skewed=True), 0.3, 2, 5, 20)


def lowess():
    x, y = curve(10**6)
    for robust in (0, 3):
        peer = run_r(
            f"timed(function() lowess(d$x, d$y, f = 2/3, iter = {robust})$y[seq(1, 1e6, 5e4)])",
            d={"x": x, "y": y},
        )
        seconds, ours = timed(
            lambda r=robust: lissom.loess(x, y, span=2 / 3, degree=1, robust=r).fitted
        )
        accuracy = agreement(ours[np.argsort(x)[::50_000]], peer["value"])
        work = f"Lowess, 1,000,000 rows, {robust} reweightings, exact"
        yield Row(work, "R lowess (approximate)", seconds, peer["seconds"], 0.7, 2, accuracy)


def surface():
    for span in (0.75, 0.3):
        work = "Loess, 100,000 rows, two covariates"
        yield against_r_loess(work, *cloud(100_000, 2), span, 1, 2, 100)
    x, y = cloud(100_000, 2)
    yield against_r_loess("The same, normal covariates", ndtri(x), y, 0.3, 1, 2, 100)


def neighbors(n_columns, floor, goal):
    from sklearn.neighbors import KNeighborsRegressor

    (x, y), (new, _) = cloud(10**6, n_columns), cloud(10**6, n_columns, seed=1)
    seconds, ours = timed(lambda: lissom.knn(x, y, k=10).predict(new))
    model = KNeighborsRegressor(10, n_jobs=-1)
    peer, theirs = timed(lambda: model.fit(x, y).predict(new), warm_up=False)
    work = f"k-NN fit and predict, 1,000,000 rows, {n_columns} covariate(s), k = 10"
    yield Row(work, "scikit-learn, all cores", seconds, peer, floor, goal, agreement(ours, theirs))


def choose_k():
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsRegressor

    for n_columns in (1, 3):
        x, y = cloud(5_000, n_columns)
        seconds, ours = timed(partial(lissom.knn, x, y, k=range(1, 51)))
        grid = GridSearchCV(
            KNeighborsRegressor(), {"n_neighbors": range(1, 51)}, scoring="neg_mean_squared_error"
        )
        peer, theirs = timed(partial(grid.fit, x, y), warm_up=False)
        accuracy = f"k = {ours.k} by leave-one-out; peer {theirs.best_params_['n_neighbors']}"
        work = f"Choosing k among 1..50, 5,000 rows, {n_columns} covariate(s)"
        yield Row(work, "GridSearchCV, 5 folds", seconds, peer, 20, 100, accuracy)


def choose_bandwidth():
    from statsmodels.nonparametric.kernel_regression import KernelReg

    x, y = curve(5_000)
    seconds, ours = timed(lambda: lissom.kernel_regression(x, y))
    peer, theirs = timed(lambda: KernelReg(y, x, "c", bw="cv_ls"), warm_up=False)
    accuracy = f"bandwidth {ours.bandwidth:.4f}; peer {abs(theirs.bw[0]):.4f}"
    yield Row(
        "Choosing a bandwidth, 5,000 rows",
        "statsmodels KernelReg",
        seconds,
        peer,
        20,
        100,
        accuracy,
    )


CASES = {
    "exact_peers": exact_peers,
    "loess": loess,
    "lowess": lowess,
    "surface": surface,
    "knn_line": partial(neighbors, 1, 10, 25),
    "knn_space": partial(neighbors, 3, 2, 3),
    "choose_k": choose_k,
    "choose_bandwidth": choose_bandwidth,
}
