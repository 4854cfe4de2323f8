"""Keep parameters within their priors' bounds, by maps that are all but the identity inside."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.bayes.priors.prior import Prior
from regressax.padding import pad

_FAR = 1e30  # stands in for an infinite bound, in edges


class Box(NamedTuple):
    """Bounds, kept by a smooth map that is the identity a few `edge`s inside them.

    squeeze(t) = t + edge softplus((low - t) / edge) - edge softplus((t - high) / edge)
    """

    low: Numeric
    high: Numeric
    edge: Numeric

    @classmethod
    def of(cls, low: Numeric, high: Numeric, edge: Numeric) -> "Box":
        return cls(np.maximum(low, -_FAR * edge), np.minimum(high, _FAR * edge), edge)

    def squeeze(self, t: Numeric, xp: Namespace) -> tuple[Numeric, Numeric]:
        """The point inside the bounds, and the log of the map's slope."""
        above, below = (t - self.low) / self.edge, (self.high - t) / self.edge
        # softplus(x) = max(x, 0) + log(1 + exp(-|x|)), and the two maxima make the clip.
        near_low = xp.log1p(xp.exp(-xp.abs(above)))
        near_high = xp.log1p(xp.exp(-xp.abs(below)))
        inside = xp.clip(t, self.low, self.high) + self.edge * (near_low - near_high)
        narrow = xp.log(-xp.expm1((self.low - self.high) / self.edge))
        log_slope = narrow + xp.minimum(above, 0) + xp.minimum(below, 0) - near_low - near_high
        return inside, log_slope

    def unsqueeze(self, inside: Array) -> Array:
        """The inverse of `squeeze`."""
        above, below = (inside - self.low) / self.edge, (self.high - inside) / self.edge
        return inside + self.edge * (np.log(-np.expm1(-above)) - np.log(-np.expm1(-below)))


class Bounds(NamedTuple):
    """Keeps bounded coefficients in their box, and moves the free ones along with them."""

    box: Box
    bounded: Numeric
    follow: Numeric
    """Coordinates by coefficients: how they shift for a shift in each bounded coefficient."""

    @classmethod
    def of(cls, priors: Sequence[Prior], root: Array, size: int) -> "Bounds":
        """For coefficients `root @ z` with standard normal `z`, padded to `size` of them.

        The shortest shift of `z` that moves the bounded ones by `d` is `pinv(root[bounded]) d`.
        It moves the others by their regression on the bounded ones.
        """
        bounded = np.array([prior.is_bounded for prior in priors], dtype=bool)
        spread = np.linalg.norm(root, axis=1)
        follow = np.zeros((root.shape[1], size))
        unit = root[bounded] / spread[bounded, None]
        follow[:, np.flatnonzero(bounded)] = np.linalg.pinv(unit) / spread[bounded]
        box = Box.of(
            pad([prior.low for prior in priors], size, fill=-np.inf),
            pad([prior.high for prior in priors], size, fill=np.inf),
            pad(np.where(bounded, spread / 2, 1), size, fill=1),
        )
        return cls(box, pad(bounded, size), follow)

    def enforce(
        self, w: Numeric, centre: Numeric, axes: Numeric, xp: Namespace
    ) -> tuple[Numeric, Numeric, Numeric]:
        """`w` and the coefficients `centre + axes w` once inside, and the log of the Jacobian."""
        free = centre + w @ axes.T
        inside, log_slopes = self.box.squeeze(free, xp)
        w = w + (inside - free) @ self.follow.T
        return w, xp.where(self.bounded, inside, centre + w @ axes.T), log_slopes.sum(axis=-1)
