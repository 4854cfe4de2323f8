"""Learn a recipe from data: first the statistics that calls need, then levels and codings."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regressax.arrays import Array
from regressax.designs.codings import Coding, make_coding
from regressax.designs.columns import Variable
from regressax.designs.data.source import Pass, Source
from regressax.designs.data.statistics import Moments, Numbers
from regressax.designs.data.table import Table
from regressax.designs.data.text import refuse_numbers_as_text, warn_of_lookalikes
from regressax.designs.data.values import TRUTH, Basis, Factor, Levels, as_factor
from regressax.designs.expressions.bases import State
from regressax.designs.expressions.conversions import Labelled
from regressax.designs.expressions.evaluate import (
    Learned,
    Scope,
    blaming,
    inputs_of,
    learning_calls,
    parts,
    require_numbers,
    undefined,
)
from regressax.designs.expressions.functions import bind, options, row_arguments
from regressax.designs.frame import Framer, Outcome
from regressax.designs.groups import GroupLevels, groupings_of
from regressax.designs.profile import Profile
from regressax.designs.recipe import Recipe
from regressax.designs.smooths.learn import SmoothOptions, learn_smooths
from regressax.errors import RegressaxError, unknown
from regressax.formula.read import for_categories
from regressax.formula.tree import Call, Node
from regressax.parameters import category_parameters
from regressax.words import listing

from .survey import Survey, check_categories, survey
from .written_codings import read_written, written_coding

T = TypeVar("T")

EVERY_FACTOR = "."
_MAX_CHOICES = 30
_NO_ROWS = np.empty(0)
_FACTOR_MAKERS = ("factor", "as.factor", "ordered", "relevel", "C")


class Inherited(NamedTuple):
    """A coding or prior that an earlier fit was given. It lapses if its subject has left."""

    value: Any


def learn_calls(
    calls: Iterable[Call], source: Source, header: Collection[str], known: Learned
) -> Learned:
    """Add to `known` what each call learns from its whole column, missing values aside."""
    learned = dict(known)
    for call in calls:
        learned[call.text] = _learn_call(call, source, header, dict(learned))
    return learned


def _learn_call(call: Call, source: Source, header: Collection[str], learned: Learned) -> State:
    function = bind(call)[0]
    blank = Scope(dict.fromkeys(inputs_of(call, header), _NO_ROWS), learned)
    with blaming(call):
        chosen = {name: blank.constant(node) for name, node in options(call).items()}
    wholes = [
        _Whole(node, learned, source, inputs_of(node, header), f"Learning {call.text}")
        for node in row_arguments(call).values()
    ]
    if function.reads_numbers:
        views: list[Any] = [whole.numbers for whole in wholes]
    else:
        views = [whole.levels if function.takes == "levels" else whole.labelled for whole in wholes]
    try:
        with blaming(call):
            return function.learn(*views, **chosen) if function.learn else {}
    except _Undefined:
        raise undefined(wholes[0].node, wholes[0].reduce(_undefined, int.__add__)) from None


class _Whole(NamedTuple):
    """An argument in all the rows, as the functions that learn can see it."""

    node: Node
    learned: Learned
    source: Source
    columns: Collection[str]
    doing: str

    def reduce(
        self, summarise: Callable[[Node, Learned, Table], T], merge: Callable[[T, T], T]
    ) -> T:
        each = partial(summarise, self.node, self.learned)
        return self.source.reduce(Pass(self.doing, each, merge, self.columns))

    @property
    def numbers(self) -> Numbers:
        present = partial(_present, self.node, self.learned)
        return Numbers(self.source, present, self.columns, self.doing)

    def levels(self) -> tuple[str, ...]:
        found = self.reduce(_levels, Levels.merge)
        return found.arrange(found.labels)

    def labelled(self) -> Labelled | None:
        """None for numbers and truth values."""
        found, used = self.reduce(_labels, lambda a, b: (a[0].merge(b[0]), a[1] | b[1]))
        if not used:
            return None
        maker = self.node.function if isinstance(self.node, Call) else None
        # R's factor() drops the empty levels of a factor, unless it is told which to have.
        drops = maker in ("factor", "ordered") and "levels" not in self.learned[self.node.text]
        labels = found.arrange(used if drops or found.order != "declared" else found.labels)
        is_text = found.order == "text" and maker not in _FACTOR_MAKERS
        return Labelled(self.node.text, labels, is_text)


class _Undefined(Exception):
    """One block holds an undefined value. The others have yet to be counted."""


def _present(node: Node, learned: Learned, table: Table) -> Array:
    scope = Scope(table.columns, learned)
    values = require_numbers(node, scope.rows(node, len(table)))
    flaws = scope.flaws(node, values)
    if flaws and flaws[1].any():
        raise _Undefined
    return values[~flaws[0]] if flaws else values


def _undefined(node: Node, learned: Learned, table: Table) -> int:
    scope = Scope(table.columns, learned)
    flaws = scope.flaws(node, scope.rows(node, len(table)))
    return int(flaws[1].sum()) if flaws else 0


def _levels(node: Node, learned: Learned, table: Table) -> Levels:
    value = Scope(table.columns, learned).rows(node, len(table))
    if isinstance(value, Basis):
        raise RegressaxError("it needs one value per row")
    factor = as_factor(value)
    if factor.levels.order == "declared":
        return factor.levels
    return replace(factor.levels, labels=tuple(factor.present()))


def _labels(node: Node, learned: Learned, table: Table) -> tuple[Levels, set[str]]:
    value = Scope(table.columns, learned).rows(node, len(table))
    if isinstance(value, Factor):
        return value.levels, set(value.present())
    return Levels((), "number"), set()


def learn_recipe(
    framer: Framer, source: Source, contrasts: Any, smoothing: SmoothOptions
) -> tuple[Recipe, Profile]:
    found = source.reduce(Pass("Surveying the rows", partial(survey, framer), Survey.merge))
    for node, rows in found.undefined.items():
        raise undefined(node, rows)
    formula, profile = framer.formula, found.profile
    if not profile.rows:
        raise _no_rows(framer, source, profile.dropped)
    if profile.rows == profile.weightless:
        raise RegressaxError(f"Every weight in {framer.weights!r} is zero. Some must be positive.")

    chosen, fallback = _read_contrasts(contrasts, formula.all_variables, found)
    variables = {}
    for node in formula.all_variables:
        label = node.text
        if label not in found.levels:
            variables[label] = Variable(node, width=found.widths.get(label, 1))
            continue
        levels, used = found.levels[label], found.used[label]
        if levels.guessed and label not in chosen:
            refuse_numbers_as_text(label, used)
        if len(used) < 2:
            raise RegressaxError(
                f"{label} has only the level {next(iter(used))!r} in the complete rows, so there "
                "is nothing to compare. Remove it from the formula, or check how rows were chosen."
            )
        labels = levels.arrange(used)
        warn_of_lookalikes(label, labels)
        default = fallback or ("polynomial" if levels.ordered else "treatment")
        with blaming(node):
            variables[label] = Variable(node, _code(node, labels, chosen.get(label), default))
    groups = {
        name: GroupLevels.of(nodes, found.groups[name])
        for name, nodes in groupings_of(formula).items()
    }
    outcomes: tuple[str, ...] = ()
    if formula.response and (label := formula.response.text) in found.levels:
        outcomes = _outcomes(label, found.levels[label], found.used[label], framer.outcome)
        codes = np.arange(len(outcomes), dtype=float)
        counts = np.array([found.used[label][outcome] for outcome in outcomes])
        mean = float(np.average(codes, weights=counts))
        moments = Moments(profile.rows, mean, float(counts @ (codes - mean) ** 2), 0, codes[-1])
        profile = replace(profile, moments={**profile.moments, label: moments})
    if framer.outcome == "choices":
        formula = for_categories(formula, category_parameters(outcomes))
        groups = {name: groups[name] for name in groupings_of(formula)}
    recipe = Recipe(formula, framer.learned, found.inputs, variables, groups, outcomes)
    ordered = {label for label, levels in found.levels.items() if levels.ordered}
    return replace(
        recipe, smooths=learn_smooths(recipe, framer, source, smoothing, ordered)
    ), profile


def _outcomes(
    name: str, levels: Levels, used: Collection[str], outcome: Outcome
) -> tuple[str, ...]:
    """The levels of a response, which for a binary one ends with the event."""
    labels = levels.arrange(used)
    if outcome == "binary" and len(labels) > 2:
        raise RegressaxError(
            f"{name} has the levels {listing(labels)}, but a binary response has two. Clean or "
            f"merge them, or name the event, as in I({name} == {labels[-1]!r}). For ratings, use "
            "family='cumulative', and for a choice among them, family='categorical'."
        )
    if len(labels) < 2:
        raise RegressaxError(
            f"{name} is {labels[0]!r} in every complete row, so there is nothing to explain. "
            "Check how rows were chosen."
        )
    if outcome == "choices" and len(labels) > _MAX_CHOICES:
        raise RegressaxError(
            f"{name} has {len(labels):,} levels, but a choice has at most {_MAX_CHOICES}. Merge "
            "the rare ones."
        )
    if outcome == "ordered":
        check_categories(name, len(labels))  # which each block of rows may have passed
        is_truth = labels == TRUTH
        if levels.order != "number" and not levels.ordered and not is_truth:
            raise RegressaxError(
                f"The order of {name}'s levels ({listing(labels)}) is not known. Write "
                f"ordered({name}, levels = c(...)), or just ordered({name}) if it is a Categorical "
                "or an Enum whose levels are already in order."
            )
        if levels.ordered and levels.order == "text":
            raise RegressaxError(
                f"{name} would put {listing(labels)} in dictionary order. Give it `levels`."
            )
        fractions = [x for x in labels if levels.order == "number" and float(x) % 1]
        if fractions and not levels.ordered:
            raise RegressaxError(
                f"{name} holds {fractions[0]}, but a rating is a whole number or an ordered "
                f"factor. If each value is a level, write ordered({name})."
            )
    return labels


def _read_contrasts(
    contrasts: Any, nodes: Collection[Node], found: Survey
) -> tuple[dict[str, Any], Any]:
    """The codings asked for by variable, and the one for all other factors."""
    if contrasts is None or isinstance(contrasts, str):
        contrasts = {EVERY_FACTOR: contrasts}
    if not isinstance(contrasts, Mapping):
        raise RegressaxError("`contrasts` maps factors to codings, as in {'group': 'sum'}.")
    fallback = contrasts.get(EVERY_FACTOR)
    if isinstance(fallback, Inherited):
        fallback = fallback.value
    if fallback is not None:
        make_coding(fallback, TRUTH)  # a misspelt name is an error even with no factor to code
    coded_in_formula = {node.text for node in nodes if written_coding(node)}
    chosen = {}
    for key, spec in contrasts.items():
        if key == EVERY_FACTOR:
            continue
        named = [n.text for n in nodes if "".join(str(key).split()) == "".join(n.text.split())]
        named = named or [n.text for n in nodes if inputs_of(n, found.inputs) == [key]]
        factors = [label for label in named if label in found.levels]
        if isinstance(spec, Inherited):
            spec = spec.value
            factors = [label for label in factors if label not in coded_in_formula]
        elif not named:
            raise unknown("factor in `contrasts`", key, found.levels)
        elif not factors:
            raise RegressaxError(
                f"{named[0]} is numeric, so it takes no coding. To treat it as categories, write "
                f"factor({named[0]}) in the formula."
            )
        chosen.update(dict.fromkeys(factors, spec))
    return chosen, fallback


def _code(node: Node, levels: tuple[str, ...], chosen: Any, default: Any) -> Coding:
    if any(call.function == "C" for call in learning_calls(parts(node))):
        raise RegressaxError("C() must be the outermost call, or its coding would be lost")
    written = written_coding(node)
    if not written:
        return make_coding(default if chosen is None else chosen, levels)
    if chosen is not None:
        raise RegressaxError("it has a coding both here and in `contrasts`; remove one")
    return read_written(written, levels)


def _no_rows(framer: Framer, source: Source, dropped: int) -> RegressaxError:
    if not dropped:
        return RegressaxError("The data has no rows. Check how they were chosen.")
    gaps = source.reduce(Pass("Counting missing values", _gaps, lambda a, b: a + b))
    counts = ", ".join(f"{name} in {count:,}" for name, count in gaps.items() if count)
    return RegressaxError(
        f"None of the {dropped:,} rows is complete for {framer.formula.text}"
        f"{f' (missing: {counts})' if counts else ''}. Leave out the emptiest columns."
    )


def _gaps(table: Table) -> Any:
    return table.to_frame().isna().sum()
