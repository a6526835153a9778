"""From what a caller writes to a family."""

import dataclasses

from lissom.errors import DataError, suggestion
from lissom.families.base import Family
from lissom.families.binomial import Binomial, QuasiBinomial
from lissom.families.gaussian import Gaussian
from lissom.families.linked import Linked
from lissom.families.poisson import Poisson, QuasiPoisson
from lissom.families.positive import Gamma, InverseGaussian

FAMILIES: dict[str, type[Family]] = {
    kind.name: kind
    for kind in (Gaussian, Binomial, Poisson, Gamma, InverseGaussian, QuasiPoisson, QuasiBinomial)
}
_R_NAMES = {"Gamma": "gamma", "inverse.gaussian": "inverse_gaussian"}


def resolve_family(family: str | Family, link: str | None = None) -> Family:
    """The family that a name stands for, ours or R's, with another link if one is given."""
    if not isinstance(family, Family):
        name = _R_NAMES.get(family, family)
        if name not in FAMILIES:
            raise DataError(f"family={family!r} is not known. {suggestion(family, FAMILIES)}")
        family = FAMILIES[name]()
    if link is None or link == family.link_name:
        return family
    if not isinstance(family, Linked):
        raise DataError(f"The {family.name} family has no choice of link. Leave out link=.")
    return dataclasses.replace(family, link=link)  # type: ignore[type-var]
