"""What linear and generalised mixed models share: their group effects, and their limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from regressax.arrays import Array
from regressax.designs.matrix import Design, GroupRows
from regressax.designs.recipe import Recipe
from regressax.engines.laplace.quadrature import MAX_NODES
from regressax.engines.penalised.groups import Groups
from regressax.engines.penalised.layout import MAX_DENSE_EFFECTS
from regressax.errors import RegressaxError
from regressax.inference.normal import Normal
from regressax.inference.summary import Style, Summary
from regressax.inference.uncertain import Uncertain
from regressax.model.rows import Refusal
from regressax.words import joined

NOT_CONVERGED = (
    "The search for the best variances did not converge, so the estimates may be off. Simplify "
    "the group terms, or use brm, whose priors keep them in range."
)
_EXACT = (
    "The model fits the response exactly, so there is no residual variance to estimate. Check "
    "whether the response is constant within groups, or was computed from the predictors."
)


@dataclass(frozen=True, eq=False)
class ConditionalModes:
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


def refused(refusal: Refusal, design: Design) -> RegressaxError:
    """Which term the data cannot identify, why, and what to do."""
    recipe = design.recipe
    if refusal.cause == "exact":
        return RegressaxError(_EXACT)
    group = recipe.penalised[refusal.factor].name
    term = _term_of(recipe, refusal.factor, refusal.block)
    others = joined(list(dict.fromkeys(_term_of(recipe, *other) for other in refusal.others)))
    start = f"The data cannot identify {term}:"
    size = recipe.penalised[refusal.factor].blocks[refusal.block]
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
        "constant": f"No finite estimate exists for {term}: within each level of {group} the "
        f"response is always at one end of its range. {with_a_prior}",
        "separated": f"No finite estimate exists for {term}: together with the predictors, {group} "
        f"separates the data, predicting every row without error. {with_a_prior}",
        "too_many_nodes": f"{group} has {refusal.effects} effects for each level, and quadrature "
        f"takes at most {MAX_NODES:,} combinations of their points. Lower `quadrature`, or leave "
        "it out.",
        "inexact": f"Laplace's approximation is poor for {term}, as each level's rows say little "
        f"about its effects, and quadrature cannot mend that here. Use brm, which needs neither. "
        "For R's approximate estimates, pass quadrature=1.",
        "too_large": f"Besides the largest, the crossed factors have {refusal.effects:,} effects "
        f"(from {others}), which have to be solved together. The limit is {MAX_DENSE_EFFECTS:,}. "
        "Give the smaller factors fewer slopes, or fit a part of their levels.",
    }
    return RegressaxError(messages[refusal.cause])


def _term_of(recipe: Recipe, factor: int, block: int) -> str:
    """The group term that a block of correlated effects comes from."""
    grouping = recipe.penalised[factor]
    terms = grouping.terms
    owners = [
        term.text
        for term, effects in zip(terms, grouping.effects, strict=True)
        for _ in range(1 if term.correlated else len(effects.columns))
    ]
    return owners[block]
