"""The printed summaries of generalised linear models, in the layouts of R and lme4."""

from regressax.designs.matrix import require_response
from regressax.frequentist.discrete import DiscreteModel
from regressax.frequentist.generalised import NOT_CONVERGED, GeneralisedModel
from regressax.frequentist.generalised_mixed import GeneralisedMixedModel
from regressax.words import figure

from . import mixed_summaries
from .page import Page
from .summaries import coding_lines, coefficient_blocks, describe_errors, dropped_lines


def generalised(model: GeneralisedModel) -> Page:
    design, criteria = model.design, model.criteria()
    lines = [
        f"    Null deviance: {model.null_deviance:.6g} on {model.df_null} degrees of freedom",
        f"Residual deviance: {model.deviance:.6g} on {model.df_residual} degrees of freedom",
        *dropped_lines(design.dropped),
        f"Log-likelihood: {model.log_lik:.6g},  AIC: {criteria['aic']:.6g}",
    ]
    if model.covariance.kind != "classical":
        lines.append(f"Standard errors and tests: {describe_errors(model)}")
    return Page.of(
        "Generalised linear model fit by maximum likelihood",
        *_opening(model),
        "",
        *coefficient_blocks(model, _title(model, "Coefficients")),
        "",
        *lines,
        *coding_lines(design),
        *_dispersion(model),
        *([] if model.converged else ["", f"Warning: {NOT_CONVERGED}"]),
    )


def generalised_mixed(model: GeneralisedMixedModel) -> Page:
    return Page.of(
        "Generalised linear mixed model fit by maximum likelihood (Laplace approximation)",
        *_opening(model),
        "",
        mixed_summaries.criteria(model),
        "",
        *mixed_summaries.random_effects(model, model.groups),
        "",
        *coefficient_blocks(model, _title(model, "Fixed effects")),
        *mixed_summaries.closing(model, model.groups, model.converged),
        *_dispersion(model),
    )


def _opening(model: DiscreteModel) -> list[str]:
    design, outcomes = model.design, model.design.recipe.outcomes
    name = require_response(design.recipe.formula).text
    family = "negbinomial" if model.at_poisson_limit else model.family.name
    lines = [f" Family: {family} ({model.family.link.name})", *mixed_summaries.formula_lines(model)]
    if outcomes and design.outcome == "binary":
        lines.append(f"  Event: {name} = {outcomes[1]}, as against {outcomes[0]}")
    elif outcomes:
        lines.append(f" Levels: {' < '.join(outcomes)}")
    return lines


def _title(model: DiscreteModel, name: str) -> str:
    return f"Thresholds, then {name.lower()}:" if "thresholds" in model.parameters else f"{name}:"


def _dispersion(model: DiscreteModel) -> list[str]:
    said = describe_dispersion(model)
    if model.is_overdispersed and model.covariance.kind == "classical":
        remedy = (
            "family='negbinomial'"
            if model.design.outcome == "numbers"
            else "a group term for each row"
        )
        said += f" The errors are then too small: use {remedy}."
    return ["", said] if said else []


def describe_dispersion(model: DiscreteModel) -> str:
    found = model.dispersion()
    if model.at_poisson_limit:
        return (
            "The counts vary no more than Poisson counts do, so the negative binomial is at its "
            "Poisson limit, with an infinite shape."
        )
    if "shape" in found:
        return f"Shape: {figure(found['shape'], 5)}, for a variance of mean + mean^2 / shape."
    if model.is_overdispersed:
        return (
            f"The response is overdispersed: it varies {figure(found['pearson_ratio'], 4)} times "
            "as much as the family allows (the Pearson ratio)."
        )
    return ""
