"""The printed summaries of generalised linear models, in the layouts of R and lme4."""

import numpy as np

from regressax.designs.matrix import require_response
from regressax.engines.penalised.groups import Groups
from regressax.frequentist.estimated import ASYMPTOTIC, Estimated
from regressax.frequentist.fit_statistics import pearson_ratio, statistics
from regressax.frequentist.models.generalised import NOT_CONVERGED
from regressax.inference.freedom import Fixed
from regressax.present.page import Page
from regressax.words import figure

from .least_squares import coding_lines, coefficient_blocks, describe_errors, dropped_lines
from .mixed import closing, criteria, formula_lines, random_effects


def generalised_summary(model: Estimated) -> Page:
    design, found = model.design, statistics(model)
    lines = [
        f"    Null deviance: {found['null_deviance']:.6g} on {found['df_null']} degrees of freedom",
        f"Residual deviance: {found['deviance']:.6g} on {model.df_residual} degrees of freedom",
        *dropped_lines(design.dropped),
    ]
    if not model.family.is_quasi:
        lines.append(f"Log-likelihood: {model.log_lik:.6g},  AIC: {found['aic']:.6g}")
    if model.covariance.kind != "classical":
        lines.append(f"Standard errors and tests: {describe_errors(model)}")
    return Page.of(
        "Generalised linear model fit by maximum likelihood",
        *family_lines(model),
        "",
        *coefficient_blocks(model, _title(model, "Coefficients")),
        "",
        *lines,
        *coding_lines(design),
        *_closing(model),
        *([] if model.converged else ["", f"Warning: {NOT_CONVERGED}"]),
    )


def generalised_mixed_summary(model: Estimated, groups: Groups) -> Page:
    return Page.of(
        f"Generalised linear mixed model fit by maximum likelihood ({approximation(model)})",
        *family_lines(model),
        "",
        criteria(model),
        "",
        *random_effects(model, groups),
        "",
        *coefficient_blocks(model, _title(model, "Fixed effects")),
        *closing(model, groups, model.converged),
        *_closing(model),
    )


def approximation(model: Estimated) -> str:
    if model.quadrature == 1:
        return "Laplace approximation"
    return f"adaptive Gauss-Hermite quadrature, {model.quadrature} points"


def family_lines(model: Estimated) -> list[str]:
    design, outcomes, family = model.design, model.design.recipe.outcomes, model.requested_family
    name = require_response(design.recipe.formula).text
    lines = [f" Family: {family.name} ({family.link.name})", *formula_lines(model)]
    for parameter in family.parameters:
        if formula := design.recipe.formula.parameters.get(parameter.name):
            lines.append(f"         {parameter.link.name}({parameter.name}) ~ {formula.right_side}")
    if outcomes and design.outcome == "binary":
        lines.append(f"  Event: {name} = {outcomes[1]}, as against {outcomes[0]}")
    elif design.outcome == "choices":
        lines.append(f" Levels: {', '.join(outcomes)}. Each mu is the odds against {outcomes[0]}")
    elif outcomes:
        lines.append(f" Levels: {' < '.join(outcomes)}")
    return lines


def _title(model: Estimated, name: str) -> str:
    return f"Thresholds, then {name.lower()}:" if model.design.threshold_names else f"{name}:"


def own_parameter_lines(model: Estimated) -> list[str]:
    labels = {parameter.name: parameter.label for parameter in model.family.parameters}
    return [
        f"{labels[name].capitalize()}{'' if labels[name] == name else f' ({name})'}: "
        f"{figure(value, 5)}"
        for name, value in model.constants.items()
        if name in labels
    ]


def _closing(model: Estimated) -> list[str]:
    """The family's other parameters, and what was done otherwise than in R."""
    lines = own_parameter_lines(model)
    lines += describe_dispersion(model)
    if model.adequacy.is_overdispersed and model.tests == ASYMPTOTIC and model.turn is None:
        lines.append("The errors are then too small. A fit with the default `tests` allows for it.")
    if is_adjusted(model):
        lines.append(f"{describe_tests(model)} For R's z tests, pass tests='asymptotic'.")
    if model.quadrature > 1:
        lines.append("For Laplace's approximation, as in R, pass quadrature=1.")
    return ["", *lines] if lines else []


def is_adjusted(model: Estimated) -> bool:
    """Whether its tests are for small samples, and neither R's nor robust ones."""
    covariance = model.covariance
    return covariance.kind == "classical" and covariance.freedom != Fixed(np.inf)


def describe_tests(model: Estimated) -> str:
    """Of a fit that `is_adjusted`."""
    reasons = ["the number of groups"] if model.groups else []
    if model.adequacy.is_overdispersed:
        reasons.append("the overdispersion")
    why = " and ".join(reasons) or "the dispersion being estimated"
    return f"Errors allow for {why}, and tests are t {model.covariance.freedom.describe()}."


def describe_dispersion(model: Estimated) -> list[str]:
    if model.limit_of:
        return [
            f"The best {model.limit_of.parameters[-1].name} is infinite, so the "
            f"{model.limit_of.wording.model} is at its {model.family.name.capitalize()} limit."
        ]
    if model.adequacy.is_overdispersed:
        where = "above zero " if model.adequacy.left_out else ""
        return [
            f"The response is overdispersed: {where}it varies {figure(pearson_ratio(model), 4)} "
            "times as much as the family allows (the Pearson ratio)."
        ]
    return []
