"""What each coefficient says, in parts that explanations and reports put into sentences."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Design, require_response
from regressax.effects.question import event_of
from regressax.effects.readings import (
    Reading,
    coefficient_weights,
    compared_rows,
    read_coefficients,
    within_data,
)
from regressax.effects.scales import response_transform
from regressax.formula.tree import Name
from regressax.inference.fitted import Fitted, aliased, coefficient_columns
from regressax.inference.summary import Style
from regressax.words import figure, joined

from . import phrases
from .phrases import Change, Naming, Phrasing

_OBSTACLES = {
    "curve": "it is one of several columns that together trace a curve",
    "entangled": "the model has an interaction without the terms that it contains",
}


class Statement(NamedTuple):
    name: str
    position: int
    """Among the parameters."""
    reading: Reading
    estimate: float
    """NaN if it is aliased."""
    obstacle: str = ""
    """Why it has no simple reading, if it has none."""
    changes: Sequence[Change] = ()
    """None of them for a level, such as the intercept's."""
    where: str = ""
    """The rest of the sentence: where the other predictors are."""

    @property
    def multiple(self) -> float:
        """What the coefficient must be multiplied by to give the change as it is worded."""
        return math.prod(change.multiple for change in self.changes)

    def weights(self, model: Fitted) -> Array:
        """On the uncertain parameters, whose weighted sum is what this says."""
        design, weights = model.design, np.zeros(len(model.uncertain))
        rows = model.parameters.positions("b")
        if self.position not in rows:
            assert design.recipe.parameters.get("sigma") is not None
            rows = model.parameters.positions("b_sigma")
            weights[rows] = coefficient_weights(self.reading, design.recipe.parameters["sigma"])
        else:
            own = coefficient_weights(self.reading, design.recipe)
            weights[rows] = own[coefficient_columns(design)]
        return weights

    def subject(self, response: Phrasing) -> str:
        """In an interaction, each change but the last nests inside the subject."""
        subject = response.subject
        for change in self.changes[:-1]:
            if change.per and response.logged:
                verb = "change" if subject.startswith("odds") else "changes"
                subject = f"factor by which the {subject} {verb} per {change.per}"
            elif change.per:
                subject = f"change in the {subject} per {change.per}"
            elif response.logged:
                subject = f"ratio of the {subject} ({change.high} over {change.low})"
            else:
                subject = f"difference in the {subject} ({change.high} minus {change.low})"
        return subject

    def claim(self, response: Phrasing, amount: str, direction: str, past: bool = False) -> str:
        subject, last = self.subject(response), self.changes[-1]
        singular, plural = ("was", "were") if past else ("is", "are")
        start = f"The {subject} {plural if subject.startswith('odds') else singular} {amount}"
        if last.per:
            return f"{start} {direction} for each {last.per}"
        than = "as" if direction.endswith("as high") else "than"
        return f"{start} {direction} for {last.high} {than} for {last.low}"


def point_estimates(model: Fitted) -> Array:
    """Of every parameter: a posterior's mean, or else the estimate."""
    points = model.parameters.values[:, 0].copy()
    if model.uncertain.draws is not None:
        points[: len(model.uncertain)] = model.uncertain.as_printed().summarise(Style()).estimate
    return points


def statements(model: Fitted, points: Array, names: Naming) -> Iterator[Statement]:
    """One for each coefficient."""
    design = model.design
    recipe = model.design.recipe
    rows = model.parameters.positions("b")
    labels = np.array(model.parameters.blocks["b"])
    left_out = aliased(model)[rows]
    response = Phrasing.of(design, model.family)
    readings = list(read_coefficients(recipe))
    for j, column in enumerate(coefficient_columns(design)):
        found = Statement(str(labels[j]), rows[j], readings[column], float(points[rows[j]]))
        if left_out[j]:
            yield found._replace(estimate=np.nan, obstacle="it is aliased")
        elif partners := labels[left_out][model.undetermined[j] != 0].tolist():
            cause = f"the data cannot separate it from {joined(partners)}, which is aliased"
            yield found._replace(obstacle=cause)
        else:
            yield describe(found, design, names, response)


def sigma_statements(model: Fitted, points: Array, names: Naming) -> Iterator[Statement]:
    """One for each coefficient of log sigma, if that has a formula."""
    if (recipe := model.design.recipe.parameters.get("sigma")) is None:
        return
    design, rows = replace(model.design, recipe=recipe), model.parameters.positions("b_sigma")
    for row, reading in zip(rows, read_coefficients(recipe), strict=True):
        found = Statement(model.parameters.names[row], row, reading, float(points[row]))
        yield describe(found, design, names, Phrasing.of_sigma(model.family))


def describe(found: Statement, design: Design, names: Naming, response: Phrasing) -> Statement:
    """With its reading put into words. A paper's is made within the data."""
    reading = within_data(found.reading, design) if names.tidy else found.reading
    if reading.obstacle:
        return found._replace(reading=reading, obstacle=_OBSTACLES[reading.obstacle])
    changes = [phrases.step(m.variable, design) for m in reading.moves if m.role == "step"]
    changes += [phrases.comparison(m, names) for m in reading.moves if m.role == "compare"]
    where = _where(reading, design, names, response.link)
    return found._replace(reading=reading, changes=changes, where=where)


def _where(reading: Reading, design: Design, names: Naming, link: str) -> str:
    recipe = design.recipe
    fixed = [move for move in reading.moves if not move.differences]
    where = phrases.place(fixed, design, names)
    if link and phrases.takes_means(reading.moves, recipe):
        where += f", with means taken on the {link} scale"
    if len(fixed) == len(reading.moves):
        return where or " over all rows"
    held = [move for move in fixed if move.role == "held" and not phrases.is_average(move)]
    if held:
        others = joined(recipe.inputs_of(*(move.variable.node for move in held)))
        if names.tidy:  # a report's brackets hold its statistics
            where += f", a simple effect that the model let vary with {others}"
        else:
            where += f" (a simple effect: the model lets it vary with {others})"
    elif len(recipe.variables) > len(reading.moves) and not names.tidy:
        where += ", with the other predictors held constant"
    if shared := reading.in_offset(recipe):
        where += f", not counting the offset, which also changes with {joined(shared)}"
    return where


def level(model: Fitted, values: Sequence[float]) -> tuple[str, list[float], str]:
    """What some values of the linear predictor are, in the response's own terms if they can be.

    Gives the subject, the values in those terms, and any words that must follow them.
    """
    design, family = model.design, model.family
    node = require_response(design.recipe.formula)
    offsets = design.recipe.formula.offsets
    if family.is_linear:
        transform = None if offsets or isinstance(node, Name) else response_transform(design)
        if transform is None:
            return f"expected {node.text}", list(values), " plus the offset" if offsets else ""
        subject = f"{transform.centre} of {transform.column}"
        return subject, transform.undo(values).tolist(), ""
    if design.outcome == "ordered":
        return f"latent {node.text}", list(values), ""
    after = " where the offset is 0" if offsets else ""
    if not family.wording.expected:
        return f"geometric mean of {node.text}", np.exp(values).tolist(), after
    noun = "probability" if design.outcome == "binary" else "expected count"
    return f"{noun} of {event_of(design)}", family.link.inverse(np.array(values)).tolist(), after


def implied(statement: Statement, model: Fitted, points: Array) -> str:
    """The probabilities at the two ends of a plain comparison, if the response has any."""
    design, parameters = model.design, model.parameters
    if design.outcome == "numbers" or len(statement.changes) != 1 or design.recipe.formula.offsets:
        return ""
    rows = compared_rows(statement.reading, design, statement.multiple)
    eta = rows[:, coefficient_columns(design)] @ points[parameters.positions("b")]
    what = "the probability"
    if len(thresholds := points[parameters.positions("thresholds")]):
        middle = int(np.abs(thresholds - eta.mean()).argmin())
        eta = eta - thresholds[middle]
        what = f"the probability of more than {design.recipe.outcomes[middle]}"
    low, high = model.family.link.inverse(eta)
    digits = next((d for d in range(2, 6) if figure(low, d) != figure(high, d)), 2)
    setting = []
    if statement.changes[0].per:
        setting.append("from the mean")
    if len(design.recipe.variables) > len(statement.reading.moves):
        setting.append("with the other predictors at their averages")
    if design.recipe.groupings:
        setting.append("in a typical group")
    given = f" ({', '.join(setting)})" if setting else ""
    return f"That takes {what} from {low:#.{digits}g} to {high:#.{digits}g}{given}."
