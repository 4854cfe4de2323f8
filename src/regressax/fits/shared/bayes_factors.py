"""What a posterior says of the evidence for its model and terms, and `bayes_factor` of two fits."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from regressax.bayes.evidence import tested as testing
from regressax.bayes.priors.scales import scale_of
from regressax.bayes.problem import BayesProblem
from regressax.bayes.results.chains import Chains
from regressax.bayes.results.pointwise import rows_with_mass
from regressax.designs.comparable import require_same_rows
from regressax.designs.matrix import Design, require_response
from regressax.effects.comparisons.hypothesis import Claim
from regressax.effects.effect import Effect
from regressax.errors import RegressaxError
from regressax.fits.results.estimates import Estimates, Tests
from regressax.inference.summary import Style, summarise_draws
from regressax.present.bayes_factors import BayesFactor, BayesFactors, Sensitivity, with_and_without
from regressax.present.prose import apa
from regressax.words import figure, joined, percent

from .base import Fit
from .default_bayes_factors import WeighsTerms, between_fits

if TYPE_CHECKING:  # whatever samples is imported late, as NumPyro is slow to import
    from regressax.bayes.evidence.marginal import Marginals


@dataclass(frozen=True, eq=False, repr=False)
class WeighsEvidence(Fit):
    _model: Chains

    @cached_property
    def _marginals(self) -> "Marginals":
        from regressax.bayes.evidence.marginal import Marginals

        return Marginals(self._model)

    def _judged(self, effect: Effect, claims: Sequence[Claim]) -> Estimates:
        from regressax.bayes.evidence.claims import for_point, for_side

        odds = pd.DataFrame(
            for_side(self._model, c.value, c.side)
            if c.side
            else for_point(self._marginals, c.value, c.uses)
            for c in claims
        )
        sided = np.array([claim.side != 0 for claim in claims])
        shown = odds if odds.note.any() else odds.drop(columns="note")
        return Tests(replace(effect, one_sided=sided), shown)

    def log_evidence(self) -> pd.Series:
        """The log marginal likelihood by bridge sampling: its `estimate` and `std_error`.

        Every prior must be proper. A loaded fit is first sampled again, from its seed.
        """
        testing.require_no_flat(self._model.problem)
        return pd.Series(self._marginals.whole._asdict(), name="log_evidence")

    @overload
    def bayes_factor(self, term: None = None) -> BayesFactors: ...
    @overload
    def bayes_factor(self, term: str | Sequence[str]) -> BayesFactor: ...
    def bayes_factor(self, term: str | Sequence[str] | None = None) -> BayesFactor | BayesFactors:
        """The Bayes factor for this model, against the same with a term's coefficients at zero.

        That model is sampled here. It keeps all the group terms, and every other prior.

        Args:
            term: A term, a coefficient such as `"sigma_x"`, a group sd such as `"sd_s__x"`, or a
                list of some to drop together. Its prior must be your own, and proper. Without one,
                a table of each term.
        """
        problem = self._model.problem
        if term is not None:
            return self._against_zero(self._tested(term))
        is_free = np.isnan(problem.constants(*problem.blocks))
        labels = [
            t.label for t in testing.terms_of(problem).values() if is_free[list(t.positions)].any()
        ]
        if not labels:
            raise RegressaxError(
                "This model has no term to test. Name a parameter, such as 'Intercept'."
            )
        self._tested(labels)  # which refuses before any is sampled
        each = {label: self._against_zero(self._tested(label)) for label in labels}
        return BayesFactors.of_each(each, "term", "Each term is dropped alone, as it is coded.")

    def _tested(self, term: str | Sequence[str]) -> testing.Tested:
        tested = testing.find_tested(self._model.problem, term)
        testing.require_chosen(self._model.problem, tested.positions)
        return tested

    def _against_zero(self, tested: testing.Tested) -> BayesFactor:
        from regressax.bayes.evidence.constraint import log_evidence_at_zero

        chains, (first, *others), notes = self._model, tested.positions, []
        found = self._marginals.whole.over(log_evidence_at_zero(self._marginals, tested.positions))
        if not others:
            mean, _, *ends = np.ravel(summarise_draws(chains.flat[[first]], Style()))
            estimate, lower, upper = apa.shared_decimals(mean, *ends)
            interval = apa.interval(lower, upper, 0.95, "CrI")
            notes.append(
                f"The estimate of {chains.problem.names[first]} was {estimate}, {interval}."
            )
        if tested.within:
            notes.append(
                f"Both models keep {joined(tested.within)}, so this tests {tested.label} where the "
                "other columns of that interaction are zero. Under sum coding, and with centred "
                "numbers, that is its average effect."
            )
        priors = _priors(chains.problem, tested.positions)
        return BayesFactor(
            *found, with_and_without(tested.label), f"The prior was {priors}.", notes
        )

    def sensitivity(
        self, term: str | Sequence[str], scales: Any = None, level: float = 0.95
    ) -> Sensitivity:
        """A term's Bayes factor and estimates under other scales of its prior. It has `.plot()`.

        The draws are reweighted where that is accurate, and the model is sampled again elsewhere.

        Args:
            term: As for `.bayes_factor`. All other priors stay as they are.
            scales: In the prior's own units, as the 5 of `normal(0, 5)`. By default, from an eighth
                of the fitted one to eight times it.
            level: Of the estimates' intervals.
        """
        from regressax.bayes.evidence.sensitivity import sensitivity

        tested, problem = self._tested(term), self._model.problem
        priors = problem.priors_of(*problem.blocks)
        own = float(np.median([scale_of(priors[j]) for j in tested.positions]))
        frame = sensitivity(self._marginals, tested.positions, scales, own, Style(level).level)
        with np.errstate(over="ignore"):
            frame.insert(2, "bf10", np.exp(frame.log_bf10))
        note = f"Intervals are {percent(level)}. The fit has {_priors(problem, tested.positions)}."
        table = Sensitivity.of(frame, note)
        table.label, table.own_scale = tested.label, own
        return table

    def rope(self, low: float | None = None, high: float | None = None) -> pd.Series:
        """The share of each coefficient's posterior in a region of practical equivalence.

        One number gives a region of that size on each side of zero. The default is Kruschke's: a
        tenth of the response's sd, 0.18 in log odds, and 0.1 on any other link.
        """
        chains, parameters = self._model, self._model.parameters
        if not all(end is None or isinstance(end, numbers.Real) for end in (low, high)):
            raise RegressaxError(f"The ends of the region are numbers, not {low!r} and {high!r}.")
        if low is None or high is None:
            unit = np.pi / np.sqrt(3) if chains.family.link.name == "logit" else 1.0
            sizes = [end for end in (low, high) if end is not None]
            high = (
                abs(sizes[0]) if sizes else (testing.response_spread(chains.problem) or unit) / 10
            )
            low = -high
        if not low < high:
            raise RegressaxError("A region needs `low` below `high`, as in rope(-0.1, 0.1).")
        rows = parameters.positions(*parameters.coefficient_blocks)
        shares = np.mean((low <= chains.flat[rows]) & (chains.flat[rows] <= high), axis=1)
        name = f"share from {figure(low)} to {figure(high)}"
        return pd.Series(shares, chains.mixing.index[rows], name=name)


def _priors(problem: BayesProblem, positions: Sequence[int]) -> str:
    """As in `normal(0, 1) on a and b`."""
    names: dict[str, list[str]] = {}
    for j, prior in enumerate(problem.priors_of(*problem.blocks)):
        if j in positions:
            names.setdefault(prior.text, []).append(problem.names[j])
    return joined([f"{text} on {joined(own, 4)}" for text, own in names.items()])


def require_same_data(designs: Sequence[Design]) -> None:
    responses = {require_response(design.recipe.formula).text for design in designs}
    if logged := [name for name in responses if f"log({name})" in responses]:
        raise RegressaxError(
            f"These fits have different responses, {logged[0]} and its log, whose densities differ "
            f"by a Jacobian. To compare them, fit {logged[0]} in brm with family='lognormal' in "
            f"place of log({logged[0]}): it is the same model."
        )
    require_same_rows(designs)


def require_comparable(posteriors: Sequence[Chains]) -> None:
    """That their likelihoods are of the same numbers, and in the same units."""
    require_same_data([chains.design for chains in posteriors])
    families = {type(chains.family) for chains in posteriors}
    if len(families) > 1 and len(set(map(rows_with_mass, posteriors))) > 1:
        raise RegressaxError(
            "Some of these fits give a response a probability and others a density, "
            "which cannot be compared. Compare only families of counts or categories, only those "
            "with a hurdle at the same values, or only the others."
        )


def bayes_factor(first: Fit, second: Fit, *, scale: Any = None) -> BayesFactor:
    """How much more likely the data are under the first fit's model than under the second's.

    They need not be nested, but must have the same response and rows.

    Examples:
        >>> from regressax import lm
        >>> data = {"y": [3, 5, 4, 8, 9, 7, 12, 15], "x": [1, 2, 3, 4, 5, 6, 7, 9]}
        >>> round(bayes_factor(lm("y ~ x", data), lm("y ~ 1", data)).bf10)
        40

    Args:
        first: A posterior, in which whatever the other lacks has a proper prior of your own. Or a
            fit from `lm`, `aov` or `lmer`, for the default Bayes factor.
        second: One of the same kind.
        scale: Of the default priors, as in a fit's `.bayes_factor`.
    """
    if isinstance(first, WeighsTerms) and isinstance(second, WeighsTerms):
        require_same_data([first.design, second.design])
        return between_fits(first, second, _described(first, second), scale)
    if not (isinstance(first, WeighsEvidence) and isinstance(second, WeighsEvidence)):
        raise RegressaxError(
            "bayes_factor takes two fits from brm, or two from lm, aov or lmer. For one term of a "
            "fit, use its own .bayes_factor('x')."
        )
    if scale is not None:
        raise RegressaxError(
            "A posterior has priors of its own. For other scales, use .sensitivity()."
        )
    require_comparable([first._model, second._model])
    problems = (first._model.problem, second._model.problem)
    models = _described(first, second)
    priors = []
    for problem, other, model in zip(problems, problems[::-1], models, strict=True):
        testing.require_chosen(problem, own := testing.differing(problem, other))
        priors += [f"In {model}, the prior was {_priors(problem, own)}."] if own else []
    said = apa.sentences([*priors, f"The models share all {'other ' * bool(priors)}priors."])
    return BayesFactor(*first._marginals.whole.over(second._marginals.whole), models, said)


def _described(first: Fit, second: Fit) -> tuple[str, str]:
    """By the first thing that tells them apart."""
    formulas = [f"the model {fit.formula.strip()}" for fit in (first, second)]
    families = [f"the {fit._model.family.name} model" for fit in (first, second)]
    for one, other in (formulas, families):
        if one != other:
            return one, other
    return "the first model", "the second model"
