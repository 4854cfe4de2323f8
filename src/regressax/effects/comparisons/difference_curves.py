"""Differences between levels along a predictor, with bands that hold each whole curve at once.

A simultaneous band is made of pointwise intervals at a higher level: the one at which 95% of the
curves that the fit finds plausible stay inside all along (Ruppert, Wand and Carroll, 2003, 6.5).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.effects.effect import Effect
from regressax.effects.grids.predictors import At, Names, Predictors
from regressax.effects.means import POINTS, marginal_means
from regressax.effects.question import Question
from regressax.errors import RegressaxError
from regressax.inference.normal import Normal
from regressax.inference.uncertain import Uncertain
from regressax.words import joined

from . import contrasts
from .compare import compare, groups_of

_SIMULATED = 20_000


@dataclass(frozen=True, eq=False)
class Differences:
    effect: Effect
    along: str

    @property
    def keys(self) -> list[str]:
        """The columns that tell the curves apart."""
        return [str(name) for name in self.effect.grid if name != self.along]

    @cached_property
    def curves(self) -> list[Array]:
        """The rows of each, from left to right."""
        grid = self.effect.grid
        return [
            rows[np.argsort(grid[self.along].iloc[rows])] for rows in groups_of(grid, self.keys)
        ]

    @cached_property
    def table(self) -> pd.DataFrame:
        effect = self.effect
        plain = effect.table(effect.style).drop(
            columns=["statistic", "p_value", "p_direction"], errors="ignore"
        )
        ends = np.empty((len(plain), 2))
        for rows in self.curves:
            level = pointwise_level(effect.tested[rows], effect.style.level)
            ends[rows] = effect.table(replace(effect.style, level=level))[["lower", "upper"]].iloc[
                rows
            ]
        table = plain.assign(
            lower=ends[:, 0],
            upper=ends[:, 1],
            pointwise_lower=plain.lower,
            pointwise_upper=plain.upper,
            excludes_zero=(ends[:, 0] > 0) | (ends[:, 1] < 0),
        )
        return table.iloc[np.concatenate(self.curves)]

    def stretches(self, rows: Array) -> Iterator[pd.DataFrame]:
        """The runs of one curve's points at which its band is on one side of zero."""
        curve = self.table.loc[rows]
        side = np.sign(curve.estimate) * curve.excludes_zero
        for _, run in curve.groupby((side.diff() != 0).cumsum()):
            if run.excludes_zero.iloc[0]:
                yield run

    @property
    def stretch_table(self) -> pd.DataFrame:
        found = []
        for run in (run for rows in self.curves for run in self.stretches(rows)):
            along = run.iloc[:, self.effect.grid.columns.get_loc(self.along)]
            peak = run.estimate.abs().idxmax()
            keys = self.effect.grid.loc[peak, self.keys]
            found.append([*keys, along.iloc[0], along.iloc[-1], run.estimate[peak], along[peak]])
        return pd.DataFrame(found, columns=[*self.keys, "start", "end", "largest", "largest_at"])


def difference_curves(
    question: Question, spec: Names, along: str | None, by: Names | None, at: At, reverse: bool
) -> Differences:
    predictors = Predictors.asked(question.design, at, spec, by)
    names, within = predictors.resolve(spec), predictors.resolve(by)
    line, chosen = _line(predictors, along, [*names, *within]), predictors.read_at(at)
    if unlevelled := [n for n in names if len(chosen.get(n) or predictors.levels(n)) < 2]:
        raise RegressaxError(
            f"A difference curve is between levels, and {unlevelled[0]} has none. Name a factor, "
            f"or give two values, as in at={{{unlevelled[0]!r}: [0, 1]}}."
        )
    seen = predictors.moments(line)
    points = chosen.get(line) or np.linspace(seen.low, seen.high, POINTS).tolist()
    means = marginal_means(question, names, [line, *within], {**(at or {}), line: points}, "equal")
    scheme = contrasts.reversed_pairs if reverse else contrasts.all_pairs
    return Differences(compare(means, scheme, means.by, "none", "difference", False), line)


def _line(predictors: Predictors, along: str | None, taken: list[str]) -> str:
    numbers = [name for name in predictors.names if not (predictors.levels(name) or name in taken)]
    if along is None:
        recipe = predictors.design.recipe
        curved = predictors.read_by(recipe.all_variables[label].node for label in recipe.curves)
        candidates = [name for name in numbers if name in curved] or numbers
    else:
        candidates = [name for name in predictors.resolve(along) if name in numbers]
    if len(candidates) != 1:
        choices = f"one of {joined(numbers)}" if numbers else "a number, which this model lacks"
        raise RegressaxError(f"Say what the curves run along: `along` is {choices}.")
    return candidates[0]


def pointwise_level(curve: Uncertain, level: float) -> float:
    """That of the intervals which, together, hold the whole curve with the probability `level`."""
    curve = curve[np.flatnonzero(curve.estimable)]
    if isinstance(curve, Normal):
        root = (curve.loadings @ curve.covariance.root)[curve.std_error > 0]
        if not len(root):
            return level
        axes, sds, _ = np.linalg.svd(
            root / np.linalg.norm(root, axis=1)[:, None], full_matrices=False
        )
        root = (axes * sds)[:, sds > 1e-3]
        errors = root @ np.random.default_rng(0).standard_normal((root.shape[1], _SIMULATED))
        tails = special.ndtr(-np.abs(errors).max(axis=0))
    else:
        draws = curve.scenarios()
        draws = draws[np.ptp(draws, axis=1) > 0]
        shares = (draws.argsort(axis=1).argsort(axis=1) + 0.5) / draws.shape[1]
        tails = np.minimum(shares, 1 - shares).min(axis=0, initial=0.5)
    return max(level, float(1 - 2 * np.quantile(tails, 1 - level)))
