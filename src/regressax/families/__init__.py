"""How a response scatters around its linear predictor. A family is a file, and a line here."""

from regressax.errors import check_choice

from .base import Family
from .binomial import Binomial
from .cumulative import Cumulative
from .gaussian import Gaussian
from .links import LINKS
from .lognormal import LogNormal
from .negbinomial import NegativeBinomial
from .poisson import Poisson
from .student import Student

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


def choose_family(name: str, link: str | None = None) -> Family:
    """A family by its name, with one of its links: by default the first."""
    check_choice("`family`", name, FAMILIES)
    family = FAMILIES[name]
    link = family.links[0] if link is None else link
    check_choice(f"`link` of the {name} family", link, family.links)
    return family(LINKS[link])


GAUSSIAN = choose_family("gaussian")

__all__ = ["FAMILIES", "GAUSSIAN", "Family", "choose_family"]
