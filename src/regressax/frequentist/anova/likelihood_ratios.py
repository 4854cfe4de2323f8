"""Each term's likelihood-ratio test, from refits that lack it."""

from dataclasses import replace

import numpy as np

from regressax.arrays import Array
from regressax.engines.glm.fit import maximise
from regressax.engines.laplace.fit import LaplaceFit, fit_laplace
from regressax.engines.separation import Separation
from regressax.errors import RegressaxError, warn
from regressax.frequentist.engine_rows import survey_of
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.models.linear_mixed import run_reml
from regressax.inference.freedom import Fixed
from regressax.words import listing

from .hypotheses import complement, read_type, term_spaces
from .tables import TYPES, TestTable, chi_squared_table, notes_on, wald_table

REFITTED = "Refitted by maximum likelihood (ML), in place of REML."
_OVERDISPERSED = "The rows are overdispersed, which these tests ignore. Those of .anova() do not."


def deviance_table(fit: Estimated, kind: int | str) -> TestTable:
    """Likelihood-ratio tests, where the fit's own tests are z. Otherwise those tests' F."""
    if fit.covariance.kind != "classical" or fit.covariance.freedom != Fixed(np.inf):
        return wald_table(fit, kind)
    return likelihood_ratio_table(fit, kind)


def likelihood_ratio_table(fit: Estimated, kind: int | str) -> TestTable:
    """As in `afex::mixed`, the group terms stay as they are."""
    if fit.covariance.kind != "classical":
        raise RegressaxError(
            "Likelihood-ratio tests would ignore the robust errors. Leave out `method`, or refit "
            "without `vcov` and `cluster`."
        )
    require_likelihood(fit)
    if fit.design.outcome == "choices":
        raise RegressaxError(
            "For a choice among categories, fit the model without the term, and use "
            "rx.anova(small, fit, method='lrt')."
        )
    number, tests = read_type(kind), {}
    whole = -run_reml(fit.design, fit.solution, False).criterion / 2 if fit.reml else fit.log_lik

    def log_lik(*left_out: Array) -> float:
        gone = np.hstack(left_out)[fit.reader.first_column :]
        return _log_lik_within(fit, complement(gone, np.eye(len(gone)))) if gone.size else whole

    for term, own, later in term_spaces(fit.design, fit.solution, number):
        tests[term.label] = own.shape[1], max(2 * (log_lik(later) - log_lik(later, own)), 0)
    if failed := [label for label, (_, statistic) in tests.items() if np.isnan(statistic)]:
        warn(f"There is no test for {listing(failed)}, as a refit failed.")
    notes = [REFITTED] * fit.reml + [_OVERDISPERSED] * bool(fit.adequacy.is_overdispersed)
    table = chi_squared_table(tests, f"{TYPES[number]}, likelihood ratio")
    return table._replace(notes=(*notes_on(fit, number), *notes))


def require_likelihood(fit: Estimated) -> None:
    if fit.family.is_quasi:
        raise RegressaxError(
            f"The {fit.family.name} family has no likelihood. Leave out `method`, for F tests."
        )


def _log_lik_within(fit: Estimated, subspace: Array) -> float:
    design, solution = fit.design, fit.solution
    if fit.is_linear_model and fit.groups:
        return -run_reml(design, solution, False, subspace).criterion / 2
    if fit.is_linear_model:
        outside = solution.effects - subspace @ (subspace.T @ solution.effects)
        return fit.log_lik - design.nobs / 2 * np.log1p(outside @ outside / solution.rss)
    reader = replace(fit.reader, family=fit.requested_family, subspace=subspace)
    model = reader.model(design)
    if fit.groups:
        mixed = fit_laplace(reader(design.whole), model, fit.quadrature)
        return mixed.log_likelihood if isinstance(mixed, LaplaceFit) and mixed.converged else np.nan
    sweep, overview = survey_of(design, reader, model)
    found = maximise(sweep, model, overview)
    return np.nan if isinstance(found, Separation) else found.totals.log_likelihood
