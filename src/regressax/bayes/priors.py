"""Priors as plain data: read from the user, filled in with brms's defaults, and listed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regressax.designs.evaluate import Scope, inputs_of
from regressax.designs.matrix import Design, require_response
from regressax.designs.recipe import Recipe
from regressax.errors import RegressaxError, unknown
from regressax.families import GAUSSIAN
from regressax.formula.parser import parse
from regressax.formula.tree import Call, Node, format_number

Description = dict[str, dict[str, Any]]
"""A NumPyro class and its arguments: `{"Normal": {"loc": 0.0, "scale": 1.0}}`.

That is both JSON and a pytree whose only leaves are numbers, so it saves without a pickle, and
new numbers compile nothing.
"""

_FAMILIES = {
    "normal": ("Normal", {"mu": "loc", "sigma": "scale"}),
    "student_t": ("StudentT", {"nu": "df", "mu": "loc", "sigma": "scale"}),
    "cauchy": ("Cauchy", {"mu": "loc", "sigma": "scale"}),
    "double_exponential": ("Laplace", {"mu": "loc", "sigma": "scale"}),
    "lognormal": ("LogNormal", {"mu": "loc", "sigma": "scale"}),
    "exponential": ("Exponential", {"rate": "rate"}),
    "gamma": ("Gamma", {"shape": "concentration", "rate": "rate"}),
    "uniform": ("Uniform", {"lower": "low", "upper": "high"}),
}
_POSITIVE_FAMILIES = {"lognormal", "exponential", "gamma"}
_POSITIVE_PARAMETERS = {"sigma", "nu", "rate", "shape"}


@dataclass(frozen=True)
class Prior:
    text: str
    spec: Description | None
    """None for a flat prior."""
    low: float = -math.inf
    high: float = math.inf
    note: str = ""
    """Why a default is not brms's."""

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)


FLAT = Prior("flat", None)
COLLAPSED = (
    "The default priors follow the response's mean and sd. Its MAD, which brms would use, is "
    "under a third of its sd, and would make them far too narrow."
)


class Inherited(NamedTuple):
    """An earlier fit's prior, which lapses quietly if its parameter has left the model."""

    prior: Prior


@dataclass(frozen=True)
class Assigned:
    """A prior, and the parameters that it is on: positions among the coefficients, then sigma."""

    key: str
    prior: Prior
    positions: tuple[int, ...]
    default: bool


def parameter_blocks(recipe: Recipe) -> dict[str, list[str]]:
    coefficients = ["Intercept" if name == "(Intercept)" else name for name in recipe.columns]
    return {"b": coefficients} | {block: [block] for block in GAUSSIAN.own}


def parameter_names(recipe: Recipe) -> list[str]:
    names = [name for names in parameter_blocks(recipe).values() for name in names]
    if repeated := list(pd.Index(names)[pd.Index(names).duplicated()]):
        raise RegressaxError(f"Two parameters would be named {repeated[0]!r}. Rename that column.")
    return names


def is_centred(recipe: Recipe) -> bool:
    """Whether the Intercept's prior is on its value at the mean of every other column."""
    return recipe.formula.intercept and not recipe.formula.plain_intercept


def read_prior(value: Any) -> Prior:
    if isinstance(value, Inherited):
        return value.prior
    if value is None or (isinstance(value, str) and value.strip(" ()") in ("", "flat")):
        return FLAT
    if not isinstance(value, str):
        from .distributions import describe

        return describe(value)

    call = parse(value)
    if not isinstance(call, Call) or call.written not in _FAMILIES:
        usage = [f"{name}({', '.join(family[1])})" for name, family in _FAMILIES.items()]
        raise unknown("prior", value, [*usage, "flat"])
    name, parameters = _FAMILIES[call.written]
    usage_text = f"Write it as {call.written}({', '.join(parameters)})"
    given = {key: node for key, node in call.arguments if key}
    unnamed = [node for key, node in call.arguments if not key]
    given |= dict(zip([key for key in parameters if key not in given], unnamed, strict=False))
    if set(given) != set(parameters) or len(call.arguments) != len(parameters):
        raise RegressaxError(f"The prior {value!r} has the wrong parameters. {usage_text}.")
    numbers = {key: _number(given[key]) for key in parameters}
    for key, number in numbers.items():
        positive = key in _POSITIVE_PARAMETERS
        if not math.isfinite(number) or (positive and number <= 0):
            kind = "a positive number" if positive else "a number"
            raise RegressaxError(
                f"The prior {value!r} is invalid. {usage_text}, with {key} {kind}."
            )
    low = 0.0 if call.written in _POSITIVE_FAMILIES else numbers.get("lower", -math.inf)
    high = numbers.get("upper", math.inf)
    if low >= high:
        raise RegressaxError(f"The prior {value!r} is empty. {usage_text}, with lower below upper.")
    text = f"{call.written}({', '.join(map(format_number, numbers.values()))})"
    return Prior(text, {name: {parameters[key]: n for key, n in numbers.items()}}, low, high)


def _number(node: Node) -> float:
    try:
        with np.errstate(all="ignore"):
            value = None if inputs_of(node, ()) else Scope({}, {}).constant(node)
    except RegressaxError:
        value = None
    return value if isinstance(value, float) else math.nan


def assign(
    design: Design, chosen: Mapping[str, Any] | None, mean_offset: float
) -> tuple[Assigned, ...]:
    """One prior for every parameter, with sigma's last."""
    if not isinstance(chosen, Mapping | None):
        raise RegressaxError("`prior` maps parameters to priors, as in {'b': 'normal(0, 1)'}.")
    names, centred = parameter_names(design.recipe), is_centred(design.recipe)
    slopes = {f"b_{names[j]}": j for j in range(centred, len(names) - 1)}
    valid = [*["Intercept"] * centred, "sigma", *["b"] * bool(slopes), *slopes]
    compact = {key.replace(" ", ""): key for key in valid}
    given = {}
    for key, value in (chosen or {}).items():
        if found := key if key in valid else compact.get(str(key).replace(" ", "")):
            given[found] = read_prior(value)
        elif not isinstance(value, Inherited):
            raise unknown("parameter in `prior`", key, valid, most=50)

    groups: dict[str, tuple[int, ...]] = {"Intercept": (0,)} if centred else {}
    groups["b"] = tuple(j for key, j in slopes.items() if key not in given)
    groups |= {key: (j,) for key, j in slopes.items() if key in given}
    groups["sigma"] = (len(names) - 1,)
    needed = "sigma" not in given or (centred and "Intercept" not in given)
    priors = (_defaults(design, mean_offset) if needed else {}) | {"b": FLAT} | given
    sigma = priors["sigma"]
    if sigma.high <= 0:
        raise RegressaxError(f"sigma is positive, which its prior {sigma.text} rules out.")
    priors["sigma"] = replace(sigma, low=max(sigma.low, 0.0))
    return tuple(
        Assigned(key, priors[key], js, key not in given) for key, js in groups.items() if js
    )


def _defaults(design: Design, mean_offset: float) -> dict[str, Prior]:
    response = design.response()
    median = response.median()
    mad = 1.4826 * response.map(lambda y: np.abs(y - median)).median()
    moments = design.profile.moments[require_response(design.recipe.formula).text]
    note = ""
    if max(2.5, round_as_r(mad)) < moments.sd / 3:
        median, mad, note = moments.mean, moments.sd, COLLAPSED
    location, scale = round_as_r(median) - mean_offset, max(2.5, round_as_r(mad))
    texts = {"Intercept": f"student_t(3, {location!r}, {scale!r})"} | GAUSSIAN.default_priors(scale)
    return {key: replace(read_prior(text), note=note) for key, text in texts.items()}


def round_as_r(value: float) -> float:
    """To one decimal: the nearer candidate as doubles measure it, or the even one on a tie."""
    tenths = math.floor(abs(value) * 10)
    down, up = tenths / 10, math.ceil(abs(value) * 10) / 10
    below, above = abs(value) - down, up - abs(value)
    return (
        math.copysign(down if below < above or (below == above and tenths % 2 == 0) else up, value)
        + 0.0
    )


def prior_notes(priors: Sequence[Assigned]) -> list[str]:
    """What a summary should say about the priors in use."""
    return list(dict.fromkeys(a.prior.note for a in priors if a.prior.note))


def by_parameter(priors: Sequence[Assigned]) -> list[Assigned]:
    found = {position: assigned for assigned in priors for position in assigned.positions}
    return [found[position] for position in range(len(found))]


def prior_table(recipe: Recipe, priors: Sequence[Assigned]) -> pd.DataFrame:
    rows = [
        (a.prior.text, a.prior.low, a.prior.high, a.key, "default" if a.default else "user")
        for a in by_parameter(priors)
    ]
    index = pd.Index(parameter_names(recipe), name="term")
    return pd.DataFrame(rows, index, ["prior", "lower", "upper", "key", "source"])
