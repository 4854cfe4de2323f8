"""One plain sentence for each coefficient, worded from its `Reading`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from regressax.designs.matrix import Design, require_response
from regressax.designs.recipe import Variable
from regressax.designs.values import Array
from regressax.effects.grid import show
from regressax.effects.readings import Move, Reading, read_coefficients
from regressax.effects.scales import Transform, recognise
from regressax.formula.tree import Call, Name
from regressax.words import figure, joined

_LOG_STEPS = {"10% increase": 1.1, "1%": 1.01, "a doubling": 2.0}
_TRENDS = {".L": "linear", ".Q": "quadratic", ".C": "cubic"}


class Explained(NamedTuple):
    sentence: str
    comparison: dict[str, dict[Any, float]] | None
    """Weights on each variable's values. Their product, over predictions, is the coefficient."""


class _Change(NamedTuple):
    """A move in words, with the multiple of the coefficient that it stands for."""

    per: str
    high: str = ""
    low: str = ""
    multiple: float = 1.0
    log: bool = False


@dataclass(frozen=True, eq=False)
class Explainer:
    design: Design
    undetermined: Array
    """Directions in which the coefficients could move with no change in the fit, as columns."""

    def explain(self, estimates: Array) -> Iterator[Explained]:
        recipe = self.design.recipe
        for j, reading in enumerate(read_coefficients(recipe)):
            if np.isnan(estimates[j]):
                yield Explained(
                    "Not estimated: it is aliased, so the columns before it already hold all that "
                    "it does.",
                    None,
                )
            elif self.undetermined[j].any():
                partners = np.array(recipe.columns)[np.isnan(estimates)][self.undetermined[j] != 0]
                yield Explained(
                    "No simple reading: the data cannot separate it from "
                    f"{joined(partners.tolist())}, which "
                    f"is aliased; see {self._plot(reading)}.",
                    None,
                )
            elif reading.obstacle:
                cause = (
                    "it is one of several columns that together trace a curve"
                    if reading.obstacle == "curve"
                    else "the model has an interaction without the terms that it contains"
                )
                yield Explained(
                    f"No simple reading on its own, because {cause}; see {self._plot(reading)}.",
                    None,
                )
            else:
                yield Explained(
                    self._sentence(reading, float(estimates[j])), self._comparison(reading)
                )

    def _plot(self, reading: Reading) -> str:
        names = self.design.recipe.inputs_of(*(v.node for v, _ in reading.term.parts))
        return f".conditional_effects({repr(':'.join(names)) if names else ''}).plot()"

    def _transform(self, variable: Variable) -> Transform | None:
        return None if variable.coding else recognise(variable.node, self.design.recipe)

    def _sentence(self, reading: Reading, estimate: float) -> str:
        moves = sorted((m for m in reading.moves if m.differences), key=lambda m: m.role != "step")
        changes = [self._step(m.variable) if m.role == "step" else _compare(m) for m in moves]
        places = [move for move in reading.moves if not move.differences]
        where = self._where(places)
        if not changes:
            offset = ", before the offset is added" * bool(self.design.recipe.formula.offsets)
            return f"The expected {self._level(estimate)}{where or ' over all rows'}{offset}{self._far(places)}."

        claim = self._claim(changes, estimate)
        interacting = [move.variable.label for move in places if move.role == "held"]
        if interacting and not all(_is_average(move) for move in places):
            where += f" (a simple effect: it varies with {joined(interacting)})"
        elif len(self.design.recipe.variables) > len(reading.moves):
            where += ", with the other predictors held constant"
        scaled = math.prod(change.multiple for change in changes if not change.log)
        aside = (
            ""
            if math.isclose(scaled, 1)
            else f"; the coefficient is {figure(1 / scaled)} times that difference"
        )
        if not math.isclose(scaled, 1) and self._logged:
            aside += " in logs"
        return f"{claim}{where}{aside}{self._far(places)}."

    @property
    def _response(self) -> tuple[str, Transform | None]:
        """The response's name in a sentence, and its transform if amounts can be put in its units."""
        node = require_response(self.design.recipe.formula)
        found = recognise(node, self.design.recipe)
        if found is None or found.bend not in (1, "log") or found.inner_scale < 0:
            return node.text, None
        return _inside(found), found

    @property
    def _logged(self) -> bool:
        transform = self._response[1]
        return transform is not None and transform.bend == "log"

    def _level(self, estimate: float) -> str:
        node = require_response(self.design.recipe.formula)
        transform = recognise(node, self.design.recipe)
        level = f"{node.text} is {figure(estimate, 4)}"
        if transform is None or isinstance(node, Name) or self.design.recipe.formula.offsets:
            return level
        kind = "mean" if transform.bend == 1 else "median"
        return (
            f"{level} (a {kind} {transform.column} of {figure(float(transform.undo(estimate)), 4)})"
        )

    def _amount(self, value: float) -> tuple[str, str]:
        """A difference on the model's scale in the response's own terms, and its direction."""
        transform = self._response[1]
        raw = value / transform.scale if transform else value
        direction = "lower" if raw < 0 else "higher"
        if self._logged:
            change = abs(100 * math.expm1(min(raw, 700)))
            if raw > math.log(100):
                return f"{figure(math.exp(min(raw, 700)))} times", "as high"
            return (f"{change:.1f}%" if 10 <= change < 1000 else f"{figure(change)}%"), direction
        if transform and (unit := self._in_sds(transform)):
            return (
                f"{figure(abs(raw))} ({figure(abs(value) * unit)} standard deviations)",
                direction,
            )
        return figure(abs(raw)), direction

    def _claim(self, changes: Sequence[_Change], estimate: float) -> str:
        *inner, last = changes
        name, total = self._response[0], estimate * math.prod(change.multiple for change in changes)
        subject = f"the median {name}" if self._logged else f"the expected {name}"
        for change in inner:
            if change.per:
                subject = (
                    f"the factor by which {subject} changes per {change.per}"
                    if self._logged
                    else f"the change in {subject} per {change.per}"
                )
            else:
                link = "ratio of" if self._logged else "difference in"
                subject = f"the {link} {subject} ({change.high} {'over' if self._logged else 'minus'} {change.low})"
        amount, direction = self._amount(total)
        if not last.per:
            than = "as" if direction == "as high" else "than"
            return f"T{subject[1:]} is {amount} {direction} for {last.high} {than} for {last.low}"
        claim = f"T{subject[1:]} is {amount} {direction} for each {last.per}"
        if last.log and not inner:
            (_, first), *others = _LOG_STEPS.items()
            steps = (
                f"{self._amount(total * math.log(f, first))[0]} for {label}" for label, f in others
            )
            claim += f" ({', '.join(steps)})"
        return claim

    def _in_sds(self, transform: Transform) -> int:
        """1 or 2 if a unit of this is that many standard deviations of its column, else 0."""
        moments = self.design.profile.moments.get(Name(transform.column).text)
        sds = [
            s["scale"]
            for text, s in self.design.recipe.learned.items()
            if text.startswith("scale(")
        ]
        sds += [
            s["scale"] / 2
            for text, s in self.design.recipe.learned.items()
            if text.startswith("rescale(")
        ]
        sds += [
            s["value"] for text, s in self.design.recipe.learned.items() if text.startswith("sd(")
        ]
        if transform.bend != 1 or transform.scale == 1:
            return 0
        # An sd learned before incomplete rows went is near, but not equal to, that of the rest.
        genuine = [
            sd for sd in sds if moments is None or math.isclose(sd, moments.sd, rel_tol=0.25)
        ]
        return next(
            (k for k in (1, 2) for sd in genuine if math.isclose(k * sd * abs(transform.scale), 1)),
            0,
        )

    def _step(self, variable: Variable) -> _Change:
        transform = self._transform(variable)
        if transform and transform.bend == "log" and transform.inner_scale > 0:
            (label, factor), *_ = _LOG_STEPS.items()
            return _Change(
                f"{label} in {_inside(transform)}",
                multiple=transform.scale * math.log(factor),
                log=True,
            )
        if transform is None or transform.bend != 1:
            return _Change(f"increase of 1 in {variable.label}")
        size = figure(1 / abs(transform.scale))
        if sds := self._in_sds(transform):
            size = f"{['one standard deviation', 'two standard deviations'][sds - 1]} ({size})"
        return _Change(
            f"{'increase' if transform.scale > 0 else 'decrease'} of {size} in {transform.column}"
        )

    def _zero(self, variable: Variable) -> tuple[str, float] | None:
        """The column, and its value, at which a numeric variable is zero."""
        node, recipe = variable.node, self.design.recipe
        if isinstance(node, Call) and node.function in ("poly", "ns", "bs"):
            state, names = recipe.learned[node.text], recipe.inputs_of(node)
            if (
                node.arguments[0][1] != Name(names[0])
                or state.get("intercept")
                or "centres" in state
            ):
                return None
            return names[0], state.get("knots", [0.0])[0]
        transform = self._transform(variable)
        at = float(transform.undo(0)) + 0.0 if transform else math.nan
        return (transform.column, at) if transform and math.isfinite(at) else None

    def _where(self, moves: Sequence[Move]) -> str:
        points, averages = {}, []
        zeros = {move: self._zero(move.variable) for move in moves if not move.variable.coding}
        for move in moves:
            variable, zero = move.variable, zeros.get(move)
            if variable.coding:
                if _is_average(move):
                    averages.append(f"the levels of {variable.label} (equally)")
                elif np.count_nonzero(move.weights) == 1:
                    points[_side(move, move.weights)] = None
                else:
                    averages.append(_side(move, move.weights))
            elif zero is None:
                orthogonal = "centres" in self.design.recipe.learned.get(variable.label, {})
                if orthogonal:
                    averages.append(
                        "the observed values of "
                        f"{joined(self.design.recipe.inputs_of(variable.node))}"
                    )
                else:
                    points[f"{variable.label} = 0"] = None
            elif any(other and other[0] == zero[0] and other != zero for other in zeros.values()):
                points[f"{variable.label} = 0"] = None
            else:
                points[f"{zero[0]} = {show(zero[1])}{self._landmark(variable, *zero)}"] = None
        clauses = [f" when {joined(list(points))}"] * bool(points) + [
            f" averaged over {joined(averages)}"
        ] * bool(averages)
        return ",".join(clauses) if points else f",{clauses[0]}" if clauses else ""

    def _landmark(self, variable: Variable, column: str, value: float) -> str:
        mean = self.design.profile.moments[Name(column).text]
        centred = variable.label in (
            f"{f}({Name(column).text})" for f in ("center", "scale", "rescale")
        )
        return " (its mean)" if centred or (value and math.isclose(value, mean.mean)) else ""

    def _far(self, moves: Sequence[Move]) -> str:
        """A caution for each value that lies over a standard deviation beyond the data."""
        far = {}
        for column, value in filter(
            None, (self._zero(m.variable) for m in moves if not m.variable.coding)
        ):
            seen = self.design.profile.moments.get(Name(column).text)
            if seen and not seen.low - seen.sd <= value <= seen.high + seen.sd:
                far[
                    f"{column} = {show(value)} is far outside the data ({show(seen.low)} to "
                    f"{show(seen.high)})"
                ] = None
        return (
            f"; note that {joined(list(far), 3)}, so this is an extrapolation, which center() "
            "would avoid"
            if far
            else ""
        )

    def _comparison(self, reading: Reading) -> dict[str, dict[Any, float]] | None:
        found: dict[str, dict[Any, float]] = {}
        for move in reading.moves:
            variable, transform = move.variable, self._transform(move.variable)
            if variable.coding:
                pairs = zip(variable.coding.levels, move.weights.tolist(), strict=True)
                name, weights = variable.label, {level: weight for level, weight in pairs if weight}
            elif transform and move.role == "step":
                start = self.design.profile.moments[variable.label].mean
                name, weights = (
                    transform.column,
                    {float(transform.undo(start + k)): w for k, w in ((1, 1.0), (0, -1.0))},
                )  # type: ignore[misc]
            elif move.role == "held" and (zero := self._zero(variable)):
                name, weights = zero[0], {zero[1]: 1.0}  # type: ignore[dict-item]
            else:
                return None
            if found.setdefault(name, weights) != weights:
                return None
        return found


def _inside(transform: Transform) -> str:
    """What the log was taken of, up to a factor, which percentages do not see."""
    shift = transform.inner_shift / transform.inner_scale
    return (
        f"({transform.column} {'-+'[shift > 0]} {figure(abs(shift))})"
        if shift
        else transform.column
    )


def _is_average(move: Move) -> bool:
    return bool(move.variable.coding) and bool(np.allclose(move.weights, move.weights[0]))


def _compare(move: Move) -> _Change:
    weights, label = move.weights, move.variable.label
    coding = move.variable.coding
    assert coding is not None
    level = np.abs(weights + 1 / len(weights) - 1) < 1e-9
    if coding.kind == "sum":
        return _Change(
            "", _side(move, 1.0 * level), f"the unweighted mean of all levels of {label}"
        )
    total = float(weights[weights > 0].sum())
    high, low = (_side(move, np.maximum(sign * weights, 0) / total) for sign in (1, -1))
    if coding.kind == "polynomial":
        suffix = coding.labels[int(np.argmax(weights @ coding.values))]
        low += f" (the {_TRENDS.get(suffix, f'degree-{suffix[1:]}')} trend across its levels)"
    return _Change("", high, low, 1 / total)


def _side(move: Move, shares: Array) -> str:
    """Some levels of a factor, with shares that add up to one."""
    assert move.variable.coding is not None
    label = move.variable.label
    chosen: Mapping[str, float] = {
        name: s for name, s in zip(move.variable.coding.levels, shares, strict=True) if s
    }
    if len(chosen) == 1:
        return f"{label} = {next(iter(chosen))}"
    if np.allclose(list(chosen.values()), 1 / len(chosen)):
        return f"the mean of {label} = {joined(list(chosen))}"
    return f"the weighted mean of {label} = {joined([f'{name} ({figure(s, 2)})' for name, s in chosen.items()])}"
