"""A results section: the method, the findings and the variation, in a paragraph each."""

from collections.abc import Callable, Sequence

import pandas as pd

from regressax.designs.columns import Term
from regressax.designs.matrix import require_response
from regressax.effects.display.captions import parameter_label
from regressax.inference.fitted import Fitted
from regressax.inference.smooths import parametric
from regressax.inference.tables import group_counts
from regressax.parameters import MAIN
from regressax.present.summaries.least_squares import describe_codings
from regressax.words import counted, joined, percent

from . import apa, factorial, phrases
from .findings import MOST_FINDINGS, Findings
from .heterogeneity import heterogeneity_sentences
from .phrases import Phrasing
from .smooths import CENTRED
from .tables import AnovaTable, term_name

_MOST_PAIRS = 6
_MOST_NULL_INTERACTIONS = 3


def paragraph(
    model: Fitted,
    kind: str,
    methods: Sequence[str],
    table: pd.DataFrame,
    level: float,
    interval: str = "confidence interval",
    anova: Callable[[], AnovaTable] | None = None,
    smooths: Sequence[str] = (),
) -> str:
    """`kind` follows "We fitted a", and `table` is `.tidy()`. The other texts are sentences."""
    whole, model = model, parametric(model)
    if whole is not model:
        table = table[table.index.isin(model.parameters.names)]
        methods = [*methods, CENTRED]
    findings, is_factorial = Findings(model, table, level, interval), factorial.is_factorial(model)
    found = by_levels(findings, anova and anova()) if is_factorial else findings.of_formula(MAIN)
    variation = [*findings.variances(), *heterogeneity_sentences(model, level)]
    for name, recipe in model.design.recipe.parameters.items():
        if recipe.predictors and model.design.outcome != "choices":
            label = parameter_label(model.family, name)
            variation.append(f"The model let the {label} vary with {joined(recipe.predictors)}.")
        variation += findings.of_formula(name)
    return paragraphs([*_opening(whole, kind, is_factorial), *methods], found, smooths, variation)


def paragraphs(*each: Sequence[str]) -> str:
    return "\n\n".join(filter(None, map(apa.sentences, each)))


def _opening(model: Fitted, kind: str, is_factorial: bool) -> list[str]:
    design, formula = model.design, model.design.recipe.formula
    name, outcomes = require_response(formula).text, design.recipe.outcomes
    groups = f" from {joined(group_counts(model))}" if formula.groups else ""
    dropped = f", after dropping {design.dropped:,} with missing values" if design.dropped else ""
    article = "an" if kind.startswith(tuple("aeio")) else "a"
    found = [
        f"We fitted {article} {kind} of {name} (formula: {formula.text.strip()}) to "
        f"{counted(design.nobs, 'observation')}{groups}{dropped}."
    ]
    if outcomes and design.outcome == "binary":
        found.append(f"The event was {outcomes[1]}, as against {outcomes[0]}.")
    elif design.outcome == "choices":
        found.append(f"The categories were {joined(outcomes)}, and the first was the reference.")
    elif outcomes:
        found.append(f"Its levels ran from {outcomes[0]} to {outcomes[-1]}.")
    codings = describe_codings(design)
    if is_factorial:  # whose comparisons between levels depend on no coding
        coded = {node.text for part in formula.predictors[1:] for node in part.variables}
        codings = {label: how for label, how in codings.items() if label in coded}
    for label, how in codings.items():
        factor = phrases.plain_name(design.recipe.all_variables[label].node)
        found.append(f"The factor {factor} had {how.replace(', baseline', ', with baseline')}.")
    if design.weights:
        found.append(f"Observations were weighted by {design.weights}.")
    return found


def by_levels(findings: Findings, tests: AnovaTable | None) -> list[str]:
    """The tests, each factor's comparisons, and the simple effects in notable interactions."""
    design, terms = findings.design, factorial.factor_terms(findings.design)
    said, notable = (
        _by_intervals(findings, terms) if tests is None else _by_tests(findings, tests, terms)
    )
    outermost = [t for t in notable if not any(t.variables < other.variables for other in notable)]
    chosen = [t for t in terms if len(t.parts) == 1 and (len(t.columns) == 1 or t in notable)]
    chosen += [term for term in outermost if len(term.parts) > 1]

    compared: list[str] = []
    left_out, adjusts = 0, False
    for term in chosen:
        sets = list(factorial.comparisons(term, design, findings.names))
        count = sum(map(len, sets))
        if len(sets[0]) > _MOST_PAIRS or len(compared) + count > MOST_FINDINGS:
            left_out += count
        else:
            compared += [sentence for pairs in sets for sentence in findings.of_pairs(pairs)]
            adjusts |= len(sets[0]) > 1 and tests is not None
    if compared:
        said += [*_how_compared(findings.model, adjusts), *compared]
    if left_out:
        said.append(f"We leave out {counted(left_out, 'comparison')} between levels here.")
    numbers = [t for t in design.recipe.terms if t.parts and not factorial.has_factor(t, design)]
    return [*said, *findings.of_formula(MAIN, numbers)]


def _by_tests(
    findings: Findings, tests: AnovaTable, terms: Sequence[Term]
) -> tuple[list[str], list[Term]]:
    """The ANOVA in words, and the terms that are significant."""
    p, alpha = tests.p_value.drop("Residuals", errors="ignore"), 1 - findings.level
    crossed = {term.label for term in findings.design.recipe.terms if len(term.parts) > 1}
    null = [label for label in p.index[p >= alpha] if label in crossed]
    null = null if len(null) > _MOST_NULL_INTERACTIONS else []
    said = [tests.sentence([label for label in p.index if label not in null])]
    if null:
        other = " other" if len(null) < len(crossed) else ""
        least = apa.p_value(p[null].min())
        said.append(
            f"None of the {len(null)}{other} interactions was significant (smallest {least})."
        )
    return said, [term for term in terms if p.get(term.label, 1) < alpha]


def _by_intervals(findings: Findings, terms: Sequence[Term]) -> tuple[list[str], list[Term]]:
    """Draws have no ANOVA. A term is notable unless it is one contrast that may be zero."""
    said, notable, null = [], [], []
    crossed = [term for term in terms if len(term.parts) > 1]
    for term in terms:
        contrast = factorial.interaction(term, findings.design, findings.names)
        is_null = contrast is not None and findings.holds_zero(contrast)
        notable += [] if is_null else [term]
        if contrast and term in crossed:
            if is_null and len(crossed) > _MOST_NULL_INTERACTIONS:
                null.append(term_name(term.label).removeprefix("the interaction of "))
            else:
                said += findings.of_pairs([contrast])
    if null:
        level = percent(findings.level)
        said.append(f"The {level} intervals held zero for the interactions of {'; '.join(null)}.")
    return said, notable


def _how_compared(model: Fitted, adjusts: bool) -> list[str]:
    design, link = model.design, Phrasing.of(model.design, model.family).link
    factors = [v for v in design.recipe.variables.values() if factorial.level_count(v, design)]
    parts = []
    if len(factors) > 1:
        scale = f" (on the {link} scale)" if link else ""
        how = " equally" if all(variable.coding for variable in factors) else ""
        parts.append(f"averaged{how} over the factors that they do not name{scale}")
    if len(factors) < len(design.recipe.variables):
        parts.append("made at the covariates' means")
    if adjusts:
        parts.append("adjusted by Tukey's method among a factor's levels")
    return [f"Comparisons are {joined(parts)}."] if parts else []
