"""Data and models that the streamed and the distributed tests share."""

from functools import cache

import numpy as np
import pandas as pd

import lissom

KNOTS = {"x": np.linspace(0, 1, 10), "z": np.linspace(-4, 4, 10)}
TERMS = 's(x, bs="cr") + s(z, bs="cr") + g'
MODELS = {
    "gaussian": f"y ~ {TERMS}",
    "binomial": f"event ~ {TERMS}",
    "negative_binomial": f"count ~ {TERMS} + offset(log(exposure))",
    "gaussian_ls": [f"y ~ {TERMS}", '~ s(x, bs="cr")'],
}


@cache
def simulated(n=12_000):
    """Sorted by x, with a level that only the last rows have."""
    random = np.random.default_rng(1)
    x, z = np.sort(random.uniform(size=n)), random.normal(size=n)
    g = random.choice(["north", "south", "west"], n)
    g[-100:] = "east"
    exposure = random.uniform(1, 3, n)
    eta = np.sin(6 * x) + np.tanh(z) / 2 + 0.4 * (g == "south")
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "exposure": exposure,
            "day": random.integers(1, 366, n),
            "y": eta + random.normal(size=n) * np.exp(x - 1),
            "event": random.uniform(size=n) < 1 / (1 + np.exp(-eta)),
            "count": random.negative_binomial(3, 3 / (3 + exposure * np.exp(eta))),
        }
    )


@cache
def in_memory(family):
    return lissom.gam(MODELS[family], simulated(), family=family, knots=KNOTS)


def write_parts(frame, folder, count=3, suffix="parquet"):
    """The pattern that matches the files."""
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), count)):
        write = getattr(frame.iloc[rows], f"to_{suffix}")
        write(folder / f"part{number}.{suffix}", index=False)
    return str(folder / f"*.{suffix}")


def assert_same_fit(fit, expected, frame, tolerance=1e-6):
    assert (fit.n_obs, fit.n_dropped) == (expected.n_obs, expected.n_dropped)
    assert fit.coef_names == expected.coef_names
    ours, theirs = (each.predict(frame, scale="link") for each in (fit, expected))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)
    for name in ("deviance", "deviance_explained", "scale"):
        np.testing.assert_allclose(getattr(fit, name), getattr(expected, name), tolerance, 1e-12)


def gap_in_spreads(fit, expected, frame):
    """The largest difference in a linear predictor, as a share of its range."""
    ours, theirs = (each.predict(frame, scale="link") for each in (fit, expected))
    return (np.abs(ours - theirs).max(axis=0) / np.ptp(theirs, axis=0)).max()
