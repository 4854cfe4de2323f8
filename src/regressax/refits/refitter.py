"""Fit chunk after chunk of data sets: in compiled blocks where that pays, and the rest singly."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import numpy as np

from regressax import progress
from regressax.arrays import Array
from regressax.engines.penalised.axes import principal_axes
from regressax.engines.penalised.identify import level_errors
from regressax.engines.penalised.layout import Layout, dense_layout
from regressax.engines.penalised.products import sum_products
from regressax.engines.penalised.search import other_starts
from regressax.model.rows import GroupingFactor, spans

from .batches import Batches, padded_size
from .datasets import DataSets, Refitted, Setup
from .iterating import Outcome, Start, refit_block
from .singly import Failure, describe, fit_alone

FEW = 100
"""Up to this many fits are done before a kernel would be compiled."""

_CHUNK_CELLS = 2**20
_ACCELERATOR_CHUNK_CELLS = 2**27
_PILOTS = 8
_LEAST_START = 0.1
_WIDEST_LOG_SHAPE = 4.0
_LARGEST_TAIL = 150
_MOST_LAPLACE_CELLS = 2**17
_MOST_CELLS = 2**20


@dataclass
class Refitter:
    setup: Setup
    batches: Batches
    total: int
    """How many data sets there will be in all."""
    _failures: Counter[Failure] = field(default_factory=Counter)
    _start: Start | None = None

    @property
    def refusal(self) -> Failure | None:
        """The commonest reason that a fit failed."""
        return max(self._failures, key=self._failures.__getitem__, default=None)

    def chunk_size(self, rows: DataSets) -> int:
        """How many responses on one design to hold at a time."""
        width, count = rows.x.shape
        cells = max(count, (self.setup.variances + 2) * (width + self.setup.own) ** 2)
        platform = self.batches.hardware.suited_to(self.total * cells).devices[0].platform
        room = (_CHUNK_CELLS if platform == "cpu" else _ACCELERATOR_CHUNK_CELLS) // cells
        return 2 ** max(room.bit_length() - 1, 0)

    def fit(self, data: DataSets) -> Refitted:
        count = len(data.y)
        fits = Refitted.blank(self.setup, count, data.x.shape[1])
        waiting = np.ones(count, bool)
        for item in range(min(_PILOTS, count)):
            if self._start is None:
                self._fit_singly(data, item, fits)
                waiting[item] = False
        layout = self._layout(data)
        if self._start and self.total > FEW and waiting.sum() > 1 and self._pays(data, layout):
            sure, found = self._fit_together(data, layout, self._start)
            sure &= waiting
            fits.put(sure, found.part(sure))
            waiting &= ~sure
        with progress.bar("Refitting singly", int(waiting.sum()), "fit") as bar:
            for item in np.flatnonzero(waiting).tolist():
                self._fit_singly(data, item, fits)
                bar.update()
        return fits

    def _fit_singly(self, data: DataSets, item: int, fits: Refitted) -> None:
        fit = fit_alone(self.setup, data.one(item))
        if not isinstance(fit, Refitted):
            fits.failure[item] = describe(fit)
            self._failures[fit] += 1
            return
        fits.put(item, fit)
        if self._start is None:
            self._start = _start_near(self.setup, fit)

    def _layout(self, data: DataSets) -> Layout | None:
        factors = [
            GroupingFactor(padded_size(f.levels, 1), f.blocks) for f in data.factors(self.setup)
        ]
        return dense_layout(factors) if factors else None

    def _cells(self, data: DataSets, layout: Layout | None) -> int:
        """About how many numbers one fit works on at a time."""
        _, width, rows = data.x.shape
        size = width + self.setup.own + self.setup.variances
        if layout is None:
            return int(rows * (size + 1))
        in_effects = layout.size * (layout.tail_size + size * (self.setup.variances + 1))
        if self.setup.family.discrete:
            return int((rows * sum(layout.blocks) ** 2 + in_effects) * size)
        return int(rows + in_effects)

    def _pays(self, data: DataSets, layout: Layout | None) -> bool:
        """A large fit spends its time in arithmetic, of which the sparse engines do less."""
        cells = self._cells(data, layout)
        if not self.setup.family.is_normal:
            return False
        if layout is None:
            return cells <= _MOST_CELLS
        most = _MOST_LAPLACE_CELLS if self.setup.family.discrete else _MOST_CELLS
        return layout.tail_size <= _LARGEST_TAIL and cells <= most

    def _fit_together(
        self, data: DataSets, layout: Layout | None, start: Start
    ) -> tuple[Array, Refitted]:
        """Which fits are sure, and all the fits."""
        items = np.arange(len(data.y))
        found = self._run(data, layout, items, start)
        sure = np.array(found.is_sure)
        items = np.flatnonzero(found.is_sure & found.may_have_rivals)
        if layout is not None and len(items):
            # A single fit would try these starts too. If any finds better, leave the choice to it.
            slack = 1e-5 if self.batches.hardware.dtype == np.float64 else 1e-2
            for other in other_starts(layout.blocks, _typical_errors(data, layout)):
                rival = self._run(data, layout, items, start._replace(root=other.root))
                sure[items] &= ~(rival.fit.criterion < found.fit.criterion[items] - slack)
        return sure, found.fit

    def _run(self, data: DataSets, layout: Layout | None, items: Array, start: Start) -> Outcome:
        shared = jax.tree.map(lambda part: part[0] if len(part) == 1 else None, data)

        def load(block: Array) -> tuple[tuple[DataSets, Start], Callable[[Outcome], Outcome]]:
            own = jax.tree.map(lambda part: None if len(part) == 1 else part[items[block]], data)
            starts = jax.tree.map(lambda part: np.repeat(part[None], len(block), axis=0), start)
            return (own, starts), lambda outcome: outcome

        cells = self._cells(data, layout)
        outcome: Outcome = self.batches.settled(self.total, cells).run(
            "Refitting",
            refit_block,
            shared,
            count=len(items),
            cells=cells,
            load=load,
            setup=self.setup,
            layout=layout,
        )
        return outcome


def _start_near(setup: Setup, fit: Refitted) -> Start:
    """Off the boundary and short of the Poisson limit, which suits more data sets than on them."""
    root = np.zeros_like(fit.root)
    for span in spans(setup.all_blocks):
        axes, lengths = principal_axes(fit.root[span, span])
        root[span, span] = axes * np.hypot(lengths, _LEAST_START)
    return Start(np.nan_to_num(fit.parameters, posinf=_WIDEST_LOG_SHAPE), root)


def _typical_errors(data: DataSets, layout: Layout) -> Array:
    first = data.one(0)
    pairs = zip(first.codes, first.z, layout.by_factor, strict=True)
    return level_errors([sum_products(c, s.slots, z * first.weights, z) for c, z, s in pairs])
