"""From a formula and data to a design."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from regressax.arrays import Array, factor_of
from regressax.errors import RegressaxError, warn
from regressax.formula.read import read_formula
from regressax.formula.terms import Formula
from regressax.formula.tree import Call, Name, Node

from .data.data_frames import as_frame, column_names, header_of, is_dask, locate
from .data.source import InMemory, Partitioned
from .data.table import Table, read_table, with_columns
from .data.text import PLAIN_NUMBER, looks_like_numbers
from .data.values import Factor, Logical, Value, as_factor
from .expressions.dates import compared_with_dates
from .expressions.derived import factored
from .expressions.evaluate import inputs_of_all, learning_calls
from .frame import Framer, Outcome
from .learning.learn import learn_calls, learn_recipe
from .matrix import Block, Design
from .smooths.learn import SmoothOptions
from .smooths.main_effects import require_main_effects


def design(formula: str, data: Any, contrasts: Any = None) -> Design:
    """R's `model.matrix`, with the frozen recipe that builds the same columns from new data.

    Examples:
        >>> built = design("y ~ center(x) + g", {"y": [1, 4, 2], "x": [1, 2, 6], "g": list("aba")})
        >>> built.columns
        ['(Intercept)', 'center(x)', 'gb']
        >>> built.recipe.build({"x": [10], "g": ["b"]})
        array([[1., 7., 1.]])
    """
    return prepare(formula, data, contrasts, check=refuse_additions)


def refuse_smooths(formula: Formula) -> None:
    if formula.all_smooths:
        raise RegressaxError(
            f"{formula.all_smooths[0].text} is a penalised smooth, which gam and brm fit. For a "
            "curve of a fixed size here, use ns(x, df = 4)."
        )


def refuse_autoregression(formula: Formula) -> None:
    if formula.autoregression:
        raise RegressaxError(
            f"{formula.autoregression.call.text} is for a Gaussian response with one sigma, in gam "
            "or lmer. For others, give each series effects of its own, as in (1 | series)."
        )


def refuse_additions(formula: Formula, allow_trials: bool = False) -> None:
    """Refuse the parts of a formula that only some fits have."""
    refuse_smooths(formula)
    refuse_autoregression(formula)
    check_left_side(formula, allow_trials)


def check_left_side(
    formula: Formula, allow_trials: bool = False, allow_errors: bool = False
) -> None:
    """Refuse one that only other families have."""
    if formula.trials and not allow_trials:
        raise RegressaxError(
            "Successes out of trials need family='binomial', in glm, glmer or brm. For several "
            "responses, use lm_many."
        )
    if formula.errors and not allow_errors:
        raise RegressaxError(
            "Known standard errors make a meta-analysis, which lmer and brm fit, as in "
            "d | se(s) ~ 1 + (1 | study)."
        )
    if formula.weights:
        raise RegressaxError(
            f"`| weights()` is brm's. Here, pass weights={formula.weights!r} as an argument."
        )


def require_plain(formula: Formula) -> None:
    """Refuse what least squares cannot fit."""
    refuse_additions(formula)
    if formula.groups:
        raise RegressaxError(
            f"{formula.groups[0].text} is a group term, which least squares does not take. "
            "Use lmer, or brm."
        )


def prepare(
    text: str,
    data: Any,
    contrasts: Any = None,
    weights: str | None = None,
    cluster: str | None = None,
    spare: Collection[str] = (),
    *,
    parameters: Mapping[str, str] | None = None,
    outcome: Outcome = "numbers",
    check: Callable[[Formula], None] = require_plain,
    smoothing: SmoothOptions = SmoothOptions(),  # noqa: B008 (it is immutable)
) -> Design:
    """`design`, with the parts that only some fits have. `.` leaves out the `spare` columns.

    `check` refuses the formulas that the caller cannot fit, before any row is read.
    """
    for name, value in (("weights", weights), ("cluster", cluster)):
        if value is not None and not isinstance(value, str):
            raise RegressaxError(f"`{name}` is the name of a column. Add the values to the data.")
    frame = data if is_dask(data) else with_columns(data)
    header = column_names(header_of(frame), text)
    formula = read_formula(text, header, spare, parameters)
    if of_labels := _labels_in_smooths(formula, frame):
        formula = read_formula(text, header, spare, parameters, of_labels)
    check(formula)
    for caution in formula.cautions:
        warn(caution)

    if weights and formula.errors:
        raise RegressaxError("se() says how much each row counts. Leave out `weights`.")
    weights = weights or formula.weights
    unlearned = Framer(formula, {}, weights, cluster, outcome)
    nodes = [*unlearned.nodes, *unlearned.removed]
    used = [*inputs_of_all(nodes, header), *([cluster] if cluster else [])]
    unused = [name for name in inputs_of_all(formula.removed, header) if name not in used]
    measured = [node for node in nodes if node not in formula.grouping_variables]
    only_labels = set(used) - set(inputs_of_all([*measured, *formula.all_variables], header))
    labelling = factored(formula.all_variables) | only_labels | compared_with_dates(nodes)
    labels = locate([*used, *unused], header_of(frame))

    merging = [node for node in formula.grouping_variables if not _only_names_levels(node)]
    groups = only_labels - {cluster} - set(inputs_of_all(merging, header))
    read = partial(_read, used, labelling, groups, {name: labels[name] for name in unused})
    source = Partitioned(frame, labels, read) if is_dask(data) else InMemory(read(frame, None))
    framer = replace(unlearned, learned=learn_calls(learning_calls(nodes), source, used, {}))
    recipe, profile = learn_recipe(framer, source, contrasts, smoothing)
    recipe.check_width()
    found = Design(recipe, profile, source, weights, cluster, outcome)
    require_main_effects(found)
    if not recipe.penalised:
        return found
    factors = found.reduce("Reading the group terms", _group_factors, _merge_factors)
    scaled = tuple(factor / np.sqrt(found.nobs) for factor in factors)
    return replace(found, profile=replace(profile, group_factors=scaled))


def _labels_in_smooths(formula: Formula, frame: Any) -> list[str]:
    """Of the columns that an `fs` or `re` smooth names, those that hold no numbers."""
    nodes = (n for s in formula.all_smooths if s.factor for n in (*s.factor, *s.numbers))
    if not (names := list(dict.fromkeys(node.name for node in nodes if isinstance(node, Name)))):
        return []
    columns = read_table(frame._meta_nonempty if is_dask(frame) else frame, names, names).columns
    return [name for name in names if _holds_labels(columns[name])]


def _holds_labels(column: Value) -> bool:
    """Measurements that a stray cell has made text do not, so that they get their own error."""
    if not isinstance(column, Factor):
        return isinstance(column, Logical)
    labels = column.levels.labels
    has_fractions = any(re.search(r"\d[.,]\d", label) for label in labels)
    is_clean = all(map(PLAIN_NUMBER.fullmatch, labels))
    return is_clean or not (has_fractions and looks_like_numbers(dict.fromkeys(labels, 1)))


def _only_names_levels(node: Node) -> bool:
    match node:
        case Name() | Call("factor" | "as.factor", ((None, Name()),)):
            return True
    return False


def _group_factors(block: Block) -> list[Array]:
    values, counted = block.frame.values, block.frame.precision > 0
    factors = []
    for grouping in block.recipe.penalised:
        z = grouping.build_columns(values, len(counted))
        z = z if counted.all() else z[:, counted]
        if all(term.smooth for term in grouping.terms):  # wide, and safe to square
            sizes, axes = np.linalg.eigh(z @ z.T)
            z = axes * np.sqrt(np.maximum(sizes, 0))
        factors.append(factor_of(z.T))
    return factors


def _merge_factors(mine: list[Array], theirs: list[Array]) -> list[Array]:
    return [factor_of(np.vstack(pair)) for pair in zip(mine, theirs, strict=True)]


def require_columns(design: Design) -> Design:
    if not (design.columns or design.recipe.penalised or design.outcome == "choices"):
        raise RegressaxError(f"{design.recipe.formula.text!r} has no coefficient. Add a term.")
    return design


def _read(
    used: Collection[str],
    labelling: Collection[str],
    groups: Collection[str],
    unused: Mapping[str, Any],
    frame: Any,
    only: Collection[str] | None,
) -> Table:
    table = read_table(frame, used if only is None else only, labelling)
    # Numbers that only name groups get their labels once, and not in every block of every pass.
    named = {n: as_factor(column) for n, column in table.columns.items() if n in groups}
    table = replace(table, columns={**table.columns, **named})
    if only is None and unused:
        labels = list(unused.values())
        return replace(
            table, excluded=as_frame(frame, labels)[labels].isna().any(axis=1).to_numpy()
        )
    return table
