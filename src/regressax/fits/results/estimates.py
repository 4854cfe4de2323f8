"""Estimates on a grid, which can be printed, plotted and compared."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regressax.effects.comparisons import contrasts
from regressax.effects.comparisons.compare import compare as compare_effect
from regressax.effects.comparisons.compare import joint_tests
from regressax.effects.comparisons.null_values import tested_against
from regressax.effects.display.captions import advice
from regressax.effects.effect import Effect
from regressax.errors import RegressaxError, check_choice, unknown
from regressax.frequentist.anova.tables import TestTable
from regressax.inference.adjust import METHODS
from regressax.inference.summary import Style
from regressax.present.page import Note, Page, Printable, frame_grid
from regressax.present.prose.tables import AnovaTable, estimates_report, subject
from regressax.present.results import Results

By = str | Sequence[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Printable):
    """What `conditional_effects`, `marginal_means`, `slopes` and `hypothesis` give."""

    _effect: Effect

    @property
    def table(self) -> pd.DataFrame:
        """The grid's columns, then `estimate, std_error, lower, upper`, then any tests."""
        return self.tidy()

    def tidy(
        self, level: float | None = None, *, point: str | None = None, hdi: bool = False
    ) -> pd.DataFrame:
        """The table at another level or, from draws, with another point or interval."""
        own = self._effect.style
        level = own.level if level is None else level
        return Results.of(self._table(Style(level, point or own.point, hdi)))

    def _table(self, style: Style) -> pd.DataFrame:
        return self._effect.table(style)

    @property
    def held(self) -> dict[str, Any]:
        """The values at which the other predictors were fixed."""
        return dict(self._effect.held)

    @property
    def draws(self) -> pd.DataFrame:
        """From a posterior or bootstrap: one row per draw, one column per row of the table."""
        values = self._effect.shown
        if values.draws is None:
            raise RegressaxError("This kind of fit has no draws. Use its .bootstrap(), or brm.")
        return pd.DataFrame(np.where(values.estimable, values.draws.T, np.nan))

    def pairwise(
        self,
        adjust: str | None = None,
        *,
        compare: str = "difference",
        by: By = None,
        reverse: bool = False,
        across_groups: bool = False,
    ) -> "Estimates":
        """Every pair within each `by` group: earlier minus later, or the `reverse`.

        Args:
            adjust: `"tukey"` (the default), `"holm"`, `"bonferroni"`, `"sidak"`, `"fdr"` or
                `"none"`. Draws are never adjusted.
            compare: `"difference"`, `"ratio"`, `"odds_ratio"` or `"standardized"`.
            by: The variables within whose groups to compare; by default those of these estimates.
            reverse: Take later minus earlier.
            across_groups: Make one adjustment for all the groups, by default Šidák's.
        """
        pooled = across_groups and bool(self._within(by))
        if pooled and adjust == "tukey":
            raise RegressaxError("Tukey's method is for one set of pairs. Use 'sidak' or 'holm'.")
        scheme = contrasts.reversed_pairs if reverse else contrasts.all_pairs
        adjust = adjust or ("sidak" if pooled else "tukey")
        return Estimates(
            compare_effect(self._effect, scheme, self._within(by), adjust, compare, pooled)
        )

    def versus(
        self,
        control: Any = None,
        adjust: str = "holm",
        *,
        compare: str = "difference",
        by: By = None,
        across_groups: bool = False,
    ) -> "Estimates":
        """Each level against `control`, by default the first."""
        return self._compare(contrasts.against(control), by, adjust, compare, across_groups)

    def contrast(
        self,
        weights: Mapping[str, Any] | str,
        adjust: str = "none",
        *,
        compare: str = "difference",
        by: By = None,
        across_groups: bool = False,
    ) -> "Estimates":
        """`"polynomial"` trends, `"consecutive"` differences, or named weighted sums.

        Those are given as in `{"c_vs_ab": {"c": 1, "a": -0.5, "b": -0.5}}`.
        """
        return self._compare(contrasts.weighted(weights), by, adjust, compare, across_groups)

    def interaction_contrasts(
        self,
        adjust: str = "none",
        *,
        compare: str = "difference",
        by: By = None,
        across_groups: bool = False,
    ) -> "Estimates":
        """Differences of differences: each pair on one variable, across each pair on the next."""
        if by is None and self._effect.grid.shape[1] - len(self._effect.by) < 2:
            by = self._effect.by[1:]
        return self._compare(contrasts.crossed_pairs, by, adjust, compare, across_groups)

    def _compare(
        self, scheme: contrasts.Scheme, by: By, adjust: str, kind: str, across_groups: bool
    ) -> "Estimates":
        check_choice("`adjust`", adjust, [method for method in METHODS if method != "tukey"])
        within = self._within(by)
        return Estimates(compare_effect(self._effect, scheme, within, adjust, kind, across_groups))

    def _within(self, by: By) -> Sequence[str]:
        if by is None:
            return self._effect.by
        return [by] if isinstance(by, str) else by

    def test(
        self, null: float | None = None, side: str = "two-sided", margin: float | None = None
    ) -> "Estimates":
        """Test each estimate against a value. A posterior gives the claim's probability.

        Args:
            null: On the estimates' own scale, as 0.5 for chance. By default 0, or 1 for ratios.
            side: `"two-sided"`, `"greater"` or `"less"`.
            margin: Test that the estimate is within this of `null` (equivalence) or, with a
                `side`, that it falls short by less than this (non-inferiority).
        """
        return Tests(*tested_against(self._effect, null, side, margin))

    def joint_test(self, by: By = None) -> pd.Series | pd.DataFrame:
        """Wald's F test that all of these estimates are zero, with a row for each `by` group.

        Of `.pairwise()` comparisons, that is the test of a simple effect. `by=[]` pools them.
        """
        within = self._within(by)
        table = joint_tests(self._effect, within)
        if not within:
            return table.iloc[0].rename(None)
        title = f"Joint tests that every {subject(self._effect)} is zero"
        table = table.rename_axis(columns=title)
        return AnovaTable.of_tests(TestTable(table, table.df_residual.to_numpy()))

    def plot(
        self,
        ax: Any = None,
        *,
        points: bool | str | None = None,
        groups: bool | str = False,
        caption: bool | str = True,
        intervals: str | None = None,
    ) -> Any:
        """Lines with bands, or points with intervals. Returns the Axes.

        A second variable sets the colour, line and marker, and further ones make panels.

        Args:
            ax: The Axes to draw on, one for each panel.
            points: True adds the data, and `"partial"` the partial residuals. A column such as
                `"subject"` adds each one's observed means, as it does by default after `aov`.
            groups: A grouping factor, or True for the first, adds each of its levels' own line.
            caption: False leaves out the note on intervals and held values. Text replaces it.
            intervals: `"model"` for the table's, or `"within"` for within-subject ones, which are
                the default after `aov`.
        """
        from regressax.present.plots.effects import plot_effect

        return plot_effect(self._effect, self.table, ax, points, groups, caption, intervals)

    def plot_densities(self, ax: Any = None) -> Any:
        """The distribution of each estimate's draws."""
        from regressax.present.plots.effects import plot_densities

        return plot_densities(self._effect, self.draws.to_numpy().T, ax)

    def report(self) -> Page:
        """These estimates in sentences for a paper."""
        return Page.of(estimates_report(self._effect, self.table))

    def _printed(self) -> tuple[pd.DataFrame, list[str]]:
        """The table, and what is too long for its cells."""
        return self.table, []

    def summary(self) -> Page:
        effect = self._effect
        table, notes = self._printed()
        notes += [*effect.notes, effect.method, *effect.values.cautions(), *advice(effect.question)]
        title = Note(f"{effect.title}: {effect.quantity}")
        return Page.of(title, frame_grid(table), *map(Note, notes))


@dataclass(frozen=True, eq=False, repr=False)
class Tests(Estimates):
    """Claims, with the evidence that their kind of fit has for them."""

    _evidence: pd.DataFrame

    def _table(self, style: Style) -> pd.DataFrame:
        return self._effect.table(style).assign(**self._evidence)

    def _printed(self) -> tuple[pd.DataFrame, list[str]]:
        table = self.table
        if "note" not in table:
            return table, []
        pairs = zip(table.hypothesis, table.note, strict=True)
        notes = [f"For {claim}, {note}." for claim, note in pairs if note]
        return table.drop(columns="note"), notes


@dataclass(frozen=True, eq=False, repr=False)
class EffectSet(Printable, Mapping[str, Estimates]):
    """Every default conditional effect of a model, by name."""

    _effects: Mapping[str, Estimates]

    def __getitem__(self, name: str) -> Estimates:
        return self._effects[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._effects)

    def __len__(self) -> int:
        return len(self._effects)

    @property
    def table(self) -> pd.DataFrame:
        """All the tables in one, told apart by a first level of the index."""
        table = pd.concat(
            {name: effect.table for name, effect in self.items()}, names=["effect", None]
        )
        grids = dict.fromkeys(
            n for e in self.values() for n in e.table.columns[: e._effect.grid.shape[1]]
        )
        return Results.of(table[[*grids, *table.columns.difference(list(grids), sort=False)]])

    def plot(
        self,
        ax: Any = None,
        *,
        points: bool | str | None = None,
        groups: bool | str = False,
        caption: bool | str = True,
    ) -> Any:
        """One panel for each effect, with the options of `Estimates.plot`."""
        from regressax.present.plots.canvas import drawn_on, panels

        axes = panels(len(self), ax, share=False)
        return drawn_on(
            [
                effect.plot(panel, points=points, groups=groups, caption=caption)
                for effect, panel in zip(self.values(), axes, strict=True)
            ]
        )

    def summary(self) -> Page:
        return Page.of(
            *[block for effect in self.values() for block in (*effect.summary().blocks, "")][:-1]
        )


def pick(
    chosen: str | Sequence[str] | None, names: Sequence[str], default: Sequence[int]
) -> list[int]:
    """The positions of some terms."""
    if chosen is None:
        return list(default)
    wanted = [chosen] if isinstance(chosen, str) else list(chosen)
    if strays := [name for name in wanted or [""] if name not in names]:
        raise unknown("term", strays[0], names)
    return [names.index(name) for name in dict.fromkeys(wanted)]
