"""A formula's left side: the response, with any trials, weights or known errors."""

from typing import NamedTuple

from regressax.errors import RegressaxError

from .tree import Brackets, Call, Chain, Name, Node, children


class Left(NamedTuple):
    response: Node | None = None
    trials: Node | None = None
    weights: str | None = None
    """The column in brms's `y | weights(w)`."""
    errors: Node | None = None
    """The standard errors in `y | se(s)`."""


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
            case Call("se", ((_, errors),)) if left.errors is None:
                left = left._replace(errors=errors)
            case Call("se", (_, _)):
                raise RegressaxError(
                    "se takes only the standard errors. For further variation among the rows, "
                    "add a group term with a level for each, as in (1 | effect)."
                )
            case _:
                raise RegressaxError(
                    f"Cannot read {addition.text} after the response's |. It takes trials(n), "
                    "se(s) and weights(column), once each. For a logical 'or', write it inside I()."
                )
    if left.errors and (left.trials or left.weights):
        raise RegressaxError("se() says how much each row counts. Leave out trials and weights.")
    return left
