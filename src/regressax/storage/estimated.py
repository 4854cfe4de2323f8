"""Frequentist fits as a record plus arrays, and back."""

from dataclasses import fields
from typing import Any

from regressax.designs.matrix import Design
from regressax.families import choose_family
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.linear import LinearModel
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Clustered, Fixed, Freedom, Satterthwaite
from regressax.leastsq.solve import Solution
from regressax.leastsq.triangle import Triangle

from .netcdf import Contents

_SOLUTION = ("tolerance", "kept", "q", "r")
_FREEDOMS: dict[str, Any] = {"Satterthwaite": Satterthwaite, "Clustered": Clustered}


def dump_linear(model: LinearModel) -> Contents:
    return _dump(model)


def load_linear(design: Design, contents: Contents) -> LinearModel:
    return LinearModel(*_load(design, contents))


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
        "df": freedom.df if isinstance(freedom, Fixed) else type(freedom).__name__,
        "log_lik": model.log_lik,
    }
    return Contents(record, arrays)


def _load(design: Design, contents: Contents) -> tuple[Any, ...]:
    """The fields of an `Estimated`."""
    record, arrays, _ = contents
    freedom: Freedom
    if kind := _FREEDOMS.get(record["df"]):
        freedom = kind(*(arrays[f"df_{field.name}"] for field in fields(kind)))
    else:
        freedom = Fixed(record["df"])
    covariance = Covariance(
        arrays["root"], freedom, record["vcov"], record["clusters"], arrays.get("blind")
    )
    family, solution = choose_family(*record["family"]), load_solution(design.nobs, contents)
    return design, family, solution, arrays["coordinates"], covariance, record["log_lik"]


def load_solution(nobs: int, contents: Contents) -> Solution:
    arrays = contents.arrays
    triangle = Triangle(arrays["triangle"], arrays["shift"])
    return Solution(triangle, nobs, *(arrays[name] for name in _SOLUTION))
