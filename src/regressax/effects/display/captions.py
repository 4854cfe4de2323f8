"""What the answer to a question is, in words."""

from itertools import starmap
from typing import Any

from regressax.effects.grids.predictors import Predictors, Values
from regressax.effects.linear_predictors import varying
from regressax.effects.question import Question, event_of, response_link
from regressax.families import LOG, Family
from regressax.parameters import MAIN
from regressax.words import joined


def parameter_label(family: Family, name: str) -> str:
    """As in "the residual standard deviation"."""
    parameter = next(one for one in family.parameters if one.name == name)
    is_of_logs = parameter.is_scale and response_link(family) == LOG
    return f"{parameter.label} of the logs" if is_of_logs else parameter.label


def quantity(question: Question) -> str:
    """As an axis would say it."""
    family, name = question.model.family, event_of(question.design)
    if question.parameter == MAIN:
        name = f"{MAIN} of {name}"
    if question.subject != MAIN:
        name = parameter_label(family, question.subject)
    if question.is_curved and question.parameter:
        return name
    if question.is_score:
        return f"expected score of {name}"
    if question.is_curved:
        noun = "mean" if question.shows_curved_means else "median"
        return f"{family.wording.expected or noun} of {name}"
    if question.link.name != "identity":
        return f"{name} ({question.link.name} scale)"
    if (undone := question.undone) is None:
        return name
    centre = "mean" if question.wants_means else undone.centre
    return undone.column if undone.bend == 1 else f"{undone.column} ({centre})"


def notes(question: Question) -> list[str]:
    return [note for note in (_scale_note(question), _groups_note(question)) if note]


def advice(question: Question) -> list[str]:
    """How to ask what may have been meant. It is for the screen, and not for a paper."""
    said, is_default = [], question.average is None and not question.parameter
    if question.undone and question.undone.bend != 1 and not question.wants_means:
        said.append("For arithmetic means, pass average='mean'.")
    if question.is_curved and question.model.family.median_link and is_default:
        said.append("For medians, pass average='median'.")
    if question.categories and question.is_rating:
        said.append("For the expected score, pass average='mean'.")
    if question.over is None and _groups_matter(question):
        said.append("For the average over the population of groups, pass over='groups'.")
    return said


def whose(question: Question) -> str:
    """In a few words, which groups a result is for, if that makes a difference."""
    if question.over == "data":
        return "averaged over the fitted rows"
    if not _groups_matter(question):
        return ""
    return "averaged over groups" if question.over == "groups" else "for a typical group"


def _groups_matter(question: Question) -> bool:
    needed = [question.subject, *question.others]
    return question.shows_curved_means and bool(varying(question.model, needed))


def _scale_note(question: Question) -> str:
    if question.is_score:
        labels, numbers = question.design.recipe.outcomes, question.design.outcome_numbers
        first, last = (f"{numbers[k]:g} ({labels[k]})" for k in (0, -1))
        return f"The categories count as {first} to {last}."
    if question.is_rating and not question.is_curved:
        return "The latent scale is measured from the mean of the thresholds."
    if (undone := question.undone) is None:
        return ""
    start = f"Shown on the scale of {undone.column}, as"
    if undone.bend == 1:
        return f"{start} means."
    if question.wants_means:
        weighted = "" if question.usual_weight == 1 else ", and a row of average weight"
        return f"{start} means, which assume normal errors on the model's scale{weighted}."
    return f"{start} {undone.centre}s, which are medians if the errors are symmetric."


def _groups_note(question: Question) -> str:
    grouped = varying(question.model, [question.subject, *question.others])
    if question.over == "data":
        return f"Averaged over the fitted rows{', each in its own groups' if grouped else ''}."
    if question.over == "groups":
        return "Averaged over the population of groups."
    return "For a typical group, whose effects are zero." if grouped else ""


def rest_of_grid(
    question: Question, predictors: Predictors, rest: Values, weights: str
) -> tuple[dict[str, Any], list[str]]:
    """The values that are held, and what to say of those and of any that are averaged over."""
    held = {name: taken[0] for name, taken in rest.items() if len(taken) == 1}
    notes = []
    if averaged := [name for name in rest if name not in held]:
        is_linked = question.is_curved and question.over != "data"
        where = " on the link's scale" if is_linked else ""
        notes.append(f"Averaged over {joined(averaged)}{where}, with {weights} weights.")
    if held:
        notes.append(f"Held at {', '.join(starmap(predictors.setting, held.items()))}.")
    return held, notes
