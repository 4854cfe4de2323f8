"""What `brm` returns, and the comparison of several."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.bayes.priors.assign import prior_table
from regressax.bayes.problem import BayesProblem
from regressax.bayes.results import diagnostics as summarise
from regressax.bayes.results import pointwise
from regressax.bayes.results.chains import Chains
from regressax.bayes.results.trees import data_tree, variables
from regressax.designs.lookup import find_groups
from regressax.effects.predict import check_interval
from regressax.effects.question import Question
from regressax.effects.simulate import predict_draws, require_room
from regressax.errors import RegressaxError, check_count
from regressax.inference.summary import Style, summarise_draws
from regressax.present.page import Page
from regressax.present.prose.tables import Ranking
from regressax.present.results import Results
from regressax.present.summaries.posterior import posterior_report, posterior_summary
from regressax.runtime import resolve_seed

from .results.estimates import pick
from .shared.base import named
from .shared.bayes_factors import WeighsEvidence, require_comparable
from .shared.meta_analysis import PoolsStudies

_MOST_PANELS = 12
_ROW_REFITS, _GROUP_REFITS = 10, 50


def compare(*posteriors: "Posterior | Mapping[str, Posterior]", **by_name: Any) -> pd.DataFrame:
    """Rank posteriors by leave-one-out predictive density, the best first.

    With `group="speaker"` whole groups are left out, as in `.loo(group=...)`.
    """
    from regressax.bayes.results import loo

    group = by_name.pop("group") if isinstance(by_name.get("group"), str) else None
    fits = named(posteriors, by_name)
    if len(fits) < 2 or not all(isinstance(fit, Posterior) for fit in fits.values()):
        raise RegressaxError("compare takes two or more fits from brm. For other fits, use anova.")
    require_comparable([fit._model for fit in fits.values()])
    results = {name: fit.loo(group=group) for name, fit in fits.items()}
    notes = dict.fromkeys(result.note for result in results.values() if result.note)
    return Ranking.of(loo.compare(results), *notes)


def prior_summary(problem: BayesProblem) -> pd.DataFrame:
    return Results.of(prior_table(problem.names, problem.priors))


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(WeighsEvidence, PoolsStudies):
    """A fit from `brm`."""

    _model: Chains

    @staticmethod
    def _refit(formula: str, data: Any, **arguments: Any) -> Any:
        from .brm import brm

        return brm(formula, data, **arguments)

    @cached_property
    def _troubles(self) -> list[str]:
        return summarise.troubles(self._model)

    @property
    def seed(self) -> int:
        return self._model.seed

    @property
    def draws(self) -> pd.DataFrame:
        """One column per row of `.tidy()`, with the chains one after another."""
        return pd.DataFrame(self._model.flat.T, columns=self._model.problem.names, copy=True)

    def summary(
        self,
        level: float = 0.95,
        *,
        point: str = "mean",
        hdi: bool = False,
        digits: int | None = None,
    ) -> Page:
        table = self.tidy(level, point=point, hdi=hdi)
        style = Style(level, point, hdi)
        return posterior_summary(self._model, table, style, digits, self._troubles)

    def tidy(
        self,
        level: float = 0.95,
        *,
        point: str = "mean",
        hdi: bool = False,
        exponentiate: bool = False,
    ) -> pd.DataFrame:
        """One row per coefficient, then the groups' sds and correlations, then the family's own.

        `point="median"` gives the median and MAD, and `hdi=True` highest-density intervals.
        `exponentiate=True` gives odds ratios or rate ratios.
        """
        summary = summarise_draws(self._model.flat, Style(level, point, hdi))._asdict()
        table = pd.DataFrame(summary, self._model.mixing.index.copy())
        return self._tidied(table.join(self._model.mixing), exponentiate)

    def p_direction(self) -> pd.Series:
        """The probability that each coefficient has the sign of its median."""
        rows = self._model.parameters.positions(*self._model.parameters.coefficient_blocks)
        shares = self._model.uncertain[rows].p_direction
        return pd.Series(shares, self._model.mixing.index[rows], name="p_direction")

    def r_squared(
        self, level: float = 0.95, *, point: str = "mean", hdi: bool = False
    ) -> pd.Series:
        """Bayesian R squared, as brms's `bayes_R2`."""
        summary = summarise_draws(self._r_squared[None], Style(level, point, hdi))
        return pd.Series(np.ravel(summary), summary._fields, name="r_squared")

    @cached_property
    def _r_squared(self) -> Array:
        return pointwise.r_squared(self._model)

    def glance(self) -> pd.Series:
        """The rows, the family's own parameters, R squared, and the sampler's worst diagnostics."""
        chains, parameters = self._model, self._model.parameters
        own = {n: parameters[n].mean() for n in chains.family.own if n in parameters.names}
        return pd.Series(
            {
                "nobs": self.nobs,
                **own,
                "r_squared": self._r_squared.mean() if pointwise.has_r_squared(chains) else np.nan,
                "max_rhat": self._model.mixing.rhat.max(),
                "min_ess_bulk": self._model.mixing.ess_bulk.min(),
                "divergences": np.sum(chains.stats.get("diverging", 0)),
            }
        )

    def prior_summary(self) -> pd.DataFrame:
        """Each parameter's prior, its bounds, its key in `prior`, and whether it is a default."""
        return prior_summary(self._model.problem)

    def predict_draws(
        self,
        newdata: Any = None,
        interval: str = "mean",
        scale: str = "model",
        *,
        groups: str = "fitted",
        ndraws: int | None = None,
        average: str | None = None,
        parameter: str | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Draws by rows, of the expected value (`"mean"`) or of new data (`"prediction"`)."""
        question = Question(self._model, Style(), scale, average, parameter=parameter)
        noisy = check_interval(interval, question)
        seed = self.seed if seed is None else resolve_seed(seed)
        return predict_draws(question, newdata, noisy, groups, ndraws, seed)

    def simulate(
        self, n: int = 1, seed: int | None = None, *, groups: str = "fitted"
    ) -> pd.DataFrame:
        """`n` new responses for each fitted row, each set from another draw of the posterior.

        Group effects are those of the draw, or with `groups="new"` are drawn afresh.
        """
        return super().simulate(n, seed, groups=groups)

    def to_arviz(self, *, log_likelihood: bool = False, posterior_predictive: bool = False) -> Any:
        """An xarray DataTree with a variable for each block, such as `b`, `sd` and `r_<group>`.

        It has `prior` draws, which are NaN under a flat prior, and the `log_prior` of each draw.
        The groups of draws by rows are on request.
        """
        from regressax.bayes.prior_draws import drawable, log_priors, prior_draws

        chains, problem = self._model, self._model.problem
        shape, known = (*chains.values.shape[:2], -1), drawable(problem)
        prior = np.full_like(chains.flat, np.nan)
        prior[known] = prior_draws(problem, prior.shape[1], self.seed, known)[known]
        groups = {
            "prior": variables(
                chains, {b: prior[chains.parameters.positions(b)] for b in problem.blocks}
            ),
            "log_prior": variables(chains, log_priors(problem, chains.flat)),
        }
        if self.design.in_memory:
            groups["observed_data"] = {"y": self._as_observed(self._observed)}
        if log_likelihood:
            require_room(chains.flat.shape[1], self.design.profile.rows)
            densities = np.vstack(list(pointwise.log_densities(chains)))
            groups["log_likelihood"] = {"y": densities.T.reshape(shape)}
        if posterior_predictive:
            simulated = self.predict_draws(interval="prediction").to_numpy()
            groups["posterior_predictive"] = {"y": self._as_observed(simulated).reshape(shape)}
        rows = self.design.index.to_flat_index().to_numpy() if self.design.in_memory else None
        return data_tree(chains, rows, **groups).copy(deep=True)

    def _as_observed(self, y: Array) -> Array:
        """ArviZ tells counts and categories by their type."""
        return y.astype(int) if self._model.family.discrete and (y == np.rint(y)).all() else y

    def to_numpyro(self) -> Callable[[], dict[str, Any]]:
        """The same model as a plain NumPyro function of no arguments, row by row.

        It has a site for each block, such as `b`, `sd` and `sigma`, and the observed site `y`. It
        returns the main predictor as `mu`, and each of the family's parameters.
        """
        from regressax.bayes.numpyro_model import numpyro_model

        return numpyro_model(self._model)

    @property
    def _observed(self) -> Array:
        """The response, with any labels numbered as in simulated data."""
        y = self.design.frame.y
        return self.design.outcome_numbers[y.astype(int)] if self.design.recipe.outcomes else y

    @cached_property
    def _loos(self) -> dict[tuple[str | None, int], Any]:
        return {}

    def loo(self, *, group: str | None = None, refits: int | None = None) -> Any:
        """Leave-one-out predictive density, as ArviZ's result: `.elpd`, `.se`, `.pareto_k`.

        Args:
            group: A grouping factor or any column, whose levels are left out whole, each by a
                refit. That scores the prediction of a new group, and the default that of a new row.
            refits: The most that it may make. Rows whose Pareto k is too high are refitted if there
                are no more than this, by default 10. Groups beyond it, by default 50, are left out
                several at a time.
        """
        from regressax.bayes.results import loo

        default = _ROW_REFITS if group is None else _GROUP_REFITS
        refits = check_count(
            "refits", default if refits is None else refits, 0 if group is None else 2
        )
        if (group, refits) not in self._loos:
            if group is None:
                self._loos[group, refits] = loo.by_rows(self._marginals, refits)
            else:
                groups = find_groups(self.design, self._data, group)
                self._loos[group, refits] = loo.by_groups(self._marginals, group, groups, refits)
        loo.warn_of_influence(self._loos[group, refits], refits)
        return self._loos[group, refits]

    def pp_check(
        self,
        ax: Any = None,
        *,
        ndraws: int | None = None,
        kind: str | None = None,
        group: str | None = None,
        stat: str | Callable[[Array], float] | None = None,
        seed: int | None = None,
    ) -> Any:
        """The response beside data simulated from the posterior, in all or for each `group`.

        `kind` is `"kde"`, `"ecdf"`, `"bars"` (the default for counts and categories), or `"means"`
        (the default for many or small groups). Or `stat` shows one number of each data set:
        `"min"`, `"max"`, `"mean"`, `"median"`, `"sd"`, the share of `"zeros"` or `"ones"`, or a
        function of the responses. `ndraws` is by default 50, and for a `stat` 500.
        """
        from regressax.present.plots.predictive_checks import pp_check

        if ndraws is None:
            ndraws = 50 if stat is None else 500
        simulated = self.predict_draws(interval="prediction", ndraws=ndraws, seed=seed).to_numpy()
        return pp_check(self._model, self._data, self._observed, simulated, kind, group, stat, ax)

    def plot_trace(self, ax: Any = None, *, terms: Sequence[str] | None = None) -> Any:
        """Each chain's path: by default, for the first parameters and the family's own."""
        return self._plot("trace", terms, 0.95, ax)

    def plot_posterior(
        self, ax: Any = None, *, terms: Sequence[str] | None = None, level: float = 0.95
    ) -> Any:
        """Each parameter's density, with its mean and interval."""
        return self._plot("density", terms, Style(level).level, ax)

    def _plot(self, kind: str, terms: Sequence[str] | None, level: float, ax: Any) -> Any:
        from regressax.present.plots.posterior import plot_parameters

        parameters = self._model.parameters
        names = self._model.problem.names
        own = parameters.positions(*self._model.family.parameter_names).tolist()
        default = [*range(min(len(names), _MOST_PANELS) - len(own)), *own]
        return plot_parameters(self._model, pick(terms, names, default), kind, level, ax)

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph."""
        return Page.of(posterior_report(self._model, self.tidy(level), level, bool(self._troubles)))
