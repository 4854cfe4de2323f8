"""R's quasi families: the Poisson's and the binomial's estimates, always with Pearson's scale."""

from regressax.arrays import Array

from .base import Response, Wording
from .binomial import Binomial
from .poisson import Poisson
from .support import require, require_proportions


class QuasiPoisson(Poisson):
    name = "quasipoisson"
    is_quasi = True
    only_in = ("glm", "glmer")

    @property
    def wording(self) -> Wording:
        return super().wording._replace(model="quasi-Poisson regression")

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        require(f"{name!r} must be zero or more", y, y < 0, "Leave such rows out, or use lm.")
        return Response(y, 1.0, 1.0 if weights is None else weights)


class QuasiBinomial(Binomial):
    name = "quasibinomial"
    is_quasi = True
    only_in = ("glm", "glmer")

    @property
    def wording(self) -> Wording:
        return super().wording._replace(model=f"quasi-binomial {super().wording.model}")

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        """A proportion needs no trials, as the scale stands in for them."""
        if trials is not None:
            return super().read(name, y, trials, weights)
        require_proportions(name, y)
        return Response(y) if weights is None else Response(y * weights, weights)
