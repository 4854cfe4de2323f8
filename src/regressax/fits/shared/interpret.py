"""The questions that any fit can answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import pandas as pd

from regressax.designs.codings import Coding
from regressax.designs.columns import brms_name
from regressax.designs.matrix import Design
from regressax.effects import means
from regressax.effects.comparisons.difference_curves import difference_curves
from regressax.effects.comparisons.hypothesis import Claim, Claims, hypotheses
from regressax.effects.display.readings import Comparison
from regressax.effects.effect import Effect
from regressax.effects.grids.predictors import At, Names
from regressax.effects.predict import predict
from regressax.effects.question import Observed, Question
from regressax.effects.standardise import standardise
from regressax.errors import RegressaxError
from regressax.fits.migration_hints import with_migration_hints
from regressax.fits.results.difference_curves import DifferenceCurves
from regressax.fits.results.estimates import EffectSet, Estimates, pick
from regressax.frequentist.estimated import ASYMPTOTIC, Estimated
from regressax.inference import tables
from regressax.inference.fitted import Fitted, aliased
from regressax.inference.ratios import exponentiated
from regressax.inference.summary import Style
from regressax.parameters import MAIN, block_of
from regressax.present.page import Page, Printable
from regressax.present.prose.explain import Explained, explain
from regressax.present.results import Results
from regressax.words import percent


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Printable, Mapping[str, str]):
    """A sentence for each parameter, by name."""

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

        Predict every combination on the link's scale, multiply its weights and add up, and that
        is the coefficient.
        """
        return {term: explained.comparison for term, explained in self._explained.items()}

    def summary(self) -> Page:
        return Page.of(*(f"{term}\n    {sentence}" for term, sentence in self.items()))


class Interpretable(Printable):
    """Arguments that these methods share:

    - `at` maps predictors to one value or several.
    - `scale` is `"model"` for the expected response as the formula writes it, `"link"` for the
      linear predictor, or `"original"` to undo a transform of the response.
    - `average` is `"median"` or `"mean"`, which differ for a lognormal response, where the
      default is the mean, and once a log or root is undone, where the first only undoes it.
      A rating's mean is its expected score.
    - `over` is `"groups"` to average over the population of groups, or `"data"` over the fitted
      rows. By default a result is for a typical group, at one set of values.
    - `parameter` names one of the family's to show in place of the expected response, as brms's
      `dpar` does.
    """

    _model: Fitted

    @property
    def _tabled(self) -> Fitted:
        """The part of the model whose parameters `.tidy()` lists."""
        return self._model

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        raise NotImplementedError

    def _tidied(self, table: pd.DataFrame, exponentiate: bool, *notes: str) -> pd.DataFrame:
        """A table of the first so many parameters, as ratios if that is asked."""
        if not exponentiate:
            return Results.of(table, *notes)
        model = self._tabled
        blocks = [block for block, names in model.parameters.blocks.items() for _ in names]
        table, note = exponentiated(table, blocks[: len(table)], self.design.recipe, model.family)
        return Results.of(table, *notes, note)

    def _judged(self, effect: Effect, claims: Sequence[Claim]) -> Estimates:
        """Some hypotheses, with the evidence that this kind of fit has for them."""
        return Estimates(effect)

    def _question(
        self, level: float, scale: str, average: str | None, over: str | None, parameter: str | None
    ) -> Question:
        model = self._model
        asymptotic = isinstance(model, Estimated) and model.tests == ASYMPTOTIC
        asked = scale, average, over, parameter
        return Question(model, Style(level, "median"), *asked, asymptotic, self._observations)

    @property
    def _observations(self) -> Observed:
        return Observed()

    @property
    def design(self) -> Design:
        return self._model.design

    @property
    def codings(self) -> dict[str, Coding]:
        """Each factor's coding: its `.matrix`, and the `.comparisons` that it implies."""
        return self.design.codings

    @with_migration_hints
    def predict(
        self,
        newdata: Any = None,
        interval: str = "mean",
        scale: str = "model",
        *,
        groups: str = "fitted",
        level: float = 0.95,
        average: str | None = None,
        parameter: str | None = None,
        point: str = "mean",
        hdi: bool = False,
    ) -> pd.DataFrame:
        """The expected response, with an interval for the `"mean"` or a new `"prediction"`.

        Without `newdata`, the rows are those that were fitted. A row with a missing value is NaN.
        `groups="fitted"` uses each row's own group effects, and `"none"` leaves them out. `"new"`
        also allows groups that were not fitted, with their uncertainty.
        """
        question = Question(
            self._model, Style(level, point, hdi), scale, average, parameter=parameter
        )
        return Results.of(predict(question, newdata, interval, groups))

    @overload
    def conditional_effects(
        self, effect: None = None, at: At = ..., scale: str = ..., **options: Any
    ) -> EffectSet: ...
    @overload
    def conditional_effects(
        self, effect: Names, at: At = ..., scale: str = ..., **options: Any
    ) -> Estimates: ...
    def conditional_effects(  # type: ignore[misc]
        self,
        effect: Names | None = None,
        at: At = None,
        scale: str = "model",
        *,
        level: float = 0.95,
        average: str | None = None,
        parameter: str | None = None,
        over: str | None = None,
        surface: bool | None = None,
    ) -> Estimates | EffectSet:
        """Predictions along `"x"`, `"x:g"` or `"x:g:h"`, with the other predictors held fixed.

        Numbers are held at their mean and factors at their first level. With no `effect`, there
        is one for each term of one or two predictors. Two numbers make a `surface`, which plots as
        a contour map, if you ask for one or a smooth spans both.
        """
        question = self._question(level, scale, average, over, parameter)
        if effect is not None:
            return Estimates(means.conditional_effects(question, effect, at, surface))
        if not (defaults := means.default_effects(question)):
            raise RegressaxError(
                "This model has no predictor, so no effect. Use .marginal_means()."
            )
        return EffectSet(
            {
                ":".join(names): Estimates(means.conditional_effects(question, names, at))
                for names in defaults
            }
        )

    @with_migration_hints
    def marginal_means(
        self,
        variables: Names | None = None,
        by: Names | None = None,
        at: At = None,
        scale: str = "model",
        *,
        weights: str = "equal",
        level: float = 0.95,
        average: str | None = None,
        parameter: str | None = None,
        over: str | None = None,
    ) -> Estimates:
        """Predictions averaged over other factors, by `"equal"` or `"proportional"` weight.

        Among the `variables` or `by` may be a grouping factor, for each of its levels.
        """
        question = self._question(level, scale, average, over, parameter)
        return Estimates(means.marginal_means(question, variables, by, at, weights))

    @with_migration_hints
    def slopes(
        self,
        variable: str,
        by: Names | None = None,
        at: At = None,
        scale: str = "model",
        *,
        weights: str = "equal",
        level: float = 0.95,
        average: str | None = None,
        parameter: str | None = None,
        over: str | None = None,
    ) -> Estimates:
        """The slope per unit of a raw predictor, for each level of `by` or each value in `at`."""
        question = self._question(level, scale, average, over, parameter)
        return Estimates(means.slopes(question, variable, by, at, weights))

    def difference_curves(
        self,
        variables: Names,
        along: str | None = None,
        by: Names | None = None,
        at: At = None,
        scale: str = "model",
        *,
        reverse: bool = False,
        level: float = 0.95,
        parameter: str | None = None,
    ) -> DifferenceCurves:
        """Each pair of a factor's levels compared all `along` a predictor, with simultaneous bands.

        The differences are of marginal means: earlier minus later, or the `reverse`.
        """
        question = self._question(level, scale, None, None, parameter)
        return DifferenceCurves(difference_curves(question, variables, along, by, at, reverse))

    def hypothesis(self, claims: Claims, level: float = 0.95) -> Estimates:
        """Test claims such as `"x + x:gb > 0"` or `"a / b = 2"`, by left minus right."""
        return self._judged(*hypotheses(Question(self._model, Style(level), "link"), claims))

    def standardized(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients of a refit on z-scores, from the fitted rows' unweighted means and sds.

        Powers and products are taken of z-scores, and any other transform becomes one. Factors
        keep their codings. Where centring would change the model, as without an intercept, numbers
        are only scaled. A response that is modelled through a link is left as it is.
        """
        summary = standardise(self._model).summarise(Style(level))
        parameters = self._model.parameters
        table = pd.DataFrame(summary._asdict(), pd.Index(parameters.blocks["b"], name="term"))
        table[aliased(self._model)[parameters.positions("b")]] = float("nan")
        return Results.of(table)

    def varcorr(self, level: float = 0.95) -> pd.DataFrame:
        """The standard deviations and correlations of the group effects, under brms's names."""
        return Results.of(tables.variance_components(self._model, Style(level)))

    def explain(self) -> Explanation:
        """What each parameter estimates in this design, in one sentence."""
        return Explanation(explain(self._model))

    def plot_coefficients(
        self, ax: Any = None, *, terms: Sequence[str] | None = None, level: float = 0.95
    ) -> Any:
        """Each coefficient with its interval: by default all but the intercept."""
        from regressax.present.plots.effects import forest

        table = self.tidy(level)
        blocks = map(block_of, [MAIN, *self.design.recipe.parameters])
        coefficients = self._tabled.parameters.positions(*blocks).tolist()
        intercepts = [brms_name("(Intercept)", p) for p in (MAIN, *self.design.recipe.parameters)]
        slopes = [j for j in coefficients if brms_name(table.index[j]) not in intercepts]
        table = table.iloc[pick(terms, list(table.index), slopes or coefficients)]
        ends = table[["estimate", "lower", "upper"]].to_numpy()
        label = f"Coefficient, with its {percent(level)} interval"
        return forest(list(table.index), ends, label, 0, ax)
