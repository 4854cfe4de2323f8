# Long brms runs on small data, where the priors shape the posterior.
# Run from the repository root: Rscript tests/r/brms.R
library(brms)
set.seed(11)

n <- 24
d <- data.frame(
  x = round(rnorm(n, 5, 2), 2), z = round(rnorm(n), 2), t = round(runif(n, 8, 12), 2),
  g = sample(rep(c("a", "b", "c"), c(10, 8, 6)))
)
d$y <- round(10 + 1.5 * d$x - d$z + 2 * (d$g == "b") + rnorm(n, 0, 2), 2)
d$x2 <- 2 * d$x

# Each prior is written as regressax takes it. brms needs the bounds spelt out.
as_brms <- function(key, text) {
  ends <- c(NA, NA)
  if (grepl("^(exponential|gamma|lognormal)", text)) ends[1] <- 0
  if (grepl("^uniform", text)) ends <- eval(parse(text = sub("uniform", "c", text)))
  if (startsWith(key, "b_")) return(set_prior(text, "b", coef = substring(key, 3)))
  set_prior(text, key, lb = ends[1], ub = ends[2])
}

cases <- list(
  six_rows = list(formula = "y ~ x", rows = 6),
  shrunk = list(formula = "y ~ x * g", prior = list(b = "normal(0, 0.5)")),
  tight_and_far = list(formula = "y ~ x + z", prior = list(b_x = "normal(-4, 0.05)")),
  pushed_bound = list(formula = "y ~ x + z", prior = list(b = "exponential(2)")),
  boxed = list(formula = "y ~ x + z", prior = list(b = "uniform(-0.5, 1)", sigma = "uniform(0, 2)")),
  heavy_tails = list(formula = "y ~ x + z + g", prior = list(
    b = "double_exponential(0, 0.4)", b_z = "cauchy(0, 0.3)",
    Intercept = "student_t(4, 15, 1)", sigma = "gamma(20, 20)"
  )),
  uncentred = list(formula = "y ~ 0 + Intercept + x + g", prior = list(b = "normal(0, 2)")),
  offset = list(formula = "y ~ x + offset(t)", rows = 8, prior = list(sigma = "lognormal(0, 0.3)")),
  collinear = list(formula = "y ~ x + x2", prior = list(b = "normal(0, 1)")),
  wide = list(formula = "y ~ x * z * g", rows = 9, prior = list(b = "normal(0, 1)", sigma = "exponential(1)"))
)

fits <- lapply(cases, function(case) {
  prior <- Reduce(`+`, Map(as_brms, names(case$prior), case$prior))
  brm(as.formula(case$formula), head(d, if (is.null(case$rows)) n else case$rows),
      prior = prior, iter = 27000, warmup = 2000, seed = 1, refresh = 0,
      control = list(adapt_delta = 0.99, max_treedepth = 12), sample_prior = "yes")
})

ends <- c(0.025, 0.975)
for (name in names(cases)) {
  draws <- as_draws_array(fits[[name]], variable = "^(b_|sigma)", regex = TRUE)
  cases[[name]]$summary <- as.data.frame(posterior::summarise_draws(
    draws, "mean", "sd", "mcse_mean", ~ posterior::quantile2(.x, ends),
    ~ posterior::mcse_quantile(.x, ends)
  ))
  cases[[name]]$divergences <- rstan::get_num_divergent(fits[[name]]$fit)
}

# What brms derives from draws, with the draws, so that the same ones can be fed to regressax.
fit <- fits$shrunk
kept <- seq(1, ndraws(fit), by = 500)
draws <- as.data.frame(fit, variable = "^(b_|sigma)", regex = TRUE)[kept, ]
row.names(draws) <- NULL
effects <- lapply(conditional_effects(fit, draw_ids = kept), function(table) {
  table[c("x", "g", "estimate__", "se__", "lower__", "upper__")]
})
claims <- c("b_x + b_gb > 1", "b_x / sigma < 0.5", "b_gb = b_gc")
derived <- list(
  draws = draws, conditional_effects = effects, claims = claims,
  hypothesis = hypothesis(draws, claims)$hypothesis,
  r_squared = unname(bayes_R2(fit, draw_ids = kept)[1, ]),
  fitted = unname(fitted(fit, draw_ids = kept)),
  elpd_loo = loo(fit)$estimates["elpd_loo", "Estimate"],
  savage_dickey = hypothesis(fit, "gb = 0")$hypothesis$Evid.Ratio
)

jsonlite::write_json(
  list(brms = as.character(packageVersion("brms")), data = d, cases = cases, derived = derived),
  "tests/fixtures/brms.json", dataframe = "columns", auto_unbox = TRUE, digits = 12
)
