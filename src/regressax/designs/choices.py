"""Check that a choice among categories leaves each coefficient a finite estimate."""

import operator
from collections import Counter
from functools import partial

import numpy as np

from regressax.errors import RegressaxError
from regressax.words import counted

from .data.values import Basis, as_factor
from .matrix import Block, Design, require_response


def require_every_choice(design: Design, remedy: str) -> None:
    """If no row of some term's cell has some category, its odds have no finite estimate."""
    recipe = design.recipe
    terms = {
        tuple(variable.label for variable, _ in term.parts)
        for own in recipe.parameters.values()
        for term in own.terms
        if term.parts and all(variable.coding for variable, _ in term.parts)
        if all(term.label in (t.label for t in other.terms) for other in recipe.parameters.values())
    }
    for labels in sorted(terms, key=lambda labels: (len(labels), labels)):
        counts = design.reduce("Counting choices", partial(_choices_by_cell, labels), operator.add)
        for cell in dict.fromkeys(cell for cell, _ in counts):
            chosen = [counts[cell, k] for k in range(len(recipe.outcomes))]
            if not all(chosen):
                where = " and ".join(map("{} = {}".format, labels, cell))
                raise RegressaxError(
                    f"No finite estimate exists for {':'.join(labels)}: in the "
                    f"{counted(sum(chosen), 'row')} where {where}, "
                    f"{require_response(recipe.formula).text} is never "
                    f"{recipe.outcomes[chosen.index(0)]!r}. {remedy}"
                )


def _choices_by_cell(labels: tuple[str, ...], block: Block) -> Counter[tuple[tuple[str, ...], int]]:
    frame = block.frame
    values = [frame.values[label] for label in labels]
    factors = [as_factor(value) for value in values if not isinstance(value, Basis)]
    codes = np.array([*(factor.codes for factor in factors), frame.y], dtype=int)
    cells, counts = np.unique(codes[:, frame.precision > 0], axis=1, return_counts=True)
    return Counter(
        {
            (tuple(f.levels.labels[code] for f, code in zip(factors, cell, strict=True)), y): count
            for (*cell, y), count in zip(cells.T.tolist(), counts.tolist(), strict=True)
        }
    )
