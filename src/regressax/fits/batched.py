"""`lm_many`, `lm_by` and `power`: many fits from one call."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regressax.errors import RegressaxError, check_count, check_fraction, warn
from regressax.present.page import Page, Printable, frame_grid
from regressax.refits.batches import Batches
from regressax.refits.groups import fit_by
from regressax.refits.power import count_significant, simulate_fits, with_power
from regressax.refits.resampling import MAX_REFITS
from regressax.refits.responses import fit_many
from regressax.refits.stacks import Fits
from regressax.refits.tables import long_table, with_keys
from regressax.runtime import resolve_seed
from regressax.words import counted, percent

from .estimates import pick

_MOST_IN_A_FOREST = 60


def lm_many(
    formula: str,
    data: Any,
    responses: Any,
    *,
    contrasts: Any = None,
    weights: str | None = None,
    device: Any = None,
    precision: str | None = None,
    block_size: int | None = None,
) -> "ManyFits":
    """Fit one right-hand side to many responses, factorising the design once.

    `responses` is a list of column names, a DataFrame, or an array with one column each. A
    left side is optional; its one variable stands for each response, as in `log(y) ~ x`.
    """
    design, names, fits, terms = fit_many(
        formula, data, responses, contrasts, weights, Batches.choose(device, precision, block_size)
    )
    keys = pd.DataFrame({"response": names.to_flat_index()})
    return ManyFits.checked(design.recipe.formula.text, "response", keys, terms, fits)


def lm_by(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    *,
    contrasts: Any = None,
    weights: str | None = None,
    device: Any = None,
    precision: str | None = None,
    block_size: int | None = None,
) -> "ManyFits":
    """Fit a formula to each group of rows. Transforms learn from each group's own rows."""
    design, keys, fits = fit_by(
        formula, data, by, contrasts, weights, Batches.choose(device, precision, block_size)
    )
    return ManyFits.checked(formula, "group", keys, design.columns, fits)


@dataclass(frozen=True, eq=False, repr=False)
class ManyFits(Printable):
    """One fit for each response or group."""

    formula: str
    _noun: str
    _keys: pd.DataFrame
    _terms: list[str]
    _fits: Fits

    @classmethod
    def checked(
        cls, formula: str, noun: str, keys: pd.DataFrame, terms: list[str], fits: Fits
    ) -> "ManyFits":
        if len(failed := fits.failure[fits.failure != ""]):
            warn(
                f"{len(failed):,} of {counted(len(keys), noun)} could not be fitted, and got NaN "
                f"({failed[0].rstrip('.')}). See .failed for each."
            )
        if exact := int((np.isnan(fits.sigma) & (fits.failure == "")).sum()):
            warn(
                f"The fit is exact in {counted(exact, noun)}, from a constant response or too few "
                "rows, so there are no errors or tests (NaN)."
            )
        return cls(formula, noun, keys, terms, fits)

    @property
    def failed(self) -> pd.DataFrame:
        """Those that could not be fitted, and why."""
        return with_keys(self._keys, {"reason": self._fits.failure})[self._fits.failure != ""]

    @property
    def singular(self) -> int:
        return len(self.failed)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row per fit and term. `q_value` controls the false discovery rate within a term."""
        return long_table(self._keys, self._terms, self._fits, level)

    def glance(self) -> pd.DataFrame:
        """One row per fit."""
        names = ("nobs", "df_residual", "sigma", "r_squared")
        return with_keys(self._keys, {name: getattr(self._fits, name).copy() for name in names})

    def plot(self, term: str | None = None, ax: Any = None) -> Any:
        """One term, by default the last: each fit's interval or, of many, a histogram."""
        from regressax.present.effect_plots import forest
        from regressax.present.fit_plots import histograms

        (j,) = pick(term, self._terms, [len(self._terms) - 1])
        if len(self._keys) > _MOST_IN_A_FOREST:
            samples = {f"Estimate of {self._terms[j]}": self._fits.coefficients[:, j]}
            return histograms(samples, {}, f"{self._noun.capitalize()}s", ax)
        ends = self.tidy()[["estimate", "lower", "upper"]].to_numpy()[j :: len(self._terms)]
        labels = [", ".join(map(str, key)) for key in self._keys.itertuples(index=False)]
        return forest(labels, ends, f"{self._terms[j]}, with 95% intervals", 0, ax)

    def summary(self) -> Page:
        lost = f", of which {self.singular:,} could not be fitted" * bool(self.singular)
        return Page.of(
            f"{self.formula} for {counted(len(self._keys), self._noun)}{lost}",
            frame_grid(self.tidy()),
        )


def power(
    formulas: str | Sequence[str],
    simulate: Callable[..., Any],
    n: int = 1000,
    seed: int | None = None,
    *,
    sizes: Sequence[int] | None = None,
    alpha: float = 0.05,
    contrasts: Any = None,
    device: Any = None,
    precision: str | None = None,
    block_size: int | None = None,
) -> "Power":
    """How often each coefficient is significant, over `n` data sets from `simulate(rng)`.

    With `sizes`, `simulate(rng, size)` is called `n` times for each, which gives a power curve.

    Examples:
        >>> def simulate(rng):
        ...     x = rng.uniform(0, 3, 100)
        ...     return {"x": x, "y": np.log(x) + rng.normal(0, 3, 100)}
        >>> table = power(["y ~ x", "y ~ log(x)"], simulate, n=500, seed=1).tidy()
        >>> table.query("term != '(Intercept)'").power.is_monotonic_increasing
        True
    """
    formulas = [formulas] if isinstance(formulas, str) else list(formulas)
    if not formulas or not callable(simulate) or (sizes is not None and not len(sizes)):
        raise RegressaxError("power needs formulas, and a function that takes a NumPy generator.")
    try:
        inspect.signature(simulate).bind(*[None] * (1 if sizes is None else 2))
    except TypeError:
        raise RegressaxError("`simulate` must take (rng), or with `sizes` (rng, size).") from None
    check_fraction("alpha", alpha, 0.05)
    n, seed, batches = (
        check_count("n", n, 1, MAX_REFITS),
        resolve_seed(seed),
        Batches.choose(device, precision, block_size),
    )
    rng, tables = np.random.default_rng(seed), []
    for size in [None] if sizes is None else [check_count("sizes", size) for size in sizes]:
        draw = partial(simulate, rng) if size is None else partial(simulate, rng, size)
        for recipe, fits in simulate_fits(formulas, draw, n, contrasts, batches):
            tables.append(
                count_significant(recipe, fits, alpha).assign(
                    **({} if size is None else {"size": size})
                )
            )
    table = pd.concat(tables, ignore_index=True)
    if worst := table.singular.max():
        warn(
            f"Up to {worst:,} of {n:,} data sets could not be fitted. Power is that of the others."
        )
    return Power(table, alpha, seed)


@dataclass(frozen=True, eq=False, repr=False)
class Power(Printable):
    _counts: pd.DataFrame
    alpha: float
    seed: int

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Power per formula and term, with its Monte Carlo interval."""
        return with_power(self._counts, level)

    def plot(self, ax: Any = None) -> Any:
        """The slopes' power: against sample size if there were `sizes`."""
        from regressax.present.effect_plots import forest
        from regressax.present.fit_plots import plot_power

        table = self.tidy()
        slopes = table[table.term != "(Intercept)"]
        table = slopes if len(slopes) else table
        if "size" in table:
            return plot_power(table, ax)
        labels = list(table.term + " in " + table.formula)
        return forest(labels, table[["power", "lower", "upper"]].to_numpy(), "Power", None, ax)

    def summary(self) -> Page:
        title = f"Power of two-sided tests at the {percent(self.alpha)} level (seed {self.seed})"
        return Page.of(
            title, frame_grid(self.tidy()), "lower and upper are a 95% Monte Carlo interval."
        )
