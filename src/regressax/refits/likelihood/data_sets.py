"""Many data sets as `Rows` whose arrays have one more axis, the first, and their fits.

An array whose first axis has the length 1 serves all the data sets. A row of weight zero is
padding, and repeats a real row so that its density is finite.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.engines.penalised.covariance import free_entries
from regressax.engines.penalised.products import distinct
from regressax.engines.reml.criterion import RemlEstimates
from regressax.frequentist.estimated import ASYMPTOTIC
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed, Satterthwaite
from regressax.inference.variances import matrix_root
from regressax.model.model import Model
from regressax.model.rows import Rows, block_sizes
from regressax.padding import padded_size


def spelt_out(rows: Rows) -> Rows:
    """With a value for each row in every field."""
    n = len(rows.y)
    weights, trials, offset = (
        np.full(n, one, float) for one in (rows.weights, rows.trials, rows.offset)
    )
    codes = [codes.astype(np.int32) for codes in rows.codes]
    return rows._replace(codes=codes, weights=weights, trials=trials, offset=offset)


def on_one_design(rows: Rows, responses: Array) -> Rows:
    """A data set for each row of `responses`, in which a missing value leaves its row out."""
    steps = np.arange(padded_size(len(rows.y)))
    places = np.where(steps < len(rows.y), steps, 0)
    data: Rows = jax.tree.map(lambda part: part[None, ..., places], rows)
    y, weights = responses.take(places, axis=1), data.weights * (places == steps)
    if (gaps := np.isnan(y)).any():
        y, weights = np.where(gaps, 0, y), np.where(gaps, 0, weights)
    return data._replace(y=y, weights=weights)


def from_runs(parts: Sequence[Rows], owners: Array, count: int) -> Rows:
    """`count` data sets from runs of rows. `owners` rises, and says which each row belongs to."""
    rows: Rows = jax.tree.map(lambda *pieces: np.concatenate(pieces, axis=-1), *parts)
    sizes = np.bincount(owners, minlength=count)
    steps = np.arange(padded_size(int(sizes.max())))
    is_real = steps < sizes[:, None]
    places = np.minimum((np.cumsum(sizes) - sizes)[:, None] + steps * is_real, len(owners) - 1)

    def renumbered(codes: Array) -> Array:
        levels = int(codes.max()) + 1
        keys, numbers = distinct(owners * levels + codes, count * levels)
        return (numbers - np.searchsorted(keys, np.arange(count) * levels)[owners]).astype(np.int32)

    def shared(sets: Array) -> Array:
        return sets[:1] if (sets == sets[:1]).all() else sets

    rows = rows._replace(codes=list(map(renumbered, rows.codes)))
    data = jax.tree.map(lambda part: np.moveaxis(part.take(places, axis=-1), -2, 0), rows)
    return jax.tree.map(shared, data._replace(weights=data.weights * is_real))._replace(y=data.y)


def one_set(data: Rows, item: int) -> Rows:
    """Without the first axis or the padding, and with levels numbered from 0 without a gap."""
    rows: Rows = jax.tree.map(lambda part: part[item if len(part) > 1 else 0], data)
    rows = rows.part(np.flatnonzero(rows.weights))
    return rows._replace(codes=[distinct(c, int(c.max(initial=0)) + 1)[1] for c in rows.codes])


class Refits(NamedTuple):
    """Fits along the first axis. One that failed has NaN throughout, and a reason."""

    coefficients: Array
    """Those of the `Model`. A parameter at its limit is infinite."""
    covariance: Array
    derivatives: Array
    parameter_covariance: Array
    """These three are the arguments of `Satterthwaite`. The last is zero where tests are z."""
    root: Array
    """Of the covariance of all the factors' effects. A column of zeros makes a fit singular."""
    log_lik: Numeric
    failure: Numeric = ""

    @classmethod
    def blank(cls, model: Model, count: int) -> "Refits":
        size, blocks = model.size, block_sizes(model.factors)
        in_own_formulas = sum(model.widths.values()) - model.main.size
        k = len(free_entries(blocks)[0]) + 1 if blocks else max(in_own_formulas, 1)
        shapes = [(size,), (size, size), (k, size, size), (k, k), (sum(blocks),) * 2, ()]
        numbers = [np.full((count, *shape), np.nan) for shape in shapes]
        return cls._make([*numbers, np.full(count, "", dtype=object)])

    @classmethod
    def of_linear(
        cls, found: RemlEstimates, root: Array, criterion: Numeric, tests: str | None
    ) -> "Refits":
        """Of one linear mixed model, or of several."""
        coefficients = np.concatenate([found.coefficients, np.log(found.sigma)[..., None]], axis=-1)
        of_variances = found.parameter_covariance * (tests != ASYMPTOTIC)
        errors = found.root @ found.root.mT, found.slopes, of_variances
        return cls(coefficients, *errors, root, -criterion / 2)

    def put(self, where: Array | int, fits: "Refits") -> None:
        """A fit with fewer coefficients than the model has zeros in its covariance for the rest."""
        self.coefficients[where], self.failure[where] = fits.coefficients, ""
        self.parameter_covariance[where] = fits.parameter_covariance
        self.root[where], self.log_lik[where] = fits.root, fits.log_lik
        size = fits.covariance.shape[-1]
        for mine, theirs in [
            (self.covariance, fits.covariance),
            (self.derivatives, fits.derivatives),
        ]:
            mine[where] = 0
            mine[where, ..., :size, :size] = theirs

    def put_failure(self, item: int, reason: str) -> None:
        for values in self[:-1]:
            values[item] = np.nan
        self.failure[item] = reason

    @property
    def succeeded(self) -> Array:
        return np.asarray(self.failure == "")

    @property
    def singular(self) -> Array:
        return np.asarray((self.root == 0).all(axis=1).any(axis=1))

    def errors(self, loadings: Array) -> tuple[Array, Array]:
        """The errors and df of (fits or 1, estimates, coefficients) combinations."""
        freedom = Satterthwaite(self.covariance, self.derivatives, self.parameter_covariance)
        return np.sqrt(((loadings @ self.covariance) * loadings).sum(axis=-1)), freedom.each(
            loadings
        )

    def covariance_of(self, item: int) -> Covariance:
        matrix = self.covariance[item]
        freedom = Satterthwaite(matrix, self.derivatives[item], self.parameter_covariance[item])
        return Covariance(
            matrix_root(matrix), freedom if freedom.parameter_covariance.any() else Fixed(np.inf)
        )
