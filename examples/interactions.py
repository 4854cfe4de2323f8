"""In an interaction no coefficient stands alone, so ask for slopes and plots."""

import regressax as rx

penguins = rx.penguins()

# Number by number: the slope of one, at chosen values of the other.
fit = rx.lm("body_mass_g ~ center(flipper_length_mm) * center(bill_length_mm)", penguins)
print(fit.slopes("flipper_length_mm", at={"bill_length_mm": [38, 44, 50]}), end="\n\n")
fit.conditional_effects("flipper_length_mm:bill_length_mm").plot().figure.savefig("numbers.png")

# Number by factor: a slope for each level, and the differences between them.
fit = rx.lm("body_mass_g ~ center(flipper_length_mm) * species", penguins)
slopes = fit.slopes("flipper_length_mm", by="species")
print(slopes, slopes.pairwise(), "", sep="\n\n")

# Three-way: does the difference between the sexes' slopes differ between species?
fit = rx.lm("body_mass_g ~ center(flipper_length_mm) * species * sex", penguins)
print(fit.anova(type=2)[["df", "statistic", "p_value"]], end="\n\n")
print(fit.slopes("flipper_length_mm", by="sex:species").interaction_contrasts())
fit.conditional_effects("flipper_length_mm:sex:species").plot()[0].figure.savefig("three_way.png")
