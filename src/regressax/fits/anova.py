"""`anova`: tests between fits."""

from functools import partial
from typing import Any

from regressax.errors import RegressaxError, check_choice, check_count
from regressax.frequentist.anova.comparisons import RatioTest, by_chi_squared, compare
from regressax.present.prose.tables import AnovaTable
from regressax.refits.batches import MAX_REFITS, Batches
from regressax.refits.simulation.likelihood_ratio import by_bootstrap
from regressax.runtime import resolve_seed

from .aov import RepeatedMeasures
from .shared.frequentist import Frequentist


def anova(
    *fits: Frequentist,
    method: str | None = None,
    n: int = 1000,
    seed: int | None = None,
    device: Any = None,
) -> AnovaTable:
    """Tests between nested fits, each against the one before. Of one fit, its own `.anova()`.

    Fits from `lm` get F tests. For any others `statistic` is the likelihood ratio, for which a fit
    by REML is made again by maximum likelihood; where only coefficients differ, `p_value` is that
    of the larger fit's F test. Fits that are not nested get their AIC and BIC, and no test.

    Args:
        *fits: From `lm`, `lmer`, `glm`, `glmer` or `gam`, of the same rows.
        method: Refer the likelihood ratio to chi-squared with `"lrt"`, or with `"bootstrap"` to
            those of responses that are drawn from the smaller fit, as pbkrtest does.
        n: How many are drawn.
        seed: For those.
        device: Where they are refitted, as in `.bootstrap()`.
    """
    if not fits or not all(isinstance(one, Frequentist) for one in fits):
        raise RegressaxError(
            "anova takes fits from lm, lmer, glm, glmer or gam. For fits from brm, use compare."
        )
    if len(fits) == 1 and method is None:
        return fits[0].anova()
    if any(isinstance(one, RepeatedMeasures) for one in fits):
        raise RegressaxError(
            "A fit from aov tests its terms in .anova(). To compare models, use lmer."
        )
    if len(fits) == 1:
        return fits[0].anova(method=method)
    ratio_test: RatioTest | None = None
    if method is not None:
        check_choice("`method`", method, ["lrt", "bootstrap"])
        ratio_test = by_chi_squared
    if method == "bootstrap":
        n, batches = check_count("n", n, 1, MAX_REFITS), Batches.choose(device, None, None)
        ratio_test = partial(by_bootstrap, n=n, seed=resolve_seed(seed), batches=batches)
    return AnovaTable.of_tests(compare([one._model for one in fits], ratio_test))
