"""Student's and Welch's t tests, as R's `t.test` computes them."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.designs.data.statistics import Moments
from regressax.designs.matrix import Design, require_response
from regressax.designs.prepare import prepare
from regressax.errors import RegressaxError, check_choice, check_fraction
from regressax.formula.read import read_formula
from regressax.formula.terms import sides
from regressax.formula.tree import Call
from regressax.words import listing

_SHAPES = "Write 'y ~ group' for two samples, 'y ~ 1' for one, or 'Pair(a, b) ~ 1' for pairs."


@dataclass(frozen=True, eq=False, repr=False)
class TTestResult:
    method: str
    description: str
    estimate: float
    """The mean, the mean difference, or the first group's mean minus the second's."""
    std_error: float
    statistic: float
    df: float
    p_value: float
    lower: float
    upper: float
    means: pd.Series
    cohens_d: float
    """`estimate - mu`, in units of the pooled standard deviation or that of the differences."""
    mu: float
    alternative: str
    level: float
    dropped: int
    sizes: tuple[int, ...]
    """Of each sample, or the number of pairs."""


def compute(
    formula: str,
    data: Any,
    var_equal: bool,
    paired: bool | str,
    mu: float,
    alternative: str,
    level: float,
) -> dict[str, Any]:
    """The fields of a `TTestResult`."""
    alternative = "two-sided" if alternative in ("two.sided", "two_sided") else alternative
    check_choice("`alternative`", alternative, ["two-sided", "less", "greater"])
    check_fraction("level", level)
    if not isinstance(mu, numbers.Real) or not np.isfinite(float(mu)):
        raise RegressaxError(f"`mu` is the value under the null hypothesis: a number, not {mu!r}.")
    method, description, samples, dropped = _samples(formula, data, paired)
    groups = [Moments.of(values) for values in samples.values()]
    sizes = np.array([g.n for g in groups])
    squares = np.array([g.squares for g in groups])
    welch = len(groups) == 2 and not var_equal
    df = float(sizes.sum() - len(groups))
    if not df or (welch and sizes.min() < 2):
        raise RegressaxError(f"A t test needs more complete rows than {listing(sizes.tolist())}.")

    pooled = squares.sum() / df
    variances = (squares / (sizes - 1) if welch else pooled) / sizes
    std_error = float(np.sqrt(variances.sum()))
    if std_error <= 1e-15 * max(abs(group.mean) for group in groups):
        raise RegressaxError(f"There is no variation in {description}, so t is undefined.")
    if welch:
        df = float(variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum())
    estimate = groups[0].mean - sum(group.mean for group in groups[1:])
    t = (estimate - mu) / std_error
    below, above = special.stdtr(df, [t, -t])
    margin = std_error * special.stdtrit(
        df, (1 + level) / 2 if alternative == "two-sided" else level
    )
    return {
        "method": "Welch Two Sample t-test" if welch else method,
        "description": description,
        "estimate": estimate,
        "std_error": std_error,
        "statistic": t,
        "df": df,
        "p_value": float({"less": below, "greater": above}.get(alternative, 2 * min(below, above))),
        "lower": -np.inf if alternative == "less" else float(estimate - margin),
        "upper": np.inf if alternative == "greater" else float(estimate + margin),
        "means": pd.Series([group.mean for group in groups], list(samples), name="mean"),
        "cohens_d": float((estimate - mu) / np.sqrt(pooled)),
        "mu": mu,
        "alternative": alternative,
        "level": level,
        "dropped": dropped,
        "sizes": tuple(sizes.tolist()),
    }


def _samples(formula: str, data: Any, paired: bool | str) -> tuple[str, str, dict[str, Array], int]:
    """The test's name, what it is of, its one or two samples, and the rows dropped."""
    left, right = sides(formula)
    if isinstance(left, Call) and left.function == "Pair" and len(left.arguments) == 2:
        first, second = (node.text for _, node in left.arguments)
        if right.text != "1":
            raise RegressaxError(_SHAPES)
        design = prepare(f"I(({first}) - ({second})) ~ 1", data)
        differences = {f"{first} - {second}": design.frame.y}
        return "Paired t-test", f"{first} and {second}", differences, design.dropped
    if paired is True:
        raise RegressaxError(
            "Pairing by row order goes wrong silently. Name the column that identifies the pairs, "
            "as in paired='subject', or use 'Pair(before, after) ~ 1' if they share a row."
        )

    response = left.text if left else ""
    read = read_formula(formula, ())
    if read.offsets:
        raise RegressaxError("A t test takes no offset. Subtract it on the left, as in I(y - z).")
    if right.text == "1" and not paired:
        design = prepare(formula, data)
        require_response(design.recipe.formula)
        return "One Sample t-test", response, {response: design.frame.y}, design.dropped
    if not left or len(terms := read.terms) != 1 or len(terms[0]) != 1:
        raise RegressaxError(_SHAPES)
    group = terms[0][0].text
    design = prepare(f"{response} ~ factor({group})", data, "treatment", cluster=paired or None)
    (coding,) = design.codings.values()
    if len(coding.levels) != 2:
        raise RegressaxError(
            f"A t test compares two groups, but {group} has {listing(coding.levels)}. Keep the "
            "rows of two, or use lm with .marginal_means().pairwise()."
        )
    codes = design.X[:, 1].astype(int)
    if paired:
        gaps = _within_pairs(design, codes)
        dropped = design.dropped + len(codes) - 2 * len(gaps)
        return "Paired t-test", f"{response} by {group}", {" - ".join(coding.levels): gaps}, dropped
    samples = {level: design.frame.y[codes == i] for i, level in enumerate(coding.levels)}
    return "Two Sample t-test", f"{response} by {group}", samples, design.dropped


def _within_pairs(design: Design, groups: Array) -> Array:
    """First group minus second, for each pair that has both."""
    pairs = design.frame.cluster
    assert pairs is not None
    if len(np.unique([pairs.codes, groups], axis=1).T) < len(groups):
        raise RegressaxError(
            f"Some value of {design.cluster!r} has several rows in one group. Average them first, "
            f"or use lm with cluster={design.cluster!r}."
        )
    wide = np.full((len(pairs.levels.labels), 2), np.nan)
    wide[pairs.codes, groups] = design.frame.y
    gaps: Array = wide[:, 0] - wide[:, 1]
    if np.isnan(gaps).all():
        raise RegressaxError(f"No value of {design.cluster!r} has a row in both groups.")
    return gaps[~np.isnan(gaps)]
