"""Whitening plain powers of a variable without rounding them first.

Rounding x¹⁰ to a float already costs an ill-conditioned polynomial half its digits. So the powers
are written in powers of x - centre, and that change is folded into the whitener in fractions.
"""

import math
from fractions import Fraction

import numpy as np

from lissom.bases.elementary import Identity
from lissom.bases.polynomials import PolynomialBasis
from lissom.design.blocks import Combination, Margin, Product
from lissom.records import Array


def raw_polynomial(product: Product) -> PolynomialBasis | None:
    if len(product.margins) == 1 and len(product.margins[0].variables) == 1:
        basis = product.margins[0].basis
        if isinstance(basis, PolynomialBasis) and basis.recurrences is None:
            return basis
    return None


def _powers(product: Product, ranges: dict[str, Array]) -> list[tuple[str, int]]:
    """The variable and the exponent of each column, if they are plain powers."""
    if not product.margins:
        return [("", 0)]
    key = product.margins[0].variables[0]
    if basis := raw_polynomial(product):
        return [(key, power) for power in basis.powers[:, 0].tolist()]
    is_number = len(product.margins) == 1 and isinstance(product.margins[0].basis, Identity)
    return [(key, 1)] if is_number and key in ranges else []


def combination(products: tuple[Product, ...], matrix: Array) -> Combination:
    """The columns of `products`, side by side, times `matrix`."""
    ranges = {p.margins[0].variables[0]: b.ranges for p in products if (b := raw_polynomial(p))}
    if not ranges:
        return Combination(products, matrix)
    centres = {"": 0.0} | {key: float(ends.mean()) for key, ends in ranges.items()}
    blocks, parts = [], []
    exact: dict[tuple[str, int], Array] = {}
    ends = np.cumsum([product.size for product in products])
    for product, own in zip(products, np.split(matrix, ends[:-1]), strict=True):
        if not (powers := _powers(product, ranges)):
            blocks.append(product)
            parts.append(own)
        for (key, power), row in zip(powers, own, strict=False):
            fractions = np.array([Fraction(value) for value in row.tolist()])
            for lower in range(power + 1):
                share = math.comb(power, lower) * Fraction(centres[key]) ** (power - lower)
                place = (key if lower else "", lower)
                exact[place] = exact.get(place, 0) + share * fractions
    for key, centre in centres.items():
        exponents = [power for name, power in exact if name == key]
        parts.append(np.array([exact[key, power] for power in exponents], dtype=float))
        basis = PolynomialBasis(ranges.get(key, np.empty(0)), np.c_[exponents], None, centre)
        blocks.append(Product((Margin((key,), basis),) if key else ()))
    return Combination(tuple(blocks), np.vstack(parts))
