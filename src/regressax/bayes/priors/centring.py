"""Centre the columns of group terms, where a predictor lies far from zero.

In `(year | s)` a subject's intercept is its value in year 0. With a slope that varies by 0.35 and
years near 2000, the intercepts vary by 700 and are all but perfectly correlated with the slopes. No
default prior suits that, and no sampler follows it. Columns `z` and effects `b` are therefore
replaced by

    z_centred = E'z,    b = E b_centred,    so that z'b is unchanged,

where `E` takes from each far column its least-squares fit on the columns that it is nearly a
multiple of. That is its mean times the intercept, or for `year:arm`, times `arm`. `det E = 1`.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from regressax.arrays import Array
from regressax.designs.grouping import Grouping
from regressax.designs.matrix import Design
from regressax.inference.variances import block_ranges, correlated_pairs
from regressax.words import joined

from .assign import Assigned

FAR = 10
"""Standard deviations from zero, beyond which the default priors apply at a predictor's mean."""


def centring(design: Design, number: int, sds: float, blocks: Sequence[range]) -> Array:
    """`E` for one grouping, for predictors over `sds` from zero. It mixes no two of `blocks`."""
    grouping = design.recipe.penalised[number]
    columns = design.profile.group_factors[number]  # a few rows with their cross-products
    is_far = [bool(names) for names in _far_variables(design, grouping, sds)]
    basis = np.eye(len(is_far))
    for block in blocks:
        done = [j for j in block if not is_far[j]]
        for j in (j for j in block if is_far[j]):
            others = basis[:, [k for k in done if grouping.targets[k] == grouping.targets[j]]]
            parts, residual = _regress(columns[:, j], columns @ others)
            if residual > 1e-13 * np.linalg.norm(columns[:, j]):
                sizes = np.abs(parts) * np.linalg.norm(columns @ others, axis=0)
                large = others[:, sizes > sds * residual]
                basis[:, j] -= large @ _regress(columns[:, j], columns @ large)[0]
            done.append(j)
    return basis


def _regress(y: Array, x: Array) -> tuple[Array, float]:
    """The coefficients and the residual's length, for columns in any units."""
    lengths = np.maximum(np.linalg.norm(x, axis=0), np.finfo(float).tiny)
    coefficients = np.linalg.lstsq(x / lengths, y)[0] / lengths
    return coefficients, float(np.linalg.norm(y - x @ coefficients))


def _far_variables(design: Design, grouping: Grouping, sds: float) -> Iterator[list[str]]:
    """For each column, the numbers in it whose mean is over `sds` from zero."""
    moments = design.profile.moments
    for recipe in grouping.effects:
        if recipe.smooth_terms:  # whose bases are centred as they are made
            yield from [[]] * len(recipe.columns)
            continue
        for term in recipe.terms:
            inputs = recipe.inputs_of(*(part.variable.node for part in term.parts))
            numbers = [name for name in sorted({*term.variables, *inputs}) if name in moments]
            far = [name for name in numbers if abs(moments[name].mean) > sds * moments[name].sd]
            yield from [far] * len(term.columns)


def changed_effects(basis: Array) -> Array:
    """Which effects mean something else in a basis. Centring `x` changes only the intercept's."""
    return (basis != np.eye(len(basis))).any(axis=1)


def prior_bases(design: Design, sd: Sequence[Assigned], cor: Sequence[Assigned]) -> list[Array]:
    """For each grouping, `E` of the effects that its priors are on, given each parameter's prior.

    A user's prior is on the formula's own effects, so a block is left alone if centring would
    change what such a prior means.
    """
    sds, correlations, bases = iter(sd), iter(cor), []
    for number, grouping in enumerate(design.recipe.penalised):
        blocks = block_ranges(grouping)
        changed = changed_effects(centring(design, number, FAR, blocks))
        is_given = np.array([not next(sds).default for _ in grouping.sd_names])
        is_users = changed & is_given[grouping.sd_of_column]
        for i, _ in correlated_pairs(grouping):
            is_users[i] |= not next(correlations).default
        bases.append(centring(design, number, FAR, [b for b in blocks if not is_users[b].any()]))
    return bases


def centring_notes(design: Design, bases: Sequence[Array]) -> Iterator[str]:
    """What a summary should say about group terms whose predictors are far from zero."""
    for number, (grouping, basis) in enumerate(zip(design.recipe.penalised, bases, strict=True)):
        possible = centring(design, number, FAR, block_ranges(grouping))
        columns = zip(
            changed_effects(possible.T), _far_variables(design, grouping, FAR), strict=True
        )
        names = joined(sorted({name for is_centred, far in columns if is_centred for name in far}))
        subject = f"priors on the sds and correlations by {grouping.name}"
        if changed_effects(basis).any():
            yield (
                f"The default {subject} apply at the mean of {names}, which is far from zero. The "
                "results are still at zero. To put the priors there, as brms does, set "
                f"'sd_{grouping.name}' in `prior`."
            )
        elif names:
            yield (
                f"The {subject} apply where {names} is zero, far outside the data. To put them "
                "within it, use center() in the formula."
            )
