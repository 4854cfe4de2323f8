"""The batched routines for the smallest matrices, against their definitions and LAPACK."""

import jax
import numpy as np
import pytest

from regressax.engines.penalised.axes import eigh, principal_axes
from regressax.runtime import settings
from tests.support import assert_close


def matrices(size):
    """Of every scale and condition, with ties, zeros and singular ones among them."""
    rng = np.random.default_rng(size)
    turns = np.linalg.qr(rng.normal(size=(500, size, size))).Q
    values = rng.choice([-1, 0, 1, 1], (500, 1, size)) * 10.0 ** rng.integers(-9, 2, (500, 1, size))
    plain = [np.zeros((size, size)), np.eye(size), np.ones((size, size)), np.diag(np.arange(size))]
    return np.concatenate([turns * values @ turns.mT, plain])


def batched(function, stack):
    with settings():
        return map(np.asarray, jax.jit(jax.vmap(function))(stack))


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_values_and_vectors(size):
    stack = matrices(size)
    values, vectors = batched(eigh, stack)
    assert_close(np.sort(values), np.linalg.eigvalsh(stack), 0, 1e-13)
    assert_close(vectors * values[:, None] @ vectors.mT, stack, 0, 1e-13)
    assert_close(vectors @ vectors.mT - np.eye(size), 0, 0, 1e-14)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_principal_axes(size):
    roots = matrices(size) @ np.linalg.qr(np.random.default_rng(0).normal(size=(size, size))).Q
    axes, lengths = batched(principal_axes, roots)
    assert_close(lengths, np.linalg.svdvals(roots), 0, 1e-13)
    assert_close(axes * lengths[:, None] ** 2 @ axes.mT, roots @ roots.mT, 0, 1e-12)
    assert_close(axes @ axes.mT - np.eye(size), 0, 0, 1e-14)
