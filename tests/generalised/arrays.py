"""Hands the engines the arrays for a formula of numeric columns."""

import functools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from regressax.families import choose_family
from regressax.generalised.cases import Cases
from regressax.generalised.glm import fit_generalised
from regressax.generalised.glmer import fit_mixed
from tests.mixed.arrays import model


class Study(NamedTuple):
    family: object
    cases: Cases
    model: object
    has_intercept: bool

    def sweep(self, size=10**9):
        def run(summarise, merge):
            starts = range(0, len(self.cases.response.y) + size, size)  # The last block is empty.
            parts = (self.cases.part(slice(start, start + size)) for start in starts)
            return functools.reduce(merge, map(summarise, parts))

        return run

    def fit(self, block=10**9):
        rows, factors = self.model.rows, self.model.factors
        if factors:
            return fit_mixed(self.cases, rows.codes, rows.z, factors, self.family)
        return fit_generalised(self.sweep(block), self.family, self.has_intercept)

    def to_raw(self, fit):
        """The raw coefficients, then the family's own parameters. A rating's x was centred."""
        inverse, own = self.model.to_raw, len(fit.parameters) - len(self.cases.x)
        if self.family.name != "cumulative":
            return block_diag(inverse, np.eye(own))
        matrix = block_diag(inverse[1:, 1:], np.eye(own))
        matrix[-own:, :-own] = -inverse[0, 1:]
        return matrix

    def table(self, fit):
        matrix = self.to_raw(fit)
        return matrix @ fit.parameters, np.linalg.norm(matrix @ fit.root, axis=1)


def study(formula, data, family, link=None, weights=None):
    data, family = pd.DataFrame(data), choose_family(family, link)
    left, right = formula.replace(" + offset(o)", "").split(" ~ ")
    successes, *failures = re.findall(r"\w+", left.replace("cbind", ""))
    m = model(f"{successes} ~ {right}", data)
    x, y = m.rows.x, m.rows.y
    if family.name == "cumulative":
        x, y = x[1:], np.unique(y, return_inverse=True)[1].astype(float)
    trials = y + data[failures[0]].to_numpy() if failures else None
    response = family.read(left, y, trials, weights and data[weights].to_numpy(float))
    offset = data.o.to_numpy(float) if "offset" in formula else 0.0
    return Study(family, Cases(x, response, offset), m, not right.startswith("0"))
