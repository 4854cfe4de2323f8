"""A formula's left side: the response, with any trials and weights."""

from typing import NamedTuple

from regressax.errors import RegressaxError

from .tree import Brackets, Call, Chain, Name, Node, children


class Left(NamedTuple):
    response: Node | None = None
    trials: Node | None = None
    weights: str | None = None
    """The column in brms's `y | weights(w)`."""


def read_left(node: Node | None) -> Left:
    """Take apart `cbind(successes, failures)` and brms's `y | trials(n) + weights(w)`.

    >>> from regressax.formula.parser import parse
    >>> read_left(parse("cbind(k, n - k)")).trials.text
    'k + (n - k)'
    """
    match node:
        case Call("cbind", ((_, successes), (_, failures))):
            return Left(successes, Chain(successes, (("+", Brackets(failures)),)))
        case Call("cbind"):
            raise RegressaxError(
                "cbind takes successes and failures, for a binomial model. For several responses, "
                "use lm_many."
            )
        case Chain(response, (("|", additions),)):
            return _with_additions(read_left(response), additions)
    return Left(node)


def _with_additions(left: Left, additions: Node) -> Left:
    is_sum = isinstance(additions, Chain) and all(symbol == "+" for symbol, _ in additions.rest)
    for addition in children(additions) if is_sum else [additions]:
        match addition:
            case Call("trials", ((_, trials),)) if left.trials is None:
                left = left._replace(trials=trials)
            case Call("weights", ((_, Name(column)),)) if left.weights is None:
                left = left._replace(weights=column)
            case _:
                raise RegressaxError(
                    f"Cannot read {addition.text} after the response's |. It takes trials(n) and "
                    "weights(column), once each. For a logical 'or', write it inside I()."
                )
    return left
