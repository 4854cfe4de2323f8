"""The parts of an explanation: a step in a number, a comparison of levels, a place, an amount."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.columns import Variable
from regressax.designs.expressions.functions import bind
from regressax.designs.matrix import Design, require_response
from regressax.designs.recipe import Recipe
from regressax.effects.display.captions import parameter_label
from regressax.effects.display.readings import Move, is_far, zero_point
from regressax.effects.grids.predictors import Predictors, show
from regressax.effects.linear_predictors import link_of
from regressax.effects.question import event_of, response_link
from regressax.effects.scales.transforms import Transform, recognise, standard_deviations
from regressax.families import IDENTITY, LOG, LOGIT, Family
from regressax.formula.tree import Call, Name, Node
from regressax.parameters import MAIN
from regressax.words import figure, joined

LOG_STEP = 1.1
TRENDS = {".L": "linear", ".Q": "quadratic", ".C": "cubic"}
_VAGUE = {"true", "false", "high", "medium", "none", "other", "large", "small", "early", "late"}
_SDS = {1: "one standard deviation", 2: "two standard deviations"}


class Change(NamedTuple):
    """A move in words: either a step `per` something, or a comparison of `high` with `low`."""

    per: str = ""
    high: str = ""
    low: str = ""
    multiple: float = 1.0
    """What the coefficient must be multiplied by to give the change as it is worded."""
    relative: bool = False


class Naming(NamedTuple):
    """How to speak of factors: by default, as the formula writes them."""

    tidy: bool = False
    """Whether `factor(dose)` is just dose."""
    bare: frozenset[str] = frozenset()
    """The factors whose levels speak for themselves, without "factor = "."""

    @classmethod
    def for_a_paper(cls, recipe: Recipe) -> "Naming":
        uses = Counter(level for coding in recipe.codings.values() for level in coding.levels)

        def is_telling(level: str) -> bool:
            is_word = len(level) > 3 and level[0].isalpha() and level.casefold() not in _VAGUE
            return is_word and uses[level] == 1

        codings = recipe.codings.items()
        return cls(True, frozenset(k for k, c in codings if all(map(is_telling, c.levels))))

    def factor(self, variable: Variable) -> str:
        return plain_name(variable.node) if self.tidy else variable.label


def plain_name(node: Node) -> str:
    """A variable without the calls that only say how to read or code it."""
    while isinstance(node, Call) and (node.function == "I" or bind(node)[0].takes == "levels"):
        if "x" not in bind(node)[1]:
            break
        node = bind(node)[1]["x"]
    return node.name if isinstance(node, Name) else node.text


def centre_noun(family: Family) -> str:
    """What the linear predictor is the link of.

    A fit of normal logs follows their mean, which is the log of the median only if they are normal.
    """
    if family.wording.multiplied == "median":
        return "geometric mean" if family.link == IDENTITY else "median"
    noun = family.wording.expected or "mean"
    return "expected count" if noun == "count" else noun


@dataclass(frozen=True)
class Phrasing:
    """The response or a parameter as a sentence speaks of it: in its own units if it can be."""

    subject: str
    """What a coefficient changes, such as "expected duration" or "odds of correct = yes"."""
    logged: bool = False
    scale: float = 1.0
    sds: int = 0
    link: str = ""
    """The scale on which the model takes means, if the subject is on another."""

    @classmethod
    def of(cls, design: Design, family: Family, parameter: str = MAIN) -> "Phrasing":
        if parameter != MAIN:
            label, link = parameter_label(family, parameter), link_of(family, parameter)
            if link == LOG:
                return cls(label, logged=True, link=link.name)
            if link == LOGIT and label.startswith("probability of"):
                return cls(label.replace("probability", "odds", 1), logged=True, link=link.name)
            return (
                cls(label)
                if link == IDENTITY
                else cls(f"{link.name} of the {label}", link=link.name)
            )
        if not family.is_linear:
            return cls._through_a_link(design, family)
        if design.outcome == "binary":
            return cls(f"probability of {event_of(design)}")
        recipe = design.recipe
        node = require_response(recipe.formula)
        found = recognise(node, recipe)
        if found is None or found.bend not in (1, "log") or found.inner_scale < 0:
            return cls(f"expected {node.text}")
        if found.bend == "log":
            return cls(f"geometric mean of {logged_part(found)}", True, found.scale, link="log")
        return cls(
            f"expected {found.column}", False, found.scale, standard_deviations(node, recipe)
        )

    @classmethod
    def _through_a_link(cls, design: Design, family: Family) -> "Phrasing":
        event, link, wording = event_of(design), response_link(family), family.wording
        if design.outcome == "ordered":
            event = f"a higher {event}"
        noun, event = centre_noun(family), f"{event} {wording.part}".strip()
        if wording.multiplied not in ("", "median"):
            return cls(f"{wording.multiplied} of {event}", logged=True, link=link.name)
        if link == LOG:
            return cls(f"{noun} of {event}", logged=True, link=link.name)
        function = "inverse square" if link.name == "1/mu^2" else link.name
        return cls(f"{function} of the {noun} of {event}", link=link.name)

    def amounts(self, differences: Sequence[float]) -> tuple[list[float], str, str]:
        """Differences on the model's scale as a sentence has them, with a unit and a direction."""
        raw = np.asarray(differences) / self.scale
        direction = "lower" if raw[0] < 0 else "higher"
        if not self.logged:
            return raw.tolist(), "", direction
        with np.errstate(over="ignore"):
            if raw[0] > math.log(10) or raw[0] < math.log(0.01):
                return np.exp(raw).tolist(), " times", "as high"
            return (100 * np.expm1(raw)).tolist(), "%", direction

    def amount(self, difference: float) -> tuple[str, str]:
        """A difference on the model's scale, and its direction."""
        (signed,), unit, direction = self.amounts([difference])
        size = abs(signed)
        if unit == "%":
            return f"{size:.1f}%" if size >= 10 else f"{size:#.3g}%", direction
        if unit and not 0 < size < math.inf:
            return f"exp({figure(difference / self.scale)}){unit}", direction
        sds = f" ({figure(abs(difference) * self.sds)} standard deviations)" if self.sds else ""
        return figure(size) + unit + sds, direction


def step(variable: Variable, design: Design) -> Change:
    recipe = design.recipe
    found = recognise(variable.node, recipe)
    seen = design.profile.moments.get(variable.label)
    if seen and seen.is_binary and seen.low < seen.high:
        # No row lies between the two values, so it is those that are compared.
        name, ends = variable.label, [seen.low, seen.high]
        if found and (own := design.profile.moments[Name(found.column).text]).is_binary:
            name, ends = found.column, [own.low, own.high]
            ends = ends if found.undo(seen.low) < found.undo(seen.high) else ends[::-1]
        low, high = (f"{name} = {show(end)}" for end in ends)
        return Change(high=high, low=low, multiple=seen.high - seen.low)
    if found and found.bend == "log" and found.inner_scale > 0:
        per = f"{LOG_STEP - 1:.0%} increase in {logged_part(found)}"
        return Change(per, multiple=found.scale * math.log(LOG_STEP), relative=True)
    if found is None or found.bend != 1:
        return Change(f"increase of 1 in {variable.label}")
    size = figure(1 / abs(found.scale))
    if sds := standard_deviations(variable.node, recipe):
        size = f"{_SDS[sds]} ({size})"
    return Change(f"{'increase' if found.scale > 0 else 'decrease'} of {size} in {found.column}")


def comparison(move: Move, names: Naming) -> Change:
    weights, coding = move.weights, move.variable.coding
    assert coding is not None
    is_half_a_difference = names.tidy and len(weights) == 2  # which a paper gives whole
    if coding.kind == "sum" and not is_half_a_difference:
        everyone = f"the unweighted mean of all levels of {names.factor(move.variable)}"
        return Change(high=levels(move, np.where(weights > 0, 1.0, 0.0), names), low=everyone)
    total = float(weights[weights > 0].sum())
    high, low = (levels(move, np.maximum(sign * weights, 0) / total, names) for sign in (1, -1))
    if coding.kind == "polynomial":
        suffix = coding.labels[int(np.argmax(weights @ coding.values))]
        low += f" (the {TRENDS.get(suffix, f'degree-{suffix[1:]}')} trend across its levels)"
    return Change(high=high, low=low, multiple=1 / total)


def is_average(move: Move) -> bool:
    return bool(move.variable.coding) and bool(np.allclose(move.weights, move.weights[0]))


def takes_means(moves: Sequence[Move], recipe: Recipe) -> bool:
    """Whether either side of a comparison is a mean of several predictions."""
    return any(
        max((move.weights > 1e-9).sum(), (move.weights < -1e-9).sum()) > 1
        or (move.role == "compare" and move.variable.coding.kind == "sum")
        if move.variable.coding
        else move.role == "held" and _averages_zero(move, recipe)
        for move in moves
    )


def _averages_zero(move: Move, recipe: Recipe) -> bool:
    """Whether it holds an orthogonal polynomial at zero, which is its mean over the rows."""
    return not move.at_mean and "centres" in recipe.learned.get(move.variable.label, {})


def place(moves: Sequence[Move], design: Design, names: Naming) -> str:
    """Where some variables are held: " when x = 0, averaged over the levels of g"."""
    recipe, predictors = design.recipe, Predictors(design)
    zeros = {m: zero_point(m.variable, recipe) for m in moves if not m.variable.coding}
    points, averages = [], []
    for move in moves:
        label, zero = move.variable.label, zeros.get(move)
        # No value of x makes both x and log(x) zero.
        clashes = zero and any(z and z[0] == zero[0] and z != zero for z in zeros.values())
        if is_average(move):
            averages.append(f"the levels of {names.factor(move.variable)} (equally)")
        elif move.variable.coding:
            verb = "taking " if np.count_nonzero(move.weights) > 1 else ""
            points.append(verb + levels(move, move.weights, Naming(names.tidy)))
        elif move.at_mean:
            for name in predictors.read_by([move.variable.node]):
                which = "" if name in predictors.categorical else " (its mean)"
                points.append(f"{predictors.setting(name, predictors.typical(name))}{which}")
        elif _averages_zero(move, recipe):
            columns = joined(recipe.inputs_of(move.variable.node))
            dropped = ", dropped rows included" if design.dropped else ""
            averages.append(f"the values of {columns}{dropped}")
        elif zero is None or clashes:
            points.append(f"{label} = 0")
        else:
            column, value = Name(zero[0]).text, zero[1]
            centred = label in (f"{name}({column})" for name in ("center", "scale", "rescale"))
            mean = centred or (value and math.isclose(value, design.profile.moments[column].mean))
            points.append(f"{predictors.setting(*zero)}{' (its mean)' if mean else ''}")
    when = f" when {joined(list(dict.fromkeys(points)))}" if points else ""
    return when + (f", averaged over {joined(averages)}" if averages else "")


def caution(moves: Sequence[Move], design: Design) -> str:
    """A note on each held value that lies more than a standard deviation beyond the data."""
    zeros = (zero_point(m.variable, design.recipe) for m in moves if not m.variable.coding)
    far = []
    for column, value in dict.fromkeys(filter(None, zeros)):
        seen = design.profile.moments[Name(column).text]
        if is_far(value, seen):
            span = f"{show(seen.low)} to {show(seen.high)}"
            far.append(f"{column} = {show(value)} is far outside the data ({span})")
    if not far:
        return ""
    return f"; note that {joined(far, 3)}, so this is an extrapolation, which center() would avoid"


def logged_part(transform: Transform) -> str:
    """What the log was taken of, up to a factor, which percentages do not see."""
    shift = transform.inner_shift / transform.inner_scale
    sign = "+" if shift > 0 else "-"
    return f"({transform.column} {sign} {figure(abs(shift))})" if shift else transform.column


def levels(move: Move, shares: Array, names: Naming) -> str:
    """Some levels of a factor, with shares that add up to one."""
    assert move.variable.coding is not None
    pairs = zip(move.variable.coding.levels, shares, strict=True)
    chosen = {level: share for level, share in pairs if share}
    factor = names.factor(move.variable)
    if names.tidy and re.search("[<>=]", factor):
        factor = f"({factor})"
    start = "" if move.variable.label in names.bare else f"{factor} = "
    if len(chosen) == 1:
        return f"{start}{next(iter(chosen))}"
    if np.allclose(list(chosen.values()), 1 / len(chosen)):
        return f"the mean of {start}{joined(list(chosen))}"
    weighted = [f"{level} ({figure(share, 2)})" for level, share in chosen.items()]
    return f"the weighted mean of {start}{joined(weighted)}"


def with_verb(subject: str, past: bool = False) -> str:
    """`The mean is`, but `The odds are`."""
    singular, plural = ("was", "were") if past else ("is", "are")
    return f"The {subject} {plural if subject.startswith('odds') else singular}"
