"""Separate fits of one formula to many small sets of rows, stacked and solved together."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from regressax.arrays import Array, spans
from regressax.designs.data.source import InMemory
from regressax.designs.data.table import Table
from regressax.designs.expressions.evaluate import learning_calls, undefined
from regressax.designs.expressions.functions import bind
from regressax.designs.frame import Frame, Framer
from regressax.designs.learning.learn import learn_calls
from regressax.designs.matrix import Block, Design, require_response
from regressax.designs.prepare import require_columns
from regressax.designs.recipe import Recipe
from regressax.engines.leastsq.arrays import solve_one
from regressax.engines.leastsq.solve import ROUNDING
from regressax.engines.leastsq.triangle import scale_into_range
from regressax.errors import RegressaxError
from regressax.factorise import tolerances
from regressax.formula.tree import Call, Node
from regressax.frequentist.basis import solve_design
from regressax.refits.batches import Batches
from regressax.refits.failures import SINGULAR


class SumsOfSquares(NamedTuple):
    nobs: Array
    df_residual: Array
    explained: Array
    rss: Array
    level: Array
    """About how large a weighted value of the response is."""


class SharedColumns(NamedTuple):
    """What fits of one formula to different rows have in common."""

    recipe: Recipe
    kept: Array
    """The columns that are not aliased in all the rows together."""

    @classmethod
    def of(cls, design: Design) -> "SharedColumns":
        require_response(require_columns(design).recipe.formula)
        return cls(design.recipe, solve_design(design).kept)


class LeastSquaresFits(NamedTuple):
    """Many fits, one to a row. One that failed has NaN throughout, and a reason."""

    coefficients: Array
    std_errors: Array
    nobs: Array
    df_residual: Array
    sigma: Array
    r_squared: Array
    failure: Array

    @classmethod
    def blank(cls, count: int, width: int) -> "LeastSquaresFits":
        coefficients, unscaled = np.full((2, count, width), np.nan)
        return cls.of(coefficients, unscaled, SumsOfSquares(*np.full((5, count), np.nan)))

    @classmethod
    def join(cls, parts: Iterable["LeastSquaresFits"]) -> "LeastSquaresFits":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def of(cls, coefficients: Array, unscaled: Array, totals: SumsOfSquares) -> "LeastSquaresFits":
        """An exact fit has no errors: what is left of its response is only rounding."""
        nobs, df, explained, rss, level = totals
        rounding = ROUNDING**2 * (explained + nobs * level**2)
        with np.errstate(all="ignore"):
            sigma = np.sqrt(np.where((df > 0) & (rss > rounding), rss / df, np.nan))
            r_squared = np.where(explained + rss > rounding, explained / (explained + rss), np.nan)
        failure = np.full(len(rss), "", dtype=object)
        return cls(coefficients, sigma[:, None] * unscaled, nobs, df, sigma, r_squared, failure)

    def put(self, where: Any, fits: "LeastSquaresFits") -> None:
        for mine, theirs in zip(self, fits, strict=True):
            mine[where] = theirs


def solve_stack(batched: tuple[jax.Array, jax.Array, jax.Array], tolerance: jax.Array) -> Any:
    return jax.vmap(partial(solve_one, tolerance=tolerance))(*batched)


def fit_stack(
    shared: SharedColumns,
    load: Callable[[Array], tuple[Array, Array, Array]],
    count: int,
    rows: int,
    batches: Batches,
) -> LeastSquaresFits:
    """Fit `count` problems of `rows` rows. `load` gives their columns, responses and weights."""
    recipe, kept = shared
    width, intercept = len(kept), recipe.slopes.start
    single = batches.hardware.dtype == np.float32
    reason = f"{SINGULAR}, or too nearly so for float32" if single else SINGULAR

    def prepare(items: Array) -> tuple[Any, Callable[[Any], LeastSquaresFits]]:
        columns, y, weights = load(items)
        columns = columns[:, kept] if width < len(recipe.columns) else columns
        level = np.abs(np.where(weights > 0, y, 0) * np.sqrt(weights)).max(axis=1)
        shift = np.zeros((len(y), width + 1))
        scale = np.ones((len(y), width + 1))
        if single:  # offsets and units must go before the digits do
            data = np.where(weights[:, None] > 0, np.hstack([columns, y[:, None]]), 0)
            if intercept:
                shift[:, 1:] = (
                    np.einsum("bpn,bn->bp", data[:, 1:], weights)
                    / np.maximum(weights.sum(1), 1e-300)[:, None]
                )
            data = np.where(weights[:, None] > 0, data - shift[..., None], 0)
            scale = scale_into_range(data, batches.hardware.dtype)
            columns, y = data[:, :-1], data[:, -1]

        def finish(results: Any) -> LeastSquaresFits:
            b, root, effects, rss, ok = (np.array(part, dtype=float) for part in results)
            b[ok == 0] = root[ok == 0] = rss[ok == 0] = np.nan
            if single:
                b, root = b * scale[:, -1:] / scale[:, :-1], root / scale[:, :-1, None]
                b[:, 0] += shift[:, -1] - np.einsum("bp,bp->b", shift[:, :-1], b)
                root[:, 0] -= np.einsum("bp,bpq->bq", shift[:, :-1], root)
            nobs, unit = np.count_nonzero(weights, axis=1), scale[:, -1] ** 2
            explained = (effects[:, intercept:] ** 2).sum(axis=1) * unit
            coefficients, unscaled = np.full((2, len(b), len(recipe.columns)), np.nan)
            coefficients[:, kept], unscaled[:, kept] = b, np.linalg.norm(root, axis=2)
            df = np.where(ok, nobs - width, np.nan)
            fits = LeastSquaresFits.of(
                coefficients, unscaled, SumsOfSquares(nobs, df, explained, rss * unit, level)
            )
            fits.failure[ok == 0] = reason
            return fits

        return (columns, y, weights), finish

    cells = rows * (width + 2) * 2
    fits: LeastSquaresFits = batches.run(
        "Fitting", solve_stack, tolerances(recipe)[kept], count=count, cells=cells, load=prepare
    )
    return fits


def relearned(nodes: Iterable[Node]) -> list[Call]:
    """The calls that learn numbers, and so must learn again from each set of rows.

    Levels stay those of all the rows, so that a coefficient means the same in every fit.
    """
    return [call for call in learning_calls(nodes) if bind(call)[0].takes == "numbers"]


def frames_of_runs(
    framer: Framer, table: Table, sizes: Array, refused: dict[int, str]
) -> Iterator[tuple[Array, Frame]]:
    """Frames that cover runs of `sizes` rows, with the positions of their complete rows.

    A run whose own transforms cannot be learned is left out, and entered in `refused`.
    """

    def framed(rows: slice, framer: Framer) -> tuple[Array, Frame]:
        frame = framer(table[rows])
        positions = np.arange(rows.start, rows.stop)
        for node, count in frame.undefined.items():
            raise undefined(node, count)
        return positions if frame.complete is None else positions[frame.complete], frame

    if not (calls := relearned(framer.nodes)):
        yield framed(slice(0, len(table)), framer)
        return
    for run, rows in enumerate(spans(sizes.tolist())):
        try:
            learned = learn_calls(calls, InMemory(table[rows]), table.columns, framer.learned)
            yield framed(rows, replace(framer, learned=learned))
        except RegressaxError as error:
            refused[run] = str(error)


def fit_groups(
    shared: SharedColumns, weights: str | None, table: Table, sizes: Array, batches: Batches
) -> LeastSquaresFits:
    """Fit each run of `sizes` consecutive rows, as `lm` would fit it alone."""
    recipe, starts = shared.recipe, np.cumsum(sizes) - sizes
    columns, y, w = np.zeros((len(recipe.columns), len(table) + 1)), *np.zeros((2, len(table) + 1))
    refused: dict[int, str] = {}
    framer = Framer(recipe.formula, recipe.learned, weights)
    for at, frame in frames_of_runs(framer, table, sizes, refused):
        columns[:, at] = Block.of(recipe, frame).columns
        y[at] = frame.target
        w[at] = frame.precision

    # Groups are padded, with the spare row of no weight, to the next power of two.
    fits = LeastSquaresFits.blank(len(sizes), len(columns))
    heights = 2 ** np.ceil(np.log2(np.maximum(sizes, 32))).astype(int)
    for height in np.unique(heights).tolist():
        members = np.flatnonzero(heights == height)
        steps = np.arange(height)

        def load(
            items: Array, members: Array = members, steps: Array = steps
        ) -> tuple[Array, Array, Array]:
            groups = members[items, None]
            at = np.where(steps < sizes[groups], starts[groups] + steps, len(table))
            return columns.take(at, axis=1).transpose(1, 0, 2), y.take(at), w.take(at)

        fits.put(members, fit_stack(shared, load, len(members), height, batches))
    fits.failure[list(refused)] = list(refused.values())
    return fits
