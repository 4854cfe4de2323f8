"""Bring what an earlier format version holds up to the current one."""

import json
from dataclasses import replace
from itertools import permutations
from typing import Any

from regressax.bayes.priors.prior import Prior
from regressax.designs.learning.learn import Inherited
from regressax.designs.learning.survey import survey
from regressax.designs.matrix import Design
from regressax.designs.profile import Profile
from regressax.engines.dispersion import Pearson
from regressax.frequentist.engine_rows import row_count
from regressax.frequentist.estimated import ASYMPTOTIC, SMALL_SAMPLE, Adequacy
from regressax.frequentist.models.linear import maximum_log_lik
from regressax.spec import Spec

from .calls import dump_spec, load_spec
from .designs import dump_design, load_design
from .estimated import load_solution
from .netcdf import Contents


def upgraded(version: int, contents: Contents) -> Contents:
    if version <= 1:
        contents = _from_version_1(contents)
    if version <= 2:
        contents = _from_version_2(contents)
    return contents


def _from_version_2(contents: Contents) -> Contents:
    """It had a formula for one parameter at most, which stood under that parameter's name."""
    design = contents.record["design"]
    recipe = json.loads(design["recipe"])
    if text := recipe.pop("sigma", None):
        recipe["parameters"] = {"sigma": text}
    design = design | {"recipe": json.dumps(recipe)}
    contents = contents._replace(record=contents.record | {"design": design})
    function = load_spec(contents.record["call"]).function
    return contents if function == "brm" else _as_one_record(contents, function)


def _as_one_record(contents: Contents, function: str) -> Contents:
    """Each kind of frequentist fit had its own record, and glm and glmer had only R's tests."""
    old, arrays = contents.record, dict(contents.arrays)
    is_linear = function in ("lm", "lmer")
    arrays.setdefault("estimate", arrays["coordinates"])
    if old["vcov"] == "classical":
        arrays.pop("turn", None)
    adequacy = Adequacy(**{name: old[name] for name in Adequacy._fields if name in old})
    if not is_linear and old["family"][0] != "negbinomial":
        count = row_count(load_design(old["design"], arrays))
        pearson = Pearson(adequacy.pearson, count - len(arrays["estimate"]))
        adequacy = adequacy._replace(is_overdispersed=pearson.is_excessive)
    record = {
        "is_linear_model": is_linear,
        "reml": False,
        "converged": True,
        "tests": SMALL_SAMPLE if is_linear else ASYMPTOTIC,
        "quadrature": 1,
        "limit_of": "negbinomial" if old.get("at_poisson_limit") else None,
        "adequacy": adequacy._asdict(),
    }
    return contents._replace(record=record | old, arrays=arrays)


def _from_version_1(contents: Contents) -> Contents:
    """It kept no call, so that is worked out from the results, which stay as they are."""
    record = dict(contents.record)
    arrays = dict(contents.arrays)
    tree = contents.tree
    lacking = {"nestings": [], "groupings": 0, "outcome": "numbers", "fingerprint": None}
    design = load_design(record["design"] | lacking, arrays)
    design = replace(design, profile=_completed(design))
    record["design"] = dump_design(design, arrays)

    arguments: dict[str, Any] = {"contrasts": _codings(design)}
    if record["kind"] == "lm":
        solution = load_solution(design.nobs, contents.arrays)
        arrays["coordinates"] = solution.effects
        record |= {
            "family": ["gaussian", "identity"],
            "df": solution.df_residual,  # then that of clustered tests too
            "why": "",
            "log_lik": maximum_log_lik(solution, record["log_weights"]),
        }
        vcov = None if record["vcov"] == "classical" else record["vcov"]
        arguments |= {"weights": design.weights, "cluster": design.cluster, "vcov": vcov}
    else:
        record["family"] = ["gaussian", "identity"]
        settings = dict(record["settings"])
        settings["sample_prior"] = "only" if settings.pop("prior_only") else "no"
        chosen = {
            one["key"]: Prior(**one["prior"]) for one in record["priors"] if not one["default"]
        }
        arguments |= {"prior": chosen, **settings}
    record["call"] = dump_spec(Spec(record["kind"], design.recipe.formula.text, arguments))
    return Contents(record, arrays, tree)


def _codings(design: Design) -> dict[str, Inherited]:
    """For rows that are read again, where the levels' outer spaces no longer count."""
    codings = {}
    for label, coding in design.codings.items():
        levels, labels = (tuple(map(str.strip, names)) for names in (coding.levels, coding.labels))
        if len(set(levels)) == len(levels):
            codings[label] = Inherited(replace(coding, levels=levels, labels=labels))
    return codings


def _completed(design: Design) -> Profile:
    """With nestings and the counts of derived factors, as far as the file can still give them."""
    profile = design.profile
    if design.in_memory:
        found = survey(design.framer, design.table).profile
        return replace(profile, cells=found.cells, nestings=found.nestings)
    nestings = {}
    for cells in profile.cells:
        for pair in permutations(cells.names, 2):
            combinations = list(cells.over(pair).counts)
            parent_of = dict(combinations)
            if len(parent_of) == len(combinations):
                nestings[pair[0], pair[1]] = parent_of
    return replace(profile, nestings=nestings)
