"""Any model with groups or a family, in coordinates where it is close to a standard normal.

Given the spreads of `hyper`, the log likelihood is close to a quadratic in the coefficients and
the group effects, and for a Gaussian response it is one. Each block of coordinates is mapped to
its normal under that quadratic, given the blocks before it and with those after it integrated out:

1. the spreads,
2. the effects of each factor but the largest, from the smallest up,
3. the coefficients, `centre + axes w`, where the axes keep their precision nearly diagonal,
4. the effects of the largest factor, whose levels are independent given all the rest.

The map is triangular, so its Jacobian is the product of its scales. For a Gaussian response the
last step is exact, and NUTS need not take it: the factor is integrated out of the density, and
drawn afterwards (Lai, Domke and Sheldon, 2024). A step then costs nothing in the rows.

Effects are held as arrays of effects by levels. As one vector, each level's are side by side.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.bayes.model import PartialCorrelations, Tabulated, log_joint, spherical
from regressax.bayes.priors.densities import PriorTable
from regressax.bayes.sampler.coordinates import Bounds
from regressax.bayes.sampler.nuts import Energy
from regressax.families.gaussian import log_likelihood

from .levels import Conditional, Dense, Rotation, Sparse, times
from .rows import RowTerm
from .variance_parameters import Hyper, HyperMap


@jax.tree_util.register_static
class Order(tuple[int, ...]):
    """The grouping factors' numbers, from the smallest factor to the largest."""


class Smaller(NamedTuple):
    """A factor of step 2, with `q` effects for each of `k` levels, after `m` earlier effects.

    Integrating the later blocks out ties its levels together, above all in their mean, which the
    intercept can absorb. The prior is the same in any orthogonal basis of the levels, so they are
    turned to one in which each such direction is a level of its own.
    """

    turn: Rotation
    precision: Numeric
    """(q, q, k)."""
    pull: Numeric
    """(q, k)."""
    link: Numeric
    """(q, k, m): what each earlier effect takes from the pull."""


class Head(NamedTuple):
    """Step 3, for `p` coefficients, after `m` effects. Thresholds count as coefficients."""

    start: Numeric
    """(p,)."""
    shift: Numeric
    """(p, m): at typical spreads the mean of `w` is `start + shift @ effects`."""
    pull: Numeric
    precision: Numeric
    link: Numeric
    """The quadratic's terms in `w`: (p,), (p, p), and (p, m) with the effects."""
    prior_pull: Numeric
    prior_precision: Numeric
    centre: Numeric
    axes: Numeric
    """Their rows give the coefficients, and then the gaps between any thresholds."""
    bounds: Bounds | None


class Largest(NamedTuple):
    """The quadratic's terms in the factor of step 4, which has `j` levels."""

    precision: Numeric
    """(q, q, j)."""
    pull: Numeric
    """(q, j)."""
    head_link: Numeric
    """(q, p, j)."""
    link: Dense | Sparse | None
    """Its effects by those of the smaller factors, if there are any."""


class Reweighted(NamedTuple):
    """For a normal response whose sigma has a formula: `n` rows, to be weighted at each step."""

    targets: Numeric
    """(n,): the response, less its offset and the fit of `centre`."""
    columns: Numeric
    """(p, n): those of `w`."""


class _Terms(NamedTuple):
    """The quadratic of steps 3 and 4 at some spreads, with the pulls taken at one `w`."""

    precision: Numeric
    pull: Numeric
    """Of each `w` alone, (p,)."""
    levels: Conditional | None
    """Of the largest factor. Its first pull is the data's, and the others are the links to `w`."""


class Squares(NamedTuple):
    """With the terms above, these complete a Gaussian response's residual sum of squares."""

    nobs: Numeric
    rss: Numeric
    pull: Numeric
    precision: Dense | Sparse | None
    """In the effects of the smaller factors."""


class Point(NamedTuple):
    hyper: Hyper
    w: jax.Array
    coefficients: jax.Array
    smaller: jax.Array
    """The effects of the smaller factors, as one vector."""
    spherical: dict[int, jax.Array]
    effects: dict[int, jax.Array]
    """By factor. Both lack the largest if it is integrated out."""
    integrated: Numeric
    """The log of what that multiplies the likelihood by."""
    log_jacobian: Numeric


class Draw(NamedTuple):
    """What is kept of a point."""

    hyper: Numeric
    correlation_roots: list[Numeric]
    coefficients: Numeric
    effects: list[Numeric]


class Whitened(NamedTuple):
    """The sampler's target."""

    hyper: HyperMap
    order: Order
    smaller: tuple[Smaller, ...]
    head: Head
    largest: Largest | None
    response: Squares | RowTerm
    reweighted: Reweighted | None
    priors: dict[str, PriorTable]
    lkj_shapes: Numeric
    moving: Array
    chances: None = None

    def place(self, z: jax.Array, last: jax.Array | None = None) -> Point:
        """`last` holds the largest factor's coordinates, where `z` does not."""
        sizes = [
            self.hyper.root.shape[1],
            *(f.pull.size for f in self.smaller),
            len(self.head.pull),
        ]
        z_hyper, *z_smaller, z_head, z_largest = jnp.split(z, np.cumsum(sizes))
        last = z_largest if last is None else last
        hyper = self.hyper.place(z_hyper, jnp)
        log_jacobian, weight = hyper.log_jacobian, hyper.weight

        u, effects, smaller = {}, {}, jnp.zeros(0)
        for number, factor, z_own in zip(self.order, self.smaller, z_smaller, strict=False):
            root, pull = hyper.roots[number], factor.pull - factor.link @ smaller
            normal = Conditional.of(factor.precision, pull[:, None], root, weight)
            u[number] = normal.spherical(normal.pulls[:, 0] + z_own.reshape(pull.shape))
            effects[number] = factor.turn.apply(times(root, u[number]))
            smaller = jnp.concatenate([smaller, effects[number].T.ravel()])
            log_jacobian += normal.log_jacobian

        # One Newton step takes the coefficients' mean from typical spreads to these.
        head = self.head
        start = head.start + head.shift @ smaller
        if self.reweighted is None:
            precision, pull, levels = self._scaled_terms(hyper, smaller, start)
        else:
            precision, pull, levels = self._reweighted_terms(hyper, effects, start)
        precision += jnp.diag(head.prior_precision)
        pull += head.prior_pull - head.prior_precision @ start
        if levels is not None:
            own, shared = levels.pulls[:, 0], levels.pulls[:, 1:]
            precision -= (shared**2).sum(axis=(0, 2))
            pull -= (shared * own[:, None]).sum(axis=(0, 2))
        w = start + pull / precision + z_head / jnp.sqrt(precision)
        log_jacobian -= jnp.log(precision).sum() / 2
        coefficients = head.centre + head.axes @ w
        if head.bounds is not None:
            inside, log_slopes = head.bounds.box.squeeze(coefficients, jnp)
            w += head.bounds.follow @ (inside - coefficients)
            coefficients = jnp.where(head.bounds.bounded, inside, head.centre + head.axes @ w)
            log_jacobian += log_slopes.sum()

        integrated = 0.0
        if levels is not None:
            number = self.order[-1]
            own -= (shared * (w - start)[:, None]).sum(axis=1)
            if last.size:
                u[number] = levels.spherical(own + last.reshape(own.shape))
                effects[number] = times(hyper.roots[number], u[number])
                log_jacobian += levels.log_jacobian
            else:
                integrated = (own**2).sum() / 2 + levels.log_jacobian
        return Point(
            hyper, w, coefficients[: len(w)], smaller, u, effects, integrated, log_jacobian
        )

    def _scaled_terms(self, hyper: Hyper, smaller: jax.Array, start: jax.Array) -> _Terms:
        """Those that were summed at typical spreads, times one weight for all the rows."""
        head, largest, weight = self.head, self.largest, hyper.weight
        precision = weight * jnp.diag(head.precision)
        pull = weight * (head.pull - head.precision @ start - head.link @ smaller)
        if largest is None:
            return _Terms(precision, pull, None)
        own = largest.pull - (largest.head_link * start[:, None]).sum(axis=1)
        if largest.link is not None:
            own -= largest.link.times(smaller, own.size).reshape(own.shape[::-1]).T
        pulls = jnp.concatenate([own[:, None], largest.head_link], axis=1)
        root = hyper.roots[self.order[-1]]
        return _Terms(precision, pull, Conditional.of(largest.precision, pulls, root, weight))

    def _reweighted_terms(
        self, hyper: Hyper, effects: dict[int, jax.Array], start: jax.Array
    ) -> _Terms:
        """Summed afresh. With few rows to a level, its effects follow whichever are precise."""
        rows, largest, number = self.response, self.largest, self.order[-1]
        assert isinstance(rows, RowTerm) and self.reweighted is not None and largest is not None
        targets, columns = self.reweighted
        sigma = rows.sigma(hyper.values[self.hyper.structure.spans["b_sigma"]], jnp)
        weights, residuals = rows.response.weights / sigma**2, targets - start @ columns
        for other, values in effects.items():
            residuals -= (values[:, rows.codes[other]] * rows.z[other]).sum(axis=0)

        z = rows.z[number]
        products = (weights * z)[:, None] * jnp.vstack([z, residuals, columns])
        sums = jax.ops.segment_sum(products.T, rows.codes[number], largest.pull.shape[1]).T
        levels = Conditional.of(sums[:, : len(z)], sums[:, len(z) :], hyper.roots[number], 1.0)
        return _Terms(columns**2 @ weights, columns @ (weights * residuals), levels)

    def log_likelihood(self, point: Point) -> jax.Array:
        structure, values = self.hyper.structure, point.hyper.values
        if isinstance(self.response, RowTerm):
            effects = [point.effects[number] for number in sorted(point.effects)]
            return self.response.log_likelihood(point.coefficients, effects, values, structure, jnp)
        head, squares, w, b = self.head, self.response, point.w, point.smaller
        rss = squares.rss + (w * (head.precision @ w + 2 * (head.link @ b - head.pull))).sum()
        if squares.precision is not None:
            rss += (b * (squares.precision.times(b, len(b)) - 2 * squares.pull)).sum()
        sigma = values[structure.spans["sigma"].start]
        return log_likelihood(rss, squares.nobs, sigma, jnp) + point.integrated

    def energy_in(self, mode: Numeric) -> Energy:
        def energy(z: jax.Array) -> jax.Array:
            point = self.place(z)
            sites = {
                "b": (Tabulated(self.priors["b"]), point.coefficients),
                "spreads": (Tabulated(self.priors["spreads"]), point.hyper.values),
                "cor": (PartialCorrelations(self.lkj_shapes), point.hyper.partials),
            }
            sites |= {f"u{n}": (spherical(u.shape), u) for n, u in point.spherical.items()}
            return -log_joint(sites, self.log_likelihood(point)) - point.log_jacobian

        return energy

    def report(self, z: jax.Array, mode: Numeric, key: jax.Array) -> Draw:
        last = None
        if self.largest is not None and isinstance(self.response, Squares):
            last = jax.random.normal(key, self.largest.pull.shape)
        point = self.place(z, last)
        effects = [point.effects[number] for number in sorted(point.effects)]
        return Draw(point.hyper.values, point.hyper.correlation_roots, point.coefficients, effects)
