"""Posteriors with many rows and groups, which take trajectories of a fixed length."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from benchmarks.experiments import experiment
from regressax.bayes import sampling
from regressax.bayes.sampler import transition
from tests.support import assert_close, compilations, said

FORMULA = "log(rt) ~ a * b + (a * b | subj) + (a | item)"
DATA = experiment(36, 16)


@cache
def posterior():
    return rx.brm(FORMULA, DATA, seed=1)


def test_hmc_gives_the_posterior_that_nuts_does(tmp_path):
    post = posterior()
    ours, theirs = post.tidy(), post.update(target_accept=0.9).tidy()
    assert "Sampled with HMC" in said(post)
    assert "warmup = 300" in said(post)
    assert ours.ess_bulk.min() > 2000
    assert ours.ess_tail.min() > 1500
    for column, errors in (("estimate", 0.1), ("lower", 0.3), ("upper", 0.3)):
        assert (abs(ours[column] - theirs[column]) < errors * theirs.std_error).all()
    post.save(tmp_path / "fit.nc")
    assert str(rx.load(tmp_path / "fit.nc")) == str(post)


def test_hmc_keeps_its_bulk_ess_when_it_goes_on_and_is_thinned(monkeypatch):
    table, shortfalls = posterior().tidy(), iter([1.1, 1.0])
    monkeypatch.setattr("regressax.bayes.sampling._shortfall", lambda *_: next(shortfalls))
    post = posterior().update(draws=999)
    assert "thin = 2" in said(post)
    assert post.tidy().ess_bulk.median() > 4 * 999  # more than independent draws would give
    assert (abs(post.tidy().estimate - table.estimate) < 0.1 * table.std_error).all()


def test_nuts_takes_over_after_a_divergence(monkeypatch):
    def with_wild_momenta(*arguments):  # so large that no trajectory keeps its energy
        numbers = transition.random_numbers(*arguments)
        numbers[:, 2:] *= 1e4 if len(runs) == 1 else 1
        return numbers

    usual, runs, run_chains = posterior(), [], sampling.run_chains
    monkeypatch.setattr(sampling, "run_chains", lambda *a: runs.append(a) or run_chains(*a))
    monkeypatch.setattr("regressax.bayes.sampler.chain.random_numbers", with_wild_momenta)
    post = usual.update(draws=250)
    assert "Sampled with NUTS" in said(post)
    assert_close(post.tidy().estimate[:4], usual.tidy().estimate[:4], atol=0.01)


@pytest.mark.filterwarnings("ignore:The effective sample size")  # as the run is short
def test_the_draws_do_not_depend_on_where_the_calls_end_and_warmup_is_honoured(monkeypatch):
    first = posterior().update(warmup=350, draws=240)
    monkeypatch.setattr("regressax.bayes.sampler.chain._CALL_SECONDS", 5e-3)
    pd.testing.assert_frame_equal(first.update().draws, first.draws)
    assert "warmup = 350" in said(first)


@pytest.mark.filterwarnings("ignore::regressax.RegressaxWarning")
@pytest.mark.parametrize(
    ("terms", "subjects"),
    [
        ("a * b + (a | item) + (a * b | subj)", 36),
        ("a * b + (a * b || subj) + (a || item)", 36),
        ("a * b + (a + b | subj) + (a | item)", 36),
        ("a * b + I(subj %% 2) + (a * b | subj) + (a | item)", 36),
        ("a * b + (a * b | subj) + (a | item)", 41),
    ],
)
def test_a_nearby_model_compiles_nothing(terms, subjects):
    posterior()
    with compilations() as compiled:
        rx.brm(f"log(rt) ~ {terms}", experiment(subjects, 16), draws=50, warmup=150, seed=1)
    assert [entry for entry in compiled if "factor_tiles" not in entry["fun_name"]] == []


def test_nested_effects_have_no_limit(monkeypatch):
    monkeypatch.setattr("regressax.engines.penalised.layout.MAX_DENSE_EFFECTS", 100)
    rng, row = np.random.default_rng(0), np.arange(300 * 4)
    y = (
        rng.normal(0, 2, 300)[row // 4]
        + rng.normal(0, 1, 600)[row // 2]
        + rng.normal(0, 0.5, len(row))
    )
    data = pd.DataFrame({"y": y, "school": row // 4, "pupil": row // 2})
    table = rx.brm("y ~ 1 + (1 | school/pupil)", data, seed=1).tidy()

    # The design is balanced, so the mean squares give the variances.
    cells = y.reshape(300, 2, 2)
    within = cells.var(axis=2, ddof=1).mean()
    pupils, schools = (
        cells.mean(axis=2).var(axis=1, ddof=1).mean(),
        cells.mean(axis=(1, 2)).var(ddof=1),
    )
    expected = [y.mean(), *np.sqrt([schools - pupils / 2, pupils - within / 2, within])]
    assert (abs(table.estimate - expected) < 0.3 * table.std_error).all()
    assert table.std_error["Intercept"] == pytest.approx(np.sqrt(schools / 300), rel=0.15)
