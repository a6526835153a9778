import json
from pathlib import Path

import numpy as np
import pandas as pd

import lissom

R = json.loads((Path(__file__).parents[1] / "reference" / "selection.json").read_text())


def wage():
    table = lissom.datasets.wage()
    return table.assign(w=1 + np.arange(1, len(table) + 1) % 3)


def related(n=120, p=7, seed=0):
    """Correlated columns x0, x1, ... of which a few matter, a response, a class and weights."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, p)) + 0.8 * random.normal(size=(n, 1))
    signal = x[:, 0] - 0.6 * x[:, 2] + 0.25 * x[:, 3]
    table = pd.DataFrame(x * np.arange(1, p + 1) + 5, columns=[f"x{j}" for j in range(p)])
    return table.assign(
        y=signal + random.normal(size=n),
        b=(signal + random.logistic(size=n) > 0) * 1.0,
        w=random.uniform(0.5, 2, n),
        fold=np.arange(n) % 4,
        g=random.choice(list("abc"), n),
    )


def columns(p=7):
    return [f"x{j}" for j in range(p)]


def formula(response, terms):
    return f"{response} ~ {' + '.join(terms) or 1}"
