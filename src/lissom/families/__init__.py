"""Likelihoods for additive models."""

from lissom.families.base import Family
from lissom.families.binomial import Binomial, QuasiBinomial
from lissom.families.gaussian import Gaussian
from lissom.families.names import resolve_family
from lissom.families.poisson import Poisson, QuasiPoisson
from lissom.families.positive import Gamma, InverseGaussian

__all__ = [
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "resolve_family",
]
