"""What generalised linear models share, with and without group terms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from scipy import special

from regressax.arrays import Array
from regressax.designs.matrix import Block, Design, require_response
from regressax.designs.values import Factor, Logical, as_factor
from regressax.engines.glm.cases import Cases
from regressax.engines.glm.separation import Separation, blame, predicted
from regressax.engines.leastsq.solve import Solution
from regressax.errors import RegressaxError
from regressax.families.discrete import Discrete
from regressax.inference.fitted import coefficient_columns
from regressax.inference.normal import Normal
from regressax.model.rows import Sweep
from regressax.parameters import Parameters
from regressax.words import joined

from .estimated import Estimated

T = TypeVar("T")

_CLEARLY_DISPERSED = 1.2
_UNLIKELY = 0.01
_MOST_CELLS = 6


@dataclass(frozen=True, eq=False)
class DiscreteModel(Estimated):
    family: Discrete
    estimate: Array
    """As the engines have it: the coefficients of Q, then any thresholds or the log shape.

    A rating's Q is without its constant column, and so centred.
    """
    turn: Array
    """How `estimate` moves with `coordinates`."""
    pearson: float
    """The sum of the squared Pearson residuals, or NaN where it says nothing of the dispersion."""
    at_poisson_limit: bool
    """Whether a negative binomial was asked for, and its best shape is infinite."""
    converged: bool

    @cached_property
    def _to_printed(self) -> Array:
        """From `estimate` to the thresholds and then the coefficients."""
        raw = self.solution.to_coefficients[:, first_column(self.design) :]
        raw = np.pad(raw, [(0, 0), (0, len(self.estimate) - raw.shape[1])])
        if self.design.outcome != "ordered":
            return raw
        # The centred predictor is the raw one plus an intercept, which the thresholds take over.
        thresholds = np.eye(len(self.estimate))[1 - len(self.design.recipe.outcomes) :]
        return np.vstack([thresholds - raw[0], raw[1:]])

    @cached_property
    def uncertain(self) -> Normal:
        null, cuts = self.solution.null_space, len(self._to_printed) - len(self.undetermined)
        if cuts:
            null = np.vstack([np.tile(-null[0], (cuts, 1)), null[1:]])
        value, loadings = self._to_printed @ self.estimate, self._to_printed @ self.turn
        return Normal.of(value, loadings, self.covariance, null)

    @property
    def undetermined(self) -> Array:
        return self.solution.null_space[coefficient_columns(self.design)]

    @cached_property
    def coefficients(self) -> Array:
        """One for each column of the design."""
        own = self.estimate[: self.solution.rank - first_column(self.design)]
        return self.solution.to_coefficients[:, first_column(self.design) :] @ own

    def embed(self, basis: Array) -> Array:
        own = basis[first_column(self.design) :]
        return self.turn[: len(own)].T @ own

    @property
    def leading(self) -> Parameters:
        """The thresholds, named as clm names them, and the coefficients."""
        blocks = {}
        if self.design.outcome == "ordered":
            blocks["thresholds"] = self.design.threshold_names
        blocks["b"] = [self.design.columns[j] for j in coefficient_columns(self.design)]
        return Parameters(blocks, self.uncertain.value[:, None])

    @property
    def trailing(self) -> Parameters:
        """The negative binomial's shape."""
        if not self.at_poisson_limit and "shape" not in self.family.own:
            return Parameters({}, np.zeros((0, 1)))
        shape = np.inf if self.at_poisson_limit else np.exp(self.estimate[-1])
        return Parameters({"shape": ["shape"]}, np.array([[shape]]))

    @property
    def df_residual(self) -> int:
        return self.design.nobs - self.parameter_count + len(self.trailing.names)

    @property
    def _pearson_df(self) -> float:
        """A row counts as often as its weight says, unless that is a proportion's trials."""
        design = self.design
        are_trials = design.outcome == "binary" and not design.recipe.formula.trials
        return self.df_residual + (0 if are_trials else design.nobs * (design.mean_weight - 1))

    def dispersion(self) -> dict[str, float]:
        """The Pearson ratio, which is near one if the family's variance is right, and any shape."""
        ratio = self.pearson / self._pearson_df if self._pearson_df > 0 else np.nan
        own = dict(zip(self.trailing.names, self.trailing.values[:, 0], strict=True))
        return {"pearson_ratio": ratio, **own}

    @property
    def is_overdispersed(self) -> bool:
        clearly = self.dispersion()["pearson_ratio"] > _CLEARLY_DISPERSED
        if not clearly or self.trailing.names:
            return False
        return bool(special.chdtrc(self._pearson_df, self.pearson) < _UNLIKELY)


def first_column(design: Design) -> int:
    """Of Q, that the engines are given."""
    return coefficient_columns(design).start


@dataclass(frozen=True, eq=False)
class CaseReader:
    """Turns a block of the design into the engines' rows. It can be sent to workers."""

    family: Discrete
    solution: Solution
    basis: Array | None = None
    """Of the part of the model to fit, in the coordinates of the engines' Q. By default, all."""

    def all_rows(self, block: Block) -> Cases:
        frame, name = block.frame, require_response(block.recipe.formula).text
        q = self.solution.basis_rows(block.columns)
        x = q[1:] if self.family.outcome == "ordered" else q
        response = self.family.read(name, frame.y, frame.trials, frame.weights)
        offset = 0.0 if frame.offset is None else frame.offset
        return Cases(x if self.basis is None else self.basis.T @ x, response, offset)

    def __call__(self, block: Block) -> Cases:
        """Those of positive weight."""
        cases, weights = self.all_rows(block), block.frame.weights
        return cases if weights is None or weights.all() else cases.part(weights > 0)

    def sweep(self, design: Design) -> Sweep[Cases]:
        def sweep(summarise: Callable[[Cases], T], merge: Callable[[T, T], T]) -> T:
            return design.reduce("Fitting", partial(_summarise, summarise, self), merge)

        return sweep


def _summarise(summarise: Callable[[Cases], T], reader: CaseReader, block: Block) -> T:
    return summarise(reader(block))


def has_dispersion(design: Design) -> bool:
    """A single yes or no, or a rating, has the variance that its probabilities give it."""
    if design.outcome != "binary":
        return design.outcome == "numbers"
    formula = design.recipe.formula
    is_single = design.profile.moments[require_response(formula).text].is_zero_or_one
    return formula.trials is not None or not is_single


def separated(found: Separation, design: Design, reader: CaseReader) -> RegressaxError:
    """Name the terms that predict some rows without error and, of factors, those rows' levels."""
    recipe, solution = design.recipe, reader.solution
    raw = solution.to_coefficients[:, first_column(design) :]
    terms = [term for term in recipe.terms if term.parts and raw[term.columns].any()]
    blocks = [raw[[j for j in term.columns if not solution.aliased[j]]] for term in terms]
    indices, found = blame(reader.sweep(design), reader.family, found, blocks)
    name = require_response(recipe.formula).text
    if not indices:
        return RegressaxError(
            f"{name} is at one end of its range in every row, so no finite estimate exists. Check "
            "how it is coded, and how rows were chosen."
        )
    culprits = [terms[i] for i in sorted(indices)]
    labels, which = joined([term.label for term in culprits]), ""
    variables = list(dict.fromkeys(v.label for term in culprits for v, _ in term.parts))
    if set(variables) <= set(recipe.codings):
        summarise = partial(_predicted_cells, reader, found, variables)
        cells = sorted(design.reduce("Fitting", summarise, _union))
        which = (
            f" (where {'; or '.join(cells[:_MOST_CELLS])}{'; …' if cells[_MOST_CELLS:] else ''})"
        )
    return RegressaxError(
        f"No finite estimate exists for {labels}{which}: it separates the data, predicting {name} "
        "without error in some rows, as when a level has only successes, only failures or only "
        "zeros. Use brm with a prior, as in prior={'b': 'normal(0, 2.5)'}, or merge that level or "
        "leave the term out."
    )


def _union(first: set[str], second: set[str]) -> set[str]:
    return first | second


def _predicted_cells(
    reader: CaseReader, found: Separation, variables: list[str], block: Block
) -> set[str]:
    rows = predicted(found, reader.all_rows(block)) & (block.frame.precision > 0)
    values = [block.frame.values[label] for label in variables]
    factors = [as_factor(value) for value in values if isinstance(value, Factor | Logical)]
    cells = np.unique([factor.codes[rows] for factor in factors], axis=1).T
    return {
        " and ".join(
            f"{label} = {factor.levels.labels[code]}"
            for label, factor, code in zip(variables, factors, cell, strict=True)
        )
        for cell in cells
    }
