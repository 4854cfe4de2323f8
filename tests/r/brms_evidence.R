# Log marginal likelihoods from long brms runs, by bridge sampling.
# Run from the repository root: Rscript tests/r/brms_evidence.R [case ...]
library(brms)
source("tests/r/fixtures.R")

d <- read.csv("tests/fixtures/grouped.csv")
d$r <- ordered(d$r, c("low", "mid", "high", "top"))

# Every slope has the prior normal(0, 1), and all else brms's default.
cases <- list(
  crossed = list(formula = "y ~ x + (1 + x | s) + (1 | item)"),
  bernoulli_groups = list(formula = "b ~ x + (1 | s) + (1 | item)", family = "bernoulli"),
  cumulative_groups = list(formula = "r ~ x + (1 | s)", family = "cumulative"),
  negbinomial_groups = list(formula = "k ~ x + offset(log(t)) + (1 | s)", family = "negbinomial"),
  sigma_correlated = list(formula = "I(3 * y) ~ x + (1 | p | s)", sigma = "~ arm + (1 | p | s)"),
  lognormal_groups = list(formula = "y ~ x + (1 | s)", family = "lognormal"),
  student = list(formula = "y ~ x + arm", family = "student"),
  known_errors = list(formula = "y | se(t) ~ x + (1 | s)")
)

run <- function(case) {
  formula <- bf(as.formula(case$formula))
  prior <- set_prior("normal(0, 1)", "b")
  if (!is.null(case$sigma)) {
    formula <- formula + lf(as.formula(paste("sigma", case$sigma)))
    prior <- prior + set_prior("normal(0, 1)", "b", dpar = "sigma")
  }
  fit <- brm(formula, d, if (is.null(case$family)) "gaussian" else case$family, prior = prior,
             iter = 11000, warmup = 1000, seed = 1, refresh = 0, save_pars = save_pars(all = TRUE),
             control = list(adapt_delta = 0.95))
  found <- bridge_sampler(fit, repetitions = 5, silent = TRUE)$logml
  c(case, list(log_evidence = mean(found), sd = sd(found)))
}

# Cases that are named on the command line are run again, and the others kept.
chosen <- commandArgs(trailingOnly = TRUE)
done <- if (length(chosen)) jsonlite::read_json("tests/fixtures/brms_evidence.json")$cases else list()
for (name in if (length(chosen)) chosen else names(cases)) {
  done[[name]] <- run(cases[[name]])
  write_fixture("brms_evidence", list(brms = as.character(packageVersion("brms")), cases = done), digits = 7)
}
