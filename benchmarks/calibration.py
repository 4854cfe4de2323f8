"""Simulation-based calibration (Talts et al., 2018).

If parameters are drawn from the priors and data from them, the true value's rank among the
posterior's draws is uniform. SciPy draws the parameters, so the library checks nothing of its own.
"""

import numpy as np
import pandas as pd
from scipy import stats

import regressax as rx

from . import calibration_evidence

ROWS, KEPT, BINS = 12, 99, 10
MODELS = {
    "light tails": {
        "Intercept": ("normal(0, 2)", stats.norm(0, 2)),
        "b": ("normal(0, 1)", stats.norm(0, 1)),
        "sigma": ("exponential(1)", stats.expon()),
    },
    "heavy tails": {
        "Intercept": ("student_t(3, 0, 2)", stats.t(3, 0, 2)),
        "b": ("student_t(3, 0, 0.5)", stats.t(3, 0, 0.5)),
        "sigma": ("lognormal(0, 0.5)", stats.lognorm(0.5)),
    },
    "bounds": {
        "Intercept": ("normal(0, 2)", stats.norm(0, 2)),
        "b": ("exponential(2)", stats.expon(scale=0.5)),
        "sigma": ("uniform(0.5, 2)", stats.uniform(0.5, 1.5)),
    },
}


def uniformity(model: str, data_sets: int, **options: int) -> pd.Series:
    """For each parameter, the p-value of a chi-squared test that its ranks are uniform."""
    rng, priors, ranks = np.random.default_rng(0), MODELS[model], []
    for seed in range(data_sets):
        x = rng.normal(2, 1, (ROWS, 2)) @ [[1, 0.6], [0, 0.8]]
        centred, *b, sigma = (
            priors[key][1].rvs(random_state=rng) for key in ("Intercept", "b", "b", "sigma")
        )
        intercept = centred - x.mean(axis=0) @ b
        data = {"x": x[:, 0], "z": x[:, 1], "y": rng.normal(intercept + x @ b, sigma)}
        post = rx.brm(
            "y ~ x + z",
            data,
            prior={k: text for k, (text, _) in priors.items()},
            seed=seed,
            **options,
        )
        thinned = post.draws.iloc[:: len(post.draws) // KEPT][:KEPT]
        ranks.append((thinned < [intercept, *b, sigma]).sum())
    return p_values(ranks)


def p_values(ranks: list[pd.Series]) -> pd.Series:
    counts = pd.DataFrame(ranks).apply(
        lambda r: np.bincount(r * BINS // (KEPT + 1), minlength=BINS)
    )
    return counts.apply(lambda column: stats.chisquare(column).pvalue)


def report(table: pd.DataFrame, data_sets: int) -> None:
    print(f"\nCalibration over {data_sets} data sets each: p-values for uniform ranks")
    print(table.round(2))
    if table.min(axis=None) < 0.01 / table.count().sum():
        raise SystemExit("Some ranks are not uniform.")


def run(board: object) -> None:
    report(pd.DataFrame({model: uniformity(model, 500) for model in MODELS}), 500)
    calibration_evidence.run(board)
