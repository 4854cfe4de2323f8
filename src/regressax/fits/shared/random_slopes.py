"""The check for a missing random slope that a mixed model's summary and report make."""

from dataclasses import dataclass
from functools import cached_property

from regressax.engines.penalised.groups import Groups
from regressax.errors import RegressaxError, RegressaxWarning, silenced, warn
from regressax.frequentist.checks.random_slopes import (
    as_written,
    confirmed,
    plainly_needed,
    slope_tests,
    wider_formula,
)
from regressax.present.missing_slopes import MissingSlopes
from regressax.present.page import Page
from regressax.present.prose.report import paragraphs

from .frequentist import Frequentist


@dataclass(frozen=True, eq=False, repr=False)
class ChecksSlopes(Frequentist):
    @property
    def _groups(self) -> Groups:
        assert self._model.groups is not None
        return self._model.groups

    @cached_property
    def _missing_slopes(self) -> MissingSlopes | None:
        """A score test picks the slopes, and one refit with them all confirms it."""
        model = self._model
        if not model.design.in_memory or model.design.recipe.formula.errors:
            return None
        tests = slope_tests(model, self._groups)
        if not (needed := plainly_needed(tests)):
            return None
        recipe = as_written(model.design).recipe
        formula = wider_formula(recipe, tests, needed)
        try:
            with silenced(RegressaxWarning):
                wider = self.update(formula)._model
        except RegressaxError:
            return MissingSlopes(recipe, needed, formula, None)
        needed = confirmed(needed, model, wider)
        return MissingSlopes(recipe, needed, formula, wider) if needed else None

    def _with_slope_check(self, summary: Page) -> Page:
        if not (missing := self._missing_slopes):
            return summary
        warn(missing.warning)
        return Page.of(*summary.blocks, "", *missing.blocks())

    def _with_slope_sentences(self, paragraph: str) -> Page:
        if not (missing := self._missing_slopes):
            return Page.of(paragraph)
        warn(missing.warning)
        return Page.of(paragraphs([paragraph], missing.sentences()))
