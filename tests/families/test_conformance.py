"""Every family gives right numbers from every method of `glm`, `glmer` and `brm`.

What is right comes from SciPy's distribution of each family, by brute force. A new family needs one
line in `peers.py`. Each is fitted plainly, and with groups and a formula for its first parameter.
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy import special, stats

import regressax as rx
import tests.families.weibull  # noqa: F401
from regressax.families import FAMILIES, choose_family
from tests.families.peers import PEERS, TRIALS
from tests.support import assert_close, said

NODES, WEIGHTS = hermegauss(30)
NEW = pd.DataFrame({"x": [-0.5, 1.0], "g": ["a", "b"], "n": TRIALS})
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
        return choose_family(self.name, PEERS[self.name].link)

    @property
    def trials(self):
        return TRIALS if "trials" in PEERS[self.name].left else 1

    def below(self, peer, y):
        """The probability of a lower response."""
        return peer.cdf(y - 1 if self.family.discrete else y - 1e-13)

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
        peer, own, *_ = PEERS[self.name]
        if self.has_formula:
            own = [own[0] * np.where(data.g == "b", 1.5, 1), *own[1:]]
        return data.assign(n=TRIALS, y=peer(eta.to_numpy(), *own).ppf(rng.uniform(size=n)))

    def call(self, function, **options):
        formulas = {self.first.name: "~ g"} if self.has_formula else {}
        formula = f"{PEERS[self.name].left} ~ x + g" + " + (1 | s)" * self.grouped
        link = self.family.link.name
        return function(formula, self.data, family=self.name, link=link, **formulas, **options)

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
        return WEIGHTS @ self.peer(values, rows, shift).mean() / WEIGHTS.sum() / self.trials


def cases(name):
    """A Gaussian model without a formula is another engine's, and so has every combination."""
    has_formula = bool(Case(name).family.parameters)
    more = [Case(name, True), Case(name, False, True)] if name in ("gaussian", "weibull") else []
    return [Case(name), Case(name, has_formula, True), *more]


BY_LIKELIHOOD = [case for name in PEERS if not FAMILIES[name].only_in for case in cases(name)]
BY_SAMPLING = [cases(name)[1] for name in PEERS]
# Refits with groups take long, and reach a family by the same calls as a single fit does.
_REFITTED_WITH_GROUPS = ("gaussian", "weibull", "binomial", "cumulative", "hurdle_lognormal")
BY_REFITS = [c for c in BY_LIKELIHOOD if not c.grouped or c.family.name in _REFITTED_WITH_GROUPS]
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


def curvature(function, values, step=1e-3):
    """The Hessian, from second differences along each axis and each sum of two."""
    centre, axes = np.array([*values.values()]), step * np.eye(len(values))

    def along(move):
        ends = (dict(zip(values, centre + sign * move, strict=True)) for sign in (1, -1))
        return (sum(map(function, ends)) - 2 * at_centre) / step**2

    at_centre = function(values)
    hessian = np.diag([along(axis) for axis in axes])
    for i, j in combinations(range(len(axes)), 2):
        both = along(axes[i] + axes[j])
        hessian[i, j] = hessian[j, i] = (both - hessian[i, i] - hessian[j, j]) / 2
    return hessian


@cache
def maximum(case):
    """The estimates, the log-likelihood and the covariance, by Newton's steps from the fit's."""
    by_likelihood = case in BY_LIKELIHOOD
    values = estimates(fitted(case)) if by_likelihood else dict(sampled(case).draws.mean())
    hessian = curvature(case.log_likelihood, values)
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
    """A choice has one expected response for each level, and its own checks."""
    with_density = {name for name, family in FAMILIES.items() if not family.is_quasi}
    assert with_density - {"categorical"} == set(PEERS)


@each_fit
def test_the_estimates_errors_and_criteria(case):
    fit, (values, log_likelihood, covariance) = fitted(case), maximum(case)
    errors = pd.Series(np.sqrt(np.diag(covariance)), list(values))
    assert_close((pd.Series(estimates(fit)) - pd.Series(values)) / errors, 0, atol=0.2)
    assert_close(fit.tidy().std_error, errors[fit.tidy().index], rtol=0.12)
    slack, count, n = 0.5 if case.grouped else 1e-5, len(values), GROUPS * ROWS
    criteria = -2 * log_likelihood + np.array([0, 2, np.log(n)]) * count
    is_approximate = isinstance(fit, rx.GeneralisedMixed)  # and Laplace's can be 0.6 off
    glance = (fit.update(quadrature=5) if is_approximate else fit).glance()
    assert_close([-2 * glance.log_lik, glance.aic, glance.bic], criteria, atol=slack)
    tests = fit.anova().p_value
    assert_close(special.ndtri(tests["g"] / 2), special.ndtri(fit.tidy().p_value["gb"] / 2), 0.05)


@each_fit
def test_residuals(case):
    fit, data = fitted(case), case.data
    shift = fit.ranef().estimate.to_numpy()[data.s] if case.grouped else 0
    peer, table, y = case.peer(estimates(fit), data, shift), fit.augment(), data.y.to_numpy()
    if case.name != "cumulative":
        assert_close(fit.fitted, peer.mean() / case.trials, rtol=1e-6)
        assert_close(table.residual, (y - peer.mean()) / case.trials, rtol=1e-6, atol=1e-8)
    if "quantile_residual" in table and not case.grouped:
        below = case.below(peer, y)
        shares = special.ndtr(table.quantile_residual)
        assert ((below - 1e-6 <= shares) & (shares <= peer.cdf(y) + 1e-6)).all()


@each_fit
def test_predictions_and_their_intervals(case):
    fit = fitted(case)
    peer, found = case.peer(estimates(fit), NEW), shown(fit.predict(NEW, groups="none"))
    assert_close(found.estimate * case.trials, peer.mean(), rtol=1e-6)
    errors = delta_error(case, lambda values: case.peer(values, NEW).mean())
    assert_close(found.std_error * case.trials, errors, rtol=0.12)
    assert ((found.lower < found.estimate) & (found.estimate < found.upper)).all()
    if case.name == "cumulative":
        return
    new = fit.predict(NEW, "prediction", groups="new", level=0.8)
    shift = estimates(fit).get("sd_s__Intercept", 0.0) * NODES[:, None]
    mixture = case.peer(estimates(fit), NEW, shift)

    for end, share in ((new.lower.to_numpy(), 0.1), (new.upper.to_numpy(), 0.9)):
        below, up_to = (
            WEIGHTS @ p / WEIGHTS.sum() for p in (case.below(mixture, end), mixture.cdf(end))
        )
        assert ((below < share + 0.02) & (up_to > share - 0.02)).all()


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
    kind = "odds_ratio" if case.first.link.name == "logit" else "ratio"
    ratio = fit.marginal_means("g", parameter=name).versus(compare=kind).table.iloc[0]
    ends = ["estimate", "lower", "upper"]
    assert_close([*ratio[ends], ratio.p_value], [*np.exp(row[ends]), row.p_value], rtol=1e-5)
    first = fit.predict({"g": "a"}, parameter=name).estimate
    assert_close(first, case.first.link.inverse(fit.coef[f"{name}_Intercept"]))
    change = f"{abs(100 * np.expm1(row.estimate)):.1f}% {'higher' if row.estimate > 0 else 'lower'}"
    assert f"{change} for g = b" in fit.explain()[row.name]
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


@pytest.mark.parametrize("case", BY_REFITS, ids=repr)
def test_simulation_bootstrap_and_power(case):
    fit, data = fitted(case), case.data
    draws, peer = fit.simulate(20, seed=1, groups="none"), case.peer(estimates(fit), data)
    y = draws.to_numpy()
    middles = (peer.cdf(y) + case.below(peer, y)) / 2
    assert_close(middles.mean(), 0.5, atol=0.01)
    # The spread of 60 refits is known to 9%, and a power of 60 studies to 0.065.
    errors = fit.bootstrap(60, seed=1).draws.std()[fit.tidy().index]
    assert_close(errors, fit.tidy().std_error, rtol=0.35)
    size = abs(fit.tidy().statistic["gb"])
    power = fit.power({"gb": fit.coef["gb"]}, n=60, seed=1).tidy().power
    assert_close(power, stats.norm.cdf(size - 1.96) + stats.norm.cdf(-size - 1.96), atol=0.2)


def check_near_the_likelihoods_maximum(case):
    table, (values, _, covariance) = sampled(case).tidy(), maximum(case)
    errors = np.sqrt(np.diag(covariance))
    assert_close((table.estimate.to_numpy() - [*values.values()]) / errors, 0, atol=0.9)
    regular = [name not in ("nu", "sd_s__Intercept") for name in values]
    assert_close(table.std_error[regular], errors[regular], rtol=0.3)


@pytest.mark.filterwarnings("ignore:Pareto k")
@each_posterior
def test_a_posterior_and_its_predictions_effects_and_loo(case, tmp_path):
    check_near_the_likelihoods_maximum(case)
    post = sampled(case)
    draws = {name: column.to_numpy()[:, None] for name, column in post.draws.items()}
    expected = post.predict_draws(NEW, groups="none")
    last = expected.iloc[:, 2::3] if case.name == "cumulative" else expected
    assert_close(last * case.trials, case.peer(draws, NEW).mean(), rtol=1e-6)
    means = post.marginal_means("g", at={"x": 1}, over="groups" if case.grouped else None)
    first = {name: values[0, 0] for name, values in draws.items()}
    assert_close(
        means.draws.iloc[0][shown(means.table).index], case.mean(first, NEW.assign(x=1)), 1e-5
    )

    tree, shift = post.to_arviz(log_likelihood=True), 0
    if case.grouped:
        shift = tree.posterior["r_s"].to_numpy().reshape(-1, GROUPS)[:, case.data.s]
    rows = case.log_density(draws, shift)
    (pointwise,) = tree.log_likelihood.data_vars.values()
    assert_close(pointwise.to_numpy().reshape(rows.shape), rows, rtol=1e-6)
    importance = np.sum(np.log(len(rows)) - special.logsumexp(-rows, axis=0))
    assert_close(post.loo(refits=0).elpd, importance, atol=1.5)
    check_words_and_files(post, tmp_path)
    post.pp_check()
