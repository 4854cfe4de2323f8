"""Why one of many fits has no result."""

from regressax.model.rows import Refusal

Failure = str | Refusal

SINGULAR = "singular: too few complete rows, an absent level, or collinear columns"
SEPARATED = "separation: no finite estimate exists"
NOT_CONVERGED = "the search for the estimates did not converge"
EXACT = "the fit is exact, which leaves no residual variance"
NO_CATEGORY = "a category of the rating has no rows"
_CAUSES = {
    "exact": EXACT,
    "constant": SEPARATED,
    "separated": SEPARATED,
    "too_large": "too many crossed group effects",
}


def describe(failure: Failure) -> str:
    if isinstance(failure, str):
        return failure
    return _CAUSES.get(failure.cause, "the rows cannot identify a group term")
