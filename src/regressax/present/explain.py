"""One plain sentence for each parameter."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import require_response
from regressax.effects.predictors import Predictors
from regressax.effects.readings import Comparison, as_comparison
from regressax.formula.tree import Name
from regressax.inference.fitted import Fitted
from regressax.words import figure

from . import phrases
from .group_prose import explain_groups
from .phrases import Naming, Phrasing
from .statements import Statement, implied, level, point_estimates, sigma_statements, statements
from .wording import sentences

_OTHER_STEPS = {"1%": 1.01, "a doubling": 2.0}
_ALIASED = "Not estimated: it is aliased, as the columns before it already hold all that it does."


class Explained(NamedTuple):
    sentence: str
    comparison: Comparison | None = None


def explain(model: Fitted) -> dict[str, Explained]:
    """In the order of the parameters. The sigma of a model without groups needs no sentence."""
    points = point_estimates(model)
    response = Phrasing.of(model.design, model.family)
    said = list(statements(model, points, Naming()))
    found = {one.name: _coefficient(one, model, response, points) for one in said}
    others = [*_own_parameters(model, points), *explain_groups(model, points, said)]
    found |= {name: Explained(sentence) for name, sentence in others}
    return {name: found[name] for name in model.parameters.names if name in found}


def _coefficient(said: Statement, model: Fitted, response: Phrasing, points: Array) -> Explained:
    design, reading = model.design, said.reading
    if np.isnan(said.estimate):
        return Explained(_ALIASED)
    if said.obstacle:
        names = ":".join(Predictors(design).read_by(v.node for v, _ in reading.term.parts))
        plot = f".conditional_effects({repr(names) if names else ''}).plot()"
        return Explained(f"No simple reading on its own, because {said.obstacle}; see {plot}.")

    caution = phrases.caution([move for move in reading.moves if not move.differences], design)
    if not said.changes:
        typical = ", in a typical group" if design.recipe.groupings else ""
        sentence = f"{_level(said.estimate, model)}{said.where}{typical}{caution}."
        return Explained(sentence, as_comparison(reading, design))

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
    sentence = sentences([f"{claim}{where}{caution}.", implied(said, model, points)])
    return Explained(sentence, as_comparison(reading, design))


def _level(estimate: float, model: Fitted) -> str:
    node = require_response(model.design.recipe.formula)
    subject, (value,), after = level(model, [estimate])
    if model.family.is_linear and not isinstance(node, Name) and not subject.startswith("expected"):
        undone = f"the {subject} is {figure(value, 4)}"
        return f"The expected {node.text} is {figure(estimate, 4)} ({undone})"
    return f"The {subject} is {figure(value, 4)}{after}"


def _own_parameters(model: Fitted, points: Array) -> Iterator[tuple[str, str]]:
    parameters = model.parameters
    for k, j in enumerate(parameters.positions("thresholds")):
        yield parameters.names[j], _threshold(model, k, points[j])
    for said in sigma_statements(model, points, Naming()):
        yield said.name, _of_sigma(said, Phrasing.of_sigma(model.family))
    for j in parameters.positions("shape"):
        yield "shape", _shape(points[j])
    for j in parameters.positions("nu"):
        yield "nu", _tails(points[j])


def _threshold(model: Fitted, position: int, cut: float) -> str:
    recipe = model.design.recipe
    below = float(model.family.link.inverse(np.array(cut)))
    typical = ", in a typical group" if recipe.groupings else ""
    name, outcome = require_response(recipe.formula).text, recipe.outcomes[position]
    return (
        f"The cut point above {outcome} on the latent scale. Where every column of the design is "
        f"zero{typical}, the probability that {name} is {outcome} or lower is {figure(below)}."
    )


def _of_sigma(said: Statement, sigma: Phrasing) -> str:
    if said.obstacle:
        return f"No simple reading on its own, because {said.obstacle}."
    if said.changes:
        claim = said.claim(sigma, *sigma.amount(said.estimate * said.multiple))
    else:
        claim = f"The {sigma.subject} is {figure(math.exp(said.estimate))}"
    return f"{claim}{said.where}. The coefficient is on the log scale."


def _shape(shape: float) -> str:
    if math.isinf(shape):
        return "The counts vary no more than Poisson counts do, so the shape is infinite."
    return (
        f"Counts with a mean of m have a variance of m + m^2 / {figure(shape)}, where Poisson "
        "counts would have m."
    )


def _tails(nu: float) -> str:
    return (
        f"The residuals' tails are those of a t distribution on {figure(nu)} degrees of freedom: "
        "the fewer, the more outliers, and beyond 30 they are close to normal."
    )
