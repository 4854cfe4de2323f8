"""Priors as plain data: read from text or from one of NumPyro's distributions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from regressax.designs.evaluate import Scope, inputs_of
from regressax.errors import RegressaxError, unknown
from regressax.formula.parser import parse
from regressax.formula.tree import Call, Node, format_number

from .description import Description

_LAWS = {
    "normal": ("Normal", {"mu": "loc", "sigma": "scale"}),
    "student_t": ("StudentT", {"nu": "df", "mu": "loc", "sigma": "scale"}),
    "cauchy": ("Cauchy", {"mu": "loc", "sigma": "scale"}),
    "double_exponential": ("Laplace", {"mu": "loc", "sigma": "scale"}),
    "lognormal": ("LogNormal", {"mu": "loc", "sigma": "scale"}),
    "exponential": ("Exponential", {"rate": "rate"}),
    "gamma": ("Gamma", {"shape": "concentration", "rate": "rate"}),
    "inv_gamma": ("InverseGamma", {"shape": "concentration", "scale": "rate"}),
    "lkj": ("LKJ", {"eta": "concentration"}),
    "uniform": ("Uniform", {"lower": "low", "upper": "high"}),
}
_POSITIVE_LAWS = {"lognormal", "exponential", "gamma", "inv_gamma"}
_POSITIVE_PARAMETERS = {"sigma", "nu", "rate", "shape", "scale", "eta"}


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

    @property
    def lkj(self) -> float | None:
        """The concentration, if this is a prior on correlations."""
        return (self.spec or {}).get("LKJ", {}).get("concentration")


FLAT = Prior("flat", None)


def read_prior(value: Any) -> Prior:
    if isinstance(value, Prior):
        return value
    if value is None or (isinstance(value, str) and value.strip(" ()") in ("", "flat")):
        return FLAT
    if not isinstance(value, str):
        from .distributions import describe  # late, as NumPyro is slow to import

        return Prior(*describe(value))

    call = parse(value)
    if not isinstance(call, Call) or call.written not in _LAWS:
        usage = [f"{name}({', '.join(law[1])})" for name, law in _LAWS.items()]
        raise unknown("prior", value, [*usage, "flat"])
    name, parameters = _LAWS[call.written]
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
    low = 0.0 if call.written in _POSITIVE_LAWS else numbers.get("lower", -math.inf)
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
