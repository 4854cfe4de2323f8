"""A likelihood that needs every row, and the quadratic that stands in for it in the coordinates.

A row's log density `l` has a few arguments `a`: its linear predictors, or a rating's thresholds.
About a point where it has the score `s` and the weight `W = -l''`, its expansion is

    l = constant + (s + W a_0)'a - a'W a / 2,    with each `a` measured from the origin.

With `W = R R'` that is least squares on one row for each column of `R`.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.engines.penalised.products import Products, Sums
from regressax.families import Own
from regressax.model.model import Etas, Model, up_to_second
from regressax.model.predictor import THRESHOLDS
from regressax.model.rows import Rows

_LEAST_WEIGHT = 1e-12


class Expansion(NamedTuple):
    weight: Array
    """(k, k, n): `W`."""
    pull: Array
    """(k, n): `s + W a_0`."""


def scalar_names(model: Model) -> list[str]:
    """The family's parameters that have no formula."""
    return [predictor.name for predictor in model.constants]


class RowLikelihood(NamedTuple):
    """The rows of positive weight. Its methods take the model, which holds no data."""

    rows: Rows
    least_noise: Numeric | None = None
    """What a predicted scale falls to in place of zero, which arithmetic could not follow."""

    def own(self, model: Model, etas: Etas, scalars: Numeric, xp: Namespace) -> Own:
        own = {**model.own(etas), **dict(zip(scalar_names(model), scalars, strict=True))}
        if self.least_noise is not None:
            noise = str(model.family.noise_parameter)
            own[noise] = xp.hypot(own[noise], self.least_noise)
        return own

    def log_likelihood(self, model: Model, etas: Etas, scalars: Numeric, xp: Namespace) -> Numeric:
        """Less any term that no parameter moves."""
        family, rows = model.family, self.rows
        density = family.log_density if family.parameters else family.kernel
        own = self.own(model, etas, scalars, xp)
        return (rows.weights * density(rows.response, etas[0], own, xp)).sum()

    def expand(
        self, model: Model, etas: Etas, origin: Array, scalars: Array, blur: Numeric = None
    ) -> Expansion:
        """With a `blur`, the derivatives are the means of those at the main predictor +- it."""
        rows, arguments = self.rows, _arguments(model, self.rows)
        own = self.own(model, etas, scalars, np)
        on_links = [p.link.apply(own[p.name]) for p in model.predictors[1:]]
        wanted = up_to_second(list(arguments))
        found = [model.partials(rows, [eta, *on_links], wanted) for eta in blurred(etas[0], blur)]
        partials = {index: np.mean([one[index] for one in found], axis=0) for index in wanted}
        weight = -np.array([[partials[j, k] for k in arguments] for j in arguments])
        if model.predictors[-1].name != THRESHOLDS:  # a rating's is never indefinite
            weight = _made_positive(weight)

        moved = []
        at_origin = model.etas(rows, origin)
        for predictor, x in arguments.values():
            change = etas[predictor] - at_origin[predictor]
            moved.append(change @ x if model.predictors[predictor].name == THRESHOLDS else change)
        score = np.array([partials[j,] for j in arguments])
        return Expansion(weight, score + np.einsum("jkn,kn->jn", weight, moved))

    def products(self, model: Model, basis: Array, expansion: Expansion) -> Products:
        """Of the expansion as least squares, in coefficients `basis @ w`."""
        rows, arguments = self.rows, _arguments(model, self.rows).values()
        x = [basis[model.predictors[j].coefficients].T @ columns for j, columns in arguments]
        z = list(zip(*(model.group_columns(rows, j) for j, _ in arguments), strict=True))

        scales = np.sqrt(np.abs(expansion.weight.diagonal()))  # (n, k)
        scales = np.maximum(scales, np.sqrt(_LEAST_WEIGHT) * scales.max(axis=0) + 1e-50)
        unit_weight = expansion.weight.T / scales[:, :, None] / scales[:, None, :]
        values, vectors = np.linalg.eigh(unit_weight)
        sums = []
        for value, vector in zip(values.T, vectors.T, strict=True):
            length = np.sqrt(np.maximum(value, _LEAST_WEIGHT))
            root = scales.T * vector * length  # a column of `R` for each row
            y = (vector * expansion.pull / scales.T).sum(axis=0) / length
            border = np.vstack([_mixed(x, root), y])
            mixed = rows._replace(weights=1.0, z=[_mixed(columns, root) for columns in z])
            sums.append(Sums.of(model.factors, mixed, border))
        products = reduce(Sums.merge, sums).products(model.factors)
        products.corner[-1, -1] = 0  # a constant, which may be large enough to swamp the rest
        return products


def blurred(eta: Array, blur: Numeric) -> list[Array]:
    """The nodes of a two-point Gauss-Hermite rule, for a predictor with the error `blur`."""
    return [eta] if blur is None else [eta - blur, eta + blur]


def _arguments(model: Model, rows: Rows) -> dict[int, tuple[int, Array]]:
    """Those that coefficients move, each with the number of its predictor and its columns."""
    scalars = scalar_names(model)
    return {
        argument: (number, columns)
        for number, designs in enumerate(model.designs(rows))
        for argument, columns in designs.items()
        if model.predictors[number].name not in scalars
    }


def _made_positive(weight: Array) -> Array:
    """Each row's curvatures by their size, with the correlations that they have over all rows."""
    scales = np.sqrt(np.abs(weight.diagonal().T))
    outer = scales[:, None] * scales
    pooled = weight.sum(axis=-1) / np.maximum(outer.sum(axis=-1), np.finfo(float).tiny)
    np.fill_diagonal(pooled, 1)
    excess = max(0.05 - np.linalg.eigvalsh(pooled)[0], 0)
    return outer * ((pooled + excess * np.eye(len(pooled))) / (1 + excess))[:, :, None]


def _mixed(columns: Sequence[Array], root: Array) -> Array:
    return np.sum([own * share for own, share in zip(columns, root, strict=True)], axis=0)
