"""`brm`. Everyone runs 4 chains of 1,000 draws after 1,000 of warm-up, and summarises them."""

import io
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr
from dataclasses import replace
from functools import cache, partial

import numpy as np

from .race import Board, Peer, formula_of, in_r, regression_data, timed


def ours(data):
    import regressax as rx

    table = rx.brm(formula_of(data), data).tidy()
    if table.ess_bulk.min() < 3000:
        raise SystemExit(f"The bulk ESS is under 3,000:\n{table}")
    return table[:-1]


@cache
def row_wise_sampler(chain_method):
    """Kept between fits, and with its progress bar on: only then does it not compile again."""
    import numpyro.distributions as dist
    from numpyro import infer, sample

    def model(x, y, median):
        b = sample("b", dist.ImproperUniform(dist.constraints.real, (), x.shape[1:]))
        intercept = sample("a", dist.StudentT(3, median, 2.5))
        sigma = sample("sigma", dist.FoldedDistribution(dist.StudentT(3, 0, 2.5)))
        sample("y", dist.Normal(intercept + x @ b, sigma), obs=y)

    runs = {"num_warmup": 1000, "num_samples": 1000, "num_chains": 4}
    return infer.MCMC(infer.NUTS(model), chain_method=chain_method, jit_model_args=True, **runs)


def row_wise(chain_method, data):
    from jax import enable_x64, random
    from numpyro.diagnostics import summary

    sampler = row_wise_sampler(chain_method)
    x = data[sorted(data.columns[1:])].to_numpy()
    with enable_x64(True), redirect_stderr(io.StringIO()):
        sampler.run(random.key(0), x - x.mean(axis=0), data.y.to_numpy(), data.y.median())
        table = summary(sampler.get_samples(group_by_chain=True))
    return [table["a"]["mean"] - x.mean(axis=0) @ table["b"]["mean"], *table["b"]["mean"]]


def bambi(data):
    import arviz_stats
    import bambi

    draws = bambi.Model(formula_of(data), data).fit(
        chains=4, inference_method="nutpie", progressbar=False
    )
    arviz_stats.summary(draws)
    return [
        float(draws.posterior[name].mean()) for name in ["Intercept", *sorted(data.columns[1:])]
    ]


def agree(table, means):
    """Within a fifth of a posterior sd, which is about eight Monte Carlo errors."""
    return bool((np.abs(table.estimate - means) < 0.2 * table.std_error).all())


def fresh_process(name, **environment):
    code = f"from benchmarks import posterior as p; p.{name}(p.regression_data(600, 3))"
    command = partial(subprocess.run, env=os.environ | environment, check=True, capture_output=True)
    return timed(command, [sys.executable, "-c", code]).seconds


def run(board: Board) -> None:
    rstanarm, brms = (
        Peer(f"R {t}", lambda d, t=t: in_r(t, d, formula_of(d)), "R", repeats=1)
        for t in ("rstanarm", "brms")
    )
    nutpie = Peer("bambi with nutpie", bambi, "bambi", 20, repeats=5)
    numpyro = [
        Peer(f"row-wise NumPyro, {chains}", partial(row_wise, chains), target=40, repeats=5)
        for chains in ("sequential", "vectorized")
    ]
    peers = [*numpyro, nutpie, replace(rstanarm, target=8, repeats=5), brms]
    board.race("brm, 600 x 4", partial(regression_data, 600, 3), ours, peers, agree)
    peers = [Peer(nutpie.name, bambi, "bambi", 100), rstanarm]
    board.race("brm, 100,000 x 4", partial(regression_data, 100_000, 3), ours, peers, agree)
    for width in (20, 100):
        peers = [Peer(nutpie.name, bambi, "bambi", repeats=1)]
        board.race(
            f"brm, 600 x {width}", partial(regression_data, 600, width - 1), ours, peers, agree
        )

    work = "brm, 600 x 4, from a fresh process"
    with tempfile.TemporaryDirectory() as folder:
        fresh = partial(fresh_process, REGRESSAX_CACHE=folder)
        print(f"\n{work}")
        board.record(work, "regressax, very first run", fresh("ours"))
        names = ["ours", "bambi"] if nutpie.available else ["ours"]
        rounds = [[fresh(name) for name in names] for _ in range(5)]
    own, *theirs = map(statistics.median, zip(*rounds, strict=True))
    board.record(work, "regressax", own)
    for seconds in theirs:
        board.record(work, nutpie.name, seconds, ratio=seconds / own, target=2)
