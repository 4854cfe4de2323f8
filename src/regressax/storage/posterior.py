"""A posterior as a record, arrays and ArviZ's groups, and back."""

from dataclasses import asdict
from typing import Any

from regressax.arrays import Array
from regressax.bayes.priors.assign import Assigned
from regressax.bayes.priors.prior import Prior
from regressax.bayes.results.chains import Chains
from regressax.bayes.results.trees import data_tree, read_tree
from regressax.bayes.task import Settings, Task
from regressax.designs.matrix import Design
from regressax.engines.leastsq.triangle import Triangle
from regressax.families import choose_family

from .netcdf import Contents

_TRIANGLES = ("", "offset_", "sigma_")


def dump(chains: Chains) -> Contents:
    task = chains.task
    arrays: dict[str, Array] = {}
    triangles = (task.triangle, task.offsets, task.sigma_triangle)
    for prefix, triangle in zip(_TRIANGLES, triangles, strict=True):
        if triangle:
            arrays |= {f"{prefix}triangle": triangle.r, f"{prefix}shift": triangle.shift}
    record = {
        "family": [task.family.name, task.family.link.name],
        "priors": [asdict(assigned) for assigned in task.priors],
        "settings": asdict(task.settings),
        "seed": chains.seed,
        "target_accept": chains.target_accept,
    }
    return Contents(record, arrays, data_tree(chains))


def load(design: Design, contents: Contents) -> Chains:
    record, arrays, tree = contents

    def triangle(prefix: str) -> Triangle:
        return Triangle(arrays[f"{prefix}triangle"], arrays[f"{prefix}shift"])

    offsets, sigma = (triangle(p) if f"{p}shift" in arrays else None for p in _TRIANGLES[1:])
    family = choose_family(*record["family"])
    settings = Settings(**record["settings"])
    priors = tuple(map(_assigned, record["priors"]))
    task = Task(design, family, triangle(""), offsets, sigma, priors, settings)
    return read_tree(tree, task, record["seed"], record["target_accept"])


def _assigned(record: dict[str, Any]) -> Assigned:
    prior = Prior(**record["prior"])
    positions = tuple(record["positions"])
    return Assigned(record["key"], prior, positions, record["default"])
