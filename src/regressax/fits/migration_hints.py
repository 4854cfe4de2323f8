"""What people type from R, statsmodels and bambi, and what it is called here."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, NoReturn, ParamSpec, TypeVar

from regressax.errors import RegressaxError
from regressax.families import Family
from regressax.words import joined

P = ParamSpec("P")
T = TypeVar("T")

ATTRIBUTES = {
    "params coefficients coefs coef_ fixef fe_params": ".coef, or .tidy() for the whole table",
    "bse se std_errors": ".tidy().std_error",
    "tvalues zvalues": ".tidy().statistic",
    "pvalues p_values": ".tidy().p_value, or .p_direction() of a posterior",
    "confint conf_int posterior_interval": ".tidy(level)[['lower', 'upper']]",
    "cov_params": ".vcov()",
    "fittedvalues fitted_values": ".fitted",
    "resid": ".residuals",
    "rsquared rsquared_adj fvalue f_pvalue df_resid df_model llf logLik": ".glance()",
    "aic bic AIC BIC deviance sigma scale": ".glance()",
    "random_effects": ".ranef(), or .group_coefficients()",
    "drop1": ".anova(method='lrt')",
    "VarCorr cov_re": ".varcorr()",
    "get_prediction posterior_epred posterior_predict": ".predict(newdata)",
    "influence get_influence hatvalues cooks_distance rstandard": ".augment()",
    "get_robustcov_results": ".update(vcov='HC3') or .update(cluster='column')",
    "t_test f_test wald_test linearHypothesis": ".hypothesis('a = b')",
    "emmeans lsmeans": ".marginal_means('factor')",
    "emtrends get_margeff": ".slopes('predictor')",
    "plot": ".conditional_effects().plot(), .plot_coefficients() or .plot_diagnostics()",
    "idata posterior trace": ".draws or .to_arviz() of a posterior",
    "bayes_R2": ".r_squared() of a posterior",
    "anova": ".bayes_factor(term), or rx.compare with a fit that lacks the term",
    "bayes_factor": "a fit from brm with a prior on the term, or one from lm, aov or lmer",
    "bridge_sampler logml marginal_likelihood": ".log_evidence() of a posterior",
    "kfold reloo": ".loo(), or .loo(group='column') of a posterior",
    "augment plot_diagnostics": ".pp_check(), .loo() or .residuals",
    "bootstrap power": "a fit from lm, lmer, glm or glmer",
    "gam_check k_check": ".check_k() and .plot_diagnostics() of a fit from gam",
    "plot_diff": ".difference_curves('factor').plot()",
    "acf acf_resid": ".autocorrelation() of a fit from gam or lmer",
    "summary2 as_latex to_latex": "rx.export(fit, 'table.tex')",
    "fit": "the result as it is: the model is already fitted",
}
ARGUMENTS = {
    "iter": "`warmup` and `draws` in brm, where R's iter is their sum, and `n` for refits",
    "tune": "`warmup` in brm",
    "random_seed random_state": "`seed`",
    "cores n_jobs threads backend": "the same call without it: the cores are used by default",
    "adapt_delta": "`target_accept` in brm",
    "control": "`target_accept` and `max_treedepth` in brm; the other fits need no settings",
    "priors": "`prior` in brm",
    "subset": "those rows as `data`, as in data.query('age > 18')",
    "na_action na_rm missing dropna": "the same call without it: incomplete rows are dropped",
    "REML method reml": "`reml=True` or `reml=False` in lmer; glmer is by ML, and gam by REML",
    "groups re_formula vc_formula random": "group terms in lmer or brm, as in y ~ x + (1 + x | g)",
    "offset exposure": "a term in the formula, as in offset(log(time))",
    "cov_type cov_kwds robust se_type": "`vcov='HC3'` or `cluster='column'` in lm or glm",
    "vcov cluster": "lm or glm for robust errors, or a group term such as (1 | column)",
    "freq_weights var_weights": "`weights`, the name of a column",
    "weights": "y | weights(w) on the left of brm's formula",
    "newdata": "`data`",
    "categorical": "factor(x) in the formula",
    "family link": "glm, glmer, gam or brm",
    "rho AR_start correlation": "a term in the formula of gam or lmer, as in ar(time, series)",
    "discrete nthreads": "the same call without it: gam is quick as it is",
    "exclude": "`groups='none'`, which leaves out the fs and re smooths",
    "type": "`scale='model'` for the response, or `scale='link'`",
    "re_form": "`groups='none'` for the population, or `groups='fitted'`",
    "allow_new_levels": "`groups='new'`",
    "ddf": "`tests` in the fit: 'satterthwaite' (the default), 'kenward-roger' or 'asymptotic'",
    "dpar": "`parameter`",
    "nsim": "`n`",
    "nAGQ": "`quadrature` in glmer: the points for each effect, where 1 is Laplace's approximation",
}


class UnknownAttribute(RegressaxError, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


class UnknownArgument(RegressaxError, TypeError):
    """Also the TypeError that Python raises for an unknown keyword."""


def _our_way(name: str, habits: Mapping[str, str]) -> str | None:
    return next((ours for names, ours in habits.items() if name in names.split()), None)


class MigrationHints:
    """Answers another library's attribute with ours."""

    if not TYPE_CHECKING:  # which would take any attribute to exist

        def __getattr__(self, name: str) -> NoReturn:
            if ours := _our_way(name, ATTRIBUTES):
                raise UnknownAttribute(f"This fit has no .{name}. Use {ours}.")
            return object.__getattribute__(self, name)  # raises Python's own error


def with_migration_hints(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function answer another library's argument with ours."""
    parameters = inspect.signature(function).parameters

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        for name in kwargs:
            if name not in parameters and (ours := _our_way(name, ARGUMENTS)):
                raise UnknownArgument(f"{function.__name__} has no `{name}`. Use {ours}.")
        return function(*args, **kwargs)

    return checked


def parameter_formulas(
    function: str, family: Family, given: Mapping[str, str | None]
) -> dict[str, str]:
    """The keywords that a function does not name, which must be its family's parameters."""
    formulas = {name: text for name, text in given.items() if text is not None}
    for name, text in formulas.items():
        if not family.takes_formula_for(name):
            takes = joined([f"`{one}`" for one in family.parameter_names]) or "no other parameter"
            raise UnknownArgument(
                f"{function} has no `{name}`, and the {family.name} family has no parameter of "
                f"that name. It takes a formula for {takes}."
            )
        if not isinstance(text, str):
            raise RegressaxError(f"`{name}` is a formula such as '~ g', not {text!r}.")
    return formulas


def require_offered(function: str, family: Family) -> None:
    if family.only_in and function not in family.only_in:
        why = "has no likelihood" if family.is_quasi else "has a likelihood with no regular maximum"
        raise RegressaxError(
            f"The {family.name} family {why}, so {function} cannot fit it. "
            f"Use {' or '.join(family.only_in)}."
        )
