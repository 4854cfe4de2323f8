"""Draws by rows: of the expected response, or of new responses."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import GroupRows, require_response
from regressax.designs.series import series_of
from regressax.errors import RegressaxError, check_choice, check_count
from regressax.families import Own
from regressax.inference.draws import Draws
from regressax.inference.fitted import Fitted, group_part
from regressax.inference.summary import Style
from regressax.inference.variances import covariances, matrix_root
from regressax.model.autoregression import autocorrelated
from regressax.parameters import Parameters
from regressax.runtime import resolve_seed

from .grids.new_rows import NewRows, read_rows, redrawn
from .grids.rows import DesignRows
from .linear_predictors import LinearPredictors, entering, own_values, varying
from .question import Question

MAX_CELLS = 5 * 10**8


def require_room(draws: int, rows: int) -> None:
    if draws * rows > MAX_CELLS:
        raise RegressaxError(
            f"{draws:,} draws for {rows:,} rows pass the limit of {MAX_CELLS:,} numbers. Ask for "
            "fewer draws or rows at a time, or for summaries with .predict()."
        )


def simulate(
    model: Fitted, n: int, seed: int | None, groups: str, rho: float | None = None
) -> pd.DataFrame:
    """New responses for the fitted rows: from the estimates, or each from one of the draws."""
    check_choice("`groups`", groups, ["new", "fitted", "none"])
    new = read_rows(model, None, groups)
    total = model.parameters.values.shape[1]
    chosen = np.linspace(0, total - 1, check_count("n", n)).round().astype(int)
    new = redrawn(new) if groups == "new" else new
    return _draw(Question(model, Style()), new, chosen, True, resolve_seed(seed), rho)


def predict_draws(
    question: Question, newdata: Any, noisy: bool, groups: str, ndraws: int | None, seed: int
) -> pd.DataFrame:
    """For at most `ndraws` of a posterior's draws, spread evenly over its chains."""
    total = question.model.parameters.values.shape[1]
    count = total if ndraws is None else min(check_count("ndraws", ndraws), total)
    needed = None if noisy else [question.subject, *question.others]
    new = read_rows(question.model, newdata, groups, needed)
    return _draw(question, new, np.linspace(0, total - 1, count).round().astype(int), noisy, seed)


def _draw(
    question: Question,
    new: NewRows,
    chosen: Array,
    noisy: bool,
    seed: int,
    rho: float | None = None,
) -> pd.DataFrame:
    model, categories = question.model, () if noisy else question.categories
    require_room(len(chosen), len(new) * (len(categories) or 1))
    parameters = replace(model.parameters, values=model.parameters.values[:, chosen])
    rows, groups = new.build()
    # The rows join the seed, so that calls for other rows are independent.
    labels = pd.util.hash_pandas_object(new.table.index.to_flat_index().astype(str)).to_numpy()
    rng = np.random.default_rng([seed, zlib.crc32(labels.data), zlib.crc32(rows.x.tobytes())])
    effects, placed = _group_draws(model, parameters, chosen, new, groups, rng)
    eta, own = at_values(question, parameters.values, rows, effects, placed, new.parameters)

    index, curve = new.table.index, question.curve(own)
    shown = new_responses(model, rng, eta, own, new) if noisy else eta
    if rho:
        root = np.sqrt(np.where(new.weights > 0, new.weights, 1))[:, None]
        shown = eta + autocorrelated(series_of(model.design), rho, (shown - eta) * root) / root
    if curve is not None and (question.undone or not noisy):
        shown = curve(shown)
    if categories:
        shown = shown.swapaxes(0, 1).reshape(-1, len(chosen))
        index = pd.MultiIndex.from_product([index.to_flat_index(), categories])
    return pd.DataFrame(shown.T, columns=index, copy=False)


def at_values(
    question: Question,
    values: Array,
    rows: DesignRows,
    effects: Sequence[Array],
    groups: Sequence[GroupRows],
    parameters: Sequence[str],
) -> tuple[Array, Own]:
    """The subject's linear predictor and the other parameters, for each column of `values`."""
    model = question.model
    predictors = LinearPredictors(model, Draws(values))
    found = {}
    for name in parameters:
        is_subject = name == question.subject
        own = question.linear(rows, predictors) if is_subject else predictors.population(rows, name)
        found[name] = own.scenarios()
        if groups and varying(model, [name]):
            found[name] = found[name] + group_part(effects, entering(model, groups, name))
    eta = found.pop(question.subject)
    if question.is_rating:
        return eta, {"thresholds": values[model.parameters.positions("thresholds"), None]}
    return eta, own_values(model, found)


def _group_draws(
    model: Fitted,
    parameters: Parameters,
    chosen: Array,
    new: NewRows,
    groups: list[GroupRows],
    rng: np.random.Generator,
) -> tuple[list[Array], list[GroupRows]]:
    """Fitted levels have their own effects. A new one is drawn once, and shared by its rows."""
    effects, placed = [], []
    if groups and model.group_effects:
        for i, matrix in enumerate(covariances(model.design.recipe.groupings, parameters)):
            levels, which = np.unique(new.codes[i], return_inverse=True)
            fitted = model.group_effects.values(i)[levels[levels >= 0]]
            draws = chosen if fitted.shape[-1] > 1 else np.zeros_like(chosen)
            standard = rng.standard_normal((len(levels) - len(fitted), *matrix.shape[:2]))
            fresh = np.einsum("dqr,ldr->lqd", matrix_root(matrix), standard)
            effects.append(np.concatenate([fresh, fitted[..., draws]]))
            placed.append(GroupRows(which, groups[i].columns))
    return effects, placed


def new_responses(
    model: Fitted, rng: np.random.Generator, eta: Array, own: Own, new: NewRows
) -> Array:
    """Rows by draws, as the formula writes the response. Labels are numbered as brms does it."""
    design, family, gaps = model.design, model.family, np.isnan(eta)
    trials, weights = new.trials[:, None], new.weights[:, None]
    own = dict(own)
    if family.noise_parameter:  # which precision weights divide
        gaps = gaps | (weights == 0)
        own[family.noise_parameter] = own[family.noise_parameter] / np.sqrt(
            np.where(gaps, 1, weights)
        )
    for parameter in family.parameters:
        gaps = gaps | np.isnan(own[parameter.name])
        own[parameter.name] = np.where(gaps, parameter.start, own[parameter.name])
    if is_proportion(model):
        trials, gaps = np.maximum(weights, 1), gaps | (weights == 0)
        y = family.simulate(rng, np.where(gaps, 0, eta), own, trials) / trials
    else:
        y = family.simulate(rng, np.where(gaps, 0, eta), own, trials)
    if design.has_categories:
        y = design.outcome_numbers[y.astype(int)]
    return np.where(gaps, np.nan, y)


def is_proportion(model: Fitted) -> bool:
    """Whether the response is written as a share of trials, whose numbers are the weights."""
    design, recipe = model.design, model.design.recipe
    if design.outcome != "binary" or not design.weights or recipe.formula.trials or recipe.outcomes:
        return False
    return not design.profile.moments[require_response(recipe.formula).text].is_zero_or_one
