"""Row labels for readers, made from the design: `c2_phonation: voiceless`."""

from collections.abc import Mapping
from itertools import pairwise

from regressax.designs.codings import Coding
from regressax.designs.columns import Part
from regressax.designs.data.values import TRUTH
from regressax.designs.expressions.functions import bind
from regressax.designs.recipe import Recipe
from regressax.effects.display.captions import parameter_label
from regressax.effects.linear_predictors import link_of
from regressax.errors import RegressaxError, unknown
from regressax.families import Family
from regressax.formula.algebra import is_condition
from regressax.formula.terms import variables_in
from regressax.formula.tree import Call, Name, Node
from regressax.inference.variances import correlated_pairs
from regressax.parameters import MAIN, block_of
from regressax.present.prose.phrases import TRENDS

TIMES = " \N{MULTIPLICATION SIGN} "
_WRAPPERS = ("I", "C", "factor", "as.factor", "ordered", "relevel", "as.character", "cut")
_BASES = {"poly": "degree", "ns": "spline", "bs": "spline"}


class Renamer:
    """Gives the user's label for a piece of text, and notices labels that nothing asked for."""

    def __init__(self, labels: Mapping[str, str] | None = None) -> None:
        if not isinstance(labels, Mapping | None):
            raise RegressaxError("`labels` maps names to labels, as in {'rt': 'Time (ms)'}.")
        self._labels = {str(name): str(label) for name, label in (labels or {}).items()}
        self._asked: dict[str, None] = {}

    def __call__(self, text: str, *other_names: str) -> str:
        names = [*other_names, text]
        self._asked |= dict.fromkeys(names)
        return next((self._labels[name] for name in names if name in self._labels), text)

    def require_all_used(self) -> None:
        for name in self._labels:
            if name not in self._asked:
                raise unknown("name in `labels`", name, filter(None, self._asked))


def variable_label(node: Node, rename: Renamer) -> str:
    """Without the calls that only say how it is coded."""
    if isinstance(node, Name):
        return rename(node.name, node.text)
    if isinstance(node, Call) and node.function in (*_WRAPPERS, *_BASES):
        return rename(variable_label(bind(node)[1]["x"], rename), node.text)
    if isinstance(node, Call) and len(node.arguments) == 1:
        inner = variable_label(node.arguments[0][1], rename)
        return rename(f"{node.function}({inner})", node.text)
    return rename(node.text)


def term_label(text: str, rename: Renamer) -> str:
    """Of a row of an ANOVA table. What is no term of a formula stays as it is."""
    try:
        nodes = variables_in(text)
        if not all(isinstance(node, Name | Call) or is_condition(node) for node in nodes):
            return rename(text.replace("(Intercept)", "Intercept"), text)
        return rename(TIMES.join(variable_label(node, rename) for node in nodes), text)
    except RegressaxError:
        return rename(text)


def _part_label(part: Part, column: int, rename: Renamer) -> str:
    variable, suffix = part.variable, part.suffixes[column]
    name, node = variable_label(variable.node, rename), variable.node
    if variable.coding is None:
        kind = _BASES.get(node.function, "column") if isinstance(node, Call) else "column"
        return f"{name}: {kind} {suffix or 1}" if suffix or kind != "column" else name
    if not part.indicators and variable.coding.kind not in ("treatment", "deviation"):
        return f"{name}: {_contrast_label(variable.coding, column, rename)}"
    return name if suffix == "TRUE" and not part.indicators else f"{name}: {rename(suffix)}"


def _contrast_label(coding: Coding, column: int, rename: Renamer) -> str:
    label, (level, following) = coding.labels[column], coding.levels[column : column + 2]
    match coding.kind:
        case "sum":
            return f"{rename(level)} vs. mean"
        case "successive":
            return f"{rename(following)} vs. {rename(level)}"
        case "helmert":
            return f"Helmert {label} ({rename(following)})"
        case "polynomial":
            return TRENDS.get(label, f"degree {column + 1}")
    return f"contrast {label}" if label.isdecimal() else rename(label)


def column_labels(recipe: Recipe, rename: Renamer) -> list[str]:
    """One for each column of the design."""
    labels = []
    for term in recipe.terms:
        for cell in term.cells():
            parts = (_part_label(p, i, rename) for p, i in zip(term.parts, cell, strict=True))
            labels.append(TIMES.join(parts) or "Intercept")
    return labels


def parameter_labels(recipe: Recipe, family: Family, rename: Renamer) -> dict[str, list[str]]:
    """For each block of parameters. A rating has no intercept in `b`."""
    levels = list(map(rename, recipe.outcomes))
    thresholds = [f"Threshold: {lower} | {upper}" for lower, upper in pairwise(levels)]

    def columns(part: Recipe, parameter: str) -> list[str]:
        start = "" if parameter == MAIN else f"{link_of(family, parameter).name} {parameter}: "
        return [start + label for label in column_labels(part, rename)]

    sds, correlations = [], []
    for grouping in recipe.groupings:
        group = group_label(grouping.groups.nodes, rename)
        pairs = zip(grouping.effects, grouping.terms, strict=True)
        effects = [label for part, term in pairs for label in columns(part, term.parameter)]
        sds += [f"{group}: SD of {effect}" for effect in effects]
        correlations += [
            f"{group}: correlation of {effects[i]} and {effects[j]}"
            for i, j in correlated_pairs(grouping)
        ]
    return {
        "thresholds": thresholds,
        "b": column_labels(recipe, rename),
        **{block_of(name): columns(part, name) for name, part in recipe.parameters.items()},
        **{name: [_heading(parameter_label(family, name))] for name in family.parameter_names},
        "sd": sds,
        "cor": correlations,
    }


def _heading(label: str) -> str:
    return label[0].upper() + label[1:].replace("standard deviation", "SD")


def group_label(nodes: tuple[Node, ...], rename: Renamer) -> str:
    return TIMES.join(variable_label(node, rename) for node in nodes)


def baselines(recipe: Recipe, rename: Renamer) -> list[str]:
    """As in `sex = female`, for each factor whose rows are compared with one level."""
    terms = [term for part in (recipe, *recipe.parameters.values()) for term in part.terms]
    contrasted = {v.label: v for term in terms for v, whole in term.parts if not whole}
    return [
        f"{variable_label(variable.node, rename)} = {rename(coding.baseline)}"
        for variable in contrasted.values()
        if (coding := variable.coding)
        and coding.kind in ("treatment", "deviation")
        and (coding.levels != TRUTH or coding.baseline == "TRUE")
    ]
