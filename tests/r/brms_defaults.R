# brms's default priors for the further families, with and without a formula for each parameter.
# Run from the repository root: Rscript tests/r/brms_defaults.R
library(brms)
source("tests/r/fixtures.R")

d <- read.csv("tests/fixtures/grouped.csv")
responses <- c(
  beta = "I(y/20)", zero_inflated_beta = "I(b * y/20)", zero_one_inflated_beta = "I(b * y/20)",
  beta_binomial = "b | trials(w)", gamma = "y", inverse.gaussian = "y", exgaussian = "I(30 * y)",
  shifted_lognormal = "y", hurdle_lognormal = "I(b * y)", hurdle_gamma = "I(b * y)",
  zero_inflated_poisson = "k", zero_inflated_negbinomial = "k", hurdle_poisson = "k",
  hurdle_negbinomial = "k"
)

defaults <- function(name, predicted) {
  family <- brmsfamily(name, if (name %in% c("gamma", "inverse.gaussian")) "log")
  formula <- paste(responses[[name]], "~ x + (1 | s)")
  parameters <- if (predicted) setdiff(family$dpars, "mu") else character()
  others <- lapply(parameters, function(parameter) as.formula(paste(parameter, "~ arm")))
  found <- as.data.frame(default_prior(bf(as.formula(formula), flist = others), d, family))
  found <- found[nzchar(found$prior), ]
  keys <- ifelse(nzchar(found$dpar), paste0(found$dpar, "_", found$class), found$class)
  list(formula = formula, family = name, parameters = as.list(parameters), priors = as.list(setNames(found$prior, keys)))
}

write_fixture("brms_defaults", list(cases = c(
  lapply(names(responses), defaults, FALSE), lapply(names(responses), defaults, TRUE)
)))
