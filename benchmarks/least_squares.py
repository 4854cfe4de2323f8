"""`lm` and the design matrix."""

from dataclasses import replace
from functools import partial

import regressax as rx

from .race import Board, Peer, formula_of, in_r, peak_megabytes, regression_data, same


def ours(data):
    return rx.lm(formula_of(data), data).tidy()


def statsmodels(data):
    from statsmodels.formula.api import ols

    fit = ols(formula_of(data), data).fit()
    return list(zip(fit.params, fit.bse, fit.pvalues, fit.conf_int().to_numpy(), strict=True))


def pyfixest(data):
    from pyfixest import feols

    return feols(formula_of(data), data, vcov="iid").tidy().to_numpy()


def formulaic(data):
    from formulaic import model_matrix

    return model_matrix(formula_of(data), data, output="numpy").rhs


def agree(mine, theirs):
    """Estimates and standard errors, which lead each of a peer's rows."""
    return same(
        mine[["estimate", "std_error"]],
        [row[:2] for row in theirs] if len(theirs) == len(mine) else theirs,
    )


def run(board: Board) -> None:
    in_r_too = [
        Peer(f"R {task}", lambda d, task=task: in_r(task, d, formula_of(d)), "R")
        for task in ("lm", "fixest")
    ]
    large = partial(regression_data, 1_000_000, 10, levels=10)
    peers = [
        Peer("pyfixest", pyfixest, "pyfixest", 3),
        Peer("statsmodels", statsmodels, "statsmodels", 6),
    ]
    board.race("lm, 1,000,000 x 20 with a 10-level factor", large, ours, peers + in_r_too, agree)
    print(
        f"  extra memory {peak_megabytes(partial(ours, large())):.0f} MB (target: under 80, half "
        "the design matrix)"
    )

    r_lm = replace(in_r_too[0], target=1)
    peers = [Peer("statsmodels", statsmodels, "statsmodels", 3, repeats=51), r_lm]
    board.race("lm, 600 x 4", partial(regression_data, 600, 3), ours, peers, agree)

    peers = [Peer("formulaic", formulaic, "formulaic", 1)]
    board.race(
        "Design matrix, 1,000,000 x 20", large, lambda d: rx.design(formula_of(d), d).X, peers, same
    )
