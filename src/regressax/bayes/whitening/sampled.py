"""A task as the whitened sampler takes it: padded, in working columns, and with its data read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from regressax.arrays import Array, Numeric
from regressax.bayes.priors.centring import centring
from regressax.bayes.sampler.coordinates import padded_size
from regressax.bayes.task import Task
from regressax.designs.matrix import Block
from regressax.engines.penalised.layout import MAX_DENSE_EFFECTS, Arrangement, arrange
from regressax.engines.penalised.products import Sums, Tally, cells
from regressax.errors import RegressaxError
from regressax.inference.variances import block_ranges
from regressax.model.model import Etas, Model
from regressax.model.rows import Refusal, Rows
from regressax.parameters import MAIN
from regressax.words import listing

from .coefficients import CoefficientBasis
from .quadratic import Quadratic
from .rows import Expansion, RowLikelihood, scalar_names
from .variance_parameters import VarianceLayout
from .variance_space import VarianceSpace

_OFF_CENTRE = 2  # sds from zero, beyond which the sampler may do better with a column centred


@dataclass(frozen=True, eq=False)
class SampledModel:
    task: Task
    model: Model
    """With empty levels and columns added, so that other data seldom compile."""
    coefficients: CoefficientBasis
    working_basis: list[Array]
    """For each factor, the `E` that gives its working columns."""
    arrangement: Arrangement | None
    likelihood: Quadratic | RowLikelihood
    """The first for a normal response, whose rows are summed once and for all."""
    noise: float
    """The scale of the residuals from least squares, or 1 if the main predictor has no units."""

    @classmethod
    def of(cls, task: Task, noise: float, rows: Rows | None) -> "SampledModel":
        """`rows` are all of them, unless the response is normal."""
        design, plain = task.design, task.model
        widths = plain.widths | {MAIN: padded_size(plain.main.size, least=4)}
        factors = [f._replace(levels=padded_size(f.levels)) for f in plain.factors]
        model = Model.of(task.family, widths, factors, plain.targets, len(design.recipe.outcomes))
        coefficients = CoefficientBasis.of(task, model, noise)
        bases = [centring(design, i, _OFF_CENTRE, [range(f.width)]) for i, f in enumerate(factors)]
        widened = partial(_working_rows, plain.main.size, model.main.size, bases)

        likelihood: Quadratic | RowLikelihood
        if rows is None:
            summarise = partial(_sums, task.row_reader, widened, model, coefficients)
            sums = design.reduce("Summing over the groups", summarise, Sums.merge)
            products = sums.products(factors)
            arrangement = _arranged(task, model, products.crossed)
            likelihood = Quadratic.of(arrangement, products)
        else:
            met = [Tally(keys, keys) for keys, _ in cells(factors, rows.codes)]
            arrangement, likelihood = _arranged(task, model, met), RowLikelihood(widened(rows))
        return cls(task, model, coefficients, bases, arrangement, likelihood, noise)

    @property
    def rows(self) -> RowLikelihood | None:
        return self.likelihood if isinstance(self.likelihood, RowLikelihood) else None

    def etas(self, w: Array, effects: Sequence[Array]) -> Etas:
        assert self.rows is not None
        return self.model.etas(self.rows.rows, self.coefficients.at(w), effects)

    def expand(self, etas: Etas, scalars: Array, blur: Numeric = None) -> Expansion:
        assert self.rows is not None
        return self.rows.expand(self.model, etas, self.coefficients.origin, scalars, blur)

    def quadratic(self, expansion: Expansion) -> Quadratic:
        assert self.rows is not None
        products = self.rows.products(self.model, self.coefficients.basis, expansion)
        return Quadratic.of(self.arrangement, products)

    def variance_space(self, centred: bool) -> VarianceSpace:
        """With the coordinates of centred columns, or else of those that the priors are on."""
        task, groupings = self.task, self.task.design.recipe.groupings
        names, noise = scalar_names(self.model), task.family.noise_parameter
        blocks = tuple(grouping.blocks for grouping in groupings)
        layout = VarianceLayout(blocks, names.index(noise) if noise in names else None)
        floors = [one.link.low for one in task.family.parameters if one.name in names]
        basis = task.prior_bases
        if centred:
            ranges = enumerate(map(block_ranges, groupings))
            basis = [centring(task.design, i, _OFF_CENTRE, blocks) for i, blocks in ranges]
        return VarianceSpace(
            layout,
            priors=task.priors_of("sd", *names),
            floors=np.append(np.zeros(layout.sd_count), floors),
            etas=task.lkj_etas,
            levels=[len(grouping.groups) for grouping in groupings],
            rows=task.total_weight,
            basis=basis,
            prior_basis=task.prior_bases,
            working_basis=self.working_basis,
        )


def _working_rows(width: int, padded: int, bases: Sequence[Array], rows: Rows) -> Rows:
    x = np.insert(rows.x, [width] * (padded - width), 0, axis=0)
    return rows._replace(x=x, z=[basis.T @ z for basis, z in zip(bases, rows.z, strict=True)])


def _sums(
    read: Callable[[Block], Rows],
    widened: Callable[[Rows], Rows],
    model: Model,
    coefficients: CoefficientBasis,
    block: Block,
) -> Sums:
    """Of a normal response. It takes only what a worker needs."""
    rows, main = widened(read(block)), model.main.coefficients
    residual = model.family.as_predictor(rows.y) - model.etas(rows, coefficients.origin)[0]
    return Sums.of(model.factors, rows, np.vstack([coefficients.basis[main].T @ rows.x, residual]))


def _arranged(task: Task, model: Model, crossed: Sequence[Tally]) -> Arrangement | None:
    found = arrange(model.factors, crossed) if model.factors else None
    if isinstance(found, Refusal):
        groupings = [task.design.recipe.groupings[i] for i, _ in found.others]
        raise RegressaxError(
            f"Beside the largest grouping factor and those nested with it, brm takes "
            f"{MAX_DENSE_EFFECTS:,} effects. {listing([g.name for g in groupings])} would make "
            f"{found.effects:,}, once padded. Use fewer group terms or levels."
        )
    return found
