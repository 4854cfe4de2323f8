"""Bayes factors over data sets drawn from both models, and beside long runs of brms.

With even prior odds, the mean posterior probability of a model is a half (Schad et al., 2023).
NumPy draws the parameters, so the library checks nothing of its own.
"""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import regressax as rx

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
PRIOR = {"Intercept": "normal(0, 1)", "b": "normal(0, 0.7)"}
SUBJECTS = np.repeat(np.arange(10), 6)
X = np.tile([-0.5, 0.5], 30)


def gaussian(rng, has_effect):
    y = rng.normal(rng.normal() + has_effect * rng.normal(0, 0.7) * X, rng.exponential())
    prior = PRIOR | {"sigma": "exponential(1)"}
    return rx.brm("y ~ x", {"y": y, "x": X}, prior=prior, seed=1).bayes_factor("x")


def grouped(rng, has_effect):
    level, slope = rng.normal(0, rng.exponential(0.5, 2), (10, 2))[SUBJECTS].T
    mean = rng.normal() + level + (has_effect * rng.normal(0, 0.7) + slope) * X
    data = {"y": rng.normal(mean, rng.lognormal(0, 0.3)), "x": X, "s": SUBJECTS}
    prior = PRIOR | {"sd": "exponential(2)", "sigma": "lognormal(0, 0.3)"}
    return rx.brm("y ~ x + (x || s)", data, prior=prior, seed=1).bayes_factor("x")


def binary_grouped(rng, has_effect):
    level = rng.normal(0, rng.exponential(0.5), 10)[SUBJECTS]
    eta = rng.normal() + level + has_effect * rng.normal(0, 0.7) * 3 * X
    data = {"y": rng.binomial(1, special.expit(eta)), "x": 3 * X, "s": SUBJECTS}
    options = {"family": "bernoulli", "prior": PRIOR | {"sd": "exponential(2)"}, "seed": 1}
    return rx.brm("y ~ x + (1 | s)", data, **options).bayes_factor("x")


def t_test(rng, has_effect):
    y = rng.normal(has_effect * abs(rng.standard_cauchy()) * 0.5**0.5, 1, 15)
    return rx.t_test("y ~ 1", {"y": y}, alternative="greater").bayes_factor()


def correlation(rng, has_effect):
    rho, (x, noise) = has_effect * (2 * rng.beta(3, 3) - 1), rng.normal(size=(2, 20))
    return rx.cor_test(
        "~ x + y", {"x": x, "y": rho * x + np.sqrt(1 - rho**2) * noise}
    ).bayes_factor()


def repeated_measures(rng, has_effect):
    s, a, b = np.indices((12, 2, 2)).reshape(3, -1)
    columns = np.array([a - 0.5, b - 0.5, (a - 0.5) * (b - 0.5) * np.sqrt(2)]) * np.sqrt(2)
    y = rng.standard_cauchy(3) * [has_effect / 2, 0.5, 0.5] @ columns + rng.normal(size=len(s))
    for column in (1, *columns[:2]):
        y += rng.normal(size=12)[s] / rng.normal() * column
    data = {"y": y, "s": s, "a": a, "b": b}
    return rx.aov("y ~ a * b + Error(s / (a * b))", data).bayes_factor("a")


MODELS = {
    gaussian: 200,
    grouped: 60,
    binary_grouped: 60,
    t_test: 2000,
    correlation: 2000,
    repeated_measures: 400,
}


def probabilities(model, data_sets):
    rng, truth = np.random.default_rng(0), np.arange(data_sets) % 2
    found = special.expit([model(rng, has_effect).log_bf10 for has_effect in truth])
    error = np.sqrt(np.sum(found * (1 - found))) / data_sets
    return {"data sets": data_sets, "mean": found.mean(), "std_error": error}


def beside_brms():
    data = pd.read_csv(FIXTURES / "grouped.csv")
    data["r"] = pd.Categorical(data.r, ["low", "mid", "high", "top"], ordered=True)
    rows = {}
    for name, case in json.loads((FIXTURES / "brms_evidence.json").read_text())["cases"].items():
        expected, spread = case.pop("log_evidence"), case.pop("sd")
        # brms leaves the prior of three thresholds with the mass of one of their six orders.
        expected += math.log(6) * (case.get("family") == "cumulative")
        prior = dict.fromkeys(["b", *["b_sigma"] * ("sigma" in case)], "normal(0, 1)")
        estimate, error = rx.brm(**case, data=data, prior=prior, seed=1).log_evidence()
        rows[name] = {"gap": estimate - expected, "std_error": error, "brms's sd": spread}
    return pd.DataFrame(rows).T


def run(_: object) -> None:
    table = pd.DataFrame({m.__name__: probabilities(m, count) for m, count in MODELS.items()}).T
    print(f"\nThe mean posterior probability of a model whose prior one is 0.5\n{table.round(3)}")
    gaps = beside_brms()
    print(f"\nLog marginal likelihoods, less those of brms at 40,000 draws\n{gaps.round(3)}")
    if (abs(table["mean"] - 0.5) > 3.5 * table.std_error).any():
        raise SystemExit("Some Bayes factors are not calibrated.")
    if (gaps.gap.abs() > 4.5 * np.hypot(gaps.std_error, gaps["brms's sd"])).any():
        raise SystemExit("brms disagrees on a marginal likelihood.")
