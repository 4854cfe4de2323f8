"""`maximal`: the formula with every random slope that a design allows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from regressax.designs.expressions.evaluate import inputs_of, inputs_of_all
from regressax.designs.prepare import prepare
from regressax.errors import RegressaxError
from regressax.formula.read import read_formula
from regressax.formula.terms import sides
from regressax.formula.tree import Name
from regressax.frequentist.checks.random_slopes import allowed_slopes, with_slopes


def maximal(formula: str, data: Any, groups: str | Sequence[str] = ()) -> str:
    """The formula with an intercept and every slope that the design allows, for each grouping.

    A term gets a slope if it varies within the levels, and they have more rows than it would use
    up (Barr, Levy, Scheepers and Tily, 2013). Rows with a missing response do not count.

    Examples:
        >>> data = {"s": [1] * 4 + [2] * 4 + [3] * 4, "a": list("pq") * 6, "y": range(12)}
        >>> maximal("y ~ a * age", data | {"age": [20] * 4 + [30] * 8}, "s")
        'y ~ a * age + (1 + a | s)'

    Args:
        formula: In R's syntax. Any group terms are replaced, and their factors join `groups`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        groups: Grouping factors, such as `["subject", "item"]` or `"school/class"`.
    """
    names = [groups] if isinstance(groups, str) else list(groups)
    columns = list(map(str, getattr(data, "columns", data)))
    named = [Name(name).text if name in columns else name for name in names]
    given = read_formula(formula, columns, spare=names)
    named = [*dict.fromkeys([*(term.group for term in given.groups), *named])]
    if not named:
        raise RegressaxError("Name the grouping factors, as in groups=['subject', 'item'].")

    left, right = sides(formula)
    fixed = replace(given, groups=()).right_side if given.groups or given.dot else right.text
    intercepts = " + ".join(f"(1 | {name})" for name in named)
    response = [] if given.response is None else inputs_of(given.response, columns)
    # A column that is taken away still says which rows are complete, whatever its kind.
    unused = [name for name in response if name not in inputs_of_all(given.variables, columns)]
    gaps = "".join(f" - {Name(name).text}" for name in unused)
    design = prepare(f"~ {fixed} + {intercepts}{gaps}", data, check=lambda _: None)
    terms = with_slopes(design.recipe, allowed_slopes(design))
    return f"{left.text if left else ''} ~ {' + '.join([fixed, *(t.text for t in terms)])}".strip()
