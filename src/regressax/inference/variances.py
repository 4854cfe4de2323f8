"""Between the covariance matrices of group effects and the `sd` and `cor` blocks that hold them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from regressax.arrays import Array
from regressax.designs.grouping import Grouping
from regressax.designs.matrix import Design
from regressax.parameters import Parameters


def block_ranges(grouping: Grouping) -> list[range]:
    """The columns in each run of correlated effects."""
    ends = accumulate(grouping.blocks)
    return [range(end - size, end) for end, size in zip(ends, grouping.blocks, strict=True)]


def correlated_pairs(grouping: Grouping) -> Iterator[tuple[int, int]]:
    """In brms's order."""
    for block in block_ranges(grouping):
        yield from ((i, j) for j in block for i in range(block.start, j))


def variance_names(groupings: Sequence[Grouping]) -> dict[str, list[str]]:
    """The `sd` and `cor` blocks, under brms's names."""
    return {
        "sd": [name for g in groupings for name in g.sd_names],
        "cor": [
            f"cor_{g.name}__{g.columns[i]}__{g.columns[j]}"
            for g in groupings
            for i, j in correlated_pairs(g)
        ],
    }


def variance_values(groupings: Sequence[Grouping], matrices: Sequence[Array]) -> Array:
    """The rows of both blocks, from each grouping's covariances: draws by effects by effects.

    A correlation with an effect that does not vary is NaN.
    """
    sds, correlations = [], []
    for grouping, matrix in zip(groupings, matrices, strict=True):
        sd = np.sqrt(np.einsum("dii->id", matrix))
        sds += list(sd[grouping.sd_columns])
        with np.errstate(all="ignore"):
            correlations += [
                np.clip(matrix[:, i, j] / (sd[i] * sd[j]), -1, 1)
                for i, j in correlated_pairs(grouping)
            ]
    return np.array([*sds, *correlations])


def covariances(groupings: Sequence[Grouping], parameters: Parameters) -> list[Array]:
    """The reverse of `variance_values`."""
    sds = iter(parameters["sd"])
    correlations = iter(parameters["cor"])
    matrices = []
    for grouping in groupings:
        sd = np.array([next(sds) for _ in grouping.sd_names])[grouping.sd_of_column].T
        matrix = np.tile(np.eye(sd.shape[1]), (len(sd), 1, 1))
        for i, j in correlated_pairs(grouping):
            matrix[:, i, j] = matrix[:, j, i] = np.nan_to_num(next(correlations))
        matrices.append(matrix * sd[:, :, None] * sd[:, None, :])
    return matrices


def mean_variances(design: Design, parameters: Parameters) -> list[Array]:
    """For each grouping, by draws, the mean over the fitted rows of the variance that it adds."""
    roots = map(matrix_root, covariances(design.recipe.groupings, parameters))
    pairs = zip(design.profile.group_factors, design.recipe.groupings, strict=False)
    factors = [factor * grouping.enters() for factor, grouping in pairs]
    return [np.sum((r @ root) ** 2, axis=(1, 2)) for r, root in zip(factors, roots, strict=True)]


def between(matrix: Array, left: Array, right: Array) -> Array:
    """`left' matrix right` for each row of the two and each draw of a grouping's covariance."""
    products = left[:, :, None] * right[:, None, :]
    return np.tensordot(products, matrix, ((1, 2), (1, 2)))


def matrix_root(matrix: Array) -> Array:
    """`R` with `R R'` the matrix, or each of a stack, which may be singular and in any units."""
    sd = np.sqrt(np.einsum("...ii->...i", matrix))
    unit = np.where(sd > 0, sd, 1)
    values, vectors = np.linalg.eigh(matrix / (unit[..., :, None] * unit[..., None, :]))
    return unit[..., :, None] * vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
