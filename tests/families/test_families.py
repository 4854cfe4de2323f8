"""Each family against SciPy's distributions, and its derivatives against JAX's."""

from itertools import combinations_with_replacement

import jax
import numpy as np
import pytest
from scipy import special, stats

from regressax import RegressaxError
from regressax.families import Family, choose_family
from regressax.families.base import Response
from regressax.model.model import Model, up_to_second
from regressax.model.rows import Rows
from tests.support import assert_close

ETA = np.array([-2.5, -0.4, 0.0, 0.7, 1.9])
CUTS = np.array([-1.0, 0.2, 1.5])
COUNTS = Response(np.array([0.0, 3, 1, 2, 3]), np.array([4.0, 3, 6, 5, 4]), np.arange(1.0, 6))
NUMBERS = Response(np.array([0.2, 3, 1, 2.5, 9]))


class Rating:
    def __init__(self, latent):
        self.latent = latent

    def cdf(self, y):
        return self.latent.cdf(np.r_[-np.inf, CUTS, np.inf][y.astype(int) + 1] - ETA)

    def logpmf(self, y):
        return np.log(self.cdf(y) - self.cdf(y - 1))


def negbinomial(shape):
    peer = stats.nbinom(shape, shape / (shape + np.exp(ETA)))
    return "negbinomial", "log", {"shape": shape}, peer


DISCRETE = [
    ("binomial", "logit", {}, stats.binom(COUNTS.trials, stats.logistic.cdf(ETA))),
    ("binomial", "probit", {}, stats.binom(COUNTS.trials, stats.norm.cdf(ETA))),
    ("binomial", "cloglog", {}, stats.binom(COUNTS.trials, stats.gumbel_l.cdf(ETA))),
    ("poisson", "log", {}, stats.poisson(np.exp(ETA))),
    negbinomial(1.7),
    negbinomial(250.0),
    ("cumulative", "logit", {"thresholds": CUTS}, Rating(stats.logistic)),
    ("cumulative", "probit", {"thresholds": CUTS}, Rating(stats.norm)),
]
CONTINUOUS = [
    ("student", "identity", {"sigma": 1.3, "nu": 4.5}, stats.t(4.5, ETA, 1.3)),
    ("lognormal", "identity", {"sigma": 0.6}, stats.lognorm(0.6, scale=np.exp(ETA))),
]


@pytest.mark.parametrize(("name", "link", "own", "peer"), DISCRETE + CONTINUOUS)
def test_density_cdf_and_draws(name, link, own, peer):
    family = choose_family(name, link)
    rows = COUNTS if family.discrete else NUMBERS
    expected = peer.logpmf(rows.y) if family.discrete else peer.logpdf(rows.y)
    assert_close(family.log_density(rows, ETA, own, np), expected)
    assert_close(family.cdf(rows, ETA, own), peer.cdf(rows.y))
    if family.discrete:
        assert_close(family.cdf(rows._replace(y=rows.y - 1), ETA, own), peer.cdf(rows.y - 1))

    # As a posterior has them: a column for each draw.
    columns = Response(*(np.reshape(part, (-1, 1)) for part in rows))
    draws = {key: np.multiply.outer(value, np.ones(20_000)) for key, value in own.items()}
    eta = np.multiply.outer(ETA, np.ones(20_000))
    assert_close(family.log_density(columns, eta, draws, np)[:, 7], expected)
    new = family.simulate(np.random.default_rng(0), eta, draws, columns.trials)
    assert_close((new <= columns.y).mean(axis=1), peer.cdf(rows.y), 0, 0.012)


@pytest.mark.parametrize(("name", "link", "own", "peer"), DISCRETE + CONTINUOUS)
def test_means_and_their_derivatives(name, link, own, peer):
    family = choose_family(name, link)
    if name == "cumulative":
        expected = np.exp([peer.logpmf(np.full(5, k)) for k in range(4)])
    else:
        expected = peer.mean() / (COUNTS.trials if name == "binomial" else 1)
    assert_close(family.mean(ETA, own), expected, 1e-7)
    assert family.is_linear == (name == "student")
    for order in (0, 1):
        change = family.mean(ETA + 1e-5, own, order) - family.mean(ETA - 1e-5, own, order)
        assert_close(family.mean(ETA, own, order + 1), change / 2e-5, 1e-6, 1e-9)


@pytest.mark.parametrize(("name", "link", "own", "peer"), DISCRETE)
def test_derivatives_of_the_log_density(name, link, own, peer):
    family = choose_family(name, link)
    model = Model.of(family, {"mu": 1}, categories=4)
    rows = Rows(np.ones((1, 5)), COUNTS.y, trials=COUNTS.trials, offset=ETA)
    others = own.get("thresholds", np.log([own["shape"]]) if "shape" in own else [])
    free = np.append(0.0, others)

    def density(free):
        return model.log_likelihood(rows, model.etas(rows, free))

    def in_eta(function):
        return lambda free: jax.jacfwd(function)(free)[:, 0]

    @jax.jit
    def automatic(free):
        functions = density, in_eta(density), in_eta(in_eta(density))
        slopes = [jax.jacfwd(function)(free).T for function in functions]
        return slopes, jax.hessian(lambda free: density(free).sum())(free)

    with jax.enable_x64():
        expected, hessian = jax.tree.map(np.asarray, automatic(free))
    arguments = model.arguments
    wanted = [*up_to_second(arguments), *((0, 0, j) for j in arguments)]
    partials = model.partials(rows, model.etas(rows, free), wanted)
    for order, theirs in enumerate(expected):
        ours = model.by_row(rows, [partials[(0,) * order + (j,)] for j in arguments])
        assert_close(ours, theirs, 1e-7)
    assert_close(model.information(rows, partials), -np.asarray(hessian), 1e-7)


@pytest.mark.parametrize("name", ["zero_inflated_poisson", "zero_inflated_negbinomial"])
def test_written_derivatives_with_extra_zeros_are_the_automatic_ones(name):
    family, own = choose_family(name), {"zi": np.linspace(0.01, 0.9, 5), "shape": 2.0}
    every = range(1 + len(family.parameters))
    wanted = [index for n in (1, 2, 3) for index in combinations_with_replacement(every, n)]
    arguments = Response(np.array([0.0, 3, 0, 1, 0])), ETA, own, wanted, np
    ours, expected = family.derivatives(*arguments), Family.derivatives(family, *arguments)
    for index in wanted:
        assert_close(ours[index], expected[index], 1e-9, 1e-12)


def test_the_far_tails():
    def density(name, link, y, eta, **own):
        return choose_family(name, link).log_density(Response(np.array(y)), np.array(eta), own, np)

    assert_close(density("binomial", "logit", [1, 0], [-800.0, 800]), -800)
    assert_close(density("binomial", "probit", [1, 0], [-50.0, 50]), special.log_ndtr(-50))
    assert_close(density("binomial", "cloglog", [1, 0], [-800.0, 20]), [-800, -np.exp(20)])
    middle = density("cumulative", "logit", [1, 1], [-800.0, 800], thresholds=np.array([-1.0, 1]))
    assert_close(middle, -800 + np.log(2 * np.sinh(1)))
    assert_close(density("negbinomial", "log", 7.0, 1.0, shape=1e14), stats.poisson.logpmf(7, np.e))


def test_a_proportion_takes_its_weights_as_trials():
    read = choose_family("binomial").read("p", np.array([0.3333, 1]), None, np.array([3.0, 4]))
    assert_close([read.y, read.trials], [[1, 4], [3, 4]])
    assert read.weights == 1


@pytest.mark.parametrize(
    ("name", "y", "trials", "weights", "message"),
    [
        ("binomial", [0.25, 1], None, None, "proportions such as 0.25"),
        ("binomial", [0.25, 1], None, [3, 3], "0.25 of 3 trials"),
        ("binomial", [1, 2], None, None, r"holds 2\..*factor\(y\)"),
        ("binomial", [1, 5], [4, 4], None, "5 successes in 4 trials"),
        ("binomial", [1, 0.5], [4, 4], None, "successes in 'y' must be whole"),
        ("poisson", [1, 2.5], None, None, r"2\.5.*offset"),
        ("negbinomial", [1, -1], None, None, "one is -1"),
        ("lognormal", [1, 0], None, None, "must be positive"),
    ],
)
def test_responses_that_do_not_suit(name, y, trials, weights, message):
    arrays = [None if part is None else np.array(part, float) for part in (y, trials, weights)]
    with pytest.raises(RegressaxError, match=message):
        choose_family(name).read("y", *arrays)
