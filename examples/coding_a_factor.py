"""A coding changes the questions that the coefficients answer, and never the model."""

import regressax as rx

penguins = rx.penguins()
planned = rx.Hypotheses(
    {
        "_Gentoo_vs_rest": {"Gentoo": 1, "Adelie": -0.5, "Chinstrap": -0.5},
        "_Chinstrap_vs_Adelie": {"Chinstrap": 1, "Adelie": -1},
    }
)

for coding in ("treatment", rx.Treatment(base="Gentoo"), "sum", planned):
    fit = rx.lm("body_mass_g ~ species", penguins, contrasts={"species": coding})
    print(fit.codings["species"].description, fit.explain(), "", sep="\n")

# The means, and so every comparison of them, are the same under all four.
print(fit.marginal_means("species").pairwise())
