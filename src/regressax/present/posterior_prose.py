"""A posterior's printed summary, in brms's layout, and its results paragraph."""

import math
from collections.abc import Sequence

import pandas as pd

from regressax.bayes.chains import Chains
from regressax.bayes.priors import is_centred
from regressax.errors import check_count
from regressax.words import counted, figure, joined, percent

from .page import Grid, Page
from .report import _findings, _interval, _setting
from .summaries import coding_lines


def summary(
    chains: Chains, table: pd.DataFrame, level: float, digits: int | None, notes: Sequence[str]
) -> Page:
    """Two decimals, as in brms, unless an error would then show as zero."""
    design, settings = chains.task.design, chains.task.settings
    if digits is not None:
        check_count("digits", digits, 0, 20)

    def grid(rows: pd.DataFrame) -> Grid:
        least = rows.std_error[rows.std_error > 0].min()
        places = (
            digits
            if digits is not None
            else 1 - math.floor(math.log10(least))
            if least < 0.005
            else 2
        )
        style = f".{places}f" if digits is not None or places < 9 else ".3e"
        header = [
            "",
            "Estimate",
            "Est.Error",
            f"l-{percent(level)} CI",
            f"u-{percent(level)} CI",
            "Rhat",
            "Bulk_ESS",
            "Tail_ESS",
        ]
        return Grid(
            header,
            [
                [
                    name,
                    *(format(v, style) for v in row[:4]),
                    f"{row[4]:.2f}",
                    f"{row[5]:.0f}",
                    f"{row[6]:.0f}",
                ]
                for name, *row in rows.itertuples()
            ],
        )

    dropped = f"; {design.dropped} deleted due to missingness" * bool(design.dropped)
    method = (
        "These are independent draws from the priors alone; the response was not used."
        if settings.prior_only
        else f"Sampled with NUTS (seed {chains.seed}, target_accept {chains.target_accept}).\n"
        "Rhat is 1 once the chains agree. Bulk_ESS and Tail_ESS count effective draws."
    )
    return Page.of(
        " Family: gaussian",
        "  Links: mu = identity; sigma = identity",
        f"Formula: {design.recipe.formula.text.strip()}",
        f"   Data: (Number of observations: {design.nobs}{dropped})",
        f"  Draws: {counted(settings.chains, 'chain')}, each with iter = "
        f"{settings.warmup + settings.draws}; "
        f"warmup = {settings.warmup}; thin = 1;",
        f"         total post-warmup draws = {settings.chains * settings.draws}",
        "",
        "Regression Coefficients:",
        grid(table.iloc[:-1]),
        "",
        "Further Distributional Parameters:",
        grid(table.iloc[-1:]),
        *coding_lines(design),
        "",
        method,
        *notes,
    )


def report(chains: Chains, table: pd.DataFrame, level: float, troubled: bool) -> str:
    task, settings = chains.task, chains.task.settings
    sentences = _setting(task.design, "Bayesian Gaussian linear model")
    special = any(a.key.startswith("b_") for a in task.priors)
    others = "slopes" if is_centred(task.design.recipe) else "coefficients"
    subjects = {
        "Intercept": "the intercept (at the predictors' means)",
        "b": f"the {'other ' * special}{others}",
    }
    priors = [
        f"{a.prior.text} on {subjects.get(a.key, a.key.removeprefix('b_'))}" for a in task.priors
    ]
    sentences.append(f"The priors were {joined(priors, most=20)}.")
    if settings.prior_only:
        sentences.append("What follows describes the priors alone, without the response.")
    else:
        verdict = "; the diagnostics show that the draws are unreliable" * troubled
        sentences.append(
            f"We ran {counted(settings.chains, 'NUTS chain')} of {settings.draws:,} draws after "
            f"{settings.warmup:,} of warm-up (largest R-hat {table.rhat.max():.2f}, smallest bulk "
            f"effective sample size {table.ess_bulk.min():,.0f}{verdict}). Estimates are posterior "
            "means."
        )
    details = [
        _interval(lower, upper, level, "credible")
        for lower, upper in table[["lower", "upper"]].to_numpy()
    ]
    sentences += _findings(table.iloc[:-1], details[:-1])
    sentences.append(
        f"The residual standard deviation was {figure(table.estimate.iloc[-1])} ({details[-1]})."
    )
    return " ".join(sentences)
