"""Every layout of the elimination against the model's definition in whole matrices."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag

import regressax as rx
from regressax.engines.penalised import layout, search
from regressax.engines.penalised import system as elimination
from regressax.engines.reml import criterion
from regressax.engines.reml.fit import fit_linear, prepare
from regressax.frequentist.engine_rows import linear_rows
from regressax.model.describe import factors_of
from regressax.model.rows import in_memory
from tests.support import assert_close

# Each has the size of the clusters in each stage, once no tail counts as small.
LAYOUTS = {
    "(1 + x | a)": (1,),
    "(1 + x | a) + (1 | item)": (1,),
    "(1 + x | small) + (1 + v | item)": (1,),
    "(1 | a) + (1 + x | school)": (1, 1),
    "(1 + x | a) + (1 | school) + (1 + v | district) + (1 | item)": (1, 1, 1),
    "(1 | a) + (1 + x | half) + (1 | school)": (1, 2, 1),
    "(1 | item) + (1 + x || a) + (1 | small)": (1,),
}


def study():
    random, n = np.random.default_rng(0), 400
    d = pd.DataFrame({"a": random.integers(60, size=n), "item": random.integers(5, size=n)})
    d = d.assign(school=d.a // 4, district=d.a // 12, small=random.integers(7, size=n))
    d = d.assign(x=random.normal(size=n), v=random.normal(size=n), w=random.uniform(1, 3, n))
    d["half"] = 2 * d.school + (d.v > 0) * (d.school > 1)
    effects = [random.normal(size=(60, 3))[d[g]] for g in d.columns if d[g].dtype.kind == "i"]
    return d.assign(y=random.normal(size=n) + (sum(effects) * np.c_[np.ones(n), d.x, d.v]).sum(1))


@functools.cache
def arrays(terms):
    design = rx.lmer(f"y ~ x + {terms}", study(), weights="w").design
    return linear_rows(design.whole, design.X.T, design.y), factors_of(design.recipe)


def in_blocks(rows):
    """Of 90 rows, and an empty one."""

    starts = range(0, len(rows.y) + 90, 90)
    return in_memory(*(rows.part(slice(start, start + 90)) for start in starts))


def whole_z(factors, codes, z):
    """A column for each factor, level and effect, in that order."""
    parts = zip(factors, codes, z, strict=True)
    wide = [np.eye(f.levels)[at][:, :, None] * columns.T[:, None, :] for f, at, columns in parts]
    return np.hstack([part.reshape(len(part), -1) for part in wide])


@pytest.fixture(params=["dense", "sparse"])
def forced(request, monkeypatch):
    monkeypatch.setattr(search, "_MOST_EFFECTS", 0)
    monkeypatch.setattr(layout, "_SMALL_TAIL", 0)
    if request.param == "sparse":
        monkeypatch.setattr(layout, "_SMALL_LINK", 0)
        monkeypatch.setattr(layout, "_DENSE_SHARE", 2)
        monkeypatch.setattr(elimination, "CHUNK_CELLS", 2**9)


@pytest.mark.parametrize("terms", LAYOUTS)
@pytest.mark.parametrize("reml", [True, False])
def test_derivatives(forced, terms, reml):
    rows, factors = arrays(terms)
    prepared = prepare(in_memory(rows), factors, reml)
    problem, start = prepared.problem_at(), prepared.start
    assert problem.layout.clusters == LAYOUTS[terms]
    point = criterion.evaluate(problem, start)
    slope = criterion.differentiate(problem, point)
    hessian = criterion.hessian(problem, point, slope)
    for step in 1e-3 * np.random.default_rng(1).normal(size=(3, len(hessian))):
        moved = [start.moved(problem.layout.blocks, sign * step) for sign in (1, -1)]
        up, down = (criterion.evaluate(problem, covariance).criterion for covariance in moved)
        assert_close((up - down) / 2, slope.gradient @ step, 1e-4, 1e-6)
        assert_close(up + down - 2 * point.criterion, step @ hessian @ step, 1e-4)


@pytest.mark.parametrize("terms", LAYOUTS)
def test_the_fit_solves_hendersons_equations(forced, terms):
    rows, factors = arrays(terms)
    fit, (x, y, weights, codes, z, *_) = fit_linear(in_blocks(rows), factors), rows
    groups = fit.groups
    pairs = zip(factors, groups.roots, strict=True)
    root = block_diag(*(np.kron(np.eye(factor.levels), own) for factor, own in pairs))
    both = np.hstack([x.T, whole_z(factors, codes, z) @ root])
    precision = both.T * weights @ both / groups.sigma**2 + np.diag(np.arange(both.shape[1]) >= 2)
    joint = np.linalg.inv(precision)
    solution = joint @ both.T @ (weights * y) / groups.sigma**2
    assert_close(fit.estimates.coefficients, solution[:2])
    assert_close(fit.estimates.root @ fit.estimates.root.T, joint[:2, :2])
    assert_close(np.concatenate([f.modes for f in groups.factors], None), root @ solution[2:], 1e-7)
    given = root @ np.linalg.inv(precision[2:, 2:]) @ root.T
    ours = block_diag(*(block for blocks in groups.conditional_variances() for block in blocks))
    assert_close(ours, np.where(ours == 0, 0, given), 1e-7)

    marginal = both[:, 2:] @ both[:, 2:].T + np.diag(groups.sigma**2 / weights)
    residual = y - solution[:2] @ x
    determinants = np.linalg.slogdet(marginal)[1] - np.linalg.slogdet(joint[:2, :2])[1]
    squares = residual @ np.linalg.solve(marginal, residual)
    assert_close(fit.criterion, determinants + squares + 398 * np.log(2 * np.pi))

    # Levels that never met in the data.
    codes = [np.roll(levels, i) for i, levels in enumerate(codes)]
    new = np.hstack([x.T, whole_z(factors, codes, z) @ root])
    variances = groups.prediction_variances(fit.estimates.root, x, codes, z)
    assert_close(variances, ((new @ joint) * new).sum(axis=1), 1e-7)
