"""The level of a meta-analysis's test of its mean, and the coverage of its prediction interval."""

from itertools import product

import numpy as np
import pandas as pd

import regressax as rx

from .levels_families import DATA_SETS, HIGHEST, LOWEST


def rates(papers: int, effects: int, tau: float) -> dict[str, float]:
    """With several `effects` in a paper, half of tau squared lies between papers."""
    rng, found = np.random.default_rng([papers, effects, round(100 * tau)]), []
    paper = np.repeat(np.arange(papers), effects)
    formula = f"d | se(s) ~ 1 + (1 | {'paper/effect' if effects > 1 else 'paper'})"
    for _ in range(DATA_SETS):
        errors = rng.uniform(0.1, 0.35, len(paper))
        true = tau * (rng.normal(size=papers)[paper] + rng.normal(size=len(paper))) / np.sqrt(2)
        rows = {"paper": paper, "effect": np.arange(len(paper)), "s": errors}
        fit = rx.lmer(formula, rows | {"d": rng.normal(true, errors)})
        new = fit.heterogeneity().loc["prediction"]
        p = [one.tidy().p_value.iloc[0] for one in (fit, fit.update(tests="asymptotic"))]
        found.append([*np.less(p, 0.05), new.lower < rng.normal(0, tau) < new.upper])
    return dict(zip(["ours", "z", "prediction covers"], np.mean(found, axis=0), strict=True))


def check() -> list[str]:
    cells = [*product((5,), (1, 3), (0.1, 0.3)), (20, 1, 0.3)]
    index = pd.MultiIndex.from_tuples(cells, names=["papers", "effects", "tau"])
    table = pd.DataFrame([rates(*cell) for cell in cells], index)
    print(f"\nMeta-analyses, over {DATA_SETS:,} data sets each\n{table.round(3)}")
    off = table.index[~table.ours.between(LOWEST, HIGHEST)]
    return [f"The level is off for the meta-analysis {cell}." for cell in off]
