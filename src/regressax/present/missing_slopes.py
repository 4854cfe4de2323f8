"""What a summary and a report say of random slopes that a fit lacks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regressax.designs.columns import Term
from regressax.designs.recipe import Recipe
from regressax.frequentist.anova.centring import degrees
from regressax.frequentist.checks.random_slopes import SlopeTest, coefficients_of
from regressax.frequentist.estimated import Estimated
from regressax.inference.summary import Style
from regressax.inference.tables import tested_parameters
from regressax.present.prose.findings import joint_test
from regressax.words import joined

from .page import Grid, Note, frame_grid
from .prose import apa


class MissingSlopes(NamedTuple):
    recipe: Recipe
    needed: Sequence[SlopeTest]
    formula: str
    wider: Estimated | None
    """The fit of that formula, if it has one."""

    @property
    def warning(self) -> str:
        return (
            f"A random slope is missing: {self._varying('varies')}, so this fit's tests of it "
            f"reject too often. Fit {self.formula}"
        )

    def blocks(self) -> list[str | Grid]:
        """The warning, and the rows of the wider fit's table that the slopes bear on."""
        if self.wider is None:
            return [Note(f"Warning: {self.warning}")]
        own = {term: coefficients_of(term, self.recipe, self.wider) for term in self._terms}
        names = [name for term in own for name in own[term]]
        table = tested_parameters(self.wider, Style()).loc[names].drop(columns=["lower", "upper"])
        wholes = [f"{term.label}: {self._test(term)}" for term in own if own[term][1:]]
        grid = frame_grid(table.reset_index())
        return [Note(f"Warning: {self.warning}"), "That model gives:", grid, *wholes]

    def sentences(self) -> list[str]:
        said = [
            f"However, {self._varying('varied')}, and without that random slope the tests above "
            "reject too often."
        ]
        if self.wider is None:
            return said
        tests = "; ".join(f"for {term.label}, {self._test(term)}" for term in self._terms)
        return [*said, f"The model that allows for it ({self.formula}) gave, {tests}."]

    def _varying(self, verb: str) -> str:
        terms: dict[str, list[str]] = {}
        for test in self.needed:
            terms.setdefault(self.recipe.groupings[test.grouping].name, []).append(test.term.label)
        first, *others = [(joined(labels), name) for name, labels in terms.items()]
        rest = [f"that of {labels} by {name}" for labels, name in others]
        return joined([f"the effect of {first[0]} {verb} by {first[1]}", *rest])

    @property
    def _terms(self) -> list[Term]:
        """Those with a missing slope, and the interactions that contain them."""
        slopes = [degrees(test.term) for test in self.needed]
        return [t for t in self.recipe.terms if any(slope <= degrees(t) for slope in slopes)]

    def _test(self, term: Term) -> str:
        """Of the term's own coefficients, as the table above has them."""
        assert self.wider is not None
        if not (kept := coefficients_of(term, self.recipe, self.wider)):
            return "no test"
        rows = np.array([self.wider.parameters.names.index(name) for name in kept])
        values = self.wider.uncertain.as_printed()[rows]
        test = values.joint_test()
        if len(rows) > 1:
            return joint_test(test)
        return apa.t_test(values.value[0] / values.std_error[0], values.df[0], test.p_value)
