"""Draws by rows: of the expected response, or of new responses."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import GroupRows, require_response
from regressax.errors import RegressaxError, check_choice, check_count
from regressax.families.base import Own
from regressax.inference.fitted import Fitted, coefficient_columns, group_part
from regressax.inference.summary import Style
from regressax.inference.variances import covariances, matrix_root
from regressax.parameters import Parameters
from regressax.runtime import resolve_seed

from .curves import Original
from .new_rows import NewRows, read_rows, redrawn
from .question import Question, own_parameters

MAX_CELLS = 5 * 10**8


def require_room(draws: int, rows: int) -> None:
    if draws * rows > MAX_CELLS:
        raise RegressaxError(
            f"{draws:,} draws for {rows:,} rows pass the limit of {MAX_CELLS:,} numbers. Ask for "
            "fewer draws or rows at a time, or for summaries with .predict()."
        )


def simulate(model: Fitted, n: int, seed: int | None, groups: str) -> pd.DataFrame:
    """New responses for the fitted rows: from the estimates, or each from one of the draws."""
    check_choice("`groups`", groups, ["new", "fitted", "none"])
    new = read_rows(model, None, groups, noisy=True, with_sigma=True)
    total = model.parameters.values.shape[1]
    chosen = np.linspace(0, total - 1, check_count("n", n)).round().astype(int)
    new = redrawn(new) if groups == "new" else new
    return _draw(Question(model, Style()), new, chosen, True, resolve_seed(seed))


def predict_draws(
    question: Question, newdata: Any, noisy: bool, groups: str, ndraws: int | None, seed: int
) -> pd.DataFrame:
    """For at most `ndraws` of a posterior's draws, spread evenly over its chains."""
    total = question.model.parameters.values.shape[1]
    count = total if ndraws is None else min(check_count("ndraws", ndraws), total)
    with_sigma = question.is_curved or question.wants_means
    new = read_rows(question.model, newdata, groups, noisy, with_sigma)
    return _draw(question, new, np.linspace(0, total - 1, count).round().astype(int), noisy, seed)


def _draw(question: Question, new: NewRows, chosen: Array, noisy: bool, seed: int) -> pd.DataFrame:
    model, categories = question.model, () if noisy else question.categories
    require_room(len(chosen), len(new) * (len(categories) or 1))
    parameters = replace(model.parameters, values=model.parameters.values[:, chosen])
    rows, groups = new.build()
    eta = rows.x[:, coefficient_columns(model.design)] @ parameters["b"] + rows.offset[:, None]
    # The rows join the seed, so that calls for other rows are independent.
    labels = pd.util.hash_pandas_object(new.table.index.to_flat_index().astype(str)).to_numpy()
    rng = np.random.default_rng([seed, zlib.crc32(labels.data), zlib.crc32(rows.x.tobytes())])
    if groups:
        eta += _group_draws(model, parameters, chosen, new, groups, rng)

    own, index = own_parameters(parameters, model.family.own, rows), new.table.index
    if noisy:
        shown = new_responses(model, rng, eta, own, new)
    elif categories:
        below = model.family.link.inverse(own["thresholds"] - eta)
        shown = np.diff(below, axis=0, prepend=0, append=1).swapaxes(0, 1).reshape(-1, len(chosen))
        index = pd.MultiIndex.from_product([index.to_flat_index(), categories])
    elif question.is_curved:
        shown = question.family_curve(own)(eta)
    else:
        shown = eta - own["thresholds"].mean(axis=0) if "thresholds" in own else eta
    if question.undone:
        noise = model.family.normal_noise(own) if question.wants_means else None
        shown = Original(question.undone, noise)(shown)
    return pd.DataFrame(shown.T, columns=index, copy=False)


def _group_draws(
    model: Fitted,
    parameters: Parameters,
    chosen: Array,
    new: NewRows,
    groups: list[GroupRows],
    rng: np.random.Generator,
) -> Array:
    """Fitted levels add their own effects. A new one is drawn once, and shared by its rows."""
    assert model.group_effects is not None
    total = np.zeros((len(new), len(chosen)))
    for i, matrix in enumerate(covariances(model.design.recipe, parameters)):
        levels, which = np.unique(new.codes[i], return_inverse=True)
        fitted = model.group_effects.values(i)[levels[levels >= 0]]
        draws = chosen if fitted.shape[-1] > 1 else np.zeros_like(chosen)
        standard = rng.standard_normal((len(levels) - len(fitted), *matrix.shape[:2]))
        fresh = np.einsum("dqr,ldr->lqd", matrix_root(matrix), standard)
        effects = np.concatenate([fresh, fitted[..., draws]])
        total += group_part([effects], [GroupRows(which, groups[i].columns)])
    return total


def new_responses(
    model: Fitted, rng: np.random.Generator, eta: Array, own: Own, new: NewRows
) -> Array:
    """Rows by draws, as the formula writes the response. Labels are numbered as brms does it."""
    design, family, gaps = model.design, model.family, np.isnan(eta)
    trials, weights = new.trials[:, None], new.weights[:, None]
    if "sigma" in own:
        gaps = gaps | np.isnan(own["sigma"]) | (weights == 0)
        own = {
            **own,
            "sigma": np.where(gaps, 1, own["sigma"] / np.sqrt(np.where(gaps, 1, weights))),
        }
    if is_proportion(model):
        trials, gaps = np.maximum(weights, 1), gaps | (weights == 0)
        y = family.simulate(rng, np.where(gaps, 0, eta), own, trials) / trials
    else:
        y = family.simulate(rng, np.where(gaps, 0, eta), own, trials)
    if design.outcome == "ordered":
        y = design.outcome_numbers[y.astype(int)]
    return np.where(gaps, np.nan, y)


def is_proportion(model: Fitted) -> bool:
    """Whether the response is written as a share of trials, whose numbers are the weights."""
    design, recipe = model.design, model.design.recipe
    if design.outcome != "binary" or not design.weights or recipe.formula.trials or recipe.outcomes:
        return False
    return not design.profile.moments[require_response(recipe.formula).text].is_zero_or_one
