"""The analysis of deviance of a fit without groups, from refits that lack each term."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from regressax.arrays import Array
from regressax.engines.glm.fit import maximise
from regressax.engines.separation import Separation
from regressax.frequentist.engine_rows import survey_of
from regressax.frequentist.estimated import Estimated
from regressax.inference.freedom import Fixed

from .hypotheses import complement, read_type, term_spaces
from .tables import TYPES, TestTable, chi_squared_table, notes_on, table_of_tests, wald_table


def choice_table(fit: Estimated, kind: int | str) -> TestTable:
    """Wald's test of each term, in all the categories whose formulas have it."""
    number, rows = read_type(kind), defaultdict(list)
    for predictor in fit.model.predictors[1:]:
        design = replace(fit.design, recipe=fit.design.recipe.parameters[predictor.name])
        picks = np.eye(fit.model.size)[predictor.coefficients]
        for space in term_spaces(design, fit.own_solutions[predictor.name], number):
            rows[space.term.label].append(fit.on_coordinates(space.own.T @ picks))
    tests = {}
    for label, loadings in rows.items():
        tests[label] = fit.covariance.wald(
            np.vstack(loadings) @ fit.coordinates, np.vstack(loadings)
        )
    return table_of_tests(fit, tests, number)


def deviance_table(fit: Estimated, kind: int | str) -> TestTable:
    """Likelihood-ratio tests, where the fit's own tests are z. Otherwise those tests' F."""
    if fit.covariance.kind != "classical" or fit.covariance.freedom != Fixed(np.inf):
        return wald_table(fit, kind)
    design, number = fit.design, read_type(kind)

    def log_lik(*left_out: Array) -> float:
        gone = np.hstack(left_out)[fit.reader.first_column :]
        if not gone.size:
            return fit.log_lik
        subspace = complement(gone, np.eye(len(gone)))
        reader = replace(fit.reader, family=fit.requested_family, subspace=subspace)
        model = reader.model(design)
        sweep, overview = survey_of(design, reader, model)
        found = maximise(sweep, model, overview)
        return np.nan if isinstance(found, Separation) else found.totals.log_likelihood

    tests = {}
    for term, own, later in term_spaces(design, fit.solution, number):
        tests[term.label] = own.shape[1], max(2 * (log_lik(later) - log_lik(later, own)), 0)
    table = chi_squared_table(tests, f"{TYPES[number]}, likelihood ratio")
    return table._replace(notes=notes_on(fit, number))
