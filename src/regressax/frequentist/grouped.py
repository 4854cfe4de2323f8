"""What linear and generalised mixed models share: their group effects, and their limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from regressax.arrays import Array
from regressax.designs.matrix import Block, Design, GroupRows
from regressax.designs.recipe import Recipe
from regressax.engines.leastsq.solve import Solution
from regressax.engines.penalised.groups import Groups
from regressax.engines.penalised.layout import MAX_DENSE_EFFECTS
from regressax.errors import RegressaxError
from regressax.inference.normal import Normal
from regressax.inference.summary import Style, Summary
from regressax.inference.uncertain import Uncertain
from regressax.inference.variances import variance_names, variance_values
from regressax.model.rows import GroupingFactor, Refusal, Rows
from regressax.parameters import Parameters
from regressax.words import joined

NOT_CONVERGED = (
    "The search for the best variances did not converge, so the estimates may be off. Simplify "
    "the group terms, or use brm, whose priors keep them in range."
)


@dataclass(frozen=True, eq=False)
class Modes:
    """The conditional modes of the group effects. It meets the `GroupEffects` protocol."""

    groups: Groups

    def values(self, grouping: int) -> Array:
        return self.groups.factors[grouping].modes[..., None]

    @cached_property
    def _variances(self) -> list[Array]:
        return self.groups.conditional_variances()

    def summarise(self, grouping: int, style: Style) -> Summary:
        """Errors are given the estimates of all the parameters, as lme4's are."""
        modes = self.values(grouping).ravel()
        errors = np.sqrt(np.maximum(np.einsum("lqq->lq", self._variances[grouping]), 0)).ravel()
        margin = errors * special.ndtri((1 + style.level) / 2)
        return Summary(modes, errors, modes - margin, modes + margin)

    def added_to(self, population: Uncertain, rows: Sequence[GroupRows]) -> Uncertain:
        """A group's effect makes up for part of any error in the coefficients."""
        assert isinstance(population, Normal)
        codes = [one.codes for one in rows]
        z = [one.columns for one in rows]
        loadings, given = self.groups.prediction_error(population.loadings.T, codes, z)
        value = population.value + self.groups.predict(codes, z)
        return replace(population, value=value, loadings=loadings.T).with_error(given[:, None])


def factors_of(recipe: Recipe) -> list[GroupingFactor]:
    return [GroupingFactor(len(grouping.groups), grouping.blocks) for grouping in recipe.groupings]


def engine_rows(block: Block, x: Array, y: Array) -> Rows:
    """A block's rows of positive weight."""
    groups, weights = block.group_rows(), block.frame.weights
    used = slice(None) if weights is None else weights > 0
    return Rows(
        x[:, used],
        y[used],
        1.0 if weights is None else weights[used],
        [rows.codes[used] for rows in groups],
        [rows.columns[:, used] for rows in groups],
    )


def with_variances(parameters: Parameters, recipe: Recipe, groups: Groups) -> Parameters:
    values = variance_values(recipe, [matrix[None] for matrix in groups.covariances])
    return parameters.joined(Parameters(variance_names(recipe), values))


def explained_variance(solution: Solution, coefficients: Array) -> float:
    """The variance over the rows of the population-level predictor, without any offset."""
    spread = solution.triangle.rows[1:, :-1] @ coefficients
    mean_square = spread @ spread / solution.triangle.r[0, 0] ** 2
    return float(mean_square * solution.nobs / (solution.nobs - 1))


def shares_of_variance(population: float, groups: Groups, residual: float) -> dict[str, float]:
    """Nakagawa and Schielzeth's R squared with Johnson's allowance for slopes, and the ICC."""
    between = float(groups.mean_variances.sum())
    total = population + between + residual
    return {
        "r_squared_marginal": population / total,
        "r_squared_conditional": (population + between) / total,
        "icc": between / (between + residual),
    }


def refused(refusal: Refusal, design: Design) -> RegressaxError:
    """Which term the data cannot identify, why, and what to do."""
    recipe = design.recipe
    group = recipe.groupings[refusal.factor].name
    term = _term_of(recipe, refusal.factor, refusal.block)
    others = joined(list(dict.fromkeys(_term_of(recipe, *other) for other in refusal.others)))
    start = f"The data cannot identify {term}:"
    size = recipe.groupings[refusal.factor].blocks[refusal.block]
    rows = "one row" if size == 1 else f"{size} rows, one for each of its effects"
    spare = "the term" if size == 1 else "a slope"
    with_a_prior = "Use brm, whose priors keep it in range, or remove the term."
    messages = {
        "one_level": f"{start} {group} has only one level, so nothing can vary across its levels. "
        "Remove the term, or check how rows were chosen.",
        "few_rows": f"{start} no level of {group} has more than {rows}, so the differences between "
        f"levels cannot be told from the residual. Remove {spare}, or use "
        "data that has not been averaged.",
        "collinear": f"{start} its columns are zero in every row. Remove it.",
        "fixed": f"{start} the population-level terms already give each level of {group} those "
        "effects, which leaves nothing to vary. Keep one of the two.",
        "repeated": f"{start} it fits the same differences as {others or 'another term'}. Keep one "
        "of them.",
        "residual": f"{start} it cannot be told from the residual"
        f"{f', given {others}' if others else ''}. Remove it.",
        "exact": "The model fits the response exactly, so there is no residual variance to "
        "estimate. Check whether the response is constant within groups, or was computed from the "
        "predictors.",
        "constant": f"No finite estimate exists for {term}: within each level of {group} the "
        f"response is always at one end of its range. {with_a_prior}",
        "separated": f"No finite estimate exists for {term}: together with the predictors, {group} "
        f"separates the data, predicting every row without error. {with_a_prior}",
        "too_large": f"Besides the largest, the crossed factors have {refusal.effects:,} effects "
        f"(from {others}), which have to be solved together. The limit is {MAX_DENSE_EFFECTS:,}. "
        "Give the smaller factors fewer slopes, or fit a part of their levels.",
    }
    return RegressaxError(messages[refusal.cause])


def _term_of(recipe: Recipe, factor: int, block: int) -> str:
    """The group term that a block of correlated effects comes from."""
    grouping = recipe.groupings[factor]
    terms = grouping.terms
    owners = [
        term.text
        for term, effects in zip(terms, grouping.effects, strict=True)
        for _ in range(1 if term.correlated else len(effects.columns))
    ]
    return owners[block]
