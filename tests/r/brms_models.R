# Long brms runs of models with groups and of other families, and brms's default priors for each.
# Run from the repository root: Rscript tests/r/brms_models.R [case ...]
library(brms)
source("tests/r/fixtures.R")

d <- read.csv("tests/fixtures/grouped.csv")
d$r <- ordered(d$r, c("low", "mid", "high", "top"))
d$n <- d$k + d$class + 3
stored <- function(name) as.data.frame(jsonlite::fromJSON(sprintf("tests/fixtures/%s.json", name))$data)
tables <- list(grouped = d, families = head(stored("families"), 120), meta_analysis = stored("meta_analysis"))

# Each prior is written as regressax takes it.
as_brms <- function(key, text) {
  parts <- strsplit(sub("_", "__", key), "__")[[1]]
  if (key %in% c("b_shape", "b_nu")) return(set_prior(text, "b", dpar = parts[2]))
  if (parts[1] == "b" && length(parts) == 2) return(set_prior(text, "b", coef = parts[2]))
  parts <- c(parts, "", "")
  set_prior(text, parts[1], group = parts[2], coef = parts[3])
}

cases <- list(
  crossed = list(formula = "y ~ x + (1 + x | s) + (1 | item)"),
  nested = list(formula = "I(y + 2 * school) ~ x + (1 | school/class)"),
  correlated = list(formula = "y ~ f + arm + (f | s)"),
  own_priors = list(formula = "y ~ x + arm + (1 + x | s) + (1 + arm || item)", prior = list(
    b = "normal(0, 0.5)", sd = "exponential(2)", sd_item = "normal(0, 0.3)",
    sd_s__x = "inv_gamma(5, 1)", cor = "lkj(4)", sigma = "gamma(20, 20)"
  )),
  bernoulli_groups = list(formula = "b ~ x + (1 | s) + (1 | item)", family = "bernoulli"),
  cumulative_groups = list(formula = "r ~ x + (1 | s)", family = "cumulative"),
  negbinomial_groups = list(formula = "k ~ x + offset(log(t)) + (1 | s)", family = "negbinomial"),
  sigma_groups = list(formula = "y ~ x + (1 | s)", sigma = "~ arm"),
  student = list(formula = "y ~ x + arm", family = "student"),
  cumulative = list(formula = "r ~ x + arm", family = "cumulative", link = "probit"),
  poisson_groups = list(formula = "k ~ x + (1 + x | s)", family = "poisson"),
  binomial = list(formula = "k | trials(n) ~ x + f", family = "binomial", link = "cloglog"),
  weights_groups = list(formula = "y | weights(w) ~ x + (1 | s)"),
  lognormal_groups = list(formula = "y ~ x + (1 | s)", family = "lognormal"),
  negbinomial = list(formula = "k ~ x + offset(log(t))", family = "negbinomial"),
  student_groups = list(formula = "y ~ x + (1 | s)", family = "student", prior = list(nu = "gamma(4, 1)")),
  poisson = list(formula = "k ~ x + offset(log(t))", family = "poisson"),
  bernoulli = list(formula = "b ~ x + arm", family = "bernoulli", link = "probit"),
  binomial_groups = list(formula = "k | trials(n) ~ x + (1 | s)", family = "binomial"),
  lognormal = list(formula = "y ~ x", family = "lognormal", sigma = "~ x"),
  sigma_correlated = list(formula = "I(3 * y) ~ x + (1 | p | s)", sigma = "~ arm + (1 | p | s)"),
  shape_groups = list(formula = "k ~ x + (1 | s)", family = "negbinomial", shape = "~ arm + (1 | item)",
                      prior = list(b_shape = "normal(0, 1)")),
  sigma_and_nu = list(formula = "y ~ x", family = "student", sigma = "~ 1 + (1 | s)", nu = "~ arm",
                      prior = list(b_nu = "normal(0, 1)")),
  categorical = list(formula = "f ~ x + (1 | s)", family = "categorical"),
  slider = list(formula = "pmax(share0, rare) ~ x + (1 | s)", family = "zero_one_inflated_beta",
                zoi = "~ x", data = "families"),
  shifted_lognormal = list(formula = "I(time + 1) ~ x + (1 | s)", family = "shifted_lognormal", data = "families"),
  exgaussian = list(formula = "I(time + x) ~ g + (1 | s)", family = "exgaussian", data = "families"),
  meta_analysis = list(formula = "d | se(s) ~ age + (1 | paper / study)", data = "meta_analysis"),
  zero_inflated = list(formula = "k0 ~ x + (1 | s)", family = "zero_inflated_negbinomial",
                       zi = "~ x + (1 | s)", data = "families")
)

run <- function(case) {
  d <- tables[[if (is.null(case$data)) "grouped" else case$data]]
  formula <- bf(as.formula(case$formula))
  for (name in intersect(c("sigma", "shape", "nu", "zi", "zoi"), names(case))) {
    formula <- formula + lf(as.formula(paste(name, case[[name]])))
  }
  family <- brmsfamily(if (is.null(case$family)) "gaussian" else case$family, case$link)
  defaults <- as.data.frame(default_prior(formula, d, family))
  case$defaults <- defaults[nzchar(defaults$prior), c("prior", "class", "dpar", "lb")]
  row.names(case$defaults) <- NULL

  fit <- brm(formula, d, family, prior = Reduce(`+`, Map(as_brms, names(case$prior), case$prior)),
             iter = 6000, warmup = 1000, seed = 1, refresh = 0, control = list(adapt_delta = 0.97))
  ends <- c(0.025, 0.975)
  case$summary <- as.data.frame(posterior::summarise_draws(
    as_draws_array(fit, variable = "^(b_|sd_|cor_|r_|(sigma|shape|nu|phi|coi|ndt|beta)$)", regex = TRUE),
    "mean", "sd", "mcse_mean", ~ posterior::quantile2(.x, ends), ~ posterior::mcse_quantile(.x, ends)
  ))
  case$divergences <- rstan::get_num_divergent(fit$fit)
  some <- seq(1, ndraws(fit), by = 5)
  case$elpd_loo <- suppressWarnings(loo::loo(log_lik(fit, draw_ids = some)))$estimates[1, 1]
  if (!family$family %in% c("cumulative", "categorical")) case$r_squared <- bayes_R2(fit, draw_ids = some)[1, 1]
  case
}

# Cases that are named on the command line are run again, and the others kept.
chosen <- commandArgs(trailingOnly = TRUE)
done <- if (length(chosen)) jsonlite::read_json("tests/fixtures/brms_models.json")$cases else list()
for (name in if (length(chosen)) chosen else names(cases)) {
  done[[name]] <- run(cases[[name]])
  write_fixture("brms_models", list(brms = as.character(packageVersion("brms")), cases = done), digits = 6)
}
