"""A family with a predictor for each parameter, and the likelihood that they give some rows.

With l a row's log density, w its weight and eta_j = X_j beta_j + Z_j b its predictors,

    log likelihood = sum of w l(eta_0, eta_1, ...),
    score of beta_j = X_j' (w dl/d eta_j),
    information of beta_j and beta_k = -X_j' diag(w d^2 l / d eta_j d eta_k) X_k.

The coefficients are one vector: those of the main formula, then a rating's thresholds, or each of
the family's parameters in turn. All of this runs on NumPy or JAX.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count, product
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Numeric, namespace
from regressax.families import IDENTITY, Family, Index, Own, Partials
from regressax.parameters import MAIN

from .predictor import THRESHOLDS, Predictor
from .rows import GroupingFactor, Rows

Etas = Sequence[Numeric]
"""The value of each predictor."""


class Model(NamedTuple):
    """It holds no data, and is static under `jax.jit`."""

    family: Family
    predictors: tuple[Predictor, ...]
    factors: tuple[GroupingFactor, ...] = ()
    targets: tuple[tuple[str, ...], ...] = ()
    """For each column of each factor, the name of the predictor that its effects enter."""

    @classmethod
    def of(
        cls,
        family: Family,
        widths: Mapping[str, int],
        factors: Sequence[GroupingFactor] = (),
        targets: Sequence[Sequence[str]] | None = None,
        categories: int = 0,
    ) -> "Model":
        """`widths` counts the columns of each formula. By default, effects enter the main one."""
        links = {MAIN: family.link, **{one.name: one.link for one in family.parameters}}
        predictors, start, column = [], 0, 0
        for name, link in links.items():
            size = widths.get(name, 1)
            predictors.append(
                Predictor(name, link, start, size, column if name in widths else None)
            )
            start += size
            column += widths.get(name, 0)
        if family.outcome == "ordered":
            predictors.append(Predictor(THRESHOLDS, IDENTITY, start, categories - 1, None))
        if targets is None:
            targets = [[MAIN] * factor.width for factor in factors]
        return cls(family, tuple(predictors), tuple(factors), tuple(map(tuple, targets)))

    @property
    def main(self) -> Predictor:
        return self.predictors[0]

    @property
    def size(self) -> int:
        """How many coefficients it has."""
        return self.predictors[-1].coefficients.stop

    @property
    def widths(self) -> dict[str, int]:
        return {one.name: one.size for one in self.predictors if one.has_formula}

    @property
    def constants(self) -> list[Predictor]:
        """The family's parameters that are one number."""
        return [p for p in self.predictors if not p.has_formula and p.name != THRESHOLDS]

    @property
    def tested(self) -> Array:
        """The places of the coefficients but for the `constants`, which count as variances."""
        return np.delete(np.arange(self.size), [constant.start for constant in self.constants])

    @property
    def has_leverages(self) -> bool:
        """Whether it is weighted least squares in one formula, as IRLS sees it."""
        return len(self.widths) == 1 and self.family.is_exponential

    @property
    def arguments(self) -> range:
        """The indices in which a row's density has derivatives."""
        return range(len(self.predictors) + (self.predictors[-1].name == THRESHOLDS))

    @property
    def grouped(self) -> tuple[int, ...]:
        """The predictors that have group effects."""
        names = {name for targets in self.targets for name in targets}
        return tuple(j for j, predictor in enumerate(self.predictors) if predictor.name in names)

    @property
    def limit(self) -> "Model | None":
        """The model where the family's last parameter is infinite, if that is one number."""
        if self.family.limit is None or self.predictors[-1].has_formula:
            return None
        family = self.family.limit(self.family.link)
        return self._replace(family=family, predictors=self.predictors[:-1])

    def columns_of(self, factor: int, predictor: int) -> Array:
        """Which of a factor's columns have effects that enter a predictor."""
        return np.flatnonzero(np.array(self.targets[factor]) == self.predictors[predictor].name)

    def group_columns(self, rows: Rows, predictor: int) -> list[Numeric]:
        """Z_j: each factor's columns, with zeros for those that enter other predictors."""
        name = self.predictors[predictor].name
        return [
            z if set(targets) == {name} else z * (np.array(targets) == name)[:, None]
            for z, targets in zip(rows.z, self.targets, strict=True)
        ]

    def etas(self, rows: Rows, coefficients: Numeric, effects: Sequence[Numeric] = ()) -> Etas:
        """`effects` has each factor's, as (columns, ..., levels). Without them, a typical group."""
        etas = [predictor.eta(rows, coefficients) for predictor in self.predictors]
        etas[0] = etas[0] + rows.offset
        names = [predictor.name for predictor in self.predictors]
        for factor, values in enumerate(effects):
            for name, value, z in zip(self.targets[factor], values, rows.z[factor], strict=True):
                j = names.index(name)
                etas[j] = etas[j] + value.take(rows.codes[factor], axis=-1) * z
        return etas

    def own(self, etas: Etas) -> Own:
        pairs = zip(self.predictors[1:], etas[1:], strict=True)
        return {predictor.name: predictor.link.inverse(eta) for predictor, eta in pairs}

    def log_likelihood(self, rows: Rows, etas: Etas) -> Numeric:
        """Of each row, with its weight and all its constants."""
        eta, xp = etas[0], namespace(etas[0])
        return rows.weighted(self.family.log_density(rows.response, eta, self.own(etas), xp))

    def kernel(self, rows: Rows, etas: Etas) -> Numeric:
        """The same, less what the main predictor does not move."""
        eta, xp = etas[0], namespace(etas[0])
        return rows.weighted(self.family.kernel(rows.response, eta, self.own(etas), xp))

    def constant(self, rows: Rows, etas: Etas) -> Numeric:
        """What `kernel` leaves out, summed."""
        xp = namespace(etas[0])
        return xp.sum(rows.weighted(self.family.constant(rows.response, self.own(etas), xp)))

    def partials(self, rows: Rows, etas: Etas, wanted: Iterable[Index]) -> Partials:
        """Derivatives of each row's weighted log density. An index may be in any order."""
        in_order = {index: tuple(sorted(index)) for index in wanted}
        distinct = sorted(set(in_order.values()))
        eta, xp = etas[0], namespace(etas[0])
        found = self.family.derivatives(rows.response, eta, self.own(etas), distinct, xp)
        weighted = {index: rows.weighted(found[index]) for index in distinct}
        return {index: weighted[ordered] for index, ordered in in_order.items()}

    def designs(self, rows: Rows) -> list[dict[int, Numeric]]:
        """For each predictor, X_j by the index j of the argument that it moves."""
        indices = count()
        return [{next(indices): x for x in one.designs(rows)} for one in self.predictors]

    def by_row(self, rows: Rows, slopes: Sequence[Numeric]) -> Numeric:
        """(coefficients, n): the chain rule, from each row's slope in each argument."""
        parts = [sum(x * slopes[j] for j, x in own.items()) for own in self.designs(rows)]
        return namespace(parts[0]).concatenate(parts)

    def score(self, rows: Rows, slopes: Sequence[Numeric]) -> Numeric:
        """The sum of `by_row` over the rows."""
        xp = namespace(slopes[0])
        parts = [sum(xp.dot(x, slopes[j]) for j, x in own.items()) for own in self.designs(rows)]
        return xp.concatenate(parts)

    def information(self, rows: Rows, partials: Partials) -> Numeric:
        """From the second derivatives in all the arguments."""

        def block(first: dict[int, Numeric], second: dict[int, Numeric]) -> Numeric:
            pairs = product(first, second)
            return sum(weighted_products(first[j], -partials[j, k], second[k]) for j, k in pairs)

        designs = self.designs(rows)
        blocks = [[block(first, second) for second in designs] for first in designs]
        return namespace(partials[0, 0]).block(blocks)


def up_to_second(arguments: Sequence[int]) -> list[Index]:
    """The first and second derivatives in some arguments."""
    return [*product(arguments), *product(arguments, arguments)]


def weighted_products(left: Numeric, weight: Numeric, right: Numeric) -> Numeric:
    """X'WY. For X'WX with no negative weight, BLAS has a routine that takes half the time."""
    if left is right and namespace(weight) is np and weight.min(initial=0) >= 0:
        scaled = left * np.sqrt(weight)
        return np.dot(scaled, scaled.T)  # `@` holds up other threads when its result is small
    return (left * weight) @ right.T
