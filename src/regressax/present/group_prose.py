"""What the standard deviations and correlations of group effects mean."""

from collections.abc import Iterator, Sequence

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import require_response
from regressax.designs.recipe import Grouping, brms_name
from regressax.effects.readings import Reading, read_coefficients
from regressax.inference.fitted import Fitted
from regressax.inference.variances import correlated_pairs
from regressax.words import figure, joined

from . import phrases
from .phrases import Naming, Phrasing
from .statements import Statement, level

_MOST = 1.96  # standard deviations, within which 95% of the groups lie
_WEAK = 0.1


def effect_names(model: Fitted, grouping: Grouping, names: Naming) -> list[str]:
    """Each effect in words, such as "the slope of x"."""
    return [
        _effect_name(reading, column - reading.term.columns.start + 1, model, names)
        for effects in grouping.effects
        for column, reading in enumerate(read_coefficients(effects))
    ]


def _effect_name(reading: Reading, number: int, model: Fitted, names: Naming) -> str:
    own = [move for move in reading.moves if move.variable.label in reading.term.variables]
    if not reading.term.parts:
        return "the intercept"
    if reading.obstacle or len(own) > 1:
        nodes = [variable.node for variable, _ in reading.term.parts]
        name = " by ".join(model.design.recipe.inputs_of(*nodes))
        is_one_of_several = len(reading.term.columns) > 1
        return f"coefficient {number} of {name}" if is_one_of_several else reading.term.label
    if own[0].role == "step":
        return f"the slope of {phrases.plain_name(own[0].variable.node)}"
    if own[0].role == "within":
        return f"the level{phrases.place(own, model.design, names)}"
    change = phrases.comparison(own[0], names)
    return f"the difference between {change.high} and {change.low}"


def explain_groups(
    model: Fitted, points: Array, said: Sequence[Statement]
) -> Iterator[tuple[str, str]]:
    parameters, recipe = model.parameters, model.design.recipe
    population = {brms_name(one.name): one for one in said if not one.obstacle}
    sds, correlations = (iter(parameters.positions(block)) for block in ("sd", "cor"))
    for grouping in recipe.groupings:
        effects = effect_names(model, grouping, Naming())
        levels = f"levels of {grouping.name}"
        for column, effect in zip(grouping.columns, effects, strict=True):
            j = next(sds)
            yield (
                parameters.names[j],
                _spread(model, levels, effect, points[j], population.get(column)),
            )
        for a, b in correlated_pairs(grouping):
            j = next(correlations)
            yield parameters.names[j], _correlation(levels, effects[a], effects[b], points[j])
    if recipe.groupings and "sigma" in parameters:
        sigma = float(points[parameters.positions("sigma")][0])
        yield "sigma", _residual(model, sigma)


def _spread(model: Fitted, levels: str, effect: str, sd: float, mean: Statement | None) -> str:
    if sd == 0:
        return f"The {levels} vary in {effect} no more than chance would make them, so this is 0."
    start = f"The {levels} vary in {effect} with a standard deviation of {figure(sd)}"
    response = Phrasing.of(model.design, model.family)
    if mean is None:
        amount, direction = response.amount(sd * np.sign(response.scale))
        verb = "are" if response.subject.startswith("odds") else "is"
        return f"{start}: one of those up, the {response.subject} {verb} {amount} {direction}."
    ends = mean.estimate + _MOST * sd * np.array([-1, 1])
    if not mean.changes:
        subject, values, after = level(model, ends.tolist())
        low, high = map(figure, sorted(values))
        where = "" if mean.where == " over all rows" else mean.where
        return (
            f"{start}: for about 95% of them, the {subject} is from {low} to {high}{after}{where}."
        )
    low, high = (" ".join(response.amount(end * mean.multiple)) for end in ends)
    claim = mean.claim(response, f"from {low} to", high)
    return f"{start}: for about 95% of them, t{claim[1:]}."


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


def _residual(model: Fitted, sigma: float) -> str:
    recipe, response = model.design.recipe, Phrasing.of(model.design, model.family)
    groups = joined(["the predictors", *(grouping.name for grouping in recipe.groupings)])
    noun = "scale" if model.family.heavy_tailed else "standard deviation"
    start = (
        f"Once {groups} are allowed for, "
        f"{require_response(recipe.formula).text} still varies with a {noun} of {figure(sigma)}"
    )
    if not response.logged:
        return f"{start}."
    return f"{start}, or about {response.amount(sigma * np.sign(response.scale))[0]}."
