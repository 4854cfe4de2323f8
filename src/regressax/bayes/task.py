"""A posterior to be sampled: its data, priors and settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Block, Design, require_response
from regressax.errors import RegressaxError, check_count, check_fraction
from regressax.factorise import triangulate
from regressax.leastsq.triangle import Triangle, triangle_of
from regressax.parameters import positions_in
from regressax.runtime import Hardware, host, resolve_seed
from regressax.words import counted

from .priors import (
    Assigned,
    Prior,
    assign,
    by_parameter,
    is_centred,
    parameter_blocks,
    parameter_names,
)

MAX_COEFFICIENTS = 1000
_MAX_VALUES = 2 * 10**8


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

    @cached_property
    def blocks(self) -> dict[str, list[str]]:
        return parameter_blocks(self.design.recipe)

    def priors_of(self, *blocks: str) -> list[Prior]:
        """One for each parameter of these blocks."""
        assigned = by_parameter(self.priors)
        return [assigned[j].prior for j in positions_in(self.blocks, *blocks)]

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
        intercept, *slopes = positions_in(self.blocks, "b")
        moved = parameters.copy()
        moved[..., intercept] -= parameters[..., slopes] @ self.triangle.means[1:-1]
        return moved

    def same_as(self, other: "Task") -> bool:
        return (
            self.design.recipe.to_json() == other.design.recipe.to_json()
            and self.design.profile.rows == other.design.profile.rows
            and (self.priors, self.settings) == (other.priors, other.settings)
            and all(map(np.array_equal, self.triangle, other.triangle))
        )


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
