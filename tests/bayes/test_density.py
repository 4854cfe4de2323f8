"""The density that NUTS is given, against `to_numpyro()`, and that against SciPy's."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer.util import log_density
from scipy import special, stats

import regressax as rx
from regressax.bayes import sampling
from regressax.bayes.normalisation import log_mass, omitted_constant
from regressax.bayes.prior_draws import as_in_priors
from regressax.bayes.priors.densities import log_prior
from regressax.bayes.priors.prior import read_prior
from regressax.bayes.results.chains import Chains
from regressax.bayes.sampler.dynamics import evaluate
from regressax.bayes.whitening.laplace import ModeApproximation
from regressax.families import FAMILIES
from regressax.fits import brm
from regressax.inference.variances import block_ranges, covariances
from regressax.parameters import Parameters
from regressax.runtime import settings
from tests.support import assert_close, grouped

LAWS = {
    "normal(1, 2)": stats.norm(1, 2),
    "student_t(4, 1, 2)": stats.t(4, 1, 2),
    "cauchy(1, 2)": stats.cauchy(1, 2),
    "double_exponential(1, 2)": stats.laplace(1, 2),
    "lognormal(1, 2)": stats.lognorm(2, scale=np.e),
    "exponential(2)": stats.expon(scale=0.5),
    "gamma(3, 2)": stats.gamma(3, scale=0.5),
    "inv_gamma(3, 2)": stats.invgamma(3, scale=2),
    "uniform(0, 9)": stats.uniform(0, 9),
    "student_t(3, 5, 0.01)": stats.t(3, 5, 0.01),
    "logistic(1, 2)": stats.logistic(1, 2),
    "std_normal()": stats.norm(),
    "beta(2, 0.5)": stats.beta(2, 0.5),
    dist.Gumbel(1, 2): stats.gumbel_r(1, 2),
}


@pytest.mark.parametrize("prior", LAWS, ids=lambda prior: read_prior(prior).text)
def test_each_priors_density(prior):
    x = np.array([0.01, 0.7, min(8, LAWS[prior].ppf(0.999))])
    assert_close(log_prior(read_prior(prior))(x), LAWS[prior].logpdf(x), rtol=1e-10)


@pytest.mark.parametrize("prior", LAWS, ids=lambda prior: read_prior(prior).text)
def test_the_mass_of_a_prior_that_is_cut(prior):
    cut = rx.default_priors("y ~ 1", grouped(), prior={"sigma": prior}).loc["sigma"]
    bounded = replace(read_prior(prior), low=cut.lower)
    assert log_mass(bounded) == pytest.approx(LAWS[prior].logsf(0), abs=1e-7)


def unsampled(monkeypatch, formula, data, **options):
    """A posterior whose draws are all but arbitrary, and the plan of its largest mode."""
    plans = []

    def without_sampling(problem):
        plans.extend(sampling.plans(problem))
        points = np.random.default_rng(0).normal(size=(8, coordinates(plans[0]).sum()))
        values = np.array([reader(plans[0])(z)[0] for z in points])
        return Chains(problem, 0, 0.8, values.reshape(2, 4, -1), {})

    monkeypatch.setattr(brm, "_sample", without_sampling)
    monkeypatch.setattr(rx.Posterior, "_troubles", [])
    return rx.brm(formula, data, **options), plans[0]


def coordinates(plan):
    """Which are real: the sampler's, and then those of a factor that it integrates out."""
    target = plan.target
    if not target.noise_size:
        return target.moving
    (width, levels), factor = (
        target.largest.pull.shape,
        plan.sampled.real_factors[target.shape.order[-1]],
    )
    return np.r_[
        target.moving,
        np.outer(np.arange(width) < factor.width, np.arange(levels) < factor.levels).ravel(),
    ]


def reader(plan):
    """From the real coordinates to the parameters, the effects, and the sampled log density."""
    target, real = plan.target, coordinates(plan)

    def read(point):
        z = np.zeros(len(real))
        z[real] = point
        with settings():
            density, report = jax.device_get(evaluate(target, *np.split(z, [len(target.moving)])))
        values, effects = plan.read(jax.tree.map(lambda leaf: leaf[..., None], report))
        density = density + stats.norm.logpdf(point[target.moving.sum() :]).sum()
        return values[:, 0], [own[..., 0] for own in effects], density

    return read


def sites_of(problem, values, effects):
    """The values of `to_numpyro()`'s sites, and all that is free in them as one vector."""
    shown = Parameters(problem.blocks, values)
    centred = Parameters(problem.blocks, as_in_priors(problem, values[:, None]))
    sites, free = {}, []
    for block in problem.blocks.keys() - {"cor"}:
        moves = np.isnan(problem.constants(block))
        own = shown[block] if moves.all() and block != "sd" else centred[block][moves, 0]
        sites[block if moves.all() else f"{block}_free"] = (
            own[0] if block in problem.family.parameter_names and moves.all() else own
        )
        free.append(own)
    if any((basis != np.eye(len(basis))).any() for basis in problem.prior_bases):
        sites["sd_centred"] = sites.pop("sd")
    matrices = covariances(problem.design.recipe.penalised, centred) if effects else ()
    for i, grouping in enumerate(problem.design.recipe.penalised):
        root = np.linalg.cholesky(matrices[i][0])
        sites[f"z_{grouping.name}"] = np.linalg.solve(problem.prior_bases[i] @ root, effects[i].T).T
        free.append(sites[f"z_{grouping.name}"])
        for block in (block for block in block_ranges(grouping) if len(block) > 1):
            sites[f"L_{grouping.name}"] = (root / np.linalg.norm(root, axis=1)[:, None])[
                np.ix_(block, block)
            ]
            free.append(sites[f"L_{grouping.name}"][np.tril_indices(len(block), -1)])
    return sites, np.concatenate(free, axis=None)


def log_volume(function, z, step=1e-4):
    """Of a function's Jacobian, by central differences."""
    columns = [(function(z + h) - function(z - h)) / (2 * step) for h in step * np.eye(len(z))]
    return np.linalg.slogdet(columns).logabsdet


OWN_PRIORS = {"Intercept": "cauchy(1, 2)", "b_x": "exponential(2)", "sigma": "gamma(3, 2)"}
MODELS = {
    "no groups": ("y ~ x + t", {"prior": OWN_PRIORS | {"b_t": dist.Gumbel(1, 2)}}),
    "constants": ("y ~ x + t", {"prior": {"b_t": "constant(0.3)", "sigma": "constant(2)"}}),
    "a factor integrated out": (
        "y | weights(w) ~ x + t + (x + t | s) + (x | item) + (1 | class)",
        {"prior": OWN_PRIORS | {"sd_item": "uniform(0, 9)", "cor_s": "lkj(3)"}},
    ),
    "priors at zero": (
        "y ~ x + (I(x + 40) | s)",
        {"prior": {"cor": "lkj(2)", "sd": "normal(0, 50)"}},
    ),
    "priors at the mean": ("y ~ x + (I(x + 99) | s)", {"family": "lognormal"}),
    "constants in groups": (
        "y ~ x + (x || s)",
        {"prior": {"b_x": "constant(0.3)", "sd_s__x": "constant(0.5)"}},
    ),
    "rows reweighted": (
        "y | weights(w) ~ x + offset(t/10) + (x || s) + (1 | item)",
        {"family": "lognormal", "sigma": "~ arm"},
    ),
    "student": ("y ~ x + (1 | p | s)", {"family": "student", "sigma": "~ arm + (1 | p | s)"}),
    "binomial": ("k | trials(I(k + 4)) ~ 0 + (1 | s)", {"family": "binomial", "link": "probit"}),
    "smooths": (
        "y ~ s(x, k = 6) + s(t, by = f, k = 4) + s(I(x * t), k = 5) + f + (1 | s)",
        {"prior": {"sds_sx": "normal(0, 2)"}},
    ),
    "curves of groups": (
        "k ~ s(x, k = 4) + (t | class) + s(x, class, bs = 'fs', m = 1, k = 3)",
        {"family": "poisson"},
    ),
    "bernoulli": ("b ~ x", {"family": "bernoulli"}),
    "poisson": ("k ~ x + offset(log(t))", {"family": "poisson"}),
    "a grid of rows": ("b ~ x + (1 | s) + (1 | item)", {"family": "bernoulli"}),
    "negbinomial": ("k ~ x + (1 | s)", {"family": "negbinomial"}),
    "categorical": ("r ~ x + (1 | s)", {"family": "categorical"}),
    "cumulative": ("r ~ x + (1 | s) + (1 | item)", {"family": "cumulative"}),
}
RESPONSES = {
    "y": ["gamma", "inverse_gaussian", "exgaussian", "shifted_lognormal"],
    "I(y/20)": ["beta"],
    "I(b * y/20)": [
        "zero_inflated_beta",
        "zero_one_inflated_beta",
        "hurdle_lognormal",
        "hurdle_gamma",
    ],
    "k": [
        f"{zeros}_{rest}"
        for zeros in ("zero_inflated", "hurdle")
        for rest in ("poisson", "negbinomial")
    ],
    "k | trials(I(k + 4))": ["beta_binomial"],
}
MODELS |= {name: (f"{y} ~ x", {"family": name}) for y, names in RESPONSES.items() for name in names}


def test_every_family_is_among_the_models():
    sampled = {name: kind for name, kind in FAMILIES.items() if not kind.is_quasi}
    ours = {name for name, kind in sampled.items() if kind.__module__.startswith("regressax")}
    assert {options.get("family", "gaussian") for _, options in MODELS.values()} >= ours


def written_out(post):
    """The log density of `to_numpyro()`, which is called too seldom to be worth optimising."""
    model, quickly = post.to_numpyro(), {"xla_backend_optimization_level": 0}
    return jax.jit(lambda sites: log_density(model, (), {}, sites)[0], compiler_options=quickly)


def assert_ties(post, plan):
    problem, read, of_numpyro = post._model.problem, reader(plan), written_out(post)
    for z in np.random.default_rng(1).normal(size=(2, coordinates(plan).sum())):
        values, effects, sampled = read(z)
        with settings():
            plain = of_numpyro(sites_of(problem, values, effects)[0])
        volume = log_volume(lambda z: sites_of(problem, *read(z)[:2])[1], z)
        assert sampled + omitted_constant(problem) == pytest.approx(float(plain) + volume, abs=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_the_sampled_density_is_the_numpyro_models_with_all_its_constants(name, monkeypatch):
    formula, options = MODELS[name]
    if name == "priors at zero":  # in centred coordinates, whether or not they are best
        monkeypatch.setattr(
            ModeApproximation, "misfit", property(lambda fit: -fit.space.changed.sum())
        )
        monkeypatch.setattr(ModeApproximation, "is_in_spike", False)
    post, plan = unsampled(monkeypatch, formula, grouped()[5:], **options)
    if name == "priors at zero":
        assert plan.target.variances.to_priors is not None
    if name == "a grid of rows":
        assert not plan.target.likelihood.likelihood.rows.codes
    if name == "rows reweighted":
        assert plan.target.linked_response is not None
    assert_ties(post, plan)


def test_so_it_is_with_a_nested_factor_placed_after_the_coefficients(monkeypatch):
    monkeypatch.setattr("regressax.engines.penalised.layout._SMALL_TAIL", 0)
    post, plan = unsampled(monkeypatch, "y ~ x + (1 | school/s)", grouped())
    assert len(plan.target.outer) == 1
    assert_ties(post, plan)


def test_the_numpyro_model_is_the_one_written_out(monkeypatch):
    data, default = grouped(), stats.t(3, 0, 2.5)
    prior = {"b": "exponential(2)", "Intercept": "normal(9, 2)", "cor": "lkj(3)"}
    options = {"sigma": "~ arm + (1 | p | s)", "family": "student", "prior": prior}
    post, _ = unsampled(monkeypatch, "y | weights(w) ~ x + (1 | p | s)", data, **options)
    b, b_sigma, sd, rho, nu = (
        np.array([10, 0.4]),
        np.array([0.1, -0.3]),
        np.array([1.2, 0.3]),
        0.6,
        7.0,
    )
    root, z = np.array([[1, 0], [rho, 0.8]]), np.random.default_rng(0).normal(size=(12, 2))
    own, treated = (z @ root.T * sd)[data.s - 1], data.arm == "t"

    sigma = np.exp(b_sigma[0] + b_sigma[1] * treated + own[:, 1])
    expected = data.w @ stats.t.logpdf(data.y, nu, b[0] + b[1] * data.x + own[:, 0], sigma)
    expected += stats.norm.logpdf(b[0] + b[1] * data.x.mean(), 9, 2) + stats.expon.logpdf(
        b[1], scale=0.5
    )
    expected += (
        default.logpdf(b_sigma[0] + b_sigma[1] * treated.mean()) + stats.norm.logpdf(z).sum()
    )
    expected += np.log(2 * default.pdf(sd)).sum() + stats.beta.logpdf(rho, 3, 3, -1, 2)
    expected += stats.gamma.logpdf(nu, 2, scale=10) - stats.gamma.logsf(1, 2, scale=10)
    sites = {"b": b, "b_sigma": b_sigma, "sd": sd, "nu": np.array(nu), "L_s": root, "z_s": z}
    with settings():
        assert_close(written_out(post)(sites), expected)


def test_a_ratings_numpyro_model_is_the_one_written_out(monkeypatch):
    data, b, thresholds = grouped(), np.array([0.4]), np.array([-1, 0.5, 2])
    post, _ = unsampled(monkeypatch, "r ~ x", data, family="cumulative")
    cuts, y, eta = np.r_[-np.inf, thresholds, np.inf], data.r.cat.codes, b * data.x
    expected = np.log(special.expit(cuts[y + 1] - eta) - special.expit(cuts[y] - eta)).sum()
    expected += stats.t.logpdf(thresholds - b * data.x.mean(), 3, 0, 2.5).sum() + np.log(6)
    with settings():
        found = written_out(post)({"b": b, "thresholds": thresholds})
    assert_close(found, expected)
