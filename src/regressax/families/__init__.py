"""How a response scatters around its predictors. A family is a file, and a line here."""

from typing import TypeVar

from regressax.errors import check_choice

from . import zeros
from .base import Family, Own, Parameter, Response, Wording
from .beta import Beta
from .beta_binomial import BetaBinomial
from .binomial import Binomial
from .categorical import Categorical
from .cumulative import Cumulative
from .derivatives import Index, Partials
from .exgaussian import ExGaussian
from .gamma import Gamma
from .gaussian import Gaussian
from .inverse_gaussian import InverseGaussian
from .known_errors import KnownErrors
from .links import IDENTITY, LINKS, LOG, LOGIT, Link
from .lognormal import LogNormal
from .negbinomial import NegativeBinomial
from .poisson import Poisson
from .quasi import QuasiBinomial, QuasiPoisson
from .shifted_lognormal import ShiftedLogNormal
from .special import special_functions
from .student import Student
from .zero_one_inflated_beta import ZeroOneInflatedBeta

F = TypeVar("F", bound=type[Family])

_BUILT_IN: list[type[Family]] = [
    Gaussian,
    Student,
    LogNormal,
    ShiftedLogNormal,
    ExGaussian,
    Gamma,
    InverseGaussian,
    Binomial,
    BetaBinomial,
    QuasiBinomial,
    Poisson,
    NegativeBinomial,
    QuasiPoisson,
    Cumulative,
    Categorical,
    Beta,
    ZeroOneInflatedBeta,
    *zeros.FAMILIES,
]
FAMILIES = {family.name: family for family in _BUILT_IN}
_SPELLINGS = {
    "bernoulli": "binomial",
    "Gamma": "gamma",
    "Beta": "beta",
    "inverse.gaussian": "inverse_gaussian",
}


def register(family: F) -> F:
    """Make a family known, under its `name`, to `glm`, `glmer`, `brm` and `load`."""
    FAMILIES[family.name] = family
    return family


def choose_family(name: str, link: str | None = None) -> Family:
    """A family by its name, with one of its links: by default the first."""
    check_choice("`family`", name, [*FAMILIES, *_SPELLINGS])
    name = _SPELLINGS.get(name, name)
    family = FAMILIES[name]
    link = family.links[0] if link is None else link
    check_choice(f"`link` of the {name} family", link, family.links)
    return family(LINKS[link])


GAUSSIAN = choose_family("gaussian")
KNOWN_ERRORS: Family = KnownErrors(GAUSSIAN.link)

__all__ = [
    "FAMILIES",
    "GAUSSIAN",
    "IDENTITY",
    "KNOWN_ERRORS",
    "LOG",
    "LOGIT",
    "Family",
    "Index",
    "Link",
    "Own",
    "Parameter",
    "Partials",
    "Response",
    "Wording",
    "choose_family",
    "register",
    "special_functions",
]
