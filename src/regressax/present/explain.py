"""One plain sentence for each coefficient, worded from its `Reading`."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Design, require_response
from regressax.designs.recipe import Recipe
from regressax.effects.readings import Comparison, Reading, as_comparison, read_coefficients
from regressax.effects.scales import response_transform
from regressax.formula.tree import Name
from regressax.inference.fitted import Fitted, aliased
from regressax.inference.summary import Style
from regressax.words import figure, joined

from . import phrases
from .phrases import Change, Response

_OTHER_STEPS = {"1%": 1.01, "a doubling": 2.0}
_ALIASED = "Not estimated: it is aliased, as the columns before it already hold all that it does."
_OBSTACLES = {
    "curve": "it is one of several columns that together trace a curve",
    "entangled": "the model has an interaction without the terms that it contains",
}


class Explained(NamedTuple):
    sentence: str
    comparison: Comparison | None = None


def explain(model: Fitted) -> dict[str, Explained]:
    rows = model.parameters.positions("b")
    estimates = np.where(
        aliased(model)[rows], np.nan, model.uncertain.as_printed()[rows].summarise(Style()).estimate
    )
    return dict(
        zip(
            model.parameters.blocks["b"],
            _explain(model.design, estimates, model.undetermined),
            strict=True,
        )
    )


def _explain(design: Design, estimates: Array, undetermined: Array) -> Iterator[Explained]:
    recipe, response = design.recipe, Response.of(design.recipe)
    left_out = np.array(recipe.columns)[np.isnan(estimates)]
    for j, reading in enumerate(read_coefficients(recipe)):
        if np.isnan(estimates[j]):
            yield Explained(_ALIASED)
        elif partners := left_out[undetermined[j] != 0].tolist():
            cause = f"the data cannot separate it from {joined(partners)}, which is aliased"
            yield _no_reading(reading, cause, recipe)
        elif reading.obstacle:
            yield _no_reading(reading, _OBSTACLES[reading.obstacle], recipe)
        else:
            sentence = _sentence(reading, float(estimates[j]), response, design)
            yield Explained(sentence, as_comparison(reading, design))


def _no_reading(reading: Reading, cause: str, recipe: Recipe) -> Explained:
    names = ":".join(recipe.inputs_of(*(variable.node for variable, _ in reading.term.parts)))
    plot = f".conditional_effects({repr(names) if names else ''}).plot()"
    return Explained(f"No simple reading on its own, because {cause}; see {plot}.")


def _sentence(reading: Reading, estimate: float, response: Response, design: Design) -> str:
    recipe = design.recipe
    changes = [phrases.step(m.variable, recipe) for m in reading.moves if m.role == "step"]
    changes += [phrases.comparison(m) for m in reading.moves if m.role == "compare"]
    fixed = [move for move in reading.moves if not move.differences]
    where, caution = phrases.place(fixed, design), phrases.caution(fixed, design)
    if not changes:
        return f"{_level(estimate, design)}{where or ' over all rows'}{caution}."

    held = [move for move in fixed if move.role == "held" and not phrases.is_average(move)]
    if held:
        names = recipe.inputs_of(*(move.variable.node for move in held))
        where += f" (a simple effect: it varies with {joined(names)})"
    elif len(recipe.variables) > len(reading.moves):
        where += ", with the other predictors held constant"
    if shared := reading.in_offset(recipe):
        where += f", not counting the offset, which also changes with {joined(shared)}"
    multiple = math.prod(change.multiple for change in changes if not change.relative)
    if not math.isclose(multiple, 1):
        where += f"; the coefficient is {figure(1 / multiple)} times that difference"
        where += " in logs" if response.logged else ""
    return f"{_claim(changes, estimate, response)}{where}{caution}."


def _level(estimate: float, design: Design) -> str:
    node = require_response(design.recipe.formula)
    level, transform = (
        f"The expected {node.text} is {figure(estimate, 4)}",
        response_transform(design),
    )
    if design.recipe.formula.offsets:
        return f"{level} plus the offset"
    if transform is None or isinstance(node, Name):
        return level
    kind = "mean" if transform.bend == 1 else "median"
    return f"{level} (a {kind} {transform.column} of {figure(float(transform.undo(estimate)), 4)})"


def _claim(changes: Sequence[Change], estimate: float, response: Response) -> str:
    """In an interaction, each change but the last nests inside the sentence's subject."""
    *inner, last = changes
    subject = f"{'median' if response.logged else 'expected'} {response.name}"
    for change in inner:
        if change.per and response.logged:
            subject = f"factor by which the {subject} changes per {change.per}"
        elif change.per:
            subject = f"change in the {subject} per {change.per}"
        elif response.logged:
            subject = f"ratio of the {subject} ({change.high} over {change.low})"
        else:
            subject = f"difference in the {subject} ({change.high} minus {change.low})"

    total = estimate * math.prod(change.multiple for change in changes)
    amount, direction = response.amount(total)
    claim = f"The {subject} is {amount} {direction} for"
    if not last.per:
        return f"{claim} {last.high} {'as' if direction == 'as high' else 'than'} for {last.low}"
    if inner or not last.relative:
        return f"{claim} each {last.per}"
    others = [
        f"{response.amount(total * math.log(factor, phrases.LOG_STEP))[0]} for {name}"
        for name, factor in _OTHER_STEPS.items()
    ]
    return f"{claim} each {last.per} ({', '.join(others)})"
