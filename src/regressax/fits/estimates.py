"""Estimates on a grid, which can be printed, plotted and compared."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regressax.effects import compare as comparisons
from regressax.effects.adjust import METHODS
from regressax.effects.effect import Effect
from regressax.effects.uncertain import Draws, Normal, Replicates, Style
from regressax.errors import RegressaxError, unknown
from regressax.frequentist.model import wald
from regressax.present.page import Page, Printable, frame_grid
from regressax.words import percent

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
        return self._table(Style(level, point or own.point, hdi))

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
        if not isinstance(values, Draws):
            raise RegressaxError("A least-squares fit has no draws. Use its .bootstrap(), or brm.")
        draws = values.values[:, isinstance(values, Replicates) :].T
        return pd.DataFrame(np.where(values.estimable, draws, np.nan))

    def pairwise(
        self, adjust: str = "tukey", *, compare: str = "difference", by: By = None
    ) -> "Estimates":
        """Every pair within each `by` group, as a `"difference"` or a `"ratio"`.

        For least squares `adjust` is `"tukey"`, `"holm"`, `"bonferroni"` or `"none"`.
        """
        return self._compare(comparisons.all_pairs, by, adjust, compare)

    def versus(
        self,
        control: Any = None,
        adjust: str = "holm",
        *,
        compare: str = "difference",
        by: By = None,
    ) -> "Estimates":
        """Each level against `control`, by default the first."""
        return self._compare(comparisons.against(control), by, adjust, compare)

    def contrast(
        self,
        weights: Mapping[str, Any],
        adjust: str = "none",
        *,
        compare: str = "difference",
        by: By = None,
    ) -> "Estimates":
        """Named weighted sums, as in `{"c_vs_ab": {"c": 1, "a": -0.5, "b": -0.5}}`."""
        return self._compare(comparisons.weighted(weights), by, adjust, compare)

    def interaction_contrasts(
        self, adjust: str = "none", *, compare: str = "difference", by: By = None
    ) -> "Estimates":
        """Differences of differences: each pair on one variable, across each pair on the next."""
        if by is None and self._effect.grid.shape[1] - len(self._effect.by) < 2:
            by = self._effect.by[1:]
        return self._compare(comparisons.crossed_pairs, by, adjust, compare)

    def _compare(self, scheme: comparisons.Scheme, by: By, adjust: str, kind: str) -> "Estimates":
        within = self._effect.by if by is None else [by] if isinstance(by, str) else by
        return Estimates(comparisons.compare(self._effect, scheme, within, adjust, kind))

    def joint_test(self) -> pd.Series:
        """For least squares, Wald's F test that all of these estimates are zero."""
        values = self._effect.values
        if not isinstance(values, Normal) or not values.estimable.all() or not values.df:
            raise RegressaxError("A joint test needs a least-squares fit, and estimable rows.")
        errors = np.where(values.std_error > 0, values.std_error, 1)
        basis, sizes, _ = np.linalg.svd(values.root / errors[:, None], full_matrices=False)
        basis = basis[:, sizes > 1e-7 * sizes[0]]  # pairs, for one, repeat each other
        statistic = wald(values.value / errors @ basis, basis.T @ (values.root / errors[:, None]))
        p = special.fdtrc(basis.shape[1], values.df, statistic)
        return pd.Series(
            {"statistic": statistic, "df": basis.shape[1], "df_residual": values.df, "p_value": p}
        )

    def plot(self, ax: Any = None, *, points: bool = False) -> Any:
        """Lines with bands, or points with intervals; `points` adds the raw data.

        A second variable sets the colour and further ones make panels. Returns the Axes.
        """
        from regressax.present.effect_plots import plot_effect

        return plot_effect(self._effect, self.table, ax, points)

    def plot_densities(self, ax: Any = None) -> Any:
        """The distribution of each estimate's draws."""
        from regressax.present.effect_plots import plot_densities

        return plot_densities(self._effect, self.draws.to_numpy().T, ax)

    def summary(self) -> Page:
        effect, table = self._effect, self.table
        notes = [*effect.notes, self._method()]
        if "estimable" in table:
            notes.append("Rows of NaN cannot be estimated: the data lack a cell that they need.")
        return Page.of(f"{effect.title}: {effect.quantity}", frame_grid(table), *notes)

    def _method(self) -> str:
        effect, level = self._effect, percent(self._effect.style.level)
        if isinstance(effect.values, Replicates):
            return (
                f"{level} percentile intervals from {effect.values.depth - 1:,} bootstrap refits."
            )
        if not isinstance(effect.values, Normal):
            return f"Posterior {effect.style.point}s with {level} credible intervals."
        method = METHODS[effect.families.method] if effect.families else ""
        adjusted = f", adjusted by {method}" if method else ""
        return (
            f"{level} confidence intervals on {effect.values.df:.0f} degrees of freedom{adjusted}."
        )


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
        return table[[*grids, *table.columns.difference(list(grids), sort=False)]]

    def plot(self, ax: Any = None, *, points: bool = False) -> Any:
        """One panel for each effect."""
        from regressax.present.canvas import drawn_on, panels

        axes = panels(len(self), ax, share=False)
        return drawn_on(
            [
                effect.plot(panel, points=points)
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
