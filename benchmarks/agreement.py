"""Every posterior with groups or a family, against the long brms runs in the tests' fixtures.

Each has a program of its own to compile, so the tests take only some of them.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

import regressax as rx

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"


def _stored(name: str) -> dict:
    return json.loads((FIXTURES / f"{name}.json").read_text(encoding="utf-8"))


CASES = _stored("brms_models")["cases"]
OPTIONS = ("link", "prior", "sigma", "shape", "nu", "zi", "zoi")
MOST_ERRORS = 4.5  # among some thousand comparisons


def data(table: str = "grouped") -> pd.DataFrame:
    if table != "grouped":
        return pd.DataFrame(_stored(table)["data"]).head(120)
    rows = pd.read_csv(FIXTURES / "grouped.csv")
    rating = pd.Categorical(rows.r, ["low", "mid", "high", "top"], ordered=True)
    return rows.assign(r=rating, n=rows.k + rows["class"] + 3)


def fit(name: str, **options: object) -> rx.Posterior:
    case = CASES[name]
    given = {key: case[key] for key in ("family", *OPTIONS) if key in case}
    return rx.brm(case["formula"], data(case.get("data", "grouped")), seed=1, **given | options)


def errors(name: str, post: rx.Posterior) -> pd.DataFrame:
    """How far each mean and each end of an interval is from brms's, in Monte Carlo errors."""
    from arviz_stats.base import array_stats

    theirs = pd.DataFrame(CASES[name]["summary"]).set_index("variable")
    theirs = theirs[theirs.sd > 0].astype(float)  # brms lists a sigma of 0 for known errors
    tree = post.to_arviz()

    def draws_of(variable: str) -> np.ndarray:
        if effect := re.fullmatch(r"r_(.+)\[(.+),(.+)\]", variable):
            group, level, term = effect.groups()
            group, _, parameter = group.partition("__")
            term = f"{parameter}_{term}" if parameter else term
            place = {f"{group}__level": level.replace("_", ":"), f"{group}__term": term}
            return tree.posterior[f"r_{group}"].sel(place).to_numpy()
        return post.draws[variable.removeprefix("b_")].to_numpy().reshape(4, -1)

    draws = np.array([draws_of(variable) for variable in theirs.index])
    found = {"mean": (draws.mean(axis=(1, 2)), array_stats.mcse(draws, method="mean"))}
    for p in (0.025, 0.975):
        error = array_stats.mcse(draws, method="quantile", prob=p)
        found[f"q{100 * p:g}"] = np.quantile(draws, p, axis=(1, 2)), error
    return pd.DataFrame(
        {
            column: (ours - theirs[column]) / np.hypot(error, theirs[f"mcse_{column}"])
            for column, (ours, error) in found.items()
        }
    )


def run(_: object) -> None:
    print("\nAgainst brms: the largest difference in Monte Carlo errors, and how our chains mixed")
    print(f"{'errors':>30}{'ESS':>8}{'R-hat':>8}{'divergences':>13}")
    for name in CASES:
        post = fit(name)
        worst, table = errors(name, post).abs().max(axis=None), post.tidy()
        mixing = f"{table.ess_bulk.min():8.0f}{table.rhat.max():8.3f}"
        print(f"  {name:22}{worst:6.1f}{mixing}{post.glance().divergences:13.0f}", flush=True)
        if worst > MOST_ERRORS:
            raise SystemExit(f"brms disagrees on {name}.")
