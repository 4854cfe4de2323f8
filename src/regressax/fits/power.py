"""`power`, and what it and a fit's `.power()` return."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regressax.effects.comparisons.hypothesis import Claims, read_claims
from regressax.errors import RegressaxError, check_choice, check_count, check_fraction, warn
from regressax.families import choose_family
from regressax.frequentist.estimated import ASYMPTOTIC, SMALL_SAMPLE
from regressax.present.page import Page, Printable, frame_grid
from regressax.present.results import Results
from regressax.refits.batches import MAX_REFITS, Batches
from regressax.refits.simulation.power import Study, count_significant
from regressax.refits.simulation.sample_size import smallest_sizes, with_power
from regressax.refits.simulation.significance import PowerQuestion
from regressax.runtime import resolve_seed
from regressax.words import percent

from .migration_hints import parameter_formulas


def power(
    formulas: str | Sequence[str],
    simulate: Callable[..., Any],
    n: int = 1000,
    seed: int | None = None,
    *,
    sizes: Sequence[int] | None = None,
    family: str = "gaussian",
    link: str | None = None,
    term: str | Sequence[str] | None = None,
    hypothesis: Claims | None = None,
    test: str | None = None,
    tests: str | None = None,
    alpha: float = 0.05,
    target: float = 0.8,
    contrasts: Any = None,
    weights: str | None = None,
    device: Any = None,
    precision: str | None = None,
    block_size: int | None = None,
    **parameters: str | None,
) -> "Power":
    """How often each test is significant, over `n` data sets from `simulate(rng)`.

    Each is fitted as `lm`, `lmer`, `glm` or `glmer` would fit it, by the formula and `family`.

    Args:
        formulas: One, or several to fit to the same data sets.
        simulate: Gives a dict of columns or a DataFrame.
        sizes: For a power curve, `simulate(rng, size)` is called `n` times with each.
        term: Whole terms to test, in place of each coefficient.
        hypothesis: Claims to test, as for `.hypothesis()`. One with < or > is one-sided.
        test: Of terms. By default as in the fit's `.anova()`; or `"wald"`, `"F"` or `"lrt"`.
        tests: As for the fit: `"asymptotic"` gives z and chi-squared.
        target: The power for which `.smallest_size()` is found.
        **parameters: A formula for any of the family's parameters, as for `glm`.

    Examples:
        >>> def simulate(rng):
        ...     x = rng.uniform(0, 3, 100)
        ...     return {"x": x, "y": np.log(x) + rng.normal(0, 3, 100)}
        >>> table = power(["y ~ x", "y ~ log(x)"], simulate, n=500, seed=1).tidy()
        >>> table.query("term != '(Intercept)'").power.is_monotonic_increasing
        True
    """
    formulas = [formulas] if isinstance(formulas, str) else list(formulas)
    if not formulas or not callable(simulate):
        raise RegressaxError("power needs formulas, and a function that takes a NumPy generator.")
    try:
        inspect.signature(simulate).bind(*[None] * (1 if sizes is None else 2))
    except TypeError:
        raise RegressaxError("`simulate` must take (rng), or with `sizes` (rng, size).") from None
    chosen = choose_family(family, link)
    own, tests = parameter_formulas("power", chosen, parameters), tests or SMALL_SAMPLE
    check_choice("`tests`", tests, [SMALL_SAMPLE, ASYMPTOTIC])
    n, seed = check_count("n", n, 1, MAX_REFITS), resolve_seed(seed)
    asked = read_question(alpha, term, hypothesis, test)
    batches = Batches.choose(device, precision, block_size)
    study = Study(chosen, contrasts, weights, own, tests, asked, batches)
    rng, tables = np.random.default_rng(seed), {}
    check_fraction("target", target, 0.8)
    for size in read_sizes(sizes):
        draw = partial(simulate, rng) if size is None else partial(simulate, rng, size)
        with naming(size):
            tables[size] = count_significant(formulas, draw, n, study)
    return Power.checked(tables, alpha, seed, target)


@contextmanager
def naming(size: int | None) -> Iterator[None]:
    """An error says which of the `sizes` it came from, since the others may be fine."""
    try:
        yield
    except RegressaxError as error:
        if size is not None:
            error.add_note(f"That was at a size of {size:,}, from `sizes`.")
        raise


def read_question(
    alpha: float, term: str | Sequence[str] | None, hypothesis: Claims | None, test: str | None
) -> PowerQuestion:
    check_fraction("alpha", alpha, 0.05)
    check_choice("`test`", "wald" if test is None else test, ["wald", "F", "lrt"])
    if test == "lrt" and hypothesis is not None:
        raise RegressaxError("A likelihood-ratio test is of a `term`, and not of a `hypothesis`.")
    terms = [term] if isinstance(term, str) else list(term or ())
    claims = None if hypothesis is None else partial(read_claims, hypothesis)
    return PowerQuestion(alpha, terms, claims, "wald" if test == "F" else test)


def read_sizes(sizes: Sequence[int] | None) -> list[int | None]:
    if sizes is None:
        return [None]
    if not isinstance(sizes, Sized) or not len(sizes):
        raise RegressaxError("`sizes` is a list of whole numbers, such as [20, 40, 80].")
    return list(dict.fromkeys(check_count("sizes", size) for size in sizes))


@dataclass(frozen=True, eq=False, repr=False)
class Power(Printable):
    """The share of simulated data sets in which each test was significant."""

    _counts: pd.DataFrame
    alpha: float
    seed: int
    target: float
    _size_label: str
    _notes: tuple[str, ...]

    @classmethod
    def checked(
        cls,
        tables: Mapping[int | None, Sequence[pd.DataFrame]],
        alpha: float,
        seed: int,
        target: float,
        size_label: str = "Sample size",
        *notes: str,
    ) -> "Power":
        """From the counts of each size and formula."""
        sized = [
            table if size is None else table.assign(size=size)
            for size, of_size in tables.items()
            for table in of_size
        ]
        counts = pd.concat(sized, ignore_index=True)
        if worst := counts.failed.max():
            n = (counts.failed + counts.fits).max()
            up_to = "" if counts.failed.nunique() == 1 else "Up to "
            lost = (
                f"{up_to}{worst:,} of {n:,} data sets could not be fitted, as under separation. "
                "They have no result, and count as not significant."
            )
            warn(lost)
            notes = (*notes, lost)
        return cls(counts, alpha, seed, target, size_label, notes)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Power per formula and test, with its Monte Carlo interval."""
        return Results.of(with_power(self._counts, level), *self._notes)

    def smallest_size(self, target: float | None = None, level: float = 0.95) -> pd.DataFrame:
        """For each test, the smallest `size` tried whose power reaches the target.

        `estimate` is where the curve crosses it between two sizes, and `lower` and `upper` are
        where its Monte Carlo interval does. All lie among the sizes tried, or are infinite.
        """
        if "size" not in self._counts:
            raise RegressaxError("This is the power of one size. Pass `sizes` to compare several.")
        target = self.target if target is None else target
        check_fraction("target", target, 0.8)
        table = smallest_sizes(_slopes_of(self.tidy(level)), target)
        if table.formula.nunique() == 1:
            table = table.drop(columns="formula")
        title = f"Smallest size with {percent(target)} power"
        notes = ["Inf: no size that was tried is enough."] if np.isinf(table.upper).any() else []
        return Results.of(table.rename_axis(columns=title), *notes)

    def plot(self, ax: Any = None) -> Any:
        """The slopes' power: against sample size if there were `sizes`."""
        from regressax.present.plots.effects import forest
        from regressax.present.plots.fits import plot_power

        table = _slopes_of(self.tidy())
        if "size" in table:
            return plot_power(table, self.target, self._size_label, ax)
        labels = list(table.term + " in " + table.formula)
        return forest(labels, table[["power", "lower", "upper"]].to_numpy(), "Power", None, ax)

    def summary(self) -> Page:
        title = f"Power of tests at the {percent(self.alpha)} level (seed {self.seed})"
        notes = ["lower and upper are a 95% Monte Carlo interval.", *self._notes]
        if "size" in self._counts:
            notes += map(self._reached, self.smallest_size().itertuples())
        table = self.tidy()
        if table.formula.nunique() == 1:
            title = f"{title} in {table.formula[0]}"
            table = table.drop(columns="formula")
        return Page.of(title, frame_grid(table), *notes)

    def _reached(self, row: Any) -> str:
        test = row.term if self._counts.formula.nunique() == 1 else f"{row.term} in {row.formula}"
        goal = f"{percent(self.target)} power"
        if np.isinf(row.size):
            return f"{test} does not reach {goal} at any of these sizes."
        if row.size == self._counts["size"].min():
            return f"{test} has {goal} at the smallest size, {row.size:,.0f}."
        upper = (
            f"over {self._counts['size'].max():,}" if np.isinf(row.upper) else f"{row.upper:,.0f}"
        )
        ends = f"{row.lower:,.0f} to {upper}"
        return f"{test} reaches {goal} at a size of about {row.estimate:,.0f} ({ends})."


def _slopes_of(table: pd.DataFrame) -> pd.DataFrame:
    """Without the intercept, if anything else was tested."""
    slopes = table[table.term != "(Intercept)"]
    return slopes if len(slopes) else table
