"""`brm`, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from regressax.bayes import checking
from regressax.bayes import summary as summarise
from regressax.bayes.chains import Chains
from regressax.bayes.posterior import sample
from regressax.bayes.priors import Inherited as InheritedPrior
from regressax.bayes.priors import prior_table, read_prior
from regressax.bayes.task import Settings, Task, set_up
from regressax.designs.comparable import require_same_rows
from regressax.designs.learn import Inherited
from regressax.designs.prepare import prepare, require_columns
from regressax.effects.effect import Effect
from regressax.effects.hypothesis import Claim
from regressax.effects.predict import check_interval
from regressax.effects.question import Question
from regressax.effects.simulate import predict_draws
from regressax.errors import RegressaxError, check_choice, warn
from regressax.inference.summary import Style, summarise_draws
from regressax.present import posterior_prose
from regressax.present.page import Page
from regressax.runtime import Hardware, resolve_seed
from regressax.spec import Spec
from regressax.storage import models
from regressax.storage.netcdf import PathLike, as_path

from .base import Fit, named, snapshot
from .estimates import Estimates, Tests, pick

_MOST_PANELS = 12


def brm(
    formula: str,
    data: Any,
    *,
    contrasts: Any = None,
    prior: Mapping[str, Any] | None = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int = 1000,
    seed: int | None = None,
    sample_prior: str | bool | None = "no",
    file: PathLike | None = None,
    target_accept: float | None = None,
    max_treedepth: int = 10,
    device: Any = None,
) -> "Posterior":
    """Sample the posterior of a Gaussian linear model, with brms's defaults.

    Examples:
        >>> data = {"y": [3, 5, 4, 8, 9, 7, 12, 15], "x": [1, 2, 3, 4, 5, 6, 7, 9]}
        >>> brm("y ~ x", data, seed=1).tidy().index.tolist()
        ['Intercept', 'x', 'sigma']

    Args:
        formula: In R's syntax. `0 + Intercept` turns centring off.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns.
        contrasts: A coding for each factor by name, or one for all.
        prior: For `"Intercept"`, `"sigma"`, `"b"` or `"b_<coefficient>"`, a string such as
            `"normal(0, 1)"` or a NumPyro distribution.
        chains: How many chains to run.
        draws: Per chain, after warm-up.
        warmup: Per chain.
        seed: Reproduces the draws. Without one, the summary shows the one that was used.
        sample_prior: `"only"` ignores the response, for prior predictive checks.
        file: Keeps the posterior, and reuses it while nothing that shapes it has changed.
        target_accept: By default 0.8, raised to 0.95 and then 0.99 if there are divergences.
        max_treedepth: The limit on a trajectory's doublings.
        device: Where the rows are reduced. The sampler itself runs on the CPU.
    """
    if sample_prior is not None and not isinstance(sample_prior, bool):
        check_choice("`sample_prior`", sample_prior, ["no", "yes", "only"])
    settings = Settings(
        chains, draws, warmup, seed, sample_prior == "only", target_accept, max_treedepth
    )
    hardware, data = Hardware.choose(device), snapshot(data)
    chosen = prior
    if isinstance(prior, Mapping):
        prior = {k: v if isinstance(v, Inherited) else read_prior(v) for k, v in prior.items()}
        chosen = {
            k: InheritedPrior(prior[k].value) if isinstance(v, Inherited) else v
            for k, v in chosen.items()
        }
    spec = Spec.of(
        "brm",
        formula,
        contrasts=contrasts,
        prior=prior,
        chains=chains,
        draws=draws,
        warmup=warmup,
        seed=seed,
        sample_prior=sample_prior,
        target_accept=target_accept,
        max_treedepth=max_treedepth,
        device=device,
    )
    task = set_up(require_columns(prepare(formula, data, contrasts)), chosen, settings, hardware)
    posterior = Posterior(data, spec, sample(task) if file is None else _kept(spec, task, file))
    for trouble in posterior._troubles:
        warn(trouble)
    return posterior


def _kept(spec: Spec, task: Task, path: PathLike) -> Chains:
    """The draws in a file if they answer the same task; otherwise new ones, saved there."""
    file = as_path(path)
    if not file.parent.is_dir():
        raise RegressaxError(f"The folder {file.parent} does not exist. Create it first.")
    design = replace(task.design, saved_fingerprint=task.design.fingerprint)
    task = replace(task, design=design)
    if file.exists() and not (file.is_file() and file.stat().st_size == 0):
        try:
            saved = models.load(file)[1]
        except RegressaxError as error:
            raise RegressaxError(f"`file` was left untouched. {error}") from error
        if not isinstance(saved, Chains):
            raise RegressaxError(
                f"{path} holds a fit that is no posterior, so it was left. Choose another `file`."
            )
        if saved.task.same_as(task):
            return replace(saved, task=task)
    chains = sample(task)
    models.save(spec, chains, file)
    return chains


def compare(
    *posteriors: "Posterior | Mapping[str, Posterior]", **by_name: "Posterior"
) -> pd.DataFrame:
    """Rank posteriors by leave-one-out predictive density, the best first."""
    fits = named(posteriors, by_name)
    if len(fits) < 2 or not all(isinstance(fit, Posterior) for fit in fits.values()):
        raise RegressaxError(
            "compare takes two or more fits from brm. For fits from lm, use anova."
        )
    require_same_rows([fit.design for fit in fits.values()])
    return checking.compare({name: fit.loo() for name, fit in fits.items()})


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Fit):
    """A fit from `brm`."""

    _model: Chains

    _refit = staticmethod(brm)  # type: ignore[assignment]

    @cached_property
    def _mixing(self) -> pd.DataFrame:
        return summarise.mixing(self._model)

    @property
    def _troubles(self) -> list[str]:
        return summarise.troubles(self._model, self._mixing)

    def _judged(self, effect: Effect, claims: Sequence[Claim]) -> Estimates:
        evidence = pd.DataFrame(
            summarise.evidence(self._model, c.side, lambda draws, _, c=c: c.value(draws), c.uses)
            for c in claims
        )
        sided = np.array([claim.side != 0 for claim in claims])
        return Tests(
            replace(effect, one_sided=sided),
            evidence if evidence.note.any() else evidence.drop(columns="note"),
        )

    @property
    def seed(self) -> int:
        return self._model.seed

    @property
    def draws(self) -> pd.DataFrame:
        """One column per row of `.tidy()`, with the chains one after another."""
        return pd.DataFrame(self._model.flat.T, columns=self._model.task.names, copy=True)

    def summary(
        self,
        level: float = 0.95,
        *,
        point: str = "mean",
        hdi: bool = False,
        digits: int | None = None,
    ) -> Page:
        table = self.tidy(level, point=point, hdi=hdi).iloc[:, :7]
        notes = ["Estimates are medians, and errors scaled MADs."] * (point == "median")
        notes += ["Intervals are the shortest with that probability."] * hdi
        notes += [f"Warning: {trouble}" for trouble in self._troubles]
        return posterior_prose.summary(self._model, table, level, digits, notes)

    def tidy(self, level: float = 0.95, *, point: str = "mean", hdi: bool = False) -> pd.DataFrame:
        """One row per coefficient, then sigma.

        `point="median"` gives the median and MAD, and `hdi=True` highest-density intervals.
        """
        summary = summarise_draws(self._model.flat, Style(level, point, hdi))._asdict()
        return pd.DataFrame(
            summary | {name: self._mixing[name].to_numpy() for name in self._mixing},
            self._mixing.index.copy(),
        )

    def p_direction(self) -> pd.Series:
        """The probability that each coefficient has the sign of its median."""
        shares = self._model.uncertain[self._model.parameters.positions("b")].p_direction
        return pd.Series(shares, self._mixing.index[:-1], name="p_direction")

    def r_squared(
        self, level: float = 0.95, *, point: str = "mean", hdi: bool = False
    ) -> pd.Series:
        """Bayesian R squared, as brms's `bayes_R2`."""
        summary = summarise_draws(summarise.r_squared(self._model)[None], Style(level, point, hdi))
        return pd.Series(np.ravel(summary), summary._fields, name="r_squared")

    def glance(self) -> pd.Series:
        """The rows, sigma, R squared, and the worst of the sampler's diagnostics."""
        return pd.Series(
            {
                "nobs": self.nobs,
                "sigma": self._model.flat[-1].mean(),
                "r_squared": summarise.r_squared(self._model).mean(),
                "max_rhat": self._mixing.rhat.max(),
                "min_ess_bulk": self._mixing.ess_bulk.min(),
                "divergences": np.sum(self._model.stats.get("diverging", 0)),
            }
        )

    def prior_summary(self) -> pd.DataFrame:
        """Each parameter's prior, its bounds, its key in `prior`, and whether it is a default."""
        return prior_table(self.design.recipe, self._model.task.priors)

    def predict_draws(
        self,
        newdata: Any = None,
        interval: str = "mean",
        scale: str = "model",
        *,
        groups: str = "fitted",
        ndraws: int | None = None,
        average: str = "median",
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Draws by rows, of the expected value (`"mean"`) or of new data (`"prediction"`)."""
        question = Question(self._model, Style(), scale, average)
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
        """An xarray DataTree with `b` and `sigma`. The groups of draws by rows are on request."""
        chains, groups = self._model, {}
        if self.design.in_memory:
            groups["observed_data"] = {"y": self.design.frame.y.copy()}
        if log_likelihood:
            groups["log_likelihood"] = {"y": checking.log_likelihood(chains)}
        if posterior_predictive:
            simulated = self.predict_draws(interval="prediction").to_numpy()
            groups["posterior_predictive"] = {"y": simulated.reshape(*chains.values.shape[:2], -1)}
        return checking.data_tree(chains, **groups)

    @cached_property
    def _loo(self) -> Any:
        return checking.loo(self._model)

    def loo(self) -> Any:
        """ArviZ's estimate of leave-one-out predictive density: `.elpd`, `.se`, `.pareto_k`."""
        checking.warn_of_influence(self._loo, self.design.index)
        return self._loo

    def pp_check(
        self, ax: Any = None, *, ndraws: int = 50, kind: str = "kde", seed: int | None = None
    ) -> Any:
        """The response's distribution, over that of simulated data: `"kde"` or `"ecdf"`."""
        from regressax.present.posterior_plots import pp_check

        check_choice("`kind`", kind, ["kde", "ecdf"])
        simulated = self.predict_draws(interval="prediction", ndraws=ndraws, seed=seed).to_numpy()
        return pp_check(self._model, simulated, kind, ax)

    def plot_trace(self, ax: Any = None, *, terms: Sequence[str] | None = None) -> Any:
        """Each chain's path: by default, for the first parameters and sigma."""
        return self._plot("trace", terms, 0.95, ax)

    def plot_posterior(
        self, ax: Any = None, *, terms: Sequence[str] | None = None, level: float = 0.95
    ) -> Any:
        """Each parameter's density, with its mean and interval."""
        return self._plot("density", terms, Style(level).level, ax)

    def _plot(self, kind: str, terms: Sequence[str] | None, level: float, ax: Any) -> Any:
        from regressax.present.posterior_plots import plot_parameters

        names = self._model.task.names
        default = [*range(min(len(names), _MOST_PANELS) - 1), len(names) - 1]
        return plot_parameters(self._model, pick(terms, names, default), kind, level, ax)

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph."""
        return Page.of(
            posterior_prose.report(self._model, self.tidy(level), level, bool(self._troubles))
        )
