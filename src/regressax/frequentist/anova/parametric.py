"""Tests of the terms of a `gam` that are no smooths."""

from dataclasses import replace

import numpy as np

from regressax.arrays import factor_of
from regressax.engines.leastsq.solve import solve
from regressax.engines.leastsq.triangle import Triangle
from regressax.errors import RegressaxError
from regressax.frequentist.estimated import Estimated
from regressax.inference.smooths import parametric

from .estimable import hypothesis_rows
from .hypotheses import read_type
from .tables import TestTable, table_of_tests


def parametric_table(fit: Estimated, kind: int | str) -> TestTable:
    """lmerTest's hypotheses among those terms. Each is tested given all of the smooths."""
    if fit.design.outcome == "choices":
        raise RegressaxError("A choice has terms for each category. See .tidy() and .smooths().")
    number, part, whole = read_type(kind), parametric(fit), fit.solution
    size = len(part.design.columns)
    kept = [*range(size + 1), -1]  # of the factor of [1 X y]
    triangle = Triangle(factor_of(whole.triangle.r[:, kept]), whole.triangle.shift[kept])
    solution = solve(triangle, whole.nobs, whole.tolerance[:size])

    coefficients = np.eye(whole.width)[solution.kept] @ whole.to_coefficients
    loadings = fit.embed((solution.r @ coefficients).T).T
    tests = {
        label: fit.covariance.wald(rows @ loadings @ fit.coordinates, rows @ loadings)
        for label, rows in hypothesis_rows(part.design, solution, number, None).items()
    }
    return table_of_tests(replace(fit, design=part.design, solution=solution), tests, number)
