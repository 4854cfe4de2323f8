"""A fit, and the scale on which to answer questions about it."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Design, require_response
from regressax.errors import RegressaxError, check_choice
from regressax.families.base import Own
from regressax.families.links import Link
from regressax.formula.tree import Name
from regressax.inference.fitted import Fitted, coefficient_columns
from regressax.inference.summary import Style
from regressax.inference.uncertain import Curve, Uncertain
from regressax.inference.variances import between, covariances, mean_variances
from regressax.parameters import Parameters

from .curves import Derivative, Inverse, Linked, Mean, Original, normal_nodes
from .rows import DesignRows
from .scales import Transform, response_transform

_GROUP_NODES = 48


def own_parameters(parameters: Parameters, blocks: tuple[str, ...], rows: DesignRows) -> Own:
    """A family's own parameters, as rows by draws."""
    own = {block: parameters[block] for block in blocks if block in parameters}
    if "thresholds" in parameters:
        own["thresholds"] = parameters["thresholds"][:, None]
    if rows.sigma is not None:
        own["sigma"] = np.exp(rows.sigma @ parameters["b_sigma"])
    return own


def event_of(design: Design) -> str:
    """The response as it is spoken of: for one of two labels, with the one that counts."""
    name = require_response(design.recipe.formula).text
    outcomes = design.recipe.outcomes
    if design.recipe.formula.trials:
        return f"success ({name})"
    return f"{name} = {outcomes[-1]}" if outcomes and design.outcome == "binary" else name


@dataclass(frozen=True, eq=False)
class Question:
    model: Fitted
    style: Style
    scale: str = "model"
    average: str | None = None
    over: str | None = None

    def __post_init__(self) -> None:
        check_choice("`scale`", self.scale, ["model", "link", "original"])
        if self.average is not None:
            check_choice("`average`", self.average, ["median", "mean"])
        if self.over is not None:
            check_choice("`over`", self.over, ["data", "groups"])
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
    def is_curved(self) -> bool:
        """Whether what is shown is the family's mean, and that is not the linear predictor."""
        return self.scale != "link" and not self.model.family.is_linear

    @property
    def categories(self) -> tuple[str, ...]:
        """Of a rating. Each row then has an estimate for each, side by side."""
        return self.design.recipe.outcomes if self.is_curved and self._is_rating else ()

    @property
    def _is_rating(self) -> bool:
        return self.design.outcome == "ordered"

    @property
    def integrates(self) -> bool:
        """Whether averaging over groups changes anything. A median is the typical group's."""
        return self.over == "groups" and self._shows_curved_means

    @property
    def _shows_curved_means(self) -> bool:
        return self.wants_means or (self.is_curved and not self._median_link)

    def linear(self, rows: DesignRows) -> Uncertain:
        """The population's linear predictor."""
        parameters, uncertain = self.model.parameters, self.model.uncertain
        weights = np.zeros((len(rows.x), len(uncertain)))
        weights[:, parameters.positions("b")] = rows.x[:, coefficient_columns(self.design)]
        if self._is_rating and not self.is_curved:
            # As in emmeans, the latent scale is measured from the mean of the thresholds.
            thresholds = parameters.positions("thresholds")
            weights[:, thresholds] = -rows.x[:, :1] / len(thresholds)
        return uncertain.combine(weights, rows.offset)

    def own(self, rows: DesignRows) -> Own:
        return own_parameters(self.model.parameters, self.model.family.own, rows)

    def family_curve(self, own: Own) -> Curve:
        """From the linear predictor to the family's mean, or to its median if that is asked for."""
        return Inverse(link) if (link := self._median_link) else Mean(self.model.family, own)

    def curve(self, rows: DesignRows) -> Curve | None:
        """From the linear predictor to what is shown, unless that is a rating's probabilities."""
        if self.is_curved:
            return self.family_curve(self.own(rows))
        if self.undone is None:
            return None
        if not self.wants_means:
            return Original(self.undone)
        noise = self.model.family.normal_noise(self.own(rows))
        assert noise is not None
        return Original(self.undone, noise / np.sqrt(self.usual_weight))

    @property
    def usual_weight(self) -> float:
        """The precision of an average row. Weights in the formula count rows instead."""
        return 1.0 if self.design.recipe.formula.weights else self.design.mean_weight

    def response(
        self, eta: Uncertain, rows: DesignRows, rise: Uncertain | None = None
    ) -> Uncertain:
        """What is shown at a linear predictor or, given that one's slope, its slope."""
        if self.categories:
            return self._probabilities(eta, rise)
        curve = self.curve(rows)
        if rise is None:
            return eta if curve is None else eta.apply(curve)
        return rise if curve is None else eta.apply(Derivative(curve)).times(rise)

    def _probabilities(self, eta: Uncertain, rise: Uncertain | None) -> Uncertain:
        """`P(y = k) = F(threshold[k] - eta) - F(threshold[k - 1] - eta)`, from 0 up to 1."""
        thresholds = self.model.parameters.positions("thresholds")
        row, category = np.divmod(np.arange(len(eta) * len(self.categories)), len(self.categories))
        cdf = Inverse(self.model.family.link)

        def at_most(k: Array) -> Uncertain:
            inside = np.clip(k, 0, len(thresholds) - 1)
            gap = self.model.uncertain[thresholds[inside]].plus(eta[row].affine(-1))
            real = np.where(k == inside, 1.0, 0.0)[:, None]
            if rise is not None:
                return gap.apply(Derivative(cdf)).times(rise[row]).affine(-real)
            return gap.apply(cdf).affine(real, np.where(k > inside, 1.0, 0.0)[:, None])

        return at_most(category).plus(at_most(category - 1).affine(-1))

    def expected(self, rows: DesignRows, slopes: DesignRows | None = None) -> Uncertain:
        """What is shown for some rows, or its slope, for a typical group or over all groups.

        Over all groups the linear predictor is `eta + s Z` for a standard normal Z, where
        `s^2 = z' S z`. Its slope is then `eta' + s' Z`, where `s' = z' S dz / s`.
        """
        eta = self.linear(rows)
        rise = None if slopes is None else self.linear(slopes)
        if not self.integrates:
            return self.response(eta, rows, rise)
        spread = np.sqrt(self.group_covariance(rows.z, rows.z))
        if slopes is not None:
            growth = self.group_covariance(rows.z, slopes.z) / np.where(spread > 0, spread, 1)

        def at(node: float) -> Uncertain:
            moved = None if rise is None else rise.affine(shift=node * growth)
            return self.response(eta.affine(shift=node * spread), rows, moved)

        terms = (at(node).affine(weight) for node, weight in normal_nodes(_GROUP_NODES))
        return reduce(lambda total, term: total.plus(term), terms)

    def group_covariance(self, left: tuple[Array, ...], right: tuple[Array, ...]) -> Array:
        """Of what new groups' effects add to two sets of rows: rows by draws."""
        matrices = covariances(self.design.recipe, self.model.parameters)
        total = np.sum(list(map(between, matrices, left, right)), axis=0)
        return np.maximum(total, 0) if left is right else total

    @property
    def mean_group_variance(self) -> Array:
        """What the group effects add to the variance of the average fitted row, by draws."""
        return sum(mean_variances(self.design, self.model.parameters), np.zeros(1))

    def in_range(self, shown: Uncertain) -> tuple[Uncertain, Curve | None]:
        """Shown values as a curve of others, so that their intervals stay in range."""
        link = self.model.family.link
        return (shown.apply(Linked(link)), Inverse(link)) if self.is_curved else (shown, None)

    @property
    def quantity(self) -> str:
        """What is shown, as an axis would say it."""
        family, name = self.model.family, event_of(self.design)
        if self.is_curved:
            noun = "median" if self._median_link else family.wording.expected or "mean"
            return f"{noun} of {name}"
        if not family.is_linear:
            return f"{name} ({'log' if family.link.name == 'identity' else family.link.name} scale)"
        if self.undone is None:
            return name
        column = self.undone.column
        centre = "mean" if self.wants_means else self.undone.centre
        return column if self.undone.bend == 1 else f"{column} ({centre})"

    @property
    def notes(self) -> list[str]:
        return [note for note in (self._scale_note, self._groups_note) if note]

    @property
    def advice(self) -> list[str]:
        """How to ask what may have been meant. It is for the screen, and not for a paper."""
        said = []
        if self.undone and self.undone.bend != 1 and not self.wants_means:
            said.append("For arithmetic means, pass average='mean'.")
        if self.is_curved and self.model.family.median_link and self.average is None:
            said.append("For medians, pass average='median'.")
        is_typical = self.design.recipe.groupings and self.over not in ("data", "groups")
        if is_typical and self._shows_curved_means:
            said.append("For the average over the population of groups, pass over='groups'.")
        return said

    @property
    def _scale_note(self) -> str:
        if self._is_rating and not self.is_curved:
            return "The latent scale is measured from the mean of the thresholds."
        if self.undone is None:
            return ""
        bend, start = self.undone.bend, f"Shown on the scale of {self.undone.column}, as"
        if bend == 1:
            return f"{start} means."
        if self.wants_means:
            weighted = "" if self.usual_weight == 1 else ", and a row of average weight"
            return f"{start} means, which assume normal errors on the model's scale{weighted}."
        return f"{start} {self.undone.centre}s, which are medians if the errors are symmetric."

    @property
    def whose(self) -> str:
        """In a few words, which groups a result is for, if that makes a difference."""
        if self.over == "data":
            return "averaged over the fitted rows"
        if not (self.design.recipe.groupings and self._shows_curved_means):
            return ""
        return "averaged over groups" if self.over == "groups" else "for a typical group"

    @property
    def _groups_note(self) -> str:
        grouped = bool(self.design.recipe.groupings)
        if self.over == "data":
            return f"Averaged over the fitted rows{', each in its own groups' if grouped else ''}."
        if self.over == "groups":
            is_rough = self.integrates and self.model.uncertain.draws is None
            known = ", whose variances the intervals take as known" if is_rough else ""
            return f"Averaged over the population of groups{known}."
        return "For a typical group, whose effects are zero." if grouped else ""
