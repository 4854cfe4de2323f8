"""Conditional effects by brms's rules; marginal means and slopes by those of emmeans."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Design, require_response
from regressax.designs.profile import Profile
from regressax.errors import RegressaxError, check_choice
from regressax.words import joined

from .adjust import Families
from .effect import Effect
from .grid import design_rows, grid_frame, profile_within
from .predictors import Predictors, Values, positions, show
from .scales import Original
from .uncertain import Style, Uncertain

Spec = str | Iterable[str]
At = Mapping[str, Any] | None

_POINTS = 100
_STEP = 1e-5
_JUMP = 1e3


@dataclass(frozen=True, eq=False)
class Question:
    """What all of these have in common: a fit, and how to show its answers."""

    design: Design
    coefficients: Uncertain
    curve: Original | None
    style: Style

    @property
    def quantity(self) -> str:
        return self.curve.label if self.curve else require_response(self.design.recipe.formula).text

    def predict(self, rows: Array) -> Uncertain:
        """From rows of the design, each followed by its offset."""
        return self.coefficients.combine(rows[:, :-1], rows[:, -1])

    def answer(
        self, title: str, shown: Values, rest: Values, values: Uncertain, weights: str = ""
    ) -> Effect:
        held = {name: chosen[0] for name, chosen in rest.items() if len(chosen) == 1}
        notes = []
        if averaged := [name for name in rest if name not in held]:
            notes.append(f"Averaged over {joined(averaged)}, with {weights} weights.")
        if held:
            notes.append(f"Held at {', '.join(f'{n} = {show(v)}' for n, v in held.items())}.")
        if self.curve:
            notes.append(self.curve.note)
        grid = grid_frame(Predictors(self.design), shown)
        return Effect(
            self.design,
            title,
            self.quantity,
            grid,
            values,
            self.style,
            self.curve,
            held=held,
            notes=tuple(notes),
        )


def default_effects(design: Design) -> list[list[str]]:
    """One effect for each predictor and each term of two, with numbers before categories."""
    predictors, recipe = Predictors(design), design.recipe
    found = {}
    for term in recipe.formula.terms:
        names = recipe.inputs_of(*term)
        if 1 <= len(names) <= 2:
            found[frozenset(names)] = sorted(names, key=predictors.categorical.__contains__)
    return list(found.values()) or [[name] for name in recipe.inputs_of(*recipe.formula.variables)]


def conditional_effects(question: Question, spec: Spec, at: At) -> Effect:
    predictors = Predictors(question.design)
    names, chosen = _focal(predictors, spec), predictors.read_at(at)
    first, continuous = names[0], names[0] not in predictors.categorical
    names += [name for name, values in chosen.items() if len(values) > 1 and name not in names]
    shown = {name: chosen.get(name) or predictors.spread(name) for name in names}
    if continuous and first not in chosen:
        moments = predictors.moments(first)
        shown[first] = np.linspace(moments.low, moments.high, _POINTS).tolist()
    rest = {n: chosen.get(n) or [predictors.typical(n)] for n in predictors.names if n not in shown}

    values = question.predict(design_rows(predictors, shown, rest))
    effect = question.answer(f"Conditional effect of {joined(names)}", shown, rest, values)
    # Along a line, the comparison that people want is between the lines.
    compared = names[1] if continuous and first not in chosen and len(names) > 1 else first
    by = tuple(name for name in names if name != compared)
    return replace(effect, by=by, continuous=continuous and len(shown[first]) > 2)


def marginal_means(
    question: Question, spec: Spec | None, by: Spec | None, at: At, weights: str
) -> Effect:
    predictors = Predictors(question.design)
    within = predictors.resolve(by)
    names = [name for name in predictors.resolve(spec) if name not in within]
    shown, rest, profile = _reference_grid(predictors, [*names, *within], at, weights)
    values = question.predict(design_rows(predictors, shown, rest, profile))
    title = f"Marginal means by {joined(list(shown))}" if shown else "Marginal mean"
    return replace(question.answer(title, shown, rest, values, weights), by=tuple(within))


def slopes(question: Question, spec: str, by: Spec | None, at: At, weights: str) -> Effect:
    predictors = Predictors(question.design)
    x, *others = _focal(predictors, spec)
    if others or x in predictors.categorical:
        raise RegressaxError(
            f"A slope is of one numeric predictor, which {spec!r} is not. To compare levels, use "
            ".marginal_means().pairwise(); for a slope per level, pass `by`."
        )
    chosen, names = predictors.read_at(at), predictors.resolve(by)
    names += [
        n for n, v in chosen.items() if len(v) > 1 and n not in (*names, *predictors.categorical)
    ]
    chosen = {n: predictors.levels(n) or predictors.spread(n) for n in names} | chosen
    moments = predictors.moments(x)
    chosen.setdefault(x, [moments.mean])
    shown, rest, profile = _reference_grid(predictors, names, chosen, weights)

    # A central difference. Positive columns may be under a log, so their step shrinks near zero.
    centre = np.array(chosen[x], dtype=float)
    reach = np.minimum(np.abs(centre), moments.sd) if moments.low > 0 else moments.sd
    step = np.maximum(_STEP * np.where(reach, reach, 1), 4 * np.spacing(np.abs(centre)))
    low, middle, high = (
        design_rows(predictors, _moved(shown, x, at), _moved(rest, x, at), profile)
        for at in (centre - step, centre, centre + step)
    )
    # Where a column jumps, as I(x > 5) does at 5, its slope is that of the side without the jump.
    up, down = high - middle, middle - low
    up, down = (np.where(np.abs(a) > _JUMP * np.abs(b), b, a) for a, b in ((up, down), (down, up)))
    runs = (centre + step) - (centre - step)
    run = runs[positions(shown)[x]] if x in shown else runs.repeat(len(middle))
    if question.curve:
        from scipy.sparse import diags_array, hstack

        ends = question.predict(np.vstack([middle + up, middle - down])).apply(question.curve)
        values = ends.combine(hstack([diags_array(1 / run), diags_array(-1 / run)], format="csr"))
    else:
        values = question.predict((up + down) / run[:, None])
    title = f"Slopes by {joined(list(shown))}" if shown else "Overall"
    return replace(
        question.answer(title, shown, rest, values, weights),
        quantity=f"Slope of {question.quantity} on {x}",
        curve=None,
        families=Families.unadjusted(len(run)),
    )


def _focal(predictors: Predictors, spec: Spec) -> list[str]:
    if not (names := predictors.resolve(spec)):
        raise RegressaxError("Name at least one predictor.")
    return names


def _reference_grid(
    predictors: Predictors, names: Sequence[str], at: At, weights: str
) -> tuple[Values, Values, Profile | None]:
    """Levels, also of a number that takes just two values, and otherwise means."""
    check_choice("`weights`", weights, ["equal", "proportional"])
    chosen = predictors.read_at(at)
    values = {
        n: chosen.get(n) or predictors.levels(n) or [predictors.typical(n)]
        for n in predictors.names
    }
    shown = {name: values.pop(name) for name in names}
    return shown, values, profile_within(predictors, chosen) if weights == "proportional" else None


def _moved(values: Values, name: str, to: Any) -> Values:
    return {**values, name: to.tolist()} if name in values else values
