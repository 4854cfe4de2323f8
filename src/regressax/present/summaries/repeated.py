"""What is said of a repeated-measures ANOVA besides its table."""

from regressax.designs.matrix import require_response
from regressax.frequentist.models.repeated import Repeated
from regressax.words import counted, joined


def kind_of(model: Repeated) -> str:
    """As in "2 x 3 mixed ANOVA"."""
    recipe, within = model.design.recipe, model.measures.within
    sizes = " \N{MULTIPLICATION SIGN} ".join(str(len(c.levels)) for c in recipe.codings.values())
    design = "between-subjects"
    if within:
        design = "repeated-measures" if len(recipe.codings) == len(within) else "mixed"
    analysis = "ANOVA" if len(recipe.codings) == len(recipe.variables) else "ANCOVA"
    return f"{sizes if len(recipe.codings) > 1 else ''} {design} {analysis}".strip()


def design_sentences(model: Repeated) -> list[str]:
    """What varied where, and what became of the trials."""
    design, measures = model.design, model.measures
    recipe, subject = design.recipe, design.cluster
    numbers = recipe.inputs_of(*(v.node for v in recipe.variables.values() if not v.coding))
    between = [name for name in recipe.predictors if name not in (*measures.within, *numbers)]
    roles = {"within subjects": measures.within, "between subjects": between}
    roles[f"as {'a covariate' if len(numbers) == 1 else 'covariates'}"] = numbers
    parts = [f"{joined(names)} {role}" for role, names in roles.items() if names]
    said = [
        f"We ran a {kind_of(model)} of {require_response(recipe.formula).text} on "
        f"{counted(model.subjects, 'subject' if subject else 'observation')}"
        f"{f', with {joined(parts)}' if parts else ''}."
    ]
    if measures.trials > design.nobs:
        said.append(
            f"The {measures.trials:,} trials were averaged for each {subject}"
            f"{f' in each of {model.cells:,} cells' if measures.within else ''}."
        )
    if incomplete := measures.incomplete + design.dropped:
        said.append(f"We dropped {counted(incomplete, 'row')} with missing values.")
    if measures.left_out:
        said.append(
            f"We left out {counted(len(measures.left_out), 'subject')} with an empty cell "
            f"({subject} {joined(measures.left_out, 12)})."
        )
    return said
