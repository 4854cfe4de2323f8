"""The scale of a prior, and the same prior with another."""

from dataclasses import replace
from typing import Any

from regressax.errors import RegressaxError

from .prior import Prior, built_in


def _scale_in(spec: Any) -> float | None:
    """A description's `scale`, or that of the distribution that it truncates or folds."""
    ((_, arguments),) = spec.items()
    if "base_dist" in arguments:
        return _scale_in(arguments["base_dist"])
    return arguments.get("scale")


def _with_scale(spec: Any, scale: float) -> Any:
    ((name, arguments),) = spec.items()
    if "base_dist" in arguments:
        return {name: arguments | {"base_dist": _with_scale(arguments["base_dist"], scale)}}
    return {name: arguments | {"scale": float(scale)}}


def scale_of(prior: Prior) -> float:
    """Its `sigma`. That of an exponential is its mean, and of a uniform its farthest bound."""
    match prior.spec:
        case {"Exponential": {"rate": rate}}:
            return float(1 / rate)
        case {"Uniform": {"low": low, "high": high}}:
            return float(max(-low, high))
    if not prior.spec or (scale := _scale_in(prior.spec)) is None:
        raise RegressaxError(
            f"The prior {prior.text} has no scale to vary. Use one that has, such as normal or "
            "cauchy, or call .update(prior=...).bayes_factor() for each prior."
        )
    return scale


def rescaled(prior: Prior, scale: float) -> Prior:
    """With the same location and, unless it is a uniform, the same bounds."""
    if "Uniform" in (prior.spec or {}):
        ratio = scale / scale_of(prior)
        return built_in("uniform", ratio * prior.low, ratio * prior.high)
    is_exponential = "Exponential" in (prior.spec or {})
    spec = (
        built_in("exponential", 1 / scale).spec
        if is_exponential
        else _with_scale(prior.spec, scale)
    )
    return replace(prior, text=f"{prior.text} with the scale {scale!r}", spec=spec)
