"""What each coefficient says, in parts that explanations and reports put into sentences."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Design, require_response
from regressax.effects.display.captions import parameter_label
from regressax.effects.display.readings import (
    Reading,
    coefficient_weights,
    compared_rows,
    read_coefficients,
    within_data,
)
from regressax.effects.grids.predictors import Predictors
from regressax.effects.linear_predictors import link_of, varying
from regressax.effects.question import event_of, moving_the_mean, response_link
from regressax.effects.scales.transforms import response_transform
from regressax.families import IDENTITY, LOG
from regressax.formula.tree import Name
from regressax.frequentist.estimated import Estimated
from regressax.inference.fitted import Fitted, aliased, coefficient_columns
from regressax.inference.summary import Style
from regressax.parameters import MAIN, block_of
from regressax.words import figure, joined

from . import phrases
from .phrases import Change, Naming, Phrasing

_OBSTACLES = {
    "curve": "it is one of several columns that together trace a curve",
    "entangled": "the model has an interaction without the terms that it contains",
}


class Statement(NamedTuple):
    name: str
    parameter: str
    """The one whose formula it is in."""
    position: int | None
    """Among the parameters, if it is one of them."""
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
        design, weights = design_of(model, self.parameter), np.zeros(len(model.uncertain))
        own = coefficient_weights(self.reading, design.recipe)
        weights[model.parameters.positions(block_of(self.parameter))] = own[
            coefficient_columns(design)
        ]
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
        start = f"{phrases.with_verb(subject, past)} {amount}"
        if last.per:
            return f"{start} {direction} for each {last.per}"
        than = "as" if direction.endswith("as high") else "than"
        return f"{start} {direction} for {last.high} {than} for {last.low}"


def unidentified(model: Fitted) -> Array:
    """The positions of the standard deviations and correlations whose values are arbitrary."""
    flags = model.unidentified.flags if isinstance(model, Estimated) else ()
    return model.parameters.positions("sd", "cor")[np.flatnonzero(flags)]


def point_estimates(model: Fitted) -> Array:
    """Of every parameter: a posterior's mean, or else the estimate. NaN if it is not identified."""
    points = model.parameters.values[:, 0].copy()
    if model.uncertain.draws is not None:
        points[: len(model.uncertain)] = model.uncertain.as_printed().summarise(Style()).estimate
    points[unidentified(model)] = np.nan
    return points


def design_of(model: Fitted, parameter: str) -> Design:
    """That of one parameter's formula."""
    if parameter == MAIN:
        return model.design
    return replace(
        model.design, recipe=model.design.recipe.parameters[parameter], outcome="numbers"
    )


def statements(
    model: Fitted, points: Array, names: Naming, parameter: str = MAIN
) -> Iterator[Statement]:
    """One for each coefficient of a parameter's formula."""
    design, rows = design_of(model, parameter), model.parameters.positions(block_of(parameter))
    labels = np.array([model.parameters.names[row] for row in rows])
    left_out = aliased(model)[rows]
    readings = list(read_coefficients(design.recipe))
    for j, column in enumerate(coefficient_columns(design)):
        found = Statement(str(labels[j]), parameter, rows[j], readings[column], points[rows[j]])
        if left_out[j]:
            yield found._replace(estimate=np.nan, obstacle="it is aliased")
        elif parameter == MAIN and model.undetermined[j].any():
            partners = joined(labels[left_out][model.undetermined[j] != 0].tolist())
            cause = f"the data cannot separate it from {partners}, which is aliased"
            yield found._replace(obstacle=cause)
        else:
            yield describe(found, model, names)


def describe(found: Statement, model: Fitted, names: Naming) -> Statement:
    """With its reading put into words. A paper's is made within the data."""
    design = design_of(model, found.parameter)
    reading = within_data(found.reading, model.design) if names.tidy else found.reading
    if reading.obstacle:
        return found._replace(reading=reading, obstacle=_OBSTACLES[reading.obstacle])
    changes = [phrases.step(m.variable, design) for m in reading.moves if m.role == "step"]
    changes += [phrases.comparison(m, names) for m in reading.moves if m.role == "compare"]
    link = Phrasing.of(model.design, model.family, found.parameter).link
    where = _where(reading, design, names, link)
    if changes and found.parameter == MAIN and (others := _moving_too(model, reading)):
        where += f", not counting the change in the {joined(others)}"
    return found._replace(reading=reading, changes=changes, where=where)


def _moving_too(model: Fitted, reading: Reading) -> list[str]:
    """The other parameters through which a comparison changes the mean."""
    recipe, family = model.design.recipe, model.family
    moved = set(recipe.inputs_of(*(m.variable.node for m in reading.moves if m.differences)))
    sharing = [name for name, own in recipe.parameters.items() if moved & set(own.predictors)]
    if family.median_link or family.wording.part or not sharing:
        return []
    return [parameter_label(family, n) for n in moving_the_mean(family) if n in sharing]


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


def level(
    model: Fitted, values: Sequence[float], parameter: str = MAIN
) -> tuple[str, list[float], str]:
    """What some values of a linear predictor are, in the response's own terms if they can be.

    Gives the subject, the values in those terms, and any words that must follow them.
    """
    design, family = model.design, model.family
    if parameter != MAIN:
        natural = link_of(family, parameter).inverse(np.array(values))
        return parameter_label(family, parameter), natural.tolist(), ""
    node = require_response(design.recipe.formula)
    offsets = design.recipe.formula.offsets
    if family.is_linear and design.outcome == "numbers":
        transform = None if offsets or isinstance(node, Name) else response_transform(design)
        if transform is None:
            return f"expected {node.text}", list(values), " plus the offset" if offsets else ""
        subject = f"{transform.centre} of {transform.column}"
        return subject, transform.undo(values).tolist(), ""
    if design.outcome == "ordered":
        return f"latent {node.text}", list(values), ""
    after = " where the offset is 0" if offsets else ""
    subject = f"{phrases.centre_noun(family)} of {event_of(design)} {family.wording.part}".strip()
    if moving_the_mean(family) and not (family.median_link or family.wording.part):
        subject = f"parameter {MAIN} of {node.text}"
    return subject, response_link(family).inverse(np.array(values)).tolist(), after


def implied(statement: Statement, model: Fitted, points: Array) -> str:
    """The values at the two ends of a plain comparison, where its size alone says too little."""
    name, parameters, family = statement.parameter, model.parameters, model.family
    design, link = design_of(model, name), link_of(family, name)
    is_probability = link.high == 1 or design.outcome != "numbers"
    speaks_for_itself = link in (IDENTITY, LOG) and not is_probability
    if speaks_for_itself or len(statement.changes) != 1 or design.recipe.formula.offsets:
        return ""
    rows = compared_rows(statement.reading, design, statement.multiple, Predictors(model.design))
    eta = rows[:, coefficient_columns(design)] @ points[parameters.positions(block_of(name))]
    noun = phrases.centre_noun(family) if name == MAIN else parameter_label(family, name)
    what = f"that {noun}" if name == MAIN and family.wording.part else f"the {noun}"
    if name == MAIN and len(thresholds := points[parameters.positions("thresholds")]):
        middle = int(np.abs(thresholds - eta.mean()).argmin())
        eta = eta - thresholds[middle]
        what = f"the probability of more than {design.recipe.outcomes[middle]}"
    with np.errstate(all="ignore"):
        low, high = link.inverse(eta)
    if not np.isfinite(low + high):
        return ""
    digits = next((d for d in range(2, 6) if figure(low, d) != figure(high, d)), 2)
    setting = []
    if statement.changes[0].per:
        setting.append("from the mean")
    if len(design.recipe.variables) > len(statement.reading.moves):
        setting.append("with the other predictors at their averages")
    if varying(model, [name]):
        setting.append("in a typical group")
    ends = [
        f"{end:#.{digits}g}" if abs(end) < 1 else figure(end, digits + 1) for end in (low, high)
    ]
    given = f" ({', '.join(setting)})" if setting else ""
    return f"That takes {what} from {ends[0]} to {ends[1]}{given}."
