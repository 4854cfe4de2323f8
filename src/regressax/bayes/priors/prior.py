"""Priors as plain data: read from text or from one of NumPyro's distributions."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from regressax.designs.expressions.evaluate import Scope, inputs_of
from regressax.errors import RegressaxError, unknown
from regressax.formula.parser import parse
from regressax.formula.tree import Call, Node, format_number

Description = dict[str, dict[str, Any]]
"""A NumPyro class and its arguments: `{"Normal": {"loc": 0.0, "scale": 1.0}}`.

That is both JSON and a pytree whose only leaves are numbers, so it saves without a pickle, and
new numbers compile nothing.
"""

_LAWS = {
    "normal": ("Normal", {"mu": "loc", "sigma": "scale"}),
    "std_normal": ("Normal", {}),
    "student_t": ("StudentT", {"nu": "df", "mu": "loc", "sigma": "scale"}),
    "cauchy": ("Cauchy", {"mu": "loc", "sigma": "scale"}),
    "double_exponential": ("Laplace", {"mu": "loc", "sigma": "scale"}),
    "logistic": ("Logistic", {"mu": "loc", "sigma": "scale"}),
    "lognormal": ("LogNormal", {"mu": "loc", "sigma": "scale"}),
    "exponential": ("Exponential", {"rate": "rate"}),
    "gamma": ("Gamma", {"shape": "concentration", "rate": "rate"}),
    "inv_gamma": ("InverseGamma", {"shape": "concentration", "scale": "rate"}),
    "beta": ("Beta", {"alpha": "concentration1", "beta": "concentration0"}),
    "lkj": ("LKJ", {"eta": "concentration"}),
    "uniform": ("Uniform", {"lower": "low", "upper": "high"}),
    "constant": ("Delta", {"value": "v"}),
}
_POSITIVE_LAWS = {"lognormal", "exponential", "gamma", "inv_gamma", "beta"}
_POSITIVE_PARAMETERS = {"sigma", "nu", "rate", "shape", "scale", "eta", "alpha", "beta"}


@dataclass(frozen=True)
class Prior:
    text: str
    spec: Description | None = field(hash=False)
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

    @property
    def constant(self) -> float | None:
        """The value, if this prior fixes its parameter."""
        return (self.spec or {}).get("Delta", {}).get("v")


FLAT = Prior("flat", None)


def built_in(law: str, *numbers: float) -> Prior:
    """As `read_prior` would give `law(numbers)`, from numbers that are known to be valid."""
    name, parameters = _LAWS[law]
    arguments = dict(zip(parameters.values(), map(float, numbers), strict=True))
    low = 0.0 if law in _POSITIVE_LAWS else arguments.get("low", -math.inf)
    high = 1.0 if law == "beta" else arguments.get("high", math.inf)
    text = f"{law}({', '.join(map(format_number, arguments.values()))})"
    return Prior(text, {name: arguments or {"loc": 0.0, "scale": 1.0}}, low, high)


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
    parameters = _LAWS[call.written][1]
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
    prior = built_in(call.written, *numbers.values())
    if prior.low >= prior.high:
        raise RegressaxError(f"The prior {value!r} is empty. {usage_text}, with lower below upper.")
    return prior


def _number(node: Node) -> float:
    try:
        with np.errstate(all="ignore"):
            value = None if inputs_of(node, ()) else Scope({}, {}).constant(node)
    except RegressaxError:
        value = None
    return value if isinstance(value, float) else math.nan
