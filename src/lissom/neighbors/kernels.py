"""The usual smoothing kernels, by name."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import Literal, TypeAlias

import numpy as np
from numpy.polynomial import polynomial

from lissom.errors import require_choice
from lissom.records import Array

KernelName: TypeAlias = Literal[
    "gaussian", "epanechnikov", "tricube", "biweight", "triweight", "triangular", "uniform"
]


@dataclass(frozen=True)
class Kernel:
    """The shape (1 - |u|^inner)^outer on [-1, 1] or, where `inner` is 0, exp(-u²/2)."""

    name: str
    inner: int
    outer: int

    @property
    def is_gaussian(self) -> bool:
        return self.inner == 0

    @property
    def support(self) -> float:
        """The |u| beyond which the kernel is zero."""
        return math.inf if self.is_gaussian else 1.0

    @property
    def coefficients(self) -> Array:
        """The shape in rising powers of |u|. The Gaussian has none."""
        if self.is_gaussian:
            return np.empty(0)
        return polynomial.polypow([1.0, *[0.0] * (self.inner - 1), -1.0], self.outer)

    def moment(self, power: int) -> float:
        """The integral of |u|^power times the shape, over the whole line."""
        if self.is_gaussian:
            return 2 ** ((power + 1) / 2) * math.gamma((power + 1) / 2)
        coefficients = self.coefficients
        return float(2 * np.sum(coefficients / (np.arange(len(coefficients)) + power + 1)))

    @property
    def standard_deviation(self) -> float:
        return 1.0 if self.is_gaussian else math.sqrt(self.moment(2) / self.moment(0))

    def shape(self, u: Array) -> Array:
        """The kernel with a peak of 1. Divide by `moment(0)` for a density."""
        size = np.abs(u)
        if self.is_gaussian:
            return np.exp(-0.5 * size**2)
        if not self.outer:
            return 1.0 * (size <= 1)
        # NumPy's power is slow for cubes.
        base = 1 - reduce(mul, [size.clip(0.0, 1.0)] * self.inner)
        return reduce(mul, [base] * self.outer)


KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("gaussian", 0, 0),
        Kernel("epanechnikov", 2, 1),
        Kernel("tricube", 3, 3),
        Kernel("biweight", 2, 2),
        Kernel("triweight", 2, 3),
        Kernel("triangular", 1, 1),
        Kernel("uniform", 1, 0),
    )
}


def kernel_named(name: str) -> Kernel:
    require_choice("kernel", name, KERNELS)
    return KERNELS[name]
