from functools import partial

import lissom
from tests.contracts.method import Method

METHODS = [
    Method("knn", lissom.knn, partial(lissom.knn, k=12), counts_neighbours=True),
    Method(
        "kernel_regression",
        lissom.kernel_regression,
        partial(lissom.kernel_regression, bandwidth=0.08),
    ),
    Method("loess", lissom.loess, partial(lissom.loess, span=0.4), counts_neighbours=True),
    Method(
        "lowess",
        partial(lissom.loess, span=0.25, degree=1, robust=3),
        partial(lissom.loess, span=0.25, degree=1, robust=3),
        counts_neighbours=True,
    ),
]
