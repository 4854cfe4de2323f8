"""A posterior as a record, arrays and ArviZ's groups, and back."""

from dataclasses import asdict
from typing import Any

import numpy as np

from regressax.arrays import Array
from regressax.bayes.chains import Chains
from regressax.bayes.checking import data_tree
from regressax.bayes.priors import Assigned, Prior
from regressax.bayes.task import Settings, Task
from regressax.designs.matrix import Design
from regressax.leastsq.triangle import Triangle

from .netcdf import Contents


def dump(chains: Chains) -> Contents:
    task = chains.task
    arrays: dict[str, Array] = {"triangle": task.triangle.r, "shift": task.triangle.shift}
    if task.offsets:
        arrays |= {"offset_triangle": task.offsets.r, "offset_shift": task.offsets.shift}
    record = {
        "priors": [asdict(assigned) for assigned in task.priors],
        "settings": asdict(task.settings),
        "seed": chains.seed,
        "target_accept": chains.target_accept,
    }
    return Contents(record, arrays, data_tree(chains))


def load(design: Design, contents: Contents) -> Chains:
    record, arrays, tree = contents
    triangle, offsets = Triangle(arrays["triangle"], arrays["shift"]), None
    if "offset_shift" in arrays:
        offsets = Triangle(arrays["offset_triangle"], arrays["offset_shift"])
    priors = tuple(map(_assigned, record["priors"]))
    task = Task(design, triangle, offsets, priors, Settings(**record["settings"]))
    values = np.dstack([tree.posterior["b"], tree.posterior["sigma"]])
    stats = tree["sample_stats"].data_vars if "sample_stats" in tree.children else {}
    statistics = {name: variable.to_numpy() for name, variable in stats.items()}
    return Chains(task, record["seed"], record["target_accept"], values, statistics)


def _assigned(record: dict[str, Any]) -> Assigned:
    prior, positions = Prior(**record["prior"]), tuple(record["positions"])
    return Assigned(**record | {"prior": prior, "positions": positions})
