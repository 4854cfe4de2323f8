"""From a design and priors to checked posterior draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regressax import progress
from regressax.arrays import Array
from regressax.designs.matrix import Block, Design, require_response
from regressax.errors import RegressaxError, check_count, check_fraction
from regressax.leastsq.solve import Solution, orthogonalise, solve, tolerances
from regressax.leastsq.triangle import Triangle, triangle_of, triangulate
from regressax.runtime import Hardware, host, resolve_seed
from regressax.words import counted, listing

from .priors import Assigned, assign, by_parameter, is_centred, parameter_names

MAX_COEFFICIENTS = 1000
_MAX_VALUES = 2 * 10**8
_TARGETS = (0.8, 0.95, 0.99)


@dataclass(frozen=True)
class Settings:
    chains: int = 4
    draws: int = 1000
    warmup: int = 1000
    seed: int | None = None
    prior_only: bool = False
    target_accept: float | None = None
    max_treedepth: int = 10

    def __post_init__(self) -> None:
        limits = {
            "chains": (1, 1000),
            "draws": (4, 10**7),
            "warmup": (0, 10**7),
            "max_treedepth": (1, 20),
        }
        for name, (least, most) in limits.items():
            object.__setattr__(self, name, check_count(name, getattr(self, name), least, most))
        if self.seed is not None:
            object.__setattr__(self, "seed", resolve_seed(self.seed))
        if self.target_accept is not None:
            check_fraction("target_accept", self.target_accept)
            object.__setattr__(self, "target_accept", float(self.target_accept))


@dataclass(frozen=True, eq=False)
class Task:
    """Everything that shapes a posterior."""

    design: Design
    triangle: Triangle
    offsets: Triangle | None
    """The factor of `[1 X offset]`, which the fitted values' variance needs."""
    priors: tuple[Assigned, ...]
    settings: Settings

    @cached_property
    def names(self) -> list[str]:
        return parameter_names(self.design.recipe)

    @property
    def rows(self) -> Array:
        """The factor of the columns as they are sampled: centred, where brms centres them."""
        rows = self.triangle.rows
        if is_centred(self.design.recipe):
            rows[0, 1:-1] = 0
        return rows

    def uncentre(self, parameters: Array) -> Array:
        """Move the intercept, along the last axis, back to where the columns are zero."""
        if not is_centred(self.design.recipe):
            return parameters
        intercept = parameters[..., 0] - parameters[..., 1:-1] @ self.triangle.means[1:-1]
        return np.concatenate([intercept[..., None], parameters[..., 1:]], axis=-1)

    def same_as(self, other: "Task") -> bool:
        return (
            self.design.recipe.to_json() == other.design.recipe.to_json()
            and self.design.profile.rows == other.design.profile.rows
            and (self.priors, self.settings) == (other.priors, other.settings)
            and all(map(np.array_equal, self.triangle, other.triangle))
        )


@dataclass(frozen=True, eq=False)
class Chains:
    task: Task
    seed: int
    target_accept: float
    values: Array
    """Chains by draws by parameters, with sigma last."""
    stats: Mapping[str, Array]

    @cached_property
    def flat(self) -> Array:
        """Parameters by draws."""
        return np.ascontiguousarray(self.values.reshape(-1, self.values.shape[-1]).T)


def set_up(
    design: Design, prior: Mapping[str, Any] | None, settings: Settings, hardware: Hardware
) -> Task:
    require_response(design.recipe.formula)
    width = len(design.columns)
    if (
        width > MAX_COEFFICIENTS
        or (width + 1) * settings.chains * (settings.draws + settings.warmup) > _MAX_VALUES
    ):
        raise RegressaxError(
            f"brm takes up to {MAX_COEFFICIENTS:,} coefficients and {_MAX_VALUES:,} sampled "
            f"values, and this has {counted(width, 'coefficient')}. Use fewer terms or draws, "
            "or lm."
        )
    hardware = hardware if hardware.dtype == np.float64 else host()

    def with_offset(block: Block) -> Triangle:
        return triangle_of(block.columns, np.asarray(block.frame.offset), None, hardware)

    has_offset = bool(design.recipe.formula.offsets)
    offsets = (
        design.reduce("Reading the offset", with_offset, Triangle.merge) if has_offset else None
    )
    priors = assign(design, prior, float(offsets.means[-1]) if offsets else 0.0)
    return Task(design, triangulate(design, hardware), offsets, priors, settings)


def sample(task: Task) -> Chains:
    settings, seed = task.settings, resolve_seed(task.settings.seed)
    if settings.prior_only:
        if flat := [a.key for a in task.priors if a.prior.spec is None]:
            raise RegressaxError(
                f"A flat prior cannot be sampled, and {listing(flat)} has one. Give it a proper "
                f"one, as in prior={{{flat[0]!r}: 'normal(0, 1)'}}."
            )
        values = prior_draws(task, settings.chains * settings.draws, seed).T
        return Chains(
            task, seed, _TARGETS[0], values.reshape(settings.chains, settings.draws, -1), {}
        )

    with progress.announce("Locating the posterior"):
        from .approximate import Problem
        from .sampler import arguments, run_chains

        design, rows = task.design, task.rows
        solution = solve(task.triangle, design.nobs, tolerances(design.recipe))
        _require_proper(task, solution)
        *priors, sigma = (assigned.prior for assigned in by_parameter(task.priors))
        guess = solution.sigma if solution.rss else float(np.linalg.norm(rows[:, -1])) or 1.0
        charts = Problem(rows[:, :-1], rows[:, -1], design.nobs, priors, sigma).charts(guess)

    data, layout = arguments(rows, design.nobs, task.priors)
    # A run takes milliseconds, so do what a user would: after a divergence, take smaller steps.
    for target in [settings.target_accept] if settings.target_accept else _TARGETS:
        values, stats = run_chains(
            charts,
            data,
            seed,
            settings.chains,
            target,
            layout=layout,
            warmup=settings.warmup,
            draws=settings.draws,
            max_treedepth=settings.max_treedepth,
        )
        if not stats["diverging"].any():
            break
    return Chains(task, seed, target, task.uncentre(values), stats)


def prior_draws(task: Task, count: int, seed: int, only: Sequence[int] | None = None) -> Array:
    """Independent draws, parameters by draws. Those left out of `only` are zero."""
    from .distributions import draw

    values = np.zeros((len(task.names), count))
    for j, assigned in enumerate(by_parameter(task.priors)):
        if only is None or j in only:
            values[j] = draw(assigned.prior, count, seed, stream=j)
    return task.uncentre(values.T).T


def _require_proper(task: Task, solution: Solution) -> None:
    from .approximate import log_prior
    from .quadrature import NODES

    *priors, sigma = (assigned.prior for assigned in by_parameter(task.priors))
    flat = np.flatnonzero([prior.spec is None for prior in priors])
    if is_centred(task.design.recipe):
        # Centring takes the intercept's direction out of the slopes, whatever its own prior.
        flat = np.union1d([0], flat).astype(int)
    kept = flat[orthogonalise(task.triangle.rows[:, flat], solution.tolerance[flat])[0]]
    if redundant := [task.names[j] for j in flat if j not in kept]:
        raise RegressaxError(
            f"The posterior is improper: the data cannot tell {listing(redundant)} from the "
            "columns before, and their priors are flat. Remove those terms, or set a proper "
            "prior, as in prior={'b': 'normal(0, 1)'}."
        )
    flat_count = sum(prior.spec is None for prior in priors)
    if sigma.spec is None and sigma.high == np.inf and solution.nobs < flat_count + 2:
        raise RegressaxError(
            "With so few rows the posterior is improper. Give sigma a proper prior."
        )
    if solution.df_residual and solution.is_perfect and not sigma.low:
        near, nearer = log_prior(sigma)(np.resize([1e-100, 1e-120], NODES))[:2]
        if np.isfinite(nearer) and (near - nearer) / np.log(1e20) < solution.df_residual - 1 + 1e-6:
            raise RegressaxError(
                "The posterior is improper: the model fits the response exactly, so sigma would "
                "be zero. Check whether the response is constant or computed from the predictors."
            )
