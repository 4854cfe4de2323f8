"""A posterior to be sampled: its data, priors and settings."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Block, Design, require_response
from regressax.designs.prepare import refuse_autoregression
from regressax.designs.recipe import Recipe
from regressax.engines.leastsq.triangle import Triangle, triangle_of
from regressax.errors import RegressaxError
from regressax.families import Family, Response
from regressax.formula.terms import Formula
from regressax.inference.fitted import coefficient_columns
from regressax.inference.variances import correlated_pairs
from regressax.model.describe import family_for, model_of
from regressax.model.model import Model
from regressax.model.rows import Rows
from regressax.parameters import MAIN, block_of, positions_in
from regressax.runtime import Hardware, host
from regressax.words import counted

from .priors.assign import (
    Assigned,
    assign,
    by_parameter,
    is_centred,
    parameter_blocks,
    predicted,
)
from .priors.centring import centring_notes, prior_bases
from .priors.prior import Prior
from .sampler.settings import Settings

MAX_COEFFICIENTS = 1000
MAX_CELLS = 10**8
_MAX_VALUES = 2 * 10**8
_MANY_ROWS, _MANY_LEVELS = 500, 15


@dataclass(frozen=True, eq=False)
class BayesProblem:
    """Everything that shapes a posterior.

    As in brms, each formula's columns are centred, and its intercept's prior is on the centred one.
    """

    design: Design
    family: Family
    triangles: Mapping[str, Triangle]
    """For each formula, the factor of `[1 X y]`. The main one's is weighted, and its `y` is on the
    scale of the predictor, less the offset."""
    offsets: Triangle | None
    """The unweighted factor of the main `[1 X offset]`, if there are weights or an offset."""
    priors: tuple[Assigned, ...]
    prior_bases: list[Array]
    """For each grouping, `priors/centring.py`'s `E` of the effects that its priors are on."""
    settings: Settings

    @cached_property
    def model(self) -> Model:
        return model_of(self.design, self.family)

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        return predicted(self.design, self.family)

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

    def constants(self, *blocks: str) -> Array:
        """The value of each parameter whose prior fixes it, and NaN for the others."""
        return np.array([prior.constant for prior in self.priors_of(*blocks)], dtype=float)

    @property
    def lkj_etas(self) -> list[float]:
        """For each grouping, the concentration of the prior on its correlations."""
        priors, groupings = iter(self.priors_of("cor")), self.design.recipe.penalised
        return [
            max((next(priors).lkj or 1 for _ in correlated_pairs(g)), default=1) for g in groupings
        ]

    @property
    def notes(self) -> list[str]:
        """What a summary should say about the priors in use."""
        own = dict.fromkeys(a.prior.note for a in self.priors if a.prior.note)
        return [*own, *centring_notes(self.design, self.prior_bases)]

    @property
    def is_normal(self) -> bool:
        """Whether the response, on the predictor's scale, has normal noise of one size."""
        return self.family.is_normal_on_link and len(self.recipes) == 1

    @property
    def total_weight(self) -> float:
        """A row counts as often as its weight says."""
        weighted = self.triangles[MAIN].r[0, 0] ** 2
        return float(weighted if self.design.weights else self.design.nobs)

    def centres(self, name: str) -> Array:
        """What is taken from each of a formula's columns."""
        centres = np.zeros(len(self.recipes[name].columns))
        if is_centred(self.recipes[name]):
            centres[1:] = ((name == MAIN and self.offsets) or self.triangles[name]).means[1:-1]
        return centres[coefficient_columns(self.design)] if name == MAIN else centres

    def rows(self, name: str) -> Array:
        """A few rows with the cross-products of a formula's centred columns, and of its `y`."""
        triangle, centres = self.triangles[name], self.centres(name)
        own = slice(-1 - len(centres), None)
        rows, means = triangle.rows[:, own], triangle.means[own]
        rows[0, :-1] = np.where(centres, triangle.r[0, 0] * (means[:-1] - centres), rows[0, :-1])
        return rows

    def uncentred(self, values: Array, sign: int = 1) -> Array:
        """Parameters by draws, with each intercept moved to where the columns are zero.

        A `sign` of -1 moves them back. Constants take their values first.
        """
        constants = self.constants(*self.blocks)[:, None]
        moved = np.where(np.isnan(constants) | (sign < 0), values, constants)
        for name in self.recipes:
            own = positions_in(self.blocks, block_of(name))
            shift = sign * self.centres(name) @ moved[own]
            if name == MAIN and "thresholds" in self.blocks:
                moved[positions_in(self.blocks, "thresholds")] += shift
            else:
                moved[own[:1]] -= shift
        return moved

    @property
    def row_reader(self) -> Callable[[Block], Rows]:
        """For a block's rows of positive weight, with the columns centred. It holds no data."""
        centres = np.concatenate([self.centres(name) for name in self.recipes])
        return partial(_read_rows, self.model, centres)

    def gather(self) -> Rows:
        """Every such row, in memory."""
        design, read = self.design, self.row_reader
        if design.nobs * (4 + len(self.names) + len(design.recipe.penalised)) > MAX_CELLS:
            raise RegressaxError(
                f"This model needs every row at each step, and {design.nobs:,} rows pass the limit "
                f"of {MAX_CELLS:,} numbers. Fit a sample, add up rows that are alike, or use glm "
                "or glmer. A normal response with noise of one size has no such limit."
            )
        parts = design.reduce("Collecting the rows", lambda block: [read(block)], operator.add)
        return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=-1), *parts)

    def same_as(self, other: "BayesProblem") -> bool:
        return self._identity() == other._identity()

    def _identity(self) -> tuple[object, ...]:
        """Nothing here depends on the last bits of a sum, which differ between libraries."""
        recipe = self.design.recipe
        formulas = [part.formula.text for part in self.recipes.values()]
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
        recentred = [(basis != 0).tolist() for basis in self.prior_bases]
        levels = recipe.outcomes, [grouping.groups.labels for grouping in recipe.groupings]
        model = formulas, self.blocks, codings, levels, self.family
        return self.design.fingerprint, model, priors, recentred, self.settings


def is_large(design: Design) -> bool:
    """Whether there are so many rows and groups that the posterior is likely to be near normal."""
    levels = [len(grouping.groups) for grouping in design.recipe.groupings]
    return design.nobs >= _MANY_ROWS and min(levels, default=0) >= _MANY_LEVELS


def check_formula(family: Family, formula: Formula) -> None:
    """Refuse the parts of a formula that the family has no use for."""
    require_response(formula)
    refuse_autoregression(formula)
    if formula.trials and family.outcome != "binary":
        raise RegressaxError(
            f"Successes out of trials need family='binomial', and this is {family.name!r}."
        )
    if formula.errors and (not family.is_normal or formula.parameters):
        raise RegressaxError(
            "Known standard errors stand in for a normal response's noise. Leave out `family`, "
            "and any formula for its parameters."
        )
    if family.outcome == "ordered" and (formula.plain_intercept or not formula.intercept):
        raise RegressaxError(
            "A rating's thresholds are its intercepts, and have to stay. Leave out the 0 or -1."
        )


def read_response(family: Family, block: Block) -> Response:
    """Some rows' responses, or an error if they do not suit the family."""
    frame, name = block.frame, require_response(block.recipe.formula).text
    return family.read(name, frame.y, frame.trials, frame.weights)


def _read_rows(model: Model, centres: Array, block: Block) -> Rows:
    frame, groups = block.frame, block.group_rows()
    x = [block.columns[len(block.columns) - model.main.size :]]  # a rating has no intercept
    x += [block.parameter_columns(name) for name in list(model.widths)[1:]]
    y, trials, weights, offset = (
        part + np.zeros(len(frame.y))
        for part in (*read_response(model.family, block), _offset(block))
    )
    codes, z = [group.codes for group in groups], [group.columns for group in groups]
    rows = Rows(np.vstack(x) - centres[:, None], y, weights, codes, z, trials, offset)
    return rows if frame.weights is None else rows.part(frame.precision > 0)


def _offset(block: Block) -> Array:
    return np.zeros(len(block.frame.y)) if block.frame.offset is None else block.frame.offset


def set_up(
    design: Design,
    family: Family,
    prior: Mapping[str, Any] | None,
    settings: Settings,
    hardware: Hardware,
) -> BayesProblem:
    _require_room(design, settings)
    family = family_for(design, family)
    hardware = hardware if hardware.dtype == np.float64 else host()
    is_plain = not (design.recipe.formula.offsets or design.is_weighted)

    def summarise(block: Block) -> dict[str | None, Triangle]:
        y, offset = read_response(family, block).y, _offset(block)
        target = y if (on_scale := family.as_predictor(y)) is None else on_scale
        found: dict[str | None, Triangle] = {
            MAIN: triangle_of(block.columns, target - offset, block.frame.weights, hardware)
        }
        for name in block.recipe.parameters:
            found[name] = triangle_of(block.parameter_columns(name), offset, None, hardware)
        if not is_plain:
            found[None] = triangle_of(block.columns, offset, None, hardware)
        return found

    triangles = design.reduce(
        "Reading the rows", summarise, lambda a, b: {name: a[name].merge(b[name]) for name in a}
    )
    offsets = triangles.pop(None, None)
    priors = assign(design, family, prior, float(offsets.means[-1]) if offsets else 0.0)
    assigned, blocks = by_parameter(priors), parameter_blocks(design, family)
    sd, cor = ([assigned[j] for j in positions_in(blocks, block)] for block in ("sd", "cor"))
    by_name = {str(name): triangle for name, triangle in triangles.items()}
    return BayesProblem(
        design, family, by_name, offsets, priors, prior_bases(design, sd, cor), settings
    )


def _require_room(design: Design, settings: Settings) -> None:
    width = len(design.columns) + len(design.recipe.outcomes[2:])
    width += sum(len(recipe.columns) for recipe in design.recipe.parameters.values())
    iterations = settings.chains * (settings.draws + settings.warmup)
    if width > MAX_COEFFICIENTS or (width + 1) * iterations > _MAX_VALUES:
        raise RegressaxError(
            f"brm takes up to {MAX_COEFFICIENTS:,} coefficients and {_MAX_VALUES:,} sampled "
            f"values, and this has {counted(width, 'coefficient')}. Use fewer terms or draws, "
            "or lm."
        )
    effects = sum(g.effect_count for g in design.recipe.penalised)
    if effects * settings.chains * settings.draws > _MAX_VALUES:
        most = _MAX_VALUES // (effects * settings.chains)
        fewer = f"Ask for draws={most} or fewer, use" if most >= 100 else "Use"
        raise RegressaxError(
            f"The draws of {effects:,} group effects would pass the limit of {_MAX_VALUES:,} "
            f"numbers. {fewer} fewer group terms, or fit by lmer or glmer."
        )
