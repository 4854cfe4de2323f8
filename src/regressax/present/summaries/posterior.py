"""A posterior's printed summary, in brms's layout, and its results paragraph."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from regressax.bayes.priors.assign import Assigned, is_centred
from regressax.bayes.priors.centring import changed_effects
from regressax.bayes.results.chains import Chains
from regressax.bayes.results.diagnostics import effects_rhat
from regressax.effects.linear_predictors import link_of
from regressax.errors import check_count
from regressax.inference.summary import Style
from regressax.inference.variances import correlated_pairs
from regressax.parameters import MAIN, block_of
from regressax.present.page import Grid, Page
from regressax.present.prose.heterogeneity import heterogeneity_sentences
from regressax.present.prose.report import paragraph
from regressax.words import counted, joined, percent

from .least_squares import coding_lines


def posterior_summary(
    chains: Chains, table: pd.DataFrame, style: Style, digits: int | None, troubles: Sequence[str]
) -> Page:
    if digits is not None:
        check_count("digits", digits, 0, 20)
    positions, blocks = chains.parameters.positions, _header(chains)
    blocks.append("")
    if smooths := [name for name in chains.problem.blocks.get("sd", ()) if name.startswith("sds_")]:
        rows = table.loc[smooths].rename(lambda name: f"sds({name.removeprefix('sds_')})")
        blocks += ["Smoothing Spline Hyperparameters:", _grid(rows, style, digits), ""]
    if by_grouping := list(_by_grouping(chains, table)):
        blocks.append("Multilevel Hyperparameters:")
    for heading, rows in by_grouping:
        blocks += [heading, _grid(rows, style, digits), ""]
    coefficients = table.iloc[positions(*chains.parameters.coefficient_blocks)]
    blocks += ["Regression Coefficients:", _grid(coefficients, style, digits)]
    if len(own := table.iloc[positions(*chains.family.parameter_names)]):
        blocks += ["", "Further Distributional Parameters:", _grid(own, style, digits)]
    if spread := heterogeneity_sentences(chains, style.level):
        blocks += ["", *spread]
    warnings = [f"Warning: {trouble}" for trouble in troubles]
    return Page.of(*blocks, *coding_lines(chains.design), "", *_notes(chains, style), *warnings)


def _header(chains: Chains) -> list[str | Grid]:
    design, family, settings = chains.design, chains.family, chains.problem.settings
    formula, name = design.recipe.formula, family.name
    if design.outcome == "binary" and not (formula.trials or design.weights):
        name = "bernoulli"
    links = {MAIN: family.link.name} | dict.fromkeys(family.parameter_names, "identity")
    formulas = [f"Formula: {formula.text.strip()}"]
    for parameter, own in formula.parameters.items():
        links[parameter] = link_of(family, parameter).name
        formulas.append(f"         {parameter} ~ {own.text.partition('~')[2].strip()}")
    dropped = f"; {design.dropped} deleted due to missingness" if design.dropped else ""
    warmup, thin = settings.warmup, chains.transitions.thin
    iterations = f"iter = {warmup + settings.draws * thin}; warmup = {warmup}; thin = {thin}"
    return [
        f" Family: {name}",
        f"  Links: {'; '.join(f'{parameter} = {link}' for parameter, link in links.items())}",
        *formulas,
        f"   Data: (Number of observations: {design.nobs}{dropped})",
        f"  Draws: {counted(settings.chains, 'chain')}, each with {iterations};",
        f"         total post-warmup draws = {settings.chains * settings.draws}",
    ]


def _by_grouping(chains: Chains, table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each grouping factor's heading, and its rows under the labels that brms prints."""
    sds, correlations = (iter(chains.parameters.positions(block)) for block in ("sd", "cor"))
    for grouping in chains.design.recipe.groupings:
        columns = grouping.columns
        own = zip(grouping.sd_names, grouping.sd_columns, sds, strict=False)
        rows = {f"sd({columns[j]})": row for name, j, row in own if name.startswith("sd_")}
        for i, j in correlated_pairs(grouping):
            rows[f"cor({columns[i]},{columns[j]})"] = next(correlations)
        heading = f"~{grouping.name} (Number of levels: {len(grouping.groups)})"
        if rows:
            yield heading, table.iloc[list(rows.values())].set_axis(list(rows))


def _grid(table: pd.DataFrame, style: Style, digits: int | None) -> Grid:
    """Two decimals, as in brms, unless an error would then show as zero."""
    number = f".{digits}f"
    if digits is None:
        least = table.std_error[table.std_error > 0].min()
        places = 1 - math.floor(math.log10(least)) if least < 0.005 else 2
        number = f".{places}f" if places < 9 else ".3e"
    ends = [f"{end}-{percent(style.level)} CI" for end in "lu"]
    formats = [number] * 4 + [".2f", ".0f", ".0f"]
    return Grid(
        ["", "Estimate", "Est.Error", *ends, "Rhat", "Bulk_ESS", "Tail_ESS"],
        [[name, *map(format, row, formats)] for name, *row in table.itertuples()],
    )


def _notes(chains: Chains, style: Style) -> Iterator[str]:
    design, outcomes = chains.design, chains.design.recipe.outcomes
    if outcomes and design.outcome == "binary":
        yield f"The event is {outcomes[-1]!r}, against {outcomes[0]!r}."
    elif design.outcome == "choices":
        yield f"Each category's mu is its odds against {outcomes[0]!r}."
    elif outcomes:
        yield f"The thresholds lie between the levels {' < '.join(outcomes)}."
    for name in design.recipe.parameters:
        link = link_of(chains.family, name).name
        yield f"The coefficients that begin with {name}_ are on the scale of {link}({name})."
    yield from chains.problem.notes
    if chains.problem.settings.prior_only:
        yield "These are independent draws from the priors alone; the response was not used."
    else:
        kernel = chains.transitions.kernel
        yield f"Sampled with {kernel} (seed {chains.seed}, target_accept {chains.target_accept})."
        yield "Rhat is 1 once the chains agree. Bulk_ESS and Tail_ESS count effective draws."
        if rhats := effects_rhat(chains):
            yield f"Among the group effects, Rhat is at most {max(rhats.values()):.2f}."
    if style.point == "median":
        yield "Estimates are medians, and errors scaled MADs."
    if style.hdi:
        yield "Intervals are the shortest with that probability."


def _methods(chains: Chains, table: pd.DataFrame, troubled: bool) -> list[str]:
    """The sentences of a report on the priors and the sampling."""
    problem, settings = chains.problem, chains.problem.settings
    priors = [f"{a.prior.text} on {_subject(chains, a)}" for a in problem.priors]
    sentences = [f"The priors were {joined(priors, most=20)}."]
    bases = zip(problem.design.recipe.penalised, problem.prior_bases, strict=True)
    if centred := [grouping.name for grouping, basis in bases if changed_effects(basis).any()]:
        sentences.append(
            f"Those on the standard deviations and correlations by {joined(centred)} applied at "
            "the means of the predictors that are far from zero."
        )
    if settings.prior_only:
        return [*sentences, "What follows describes the priors alone, without the response."]
    kernel, thin = chains.transitions
    chains_run = counted(settings.chains, f"{kernel} chain")
    thinned = f", thinned by {thin}," if thin > 1 else ""
    verdict = "; the diagnostics show that the draws are unreliable" if troubled else ""
    return [
        *sentences,
        f"We ran {chains_run} of {settings.draws:,} draws{thinned} after "
        f"{settings.warmup:,} of warm-up (largest R-hat {table.rhat.max():.2f}, smallest bulk "
        f"effective sample size {table.ess_bulk.min():,.0f}{verdict}). Estimates are from the "
        "parameters' posterior means.",
    ]


def _subject(chains: Chains, assigned: Assigned) -> str:
    """What a prior is on."""
    key, blocks = assigned.key, chains.problem.blocks
    intercept = "thresholds" if "thresholds" in blocks else "intercept"
    predicted = chains.design.recipe.parameters
    linked = {name: f"{link_of(chains.family, name).name} {name}" for name in predicted}
    wholes = {
        "b": "slopes" if is_centred(chains.design.recipe) else "coefficients",
        **{block_of(name): f"slopes of {scale}" for name, scale in linked.items()},
        "sd": "group standard deviations",
        "cor": "correlations",
    }
    if key in wholes and key in blocks:
        others = {
            j for a in chains.problem.priors if a.key.startswith(f"{key}_") for j in a.positions
        }
        is_rest = others & set(chains.parameters.positions(key))
        return f"the {'other ' if is_rest else ''}{wholes[key]}"
    named = {
        "sds": "the standard deviations of the smooths' coefficients",
        "Intercept": f"the {intercept} (at the predictors' means)",
        **{f"{name}_Intercept": f"the intercept of {scale}" for name, scale in linked.items()},
    }
    for grouping in chains.design.recipe.groupings:
        named[f"sd_{grouping.name}"] = f"the standard deviations by {grouping.name}"
        named[f"cor_{grouping.name}"] = f"the correlations by {grouping.name}"
        for column in grouping.columns:
            named[f"sd_{grouping.name}__{column}"] = (
                f"the standard deviation of {column} by {grouping.name}"
            )
    return named.get(key, key.removeprefix("b_"))


def posterior_report(chains: Chains, table: pd.DataFrame, level: float, troubled: bool) -> str:
    kind = f"Bayesian {chains.family.wording.model}"
    methods = _methods(chains, table, troubled)
    return paragraph(chains, kind, methods, table, level, "credible interval")
