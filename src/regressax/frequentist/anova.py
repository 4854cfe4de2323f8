"""ANOVA tables of one model, and F tests between nested ones.

Every test is of a subspace of the model: what some columns add to some others. Its sum of
squares is the length of the response in that subspace, so no two large sums are subtracted.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.designs.comparable import require_same_rows
from regressax.designs.recode import change_of_basis
from regressax.errors import RegressaxError, warn
from regressax.words import listing

from .model import Model, wald

_TYPES = {1: "Type I", 2: "Type II", 3: "Type III, sum coding"}
_NUMBERS = {"1": 1, "2": 2, "3": 3, "I": 1, "II": 2, "III": 3}


def anova_table(model: Model, kind: int | str) -> pd.DataFrame:
    if (number := _NUMBERS.get(str(kind))) is None:
        raise RegressaxError(f"`type` is 1, 2 or 3, not {kind!r}.")
    solution, recipe = model.solution, model.design.recipe
    change = None
    if number == 3 and (change := change_of_basis(recipe.recoded("sum"), recipe)) is None:
        raise RegressaxError(
            "Type III tests need sum coding, under which this would be another model, as it "
            "lacks terms that its interactions contain. Add them, or use type=2."
        )

    tested, interactions = {}, [term for term in recipe.terms if len(term.parts) > 1]
    for term in (term for term in recipe.terms if term.parts):
        containing = [t for t in interactions if number == 2 and term.variables < t.variables]
        after = [j for other in containing for j in other.columns]
        later = solution.beyond(after)
        if number == 1:
            positions = np.flatnonzero(np.isin(solution.kept, term.columns))
            own = 1.0 * np.equal.outer(range(solution.rank), positions)
        else:
            own = _complement(later, solution.beyond([*after, *term.columns], change))
        if own.size:
            tested[term.label] = _test(model, solution.effects, own, later)

    df, rss = solution.df_residual, solution.rss
    table = pd.DataFrame(
        [*tested.values(), (df, rss, np.nan)],
        pd.Index([*tested, "Residuals"], name="term"),
        ["df", "sum_sq", "statistic"],
    )
    table.insert(2, "mean_sq", table.sum_sq / table.df)
    table["p_value"] = special.fdtrc(table.df, df, table.statistic)
    explained, noise = table.sum_sq.iloc[:-1], table.df.iloc[:-1] * solution.sigma**2
    centred = solution.triangle.rows[int(recipe.formula.intercept) :, -1]
    table["partial_eta_sq"] = explained / (explained + rss)
    table["omega_sq"] = (explained - noise) / (centred @ centred + solution.sigma**2)
    table["partial_omega_sq"] = (explained - noise) / (
        explained - noise + solution.nobs * solution.sigma**2
    )
    if df and (untested := [label for label, row in tested.items() if np.isnan(row[2])]):
        warn(
            f"There is no F test for {listing(untested)}: the covariance is singular, as with "
            "fewer clusters than coefficients or a constant response."
        )
    robust = "" if model.covariance.kind == "classical" else ", robust F"
    return table.rename_axis(columns=_TYPES[number] + robust)


def _complement(part: Array, whole: Array) -> Array:
    """An orthonormal basis of the rest of `whole`."""
    return whole @ np.linalg.qr(whole.T @ part, mode="complete").Q[:, part.shape[1] :]


def _test(model: Model, effects: Array, basis: Array, later: Array) -> tuple[int, float, float]:
    """The df, sum of squares and F of one subspace.

    A robust covariance can correlate it with the `later` terms that contain it. As in car, the
    test is then of the part that those do not predict.
    """
    along, root = effects @ basis, model.covariance.root
    if later.size and model.covariance.kind != "classical":
        basis = basis - later @ np.linalg.lstsq(root.T @ later, root.T @ basis, rcond=1e-7)[0]
    return len(along), float(along @ along), wald(effects @ basis, basis.T @ root)


def compare_nested(models: Sequence[Model]) -> pd.DataFrame:
    """R's `anova(a, b, ...)`: each model against the one before, with the largest one's error."""
    require_same_rows([model.design for model in models])
    largest = max(models, key=lambda model: model.solution.rank)
    if len({(model.covariance.kind, model.design.cluster) for model in models}) > 1:
        raise RegressaxError("These fits have different `vcov` or `cluster`. Give them the same.")

    tests = [(np.nan, np.nan, np.nan)]
    spaces = [(_span_within(model, largest), _offset_within(model, largest)) for model in models]
    for pair in pairwise(spaces):
        (small, origin), (large, other) = sorted(pair, key=lambda space: space[0].shape[1])
        inside = np.column_stack([small, (origin - other) / (np.linalg.norm(origin - other) or 1)])
        if not np.allclose(large @ (large.T @ inside), inside, atol=1e-6):
            raise _not_nested()
        added = _complement(small, large)
        tests.append(_test(largest, largest.solution.effects - origin, added, added[:, :0]))
    table = pd.DataFrame(
        [(model.solution.df_residual, model.solution.rss) for model in models],
        pd.Index([model.design.recipe.formula.text for model in models], name="model"),
        ["df_residual", "rss"],
    )
    table["df"], table["sum_sq"] = -table.df_residual.diff(), -table.rss.diff()
    table["statistic"] = [statistic for _, _, statistic in tests]
    table["p_value"] = special.fdtrc(table.df.abs(), largest.solution.df_residual, table.statistic)
    return table


def _span_within(model: Model, largest: Model) -> Array:
    """An orthonormal basis of a model's columns, in the coordinates of the largest one's Q."""
    outer, inner = largest.solution, model.solution
    if model is largest:
        return np.eye(outer.rank)
    if model.design.in_memory and largest.design.in_memory:
        frame = largest.design.frame
        q, own = (m.solution.project(m.design.X.T, frame.target)[0] for m in (largest, model))
        basis: Array = (q if frame.weights is None else q * frame.weights) @ own.T
    else:
        names = largest.design.columns
        if not set(model.design.columns) <= set(names):
            raise _not_nested()
        columns = [names.index(model.design.columns[j]) for j in inner.kept]
        basis = outer.q.T @ outer.triangle.rows[:, columns] @ inner.to_coefficients[inner.kept]
    if not np.allclose(basis.T @ basis, np.eye(inner.rank), atol=1e-6):
        raise _not_nested()
    return basis


def _offset_within(model: Model, largest: Model) -> Array:
    """How a model's offset differs from the largest one's, which must be able to fit that."""
    mine, theirs = model.design, largest.design
    if set(mine.recipe.formula.offsets) == set(theirs.recipe.formula.offsets):
        return np.zeros(largest.solution.rank)
    frame = theirs.frame
    gap, weights = frame.target - mine.frame.target, 1 if frame.weights is None else frame.weights
    along = largest.solution.project(theirs.X.T, gap)[0] @ (weights * gap)
    if not np.isclose(along @ along, gap @ (weights * gap), rtol=1e-9, atol=0):
        raise _not_nested()
    return along


def _not_nested() -> RegressaxError:
    return RegressaxError(
        "These fits are not nested: an F test needs each to be a special case of its neighbour, "
        "or the reverse. Compare their AIC in .glance(), or their .cross_validate() error."
    )
