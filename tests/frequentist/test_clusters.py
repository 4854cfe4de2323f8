"""Clustered errors: against clubSandwich, and where the clusters cannot show an error."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from benchmarks.levels_clusters import rejections
from regressax.engines.leastsq import clusters
from regressax.frequentist import robust
from tests.support import assert_close, assert_printed, fixture, grouped, said

R = fixture("clusters")
DATA = pd.DataFrame(R["data"])
CASES = pytest.mark.parametrize("case", R["cases"], ids=lambda c: " ".join(c["call"].values()))
UNCERTAINTY = ["std_error", "lower", "upper"]


def check(fit, case):
    columns = ["std_error", "df", "p_value"]
    assert_close(fit.tidy().loc[case["term"], columns].T, [case[name] for name in columns], 1e-7)
    assert_close(fit.hypothesis(case["tested"]).joint_test(), case["joint"], 1e-7)
    total = fit.hypothesis(" + ".join(case["tested"])).table
    assert_close(total[["estimate", *UNCERTAINTY, "df"]].iloc[0], case["sum"], 1e-7)


@CASES
def test_errors_and_tests_are_clubsandwichs(case):
    check(rx.lm(data=DATA, **case["call"]), case)


@CASES
def test_they_survive_partitions_and_saving(case, tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "_SMALL_CELLS", 50)  # so that pieces are made fewer on the way
    rx.lm(data=dd.from_pandas(DATA, npartitions=5), **case["call"]).save(tmp_path / "fit.nc")
    check(rx.load(tmp_path / "fit.nc"), case)


def test_the_default_on_twelve_subjects():
    fit = rx.lm("y ~ x + arm", grouped(), cluster="s")
    assert_printed(fit.tidy().std_error, [0.463228, 0.135952, 0.936558])
    assert_printed(fit.tidy().df, [8.59599, 11, 10])
    assert_printed(
        fit.marginal_means("arm").pairwise().table[["std_error", "df"]], [[0.936558, 10]]
    )
    row = fit.update("y ~ f + arm").anova(2).loc["f"]
    assert_printed(row[["df", "df_denominator", "statistic"]], [2, 10, 1.84853])
    assert "CR2" in said(fit)


def test_hc1_has_one_degree_of_freedom_fewer_than_clusters():
    row = rx.lm("y ~ x + arm", grouped(), cluster="s", vcov="HC1").tidy().loc["armt"]
    assert row.std_error == pytest.approx(0.9058, abs=5e-5)
    assert_close([row.df, row.p_value], [11, 2 * stats.t.sf(row.statistic, 11)])


def test_too_many_clusters_get_hc1_and_say_so(monkeypatch):
    monkeypatch.setattr(robust, "_ALWAYS_KEPT", 10)
    fit = rx.lm("y ~ x + g", DATA, cluster="many")
    assert_close(fit.tidy(), fit.update(vcov="HC1").tidy())
    assert "HC1, as they are too many for CR2" in said(fit)
    assert "CR2" in str(fit.update(cluster="id"))


@pytest.mark.parametrize("vcov", [None, "HC0", "HC1"])
def test_a_cluster_with_a_coefficient_to_itself_shows_no_error(vcov):
    fit = rx.lm("y ~ arm + x + factor(s)", grouped(), cluster="s", vcov=vcov)
    table = fit.tidy().dropna(subset="estimate")
    assert table.drop("x")[[*UNCERTAINTY, "p_value"]].isna().all(axis=None)
    assert table.loc["x"].notna().all()
    means = fit.marginal_means("arm")
    assert_printed(means.table.estimate, grouped().groupby("arm").y.mean())
    assert means.table[UNCERTAINTY].isna().all(axis=None)
    assert means.pairwise().table.p_value.isna().all()
    for result in (fit, means, fit.bootstrap(50, "wild", seed=1)):
        assert "a cluster that has a coefficient to itself" in said(result)
    assert "cannot show its error" in fit.update("~ x + factor(s)").report()


def test_one_treated_cluster_gives_no_test():
    fit = rx.lm("y ~ x + I(s == 3)", grouped(), cluster="s")
    assert list(fit.tidy().p_value.isna()) == [False, False, True]


@pytest.mark.filterwarnings("ignore:.*resamples were singular")
def test_a_level_with_one_row_shows_no_error():
    fit = rx.lm("y ~ x + f", grouped(f=lambda d: d.f.mask(d.index == 5, "d")))
    tables = [fit.bootstrap(200, kind, seed=1).tidy() for kind in ("wild", "cases")]
    for table in (fit.update(vcov="HC1").tidy(), *tables):
        assert list(table.index[table.lower.isna()]) == ["fd"]
        assert table.estimate.notna().all()
    assert fit.bootstrap(200, "residuals", seed=1).tidy().notna().all(axis=None)
    with pytest.warns(rx.RegressaxWarning, match="a row that has a coefficient to itself"):
        assert np.isnan(fit.update(vcov="HC0").predict({"x": 1, "f": "d"}).std_error[0])


@pytest.mark.filterwarnings("ignore:.*resamples were singular")
def test_six_clusters_keep_the_level():
    """With 150 data sets, a true level of 8% gives over 14% once in a hundred runs."""
    assert rejections(6, data_sets=150, resamples=200).max(axis=None) < 0.14
