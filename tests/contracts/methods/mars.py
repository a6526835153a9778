import lissom
from tests.contracts.method import Method


def fit(x, y, weights=None):
    return lissom.mars("y ~ x", {"x": x, "y": y}, weights=weights)


METHODS = [Method("mars", fit, fit, counts_neighbours=True, keeps_rows=False)]
