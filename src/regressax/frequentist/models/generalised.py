"""`glm`: maximum likelihood for any family, without group effects."""

from functools import partial

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Block, Design, require_response
from regressax.engines.dispersion import Pearson
from regressax.engines.glm.fit import Maximum, maximise, null_deviance
from regressax.engines.separation import Separation
from regressax.engines.small_samples import has_one_scale, scale_without_groups, without_groups
from regressax.errors import RegressaxError, warn
from regressax.families import Family
from regressax.frequentist.basis import solve_design, solve_own_formulas
from regressax.frequentist.checks.residuals import working_rows
from regressax.frequentist.checks.separated import refuse_unbounded, require_choices, separated
from regressax.frequentist.engine_rows import RowReader, row_count, survey_of
from regressax.frequentist.estimated import ASYMPTOTIC, Adequacy, Estimated
from regressax.frequentist.robust import Sandwich, ScoreRows, check_kind
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed, Satterthwaite
from regressax.inference.variances import matrix_root
from regressax.model.describe import family_for

NOT_CONVERGED = "The fit did not converge, so the estimates may be off. Use fewer terms, or brm."


def fit_glm(design: Design, family: Family, vcov: str | None, tests: str) -> Estimated:
    require_response(formula := design.recipe.formula)
    check_kind(vcov, design.cluster)
    require_choices(design)
    family = family_for(design, family)
    reader = RowReader(family, solve_design(design), solve_own_formulas(design))
    model = reader.model(design)
    sweep, overview = survey_of(design, reader, model)
    found = maximise(sweep, model, overview)
    if isinstance(found, Separation):
        raise separated(found, design, reader)
    root, totals = found.root, found.totals
    if not (converged := found.converged and bool(np.isfinite(root).all())):
        refuse_unbounded(design)
        warn(NOT_CONVERGED)

    pearson = Pearson.without_groups(found, row_count(design))
    turn, covariance = None, Covariance(root, Fixed(np.inf))
    if design.cluster or vcov not in (None, "classical"):
        turn, covariance = _robust(design, reader, found, vcov)
    elif tests != ASYMPTOTIC and not has_one_scale(model):
        adjusted = without_groups(sweep, found, row_count(design))
        covariance = Covariance(matrix_root(adjusted.covariance), Satterthwaite(*adjusted))
    elif tests != ASYMPTOTIC or family.is_quasi:
        scale, df = scale_without_groups(model, row_count(design), pearson)
        covariance = Covariance(np.sqrt(scale) * root, Fixed(df))
    return Estimated(
        design,
        found.model.family,
        reader.solution,
        found.coefficients,
        covariance,
        float(totals.log_likelihood),
        is_linear_model=False,
        converged=converged,
        tests=tests,
        limit_of=None if found.model == model else family,
        own_solutions=reader.own_solutions,
        turn=turn,
        adequacy=Adequacy(
            pearson.statistic,
            pearson.is_too_much_for(family),
            max(2 * float(totals.saturated - totals.kernel), 0),
            null_deviance(sweep, found, overview, (formula.shared or formula).intercept),
            pearson.left_out,
        ),
    )


def _robust(
    design: Design, reader: RowReader, found: Maximum, kind: str | None
) -> tuple[Array, Covariance]:
    """In coordinates where the model's own covariance is the identity.

    Where the rows have leverages, the family's other parameters count as known.
    """
    has_leverage = found.model.has_leverages
    if not has_leverage and kind in ("HC2", "HC3", "CR2"):
        which = "a rating" if design.outcome == "ordered" else "this model"
        raise RegressaxError(f"{kind} needs leverages, which {which} has not. Use vcov='HC1'.")
    size = found.model.main.size if has_leverage else found.model.size
    root = np.linalg.cholesky((found.root @ found.root.T)[:size, :size])
    score = partial(_scored, reader, found, root)
    sandwich = Sandwich(design, score, size, np.inf, has_leverage)
    covariance = sandwich.by_cluster(kind) if design.cluster else sandwich.by_row(str(kind))
    return np.pad(root, [(0, found.model.size - size), (0, 0)]), covariance


def _scored(reader: RowReader, found: Maximum, root: Array, block: Block) -> ScoreRows:
    model, rows = found.model, reader.all_rows(block)
    etas = model.etas(rows, found.coefficients)
    if model.has_leverages:
        working = working_rows(model, rows, etas)
        scale = np.sqrt(working.weights)
        return ScoreRows(root.T @ working.x * scale, working.y * scale)
    slopes = model.partials(rows, etas, [(j,) for j in model.arguments])
    return ScoreRows(root.T @ model.by_row(rows, list(slopes.values())), np.ones(len(rows.y)))
