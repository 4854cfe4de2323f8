"""Learn a formula's smooths from its complete rows: one pass for the knots, one for the sizes."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regressax.arrays import Array
from regressax.designs.data.source import Pass, Source
from regressax.designs.data.table import Table
from regressax.designs.data.values import payload
from regressax.designs.expressions.evaluate import blaming
from regressax.designs.frame import Framer
from regressax.designs.recipe import Recipe
from regressax.errors import RegressaxError, unknown
from regressax.formula.smooths import MAX_BASIS, MarginCall, SmoothCall
from regressax.formula.tree import Node
from regressax.words import counted, joined

from . import mixed_form
from .cubic import Cubic, cubic
from .mixed_form import ColumnMoments, MixedForm, Penalised
from .sample import DistinctPoints, distinct_rows
from .smooth import Margin, Smooth, tensor_columns
from .thin_plate import MAX_KNOTS, default_order, powers_below, thin_plate

T = TypeVar("T")
Variables = tuple[Node, ...]

_WIGGLY_COLUMNS = {1: 8, 2: 27}  # mgcv's defaults by the number of variables, and 100 for more
_CUBIC_KNOTS = 10
_TENSOR_SIZE = 5


class SmoothOptions(NamedTuple):
    knots: Mapping[str, Any] | None = None
    """For some variables, every knot, or the two ends of a cycle."""
    as_in_brms: bool = False
    """Whether every sd has brms's scale, and a tensor product the separate penalties of `t2`."""


class _PlacedMargin(NamedTuple):
    """A margin whose knots are placed."""

    basis: Margin
    root: Array
    size: int
    most: int
    sample: DistinctPoints
    note: str


def learn_smooths(
    recipe: Recipe, framer: Framer, source: Source, options: SmoothOptions, ordered: set[str]
) -> dict[str, Smooth]:
    """By each call's text. `ordered` has the labels of the ordered factors."""
    calls = {call.text: call for call in recipe.formula.all_smooths}
    for call in calls.values():
        _require_numbers(call, recipe)
    curves = [call for call in calls.values() if not call.is_random_effect]
    margins = [margin for call in curves for margin in call.margins]
    knots = _read_knots(options.knots, margins)

    def each(doing: str, work: Sequence[tuple[Variables, Callable[[Array], T]]], merge: Any) -> Any:
        summarise = partial(_summaries, framer, work)
        return source.reduce(Pass(doing, summarise, lambda a, b: list(map(merge, a, b))))

    sets = list(dict.fromkeys([*(m.variables for m in margins), *(c.numbers for c in curves)]))
    found = (
        each("Placing knots", [(one, DistinctPoints.of) for one in sets], DistinctPoints.merge)
        if sets
        else []
    )
    samples = dict(zip(sets, found, strict=True))
    placed = {call.text: _place(call, samples, knots) for call in curves}
    work = [(c.numbers, partial(_sums, [one.basis for one in placed[c.text]])) for c in curves]
    sums = each("Sizing the smooths", work, np.add) if work else []

    smooths = {}
    for call in calls.values():
        skips = call.by is not None and call.by.text in ordered
        if call.is_random_effect:
            one, none = np.ones((1, 1)), np.zeros((1, 0))
            smooths[call.text] = Smooth((), none, one, one, one, np.zeros((0, 2)), (), (), skips)
        else:
            is_centred = not call.by or recipe.all_variables[call.by.text].coding is not None
            total = sums[curves.index(call)]
            smooths[call.text] = _smooth(
                call, placed[call.text], samples[call.numbers], total, is_centred, options, skips
            )
    return smooths


def _require_numbers(call: SmoothCall, recipe: Recipe) -> None:
    for node in call.variables:
        variable = recipe.all_variables[node.text]
        if variable.width > 1:
            raise RegressaxError(f"In {call.text}, {node.text} has several columns. Give it one.")
        if variable.coding and node in call.numbers:
            raise RegressaxError(
                f"{call.text} needs numbers, but {node.text} holds labels such as "
                f"{variable.coding.levels[0]!r}. Convert it or, if it is a factor, write "
                f"s(x, by = {node.text}) for a curve for each level, or s({node.text}, bs = 're') "
                "for random intercepts."
            )


def _read_knots(given: Any, margins: Sequence[MarginCall]) -> dict[str, Array]:
    if not isinstance(given, Mapping | None):
        raise RegressaxError("`knots` maps variables to their knots, as in {'hour': [0, 24]}.")
    names = [m.variables[0].text for m in margins if len(m.variables) == 1]
    knots = {}
    for name, values in (given or {}).items():
        if name not in names:
            raise unknown("variable in `knots`", name, dict.fromkeys(names))
        try:
            knots[name] = np.unique(np.array(values, dtype=float))
        except (TypeError, ValueError):
            knots[name] = np.zeros(0)
        if len(knots[name]) < 2 or not np.isfinite(knots[name]).all():
            raise RegressaxError(f"The knots of {name} are two or more numbers, not {values!r}.")
    return knots


def _summaries(
    framer: Framer, work: Sequence[tuple[Variables, Callable[[Array], T]]], table: Table
) -> list[T]:
    frame = framer(table)
    counted = slice(None) if frame.weights is None else frame.weights > 0
    return [
        summarise(np.array([payload(frame.values[n.text])[counted] for n in nodes], dtype=float))
        for nodes, summarise in work
    ]


def _sums(margins: Sequence[Margin], x: Array) -> Array:
    """The cross-products of a constant and the basis."""
    points, which = distinct_rows(x)
    columns = np.vstack([np.ones(points.shape[1]), tensor_columns(margins, points)])
    return columns * np.bincount(which) @ columns.T


def _place(
    call: SmoothCall, samples: Mapping[Variables, DistinctPoints], knots: Mapping[str, Array]
) -> list[_PlacedMargin]:
    with blaming(call.call):
        placed = [
            _place_margin(margin, samples[margin.variables], knots, call.call.function != "s")
            for margin in call.margins
        ]
        if (size := math.prod(one.size for one in placed)) > MAX_BASIS:
            raise RegressaxError(f"it has {size:,} columns, and the limit is {MAX_BASIS}; lower k")
    return placed


def _place_margin(
    margin: MarginCall, sample: DistinctPoints, knots: Mapping[str, Array], is_in_tensor: bool
) -> _PlacedMargin:
    dimensions, is_cyclic = len(margin.variables), margin.basis == "cc"
    order = margin.m or default_order(dimensions)
    if 2 * order <= dimensions:
        raise RegressaxError(f"m must be over half the number of variables, which is {dimensions}")
    free = len(powers_below(order, dimensions))
    given = knots.get(margin.variables[0].text) if dimensions == 1 else None
    points = sample.at_most(MAX_KNOTS) if margin.basis == "tp" else sample.values()[None]
    wanted = margin.k
    if given is not None and is_cyclic and len(given) == 2:
        points = np.union1d(given, given[0] + (points[0] - given[0]) % np.ptp(given))[None]
    elif given is not None:
        points, wanted = given[None], wanted or (None if margin.basis == "tp" else len(given))

    usual = free + _WIGGLY_COLUMNS.get(dimensions, 100) if margin.basis == "tp" else _CUBIC_KNOTS
    usual = max(_TENSOR_SIZE**dimensions, free + 1) if is_in_tensor else usual
    what = "knots" if given is not None and len(given) > 2 else "distinct value"
    name = joined([node.text for node in margin.variables])
    cause = f"{name} {'have' if dimensions > 1 else 'has'} only " + counted(
        points.shape[1], what.removesuffix("s")
    )
    size, least = wanted or min(usual, points.shape[1]), free + 1 + is_cyclic
    if points.shape[1] < least:
        raise RegressaxError(f"{cause}, and a curve needs {least}; make it an ordinary term")
    if not least <= size <= points.shape[1]:
        remedy = f"k must be at least {least}" if size < least else f"{cause}; lower k to that"
        raise RegressaxError(remedy)

    basis: Margin
    if margin.basis == "tp":
        centre = np.array([moments.mean for moments in sample.moments])
        basis, root = thin_plate(points, centre, size, order)
    else:
        basis, root = cubic(np.quantile(points[0], np.linspace(0, 1, size)), is_cyclic)
    note = "" if wanted or size == usual else f"k was lowered from {usual} to {size}, as {cause}"
    return _PlacedMargin(basis, root, size, points.shape[1], sample, note)


def _smooth(
    call: SmoothCall,
    placed: Sequence[_PlacedMargin],
    sample: DistinctPoints,
    sums: Array,
    is_centred: bool,
    options: SmoothOptions,
    skips_first_level: bool,
) -> Smooth:
    seen = ColumnMoments(sums[0, 1:] / sums[0, 0], sums[1:, 1:] / sums[0, 0])
    try:
        form = _mixed_form(call, placed, sample, seen, is_centred, options.as_in_brms)
    except np.linalg.LinAlgError:
        raise RegressaxError(
            f"The variables of {call.text} lie on a line, so there is no surface. Keep one of them."
        ) from None
    if call.is_fixed:
        form = MixedForm(np.hstack(form[:2]), form.free[:, :0], np.zeros((0, 0)))
    both = np.hstack([form.free, form.penalised])
    return Smooth(
        tuple(one.basis for one in placed),
        *form,
        both.T @ seen.products @ both,
        sample.ends,
        [one.size for one in placed],
        [one.most for one in placed],
        skips_first_level,
        [f"In {call.label}, {one.note}." for one in placed if one.note],
    )


def _mixed_form(
    call: SmoothCall,
    placed: Sequence[_PlacedMargin],
    sample: DistinctPoints,
    seen: ColumnMoments,
    is_centred: bool,
    as_in_brms: bool,
) -> MixedForm:
    constants, function = [_constant(one) for one in placed], call.call.function
    margins = []
    for i, one in enumerate(placed):
        own = [c[:, None] if j != i else np.eye(len(c)) for j, c in enumerate(constants)]
        alone = mixed_form.kronecker(own)
        margin = ColumnMoments(seen.means @ alone, alone.T @ seen.products @ alone)
        metric = _metric(one, margin, by_values=function in ("te", "ti"))
        margins.append(Penalised(one.root, constants[i], metric, margin))
    if function in ("te", "ti") and not as_in_brms:
        form = mixed_form.of_tensor(margins, function == "ti")
    else:
        rows = tensor_columns([one.basis for one in placed], sample.at_most(MAX_KNOTS))
        if call.factor:
            form = mixed_form.of_each_level(margins[0])
            return form.scaled_to(rows) if as_in_brms else form.with_unit_sds()
        if function == "s":
            return mixed_form.of_one_basis(margins[0], is_centred, rows)
        form = mixed_form.of_separate_blocks(margins, function == "ti").scaled_to(rows)
    if function == "ti" or not is_centred:
        return form
    less_mean = np.eye(len(seen.means)) - np.outer(mixed_form.kronecker(constants), seen.means)
    penalised = form.penalised if as_in_brms else less_mean @ form.penalised
    return MixedForm(less_mean @ form.free[:, 1:], penalised, form.penalties)


def _constant(placed: _PlacedMargin) -> Array:
    rank, size = placed.root.shape
    return np.ones(size) if isinstance(placed.basis, Cubic) else np.eye(size)[rank]


def _metric(placed: _PlacedMargin, seen: ColumnMoments, by_values: bool) -> Array:
    """A tensor product penalises each margin at even steps along the others, or at their knots."""
    basis, size = placed.basis, len(seen.means)
    if isinstance(basis, Cubic):
        return np.eye(size)
    if by_values and basis.dimensions == 1:
        low, high = placed.sample.ends[0]
        return np.linalg.inv(basis.columns(np.linspace(low, high, size)[None]).T)
    return np.diag(seen.products.diagonal() ** -0.5)
