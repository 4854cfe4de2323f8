"""Sentences on smooths, autocorrelated errors and difference curves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from regressax.designs.matrix import Design
from regressax.effects.comparisons.difference_curves import Differences
from regressax.effects.grids.predictors import Predictors, show
from regressax.formula.smooths import SmoothCall
from regressax.frequentist.additive.checks import Dependence, OwnEffect
from regressax.frequentist.additive.record import Smoothed
from regressax.frequentist.estimated import ASYMPTOTIC, Estimated
from regressax.inference.fitted import Fitted
from regressax.words import counted, figure, joined, percent

from . import apa

_STRAIGHT = 1.1  # effective degrees of freedom
_MOST_SMOOTHS = 15
CENTRED = "The other terms are given where the smooths are zero, as each curve is on average."


def _calls(design: Design) -> dict[str, SmoothCall]:
    return {call.text: call for call in design.recipe.formula.all_smooths}


def _meaning(call: SmoothCall, design: Design, label: str) -> str:
    """What one of a call's smooths is."""
    numbers = joined([node.text for node in call.numbers])
    groups = ":".join(node.text for node in call.factor)
    if call.is_random_effect:
        what = f"the random slope of {numbers}" if numbers else "the random intercept"
        what = f"{what} for each {groups}"
    elif groups:
        what = f"each {groups}'s own curve over {numbers}"
    elif call.call.function == "ti" and call.numbers[1:]:
        what = f"the interaction of {numbers}"
    else:
        what = f"the {'surface' if call.numbers[1:] else 'curve'} over {numbers}"
    if call.by is None:
        return what
    if not (coding := design.recipe.all_variables[call.by.text].coding):
        return f"{what} in the slope of {call.by.text}"
    level = label.partition(f"{call.label}:{call.by.text}")[2]
    if design.recipe.smooths[call.text].skips_first_level:
        return f"the difference in {what} between {call.by.text} {level} and {coding.levels[0]}"
    return f"{what} for {call.by.text} {level}"


def smooth_test(row: pd.Series) -> str:
    if np.isnan(row.p_value):
        return f"edf = {row.edf:.2f}"
    if np.isinf(row.df_denominator):
        test = apa.chi_squared_test(row.df * row.statistic, row.df, row.p_value)
    else:
        test = apa.f_test(row.statistic, row.df, row.df_denominator, row.p_value)
    return f"edf = {row.edf:.2f}, {test}"


def _each(fit: Smoothed) -> Iterator[tuple[str, SmoothCall, pd.Series]]:
    calls = _calls(fit.design)
    for text, (label, row) in zip(fit.smooths.calls, fit.smooths.table.iterrows(), strict=True):
        yield str(label), calls[text], row


def smooth_findings(fit: Smoothed, level: float) -> list[str]:
    said = []
    for label, call, row in _each(fit):
        meaning = _meaning(call, fit.design, label)
        is_clear = row.p_value < 1 - level
        if call.factor:
            finding = "improved the fit" if is_clear else "did not clearly improve the fit"
        else:
            finding = "differed" if is_clear else "did not clearly differ"
            finding += " from zero" if call.by and "slope" in meaning else " from a flat one"
            finding = (
                finding
                if "difference" not in meaning
                else "was clear"
                if is_clear
                else "was not clear"
            )
        said.append(f"{meaning[0].upper()}{meaning[1:]} {finding} ({smooth_test(row)}).")
    if rest := len(said[_MOST_SMOOTHS:]):
        return [*said[:_MOST_SMOOTHS], f"We leave out the other {counted(rest, 'smooth')} here."]
    return said


def smooths_in_brief(fit: Smoothed) -> list[str]:
    """For the notes of a table."""
    tests = "; ".join(f"{label}, {smooth_test(row)}" for label, _, row in _each(fit))
    return [f"Smooths: {tests}."] if tests else []


def explain_smooths(model: Fitted) -> Iterator[tuple[str, str]]:
    """For each smooth of a `gam`, or for each of a posterior's parameters that belong to one."""
    if isinstance(model, Smoothed):
        for label, call, row in _each(model):
            size = f"It takes {row.edf:.1f} of at most {row.most_edf:.0f} degrees of freedom"
            is_line = not call.factor and len(call.numbers) == 1 and 0.9 < row.edf < _STRAIGHT
            size += ", so it is a straight line" if is_line else ""
            meaning = _meaning(call, model.design, label)
            yield label, f"This is {meaning}. {size}. {_where(call, model.design)}"
        return
    for name in model.parameters.names:
        if name.startswith("sds_"):
            yield (
                name,
                "How wiggly its smooth is, or how far its groups vary. Near 0 it is straight.",
            )
        elif name.startswith("bs_"):
            yield name, "Part of a smooth's straight trend, with no reading of its own."


def _where(call: SmoothCall, design: Design) -> str:
    names = ":".join(Predictors(design).read_by(call.variables))
    if call.is_random_effect:
        return "See .ranef()."
    groups = f"groups={':'.join(node.text for node in call.factor)!r}" if call.factor else ""
    return f"See .conditional_effects({names!r}).plot({groups})."


def additive_method(fit: Smoothed) -> list[str]:
    given = "take the smoothness as known" if fit.tests == ASYMPTOTIC else "allow for that"
    failure = [] if fit.converged else ["It did not converge, so the estimates are unreliable."]
    return [
        f"Smoothness was estimated by REML, and intervals {given}.",
        *serial_method(fit),
        *failure,
    ]


def serial_method(fit: Estimated) -> list[str]:
    if (written := fit.design.recipe.formula.autoregression) is None:
        return []
    within = (
        f" within each {':'.join(node.text for node in written.series)}" if written.series else ""
    )
    how = "an estimated" if written.rho is None else "a given"
    return [
        f"Errors followed an AR(1) over {written.time.text}{within}, with {how} correlation of "
        f"{fit.rho:.2f} between neighbouring rows."
    ]


def dependence_warning(found: Dependence, design: Design) -> str:
    time, formula = found.time.text, design.recipe.formula
    causes = []
    terms = [f"s({time}, {name.replace(':', ', ')}, bs = 'fs', m = 1)" for name in found.curved]
    if found.curved:
        causes.append(f"each {joined(found.curved)} has a curve of its own over {time}")
    if found.correlation:
        causes.append(f"neighbouring residuals are autocorrelated (r = {found.correlation:.2f})")
        series = ":".join(node.text for node in formula.grouping_variables)
        apart = "" if found.are_cells_series else ":<repetition>"
        terms.append(f"ar({time}, {series}{apart})")
    return (
        f"The model allows for no dependence over {time}, but {joined(causes)}. Its tests of the "
        f"smooths then reject too often. Add {joined(terms)}."
    )


def own_effects_warning(found: list[OwnEffect]) -> str:
    curved = {(term, group) for term, group, time in found if time}
    causes = list(dict.fromkeys(f"{term} differs by {group}" for term, group, _ in found))
    terms = [
        f"s({time}, {group.replace(':', ', ')}, by = {term}, bs = 'fs', m = 1)"
        if time
        else f"(0 + {term} | {group})"
        for term, group, time in found
        if time or (term, group) not in curved
    ]
    return (
        f"The effect of {joined(causes)}, which the model does not allow for. Its tests of that "
        f"effect then reject too often. Add {joined(terms)}."
    )


def band_sentence(differences: Differences) -> str:
    effect = differences.effect
    kind = "confidence" if effect.values.df is not None else "credible"
    each = "each curve" if differences.curves[1:] else "the curve"
    return (
        f"The {percent(effect.style.level)} {kind} band is simultaneous: it holds the whole of "
        f"{each} at once."
    )


def difference_sentences(differences: Differences) -> Iterator[str]:
    effect, along = differences.effect, differences.along
    band = f"{percent(effect.style.level)} simultaneous band"
    quantity = effect.quantity.removeprefix("Difference in ")
    place = effect.grid.columns.get_loc(along)
    seen = Predictors(effect.design).moments(along)

    def at(run: pd.DataFrame, row: int) -> str:
        return show(
            float(figure(run.iloc[row, place]))
            if abs(seen.mean) < 10 * seen.sd
            else run.iloc[row, place],
            seen,
        )

    for rows in differences.curves:
        keys = effect.grid.iloc[rows[0]][differences.keys]
        others = "".join(f", where {name} was {show(keys[name])}," for name in differences.keys[1:])
        start = f"The difference in {quantity} ({keys.iloc[0]}){others}"
        parts = []
        for run in differences.stretches(rows):
            peak = int(run.estimate.abs().argmax())
            size, *ends = apa.shared_decimals(*run.iloc[peak][["estimate", "lower", "upper"]])
            parts.append(
                f"{'above' if run.estimate.iloc[0] > 0 else 'below'} zero for {along} from "
                f"{at(run, 0)} to {at(run, -1)} (largest at {at(run, peak)}: {size}, {band} "
                f"[{ends[0]}, {ends[1]}])"
            )
        if parts:
            yield f"{start} was {joined(parts)}."
        else:
            yield f"{start} was nowhere clear: the {band} held zero all along {along}."
