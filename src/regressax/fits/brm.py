"""`brm`: from a call to its posterior, sampled or read from `file`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from regressax.bayes.priors.prior import Prior, read_prior
from regressax.bayes.problem import BayesProblem, check_formula, is_large, set_up
from regressax.bayes.results.chains import Chains
from regressax.bayes.sampler.settings import Settings
from regressax.designs.learning.learn import Inherited
from regressax.designs.matrix import Design
from regressax.designs.prepare import prepare, require_columns
from regressax.designs.smooths.learn import SmoothOptions
from regressax.errors import RegressaxError, check_choice, warn
from regressax.families import Family, choose_family
from regressax.runtime import Hardware, host
from regressax.spec import Spec
from regressax.storage import models
from regressax.storage.netcdf import PathLike, as_path

from .migration_hints import parameter_formulas, with_migration_hints
from .posterior import Posterior, prior_summary
from .shared.base import snapshot

_WARMUP, _SHORT_WARMUP = 1000, 300
_FEWEST_DRAWS = Settings(chains=1, draws=4, warmup=0)


@with_migration_hints
def brm(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    contrasts: Any = None,
    prior: Mapping[str, Any] | None = None,
    knots: Mapping[str, Any] | None = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    seed: int | None = None,
    sample_prior: str | bool | None = "no",
    file: PathLike | None = None,
    target_accept: float | None = None,
    max_treedepth: int = 10,
    device: Any = None,
    **formulas: str | None,
) -> Posterior:
    """Sample the posterior of a regression, with brms's defaults.

    Examples:
        >>> data = {"y": [3, 5, 4, 8, 9, 7, 12, 15], "x": [1, 2, 3, 4, 5, 6, 7, 9]}
        >>> brm("y ~ x", data, seed=1).tidy().index.tolist()
        ['Intercept', 'x', 'sigma']

    Args:
        formula: In R's syntax, with any group terms such as `(1 + x | g)` and smooths such as
            `s(x)`. The left side may be `k | trials(n)`, `y | weights(w)` or `d | se(s)`.
            `0 + Intercept` turns centring off.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns.
        family: `"gaussian"`, `"student"`, `"lognormal"`, `"binomial"` (or `"bernoulli"`),
            `"poisson"`, `"negbinomial"`, `"cumulative"`, or another from the manual's guide.
        link: By default the family's first, such as `"logit"`.
        contrasts: A coding for each factor by name, or one for all.
        prior: For a key such as `"Intercept"`, `"b"`, `"b_<coefficient>"`, `"sd"`, `"cor"`,
            `"sds"` or `"sigma"`, a string such as `"normal(0, 1)"` or a NumPyro distribution.
        knots: For some variables of smooths, all their knots, or the two ends of a cycle.
        chains: How many chains to run.
        draws: Per chain, after warm-up.
        warmup: Per chain. By default 1,000, or 300 with 500 rows and 15 levels of each group.
        seed: Reproduces the draws. Without one, the summary shows the one that was used.
        sample_prior: `"only"` ignores the response, for prior predictive checks.
        file: Keeps the posterior, and reuses it while nothing that shapes it has changed.
        target_accept: By default 0.8, raised to 0.95 and beyond if there are divergences.
        max_treedepth: The limit on a trajectory's doublings.
        device: Where the rows are reduced. The sampler itself runs on the CPU.
        **formulas: For any parameter of the family, on its link's scale, as in
            `sigma="~ g + (1 | s)"`. Terms `(1 | p | s)` that share the id `p` are correlated.
    """
    if sample_prior is not None and not isinstance(sample_prior, bool):
        check_choice("`sample_prior`", sample_prior, ["no", "yes", "only"])
    sampling = {"chains": chains, "draws": draws, "warmup": warmup, "seed": seed}
    tuning = {"target_accept": target_accept, "max_treedepth": max_treedepth}
    length = _WARMUP if warmup is None else warmup
    prior_only = sample_prior == "only"
    settings = Settings(chains, draws, length, seed, prior_only, target_accept, max_treedepth)
    chosen = choose_family(family, link)
    priors = _read(prior)
    hardware = Hardware.choose(device)
    model = {"family": family, "link": link, **formulas, "contrasts": contrasts, "prior": priors}
    if knots:
        model["knots"] = knots
    spec = Spec.of(
        "brm", formula, **model, **sampling, **tuning, sample_prior=sample_prior, device=device
    )

    data = snapshot(data)
    design = _design(formula, data, chosen, contrasts, knots, formulas)
    if warmup is None and is_large(design):
        settings = replace(settings, warmup=_SHORT_WARMUP)
    problem = set_up(design, chosen, priors, settings, hardware)
    posterior = Posterior(
        data, spec, _sample(problem) if file is None else _kept(spec, problem, file)
    )
    for trouble in posterior._troubles:
        warn(trouble)
    return posterior


@with_migration_hints
def default_priors(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    contrasts: Any = None,
    prior: Mapping[str, Any] | None = None,
    knots: Mapping[str, Any] | None = None,
    **formulas: str | None,
) -> pd.DataFrame:
    """The `.prior_summary()` that `brm` would have with these arguments, without sampling.

    Examples:
        >>> data = {"y": [3, 5, 4, 8, 9, 7, 12, 15], "x": [1, 2, 3, 4, 5, 6, 7, 9]}
        >>> default_priors("y ~ x", data).prior.tolist()
        ['student_t(3, 7.5, 4.4)', 'flat', 'student_t(3, 0, 4.4)']
    """
    chosen = choose_family(family, link)
    design = _design(formula, data, chosen, contrasts, knots, formulas)
    return prior_summary(set_up(design, chosen, _read(prior), _FEWEST_DRAWS, host()))


def _design(
    formula: str,
    data: Any,
    family: Family,
    contrasts: Any,
    knots: Mapping[str, Any] | None,
    formulas: Mapping[str, str | None],
) -> Design:
    parameters, check = parameter_formulas("brm", family, formulas), partial(check_formula, family)
    return require_columns(
        prepare(
            formula,
            data,
            contrasts,
            parameters=parameters,
            outcome=family.outcome,
            check=check,
            smoothing=SmoothOptions(knots, as_in_brms=True),
        )
    )


def _read(prior: Mapping[str, Any] | None) -> dict[str, Prior | Inherited] | None:
    """As plain data, which a saved call can hold."""
    if prior is None:
        return None
    if not isinstance(prior, Mapping):
        raise RegressaxError("`prior` maps parameters to priors, as in {'b': 'normal(0, 1)'}.")
    return {k: v if isinstance(v, Inherited) else read_prior(v) for k, v in prior.items()}


def _sample(problem: BayesProblem) -> Chains:
    from regressax.bayes.sampling import sample  # late, as NumPyro is slow to import

    return sample(problem)


def _kept(spec: Spec, problem: BayesProblem, path: PathLike) -> Chains:
    """The draws in a file if they answer the same problem; otherwise new ones, saved there."""
    file = as_path(path)
    if not file.parent.is_dir():
        raise RegressaxError(f"The folder {file.parent} does not exist. Create it first.")
    design = replace(problem.design, saved_fingerprint=problem.design.fingerprint)
    problem = replace(problem, design=design)
    if file.exists() and not (file.is_file() and file.stat().st_size == 0):
        try:
            saved = models.load(file)[1]
        except RegressaxError as error:
            raise RegressaxError(f"`file` was left untouched. {error}") from error
        if not isinstance(saved, Chains):
            raise RegressaxError(
                f"{path} holds a fit that is no posterior, so it was left. Choose another `file`."
            )
        if saved.problem.same_as(problem):
            return replace(saved, problem=problem)
    chains = _sample(problem)
    models.supersede(spec, chains, file)
    return chains
