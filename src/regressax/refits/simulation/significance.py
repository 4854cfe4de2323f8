"""The tests that a power analysis makes of each data set, for a model fitted by its likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.errors import RegressaxError, unknown
from regressax.frequentist.anova.estimable import hypothesis_rows
from regressax.frequentist.anova.hypotheses import StandardForm, complement, term_spaces
from regressax.frequentist.grouped import refused
from regressax.inference.uncertain import Expression
from regressax.model.rows import Refusal, Rows
from regressax.padding import pad
from regressax.refits.batches import Batches
from regressax.refits.failures import SINGULAR
from regressax.refits.likelihood.analysis import Analysis
from regressax.refits.likelihood.data_sets import Refits
from regressax.refits.likelihood.refitter import Refitter


class SignedExpression(Expression, Protocol):
    @property
    def label(self) -> str: ...

    @property
    def uses(self) -> frozenset[int]: ...

    @property
    def side(self) -> int:
        """The sign that it gives to its value, or 0 if it says that is zero."""


class PowerQuestion(NamedTuple):
    """What to test. With no terms and no claims, it is coefficients."""

    alpha: float
    terms: Sequence[str] = ()
    claims: Callable[[Sequence[str]], Sequence[SignedExpression]] | None = None
    """Reads them, given the names of the estimates."""
    method: str | None = None
    """Of a term's test: "wald" or "lrt". By default, that of the fit's own ANOVA."""
    coefficients: Sequence[str] | None = None
    """By default, all."""

    @property
    def is_coefficients(self) -> bool:
        return not (self.terms or self.claims or self.method == "lrt")


Test = Callable[[Rows, Refits], tuple[Array, Array]]
"""Gives each data set's p-value, which is NaN where it has none, and its estimate."""


def _t_test(estimates: Array, loadings: Array, fits: Refits, side: int = 0) -> tuple[Array, Array]:
    errors, df = (values[:, 0] for values in fits.errors(loadings[:, None]))
    with np.errstate(all="ignore"):
        t = estimates / errors
    return special.stdtr(df, -side * t) if side else 2 * special.stdtr(df, -abs(t)), estimates


def _coefficient_test(analysis: Analysis, row: int) -> Test:
    return lambda _, fits: _t_test(analysis.estimates(fits)[row], analysis.loadings[[row]], fits)


def _claim_test(analysis: Analysis, claim: SignedExpression) -> Test:
    if not all(analysis.loadings[j].any() for j in claim.uses):
        raise RegressaxError(f"{claim.label!r} names an aliased coefficient.")

    def test(_: Rows, fits: Refits) -> tuple[Array, Array]:
        estimates = analysis.estimates(fits)
        with np.errstate(all="ignore"):
            gradients = np.array([claim.gradient(column) for column in estimates.T])
            values = claim.value(estimates)
        return _t_test(values, gradients @ analysis.loadings, fits, claim.side)

    return test


def _term_test(refitter: Refitter, rows: Array, method: str | None) -> Test:
    """That some combinations of the main formula's coefficients are all zero."""
    analysis, width = refitter.analysis, rows.shape[1]
    others, loadings = complement(rows.T, np.eye(width)), pad(rows, len(rows), analysis.model.size)
    smaller = replace(analysis, reader=replace(analysis.reader, subspace=others), tests=None)
    without = Refitter(smaller, refitter.batches, refitter.total)

    def test(data: Rows, fits: Refits) -> tuple[Array, Array]:
        p_values = np.full(len(data.y), np.nan)
        by_ratio: Array = np.full(len(data.y), method == "lrt")
        if method is None and not analysis.model.factors:  # as in the analysis of deviance
            by_ratio = np.asarray(~fits.parameter_covariance.any(axis=(1, 2)))
        for i in np.flatnonzero(fits.succeeded & ~by_ratio).tolist():
            values = rows @ fits.coefficients[i, :width]
            p_values[i] = fits.covariance_of(i).wald(values, loadings).p_value
        if by_ratio.any():
            x = np.concatenate([others.T @ data.x[:, :width], data.x[:, width:]], axis=1)
            gains = np.maximum(fits.log_lik - without.fit(data._replace(x=x)).log_lik, 0)
            p_values[by_ratio] = special.chdtrc(len(rows), 2 * gains[by_ratio])
        return p_values, np.full(len(data.y), np.nan)

    return test


def _term_rows(analysis: Analysis, terms: Sequence[str]) -> dict[str, Array]:
    """The hypotheses of type III or, if the model has none, of type II."""
    design, solution = analysis.design, analysis.reader.solution
    number = 3 if StandardForm.of(design, "sum") else 2
    if analysis.is_linear_model and analysis.model.factors:
        every = hypothesis_rows(design, solution, number)
    else:
        every = {space.term.label: space.own.T for space in term_spaces(design, solution, number)}
    if strays := [term for term in terms if term not in every]:
        raise unknown("term", strays[0], every)
    return {term: every[term][:, analysis.reader.first_column :] for term in terms or every}


@dataclass
class LikelihoodCounter:
    """Counts how often each test is significant, as chunks of data sets come."""

    refitter: Refitter
    alpha: float
    tests: dict[str, Test]
    counts: list[pd.DataFrame] = field(default_factory=list)

    @classmethod
    def of(
        cls, analysis: Analysis, asked: PowerQuestion, batches: Batches, total: int
    ) -> "LikelihoodCounter":
        if asked.method == "lrt":
            analysis = replace(analysis, reml=False, tests=None)
        refitter, tests = Refitter(analysis, batches, total), {}
        names = [name for block in analysis.names.values() for name in block]
        if asked.is_coefficients:
            for name in asked.coefficients or names[len(analysis.design.threshold_names) :]:
                tests[name] = _coefficient_test(analysis, names.index(name))
        elif asked.terms or asked.method == "lrt":
            for term, rows in _term_rows(analysis, asked.terms).items():
                tests[term] = _term_test(refitter, rows, asked.method)
        for claim in asked.claims(names) if asked.claims else ():
            tests[claim.label] = _claim_test(analysis, claim)
        if not tests:
            raise RegressaxError(f"{analysis.design.recipe.formula.text} has no term to test.")
        return cls(refitter, asked.alpha, tests)

    def add(self, data: Rows) -> None:
        fits, rows = self.refitter.fit(data), []
        # Without group terms, as in lm, a singular fit is one that lacks rank and so has failed.
        singular = fits.singular if data.codes else fits.failure == SINGULAR
        for test in self.tests.values():
            p_values, estimates = test(data, fits)
            made = ~np.isnan(p_values)
            hits = np.count_nonzero(p_values < self.alpha)
            rows.append((hits, estimates[made].sum(), made.sum(), singular.sum(), (~made).sum()))
        columns = ["hits", "total", "fits", "singular", "failed"]
        self.counts.append(pd.DataFrame(rows, pd.Index(self.tests, name="term"), columns))

    def table(self) -> pd.DataFrame:
        design, counts = self.refitter.analysis.design, sum(self.counts[1:], self.counts[0])
        text, failure = design.recipe.formula.text, self.refitter.commonest_failure
        if not counts.fits.any():
            why = refused(failure, design) if isinstance(failure, Refusal) else failure or ""
            raise RegressaxError(f"{text} could not be tested on any data set. {why}")
        is_aliased = counts.fits == 0
        return counts.assign(
            formula=text,
            hits=counts.hits.mask(is_aliased),
            mean_estimate=counts.total / counts.fits.mask(is_aliased),
            failed=counts.failed.mask(is_aliased, 0),
        ).reset_index()
