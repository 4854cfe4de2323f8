"""Whether a kernel's optimum is so plain that a single fit would find no other."""

import jax
import jax.numpy as jnp

from regressax.engines.penalised.axes import eigh
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.search import NEAR_ZERO

_LEAST_CURVATURE = 1e-4


def is_plain(covariance: RelativeCovariance) -> jax.Array:
    """Whether each length is zero, or well away from it."""
    return (covariance.without(NEAR_ZERO).lengths == covariance.lengths).all()


def is_settled(covariance: RelativeCovariance, hessian: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whether the optimum is strict and plainly on or off the boundary, and its least curvature."""
    least = eigh(hessian)[0].min()
    is_modest = covariance.stretch < jnp.finfo(hessian.dtype).eps ** -0.2
    return is_plain(covariance) & is_modest & (least > _LEAST_CURVATURE), least
