"""How a response scatters around its predictors. A family is a file, and a line here."""

from typing import TypeVar

from regressax.errors import RegressaxError, check_choice

from .base import Family, Own, Parameter, Response, Wording
from .binomial import Binomial
from .cumulative import Cumulative
from .derivatives import Index, Partials
from .gaussian import Gaussian
from .latent import special_functions
from .links import IDENTITY, LINKS, LOG, LOGIT, Link
from .lognormal import LogNormal
from .negbinomial import NegativeBinomial
from .poisson import Poisson
from .student import Student

F = TypeVar("F", bound=type[Family])

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "student": Student,
    "lognormal": LogNormal,
    "binomial": Binomial,
    "bernoulli": Binomial,
    "poisson": Poisson,
    "negbinomial": NegativeBinomial,
    "cumulative": Cumulative,
}

_SKEWED = "For positive, skewed measurements such as reaction times, use 'lognormal'."
_PROPORTIONS = (
    "For successes out of trials, use 'binomial'; for other proportions, model qlogis(y)."
)
_NOT_OFFERED = {
    "quasipoisson": "Use 'poisson', whose tests allow for overdispersion where the data show it.",
    "quasibinomial": "Use 'binomial', whose tests allow for overdispersion where the data show it.",
    "beta_binomial": "Use 'binomial', whose tests allow for overdispersion where the data show it.",
    **dict.fromkeys(["gamma", "inverse_gaussian", "exgaussian", "shifted_lognormal"], _SKEWED),
    **dict.fromkeys(["beta", "zero_inflated_beta", "zero_one_inflated_beta"], _PROPORTIONS),
    **dict.fromkeys(["categorical", "multinomial"], "Model each choice against the rest."),
    **{
        f"{zeros}_{rest}": "Model whether the response is zero with 'binomial', and the rest apart."
        for zeros in ("zero_inflated", "hurdle")
        for rest in ("poisson", "negbinomial", "lognormal", "gamma")
    },
}


def register(family: F) -> F:
    """Make a family known, under its `name`, to `glm`, `glmer`, `brm` and `load`."""
    FAMILIES[family.name] = family
    return family


def choose_family(name: str, link: str | None = None) -> Family:
    """A family by its name, with one of its links: by default the first."""
    if isinstance(name, str) and name not in FAMILIES:
        instead = _NOT_OFFERED.get(name.lower().replace(".", "_"))
        if instead:
            raise RegressaxError(f"The {name} family is not supported. {instead}")
    check_choice("`family`", name, FAMILIES)
    family = FAMILIES[name]
    link = family.links[0] if link is None else link
    check_choice(f"`link` of the {name} family", link, family.links)
    return family(LINKS[link])


GAUSSIAN = choose_family("gaussian")

__all__ = [
    "FAMILIES",
    "GAUSSIAN",
    "IDENTITY",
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
