"""ANOVA tables, estimates and t tests as sentences in APA style."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.effects.comparisons.compare import groups_of
from regressax.effects.effect import Effect
from regressax.effects.grids.predictors import show
from regressax.errors import RegressaxError, check_fraction
from regressax.formula.terms import variables_in
from regressax.frequentist.anova.effect_sizes import effect_sizes
from regressax.frequentist.anova.tables import TestTable
from regressax.frequentist.models.ttest import TTestResult
from regressax.present.page import Page
from regressax.present.results import Results
from regressax.words import counted, figure, joined

from . import apa
from .curves import describe_curve, runs_along
from .phrases import plain_name

_MOST_ROWS = 30
_MOST_CURVES = 10
_NO_TERMS = "The model has no term to test."
_NO_DF = (
    "A comparison on 0 degrees of freedom has no test: the two fits have as many parameters, and "
    "are one model written in two ways."
)
_BARE = ("contrast", "hypothesis", "of")


class AnovaTable(Results):
    """Tests of terms or between models, which can also be put into words."""

    _metadata: ClassVar[list[str]] = [*Results._metadata, "denominators", "formulas"]
    denominators: Array
    formulas: Sequence[str] = ()
    """Of the models that are compared, whose rows are numbered."""

    @classmethod
    def of_tests(cls, tests: TestTable) -> Self:
        frame, notes, formulas = tests.table, list(tests.notes), []
        if frame.index.name == "model":
            formulas = list(frame.index)
            frame = frame.set_axis(
                pd.Index([f"Model {i + 1}" for i in range(len(frame))], name="model")
            )
            notes = [
                *(f"{n}: {text}" for n, text in zip(frame.index, formulas, strict=True)),
                *notes,
            ]
            notes += [_NO_DF] if (frame.get("df", pd.Series()) == 0).any() else []
        table = cls.of(frame, *notes)
        table.formulas = formulas
        table.denominators = tests.denominators
        return table

    def effect_sizes(self, level: float = 0.95) -> pd.DataFrame:
        """Partial η² with its interval, partial ω² and Cohen's f, from each F and its df."""
        check_fraction("level", level, 0.95)
        f, error_df = self["statistic"], self.denominators
        if "f_statistic" in self:  # beside a likelihood ratio
            f, error_df = self["f_statistic"], self["df_denominator"].to_numpy()
        if not (rows := np.isfinite((error_df + f).to_numpy(float))).any():
            raise RegressaxError("Effect sizes need F tests, and this table has none.")
        sizes = effect_sizes(
            f.to_numpy(float)[rows],
            self["df"].abs().to_numpy(float)[rows],
            error_df[rows].astype(float),
            level,
        )
        keys = self.loc[
            rows, self.columns[: self.columns.get_loc("statistic") * (self.index.name is None)]
        ]
        return Results.of(pd.concat([pd.DataFrame(keys), sizes.set_axis(keys.index)], axis=1))

    def report(self) -> Page:
        """Each test in a sentence."""
        tests = [self._test(i) for i in range(len(self))]
        if self.index.name == "model":
            said = [
                f"Comparing {before} with {after} gave {test}."
                for before, after, test in zip(
                    self.formulas, self.formulas[1:], tests[1:], strict=False
                )
            ]
        elif self.index.name != "term":
            keys = self.columns[: self.columns.get_loc("statistic")]
            cells = [_cell(dict(row)) for _, row in self[keys].iterrows()]
            parts = [f"{cell.strip()}, {test}" for cell, test in zip(cells, tests, strict=True)]
            said = [f"{self.columns.name} gave, {'; '.join(parts)}."]
        else:
            said = [self.sentence(list(self.index.drop("Residuals", errors="ignore")))]
        return Page.of(apa.sentences([*said, *self.footnotes[len(self.formulas) :]]))

    def sentence(self, terms: Sequence[str]) -> str:
        """The tests of some terms."""
        parts = [f"for {term_name(term)}, {self._test(self.index.get_loc(term))}" for term in terms]
        kind, _, method = str(self.columns.name).partition(", ")
        how = f" ({method})" if method else ""
        return f"{kind} tests{how} gave, {'; '.join(parts)}." if parts else _NO_TERMS

    def _test(self, i: int) -> str:
        row, denominator = self.iloc[i], self.denominators[i]
        if np.isnan(row.p_value) and "aic" in row and i:
            before = self.iloc[i - 1]
            return (
                f"an AIC of {before.aic:.1f} against {row.aic:.1f}, and a BIC of {before.bic:.1f} "
                f"against {row.bic:.1f}"
            )
        if np.isnan(row.p_value):
            return "no test"
        if np.isfinite(row.get("f_statistic", np.nan)):  # beside a likelihood ratio
            if np.isinf(row.df_denominator):
                return apa.chi_squared_test(row.f_statistic * row.df, row.df, row.p_value)
            return apa.f_test(row.f_statistic, row.df, row.df_denominator, row.p_value)
        if np.isinf(denominator) and "df_residual" in row:  # an F, which is chi-squared over df
            return apa.chi_squared_test(row.statistic * row.df, row.df, row.p_value)
        if np.isinf(denominator):
            return apa.chi_squared_test(row.statistic, abs(row.df), row.p_value)
        test = apa.f_test(row.statistic, abs(row.df), denominator, row.p_value)
        if "generalized_eta_sq" in row:  # which is often small, and so has three places
            return f"{test}, generalised η² = {apa.share(row.generalized_eta_sq, 3)}"
        if "partial_eta_sq" not in row:
            return test
        return f"{test}, partial η² = {apa.share(row.partial_eta_sq)}"


class Ranking(Results):
    """Posteriors by their leave-one-out predictive density, the best first."""

    def report(self) -> Page:
        """The ranking in sentences."""
        best = self.iloc[0]
        said = [
            "We compared the models by their expected log predictive density (ELPD), from "
            "Pareto-smoothed leave-one-out cross-validation.",
            f"It was highest for {best.name}, at {best.elpd:.1f} (SE {best.se:.1f}).",
            *(
                f"For {name} it was {-row.elpd_diff:.1f} lower (SE of the difference "
                f"{row.dse:.1f})."
                for name, row in self.iloc[1:].iterrows()
            ),
        ]
        return Page.of(apa.sentences([*said, *self.footnotes]))


def term_name(label: str) -> str:
    names = [plain_name(node) for node in variables_in(label)]
    return f"the interaction of {joined(names)}" if len(names) > 1 else names[0]


def estimates_report(effect: Effect, table: pd.DataFrame) -> str:
    df, width = effect.tested.df, effect.grid.shape[1]
    kind = "CI" if df is not None else "interval"
    if along := runs_along(effect):
        return _curves_report(effect, table, along, kind)
    parts = []
    for i, (_, row) in enumerate(table.head(_MOST_ROWS).iterrows()):
        cell = _cell(dict(zip(map(str, effect.grid.columns), row.iloc[:width], strict=True)))
        if np.isnan(row.estimate):
            parts.append(f"not estimable{cell}")
        elif np.isnan(row.lower):
            parts.append(f"{figure(row.estimate)}{cell} (the data cannot show its error)")
        else:
            estimate, lower, upper = apa.shared_decimals(row.estimate, row.lower, row.upper)
            details = [apa.interval(lower, upper, effect.level_of(i), kind)]
            if df is not None and "p_value" in row:
                details.append(apa.t_test(row.statistic, df[i], row.p_value))
            if "p_direction" in row:
                details.append(f"probability of direction {apa.probability(row.p_direction)}")
            if "post_prob" in row and not np.isnan(row.post_prob):
                details.append(_odds(row))
            parts.append(f"{estimate}{cell} ({', '.join(details)})")
    if rest := len(table[_MOST_ROWS:]):
        parts.append(f"we leave out {counted(rest, 'other')} here")
    across = f" across {joined(effect.compared)}" if effect.compared else ""
    found = f"The {subject(effect)}{across} was {'; '.join(parts)}."
    return apa.sentences([found, *effect.notes, effect.method])


def _odds(claim: pd.Series) -> str:
    """For a claim about a posterior."""
    ratio = claim.get("evid_ratio", np.nan)
    said = f"evidence ratio {figure(ratio)}, " if np.isfinite(ratio) else ""
    note = f"; {claim['note']}" if claim.get("note") else ""
    return f"{said}posterior probability {apa.probability(claim.post_prob)}{note}"


def _curves_report(effect: Effect, table: pd.DataFrame, along: str, kind: str) -> str:
    grid, others = effect.grid, [name for name in effect.grid if name != along]
    across = f" across {joined(effect.compared)}" if effect.compared else ""
    curves, said = groups_of(grid, others), []
    for rows in curves[:_MOST_CURVES]:
        rows = rows[np.argsort(grid[along].to_numpy()[rows])]
        shape = describe_curve(effect, along, table.iloc[rows], grid[along].to_numpy()[rows], kind)
        cell = _cell({str(name): grid[name].iloc[rows[0]] for name in others})
        said.append(f"The {subject(effect)}{across}{cell} {shape}.")
    if rest := len(curves[_MOST_CURVES:]):
        said.append(f"We leave out {counted(rest, 'other curve')} here.")
    return apa.sentences([*said, *effect.notes, effect.method])


def subject(effect: Effect) -> str:
    """What is estimated, for the middle of a sentence."""
    quantity = effect.quantity
    is_heading = effect.null is not None  # ours, and not the name of a column
    return quantity[0].lower() + quantity[1:] if is_heading else f"estimated {quantity}"


def _cell(values: dict[str, Any]) -> str:
    named = [show(v) if name in _BARE else f"{name} = {show(v)}" for name, v in values.items()]
    if named and next(iter(values)) in _BARE and len(named) > 1:
        return f" for {named[0]} when {joined(named[1:])}"
    return f" for {joined(named)}" if named else ""


def t_test_report(test: TTestResult) -> str:
    ends = [
        end if np.isfinite(end) else 2 * test.estimate - other
        for end, other in ((test.lower, test.upper), (test.upper, test.lower))
    ]
    estimate, lower, upper = apa.shared_decimals(test.estimate, *ends)
    lower = "-∞" if np.isinf(test.lower) else lower
    upper = "∞" if np.isinf(test.upper) else upper
    if len(test.means) == 2:
        (first, a), (second, b) = test.means.items()
        places = len(estimate.partition(".")[2])
        found = (
            f"the mean of {test.description} was {a:.{places}f} for {first} and {b:.{places}f} for "
            f"{second}, a difference of {estimate}"
        )
    elif test.method.startswith("Paired"):
        found = f"the mean difference ({test.means.index[0]}) was {estimate}"
    else:
        found = f"the mean of {test.description} was {estimate}"
    sided = "" if test.alternative == "two-sided" else "one-sided "
    against = f" against {figure(test.mu, 6)}" if test.mu else ""
    method = test.method.lower().replace("welch", "Welch").replace(" sample", "-sample")
    details = [
        apa.interval(lower, upper, test.level, "CI"),
        apa.t_test(test.statistic, test.df, test.p_value),
        f"d = {test.cohens_d:.2f}",
    ]
    return (
        f"In a {sided}{method.replace('t-test', 't test')}{against}, {found}, {', '.join(details)}."
    )
