from functools import partial

import lissom
from tests.contracts.method import Method

METHODS = [
    Method("smoothing_spline", lissom.smoothing_spline, partial(lissom.smoothing_spline, lam=1e-3)),
    Method("smoothing_spline GCV", partial(lissom.smoothing_spline, method="GCV")),
    Method("smoothing_spline LOO", partial(lissom.smoothing_spline, method="LOO")),
    Method("thin_plate", lissom.thin_plate, partial(lissom.thin_plate, lam=1e-3)),
]
