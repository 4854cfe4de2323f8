"""Chart a model with groups or a family for the sampler, and read its draws back."""

from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import jax
import numpy as np

from regressax.arrays import Array
from regressax.bayes.gaussian.expectation_propagation import Sites
from regressax.bayes.prior_draws import lkj_squares
from regressax.bayes.priors.densities import PriorTable
from regressax.bayes.priors.prior import FLAT
from regressax.bayes.sampler.coordinates import Bounds, pad, padded_size
from regressax.bayes.sampler.nuts import Trace
from regressax.bayes.separated import require_overlap
from regressax.bayes.task import Task
from regressax.errors import RegressaxError
from regressax.inference.variances import correlated_pairs
from regressax.words import counted

from .factorisation import chart_head, chart_largest, chart_smaller, find_axes
from .laplace import guess_normal, guess_rows
from .levels import stored
from .quadratic import Quadratic
from .rows import Expansion, RowTerm
from .sources import Working, factors_of, gather, quadratic_of, sum_up
from .target import Draw, Head, Order, Reweighted, Squares, Whitened
from .variance_parameters import Hyper, HyperMap

_EXPANDED_DRAWS = 16
# Of a row's first guess at it. Where some rows can be fitted exactly, the likelihood is level long
# before their sigma is this small.
_LEAST_SIGMA = 1e-6
_RUNAWAY = 100  # in log sigma below that, which no proper prior in use would reach
_FEW_ROWS = 5


@dataclass(frozen=True, eq=False)
class Multilevel:
    working: Working
    hyper: HyperMap
    quadratic: Quadratic
    """To be multiplied by the spreads' weight."""
    term: RowTerm | None
    """None if the quadratic is the likelihood itself."""

    @classmethod
    def of(cls, task: Task, sigma: float) -> "Multilevel":
        """`sigma` is the spread of the residuals from least squares."""
        factors = factors_of(task)
        working = Working.of(task, 1.0 if task.family.discrete else sigma)
        if task.is_normal:
            quadratic = sum_up(working, factors)
            return cls(working, guess_normal(working, quadratic, sigma), quadratic, None)
        term = gather(task)
        require_overlap(task, term)
        hyper, expansion = guess_rows(working, term, factors)
        typical = hyper.place(np.zeros(hyper.root.shape[1]), np)
        if task.design.recipe.parameters.get("sigma"):
            guessed = term.sigma(typical.values[hyper.structure.spans["b_sigma"]], np)
            term = replace(term, least_sigma=_LEAST_SIGMA * guessed)
        quadratic = quadratic_of(_over(expansion, typical.weight), term, working, factors)
        return cls(working, hyper, quadratic, term)

    @property
    def task(self) -> Task:
        return self.working.task

    @cached_property
    def target(self) -> Whitened:
        task, quadratic, hyper = self.task, self.quadratic, self.hyper
        typical = hyper.place(np.zeros(hyper.root.shape[1]), np)
        roots, weight = typical.roots, typical.weight
        fit_at = None if self.term is None else partial(self._fit_at, self.term, typical)
        solved = quadratic.solve(roots, weight, partial(self.working.match_only_mode, fit_at))
        reduced = quadratic.without_largest(roots, weight)
        own = slice(quadratic.size, -1)
        reduced[own, own] += solved.sites.precision
        reduced[own, -1] += solved.sites.linear

        axes = find_axes(quadratic, solved, roots, weight)
        p = padded_size(len(solved.w), least=4)
        priors = {
            "b": PriorTable.of(task.priors_of("thresholds", "b"), p),
            "spreads": PriorTable.of(task.priors_of("sd", *hyper.structure.own, "b_sigma")),
        }
        head = self._placed(chart_head(quadratic, solved, reduced, axes, p), axes)
        rows = None if self.term is None else self.term.padded(p)
        return Whitened(
            hyper,
            Order(quadratic.order),
            chart_smaller(quadratic, solved, reduced, roots, weight),
            head,
            chart_largest(quadratic, axes, p),
            self._squares() if rows is None else rows,
            None if rows is None else self._reweighted(rows, head),
            priors,
            np.concatenate([np.zeros(0), *lkj_squares(task)], axis=None),
            self._moving(len(axes), p),
        )

    def _fit_at(self, term: RowTerm, spreads: Hyper, sites: Sites) -> float:
        """The log density of the response and the effects, at the centre that some sites give."""
        solved = self.quadratic.solve(spreads.roots, spreads.weight, lambda *_: sites)
        effects = [solved.effects[i].T for i in range(len(spreads.roots))]
        spherical = map(np.linalg.solve, spreads.roots, effects)
        point = self.working.basis @ solved.w, effects, spreads.values
        with np.errstate(all="ignore"):
            fit = term.log_likelihood(*point, self.hyper.structure, np)
        return float(fit - sum(np.sum(u**2) for u in spherical) / 2)

    def _placed(self, head: Head, axes: Array) -> Head:
        """With the map to the model's coefficients, and to the gaps that must stay positive."""
        task, p = self.task, len(head.pull)
        priors = task.priors_of("thresholds", "b")
        cuts = len(task.blocks.get("thresholds", ()))
        if any(prior.is_bounded for prior in priors[:cuts]):
            raise RegressaxError(
                "The thresholds' prior cannot have bounds. Use normal or student_t."
            )
        shown = np.vstack([np.eye(p), np.diff(np.eye(cuts, p), axis=0)])
        priors += [FLAT] * (p - len(priors)) + [replace(FLAT, low=0.0)] * (len(shown) - p)
        root = shown @ pad(self.working.basis @ axes, p, p)
        is_bounded = any(prior.is_bounded for prior in priors)
        bounds = Bounds.of(priors, root, len(priors)) if is_bounded else None
        return head._replace(centre=shown @ pad(self.working.origin, p), axes=root, bounds=bounds)

    def _reweighted(self, rows: RowTerm, head: Head) -> Reweighted | None:
        if not (self.task.has_normal_noise and self.quadratic.factors and self._has_few_rows):
            return None
        targets = rows.residuals(rows.offset + head.centre @ rows.x)
        return Reweighted(targets, head.axes.T @ rows.x)

    @property
    def _has_few_rows(self) -> bool:
        """To a group effect, or to some sigma. Only then is reweighting worth its time."""
        assert self.term is not None
        design = self.task.design
        effects = sum(g.effect_count for g in design.recipe.groupings)
        leverages = (np.linalg.qr(self.term.sigma_columns.T).Q ** 2).sum(axis=1)
        return bool(max(effects / design.nobs, leverages.max()) >= 1 / _FEW_ROWS)

    def _squares(self) -> Squares:
        quadratic, size = self.quadratic, self.quadratic.size
        return Squares(
            np.float64(self.task.total_weight),
            quadratic.rest[-1, -1],
            quadratic.rest[:size, -1],
            stored(quadratic.among_smaller) if size else None,
        )

    def _moving(self, count: int, p: int) -> Array:
        groupings, factors = self.task.design.recipe.groupings, self.quadratic.factors
        levels = [
            np.tile(np.arange(factors[i].levels) < len(groupings[i].groups), factors[i].width)
            for i in self.quadratic.order
        ]
        last = [] if self.term is None else levels[-1:]
        first = np.ones(self.hyper.root.shape[1], bool)
        return np.concatenate([first, *levels[:-1], np.arange(p) < count, *last])

    def refitted(self, trace: Trace, points: Array) -> tuple["Multilevel", Array]:
        """The spreads take their draws' mean and covariance, and the expansion its mean."""
        self._require_some_noise(trace.draw.hyper.mean(axis=0))
        size, term, quadratic = self.hyper.root.shape[1], self.term, self.quadratic
        hyper = self.hyper.refitted(trace.z[:, :size]) if size else self.hyper
        if term is not None:
            chosen = np.linspace(0, len(trace.z) - 1, _EXPANDED_DRAWS).astype(int)
            draws = (jax.tree.map(lambda leaf, i=i: leaf[i], trace.draw) for i in chosen)
            total = reduce(partial(jax.tree.map, np.add), (self._expand(term, d) for d in draws))
            mean = _over(total, _EXPANDED_DRAWS)
            quadratic = quadratic_of(mean, term, self.working, quadratic.factors)
        moved = points.copy()
        moved[:, :size] = [hyper.coordinates_of(z[:size], self.hyper) for z in points]
        return replace(self, hyper=hyper, quadratic=quadratic), moved

    def _require_some_noise(self, hyper: Array) -> None:
        """Refuse chains that have left, along a level likelihood, for a sigma of zero."""
        if self.term is None or not self.task.design.recipe.parameters.get("sigma"):
            return
        log_sigma = hyper[self.hyper.structure.spans["b_sigma"]] @ self.term.sigma_columns
        if lost := int((log_sigma < np.log(self.term.least_sigma) - _RUNAWAY).sum()):
            raise RegressaxError(
                f"The posterior runs away: the model can fit {counted(lost, 'row')} exactly, and "
                "nothing keeps sigma from zero there. Simplify `sigma`, or set a proper prior, as "
                "in prior={'b_sigma': 'normal(0, 1)'}."
            )

    def _expand(self, term: RowTerm, draw: Draw) -> Expansion:
        own = term.own(draw.coefficients, draw.hyper, self.hyper.structure, np)
        expansion = term.expand(term.predictor(draw.coefficients, draw.effects), own)
        return _over(expansion, self.hyper.weight(draw.hyper, np))

    def parameters(self, draws: Draw) -> dict[str, Array]:
        """The blocks, each with a row per parameter, from arrays with the draws last."""
        task, where = self.task, self.hyper.structure.spans
        cuts, slopes = len(task.blocks.get("thresholds", ())), len(task.blocks["b"])
        correlations = [
            (root[i] * root[j]).sum(axis=0)
            for grouping, root in zip(
                task.design.recipe.groupings, draws.correlation_roots, strict=True
            )
            for i, j in correlated_pairs(grouping)
        ]
        return {block: draws.hyper[span] for block, span in where.items()} | {
            "thresholds": draws.coefficients[:cuts],
            "b": draws.coefficients[cuts : cuts + slopes],
            "cor": np.array(correlations),
        }

    def effects(self, draws: Draw) -> list[Array]:
        """For each grouping, levels by effects by draws."""
        pairs = zip(self.task.design.recipe.groupings, draws.effects, strict=True)
        return [values.swapaxes(0, 1)[: len(grouping.groups)] for grouping, values in pairs]


def _over(expansion: Expansion, weight: float) -> Expansion:
    return Expansion(*(part / weight for part in expansion))
