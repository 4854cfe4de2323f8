"""A fit, and the scale on which to answer questions about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Design, require_response
from regressax.errors import RegressaxError, check_choice
from regressax.families import IDENTITY, LOG, Family, Link, Own
from regressax.formula.tree import Name
from regressax.inference.fitted import Fitted
from regressax.inference.summary import Style
from regressax.inference.uncertain import Curve, Uncertain
from regressax.parameters import MAIN

from .grids.rows import DesignRows
from .linear_predictors import LinearPredictors, link_of, own_values, varying
from .scales.curves import Inverse, Linked, Mean, Original, Score, Stretched
from .scales.expectation import Inputs, Key, expectation
from .scales.transforms import Transform, response_transform


def response_link(family: Family) -> Link:
    """What takes a typical response to the linear predictor: the log, for a lognormal one."""
    is_of_logs = family.link == IDENTITY and family.wording.multiplied == "median"
    return family.median_link or (LOG if is_of_logs else family.link)


def moving_the_mean(family: Family) -> list[str]:
    """Those of its other parameters that the expected response depends on."""
    eta, typical = np.array([0.5]), {one.name: np.array(one.start) for one in family.parameters}

    def moves(name: str, link: Link) -> bool:
        other = typical | {name: link.inverse(link.apply(typical[name]) + 0.5)}
        return not np.array_equal(family.mean(eta, typical), family.mean(eta, other))

    return [one.name for one in family.parameters if moves(one.name, one.link)]


def event_of(design: Design) -> str:
    """The response as it is spoken of: for one of two labels, with the one that counts."""
    name = require_response(design.recipe.formula).text
    outcomes = design.recipe.outcomes
    if design.recipe.formula.trials:
        return f"success ({name})"
    return f"{name} = {outcomes[-1]}" if outcomes and design.outcome == "binary" else name


@dataclass(frozen=True, eq=False)
class Observed:
    """What a plot may need to know of the data, beyond the design."""

    data: Any = None
    """The caller's, with every column. It is never pickled."""
    subjects: str | None = None
    """The column of subjects, if their means are to be drawn by default."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Observed, (None, self.subjects)


@dataclass(frozen=True, eq=False)
class Question:
    model: Fitted
    style: Style
    scale: str = "model"
    average: str | None = None
    over: str | None = None
    parameter: str | None = None
    """One of the family's to show, in place of the expected response."""
    asymptotic: bool = False
    """Whether every test is to be the delta method's, as in emmeans."""
    observed: Observed = Observed()

    def __post_init__(self) -> None:
        check_choice("`scale`", self.scale, ["model", "link", "original"])
        if self.average is not None:
            check_choice("`average`", self.average, ["median", "mean"])
        if self.over is not None:
            check_choice("`over`", self.over, ["data", "groups"])
        if self.parameter is not None:
            check_choice("`parameter`", self.parameter, [MAIN, *self.model.family.parameter_names])
            if self.average is not None or self.scale == "original":
                raise RegressaxError(
                    "`average` and scale='original' are about the response. With `parameter`, "
                    "`scale` is 'model' or 'link'."
                )
        family = self.model.family
        if self.average == "median" and not (
            family.is_linear or family.discrete or family.median_link
        ):
            raise RegressaxError(
                f"The {family.name} family gives means, and no medians. Leave out `average`, or "
                "use .predict(interval='prediction', point='median')."
            )
        is_of_first = self.parameter == MAIN or (self.scale == "link" and not self.parameter)
        if self.design.outcome == "choices" and is_of_first:
            raise RegressaxError(
                "A choice has a linear predictor for each category but the first. Name one, as in "
                f"parameter={self.model.family.parameter_names[0]!r}."
            )
        if self.over == "groups" and not self.design.recipe.groupings:
            raise RegressaxError("This model has no group terms. Use over='data', or leave it out.")

    @property
    def design(self) -> Design:
        return self.model.design

    @cached_property
    def undone(self) -> Transform | None:
        """The response's transform, if it is to be undone."""
        response = require_response(self.design.recipe.formula)
        if (
            self.scale != "original"
            or isinstance(response, Name)
            or not self.model.family.is_linear
        ):
            return None
        if (transform := response_transform(self.design)) is None:
            raise RegressaxError(
                f"{response.text} cannot be undone. scale='original' works for one column that was "
                "shifted or scaled, with one log, qlogis, asinh, asin or asin(sqrt()), or one "
                "power of values of one sign. Use scale='model'."
            )
        is_inverse = not isinstance(transform.bend, str) and transform.bend < 0
        has_outliers = self.model.family.heavy_tailed and transform.bend != 1
        if self.average == "mean" and (is_inverse or has_outliers):
            raise RegressaxError(
                f"Under {response.text} the mean is infinite, or has no formula. Use "
                "average='median'."
            )
        return transform

    @property
    def wants_means(self) -> bool:
        """Whether undoing the response's transform has to allow for the noise."""
        return self.undone is not None and self.undone.bend != 1 and self.average == "mean"

    @property
    def _median_link(self) -> Link | None:
        """Set where a family's median is asked for, in place of its mean."""
        return self.model.family.median_link if self.average == "median" else None

    @property
    def link(self) -> Link:
        """From what is shown on the model's scale to a linear predictor."""
        family = self.model.family
        return link_of(family, self.parameter) if self.parameter else response_link(family)

    @property
    def is_curved(self) -> bool:
        """Whether what is shown is a mean or a parameter, and that is not its linear predictor."""
        is_linear = self.link.name == "identity" if self.parameter else self.model.family.is_linear
        return self.scale != "link" and not is_linear

    @property
    def categories(self) -> tuple[str, ...]:
        """Of a rating. Each row then has an estimate for each, side by side."""
        is_shown = (
            self.is_curved and self.design.has_categories and not (self.parameter or self.is_score)
        )
        return self.design.recipe.outcomes if is_shown else ()

    @property
    def is_score(self) -> bool:
        """Whether a rating's mean is shown, in place of its categories' probabilities."""
        return self.is_curved and self.is_rating and self.average == "mean"

    @property
    def is_rating(self) -> bool:
        return self.design.outcome == "ordered"

    @property
    def shows_curved_means(self) -> bool:
        """If so, averaging over groups changes it. A median is the typical group's."""
        return self.wants_means or (self.is_curved and not self._median_link)

    @property
    def inverts_tests(self) -> bool:
        """Whether differences and slopes are tested on the link's scale: see `inversion.py`."""
        return self.is_curved and self.model.uncertain.draws is None and not self.asymptotic

    @property
    def subject(self) -> str:
        """The parameter whose linear predictor what is shown is a curve of."""
        return self.parameter or MAIN

    @cached_property
    def others(self) -> list[str]:
        """The other parameters that it depends on."""
        if self.parameter or not self.shows_curved_means:
            return []
        family = self.model.family
        return [str(family.noise_parameter)] if self.wants_means else moving_the_mean(family)

    @cached_property
    def integrated(self) -> list[str]:
        """The parameters whose group effects are averaged over."""
        changes = self.over == "groups" and self.shows_curved_means
        names = varying(self.model, [self.subject, *self.others]) if changes else []
        if self.subject in names and self.link.has_units and self.link.low == 0:
            raise RegressaxError(
                f"Under the link {self.link.name!r} the population of groups has no mean: normal "
                "group effects reach the point where it is infinite. Leave out `over` for a "
                "typical group, or fit with link='log'."
            )
        return names

    @cached_property
    def predictors(self) -> LinearPredictors:
        needs_all = self.integrated or self.others or self.parameter
        return LinearPredictors(self.model, self.model.joint if needs_all else self.model.uncertain)

    def linear(self, rows: DesignRows, predictors: LinearPredictors | None = None) -> Uncertain:
        """The subject's linear predictor in the population."""
        predictors = predictors or self.predictors
        eta = predictors.population(rows, self.subject)
        if self.subject not in (MAIN, *rows.others):  # one number, which is no function of a row
            eta = eta[np.zeros(len(rows.x), dtype=int)].apply(Linked(self.link))
        if self.is_rating and not self.is_curved:
            # As in emmeans, the latent scale is measured from the mean of the thresholds.
            thresholds = predictors.estimates[self.model.parameters.positions("thresholds")]
            shares = rows.x[:, :1].repeat(len(thresholds), axis=1) / len(thresholds)
            return eta.plus(thresholds.combine(-shares))
        return eta

    def inputs(self, rows: DesignRows, slopes: DesignRows | None = None) -> Inputs:
        """All that the answer depends on in the population, or the slopes of what has any."""
        predictors, at = self.predictors, slopes or rows
        found: dict[Key, Uncertain] = {MAIN: self.linear(at)}
        for name in self.others:
            if slopes is None or name in rows.others:
                found[name] = predictors.population(at, name)
        keys = {name: MAIN if name == self.subject else name for name in self.integrated}
        for i, a in enumerate(self.integrated):
            for b in self.integrated[: i + 1]:
                covariance = predictors.covariance(rows, a, at, b)
                if slopes is not None:
                    covariance = covariance.plus(predictors.covariance(slopes, a, rows, b))
                found[keys[a], keys[b]] = covariance
        return found

    def curve(self, own: Own) -> Curve | None:
        """From the subject's linear predictor to what is shown, given the other parameters."""
        family = self.model.family
        if self.is_score:
            return Score(Mean(family, own), self.design.outcome_numbers)
        if self.is_curved:
            return Inverse(self.link) if self.parameter or self._median_link else Mean(family, own)
        if self.undone is None:
            return None
        if not self.wants_means:
            return Original(self.undone)
        return Original(self.undone, own[str(family.noise_parameter)] / np.sqrt(self.usual_weight))

    @property
    def usual_weight(self) -> float:
        """The precision of an average row. Weights in the formula count rows instead."""
        return 1.0 if self.design.recipe.formula.weights else self.design.mean_weight

    def shown(self, at: Inputs, slopes: Inputs | None = None) -> Uncertain:
        """What is shown at some inputs or, given their slopes, its slope."""
        if self.categories:
            return (self._probabilities if self.is_rating else self._choices)(at, slopes)
        if self.is_score:
            numbers, each = self.design.outcome_numbers, self._probabilities(at, slopes)
            rows = np.arange(len(at[MAIN])) * len(numbers)
            parts = (each[rows + k].affine(number) for k, number in enumerate(numbers))
            return reduce(lambda total, part: total.plus(part), parts)
        if not (self.is_curved or self.undone):
            return (slopes or at)[MAIN]

        def curve_at(others: Mapping[str, Array]) -> Curve:
            curve = self.curve(own_values(self.model, others))
            assert curve is not None
            return curve

        return expectation(curve_at, at, slopes)

    def _choices(self, at: Inputs, slopes: Inputs | None) -> Uncertain:
        """Each row once for each category, with that category's probability."""
        width = len(self.categories)
        row, category = np.divmod(np.arange(len(at[MAIN]) * width), width)

        def curve_at(others: Mapping[str, Array]) -> Curve:
            every = Mean(self.model.family, own_values(self.model, others))
            return lambda x, order=0: every(x, order)[category, np.arange(len(row))]

        def repeated(inputs: Inputs) -> dict[Key, Uncertain]:
            return {key: values[row] for key, values in inputs.items()}

        return expectation(curve_at, repeated(at), slopes and repeated(slopes))

    def _probabilities(self, at: Inputs, slopes: Inputs | None) -> Uncertain:
        """`P(y = k) = F(threshold[k] - eta) - F(threshold[k - 1] - eta)`, from 0 up to 1."""
        thresholds = self.model.parameters.positions("thresholds")
        width = len(self.design.recipe.outcomes)
        cdf = Inverse(self.model.family.link)
        repeated, cut = np.divmod(np.arange(len(at[MAIN]) * len(thresholds)), len(thresholds))

        def negated(inputs: Inputs) -> dict[Key, Uncertain]:
            return {key: v[repeated].affine(-1 if key == MAIN else 1) for key, v in inputs.items()}

        gaps = negated(at)
        gaps[MAIN] = gaps[MAIN].plus(self.predictors.estimates[thresholds[cut]])
        at_most = expectation(lambda others: cdf, gaps, slopes and negated(slopes))
        row, category = np.divmod(np.arange(len(at[MAIN]) * width), width)

        def up_to(k: Array) -> Uncertain:
            inside = np.clip(k, 0, width - 2)
            is_certain = (k > inside) & (slopes is None)
            return at_most[row * (width - 1) + inside].affine(
                (k == inside)[:, None] * 1.0, is_certain[:, None] * 1.0
            )

        return up_to(category).plus(up_to(category - 1).affine(-1))

    def as_curve(self, at: Inputs) -> tuple[Uncertain, Curve | None]:
        """What is shown, as a fixed curve of estimates that may take any value."""
        if len(at) == 1 and not (self.categories or self.is_score):
            return at[MAIN], self.curve(own_values(self.model, {}))
        return self.in_range(self.shown(at))

    def in_range(self, shown: Uncertain) -> tuple[Uncertain, Curve | None]:
        """Shown values as a curve of others, so that their intervals stay in range."""
        if self.is_score:
            low, high = np.sort(self.design.outcome_numbers)[[0, -1]]
            shares = shown.affine(1 / (high - low), -low / (high - low))
            return shares.apply(Linked(self.link)), Stretched(Inverse(self.link), low, high)
        if self.is_curved:
            return shown.apply(Linked(self.link)), Inverse(self.link)
        if self.undone and shown.draws is None:
            return shown.apply(self.undone.apply), Original(self.undone)
        return shown, None
