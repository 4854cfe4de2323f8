"""Tell a factor that only relabels a column, as `factor(year)` does, from one that merges values.

The second kind, such as `I(age > 40)`, is a derived factor. It has levels of its own, which no
typical value of its columns could stand for. So has a step, such as `ifelse(age > 40, 1, 0)`, which
is a derived factor spelt as numbers.
"""

from collections.abc import Collection, Iterable, Mapping

from regressax.formula.parser import COMPARISONS
from regressax.formula.terms import Formula
from regressax.formula.tree import Brackets, Call, Chain, Literal, Name, Node, Unary, walk

from .evaluate import inputs_of, inputs_of_all, learning_calls
from .functions import bind, row_arguments

_ONE_TO_ONE = {
    *("factor", "as.factor", "ordered", "relevel", "C", "I", "as.character"),
    *("center", "scale", "rescale", "standardize", "log", "log2", "log10", "sqrt"),
}
_KEEPS_STEPS = {"I", "as.integer", "as.numeric", "center", "scale", "rescale", "standardize"}


def relabelled(node: Node) -> str | None:
    """The column whose every value an expression keeps apart, if there is one."""
    match node:
        case Name(name):
            return name
        case Brackets(inner) | Unary("-" | "+", inner):
            return relabelled(inner)
        case Chain(first, rest) if all(symbol in ("+", "-", "*", "/") for symbol, _ in rest):
            operands = [first, *(operand for _, operand in rest)]
            varying = [operand for operand in operands if not isinstance(operand, Literal)]
            return relabelled(varying[0]) if len(varying) == 1 else None
        case Call() if node.function in _ONE_TO_ONE:
            arguments = bind(node)[1]
            written = list(walk(arguments["labels"])) if "labels" in arguments else []
            return relabelled(arguments["x"]) if len(set(written)) == len(written) else None
    return None


def is_step(node: Node) -> bool:
    """Whether an expression is made of nothing but tests and constants."""
    match node:
        case Literal() | Unary("!", _):
            return True
        case Brackets(inner) | Unary(_, inner):
            return is_step(inner)
        case Chain(first, rest):
            is_test = rest[0][0] in (*COMPARISONS, "&", "|", "%in%")
            return is_test or all(map(is_step, [first, *(operand for _, operand in rest)]))
        case Call(function="ifelse"):
            return all(is_step(bind(node)[1][branch]) for branch in ("yes", "no"))
        case Call() if node.function in _KEEPS_STEPS:
            return is_step(bind(node)[1]["x"])
    return False


def factored(variables: Collection[Node]) -> set[str]:
    """The columns whose values the formula takes as categories, as in `factor(year - 2000)`."""
    calls = [call for call in learning_calls(variables) if bind(call)[0].takes == "levels"]
    read = (node for call in calls for node in row_arguments(call).values())
    return {name for node in read if (name := relabelled(node))}


def derived_factors(
    formula: Formula, factors: Collection[str], header: Collection[str]
) -> Mapping[str, list[str]]:
    """Each derived factor by its label, with the columns that the model sees only through such.

    One whose columns all show in other ways, as in `x + I(x > 3)`, follows them, and is left out.
    """
    nodes = [*formula.all_variables, *formula.offsets]
    discrete = [node for node in nodes if node.text in factors or is_step(node)]
    merging = [node for node in discrete if relabelled(node) is None]
    seen = inputs_of_all((node for node in nodes if node not in merging), header)
    hidden = {node.text: _without(inputs_of(node, header), seen) for node in merging}
    return {label: names for label, names in hidden.items() if names}


def _without(names: Iterable[str], others: Collection[str]) -> list[str]:
    return [name for name in names if name not in others]
