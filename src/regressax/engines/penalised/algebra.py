"""Block-diagonal algebra on NumPy, JAX or SciPy's sparse arrays.

A block-diagonal matrix is held as its blocks, (m, q, q), or as the one block that it repeats.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy import sparse
from scipy.linalg import blas, lapack

from regressax.arrays import Numeric, namespace, spans
from regressax.runtime import in_turn

CHUNK_CELLS = 2**21
"""Work that would fill a larger dense array is done in chunks of about this size."""

_UNROLLED = 12
_NARROW = 6


def dense(matrix: Numeric) -> Numeric:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def is_wide(matrices: Numeric, width: int, parameters: int) -> bool:
    """Whether so many columns share so few parameters, as in a smooth, that each is best taken in
    turn. Otherwise one product of every pair of entries serves them all."""
    return namespace(matrices) is np and width > _NARROW and parameters < width**2 / 4


def product(left: Numeric, right: Numeric) -> Numeric:
    """`left @ right` for stacks of matrices, which is slow when they are single numbers."""
    return left * right if left.shape[-1] == 1 else left @ right


def times(blocks: Numeric, matrix: Numeric) -> Numeric:
    """A block-diagonal matrix times a matrix."""
    size = blocks.shape[-1]
    count = matrix.shape[0] // size
    if sparse.issparse(matrix):
        every = np.broadcast_to(blocks, (count, size, size))
        return sparse.bsr_array((every, np.arange(count), np.arange(count + 1))).tocsr() @ matrix
    return product(blocks, matrix.reshape(count, size, matrix.shape[1])).reshape(matrix.shape)


def outer_blocks(matrix: Numeric, size: int) -> Numeric:
    """The blocks on the diagonal of `matrix @ matrix.T`."""
    if sparse.issparse(matrix):
        parts = [matrix.tocsr()[i::size] for i in range(size)]
        return np.array([[a.multiply(b).sum(axis=1) for b in parts] for a in parts]).T
    stack = matrix.reshape(len(matrix) // size, size, matrix.shape[1])
    if size == 1:
        return namespace(stack).einsum("mik,mik->mi", stack, stack)[:, :, None]
    return stack @ stack.mT


def diagonal_blocks(matrices: Numeric, size: int) -> Numeric:
    """The blocks on the diagonal of a square matrix, or of each of a stack in turn."""
    count = matrices.shape[-1] // size
    tiles = matrices.reshape(-1, count, size, count, size)
    return namespace(tiles).einsum("smimj->smij", tiles).reshape(-1, size, size)


def block_diagonal(blocks: Sequence[Numeric]) -> Numeric:
    """The whole matrix that has these few blocks, of any sizes."""
    if len(blocks) == 1:
        return blocks[0]
    sizes = [len(block) for block in blocks]
    identity = np.eye(sum(sizes))
    columns = [identity[:, span] @ block for span, block in zip(spans(sizes), blocks, strict=True)]
    return namespace(columns[0]).concatenate(columns, axis=1)


def inverse_roots(matrices: Numeric) -> Numeric:
    """L^-1 for each of a stack of small matrices L L', and NaN for one that is not positive.

    Gaussian elimination turns [M I] into [L' L^-1], here a row at a time for the whole stack.
    LAPACK takes a short stack of wide ones sooner.
    """
    xp, size = namespace(matrices), matrices.shape[-1]
    if size == 1:
        return 1 / xp.sqrt(matrices)
    if xp is np and matrices.ndim == 3 and len(matrices) < size**3 / 16:
        return np.stack([inverse_root(matrix) for matrix in matrices])
    remaining = xp.concatenate([matrices, xp.broadcast_to(xp.eye(size), matrices.shape)], axis=-1)
    rows = []
    for i in range(size):
        row = remaining[..., :1, :] / xp.sqrt(remaining[..., :1, i : i + 1])
        remaining = remaining[..., 1:, :] - row[..., i + 1 : size].mT * row
        rows.append(row[..., size:])
    return xp.tril(xp.concatenate(rows, axis=-2))


def inverse_root(matrix: Numeric) -> Numeric:
    """L^-1 for one matrix L L' of any size, and NaN if it is not positive."""
    xp = namespace(matrix)
    if not len(matrix):
        return matrix
    if xp is np:
        root, failed = lapack.dpotrf(matrix, lower=True)
        if failed:
            return np.full_like(matrix, np.nan)
        return lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
    if len(matrix) <= _UNROLLED:
        return inverse_roots(matrix)
    return _traced_inverse_root(matrix)


@jax.custom_jvp
def _traced_inverse_root(matrix: jax.Array) -> jax.Array:
    def invert(one: jax.Array) -> jax.Array:
        root = jnp.linalg.cholesky(one)
        return solve_triangular(root, jnp.eye(len(root), dtype=root.dtype), lower=True)

    return in_turn(invert)(matrix)


@_traced_inverse_root.defjvp
def _change_in_inverse_root(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """L^-1 dL is the lower half of L^-1 dM L^-T. JAX cannot derive this through `in_turn`."""
    inverse = _traced_inverse_root(*primals)
    whitened = inverse @ tangents[0] @ inverse.T
    return inverse, -(jnp.tril(whitened) + jnp.tril(whitened, -1)) / 2 @ inverse


def times_lower(triangle: Numeric, matrix: Numeric) -> Numeric:
    """A lower triangle times a matrix, in half the time of a full product where BLAS allows."""
    if namespace(triangle) is np and len(triangle) > 100:
        return blas.dtrmm(1.0, triangle, matrix, lower=True)
    return triangle @ matrix


def log_determinant(inverse: Numeric) -> Numeric:
    """The log determinant of L L', or their sum over a stack, from L^-1."""
    return -2 * namespace(inverse).log(inverse.diagonal(axis1=-2, axis2=-1)).sum()
