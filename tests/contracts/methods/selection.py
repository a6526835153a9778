import lissom
from tests.contracts.method import Method


def on(function, right, **options):
    def fit(x, y, weights=None):
        return function(f"y ~ {right}", {"x": x, "y": y}, weights=weights, **options)

    return fit


def tuned(formula, data, weights):
    return lissom.tune(formula, data, d=range(3, 7), folds=5, weights=weights).best


SPLINE, POLYNOMIAL = "ns(x, df=7)", "poly(x, 6, raw=TRUE)"
METHODS = [
    Method(
        "ridge",
        on(lissom.ridge, SPLINE),
        on(lissom.ridge, POLYNOMIAL, alpha=1e-3),
        keeps_rows=False,
    ),
    Method(
        "lasso",
        on(lissom.lasso, SPLINE),
        on(lissom.lasso, POLYNOMIAL, alpha=1e-3),
        keeps_rows=False,
    ),
    Method("elastic net", on(lissom.lasso, SPLINE, l1_ratio=0.5), keeps_rows=False),
    Method("stepwise", on(lissom.stepwise, SPLINE, unit="basis"), keeps_rows=False),
    Method("best_subset", on(lissom.best_subset, SPLINE, unit="basis"), keeps_rows=False),
    Method("tune", on(tuned, "ns(x, df={d})"), keeps_rows=False),
    Method("lo", on(lissom.gam, "lo(x, span=0.25)"), on(lissom.gam, "lo(x)"), keeps_rows=False),
]
