"""A posterior's draws as ArviZ's DataTree, and back.

Each block is one variable with the names as a coordinate, as a variable's name could not hold them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from regressax.arrays import Array
from regressax.bayes.problem import BayesProblem
from regressax.bayes.sampler.settings import Transitions
from regressax.designs.grouping import Grouping
from regressax.parameters import block_of

from .chains import Chains

_DIMENSIONS = {
    "thresholds": "threshold",
    "b": "coefficient",
    "sd": "sd_name",
    "cor": "cor_name",
}


def _stem(grouping: Grouping) -> str:
    return grouping.name.replace("/", "|")  # in a tree, a slash starts a group


def _dimension(block: str, problem: BayesProblem) -> str | None:
    """That of a block's names. One of the family's numbers has none."""
    formulas = {block_of(name): f"{name}_coefficient" for name in problem.recipes}
    return (formulas | _DIMENSIONS).get(block)


def variables(chains: Chains, blocks: Mapping[str, Array]) -> dict[str, Array]:
    """As a tree holds them, from each block's parameters by draws."""
    shape, found = chains.values.shape[:2], {}
    for block, values in blocks.items():
        has_names = _dimension(block, chains.problem)
        if values.size:
            found[block] = values.T.reshape(*shape, -1) if has_names else values.reshape(shape)
    return found


def data_tree(chains: Chains, rows: Any = None, **groups: Mapping[str, Array]) -> Any:
    """It shares the group effects' memory. In further `groups`, `y` is along `rows`."""
    from arviz_base import from_dict

    problem, shape = chains.problem, chains.values.shape[:2]
    posterior = variables(chains, {block: chains.parameters[block] for block in problem.blocks})
    dims, coords = {"y": ["row"]}, {} if rows is None else {"row": rows}
    for block in posterior:
        if dimension := _dimension(block, problem):
            dims[block], coords[dimension] = [dimension], problem.blocks[block]
    for grouping, values in zip(chains.design.recipe.penalised, chains.effects, strict=True):
        stem = _stem(grouping)
        posterior[f"r_{stem}"] = np.moveaxis(values, -1, 0).reshape(*shape, *values.shape[:2])
        dims[f"r_{stem}"] = [f"{stem}__level", f"{stem}__term"]
        coords |= {f"{stem}__level": grouping.groups.labels, f"{stem}__term": grouping.columns}
    stats = {"sample_stats": dict(chains.stats)} if chains.stats else {}
    return from_dict(
        {"posterior": posterior, **stats, **groups},
        sample_dims=["chain", "draw"],
        coords=coords,
        dims=dims,
        check_conventions=False,
    )


def read_tree(
    tree: Any, problem: BayesProblem, seed: int, target_accept: float, transitions: Transitions
) -> Chains:
    posterior = tree["posterior"]
    values = np.dstack([posterior[block] for block, names in problem.blocks.items() if names])
    stats = tree["sample_stats"].data_vars if "sample_stats" in tree.children else {}
    effects = []
    for grouping in problem.design.recipe.penalised:
        drawn = posterior[f"r_{_stem(grouping)}"].to_numpy()
        effects.append(np.moveaxis(drawn.reshape(-1, *drawn.shape[2:]), 0, -1).copy())
    statistics = {name: variable.to_numpy() for name, variable in stats.items()}
    return Chains(problem, seed, target_accept, values, statistics, tuple(effects), transitions)
