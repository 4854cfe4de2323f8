"""Power for mixed and generalised models, against single fits and against exact distributions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from regressax import RegressaxError, RegressaxWarning
from regressax.refits.batches import Batches
from regressax.refits.likelihood import batched_fits, refitter
from regressax.refits.likelihood.analysis import Analysis
from regressax.refits.simulation.simulator import Simulator
from tests.support import assert_close, grouped


def crossed(rng):
    """No effect of x or g. Subjects have their own slopes, new labels and some missing rows."""
    subject, item = np.divmod(np.arange(16 * 12), 12)
    x, effects = (subject + item) % 2 - 0.5, rng.normal(size=(3, 16))
    y = effects[0, subject] + effects[1, subject] * x + effects[2, item] + rng.normal(size=len(x))
    y[rng.integers(len(y), size=3)] = np.nan
    labels = rng.choice(10**6, 16, replace=False)
    return {"y": y, "x": x, "g": np.array(list("abc"))[item % 3], "s": labels[subject], "i": item}


FORMULA = "y ~ x + g + (x || s) + (1 | i)"


def test_the_null_is_rejected_at_its_level():
    table = rx.power(FORMULA, crossed, 2000, 1, term=["x", "g"]).tidy(0.999)
    assert ((table.lower < 0.05) & (table.upper > 0.05)).all()
    assert list(table.fits) == [2000, 2000]


def replayed(simulate, n):
    rng = np.random.default_rng(1)
    return [pd.DataFrame(simulate(rng)) for _ in range(n)]


def assert_has_these_p_values(p_values, **arguments):
    """Power counts the p-values below alpha, so one just each side of theirs finds them."""
    for rank in (3, len(p_values) - 3):
        for margin, hits in ((0.9999, rank), (1.0001, rank + 1)):
            alpha = np.sort(p_values)[rank] * margin
            found = rx.power(n=len(p_values), seed=1, alpha=alpha, **arguments).tidy()
            assert round(found.power.iloc[-1] * len(p_values)) == hits


def test_each_test_is_the_single_fits(monkeypatch):
    monkeypatch.setattr(batched_fits, "break_even", lambda *_: 0)
    fits, study = (
        [rx.lmer(FORMULA, d) for d in replayed(crossed, 12)],
        {"formulas": FORMULA, "simulate": crossed},
    )
    assert_has_these_p_values([fit.tidy().p_value.iloc[-1] for fit in fits], **study)
    assert_has_these_p_values([fit.anova().p_value["g"] for fit in fits], term="g", **study)
    claim = "exp(gb) > gc + 1"
    p_values = [fit.hypothesis(claim).table.p_value.item() for fit in fits]
    assert_has_these_p_values(p_values, hypothesis=claim, **study)
    monkeypatch.undo()
    ratios = [rx.anova(fit.update(". ~ . - g"), fit).statistic.iloc[1] for fit in fits]
    p_values = stats.chi2.sf(ratios, 2)
    assert_has_these_p_values(p_values, term="g", test="lrt", **study)


def test_a_batch_of_glmer_fits_has_their_default_tests(monkeypatch):
    fit = rx.glmer("k ~ arm + x + (1 | s)", grouped(), "poisson", tests="asymptotic")
    analysis = replace(Analysis.like(fit._model, None), tests="small-sample")
    (data,) = Simulator.of(fit._model).data_sets((1,), 24, 24)
    found = []
    for enough in (100, 0):
        monkeypatch.setattr(batched_fits, "break_even", lambda *_, enough=enough: enough)
        fits = refitter.Refitter(analysis, Batches.choose(), 24 + enough // 100).fit(data)
        found.append(fits.errors(analysis.loadings[None]))
    assert_close(*found, 0.01)
    assert np.mean(np.not_equal(*found)) > 0.5


def ratings(rng):
    n = rng.integers(50, 70)
    x, g = rng.normal(size=n), rng.choice(list("abc"), n)
    return {"x": x, "g": g, "y": np.digitize(x / 3 + rng.logistic(size=n), [-1, 0, 1])}


@pytest.mark.parametrize("family", ["cumulative", "poisson", "gaussian"])
def test_other_families_without_groups(family):
    formula = "y ~ scale(x) * g"
    fits = [rx.glm(formula, d, family) for d in replayed(ratings, 10)]
    study = {"formulas": formula, "simulate": ratings, "family": family, "term": "scale(x)"}
    p_values = [fit.anova(3).p_value["scale(x)"] for fit in fits]
    assert_has_these_p_values(p_values, **study)


def test_data_sets_that_fail_are_counted():
    def rare(rng):
        return {"g": np.repeat(["a", "b"], 10), "y": rng.random(20) < 0.85}

    with pytest.warns(RegressaxWarning, match="could not be fitted"):
        table = rx.power("y ~ g", rare, 30, 1, family="binomial").tidy()
    separated = sum(d.groupby("g").y.all().any() for d in replayed(rare, 30))
    assert list(table.failed) == [separated] * 2
    fitted = (d for d in replayed(rare, 30) if not d.groupby("g").y.all().any())
    hits = sum(rx.glm("y ~ g", d, "binomial").tidy().p_value < 0.05 for d in fitted)
    assert_close(table.power, hits / 30)
    assert f"{separated} of 30 data sets" in str(table)
    with pytest.raises(RegressaxError, match=r"cannot identify \(1 \| g\)"):
        rx.power("y ~ g + (1 | g)", rare, 5, 1)


def test_planning_from_a_pilot_matches_the_noncentral_t():
    """A balanced comparison between subjects is a t test of their means."""
    pilot = rx.lmer("y ~ arm + (1 | s)", grouped())
    plan = pilot.power({"armt": 1.5}, 1500, 1, along="s", sizes=[8, 30, 46])
    variance = pilot.varcorr().estimate.item() ** 2 + pilot.glance().sigma ** 2 / 6

    def exact(size):
        t, critical = (
            stats.nct(size - 2, 1.5 / np.sqrt(4 * variance / size)),
            stats.t.isf(0.025, size - 2),
        )
        return t.sf(critical) + t.cdf(-critical)

    table = plan.tidy(0.999)
    assert ((table.lower < exact(table["size"])) & (exact(table["size"]) < table.upper)).all()
    assert_close(table.mean_estimate, 1.5, 0.05)
    sizes = np.arange(8, 47)
    needed, found = sizes[exact(sizes) >= 0.8][0], plan.smallest_size(level=0.999).iloc[0]
    assert found.lower <= needed <= found.upper < found["size"] == 46
    assert np.isinf(plan.smallest_size(0.99).estimate).all()
    assert plan.plot().get_xlabel() == "Levels of s"


def test_a_size_that_cannot_be_fitted_is_named():
    with pytest.raises(RegressaxError, match="a size of 2, from `sizes`"):
        rx.lmer("y ~ arm + (1 | s)", grouped()).power({"armt": 1}, 5, 1, sizes=[20, 2])


def test_a_larger_study_copies_what_is_nested_and_shares_what_is_crossed():
    data = grouped(visit=lambda d: 2 * d.s + d.x // 3)
    truth = Simulator.of(rx.lmer("y ~ arm + (1 | s) + (1 | visit) + (1 | item)", data)._model)
    for size in (4, 30):
        larger = truth.resized("s", size)
        assert [len(set(codes)) for codes in larger.rows.codes] == [size, 2 * size, 6]
        assert (data.arm[larger.origins] == "t").mean() == 0.5


def test_planning_needs_a_stated_effect():
    fit = rx.lm("y ~ x", grouped())
    with pytest.raises(RegressaxError, match="smallest effect that would matter"):
        fit.power()
    with pytest.raises(RegressaxError, match="Unknown coefficient"):
        fit.power({"z": 1})
    larger = fit.update(". ~ . + f")
    with pytest.raises(RegressaxError, match="state its effect: give values to fb and fc"):
        larger.power({"x": 0.2}, term="f")
    assert list(larger.power({"fb": 1, "fc": 0}, 5, 1, test="lrt").tidy().term) == ["f"]
    table = fit.power({"x": 0.2}, 100, 1, sizes=[288]).tidy(0.999)
    shift = 0.2 / (fit.tidy().std_error["x"] / 2)
    assert table.lower.item() < stats.norm.sf(1.97 - shift) < table.upper.item()
