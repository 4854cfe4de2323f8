"""Bayes factors as results: one, a table of several, and one along the scale of its prior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from regressax.words import figure

from .digits import fixed
from .page import Grid, Note, Page, Printable
from .prose import apa
from .results import Results

# Jeffreys's (1961) steps, in the words of Lee and Wagenmakers (2013).
_STRENGTHS = {100: "extreme", 30: "very strong", 10: "strong", 3: "moderate"}
_NEGLIGIBLE, _ROUGH = 1e-4, 0.1  # errors


def _ratio(log: float) -> str:
    """To three digits, even if it is too large for a float.

    >>> _ratio(math.log(43.21)), _ratio(-1000.0)
    ('43.2', '5.08e-435')
    """
    if abs(log) < math.log(1e5) or math.isinf(log):
        return figure(math.exp(log)).replace("inf", "infinity")
    mantissa, _, carry = f"{10 ** (log / math.log(10) % 1):.2e}".partition("e")
    return f"{mantissa}e{math.floor(log / math.log(10)) + int(carry)}"


def _strength(log: float, error: float) -> str | None:
    """That which holds two errors nearer to a factor of one. None if it is inconclusive."""
    least = abs(log) - 2 * error
    return next((word for step, word in _STRENGTHS.items() if least >= math.log(step)), None)


def with_and_without(label: str) -> tuple[str, str]:
    return f"the model with {label}", f"the model without {label}"


@dataclass(frozen=True, eq=False, repr=False)
class BayesFactor(Printable):
    """How much more likely the data are under one model, 1, than under another, 0."""

    log_bf10: float
    """The natural log of the Bayes factor."""
    error: float
    """The standard error of that log, which is also the relative error of the factor."""
    models: tuple[str, str]
    """Model 1 and model 0, in words."""
    priors: str
    """A sentence on the priors that it depends on."""
    notes: Sequence[str] = ()

    @property
    def bf10(self) -> float:
        """Above 1 it favours the model with the effect, or the first of two fits."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bf10))

    @property
    def bf01(self) -> float:
        """The same, for the other model."""
        with np.errstate(over="ignore"):
            return float(np.exp(-self.log_bf10))

    @property
    def _figures(self) -> str:
        error = "< 0.01" if self.error < _NEGLIGIBLE else figure(100 * self.error, 2)
        return f"BF10 = {_ratio(self.log_bf10)}, numerical error {error}%"

    @property
    def _finding(self) -> str:
        better, worse = self.models if self.log_bf10 >= 0 else self.models[::-1]
        if strength := _strength(self.log_bf10, self.error):
            return (
                f"The data were {_ratio(abs(self.log_bf10))} times as likely under {better} as "
                f"under {worse} ({self._figures}). That is {strength} evidence for {better}."
            )
        why = "these data do not tell the two apart"
        if self.error > _ROUGH and _strength(self.log_bf10, 0):
            why = "the error is too large, and more draws would reduce it"
        return (
            f"The comparison of {self.models[0]} and {self.models[1]} was inconclusive "
            f"({self._figures}): {why}."
        )

    def tidy(self) -> pd.DataFrame:
        """One row, with `bf10`, `log_bf10` and `error`."""
        return BayesFactors.of_each({self.models[0]: self}, "model")

    def summary(self) -> Page:
        return Page.of(*map(Note, [self._finding, self.priors, *self.notes]))

    def report(self) -> Page:
        """Which model the data favour and how strongly, with the error and the priors."""
        return Page.of(apa.sentences([self._finding, self.priors, *self.notes]))


def _verdict(log: float, error: float) -> str:
    if math.isnan(log):
        return ""
    strength = _strength(log, error)
    return f"{strength}, {'for' if log > 0 else 'against'}" if strength else "inconclusive"


class _Factors(Results):
    """A table with `bf10`, whose values may differ by hundreds of orders of magnitude."""

    def page(self) -> Page:
        shown = Results.of(pd.DataFrame(self), *self.footnotes).assign(
            bf10=["" if math.isnan(log) else _ratio(log) for log in self.log_bf10],
            error=[fixed(error, 4) for error in self.error],
        )
        blocks = shown.page().blocks
        return Page.of(*(b._replace(labels=1) if isinstance(b, Grid) else b for b in blocks))


class BayesFactors(_Factors):
    """A Bayes factor for each term, or for each pair of variables."""

    _metadata: ClassVar[list[str]] = [*Results._metadata, "findings"]
    findings: Sequence[str] = ()

    @classmethod
    def of_each(cls, factors: Mapping[str, BayesFactor], name: str, *notes: str) -> Self:
        rows = [
            (f.bf10, f.log_bf10, f.error, _verdict(f.log_bf10, f.error)) for f in factors.values()
        ]
        frame = pd.DataFrame(
            rows, pd.Index(factors, name=name), ["bf10", "log_bf10", "error", "evidence"]
        )
        table = cls.of(frame, *dict.fromkeys(f.priors for f in factors.values()), *notes)
        table.findings = [f._finding for f in factors.values() if not math.isnan(f.log_bf10)]
        return table

    def report(self) -> Page:
        """Each Bayes factor in a sentence, and then the priors."""
        return Page.of(apa.sentences([*self.findings, *self.footnotes]))


class Sensitivity(_Factors):
    """A Bayes factor and the tested estimates, for each scale of their prior."""

    _metadata: ClassVar[list[str]] = [*Results._metadata, "label", "own_scale"]
    label: str
    own_scale: float

    def plot(self, ax: Any = None) -> Any:
        """The Bayes factor, and beside it the estimates. `ax` may hold an Axes for each."""
        from .plots.sensitivity import plot_sensitivity

        return plot_sensitivity(self, self.label, self.own_scale, ax)

    def report(self) -> Page:
        """The range of the Bayes factor, and whether its verdict holds throughout."""
        rows = self.drop_duplicates("scale").sort_values("scale")
        sides = {
            "was inconclusive" if not _strength(log, error)
            else f"favoured the model {'with' if log > 0 else 'without'} {self.label}"
            for log, error in zip(rows.log_bf10, rows.error, strict=True)
        }  # fmt: skip
        low, high = (rows.iloc[i] for i in (rows.log_bf10.argmin(), rows.log_bf10.argmax()))
        verdict = "The conclusion therefore depends on the prior."
        return Page.of(
            f"With the scale of the prior on {self.label} from {figure(rows.scale.iloc[0])} to "
            f"{figure(rows.scale.iloc[-1])}, BF10 ranged from {_ratio(low.log_bf10)} (at "
            f"{figure(low.scale)}) to {_ratio(high.log_bf10)} (at {figure(high.scale)}), with a "
            f"numerical error of at most {figure(100 * rows.error.max(), 2)}%. "
            + (f"It {sides.pop()} at every scale." if len(sides) == 1 else verdict)
        )
