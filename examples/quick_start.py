"""Do vowels shorten before voiceless consonants? One formula, fitted twice, and a plot."""

import regressax as rx

vowels = rx.vowels()
formula = "log(v1_duration) ~ language + c2_phonation + (1 + c2_phonation | speaker) + (1 | word)"

fit = rx.lmer(formula, vowels)
print(fit, end="\n\n")
print(fit.explain()["c2_phonationvoiceless"], end="\n\n")

post = rx.brm(formula, vowels, seed=1)
print(post, end="\n\n")

effect = fit.conditional_effects("c2_phonation:language", scale="original")
effect.plot(groups="speaker").figure.savefig("vowels.png", dpi=130)
print("Saved the plot as vowels.png")
