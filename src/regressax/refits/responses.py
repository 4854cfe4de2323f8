"""One design, factorised once, for many responses."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.evaluate import Scope, inputs_of, learning_calls, require_numbers, undefined
from regressax.designs.learn import learn_calls
from regressax.designs.matrix import Design
from regressax.designs.prepare import prepare, require_columns
from regressax.designs.source import InMemory
from regressax.designs.table import Table, as_frame, locate, read_column
from regressax.errors import RegressaxError
from regressax.formula.terms import sides
from regressax.formula.tree import Name, Node
from regressax.frequentist.basis import solve_design
from regressax.leastsq.solve import FLOAT32_CONDITION, Solution
from regressax.runtime import aligned_empty, host
from regressax.words import listing

from .batches import Batches, pad, padded_size
from .stacks import Fits, Plan, Totals, fit_stack

MAX_RESPONSES = 1_000_000


def fit_many(
    formula: str, data: Any, responses: Any, contrasts: Any, weights: str | None, batches: Batches
) -> tuple[Design, pd.Index, Fits, list[str]]:
    """The design, the responses' names, their fits, and the terms that the fits have."""
    frame = as_frame(data)
    names, values = _read_responses(frame, responses)
    left, right = sides(formula if "~" in str(formula) else f"~ {formula}")
    if left is not None and not isinstance(left, Name):
        values = _transformed(left, names, values)
    spare = {*map(str, frame.columns.intersection(names)), *(inputs_of(left, ()) if left else ())}
    design = require_columns(prepare(f"~ {right.text}", frame, contrasts, weights, spare=spare))

    rows, n = design.frame, design.profile.rows
    w = np.ones(n) if rows.weights is None else rows.weights
    complete = slice(None) if rows.complete is None else rows.complete

    def targets(items: Array) -> Array:
        first, last = int(items[0]), int(items[-1])
        run = last - first + 1 == len(items)
        chosen = (values[first : last + 1] if run else values[items])[:, complete]
        return np.asarray(chosen if rows.offset is None else chosen - rows.offset, dtype=float)

    solution = solve_design(design, host())
    fits = _fit_complete(design, solution, targets, len(names), w, batches)
    gappy = np.flatnonzero((~np.isfinite(fits.coefficients[:, solution.kept])).any(axis=1))
    if not len(gappy):
        return design, names, fits, design.columns

    size = padded_size(n)
    columns = pad(design.X, size).T

    def load(items: Array) -> tuple[Array, Array, Array]:
        y = pad(targets(gappy[items]).T, size).T
        if (infinite := np.isinf(y).any(axis=1)).any():
            culprits = listing(names[np.unique(gappy[items][infinite])], 3)
            raise RegressaxError(
                f"The responses {culprits} have infinite values. Set them to missing."
            )
        return np.broadcast_to(columns, (len(y), *columns.shape)), y, pad(w, size) * ~np.isnan(y)

    fits.put(gappy, fit_stack(Plan(design.recipe, solution.kept), load, len(gappy), size, batches))
    # Missing values can take a level or some rank with them. Those responses are fitted alone.
    terms = design.columns
    for i in np.flatnonzero(fits.failure != "").tolist():
        terms, fits = _fit_alone(design, frame, contrasts, values[i], i, terms, fits)
    return design, names, fits, terms


def project_responses(y: jax.Array, q: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Effects and residual sums of squares. Only a close fit needs its residuals formed."""
    effects, total = y @ q, (y**2).sum(axis=1)
    rss = total - (effects**2).sum(axis=1)
    cancels = (rss < total * (1e-4 if y.dtype == np.float64 else 1)).any()
    return effects, jax.lax.cond(
        cancels, lambda: ((y - effects @ q.T) ** 2).sum(axis=1), lambda: rss
    )


def _fit_complete(
    design: Design,
    solution: Solution,
    targets: Callable[[Array], Array],
    count: int,
    w: Array,
    batches: Batches,
) -> Fits:
    """Every response as if it had no missing value. One that needs more care comes out as NaN."""
    n, intercept, root = len(w), int(design.recipe.formula.intercept), np.sqrt(w)
    size = padded_size(n)
    q = pad((solution.project(design.X.T, np.zeros(n))[0] * root).T, size)
    unscaled = np.where(solution.aliased, np.nan, np.linalg.norm(solution.to_coefficients, axis=1))

    def load(items: Array) -> tuple[Array, Callable[[Any], Fits]]:
        y, block, scale = targets(items), aligned_empty((len(items), size)), np.ones(len(items))
        block[:, n:] = 0
        with np.errstate(invalid="ignore"):
            shift = y[:, np.argmax(w)] * intercept  # any typical value takes an offset out
            np.subtract(y, shift[:, None], out=block[:, :n])
            if design.weights:
                block[:, :n] *= root
            if batches.hardware.dtype == np.float32:
                scale = np.maximum(np.abs(block).max(axis=1), 1e-300)
                block /= scale[:, None]

        def finish(results: Any) -> Fits:
            effects, rss = results[0] * scale[:, None], results[1] * scale**2
            b = effects @ solution.to_coefficients.T
            b[:, 0] += shift
            b[:, solution.aliased] = np.nan
            nobs, df = np.full((2, len(b)), [[solution.nobs], [solution.df_residual]], dtype=float)
            explained = (effects[:, intercept:] ** 2).sum(axis=1)
            if batches.hardware.dtype == np.float32:  # too close a fit is left for float64
                b[(effects**2).sum(axis=1) > FLOAT32_CONDITION**2 * rss] = np.nan
            return Fits.of(
                b, unscaled, Totals(nobs, df, explained, rss, np.abs(shift) * root.max())
            )

        return block, finish

    fits: Fits = batches.run(
        "Fitting", project_responses, q, count=count, cells=size // 4, load=load
    )
    return fits


def _fit_alone(
    design: Design,
    frame: pd.DataFrame,
    contrasts: Any,
    y: Array,
    i: int,
    terms: list[str],
    fits: Fits,
) -> tuple[list[str], Fits]:
    """Fit response `i` as `lm` does, with the levels and rank that its own rows have."""
    formula = design.recipe.formula
    name = max(map(str, frame.columns), key=len, default="") + "_response"
    needed = locate(
        [*design.table.columns, *design.recipe.inputs_of(*formula.removed)], list(frame.columns)
    )
    data = frame[list(needed.values())].assign(**{name: y})
    try:
        own = prepare(
            f"{Name(name).text} {formula.text}",
            data,
            contrasts,
            design.weights,
            spare=set(needed) - set(formula.dot),
        )
    except RegressaxError as error:
        fits.failure[i] = str(error).replace(Name(name).text, "the response")
        return terms, fits
    solution = solve_design(own, host())

    new = [column for column in own.columns if column not in terms]
    wider = [
        np.pad(table, ((0, 0), (0, len(new))), constant_values=np.nan) if new else table
        for table in fits[:2]
    ]
    terms, fits = terms + new, fits._replace(coefficients=wider[0], std_errors=wider[1])
    b, unscaled = np.full((2, 1, len(terms)), np.nan)
    at = [terms.index(own.columns[j]) for j in solution.kept]
    b[0, at] = solution.coefficients[solution.kept]
    unscaled[0, at] = np.linalg.norm(solution.to_coefficients[solution.kept], axis=1)
    effects = solution.effects[int(formula.intercept) :]
    level = solution.triangle.rows[0, -1] / np.sqrt(own.nobs)
    totals = np.array([own.nobs, solution.df_residual, effects @ effects, solution.rss, level])
    fits.put([i], Fits.of(b, unscaled, Totals(*totals[:, None])))
    return terms, fits


def _read_responses(frame: pd.DataFrame, responses: Any) -> tuple[pd.Index, Array]:
    """Their names, and their values with one response to a row."""
    if isinstance(responses, str):
        responses = [responses]
    if (
        isinstance(responses, list | tuple | pd.Index | np.ndarray)
        and len(responses)
        and isinstance(responses[0], str)
    ):
        responses = frame[list(locate(responses, list(frame.columns)).values())]
    elif isinstance(responses, pd.DataFrame | pd.Series):
        responses = pd.DataFrame(responses)
        if not responses.index.equals(frame.index):
            if not (responses.index.is_unique and frame.index.isin(responses.index).all()):
                raise RegressaxError(
                    "`responses` and `data` have different indexes, so their rows cannot be "
                    "matched. To match them by position, pass responses.to_numpy()."
                )
            responses = responses.loc[frame.index]
    elif isinstance(responses, np.ndarray | jax.Array) and responses.ndim in (1, 2):
        masked = np.ma.isMaskedArray(responses)
        responses = pd.DataFrame(responses if masked else np.asarray(responses), copy=False)
    else:
        responses = as_frame(responses)

    if len(responses) != len(frame) or not 0 < responses.shape[1] <= MAX_RESPONSES:
        raise RegressaxError(
            f"`responses` needs {len(frame):,} rows, as the data has, and 1 to {MAX_RESPONSES:,} "
            f"columns, but its shape is {responses.shape}."
        )
    if all(
        isinstance(dtype, np.dtype) and dtype.kind in "fiub"
        for dtype in set(responses.dtypes.to_numpy())
    ):
        values = responses.to_numpy()
        return responses.columns, values.T if values.dtype != object else values.T.astype(float)
    read = (
        require_numbers(Name(str(name)), read_column(str(name), column))
        for name, column in responses.items()
    )
    return responses.columns, np.array(list(read))


def _transformed(left: Node, names: pd.Index, values: Array) -> Array:
    """Each response put through the formula's left side, in place of its one variable."""
    if len(inputs := inputs_of(left, ())) != 1:
        raise RegressaxError(f"{left.text} must have one variable, which stands for each response.")
    calls, result = learning_calls([left]), np.empty(values.shape)
    index = pd.RangeIndex(values.shape[1])
    for i, column in enumerate(values):
        table = Table({inputs[0]: np.asarray(column, dtype=float)}, index)
        try:
            scope = Scope(table.columns, learn_calls(calls, InMemory(table), inputs, {}))
            result[i] = require_numbers(left, scope.rows(left, len(table)))
            if (flaws := scope.flaws(left, result[i])) and flaws[1].any():
                raise undefined(left, int(flaws[1].sum()))
        except RegressaxError as error:
            raise RegressaxError(f"For the response {names[i]!r}: {error}") from None
    return result
