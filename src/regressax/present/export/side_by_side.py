"""What a table may say of a fit, and several fits in one table."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from regressax.designs.comparable import same_rows
from regressax.designs.matrix import Design, require_response
from regressax.designs.recipe import Recipe
from regressax.effects.question import response_link
from regressax.families import Family
from regressax.frequentist.estimated import Estimated
from regressax.inference.fitted import Fitted, aliased
from regressax.inference.ratios import exponentiated, ratio_name
from regressax.inference.summary import Style
from regressax.present.digits import ratio_symbol
from regressax.present.prose.statements import unidentified
from regressax.present.results import Results
from regressax.words import figure, joined

EXPLAINED = {
    "r_squared": "R²",
    "adj_r_squared": "Adjusted R²",
    "r_squared_marginal": "Marginal R²",
    "r_squared_conditional": "Conditional R²",
}
LIKELIHOODS = {"log_lik": "Log-likelihood", "aic": "AIC", "bic": "BIC"}
SECTIONS = ("coefficients", "groups", "family")
_NUMBERS = ["estimate", "std_error", "lower", "upper", "statistic", "df", "p_value"]


@dataclass(frozen=True, eq=False)
class FitTable:
    recipe: Recipe
    family: Family
    parameters: pd.DataFrame
    """The columns of `.tidy()`, each row's `block`, and why it is `withheld`, if it is.

    The index has the section, the name, and a count that parts two rows of one name.
    """
    statistics: Mapping[str, float]
    """The counts of rows and groups, and then what `.glance()` has for a paper."""
    symbol: str
    """Of the test statistic."""
    scale: str
    """What follows the response's name: its event, and the link."""
    method: tuple[str, ...]
    cautions: tuple[str, ...]
    heading: str | None = None
    """Of the estimates, where they are not the coefficients themselves."""

    def as_ratios(self) -> "FitTable":
        about = self.recipe, self.family
        parameters, note = exponentiated(self.parameters, list(self.parameters.block), *about)
        return replace(
            self,
            parameters=parameters,
            scale=self.scale.rpartition(", on the ")[0],
            method=(note, *self.method),
            heading=ratio_name(*about).capitalize(),
        )


def fit_table(
    model: Fitted, tidy: pd.DataFrame, varcorr: pd.DataFrame | None, glance: pd.Series, level: float
) -> FitTable:
    """The model supplies the parameters that neither `.tidy()` nor `.varcorr()` has."""
    parameters, recipe = model.parameters, model.design.recipe
    table = pd.DataFrame({"estimate": parameters.values.mean(axis=1)}).reindex(columns=_NUMBERS)
    if varcorr is not None:
        rows = parameters.positions("sd", "cor")
        by_name = varcorr.reindex([parameters.names[row] for row in rows], columns=_NUMBERS)
        table.iloc[rows] = by_name.to_numpy()
    table.iloc[: len(tidy)] = tidy.reindex(columns=_NUMBERS).to_numpy()

    withheld, cautions = np.full(len(table), "", dtype=object), []
    withheld[parameters.positions("b")[model.undetermined.any(axis=1)]] = "entangled"
    withheld[np.flatnonzero(aliased(model))] = "aliased"
    if (withheld != "").any():
        names = joined([parameters.names[row] for row in np.flatnonzero(withheld)])
        cautions.append(
            f"No value is given for {names}. Some columns are aliased, so the data cannot tell "
            "these coefficients apart, and their values would depend on which was left out."
        )
    withheld[unidentified(model)] = "not identified"
    table.loc[withheld != ""] = np.nan
    if glance.get("singular", 0):
        cautions.append("The fit is singular: a variance or correlation is at its limit.")
    cautions += model.uncertain.as_printed().cautions()

    statistics = {"nobs": float(model.design.nobs)}
    statistics |= {f"n_{name}": float(len(groups)) for name, groups in recipe.groups.items()}
    statistics |= glance.filter([*EXPLAINED, *LIKELIHOODS]).dropna().to_dict()
    blocks = [block for block, names in parameters.blocks.items() for _ in names]
    table = table.assign(block=blocks, withheld=withheld).set_axis(_row_keys(model, blocks))
    method = (model.uncertain.method(Style(level)),)
    symbol = ratio_symbol(model.uncertain.df)
    family = model.requested_family if isinstance(model, Estimated) else model.family
    return FitTable(
        recipe, family, table, statistics, symbol, _scale(model), method, tuple(cautions)
    )


def _row_keys(model: Fitted, blocks: Sequence[str]) -> pd.MultiIndex:
    names, formula = list(model.parameters.names), model.design.recipe.formula
    if (formula.intercept or formula.plain_intercept) and "thresholds" not in model.parameters:
        names[model.parameters.positions("b")[0]] = "(Intercept)"  # which brms spells otherwise
    thresholds = model.parameters.positions("thresholds")
    for row, name in zip(thresholds, model.design.threshold_names, strict=True):
        names[row] = name  # which brms numbers
    sections = dict.fromkeys(model.parameters.coefficient_blocks, "coefficients")
    sections |= {"sd": "groups", "cor": "groups"}
    keys = pd.DataFrame({"section": [sections.get(b, "family") for b in blocks], "term": names})
    return pd.MultiIndex.from_frame(keys.assign(count=keys.groupby(list(keys)).cumcount()))


def _scale(model: Fitted) -> str:
    design, link = model.design, response_link(model.family).name
    has_event = design.outcome == "binary" and design.recipe.outcomes
    event = f" = {design.recipe.outcomes[-1]}" if has_event else ""
    if model.family.is_linear:
        return event
    return f"{event}, on the {link} scale"


def comparable_only(
    tables: Mapping[str, FitTable], designs: Mapping[str, Design], kinds: Mapping[str, Hashable]
) -> tuple[dict[str, FitTable], list[str]]:
    """Without the statistics that would mislead in one row, and with notes that say why.

    `kinds` has the kind of likelihood of each fit that has one.
    """
    hidden, notes = set[str](), []
    if reason := _likelihoods_differ([designs[name] for name in kinds], set(kinds.values())):
        hidden |= set(LIKELIHOODS)
        notes.append(f"Likelihoods, AIC and BIC are left out, as {reason}.")
    explaining = [t.recipe for t in tables.values() if t.statistics.keys() & EXPLAINED.keys()]
    if reason := _variances_differ(explaining):
        hidden |= set(EXPLAINED)
        notes.append(f"R squared is left out, as {reason}.")
    kept = {
        name: replace(t, statistics={k: v for k, v in t.statistics.items() if k not in hidden})
        for name, t in tables.items()
    }
    return kept, notes


def _likelihoods_differ(designs: Sequence[Design], kinds: set[Hashable]) -> str | None:
    if not all(same_rows(designs[0], other) for other in designs[1:]):
        return "the fits differ in their response, rows, weights or trials"
    if len(kinds) > 1:
        return (
            "the fits have different kinds of likelihood: discrete and continuous, or REML with "
            "other fixed effects or beside maximum likelihood"
        )
    return None


def _variances_differ(recipes: Sequence[Recipe]) -> str | None:
    responses = {require_response(recipe.formula): recipe for recipe in recipes}
    if len({recipe.inputs_of(node) for node, recipe in responses.items()}) < len(responses):
        return "the fits have one response on different scales"
    if len({recipe.formula.intercept for recipe in recipes}) > 1:
        return "it is measured from zero in a fit with no intercept"
    return None


def attributed(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Each note once, with the fits that it is about unless that is all of them."""
    about: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in dict.fromkeys(own):
            about.setdefault(note, []).append(name)
    return [
        note if len(names) == len(notes) else f"{joined(names)}: {note}"
        for note, names in about.items()
    ]


def merged_rows(indexes: Iterable[pd.Index]) -> list[tuple[Any, ...]]:
    """The rows of several fits, each once and by section."""
    rows = dict.fromkeys(row for index in indexes for row in index)
    return sorted(rows, key=lambda row: SECTIONS.index(row[0]))


def statistic_names(tables: Sequence[FitTable]) -> list[str]:
    """Those that any of the fits has: the counts first."""
    found = dict.fromkeys(name for table in tables for name in table.statistics)
    measures = [name for name in (*EXPLAINED, *LIKELIHOODS) if name in found]
    return [*(name for name in found if name not in measures), *measures]


@dataclass(frozen=True, eq=False)
class Compared:
    tables: Mapping[str, FitTable]
    level: float
    notes: Sequence[str] = ()


class SideBySide(Results):
    """Text, which keeps its numbers so that `export` can lay them out afresh."""

    _metadata: ClassVar[list[str]] = [*Results._metadata, "_compared", "_digits"]
    _compared: Compared
    _digits: int

    @classmethod
    def build(cls, compared: Compared, digits: int) -> "SideBySide":
        cautions = attributed({name: t.cautions for name, t in compared.tables.items()})
        table = cls.of(_as_text(compared.tables, digits), *cautions, *compared.notes)
        table._compared, table._digits = compared, digits
        return table

    def unedited(self) -> Compared | None:
        is_same = _as_text(self._compared.tables, self._digits).equals(pd.DataFrame(self))
        return self._compared if is_same else None


def _as_text(tables: Mapping[str, FitTable], digits: int) -> pd.DataFrame:
    def cell(estimate: float, lower: float, upper: float) -> str:
        if np.isnan(lower):
            return "" if np.isnan(estimate) else figure(estimate, digits)
        return f"{figure(estimate, digits)} [{figure(lower, digits)}, {figure(upper, digits)}]"

    def statistic(name: str, value: float) -> str:
        if name in LIKELIHOODS:  # whose differences matter, however large they are
            return f"{value:.1f}"
        return figure(value, digits) if name in EXPLAINED else f"{value:.0f}"

    rows = merged_rows(table.parameters.index for table in tables.values())
    totals, columns = statistic_names([*tables.values()]), {}
    for name, table in tables.items():
        ends = table.parameters[["withheld", "estimate", "lower", "upper"]].itertuples()
        cells = {row: withheld or cell(*numbers) for row, withheld, *numbers in ends}
        measures = {key: statistic(key, value) for key, value in table.statistics.items()}
        columns[name] = [cells.get(r, "") for r in rows] + [measures.get(k, "") for k in totals]
    return pd.DataFrame(columns, pd.Index([*(row[1] for row in rows), *totals], name="term"))
