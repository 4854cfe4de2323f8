"""One formula, fitted twice, and a plot of what it says."""

import regressax as rx

penguins = rx.penguins()
formula = "log(body_mass_g) ~ center(flipper_length_mm) * species"

fit = rx.lm(formula, penguins)
print(fit, end="\n\n")

post = rx.brm(formula, penguins, seed=1)
print(post, end="\n\n")

effect = post.conditional_effects("flipper_length_mm:species", scale="original")
effect.plot(points=True).figure.savefig("conditional_effects.png", dpi=130)
print("Saved the plot as conditional_effects.png")
