import inspect
import pickle

import pytest

import regressax as rx
from regressax.fits.migration_hints import MigrationHints, with_migration_hints
from tests.support import toy


class Plain(MigrationHints):
    aic = 3


def test_another_librarys_attribute_names_ours():
    with pytest.raises(rx.RegressaxError, match=r"no \.pvalues\. Use \.tidy\(\)\.p_value"):
        _ = Plain().pvalues
    with pytest.raises(AttributeError, match="has no attribute 'other'"):
        _ = Plain().other
    assert not hasattr(Plain(), "params")
    assert Plain().aic == 3


def test_what_only_another_kind_of_fit_has_is_pointed_to():
    post = rx.brm("y ~ x", toy(), seed=1)
    with pytest.raises(rx.RegressaxError, match=r"rx\.compare"):
        post.anova()
    with pytest.raises(rx.RegressaxError, match=r"y \| weights\(w\)"):
        post.update(weights="x")


def test_another_librarys_argument_names_ours():
    lm = with_migration_hints(rx.lm)
    assert inspect.signature(lm) == inspect.signature(rx.lm)
    assert pickle.loads(pickle.dumps(lm("y ~ x", toy()))).nobs == 8
    with pytest.raises(rx.RegressaxError, match=r"lm has no `subset`.*data\.query"):
        lm("y ~ x", toy(), subset="x > 2")
    with pytest.raises(TypeError, match="unexpected keyword"):
        lm("y ~ x", toy(), other=1)
    assert with_migration_hints(lambda family: family)(family="poisson") == "poisson"
