"""Whether several fits describe the same numbers, so that their likelihoods can be compared."""

from collections.abc import Sequence

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError

from .matrix import Design, require_response


def same_rows(first: Design, other: Design) -> bool:
    if first.profile.rows != other.profile.rows or first.weights != other.weights:
        return False
    if first.in_memory and other.in_memory:
        pairs = zip(_observed(first), _observed(other), strict=True)
        return all(np.allclose(mine, theirs, rtol=1e-12, atol=0) for mine, theirs in pairs)
    mine, theirs = (design.profile.moments[_response(design)] for design in (first, other))
    return bool(np.allclose(mine, theirs, rtol=1e-9, atol=0))


def require_same_rows(designs: Sequence[Design]) -> None:
    first = designs[0]
    for other in designs[1:]:
        if same_rows(first, other):
            continue
        if _response(first) != _response(other):
            raise RegressaxError(
                f"These fits have different responses, {_response(first)} and {_response(other)}, "
                "so they cannot be compared. Give them the same response, transformed in the same "
                "way."
            )
        if first.weights != other.weights or (
            first.recipe.formula.errors != other.recipe.formula.errors
        ):
            raise RegressaxError(
                "These fits have different weights or known errors, so they cannot be compared. "
                "Give them the same."
            )
        if first.recipe.formula.trials != other.recipe.formula.trials:
            raise RegressaxError(
                "These fits have different trials, or only one has any, so they model different "
                "data. Give them the same."
            )
        raise RegressaxError(
            f"These fits use different rows or weights ({first.profile.rows:,} and "
            f"{other.profile.rows:,} rows). Missing values are the usual cause: drop the rows "
            "that are incomplete for any of the formulas, and fit each to the rest."
        )


def _response(design: Design) -> str:
    return require_response(design.recipe.formula).text


def _observed(design: Design) -> list[Array]:
    frame = design.frame
    return [frame.y, frame.precision, np.ones(1) if frame.trials is None else frame.trials]
