"""Tests and intervals for a difference or a slope that has been through a curve.

Wald's test depends on how its hypothesis is written. Two probabilities are equal just when their
logits are, yet `(p1 - p2) / error` can have a third of the coefficient's power, as that error also
holds the doubt about the level that both share. So the interval is the range of the estimate over
the confidence ellipsoid of the parameters, and the test is the distance to the nearest parameters
that make it zero (the minimum chi-squared test of Newey and West, 1987). No way of writing the
hypothesis changes either, and they agree.

Each estimate is a known function of three that are close to normal:

    estimate = f(level, contrast * gain),        f(level, 0) = 0.

`contrast` is the difference or slope of the linear predictor. `level` and `contrast * gain` are the
mean and the change of what goes through the curve. That is usually the linear predictor itself, and
the gain is then 1. The estimate is zero where the contrast or the gain is, so its statistic is the
smaller of theirs. The gain's matters for a rating's middle category, which may rise or fall.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from regressax.arrays import Array
from regressax.inference.adjust import Adjustment
from regressax.inference.normal import Normal
from regressax.inference.uncertain import Uncertain
from regressax.inference.variances import matrix_root

_TIE = 1e-6  # standard errors, within which a contrast is too near zero to divide by
_NEIGHBOURS = np.array(list(product((0.0, -1.0, 1.0), repeat=3)))
_STEPS = 0.6 ** np.arange(1, 26)


@dataclass(frozen=True, eq=False)
class Inversion:
    estimate: Normal
    """By the delta method, which gives its value and its standard error."""
    level: Normal
    change: Normal
    contrast: Normal
    function: Callable[[Array, Array], Array]
    """`f`, of levels and changes that have a row for each estimate."""

    @classmethod
    def of(cls, function: Callable[[Array, Array], Array], *parts: Uncertain) -> "Inversion | None":
        """None for draws, whose intervals depend on no scale in any case."""
        normal = [part for part in parts if isinstance(part, Normal)]
        if len(normal) < len(parts):
            return None
        estimate, level, change, contrast = normal
        return cls(estimate, level, change, contrast, function)

    @cached_property
    def _ellipsoid(self) -> tuple[Array, Array]:
        """The level, contrast and gain, and a root of their covariance: (n, 3) and (n, 3, 3)."""
        parts = self.level, self.contrast, self.change
        level, contrast, change = (part.loadings @ part.covariance.root for part in parts)
        size = self.contrast.value
        with np.errstate(all="ignore"):
            variance = np.sum(contrast**2, axis=1)
            is_tie = np.abs(size) < _TIE * np.sqrt(variance)
            limit = np.sum(change * contrast, axis=1) / variance
            gain = np.where(is_tie, limit, self.change.value / size)
            of_gain = (change - gain[:, None] * contrast) / np.where(is_tie, np.inf, size)[:, None]
        rows = np.nan_to_num(np.stack([level, contrast, of_gain], axis=1), posinf=0, neginf=0)
        return np.column_stack([self.level.value, size, gain]), matrix_root(rows @ rows.mT)

    @cached_property
    def _applies(self) -> Array:
        """Elsewhere, as where a contrast is zero by design, the delta method's results stand."""
        has_errors = (self.estimate.std_error > 0) & (self.contrast.std_error > 0)
        return has_errors & np.isfinite(self._ellipsoid[0]).all(axis=1)

    @cached_property
    def df(self) -> Array:
        return np.where(self._applies, self.contrast.df, self.estimate.df)

    def tests(self, adjustment: Adjustment) -> dict[str, Array]:
        centre, root = self._ellipsoid
        with np.errstate(all="ignore"):
            distances = np.abs(centre[:, 1:]) / np.linalg.norm(root[:, 1:], axis=2)
            wald = self.estimate.value / self.estimate.std_error
        t = np.where(self._applies, np.copysign(distances.min(axis=1), wald), wald)
        df = {"df": self.df} if self.estimate.covariance.lists_df else {}
        return {"statistic": t, **df, "p_value": adjustment.p_values(t, self.df)}

    def interval(self, level: float, adjustment: Adjustment) -> tuple[Array, Array]:
        radius = adjustment.critical(level, self.df, ~np.isnan(self.estimate.std_error))
        return self.end(-radius), self.end(radius)

    def end(self, errors: Array) -> Array:
        """Of the interval that reaches so many errors up or, if they are negative, down."""
        by_delta = self.estimate.value + errors * self.estimate.std_error
        extreme = self._extreme(np.where(errors < 0, -1, 1), np.abs(errors))
        return np.where(self._applies, extreme, by_delta)

    def _extreme(self, sign: Array, radius: Array) -> Array:
        """By a pattern search over the directions from the ellipsoid's centre to its surface."""
        centre, root = self._ellipsoid
        rows = np.arange(len(centre))

        def best_of(directions: Array) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                units = directions / np.linalg.norm(directions, axis=2, keepdims=True)
                points = centre[:, None] + radius[:, None, None] * units @ root.mT
                heights = sign[:, None] * self.function(
                    points[..., 0], points[..., 1] * points[..., 2]
                )
            best = np.where(np.isnan(heights), -np.inf, heights).argmax(axis=1)
            return units[rows, best], heights[rows, best]

        # The ends of each coordinate are among the starts, so that no change of sign is missed.
        everywhere = np.broadcast_to(_NEIGHBOURS, (len(rows), *_NEIGHBOURS.shape))
        direction, height = best_of(np.concatenate([root, -root, everywhere], axis=1))
        for step in _STEPS:
            direction, height = best_of(direction[:, None] + step * _NEIGHBOURS)
        return sign * height
