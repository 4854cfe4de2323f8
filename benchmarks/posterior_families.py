"""`brm` on a binary response: a small logistic regression, and VerbAgg with its crossed groups."""

from functools import partial

import regressax as rx

from .draws import Model, brms, in_r, nutpie, race, reference
from .race import Board, Peer

VERBAGG = "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)"


def run(board: Board) -> None:
    penguins = rx.penguins().dropna().assign(male=lambda d: (d.sex == "male").astype(int))
    formula = "male ~ bill_length_mm + bill_depth_mm + flipper_length_mm"
    rstanarm = Peer("R rstanarm", partial(in_r, "rstanarm"), "R", 5)
    race(board, Model("logistic, 333 x 4", formula, penguins, "bernoulli"), [rstanarm])
    if (data := reference("mixed/VerbAgg.csv")) is not None:
        data = data.assign(r2=(data.r2 == "Y").astype(int))
        race(board, Model("VerbAgg", VERBAGG, data, "bernoulli"), [brms(15), nutpie(4)])
