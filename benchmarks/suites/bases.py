"""Regression on fixed bases, the bases on their own, and MARS."""

from functools import partial

import numpy as np
import pandas as pd

import lissom
from benchmarks.harness import Row, peak_megabytes, run_r, timed

MILLION = 1_000_000


def regression_data(n):
    random = np.random.default_rng(0)
    x, z = random.uniform(size=n), random.gamma(3, size=n)
    eta = np.sin(7 * x) + np.log(z) - 1
    event = (random.uniform(size=n) < 1 / (1 + np.exp(-eta))).astype(float)
    return pd.DataFrame({"x": x, "z": z, "y": eta + random.normal(size=n), "event": event})


def regression_rows(family, right_sides, n=MILLION):
    data = regression_data(n)
    response, peer = ("y", "lm") if family == "gaussian" else ("event", "glm")
    for right in right_sides:
        formula = f"{response} ~ {right}"
        call = f"{peer}({formula}, data = d{', family = binomial' * (peer == 'glm')})"
        theirs = run_r(
            f"""library(splines); run <- timed(function() {call})
            c(run[c("seconds", "megabytes")], list(coef = unname(coef(run$value))))""",
            d=data,
        )
        run = partial(lissom.gam, formula, data, family=family)
        seconds, fit = timed(run)
        gap = np.abs(fit.coef - theirs["coef"]).max() / np.abs(fit.coef).max()
        yield Row(
            f"{right}, {n:,} rows, {family}",
            f"R {peer}",
            seconds,
            theirs["seconds"],
            5 if "s(" in right else 2,
            accuracy=f"coefficients agree to {gap:.0e}",
            memory=f"{peak_megabytes(run):.0f} MB against {theirs['megabytes']:.0f} MB",
        )


def linear():
    sides = ["ns(x, 5)", "bs(x, df=8)", "ns(x, 10) + bs(z, df=10)"]
    yield from regression_rows("gaussian", sides)


def other_bases():
    yield from regression_rows("gaussian", ["poly(x, 4)", "cut(x, 10)", "ns(x, 4) * ns(z, 4)"])


def logistic():
    yield from regression_rows("binomial", ["ns(x, 5)", "ns(x, 10) + bs(z, df=10)"])


def evaluation():
    from sklearn.preprocessing import SplineTransformer

    x = np.random.default_rng(0).uniform(size=(MILLION, 1))
    for n_knots, degree in [(5, 3), (20, 3), (10, 5)]:
        peer = SplineTransformer(n_knots, degree).fit(x)
        basis = lissom.bases.bspline(x, n_knots=n_knots - 2, degree=degree, spacing="even")
        peer_seconds, theirs = timed(partial(peer.transform, x))
        seconds, ours = timed(partial(basis, x))
        # The two repeat their end knots differently, so each is a fixed mixture of the other.
        mixture = np.linalg.lstsq(ours[:5000], theirs[:5000], rcond=None)[0]
        gap = np.abs(ours[-5000:] @ mixture - theirs[-5000:]).max()
        work = f"{basis.size} B-splines of degree {degree} at {MILLION:,} points"
        accuracy = f"the same space to {gap:.0e}"
        yield Row(work, "SplineTransformer", seconds, peer_seconds, 2, accuracy=accuracy)


def friedman(n, seed):
    """Equation 56 of Friedman (1991): five variables that matter and five that do not."""
    random = np.random.default_rng(seed)
    x = random.uniform(size=(10, n))
    truth = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return pd.DataFrame({f"x{j}": x[j] for j in range(10)}), truth, random.normal(size=n)


def mixed(n, seed):
    """A sharp kink in a skewed variable, a wave, a count and a factor."""
    random = np.random.default_rng(seed)
    x, z, count = random.lognormal(size=n), random.normal(size=n), random.poisson(3, n)
    group = random.integers(6, size=n)
    truth = np.minimum(x, 1.7) * (1 + group % 2) + np.sin(2 * z) + np.sqrt(count) + group / 3
    columns = {"x": x, "z": z, "count": count, "group": pd.Categorical(group)}
    return pd.DataFrame(columns), truth, random.normal(scale=0.5, size=n)


def mars_rows(make, n, degrees=(1, 2)):
    (data, truth, noise), (held_out, target, _) = make(n, 0), make(20_000, 1)
    data["y"] = truth + noise
    for degree in degrees:
        theirs = run_r(
            f"""suppressMessages(library(earth))
            run <- timed(function() earth(y ~ ., data = d, degree = {degree}))
            list(seconds = run$seconds, fit = c(predict(run$value, new)))""",
            d=data,
            new=held_out,
        )
        seconds, fit = timed(partial(lissom.mars, "y ~ .", data, degree))
        errors = [
            np.sqrt(np.mean((p - target) ** 2)) for p in (fit.predict(held_out), theirs["fit"])
        ]
        work = f"MARS of degree {degree}, {n:,} rows, {make.__name__} data"
        accuracy = "held-out RMSE {:.3g} against {:.3g}".format(*errors)
        floor = 2 if n >= 100_000 else None
        yield Row(work, "R earth", seconds, theirs["seconds"], floor, accuracy=accuracy)


CASES = {
    "linear": linear,
    "other_bases": other_bases,
    "logistic": logistic,
    "evaluation": evaluation,
    "mars": partial(mars_rows, friedman, 100_000),
    "mars_mixed": partial(mars_rows, mixed, 100_000),
    "mars_small": partial(mars_rows, friedman, 2_000),
}
