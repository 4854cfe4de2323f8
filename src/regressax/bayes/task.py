"""A posterior to be sampled: its data, priors and settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from regressax.arrays import Array
from regressax.bayes.priors.assign import (
    Assigned,
    assign,
    by_parameter,
    is_centred,
    parameter_blocks,
)
from regressax.bayes.priors.prior import Prior
from regressax.designs.matrix import Block, Design, require_response
from regressax.designs.recipe import Recipe
from regressax.engines.leastsq.triangle import Triangle, triangle_of
from regressax.errors import RegressaxError, check_count, check_fraction
from regressax.families import Family
from regressax.families.base import Response
from regressax.families.gaussian import Gaussian
from regressax.families.lognormal import LogNormal
from regressax.formula.terms import Formula
from regressax.inference.fitted import coefficient_columns
from regressax.parameters import positions_in
from regressax.runtime import Hardware, host, resolve_seed
from regressax.words import counted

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
    family: Family
    triangle: Triangle
    """The weighted factor of `[1 X y]`, with `y` on the scale of the predictor, less its offset."""
    offsets: Triangle | None
    """The unweighted factor of `[1 X offset]`, if there are weights or an offset."""
    sigma_triangle: Triangle | None
    """That of the columns that predict log sigma, if it has a formula."""
    priors: tuple[Assigned, ...]
    settings: Settings

    @cached_property
    def blocks(self) -> dict[str, list[str]]:
        return parameter_blocks(self.design, self.family)

    @cached_property
    def names(self) -> list[str]:
        return [name for names in self.blocks.values() for name in names]

    def priors_of(self, *blocks: str) -> list[Prior]:
        """One for each parameter of these blocks."""
        assigned = by_parameter(self.priors)
        return [assigned[j].prior for j in positions_in(self.blocks, *blocks)]

    @property
    def has_normal_noise(self) -> bool:
        """Whether the response, or its log, is the predictor plus normal noise."""
        return isinstance(self.family, Gaussian | LogNormal)

    @property
    def is_normal(self) -> bool:
        """Whether that noise is also of one size."""
        return self.has_normal_noise and not self.design.recipe.parameters.get("sigma")

    @property
    def total_weight(self) -> float:
        """A row counts as often as its weight says."""
        return float(self.triangle.r[0, 0] ** 2 if self.design.weights else self.design.nobs)

    @property
    def centres(self) -> Array:
        """What is taken from each of the design's columns before sampling, as in brms."""
        return _centres(self.design.recipe, self.offsets or self.triangle)

    @property
    def sigma_centres(self) -> Array:
        recipe, triangle = self.design.recipe.parameters.get("sigma"), self.sigma_triangle
        return _centres(recipe, triangle) if recipe and triangle else np.zeros(0)

    @property
    def rows(self) -> Array:
        """The factor of the columns as they are sampled, and of the response."""
        return _centred_rows(self.triangle, self.centres)

    @property
    def sigma_rows(self) -> Array:
        if self.sigma_triangle is None:
            return np.zeros((1, 0))
        return _centred_rows(self.sigma_triangle, self.sigma_centres)[:, :-1]

    def uncentred(self, blocks: Mapping[str, Array]) -> Array:
        """All the rows in order, with each intercept moved back to where the columns are zero."""
        moved = {block: np.array(blocks[block]) for block in self.blocks}
        shift = self.centres[coefficient_columns(self.design)] @ blocks["b"]
        if "thresholds" in moved:
            moved["thresholds"] += shift
        else:
            moved["b"][0] -= shift
        if "b_sigma" in moved:
            moved["b_sigma"][0] -= self.sigma_centres @ blocks["b_sigma"]
        return np.concatenate(list(moved.values()))

    def same_as(self, other: "Task") -> bool:
        return self._identity() == other._identity()

    def _identity(self) -> tuple[object, ...]:
        """Nothing here depends on the last bits of a sum, which differ between libraries."""
        recipe = self.design.recipe
        formulas = [
            part and part.text for part in (recipe.formula, recipe.formula.parameters.get("sigma"))
        ]
        codings = {
            label: (c.levels, c.values.round(9).tolist()) for label, c in recipe.codings.items()
        }
        priors = [
            (
                jax.tree.structure(a.prior.spec),
                [f"{n:.9g}" if a.default else n for n in jax.tree.leaves(a.prior.spec)],
                (a.prior.low, a.prior.high),
            )
            for a in by_parameter(self.priors)
        ]
        levels = recipe.outcomes, [grouping.groups.labels for grouping in recipe.groupings]
        model = formulas, self.blocks, codings, levels, self.family
        return self.design.fingerprint, model, priors, self.settings


def _centres(recipe: Recipe, triangle: Triangle) -> Array:
    centres = np.zeros(len(recipe.columns))
    if is_centred(recipe):
        centres[1:] = triangle.means[1:-1]
    return centres


def _centred_rows(triangle: Triangle, centres: Array) -> Array:
    rows = triangle.rows
    rows[0, :-1] = np.where(
        centres, triangle.r[0, 0] * (triangle.means[:-1] - centres), rows[0, :-1]
    )
    return rows


def check_formula(family: Family, formula: Formula) -> None:
    """Refuse the parts of a formula that the family has no use for."""
    require_response(formula)
    if formula.trials and family.outcome != "binary":
        raise RegressaxError(
            f"Successes out of trials need family='binomial', and this is {family.name!r}."
        )
    if any(part.groups for part in formula.parameters.values()):
        raise RegressaxError("`sigma` is a formula such as '~ g', with no group term or offset.")
    if formula.parameters and "sigma" not in family.own:
        raise RegressaxError(
            f"The {family.name} family has no sigma to predict. Leave `sigma` out."
        )
    if "thresholds" in family.own and (formula.plain_intercept or not formula.intercept):
        raise RegressaxError(
            "A rating's thresholds are its intercepts, and have to stay. Leave out the 0 or -1."
        )


def read_response(family: Family, block: Block) -> Response:
    """Some rows' responses, or an error if they do not suit the family."""
    frame, name = block.frame, require_response(block.recipe.formula).text
    return family.read(name, frame.y, frame.trials, frame.weights)


def target_of(family: Family, block: Block) -> Array:
    """What the columns of a least-squares fit would have to explain."""
    y = read_response(family, block).y
    on_scale = family.as_predictor(y)
    target = y if on_scale is None else on_scale
    return target if block.frame.offset is None else target - block.frame.offset


def set_up(
    design: Design,
    family: Family,
    prior: Mapping[str, Any] | None,
    settings: Settings,
    hardware: Hardware,
) -> Task:
    _require_room(design, settings)
    hardware = hardware if hardware.dtype == np.float64 else host()
    is_plain = not (design.recipe.formula.offsets or design.weights)

    def summarise(block: Block) -> tuple[Triangle | None, ...]:
        frame, sigma = (
            block.frame,
            block.parameter_columns("sigma") if block.recipe.parameters else None,
        )
        offset = np.zeros(len(frame.y)) if frame.offset is None else frame.offset
        return (
            triangle_of(block.columns, target_of(family, block), frame.weights, hardware),
            None if is_plain else triangle_of(block.columns, offset, None, hardware),
            None if sigma is None else triangle_of(sigma, offset, None, hardware),
        )

    def merge(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(a and a.merge(b) for a, b in zip(first, second, strict=True))

    triangle, offsets, sigma = design.reduce("Reading the rows", summarise, merge)
    priors = assign(design, family, prior, float(offsets.means[-1]) if offsets else 0.0)
    return Task(design, family, triangle, offsets, sigma, priors, settings)


def _require_room(design: Design, settings: Settings) -> None:
    width = len(design.columns) + len(design.recipe.outcomes[2:])
    iterations = settings.chains * (settings.draws + settings.warmup)
    if width > MAX_COEFFICIENTS or (width + 1) * iterations > _MAX_VALUES:
        raise RegressaxError(
            f"brm takes up to {MAX_COEFFICIENTS:,} coefficients and {_MAX_VALUES:,} sampled "
            f"values, and this has {counted(width, 'coefficient')}. Use fewer terms or draws, "
            "or lm."
        )
    effects = sum(g.effect_count for g in design.recipe.groupings)
    if effects * settings.chains * settings.draws > _MAX_VALUES:
        most = _MAX_VALUES // (effects * settings.chains)
        fewer = f"Ask for draws={most} or fewer, use" if most >= 100 else "Use"
        raise RegressaxError(
            f"The draws of {effects:,} group effects would pass the limit of {_MAX_VALUES:,} "
            f"numbers. {fewer} fewer group terms, or fit by lmer or glmer."
        )
