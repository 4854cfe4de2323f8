"""`t_test`, and what it returns."""

from typing import Any

import pandas as pd

from regressax.frequentist.models.ttest import TTestResult, compute
from regressax.present.bayes_factors import BayesFactor
from regressax.present.page import Page, Printable
from regressax.present.prose.tables import t_test_report
from regressax.present.results import Results
from regressax.present.summaries.least_squares import t_test_summary

from .migration_hints import with_migration_hints
from .shared.default_bayes_factors import Scale, of_t_test


class TTest(Printable, TTestResult):
    """Has `.statistic`, `.df`, `.p_value`, `.lower`, `.upper`, `.means` and `.cohens_d`."""

    def summary(self) -> Page:
        return t_test_summary(self)

    def report(self) -> Page:
        """The test in a sentence, in APA style."""
        return Page.of(t_test_report(self))

    def bayes_factor(self, *, scale: Scale = "medium") -> BayesFactor:
        """The default Bayes factor for the test's `alternative`, as BayesFactor's `ttestBF`.

        `scale` is that of the Cauchy prior on Cohen's d: a number, `"medium"` (0.707), `"wide"` (1)
        or `"ultrawide"` (1.414).
        """
        return of_t_test(self, scale)

    def tidy(self) -> pd.DataFrame:
        names = (
            "estimate",
            "std_error",
            "lower",
            "upper",
            "statistic",
            "df",
            "p_value",
            "cohens_d",
        )
        return Results.of(pd.DataFrame({n: getattr(self, n) for n in names}, [self.description]))


@with_migration_hints
def t_test(
    formula: str,
    data: Any,
    *,
    var_equal: bool = False,
    paired: bool | str = False,
    mu: float = 0,
    alternative: str = "two-sided",
    level: float = 0.95,
) -> TTest:
    """R's `t.test`: `y ~ group`, `y ~ 1`, or `Pair(before, after) ~ 1`.

    Examples:
        >>> round(t_test("y ~ 1", {"y": [1, 2, 3]}, mu=1).statistic ** 2, 6)
        3.0

    Args:
        formula: Differences are the first group minus the second.
        data: A table or a dict of columns.
        var_equal: Pool the two variances. By default the test is Welch's.
        paired: For long data, the column that says which rows form a pair.
        mu: The mean or difference under the null hypothesis.
        alternative: `"two-sided"`, `"less"` or `"greater"`.
        level: Of the interval.
    """
    return TTest(**compute(formula, data, var_equal, paired, mu, alternative, level))
