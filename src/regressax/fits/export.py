"""Tables for a paper."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from regressax.errors import RegressaxError, check_choice, check_count, warn
from regressax.frequentist.comparable import with_points
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.fit_statistics import statistics
from regressax.inference.fitted import Fitted
from regressax.inference.smooths import parametric
from regressax.present.bayes_factors import BayesFactor
from regressax.present.digits import ratio_symbol
from regressax.present.export.correlations import correlation_sheet
from regressax.present.export.fits import fits_sheet
from regressax.present.export.labels import Renamer
from regressax.present.export.sheet import SHOWN, Choices, Sheet, frame_sheet
from regressax.present.export.side_by_side import (
    LIKELIHOODS,
    Compared,
    FitTable,
    SideBySide,
    comparable_only,
    fit_table,
)
from regressax.present.export.text import UNICODE_FONT, beyond_pdflatex, latex, markdown, web_page
from regressax.present.page import visible
from regressax.present.prose.tables import AnovaTable
from regressax.present.results import Results
from regressax.storage.netcdf import PathLike, as_path, replace_file
from regressax.words import listing, percent

from .aov import RepeatedMeasures
from .batched import ManyFits
from .cor_test import CorrelationTest
from .power import Power
from .results.difference_curves import DifferenceCurves
from .results.estimates import EffectSet, Estimates
from .results.resampled import CrossValidation, PermutationTest
from .shared.base import Fit, named
from .shared.interpret import Interpretable
from .t_test import TTest

_MOST_CELLS = 50_000


@runtime_checkable
class HasLikelihood(Protocol):
    @property
    def likelihood_kind(self) -> Hashable: ...


def side_by_side(
    *fits: Fit | Mapping[str, Fit], level: float = 0.95, digits: int = 3, **by_name: Fit
) -> pd.DataFrame:
    """A column of `estimate [lower, upper]` for each fit, which `export` can lay out.

    Statistics that cannot be compared between the fits are left out, with a footnote.
    """
    found = named(fits, by_name)
    if not found or not all(isinstance(fit, Fit) for fit in found.values()):
        raise RegressaxError("side_by_side takes one or more fits, as from lm, lmer or brm.")
    tables = {name: _table_of(fit, level) for name, fit in found.items()}
    designs = {name: fit.design for name, fit in found.items()}
    models = {name: fit._model for name, fit in found.items()}
    kinds = {name: m.likelihood_kind for name, m in models.items() if isinstance(m, HasLikelihood)}
    tables, notes = comparable_only(_by_one_approximation(tables, models), designs, kinds)
    return SideBySide.build(Compared(tables, level, notes), check_count("digits", digits, 1, 17))


def _by_one_approximation(
    tables: Mapping[str, FitTable], models: Mapping[str, Fitted]
) -> dict[str, FitTable]:
    """With the likelihoods of the finest quadrature that any of the fits has."""
    estimated = {name: model for name, model in models.items() if isinstance(model, Estimated)}
    points, found = max((m.quadrature for m in estimated.values()), default=1), dict(tables)
    for name, model in estimated.items():
        if (finer := with_points(model, points)) is not model:
            table, criteria = tables[name], {k: statistics(finer)[k] for k in LIKELIHOODS}
            note = f"The likelihood, AIC and BIC are from a refit with {finer.quadrature} points."
            found[name] = replace(
                table, statistics={**table.statistics, **criteria}, cautions=(*table.cautions, note)
            )
    return found


def _table_of(fit: Interpretable, level: float) -> FitTable:
    tidy = fit.tidy(level)
    model = parametric(fit._model)
    varcorr = fit.varcorr(level) if model.design.recipe.groupings else None
    tidy = tidy if model is fit._model else tidy[tidy.index.isin(model.parameters.names)]
    if not isinstance(fit, Fit):  # a bootstrap
        return fit_table(model, tidy, varcorr, pd.Series(dtype=float), level)
    table = fit_table(model, tidy, varcorr, fit.glance(), level)
    return replace(table, method=(*table.method, *fit._method))


def export(
    result: Any,
    path: PathLike,
    *,
    show: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    caption: str | None = None,
    notes: str | Sequence[str] = (),
    digits: int | None = None,
    level: float | None = None,
    exponentiate: bool = False,
) -> None:
    """Write a journal's table to Word, LaTeX, HTML or Markdown.

    Args:
        result: A fit, `side_by_side`, estimates, a test, an ANOVA table or any DataFrame.
        path: Ends in `.docx`, `.tex`, `.html` or `.md`. If writing fails, an earlier file stays.
        show: What stands beside each estimate: any of `"se"`, `"ci"`, `"statistic"` and `"p"`.
            By default all of them, and for fits side by side the interval.
        labels: New text for variables, levels, whole rows or headings, by their names.
        caption: Goes above the table.
        notes: Go below it, after those that say how it was computed.
        digits: The decimals of estimates. By default two, or more where errors are small.
        level: Of the intervals of a fit or of estimates.
        exponentiate: Give the coefficients of fits as odds ratios or rate ratios.
    """
    write = _writer(path)
    several = isinstance(result, SideBySide) and result.shape[1] > 1 and result.unedited()
    shown = (["ci"] if several else list(SHOWN)) if show is None else _listed(show)
    for choice in shown:
        check_choice("choice in `show`", choice, SHOWN)
    places = None if digits is None else check_count("digits", digits, 0, 10)
    layout = Choices(shown, places, Renamer(labels))
    sheet = (_ratios_sheet if exponentiate else _sheet)(result, layout, level)
    layout.rename.require_all_used()
    caption = sheet.caption if caption is None else str(caption)
    sheet = replace(sheet, caption=caption, notes=[*sheet.notes, *_listed(notes)])
    sheet = _printable(sheet)
    replace_file(path, write(sheet))
    if write is latex and (glyphs := beyond_pdflatex(sheet)):
        warn(
            f"pdflatex cannot set {listing(glyphs)}. Compile {path} by LuaLaTeX or XeLaTeX, with "
            rf"\usepackage{{fontspec}} and a font that has them: {UNICODE_FONT} for "
            "the IPA and Cyrillic."
        )


def _listed(texts: str | Sequence[str]) -> list[str]:
    return list(map(str, texts)) if pd.api.types.is_list_like(texts) else [str(texts)]


def _word(sheet: Sheet) -> bytes:
    try:
        from regressax.present.export.word import word
    except ImportError as error:
        raise RegressaxError("Writing Word files needs: pip install python-docx.") from error
    return word(sheet)


def _writer(path: PathLike) -> Callable[[Sheet], bytes]:
    writers = {
        ".docx": _word,
        ".tex": latex,
        ".html": web_page,
        ".md": markdown,
    }
    suffix = as_path(path).suffix.lower()
    check_choice("ending of `path`", suffix, writers)
    return writers[suffix]


def _ratios_sheet(result: Any, layout: Choices, level: float | None) -> Sheet:
    compared = result.unedited() if isinstance(result, SideBySide) and level is None else None
    if isinstance(result, Interpretable):
        chosen = 0.95 if level is None else level
        compared = Compared({"": _table_of(result, chosen)}, chosen)
    if compared is None:
        raise RegressaxError(
            "`exponentiate` is for a fit, or for side_by_side with its own `level`. For estimates, "
            "use compare='ratio' or 'odds_ratio'."
        )
    tables = {name: table.as_ratios() for name, table in compared.tables.items()}
    return fits_sheet(replace(compared, tables=tables), layout)


def _sheet(result: Any, layout: Choices, level: float | None) -> Sheet:
    chosen = 0.95 if level is None else level
    if isinstance(result, RepeatedMeasures) and level is None:
        sheet = _sheet(result.anova(), layout, None)
        return replace(sheet, notes=[*result._method, *sheet.notes])
    if isinstance(result, Interpretable):
        return fits_sheet(Compared({"": _table_of(result, chosen)}, chosen), layout)
    if isinstance(result, Estimates):
        table, effect = result.tidy(level), result._effect
        if level is not None:
            style = replace(effect.style, level=level)
            effect = replace(effect, question=replace(effect.question, style=style))
        notes = [*effect.notes, effect.method, *effect.values.cautions()]
        symbol = ratio_symbol(effect.values.df)
        sheet = frame_sheet(_sized(table), layout, notes, symbol, effect.level)
        return replace(sheet, caption=f"{effect.title}: {effect.quantity}")
    if isinstance(result, ManyFits | Power):
        table = _sized(result.tidy(chosen))
        notes = ["The intervals show the simulation's error."] if isinstance(result, Power) else []
        return frame_sheet(table, layout, notes, "t", percent(chosen))
    if level is not None:
        raise RegressaxError("This table's level is already set. Pass `level` where it is made.")
    if isinstance(result, SideBySide) and (compared := result.unedited()):
        return fits_sheet(compared, layout)
    if isinstance(result, TTest):
        sided = "" if result.alternative == "two-sided" else f", one-sided ({result.alternative})"
        notes = [f"{result.method.strip()} against {result.mu:g}{sided}."]
        return frame_sheet(result.tidy(), layout, notes, "t", percent(result.level))
    if isinstance(result, CorrelationTest):
        found = result._correlated
        if len(found.table) > 1 and found.square("estimate", 1).notna().sum().min() > 2:
            return correlation_sheet(found, layout)
        symbol = " or ".join(dict.fromkeys(filter(None, found.table.symbol)))
        table = result.tidy().rename_axis(columns=found.title)
        return frame_sheet(table, layout, found.about_tests, symbol, percent(found.level))
    if isinstance(result, PermutationTest):
        return frame_sheet(result.tidy(), layout, ["Freedman and Lane's permutation test."], "F")
    if isinstance(result, AnovaTable):
        symbol = "χ²" if np.isinf(result.denominators).any() else "F"
        return frame_sheet(result, layout, result.footnotes, symbol)
    table = _sized(_as_table(result))
    return frame_sheet(table, layout, table.footnotes if isinstance(table, Results) else ())


def _as_table(result: Any) -> pd.DataFrame:
    if isinstance(result, pd.DataFrame):
        return result
    if isinstance(result, pd.Series):
        return result.to_frame().T.reset_index(drop=True).infer_objects()
    if isinstance(result, DifferenceCurves):
        return result.stretches if len(result.stretches) else result.table
    if isinstance(result, EffectSet):
        return result.table.droplevel(1)
    if isinstance(result, BayesFactor | CrossValidation):
        return result.tidy()
    raise RegressaxError(
        f"export takes a fit, estimates, a test or a DataFrame, not {type(result).__name__}. For "
        "several fits, use side_by_side."
    )


def _sized(table: pd.DataFrame) -> pd.DataFrame:
    if not 0 < table.size <= _MOST_CELLS:
        raise RegressaxError(
            f"The table has {table.size:,} cells, but export takes 1 to {_MOST_CELLS:,}. For data, "
            "use .to_csv()."
        )
    return table


def _printable(sheet: Sheet) -> Sheet:
    """Control characters are spelt out: no format can hold them all."""
    columns = [
        column._replace(
            heading=visible(column.heading),
            cells=list(map(visible, column.cells)),
            spanner=visible(column.spanner),
        )
        for column in sheet.columns
    ]
    caption, *notes = (visible(" ".join(text.split())) for text in [sheet.caption, *sheet.notes])
    return replace(sheet, columns=columns, caption=caption, notes=notes)
