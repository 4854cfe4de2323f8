"""Every family gives right numbers from every method of `glm`, `glmer` and `brm`.

What is right comes from SciPy's distribution of each family, by brute force. A new family needs one
line in `PEERS`. Each is fitted with its parameters constant, and with a formula for the first.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy import special, stats

import regressax as rx
import tests.families.weibull  # noqa: F401
from regressax.families import FAMILIES, choose_family
from tests.support import assert_close, said


class Rating(NamedTuple):
    """Three categories, 1 to 3. Its mean is the probability of the last."""

    eta: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def cdf(self, y):
        cut = np.where(
            y < 1, -np.inf, np.where(y < 2, self.low, np.where(y < 3, self.high, np.inf))
        )
        return special.expit(cut - self.eta)

    def logpmf(self, y):
        return np.log(self.cdf(y) - self.cdf(y - 1))

    def mean(self):
        return 1 - self.cdf(np.array(2))

    def ppf(self, share):
        return 1.0 + (share > self.cdf(np.array(1))) + (share > self.cdf(np.array(2)))


PEERS = {
    # The distribution at a linear predictor and the other parameters, and their true values.
    "gaussian": (stats.norm, [0.8]),
    "student": (lambda eta, sigma, nu: stats.t(nu, eta, sigma), [0.8, 4.0]),
    "lognormal": (lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)), [0.7]),
    "binomial": (lambda eta: stats.bernoulli(special.expit(eta)), []),
    "poisson": (lambda eta: stats.poisson(np.exp(eta)), []),
    "negbinomial": (lambda eta, k: stats.nbinom(k, k / (k + np.exp(eta))), [1.5]),
    "cumulative": (Rating, [0.3, 1.8]),
    "weibull": (lambda eta, k: stats.weibull_min(k, scale=np.exp(eta)), [1.3]),
}
NODES, WEIGHTS = hermegauss(30)
NEW = pd.DataFrame({"x": [-0.5, 1.0], "g": ["a", "b"]})
GROUPS, ROWS = 30, 20


class Case(NamedTuple):
    """`y ~ x + g`, where the family's first parameter may depend on `g` too."""

    name: str
    has_formula: bool = False
    grouped: bool = False

    def __repr__(self):
        return "-".join([self.name, *["formula"] * self.has_formula, *["groups"] * self.grouped])

    @property
    def family(self):
        return choose_family(self.name)

    @property
    def first(self):
        return self.family.parameters[0]

    @property
    @cache  # noqa: B019
    def data(self):
        rng, n = np.random.default_rng(1), GROUPS * ROWS
        data = pd.DataFrame({"x": rng.normal(size=n), "g": ["a", "b"] * (n // 2)})
        data["s"] = np.arange(n) // ROWS
        eta = 1 + 0.5 * data.x - 0.3 * (data.g == "b")
        eta += self.grouped * rng.normal(0, 0.6, GROUPS)[data.s]
        peer, own = PEERS[self.name]
        if self.has_formula:
            own = [own[0] * np.where(data.g == "b", 1.5, 1), *own[1:]]
        return data.assign(y=peer(eta.to_numpy(), *own).ppf(rng.uniform(size=n)))

    def call(self, function, **options):
        formulas = {self.first.name: "~ g"} if self.has_formula else {}
        formula = "y ~ x + g" + " + (1 | s)" * self.grouped
        return function(formula, self.data, family=self.name, **formulas, **options)

    def peer(self, values, rows, shift=0.0):
        """SciPy's distribution in some rows, from parameters under the names that fits print."""
        x, is_b = rows.x.to_numpy(), (rows.g == "b").to_numpy()
        named = {name.replace("(Intercept)", "Intercept"): v for name, v in values.items()}
        eta = named.get("Intercept", 0) + named["x"] * x + named["gb"] * is_b + shift
        own = [named[name] for name in named if "|" in name or "[" in name]
        for name, link in ((one.name, one.link) for one in self.family.parameters):
            if name in named:
                own.append(named[name])
            else:
                own.append(link.inverse(named[f"{name}_Intercept"] + named[f"{name}_gb"] * is_b))
        return PEERS[self.name][0](eta, *own)

    def log_density(self, values, shift=0.0):
        data = self.data
        peer = self.peer(values, data, shift)
        return (peer.logpmf if self.family.discrete else peer.logpdf)(data.y.to_numpy())

    def log_likelihood(self, values):
        """With any group effects integrated out on a fine grid."""
        if not self.grouped:
            return self.log_density(values).sum()
        z = np.linspace(-6, 6, 121)[:, None]
        rows = self.log_density(values, values["sd_s__Intercept"] * z)
        groups = rows.reshape(len(z), GROUPS, ROWS).sum(axis=2) + stats.norm.logpdf(z)
        return np.sum(special.logsumexp(groups, axis=0) + np.log(0.1))

    def mean(self, values, rows):
        """Over any groups."""
        shift = values.get("sd_s__Intercept", 0.0) * NODES[:, None]
        return WEIGHTS @ self.peer(values, rows, shift).mean() / WEIGHTS.sum()


def cases(**fields):
    found = [Case(name, **fields) for name in PEERS]
    return found + [c._replace(has_formula=True) for c in found if c.family.parameters]


BY_LIKELIHOOD = [*cases(), *cases(grouped=True)]
BY_SAMPLING = [c for c in cases(grouped=True) if c.has_formula or not c.family.parameters]
each_fit = pytest.mark.parametrize("case", BY_LIKELIHOOD, ids=repr)
each_posterior = pytest.mark.parametrize("case", [*BY_SAMPLING, Case("weibull")], ids=repr)


@cache
def fitted(case):
    fit = case.call(rx.glmer if case.grouped else rx.glm)
    return fit.update(reml=False) if isinstance(fit, rx.LinearMixed) else fit


@cache
def sampled(case):
    return case.call(rx.brm, seed=1, chains=2, draws=600, warmup=400)


def estimates(fit):
    parameters = fit._model.parameters
    return dict(zip(parameters.names, parameters.values[:, 0], strict=True))


def gradient(function, values, step=1e-4):
    def moved(name, by):
        return function(values | {name: values[name] + by})

    return np.array([(moved(name, step) - moved(name, -step)) / (2 * step) for name in values])


@cache
def maximum(case):
    """The estimates, the log-likelihood and the covariance, by Newton's steps from the fit's."""
    values = estimates(fitted(case))
    hessian = gradient(lambda v: gradient(case.log_likelihood, v, 1e-3), values, 1e-3)
    covariance = np.linalg.inv(-hessian)
    for _ in range(3):
        step = covariance @ gradient(case.log_likelihood, values)
        values = dict(zip(values, np.array([*values.values()]) + step, strict=True))
    return values, case.log_likelihood(values), covariance


def delta_error(case, function):
    values, _, covariance = maximum(case)
    slopes = gradient(function, values)
    return np.sqrt(np.einsum("i...,ij,j...->...", slopes, covariance, slopes))


def shown(table):
    """For a rating, the rows of its last category."""
    return table[table.category == "3"] if "category" in table else table


def test_every_family_has_a_peer():
    assert set(FAMILIES.values()) == {FAMILIES[name] for name in PEERS}


@each_fit
def test_the_estimates_errors_and_criteria(case):
    fit, (values, log_likelihood, covariance) = fitted(case), maximum(case)
    errors = pd.Series(np.sqrt(np.diag(covariance)), list(values))
    assert_close((pd.Series(estimates(fit)) - pd.Series(values)) / errors, 0, atol=0.2)
    assert_close(fit.tidy().std_error, errors[fit.tidy().index], rtol=0.12)
    slack, count, n = 0.5 if case.grouped else 1e-5, len(values), GROUPS * ROWS
    criteria = -2 * log_likelihood + np.array([0, 2, np.log(n)]) * count
    glance = fit.glance()
    assert_close([-2 * glance.log_lik, glance.aic, glance.bic], criteria, atol=slack)
    tests = fit.anova().p_value
    assert_close(special.ndtri(tests["g"] / 2), special.ndtri(fit.tidy().p_value["gb"] / 2), 0.05)


@each_fit
def test_residuals(case):
    fit, data = fitted(case), case.data
    shift = fit.ranef().estimate.to_numpy()[data.s] if case.grouped else 0
    peer, table, y = case.peer(estimates(fit), data, shift), fit.augment(), data.y.to_numpy()
    if case.name != "cumulative":
        assert_close(fit.fitted, peer.mean(), rtol=1e-6)
        assert_close(table.residual, y - peer.mean(), rtol=1e-6, atol=1e-8)
    if "quantile_residual" in table and not case.grouped:
        below = peer.cdf(y - 1) if case.family.discrete else peer.cdf(y)
        shares = special.ndtr(table.quantile_residual)
        assert ((below - 1e-6 <= shares) & (shares <= peer.cdf(y) + 1e-6)).all()


@each_fit
def test_predictions_and_their_intervals(case):
    fit = fitted(case)
    peer, found = case.peer(estimates(fit), NEW), shown(fit.predict(NEW, groups="none"))
    assert_close(found.estimate, peer.mean(), rtol=1e-6)
    assert_close(found.std_error, delta_error(case, lambda v: case.peer(v, NEW).mean()), rtol=0.12)
    assert ((found.lower < found.estimate) & (found.estimate < found.upper)).all()
    if case.name == "cumulative":
        return
    new = fit.predict(NEW, "prediction", groups="new", level=0.8)
    shift = estimates(fit).get("sd_s__Intercept", 0.0) * NODES[:, None]
    mixture = case.peer(estimates(fit), NEW, shift)

    def cdf(y):
        return WEIGHTS @ mixture.cdf(y.to_numpy()) / WEIGHTS.sum()

    if case.family.discrete:
        assert ((cdf(new.lower - 1) < 0.12) & (cdf(new.lower) > 0.08)).all()
        assert ((cdf(new.upper - 1) < 0.92) & (cdf(new.upper) > 0.88)).all()
    else:
        assert_close([cdf(new.lower), cdf(new.upper)], [[0.1] * 2, [0.9] * 2], atol=0.02)


@each_fit
def test_effects_carry_the_error_of_every_parameter(case):
    fit, rows, over = fitted(case), NEW.assign(x=1.0), "groups" if case.grouped else None

    def slope(values):
        above, below = (case.mean(values, rows.assign(x=1 + h)) for h in (1e-3, -1e-3))
        return (above - below) / 2e-3

    means = fit.marginal_means("g", at={"x": 1}, over=over)
    for found, function in [
        (means, lambda values: case.mean(values, rows)),
        (means.pairwise(), lambda values: -np.diff(case.mean(values, rows))),
        (fit.slopes("x", by="g", at={"x": 1}, over=over), slope),
    ]:
        assert_close(shown(found.table).estimate, function(estimates(fit)), rtol=1e-5)
        assert_close(shown(found.table).std_error, delta_error(case, function), rtol=0.12)


@pytest.mark.parametrize("case", [c for c in BY_LIKELIHOOD if c.has_formula], ids=repr)
def test_a_parameter_by_itself(case):
    fit, name = fitted(case), case.first.name
    row = fit.tidy().loc[f"{name}_gb"]
    ratio = fit.marginal_means("g", parameter=name).versus(compare="ratio").table.iloc[0]
    ends = ["estimate", "lower", "upper"]
    assert_close([*ratio[ends], ratio.p_value], [*np.exp(row[ends]), row.p_value], rtol=1e-5)
    first = fit.predict({"g": "a"}, parameter=name).estimate
    assert_close(first, np.exp(fit.coef[f"{name}_Intercept"]))
    assert f"is {100 * np.expm1(row.estimate):.1f}% higher for g = b" in fit.explain()[row.name]
    assert f"{case.first.label}" in fit.report()
    assert fit.conditional_effects(parameter=name).plot().get_ylabel().startswith(case.first.label)


def check_words_and_files(fit, path):
    assert set(fit.tidy().index) - {fit._model.family.noise_parameter} <= set(fit.explain())
    assert "nan" not in said(f"{fit} {fit.report()} {fit.explain()}").lower().split()
    rx.export(fit, path / "table.md", digits=3)
    written = (path / "table.md").read_text("utf-8")
    assert all(f"{value:.3f}" in written for value in fit._model.parameters.values.mean(axis=1))
    fit.save(path / "fit.nc")
    assert rx.load(path / "fit.nc").report() == fit.report()
    fit.conditional_effects("x").plot(points="partial", groups=bool(fit.design.recipe.groupings))
    fit.plot_coefficients()


@each_fit
def test_words_tables_plots_and_files(case, tmp_path):
    fit = fitted(case)
    check_words_and_files(fit, tmp_path)
    fit.plot_diagnostics()
    assert_close(rx.load(tmp_path / "fit.nc").update().tidy(), fit.tidy(), rtol=1e-5)
    slope = fit.coef["x"]
    amount = f"{slope:.3g}" if fit._model.family.is_linear else f"{100 * np.expm1(slope):.1f}%"
    assert f"{amount} higher for each increase of 1 in x" in fit.explain()["x"]


@each_fit
def test_simulation_bootstrap_and_power(case):
    fit, data = fitted(case), case.data
    draws, peer = fit.simulate(20, seed=1, groups="none"), case.peer(estimates(fit), data)
    y = draws.to_numpy()
    middles = (peer.cdf(y) + peer.cdf(y - case.family.discrete)) / 2
    assert_close(middles.mean(), 0.5, atol=0.01)
    # The spread of 60 refits is known to 9%, and a power of 60 studies to 0.065.
    errors = fit.bootstrap(60, seed=1).draws.std()[fit.tidy().index]
    assert_close(errors, fit.tidy().std_error, rtol=0.35)
    size = abs(fit.tidy().statistic["gb"])
    power = fit.power({"gb": fit.coef["gb"]}, n=60, seed=1).tidy().power
    assert_close(power, stats.norm.cdf(size - 1.96) + stats.norm.cdf(-size - 1.96), atol=0.2)
