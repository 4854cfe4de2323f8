"""The one optimiser: Newton's method, for every likelihood and for the modes of posteriors.

| | |
| --- | --- |
| `step.py` | Which step to try, and whether it fell far enough |
| `search.py` | The loop on the host, which computes a Hessian only when it needs one |
| `lockstep.py` | The same steps for a batch under `vmap`, where no fit can branch by itself |
| `plain.py` | The host's loop for a criterion that is simply a function of a vector |
"""

from .lockstep import Measured, minimise_in_lockstep
from .plain import Evaluation, descend
from .search import Objective, Optimum, Rounding, Scored, Sloped, approach, backtrack, minimise
from .step import Step, newton_step

__all__ = [
    "Evaluation",
    "Measured",
    "Objective",
    "Optimum",
    "Rounding",
    "Scored",
    "Sloped",
    "Step",
    "approach",
    "backtrack",
    "descend",
    "minimise",
    "minimise_in_lockstep",
    "newton_step",
]
