import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from tests.support import assert_close, unbalanced

DATA = unbalanced()
TIDY = ["estimate", "std_error", "lower", "upper", "statistic", "p_value"]
GLANCE = ["nobs", "df_residual", "sigma", "r_squared"]


def responses():
    values = np.exp(np.random.default_rng(0).normal(size=(len(DATA), 7)))
    table = pd.DataFrame(values).add_prefix("r")
    table["r1"] += 1e6
    table["r2"] = 20 + 2 * DATA.x + 1e-3 * table.r2
    table.loc[[0, 5], "r3"] = np.nan
    table.loc[DATA.g == "mid", "r4"] = np.nan
    table.loc[DATA.g == "hi", "r5"] = np.nan  # the baseline
    return table


@pytest.mark.parametrize(
    ("left", "right", "options"),
    [
        ("{}", "x * g + m", {}),
        ("{}", "0 + x + x2 + offset(z)", {"weights": "w0"}),
        ("scale(log({}))", "I(x + 1.7e9) + g", {"contrasts": "sum"}),
    ],
)
def test_each_response_gets_its_own_lm(left, right, options):
    table = responses()
    many = rx.lm_many(f"{left.format('y')} ~ {right}", DATA, table, block_size=4, **options)
    for i, (name, rows) in enumerate(many.tidy().groupby("response")):
        own = rx.lm(f"{left.format(name)} ~ {right}", DATA.join(table), **options)
        assert_close(
            rows.set_index("term")[TIDY], own.tidy().reindex(rows.term), rtol=1e-6, atol=1e-9
        )
        assert_close(many.glance().loc[i, GLANCE], own.glance()[GLANCE], rtol=1e-7)


def test_responses_come_as_names_frames_or_arrays():
    table = responses()[["r0", "r3"]]
    by_name = rx.lm_many("~ .", DATA[["x", "a"]].join(table), ["r0", "r3"]).tidy()
    for given in (
        table[::-1],
        table.to_numpy(),
        table.astype("Float64"),
        np.ma.masked_invalid(table),
    ):
        assert_close(rx.lm_many("x + a", DATA, given).tidy()[TIDY], by_name[TIDY])
    assert_close(
        rx.lm_many("x + a", DATA, table, precision="float32").tidy().estimate,
        by_name.estimate,
        rtol=1e-5,
    )
    for _, rows in rx.lm_many("~ x", DATA, responses()).tidy().groupby("term"):
        assert_close(rows.q_value, stats.false_discovery_control(rows.p_value))


def test_bad_responses():
    for given, message in (
        (np.ones((5, 2)), "72 rows"),
        (DATA[["a"]], "holds text"),
        (np.full(72, np.inf), "infinite"),
    ):
        with pytest.raises(rx.RegressaxError, match=message):
            rx.lm_many("~ x", DATA, given)
    with pytest.warns(rx.RegressaxWarning, match="1 of 2 responses"):
        assert list(rx.lm_many("~ x", DATA, DATA[["y"]].assign(empty=np.nan)).failed.response) == [
            "empty"
        ]


@pytest.mark.parametrize(
    ("formula", "options", "rtol"),
    [
        ("y ~ m + a", {"weights": "w0"}, 1e-9),
        ("scale(y) ~ poly(x, 2) + center(m) + offset(z)", {}, 1e-9),
        ("y ~ I(x + 1.7e9) + I(z * 1e-9)", {}, 1e-9),
        ("y ~ I(x + 1.7e9) + I(z * 1e-9)", {"precision": "float32"}, 1e-4),
    ],
)
def test_each_group_gets_its_own_lm(formula, options, rtol):
    fits = rx.lm_by(formula, DATA, "g", **options)
    for i, ((_, rows), (_, data)) in enumerate(
        zip(fits.tidy().groupby("g"), DATA.groupby("g"), strict=True)
    ):
        own = rx.lm(formula, data, weights=options.get("weights"))
        assert_close(rows[TIDY], own.tidy(), rtol=rtol, atol=0)
        assert_close(fits.glance().loc[i, GLANCE], own.glance()[GLANCE], rtol=rtol)


def test_groups_that_cannot_be_fitted_are_reported():
    data = DATA.assign(x=DATA.x.mask(DATA.g == "mid", 1), a=DATA.a.mask(DATA.g == "lo", "q"))
    with pytest.warns(rx.RegressaxWarning, match="2 of 3 groups"):
        fits = rx.lm_by("y ~ scale(x) + a", data, "g")
    assert dict(zip(fits.failed.g, fits.failed.reason.str[:11], strict=True)) == {
        "lo": "singular: t",
        "mid": "In scale(x)",
    }
    assert list(fits.tidy().dropna().g.unique()) == ["hi"]


def test_power_is_that_of_the_noncentral_t():
    def simulate(rng, size):
        g = np.repeat(["a", "b"], size // 2)
        return {"g": g, "y": rng.normal(0.8 * (g == "b"))}

    result = rx.power("y ~ g", simulate, 4000, seed=1, sizes=[20, 60])
    for row in result.tidy(0.999).query("term == 'gb'").itertuples():
        law, critical = (
            stats.nct(row.size - 2, 0.8 * (row.size / 4) ** 0.5),
            stats.t.ppf(0.975, row.size - 2),
        )
        assert row.lower < law.sf(critical) + law.cdf(-critical) < row.upper
    assert_close(result.plot().lines[0].get_xdata(), [20, 60])


def test_power_fits_each_data_set_as_lm_would():
    reused = pd.DataFrame(0.0, range(40), ["x", "y"])

    def simulate(rng):
        reused["x"] = rng.uniform(0, 3, 40)
        reused.loc[:, "y"] = np.log(reused.x) + rng.normal(0, 3, 40)
        return reused if rng.random() < 0.5 else reused[:25]

    formulas, rng = ["y ~ scale(x)", "y ~ log(x)"], np.random.default_rng(7)
    table = rx.power(formulas, simulate, 40, seed=7).tidy()
    own = [
        pd.concat(rx.lm(f, data).tidy() for f in formulas)
        for data in (simulate(rng) for _ in range(40))
    ]
    assert_close(table.power, np.mean([fit.p_value < 0.05 for fit in own], axis=0))
    assert_close(table.mean_estimate, np.mean([fit.estimate for fit in own], axis=0))


def test_the_array_fit_composes_with_jit_vmap_and_grad():
    fit, weights = rx.lm("y ~ x + g", DATA, weights="w0"), DATA.w0.to_numpy()
    x, y = fit.design.X, fit.design.y
    with jax.enable_x64(True):
        both = jax.jit(jax.vmap(rx.lstsq, (None, None, 0)))(
            x, y, np.array([weights, weights * (DATA.g != "lo")])
        )
        gradient = jax.grad(lambda y: rx.lstsq(x, y).coefficients[1])(y)
    assert both.ok.tolist() == [True, False]
    assert_close(
        np.transpose([both.coefficients[0], both.std_errors[0]]),
        fit.tidy()[["estimate", "std_error"]],
    )
    assert np.isnan(both.coefficients[1]).all()
    assert_close(gradient, np.linalg.pinv(x)[1])
    single = rx.lstsq(jnp.asarray(x), jnp.asarray(y), weights)
    assert single.coefficients.dtype == jnp.float32
    assert_close(single.coefficients, fit.tidy().estimate, rtol=1e-4)


def test_a_column_that_is_aliased_everywhere_fails_no_fit():
    table = rx.lm_by("y ~ x + x2 + z", DATA, "a").tidy()
    own = pd.concat(rx.lm("y ~ x + x2 + z", rows).tidy() for _, rows in DATA.groupby("a"))
    assert_close(table[TIDY], own)


def test_a_constant_response_gets_no_test():
    constant = DATA.assign(y=DATA.g.map({"hi": 0.1, "lo": 0.7, "mid": 1 / 3}))
    gappy = pd.DataFrame({"a": 0.1, "b": np.where(DATA.m.isna(), np.nan, 0.7)})
    for call in (lambda: rx.lm_by("y ~ x", constant, "g"), lambda: rx.lm_many("~ x", DATA, gappy)):
        with pytest.warns(rx.RegressaxWarning, match="exact"):
            assert call().tidy().p_value.isna().all()


def test_float32_gives_its_digits_or_no_number():
    close = DATA.assign(y=1e6 * DATA.x + DATA.z)
    with pytest.warns(rx.RegressaxWarning, match="float32"):
        assert rx.lm_by("y ~ x + w", close, "a", precision="float32").singular == 2
    many = rx.lm_many("~ x + w", close, ["y"], precision="float32").tidy()
    assert_close(many.estimate, rx.lm("y ~ x + w", close).tidy().estimate, rtol=1e-5)
    years, y = np.column_stack([np.ones(72), np.arange(1950, 2022)]), DATA.y.to_numpy()
    assert_close(rx.lstsq(years, y).coefficients, np.linalg.lstsq(years, y)[0], rtol=1e-4)
    assert not rx.lstsq(years, y + 1e8).ok


def test_the_array_fit_has_the_gradients_of_the_normal_equations():
    def textbook(x, w):
        return jnp.linalg.solve(x.T * w @ x, x.T * w @ y)[1]

    x, y, w = np.column_stack([np.ones(72), DATA.x]), DATA.y.to_numpy(), DATA.w.to_numpy()
    with jax.enable_x64(True):
        ours = jax.jit(jax.grad(lambda x, w: rx.lstsq(x, y, w).coefficients[1], (0, 1)))(x, w)
        for mine, theirs in zip(ours, jax.jit(jax.grad(textbook, (0, 1)))(x, w), strict=True):
            assert_close(mine, theirs)
