"""Mixed models in compiled blocks: when that pays, and between a pilot fit and the kernels."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from regressax.arrays import Array
from regressax.engines.batched.laplace import fit_laplace
from regressax.engines.batched.reml import fit_reml
from regressax.engines.dispersion import Pearson
from regressax.engines.glm.passes import has_dispersion
from regressax.engines.laplace.fit import LaplaceFit
from regressax.engines.penalised.algebra import block_diagonal
from regressax.engines.penalised.basis import raw_effects
from regressax.engines.penalised.covariance import RelativeCovariance, free_entries
from regressax.engines.penalised.identify import flat_directions, raw_moments
from regressax.engines.penalised.layout import Layout, dense_layout
from regressax.engines.penalised.search import other_starts
from regressax.engines.reml.fit import RemlFit
from regressax.engines.small_samples import corrected
from regressax.frequentist.estimated import ASYMPTOTIC
from regressax.model.rows import Rows
from regressax.padding import padded_size
from regressax.refits.batches import Batches

from .analysis import Analysis
from .data_sets import Refits

_LEAST_START = 0.1
_MARGIN = 1.02  # on a kernel's Pearson statistic, which is exact only under a canonical link
_LARGEST_TAIL = 150
_MOST_LAPLACE_CELLS = 2**19
_MOST_CELLS = 2**20


_made_singly: dict[Hashable, dict[int, int]] = defaultdict(dict)
"""For each kernel that was not worth compiling: the calls so far, and how many fits each made."""


def break_even(is_linear_model: bool, cells: int) -> int:
    """About how many fits can be made singly in the time that a kernel takes to compile."""
    return min(2000, 12_000_000 // cells) if is_linear_model else 600


@dataclass(frozen=True, eq=False)
class BatchedFits:
    analysis: Analysis
    pilot: RemlFit | LaplaceFit
    """Its working columns and its estimates serve for all."""
    data: Rows
    batches: Batches
    total: int

    @property
    def _has_kernel(self) -> bool:
        model, pilot = self.analysis.model, self.pilot
        if isinstance(pilot, RemlFit):
            return True
        if model.family.parameters and model.family.can_be_overdispersed:
            return False  # a kernel's Pearson statistic would count the zeros
        return model.grouped == (0,) and pilot.points == 1 and pilot.model.size == model.size

    @property
    def is_small(self) -> bool:
        """A large fit spends its time in arithmetic, of which the sparse engines do less."""
        most = _MOST_CELLS if self.analysis.is_linear_model else _MOST_LAPLACE_CELLS
        return self._layout.tail_size <= _LARGEST_TAIL and self._cells <= most

    def pays(self) -> bool:
        """Whether this call, or the calls like it so far, make up for compiling.

        A call that is repeated goes the way it went before, and so gives the very same numbers.
        """
        groups, layout = self.pilot.groups, self._layout
        shapes, own = zip(*((factor.shape, factor.own) for factor in groups.factors), strict=True)
        flat = flat_directions(layout.blocks, raw_moments(shapes, own, groups.crossed))
        if len(flat) or not (self._has_kernel and self.is_small):
            return False
        earlier = _made_singly[
            self.analysis.model._replace(factors=()), layout, self.data.x.shape[1:]
        ]
        call = hash((self.total, self.data.y[-1].tobytes()))
        enough = break_even(self.analysis.is_linear_model, self._cells)
        if call not in earlier and max(self.total, sum(earlier.values())) >= enough:
            return True
        earlier[call] = self.total
        return False

    @cached_property
    def _layout(self) -> Layout:
        pairs = zip(self.analysis.model.factors, self.data.codes, strict=True)
        return dense_layout([f._replace(levels=padded_size(int(c.max()) + 1, 1)) for f, c in pairs])

    @property
    def _cells(self) -> int:
        """About how many numbers one fit works on at a time."""
        layout, rows = self._layout, self.data.y.shape[1]
        variances = len(free_entries(layout.blocks)[0])
        size = self.analysis.model.size + variances
        in_effects = layout.size * (layout.tail_size + size * (variances + 1))
        if self.analysis.is_linear_model:
            return int(rows + in_effects)
        return int(rows * sum(layout.blocks) ** 2 + in_effects)

    @cached_property
    def _to_raw(self) -> list[Array]:
        return [raw_effects(factor.basis) for factor in self.pilot.groups.factors]

    @cached_property
    def _working_rows(self) -> Rows:
        pairs = zip(self._to_raw, self.data.z, strict=True)
        return self.data._replace(z=[to_raw.T @ z for to_raw, z in pairs])

    def fit(self, items: Array, fits: Refits) -> Array:
        """Enter those of some data sets that the kernel is sure of, and say which they are."""
        near = self.pilot.state.covariance
        # Off the boundary, which suits more data sets than on it.
        root = near._replace(lengths=np.hypot(near.lengths, _LEAST_START)).root
        if isinstance(self.pilot, RemlFit):
            is_sure, found = self._linear(items, root, near)
        else:
            is_sure, found = self._by_laplace(items, root, self.pilot)
        fits.put(items[is_sure], Refits(*(values[is_sure] for values in found[:-1])))
        return items[is_sure]

    def _linear(self, items: Array, root: Array, near: RelativeCovariance) -> tuple[Array, Refits]:
        run = partial(self._run, fit_reml, reml=self.analysis.reml)
        found = run(items, root)
        is_sure = np.array(found.is_sure)
        if len(doubted := np.flatnonzero(is_sure & found.may_have_rivals)):
            # A single fit would try these starts too. If any finds better, leave the choice to it.
            slack = 1e-5 if self.batches.hardware.dtype == np.float64 else 1e-2
            for other in other_starts(self._layout.blocks, near.errors):
                rival = run(items[doubted], other.root)
                is_sure[doubted] &= ~(rival.criterion < found.criterion[doubted] - slack)
        roots = found.estimates.sigma[:, None, None] * block_diagonal(self._to_raw) @ found.root
        with np.errstate(all="ignore"):
            return is_sure, Refits.of_linear(
                found.estimates, roots, found.criterion, self.analysis.tests
            )

    def _by_laplace(self, items: Array, root: Array, pilot: LaplaceFit) -> tuple[Array, Refits]:
        model = self.analysis.model._replace(factors=())  # which the layout has, in padded sizes
        start = root, pilot.coefficients, pilot.state.objective.units
        errors = {None: "none", ASYMPTOTIC: "wald"}.get(self.analysis.tests, "working")
        found = self._run(fit_laplace, items, *start, model=model, errors=errors)
        fits, is_sure = Refits.blank(self.analysis.model, len(items)), np.array(found.is_sure)
        fits.coefficients[:], fits.log_lik[:] = found.coefficients, -found.criterion / 2
        fits.root[:] = block_diagonal(self._to_raw) @ found.root
        if found.wald_root is not None:
            fits.covariance[:] = found.wald_root @ found.wald_root.mT
            fits.derivatives[:] = fits.parameter_covariance[:] = 0
        may_be_dispersed = has_dispersion(model.family, self.data) and not model.family.parameters
        for i in np.flatnonzero(is_sure) if found.working else ():
            by_ml, by_reml, pearson, df = jax.tree.map(itemgetter(i), found.working)
            is_sure[i] = not (may_be_dispersed and Pearson(_MARGIN * pearson, df).is_excessive)
            adjusted = corrected(model, fits.covariance[i], by_ml, by_reml)
            fits.covariance[i], fits.derivatives[i], fits.parameter_covariance[i] = adjusted
        return is_sure, fits

    def _run(self, fit: Callable[..., Any], items: Array, *start: Array, **static: Any) -> Any:
        rows = self._working_rows
        shared = jax.tree.map(lambda part: part[0] if len(part) == 1 else None, rows)

        def load(block: Array) -> tuple[Any, Callable[[Any], Any]]:
            own = jax.tree.map(lambda part: None if len(part) == 1 else part[items[block]], rows)
            starts = [np.repeat(part[None], len(block), axis=0) for part in start]
            return (own, starts), lambda results: results

        return self.batches.settled(self.total, self._cells).run(
            "Refitting",
            refit_block,
            shared,
            count=len(items),
            cells=self._cells,
            load=load,
            fit=fit,
            layout=self._layout,
            **static,
        )


def refit_block(batched: Any, shared: Rows, *, fit: Callable[..., Any], **static: Any) -> Any:
    """Each array of the rows is in one of the two arguments, and is None in the other."""

    def one(own: Rows, start: Sequence[jax.Array]) -> Any:
        rows = jax.tree.map(
            lambda a, b: b if a is None else a, own, shared, is_leaf=lambda a: a is None
        )
        return fit(rows, *start, **static)

    with jax.enable_x64(batched[0].y.dtype == np.float64):
        return jax.vmap(one)(*batched)
