"""The frozen recipe: all that was learned from the data, and enough to rebuild any row."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError, unknown
from regressax.formula.algebra import MAX_COLUMNS
from regressax.formula.read import for_categories, read_formula
from regressax.formula.terms import Formula, penalised_term
from regressax.formula.tree import Node
from regressax.words import counted

from .codings import Coding, coding_record, make_coding, read_coding
from .columns import Part, Term, Variable, choose_parts, too_wide
from .data.table import Column, Table, read_table
from .data.values import Factor, Levels, Logical, Value, as_factor, is_missing, payload
from .expressions.derived import factored
from .expressions.evaluate import Learned, Scope, inputs_of_all, require_numbers, undefined
from .grouping import Grouping
from .groups import ONE_LEVEL, GroupLevels, groupings_of
from .smooths.smooth import Smooth, SmoothTerm

MAX_GROUP_COLUMNS = 256
MAX_VARIANCES = 2500
MAX_SMOOTH_COLUMNS = 600

Input = Levels | Literal["number", "logical", "groups"]
"""What a column holds. One that only names groups may be of any kind."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to turn rows into a model's columns. Using it never learns anything."""

    formula: Formula
    learned: Learned
    inputs: Mapping[str, Input]
    """The kind of each column of the data that the formula reads."""
    all_variables: Mapping[str, Variable]
    """Those of the group terms and of other parameters' formulas too."""
    groups: Mapping[str, GroupLevels] = field(default_factory=dict)
    outcomes: tuple[str, ...] = ()
    """The response's levels, if it has any."""
    smooths: Mapping[str, Smooth] = field(default_factory=dict)
    """By the text of each call."""

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """Those of the population-level terms."""
        return {node.text: self.all_variables[node.text] for node in self.formula.variables}

    @cached_property
    def groupings(self) -> tuple[Grouping, ...]:
        groupings = []
        for name, groups in self.groups.items():
            terms = [term for term in self.formula.groups if term.group == name]
            first = [term.id for term in terms].index
            places = {term: first(term.id) if term.id else i for i, term in enumerate(terms)}
            terms.sort(key=places.__getitem__)
            effects = tuple(self._part(term.effects) for term in terms)
            groupings.append(Grouping(name, groups, effects, tuple(terms)))
        return tuple(groupings)

    @cached_property
    def smoothing(self) -> Grouping | None:
        """The penalised columns of every formula's own smooths, as a factor with one level."""
        terms = tuple(
            penalised_term(call, part.parameter)
            for part in (self.formula, *self.formula.parameters.values())
            for call in part.smooths
            if not call.is_fixed
        )
        effects = tuple(self._part(term.effects) for term in terms)
        return Grouping("smooths", ONE_LEVEL, effects, terms) if terms else None

    @property
    def penalised(self) -> tuple[Grouping, ...]:
        """Every factor that an engine gives effects: the groupings, then any smoothing."""
        return (*self.groupings, self.smoothing) if self.smoothing else self.groupings

    @property
    def all_smooths(self) -> list[SmoothTerm]:
        """The penalised part of each, whether it is the population's or a grouping's."""
        return [term for g in self.penalised for part in g.effects for term in part.smooth_terms]

    def penalised_parts(self, parameter: str) -> list["Recipe"]:
        """Those of one formula's own smooths."""
        pairs = (
            zip(self.smoothing.terms, self.smoothing.effects, strict=True) if self.smoothing else ()
        )
        return [part for term, part in pairs if term.parameter == parameter]

    @cached_property
    def parameters(self) -> dict[str, "Recipe"]:
        """The population-level columns of each of the family's parameters that has a formula."""
        return {name: self._part(formula) for name, formula in self.formula.parameters.items()}

    def _part(self, formula: Formula) -> "Recipe":
        return Recipe(formula, self.learned, self.inputs, self.all_variables, smooths=self.smooths)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        terms = [Term((), range(1))] if self.formula.intercept else []
        start = len(terms)
        for parts in choose_parts(self.formula, self.variables):
            width = math.prod(len(part.suffixes) for part in parts)
            terms.append(Term(parts, range(start, start := start + width)))
            if start > MAX_COLUMNS:
                raise too_wide(f"The term {terms[-1].label} has {counted(width, 'column')}")
        return tuple(terms)

    @cached_property
    def smooth_terms(self) -> tuple[SmoothTerm, ...]:
        """Their columns follow those of the other `terms`."""
        terms, start = [], self.terms[-1].columns.stop if self.terms else 0
        for call in self.formula.smooths:
            parts = tuple(Part(self.variables[n.text], indicators=True) for n in call.variables)
            term = SmoothTerm(parts, range(0), call, self.smooths[call.text])
            terms.append(replace(term, columns=range(start, start := start + len(term.names))))
        return tuple(terms)

    @property
    def all_terms(self) -> tuple[Term, ...]:
        return *self.terms, *self.smooth_terms

    @cached_property
    def columns(self) -> tuple[str, ...]:
        intercept = "Intercept" if self.formula.plain_intercept else "(Intercept)"
        return tuple(name or intercept for term in self.all_terms for name in term.names)

    @cached_property
    def parametric(self) -> "Recipe":
        """Without the smooths, whether they are the population's or a grouping's."""

        def bare(formula: Formula) -> Formula:
            groups = tuple(term for term in formula.groups if not term.smooth)
            parameters = {name: bare(own) for name, own in formula.parameters.items()}
            shared = formula.shared and bare(formula.shared)
            return replace(formula, smooths=(), groups=groups, parameters=parameters, shared=shared)

        formula = bare(self.formula)
        groups = {name: own for name, own in self.groups.items() if name in groupings_of(formula)}
        variables = {node.text: self.all_variables[node.text] for node in formula.all_variables}
        return replace(self, formula=formula, all_variables=variables, groups=groups, smooths={})

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns of the data that a prediction needs."""
        return self.inputs_of(*self.formula.variables, *self.formula.offsets)

    @property
    def slopes(self) -> range:
        """The columns but the intercept's."""
        return range(1 if self.formula.intercept else 0, len(self.columns))

    @property
    def labelled(self) -> set[str]:
        """The columns of the data that hold labels."""
        names = {name for name, kind in self.inputs.items() if kind not in ("number", "logical")}
        return names | factored([*self.formula.all_variables, *self.formula.grouping_variables])

    @cached_property
    def curves(self) -> set[str]:
        """The variables that cannot move alone: they have several columns, or share their data."""
        inputs = {label: self.inputs_of(v.node) for label, v in self.variables.items()}
        uses = Counter(name for names in inputs.values() for name in names)
        shared = {label for label, names in inputs.items() if any(uses[n] > 1 for n in names)}
        shared |= {node.text for call in self.formula.smooths for node in call.numbers}
        return shared | {label for label, v in self.variables.items() if v.width > 1}

    @property
    def codings(self) -> dict[str, Coding]:
        return {label: v.coding for label, v in self.all_variables.items() if v.coding}

    def check_width(self) -> None:
        """Refuse too wide a design now, and not on first use."""
        parts = [self._part(formula) for formula in self.formula.predictors[1:]]
        if (width := sum(len(recipe.columns) for recipe in [self, *parts])) > MAX_COLUMNS:
            raise too_wide(f"The formula makes {counted(width, 'column')}")
        if self.smoothing and (width := len(self.smoothing.columns)) > MAX_SMOOTH_COLUMNS:
            raise RegressaxError(
                f"The smooths have {width:,} columns; the limit is {MAX_SMOOTH_COLUMNS:,}. Lower k "
                "or, for a factor g with many levels, replace s(x, by = g) by s(x, g, bs = 'fs')."
            )
        sizes = [size for grouping in self.groupings for size in grouping.blocks]
        variances = sum(size * (size + 1) // 2 for size in sizes)
        if sum(sizes) > MAX_GROUP_COLUMNS or variances > MAX_VARIANCES:
            raise RegressaxError(
                f"The group terms have {counted(sum(sizes), 'column')}, with {variances:,} "
                f"standard deviations and correlations; the limits are {MAX_GROUP_COLUMNS:,} and "
                f"{MAX_VARIANCES:,}. For a factor g with many levels, write (1 | h) + (1 | h:g) in "
                "place of (g | h)."
            )

    def inputs_of(self, *nodes: Node) -> tuple[str, ...]:
        return tuple(inputs_of_all(nodes, self.inputs))

    def recoded(self, scheme: str) -> "Recipe":
        variables = {
            label: replace(v, coding=v.coding and make_coding(scheme, v.coding.levels))
            for label, v in self.all_variables.items()
        }
        return replace(self, all_variables=variables)

    def build(self, data: Any) -> Array:
        """The design matrix of new data. A row with a missing value is all NaN."""
        return self.rows(self.read(data))[0]

    def read(self, data: Any, nodes: Sequence[Node] | None = None) -> Table:
        """The predictors in new data, or what some `nodes` read, as they were at fit time."""
        names = self.predictors if nodes is None else self.inputs_of(*nodes)
        return self.conform(read_table(data, names, self.labelled))

    def conform(self, table: Table) -> Table:
        columns = {n: _conform(n, column, self.inputs[n]) for n, column in table.columns.items()}
        return replace(table, columns=columns)

    def rows(self, table: Table) -> tuple[Array, Array]:
        """The design matrix and the offset of a table from `read`."""
        values, missing = self.evaluate(table, [*self.formula.variables, *self.formula.offsets])
        columns = self.build_columns(values, len(table))
        columns[:, missing] = np.nan
        offsets = (require_numbers(node, values[node.text]) for node in self.formula.offsets)
        return columns.T, sum(offsets, np.zeros(len(table)))

    def evaluate(self, table: Table, nodes: Sequence[Node]) -> tuple[dict[str, Value], Array]:
        """Some variables' values by label, and the rows where any is missing.

        A grid may hold a derived factor itself, under its label, in place of its columns.
        """
        scope = Scope(table.columns, self.learned)
        missing = np.zeros(len(table), dtype=bool)
        values: dict[str, Value] = {}
        for node in nodes:
            if node.text in table.columns and node.text not in self.inputs:
                values[node.text] = table.columns[node.text]
                missing |= is_missing(values[node.text])
                continue
            values[node.text] = scope.rows(node, len(table))
            if flaws := scope.flaws(node, values[node.text]):
                if flaws[1].any():
                    raise undefined(node, int(flaws[1].sum()))
                missing |= flaws[0]
        return values, missing

    def extrapolated(self, table: Table) -> Array:
        """The rows in which a smooth is asked for a value outside its fitted range."""
        found = np.zeros(len(table), dtype=bool)
        for call in self.formula.all_smooths:
            if not call.is_random_effect and set(self.inputs_of(*call.numbers)) <= set(
                table.columns
            ):
                values = self.evaluate(table, call.numbers)[0].values()
                found |= self.smooths[call.text].is_outside(np.array([payload(v) for v in values]))
        return found

    def build_columns(self, values: Mapping[str, Value], n: int) -> Array:
        """The design, one column to a row, which is the order that it is built and read in."""
        columns = np.empty((len(self.columns), n))
        for term in self.all_terms:
            columns[term.columns.start : term.columns.stop] = term.build(values)
        return columns

    def to_json(self) -> str:
        return json.dumps(
            {
                "formula": self.formula.text,
                "dot": self.formula.dot,
                "learned": self.learned,
                "inputs": {
                    n: k if isinstance(k, str) else asdict(k) for n, k in self.inputs.items()
                },
                "variables": {
                    label: coding_record(v.coding) if v.coding else v.width
                    for label, v in self.all_variables.items()
                },
                "parameters": {name: f.text for name, f in self.formula.parameters.items()},
                "groups": {name: [g.names, g.cells.tolist()] for name, g in self.groups.items()},
                "outcomes": self.outcomes,
                "is_choice": self.formula.shared is not None,
                "labels": self.formula.labels,
                "smooths": {text: smooth.record() for text, smooth in self.smooths.items()},
            }
        )

    @classmethod
    def from_json(cls, text: str) -> "Recipe":
        record = json.loads(text)
        inputs: dict[str, Input] = {
            name: Levels.from_record(kind) if type(kind) is dict else kind
            for name, kind in record["inputs"].items()
        }
        header = dict.fromkeys([*record["dot"], *inputs])
        spare = set(header) - set(record["dot"])
        formula = read_formula(
            record["formula"], header, spare, record.get("parameters"), record.get("labels", ())
        )
        if record.get("is_choice"):
            formula = for_categories(formula, list(formula.parameters))
        variables = {}
        for node in formula.all_variables:
            saved = record["variables"][node.text]
            coding = read_coding(saved) if isinstance(saved, dict) else None
            variables[node.text] = Variable(node, coding, 1 if coding else saved)
        groups = {}
        for name, nodes in groupings_of(formula).items():
            names, cells = record["groups"][name]
            groups[name] = GroupLevels(nodes, list(map(tuple, names)), np.array(cells))
        outcomes = tuple(record.get("outcomes", ()))
        smooths = {text: Smooth.from_record(s) for text, s in record.get("smooths", {}).items()}
        return cls(formula, record["learned"], inputs, variables, groups, outcomes, smooths)


def _conform(name: str, column: Column, kind: Input) -> Column:
    if kind == "groups":
        return column
    if isinstance(kind, Levels):
        factor = as_factor(column)
        labels = kind.extended(factor.present())
        if kind.ordered and len(labels) > len(kind.labels):
            raise unknown(f"level of {name}", labels[-1], kind.labels)
        return Factor(factor.codes_in(labels), replace(kind, labels=labels))
    if isinstance(column, Factor) and column.levels.order == "number":
        return column  # IDs too long for floats, which the formula only takes as labels
    if isinstance(column, Factor) and not is_missing(column).all():
        raise RegressaxError(
            f"Column {name!r} held {'numbers' if kind == 'number' else 'True and False'} when the "
            f"model was fitted, but now holds text such as {column.present()[0]!r}. Convert it."
        )
    values = np.full(len(column.codes), np.nan) if isinstance(column, Factor) else payload(column)
    if kind == "number":
        return values
    if not np.isin(values[~np.isnan(values)], (0, 1)).all():
        raise RegressaxError(f"Column {name!r} held True and False at fit time. Give it those.")
    return Logical(values.astype(float))
