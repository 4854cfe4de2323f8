"""Frequentist fits as a record plus arrays, and back."""

from dataclasses import fields
from typing import Any

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.engines.leastsq.solve import Solution
from regressax.engines.leastsq.triangle import Triangle
from regressax.engines.penalised.groups import Groups
from regressax.families import choose_family
from regressax.frequentist.discrete import DiscreteModel
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.generalised import GeneralisedModel
from regressax.frequentist.generalised_mixed import GeneralisedMixedModel
from regressax.frequentist.linear import LinearModel
from regressax.frequentist.linear_mixed import MixedModel
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Clustered, Fixed, Freedom, Satterthwaite

from .netcdf import Contents

_SOLUTION = ("tolerance", "kept", "q", "r")
_DISCRETE = ("pearson", "at_poisson_limit", "converged")
_FREEDOMS: dict[str, Any] = {"Satterthwaite": Satterthwaite, "Clustered": Clustered}


def dump_linear(model: LinearModel) -> Contents:
    return _dump(model)


def load_linear(design: Design, contents: Contents) -> LinearModel:
    return LinearModel(**_load(design, contents))


def dump_mixed(model: MixedModel) -> Contents:
    record, arrays, _ = _dump(model)
    record |= {"reml": model.reml, "converged": model.converged}
    return Contents(record, arrays | _dump_groups(model.groups))


def load_mixed(design: Design, contents: Contents) -> MixedModel:
    own = {name: contents.record[name] for name in ("reml", "converged")}
    return MixedModel(**_load(design, contents), groups=_load_groups(contents), **own)


def dump_generalised(model: GeneralisedModel) -> Contents:
    record, arrays, _ = _dump_discrete(model)
    record |= {"deviance": model.deviance, "null_deviance": model.null_deviance}
    return Contents(record, arrays)


def load_generalised(design: Design, contents: Contents) -> GeneralisedModel:
    deviances = {name: contents.record[name] for name in ("deviance", "null_deviance")}
    return GeneralisedModel(**_load_discrete(design, contents), **deviances)


def dump_generalised_mixed(model: GeneralisedMixedModel) -> Contents:
    record, arrays, _ = _dump_discrete(model)
    return Contents(record, arrays | _dump_groups(model.groups))


def load_generalised_mixed(design: Design, contents: Contents) -> GeneralisedMixedModel:
    return GeneralisedMixedModel(**_load_discrete(design, contents), groups=_load_groups(contents))


def _dump_discrete(model: DiscreteModel) -> Contents:
    record, arrays, _ = _dump(model)
    record |= {name: getattr(model, name) for name in _DISCRETE}
    return Contents(record, arrays | {"estimate": model.estimate, "turn": model.turn})


def _load_discrete(design: Design, contents: Contents) -> dict[str, Any]:
    own = {name: contents.record[name] for name in _DISCRETE}
    own |= {name: contents.arrays[name] for name in ("estimate", "turn")}
    return _load(design, contents) | own


def _dump_groups(groups: Groups) -> dict[str, Array]:
    return {f"groups_{name}": values for name, values in groups.to_arrays().items()}


def _load_groups(contents: Contents) -> Groups:
    arrays = {name.removeprefix("groups_"): values for name, values in contents.arrays.items()}
    return Groups.from_arrays(arrays)


def _dump(model: Estimated) -> Contents:
    """What they all have."""
    solution, covariance, freedom = model.solution, model.covariance, model.covariance.freedom
    arrays = {name: getattr(solution, name) for name in _SOLUTION}
    arrays |= {"triangle": solution.triangle.r, "shift": solution.triangle.shift}
    arrays |= {"coordinates": model.coordinates, "root": covariance.root}
    if covariance.blind is not None:
        arrays["blind"] = covariance.blind
    if not isinstance(freedom, Fixed):
        arrays |= {f"df_{name}": values for name, values in vars(freedom).items()}
    record = {
        "family": [model.family.name, model.family.link.name],
        "vcov": covariance.kind,
        "clusters": covariance.clusters,
        "why": covariance.why,
        "df": freedom.df if isinstance(freedom, Fixed) else type(freedom).__name__,
        "log_lik": model.log_lik,
    }
    return Contents(record, arrays)


def _load(design: Design, contents: Contents) -> dict[str, Any]:
    """The fields of an `Estimated`."""
    record, arrays, _ = contents
    freedom: Freedom
    if kind := _FREEDOMS.get(record["df"]):
        freedom = kind(*(arrays[f"df_{field.name}"] for field in fields(kind)))
    else:
        freedom = Fixed(record["df"])
    covariance = Covariance(
        arrays["root"],
        freedom,
        record["vcov"],
        record["clusters"],
        arrays.get("blind"),
        record["why"],
    )
    return {
        "design": design,
        "family": choose_family(*record["family"]),
        "solution": load_solution(design.nobs, contents),
        "coordinates": arrays["coordinates"],
        "covariance": covariance,
        "log_lik": record["log_lik"],
    }


def load_solution(nobs: int, contents: Contents) -> Solution:
    arrays = contents.arrays
    triangle = Triangle(arrays["triangle"], arrays["shift"])
    return Solution(triangle, nobs, *(arrays[name] for name in _SOLUTION))
