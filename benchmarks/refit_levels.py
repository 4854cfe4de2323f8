"""How often the check for a missing slope fires, and how well what rests on refits keeps its level.

Each function gives a table of rates, over `data_sets` simulated data sets in each cell.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import regressax as rx

FAMILIES = ("gaussian", "binomial", "poisson")


def experiment(
    rng: np.random.Generator,
    family: str,
    subjects: int,
    trials: int,
    *,
    sd: float = 0.8,
    slope_sd: float = 0.0,
    item_sd: float = 0.0,
) -> dict:
    """`c` varies within subjects, and `arm` and `school` between. None has a mean effect."""
    s, item = np.divmod(np.arange(subjects * trials), trials)
    c = (s + item) % 2 - 0.5
    eta = rng.normal(0, sd, subjects)[s] + rng.normal(0, slope_sd, subjects)[s] * c
    eta += rng.normal(0, item_sd, trials)[item]
    y = {
        "gaussian": lambda: eta + rng.normal(size=len(s)),
        "binomial": lambda: rng.logistic(size=len(s)) < eta,
        "poisson": lambda: rng.poisson(np.exp(1 + eta)),
    }[family]()
    return {"y": y, "c": c, "arm": s % 2, "school": s % 4, "s": s, "item": item}


def fits(formula: str, family: str, data_sets: int, **design) -> Iterator:
    """Those that have an estimate."""
    rng = np.random.default_rng(1)
    for _ in range(data_sets):
        try:
            yield rx.glmer(formula, experiment(rng, family, **design), family)
        except rx.RegressaxError:
            continue


def missing_slopes(data_sets: int = 2000) -> pd.DataFrame:
    """24 subjects by 40 items. A reader who is warned takes the test of the wider model."""
    rows = {}
    for family, share in product(FAMILIES, (0, 0.5, 1, 2)):
        # A share of 1 doubles the variance of the estimate.
        slope_sd = share * {"gaussian": 0.32, "binomial": 0.68, "poisson": 0.16}[family]
        design = {"subjects": 24, "trials": 40, "slope_sd": slope_sd, "item_sd": 0.3}
        found = []
        for fit in fits("y ~ c + (1 | s) + (1 | item)", family, data_sets, **design):
            missing = fit._missing_slopes
            heeded = fit.update(missing.formula) if missing else fit
            found.append([bool(missing), *(f.tidy().p_value["c"] < 0.05 for f in (fit, heeded))])
        rows[family, slope_sd] = np.mean(found, axis=0)
    columns = ["warned", "rejected as fitted", "rejected if heeded"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns)


def comparisons(data_sets: int = 2000) -> pd.DataFrame:
    """The level of `rx.anova(a, b)`, and that of R's likelihood ratio."""
    from scipy.stats import chi2

    rows = {}
    for family, (term, subjects) in product(FAMILIES, [("arm", 8), ("factor(school)", 12)]):
        found = []
        for fit in fits(f"y ~ {term} + (1 | s)", family, data_sets, subjects=subjects, trials=20):
            row = rx.anova(fit.update(f". ~ . - {term}"), fit).iloc[1]
            found.append([row.p_value < 0.05, chi2.sf(row.statistic, row.df) < 0.05])
        rows[family, term, subjects] = np.mean(found, axis=0)
    return pd.DataFrame.from_dict(rows, "index", columns=["default", "likelihood ratio"])


def bootstraps(data_sets: int = 2000, refits: int = 500, families=FAMILIES) -> pd.DataFrame:
    """The coverage of 95% intervals with 8 subjects, beside that of plain percentile intervals."""
    rows = {}
    for family, sd, slope_sd in [
        (f, *sds) for f in families for sds in [(0.8, 0), (0.3, 0), (0.8, 0.8)]
    ]:
        truth = {"arm": 0, "c": 0, "sd_s__Intercept": sd, "sd_s__c": slope_sd, "sigma": 1}
        formula = f"y ~ arm + c + ({'c' if slope_sd else 1} | s)"
        design, found = {"subjects": 8, "trials": 20, "sd": sd, "slope_sd": slope_sd}, []
        for seed, fit in enumerate(fits(formula, family, data_sets, **design)):
            boot = fit.bootstrap(refits, seed=seed)
            tables = {
                m: boot.tidy(method=m).filter(truth, axis=0) for m in ("calibrated", "percentile")
            }
            true = pd.Series(truth)[tables["calibrated"].index]
            found.append(
                pd.DataFrame({m: true.between(t.lower, t.upper) for m, t in tables.items()})
            )
        rows[family, sd, slope_sd] = sum(one.astype(int) for one in found) / len(found)
    return pd.concat(rows)


def power_and_many(data_sets: int = 2000) -> pd.DataFrame:
    """The power of `rx.power` for a true null, and the share of `lm_many`'s p-values under 5%."""
    rows, formula = {}, "y ~ arm + c + (1 | s)"
    for family, subjects in product(FAMILIES, (8, 20)):
        simulate = partial(experiment, family=family, subjects=subjects, trials=20)
        table = rx.power(formula, simulate, data_sets, seed=1, family=family).tidy()
        rows["power", family, subjects] = table.set_index("term").power[["arm", "c"]]
        if family == "gaussian":
            rng = np.random.default_rng(2)
            responses = np.column_stack([simulate(rng)["y"] for _ in range(data_sets)])
            table = rx.lm_many(formula, simulate(rng), responses).tidy()
            rejected = (table.p_value < 0.05).groupby(table.term).mean()
            rows["lm_many", family, subjects] = rejected[["arm", "c"]]
    return pd.DataFrame(rows).T


def run(_: object) -> None:
    warnings.simplefilter("ignore", rx.RegressaxWarning)
    for simulation in (missing_slopes, comparisons, bootstraps, power_and_many):
        print(f"\n{simulation.__doc__}\n{simulation().round(3)}")
