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

_OTHER_SPELLINGS: dict[str, type[Family]] = {"negbin": NegativeBinomial, "Tweedie": Tweedie}

# The one setting that may stand in brackets beside the link: our name for it, then R's.
_SETTINGS: dict[type[Family], tuple[str, ...]] = {
    Quantile: ("q", "qu"),
    NegativeBinomial: ("theta",),
    Tweedie: ("power", "p"),
}
# R must be told how many classes there are; here the response says.
_CLASS_COUNTS = ((Ordinal, "R"), (Multinomial, "K"))
_CALL = re.compile(r"([\w.]+)(?:\((.*)\))?")
_NUMBER = re.compile(r"\d*\.?\d+")


def resolve_family(family: str | Family, link: str | None = None) -> Family:
    """The family that a name stands for, ours or R's, with another link if one is given.

    A number in brackets is the family's setting: "quantile(0.9)", "tweedie(1.5)", "nb(4)".
    A link may stand there too, as in R: "Gamma(link=log)".
    """
    if isinstance(family, type) and issubclass(family, Family):  # R takes a family uncalled too
        family = family()
    if not isinstance(family, Family):
        family, inside = _named(family)
        if link and inside and link != inside:
            raise DataError(f"family= has the link {inside!r}, but link= is {link!r}. Give one.")
        link = link or inside
    if link is None or link == family.link_name:
        return family
    if not isinstance(family, Linked):
        raise DataError(f"The {family.name} family has no choice of link. Leave out link=.")
    return dataclasses.replace(family, link=link)  # type: ignore[type-var]


def _named(text: str) -> tuple[Family, str | None]:
    """The family, and the link if one stands in its brackets."""
    call = _CALL.fullmatch(str(text).replace(" ", ""))
    kind = (FAMILIES | _BY_R_NAME | _OTHER_SPELLINGS).get(call[1]) if call else None
    if call is None or kind is None:
        advice = suggestion(call[1] if call else text, FAMILIES)
        raise DataError(f"family={text!r} is not known. {advice}")
    settings, link, names = {}, None, _SETTINGS.get(kind, ())
    for argument in filter(None, (call[2] or "").split(",")):
        key, _, value = argument.rpartition("=")
        is_number = _NUMBER.fullmatch(value)
        if not is_number and key in ("", "link"):
            link = value.strip("'\"")
        elif is_number and names and key in ("", *names):
            settings[names[0]] = float(value)
        elif not (is_number and (kind, key) in _CLASS_COUNTS):
            refused = "number" if is_number and not key else repr(argument)
            raise DataError(
                f"The {kind.name} family takes no {refused}. Write family={kind.name!r}."
            )
    return kind(**settings), link
