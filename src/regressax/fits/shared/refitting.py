"""What simulating from a fit gives: a parametric bootstrap, and the next study's power."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regressax.designs.recipe import Recipe
from regressax.effects.comparisons.hypothesis import Claims
from regressax.errors import RegressaxError, check_choice, check_count, check_fraction
from regressax.fits.migration_hints import with_migration_hints
from regressax.fits.power import Power, naming, read_question, read_sizes
from regressax.fits.results.resampled import plot_refits
from regressax.frequentist.estimated import KENWARD_ROGER, Estimated
from regressax.inference.fitted import aliased
from regressax.inference.summary import Style
from regressax.present.page import Page, frame_grid
from regressax.present.prose import methods, report
from regressax.refits.batches import MAX_REFITS, Batches
from regressax.refits.likelihood.analysis import Analysis
from regressax.refits.simulation.bootstrap import (
    ParametricRefits,
    calibrated_table,
    parametric_bootstrap,
    percentile_table,
)
from regressax.refits.simulation.significance import LikelihoodCounter, PowerQuestion
from regressax.refits.simulation.simulator import Simulator
from regressax.runtime import resolve_seed
from regressax.spec import Spec
from regressax.words import counted, figure, joined

from .interpret import Interpretable


class Plans:
    """A fit that can serve as the pilot of a study."""

    _model: Estimated
    _spec: Spec

    @with_migration_hints
    def power(
        self,
        effect: Mapping[str, float] | None = None,
        n: int = 1000,
        seed: int | None = None,
        *,
        along: str | None = None,
        sizes: Sequence[int] | None = None,
        term: str | Sequence[str] | None = None,
        hypothesis: Claims | None = None,
        test: str | None = None,
        alpha: float = 0.05,
        target: float = 0.8,
        device: Any = None,
        precision: str | None = None,
        block_size: int | None = None,
    ) -> Power:
        """The power of a study like this one to find the smallest `effect` of interest.

        `effect` gives coefficients their values, as in `{"voiced": 0.05}`, and those are the ones
        tested. Every other parameter is as fitted. `sizes` are numbers of levels of the grouping
        factor `along`, or of rows if there is none. The other arguments are those of `rx.power`.
        """
        if (
            not isinstance(effect, Mapping)
            or not effect
            or not all(map(_is_number, effect.values()))
        ):
            example = self._model.parameters.blocks["b"][-1:] or ["x"]
            raise RegressaxError(
                f"State the smallest effect that would matter: power({{{example[0]!r}: 0.5}}). "
                "Power for the effect that was observed would only restate its p-value."
            )
        if along is not None and sizes is None:
            raise RegressaxError(f"Give the numbers of levels of {along} to try, as `sizes`.")
        check_fraction("target", target, 0.8)
        n = check_count("n", n, 1, MAX_REFITS)
        seed = resolve_seed(seed)
        asked = read_question(alpha, term, hypothesis, test)._replace(coefficients=list(effect))
        batches, tables = Batches.choose(device, precision, block_size), {}
        pilot = Simulator.of(self._model).with_effects(effect)
        analysis = Analysis.like(self._model, self._spec.arguments.get("quadrature"))
        asked = asked._replace(terms=_stated_terms(self._model.design.recipe, effect, asked))
        groupings = [grouping.name for grouping in self._model.design.recipe.groupings]
        if along is None and len(groupings) == 1:
            along = groupings[0]
        if along is None and groupings and sizes is not None:
            raise RegressaxError(f"Say what `sizes` count, as in along={groupings[0]!r}.")
        for size in read_sizes(sizes):
            study = pilot if size is None else pilot.resized(along, size)
            counter = LikelihoodCounter.of(analysis, asked, batches, n)
            chunk = counter.refitter.chunk_size(study.rows)
            for data in study.data_sets((seed, size or 0), n, chunk):
                counter.add(data)
            with naming(size):
                tables[size] = [counter.table()]
        stated = joined([f"{name} = {figure(value)}" for name, value in effect.items()])
        others = "the overdispersion and every" if pilot.row_sd else "every"
        note = f"For {stated}, with {others} other parameter as it was fitted."
        if self._model.tests == KENWARD_ROGER:
            note += " The studies are tested by Satterthwaite's method."
        return Power.checked(
            tables, alpha, seed, target, f"Levels of {along}" if along else "Rows", note
        )


def _stated_terms(
    recipe: Recipe, effect: Mapping[str, float], asked: PowerQuestion
) -> Sequence[str]:
    """The terms to test. One with no stated effect would have the power of its observed one."""
    terms = {term.label: term.columns for term in recipe.terms if term.parts}
    stated = [label for label, at in terms.items() if any(recipe.columns[j] in effect for j in at)]
    for label in asked.terms:
        if label in terms and label not in stated:
            names = joined([recipe.columns[j] for j in terms[label]])
            raise RegressaxError(f"To test {label}, state its effect: give values to {names}.")
    if asked.method == "lrt" and not stated:
        raise RegressaxError("A likelihood-ratio test is of a term, and not of the intercept.")
    return asked.terms or (stated if asked.method == "lrt" else [])


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)


class Simulates(Plans):
    """A fit whose bootstrap is parametric."""

    @with_migration_hints
    def bootstrap(
        self,
        n: int = 1000,
        kind: str = "parametric",
        *,
        seed: int | None = None,
        device: Any = None,
        precision: str | None = None,
        block_size: int | None = None,
    ) -> "ParametricBootstrap":
        """Refit `n` sets of responses that are drawn from this fit, each with new group effects."""
        check_choice("`kind`", kind, ["parametric"])
        batches = Batches.choose(device, precision, block_size)
        quadrature = self._spec.arguments.get("quadrature")
        return ParametricBootstrap(parametric_bootstrap(self._model, quadrature, n, seed, batches))


@dataclass(frozen=True, eq=False, repr=False)
class ParametricBootstrap(Interpretable):
    """Refits to responses drawn from a fit. Its intervals keep their coverage with few groups."""

    _model: ParametricRefits

    @property
    def seed(self) -> int:
        return self._model.seed

    @property
    def singular(self) -> int:
        """How many refits have a variance or a correlation at its limit. They still count."""
        return int(self._model.singular.sum())

    @property
    def failed(self) -> int:
        """How many could not be fitted, as under separation. They are in no table."""
        return int((~self._model.succeeded).sum())

    @property
    def draws(self) -> pd.DataFrame:
        """Every parameter, one row per refit that succeeded, indexed by its number."""
        refits = self._model
        values = np.where(aliased(refits), np.nan, refits.draws.T)
        table = pd.DataFrame(values, columns=refits.parameters.names)
        return table[refits.succeeded].rename_axis("refit")

    def response(self, refit: int) -> pd.Series:
        """What one refit was fitted to: numbers, successes, counts, or ranks from zero."""
        refits = self._model
        item = check_count("refit", refit, 0, len(refits.failure) - 1)
        (values,) = refits.simulator.responses((refits.seed,), item, item + 1)
        return pd.Series(values, self.design.index[refits.simulator.origins])

    def tidy(
        self, level: float = 0.95, method: str = "calibrated", *, exponentiate: bool = False
    ) -> pd.DataFrame:
        """The original estimates of every parameter, with intervals.

        `"calibrated"` ones keep their coverage with few groups. `"percentile"` ones are R's.
        """
        tables = {"calibrated": calibrated_table, "percentile": percentile_table}
        check_choice("`method` for a parametric bootstrap", method, tables)
        return self._tidied(tables[method](self._model, Style(level)), exponentiate)

    def varcorr(self, level: float = 0.95) -> pd.DataFrame:
        """The standard deviations and correlations of the group effects, under brms's names."""
        super().varcorr(level)  # which refuses a model without any
        return self.tidy(level).iloc[self._model.parameters.positions("sd", "cor")]

    def plot(
        self, ax: Any = None, *, terms: Sequence[str] | None = None, level: float = 0.95
    ) -> Any:
        """Each parameter's refits, with its estimate and interval."""
        return plot_refits(self.tidy(level), self.draws, terms, ax)

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph, with these intervals."""
        model = self._model
        kind = ("mixed-effects " if model.simulator.fit.groups else "") + model.family.wording.model
        how = methods.bootstrap(model, "parametric", level, self.failed) + self._calibration
        return Page.of(report.paragraph(model, kind, how, self.tidy(level), level))

    @property
    def _calibration(self) -> list[str]:
        said = (
            "Those of standard deviations come from a chi-squared pivot that the refits calibrate."
        )
        return [said] if self._model.simulator.fit.groups else []

    def summary(self) -> Page:
        notes = [self._model.uncertain.method(Style()), *self._calibration]
        if self.singular:
            notes.append(
                f"A variance or correlation is at its limit in {counted(self.singular, 'refit')}."
            )
        if self.failed:
            notes.append(f"Left out: {counted(self.failed, 'refit')} that failed.")
        return Page.of(
            f"Bootstrap (parametric, seed {self.seed}) of {self.design.recipe.formula.text}",
            frame_grid(self.tidy().reset_index()),
            *notes,
        )
