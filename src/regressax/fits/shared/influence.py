"""What a mixed model's fit says of leaving out each group."""

from typing import Any

import pandas as pd

from regressax.errors import check_choice
from regressax.frequentist.estimated import Estimated
from regressax.present.results import Results
from regressax.refits.batches import Batches
from regressax.refits.likelihood.influence import leave_out_each


class LeavesGroupsOut:
    _model: Estimated

    def influence(self, group: str | None = None, *, device: Any = None) -> pd.DataFrame:
        """Refit without each level of a grouping factor, by default the first.

        The columns are Cook's distance, then each coefficient's DFBETAS: how many of its standard
        errors the level adds to it.
        """
        names = [grouping.name for grouping in self._model.design.recipe.groupings]
        check_choice("grouping factor", name := names[0] if group is None else group, names)
        batches = Batches.choose(device, None, None)
        return Results.of(leave_out_each(self._model, names.index(name), batches))
