"""A generalised linear model, with its robust errors and its analysis of deviance."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Block, Design, require_response
from regressax.engines.glm.cases import working
from regressax.engines.glm.fit import Generalised, fit_generalised, maximise
from regressax.engines.glm.separation import Separation
from regressax.errors import RegressaxError, warn
from regressax.families.discrete import Discrete
from regressax.families.negbinomial import NegativeBinomial
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed
from regressax.parameters import Parameters

from .anova.hypotheses import complement, read_type, term_spaces
from .anova.tables import TYPES, TestTable, chi_squared_table, notes_on, wald_table
from .basis import solve_design
from .discrete import CaseReader, DiscreteModel, first_column, has_dispersion, separated
from .robust import Sandwich, ScoreRows, check_kind

NOT_CONVERGED = "The fit did not converge, so the estimates may be off. Use fewer terms, or brm."


@dataclass(frozen=True, eq=False)
class GeneralisedModel(DiscreteModel):
    deviance: float
    null_deviance: float

    @cached_property
    def parameters(self) -> Parameters:
        return self.leading.joined(self.trailing)

    @property
    def df_null(self) -> int:
        return self.df_residual + self.solution.rank - self.design.recipe.slopes.start

    def statistics(self) -> dict[str, float]:
        return {
            "nobs": self.design.nobs,
            **self.criteria(),
            "deviance": self.deviance,
            "df_residual": self.df_residual,
            "null_deviance": self.null_deviance,
            "df_null": self.df_null,
            **self.dispersion(),
        }


def fit_glm(design: Design, family: Discrete, vcov: str | None) -> GeneralisedModel:
    require_response(design.recipe.formula)
    check_kind(vcov, design.cluster)
    solution = solve_design(design)
    reader = CaseReader(family, solution)
    found = fit_generalised(reader.sweep(design), family, design.recipe.formula.intercept)
    if isinstance(found, Separation):
        raise separated(found, design, reader)
    if not found.converged:
        warn(NOT_CONVERGED)

    turn = np.eye(len(found.parameters))
    covariance = Covariance(found.root, Fixed(np.inf))
    coordinates = found.parameters
    if design.cluster or vcov not in (None, "classical"):
        turn, covariance = _robust(design, replace(reader, family=found.family), found, vcov)
        coordinates = np.linalg.solve(turn[: turn.shape[1]], found.parameters[: turn.shape[1]])
    return GeneralisedModel(
        design,
        found.family,
        solution,
        coordinates,
        covariance,
        found.log_likelihood,
        estimate=found.parameters,
        turn=turn,
        pearson=found.pearson if has_dispersion(design) else np.nan,
        at_poisson_limit=found.family != family,
        converged=found.converged,
        deviance=found.deviance,
        null_deviance=found.null_deviance,
    )


def _robust(
    design: Design, reader: CaseReader, found: Generalised, kind: str | None
) -> tuple[Array, Covariance]:
    """In coordinates where the model's own covariance is the identity. A shape counts as known."""
    is_rating = design.outcome == "ordered"
    if is_rating and kind in ("HC2", "HC3", "CR2"):
        raise RegressaxError(f"{kind} needs leverages, which a rating has not. Use vcov='HC1'.")
    size = len(found.parameters) if is_rating else reader.solution.rank
    root = np.linalg.cholesky((found.root @ found.root.T)[:size, :size])
    score = partial(_scored, reader, found.parameters, root)
    sandwich = Sandwich(design, score, size, np.inf, has_leverage=not is_rating)
    covariance = sandwich.by_cluster(kind) if design.cluster else sandwich.by_row(str(kind))
    return np.pad(root, [(0, len(found.parameters) - size), (0, 0)]), covariance


def _scored(reader: CaseReader, estimate: Array, root: Array, block: Block) -> ScoreRows:
    cases = reader.all_rows(block)
    rows = working(reader.family, estimate, cases)
    if reader.family.outcome == "ordered":
        return ScoreRows(root.T @ rows.scores, np.ones(len(rows.eta)))
    scale = np.sqrt(rows.weights)
    return ScoreRows(root.T @ cases.x * scale, rows.residuals * scale)


def deviance_table(model: GeneralisedModel, kind: int | str) -> TestTable:
    """Likelihood-ratio tests, from refits without each term. Robust errors need Wald's instead."""
    if model.covariance.kind != "classical":
        return wald_table(model, kind)
    design, number = model.design, read_type(kind)
    start = first_column(design)
    family = NegativeBinomial(model.family.link) if model.at_poisson_limit else model.family

    def log_lik(*left_out: Array) -> float:
        gone = np.hstack(left_out)[start:]
        if not gone.size:
            return model.log_lik
        reader = CaseReader(family, model.solution, complement(gone, np.eye(len(gone))))
        found = maximise(reader.sweep(design), family)
        return np.nan if isinstance(found, Separation) else found[2].summary.log_likelihood

    tests = {}
    for term, own, later in term_spaces(design, model.solution, number):
        tests[term.label] = own.shape[1], max(2 * (log_lik(later) - log_lik(later, own)), 0)
    table = chi_squared_table(tests, f"{TYPES[number]}, likelihood ratio")
    return table._replace(notes=notes_on(model, number))
