"""The level of the default tests of `glm` and `glmer`, beside R's, over a grid of designs.

Each data set has a predictor `between` its subjects and one `within` them, and neither has an
effect. R's figures are those of `tests="asymptotic", quadrature=1`, which the tests tie to R.
"""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import regressax as rx

DATA_SETS = 2000
AS_R = 500
"""Of the null data sets, how many are fitted R's way too."""
LEVELS = np.array(list("abcd"))
LOWEST, HIGHEST = 0.025, 0.07
POWER_GAP = 0.03

RESPONSES = {
    "binary": ("y", "binomial"),
    "rating": ("y", "cumulative"),
    "count": ("y", "poisson"),
    "overdispersed count": ("y", "poisson"),
    "overdispersed successes": ("y | trials(n)", "binomial"),
    "negative binomial": ("y", "negbinomial"),
}
FURTHER = {
    "proportion": ("y", "beta"),
    "gamma time": ("y", "gamma"),
    "time with skips": ("y", "hurdle_lognormal"),
    "count with extra zeros": ("y", "zero_inflated_poisson"),
    "overdispersed, extra zeros": ("y", "zero_inflated_poisson"),
    "overdispersed, hurdle": ("y", "hurdle_poisson"),
    "choice": ("factor(y)", "categorical"),
}
GROUP_TERMS = {
    "rows": "",
    "subjects": " + (1 | subject)",
    "four levels": " + (1 | subject)",
    "slopes": " + (1 + within | subject)",
    "items": " + (1 | subject) + (1 | item)",
}


class Cell(NamedTuple):
    response: str
    design: str
    """With "items", `within` lies between 12 items. With "rows", each subject has one row."""
    subjects: int
    effect: float = 0.0


def draw(rng: np.random.Generator, response: str, eta: np.ndarray) -> np.ndarray:
    noise = rng.logistic(size=len(eta))
    match response:
        case "binary":
            return (noise < 0.5 + eta).astype(int)
        case "rating":
            return np.searchsorted([-1.5, -0.5, 0.5, 1.5], eta + noise)
        case "count":
            return rng.poisson(8 * np.exp(eta / 2))
        case "overdispersed successes":
            return rng.binomial(40, special.expit(eta + rng.normal(0, 0.8, len(eta))))
        case "proportion":
            return rng.beta(8 * special.expit(eta / 2), 8 * special.expit(-eta / 2))
        case "gamma time":
            return rng.gamma(4, np.exp(eta / 2))
        case "time with skips":
            return rng.lognormal(eta / 2, 0.5) * (noise < 1)
        case "count with extra zeros":
            return rng.poisson(8 * np.exp(eta / 2)) * (noise < 1)
        case "overdispersed, extra zeros" | "overdispersed, hurdle":
            return draw(rng, "overdispersed count", eta) * (noise < 1)
        case "choice":
            return np.argmax(np.outer(eta, [0, 1, 0]) + rng.gumbel(size=(len(eta), 3)), axis=1)
    return rng.negative_binomial(2, 2 / (2 + 8 * np.exp(eta / 2)))


def simulate(rng: np.random.Generator, cell: Cell) -> pd.DataFrame:
    rows = {"rows": 1, "items": 12}.get(cell.design, 30 if cell.response == "binary" else 10)
    subject, item = np.divmod(np.arange(cell.subjects * rows), rows)
    between = subject % (4 if cell.design == "four levels" else 2)
    within = rng.normal(size=len(item)) if cell.design == "rows" else item % 2 - 0.5
    eta = cell.effect * (between + within / 2)
    if cell.design != "rows":
        eta += rng.normal(0, 0.8, cell.subjects)[subject]
    if cell.design == "slopes":
        eta += rng.normal(0, 0.8, cell.subjects)[subject] * within
    if cell.design == "items":
        eta += rng.normal(0, 0.6, rows)[item]
    columns = {"subject": subject, "item": item, "between": LEVELS[between], "within": within}
    return pd.DataFrame(columns | {"y": draw(rng, cell.response, eta), "n": 40})


def p_values(fit: rx.Generalised | rx.GeneralisedMixed, cell: Cell) -> list[float]:
    if cell.design == "four levels" or cell.response == "choice":
        return list(fit.anova().p_value)
    return list(fit.tidy().p_value.iloc[-2:])


def rejections(cell: Cell, data_sets: int = DATA_SETS) -> dict[str, float]:
    """Shares of the data sets that have a finite estimate."""
    rng = np.random.default_rng(zlib.crc32(repr(cell).encode()))
    (left, family), terms = (RESPONSES | FURTHER)[cell.response], GROUP_TERMS[cell.design]
    fitter, as_r = (rx.glmer, {"quadrature": 1}) if terms else (rx.glm, {})
    ours, theirs, singular = [], [], []
    for number in range(data_sets):
        try:
            fit = fitter(f"{left} ~ between + within{terms}", simulate(rng, cell), family)
        except rx.RegressaxError:
            continue
        ours.append(p_values(fit, cell))
        singular.append(bool(terms) and fit.varcorr().estimate.abs().round(6).isin([0, 1]).any())
        if number < AS_R or cell.effect:
            theirs.append(p_values(fit.update(tests="asymptotic", **as_r), cell))
    rates = np.concatenate([np.mean(np.array(p) < 0.05, axis=0) for p in (ours, theirs)])
    shares = dict(zip(["between", "within", "R between", "R within"], rates, strict=True))
    return shares | {"singular": np.mean(singular), "refused": 1 - len(ours) / data_sets}


def null_cells() -> Iterator[Cell]:
    for response in RESPONSES:
        sizes = (6, 12, 20, 40) if response == "binary" else (6, 12, 40)
        yield from (Cell(response, "subjects", subjects) for subjects in sizes)
        yield Cell(response, "rows", 40 if response in ("binary", "rating") else 20)
    for response in ("binary", "rating", "count"):
        yield Cell(response, "four levels", 12)
        yield Cell(response, "slopes", 12)
    for response in ("binary", "rating", "overdispersed count"):
        yield Cell(response, "items", 20)
    yield from (Cell(response, "subjects", 8) for response in FURTHER)
    yield from (Cell(response, "rows", 40) for response in FURTHER if "overdispersed" in response)


POWER_CELLS = [Cell(response, "subjects", 40, 0.7) for response in ("binary", "rating", "count")]


def table_of(cells: list[Cell]) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(cells, names=Cell._fields).droplevel("effect")
    return pd.DataFrame(map(rejections, cells), index)


def check() -> list[str]:
    """Print both tables, and give a line for each target that is missed."""
    levels, power = table_of(list(null_cells())), table_of(POWER_CELLS)
    print(f"\nType I error at the 5% level, over {DATA_SETS:,} data sets each\n{levels.round(3)}")
    print(f"\nPower\n{power.round(3)}")
    ours, theirs = ["between", "within"], ["R between", "R within"]
    is_low = (levels[ours].min(axis=1) < LOWEST) & (levels.singular < 0.5)
    off = levels.index[is_low | (levels[ours].max(axis=1) > HIGHEST)]
    weak = power.index[(power[theirs].to_numpy() - power[ours].to_numpy() > POWER_GAP).any(axis=1)]
    return [*(f"The level is off for {c}." for c in off), *(f"Power is low for {c}." for c in weak)]
