"""Numbers and tests as a paper gives them, in APA style."""

import math
from collections.abc import Sequence

from regressax.words import figure, percent


def shared_decimals(estimate: float, lower: float, upper: float) -> list[str]:
    """An estimate and its interval, to the decimals that give its half-width two digits."""
    numbers = [estimate, lower, upper]
    half_width = abs(upper - lower) / 2
    size = half_width if 0 < half_width < math.inf else abs(estimate) / 10 or 1
    places = max(0, 1 - math.floor(math.log10(size))) if math.isfinite(size) else 2
    if places > 8 or max(abs(n) for n in numbers) >= 1e15:
        return [f"{number:.2e}" for number in numbers]
    if min(lower, upper) > 0 and round(estimate, places) == 0:  # a ratio, say, with a long tail
        return [figure(number, 2) for number in numbers]
    return [f"{round(number, places) + 0.0:.{places}f}" for number in numbers]


def interval(lower: str, upper: str, level: float | str, kind: str) -> str:
    return f"{level if isinstance(level, str) else percent(level)} {kind} [{lower}, {upper}]"


def p_value(p: float) -> str:
    if p < 0.001:
        return "p < .001"
    return "p > .999" if p > 0.9995 else f"p = {p:.3f}".replace("0.", ".")


def degrees(df: float) -> str:
    return f"{df:.0f}" if abs(df - round(df)) < 0.005 else f"{df:.2f}"


def t_test(statistic: float, df: float, p: float) -> str:
    name = "z" if math.isinf(df) else f"t({degrees(df)})"
    return f"{name} = {round(statistic, 2) + 0.0:.2f}, {p_value(p)}"


def f_test(statistic: float, df: float, df_denominator: float, p: float) -> str:
    return f"F({degrees(df)}, {degrees(df_denominator)}) = {statistic:.2f}, {p_value(p)}"


def chi_squared_test(statistic: float, df: float, p: float) -> str:
    return f"χ²({degrees(df)}) = {statistic:.2f}, {p_value(p)}"


def share(value: float, places: int = 2) -> str:
    """A number that cannot exceed one, which goes without its leading zero."""
    return f"{value:z.{places}f}".replace("0.", ".", 1)


def probability(value: float) -> str:
    """One that rounding never makes certain.

    >>> probability(0.314), probability(3e-16), probability(0.999)
    ('.31', '< .01', '> .99')
    """
    if value < 0.005:
        return "< .01"
    return "> .99" if value >= 0.995 else share(value)


def sentences(parts: Sequence[str]) -> str:
    return " ".join(part for part in parts if part)
