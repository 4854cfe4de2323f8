"""What a plot of expected responses can show behind them: the data, and each group's own line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array, Numeric
from regressax.designs.matrix import GroupRows, require_response
from regressax.designs.table import Column, read_table
from regressax.designs.values import as_factor, label_of, payload
from regressax.errors import RegressaxError, check_choice, unknown
from regressax.families import LOG, Own

from .averages import row_shares
from .curves import Original
from .effect import Effect
from .grid import ReferenceGrid
from .new_rows import read_rows
from .predictors import count, positions
from .rows import DesignRows
from .simulate import at_values

MOST_POINTS = 20_000
MOST_GROUPS = 200
_BINS = 10
_NO_CELL = -1


def sample_of(total: int, most: int = MOST_POINTS) -> Array:
    """Positions in order: all of them, or the same random few every time."""
    return np.sort(np.random.default_rng(0).choice(total, min(total, most), replace=False))


class Points(NamedTuple):
    cells: Array
    """For each point, the row of the effect's table that it belongs with."""
    along: Array
    """Its value of the predictor that a line runs along, if there is one."""
    heights: Array
    description: str


class _Pooled(NamedTuple):
    cells: Array
    along: Array
    values: Array
    subjects: Array


class GroupLines(NamedTuple):
    heights: Array
    """Groups by rows of the effect's table. NaN where a group has no data."""
    description: str


@dataclass(frozen=True, eq=False)
class Overlays:
    effect: Effect
    line: str | None
    """The predictor that the estimates are drawn along, unless they are drawn as points."""

    @property
    def grid(self) -> ReferenceGrid:
        if self.effect.source is None or not self.effect.source.shown:
            raise RegressaxError(
                "`points` and `groups` need conditional effects or marginal means of a predictor."
            )
        return self.effect.source

    def points(self, partial: bool) -> Points:
        """The responses, or what is drawn plus each row's residual.

        Where single rows would pile up, as those of a rating do, they are pooled into means.
        """
        usable = np.flatnonzero(self._cells != _NO_CELL)
        rows = usable[sample_of(len(usable))]
        cells, width = self._cells[rows], len(self.effect.question.categories) or 1
        along = np.zeros(len(rows)) if self.line is None else self._numbers(self.line)[rows]
        observed, is_yes_or_no = self._observed(rows)
        observed = self._adjusted(observed, rows, along) if partial else self._as_shown(observed)

        what = "partial residuals" if partial else "the data"
        if len(rows) < len(usable):
            what = f"{what} of {len(rows):,} random rows"
        if width > 1 or (is_yes_or_no and (partial or len(np.unique(along)) <= _BINS)):
            cells, along, observed, _ = self._pooled(cells, along, observed)
            what = f"means of {what}"
        in_table = cells[:, None] * width + np.arange(width)
        return Points(in_table.ravel(), along.repeat(width), observed.ravel(), what)

    def subject_means(self, name: str) -> Points:
        """Each subject's observed mean in each cell, or in each stretch of a line."""
        question = self.effect.question
        # They are means of the same kind as the estimates: of the logs, say, or of the responses.
        takes_logs = question.model.family.median_link and not question.shows_curved_means
        before, after = self._undone if question.wants_means else np.asarray, self._as_shown
        if takes_logs or question.wants_means:
            before = question.link.apply if takes_logs else before
            after = question.link.inverse if question.is_curved else np.asarray
        means = self._by_subject(name, before)
        shown, width = sample_of(len(means.cells)), means.values.shape[1]
        cells = means.cells[shown, None] * width + np.arange(width)
        heights = after(means.values[shown]).ravel()
        return Points(
            cells.ravel(), means.along[shown].repeat(width), heights, f"the means by {name}"
        )

    def within_subject_ends(self, name: str) -> Array:
        """Each cell's interval without what its subjects' own levels add: cells by two ends.

        It is Cousineau's (2005), of each subject's means less their own mean. With Morey's (2008)
        correction for k cells, their variance is multiplied by k / (k - 1).
        """
        effect = self.effect
        if self.line or not effect.question.model.family.is_linear or effect.question.wants_means:
            raise RegressaxError(
                "Within-subject intervals are for a linear model's means in the cells of factors."
            )
        means = self._by_subject(name, np.asarray)
        rows = pd.DataFrame(
            {"subject": means.subjects, "cell": means.cells, "y": means.values[:, 0]}
        )
        own = rows.groupby("subject").y
        size = own.transform("size")
        if (size < 2).all():
            raise RegressaxError(
                f"No {name} has rows in two of these cells. Leave out `intervals`."
            )
        centred = ((rows.y - own.transform("mean")) * np.sqrt(size / (size - 1)))[size > 1]
        cells = centred.groupby(rows.cell).agg(["sem", "count"]).reindex(range(len(effect.grid)))
        margin = cells["sem"] * special.stdtrit(cells["count"] - 1, (1 + effect.style.level) / 2)
        middle = effect.values.summarise(effect.style).estimate
        ends = middle[:, None] + margin.to_numpy()[:, None] * [-1, 1]
        return np.sort(effect.curve(ends) if effect.curve else ends, axis=1)

    def _by_subject(self, name: str, transform: Callable[[Array], Array]) -> _Pooled:
        design, data = self.effect.design, self.effect.question.observed.data
        if name in design.table.columns or data is None:
            check_choice("column in `points`", name, [*design.table.columns, "partial"])
            column = design.table.columns[name]
        else:
            column = read_table(data, [name], labelling=[name]).columns[name]
        subjects = as_factor(column).codes
        subjects = subjects if design.frame.complete is None else subjects[design.frame.complete]
        rows = np.flatnonzero((self._cells != _NO_CELL) & (subjects >= 0))
        along = np.zeros(len(rows)) if self.line is None else self._numbers(self.line)[rows]
        values, shares = transform(self._observed(rows)[0]), row_shares(self.effect.question.model)
        return self._pooled(self._cells[rows], along, values, subjects[rows], shares[rows])

    def group_lines(self, name: str | bool) -> GroupLines:
        """Each level's expected response, with the effects of other grouping factors at zero."""
        question, design = self.effect.question, self.effect.design
        names, effects = list(design.recipe.groups), question.model.group_effects
        if effects is None:
            raise RegressaxError("This model has no group terms, so `groups` has no lines to draw.")
        if question.over == "data":
            raise RegressaxError("`groups` draws conditional lines. Leave out over='data'.")
        if name is not True and name not in names:
            raise unknown("grouping factor", name, names)
        which = 0 if name is True else names.index(str(name))
        grouping = design.recipe.groupings[which]
        present = self._present(grouping.groups.codes(design.frame.values), len(grouping.groups))

        rows, levels = self.grid.rows(), np.array(list(present), dtype=int)
        cell, level = np.divmod(np.arange(len(rows.x) * len(levels)), len(levels) or 1)
        rows = rows.map(lambda columns: columns[cell])
        groups = [GroupRows(np.full(len(cell), -1), z.T) for z in rows.z]
        groups[which] = GroupRows(levels[level], rows.z[which].T)
        shown = self._shown(*self._at_estimates(rows, groups))
        has_rows = np.array(list(present.values()), dtype=bool).T.reshape(-1, 1)
        heights = np.where(has_rows, shown, np.nan)
        shape = len(question.categories) or 1, count(self.grid.shown), len(levels)
        heights = heights.reshape(shape).T  # groups by cells by categories
        what = f"{len(present):,} of the {len(grouping.groups):,} levels of {grouping.name}"
        if len(present) == len(grouping.groups):
            what = f"each {grouping.name}"
        return GroupLines(heights.reshape(len(present), len(self.effect.grid)), what)

    def _column(self, name: str) -> Column:
        complete = self.effect.design.frame.complete
        column = self.grid.predictors.observed(name)
        return column if complete is None else column[complete]

    def _numbers(self, name: str) -> Array:
        return payload(self._column(name)).astype(float)

    def _positions(self, name: str, values: Sequence[Any], exact: bool) -> Array:
        """Which of some values of a predictor each row has or, of a number, is nearest to."""
        if exact or self.grid.predictors.levels(name):
            return as_factor(self._column(name)).codes_in([*map(label_of, values)]).astype(int)
        numbers, order = self._numbers(name), np.argsort(values)
        ordered = np.take(values, order)
        nearest = order[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, numbers)]
        return np.where(np.isnan(numbers), _NO_CELL, nearest)

    @cached_property
    def _cells(self) -> Array:
        """The cell of the grid that each complete row is in."""
        shown = self.grid.shown
        on_ticks = next(iter(shown)) if self.line is None else None
        each = [self._positions(name, values, name == on_ticks) for name, values in shown.items()]
        cells = np.ravel_multi_index(each, [*map(len, shown.values())], mode="clip", order="F")
        counts = (np.min(each, axis=0) >= 0) & (self.effect.design.frame.precision > 0)
        return np.where(counts, cells, _NO_CELL)

    @cached_property
    def _curves(self) -> Array:
        """For each cell, a number that it shares with the other cells of its line."""
        at = positions(self.grid.shown)
        others = [np.zeros_like(p) if name == self.line else p for name, p in at.items()]
        return np.ravel_multi_index(others, [*map(len, self.grid.shown.values())], order="F")

    @cached_property
    def _places(self) -> Array:
        """Where each cell lies along its line."""
        if self.line is None:
            return np.zeros(count(self.grid.shown))
        return np.take(self.grid.shown[self.line], positions(self.grid.shown)[self.line])

    def _observed(self, rows: Array) -> tuple[Array, bool]:
        """Rows by categories, as the family's mean would have them. Also whether all are 0 or 1."""
        question, design = self.effect.question, self.effect.design
        frame, name = design.frame, require_response(design.recipe.formula).text
        if question.parameter:
            raise RegressaxError("The data are of the response. Leave out `parameter` or `points`.")
        if design.has_categories:
            if question.is_score:
                return design.outcome_numbers[frame.y[rows].astype(int), None], False
            if not question.categories:
                raise RegressaxError(
                    "A rating has no place on the latent scale. Leave out `scale`."
                )
            return np.eye(len(question.categories))[frame.y[rows].astype(int)], True
        response = question.model.family.read(name, frame.y, frame.trials, frame.weights)
        with np.errstate(invalid="ignore"):  # a row of no trials has no point
            shares = np.asarray(response.y / question.model.family.size(response))[rows, None]
        return shares, design.outcome == "binary" and bool(np.all(response.trials == 1))

    def _as_shown(self, observed: Array) -> Array:
        question = self.effect.question
        if question.is_curved or question.model.family.is_linear:
            return self._undone(observed)
        if question.model.family.discrete:
            raise RegressaxError("The data have no place on the link's scale. Leave out `scale`.")
        return question.link.apply(observed)

    def _undone(self, values: Array) -> Array:
        transform = self.effect.question.undone
        return values if transform is None else transform.undo(values)

    def _adjusted(self, observed: Array, rows: Array, along: Array) -> Array:
        """Each row's response, had its other predictors and groups been those that are drawn."""
        effect, question = self.effect, self.effect.question
        family, (eta, own) = question.model.family, self._fitted(rows)
        if isinstance(effect.curve, Original) and not question.wants_means:
            drawn = self._drawn(effect.values.summarise(effect.style).estimate, rows, along)
            return self._undone(drawn + observed - eta)
        drawn = self._drawn(effect.table(effect.style).estimate.to_numpy(), rows, along)
        if family.is_linear:
            return drawn + self._undone(observed) - self._shown(eta, own)
        if not (family.discrete or question.is_curved):
            return drawn + question.link.apply(observed) - eta
        expected = self._shown(eta, own) if question.is_curved else family.mean(eta, own)
        expected = expected.reshape(-1, len(rows)).T
        if not family.discrete and question.link == LOG:  # whose errors multiply
            return drawn * observed / expected
        slope = 1.0 if question.is_curved else family.mean(eta, own, order=1)
        return drawn + (observed - expected) / slope

    def _drawn(self, estimates: Array, rows: Array, along: Array) -> Array:
        """The height of each row's line where the row is: rows by categories. NaN past its ends."""
        by_cell = estimates.reshape(len(self._curves), -1)
        heights = by_cell[self._cells[rows]]
        for curve in np.unique(self._curves) if self.line else ():
            cells = np.flatnonzero(self._curves == curve)
            cells = cells[np.argsort(self._places[cells])]
            on_it = self._curves[self._cells[rows]] == curve
            for k, line in enumerate(by_cell[cells].T):
                heights[on_it, k] = np.interp(
                    along[on_it], self._places[cells], line, np.nan, np.nan
                )
        return heights

    def _fitted(self, rows: Array) -> tuple[Array, Own]:
        """The linear predictor of some rows in their own groups, as a column."""
        model = self.effect.question.model
        return self._at_estimates(*read_rows(model, None, "fitted", self._needed)[rows].build())

    @property
    def _needed(self) -> list[str]:
        return [self.effect.question.subject, *self.effect.question.others]

    def _at_estimates(self, rows: DesignRows, groups: Sequence[GroupRows]) -> tuple[Array, Own]:
        """Or at the posterior means."""
        question = self.effect.question
        values = question.model.parameters.values.mean(axis=1, keepdims=True)
        fitted = question.model.group_effects
        effects = [fitted.values(i).mean(2, keepdims=True) for i in range(len(groups)) if fitted]
        return at_values(question, np.nan_to_num(values), rows, effects, groups, self._needed)

    def _shown(self, eta: Array, own: Own) -> Array:
        curve = self.effect.question.curve(own)
        return eta if curve is None else curve(eta)

    def _pooled(
        self, cells: Array, along: Array, values: Array, subjects: Numeric = 0, weights: Numeric = 1
    ) -> _Pooled:
        """Means in each cell or, along a line, at each of a few values or in each tenth of rows."""
        edges = np.unique(along)
        if len(edges) > _BINS:
            edges = np.quantile(along, np.arange(_BINS) / _BINS)
        subjects, weights = (np.broadcast_to(v, len(cells)) for v in (subjects, weights))
        keys = self._curves[cells] * (_BINS + 1) + np.searchsorted(edges, along, "right")
        keys = keys * (int(subjects.max(initial=0)) + 1) + subjects
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        sums = np.array([np.bincount(which, weights * column) for column in (along, *values.T)])
        means = sums / np.bincount(which, weights)
        return _Pooled(cells[first], means[0], means[1:].T, subjects[first])

    def _present(self, codes: Array, levels: int) -> dict[int, Array]:
        """For some groups, the cells where they have rows: on a line, from their first to last."""
        usable = (self._cells != _NO_CELL) & (codes >= 0)
        for name, held in self.grid.rest.items():
            if len(held) == 1 and name in self.grid.predictors.categorical:
                has_level = np.zeros(levels, dtype=bool)
                has_level[codes[(self._positions(name, held, True) == 0) & (codes >= 0)]] = True
                usable &= has_level[codes]
        candidates, found = np.unique(codes[usable]), {}
        for level in candidates[sample_of(len(candidates), MOST_GROUPS)].tolist():
            cells = np.unique(self._cells[usable & (codes == level)])
            low, high = np.full((2, len(self._curves)), [[np.inf], [-np.inf]])
            np.minimum.at(low, self._curves[cells], self._places[cells])
            np.maximum.at(high, self._curves[cells], self._places[cells])
            found[level] = (low[self._curves] <= self._places) & (
                self._places <= high[self._curves]
            )
        return found
