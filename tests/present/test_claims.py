"""Read each sentence as a person would, and work out its number afresh from predictions."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special

import regressax as rx
from tests.support import assert_close, grouped, said

DATA = grouped(year=grouped().x + 2000)
LEVELS = {"f": ["a", "b", "c"], "arm": ["c", "t"]}
CODINGS = ["treatment", "sum", "deviation", "helmert", "successive", "polynomial"]
MODELS = [
    ("y", "gaussian", None),
    ("log(y)", "gaussian", None),
    ("log2(k + 1)", "gaussian", None),
    ("b", "binomial", "logit"),
    ("b", "binomial", "probit"),
    ("b", "binomial", "cloglog"),
    ("k", "poisson", None),
    ("k", "negbinomial", None),
    ("r", "cumulative", "logit"),
    ("r", "cumulative", "probit"),
]
NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
SUBJECTS = {
    # Its words: from an expected response to the scale of its differences, and if that is a log.
    "expected y": (lambda y: y, False),
    "geometric mean of y": (np.log, True),
    "geometric mean of (k + 1)": (lambda k: np.log(k + 1), True),
    "odds of": (special.logit, True),
    "probit of the probability of": (special.ndtri, False),
    "hazard of": (lambda p: np.log(-np.log1p(-p)), True),
    "rate of": (np.log, True),
}


def agrees(text, value):
    """To the digits that are shown."""
    mantissa, _, exponent = text.partition("e")
    unit = 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
    return abs(float(text) - value) <= 0.51 * unit + 1e-9


def expected(fit, setting):
    """The shares of some cells, and their expected responses: for a rating, of more than low."""
    setting = {"f": {"a": 1}, "arm": {"c": 1}, "x": {1.0: 1}, "year": {2001.0: 1}} | setting
    cells = list(product(*(weights.items() for weights in setting.values())))
    rows = pd.DataFrame([[value for value, _ in cell] for cell in cells], columns=list(setting))
    found = fit.predict(rows, scale="original", groups="none")
    values = 1 - found[found.category == "low"].estimate if "category" in found else found.estimate
    return np.array([np.prod([share for _, share in cell]) for cell in cells]), values.to_numpy()


def read_levels(text):
    if found := re.match(r"the unweighted mean of all levels of (\w+)", text):
        return {found[1]: dict.fromkeys(LEVELS[found[1]], 1 / len(LEVELS[found[1]]))}
    name, listed = re.search(
        r"(\w+) = (\w(?: \(.*?\))?(?:(?:, | and )\w\b(?: \(.*?\))?)*)", text
    ).groups()
    listed = re.sub(r" \(the .*", "", listed)
    pairs = re.findall(rf"\b(\w)\b(?: \(({NUMBER})\))?", listed.replace(" and ", ", "))
    return {name: {level: float(share or 1 / len(pairs)) for level, share in pairs}}


def read_place(text):
    when = re.search(
        r" when (.*?)(?:, averaged|, a simple|, with| \(a simple| \(9|; |, in a|\.$)", text
    )
    place = {}
    for name, value in re.findall(r"(\w+) = ([\w.-]+)", when[1] if when else ""):
        place[name] = {value if name in LEVELS else float(value): 1}
    for name in re.findall(r"the levels of (\w+) \(equally\)", text):
        place |= read_levels(f"the unweighted mean of all levels of {name}")
    return place


def check_change(fit, sentence):
    """Whether it is a plain comparison. If so, its number must be that of the predictions."""
    claim = re.match(
        rf"The (.+?) (?:is|are|was|were) ({NUMBER})(%| times|) (higher|lower|as high) for "
        rf"(?:each increase of 1 in (\w+)|(.+?) (?:than|as) for (.+))",
        sentence,
    )
    if not claim or not (words := [s for s in SUBJECTS if claim[1].startswith(s)]):
        return False
    _, amount, unit, direction, number, high, low = claim.groups()
    (scale, is_log), place = SUBJECTS[words[0]], read_place(sentence)
    start = DATA[number].mean() if number else 0
    sides = (
        [{number: {start + 1: 1}}, {number: {start: 1}}]
        if number
        else map(read_levels, (high, low))
    )
    ends = [expected(fit, place | side) for side in sides]
    if any(len(shares) > 1 for shares, _ in ends) and words != ["expected y"]:
        assert re.search(r"means taken on the \w+ scale", sentence)
    change = ends[0][0] @ scale(ends[0][1]) - ends[1][0] @ scale(ends[1][1])
    assert bool(unit) == is_log
    shown = {"%": 100 * np.expm1(change), " times": np.exp(change), "": change}[unit]
    assert agrees(amount, -shown if direction == "lower" else shown), sentence
    return True


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize(("response", "family", "link"), MODELS)
def test_each_comparison_is_that_of_the_predictions(response, family, link, coding):
    fit = rx.glm(f"{response} ~ f * arm + arm * x", DATA, family, link=link, contrasts=coding)
    assert sum(check_change(fit, sentence) for sentence in fit.explain().values()) == 4
    dated = fit.update(". ~ f * arm + arm * year")
    assert (
        sum(check_change(dated, s) for s in re.split(r"(?<=\.)\s+(?=[A-Z])", dated.report())) == 4
    )
    assert "year = 0" not in dated.report()


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_the_probabilities_at_a_comparisons_ends_and_at_the_intercept(link, coding):
    fit = rx.glm("b ~ f", DATA, "binomial", link=link, contrasts=coding)
    inverse = {"logit": special.expit, "probit": special.ndtr}.get(
        link, lambda eta: -np.expm1(-np.exp(eta))
    )
    etas = dict(zip("abc", fit.predict({"f": list("abc")}, scale="link").estimate, strict=True))

    def probability(setting):
        return inverse(sum(share * etas[level] for level, share in setting["f"].items()))

    intercept, *changes = fit.explain().values()
    assert agrees(re.search(NUMBER, intercept)[0], probability(read_place(intercept)))
    assert (f"on the {link} scale" in intercept) == (coding != "treatment")
    for sentence in changes:
        sides = re.search(r" for (.+?) (?:than|as) for (.+)", sentence).groups()
        low, high = re.search(rf"from ({NUMBER}) to ({NUMBER})", sentence).groups()
        assert agrees(high, probability(read_levels(sides[0])))
        assert agrees(low, probability(read_levels(sides[1])))


@pytest.mark.parametrize("coding", CODINGS)
def test_the_spread_of_a_difference_is_the_same_under_any_coding(coding):
    """With balanced groups, REML's is the sd of their own differences, less the noise's share."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(list(product(range(20), "pq", range(5))), columns=["s", "c", "row"])
    own = rng.normal(0, 30, (20, 2))[data.s, (data.c == "q").astype(int)]
    data["y"] = own + rng.normal(0, 5, len(data))
    cells = data.groupby(["s", "c"]).y
    truth = np.sqrt(cells.mean().unstack().eval("q - p").var() - 2 * cells.var().mean() / 5)
    fit = rx.lmer("y ~ c + (c | s)", data, contrasts=coding)
    assert agrees(re.search(rf"({NUMBER}) for the difference", fit.report())[1], truth)
    truth /= 2 if coding == "sum" else 1  # which explains a level against the mean of both
    sentence = fit.explain()[fit.varcorr().index[1]]
    assert agrees(re.search(rf"deviation of ({NUMBER})", sentence)[1], truth)
    ends = re.search(rf"from ({NUMBER}) lower to ({NUMBER}) higher", sentence).groups()
    assert_close(sum(map(float, ends)), 2 * 1.96 * truth, rtol=0.005)


def test_a_group_effect_is_set_beside_no_coefficient_that_only_shares_its_name():
    sentence = rx.lmer("y ~ f + (0 + f | s)", DATA).explain()["sd_s__fb"]
    assert "the level when f = b" in sentence
    assert "than for" not in sentence


def test_a_logged_count_is_not_said_to_have_another_median():
    data = {"k": [0, 0, 0, 1, 1, 0, 0, 0, 4, 9], "g": list("aaaaabbbbb")}
    fit = rx.lm("log(k + 1) ~ g", data)
    assert f"of (k + 1) is {100 * ((50 / 4) ** 0.2 - 1):.1f}% higher" in fit.explain()["gb"]
    assert "median" not in said(fit.explain()) + fit.report()


def test_a_curve_in_an_interaction_is_tested_where_the_report_says():
    fit = rx.lm("y ~ ns(x, 2) * arm", DATA)
    test = fit.hypothesis(["ns(x, 2)1 = 0", "ns(x, 2)2 = 0"]).joint_test()
    assert f"we tested it when arm = c (F(2, 66) = {test.statistic:.2f}" in fit.report()
    summed = fit.update(contrasts="sum")
    overall = summed.hypothesis(["ns(x, 2)1 = 0", "ns(x, 2)2 = 0"]).joint_test().statistic
    assert f"averaged over the levels of arm (equally) (F(2, 66) = {overall:.2f}" in summed.report()
    assert "curve for each level of arm" in rx.lm("y ~ arm + arm:ns(x, 2)", DATA).report()


def test_a_report_does_not_depend_on_a_far_zero():
    dated, centred = (
        rx.glm(f"k ~ arm * {year}", DATA, "poisson").report() for year in ("year", "center(year)")
    )
    assert dated.partition("observations")[2] == centred.partition("observations")[2]


@pytest.mark.parametrize("seed", range(12))
def test_the_simpler_model_of_a_singular_fit_is_the_same_fit(seed):
    rng = np.random.default_rng(seed)
    data = DATA.assign(y=rng.normal(size=72) + rng.normal(size=13)[DATA.s] * DATA.x * (seed % 2))
    for formula in ("y ~ x + (x | s) + (1 | item)", "y ~ x * t + (x * t || s)"):
        fit = rx.lmer(formula, data)
        if advice := re.search(r"A simpler model.* is (y ~ .*)", str(fit)):
            simpler = (rx.lmer if "|" in advice[1] else rx.lm)(advice[1], data)
            assert_close(simpler.tidy().std_error, fit.tidy().std_error, rtol=1e-4)


@pytest.mark.parametrize("terms", ["(1 + arm | s)", "(1 | s) + (0 + f | s)", "(1 | s) + (x | s)"])
def test_no_number_is_given_for_what_the_data_cannot_identify(terms, tmp_path):
    fit = rx.lmer(f"y ~ x + arm + {terms}", DATA)
    estimates, sentences = fit.varcorr().estimate, fit.explain()
    for name, estimate in estimates.items():
        assert ("cannot identify" in sentences[name]) == np.isnan(estimate)
    assert "nan" not in fit.report().split()
    assert "not identified" in rx.side_by_side(fit).to_numpy()


@pytest.mark.parametrize("coding", ["treatment", "sum"])
@pytest.mark.parametrize(("response", "family", "link"), MODELS)
def test_a_factorial_report_has_the_anova_and_whole_differences(response, family, link, coding):
    fit = rx.glm(f"{response} ~ f * arm + x", DATA, family, link=link, contrasts=coding)
    method, findings, *_ = fit.report().split("\n\n")
    assert "We fitted" in method
    assert findings.startswith(fit.anova().report().partition(";")[0])
    checked = 0
    for sentence in re.split(r"(?<=\.) (?=[A-Z])", findings):
        others = [name for name in LEVELS if f"{name} = " not in sentence]
        averaged = "".join(f", averaged over the levels of {name} (equally)" for name in others)
        claim = f"{sentence.partition(' (95% ')[0]}{averaged}, with means taken on the link scale."
        checked += check_change(fit, claim)
    assert checked >= 2


@pytest.mark.parametrize(
    ("family", "parameter", "words"),
    [
        ("hurdle_lognormal", "hu", "geometric mean of y when it is not zero"),
        ("hurdle_gamma", "hu", "mean of y when it is not zero"),
        ("zero_inflated_beta", "zi", "mean of y when it is not zero"),
    ],
)
def test_a_family_with_zeros_says_which_part_each_coefficient_is_of(family, parameter, words):
    is_zero = DATA.index % np.where(DATA.arm == "c", 4, 3) == 0
    data = DATA.assign(y=np.where(is_zero, 0, DATA.y / 20))
    sentences = rx.glm("y ~ arm", data, family, **{parameter: "~ arm"}).explain()
    others = data.y[(data.y > 0) & (data.arm == "c")]
    centre = np.exp(np.log(others).mean()) if "geometric" in words else others.mean()
    level = re.match(rf"The {words} is ({NUMBER})", sentences["(Intercept)"])
    assert_close(float(level[1]), centre, rtol=0.01 if "beta" in family else 2e-3)
    assert (
        "The odds of a zero are 50.0% higher for arm = t than for arm = c. That takes the "
        "probability of a zero from 0.25 to 0.33."
    ) in sentences[f"{parameter}_armt"]


def test_articles_and_verbs_agree():
    report = said(rx.glm("y ~ arm", DATA, "inverse_gaussian").report())
    assert "We fitted an inverse Gaussian" in report
    assert "The inverse square of the mean of y was" in report
    odds = (DATA.f == "b").sum() / (DATA.f == "a").sum()
    sentence = rx.glm("f ~ 1", DATA, "categorical").explain()["mub_Intercept"]
    assert sentence.startswith(f"The odds of b against a are {odds:.4g}")
