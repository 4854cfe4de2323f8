"""The sentences of a report that say how a frequentist model was fitted, and how well it fits."""

import numpy as np

from regressax.frequentist.discrete import DiscreteModel
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.generalised import GeneralisedModel
from regressax.frequentist.generalised_mixed import GeneralisedMixedModel
from regressax.frequentist.linear import LinearModel
from regressax.frequentist.linear_mixed import MixedModel
from regressax.frequentist.singular import singular_note
from regressax.mixed.groups import Groups

from .generalised_summaries import describe_dispersion
from .report import joint_test
from .summaries import describe_errors

_NOT_CONVERGED = "The estimation did not converge, so what follows is unreliable."


def least_squares(model: LinearModel) -> list[str]:
    found, statistics = robust_errors(model), model.statistics()
    if model.solution.is_perfect:
        return [*found, "The fit was exact, so there is no error to estimate."]
    if statistics["df_model"]:
        test = model.overall_test
        overall = f", {joint_test(test)}" if np.isfinite(test.statistic) else ""
        total = "variance" if model.design.recipe.formula.intercept else "sum of squares about zero"
        found.append(
            f"The model accounted for {100 * statistics['r_squared']:.1f}% of the {total} "
            f"(adjusted R² = {statistics['adj_r_squared']:.3f}{overall})."
        )
    return found


def linear_mixed(model: MixedModel) -> list[str]:
    method = "REML" if model.reml else "maximum likelihood"
    return [
        f"It was estimated by {method}, and tests use Satterthwaite's degrees of freedom.",
        *grouped(model, model.groups, model.converged),
    ]


def generalised(model: GeneralisedModel) -> list[str]:
    failed = [] if model.converged else [_NOT_CONVERGED]
    return [*failed, *robust_errors(model), *_dispersion(model)]


def generalised_mixed(model: GeneralisedMixedModel) -> list[str]:
    return [
        "It was estimated by Laplace's approximation to the likelihood, and tests are Wald's.",
        *grouped(model, model.groups, model.converged),
        *_dispersion(model),
    ]


def _dispersion(model: DiscreteModel) -> list[str]:
    return [describe_dispersion(model)] if model.at_poisson_limit or model.is_overdispersed else []


def grouped(model: Estimated, groups: Groups, converged: bool) -> list[str]:
    statistics, found = model.statistics(), []
    if not converged:
        found.append(_NOT_CONVERGED)
    if note := singular_note(model.design.recipe, groups):
        found.append(note[0].replace("fit is", "fit was", 1))
    if not np.isnan(statistics["r_squared_marginal"]):
        latent = "" if model.family.is_linear else " on the link's scale"
        found.append(
            f"The predictors accounted for {100 * statistics['r_squared_marginal']:.1f}% of the "
            f"variance{latent} (marginal R²), and together with the group effects for "
            f"{100 * statistics['r_squared_conditional']:.1f}% (conditional R²)."
        )
    return found


def robust_errors(model: Estimated) -> list[str]:
    if model.covariance.kind == "classical":
        return []
    return [f"Standard errors were {describe_errors(model)}."]
