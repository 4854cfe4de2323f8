"""Name a model's parameters, and give each its prior: the user's, or else brms's default."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from regressax.designs.columns import brms_name
from regressax.designs.learning.learn import Inherited
from regressax.designs.matrix import Design, require_response
from regressax.designs.recipe import Recipe
from regressax.errors import RegressaxError, unknown
from regressax.families import Family
from regressax.inference.fitted import coefficient_columns
from regressax.inference.summary import MAD_TO_SD
from regressax.inference.variances import correlated_pairs, variance_names
from regressax.parameters import MAIN, block_of

from .prior import FLAT, Prior, read_prior

_LEAST_SCALE = 2.5
_COLLAPSED = (
    "The default priors follow the response's mean and sd. Its MAD, which brms would use, is "
    "under a third of its sd, and would make them far too narrow."
)


@dataclass(frozen=True)
class Assigned:
    """A prior, and the positions of the parameters that it is on."""

    key: str
    prior: Prior
    positions: tuple[int, ...]
    default: bool


def is_centred(recipe: Recipe) -> bool:
    """Whether the intercept's prior is on its value at the mean of every other column."""
    return recipe.formula.intercept and not recipe.formula.plain_intercept


def predicted(design: Design, family: Family) -> dict[str, Recipe]:
    """The main formula, then that of each parameter that has one, in the family's order."""
    others = design.recipe.parameters
    return {MAIN: design.recipe} | {n: others[n] for n in family.parameter_names if n in others}


def parameter_blocks(design: Design, family: Family) -> dict[str, list[str]]:
    """Under brms's names. Only `b` may be empty."""
    recipe, (_, *others) = design.recipe, predicted(design, family)
    blocks = {
        "thresholds": [f"Intercept[{k + 1}]" for k in range(len(design.threshold_names))],
        "b": [brms_name(recipe.columns[j]) for j in coefficient_columns(design)],
    }
    for name in others:
        blocks[block_of(name)] = [f"{name}_{brms_name(c)}" for c in recipe.parameters[name].columns]
    blocks |= variance_names(recipe.penalised) | {
        n: [n] for n in family.parameter_names if n not in others
    }
    names = pd.Index([name for names in blocks.values() for name in names])
    if repeated := list(names[names.duplicated()]):
        raise RegressaxError(f"Two parameters would be named {repeated[0]!r}. Rename that column.")
    return {block: names for block, names in blocks.items() if names or block == "b"}


def _keys(recipe: Recipe, blocks: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, ...]]:
    """For each parameter, the keys in `prior` that reach it, from the widest to the narrowest.

    Where the main formula has no columns, as a choice's has none, its keys reach all the others.
    """
    intercepts, slopes = ((), ()) if recipe.columns else (("Intercept",), ("b",))
    formulas = {block_of(name): own for name, own in {MAIN: recipe, **recipe.parameters}.items()}
    for block, names in blocks.items():
        if block == "thresholds":
            yield from [("Intercept",)] * len(names)
        elif block in formulas:
            has_intercept = is_centred(formulas[block]) and "thresholds" not in blocks
            for j, name in enumerate(names):
                is_intercept = has_intercept and j == 0
                yield (*intercepts, name) if is_intercept else (*slopes, block, f"b_{name}")
        elif block == "sd":
            for grouping in recipe.penalised:
                for name, _, _, smooth in grouping.sds:
                    if smooth:
                        yield "sds", name.rpartition("_")[0], name
                    else:
                        yield "sd", f"sd_{grouping.name}", name
        elif block == "cor":
            yield from (
                ("cor", f"cor_{g.name}") for g in recipe.groupings for _ in correlated_pairs(g)
            )
        else:
            yield (block,)


def assign(
    design: Design, family: Family, chosen: Mapping[str, Any] | None, mean_offset: float
) -> tuple[Assigned, ...]:
    """One prior for every parameter."""
    keys = list(_keys(design.recipe, parameter_blocks(design, family)))
    valid = list(
        dict.fromkeys(key for depth in range(3) for own in keys for key in own[depth:][:1])
    )
    compact = {key.replace(" ", ""): key for key in valid}
    given = {}
    for key, value in (chosen or {}).items():
        if found := key if key in valid else compact.get(str(key).replace(" ", "")):
            given[found] = read_prior(value.value if isinstance(value, Inherited) else value)
        elif not isinstance(value, Inherited):
            raise unknown("parameter in `prior`", key, valid, most=50)

    positions: dict[tuple[str, str], list[int]] = {}
    for position, own in enumerate(keys):
        key = next((key for key in reversed(own) if key in given), own[0])
        positions.setdefault((own[0], key), []).append(position)
    fixed = dict.fromkeys(map(block_of, predicted(design, family)), FLAT) | {"cor": FLAT}
    ranges = parameter_ranges(design, family)
    defaults = cache(partial(_defaults, design, family, mean_offset))  # these read the response
    shared = given.get("Intercept", FLAT)
    if family.outcome == "ordered" and (shared.is_bounded or shared.constant is not None):
        raise RegressaxError("The thresholds' prior cannot have bounds. Use normal or student_t.")
    return tuple(
        Assigned(
            key,
            suited(
                given.get(key) or fixed.get(key) or defaults()[key],
                kind,
                key,
                *ranges.get(kind, ()),
            ),
            tuple(where),
            key not in given,
        )
        for (kind, key), where in positions.items()
    )


def parameter_ranges(design: Design, family: Family) -> dict[str, tuple[float, float]]:
    """Of the blocks that are not free to take any value."""
    ranges = dict.fromkeys(["sd", "sds"], (0.0, math.inf))
    for one in family.parameters:
        ranges[one.name] = one.link.low, _least(design) if one.is_below_response else one.link.high
    return ranges


def suited(
    prior: Prior, kind: str, key: str, low: float = -math.inf, high: float = math.inf
) -> Prior:
    """The prior, cut to the range of its kind of parameter."""
    if kind == "cor" and prior == FLAT:
        return read_prior("lkj(1)")
    if (kind == "cor") != (prior.lkj is not None):
        raise RegressaxError(
            f"{prior.text} cannot be the prior of {key!r}. Correlations take lkj(eta), such as "
            "lkj(2), and nothing else does."
        )
    least, most = (prior.low, prior.high) if prior.constant is None else [prior.constant] * 2
    if most <= low or least >= high:
        bound = f"below {high:g}" if least >= high else "positive" if low == 0 else f"above {low:g}"
        raise RegressaxError(f"{key} is {bound}, which its prior {prior.text} rules out.")
    return replace(prior, low=max(prior.low, float(low)), high=min(prior.high, float(high)))


def _defaults(design: Design, family: Family, mean_offset: float) -> dict[str, Prior]:
    location, scale, note = 0.0, _LEAST_SCALE, ""
    if family.priors_follow_response:
        response = design.response().map(family.as_predictor)  # type: ignore[arg-type]
        median = response.median()
        mad = MAD_TO_SD * response.map(lambda y: np.abs(y - median)).median()
        text = require_response(design.recipe.formula).text
        moments = design.profile.moments[text] if family.is_linear else response.moments()
        middle, spread = median, mad
        is_narrow = max(_LEAST_SCALE, round_as_r(mad)) < moments.sd / 3
        if is_narrow and not (family.heavy_tailed and mad):
            middle, spread, note = moments.mean, moments.sd, _COLLAPSED
        location = round_as_r(middle) - mean_offset
        scale = max(_LEAST_SCALE, round_as_r(spread))
    least = _least(design) if any(one.is_below_response for one in family.parameters) else 0.0
    texts = family.default_priors(scale, least) | {
        "Intercept": f"student_t(3, {location!r}, {scale!r})",
        **dict.fromkeys(["sd", "sds"], f"student_t(3, 0, {scale!r})"),
    }
    priors = {key: replace(read_prior(text), note=note) for key, text in texts.items()}
    return priors | {
        f"{p.name}_Intercept": read_prior(p.intercept_prior) for p in family.parameters
    }


def _least(design: Design) -> float:
    return design.profile.moments[require_response(design.recipe.formula).text].low


def round_as_r(value: float) -> float:
    """To one decimal: the nearer candidate as doubles measure it, or the even one on a tie."""
    tenths = math.floor(abs(value) * 10)
    down, up = tenths / 10, math.ceil(abs(value) * 10) / 10
    below, above = abs(value) - down, up - abs(value)
    nearer = down if below < above or (below == above and tenths % 2 == 0) else up
    return math.copysign(nearer, value) + 0.0


def by_parameter(priors: Sequence[Assigned]) -> list[Assigned]:
    found = {position: assigned for assigned in priors for position in assigned.positions}
    return [found[position] for position in range(len(found))]


def prior_table(names: Sequence[str], priors: Sequence[Assigned]) -> pd.DataFrame:
    def bounds(prior: Prior) -> tuple[float, float]:
        return (prior.low, prior.high) if prior.lkj is None else (-1.0, 1.0)

    rows = [
        (a.prior.text, *bounds(a.prior), a.key, "default" if a.default else "user")
        for a in by_parameter(priors)
    ]
    return pd.DataFrame(
        rows, pd.Index(names, name="term"), ["prior", "lower", "upper", "key", "source"]
    )
