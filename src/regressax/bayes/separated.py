"""Refuse data on which the likelihood keeps rising along coefficients whose priors are flat."""

import numpy as np

from regressax.bayes.priors.assign import is_centred
from regressax.bayes.whitening.rows import RowTerm
from regressax.engines.separation import SeparationProgram, blame
from regressax.errors import RegressaxError
from regressax.families.discrete import Discrete
from regressax.inference.fitted import coefficient_columns
from regressax.model.model import Model
from regressax.model.rows import Rows, in_memory
from regressax.parameters import MAIN
from regressax.words import listing

from .task import Task


def require_overlap(task: Task, term: RowTerm) -> None:
    """The intercept may move along whatever its prior, whose tail would be all that held them."""
    family = term.family
    recipe = task.design.recipe
    priors = task.priors_of("b")
    flat = [j for j, prior in enumerate(priors) if prior.spec is None]
    if not isinstance(family, Discrete) or not flat:
        return
    columns = np.array(coefficient_columns(task.design))
    free = np.union1d(flat, [0] if is_centred(recipe) and not term.thresholds else []).astype(int)
    sweep = in_memory(Rows(term.x[free], term.response.y, trials=term.response.trials))
    model = Model.of(family, {MAIN: len(free)}, categories=term.thresholds + 1)
    if not (found := SeparationProgram(sweep, model).solve()):
        return

    slopes = [t for t in recipe.terms if t.parts and np.isin(columns[free], t.columns).any()]
    picks = [np.eye(len(free))[np.isin(columns[free], t.columns)] for t in slopes]
    cause = "the response is at one end of its range in every row"
    if blamed := [slopes[i].label for i in blame(sweep, model, found, picks)[0]]:
        cause = (
            f"{listing(blamed)} separates the data, predicting some rows without error, as when a "
            "level has only successes, only failures or only zeros"
        )
    key = "b" if slopes or not is_centred(recipe) else "Intercept"
    raise RegressaxError(
        f"No finite estimate exists under flat priors: {cause}. Set a proper prior, as in "
        f"prior={{{key!r}: 'normal(0, 2.5)'}}."
    )
