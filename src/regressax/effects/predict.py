"""Predictions for many rows, a block at a time so that draws by rows is never held whole."""

from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.errors import RegressaxError, check_choice, warn
from regressax.inference.draws import Draws
from regressax.inference.uncertain import Curve, Uncertain
from regressax.threads import in_threads
from regressax.words import counted

from .effect import by_category
from .new_rows import NewRows, read_rows
from .question import Question
from .simulate import is_proportion, new_responses

_BLOCK_CELLS = 2**21
_SIMULATED = 4000


def check_interval(interval: str, question: Question) -> bool:
    """Whether `interval` asks for new observations."""
    check_choice("`interval`", interval, ["mean", "confidence", "prediction"])
    if interval != "prediction":
        return False
    if question.undone and question.average == "mean":
        raise RegressaxError(
            "average='mean' is about expected values. Use it with interval='mean'."
        )
    if not question.model.family.is_linear and not question.is_curved:
        raise RegressaxError(
            "A new observation has no value on the link's scale. Leave out `scale`."
        )
    return True


def predict(question: Question, newdata: Any, interval: str, groups: str) -> pd.DataFrame:
    model, noisy = question.model, check_interval(interval, question)
    if noisy and question.categories:
        raise RegressaxError(
            "A new rating has no interval. Its probabilities, which interval='mean' gives, say all "
            "that is known of it."
        )
    new = read_rows(model, newdata, groups, noisy, question.is_curved or question.wants_means)

    def summarise(rows: slice) -> tuple[dict[str, Array], list[str]]:
        values, curve, estimable = _predict_block(question, new[rows], noisy)
        columns = values.summarise(question.style, curve)._asdict() | values.details()
        if noisy and model.family.discrete and not is_proportion(model):
            columns |= {"lower": np.floor(columns["lower"]), "upper": np.ceil(columns["upper"])}
        return columns | {"estimable": estimable}, values.cautions()

    depth = max(model.uncertain.depth, len(model.design.columns), 16)
    if noisy and model.family.discrete:
        depth = max(depth, _SIMULATED)
    step = max(1, _BLOCK_CELLS // (depth * (len(question.categories) or 1)))
    blocks = [slice(start, start + step) for start in range(0, max(len(new), 1), step)]
    parts = (
        [summarise(blocks[0])]
        if len(blocks) == 1
        else list(in_threads(summarise, blocks, "Predicting"))
    )

    result = pd.DataFrame(index=new.table.index)
    if question.categories:
        result = by_category(result, question.categories)
    result = result.assign(
        **{name: np.concatenate([columns[name] for columns, _ in parts]) for name in parts[0][0]}
    )
    if not result.estimable.all():
        warn(
            f"{counted((~result.estimable).sum(), 'row')} cannot be estimated, and got NaN: the "
            "data had no such combination of predictors, so the answer would rest on an aliased "
            "coefficient."
        )
        return result
    for caution in dict.fromkeys(caution for _, cautions in parts for caution in cautions):
        warn(caution)
    return result.drop(columns="estimable")


def _predict_block(
    question: Question, new: NewRows, noisy: bool
) -> tuple[Uncertain, Curve | None, Array]:
    model, (rows, groups) = question.model, new.build()
    eta, variance = question.linear(rows), np.zeros((1, 1))
    if groups and model.group_effects:
        eta = model.group_effects.added_to(eta, groups)
        unseen = tuple(np.where(codes < 0, z, 0).T for codes, z in groups)
        variance = question.group_covariance(unseen, unseen)

    if noisy:
        own = question.own(rows)
        noise = model.family.normal_noise(own) if model.family.is_linear else None
        if noise is None:
            scenarios = eta.with_error(variance).scenarios()
            own = {name: values[..., -scenarios.shape[1] :] for name, values in own.items()}
            y = new_responses(model, np.random.default_rng(0), scenarios, own, new)
            return Draws(y), question.curve(rows) if question.undone else None, eta.estimable
        with np.errstate(divide="ignore"):
            variance = variance + noise**2 / new.weights[:, None]
    if variance.any():
        eta = eta.with_error(variance)
    if not question.categories:
        return eta, question.curve(rows), eta.estimable
    values, curve = question.in_range(question.response(eta, rows))
    return values, curve, values.estimable
