"""The coefficients that a model would have if its numbers were measured from their means.

Each column is a polynomial in some base numbers: `g:I(x^2)` in `x`, and `g:log(x)` in `log(x)`.
Where the model holds the derivatives of its columns, `dX/dv = X D_v`, Taylor's series gives

    X(u + centre) = X(u) exp(sum_v centre_v D_v),

and that exponential takes the fitted coefficients to those of the centred numbers `u`. A column
whose derivative the model lacks, as in `y ~ x:z`, stays as it is: there zero is part of the model.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.columns import Term, cross
from regressax.designs.data.table import Table
from regressax.designs.data.values import payload
from regressax.designs.matrix import Design
from regressax.designs.recipe import Recipe
from regressax.designs.recode import made_up_columns, made_up_values
from regressax.errors import RegressaxError
from regressax.formula.tree import Brackets, Call, Chain, Literal, Name, Node

_ROUNDING = 1e-9


class Monomial(NamedTuple):
    scale: float
    powers: Counter[Node]

    def at(self, values: Mapping[Node, Array]) -> Array:
        factors = [values[base] ** power for base, power in self.powers.items()]
        return self.scale * np.prod(factors, axis=0)


def monomial(node: Node) -> Monomial:
    """An expression as a product of whole powers. Anything else is its own base.

    >>> monomial(Call("I", ((None, Chain(Name("x"), (("^", Literal(2.0)),))),))).powers
    Counter({Name(name='x'): 2})
    """
    match node:
        case Brackets(inner) | Call("I", ((None, inner),)):
            return monomial(inner)
        case Literal(float(number)):
            return Monomial(number, Counter())
        case Chain(base, (("^", Literal(float(power))),)) if power >= 1 and power.is_integer():
            scale, powers = monomial(base)
            return Monomial(scale**power, Counter({b: k * int(power) for b, k in powers.items()}))
        case Chain(first, rest) if rest[-1][0] in ("*", "/"):
            left = monomial(Chain(first, rest[:-1]) if rest[:-1] else first)
            operator, right = rest[-1][0], monomial(rest[-1][1])
            if operator == "*":
                return Monomial(left.scale * right.scale, left.powers + right.powers)
            if not right.powers:
                return Monomial(left.scale / right.scale, left.powers)
    return Monomial(1.0, Counter([node]))


def degrees(term: Term) -> Counter[Node]:
    """A term's factors and base numbers, each with its power."""
    found: Counter[Node] = Counter()
    for variable, _ in term.parts:
        found += Counter([variable.node]) if variable.coding else monomial(variable.node).powers
    return found


def numbers_that_matter(recipe: Recipe) -> list[Node]:
    """The base numbers whose zero bears on some term other than the intercept."""
    numbers = [v.node for v in recipe.variables.values() if not v.coding]
    bases = dict.fromkeys(base for node in numbers for base in monomial(node).powers)
    if not recipe.formula.intercept:
        return list(bases) if recipe.codings else []
    products = [powers for powers in map(degrees, recipe.terms) if powers.total() > 1]
    return [base for base in bases if any(base in powers for powers in products)]


def centring(design: Design, recipe: Recipe) -> Array:
    """The map from the coefficients of `recipe` to those with its numbers at their means."""
    change = step = np.eye(len(recipe.columns))
    if not (bases := numbers_that_matter(recipe)):
        return change
    generator = _generator(recipe, {base: _centre(design, base) for base in bases})
    for order in range(1, max(degrees(term).total() for term in recipe.terms) + 1):
        step = step @ generator / order
        change = change + step
    return change


def _centre(design: Design, base: Node) -> Array:
    """Its value with the data's columns at their means, as in emmeans, or else its own mean."""
    recipe, moments = design.recipe, design.profile.moments
    names = recipe.inputs_of(base)
    if all(recipe.inputs[name] == "number" for name in names):
        means = {name: np.array([moments[Name(name).text].mean]) for name in names}
        with suppress(RegressaxError):  # it is undefined there
            values, _ = recipe.evaluate(Table(means, pd.RangeIndex(1)), [base])
            return np.ravel(payload(values[base.text]))
    return np.array([moments[base.text].mean if base.text in moments else 0.0])


def _generator(recipe: Recipe, centres: Mapping[Node, Array]) -> Array:
    """`sum_v centre_v D_v`, found by regressing derivatives on columns in made-up rows."""
    values, random = made_up_values(recipe), np.random.default_rng(0)
    monomials = {label: monomial(v.node) for label, v in recipe.variables.items() if not v.coding}
    bases = {
        base: random.uniform(-1, 1, values[label].shape)
        for label, (_, powers) in monomials.items()
        for base in powers
    }
    values |= {label: one.at(bases) for label, one in monomials.items() if one.powers}

    derivatives, amounts = [], []
    targets: list[int] = []
    for term in recipe.terms:
        for base in degrees(term).keys() & centres.keys():
            for direction, amount in zip(np.eye(len(bases[base])), centres[base], strict=False):
                derivatives.append(_derivative(term, values, bases, base, direction))
                targets += term.columns
                amounts += [amount] * len(term.columns)

    columns, wanted = made_up_columns(recipe, values), np.vstack(derivatives).T
    lengths, sizes = np.linalg.norm(columns, axis=0), np.linalg.norm(wanted, axis=0)
    weights = np.linalg.lstsq(columns / lengths, wanted)[0]
    is_held = np.linalg.norm(columns / lengths @ weights - wanted, axis=0) <= _ROUNDING * sizes
    # Rounding must go before a large centre multiplies it.
    weights = np.where(is_held & (np.abs(weights) > _ROUNDING * sizes), weights, 0)
    generator = np.zeros((len(lengths), len(lengths)))
    np.add.at(generator.T, targets, (weights * amounts).T / lengths)
    return generator


def _derivative(
    term: Term,
    values: Mapping[str, Array],
    bases: Mapping[Node, Array],
    base: Node,
    direction: Array,
) -> Array:
    """Of a term's columns along one column of a base, by the product rule."""
    pieces = [
        v.coding.values.T @ values[v.label] if v.coding and not indicators else values[v.label]
        for v, indicators in term.parts
    ]
    summands = []
    for i, (variable, _) in enumerate(term.parts):
        if not variable.coding and (power := monomial(variable.node).powers[base]):
            slope = power * pieces[i] / bases[base] * direction[:, None]
            summands.append(cross([*pieces[:i], slope, *pieces[i + 1 :]]))
    return np.sum(summands, axis=0)
