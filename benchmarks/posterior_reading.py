"""`brm` on a reading corpus of 100,000 rows, beside the last release, which takes many minutes."""

from .posterior_experiments import both, record
from .race import Board


def run(board: Board) -> None:
    for name, target in (("reading times", 8), ("skipped words", 6)):
        record(board, f"brm, {name}, by effective draws", both(name), target, by_draws=True)
