"""When errors grow with the response, the residual plots show it and a log mends it."""

import numpy as np

import regressax as rx

# Simulated reaction times, which fall by a tenth for each tenfold rise in a word's frequency.
rng = np.random.default_rng(1)
frequency = 10 ** rng.uniform(0, 5, 400)
words = {
    "frequency": frequency,
    "rt": 800 * 0.9 ** np.log10(frequency) * rng.lognormal(0, 0.3, 400),
}

raw = rx.lm("rt ~ frequency", words)
raw.plot_diagnostics()[0].figure.savefig("residuals_raw.png")

logged = rx.lm("log(rt) ~ log10(frequency)", words)
logged.plot_diagnostics()[0].figure.savefig("residuals_logged.png")
print(logged.explain(), end="\n\n")

at = {"frequency": [10, 100, 1000]}
print(logged.marginal_means("frequency", at=at, scale="original"), end="\n\n")
print(logged.marginal_means("frequency", at=at, scale="original", average="mean"))
