"""Basis functions on their own.

A constructor learns a range and knots from data and returns a frozen `Basis`. That gives values
by `basis(x)`, derivatives by `basis(x, derivative=1)`, a penalty by `roughness()`, and `plot()`.
"""

from lissom.bases.basis import Basis
from lissom.bases.box_indicators import boxes
from lissom.bases.polynomials import polynomial
from lissom.bases.radial_functions import rbf
from lissom.bases.regression_splines import bspline, natural_spline, piecewise, truncated_power

__all__ = [
    "Basis",
    "boxes",
    "bspline",
    "natural_spline",
    "piecewise",
    "polynomial",
    "rbf",
    "truncated_power",
]
