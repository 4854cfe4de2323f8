"""A model as the whitened sampler takes it: padded, in working columns, and with its data read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from regressax.arrays import Array, Numeric, spans
from regressax.bayes.priors.centring import centring
from regressax.bayes.priors.prior import built_in
from regressax.bayes.problem import BayesProblem, is_large
from regressax.designs.matrix import Block
from regressax.engines.penalised.layout import MAX_DENSE_EFFECTS, Arrangement, arrange
from regressax.engines.penalised.products import Sums, Tally, cells
from regressax.errors import RegressaxError
from regressax.inference.variances import block_ranges
from regressax.model.model import Etas, Model
from regressax.model.rows import GroupingFactor, Refusal, Rows
from regressax.padding import padded_size
from regressax.parameters import MAIN, positions_in
from regressax.words import listing

from .coefficients import CoefficientBasis
from .quadratic import Quadratic
from .rows import Expansion, RowLikelihood, scalar_names
from .variance_parameters import VarianceLayout
from .variance_space import VarianceSpace

_UNUSED = replace(built_in("constant", 1), low=0.0)  # the sd of an empty column
_SLOW_ROWS = 20_000  # from which empty columns cost more than another compilation would
_OFF_CENTRE = 2  # sds from zero, beyond which the sampler may do better with a column centred


@dataclass(frozen=True, eq=False)
class SampledModel:
    problem: BayesProblem
    model: Model
    """So that other data and formulas seldom compile, it has empty levels and columns added, and
    its factors are in order of size."""
    groupings: list[int]
    """The number of each factor among the design's."""
    coefficients: CoefficientBasis
    working_basis: list[Array]
    """For each factor, the `E` that gives its working columns."""
    arrangement: Arrangement | None
    likelihood: Quadratic | RowLikelihood
    """The first for a normal response, whose rows are summed once and for all."""
    noise: float
    """The scale of the residuals from least squares, or 1 if the main predictor has no units."""

    @classmethod
    def of(cls, problem: BayesProblem, noise: float, rows: Rows | None) -> "SampledModel":
        """`rows` are all of them, unless the response is normal."""
        design, plain = problem.design, problem.model
        is_mostly_compiling = is_large(design) and design.nobs < _SLOW_ROWS
        widths = plain.widths | {
            MAIN: padded_size(plain.main.size, 8 if is_mostly_compiling else 4, 4)
        }
        padded = list(map(_padded, plain.factors))
        order = sorted(range(len(padded)), key=lambda i: (-padded[i].levels, -padded[i].width))
        factors = [padded[i] for i in order]
        targets = [(*plain.targets[i], MAIN)[: padded[i].width] for i in order]
        model = Model.of(problem.family, widths, factors, targets, len(design.recipe.outcomes))
        coefficients = CoefficientBasis.of(problem, model, noise)
        bases = [
            centring(design, i, _OFF_CENTRE, [range(f.width)]) for i, f in enumerate(plain.factors)
        ]
        bases = _by_factor(bases, order, model)
        widened = partial(_working_rows, plain.main.size, model.main.size, order, bases)

        likelihood: Quadratic | RowLikelihood
        if rows is None:
            summarise = partial(_sums, problem.row_reader, widened, model, coefficients)
            sums = design.reduce("Summing over the groups", summarise, Sums.merge)
            products = sums.products(factors)
            arrangement = _arranged(problem, order, model, products.crossed)
            likelihood = Quadratic.of(arrangement, products)
        else:
            likelihood = RowLikelihood(rows := widened(rows))
            met = [Tally(keys, keys) for keys, _ in cells(factors, rows.codes)]
            arrangement = _arranged(problem, order, model, met)
        return cls(problem, model, order, coefficients, bases, arrangement, likelihood, noise)

    def by_factor(self, squares: Sequence[Array]) -> list[Array]:
        return _by_factor(squares, self.groupings, self.model)

    @property
    def real_factors(self) -> list[GroupingFactor]:
        return [self.problem.model.factors[i] for i in self.groupings]

    @property
    def sd_of_column(self) -> tuple[tuple[int, ...], ...]:
        """For each factor. An empty column has an sd to itself."""
        groupings = (self.problem.design.recipe.penalised[i] for i in self.groupings)
        return tuple(
            (*grouping.sd_of_column.tolist(), len(grouping.sd_names))[: factor.width]
            for grouping, factor in zip(groupings, self.model.factors, strict=True)
        )

    @property
    def variance_positions(self) -> list[int | None]:
        """Of the sds and the family's numbers, among the problem's parameters. Padding has none."""
        problem, found = self.problem, []
        sds = positions_in(problem.blocks, "sd")
        own = spans(len(grouping.sd_names) for grouping in problem.design.recipe.penalised)
        for i, tied in zip(self.groupings, self.sd_of_column, strict=True):
            found += [*sds[own[i]], None][: max(tied) + 1]
        return [*found, *positions_in(problem.blocks, *scalar_names(self.model))]

    @property
    def is_quadratic(self) -> bool:
        """Whether the likelihood is exactly one, as that of a normal response with one sigma is."""
        return isinstance(self.likelihood, Quadratic)

    @property
    def rows(self) -> RowLikelihood | None:
        """The likelihood, where it needs every row."""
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
        problem, factors = self.problem, self.model.factors
        names, noise = scalar_names(self.model), problem.family.noise_parameter
        # Ordinary terms share a program whatever their correlations. Smooths are too wide for it.
        may_correlate = tuple(
            max(f.blocks) > 1 if len(f.penalties) else f.width > 1 for f in self.real_factors
        )
        layout = VarianceLayout(
            self.sd_of_column, may_correlate, names.index(noise) if noise in names else None
        )
        priors = problem.priors_of(*problem.blocks)
        basis = problem.prior_bases
        if centred:
            ranges = enumerate(map(block_ranges, problem.design.recipe.penalised))
            basis = [centring(problem.design, i, _OFF_CENTRE, blocks) for i, blocks in ranges]
        return VarianceSpace(
            layout,
            blocks=[factor.blocks for factor in factors],
            priors=[_UNUSED if j is None else priors[j] for j in self.variance_positions],
            floors=np.append(np.zeros(layout.sd_count), [p.link.low for p in self.model.constants]),
            etas=[problem.lkj_etas[i] for i in self.groupings],
            levels=[factor.levels for factor in self.real_factors],
            rows=problem.total_weight,
            basis=self.by_factor(basis),
            prior_basis=self.by_factor(problem.prior_bases),
            working_basis=self.working_basis,
        )


def _padded(factor: GroupingFactor) -> GroupingFactor:
    """Pad the levels. An odd width above one gets an empty column, correlated with none."""
    empty = (1,) if factor.width % 2 and factor.width > 1 else ()
    if factor.levels == 1:  # the population's smooths
        return GroupingFactor(1, factor.blocks)
    return GroupingFactor(
        padded_size(factor.levels, 16 if factor.levels > 32 else 8, 4), factor.blocks + empty
    )


def _by_factor(squares: Sequence[Array], order: Sequence[int], model: Model) -> list[Array]:
    """From a matrix for each grouping of the design, with a one for each empty column."""
    pairs = zip((squares[i] for i in order), model.factors, strict=True)
    return [linalg.block_diag(own, np.eye(factor.width - len(own))) for own, factor in pairs]


def _working_rows(
    width: int, padded: int, order: Sequence[int], bases: Sequence[Array], rows: Rows
) -> Rows:
    x = np.insert(rows.x, [width] * (padded - width), 0, axis=0)
    z = [basis[: len(rows.z[i])].T @ rows.z[i] for i, basis in zip(order, bases, strict=True)]
    return rows._replace(x=x, codes=[rows.codes[i] for i in order], z=z)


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


def _arranged(
    problem: BayesProblem, order: Sequence[int], model: Model, crossed: Sequence[Tally]
) -> Arrangement | None:
    found = arrange(model.factors, crossed) if model.factors else None
    if isinstance(found, Refusal):
        groupings = [problem.design.recipe.penalised[order[i]] for i, _ in found.others]
        raise RegressaxError(
            f"Beside the largest grouping factor and those nested with it, brm takes "
            f"{MAX_DENSE_EFFECTS:,} effects. {listing([g.name for g in groupings])} would make "
            f"{found.effects:,}, once padded. Use fewer group terms or levels."
        )
    return found
