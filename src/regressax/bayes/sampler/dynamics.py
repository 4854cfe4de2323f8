"""Hamiltonian dynamics on a target (Neal, 2011).

Let v hold the coordinates' variances. Each iteration draws a normal momentum r with the variances
1 / v. With the potential U = -log density, it then takes steps of a size h that nearly keep

    H(z, r) = U(z) + sum of v r^2 / 2.

`nuts.py` and `hmc.py` differ in which step they take, where they stop, and which point they keep.
"""

from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Numeric

T = TypeVar("T")

DIVERGENT = 1000.0
"""The error in H from which a trajectory has diverged, as in Stan."""


class Target(Protocol):
    """A posterior in coordinates where it is close to a standard normal. It is a pytree."""

    @property
    def moving(self) -> Array:
        """Which coordinates are real. The others are padding, and stay at zero."""

    @property
    def noise_size(self) -> int:
        """How many standard normals it takes to draw what it has integrated out."""

    def evaluate(self, z: jax.Array, noise: Numeric) -> tuple[jax.Array, Any]:
        """The log density, which `noise` does not move, and the arrays to keep of a point."""


def log_density(target: Target, z: jax.Array) -> jax.Array:
    return evaluate(target, z, np.zeros(target.noise_size))[0]


@jax.jit
def evaluate(target: Target, z: jax.Array, noise: Numeric) -> tuple[jax.Array, Any]:
    """Jitted so that it is traced once, however often a program needs it."""
    return target.evaluate(z, noise)


class PhasePoint(NamedTuple):
    z: Numeric
    momentum: Numeric
    potential: Numeric
    gradient: Numeric
    """Of the potential."""
    draw: Any
    """What the target keeps of `z`."""


class Dynamics(NamedTuple):
    """Those of one iteration."""

    target: Target
    variances: Numeric
    """v. Zero holds a coordinate still."""
    noise: Numeric

    @property
    def precisions(self) -> jax.Array:
        return jnp.where(self.variances > 0, 1 / self.variances, 0)

    def energy(self, point: PhasePoint) -> jax.Array:
        """It is infinite wherever it cannot be computed, so no chain goes there."""
        total = point.potential + (self.variances * point.momentum**2).sum() / 2
        return jnp.where(jnp.isfinite(total), total, jnp.inf)

    def leapfrog(self, point: PhasePoint, h: Numeric) -> PhasePoint:
        """Half a step in the momentum, a whole one in z, and the other half."""
        r = point.momentum - h / 2 * point.gradient
        there = self._at(point.z + h * self.variances * r, r)
        return there._replace(momentum=r - h / 2 * there.gradient)

    def split_step(self, point: PhasePoint, h: Numeric) -> PhasePoint:
        """The normal part of H is followed exactly, as a rotation (Shahbaba et al., 2014).

        So only the departure from that normal, D(z) = U(z) - sum of z^2 / 2v, limits h:

            r <- r - h D'(z) / 2
            z, r <- z cos h + v r sin h,  r cos h - z sin h / v
            r <- r - h D'(z) / 2

        The leapfrog errs on the normal part too, and needs a fifth to a half more steps.
        """

        def kicked(at: PhasePoint) -> jax.Array:
            return at.momentum - h / 2 * (at.gradient - self.precisions * at.z)

        z, r, cos, sin = point.z, kicked(point), jnp.cos(h), jnp.sin(h)
        there = self._at(z * cos + self.variances * r * sin, r * cos - z * sin * self.precisions)
        return there._replace(momentum=kicked(there))

    def _at(self, z: jax.Array, momentum: jax.Array) -> PhasePoint:
        with_slope = jax.value_and_grad(evaluate, argnums=1, has_aux=True)
        (density, draw), slope = with_slope(self.target, z, self.noise)
        return PhasePoint(z, momentum, -density, -slope, draw)


class Controls(NamedTuple):
    """What an iteration is told."""

    step_size: Numeric
    is_tuning: Numeric
    max_treedepth: Numeric
    uniforms: Numeric
    """Two random numbers."""


class Outcome(NamedTuple):
    """Of an iteration."""

    point: PhasePoint
    diverging: Numeric
    steps: Numeric
    acceptance: Numeric
    """The chance min(1, exp(-error in H)), by which the step size is tuned."""


def either(condition: Numeric, if_true: T, if_false: T) -> T:
    """Of two pytrees. One branch compiles sooner than a `where` for each of their arrays."""
    return jax.lax.cond(condition, lambda: if_true, lambda: if_false)
