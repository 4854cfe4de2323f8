"""`brm` with four correlated effects for each of two crossed factors."""

from .draws import Model, brms, nutpie, race, reference
from .race import Board

FORMULA = (
    "RTtrunc ~ S + P + C + SP + SC + PC + SPC + (1 + S + P + C | subj) + (1 + S + P + C | item)"
)


def run(board: Board) -> None:
    if (data := reference("mixed/kb07.csv")) is not None:
        race(board, Model("kb07-4", FORMULA, data), [brms(20), nutpie(None)], sooner=8)
