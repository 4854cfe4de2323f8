"""Turn a basis with penalties into free columns, and columns whose effects are independent.

A penalty |R beta|^2 is a normal prior. With R = U diag(d) V', the columns X V / d have the penalty
|u|^2, and the rest of V spans what is not penalised. Where several penalties overlap, as in a
tensor product, they are diagonal in the same basis, and an effect has the precision

    sum over the penalties j of D_j / sd_j^2.

The columns' sizes follow mgcv's, since they decide what a prior on an sd means in brms.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg

from regressax.arrays import Array


class ColumnMoments(NamedTuple):
    """The means of some columns, and of their products, over the fitted rows."""

    means: Array
    products: Array

    def sizes(self, combinations: Array) -> Array:
        """The root mean square of each."""
        return np.sqrt(np.einsum("ij,ij->j", combinations, self.products @ combinations))

    def scaled(self, combinations: Array) -> Array:
        """All by one factor, to a mean square of 1."""
        squares = self.sizes(combinations) ** 2
        return combinations / np.sqrt(squares.mean()) if len(squares) else combinations

    def orthonormal(self, combinations: Array) -> Array:
        """By Gram-Schmidt, in their order."""
        root = np.linalg.cholesky(combinations.T @ self.products @ combinations)
        return np.linalg.solve(root, combinations.T).T


class Penalised(NamedTuple):
    """One basis, as it lies in the fitted rows."""

    root: Array
    constant: Array
    """The combination of its columns that is 1 everywhere."""
    metric: Array
    """Takes the coefficients whose sum of squares counts to those of its columns."""
    seen: ColumnMoments

    def axes(self, centred: bool) -> tuple[Array, Array, Array]:
        """V of the penalised part, its d, and V of the free part. Any constant leads the last."""
        basis = self.metric
        if centred:
            basis = basis @ linalg.null_space((self.seen.means @ basis)[None])
        _, lengths, axes = np.linalg.svd(self.root @ basis)
        free = axes[len(lengths) :].T
        if not centred:
            constant = free.T @ np.linalg.solve(basis, self.constant)
            free = free @ np.linalg.qr(constant[:, None], mode="complete").Q
        return basis @ axes[: len(lengths)].T, lengths, basis @ free


class MixedForm(NamedTuple):
    """Combinations of the basis's columns."""

    free: Array
    penalised: Array
    penalties: Array
    """D: penalties by penalised columns."""

    def with_unit_sds(self) -> "MixedForm":
        """From columns of mean square 1, so that an sd is the typical size of its part."""
        counts = self.penalties.sum(axis=1) @ self.penalties
        return self._replace(penalised=self.penalised / np.sqrt(counts))

    def scaled_to(self, rows: Array) -> "MixedForm":
        """As mgcv scales a penalty, given the basis at some points."""
        widest = _widest_row(np.hstack([self.free, self.penalised]), rows)
        return self._replace(penalised=self.penalised / widest)


def _widest_row(combinations: Array, rows: Array) -> float:
    """The largest sum of a row's absolute values."""
    return float(np.abs(combinations.T @ rows).sum(axis=0).max())


def of_one_basis(basis: Penalised, centred: bool, rows: Array) -> MixedForm:
    """For `s`. `rows` has the basis at some points."""
    axes, lengths, free = basis.axes(centred)
    in_metric = basis.root @ basis.metric
    unit = np.linalg.norm(in_metric.T @ in_metric, 1) ** 0.5 / _widest_row(basis.metric, rows)
    penalised = axes / lengths * unit
    size = np.sqrt(np.mean(basis.seen.sizes(penalised) ** 2))
    return MixedForm(free / basis.seen.sizes(free) * size, penalised, np.ones((1, len(lengths))))


def of_each_level(basis: Penalised) -> MixedForm:
    """For `fs`: the wiggly columns share a penalty, and each of the others has its own.

    Those are the height, then the slope about the mean, and so on, in reverse. Each has a mean
    square of 1.
    """
    axes, lengths, free = basis.axes(centred=False)
    free, wiggly = basis.seen.orthonormal(free), axes / lengths
    wiggly = basis.seen.scaled(wiggly - free @ free.T @ basis.seen.products @ wiggly)
    wiggly = wiggly @ np.linalg.eigh(wiggly.T @ basis.seen.products @ wiggly).eigenvectors
    free = free * np.where(basis.seen.means @ free < -0.5, -1, 1)  # the constant is positive
    penalties = linalg.block_diag(np.ones(len(lengths)), np.eye(free.shape[1]))
    return MixedForm(free[:, :0], np.hstack([wiggly, free[:, ::-1]]), penalties)


def of_tensor(margins: Sequence[Penalised], is_interaction: bool) -> MixedForm:
    """For `te` and `ti`: a penalty for the wiggliness along each margin."""
    bases, diagonals = [], []
    for margin in margins:
        axes, lengths, free = margin.axes(centred=is_interaction)
        bases.append(np.hstack([free, axes]))
        diagonals.append(np.append(np.zeros(free.shape[1]), (lengths / lengths.min()) ** 2))
    penalties = np.array([d.ravel(order="F") for d in np.meshgrid(*diagonals, indexing="ij")])
    columns, is_penalised = kronecker(bases), penalties.any(axis=0)
    return MixedForm(
        columns[:, ~is_penalised], columns[:, is_penalised], penalties[:, is_penalised]
    )


def of_separate_blocks(margins: Sequence[Penalised], is_interaction: bool) -> MixedForm:
    """For `t2`: each product of the margins' wiggly and free parts has a penalty to itself."""
    parts = []
    for margin in margins:
        axes, lengths, free = margin.axes(centred=is_interaction)
        parts.append([margin.seen.scaled(axes / lengths), margin.seen.orthonormal(free)])
    *blocks, free = (kronecker(choice[::-1]) for choice in product(*parts[::-1]))
    blocks = [block for block in blocks if block.shape[1]]
    penalties = linalg.block_diag(*(np.ones(block.shape[1]) for block in blocks))
    return MixedForm(free, np.hstack(blocks), penalties)


def kronecker(matrices: Sequence[Array]) -> Array:
    """With the first changing fastest, as `columns.cross` has it."""
    return reduce(lambda first, second: np.kron(second, first), matrices)
