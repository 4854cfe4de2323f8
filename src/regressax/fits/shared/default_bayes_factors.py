"""The default Bayes factors of `t_test`, `cor_test`, `lm`, `aov` and `lmer`."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

from regressax.bayes.default import simple
from regressax.bayes.default.columns import GroupTerms, fitted_groups
from regressax.bayes.default.linear import DefaultModel, Scales, kind_of
from regressax.designs.columns import Term
from regressax.designs.lookup import containing, find_term, term_names
from regressax.errors import RegressaxError, check_choice
from regressax.frequentist.models.ttest import TTestResult
from regressax.present.bayes_factors import BayesFactor, BayesFactors, with_and_without
from regressax.present.prose.correlations import Correlated
from regressax.words import figure, joined

from .frequentist import Frequentist

Scale = float | str
_ROOT_2, _SIDES = math.sqrt(2), {"less": -1, "two-sided": 0, "greater": 1}
_NAMED = {  # as in BayesFactor: medium, wide and ultrawide
    "t": (_ROOT_2 / 2, 1.0, _ROOT_2),
    "correlation": (1 / 3, 1 / math.sqrt(3), 1.0),
    "fixed": (0.5, _ROOT_2 / 2, 1.0),
    "continuous": (_ROOT_2 / 4, 0.5, _ROOT_2 / 2),
    "random": (0.5, _ROOT_2 / 2, 1.0),
}


def _read_scale(scale: Any, kind: str) -> float:
    named = dict(zip(["medium", "wide", "ultrawide"], _NAMED[kind], strict=True))
    if isinstance(scale, str):
        check_choice("`scale`", scale, named)
        return named[scale]
    if isinstance(scale, bool) or not (
        isinstance(scale, numbers.Real) and 1e-4 <= float(scale) <= 1e4
    ):
        raise RegressaxError(
            f"`scale` is 'medium', 'wide', 'ultrawide' or a number from 0.0001 to 10,000, such as "
            f"{figure(named['medium'])}, not {scale!r}."
        )
    return float(scale)


def _hypotheses(what: str, alternative: str, null: float = 0) -> tuple[str, str]:
    relation = {"less": "below", "two-sided": "not", "greater": "above"}[alternative]
    return (
        f"the alternative that {what} is {relation} {figure(null, 6)}",
        f"the null hypothesis that {what} is {figure(null, 6)}",
    )


def of_t_test(test: TTestResult, scale: Scale) -> BayesFactor:
    width, side, sizes = _read_scale(scale, "t"), _SIDES[test.alternative], test.sizes
    rows = 1 / sum(1 / size for size in sizes)
    found = simple.of_t(test.cohens_d * math.sqrt(rows), rows, sum(sizes) - len(sizes), side, width)
    what = "the mean" if test.method.startswith("One") else "the mean difference"
    prior = (
        f"The prior on the standardised effect was a {'half-' * abs(side)}Cauchy with the scale "
        f"{figure(width)}, and the estimate was d = {test.cohens_d:z.2f}."
    )
    notes = ["Unlike Welch's test, this takes the two variances to be equal."] * (
        "Welch" in test.method
    )
    return BayesFactor(*found, _hypotheses(what, test.alternative, test.mu), prior, notes)


def of_correlations(test: Correlated, scale: Scale) -> BayesFactor | BayesFactors:
    if test.method == "spearman":
        raise RegressaxError(
            "Spearman's correlation has no default Bayes factor. For ranks, use method='kendall'."
        )
    width, side, found = _read_scale(scale, "correlation"), _SIDES[test.alternative], {}
    prior = (
        f"The prior on the correlation was a beta({figure(1 / width)}, {figure(1 / width)}) "
        f"stretched from -1 to 1{', and cut at 0' * abs(side)} (scale {figure(width)})."
    )
    for row in test.table.itertuples():
        rows = row.df + 2 if test.method == "pearson" else row.n  # less those that controls take
        log_bf = (math.nan, math.nan)
        if not math.isnan(row.estimate):
            log_bf = simple.of_correlation(row.estimate, rows, test.method, side, width)
        notes = [f"The estimate was {row.estimate:z.2f}."]
        models = _hypotheses(f"the correlation of {row.x} and {row.y}", test.alternative)
        found[f"{row.x} with {row.y}"] = BayesFactor(*log_bf, models, prior, notes)
    return BayesFactors.of_each(found, "pair") if len(found) > 1 else found.popitem()[1]


@dataclass(frozen=True, eq=False, repr=False)
class WeighsTerms(Frequentist):
    """A linear fit, which has default Bayes factors for its terms."""

    @overload
    def bayes_factor(self, term: None = None, *, scale: Any = None) -> BayesFactors: ...
    @overload
    def bayes_factor(self, term: str | Sequence[str], *, scale: Any = None) -> BayesFactor: ...
    def bayes_factor(
        self,
        term: str | Sequence[str] | None = None,
        *,
        scale: Scale | Mapping[str, Scale] | None = None,
    ) -> BayesFactor | BayesFactors:
        """The default Bayes factor for this model, against the same without a term.

        The priors are those of R's BayesFactor and JASP. Both models keep every group term.

        Args:
            term: Its label, or a list of some to drop together. Without one, a table of each.
            scale: Of the Cauchy priors on terms of the tested kind: a number, `"medium"`, `"wide"`
                or `"ultrawide"`. A dict sets any of `"fixed"` (0.5, for terms of factors),
                `"continuous"` (0.354, for those with a number) and `"random"` (1).
        """
        return self._weighed(self._default_model, term, scale)

    @cached_property
    def _default_model(self) -> DefaultModel:
        return self._with_groups(fitted_groups(self.design))

    def _with_groups(self, groups: Sequence[GroupTerms]) -> DefaultModel:
        formula, arguments = self.design.recipe.formula, self._spec.arguments
        if formula.errors:
            raise RegressaxError(
                "Default priors are in units of sigma, which a meta-analysis lacks. Use brm, with "
                "a prior of your own on the effect."
            )
        if not formula.intercept:
            raise RegressaxError(
                "A default Bayes factor needs an intercept. Leave out the 0 or -1, or use brm."
            )
        is_robust = arguments.get("cluster") or arguments.get("vcov") not in (None, "classical")
        if is_robust or formula.autoregression:
            raise RegressaxError(
                "A default Bayes factor takes the errors to be independent and of one size, which "
                "`cluster`, `vcov` and ar() deny. Use lmer with group terms alone, or brm."
            )
        if self._model.solution.is_perfect:
            raise RegressaxError(
                "The response is fitted exactly, so there is no noise to weigh against."
            )
        return DefaultModel(self.design, groups)

    @property
    def _cautions(self) -> list[str]:
        """What may make this fit's Bayes factors mislead."""
        return []

    def _weighed(
        self, model: DefaultModel, term: str | Sequence[str] | None, scale: Any, *notes: str
    ) -> BayesFactor | BayesFactors:
        if not model.terms:
            raise RegressaxError("This model has no term to test. For a mean, use t_test('y ~ 1').")
        notes = (*notes, *self._cautions)
        if term is None:
            each = {one.label: _against_fewer(model, [one], scale, ()) for one in model.terms}
            rule = "Each term is dropped alone from the whole model."
            return BayesFactors.of_each(each, "term", rule, *notes)
        options = {one.label: one for one in model.terms}
        for one in (one for one in model.terms if len(one.columns) == 1):
            options.setdefault(self.design.columns[one.columns[0]], one)
        return _against_fewer(
            model, [find_term(name, options) for name in term_names(term)], scale, notes
        )


def _scales(scale: Any, kinds: Sequence[str]) -> Scales:
    given = (
        scale
        if isinstance(scale, Mapping)
        else {}
        if scale is None
        else dict.fromkeys(kinds, scale)
    )
    for kind in given:
        check_choice("key in `scale`", kind, Scales._fields)
    return Scales(**{kind: _read_scale(value, kind) for kind, value in given.items()})


def _against_fewer(
    model: DefaultModel, terms: Sequence[Term], scale: Any, notes: Sequence[str]
) -> BayesFactor:
    labels = list(dict.fromkeys(term.label for term in terms))
    scales = _scales(scale, list(map(kind_of, terms)))
    found = model.log_evidence((), scales).over(model.log_evidence(labels, scales))
    staying = [
        label for term in terms for label in containing(term, model.terms) if label not in labels
    ]
    margins = [f"Both models keep {joined(staying)}, so this tests the average effect."] * bool(
        staying
    )
    return BayesFactor(
        *found, with_and_without(joined(labels)), _priors(scales, model), [*margins, *notes]
    )


def _priors(scales: Scales, *models: DefaultModel) -> str:
    kinds = {kind_of(term) for model in models for term in model.terms}
    kinds |= {"random" for model in models if model.groups}
    words = {"fixed": "factors", "continuous": "numeric predictors", "random": "group effects"}
    parts = [
        f"{figure(getattr(scales, kind))} for {words[kind]}" for kind in words if kind in kinds
    ]
    return f"The priors on standardised effects were Cauchy, with the scale {joined(parts)}."


def between_fits(
    first: WeighsTerms, second: WeighsTerms, models: tuple[str, str], scale: Any
) -> BayesFactor:
    scales = _scales(scale, ["fixed", "continuous"])
    both = (first._default_model, second._default_model)
    if first.design.recipe.formula.offsets != second.design.recipe.formula.offsets:
        raise RegressaxError("These fits have different offsets. Give them the same, or use brm.")
    one, other = (model.log_evidence((), scales) for model in both)
    return BayesFactor(*one.over(other), models, _priors(scales, *both))
