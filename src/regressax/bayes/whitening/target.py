"""Any model with groups or a family, in coordinates where it is close to a standard normal.

Given the variance parameters, the log likelihood is close to a quadratic in the coefficients and
the group effects, and for a normal response it is one. Each block of coordinates is mapped to its
normal under that quadratic, given the blocks before it and with those after it integrated out:

1. the variance parameters,
2. the effects of each factor that is crossed with the largest, from the smallest up,
3. the coefficients, `centre + axes w`, where the axes keep their precision nearly diagonal,
4. the effects of each factor that the largest is nested in, from the outermost in,
5. the effects of the largest factor, whose levels are independent given all the rest.

That is back substitution in the penalised system, with `z` added on the way: `levels.py` has a
factor's equations. The map is triangular, so its Jacobian is the product of its scales, and

    log density of z = log likelihood + log priors + log Jacobian.

An error in the quadratic changes the map and its Jacobian together, so it costs only speed. For a
normal response step 5 is exact, and NUTS need not take it: the factor is integrated out of the
density, and drawn afterwards (Lai, Domke and Sheldon, 2024). A step then costs nothing in the rows.

A factor's effects are held as columns by levels. In the vector of the effects so far, each level's
are side by side, and the latest factor comes first.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.bayes.gaussian.expectation_propagation import normal_log_likelihood
from regressax.bayes.priors.densities import PriorTable
from regressax.bayes.sampler.bounds import Bounds
from regressax.model.model import Model

from .levels import DenseMatrix, LevelNormals, Rotation, SparseMatrix, times
from .row_layout import ArrangedRows
from .variance_parameters import VarianceMap, Variances

_ROUNDING = 1e-14


@jax.tree_util.register_static
@dataclass(frozen=True)
class ModelShape:
    model: Model
    order: tuple[int, ...]
    """The numbers of the grouping factors, in the order that they are placed."""


class FactorTerms(NamedTuple):
    """The quadratic's terms in a factor with `q` effects for each of `k` levels."""

    precision: Numeric
    """(q, q, k)."""
    pull: Numeric
    """(q, k)."""
    link: DenseMatrix | SparseMatrix | None
    """What each earlier effect takes from the pull."""
    coefficient_link: Numeric = None
    """(q, p, k): the same of each `w`, in steps 4 and 5."""
    rotation: Rotation | None = None
    """In step 2, integrating the later blocks out ties the levels together, above all in their
    mean, which the intercept can absorb. The prior is the same in any orthogonal basis of the
    levels, so they are rotated to one in which each such direction is a level of its own."""

    def pull_given(self, earlier: jax.Array, w: jax.Array | None) -> jax.Array:
        pull = self.pull
        if self.link is not None:
            pull = pull - self.link.times(earlier, pull.size).reshape(pull.shape[::-1]).T
        return pull if w is None else pull - (self.coefficient_link * w[:, None]).sum(axis=1)


class CoefficientTerms(NamedTuple):
    """Step 3, for `p` coordinates after `m` effects. Thresholds count as coefficients."""

    start: Numeric
    """(p,)."""
    shift: Numeric
    """(p, m): at typical variances the mean of `w` is `start + shift @ effects`."""
    pull: Numeric
    precision: Numeric
    link: Numeric
    """The quadratic's terms in `w`: (p,), (p, p), and (p, m) with the effects."""
    prior_pull: Numeric
    prior_precision: Numeric
    centre: Numeric
    axes: Numeric
    """Their rows give the model's coefficients, and then the gaps between any thresholds."""
    drift: Numeric | None
    """How `centre` follows the coordinates of step 1, as an intercept follows a shift in time."""
    bounds: Bounds | None
    priors: PriorTable
    log_volume: Numeric


class SumOfSquares(NamedTuple):
    """A normal response's, in `w` and the effects of all factors but the largest."""

    nobs: Numeric
    corner: Numeric
    border: Numeric
    gram: DenseMatrix | SparseMatrix | None
    """As in `Quadratic`."""

    def at(self, w: jax.Array, effects: jax.Array) -> jax.Array:
        contrast = jnp.append(-w, 1)
        total = (contrast * (self.corner @ contrast)).sum()
        if self.gram is None:
            return total
        fitted = self.gram.times(effects, len(effects))
        return total + (effects * (fitted - 2 * self.border @ contrast)).sum()


class ModelPoint(NamedTuple):
    variances: Variances
    w: jax.Array
    coefficients: jax.Array
    effects: list[jax.Array]
    """By factor."""
    others: jax.Array
    """The vector of all effects but the largest factor's."""
    log_density: Numeric
    """The log of the priors times the Jacobian."""
    explained: Numeric
    """What integrating the largest factor out takes from the weighted sum of squares."""


class ModelDraw(NamedTuple):
    """What is kept of a point."""

    scalars: Numeric
    roots: list[Numeric]
    coefficients: Numeric
    effects: list[Numeric]


class WhitenedTarget(NamedTuple):
    shape: ModelShape
    variances: VarianceMap
    crossed: list[FactorTerms]
    coefficients: CoefficientTerms
    outer: list[FactorTerms]
    largest: FactorTerms | None
    likelihood: SumOfSquares | ArrangedRows
    linked_response: Numeric | None
    """The response on the predictor's scale, if step 5 is to weight the rows afresh."""
    moving: Array
    """Which entries of `z` are not padding."""
    log_constant: Numeric
    """Of the standard normal density of all the effects that are sampled."""

    @property
    def integrates_largest(self) -> bool:
        return isinstance(self.likelihood, SumOfSquares)

    @property
    def noise_size(self) -> int:
        return self.largest.pull.size if self.largest is not None and self.integrates_largest else 0

    def place(self, z: jax.Array, noise: Numeric) -> ModelPoint:
        """Steps 1 to 5. If the largest factor is integrated out, `noise` holds its coordinates.

        Those are standard normals from the sampler, and unrelated to the response's noise.
        """
        blocks: list[FactorTerms | CoefficientTerms] = [
            *self.crossed,
            self.coefficients,
            *self.outer,
        ]
        sizes = [self.variances.root.shape[1], *(block.pull.size for block in blocks)]
        parts, order = iter(jnp.split(z, np.cumsum(sizes))), iter(self.shape.order)
        variances = self.variances.place(first := next(parts), jnp)
        weight, roots = variances.weight, variances.roots
        effects: dict[int, jax.Array] = {}
        explained: Numeric = 0.0
        earlier, log_density = jnp.zeros(0), self.log_constant + variances.log_density

        def place_factor(terms: FactorTerms, w: jax.Array | None) -> None:
            nonlocal earlier, log_density
            number, pull = next(order), terms.pull_given(earlier, w)
            normals = LevelNormals.of(terms.precision, pull[:, None], roots[number], weight)
            u = normals.spherical(normals.pulls[:, 0] + next(parts).reshape(pull.shape))
            own = times(roots[number], u)
            effects[number] = own if terms.rotation is None else terms.rotation.apply(own)
            earlier = jnp.concatenate([effects[number].T.ravel(), earlier])
            log_density += normals.log_jacobian - (u**2).sum() / 2

        for terms in self.crossed:
            place_factor(terms, None)
        w, coefficients, log_part, normals = self._place_coefficients(
            variances, first, earlier, next(parts)
        )
        log_density += log_part
        for terms in self.outer:
            place_factor(terms, w)

        if self.largest is not None:
            number, last = next(order), noise if self.integrates_largest else next(parts)
            if self.linked_response is not None:
                normals = self._reweighted(variances, coefficients, effects)
            elif normals is None:
                pull = self.largest.pull_given(earlier, w)[:, None]
                normals = LevelNormals.of(self.largest.precision, pull, roots[number], weight)
            mean = normals.pulls[:, 0]  # of `L'u`
            u = normals.spherical(mean + last.reshape(mean.shape))
            effects[number] = times(roots[number], u)
            log_density += normals.log_jacobian
            if self.integrates_largest:
                explained = (mean**2).sum()
            else:
                log_density -= (u**2).sum() / 2
        by_factor = [effects[number] for number in sorted(effects)]
        return ModelPoint(variances, w, coefficients, by_factor, earlier, log_density, explained)

    def _place_coefficients(
        self, variances: Variances, first: jax.Array, earlier: jax.Array, z: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array, LevelNormals | None]:
        """`w`, the coefficients and their part of the log density.

        One Newton step takes their mean from typical variances to these. Without a step 4 the
        largest factor is integrated out at these too, and its normals given `w` come last.
        """
        terms, largest, weight = self.coefficients, self.largest, variances.weight
        start = terms.start + terms.shift @ earlier
        precision = weight * jnp.diag(terms.precision) + jnp.diag(terms.prior_precision)
        pull = weight * (terms.pull - terms.precision @ start - terms.link @ earlier)
        pull += terms.prior_pull - terms.prior_precision @ start
        normals = None
        if largest is not None and not self.outer:
            pulls = [largest.pull_given(earlier, start)[:, None], largest.coefficient_link]
            root = variances.roots[self.shape.order[-1]]
            normals = LevelNormals.of(largest.precision, jnp.concatenate(pulls, 1), root, weight)
            own, shared = normals.pulls[:, :1], normals.pulls[:, 1:]
            precision -= (shared**2).sum(axis=(0, 2))
            pull -= (shared * own).sum(axis=(0, 2))

        w = start + pull / precision + z / jnp.sqrt(precision)
        log_density = terms.log_volume - jnp.log(precision).sum() / 2
        centre = terms.centre if terms.drift is None else terms.centre + terms.drift @ first
        coefficients = centre + terms.axes @ w
        if terms.bounds is not None:
            w, coefficients, log_slopes = terms.bounds.enforce(w, centre, terms.axes, jnp)
            log_density += log_slopes
        coefficients = coefficients[: self.shape.model.size]
        if normals is not None:
            given_w = own - (shared * (w - start)[:, None]).sum(axis=1, keepdims=True)
            normals = normals._replace(pulls=given_w)
        return w, coefficients, log_density + terms.priors.log_density(coefficients, jnp), normals

    def _reweighted(
        self, variances: Variances, coefficients: jax.Array, effects: dict[int, jax.Array]
    ) -> LevelNormals:
        """Step 5 under each row's own scale. With few rows, a level follows its precise ones."""
        arranged, model, number = self.likelihood, self.shape.model, self.shape.order[-1]
        assert isinstance(arranged, ArrangedRows) and self.largest is not None
        rows, nothing = arranged.likelihood.rows, jnp.zeros(self.largest.pull.shape)
        etas = arranged.etas(
            model, coefficients, [effects.get(i, nothing) for i in range(len(rows.z))]
        )
        own = arranged.likelihood.own(model, etas, variances.scalars, jnp)
        z, weights = rows.z[number].T, rows.weights / own[str(model.family.noise_parameter)] ** 2
        products = (weights * z)[:, None] * jnp.vstack([z, self.linked_response - etas[0]])
        sums = jax.ops.segment_sum(products.T, rows.codes[number], nothing.shape[1]).T
        return LevelNormals.of(sums[:, :-1], sums[:, -1:], variances.roots[number], 1.0)

    def evaluate(self, z: jax.Array, noise: Numeric) -> tuple[jax.Array, ModelDraw]:
        """The density lacks `normalisation.omitted_constant`, which is the same for every mode."""
        variances, w, coefficients, effects, others, log_density, explained = self.place(z, noise)
        likelihood, model, scalars = self.likelihood, self.shape.model, variances.scalars
        if isinstance(likelihood, ArrangedRows):
            etas = likelihood.etas(model, coefficients, effects)
            log_density += likelihood.likelihood.log_likelihood(model, etas, scalars, jnp)
        else:
            whole = likelihood.at(w, others)
            rss = whole - explained / variances.weight
            log_density += normal_log_likelihood(rss, likelihood.nobs, jnp.log(scalars[0]), jnp)
            # A wild step can reach an absurd point where that is only rounding, and stay there.
            log_density = jnp.where(rss > _ROUNDING * jnp.abs(whole), log_density, -jnp.inf)
        return log_density, ModelDraw(scalars, variances.roots, coefficients, effects)

    def landmarks(self, z: jax.Array) -> jax.Array:
        """The parameters by which `sampler/stratified.py` tells the modes apart."""
        point = self.place(z, np.zeros(self.noise_size))
        return jnp.append(point.coefficients, self.variances.landmarks(point.variances.values, jnp))
