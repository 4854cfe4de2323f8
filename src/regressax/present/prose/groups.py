"""What the standard deviations and correlations of group effects mean."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.grouping import Grouping
from regressax.designs.matrix import require_response
from regressax.effects.display.captions import parameter_label
from regressax.effects.display.readings import Reading, read_coefficients
from regressax.effects.linear_predictors import link_of
from regressax.inference.fitted import Fitted
from regressax.inference.variances import correlated_pairs
from regressax.parameters import MAIN
from regressax.words import figure, joined

from . import phrases
from .phrases import Naming, Phrasing
from .statements import Statement, describe, level, unidentified

_MOST = 1.96  # standard deviations, within which 95% of the groups lie
_WEAK = 0.1


class VaryingEffect(NamedTuple):
    name: str
    """As in "the slope of x"."""
    reading: Reading
    multiple: float = 1.0
    """What its standard deviation must be multiplied by to be that of what is named."""
    parameter: str = MAIN


def varying_effects(model: Fitted, grouping: Grouping, names: Naming) -> list[VaryingEffect]:
    found = []
    for term, effects in zip(grouping.terms, grouping.effects, strict=True):
        for column, reading in enumerate(read_coefficients(effects)):
            effect = _varying(reading, column - reading.term.columns.start + 1, model, names)
            if term.parameter != MAIN:
                link = link_of(model.family, term.parameter).name
                name = f"{effect.name} for {link}({term.parameter})"
                effect = effect._replace(name=name, parameter=term.parameter)
            found.append(effect)
    return found


def _varying(reading: Reading, number: int, model: Fitted, names: Naming) -> VaryingEffect:
    own = [move for move in reading.moves if move.variable.label in reading.term.variables]
    if not reading.term.parts:
        return VaryingEffect("the intercept", reading)
    if reading.obstacle or len(own) > 1:
        nodes = [variable.node for variable, _ in reading.term.parts]
        name = " by ".join(model.design.recipe.inputs_of(*nodes))
        if len(reading.term.columns) > 1:
            return VaryingEffect(f"coefficient {number} of {name}", reading)
        return VaryingEffect(f"the coefficient of {reading.term.label}", reading)
    if own[0].role == "step":
        return VaryingEffect(f"the slope of {phrases.plain_name(own[0].variable.node)}", reading)
    if own[0].role == "within":
        return VaryingEffect(f"the level{phrases.place(own, model.design, names)}", reading)
    change = phrases.comparison(own[0], names)
    name = f"the difference between {change.high} and {change.low}"
    return VaryingEffect(name, reading, change.multiple)


def explain_groups(
    model: Fitted, points: Array, said: Sequence[Statement]
) -> Iterator[tuple[str, str]]:
    parameters, recipe = model.parameters, model.design.recipe
    sds, correlations = (iter(parameters.positions(block)) for block in ("sd", "cor"))
    sentences = {}
    for grouping in recipe.groupings:
        effects = varying_effects(model, grouping, Naming())
        levels = f"levels of {grouping.name}"
        for effect in effects:
            j = next(sds)
            own = [one for one in said if one.parameter == effect.parameter]
            mean = _mean_of(effect.reading, own, model)
            sentences[j] = _spread(model, levels, effect, points[j], mean)
        for a, b in correlated_pairs(grouping):
            j = next(correlations)
            pair = effects[a].name, effects[b].name
            sentences[j] = _correlation(levels, *pair, points[j])
    for j in unidentified(model):  # first, as an effect that only repeats another has its name
        del sentences[j]
        yield parameters.names[j], "The data cannot identify it, so it has no estimate."
    yield from ((parameters.names[j], sentence) for j, sentence in sentences.items())
    if recipe.groupings and (noise := model.family.noise_parameter):
        yield from (
            (noise, _residual(model, noise, points[j])) for j in parameters.positions(noise)
        )


def _mean_of(reading: Reading, said: Sequence[Statement], model: Fitted) -> Statement | None:
    """The coefficient that makes the same comparison as a group effect, where both hold."""

    def own_moves(reading: Reading) -> set[tuple[object, ...]]:
        own = (move for move in reading.moves if move.role != "held")
        return {(move.variable.label, move.role, *move.weights.round(9)) for move in own}

    for one in said:
        if not (one.obstacle or reading.obstacle) and own_moves(one.reading) == own_moves(reading):
            moves = {move.variable.label: move for move in (*one.reading.moves, *reading.moves)}
            both = one._replace(reading=replace(one.reading, moves=tuple(moves.values())))
            return describe(both, model, Naming())
    return None


def _spread(
    model: Fitted, levels: str, effect: VaryingEffect, sd: float, mean: Statement | None
) -> str:
    start = f"The {levels} vary in {effect.name}"
    if sd == 0:
        return f"{start} no more than chance would make them, so this is 0."
    response = Phrasing.of(model.design, model.family, effect.parameter)
    start += f" with a standard deviation of {figure(sd * effect.multiple)}"
    if response.link or response.scale != 1:
        start += " on the model's scale"
    if not math.isclose(effect.multiple, 1):
        start += f" (the parameter is {figure(1 / effect.multiple)} times that)"
    if mean is None:
        return f"{start}."
    ends = mean.estimate + _MOST * sd * np.array([-1, 1])
    if not mean.changes:
        subject, values, after = level(model, ends.tolist(), effect.parameter)
        low, high = map(figure, sorted(values))
        where = "" if mean.where == " over all rows" else mean.where
        return (
            f"{start}: for about 95% of them, the {subject} is from {low} to {high}{after}{where}."
        )
    low, high = (" ".join(response.amount(end * mean.multiple)) for end in ends)
    claim = mean.claim(response, f"from {low} to", high)
    return f"{start}: for about 95% of them, t{claim[1:]}{mean.where}."


def _correlation(levels: str, first: str, second: str, r: float) -> str:
    if np.isnan(r):
        return f"Undefined, since {first} or {second} does not differ across the {levels}."
    if abs(r) < _WEAK:
        pair = f"{first} and {second}"
        return f"Across the {levels}, {pair} are estimated to be all but unrelated ({r:.2f})."
    return (
        f"Across the {levels}, where {first} is higher, {second} tends to be "
        f"{'higher' if r > 0 else 'lower'} (an estimated correlation of {r:.2f})."
    )


def _residual(model: Fitted, name: str, sigma: float) -> str:
    recipe, response = model.design.recipe, Phrasing.of(model.design, model.family)
    groups = joined(["the predictors", *(grouping.name for grouping in recipe.groupings)])
    noun = parameter_label(model.family, name).removeprefix("residual ")
    start = (
        f"Once {groups} are allowed for, "
        f"{require_response(recipe.formula).text} still varies with a {noun} of {figure(sigma)}"
    )
    if not response.logged:
        return f"{start}."
    return f"{start}, or about {response.amount(sigma * np.sign(response.scale))[0]}."
