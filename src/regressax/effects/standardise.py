"""Coefficients as they would be with the response and the numbers as z-scores."""

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.data.source import InMemory
from regressax.designs.data.table import Table
from regressax.designs.data.values import payload
from regressax.designs.expressions.evaluate import Scope, learning_calls
from regressax.designs.learning.learn import learn_calls
from regressax.designs.matrix import Design, require_response
from regressax.designs.recipe import Recipe
from regressax.designs.recode import made_up_columns, made_up_values, solve_change
from regressax.errors import RegressaxError
from regressax.formula.tree import Call, Chain, Literal, Name, Node, walk
from regressax.inference.fitted import Fitted, coefficient_columns
from regressax.inference.uncertain import Uncertain

_LINEAR = {"I", "center", "scale", "rescale", "mean", "sd"}


def standardise(model: Fitted) -> Uncertain:
    """Only a response that the coefficients are in the units of is standardised."""
    design, recipe = model.design, model.design.recipe
    if recipe.smooths:
        raise RegressaxError(
            "A smooth has no standardised coefficient. Use .slopes() for its steepness."
        )
    mean, sd = 0.0, 1.0
    if model.family.is_linear:
        response = design.profile.moments[require_response(recipe.formula).text]
        if not response.sd:
            raise RegressaxError("The response is constant, so it cannot be standardised.")
        mean, sd = response.mean, response.sd

    # With X = X_z T, the coefficients of X_z are T b. It is X_z that is well conditioned.
    change = _change(design, centre=True) if recipe.formula.intercept else None
    shift = np.zeros(len(recipe.columns))
    if change is None:
        change = _change(design, centre=False)
    else:
        shift[0] = -mean
    if change is None:
        raise RegressaxError("On z-scores this formula would be another model. Refit it on them.")
    own = coefficient_columns(design)
    coefficients = model.uncertain.as_printed()[model.parameters.positions("b")]
    return coefficients.combine(change[np.ix_(own, own)] / sd, shift[own] / sd)


def _change(design: Design, centre: bool) -> Array | None:
    """Found on made-up rows, which have the data's means and standard deviations.

    Powers and products are taken of z-scores. Any other number is made a z-score after its
    transform, as a log could not be taken of one.
    """
    recipe, moments = design.recipe, design.profile.moments
    raw, scores = dict(made_up_values(recipe)), {}
    powers = [v.node for v in recipe.variables.values() if _is_power(v.node, recipe)]
    names = recipe.inputs_of(*powers)
    sharing = [
        v.node
        for v in recipe.variables.values()
        if _is_polynomial(v.node, recipe) and set(recipe.inputs_of(v.node)) <= set(names)
    ]
    for label in (label for label in raw if label in moments and moments[label].sd):
        raw[label] = moments[label].mean + moments[label].sd * raw[label]
    if powers:
        size = next(iter(raw.values())).shape[1]
        z = np.random.default_rng(1).standard_normal((len(names), size))
        z = (z - z.mean(axis=1, keepdims=True)) / z.std(axis=1, ddof=1, keepdims=True)
        seen = [moments[Name(name).text] for name in names]
        columns = {n: m.mean + m.sd * row for n, m, row in zip(names, seen, z, strict=True)}
        scaled = {
            name: row if centre else columns[name] / (m.sd or 1)
            for name, m, row in zip(names, seen, z, strict=True)
        }
        source = InMemory(Table(scaled, pd.RangeIndex(size)))
        relearned = learn_calls(learning_calls(powers), source, names, {})
        raw |= _evaluate(sharing, Scope(columns, recipe.learned), size)
        scores = _evaluate(powers, Scope(scaled, relearned), size)
    for label in raw.keys() - scores.keys():
        if label in moments and moments[label].sd:
            middle = moments[label].mean if centre else 0
            scores[label] = (raw[label] - middle) / moments[label].sd
    return solve_change(made_up_columns(recipe, raw | scores), made_up_columns(recipe, raw))


def _evaluate(nodes: list[Node], scope: Scope, size: int) -> dict[str, Array]:
    return {node.text: payload(scope.rows(node, size)).reshape(size, -1).T for node in nodes}


def _is_polynomial(node: Node, recipe: Recipe) -> bool:
    for part in walk(node):
        match part:
            case Name(name) if recipe.inputs.get(name, "number") != "number":
                return False
            case Call("poly" | "stats::poly") if "centres" not in recipe.learned[part.text]:
                continue
            case Call() if part.function not in _LINEAR:
                return False
            case Chain(_, rest) if not all(_keeps_polynomial(*step) for step in rest):
                return False
    return True


def _keeps_polynomial(symbol: str, operand: Node) -> bool:
    match symbol, operand:
        case "^", Literal(float(power)):
            return power >= 1 and power.is_integer()
        case "/", _:
            return isinstance(operand, Literal)
    return symbol in ("+", "-", "*")


def _is_power(node: Node, recipe: Recipe) -> bool:
    """Whether an expression is a polynomial that multiplies columns."""

    def multiplies(part: Node) -> bool:
        if isinstance(part, Chain) and part.rest[0][0] in ("*", "/"):
            operands = [part.first, *(operand for _, operand in part.rest)]
            return sum(1 for operand in operands if recipe.inputs_of(operand)) > 1
        is_raised = isinstance(part, Chain) and part.rest[0][0] == "^"
        return is_raised or (isinstance(part, Call) and part.function == "poly")

    return _is_polynomial(node, recipe) and any(map(multiplies, walk(node)))
