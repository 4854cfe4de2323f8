"""A posterior as a record, arrays and ArviZ's groups, and back."""

from dataclasses import asdict
from typing import Any

import numpy as np

from regressax.arrays import Array
from regressax.bayes.priors.assign import Assigned
from regressax.bayes.priors.prior import Prior
from regressax.bayes.problem import BayesProblem
from regressax.bayes.results.chains import Chains
from regressax.bayes.results.trees import data_tree, read_tree
from regressax.bayes.sampler.settings import Settings, Transitions
from regressax.designs.matrix import Design
from regressax.engines.leastsq.triangle import Triangle
from regressax.families import choose_family
from regressax.model.describe import family_for
from regressax.parameters import MAIN

from .netcdf import Contents


def dump(chains: Chains) -> Contents:
    problem = chains.problem
    arrays: dict[str, Array] = {}
    for name, triangle in {**problem.triangles, "offset": problem.offsets}.items():
        if triangle:
            arrays |= {
                f"{_prefix(name)}triangle": triangle.r,
                f"{_prefix(name)}shift": triangle.shift,
            }
    arrays |= {f"prior_basis_{i}": basis for i, basis in enumerate(problem.prior_bases)}
    record = {
        "family": [problem.family.name, problem.family.link.name],
        "priors": [asdict(assigned) for assigned in problem.priors],
        "settings": asdict(problem.settings),
        "seed": chains.seed,
        "target_accept": chains.target_accept,
        "transitions": list(chains.transitions),
    }
    return Contents(record, arrays, data_tree(chains))


def load(design: Design, contents: Contents) -> Chains:
    record, arrays, tree = contents

    triangles = {
        name: Triangle(arrays[f"{_prefix(name)}triangle"], arrays[f"{_prefix(name)}shift"])
        for name in (MAIN, *design.recipe.parameters, "offset")
        if f"{_prefix(name)}shift" in arrays
    }
    offsets = triangles.pop("offset", None)
    bases = [  # before format 3, every prior was on the formula's own effects
        arrays.get(f"prior_basis_{i}", np.eye(len(grouping.columns)))
        for i, grouping in enumerate(design.recipe.penalised)
    ]
    family = family_for(design, choose_family(*record["family"]))
    settings = Settings(**record["settings"])
    priors = tuple(map(_assigned, record["priors"]))
    problem = BayesProblem(design, family, triangles, offsets, priors, bases, settings)
    transitions = Transitions(*record.get("transitions", ()))
    return read_tree(tree, problem, record["seed"], record["target_accept"], transitions)


def _prefix(name: str) -> str:
    return "" if name == MAIN else f"{name}_"


def _assigned(record: dict[str, Any]) -> Assigned:
    prior = Prior(**record["prior"])
    positions = tuple(record["positions"])
    return Assigned(record["key"], prior, positions, record["default"])
