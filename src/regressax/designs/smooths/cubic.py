"""Cubic regression splines, natural or cyclic (Wood, 2017, sections 5.3.1 and 5.3.2).

The coefficients are the spline's values at its knots. Its second derivative is linear between
knots, so with F taking those values to the second derivatives there, and h the gaps between knots,

    integral of f''^2 = F'B F,    B_jj = (h_(j-1) + h_j) / 3,    B_j(j+1) = h_j / 6.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from regressax.arrays import Array


@dataclass(frozen=True, eq=False)
class Cubic:
    knots: Array
    is_cyclic: bool
    """If so, the last knot is the first over again. Otherwise it runs straight past its ends."""

    dimensions: ClassVar[int] = 1

    @cached_property
    def splines(self) -> Any:
        from scipy.interpolate import CubicSpline

        values = np.eye(len(self.knots))
        if not self.is_cyclic:
            return CubicSpline(self.knots, values, axis=1, bc_type="natural")
        values[0, -1] = 1
        return CubicSpline(self.knots, values[:-1], axis=1, bc_type="periodic")

    def columns(self, x: Array, along: int | None = None) -> Array:
        """From variables by rows. With `along`, their derivatives."""
        inside = x[0] if self.is_cyclic else np.clip(x[0], self.knots[0], self.knots[-1])
        slopes = self.splines(inside, nu=1)
        return self.splines(inside) + (x[0] - inside) * slopes if along is None else slopes


def cubic(knots: Array, is_cyclic: bool) -> tuple[Cubic, Array]:
    """A basis on some knots in order, and a root of its penalty with a row for each rank."""
    basis, gaps = Cubic(knots, is_cyclic), np.diff(knots)
    b = np.diag(np.append(gaps, 0) + np.append(0, gaps)) / 3
    b += (np.diag(gaps, 1) + np.diag(gaps, -1)) / 6
    root = np.linalg.cholesky(b).T @ basis.splines(knots, nu=2).T
    _, lengths, axes = np.linalg.svd(root, full_matrices=False)
    return basis, (lengths[:, None] * axes)[: len(knots) - 2]
