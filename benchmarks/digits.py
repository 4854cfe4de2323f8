"""Correct digits in the worst coefficient of NIST's linear regression problems."""

import json
import os
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.formula.api import ols

import regressax as rx

from .race import Peer, in_r


def digits(found, certified) -> float | str:
    if len(found) < len(certified) or np.isnan(found).any():
        return "drops a term"
    error = np.abs(np.divide(found, certified) - 1).max()
    return round(float(np.clip(-np.log10(max(error, 1e-15)), 0, 15)), 1)


def run(_: object) -> None:
    if not (folder := os.environ.get("REGRESSAX_REFERENCE_DATA")):
        print("\nNIST digits skipped: set REGRESSAX_REFERENCE_DATA")
        return
    rows = {}
    for name, case in json.loads(Path(folder, "nist/certified.json").read_text()).items():
        if case["kind"] != "lm":
            continue
        data = pd.read_csv(Path(folder, "nist", case["data"])).astype(float)
        formula = case["formula"]
        with warnings.catch_warnings(action="ignore"):
            found = {
                "regressax": rx.lm(formula, data).tidy().estimate,
                "statsmodels": ols(re.sub(r"\^", "**", formula), data).fit().params,
            }
        if Peer("R", in_r, "R").available:
            found["R"] = in_r("lm", data, formula).answer[::2]
        certified = [float(row["estimate"]) for row in case["coefficients"]]
        rows[name] = {who: digits(np.array(values), certified) for who, values in found.items()}
    print(f"\n{__doc__}\n{pd.DataFrame(rows).T}")
