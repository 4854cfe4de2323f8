"""`gam`, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from regressax.designs.prepare import (
    check_left_side,
    prepare,
    refuse_autoregression,
    require_columns,
)
from regressax.designs.smooths.learn import SmoothOptions
from regressax.errors import RegressaxError, RegressaxWarning, silenced, warn
from regressax.families import Family
from regressax.formula.terms import Formula
from regressax.frequentist.additive.checks import unmodelled_dependence, unmodelled_effects
from regressax.frequentist.additive.fit import fit_gam
from regressax.frequentist.additive.record import Smoothed
from regressax.frequentist.anova.parametric import parametric_table
from regressax.frequentist.checks import residuals
from regressax.inference.fitted import Fitted
from regressax.inference.smooths import parametric
from regressax.present.page import Note, Page
from regressax.present.prose import report, smooths
from regressax.present.prose.tables import AnovaTable
from regressax.present.results import Results
from regressax.present.summaries.additive import additive_summary
from regressax.runtime import resolve_seed
from regressax.spec import Spec

from .generalised import read_call, require_intercept, require_one_noise
from .migration_hints import with_migration_hints
from .shared.autocorrelation import HasSeries
from .shared.base import snapshot

_ENOUGH = 2.0  # the gain in restricted log likelihood below which a larger basis adds nothing


@with_migration_hints
def gam(
    formula: str,
    data: Any,
    family: str = "gaussian",
    *,
    link: str | None = None,
    tests: str | None = None,
    contrasts: Any = None,
    weights: str | None = None,
    knots: Mapping[str, Any] | None = None,
    **parameters: str | None,
) -> "Additive":
    """Fit a generalised additive model, as mgcv's `gam` does with `method = "REML"`.

    Examples:
        >>> x = np.linspace(0, 1, 60)
        >>> data = {"x": x, "y": np.sin(6 * x) + 0.2 * np.cos(50 * x)}
        >>> gam("y ~ s(x)", data).smooths().index.tolist()
        ['s(x)']

    Args:
        formula: In R's syntax, with smooths such as `s(time, by = group)`, `te(x, z)` and
            `s(time, speaker, bs = 'fs')`, any group terms, and `ar(time, series)`.
        data: A pandas, polars or Arrow table, or a dict of columns. It may be a Dask table for a
            Gaussian response with no `ar`.
        family: Any of `glmer`'s.
        link: By default the family's first.
        tests: By default the errors allow for the smoothness being estimated, for few groups and
            for overdispersion. `"asymptotic"` gives mgcv's.
        contrasts: A coding for each factor by name, or one for all.
        weights: As for `lmer` if the response is Gaussian, and otherwise as for `glm`.
        knots: For some variables, all their knots, or the two ends of a cycle.
        **parameters: A formula for any of the family's parameters, as in `sigma="~ s(time)"`.
    """
    chosen, formulas, method = read_call("gam", family, link, tests, parameters)
    if formulas:
        require_one_noise(chosen, weights)
    data = snapshot(data)
    design = prepare(
        formula,
        data,
        contrasts,
        weights,
        parameters=formulas,
        outcome=chosen.outcome,
        check=partial(_check, chosen),
        smoothing=SmoothOptions(knots),
    )
    call = {"family": family, "link": link, "tests": tests, "contrasts": contrasts}
    spec = Spec.of("gam", formula, **call, weights=weights, knots=knots, **formulas)
    return Additive(data, spec, fit_gam(require_columns(design), chosen, method))


def _check(family: Family, formula: Formula) -> None:
    check_left_side(formula, allow_trials=family.outcome == "binary")
    if formula.parameters or not family.is_normal:
        refuse_autoregression(formula)
    require_intercept(family, formula)


@dataclass(frozen=True, eq=False, repr=False)
class Additive(HasSeries):
    """A fit from `gam`. `.tidy()` has its parametric terms, and `.smooths()` the others."""

    _model: Smoothed

    _refit = gam

    @property
    def _tabled(self) -> Fitted:
        return parametric(self._model)

    @property
    def _method(self) -> list[str]:
        return [*smooths.additive_method(self._model), *smooths.smooths_in_brief(self._model)]

    @cached_property
    def _dependence(self) -> list[str]:
        if dependence := unmodelled_dependence(self._model):  # which the other check would mistake
            return [smooths.dependence_warning(dependence, self.design)]
        effects = unmodelled_effects(self._model)
        return [smooths.own_effects_warning(effects)] if effects else []

    def _warned(self) -> list[str]:
        for warning in self._dependence:
            warn(warning)
        return self._dependence

    def summary(self) -> Page:
        warnings = [block for text in self._warned() for block in ("", Note(f"Warning: {text}"))]
        return Page.of(*additive_summary(self._model).blocks, *warnings)

    def smooths(self) -> pd.DataFrame:
        """Each smooth's effective degrees of freedom, and the F test that it is zero."""
        return Results.of(self._model.smooths.table.drop(columns="most_edf"))

    def check_k(self) -> pd.DataFrame:
        """Whether each smooth's basis was large enough, from a refit in which it is twice as large.

        `gain` is how much that raises the restricted log likelihood. Up to 2 is `enough`.
        """
        tests, recipe, rows = self._model.smooths, self.design.recipe, []
        calls = {call.text: call for call in recipe.formula.all_smooths}
        for text in dict.fromkeys(tests.calls):
            smooth, is_own = recipe.smooths[text], np.array(tests.calls) == text
            if calls[text].is_random_effect or calls[text].is_fixed:
                continue
            wider = (
                self._with(text, calls[text].with_sizes(smooth.larger_sizes).text)
                if smooth.can_grow
                else self._model
            )
            gain = np.nan if self._model.family.is_quasi else wider.log_lik - self._model.log_lik
            for label, edf in tests.table.edf[is_own].items():
                larger = wider.smooths.table.edf[label]
                is_enough = larger - edf < 1 if np.isnan(gain) else gain <= _ENOUGH
                sizes = [int(np.prod(k)) for k in (smooth.sizes, smooth.larger_sizes)]
                rows.append([label, sizes[0], edf, sizes[1], larger, gain, is_enough])
        columns = ["term", "k", "edf", "larger_k", "larger_edf", "gain", "enough"]
        return Results.of(pd.DataFrame(rows, columns=columns).set_index("term"))

    def _with(self, old: str, new: str) -> Smoothed:
        """Refitted with one call in place of another, in every formula."""
        formula = self.design.recipe.formula
        given = {
            n: f.right_side for n, f in formula.parameters.items() if self._spec.arguments.get(n)
        }
        changes = {name: f"~ {right.replace(old, new)}" for name, right in given.items()}
        with silenced(RegressaxWarning):
            right = (formula.shared or formula).right_side
            return self.update(f". ~ {right.replace(old, new)}", **changes)._model

    @with_migration_hints
    def anova(self, type: int | str = 3, method: str | None = None) -> AnovaTable:
        """Wald's test of each parametric term. The smooths have theirs in `.smooths()`."""
        if method is not None:
            raise RegressaxError("For a likelihood ratio, compare two fits with rx.anova(a, b).")
        return AnovaTable.of_tests(parametric_table(self._model, type))

    def augment(self, seed: int | None = 0) -> pd.DataFrame:
        """Fitted values and residuals. After an `ar`, `std_residual` is what that leaves."""
        if self._model.is_linear_model:
            return Results.of(residuals.augment_linear(self._model))
        return Results.of(residuals.augment(self._model, resolve_seed(seed)))

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph."""
        model = self._model
        kind = "generalised additive model"
        kind += (
            ""
            if model.is_linear_model
            else f" ({model.family.name} family, {model.family.link.name} link)"
        )
        found = smooths.smooth_findings(model, level)
        text = report.paragraph(
            model, kind, smooths.additive_method(model), self.tidy(level), level, smooths=found
        )
        return Page.of(report.paragraphs([text], self._warned()))
