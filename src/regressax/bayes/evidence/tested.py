"""What a Bayes factor tests, and the refusal of one that its priors would make arbitrary.

A marginal likelihood falls in proportion to the width of a vague prior. That cancels if both models
have the prior. Otherwise it has to be chosen, so neither a flat nor a default one will do.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.bayes.priors.assign import by_parameter, is_centred
from regressax.bayes.problem import BayesProblem
from regressax.designs.columns import brms_name
from regressax.designs.lookup import containing, find_term, term_names
from regressax.errors import RegressaxError
from regressax.parameters import MAIN, block_of, positions_in
from regressax.words import figure, joined, listing


class Tested(NamedTuple):
    label: str
    positions: tuple[int, ...]
    """Among the parameters."""
    within: tuple[str, ...] = ()
    """The interactions that contain it."""


def terms_of(problem: BayesProblem) -> dict[str, Tested]:
    """Those of every formula. A choice's formulas count as one."""
    found: dict[str, Tested] = {}
    for name, recipe in problem.recipes.items():
        own = positions_in(problem.blocks, block_of(name))
        skipped = len(recipe.columns) - len(own)  # thresholds stand for a rating's intercept
        prefix = name if problem.design.recipe.columns else MAIN
        for term in (*(term for term in recipe.terms if term.parts), *recipe.smooth_terms):
            label = brms_name(term.label, prefix)
            earlier = found[label].positions if label in found else ()
            positions = (*earlier, *(int(own[j - skipped]) for j in term.columns))
            within = () if term in recipe.smooth_terms else containing(term, recipe.terms)
            found[label] = Tested(label, positions, within)
    sds = (sd for grouping in problem.design.recipe.penalised for sd in grouping.sds)
    for j, sd in zip(positions_in(problem.blocks, "sd").tolist(), sds, strict=True):
        if sd.smooth:  # which goes whole: its straight part, and its curve
            label = brms_name(sd.smooth.label, sd.parameter)
            straight = found.get(label, Tested(label, ()))
            found[label] = straight._replace(positions=(*straight.positions, j))
    return found


def find_tested(problem: BayesProblem, names: str | Sequence[str]) -> Tested:
    """Terms, coefficients or group sds, to be tested together. Constants are left as they are."""
    options, sds = terms_of(problem), positions_in(problem.blocks, "sd").tolist()
    within = {j: term.within for term in options.values() for j in term.positions}
    for j in [*positions_in(problem.blocks, *map(block_of, problem.recipes)).tolist(), *sds]:
        options.setdefault(problem.names[j], Tested(problem.names[j], (j,), within.get(j, ())))
    groups = [
        None if sd.smooth else g.name for g in problem.design.recipe.penalised for sd in g.sds
    ]
    for group in filter(None, groups):
        own = tuple(j for j, name in zip(sds, groups, strict=True) if name == group)
        options.setdefault(f"sd_{group}", Tested(f"sd_{group}", own))

    found = []
    for name in term_names(names):
        is_prefixed = name.startswith("b_") and name not in options  # as brms prints it
        found.append(find_term(name[2:] if is_prefixed else name, options))
    labels, constants = [one.label for one in found], problem.constants(*problem.blocks)
    positions = sorted({j for one in found for j in one.positions if np.isnan(constants[j])})
    if not positions:
        raise RegressaxError(f"The prior fixes {joined(labels)}, so there is nothing to test.")
    staying = dict.fromkeys(label for one in found for label in one.within if label not in labels)
    return Tested(joined(labels), tuple(positions), tuple(staying))


def unchosen(problem: BayesProblem, positions: Iterable[int]) -> list[int]:
    """Those whose priors are flat or defaults. `lkj(1)` has no width to choose."""
    assigned = by_parameter(problem.priors)
    pairs = ((j, assigned[j].prior) for j in positions)
    return [j for j, p in pairs if p.spec is None or (assigned[j].default and p.lkj is None)]


def advice(problem: BayesProblem, positions: Sequence[int]) -> str:
    """What is wrong with these parameters' priors, with an example on the data's own scale."""
    names, priors = [problem.names[j] for j in positions], problem.priors_of(*problem.blocks)
    kind = "flat" if all(priors[j].spec is None for j in positions) else "flat or a default"
    kind = "a default" if all(priors[j].spec for j in positions) else kind
    examples = dict(_example(problem, j) for j in positions[:4])
    return (
        f"the prior on {listing(names, 4)} is {kind}. Choose a proper one that says how large you "
        f"expect it to be, as in prior={examples}"
    )


def require_chosen(problem: BayesProblem, positions: Iterable[int]) -> None:
    if vague := unchosen(problem, positions):
        raise RegressaxError(
            "A Bayes factor depends on the width of the prior on what it tests, and "
            f"{advice(problem, vague)}."
        )


def require_no_flat(problem: BayesProblem) -> None:
    if flat := _flat(problem):
        raise RegressaxError(
            f"A marginal likelihood needs proper priors, and {advice(problem, flat)}. In a Bayes "
            "factor, a flat prior that both models share cancels."
        )


def _flat(problem: BayesProblem) -> list[int]:
    return [j for j, prior in enumerate(problem.priors_of(*problem.blocks)) if prior.spec is None]


def differing(problem: BayesProblem, other: BayesProblem) -> list[int]:
    """Its free parameters that the other lacks, or has in other units or under other priors.

    Defaults follow the data, so two of them count as the same.
    """
    theirs = dict(zip(other.names, by_parameter(other.priors), strict=True))
    units, other_units, found = _units(problem), _units(other), []
    for j, (name, own) in enumerate(zip(problem.names, by_parameter(problem.priors), strict=True)):
        if name not in theirs or units[name] != other_units[name]:
            is_shared = False
        else:
            is_shared = own.prior == theirs[name].prior or (own.default and theirs[name].default)
        if not is_shared and own.prior.constant is None:
            found.append(j)
    return found


def _units(problem: BayesProblem) -> dict[str, tuple[object, ...]]:
    """For each parameter, what its size depends on: its scale and, if it is a slope, its column."""
    family = problem.family
    on_scale = family.as_predictor(np.array([0.5]))
    scale = family.link.name, None if on_scale is None else float(on_scale[0])
    units: dict[str, tuple[object, ...]] = dict.fromkeys(problem.names, scale)
    for name in problem.recipes:
        columns = _column_spreads(problem, name)
        for label, size in zip(problem.blocks[block_of(name)], columns, strict=True):
            units[label] = (*scale, f"{size:.6g}")
    return units


def _column_spreads(problem: BayesProblem, name: str) -> Array:
    """The standard deviation of each coefficient's column, or 1 if it is constant."""
    triangle, count = problem.triangles[name], len(problem.blocks[block_of(name)])
    rows = triangle.rows[:, -1 - count : -1] / abs(triangle.r[0, 0])  # the first has the means
    spreads = np.linalg.norm(rows[1:], axis=0)
    return np.where(spreads > 1e-12 * np.abs(rows[0]), spreads, 1)


def response_spread(problem: BayesProblem) -> float | None:
    """The response's standard deviation on the main predictor's scale, if it has one there."""
    triangle = problem.triangles[MAIN]
    spread = float(np.linalg.norm(triangle.rows[1:, -1]) / abs(triangle.r[0, 0]))
    return spread if problem.family.priors_follow_response and spread else None


def _example(problem: BayesProblem, j: int) -> tuple[str, str]:
    """A key and a prior. A slope's makes two groups differ by about half the response's sd."""
    name = problem.names[j]
    assigned = by_parameter(problem.priors)[j]
    spread = response_spread(problem)
    unit = spread or (2.0 if problem.family.link.name == "logit" else 1.0)
    for formula, recipe in problem.recipes.items():
        own = positions_in(problem.blocks, block_of(formula)).tolist()
        has_intercept = is_centred(recipe) and len(own) == len(recipe.columns)
        if j in own[has_intercept:]:
            size = (unit if formula == MAIN else 1) / _column_spreads(problem, formula)[
                own.index(j)
            ]
            return f"b_{name}", f"normal(0, {_rounded(size / 4)})"
    if j in positions_in(problem.blocks, "sd"):
        pairs = zip(
            problem.design.profile.group_factors, problem.design.recipe.penalised, strict=True
        )
        columns = np.concatenate([np.linalg.norm(r, axis=0)[g.sd_columns] for r, g in pairs])
        size = columns[positions_in(problem.blocks, "sd").tolist().index(j)] or 1
        return name, f"normal(0, {_rounded(unit / size / 2)})"
    if spread and name == "Intercept":
        return name, f"normal({figure(problem.triangles[MAIN].means[-1])}, {_rounded(spread)})"
    if spread and name == problem.family.noise_parameter:
        return name, f"normal(0, {_rounded(spread)})"
    return assigned.key, assigned.prior.text if assigned.prior.spec else "normal(0, 1)"


def _rounded(size: float) -> str:
    return figure(float(f"{size:.1g}"))
