"""Conditional effects by brms's rules; marginal means and slopes by those of emmeans."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError, check_choice
from regressax.formula.terms import Formula
from regressax.inference.adjust import Adjustment
from regressax.inference.uncertain import Curve
from regressax.parameters import MAIN
from regressax.words import joined

from .averages import over_data
from .display import captions
from .effect import EXTRAPOLATED, Effect, by_category
from .grids.grid import ReferenceGrid
from .grids.nesting import following
from .grids.predictors import At, Names, Predictors, Values, texts
from .grids.rows import variable_slopes
from .group_levels import means_of_levels
from .question import Question
from .scales.inversion import Inversion

POINTS = 100
_SURFACE_POINTS = 40


def default_effects(question: Question) -> list[list[str]]:
    """One for each predictor, term of two and smooth, with numbers before categories."""
    predictors, formulas = Predictors(question.design), _formulas(question)
    found = {}
    terms = [(term, 2) for formula in formulas for term in formula.terms]
    terms += [(call.variables, 3) for formula in formulas for call in formula.smooths]
    for term, most in terms:
        names = predictors.read_by(term)
        if 1 <= len(names) <= most:
            found[frozenset(names)] = sorted(names, key=lambda name: bool(predictors.levels(name)))
    variables = [node for formula in formulas for node in formula.variables]
    return list(found.values()) or [[name] for name in predictors.read_by(variables)]


def _formulas(question: Question) -> list[Formula]:
    """Those of the parameters that the answer depends on."""
    formula = question.design.recipe.formula
    every = {MAIN: formula, **formula.parameters}
    return [every[name] for name in (question.subject, *question.others) if name in every]


def conditional_effects(
    question: Question, spec: Names, at: At, surface: bool | None = None
) -> Effect:
    predictors = Predictors.asked(question.design, at, spec)
    names, chosen = _focal(predictors, spec), predictors.read_at(at)
    first, continuous = names[0], not predictors.levels(names[0])
    names += [name for name, values in chosen.items() if len(values) > 1 and name not in names]
    shown = {name: chosen.get(name) or predictors.spread(name) for name in names}
    if continuous and first not in chosen:
        moments = predictors.moments(first)
        shown[first] = np.linspace(moments.low, moments.high, POINTS).tolist()
    if is_surface := _is_surface(predictors, names, chosen, surface):
        for name in (name for name in names[:2] if name not in chosen):
            moments = predictors.moments(name)
            shown[name] = np.linspace(moments.low, moments.high, _SURFACE_POINTS).tolist()
    others = [name for name in predictors.names if name not in shown]
    rest = {name: chosen.get(name) or [predictors.typical(name)] for name in others}
    rest |= {name: predictors.levels(name) for name in following(predictors, [*shown, *chosen])}

    grid = ReferenceGrid(predictors, shown, rest)
    effect = _answer(question, f"Conditional effect of {joined(names)}", grid, chosen)
    # Along a line, the comparison that people want is between the lines.
    compared = names[1] if continuous and first not in chosen and len(names) > 1 else first
    by = [name for name in names if name != compared]
    is_line = first not in predictors.categorical and len(shown[first]) > 2
    return replace(effect, by=(*by, *effect.by), continuous=is_line, is_surface=is_surface)


def _is_surface(
    predictors: Predictors, names: Sequence[str], chosen: Values, asked: bool | None
) -> bool:
    """By default it is if a smooth spans the first two predictors, and `at` sets neither."""
    plane = {
        name
        for name in names[:2]
        if not predictors.levels(name) and len(chosen.get(name, "..")) > 1
    }
    if asked and len(plane) < 2:
        raise RegressaxError("A surface is over two numeric predictors, as in 'x:z'.")
    spanned = (predictors.read_by(c.numbers) for c in predictors.design.recipe.formula.all_smooths)
    is_usual = len(plane - set(chosen)) == 2 and any(plane <= set(own) for own in spanned)
    return is_usual if asked is None else asked


def marginal_means(
    question: Question, spec: Names | None, by: Names | None, at: At, weights: str
) -> Effect:
    groups = [name for name in texts(spec) + texts(by) if _is_grouping(question, name)]
    if len(groups) > 1:
        raise RegressaxError("Name one grouping factor. For several at once, use .predict().")
    is_within = bool(groups) and groups[0] in texts(by)
    spec, by = ([name for name in texts(one) if name not in groups] for one in (spec, by))
    predictors = Predictors.asked(question.design, at, spec, by)
    within, chosen = predictors.resolve(by), predictors.read_at(at)
    names = [name for name in predictors.resolve(spec) if name not in within]
    grid = _reference_grid(predictors, [*names, *within], chosen, weights)
    if groups:
        effect = means_of_levels(question, grid, groups[0], chosen, weights)
        return replace(effect, by=(*within, *groups[:is_within], *effect.by))
    title = f"Marginal means by {joined(list(grid.shown))}" if grid.shown else "Marginal mean"
    effect = _answer(question, title, grid, chosen, weights)
    return replace(effect, by=(*within, *effect.by))


def _is_grouping(question: Question, name: str) -> bool:
    return name in question.design.recipe.groups and name not in Predictors(question.design).names


def slopes(question: Question, spec: str, by: Names | None, at: At, weights: str) -> Effect:
    predictors = Predictors.asked(question.design, at, by)
    x, *others = _focal(predictors, spec)
    if others or x in predictors.categorical:
        raise RegressaxError(
            f"A slope is of one numeric predictor, which {spec!r} is not in this model. To compare "
            "levels, use .marginal_means().pairwise(); for a slope per level, pass `by`."
        )
    recipe = question.design.recipe
    nodes = [*recipe.formula.all_variables, *recipe.formula.offsets]
    if not variable_slopes(recipe, nodes, x, predictors.typical_row()):
        raise RegressaxError(
            f"This model sees {x} only in steps, as through rank or round, so it has no slope. "
            f"Compare .marginal_means() at two values of {x}, or give the steps a column."
        )
    chosen, names = predictors.read_at(at), predictors.resolve(by)
    names += [
        n for n, v in chosen.items() if len(v) > 1 and n not in (*names, *predictors.categorical)
    ]
    values = {x: [predictors.moments(x).mean]} | {n: predictors.spread(n) for n in names} | chosen
    grid = _reference_grid(predictors, names, values, weights)
    title = f"Slopes by {joined(names)}" if names else "Overall"
    effect = _answer(question, title, grid, chosen, weights, slope_in=x)
    inversion = None
    if question.inverts_tests:
        inversion = _inverted_slopes(_answer(question, title, grid, chosen, weights), effect, x)
    return replace(
        effect,
        quantity=f"Slope of {effect.quantity} on {x}",
        null=0.0,
        adjustment=Adjustment.none(len(effect.grid)),
        source=None,
        predictor=None,
        inversion=inversion,
    )


def _inverted_slopes(means: Effect, slopes: Effect, x: str) -> Inversion | None:
    """The slope of `curve(u)` is `curve'(u) u'`."""
    curve, rise = means.curve, slopes.predictor
    if curve is None or rise is None:
        return None
    change = slopes.values.apply_jointly(
        lambda slope, u: slope / _nonzero(curve(u, 1)), means.values
    )
    contrast = change if x in means.reshaping else rise
    return Inversion.of(
        lambda level, change: curve(level, 1) * change,
        slopes.values,
        means.values,
        change,
        contrast,
    )


def _nonzero(slope: Array) -> Array:
    """NaN where a curve has rounded to the end of its range."""
    return np.where(np.abs(slope) > 1e-150, slope, np.nan)


def _focal(predictors: Predictors, spec: Names) -> list[str]:
    if not (names := predictors.resolve(spec)):
        raise RegressaxError("Name at least one predictor.")
    return names


def _reference_grid(
    predictors: Predictors, names: Sequence[str], chosen: Values, weights: str
) -> ReferenceGrid:
    """Levels, also of a number that takes just two values, and otherwise means."""
    check_choice("`weights`", weights, ["equal", "proportional"])
    values = {
        name: chosen.get(name) or predictors.levels(name) or [predictors.typical(name)]
        for name in predictors.names
    }
    grid = ReferenceGrid(predictors, {name: values.pop(name) for name in names}, values)
    return grid.weighted_as_data(chosen) if weights == "proportional" else grid


def _reshaping(question: Question, grid: ReferenceGrid) -> set[str]:
    """The predictors that move what is shown other than by shifting one linear predictor."""
    formula, read_by = question.design.recipe.formula, grid.predictors.read_by
    subject, *others = _formulas(question) or [formula]
    found = set(read_by(node for other in others for node in other.variables))
    if question.over is not None:
        found.update(read_by(node for term in formula.groups for node in term.effects.variables))
    if question.over == "data":
        terms = (set(read_by(term)) for term in subject.variable_sets)
        found.update(*(names for names in terms if len(names) > 1 and names - set(grid.shown)))
        found.update(read_by(subject.offsets))
    return found


def _answer(
    question: Question,
    title: str,
    grid: ReferenceGrid,
    chosen: Values,
    weights: str = "equal",
    slope_in: str | None = None,
) -> Effect:
    """The expected response in each cell, or its slope. `chosen` holds what `at` has set."""
    curve: Curve | None = None
    predictor, reshaping = None, _reshaping(question, grid)
    if question.inverts_tests:
        predictor = question.linear(grid.rows(slope_in))
        predictor = predictor[np.arange(len(predictor)).repeat(len(question.categories) or 1)]
    if question.over == "data":
        grid = replace(grid, rest={name: v for name, v in grid.rest.items() if name in chosen})
        values = over_data(question, grid, slope_in)
        if slope_in is None:
            values, curve = question.in_range(values)
    elif slope_in is None:
        values, curve = question.as_curve(question.inputs(grid.rows()))
    else:
        rows = grid.rows()
        values = question.shown(question.inputs(rows), question.inputs(rows, grid.rows(slope_in)))

    rest = grid.rest
    if question.parameter:  # which the other formulas' predictors do not move
        nodes = [node for f in _formulas(question) for node in (*f.all_variables, *f.offsets)]
        read = grid.predictors.read_by(nodes)
        rest = {name: taken for name, taken in rest.items() if name in read}
    held, notes = captions.rest_of_grid(question, grid.predictors, rest, weights)
    frame, by, outside = grid.frame, [], grid.extrapolated
    if question.categories:
        frame = by_category(frame, question.categories).reset_index(drop=True)
        by = [str(frame.columns[-1])]
    return Effect(
        question,
        title,
        captions.quantity(question),
        frame,
        values,
        curve,
        by=tuple(by),
        source=grid,
        predictor=predictor,
        reshaping=frozenset([*reshaping, *by]),
        extrapolated=outside.repeat(len(question.categories) or 1) if outside.any() else None,
        held=held,
        notes=(*notes, *captions.notes(question), *([EXTRAPOLATED] if outside.any() else [])),
    )
