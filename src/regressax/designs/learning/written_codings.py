"""Codings that a formula asks for itself: R's `C(g, sum)`, and patsy's `C(g, Treatment("b"))`."""

from regressax.designs.codings import Coding, Labels, Treatment, make_coding
from regressax.designs.data.values import label_of
from regressax.designs.expressions.functions import CODING_ARGUMENTS, bind
from regressax.errors import RegressaxError, unknown
from regressax.formula.tree import Arguments, Call, Literal, Name, Node, Unary

_PATSY = {
    "Treatment": "treatment",
    "Sum": "sum",
    "Helmert": "helmert",
    "Poly": "polynomial",
    "Diff": "successive",
}


def written_coding(node: Node) -> dict[str, Node]:
    """The arguments that name a variable's coding, if it has any."""
    arguments = bind(node)[1] if isinstance(node, Call) and node.function == "C" else {}
    return {name: value for name, value in arguments.items() if name in CODING_ARGUMENTS}


def read_written(written: dict[str, Node], levels: Labels) -> Coding:
    scheme = written.get("contrast", Name("treatment"))
    base = written.get("base")
    name = scheme.function if isinstance(scheme, Call) else scheme.text.strip('"')
    name = name.rpartition("::")[2]
    arguments = scheme.arguments if isinstance(scheme, Call) else ()
    if name in _PATSY and arguments:
        return _from_patsy(name, arguments, levels)
    if arguments:  # contr.treatment(3, base = 2)
        base = dict(arguments).get("base") or (arguments[1][1] if len(arguments) > 1 else base)
    name = _PATSY.get(name, name)
    match base:
        case None:
            return make_coding(name, levels)
        case Literal(value) if name.removeprefix("contr.") == "treatment":
            if isinstance(value, float) and value in range(1, len(levels) + 1):
                value = levels[int(value) - 1]
            return make_coding(Treatment(value), levels)
    raise RegressaxError("`base` goes with treatment coding, and is a level or its position")


def _from_patsy(name: str, arguments: Arguments, levels: Labels) -> Coding:
    match name, arguments:
        case "Treatment", ((None | "reference", reference),):
            return make_coding(Treatment(_patsy_level(reference, levels)), levels)
        case "Sum", ((None | "omit", omitted),):
            last = _patsy_level(omitted, levels)
            return make_coding("sum", (*(level for level in levels if level != last), last))
    raise RegressaxError("only Treatment(reference) and Sum(omit) take an argument")


def _patsy_level(node: Node, levels: Labels) -> str:
    """A level or, failing that, a position: from zero, or back from the end."""
    value: object
    match node:
        case Literal(value):
            pass
        case Unary("-", Literal(float(number))):
            value = -number
        case Name("True" | "False" as truth):
            value = truth.upper()
        case _:
            raise RegressaxError(f"put the level {node.text} in quotes")
    if label_of(value) in levels:
        return label_of(value)
    if isinstance(value, float) and value in range(-len(levels), len(levels)):
        return levels[int(value)]
    raise unknown("level", value, levels)
