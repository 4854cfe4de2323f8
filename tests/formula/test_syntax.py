import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regressax as rx
from regressax.formula.parser import MAX_DEPTH, MAX_LENGTH, parse
from regressax.formula.read import read_formula, revise
from tests.support import toy


def terms(text, columns=()):
    return [":".join(v.text for v in term) for term in read_formula(text, columns).terms]


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("I(x**2+1e5+1e-4+123456.70)", "I(x^2 + 1e+05 + 1e-04 + 123456.7)"),
        ("I(!f&x>2)", "I(!f & x > 2)"),
        ("I(- x ^ - 2)", "I(-x^-2)"),
        ("I(x %/% 2 %% 3)", "I(x%/%2%%3)"),
        ("f(`x`,k='a')", 'f(x, k = "a")'),
        ("`RT (ms)` # a comment", "`RT (ms)`"),
        ("आयु+年齢", "आयु + 年齢"),
    ],
)
def test_prints_as_r_does(written, printed):
    assert parse(written).text == printed


def test_term_algebra():
    assert terms("y ~ (a + b)/c") == ["a", "b", "a:b:c"]
    assert terms("y ~ b:a + a") == ["a", "b:a"]
    assert terms("y ~ (a + b + c)^2 - a:b") == ["a", "b", "c", "a:c", "b:c"]
    assert terms("log(y) ~ . - b", ["a", "y", "b", "c"]) == ["a", "c"]


def test_revising_keeps_offsets_and_the_intercept():
    old = read_formula("y ~ 0 + . + offset(t)", ["y", "a", "b"])
    assert revise(old, "~ . - a") == "y ~ 0 + b + offset(t)"


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("y ~ x + * z", "*"),
        ("y ~ log(x", "("),
        ("y ~ my var", "var"),
        ("y ~ d$x", "$"),
        ("y ~ x)", ")"),
    ],
)
def test_a_syntax_error_marks_its_place(text, marked):
    with pytest.raises(rx.RegressaxError) as caught:
        parse(text)
    *_, line, marks = str(caught.value).splitlines()
    assert "".join(c for c, mark in zip(line, marks, strict=False) if mark == "^") == marked


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x + 1 | g | h", "brackets of its own"),
        ("y ~ x * (1 | g)", "cannot be part of an interaction"),
        ("y ~ (0 | g)", "what varies on the left"),
        ("y ~ (x | 1)", "what varies on the left"),
        ("y | cens(s) ~ x", "takes trials"),
        ("y | se(s, sigma = TRUE) ~ x", "a level for each"),
        ("y ~ 1/t", r"write I\(1/t\)"),
        ("y ~ x + 1/t", r"write I\(1/t\)"),
        ("y ~ 1*t", r"write I\(1 \* t\)"),
        ("y ~ t/(1)", r"write I\("),
        ("y ~ x + 2", "wrap the whole expression in I"),
        ("y ~ x^0.5", r"I\(x\^0.5\)"),
        ("y ~ 'x'", "back-quotes"),
        ("y", "response ~ predictors"),
        ("y ~ x + Intercept", r"0 \+ Intercept"),
        (f"y ~ ({'+'.join('abcdefghijklmnopqrstuvwxz') + '+aa'})^26", "limit of 5,000"),
        ("y ~ " + "*".join(f"x{i}" for i in range(500)), "limit of 5,000"),
        ("y ~ " + "(" * MAX_DEPTH + "x" + ")" * MAX_DEPTH, "nested"),
        ("y ~ x" + "^2" * 5000, "nested"),
        ("y ~ " + "x+" * MAX_LENGTH, "limit is 100,000"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, message):
    with pytest.raises(rx.RegressaxError, match=message):
        read_formula(text, ())


def test_long_and_deep_formulas_within_the_limits():
    assert len(terms("y ~ " + " + ".join(f"x{i}" for i in range(4000)))) == 4000
    depth = MAX_DEPTH - 2
    nested = rx.design("y ~ " + "center(" * depth + "x" + ")" * depth, toy())
    assert nested.X[:, 1] == pytest.approx(toy().x - toy().x.mean())


PIECES = [*"yxag()+-*/:^,.01~=<!&| ", "%in%", "'p'", "2.5", "TRUE", "NA", "df=", "levels=", "1e999"]
CALLS = [
    "I(",
    "log(",
    "poly(",
    "ns(",
    "bs(",
    "scale(",
    "factor(",
    "c(",
    "C(",
    "ifelse(",
    "relevel(",
]
EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "y", "a", "g", "0", "2", "-1", "'p'", "TRUE", "NA", "1e999", "1:3"]),
    lambda inner: st.one_of(
        st.builds("{}{}{}".format, inner, st.sampled_from([*"+-*/^:>&", "==", "%in%"]), inner),
        st.builds(
            lambda f, xs: f"{f}{','.join(xs)})", st.sampled_from(CALLS), st.lists(inner, max_size=3)
        ),
    ),
    max_leaves=6,
)


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(st.text() | st.lists(st.sampled_from(PIECES + CALLS)).map("".join) | EXPRESSIONS)
@pytest.mark.filterwarnings("ignore::regressax.RegressaxWarning")
def test_any_text_gives_a_result_or_our_error(text):
    with contextlib.suppress(rx.RegressaxError):
        printed = parse(text).text
        assert "Inf" in printed or parse(printed).text == printed
    with contextlib.suppress(rx.RegressaxError):
        built = rx.design(f"y ~ {text}", DATA)
        assert built.X.shape == (len(built.y), len(built.columns))


DATA = toy()
