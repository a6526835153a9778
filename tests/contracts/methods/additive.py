import lissom
from tests.contracts.method import Method


def fitter(formula, **arguments):
    def fit(x, y, weights=None):
        return lissom.gam(formula, {"x": x, "y": y}, weights=weights, **arguments)

    return fit


METHODS = [
    Method(
        f"gam-{bs}",
        fitter(f"y ~ s(x, bs='{bs}')"),
        fitter(f"y ~ s(x, bs='{bs}', sp=0.1)"),
        keeps_rows=False,
    )
    for bs in ("tp", "cr", "ps")
]
METHODS += [
    Method("gam-gcv", fitter("y ~ s(x)", method="GCV"), keeps_rows=False),
    Method("gam-ml", fitter("y ~ s(x, bs='bs')", method="ML"), keeps_rows=False),
]
