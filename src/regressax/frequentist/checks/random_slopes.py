"""Whether a mixed model lacks a random slope that the data plainly need.

In each level of a grouping factor, take a term's columns less what the level's own effects and the
term's margins fit, and make them orthonormal. If the term's effect is the same in every level, the
weighted residuals along those columns are noise. Their sum of squares over its expectation is a
score test of the slope's variance, and is about the factor by which the term's test is inflated:

    F = sum of (u'r)^2 / (dispersion * sum of (1 - leverage of u)).

It is Cochran's Q for the levels' own slopes, and needs no further fit. In a choice, each category
is tested against the rest, and the plainest counts, with Bonferroni's correction.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.columns import Term, brms_name
from regressax.designs.matrix import Design
from regressax.designs.recipe import Recipe
from regressax.engines.glm.passes import has_dispersion
from regressax.engines.penalised.basis import working_columns
from regressax.engines.penalised.groups import FactorFit, Groups
from regressax.engines.penalised.products import distinct, sum_products
from regressax.formula.terms import GroupTerm, sides
from regressax.frequentist.anova.centring import degrees
from regressax.frequentist.anova.hypotheses import StandardForm
from regressax.frequentist.engine_rows import linear_rows
from regressax.frequentist.estimated import Estimated
from regressax.inference.covariance import f_tail
from regressax.model.rows import Rows
from regressax.parameters import MAIN

from .residuals import fitted_etas, working_rows

LEVEL = 0.025
"""How often a fit that lacks no slope is told that it does, over all the slopes together."""
MOST_COLUMNS = 12
"""Of a term that is tested, and of the slopes that are added to one grouping factor."""
_HARMLESS = 1.15  # an inflation that takes a test's level from 5% to under 7%
_LEAST_GAIN = 1.92  # in log likelihood: half of chi-squared's 95th percentile
_CONSTANT = 1e-5


class SlopeTest(NamedTuple):
    grouping: int
    term: Term
    inflation: float
    p_value: float


class PossibleSlope(NamedTuple):
    """A term that varies within a factor's levels, beyond its margins and the factor's effects."""

    term: Term
    columns: list[Array]
    """Orthonormal in each level, or zero where it does not vary."""
    df: int
    """How many dimensions the levels' slopes have to differ in."""


class WithinLevels(NamedTuple):
    """Linear algebra in all the levels of a grouping factor at once."""

    codes: Array

    def sums(self, values: Array) -> Array:
        return np.bincount(self.codes, values)

    def orthonormalised(self, columns: Array, before: Sequence[Array] = ()) -> list[Array]:
        """Gram-Schmidt. A column that is not new in a level is zero there."""
        found = list(before)
        for column in columns:
            size = self.sums(column**2)
            for other in found:
                column = column - other * self.sums(other * column)[self.codes]
            left = self.sums(column**2)
            lengths = np.sqrt(np.where(left > _CONSTANT**2 * size, left, np.inf))
            found.append(column / lengths[self.codes])
        return found[len(before) :]


def _rank(orthonormal: Sequence[Array]) -> int:
    return round(sum(float(column @ column) for column in orthonormal))


def possible_slopes(
    design: Design, x: Array, codes: Array, z: Array, most_columns: int
) -> Iterator[PossibleSlope]:
    """The terms whose slopes the design allows, besides those in `z`.

    `x` has the design's columns, and `z` a constant and any effects that the factor has.
    """
    levels, terms = WithinLevels(codes), [term for term in design.recipe.terms if term.parts]
    powers = {term: degrees(term) for term in terms}
    present = levels.orthonormalised(z)
    added: dict[Term, tuple[list[Array], int]] = {}
    for term in (term for term in terms if len(term.columns) <= most_columns):
        margins = [j for other in terms if powers[other] < powers[term] for j in other.columns]
        before = [*present, *levels.orthonormalised(x[margins], present)]
        added[term] = levels.orthonormalised(x[term.columns], before), _rank(before)
    for term, (columns, taken) in added.items():
        # A product with what is constant in the levels, as x:arm is, fits part of the slopes.
        products = [t for t in added if powers[term] < powers[t] and not _rank(added[t][0])]
        df = _rank(columns) - sum(len(t.columns) for t in [term, *products])
        if df > 0 and taken + _rank(columns) < len(codes):  # or else no row would be a replicate
            yield PossibleSlope(term, columns, df)


def allowed_slopes(design: Design) -> list[tuple[int, Term]]:
    """For each grouping, the terms that it can have slopes for all at once, the lowest first."""
    x, found = _centred_columns(design), []
    for i, (codes, _) in enumerate(design.whole.group_rows()):
        levels, constant = WithinLevels(codes), np.ones((1, len(codes)))
        taken = levels.orthonormalised(constant)
        for slope in possible_slopes(design, x, codes, constant, len(x)):
            more = levels.orthonormalised(np.array(slope.columns), taken)
            if _rank(more) and _rank([*taken, *more]) < len(codes):
                taken += more
                found.append((i, slope.term))
    return found


def _centred_columns(design: Design) -> Array:
    """With no offset in them, or in the numbers that they are products of."""
    columns = np.linalg.solve(StandardForm.as_coded(design).change.T, design.whole.columns)
    return columns - columns.mean(axis=1, keepdims=True)


def as_written(design: Design) -> Design:
    """A choice's with the terms in its main formula, before each category was handed them."""
    shared = design.recipe.formula.shared
    return replace(design, recipe=replace(design.recipe, formula=shared)) if shared else design


def coefficients_of(term: Term, recipe: Recipe, model: Estimated) -> list[str]:
    """The names of those that a fit estimates, for a term of a recipe `as_written`."""
    if model.design.outcome != "choices":
        return [recipe.columns[j] for j in term.columns if not model.solution.aliased[j]]
    categories = model.family.parameter_names
    names = [brms_name(recipe.columns[j], name) for name in categories for j in term.columns]
    return [name for name in names if name in model.parameters.names]


def slope_tests(model: Estimated, groups: Groups) -> list[SlopeTest]:
    """Of each slope that the design allows and the model lacks."""
    design = as_written(model.design)
    each = [_tests(model, groups, design, *one) for one in _working_rows(model, groups, design)]
    plainest = {test[:2]: test for test in sorted(chain(*each), key=lambda test: -test.p_value)}
    tests = [plainest[test[:2]] for test in each[0]]
    return [test._replace(p_value=min(len(each) * test.p_value, 1)) for test in tests]


def _tests(
    model: Estimated, groups: Groups, design: Design, rows: Rows, count: float
) -> list[SlopeTest]:
    root = np.sqrt(np.broadcast_to(rows.weights, len(rows.y)))
    residuals = root * rows.y
    z = [root * working_columns(f.basis, z) for f, z in zip(groups.factors, rows.z, strict=True)]
    variances = list(map(_variances_given_the_rest, groups.factors))
    fitted = sum(np.sum(v * f.own) for v, f in zip(variances, groups.factors, strict=True))
    residual_df = count - model.solution.rank - fitted

    is_dispersed = has_dispersion(model.family, rows)

    tests = []
    for i, codes in enumerate(rows.codes):
        if MAIN not in design.recipe.groupings[i].targets:
            continue
        for term, columns, df in possible_slopes(
            design, root * rows.x, codes, np.vstack([root, z[i]]), MOST_COLUMNS
        ):
            expected = float(df)
            for j in set(range(len(z))) - {i}:
                expected *= 1 - _leverage(
                    np.array(columns), codes, z[j], rows.codes[j], variances[j]
                )
            squares = sum(np.sum(np.bincount(codes, u * residuals) ** 2) for u in columns)
            error_df = max(residual_df - expected, 1)
            dispersion = (residuals @ residuals - squares) / error_df
            if not model.family.is_linear and not (is_dispersed and dispersion > 1):
                dispersion, error_df = 1.0, np.inf
            inflation = squares / (expected * dispersion) if expected * dispersion > 0 else 0.0
            tests.append(SlopeTest(i, term, inflation, f_tail(inflation, df, error_df)))
    return tests


def _working_rows(model: Estimated, groups: Groups, design: Design) -> list[tuple[Rows, float]]:
    """With centred columns and the residuals given the group effects, and how many they count."""
    whole, x = model.design.whole, _centred_columns(design)
    rows = linear_rows(whole, x, whole.frame.target - model.coefficients @ whole.columns)
    if model.is_linear_model:
        return [(rows._replace(y=rows.y - groups.predict(rows.codes, rows.z)), len(rows.y))]
    given, found = model.reader(whole), []
    etas = fitted_etas(model, given)
    for j in model.model.arguments if design.outcome == "choices" else [0]:
        linear = working_rows(model.model, given, etas, j)
        # A choice's first category has no effects of its own, and moves against the others'.
        z = model.model.group_columns(given, j or int(design.outcome == "choices"))
        working = rows._replace(y=linear.y, weights=linear.weights, z=z, trials=given.trials)
        found.append((working, given.total_weight))
    return found


def _variances_given_the_rest(factor: FactorFit) -> Array:
    """(levels, q, q): T (T'Z'WZT + I)^-1 T', the covariance of a level's effects given all else."""
    root = factor.working_root
    return root @ np.linalg.inv(root.T @ factor.own @ root + np.eye(len(root))) @ root.T


def _leverage(columns: Array, codes: Array, z: Array, others: Array, variances: Array) -> float:
    """The mean share of each level's columns that another factor's effects take up."""
    levels = len(variances)
    keys, places = distinct(codes.astype(np.int64) * levels + others, (codes.max() + 1) * levels)
    overlaps = sum_products(places, len(keys), columns, z)
    return float(np.sum(overlaps @ variances[keys % levels] * overlaps) / np.sum(columns**2))


def plainly_needed(tests: Sequence[SlopeTest]) -> list[SlopeTest]:
    """By Holm's method, the plainest first, as far as a grouping factor has room for them."""
    needed: list[SlopeTest] = []
    for rank, test in enumerate(sorted(tests, key=lambda test: (test.p_value, -test.inflation))):
        if not test.p_value < LEVEL / (len(tests) - rank):
            break
        taken = sum(len(one.term.columns) for one in needed if one.grouping == test.grouping)
        if test.inflation > _HARMLESS and taken + len(test.term.columns) <= MOST_COLUMNS:
            needed.append(test)
    return needed


def confirmed(needed: Sequence[SlopeTest], model: Estimated, wider: Estimated) -> list[SlopeTest]:
    """Those whose terms have a larger error in the model with the slopes, if that fits better."""
    if wider.log_lik < model.log_lik + _LEAST_GAIN:
        return []
    before, after = (one.uncertain.as_printed().std_error for one in (model, wider))
    names = model.parameters.names
    grown = {names[j] for j in np.flatnonzero(after**2 > _HARMLESS * before**2)}
    recipe = as_written(model.design).recipe
    return [test for test in needed if grown & set(coefficients_of(test.term, recipe, model))]


def with_slopes(recipe: Recipe, slopes: Sequence[tuple[int, Term]]) -> tuple[GroupTerm, ...]:
    """The group terms of the main formula, with some slopes added to the first of each grouping."""
    groups = [term for term in recipe.formula.groups if term.parameter == MAIN]
    for i, term in slopes:
        at = [group.group for group in groups].index(recipe.groupings[i].name)
        effects, nodes = groups[at].effects, tuple(part.variable.node for part in term.parts)
        groups[at] = groups[at]._replace(effects=replace(effects, terms=(*effects.terms, nodes)))
    return tuple(groups)


def wider_formula(recipe: Recipe, tests: Sequence[SlopeTest], needed: Sequence[SlopeTest]) -> str:
    """With the needed slopes, and those of their margins that the design allows."""
    slopes = [
        (i, term)
        for i, term, *_ in tests
        if any(one.grouping == i and degrees(term) <= degrees(one.term) for one in needed)
    ]
    left = sides(recipe.formula.text)[0]
    right = replace(recipe.formula, groups=with_slopes(recipe, slopes)).right_side
    return f"{left.text if left else ''} ~ {right}"
