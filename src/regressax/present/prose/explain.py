"""One plain sentence for each parameter."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import require_response
from regressax.effects.display.readings import Comparison, as_comparison
from regressax.effects.grids.predictors import Predictors
from regressax.effects.linear_predictors import link_of, varying
from regressax.families import Family, Parameter
from regressax.formula.tree import Name
from regressax.frequentist.estimated import Estimated
from regressax.inference.fitted import Fitted
from regressax.inference.smooths import parametric
from regressax.parameters import MAIN
from regressax.words import figure

from . import phrases
from .apa import sentences
from .groups import explain_groups
from .phrases import Naming, Phrasing
from .smooths import explain_smooths
from .statements import Statement, design_of, implied, level, point_estimates, statements

_SMOOTHS_AT_ZERO = "That is where the smooths are zero, as each curve is on average."
_OTHER_STEPS = {"1%": 1.01, "a doubling": 2.0}
_ALIASED = "Not estimated: it is aliased, as the columns before it already hold all that it does."


class Explained(NamedTuple):
    sentence: str
    comparison: Comparison | None = None


def explain(model: Fitted) -> dict[str, Explained]:
    """In the order of the parameters. The noise of a model without groups needs no sentence."""
    if (part := parametric(model)) is not model:
        found = {
            name: Explained(f"{one.sentence} {_SMOOTHS_AT_ZERO}")
            if name in ("Intercept", "(Intercept)")
            else one
            for name, one in explain(part).items()
        }
        return found | {name: Explained(sentence) for name, sentence in explain_smooths(model)}
    points, predicted = point_estimates(model), [MAIN, *model.design.recipe.parameters]
    said = [one for name in predicted for one in statements(model, points, Naming(), name)]
    found = {one.name: _coefficient(one, model, points) for one in said}
    others = [*_own_parameters(model, points), *explain_groups(model, points, said)]
    found |= {name: Explained(sentence) for name, sentence in others}
    return {name: found[name] for name in model.parameters.names if name in found}


def _coefficient(said: Statement, model: Fitted, points: Array) -> Explained:
    response = Phrasing.of(model.design, model.family, said.parameter)
    is_main, link = said.parameter == MAIN, link_of(model.family, said.parameter).name
    closing = "" if is_main else f"The coefficient is on the {link} scale."
    design, reading = design_of(model, said.parameter), said.reading
    if np.isnan(said.estimate):
        return Explained(_ALIASED)
    if said.obstacle:
        names = ":".join(Predictors(design).read_by(v.node for v, _ in reading.term.parts))
        arguments = [repr(names)] if names else []
        arguments += [] if is_main else [f"parameter={said.parameter!r}"]
        plot = f".conditional_effects({', '.join(arguments)}).plot()"
        return Explained(f"No simple reading on its own, because {said.obstacle}; see {plot}.")

    caution = phrases.caution([move for move in reading.moves if not move.differences], design)
    if not said.changes:
        typical = ", in a typical group" if varying(model, [said.parameter]) else ""
        sentence = f"{_level(said, model)}{said.where}{typical}{caution}."
        return Explained(sentences([sentence, closing]), as_comparison(reading, design))

    total = said.estimate * said.multiple
    claim = said.claim(response, *response.amount(total))
    if len(said.changes) == 1 and said.changes[0].relative:
        others = [
            f"{response.amount(total * math.log(factor, phrases.LOG_STEP))[0]} for {name}"
            for name, factor in _OTHER_STEPS.items()
        ]
        claim += f" ({', '.join(others)})"
    where = said.where
    multiple = math.prod(change.multiple for change in said.changes if not change.relative)
    if not math.isclose(multiple, 1):
        where += f"; the coefficient is {figure(1 / multiple)} times that difference"
        where += " in logs" if response.logged else ""
    sentence = sentences([f"{claim}{where}{caution}.", implied(said, model, points), closing])
    return Explained(sentence, as_comparison(reading, design))


def _level(said: Statement, model: Fitted) -> str:
    node, estimate = require_response(model.design.recipe.formula), said.estimate
    subject, (value,), after = level(model, [estimate], said.parameter)
    is_transformed = model.family.is_linear and not isinstance(node, Name)
    if said.parameter == MAIN and is_transformed and not subject.startswith("expected"):
        undone = f"the {subject} is {figure(value, 4)}"
        return f"The expected {node.text} is {figure(estimate, 4)} ({undone})"
    return f"{phrases.with_verb(subject)} {figure(value, 4)}{after}"


def _own_parameters(model: Fitted, points: Array) -> Iterator[tuple[str, str]]:
    parameters = model.parameters
    for k, j in enumerate(parameters.positions("thresholds")):
        yield parameters.names[j], _threshold(model, k, points[j])
    family = model.requested_family if isinstance(model, Estimated) else model.family
    for parameter in family.parameters:
        for j in parameters.positions(parameter.name):
            if not parameter.is_scale:
                yield parameter.name, _constant(family, parameter, points[j])


def _threshold(model: Fitted, position: int, cut: float) -> str:
    recipe = model.design.recipe
    below = float(model.family.link.inverse(np.array(cut)))
    typical = ", in a typical group" if recipe.groupings else ""
    name, outcome = require_response(recipe.formula).text, recipe.outcomes[position]
    return (
        f"The cut point above {outcome} on the latent scale. Where every column of the design is "
        f"zero{typical}, the probability that {name} is {outcome} or lower is {figure(below)}."
    )


def _constant(family: Family, parameter: Parameter, value: float) -> str:
    if math.isinf(value) and family.limit:
        simpler = family.limit(family.link).wording.model
        return f"The {parameter.label} is infinite, which makes this a {simpler}."
    meaning = parameter.meaning or f"The {parameter.label} is {{value}}."
    return meaning.format(value=figure(value))
