# Long brms runs of two models with smooths, on the data of gam.R.
# Run from the repository root: Rscript tests/r/brms_smooths.R
library(brms)
source("tests/r/fixtures.R")

d <- as.data.frame(jsonlite::fromJSON("tests/fixtures/gam.json")$plain, stringsAsFactors = TRUE)
cases <- list(
  by_factor = list(formula = "y ~ f + s(x, by = f) + s(z, bs = 'cr', k = 6) + (1 | g)", family = "gaussian"),
  counts = list(formula = "count ~ s(x) + s(x, g, bs = 'fs', m = 1, k = 5)", family = "poisson")
)
done <- list()
for (name in names(cases)) {
  case <- cases[[name]]
  fit <- brm(as.formula(case$formula), d, case$family, iter = 3500, warmup = 1000, seed = 1, refresh = 0,
             control = list(adapt_delta = 0.95))
  draws <- as_draws_array(fit, variable = "^(b_|bs_|sd_|sds_|sigma$)", regex = TRUE)
  case$summary <- as.data.frame(posterior::summarise_draws(draws, "mean", "sd", "mcse_mean"))
  eta <- posterior_linpred(fit, newdata = head(d, 30))
  case$eta <- list(mean = colMeans(eta), sd = apply(eta, 2, sd))
  case$divergences <- rstan::get_num_divergent(fit$fit)
  done[[name]] <- case
  write_fixture("brms_smooths", list(brms = as.character(packageVersion("brms")), cases = done), digits = 6)
}
