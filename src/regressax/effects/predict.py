"""Predictions for many rows, a block at a time so that draws by rows is never held whole."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import GroupRows
from regressax.errors import RegressaxError, check_choice, warn
from regressax.inference.draws import Draws
from regressax.inference.fitted import Fitted
from regressax.inference.summary import Style, even_errors
from regressax.inference.uncertain import Curve, Uncertain
from regressax.inference.variances import between, covariances
from regressax.parameters import MAIN
from regressax.threads import in_threads
from regressax.words import counted

from .effect import by_category
from .grids.new_rows import NewRows, read_rows
from .linear_predictors import LinearPredictors, entering, own_values, varying
from .question import Question
from .scales.expectation import cholesky
from .simulate import is_proportion, new_responses

_BLOCK_CELLS = 2**21
_SIMULATED = 4000


def check_interval(interval: str, question: Question) -> bool:
    """Whether `interval` asks for new observations."""
    check_choice("`interval`", interval, ["mean", "confidence", "prediction"])
    if interval != "prediction":
        return False
    if question.parameter:
        raise RegressaxError("A new observation is of the response. Leave out `parameter`.")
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
    if noisy and (question.categories or question.is_score):
        raise RegressaxError(
            "A new category has no interval. Its probabilities, which interval='mean' gives, say "
            "all that is known of it."
        )
    new = read_rows(model, newdata, groups, None if noisy else [question.subject, *question.others])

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
    if newdata is not None and (outside := model.design.recipe.extrapolated(new.table)).any():
        result["extrapolated"] = outside.repeat(len(question.categories) or 1)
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
    family, names = model.family, [question.subject, *question.others]
    names = [MAIN, *family.parameter_names] if noisy else names
    predictors = LinearPredictors(model, model.joint) if noisy else question.predictors
    at = {names[0]: question.linear(rows, predictors)}
    at |= {name: predictors.population(rows, name) for name in names[1:]}
    spread = {}
    if groups and model.group_effects:
        for name in (grouped := varying(model, names)):
            at[name] = model.group_effects.added_to(at[name], entering(model, groups, name))
        spread = _of_new_groups(model, groups, grouped)

    eta = at[names[0]]
    is_normal = family.is_normal and set(spread) <= {(MAIN, MAIN)}
    if noisy and not is_normal:
        drawn = _scenarios(model, at, spread)
        own = own_values(model, {name: drawn[name] for name in names[1:]})
        y = new_responses(model, np.random.default_rng(0), drawn[MAIN], own, new)
        return Draws(y), question.curve(own) if question.undone else None, eta.estimable
    if len(spread) > 1 and eta.draws is not None:
        at = {name: Draws(values) for name, values in _scenarios(model, at, spread).items()}
    else:
        at |= {a: at[a].with_error(v) for (a, b), v in spread.items() if a == b}
    if noisy:
        own = own_values(model, {name: _central(at[name]) for name in names[1:]})
        with np.errstate(divide="ignore"):
            variance = own[str(family.noise_parameter)] ** 2 / new.weights[:, None]
        variance = variance + spread.get((MAIN, MAIN), 0)
        return eta.with_error(variance), question.curve(own), eta.estimable
    values, curve = question.as_curve({MAIN if n == names[0] else n: at[n] for n in names})
    return values, curve, values.estimable


def _of_new_groups(
    model: Fitted, groups: Sequence[GroupRows], names: Sequence[str]
) -> dict[tuple[str, str], Array]:
    """The covariances of what groups that were not fitted add to some parameters' predictors."""
    unseen = [GroupRows(codes, np.where(codes < 0, z, 0)) for codes, z in groups]
    z = {name: [rows.columns.T for rows in entering(model, unseen, name)] for name in names}
    names = [name for name in names if any(columns.any() for columns in z[name])]
    matrices = covariances(model.design.recipe.groupings, model.parameters) if names else []
    found = {}
    for i, a in enumerate(names):
        for b in names[: i + 1]:
            total = np.sum(list(map(between, matrices, z[a], z[b])), axis=0)
            found[a, b] = np.maximum(total, 0) if a == b else total
    return found


def _scenarios(
    model: Fitted, at: Mapping[str, Uncertain], covariances: Mapping[tuple[str, str], Array]
) -> dict[str, Array]:
    """Likely values of each linear predictor, with any new groups' effects.

    The evenly spread errors are turned by another number of places for each use, which makes them
    as good as independent.
    """
    drawn = {}
    for turn, (name, values) in enumerate(at.items()):
        if values.draws is not None:
            drawn[name] = values.scenarios()
        elif name == MAIN or name in model.design.recipe.parameters:
            drawn[name] = np.roll(values.scenarios(), turn, axis=1)
        else:  # which has no link here, and so could leave its range
            drawn[name] = _central(values)
    errors = even_errors(drawn[MAIN].shape[1])
    for (name, along), loading in cholesky(covariances).items():
        drawn[name] = drawn[name] + loading * np.roll(errors, -1 - list(at).index(along))
    return drawn


def _central(values: Uncertain) -> Array:
    """The draws, or else the estimates as one column."""
    return (
        values.summarise(Style()).estimate[:, None] if values.draws is None else values.scenarios()
    )
