"""What a plot of expected responses can show behind them: the data, and each group's own line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.designs.data.table import read_table
from regressax.designs.data.values import as_factor
from regressax.designs.matrix import GroupRows, require_response
from regressax.effects.averages import row_shares
from regressax.effects.effect import Effect
from regressax.effects.grids.grid import ReferenceGrid
from regressax.effects.grids.new_rows import read_rows
from regressax.effects.grids.predictors import count
from regressax.effects.grids.rows import DesignRows
from regressax.effects.scales.curves import Original
from regressax.effects.simulate import at_values
from regressax.errors import RegressaxError, check_choice, unknown
from regressax.families import LOG, Own

from .placement import BINS, NO_CELL, Placement, Pooled, sample_of


class Points(NamedTuple):
    cells: Array
    """For each point, the row of the effect's table that it belongs with."""
    along: Array
    """Its value of the predictor that a line runs along, if there is one."""
    heights: Array
    description: str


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

    @cached_property
    def _placement(self) -> Placement:
        return Placement(self.effect.design, self.grid, self.line)

    def points(self, partial: bool) -> Points:
        """The responses, or what is drawn plus each row's residual.

        Where single rows would pile up, as those of a rating do, they are pooled into means.
        """
        usable = np.flatnonzero(self._placement.cells != NO_CELL)
        rows = usable[sample_of(len(usable))]
        cells, width = self._placement.cells[rows], len(self.effect.question.categories) or 1
        along = (
            np.zeros(len(rows)) if self.line is None else self._placement.numbers(self.line)[rows]
        )
        observed, is_yes_or_no = self._observed(rows)
        observed = self._adjusted(observed, rows, along) if partial else self._as_shown(observed)

        what = "partial residuals" if partial else "the data"
        if len(rows) < len(usable):
            what = f"{what} of {len(rows):,} random rows"
        if width > 1 or (is_yes_or_no and (partial or len(np.unique(along)) <= BINS)):
            cells, along, observed, _ = self._placement.pooled(cells, along, observed)
            what = f"means of {what}"
        in_table = cells[:, None] * width + np.arange(width)
        return Points(in_table.ravel(), along.repeat(width), observed.ravel(), what)

    def subject_means(self, name: str) -> Points:
        """Each subject's observed mean in each cell, or in each stretch of a line."""
        question = self.effect.question
        # They are means of the same kind as the estimates: of the logs, say, or of the responses.
        takes_logs = question.model.family.median_link and not question.shows_curved_means
        before: Callable[[Array], Array] = np.asarray
        after: Callable[[Array], Array] = self._as_shown
        if takes_logs:
            before = question.link.apply
        elif question.wants_means:
            before = self._undone
        if takes_logs or question.wants_means:
            after = np.asarray
            if question.is_curved:
                after = question.link.inverse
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

    def _by_subject(self, name: str, transform: Callable[[Array], Array]) -> Pooled:
        design, data = self.effect.design, self.effect.question.observed.data
        if name in design.table.columns or data is None:
            check_choice("column in `points`", name, [*design.table.columns, "partial"])
            column = design.table.columns[name]
        else:
            column = read_table(data, [name], labelling=[name]).columns[name]
        subjects = as_factor(column).codes
        subjects = subjects if design.frame.complete is None else subjects[design.frame.complete]
        rows = np.flatnonzero((self._placement.cells != NO_CELL) & (subjects >= 0))
        along = (
            np.zeros(len(rows)) if self.line is None else self._placement.numbers(self.line)[rows]
        )
        values, shares = transform(self._observed(rows)[0]), row_shares(self.effect.question.model)
        return self._placement.pooled(
            self._placement.cells[rows], along, values, subjects[rows], shares[rows]
        )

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
        present = self._placement.present(
            grouping.groups.codes(design.frame.values), len(grouping.groups)
        )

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
            drawn = self._placement.drawn(
                effect.values.summarise(effect.style).estimate, rows, along
            )
            return self._undone(drawn + observed - eta)
        drawn = self._placement.drawn(effect.table(effect.style).estimate.to_numpy(), rows, along)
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
