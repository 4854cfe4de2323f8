"""Against long runs of brms, on data so few that the priors matter."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import assert_close, fixture

R = fixture("brms")
DATA, DERIVED = pd.DataFrame(R["data"]), R["derived"]


@cache
def posterior(name):
    case = R["cases"][name]
    return rx.brm(
        case["formula"],
        DATA.head(case.get("rows", len(DATA))),
        prior=case.get("prior"),
        draws=5000,
        seed=1,
    )


@pytest.mark.parametrize("name", R["cases"])
def test_means_and_intervals_agree_within_monte_carlo_error(name):
    from arviz_stats.base import array_stats

    post, theirs = posterior(name), pd.DataFrame(R["cases"][name]["summary"])
    table, draws = post.tidy(), post.draws.to_numpy().T.reshape(len(theirs), 4, -1)
    assert list(table.index) == list(theirs.variable.str.removeprefix("b_"))
    assert table.ess_bulk.min() > 4000
    checks = [("estimate", "mean", {"method": "mean"})]
    checks += [
        (end, f"q{100 * p:g}", {"method": "quantile", "prob": p})
        for end, p in (("lower", 0.025), ("upper", 0.975))
    ]
    for ours, column, how in checks:
        error = np.hypot(array_stats.mcse(draws, **how), theirs[f"mcse_{column}"])
        assert (np.abs(table[ours].to_numpy() - theirs[column]) < 4 * error).all(), ours


@pytest.fixture(scope="module")
def same_draws():
    """Our posterior object, holding brms's draws."""
    post = posterior("shrunk")
    values = pd.DataFrame(DERIVED["draws"]).to_numpy().reshape(4, 50, -1)
    return replace(post, _model=replace(post._model, values=values))


def test_conditional_effects(same_draws):
    effects = same_draws.conditional_effects()
    assert list(effects) == list(DERIVED["conditional_effects"])
    for name, theirs in DERIVED["conditional_effects"].items():
        grid = name.split(":")
        ours, theirs = effects[name].table.sort_values(grid), pd.DataFrame(theirs).sort_values(grid)
        assert_close(ours.iloc[:, -4:], theirs.iloc[:, -4:])


def test_hypotheses_predictions_and_r_squared(same_draws):
    ours, theirs = (
        same_draws.hypothesis(DERIVED["claims"]).table,
        pd.DataFrame(DERIVED["hypothesis"]),
    )
    assert_close(ours.iloc[:, 1:5], theirs.iloc[:, 1:5])
    assert_close(ours[["evid_ratio", "post_prob"]][:2], theirs[["Evid.Ratio", "Post.Prob"]][:2])
    assert_close(same_draws.predict(), DERIVED["fitted"])
    assert_close(same_draws.r_squared(), DERIVED["r_squared"])


@pytest.mark.filterwarnings("ignore:Pareto k")  # one of the 24 rows is near the threshold
def test_loo_and_the_savage_dickey_ratio():
    post = posterior("shrunk")
    assert post.loo().elpd == pytest.approx(DERIVED["elpd_loo"], abs=0.15)
    assert post.hypothesis("gb = 0").table.evid_ratio[0] == pytest.approx(
        DERIVED["savage_dickey"], rel=0.08
    )
