"""The marginal likelihood of a linear model under the default priors (Rouder et al., 2012).

The intercept and log sigma are flat. In units of sigma, the other coefficients are normal:

| Those of | Have the covariance |
| --- | --- |
| A term of factors | `g I`, with a `g` for each term |
| All terms with a number in them | `g (X'X / n)^-1`, with `X` centred (Zellner and Siow, 1980) |
| A term that varies by a group | `g I`, with a `g` for each term |

Each `g` has the prior that makes its effects Cauchy. Given them all this is a mixed model. With
`S` and `M` from `whitening/quadratic.py`, `P` the coefficients' prior precision, `C = S_XX + P`
and `rss = S_yy - S_yX C^-1 S_Xy`, the log likelihood is, up to a constant that all models share,

    (log |P| - log |C| - log |M| - (n - 1) log rss) / 2,    where |P| leaves out the intercept.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regressax import progress
from regressax.arrays import Array, spans
from regressax.bayes.results.integrals import LogIntegral
from regressax.bayes.whitening.quadratic import Quadratic
from regressax.designs.columns import Term
from regressax.designs.matrix import Design
from regressax.errors import RegressaxError
from regressax.threads import one_blas_thread
from regressax.words import listing

from .columns import GroupTerms, cross_products
from .integrate import log_integral, log_prior_of_variance, normal_approximation

_CELLS = 2**21  # of the matrices that are factorised at once
_MOST_WORK, _OVERHEAD = 2**33, 2**21  # roughly, in multiplications: of an integral, and of a point


class Scales(NamedTuple):
    """Of the Cauchy priors, with BayesFactor's defaults."""

    fixed: float = 0.5
    continuous: float = 2**0.5 / 4
    random: float = 1.0


def kind_of(term: Term) -> str:
    """Which of the scales a term has."""
    return "fixed" if all(variable.coding for variable, _ in term.parts) else "continuous"


@dataclass(frozen=True, eq=False)
class DefaultModel:
    design: Design
    groups: Sequence[GroupTerms]
    _found: dict[tuple[frozenset[str], Scales], LogIntegral] = field(default_factory=dict)

    @property
    def terms(self) -> list[Term]:
        return [term for term in self.design.recipe.terms if term.parts]

    @cached_property
    def quadratic(self) -> Quadratic:
        return cross_products(self.design, self.groups)

    def in_general(self, variances: Array) -> tuple[Array, Array]:
        """`S` and log |M|, for each row of variances of the groups' columns."""
        own, found = spans(sum(len(t.columns) for t in group.terms) for group in self.groups), []
        for sds in np.sqrt(variances):
            marginal = self.quadratic.without_effects([np.diag(sds[span]) for span in own], 1.0)
            found.append(
                (marginal.squares, marginal.system.log_determinant() if marginal.system else 0)
            )
        return np.array([squares for squares, _ in found]), np.array([log_m for _, log_m in found])

    @cached_property
    def balanced(self) -> Callable[[Array], tuple[Array, Array]] | None:
        """The same at once, if there is one factor whose levels all have one diagonal `Z'Z`.

        So it is for repeated measures. Each column then stands alone: with `a` its sum of squares
        in a level, it takes `B'B / (a + 1 / g)` from `S`, where `B` is its part of `Z'[X y]`.
        """
        _, gram, border, corner = self.quadratic
        if gram is None or len(self.groups) > 1:
            return None
        levels, sizes = len(gram.first), gram.first[0].diagonal()
        if (
            np.abs(gram.first - np.diag(sizes)).max() > 1e-12 * sizes.min()
            or len(sizes) * corner.size > _CELLS
        ):
            return None
        by_column = border.reshape(levels, len(sizes), -1).swapaxes(0, 1)
        taken = by_column.mT @ by_column
        return lambda g: (
            corner - np.tensordot(g / (1 + sizes * g), taken, 1),
            levels * np.log1p(sizes * g).sum(axis=1),
        )

    def log_evidence(self, without: Collection[str], scales: Scales) -> LogIntegral:
        """Of the model without the terms of these labels. It keeps all its group terms."""
        if (key := (frozenset(without), scales)) not in self._found:
            kept = [term for term in self.terms if term.label not in without]
            with one_blas_thread(), np.errstate(all="ignore"), progress.announce("Integrating"):
                self._found[key] = self._integrated(_Integrand(self, kept, scales))
        return self._found[key]

    def _integrated(self, integrand: "_Integrand") -> LogIntegral:
        start = 2 * np.log(integrand.scales)
        if not len(start):
            return LogIntegral(float(integrand(start[None])[0]), 0.0)
        near = normal_approximation(integrand, start)
        work = len(integrand.kept) ** 3
        if (arrangement := self.quadratic.arrangement) and not self.balanced:
            dense = arrangement.layout.tail_size + len(integrand.kept)
            work += _OVERHEAD + arrangement.layout.size * dense**2
        return log_integral(integrand, near, min(_MOST_WORK // work, 2**15))


class _Integrand:
    """The likelihood times the priors, at points by log `g`. The groups' come first."""

    def __init__(self, model: DefaultModel, terms: Sequence[Term], scales: Scales) -> None:
        self.model, self.quadratic = model, model.quadratic
        self.kept = np.array([0, *(j for term in terms for j in term.columns), -1])
        """The intercept, the terms' columns, and the response."""
        self.group_widths = [len(term.columns) for group in model.groups for term in group.terms]
        self.group_count = len(self.group_widths)

        # For each `g` of the coefficients, their places and `g P`.
        self.blocks: list[tuple[Array, Array]] = [
            (np.flatnonzero(np.isin(self.kept, term.columns)), np.eye(len(term.columns)))
            for term in terms
            if kind_of(term) == "fixed"
        ]
        own = [scales.random] * self.group_count + [scales.fixed] * len(self.blocks)
        if numeric := [term for term in terms if kind_of(term) == "continuous"]:
            columns = [j for term in numeric for j in term.columns]
            precision = self._covariance(columns, [term.label for term in numeric])
            self.blocks.append((np.flatnonzero(np.isin(self.kept, columns)), precision))
            own.append(scales.continuous)
        self.scales = np.array(own)
        self.log_determinant = sum(np.linalg.slogdet(block).logabsdet for _, block in self.blocks)

    def _covariance(self, columns: Sequence[int], labels: Sequence[str]) -> Array:
        squares = self.quadratic.corner / self.quadratic.corner[0, 0]
        covariance = (squares - np.outer(squares[0], squares[0]))[np.ix_(columns, columns)]
        sizes = np.sqrt(np.maximum(squares.diagonal()[columns], np.finfo(float).tiny))
        if np.linalg.eigvalsh(covariance / np.outer(sizes, sizes))[0] < 1e-11:
            raise RegressaxError(
                f"The columns of {listing(labels)} are collinear or constant, so they have no "
                "default prior. Leave out what is aliased, and use poly() for high powers."
            )
        return covariance

    def _without_effects(self, u: Array) -> tuple[Array, Array]:
        """`S` and log |M| at each point of the groups' log `g`, which many points share."""
        distinct, places = np.unique(u, axis=0, return_inverse=True)
        variances = np.exp(np.minimum(distinct, 30)).repeat(self.group_widths, axis=1)
        squares, log_m = (self.model.balanced or self.model.in_general)(variances)
        return squares[np.ix_(places.ravel(), self.kept, self.kept)], log_m[places.ravel()]

    def __call__(self, points: Array) -> Array:
        parts = np.array_split(
            points, min(len(points), len(points) * self.quadratic.corner.size // _CELLS + 1)
        )
        logs = np.concatenate(list(map(self._log_likelihood, parts)))
        logs += log_prior_of_variance(points, self.scales).sum(axis=1)
        return np.where(np.isfinite(logs), logs, -np.inf)

    def _log_likelihood(self, points: Array) -> Array:
        of_groups, of_terms = np.hsplit(points, [self.group_count])
        squares, log_m = self._without_effects(of_groups)
        log_p = self.log_determinant
        for (places, precision), u in zip(self.blocks, np.maximum(of_terms.T, -200), strict=True):
            squares[:, places[:, None], places] += np.exp(-u)[:, None, None] * precision
            log_p = log_p - len(places) * u
        (sign, log_c), (whole_sign, log_whole) = map(
            np.linalg.slogdet, (squares[:, :-1, :-1], squares)
        )
        logs = (log_p - log_c - log_m - (self.model.design.nobs - 1) * (log_whole - log_c)) / 2
        return np.where((sign > 0) & (whole_sign > 0), logs, -np.inf)  # or rounding took over
