import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="module")
def mixed():
    """Covariates of every kind, and responses for several families."""
    random, n = np.random.default_rng(3), 1_500
    data = pd.DataFrame(
        {
            "x": random.uniform(size=n),
            "z": random.lognormal(size=n),
            "v": random.normal(size=n),
            "hour": random.uniform(0, 24, n),
            "g": random.choice(list("abc"), n),
            "flag": random.uniform(size=n) < 0.3,
            "id": [f"s{code}" for code in random.integers(200, size=n)],
            "w": random.uniform(0.5, 2, n),
        }
    )
    effects = pd.Series(random.normal(0, 0.4, 200), [f"s{code}" for code in range(200)])
    f = np.sin(5 * data.x) + 0.4 * np.log(data.z) + 0.5 * data.x * data.v + data.id.map(effects)
    return data.assign(
        y=f + random.normal(0, 0.5, n),
        event=random.binomial(1, expit(f)),
        count=random.negative_binomial(4, 4 / (4 + np.exp(f / 2 + 1))),
        size=random.gamma(5, np.exp(f / 3)),
        claim=random.gamma(2, 1, n) * random.poisson(np.exp(f / 3)),
    )
