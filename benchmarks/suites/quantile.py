"""Calibrated quantile regression, against R's qgam."""

from functools import partial

import numpy as np
from scipy.special import gammaincinv

import lissom
from benchmarks.coverage import CURVES
from benchmarks.harness import Row, peak_megabytes, run_r, timed

FORMULA = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"
CHECKED = 5_000


def skewed(n, q):
    """Gamma noise about three curves, and the true quantile."""
    random = np.random.default_rng(0)
    data = {f"x{j}": random.uniform(size=n) for j in range(4)}
    signal = sum(curve(data[name]) for name, curve in CURVES.items())
    return data | {"y": signal + random.gamma(3, size=n)}, signal + gammaincinv(3, q)


def rmse(fitted, truth):
    return np.sqrt(np.mean((np.asarray(fitted)[:CHECKED] - truth[:CHECKED]) ** 2))


def against_qgam(n, q, discrete=False):
    data, truth = skewed(n, q)
    theirs = run_r(
        f"""suppressMessages(library(qgam))
        run <- timed(function() qgam({FORMULA}, data = d, qu = {q},
                                     discrete = {str(discrete).upper()},
                                     control = list(progress = FALSE)))
        list(seconds = run$seconds, fit = head(fitted(run$value), {CHECKED}))""",
        d=data,
    )
    seconds, fit = timed(partial(lissom.gam, FORMULA, data, family=lissom.families.Quantile(q)))
    accuracy = f"RMSE {rmse(fit.fitted, truth):.3g} against {rmse(theirs['fit'], truth):.3g}"
    floor, goal = (10, 50) if n == 10_000 and not discrete else (2, None)
    work, peer = f"Quantile {q}, {n:,} rows, 4 smooths", "R qgam" + ", discrete" * discrete
    return Row(work, peer, seconds, theirs["seconds"], floor, goal, accuracy)


def small():
    yield against_qgam(500, 0.5)


def medium():
    yield against_qgam(10_000, 0.9)


def discrete():
    yield against_qgam(10_000, 0.9, discrete=True)


def large():
    """Linear growth: ten times the rows, against ten fits of the smaller."""
    found = []
    for n in (100_000, 1_000_000):
        data, truth = skewed(n, 0.9)
        run = partial(lissom.gam, FORMULA, data, family=lissom.families.Quantile(0.9))
        found.append((*timed(run, warm_up=n < 1_000_000), peak_megabytes(run)))
    (tenth, _, tenth_megabytes), (seconds, fit, megabytes) = found
    yield Row(
        "Quantile 0.9, 1,000,000 rows, 4 smooths",
        "Ten times our own 100,000 rows",
        seconds,
        10 * tenth,
        accuracy=f"RMSE {rmse(fit.fitted, truth):.3g}",
        memory=f"{megabytes:.0f} MB ({tenth_megabytes:.0f} MB for 100,000)",
    )


CASES = {"small": small, "medium": medium, "discrete": discrete, "large": large}
