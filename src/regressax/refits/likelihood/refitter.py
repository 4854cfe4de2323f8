"""Fit chunk after chunk of data sets: in compiled blocks where that pays, and the rest singly."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from regressax import progress
from regressax.arrays import Array
from regressax.engines.laplace.fit import LaplaceFit
from regressax.engines.penalised.algebra import block_diagonal
from regressax.engines.reml.fit import RemlFit
from regressax.model.rows import Rows
from regressax.refits.batches import Batches
from regressax.refits.failures import Failure, describe

from .analysis import Analysis
from .batched_fits import BatchedFits
from .data_sets import Refits, one_set
from .single_fit import SingleFit, fit_alone

_MOST_PILOTS = 8
_PATIENCE = 2
_CHUNK_CELLS = 2**20
_ACCELERATOR_CHUNK_CELLS = 2**26


@dataclass
class Refitter:
    analysis: Analysis
    batches: Batches
    total: int
    """How many data sets there will be in all."""
    _failures: Counter[Failure] = field(default_factory=Counter)
    _pilot: RemlFit | LaplaceFit | None = None
    """The first mixed model that was fitted, from which a kernel starts."""
    _is_batched: bool | None = None

    @property
    def commonest_failure(self) -> Failure | None:
        return max(self._failures, key=self._failures.__getitem__, default=None)

    def chunk_size(self, rows: Rows) -> int:
        """How many responses on one design to hold at a time: enough for any GPU that may help."""
        cells = max(len(rows.y), sum(part.size for part in Refits.blank(self.analysis.model, 1)))
        platform = self.batches.hardware.suited_to(math.inf).devices[0].platform
        room = (_CHUNK_CELLS if platform == "cpu" else _ACCELERATOR_CHUNK_CELLS) // cells
        return 2 ** max(room.bit_length() - 1, 0)

    def fit(self, data: Rows) -> Refits:
        fits, waiting = Refits.blank(self.analysis.model, len(data.y)), np.ones(len(data.y), bool)
        for item in range(min(_MOST_PILOTS, len(waiting))):
            if self._pilot is None:
                self._pilot, waiting[item] = self._fit_singly(data, item, fits), False
        if self._pilot and waiting.sum() > 1:
            batched = BatchedFits(self.analysis, self._pilot, data, self.batches, self.total)
            if self._is_batched is None:
                self._is_batched = batched.pays()
            if self._is_batched and batched.is_small:
                done = batched.fit(np.flatnonzero(waiting), fits)
                waiting[done] = False
                if not self.analysis.is_linear_model and self.analysis.quadrature is None:
                    self._check_laplace(data, done, fits)
        with progress.bar("Refitting singly", int(waiting.sum()), "fit") as bar:
            for item in np.flatnonzero(waiting).tolist():
                self._fit_singly(data, item, fits)
                bar.update()
        return fits

    def _check_laplace(self, data: Rows, items: Array, fits: Refits) -> None:
        """Laplace's error grows with the group effects, so the widest are made again singly.

        That goes on until more in a row have needed no quadrature than have needed it in all.
        """
        sizes = block_diagonal(self.analysis.design.profile.group_factors)
        spreads = np.sum((sizes @ fits.root[items]) ** 2, axis=(1, 2))
        needed = in_a_row = 0
        for item in items[np.argsort(-spreads)].tolist():
            fit = self._fit_singly(data, item, fits)
            was_enough = isinstance(fit, LaplaceFit) and fit.points == 1
            needed, in_a_row = (needed, in_a_row + 1) if was_enough else (needed + 1, 0)
            if in_a_row >= needed + _PATIENCE:
                return

    def _fit_singly(self, data: Rows, item: int, fits: Refits) -> RemlFit | LaplaceFit | None:
        """Enter one fit, and give the engine's own record if it is of a mixed model."""
        fit = fit_alone(self.analysis, one_set(data, item))
        if isinstance(fit, SingleFit):
            fits.put(item, fit.refit)
            return fit.mixed
        fits.put_failure(item, describe(fit))
        self._failures[fit] += 1
        return None
