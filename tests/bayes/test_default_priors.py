import pytest

import regressax as rx
from regressax.bayes.priors.prior import read_prior
from tests.support import fixture, grouped

CASES = fixture("brms_defaults")["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda c: " ".join([c["family"], *c["parameters"]]))
def test_the_further_families_have_brms_defaults(case):
    data, formulas = grouped(), dict.fromkeys(case["parameters"], "~ arm")
    link = "log" if case["family"] == "inverse.gaussian" else None
    table = rx.default_priors(case["formula"], data, family=case["family"], link=link, **formulas)
    ours = {key: read_prior(text).text for key, text in zip(table.key, table.prior, strict=True)}
    theirs = {key: text.replace("min_Y", str(data.y.min())) for key, text in case["priors"].items()}
    assert {key: text for key, text in ours.items() if text != "flat"} == {
        key: read_prior(text).text for key, text in theirs.items()
    }
