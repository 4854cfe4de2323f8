"""The questions that any fit can answer, given its design and its uncertain coefficients."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, overload

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.codings import Coding
from regressax.designs.matrix import Design
from regressax.effects import means
from regressax.effects.effect import Effect
from regressax.effects.hypothesis import Claim, read_claims
from regressax.effects.means import At, Question, Spec
from regressax.effects.predict import predict
from regressax.effects.readings import Comparison
from regressax.effects.scales import way_back
from regressax.effects.standardise import standardise
from regressax.effects.uncertain import Style, Uncertain
from regressax.errors import RegressaxError
from regressax.present.explain import Explained, explain
from regressax.present.page import Page, Printable
from regressax.words import percent

from .estimates import EffectSet, Estimates, pick


@dataclass(frozen=True, eq=False, repr=False)
class Tests(Estimates):
    """Hypotheses, whose evidence each kind of fit reports in its own way."""

    _finish: Callable[[Effect, Style], pd.DataFrame]

    def _table(self, style: Style) -> pd.DataFrame:
        return self._finish(self._effect, style)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Printable, Mapping[str, str]):
    """A sentence for each coefficient, by name."""

    _explained: Mapping[str, Explained]

    def __getitem__(self, term: str) -> str:
        return self._explained[term].sentence

    def __iter__(self) -> Iterator[str]:
        return iter(self._explained)

    def __len__(self) -> int:
        return len(self._explained)

    @property
    def comparisons(self) -> dict[str, Comparison | None]:
        """What each sentence states, as weights on the values of each variable.

        Predict every combination, multiply its weights and add up, and that is the coefficient.
        """
        return {term: explained.comparison for term, explained in self._explained.items()}

    def summary(self) -> Page:
        return Page.of(*(f"{term}\n    {sentence}" for term, sentence in self.items()))


class Interpretable(Printable):
    """Arguments that these methods share:

    - `at` maps predictors to one value or several.
    - `scale` is `"model"`, or `"original"` to undo a transform of the response.
    - `average` is `"median"` or `"mean"`, which differ once a log or root is undone.
    """

    _HYPOTHESIS_NOTES: ClassVar[tuple[str, ...]] = ()

    @property
    def design(self) -> Design:
        raise NotImplementedError

    @property
    def _coefficients(self) -> Uncertain:
        raise NotImplementedError

    @property
    def _parameters(self) -> tuple[Sequence[str], Uncertain]:
        """What a hypothesis may name."""
        return self.design.columns, self._coefficients.as_printed()

    @property
    def _undetermined(self) -> Array:
        """One column per aliased coefficient; see `Solution.null_space`."""
        return np.zeros((len(self.design.columns), 0))

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        raise NotImplementedError

    def _judge(self, claims: Sequence[Claim], effect: Effect, style: Style) -> pd.DataFrame:
        return effect.table(style)

    def _ask(self, scale: str, average: str, style: Style) -> Question:
        return Question(
            self.design, self._coefficients, way_back(self.design, scale, average), style
        )

    @property
    def codings(self) -> dict[str, Coding]:
        """Each factor's coding: its `.matrix`, and the `.comparisons` that it implies."""
        return self.design.codings

    def predict(
        self,
        newdata: Any = None,
        interval: str = "mean",
        scale: str = "model",
        *,
        level: float = 0.95,
        average: str = "median",
        point: str = "mean",
        hdi: bool = False,
    ) -> pd.DataFrame:
        """The expected response, with an interval for the `"mean"` or a new `"prediction"`.

        Without `newdata`, the rows are those that were fitted. A row with a missing value is NaN.
        """
        return predict(self._ask(scale, average, Style(level, point, hdi)), newdata, interval)

    @overload
    def conditional_effects(
        self, effect: None = None, at: At = ..., scale: str = ..., **options: Any
    ) -> EffectSet: ...
    @overload
    def conditional_effects(
        self, effect: Spec, at: At = ..., scale: str = ..., **options: Any
    ) -> Estimates: ...
    def conditional_effects(  # type: ignore[misc]
        self,
        effect: Spec | None = None,
        at: At = None,
        scale: str = "model",
        *,
        level: float = 0.95,
        average: str = "median",
    ) -> Estimates | EffectSet:
        """Predictions along `"x"`, `"x:g"` or `"x:g:h"`, with the other predictors held fixed.

        Numbers are held at their mean and factors at their first level. With no `effect`, there
        is one for each term of one or two predictors.
        """
        question = self._ask(scale, average, Style(level, "median"))
        if effect is not None:
            return Estimates(means.conditional_effects(question, effect, at))
        if not (defaults := means.default_effects(self.design)):
            raise RegressaxError(
                "This model has no predictor, so no effect. Use .marginal_means()."
            )
        return EffectSet(
            {
                ":".join(names): Estimates(means.conditional_effects(question, names, at))
                for names in defaults
            }
        )

    def marginal_means(
        self,
        variables: Spec | None = None,
        by: Spec | None = None,
        at: At = None,
        scale: str = "model",
        *,
        weights: str = "equal",
        level: float = 0.95,
        average: str = "median",
    ) -> Estimates:
        """Predictions averaged over other factors, by `"equal"` or `"proportional"` weight."""
        question = self._ask(scale, average, Style(level, "median"))
        return Estimates(means.marginal_means(question, variables, by, at, weights))

    def slopes(
        self,
        variable: str,
        by: Spec | None = None,
        at: At = None,
        scale: str = "model",
        *,
        weights: str = "equal",
        level: float = 0.95,
        average: str = "median",
    ) -> Estimates:
        """The slope per unit of a raw predictor, for each level of `by` or each value in `at`."""
        question = self._ask(scale, average, Style(level, "median"))
        return Estimates(means.slopes(question, variable, by, at, weights))

    def hypothesis(
        self, claims: str | Iterable[str] | Mapping[str, str], level: float = 0.95
    ) -> Estimates:
        """Test claims such as `"x + x:gb > 0"` or `"a / b = 2"`, by left minus right."""
        names, parameters = self._parameters
        read = read_claims(claims, names)
        aliased = {int(np.flatnonzero(column)[-1]) for column in self._undetermined.T}
        if named := sorted(aliased & {j for claim in read for j in claim.uses}):
            raise RegressaxError(f"{names[named[0]]} is aliased, so it has no estimate to test.")
        values, grid = (
            parameters.compute([claim.formula for claim in read]),
            pd.DataFrame({"hypothesis": [c.label for c in read]}),
        )
        if not np.isfinite(estimates := values.summarise(Style(level)).estimate).all():
            raise RegressaxError(
                f"{read[int(np.isfinite(estimates).argmin())].label!r} is undefined for some "
                "likely values of the coefficients, as with the log of a negative one. Rewrite it."
            )
        effect = Effect(
            self.design,
            "Hypotheses",
            "left side minus right",
            grid,
            values,
            Style(level),
            notes=self._HYPOTHESIS_NOTES,
        )
        return Tests(effect, lambda effect, style: self._judge(read, effect, style))

    def standardized(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients that a refit on z-scores would give. Factors keep their codings.

        Where centring would change the model, as without an intercept, variables are only scaled.
        """
        table = standardise(self.design, self._coefficients.as_printed()).summarise(Style(level))
        own = self.tidy(level).estimate.iloc[: len(self.design.columns)]
        return pd.DataFrame(table._asdict(), own.index).mask(own.isna(), axis=0)

    def explain(self) -> Explanation:
        """What each coefficient estimates in this design, in one sentence."""
        estimates = self.tidy().estimate.iloc[: len(self.design.columns)]
        explained = explain(self.design, estimates.to_numpy(), self._undetermined)
        return Explanation(dict(zip(estimates.index, explained, strict=True)))

    def plot_coefficients(
        self, ax: Any = None, *, terms: Sequence[str] | None = None, level: float = 0.95
    ) -> Any:
        """Each coefficient with its interval: by default all but the intercept."""
        from regressax.present.effect_plots import forest

        table, width = self.tidy(level), len(self.design.columns)
        slopes = range(self.design.recipe.formula.intercept and width > 1, width)
        table = table.iloc[pick(terms, list(table.index), slopes)]
        ends = table[["estimate", "lower", "upper"]].to_numpy()
        return forest(
            list(table.index), ends, f"Coefficient, with its {percent(level)} interval", 0, ax
        )
