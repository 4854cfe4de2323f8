"""Awkward grouped posteriors, each against an independent integration in `audit_reference.py`.

Each seed gives a small model with few groups, a predictor on some offset and scale, a response in
some units, and priors that may be narrow, bounded or far from the data. It must be right or be
refused. A warning counts as neither.
"""

import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import regressax as rx

from .audit_reference import Reference

MODELS = 240
SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
MOST_ERRORS = 4.5  # among some 6,000 comparisons
LAWS = {
    "normal": stats.norm,
    "student_t": stats.t,
    "cauchy": stats.cauchy,
    "exponential": lambda rate: stats.expon(scale=1 / rate),
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "uniform": lambda low, high: stats.uniform(low, high - low),
}


class Case(NamedTuple):
    data: pd.DataFrame
    family: str
    terms: str
    truth: dict[str, float]
    """With the intercept and its sd at the mean of `x`."""
    prior: dict[str, str]

    @property
    def arguments(self) -> dict[str, Any]:
        response = "y | trials(n)" if self.family == "binomial" else "y"
        formula = f"{response} ~ x + {self.terms}"
        return {"formula": formula, "data": self.data, "family": self.family, "prior": self.prior}


def case(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    family = ["gaussian"] * 4 + ["binomial", "poisson"]
    family, groups = family[seed % 6], rng.choice([3, 4, 6, 8])
    is_gaussian = family == "gaussian"
    kinds = ["(1 | g)", "(x | g)", "(x | g)", "(x || g)", "(1 | g) + (1 | h)"]
    terms = str(rng.choice(kinds[: 4 + is_gaussian]))
    g, h = np.divmod(np.arange(groups * (rows := rng.choice([3, 6]) if is_gaussian else 4)), rows)
    x = h / rows * 3 + rng.normal(0, 0.3, len(g))
    x -= x.mean()
    offset, scale = rng.choice([0, 4, 40, 2000]), rng.choice([1, 1, 1e-3, 1e3])
    unit = rng.choice([1, 1, 1e-2, 300]) if is_gaussian else 1

    truth = {"Intercept": rng.choice([0, 3, 40]) if is_gaussian else 1, "x": 0.6}
    truth["sd_g__Intercept"] = rng.choice([0.1, 1, 4 if is_gaussian else 1])
    eta = truth["Intercept"] + truth["x"] * x + rng.normal(0, truth["sd_g__Intercept"], groups)[g]
    if "x" in terms:
        truth["sd_g__x"] = rng.choice([0.1, 0.7])
        eta += rng.normal(0, truth["sd_g__x"], groups)[g] * x
    elif "h" in terms:
        truth["sd_h__Intercept"] = 1
        eta += rng.normal(size=rows)[h]
    if is_gaussian:
        truth["sigma"] = 0.5
        y = unit * rng.normal(eta, truth["sigma"])
    else:
        y = (
            rng.poisson(np.exp(eta + 1))
            if family == "poisson"
            else rng.binomial(20, special.expit(eta))
        )
    truth = {
        name: value * unit / (scale if name[-1] == "x" else 1) for name, value in truth.items()
    }

    awkward = rng.choice(list(truth), rng.choice([0, 1, 1, 2, 2]), replace=False)
    sizes = {name: unit / (scale if name[-1] == "x" else 1) for name in truth}
    prior = {_key(n): _awkward(rng, n, truth[n], sizes[n], is_gaussian) for n in map(str, awkward)}
    data = pd.DataFrame({"y": y, "n": 20, "x": scale * (x + offset), "g": g, "h": h})
    return Case(data, family, terms, truth, prior)


def _key(name: str) -> str:
    return "b_x" if name == "x" else name


def _awkward(rng: np.random.Generator, name: str, truth: float, size: float, far: bool) -> str:
    if name in ("Intercept", "x"):
        away = truth + size * rng.choice([-1, 1]) * rng.choice([1, 3, 20] if far else [0.7, 2])
        width = size * rng.choice([0.003, 0.05, 0.4])
        laws = [f"normal({away}, {width})", f"student_t(3, {away}, {width})"]
        laws += [f"cauchy({away}, {width})", f"uniform({away - size / 2}, {away + size / 2})"]
    else:
        width = truth * rng.choice([0.003, 0.05, 0.3, 10])
        laws = [f"normal(0, {width})", f"student_t(3, 0, {width})", f"cauchy(0, {width})"]
        laws += [f"exponential({1 / width})", f"lognormal({np.log(width)}, 0.3)"]
        laws += [f"uniform(0, {max(width, truth / 3)})"]
    return str(rng.choice(laws))


def reference(one: Case, seed: int) -> tuple[pd.DataFrame, float]:
    """Each parameter's quantiles at `SHARES`, and the effective number of draws behind them."""
    texts, x = rx.default_priors(**one.arguments).prior, one.data.x
    priors = {}
    for name in one.truth:
        law, _, numbers = texts[name].rstrip(")").partition("(")
        priors[name] = LAWS[law](*map(float, numbers.split(","))) if numbers else None
    at_mean = abs(x.mean()) > 10 * x.std() and "sd_g__Intercept" not in one.prior
    model = Reference(one.data, one.family, one.terms, priors, at_mean)

    choices = []  # for each coordinate, some pairs of a place to start and a spread
    for j, (name, value) in enumerate(one.truth.items()):
        size = one.truth["sd_g__Intercept"] / (x.std() if name == "x" else 1)
        own = [(value, size) if j < 2 else (np.log(value), 0.7)]
        if (law := priors[name]) and (_key(name) in one.prior or name == "sd_g__x"):
            ends = law.ppf([0.3, 0.7]) if j < 2 else np.log(law.ppf(0.5 + np.array([0.1, 0.4])))
            own.append((ends.mean(), np.ptp(ends) / 2))
        if abs(x.mean()) > 2 * x.std() and name == "sd_g__x":  # too small to move the intercept
            own.append((np.log(one.truth["sd_g__Intercept"] / abs(x.mean()) / 10), 0.7))
        if j > 1 and {"Intercept", "b_x"} & set(one.prior):  # large enough to take up a misfit
            own.append((np.log(value) + 4, 0.7))
        if one.terms == "(x || g)" and name == "sd_g__Intercept" and abs(x.mean()) > x.std():
            own.append((np.log(one.truth["sd_g__x"] * abs(x.mean())), 0.7))
        choices.append(own)
    starts = [
        tuple(np.array(pairs).T) for pairs in product(*choices, *[[(0, 0.7)]] * model.is_correlated)
    ]
    rng = np.random.default_rng(seed)
    chosen = [0, *1 + rng.permutation(len(starts) - 1)[:23]]
    starts = [*(starts[i] for i in chosen), *_shared_misfits(one, priors, starts[0])]
    draws, weights = model.draws(starts, rng)
    quantiles = np.quantile(draws, SHARES, axis=0, weights=weights, method="inverted_cdf")
    return pd.DataFrame(quantiles, columns=draws.columns), 1 / np.sum(weights**2)


def _shared_misfits(one: Case, priors: dict[str, Any], truth: tuple) -> Iterator[tuple]:
    """Starts with the slope at its prior, and the groups' own slopes all making up for that.

    Their lines then turn about the mean of `x`, or about zero, which moves the intercept too.
    """
    if "b_x" in one.prior and "sd_g__x" in one.truth:
        gap = priors["x"].median() - one.truth["x"]
        shift = gap * one.data.x.mean()
        for moves, is_wide in product([0, 1], repeat=2):
            point, spread = map(np.array, truth)
            point[:2] += moves * shift, gap
            spread[1] = np.ptp(priors["x"].ppf([0.3, 0.7]))
            point[2:4] = np.log([np.exp(point[2]) + is_wide * abs(shift), abs(gap)])
            if one.terms == "(x | g)":
                point[-1] = 3 * moves * is_wide
            yield point, spread


def verdict(seed: int) -> tuple[str, str]:
    """Whether the posterior is right, wrong, refused or warned of, and a detail."""
    one = case(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", rx.RegressaxWarning)
        try:
            post = rx.brm(**one.arguments, seed=seed)
        except rx.RegressaxError as error:
            return "refused", str(error)
    if caught:
        return "warned", str(caught[0].message)
    quantiles, effective = reference(one, seed)
    if effective < 1000:
        return "unchecked", f"the reference has only {effective:.0f} effective draws"

    draws = post.draws.eval(f"Intercept = Intercept + {one.data.x.mean()} * x")
    ours = post.tidy()[["ess_bulk", "ess_tail"]].min(axis=1).clip(upper=len(draws))
    errors = {}
    for name in quantiles:
        below = (draws[name].to_numpy()[:, None] < quantiles[name].to_numpy()).mean(axis=0)
        variance = SHARES * (1 - SHARES) * (1 / ours[name] + 1 / effective)
        errors[name] = np.max(np.abs(below - SHARES) / np.sqrt(variance))
    worst = max(errors, key=errors.__getitem__)
    detail = f"{worst} is {errors[worst]:.1f} Monte Carlo errors away"
    return "right" if errors[worst] < MOST_ERRORS else "wrong", detail


def run(_: object) -> None:
    print(f"\n{MODELS} awkward grouped models, against importance sampling")
    counts: Counter[str] = Counter()
    for seed in range(MODELS):
        found, detail = verdict(seed)
        counts[found] += 1
        if found != "right":
            print(f"  {seed:3} {found}: {detail}", flush=True)
    print("  " + ", ".join(f"{count} {found}" for found, count in counts.most_common()))
    if set(counts) - {"right", "refused"}:
        raise SystemExit("Some posteriors were neither right nor refused.")
