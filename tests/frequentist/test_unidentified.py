"""Group terms that the data identify only in part give the fit of that part."""

from functools import partial

import numpy as np
import pytest

import regressax as rx
from tests.support import assert_close, grouped, said, thinned


def data():
    return thinned().assign(twice=lambda d: 2 * d.x, twin=lambda d: 100 - d.s)


@pytest.mark.parametrize(
    ("left", "fit"), [("y", rx.lmer), ("k", partial(rx.glmer, family="poisson"))]
)
@pytest.mark.parametrize(
    ("written", "identified", "blank"),
    [
        ("(1 | s) + (0 + f | s)", "(0 + f | s)", ["sd_s__Intercept"]),
        ("(1 | s) + (1 + x | s)", "(1 + x | s)", []),
        ("(1 + arm | s)", "(0 + arm || s)", ["sd_s__armt", "cor_s__Intercept__armt"]),
        ("(1 | s) + (1 | twin)", "(1 | s)", ["sd_s__Intercept", "sd_twin__Intercept"]),
        ("(0 + x + twice | s)", "(0 + x | s)", ["sd_s__twice", "cor_s__x__twice"]),
    ],
)
def test_the_fit_is_that_of_the_identified_part(left, fit, written, identified, blank):
    whole, part = (fit(f"{left} ~ x + arm + {terms}", data()) for terms in (written, identified))
    assert_close(whole.tidy(), part.tidy(), 1e-3, 1e-5)
    assert_close(
        whole.glance()[["log_lik", "aic", "icc"]], part.glance()[["log_lik", "aic", "icc"]], 1e-4
    )
    assert_close(whole.fitted, part.fitted, 1e-4)
    table = whole.varcorr().estimate
    assert list(table.index[table.isna()]) == blank
    assert all(name in said(whole.varcorr()) for name in blank or ["sd_s__Intercept"])


def test_a_summary_and_a_report_say_which():
    fit = rx.lmer("y ~ arm + (arm | s)", grouped())
    for text in (said(fit), said(fit.report())):
        assert "cannot identify sd_s__armt and cor_s__Intercept__armt" in text
    assert np.isfinite(fit.predict({"arm": "t"}, groups="new").std_error).all()
