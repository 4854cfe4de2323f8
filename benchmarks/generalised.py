"""`glm` and `glmer`, as whole calls with their errors."""

from functools import partial

import numpy as np
import pandas as pd

import regressax as rx

from .grouped import contest, in_r, published
from .race import RNG, Board, Peer, peak_megabytes

ROWS, SLOPES = 10**6, [f"x{j}" for j in range(20)]
FORMULA = f"y ~ {' + '.join(SLOPES)}"
VERBAGG = "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)"


def logistic_data():
    x = RNG.normal(size=(len(SLOPES), ROWS))
    y = RNG.logistic(size=ROWS) < RNG.normal(0, 0.3, len(SLOPES)) @ x - 0.5
    return pd.DataFrame({"y": y.astype(float), **dict(zip(SLOPES, x, strict=True))})


def logistic(data):
    return rx.glm(FORMULA, data, "binomial").tidy()[["estimate", "std_error"]].to_numpy().T


def with_glum(data):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial", alpha=0, robust=False, expected_information=True
    )
    model.fit(data[SLOPES].to_numpy(), data.y.to_numpy(), store_covariance_matrix=True)
    return [[model.intercept_, *model.coef_], model.std_errors()]


def with_statsmodels(data):
    import statsmodels.api as sm

    fit = sm.GLM.from_formula(FORMULA, data, family=sm.families.Binomial()).fit()
    return [fit.params, fit.bse]


def mixed(data):
    fit = rx.glmer(VERBAGG, data, "binomial")
    fit.tidy()
    return -2 * fit.glance().log_lik


def with_glmm(data):
    import glmm

    fit = glmm.fit(data, VERBAGG, "binomial")
    _ = fit.se
    return -2 * fit.loglik


def run(board: Board) -> None:
    rx.glmer("sex ~ year + (1 | species)", rx.penguins(), "binomial").tidy()
    data = logistic_data()
    peers = [
        Peer("glum", with_glum, "glum", 2),
        Peer("statsmodels glm", with_statsmodels, "statsmodels", 8, repeats=1),
    ]
    agree = partial(np.allclose, rtol=1e-3, atol=1e-4)
    contest(board, "glm, logistic, 1,000,000 x 20", data, logistic, peers, agree)
    if Peer("", logistic, "psutil").available:
        megabytes = peak_megabytes(partial(logistic, data))
        design = 8 * ROWS * (len(SLOPES) + 1) / 1e6
        verdict = "met" if megabytes <= design else "MISSED"
        print(
            f"  extra memory: {megabytes:.0f} MB  (target {design:.0f} MB, the design: {verdict})"
        )

    data = published("VerbAgg").assign(r2=lambda d: (d.r2 == "Y").astype(int))
    peers = [
        Peer("lme4", partial(in_r, "glmer", VERBAGG), "R", 20, repeats=1),
        Peer("glmmTMB", partial(in_r, "glmmTMB", VERBAGG), "R", 5, repeats=1),
        Peer("glmm", with_glmm, "glmm"),
    ]
    contest(board, "glmer, VerbAgg", data, mixed, peers, partial(np.isclose, rtol=0, atol=0.05))
