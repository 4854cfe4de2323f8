"""What a fit found, in sentences with their intervals and tests, which claim no cause."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from regressax.designs.columns import Term
from regressax.designs.matrix import Design
from regressax.effects.display.captions import parameter_label
from regressax.effects.linear_predictors import varying
from regressax.inference.adjust import Adjustment
from regressax.inference.fitted import Fitted
from regressax.inference.summary import Style
from regressax.inference.uncertain import JointTest, Uncertain
from regressax.inference.variances import correlated_pairs
from regressax.parameters import MAIN
from regressax.words import counted, figure, joined

from . import apa, phrases
from .groups import varying_effects
from .phrases import Naming, Phrasing
from .statements import Statement, implied, level, point_estimates, statements

MOST_FINDINGS = 15


class Findings:
    def __init__(self, model: Fitted, table: pd.DataFrame, level: float, interval: str) -> None:
        self.model, self.table, self.level, self.kind = model, table, level, interval
        self.design: Design = model.design
        self.points = point_estimates(model)
        self.df = model.uncertain.as_printed().df
        self.names = Naming.for_a_paper(model.design.recipe)

    def of_formula(self, parameter: str, terms: Collection[Term] | None = None) -> list[str]:
        """The coefficients in one parameter's formula: by default of all its terms."""
        every = statements(self.model, self.points, self.names, parameter)
        said = [one for one in every if terms is None or one.reading.term in terms]
        readable = [one for one in said if not one.obstacle]
        found = [self._finding(one) for one in readable[:MOST_FINDINGS]]
        if rest := len(readable[MOST_FINDINGS:]):
            found.append(f"We leave out the other {counted(rest, 'coefficient')} here.")
        return [*found, *self._unreadable([one for one in said if one.obstacle])]

    def of_pairs(self, pairs: Sequence[Statement]) -> list[str]:
        """All the comparisons between some levels, adjusted together."""
        rows = self._rows(pairs, "tukey")
        return [
            self._change(said, row) for said, (_, row) in zip(pairs, rows.iterrows(), strict=True)
        ]

    def holds_zero(self, said: Statement) -> bool:
        _, lower, upper = self._ends(said)
        return not (lower > 0 or upper < 0)

    def _finding(self, said: Statement) -> str:
        if not said.changes:
            subject, values, after = level(self.model, self._ends(said), said.parameter)
            is_linear = said.parameter == MAIN and self.model.family.is_linear
            is_typical = varying(self.model, [said.parameter]) and not is_linear
            typical = ", in a typical group" if is_typical else ""
            return self._level(subject, values, f"{after}{said.where}{typical}")
        return self._change(said, self._row(said))

    def _row(self, said: Statement) -> pd.Series:
        """The table's, unless the comparison is not that of a coefficient as it stands."""
        if said.position is None or any(move.at_mean for move in said.reading.moves):
            return self._rows([said], "none").iloc[0]
        df = {} if self.df is None else {"df": self.df[said.position]}
        return pd.Series({**self.table.iloc[said.position], **df})

    def _rows(self, said: Sequence[Statement], adjust: str) -> pd.DataFrame:
        values, adjustment = self._values(said), Adjustment(adjust, np.zeros(len(said)))
        columns = values.summarise(Style(self.level), None, adjustment)._asdict()
        return pd.DataFrame(columns | values.details(adjustment) | {"df": values.df})

    def _values(self, said: Sequence[Statement]) -> Uncertain:
        weights = np.array([one.weights(self.model) for one in said])
        return self.model.uncertain.as_printed().combine(weights)

    def _ends(self, said: Statement) -> list[float]:
        return list(self._row(said)[["estimate", "lower", "upper"]])

    def _level(self, subject: str, values: Sequence[float], where: str) -> str:
        value, interval = self._numbers(values, "")
        detail = f" ({interval})" if interval else ""
        return f"{phrases.with_verb(subject, past=True)} {value}{where}{detail}."

    def _change(self, said: Statement, row: pd.Series) -> str:
        what = Phrasing.of(self.design, self.model.family, said.parameter)
        values, unit, direction = what.amounts(
            said.multiple * row[["estimate", "lower", "upper"]].astype(float)
        )
        value, interval = self._numbers(values, unit)
        value = value.removeprefix("-")  # which the direction says
        details = [interval or "the data cannot show its error"]
        if interval and self.df is not None:
            details.append(apa.t_test(row.statistic, row.df, row.p_value))
        claim = said.claim(what, value, direction, past=True)
        probabilities = implied(said, self.model, self.points).replace("That takes", "That took")
        return apa.sentences([f"{claim}{said.where} ({', '.join(details)}).", probabilities])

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
            pairs = {next(correlations): pair for pair in correlated_pairs(grouping)}
            pairs = {j: pair for j, pair in pairs.items() if not np.isnan(self.points[j])}
            if not spreads:
                continue
            related = ""
            if len(pairs) > 1:
                low, high = np.sort(self.points[list(pairs)])[[0, -1]]
                related = f", with correlations from {low:z.2f} to {high:z.2f}"
            for j, (a, b) in pairs.items() if len(pairs) == 1 else ():
                between = (
                    "them" if len(effects) == 2 else f"{effects[a].name} and {effects[b].name}"
                )
                related = f", with a correlation of {self._value(j)} between {between}"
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
