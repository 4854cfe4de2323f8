"""`to_numpyro()` under NumPyro's own methods, in JAX's default precision, and `to_arviz()`."""

import jax
import numpy as np
import numpyro
import pytest
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, autoguide
from scipy import stats

import regressax as rx
from tests.bayes.test_groups import fit
from tests.support import assert_close, grouped

pytestmark = pytest.mark.filterwarnings("ignore:DataTree.ds", "ignore:Your data appears")
KEY = jax.random.key(0)


def test_numpyros_nuts_finds_the_same_posterior():
    post = fit("crossed")
    mcmc = MCMC(NUTS(post.to_numpyro()), num_warmup=500, num_samples=1500, progress_bar=False)
    mcmc.run(KEY)
    found, table = mcmc.get_samples(), post.tidy()
    draws = np.column_stack([found[block] for block in ("b", "sd", "cor", "sigma")])
    assert (np.abs(draws.mean(axis=0) - table.estimate) < 0.2 * table.std_error).all()
    # Quartiles, as the sd of an sd's long-tailed draws is noisy.
    assert_close(stats.iqr(draws, axis=0), stats.iqr(post.draws, axis=0), rtol=0.2)
    assert_close(found["r_s"].mean(axis=0).ravel(), post.ranef().estimate[:24], atol=0.1)


def test_svi_works_in_the_datas_own_units():
    prior = {"b": "uniform(0, 100)"}
    post = rx.brm("body_mass_g ~ flipper_length_mm", rx.penguins(), prior=prior, seed=1)
    guide = autoguide.AutoNormal(model := post.to_numpyro())
    run = SVI(model, guide, numpyro.optim.Adam(0.02), Trace_ELBO()).run(
        KEY, 2000, progress_bar=False
    )
    found, table = guide.median(run.params), post.tidy()
    assert (
        np.abs(np.append(found["b"], found["sigma"]) - table.estimate) < table.std_error / 2
    ).all()


def test_predictive_draws_from_the_priors_and_the_family():
    prior = {"Intercept": "normal(1, 0.5)", "b": "normal(0, 0.1)", "shape": "normal(1, 2)"}
    options = {"family": "negbinomial", "prior": prior, "sample_prior": "only", "seed": 1}
    post = rx.brm("k ~ x", grouped(), **options)
    found = Predictive(numpyro.handlers.uncondition(post.to_numpyro()), num_samples=2000)(KEY)
    assert stats.kstest(found["shape"], stats.truncnorm(-0.5, np.inf, 1, 2).cdf).pvalue > 0.001
    assert stats.ks_2samp(found["b"][:, 0], post.draws.Intercept).pvalue > 0.001
    ours = post.predict_draws(interval="prediction").iloc[:, 0]
    assert stats.ks_2samp(found["y"][:, 0], ours).pvalue > 0.001


@pytest.fixture(scope="module")
def tree():
    data = grouped().rename(index="row {}".format)
    post = rx.brm("k ~ x", data, family="negbinomial", prior={"b": "normal(0, 0.02)"}, seed=1)
    return post.to_arviz(log_likelihood=True, posterior_predictive=True)


def test_counts_are_integers_on_the_datas_index(tree):
    import arviz_plots

    assert tree.observed_data.y.sel(row="row 3") == grouped().k[3]
    assert tree.observed_data.y.dtype.kind == tree.posterior_predictive.y.dtype.kind == "i"
    assert list(tree.log_likelihood.row) == list(tree.observed_data.row)
    arviz_plots.plot_ppc_rootogram(tree, backend="matplotlib")


def test_the_priors_groups_serve_arviz(tree):
    import arviz_plots
    import arviz_stats

    intercept, slope = np.moveaxis(tree.posterior.b.to_numpy(), -1, 0)
    found = tree.log_prior.b
    assert_close(found.sel(coefficient="x"), stats.norm.logpdf(slope, 0, 0.02))
    centred = intercept + grouped().x.mean() * slope
    law = stats.t(3, np.round(np.median(np.log(grouped().k.replace(0, 0.1))), 1), 2.5)
    assert_close(found.sel(coefficient="Intercept"), law.logpdf(centred))
    assert tree.prior.b.sel(coefficient="x").std() == pytest.approx(0.02, rel=0.05)
    assert arviz_stats.psense_summary(tree).prior["b[x]"] > 0.05
    arviz_plots.plot_prior_posterior(tree, backend="matplotlib")


def test_flat_priors_leave_the_rest_to_be_plotted():
    import arviz_plots

    tree = fit("crossed").to_arviz()
    assert tree.prior.b.isnull().all()
    assert (
        stats.kstest(
            tree.prior.sigma.to_numpy().ravel(), lambda x: 2 * stats.t.cdf(x / 2.5, 3) - 1
        ).pvalue
        > 0.001
    )
    arviz_plots.plot_prior_posterior(tree, backend="matplotlib")
