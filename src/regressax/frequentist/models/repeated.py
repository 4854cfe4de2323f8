"""A repeated-measures design as a multivariate linear model, with its univariate F tests.

Each subject has a mean in each of m cells, and those have an unstructured covariance. So the
estimates are those of least squares on all the means, and with E the residuals' sums of products,
on n degrees of freedom, the covariance of the coordinates Q'y is

    sum_s Q_s' (E / n) Q_s,

where Q_s holds subject s's rows of Q. A term whose factors within subjects have d orthonormal
contrasts C is tested against their stratum S = C' E C (Maxwell and Delaney, 2004, chapters 11-14):

    F = (SS / df) / (tr S / (n d))
    Greenhouse and Geisser (1959)   e = tr(S)^2 / (d tr(S S))
    Huynh and Feldt (1976)          ((n + 1) d e - 2) / (d (n - d e)), by Lecoutre's correction
    Mauchly (1940)                  W = det S / (tr S / d)^d

Either epsilon multiplies both degrees of freedom.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
from scipy import special

from regressax.arrays import Array
from regressax.designs.columns import Term
from regressax.designs.matrix import Design
from regressax.errors import RegressaxError, RegressaxWarning, check_choice, silenced, unknown
from regressax.formula.tree import Name
from regressax.frequentist.anova.hypotheses import read_type, term_spaces
from regressax.frequentist.anova.tables import TYPES, TestTable, notes_on
from regressax.frequentist.estimated import Estimated
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed
from regressax.runtime import Hardware
from regressax.words import counted

from .linear import fit_linear

CORRECTIONS = {"GG": "Greenhouse-Geisser", "HF": "Huynh-Feldt", "none": "uncorrected"}
_SPELT_OUT = {"greenhouse-geisser": "GG", "huynh-feldt": "HF", "gg": "GG", "hf": "HF"}


class Measures(NamedTuple):
    """What became of the trials."""

    within: Sequence[str] = ()
    trials: int = 0
    incomplete: int = 0
    left_out: Sequence[str] = ()


class ErrorStratum(NamedTuple):
    """The residuals' sums of products, in the contrasts of one term within subjects."""

    products: Array
    df: int
    """Between subjects."""

    @property
    def size(self) -> int:
        return len(self.products)

    def epsilon(self, correction: str) -> float:
        d, n = self.size, self.df
        if correction == "none" or d == 1:
            return 1.0
        epsilon = float(self.products.trace() ** 2 / (d * np.sum(self.products**2)))
        if correction == "GG":
            return epsilon
        return (
            min(((n + 1) * d * epsilon - 2) / (d * (n - d * epsilon)), 1) if n > d * epsilon else 1
        )

    def mauchly(self, cells: int) -> tuple[float, float]:
        """W and its p, by Box's series to the second order, which R takes with all the `cells`."""
        d, n = self.size, self.df
        if n < d:
            return np.nan, np.nan
        log_w = np.linalg.slogdet(self.products * d / self.products.trace()).logabsdet
        rho, df = 1 - (2 * d**2 + d + 2) / (6 * d * n), d * (d + 1) / 2 - 1
        second = (d + 2) * (d - 1) * (d - 2) * (2 * d**3 + 6 * d**2 + 3 * cells + 2)
        first, later = special.chdtrc([df, df + 4], -n * rho * log_w)
        return float(np.exp(log_w)), min(
            first + second / (288 * (n * d * rho) ** 2) * (later - first), 1
        )


@dataclass(frozen=True, eq=False)
class Repeated(Estimated):
    """Its design has a row for each subject and cell, in that order. Its cluster is the subject."""

    measures: Measures = field(default_factory=Measures)

    @classmethod
    def of(cls, model: Estimated, measures: Measures) -> "Repeated":
        shared = {one.name: getattr(model, one.name) for one in fields(Estimated)}
        return cls(**shared, measures=measures)

    @property
    def shape(self) -> list[int]:
        codings = self.design.codings
        return [len(codings[Name(name).text].levels) for name in self.measures.within]

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    @property
    def subjects(self) -> int:
        return self.design.nobs // self.cells

    @property
    def df_between(self) -> int:
        return self.solution.df_residual // self.cells

    @cached_property
    def residual_root(self) -> Array:
        """`R`, such that `R'R` is `E`."""
        residuals = self.design.frame.y - self.design.X @ self.coefficients
        return np.linalg.qr(residuals.reshape(-1, self.cells)).R

    @cached_property
    def strata(self) -> dict[tuple[str, ...], ErrorStratum]:
        """For each set of factors within subjects, the smallest first."""
        within, root = self.measures.within, self.residual_root.reshape(-1, *self.shape)
        for size in self.shape:  # each factor's axis becomes its mean, and then its contrasts
            root = np.moveaxis(root, 1, -1) @ _helmert(size).T
        found = {}
        for some in (s for size in range(len(within) + 1) for s in combinations(within, size)):
            own = (slice(1, None) if name in some else slice(1) for name in within)
            columns = root[:, *own].reshape(len(root), -1)
            found[some] = ErrorStratum(columns.T @ columns, self.df_between)
        return found

    def within_of(self, term: Term) -> tuple[str, ...]:
        return tuple(name for name in self.measures.within if Name(name).text in term.variables)


@cache
def _helmert(size: int) -> Array:
    return scipy.linalg.helmert(size, full=True)


def fit_repeated(design: Design, measures: Measures) -> Repeated:
    if design.profile.dropped and design.cluster:
        raise RegressaxError("A term between subjects is missing for some. Leave them out.")
    with silenced(RegressaxWarning):  # of an exact fit, which here is an error
        model = Repeated.of(fit_linear(replace(design, cluster=None), None, Hardware()), measures)
    if not model.df_between:
        raise RegressaxError(
            f"With {counted(model.subjects, 'subject')}, no variation between them is left to test "
            "against. An ANOVA needs more subjects than the terms between them have columns."
        )
    if model.solution.is_perfect:
        raise RegressaxError("The means are fitted exactly, so there is no error to test against.")
    if model.cells == 1:
        return replace(model, design=design)
    q = model.solution.project(model.design.X.T, model.design.frame.y)[0]
    by_subject = q.T.reshape(model.subjects, model.cells, -1)
    scores = (model.residual_root @ by_subject).reshape(-1, len(q)) / np.sqrt(model.df_between)
    root = np.linalg.qr(scores).R.T
    return replace(model, design=design, covariance=Covariance(root, Fixed(model.df_between)))


def repeated_table(
    model: Repeated, kind: int | str, correction: str, observed: Collection[str]
) -> TestTable:
    """Generalised eta squared is Olejnik and Algina's (2003), for the `observed` variables."""
    correction = _SPELT_OUT.get(str(correction).lower(), correction)
    check_choice("`correction`", correction, CORRECTIONS)
    number, recipe = read_type(kind), model.design.recipe
    if strays := set(observed) - set(recipe.predictors):
        raise unknown("predictor in `observed`", strays.pop(), recipe.predictors)
    strata = model.strata
    spaces = term_spaces(model.design, model.solution, number)
    spaces.sort(key=lambda space: list(strata).index(model.within_of(space.term)))

    own = [strata[model.within_of(space.term)] for space in spaces]
    sum_sq = np.array([np.sum((model.solution.effects @ space.own) ** 2) for space in spaces])
    errors = np.array([stratum.products.trace() for stratum in own])
    epsilon = np.array([stratum.epsilon(correction) for stratum in own])
    df = epsilon * [space.own.shape[1] for space in spaces]
    denominators = epsilon * [stratum.size * stratum.df for stratum in own]
    read = (recipe.inputs_of(*(v.node for v, _ in space.term.parts)) for space in spaces)
    is_observed = np.array([bool(set(observed) & set(names)) for names in read], dtype=bool)
    total = model.solution.rss + sum_sq[is_observed].sum() + np.where(is_observed, 0, sum_sq)
    with np.errstate(all="ignore"):
        statistic = (sum_sq / df) / (errors / denominators)
        columns = {
            "df": df,
            "df_denominator": denominators,
            "mse": errors / denominators,
            "statistic": statistic,
            "p_value": special.fdtrc(df, denominators, statistic),
            "generalized_eta_sq": sum_sq / total,
            "partial_eta_sq": sum_sq / (sum_sq + errors),
        }
    table = pd.DataFrame(columns, pd.Index([space.term.label for space in spaces], name="term"))
    title = TYPES[number].removesuffix(", sum coding")
    if any(stratum.size > 1 for stratum in own):
        title += f", {CORRECTIONS[correction]} degrees of freedom"
    return TestTable(table.rename_axis(columns=title), denominators, notes_on(model, number))


def sphericity(model: Repeated) -> pd.DataFrame:
    """For each term within subjects that has several contrasts."""
    strata = {":".join(Name(n).text for n in some): one for some, one in model.strata.items()}
    rows = {
        label: [*stratum.mauchly(model.cells), stratum.epsilon("GG"), stratum.epsilon("HF")]
        for label, stratum in strata.items()
        if stratum.size > 1
    }
    columns = ["mauchly_w", "p_value", "epsilon_gg", "epsilon_hf"]
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="term"), columns, dtype=float)
    return table.rename_axis(columns="Mauchly's test of sphericity")
