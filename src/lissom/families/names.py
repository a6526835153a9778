"""From what a caller writes to a family."""

import dataclasses
import re

from lissom.errors import DataError, suggestion
from lissom.families.base import Family
from lissom.families.beta import Beta
from lissom.families.binomial import Binomial, QuasiBinomial
from lissom.families.classes import Multinomial, Ordinal
from lissom.families.gaussian import Gaussian
from lissom.families.linked import Linked
from lissom.families.location_scale import GammaLocationScale, GaussianLocationScale
from lissom.families.negative_binomial import NegativeBinomial
from lissom.families.poisson import Poisson, QuasiPoisson
from lissom.families.positive import Gamma, InverseGaussian
from lissom.families.quantile import Quantile
from lissom.families.student_t import StudentT
from lissom.families.tweedie import Tweedie

_BY_R_NAME: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "Gamma": Gamma,
    "inverse.gaussian": InverseGaussian,
    "quasipoisson": QuasiPoisson,
    "quasibinomial": QuasiBinomial,
    "nb": NegativeBinomial,
    "tw": Tweedie,
    "betar": Beta,
    "scat": StudentT,
    "ocat": Ordinal,
    "multinom": Multinomial,
    "gaulss": GaussianLocationScale,
    "gammals": GammaLocationScale,
    "elf": Quantile,
}
FAMILIES = {kind.name: kind for kind in _BY_R_NAME.values()}

# The one setting that may stand in brackets after the name.
_SETTINGS: dict[type[Family], str] = {Quantile: "q", NegativeBinomial: "theta", Tweedie: "power"}
_CALL = re.compile(r"([\w.]+)(?:\((\d*\.?\d+)?\))?")


def resolve_family(family: str | Family, link: str | None = None) -> Family:
    """The family that a name stands for, ours or R's, with another link if one is given.

    A number in brackets is the family's setting: "quantile(0.9)", "tweedie(1.5)", "nb(4)".
    """
    if not isinstance(family, Family):
        family = _named(family)
    if link is None or link == family.link_name:
        return family
    if not isinstance(family, Linked):
        raise DataError(f"The {family.name} family has no choice of link. Leave out link=.")
    return dataclasses.replace(family, link=link)  # type: ignore[type-var]


def _named(text: str) -> Family:
    call = _CALL.fullmatch(str(text).replace(" ", ""))
    kind = (FAMILIES | _BY_R_NAME).get(call[1]) if call else None
    if call is None or kind is None:
        hint = " Give a link as link=." if "link" in str(text) else ""
        raise DataError(f"family={text!r} is not known. {suggestion(text, FAMILIES)}{hint}")
    if call[2] is None:
        return kind()
    if kind not in _SETTINGS:
        raise DataError(f"The {kind.name} family takes no number. Write family={kind.name!r}.")
    return kind(**{_SETTINGS[kind]: float(call[2])})
