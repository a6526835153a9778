"""Random additive models over all families: `python -m benchmarks.robustness [COUNT] [FIRST]`.

Counts the fits that crash, that say they did not converge, and that give anything but numbers.
"""

import sys
import time
import traceback
import warnings
from collections import Counter

import numpy as np
from scipy.special import expit, ndtr

import lissom

SHAPES = [
    lambda u: np.sin(2 * np.pi * u),
    lambda u: 2 * u - 1,
    lambda u: 0 * u,
    lambda u: np.exp(-80 * (u - 0.3) ** 2) * 1.5,
    lambda u: 4 * (u - 0.5) ** 2,
]
SKEWS = [ndtr, np.exp, lambda z: z, lambda z: np.round(3 * np.exp(z / 2)) + z / 50, lambda z: z**3]
EXTRAS = [
    "",
    "",
    " + g",
    " + s(h, bs='re')",
    " + ti(x0, x3, k=3)",
    " + g + s(x3, by=g, k=4)",
    " + x3",
]


def tweedie(random, mean):
    events = random.poisson(mean**0.5 / 0.5)
    return random.gamma(np.maximum(events, 1), 0.5 * mean**0.5) * (events > 0)


def overdispersed(random, f):
    size = random.choice([1, 30])
    return random.poisson(random.gamma(size, np.exp(f + 1) / size))


def classes(random, f):
    return np.argmax(np.array([0 * f, f, -f / 2]) + random.gumbel(size=(3, len(f))), axis=0)


# family, its links, and how to draw a response from the signal f
FAMILIES = [
    ("gaussian", [None], lambda r, f: f + r.normal(size=len(f)) * r.choice([0.01, 0.3, 2])),
    ("gaussian", ["log"], lambda r, f: np.exp(f / 2) + r.normal(size=len(f)) * 0.2),
    ("binomial", [None, None, "probit", "cloglog"], lambda r, f: r.binomial(1, expit(f))),
    ("poisson", [None], lambda r, f: r.poisson(np.exp(f + r.choice([-1, 1, 6])))),
    ("gamma", ["log", None], lambda r, f: r.gamma(4, np.exp(f / 3))),
    ("inverse_gaussian", ["log", None], lambda r, f: r.wald(np.exp(f / 4), 8)),
    ("quasipoisson", [None], lambda r, f: 3 * r.poisson(np.exp(f / 2))),
    ("quasibinomial", [None], lambda r, f: r.binomial(8, expit(f)) / 8),
    ("negative_binomial", [None], overdispersed),
    ("tweedie", [None], lambda r, f: tweedie(r, np.exp(f / 2))),
    ("beta", [None], lambda r, f: r.beta(12 * expit(f / 2), 12 * expit(-f / 2))),
    ("student_t", [None], lambda r, f: f + 0.4 * r.standard_t(r.choice([3, 30]), len(f))),
    ("ordinal", [None], lambda r, f: np.digitize(f + r.logistic(size=len(f)), [-1, 0.2, 1.3])),
    ("multinomial", [None], classes),
    ("gaussian_ls", [None], lambda r, f: f + r.normal(size=len(f)) * np.exp(f / 4 - 0.7)),
    ("gamma_ls", [None], lambda r, f: r.gamma(k := np.exp(1.5 + f / 4), np.exp(f / 3) / k)),
    ("quantile(0.8)", [None], lambda r, f: f + 0.5 * r.exponential(size=len(f))),
]  # fmt: skip


def random_model(seed):
    """The arguments of `lissom.gam`: 30 to 5,000 rows, correlated and skewed covariates."""
    random = np.random.default_rng(seed)
    n = int(np.exp(random.uniform(np.log(30), np.log(5000))))
    shared = random.choice([0, 0.5, 0.9])
    normal = shared**0.5 * random.normal(size=n) + (1 - shared) ** 0.5 * random.normal(size=(4, n))
    data = {f"x{j}": SKEWS[random.integers(len(SKEWS))](normal[j]) for j in range(4)}
    data |= {
        "g": random.permutation(np.resize(list("abc"), n)),
        "h": random.choice(list("pqrstuvw"), n),
    }
    count = random.integers(1, 3 if n < 100 else 4)
    signal = sum(SHAPES[random.integers(len(SHAPES))](ndtr(normal[j])) for j in range(count))
    family, links, draw = FAMILIES[seed % len(FAMILIES)]
    data["y"] = draw(random, signal)
    sizes = [5] if n < 100 else [5, 10, 10, 20]
    smooths = [
        f"s(x{j}, bs='{random.choice(['tp', 'tp', 'cr', 'ps', 'ts'])}', k={random.choice(sizes)})"
        for j in range(count)
    ]
    formula = "y ~ " + " + ".join(smooths) + random.choice(EXTRAS)
    if family.endswith("_ls"):
        formula = [formula, "~ s(x0, k=5)" if n >= 100 else "~ 1"]
    simple = seed % len(FAMILIES) < 8
    method = random.choice(["REML", "REML", "REML", "ML", "GCV" if simple else "REML"])
    link = links[random.integers(len(links))]
    return {"formula": formula, "data": data, "family": family, "link": link, "method": str(method)}


def outcome(seed):
    arguments = random_model(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", lissom.FitWarning)
        try:
            fit = lissom.gam(**arguments)
            numbers = fit.interval(arguments["data"], scale="link")["se"], fit.fitted, [fit.edf]
            fit.summary()
        except lissom.DataError as error:
            return f"refused: {error}"
        except Exception:
            return f"crashed: {traceback.format_exc(-2)}"
    if not all(np.isfinite(values).all() for values in numbers):
        return "not finite"
    said = any("converge" in str(warning.message) for warning in caught)
    return "converged" if fit.converged else "said it did not converge" if said else "silent"


def main(count=1000, first=0):
    outcomes, start = Counter(), time.perf_counter()
    for seed in range(first, first + count):
        result = outcome(seed)
        outcomes[result.partition(":")[0]] += 1
        if result != "converged":
            model = random_model(seed)
            print(seed, len(model.pop("data")["y"]), *model.values(), result, flush=True)
    print(dict(outcomes), f"in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
