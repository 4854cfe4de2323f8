"""Between NumPyro's distributions and the plain descriptions that priors are kept as."""

import inspect
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import transforms

from regressax.bayes.ppl import dist
from regressax.errors import RegressaxError
from regressax.formula.tree import format_number
from regressax.runtime import Kernel, as_key, settings

from .prior import Description

_CLASSES = {
    name: found
    for module in (dist, transforms)
    for name, found in vars(module).items()
    if isinstance(found, type) and issubclass(found, dist.Distribution | transforms.Transform)
}
_ATTRIBUTES = {"base_distribution": "base_dist"}
_DERIVED = {"self", "validate_args", "domain", "support"}
BATCH = 4096


def describe(distribution: Any) -> tuple[str, Description | None, float, float]:
    """As a prior's text, description and bounds."""
    if not isinstance(distribution, dist.Distribution):
        raise RegressaxError(
            "A prior is text such as 'normal(0, 1)' or a NumPyro distribution, not "
            f"{distribution!r}."
        )
    if (
        distribution.shape() != ()
        or distribution.is_discrete
        or isinstance(distribution, dist.Delta)
    ):
        raise RegressaxError(
            "A prior must be a continuous distribution of one number. To give coefficients "
            "different priors, name each as 'b_<coefficient>'. To fix one, write 'constant(1)'."
        )
    with settings():
        low, high = _bounds(distribution)
    if isinstance(distribution, dist.ImproperUniform):
        bounded = math.isfinite(low + high)
        return describe(dist.Uniform(low, high)) if bounded else ("flat", None, low, high)
    spec = _describe(distribution)
    try:
        with settings():
            if low >= high:
                raise ValueError("its support is empty")
            if "Truncated" not in str(spec) and not np.isfinite(jax.tree.leaves(spec)).all():
                raise ValueError("its parameters must be finite; for no prior, use 'flat'")
            build(spec, validate=True)
    except (ValueError, TypeError) as error:
        raise RegressaxError(f"The prior {_text(spec)} is invalid: {error}") from error
    return _text(spec), spec, low, high


def _bounds(distribution: Any) -> tuple[float, float]:
    """A transformed distribution reports its last transform's range, which may be too wide."""
    if type(distribution) is dist.TransformedDistribution:
        ends = np.array(_bounds(distribution.base_dist))
        for transform in distribution.transforms:
            ends = np.asarray(transform(ends))
        return float(ends.min()), float(ends.max())
    support = distribution.support
    return float(getattr(support, "lower_bound", -math.inf)), float(
        getattr(support, "upper_bound", math.inf)
    )


def _describe(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    if not isinstance(value, dist.Distribution | transforms.Transform):
        return np.asarray(value, dtype=float).tolist()
    name = type(value).__name__
    parameters = [
        key
        for key in inspect.signature(type(value).__init__).parameters
        if key not in _DERIVED | {"args", "kwargs"}
    ]
    if _CLASSES.get(name) is not type(value) or not all(
        hasattr(value, _ATTRIBUTES.get(k, k)) for k in parameters
    ):
        raise RegressaxError(
            f"{name} cannot be a prior, because a saved fit could not describe it without a "
            "pickle. Build it from the classes in numpyro.distributions."
        )
    return {name: {key: _describe(getattr(value, _ATTRIBUTES.get(key, key))) for key in parameters}}


def _text(spec: Any) -> str:
    if isinstance(spec, list):
        return f"[{', '.join(map(_text, spec))}]"
    if not isinstance(spec, dict):
        return format_number(float(f"{spec:.7g}"))
    ((name, arguments),) = spec.items()
    return f"{name}({', '.join(f'{key}={_text(value)}' for key, value in arguments.items())})"


def build(spec: Any, validate: bool = False) -> Any:
    if isinstance(spec, list):
        return (
            [build(item, validate) for item in spec]
            if isinstance(spec[0], dict)
            else jnp.array(spec)
        )
    if not isinstance(spec, dict):
        return spec
    ((name, arguments),) = spec.items()
    options = {"validate_args": validate} if issubclass(_CLASSES[name], dist.Distribution) else {}
    return _CLASSES[name](
        **{key: build(value, validate) for key, value in arguments.items()}, **options
    )


def as_arrays(spec: Description | None) -> Any:
    return jax.tree.map(np.float64, spec)


@Kernel
def log_prob(spec: Description, values: jax.Array) -> Any:
    return build(spec).log_prob(values)


@Kernel
def sample_batch(spec: Description, key: jax.Array, batch: jax.Array) -> Any:
    return build(spec).sample(jax.random.fold_in(as_key(key), batch), (BATCH,))
