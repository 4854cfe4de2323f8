"""The tests that a power analysis makes of each data set, for a model fitted by its likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.errors import RegressaxError, unknown
from regressax.frequentist import grouped
from regressax.frequentist.anova.estimable import hypothesis_rows
from regressax.frequentist.anova.hypotheses import complement
from regressax.inference.covariance import f_tail
from regressax.inference.fitted import coefficient_columns
from regressax.inference.freedom import Satterthwaite
from regressax.inference.uncertain import Expression
from regressax.model.rows import Refusal

from .batches import Batches
from .coordinates import Coordinates
from .datasets import DataSets, Refitted
from .refitter import Refitter
from .stacks import SINGULAR


class Claim(Expression, Protocol):
    @property
    def label(self) -> str: ...

    @property
    def uses(self) -> frozenset[int]: ...

    @property
    def side(self) -> int:
        """The sign that it gives to its value, or 0 if it says that is zero."""


class Asked(NamedTuple):
    """What to test. With no terms and no claims, it is coefficients."""

    alpha: float
    terms: Sequence[str] = ()
    claims: Callable[[Sequence[str]], Sequence[Claim]] | None = None
    """Reads them, given the names of the estimates."""
    by_likelihood_ratio: bool = False
    coefficients: Sequence[str] | None = None
    """By default, all."""

    @property
    def is_coefficients(self) -> bool:
        return not (self.terms or self.claims or self.by_likelihood_ratio)


class Found(NamedTuple):
    """Of one test, for each data set. Both are NaN where it could not be made."""

    p_values: Array
    estimates: Array


Test = Callable[[DataSets, Refitted], Found]


def _t_test(estimates: Array, loadings: Array, fits: Refitted, side: int = 0) -> Found:
    errors, df = fits.tests(loadings[:, None])
    with np.errstate(all="ignore"):
        t = estimates / errors[:, 0]
    return Found(
        special.stdtr(df[:, 0], -side * t) if side else 2 * special.stdtr(df[:, 0], -abs(t)),
        estimates,
    )


def _coefficient_test(coordinates: Coordinates, row: int) -> Test:
    loadings = coordinates.loadings[row : row + 1]
    if not loadings.any():
        return lambda data, fits: Found(*np.full((2, len(data.y)), np.nan))
    return lambda data, fits: _t_test(coordinates.estimates(fits)[row], loadings, fits)


def _claim_test(coordinates: Coordinates, claim: Claim) -> Test:
    def test(data: DataSets, fits: Refitted) -> Found:
        estimates = coordinates.estimates(fits)
        with np.errstate(all="ignore"):
            gradients = np.array([claim.gradient(column) for column in estimates.T])
            values = claim.value(estimates)
        return _t_test(values, gradients @ coordinates.loadings, fits, claim.side)

    return test


def _wald_test(rows: Array, has_df: bool) -> Test:
    """F with Satterthwaite's degrees of freedom, or chi-squared."""

    def test(data: DataSets, fits: Refitted) -> Found:
        p_values, width = np.full(len(data.y), np.nan), rows.shape[1]
        loadings = np.pad(rows, [(0, 0), (0, fits.parameters.shape[1] - width)])
        for i in np.flatnonzero(fits.succeeded):
            values, covariance = rows @ fits.parameters[i, :width], fits.covariance[i]
            statistic = values @ np.linalg.solve(loadings @ covariance @ loadings.T, values)
            freedom = Satterthwaite(covariance, fits.slopes[i], fits.variance_covariance[i])
            df = freedom.joint(loadings).df if has_df else np.inf
            p_values[i] = f_tail(statistic / len(rows), len(rows), df)
        return Found(p_values, np.full(len(data.y), np.nan))

    return test


def _ratio_test(rows: Array, refitter: Refitter) -> Test:
    others = complement(rows.T, np.eye(rows.shape[1])).T

    def test(data: DataSets, fits: Refitted) -> Found:
        without = refitter.fit(data._replace(x=others @ data.x))
        statistics = np.maximum(without.criterion - fits.criterion, 0)
        return Found(special.chdtrc(len(rows), statistics), np.full(len(data.y), np.nan))

    return test


def _term_rows(coordinates: Coordinates, terms: Sequence[str]) -> dict[str, Array]:
    """Each term after all the others, under sum coding if that is the same model."""
    design, solution = coordinates.design, coordinates.solution
    try:
        every = hypothesis_rows(design, solution, 3)
    except RegressaxError:
        every = hypothesis_rows(design, solution, 2)
    if strays := [term for term in terms if term not in every]:
        raise unknown("term", strays[0], every)
    return {
        term: every[term][:, coefficient_columns(coordinates.design).start :]
        for term in terms or every
    }


@dataclass
class Tally:
    """Counts how often each test is significant, as chunks of data sets come."""

    coordinates: Coordinates
    alpha: float
    refitter: Refitter
    tests: dict[str, Test]
    counts: list[pd.DataFrame] = field(default_factory=list)

    @classmethod
    def of(
        cls, coordinates: Coordinates, asked: Asked, reml: bool, batches: Batches, total: int
    ) -> "Tally":
        setup, tests = coordinates.setup(reml and not asked.by_likelihood_ratio), {}
        names = [*coordinates.thresholds, *coordinates.names["b"]]
        if asked.is_coefficients:
            for name in asked.coefficients or coordinates.names["b"]:
                tests[name] = _coefficient_test(coordinates, names.index(name))
        if asked.by_likelihood_ratio:
            for term, rows in _term_rows(coordinates, asked.terms).items():
                tests[term] = _ratio_test(rows, Refitter(setup, batches, total))
        elif asked.terms:
            for term, rows in _term_rows(coordinates, asked.terms).items():
                tests[term] = _wald_test(rows, has_df=not setup.family.discrete)
        for claim in asked.claims(names) if asked.claims else ():
            if any(not coordinates.loadings[j].any() for j in claim.uses):
                raise RegressaxError(f"{claim.label!r} names an aliased coefficient.")
            tests[claim.label] = _claim_test(coordinates, claim)
        if not tests:
            raise RegressaxError(f"{coordinates.design.recipe.formula.text} has no term to test.")
        return cls(coordinates, asked.alpha, Refitter(setup, batches, total), tests)

    def add(self, data: DataSets) -> None:
        fits, rows = self.refitter.fit(data), []
        # Without group terms, as in lm, a singular fit is one that lacks rank and so has failed.
        singular = fits.singular if self.coordinates.bases else fits.failure == SINGULAR
        for test in self.tests.values():
            p_values, estimates = test(data, fits)
            made = ~np.isnan(p_values)
            hits = np.count_nonzero(p_values < self.alpha)
            rows.append((hits, estimates[made].sum(), made.sum(), singular.sum(), (~made).sum()))
        columns = ["hits", "total", "fits", "singular", "failed"]
        self.counts.append(pd.DataFrame(rows, pd.Index(self.tests, name="term"), columns))

    def table(self) -> pd.DataFrame:
        design, counts = self.coordinates.design, sum(self.counts[1:], self.counts[0])
        text, refusal = design.recipe.formula.text, self.refitter.refusal
        if not counts.fits.any():
            why = grouped.refused(refusal, design) if isinstance(refusal, Refusal) else refusal
            raise RegressaxError(f"{text} could not be tested on any data set. {why or ''}")
        is_aliased = counts.fits == 0
        return counts.assign(
            formula=text,
            hits=counts.hits.mask(is_aliased),
            mean_estimate=counts.total / counts.fits.mask(is_aliased),
            failed=counts.failed.mask(is_aliased, 0),
        ).reset_index()
