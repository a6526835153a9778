"""Basis functions on their own.

A constructor learns a range and knots from data and returns a frozen `Basis`. That gives values
by `basis(x)`, derivatives by `basis(x, derivative=1)`, a penalty by `roughness()`, and `plot()`.
"""

from lissom.bases.basis import Basis
from lissom.bases.box_indicators import boxes
from lissom.bases.penalised import cubic_regression, p_spline, thin_plate_regression
from lissom.bases.polynomials import polynomial
from lissom.bases.radial_functions import rbf
from lissom.bases.regression_splines import bspline, natural_spline, piecewise, truncated_power
from lissom.bases.tensor_product import tensor

__all__ = [
    "Basis",
    "boxes",
    "bspline",
    "cubic_regression",
    "natural_spline",
    "p_spline",
    "piecewise",
    "polynomial",
    "rbf",
    "tensor",
    "thin_plate_regression",
    "truncated_power",
]
