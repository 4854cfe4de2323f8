"""One design, factorised once, for many responses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.data.data_frames import as_frame, locate
from regressax.designs.data.source import InMemory
from regressax.designs.data.table import Table, read_column
from regressax.designs.expressions.evaluate import (
    Scope,
    inputs_of,
    learning_calls,
    require_numbers,
    undefined,
)
from regressax.designs.learning.learn import learn_calls
from regressax.designs.matrix import Design
from regressax.designs.prepare import prepare, refuse_additions, require_columns
from regressax.engines.leastsq.solve import FLOAT32_CONDITION, Solution
from regressax.engines.leastsq.triangle import scale_into_range
from regressax.errors import RegressaxError
from regressax.formula.terms import sides
from regressax.formula.tree import Name, Node
from regressax.frequentist.basis import solve_design
from regressax.padding import pad, padded_size
from regressax.refits.batches import Batches
from regressax.runtime import aligned_empty
from regressax.words import listing

from .least_squares import LeastSquaresFits, SharedColumns, SumsOfSquares, fit_stack

MAX_RESPONSES = 1_000_000


@dataclass(frozen=True, eq=False)
class Responses:
    """Many responses, and the design of their one right-hand side."""

    design: Design
    names: pd.Index
    values: Array
    """One response to a row, over all the rows of the data."""
    frame: pd.DataFrame
    contrasts: Any

    @classmethod
    def read(
        cls, formula: str, data: Any, responses: Any, contrasts: Any, weights: str | None
    ) -> "Responses":
        frame = as_frame(data)
        names, values = _read_responses(frame, responses)
        left, right = sides(formula if "~" in str(formula) else f"~ {formula}")
        if left is not None and not isinstance(left, Name):
            values = _transformed(left, names, values)
        spare = {
            *map(str, frame.columns.intersection(names)),
            *(inputs_of(left, ()) if left else ()),
        }
        design = prepare(
            f"~ {right.text}", frame, contrasts, weights, spare=spare, check=refuse_additions
        )
        return cls(require_columns(design), names, values, frame, contrasts)

    def targets(self, items: Array) -> Array:
        """Some responses, less any offset, in the rows that the design has."""
        first = int(items[0])
        last = int(items[-1])
        rows = self.design.frame.complete
        chosen = (
            self.values[first : last + 1] if last - first + 1 == len(items) else self.values[items]
        )
        values = np.asarray(chosen if rows is None else chosen[:, rows], dtype=float)
        return values if self.design.offset is None else values - self.design.offset

    def finite(self, items: Array, values: Array) -> Array:
        """The values of these responses, unless one is infinite."""
        if (infinite := np.isinf(values).any(axis=1)).any():
            culprits = listing(self.names[np.unique(items[infinite])], 3)
            raise RegressaxError(
                f"The responses {culprits} have infinite values. Set them to missing."
            )
        return values

    @property
    def _stand_in(self) -> str:
        return max(map(str, self.frame.columns), key=len, default="") + "_response"

    def design_of(self, item: int) -> Design:
        """That of one response alone, with the levels that its own rows have."""
        design, formula = self.design, self.design.recipe.formula
        inputs = [*design.table.columns, *design.recipe.inputs_of(*formula.removed)]
        needed = locate(inputs, list(self.frame.columns))
        data = self.frame[list(needed.values())].assign(**{self._stand_in: self.values[item]})
        text = f"{Name(self._stand_in).text} {formula.text}"
        spare = set(needed) - set(formula.dot)
        return prepare(
            text, data, self.contrasts, design.weights, spare=spare, check=refuse_additions
        )

    def reworded(self, error: RegressaxError) -> str:
        """An error about a `design_of`."""
        return str(error).replace(Name(self._stand_in).text, "the response")


def fit_many(many: Responses, batches: Batches) -> tuple[list[str], LeastSquaresFits]:
    """The terms that the least-squares fits have, and the fits."""
    design, n = many.design, many.design.profile.rows
    w, targets = design.frame.precision, many.targets
    solution = solve_design(design)
    fits = _fit_complete(design, solution, targets, len(many.names), w, batches)
    gappy = np.flatnonzero((~np.isfinite(fits.coefficients[:, solution.kept])).any(axis=1))
    if not len(gappy):
        return design.columns, fits

    size = padded_size(n)
    columns = pad(design.X, size).T

    def load(items: Array) -> tuple[Array, Array, Array]:
        y = pad(many.finite(gappy[items], targets(gappy[items])).T, size).T
        weights = np.where(np.isnan(y), 0, pad(w, size))
        return np.broadcast_to(columns, (len(y), *columns.shape)), y, weights

    fits.put(
        gappy,
        fit_stack(SharedColumns(design.recipe, solution.kept), load, len(gappy), size, batches),
    )
    # Missing values can take a level or some rank with them. Those responses are fitted alone.
    terms = design.columns
    for i in np.flatnonzero(fits.failure != "").tolist():
        terms, fits = _fit_alone(many, i, terms, fits)
    return terms, fits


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
) -> LeastSquaresFits:
    """Every response as if it had no missing value. One that needs more care comes out as NaN."""
    n, intercept, root = len(w), design.recipe.slopes.start, np.sqrt(w)
    size = padded_size(n)
    q = pad((solution.project(design.X.T, np.zeros(n))[0] * root).T, size)
    unscaled = np.where(solution.aliased, np.nan, np.linalg.norm(solution.to_coefficients, axis=1))

    def load(items: Array) -> tuple[Array, Callable[[Any], LeastSquaresFits]]:
        y, block = targets(items), aligned_empty((len(items), size))
        block[:, n:] = 0
        with np.errstate(invalid="ignore"):
            # Any typical value takes an offset out.
            shift = y[:, np.argmax(w)] if intercept else np.zeros(len(y))
            np.subtract(y, shift[:, None], out=block[:, :n])
            if design.weights:
                block[:, :n] *= root
            scale = scale_into_range(block, batches.hardware.dtype)

        def finish(results: Any) -> LeastSquaresFits:
            effects, rss = results[0] * scale[:, None], results[1] * scale**2
            b = effects @ solution.to_coefficients.T
            b[:, 0] += shift
            b[:, solution.aliased] = np.nan
            nobs, df = np.full((2, len(b)), [[solution.nobs], [solution.df_residual]], dtype=float)
            explained = (effects[:, intercept:] ** 2).sum(axis=1)
            if batches.hardware.dtype == np.float32:  # too close a fit is left for float64
                b[(effects**2).sum(axis=1) > FLOAT32_CONDITION**2 * rss] = np.nan
            return LeastSquaresFits.of(
                b, unscaled, SumsOfSquares(nobs, df, explained, rss, np.abs(shift) * root.max())
            )

        return block, finish

    fits: LeastSquaresFits = batches.run(
        "Fitting", project_responses, q, count=count, cells=size // 4, load=load
    )
    return fits


def _fit_alone(
    many: Responses, i: int, terms: list[str], fits: LeastSquaresFits
) -> tuple[list[str], LeastSquaresFits]:
    """Fit response `i` as `lm` does, with the levels and rank that its own rows have."""
    try:
        own = many.design_of(i)
    except RegressaxError as error:
        fits.failure[i] = many.reworded(error)
        return terms, fits
    solution = solve_design(own)

    new = [column for column in own.columns if column not in terms]
    wider = [
        np.pad(table, ((0, 0), (0, len(new))), constant_values=np.nan) if new else table
        for table in fits[:2]
    ]
    terms = terms + new
    fits = fits._replace(coefficients=wider[0], std_errors=wider[1])
    b, unscaled = np.full((2, 1, len(terms)), np.nan)
    at = [terms.index(own.columns[j]) for j in solution.kept]
    b[0, at] = solution.coefficients[solution.kept]
    unscaled[0, at] = np.linalg.norm(solution.to_coefficients[solution.kept], axis=1)
    effects = solution.effects[own.recipe.slopes.start :]
    level = solution.triangle.rows[0, -1] / np.sqrt(own.nobs)
    totals = np.array([own.nobs, solution.df_residual, effects @ effects, solution.rss, level])
    fits.put([i], LeastSquaresFits.of(b, unscaled, SumsOfSquares(*totals[:, None])))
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
