"""Smoothing splines and thin plate splines, with smoothness chosen from the data."""

from functools import partial

import numpy as np
from scipy.interpolate import make_smoothing_spline

import lissom
from benchmarks.harness import Row, peak_megabytes, run_r, timed

NOISE = 0.3


def curve(n, skewed=False):
    random = np.random.default_rng(0)
    x = random.lognormal(sigma=1.5, size=n) if skewed else random.uniform(size=n)
    truth = np.sin(2 * np.log1p(x)) if skewed else np.sin(9 * x) + x**2
    return x, truth + random.normal(scale=NOISE, size=n), truth


def surface(n):
    random = np.random.default_rng(0)
    x, z = random.uniform(size=(2, n))
    truth = np.sin(6 * x) * np.cos(4 * z) + np.exp(-30 * ((x - 0.3) ** 2 + (z - 0.6) ** 2))
    return {"x": x, "z": z, "y": truth + random.normal(scale=NOISE, size=n)}, truth


def errors(ours, theirs, truth):
    """Against the true function, at the first rows."""
    rmse = [np.sqrt(np.mean((fit - truth[: len(fit)]) ** 2)) for fit in (ours, np.array(theirs))]
    return "RMSE {:.3g} against {:.3g}".format(*rmse)


def spline_rows(n, floor, goal, skewed=False):
    x, y, truth = curve(n, skewed)
    first = x[:20_000]
    peer = "R smooth.spline, reduced knots"
    theirs = run_r(
        """run <- timed(function() smooth.spline(d$x, d$y))
        list(seconds = run$seconds, fit = predict(run$value, head(d$x, 20000))$y)""",
        d={"x": x, "y": y},
    )
    if n <= 200:  # SciPy refuses the larger inputs as ill-posed
        order = x.argsort()
        seconds, spline = timed(lambda: make_smoothing_spline(x[order], y[order]))
        if seconds < theirs["seconds"]:
            peer, theirs = "SciPy", {"seconds": seconds, "fit": spline(first)}
    for method in ("GCV", "REML"):
        run = partial(lissom.smoothing_spline, x, y, method=method)
        seconds, fit = timed(run)
        work = f"Smoothing spline, {n:,} {'skewed ' * skewed}points, {method}"
        accuracy = errors(fit.predict(first), theirs["fit"], truth)
        memory = f"{peak_megabytes(run):.0f} MB" if n > 10_000 else ""
        yield Row(work, peer, seconds, theirs["seconds"], floor, goal, accuracy, memory)


def small():
    yield from spline_rows(200, 1, 2)
    yield from spline_rows(10_000, 2, 5)


def predict():
    x, y, _ = curve(10_000)
    new = curve(1_000_000)[0]
    theirs = run_r(
        "m <- smooth.spline(d$x, d$y); timed(function() predict(m, new$x))$seconds",
        d={"x": x, "y": y},
        new={"x": new},
    )
    seconds, _ = timed(partial(lissom.smoothing_spline(x, y).predict, new))
    yield Row("Smoothing spline, predict 1,000,000", "R smooth.spline", seconds, theirs)


def plate_exact():
    data, truth = surface(2_000)
    theirs = run_r(
        """run <- timed(function() fields::Tps(cbind(d$x, d$z), d$y, scale.type = "unscaled"))
        list(seconds = run$seconds, fit = c(fitted(run$value)))""",
        d=data,
    )
    for method in ("GCV", "REML"):
        seconds, fit = timed(partial(lissom.thin_plate, data, "y", method=method))
        accuracy = errors(fit.fitted, theirs["fit"], truth)
        work = f"Thin plate, 2,000 sites, exact, {method}"
        yield Row(work, "fields::Tps", seconds, theirs["seconds"], 2, 5, accuracy)


def plate_low_rank(rank):
    data, truth = surface(1_000_000)
    theirs = run_r(
        f"""suppressMessages(library(mgcv))
        model <- y ~ s(x, z, k = {rank})
        run <- timed(function() bam(model, data = d, discrete = TRUE, nthreads = 2))
        list(seconds = run$seconds, megabytes = run$megabytes,
             fit = c(predict(run$value, head(d, 5000), discrete = FALSE)))""",
        d=data,
    )

    def run():
        return lissom.thin_plate(data, "y", rank=rank).fitted  # as bam computes these too

    seconds, fitted = timed(run)
    accuracy = errors(fitted[:5_000], theirs["fit"], truth)
    memory = f"{peak_megabytes(run):.0f} MB against {theirs['megabytes']:.0f} MB"
    work = f"Thin plate, 1,000,000 sites, rank {rank}"
    yield Row(work, "bam(discrete=TRUE)", seconds, theirs["seconds"], 2, 5, accuracy, memory)


CASES = {
    "small": small,
    "million": partial(spline_rows, 1_000_000, 5, 15),
    "skewed": partial(spline_rows, 1_000_000, 5, 15, skewed=True),
    "predict": predict,
    "plate_exact": plate_exact,
    "plate_100": partial(plate_low_rank, 100),
    "plate_400": partial(plate_low_rank, 400),
}
