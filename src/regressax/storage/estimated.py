"""A frequentist fit as a record plus arrays, and back."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.engines.leastsq.solve import Solution
from regressax.engines.leastsq.triangle import Triangle
from regressax.engines.penalised.groups import Groups
from regressax.families import choose_family
from regressax.frequentist.additive.record import Smoothed
from regressax.frequentist.additive.smooth_tests import SmoothTests
from regressax.frequentist.estimated import Adequacy, Estimated
from regressax.frequentist.models.repeated import Measures, Repeated
from regressax.frequentist.spread_errors import SpreadErrors
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Clustered, Fixed, Freedom, KenwardRoger, Satterthwaite
from regressax.model.describe import family_for

from .netcdf import Contents

_PLAIN = ("log_lik", "is_linear_model", "reml", "converged", "tests", "quadrature")
_SOLUTION = ("tolerance", "kept", "q", "r")
_FREEDOMS: dict[str, Any] = {
    kind.__name__: kind for kind in (Satterthwaite, KenwardRoger, Clustered)
}


def dump(model: Estimated) -> Contents:
    covariance, freedom = model.covariance, model.covariance.freedom
    record = {name: getattr(model, name) for name in _PLAIN} | {
        "family": [model.family.name, model.family.link.name],
        "limit_of": model.limit_of and model.limit_of.name,
        "adequacy": model.adequacy._asdict(),
        "rho": model.rho,
        "noise": model.noise,
        "vcov": covariance.kind,
        "clusters": covariance.clusters,
        "why": covariance.why,
        "df": freedom.df if isinstance(freedom, Fixed) else type(freedom).__name__,
    }
    optional = {"turn": model.turn, "blind": covariance.blind}
    arrays = {"estimate": model.estimate, "root": covariance.root, **_solution(model.solution)}
    arrays |= {name: values for name, values in optional.items() if values is not None}
    if not isinstance(freedom, Fixed):
        arrays |= _under("df", vars(freedom))
    if model.groups:
        arrays |= _under("groups", model.groups.to_arrays())
    if model.spread_errors:
        arrays |= _under("spreads", model.spread_errors._asdict())
    for name, solution in model.own_solutions.items():
        arrays |= _under(f"own_{name}", _solution(solution))
    return Contents(record, arrays)


def load(design: Design, contents: Contents) -> Estimated:
    record, arrays, _ = contents
    freedom: Freedom
    if kind := _FREEDOMS.get(record["df"]):
        freedom = kind(*(arrays[f"df_{field.name}"] for field in fields(kind)))
    else:
        freedom = Fixed(record["df"])
    robust = record["vcov"], record["clusters"], arrays.get("blind"), record["why"]
    family, link = record["family"]
    groups, spreads = _from_under("groups", arrays), _from_under("spreads", arrays)
    return Estimated(
        design,
        family_for(design, choose_family(family, link)),
        load_solution(design.nobs, arrays),
        arrays["estimate"],
        Covariance(arrays["root"], freedom, *robust),
        groups=Groups.from_arrays(groups) if groups else None,
        limit_of=record["limit_of"] and choose_family(record["limit_of"], link),
        own_solutions={
            name: load_solution(design.nobs, _from_under(f"own_{name}", arrays))
            for name in design.recipe.parameters
        },
        turn=arrays.get("turn"),
        spread_errors=SpreadErrors(**spreads) if spreads else None,
        adequacy=Adequacy(**record["adequacy"]),
        rho=record.get("rho"),
        noise=record.get("noise"),
        **{name: record[name] for name in _PLAIN},
    )


def dump_repeated(model: Repeated) -> Contents:
    record, arrays, _ = dump(model)
    return Contents(record | {"measures": model.measures._asdict()}, arrays)


def load_repeated(design: Design, contents: Contents) -> Repeated:
    return Repeated.of(load(design, contents), Measures(**contents.record["measures"]))


def dump_smoothed(model: Smoothed) -> Contents:
    (record, arrays, _), (labels, calls, tests) = dump(model), model.smooths
    own = {"edf": model.edf, "smooth_labels": labels, "smooth_calls": calls}
    return Contents(record | own, arrays | {"smooth_tests": tests})


def load_smoothed(design: Design, contents: Contents) -> Smoothed:
    (record, arrays, _), plain = contents, load(design, contents)
    tests = SmoothTests(record["smooth_labels"], record["smooth_calls"], arrays["smooth_tests"])
    shared = {field.name: getattr(plain, field.name) for field in fields(plain)}
    return Smoothed(**shared, smooths=tests, edf=record["edf"])


def _under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}_{name}": values for name, values in arrays.items()}


def _from_under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    start = f"{prefix}_"
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}


def _solution(solution: Solution) -> dict[str, Array]:
    arrays = {name: getattr(solution, name) for name in _SOLUTION}
    return arrays | {"triangle": solution.triangle.r, "shift": solution.triangle.shift}


def load_solution(nobs: int, arrays: Mapping[str, Array]) -> Solution:
    triangle = Triangle(arrays["triangle"], arrays["shift"])
    return Solution(triangle, nobs, *(arrays[name] for name in _SOLUTION))
