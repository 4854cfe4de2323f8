"""A results paragraph that says what was fitted and found, and claims no cause."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from regressax.designs.matrix import Design, require_response
from regressax.effects.captions import parameter_label
from regressax.effects.linear_predictors import varying
from regressax.inference.adjust import Adjustment
from regressax.inference.fitted import Fitted
from regressax.inference.summary import Style
from regressax.inference.tables import group_counts
from regressax.inference.uncertain import JointTest, Uncertain
from regressax.inference.variances import correlated_pairs
from regressax.parameters import MAIN
from regressax.present.summaries.least_squares import describe_codings
from regressax.words import counted, figure, joined

from . import apa, phrases
from .groups import varying_effects
from .phrases import Naming, Phrasing
from .statements import Statement, implied, level, point_estimates, statements

_MOST_FINDINGS = 15


def paragraph(
    model: Fitted,
    kind: str,
    methods: Sequence[str],
    table: pd.DataFrame,
    level: float,
    interval: str = "confidence interval",
) -> str:
    """`kind` follows "We fitted a", `methods` are whole sentences, and `table` is `.tidy()`."""
    reporter = _Paragraph(model, table, level, interval)
    said = [*_opening(model, kind), *methods, *reporter.findings(MAIN), *reporter.variances()]
    for name, recipe in model.design.recipe.parameters.items():
        if recipe.predictors:
            label = parameter_label(model.family, name)
            said.append(f"The model let the {label} vary with {joined(recipe.predictors)}.")
        said += reporter.findings(name)
    return apa.sentences(said)


def _opening(model: Fitted, kind: str) -> list[str]:
    design, formula = model.design, model.design.recipe.formula
    name, outcomes = require_response(formula).text, design.recipe.outcomes
    groups = f" from {joined(group_counts(model))}" if formula.groups else ""
    dropped = f", after dropping {design.dropped:,} with missing values" if design.dropped else ""
    found = [
        f"We fitted a {kind} of {name} (formula: {formula.text.strip()}) to "
        f"{counted(design.nobs, 'observation')}{groups}{dropped}."
    ]
    if outcomes and design.outcome == "binary":
        found.append(f"The event was {outcomes[1]}, as against {outcomes[0]}.")
    elif outcomes:
        found.append(f"Its levels ran from {outcomes[0]} to {outcomes[-1]}.")
    for label, how in describe_codings(design).items():
        factor = phrases.plain_name(design.recipe.all_variables[label].node)
        found.append(f"The factor {factor} had {how.replace(', baseline', ', with baseline')}.")
    if design.weights:
        found.append(f"Observations were weighted by {design.weights}.")
    return found


class _Paragraph:
    def __init__(self, model: Fitted, table: pd.DataFrame, level: float, interval: str) -> None:
        self.model, self.table, self.level, self.kind = model, table, level, interval
        self.design: Design = model.design
        self.points = point_estimates(model)
        self.df = model.uncertain.as_printed().df
        self.names = Naming.for_a_paper(model.design.recipe)

    def findings(self, parameter: str) -> list[str]:
        """Of the coefficients in one parameter's formula."""
        said = list(statements(self.model, self.points, self.names, parameter))
        readable = [one for one in said if not one.obstacle]
        found = [self._finding(one) for one in readable[:_MOST_FINDINGS]]
        if rest := len(readable[_MOST_FINDINGS:]):
            found.append(f"We leave out the other {counted(rest, 'coefficient')} here.")
        return [*found, *self._unreadable([one for one in said if one.obstacle])]

    def _finding(self, said: Statement) -> str:
        response = Phrasing.of(self.design, self.model.family, said.parameter)
        if not said.changes:
            subject, values, after = level(self.model, self._ends(said), said.parameter)
            is_linear = said.parameter == MAIN and self.model.family.is_linear
            is_typical = varying(self.model, [said.parameter]) and not is_linear
            typical = ", in a typical group" if is_typical else ""
            return self._level(subject, values, f"{after}{said.where}{typical}")
        probabilities = implied(said, self.model, self.points).replace("That takes", "That took")
        return apa.sentences([self._change(said, response), probabilities])

    def _row(self, said: Statement) -> pd.Series:
        """The table's, unless the comparison was moved into the data."""
        if not any(move.at_mean for move in said.reading.moves):
            return self.table.iloc[said.position]
        values = self._values([said])
        columns = values.summarise(Style(self.level))._asdict()
        return pd.DataFrame(columns | values.details(Adjustment.none(1))).iloc[0]

    def _values(self, said: Sequence[Statement]) -> Uncertain:
        weights = np.array([one.weights(self.model) for one in said])
        return self.model.uncertain.as_printed().combine(weights)

    def _ends(self, said: Statement) -> list[float]:
        return list(self._row(said)[["estimate", "lower", "upper"]])

    def _level(self, subject: str, values: Sequence[float], where: str) -> str:
        value, interval = self._numbers(values, "")
        detail = f" ({interval})" if interval else ""
        return f"The {subject} was {value}{where}{detail}."

    def _change(self, said: Statement, what: Phrasing) -> str:
        values, unit, direction = what.amounts([end * said.multiple for end in self._ends(said)])
        value, interval = self._numbers(values, unit)
        value = value.removeprefix("-")  # which the direction says
        details = [interval or "the data cannot show its error"]
        if interval and self.df is not None:
            row = self._row(said)
            df = row.get("df", self.df[said.position])
            details.append(apa.t_test(row.statistic, df, row.p_value))
        claim = said.claim(what, value, direction, past=True)
        return f"{claim}{said.where} ({', '.join(details)})."

    def _numbers(self, values: Sequence[float], unit: str) -> tuple[str, str]:
        """An estimate, and its interval if it has one."""
        if np.isnan(values[1:]).any():
            return figure(values[0]) + unit, ""
        estimate, lower, upper = apa.shared_decimals(values[0], *sorted(values[1:]))
        suffix = unit if unit == "%" else ""
        return estimate + unit, apa.interval(lower + suffix, upper + suffix, self.level, self.kind)

    def _unreadable(self, said: Sequence[Statement]) -> list[str]:
        """A curve is tested as a whole. Anything else is only named, with the reason."""
        recipe, found = self.design.recipe, []
        curves: dict[tuple[str, ...], list[Statement]] = {}
        others: dict[str, list[str]] = {}
        for one in said:
            nodes = [variable.node for variable, _ in one.reading.term.parts]
            if "aliased" in one.obstacle:
                cause = (
                    "the data lack the combinations that would tell them apart, so some are aliased"
                )
            elif one.reading.obstacle == "curve":
                curves.setdefault(tuple(sorted(recipe.inputs_of(*nodes))), []).append(one)
                continue
            else:
                cause = one.obstacle
            term = " by ".join(map(phrases.plain_name, nodes)) or "the intercept"
            others.setdefault(cause, []).append(term)
        found += [self._curve(inputs, parts) for inputs, parts in curves.items()]
        for cause, terms in others.items():
            named = joined(list(dict.fromkeys(terms)))
            found.append(f"We leave out coefficients of {named}, because {cause}.")
        return found

    def _curve(self, inputs: Sequence[str], parts: Sequence[Statement]) -> str:
        """Its coefficients are tested together, where the predictors that change it are held."""
        recipe = self.design.recipe
        moves = {move.variable.label: move for one in parts for move in one.reading.moves}.values()
        held = [m for m in moves if not set(recipe.inputs_of(m.variable.node)) & set(inputs)]
        within = recipe.inputs_of(*(m.variable.node for m in moves if m.role == "within"))
        along = [name for name in inputs if name not in within] or inputs
        what = along[0] if len(along) == 1 else f"the interaction of {joined(along)}"
        each = f" for each level of {joined(within)}" if along != inputs and within else ""
        start = f"The relation with {what} was modelled as a curve{each}"
        end = "whose single coefficients have no reading of their own"
        if self.df is None or not all(one.reading.moves for one in parts):
            return f"{start}, {end}."
        if np.isnan((test := self._values(parts).joint_test()).p_value):
            return f"{start}, {end}."
        if not held:
            return f"{start} ({joint_test(test)}), {end}."
        others = joined(recipe.inputs_of(*(move.variable.node for move in held)))
        return (
            f"{start}, {end}. The model let it vary with {others}, so we tested it"
            f"{phrases.place(held, self.design, self.names)} ({joint_test(test)})."
        )

    def variances(self) -> list[str]:
        parameters, found = self.model.parameters, []
        sds, correlations = (iter(parameters.positions(block)) for block in ("sd", "cor"))
        for grouping in self.design.recipe.groupings:
            effects = varying_effects(self.model, grouping, self.names)
            spreads = [
                f"{self._value(j, effect.multiple)} for {effect.name}"
                for effect in effects
                if not np.isnan(self.points[j := next(sds)])
            ]
            links = [
                f"{self._value(j)} between {effects[a].name} and {effects[b].name}"
                for a, b in correlated_pairs(grouping)
                if not np.isnan(self.points[j := next(correlations)])
            ]
            if not spreads:
                continue
            noun = "a correlation" if len(links) == 1 else "correlations"
            related = f", with {noun} of {joined(links, 4)}" if links else ""
            found.append(
                f"Across the levels of {grouping.name}, the standard deviation on the model's "
                f"scale was {joined(spreads)}{related}."
            )
        for name in self.model.family.parameter_names:
            label = parameter_label(self.model.family, name)
            finite = [j for j in parameters.positions(name) if np.isfinite(self.points[j])]
            found += [f"The {label} was {self._value(j)}." for j in finite]
        return found

    def _value(self, j: int, multiple: float = 1) -> str:
        if j >= len(self.table):
            return figure(multiple * self.points[j])
        ends = self.table.iloc[j][["estimate", "lower", "upper"]]
        value, interval = self._numbers(list(multiple * ends), "")
        return f"{value} ({interval})" if interval else value


def joint_test(test: JointTest) -> str:
    if np.isinf(test.df_denominator):
        return apa.chi_squared_test(test.df * test.statistic, test.df, test.p_value)
    return apa.f_test(*test)
