"""Save and load both kinds of fit."""

from dataclasses import asdict
from typing import Any

import numpy as np

from regressax.arrays import Array
from regressax.bayes.chains import Chains
from regressax.bayes.checking import data_tree
from regressax.bayes.posterior import sample
from regressax.bayes.priors import Assigned, Prior
from regressax.bayes.task import Settings, Task
from regressax.errors import RegressaxError
from regressax.frequentist.model import Model
from regressax.leastsq.covariance import Covariance
from regressax.leastsq.solve import Solution
from regressax.leastsq.triangle import Triangle

from . import netcdf
from .netcdf import PathLike
from .rows import dump_design, load_design


def save_model(model: Model, path: PathLike) -> None:
    solution, covariance = model.solution, model.covariance
    arrays = {name: getattr(solution, name) for name in ("tolerance", "kept", "q", "r")}
    arrays |= {
        "triangle": solution.triangle.r,
        "shift": solution.triangle.shift,
        "root": covariance.root,
    }
    record = {
        "kind": "lm",
        "design": dump_design(model.design, arrays),
        "vcov": covariance.kind,
        "clusters": covariance.clusters,
        "log_weights": model.log_weights,
    }
    netcdf.write(path, record, arrays)


def save_chains(chains: Chains, path: PathLike) -> None:
    task = chains.task
    arrays: dict[str, Array] = {"triangle": task.triangle.r, "shift": task.triangle.shift}
    if task.offsets:
        arrays |= {"offset_triangle": task.offsets.r, "offset_shift": task.offsets.shift}
    record = {
        "kind": "brm",
        "design": dump_design(task.design, arrays),
        "priors": [asdict(assigned) for assigned in task.priors],
        "settings": asdict(task.settings),
        "seed": chains.seed,
        "target_accept": chains.target_accept,
    }
    netcdf.write(path, record, arrays, data_tree(chains))


def load(path: PathLike) -> Model | Chains:
    record, arrays, tree = netcdf.read(path)
    design, triangle = (
        load_design(record["design"], arrays),
        Triangle(arrays["triangle"], arrays["shift"]),
    )
    if record["kind"] == "lm":
        solution = Solution(
            triangle, design.nobs, *(arrays[n] for n in ("tolerance", "kept", "q", "r"))
        )
        covariance = Covariance(record["vcov"], arrays["root"], record["clusters"])
        return Model(design, solution, covariance, record["log_weights"])

    offsets = (
        Triangle(arrays["offset_triangle"], arrays["offset_shift"])
        if "offset_shift" in arrays
        else None
    )
    task = Task(
        design,
        triangle,
        offsets,
        tuple(map(_assigned, record["priors"])),
        Settings(**record["settings"]),
    )
    values = np.dstack([tree.posterior["b"], tree.posterior["sigma"]])
    stats = tree["sample_stats"].data_vars if "sample_stats" in tree.children else {}
    return Chains(
        task,
        record["seed"],
        record["target_accept"],
        values,
        {k: v.to_numpy() for k, v in stats.items()},
    )


def _assigned(record: dict[str, Any]) -> Assigned:
    return Assigned(
        record["key"], Prior(**record["prior"]), tuple(record["positions"]), record["default"]
    )


def sample_or_reuse(task: Task, path: PathLike) -> Chains:
    """The draws in a file if they answer the same task; otherwise new ones, saved there."""
    file = netcdf.as_path(path)
    if not file.parent.is_dir():
        raise RegressaxError(f"The folder {file.parent} does not exist. Create it first.")
    if file.exists() and not (file.is_file() and file.stat().st_size == 0):
        try:
            saved = load(file)
        except RegressaxError as error:
            raise RegressaxError(f"`file` was left untouched. {error}") from error
        if not isinstance(saved, Chains):
            raise RegressaxError(
                f"{path} holds a least-squares fit, so it was left. Choose another `file`."
            )
        if saved.task.same_as(task):
            return Chains(task, saved.seed, saved.target_accept, saved.values, saved.stats)
    chains = sample(task)
    save_chains(chains, file)
    return chains
