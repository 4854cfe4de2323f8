"""`aov`, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.bayes.default.columns import subject_terms
from regressax.bayes.default.linear import DefaultModel
from regressax.designs.cell_means import cell_means
from regressax.designs.data.data_frames import column_names
from regressax.designs.data.table import with_columns
from regressax.designs.data.values import payload
from regressax.designs.expressions.evaluate import learning_calls
from regressax.designs.matrix import Design
from regressax.designs.prepare import prepare
from regressax.effects.grids.predictors import Names, Predictors
from regressax.effects.question import Observed
from regressax.effects.scales.transforms import response_transform
from regressax.errors import RegressaxError, check_count, warn
from regressax.formula.read import read_formula, revise
from regressax.formula.strata import read_strata
from regressax.formula.tree import Name, Node
from regressax.frequentist.checks import diagnostics
from regressax.frequentist.models.repeated import (
    Measures,
    Repeated,
    fit_repeated,
    repeated_table,
    sphericity,
)
from regressax.present.page import Note, Page
from regressax.present.prose import report
from regressax.present.prose.findings import Findings
from regressax.present.prose.tables import AnovaTable
from regressax.present.results import Results
from regressax.present.summaries.repeated import design_sentences
from regressax.runtime import resolve_seed
from regressax.spec import Spec

from .migration_hints import with_migration_hints
from .shared.default_bayes_factors import Scale, WeighsTerms

_FEW_CODES = 6


@with_migration_hints
def aov(formula: str, data: Any, *, contrasts: Any = "sum") -> "RepeatedMeasures":
    """A within-subjects, between-subjects or mixed ANOVA, as afex gives it.

    Examples:
        >>> data = {"y": [1, 3, 2, 5, 4, 8], "id": [1, 1, 2, 2, 3, 3], "a": [1, 2] * 3}
        >>> aov("y ~ a + Error(id / a)", data).anova().statistic.round(3).to_dict()
        {'a': 27.0}

    Args:
        formula: With `Error(id / (a * b))` or `(a * b | id)` for the subjects and the factors
            within them. Every other term is between subjects, and is crossed with those. Without
            either, each row is a subject.
        data: A table of trials, which are averaged for each subject in each cell.
        contrasts: The coding of the coefficients in `.tidy()`. No test depends on it.
    """
    data = with_columns(data)
    strata = read_strata(formula, column_names(data.columns, formula))
    if strata.subject is None:
        design, measures = prepare(formula, data, contrasts), Measures()
    else:
        response, trials = strata.response, None
        if not isinstance(response, Name):
            trials = prepare(f"{response.text} ~ 1", data)
        found = cell_means(strata, data, trials)
        left, column = _averaged_response(response, trials, found.means)
        cells = replace(found.predictors, columns={**found.predictors.columns, **column})
        design = prepare(strata.crossed(left), cells, contrasts, cluster=strata.subject)
        measures = Measures(strata.within, found.trials, found.incomplete, found.left_out)
    _warn_of_codes(design)
    spec = Spec.of("aov", formula, contrasts=contrasts)
    kept = data.copy(deep=False) if isinstance(data, pd.DataFrame) else data
    return RepeatedMeasures(kept, spec, fit_repeated(design, measures))


def _averaged_response(
    node: Node, trials: Design | None, means: Array
) -> tuple[str, dict[str, Array]]:
    """A left side and a column that give the means. Effects can then undo a log, as for `lm`."""
    if isinstance(node, Name):
        return node.text, {node.name: means}
    if trials and not learning_calls([node]) and (transform := response_transform(trials)):
        return node.text, {transform.column: transform.undo(means)}
    return Name(node.text).text, {node.text: means}


def _warn_of_codes(design: Design) -> None:
    """afex makes a factor of every number, and R's own aov of none."""
    for label, variable in design.recipe.variables.items():
        if isinstance(variable.node, Name) and not variable.coding:
            values = np.unique(payload(design.frame.values[label]))
            if 2 < len(values) <= _FEW_CODES and (np.diff(values) == 1).all():
                warn(
                    f"{label} holds numbers, so it is a covariate with one slope. If "
                    f"{values[0]:g} to {values[-1]:g} stand for groups, write factor({label})."
                )


@dataclass(frozen=True, eq=False, repr=False)
class RepeatedMeasures(WeighsTerms):
    """A fit from `aov`. Its rows are the subjects' means in each cell.

    Coefficients, means and comparisons have the errors of the multivariate model, which does not
    assume sphericity.
    """

    _model: Repeated

    _refit = aov

    @property
    def formula(self) -> str:
        return self._spec.formula

    @property
    def _method(self) -> list[str]:
        return design_sentences(self._model)

    @property
    def _observations(self) -> Observed:
        return Observed(self._data if self.design.cluster is None else None, self.design.cluster)

    def summary(self) -> Page:
        said = [f"Formula: {self.formula.strip()}", *map(Note, self._method)]
        if self._model.measures.left_out:
            said.append("lmer would keep them.")
        tests = self.anova()
        brief = Results.of(tests.drop(columns=["mse", "partial_eta_sq"]), *tests.footnotes)
        return Page.of(*said, "", *brief.page().blocks)

    @with_migration_hints
    def anova(
        self,
        type: int | str = 3,
        method: str | None = None,
        *,
        correction: str = "GG",
        observed: Names | None = None,
    ) -> AnovaTable:
        """F tests, each against the error of its own stratum.

        Args:
            type: 3, 2 or 1, which differ if the groups between subjects differ in size.
            method: Leave it out: the likelihood-ratio tests of other fits need `lmer`.
            correction: Of the degrees of freedom, for a lack of sphericity: `"GG"` for Greenhouse
                and Geisser's, `"HF"` for Huynh and Feldt's, or `"none"`.
            observed: The predictors that were measured and not manipulated, such as age, whose
                variance generalised eta squared then counts as error.
        """
        if method is not None:
            raise RegressaxError(
                "A fit from aov has only F tests. Leave out `method`, or use lmer."
            )
        names = [observed] if isinstance(observed, str) else list(observed or ())
        return AnovaTable.of_tests(repeated_table(self._model, type, correction, names))

    def bayes_factor(
        self,
        term: str | Sequence[str] | None = None,
        *,
        scale: Scale | Mapping[str, Scale] | None = None,
        slopes: bool = True,
    ) -> Any:
        """The default Bayes factor for a term, or a table of each, with `lm`'s arguments.

        Both models keep the subjects' slopes, as JASP's do. `slopes=False` keeps only their
        intercepts, as BayesFactor's `anovaBF` does, which inflates the evidence where effects vary.
        """
        model = self._default_model if slopes else self._with_subjects(slopes=False)
        if len(self._model.measures.within) < 2:  # then the only slope is the residual
            return self._weighed(model, term, scale)
        note = (
            "Both models keep the subjects' slopes. BayesFactor's anovaBF leaves them out, which "
            "inflates the evidence where effects vary between subjects."
            if slopes
            else "As in BayesFactor's anovaBF, the subjects' slopes are left out, which inflates "
            "the evidence where effects vary between subjects."
        )
        return self._weighed(model, term, scale, note)

    @cached_property
    def _default_model(self) -> DefaultModel:
        return self._with_subjects(slopes=True)

    def _with_subjects(self, slopes: bool) -> DefaultModel:
        within = [Name(name).text for name in self._model.measures.within]
        return self._with_groups(subject_terms(self.design, within, self._model.subjects, slopes))

    def sphericity(self) -> pd.DataFrame:
        """Mauchly's test and both epsilons, for each term within subjects that needs them."""
        return Results.of(sphericity(self._model))

    def glance(self) -> pd.Series:
        """The counts, and the residual standard deviation of a subject's mean in a cell."""
        model = self._model
        counts = {"nobs": self.nobs, "subjects": model.subjects}
        counts["trials"] = model.measures.trials or self.nobs
        return pd.Series(counts | model.constants | {"df_residual": model.df_between}, dtype=float)

    def augment(self) -> pd.DataFrame:
        """Each subject's mean in each cell, with its fitted value and residual."""
        rows = diagnostics.augment(self._model)[["fitted", "residual", "std_residual"]]
        return Results.of(
            pd.merge(
                self.design.complete_rows.to_frame(),
                rows,
                left_index=True,
                right_index=True,
                suffixes=("_", ""),
            )
        )

    def simulate(self, n: int = 1, seed: int | None = None, *, groups: str = "new") -> pd.DataFrame:
        """`n` new sets of subjects' means, whose cells are correlated as the fitted ones are."""
        model, rng = self._model, np.random.default_rng(resolve_seed(seed))
        root = model.residual_root / np.sqrt(model.df_between)
        noise = rng.standard_normal((check_count("n", n), model.subjects, len(root))) @ root
        return pd.DataFrame(
            self.fitted.to_numpy() + noise.reshape(n, -1), columns=self.design.index
        )

    def plot(self, factors: Names | None = None, ax: Any = None, **options: Any) -> Any:
        """Marginal means, with each subject's own means and within-subject intervals.

        By default they are of every factor. The options are those of `Estimates.plot`.
        """
        predictors = Predictors(self.design)
        within = [name for name in predictors.names if name in self._model.measures.within]
        between = [n for n in predictors.names if n in predictors.categorical and n not in within]
        return self.marginal_means([*within, *between] if factors is None else factors).plot(
            ax, **options
        )

    def report(self, level: float = 0.95) -> Page:
        """The design, then the ANOVA and comparisons between levels, as paragraphs."""
        model = self._model
        findings, tests = Findings(model, self.tidy(level), level, "CI"), self.anova()
        found = [tests.report()] if model.undetermined.any() else report.by_levels(findings, tests)
        return Page.of(report.paragraphs(self._method, found))

    def update(
        self, formula: str | None = None, data: Any = None, **changes: Any
    ) -> "RepeatedMeasures":
        """Make the same call with only these changes. In `formula`, `.` is the old side."""
        left = read_formula(self.formula, ()).response
        if data is None and self._data is None and left != self.design.recipe.formula.response:
            raise RegressaxError("A saved fit holds only this response's means. Pass `data`.")
        text = self.formula
        if formula is not None:
            text = revise(read_formula(text, self.design.recipe.formula.dot), formula)
        rows = self._source() if data is None else data
        return aov(text, rows, **self._spec.revised(changes))
