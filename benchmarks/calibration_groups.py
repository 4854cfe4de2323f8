"""Simulation-based calibration of three models with group terms. See `calibration`."""

import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import regressax as rx

from .calibration import KEPT, p_values, report

SUBJECTS, ITEMS = 8, 6
PRIORS = {
    "Intercept": ("normal(0, 1)", stats.norm()),
    "b": ("normal(0, 0.5)", stats.norm(0, 0.5)),
    "sd": ("exponential(1.5)", stats.expon(scale=1 / 1.5)),
}
GAUSSIAN = {
    "cor": ("lkj(2)", stats.beta(2, 2, -1, 2)),
    "sigma": ("gamma(4, 4)", stats.gamma(4, scale=0.25)),
}


def ranks(family: str, seed: int) -> pd.Series:
    """Of the true parameters, and of the first subject's and item's effects, in one data set."""
    rng = np.random.default_rng(seed)
    is_gaussian = family == "gaussian"
    priors = PRIORS | GAUSSIAN if is_gaussian else PRIORS

    def draw(key: str) -> float:
        return priors[key][1].rvs(random_state=rng)

    s, item = np.divmod(rng.permutation(SUBJECTS * ITEMS)[4:], ITEMS)
    x, slope = rng.normal(0.5, 1, len(s)), draw("b")
    true = {"Intercept": draw("Intercept") - slope * x.mean(), "x": slope}
    true |= {"sd_s__Intercept": draw("sd"), "sd_item__Intercept": draw("sd")}
    own = rng.normal(size=(2, SUBJECTS))
    by_item = rng.normal(0, true["sd_item__Intercept"], ITEMS)
    by_subject = true["sd_s__Intercept"] * own[0]
    eta = true["Intercept"] + slope * x + by_subject[s] + by_item[item]
    if is_gaussian:
        sd, cor, sigma = draw("sd"), draw("cor"), draw("sigma")
        true |= {"sd_s__x": sd, "cor_s__Intercept__x": cor, "sigma": sigma}
        slopes = sd * (cor * own[0] + np.sqrt(1 - cor**2) * own[1])
        formula = "y ~ x + (1 + x | s) + (1 | item)"
        y = rng.normal(eta + slopes[s] * x, sigma)
    else:
        formula = "y | trials(n) ~ x + (1 | s) + (1 | item)"
        y = rng.binomial(3, special.expit(eta))

    data = {"y": y, "n": 3, "x": x, "s": s, "item": item}
    texts = {k: p[0] for k, p in priors.items()}
    post = rx.brm(
        formula, pd.DataFrame(data), family=family, prior=texts, draws=400, warmup=400, seed=seed
    )
    tree = post.to_arviz().posterior
    draws = post.draws.assign(
        r_s=tree.r_s[..., 0, 0].values.ravel(), r_item=tree.r_item[..., 0, 0].values.ravel()
    )
    true |= {"r_s": by_subject[0], "r_item": by_item[0]}
    return (draws.iloc[:: len(draws) // KEPT][:KEPT][list(true)] < list(true.values())).sum()


def ranks_with_extra_zeros(seed: int) -> pd.Series:
    """Of a family with two predictors, each with a slope and with the subjects' effects."""
    rng, s = np.random.default_rng(seed), np.repeat(np.arange(SUBJECTS), ITEMS)
    x, true, etas = rng.normal(0.5, 1, len(s)), {}, []
    for prefix in ("", "zi_"):
        centred, slope, sd = (PRIORS[key][1].rvs(random_state=rng) for key in PRIORS)
        true |= {f"{prefix}Intercept": centred - slope * x.mean(), f"{prefix}x": slope}
        true |= {f"sd_s__{prefix}Intercept": sd}
        etas.append(centred + slope * (x - x.mean()) + rng.normal(0, sd, SUBJECTS)[s])
    y = rng.poisson(4 * np.exp(etas[0])) * (rng.logistic(size=len(s)) > etas[1])

    texts = {key: text for key, (text, _) in PRIORS.items()}
    post = rx.brm(
        "y ~ x + offset(log(t)) + (1 | s)",
        {"y": y, "x": x, "s": s, "t": np.full(len(s), 4)},
        family="zero_inflated_poisson",
        zi="~ x + (1 | s)",
        prior=texts | {"zi_Intercept": texts["Intercept"], "b_zi": texts["b"]},
        draws=250,
        warmup=300,
        chains=2,
        seed=seed,
    )
    draws = post.draws
    return (draws.iloc[:: len(draws) // KEPT][:KEPT][list(true)] < list(true.values())).sum()


def run(_: object, data_sets: int = 2000) -> None:
    warnings.filterwarnings("ignore", "The effective sample size")  # only 99 draws are kept
    table = {
        family: p_values([ranks(family, seed) for seed in range(data_sets)])
        for family in ("gaussian", "binomial")
    }
    table["zero-inflated"] = p_values([ranks_with_extra_zeros(seed) for seed in range(data_sets)])
    report(pd.DataFrame(table), data_sets)
