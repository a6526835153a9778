"""Cubic B-splines, with a double knot at 0.6."""

import lissom

figure = lissom.bases.bspline([0, 1], knots=[0.2, 0.4, 0.6, 0.6, 0.8]).plot()
figure.savefig("bsplines.png", dpi=80)
