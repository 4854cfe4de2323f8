# Meta-analyses by metafor, of made-up studies. Run from the root.
suppressMessages(library(metafor))
source("tests/r/fixtures.R")

set.seed(4)
d <- data.frame(paper = rep(1:9, c(1, 4, 2, 3, 5, 1, 2, 3, 3)), study = 1:24)
d$age <- round(runif(24, 3, 15), 1)
d$s <- round(runif(24, 0.08, 0.4), 3)
d$d <- round(0.2 + 0.03 * d$age + rnorm(9, 0, 0.3)[d$paper] + rnorm(24, 0, sqrt(0.05 + d$s^2)), 3)

one <- function(mods, test, method = "REML") {
  fit <- rma(d, sei = s, mods = mods, data = d, test = test, method = method, control = list(threshold = 1e-12))
  at <- if (fit$int.only) predict(fit) else predict(fit, newmods = mean(d$age))
  list(
    right = as.character(mods)[2], test = test, reml = method == "REML",
    estimate = I(c(fit$b)), std_error = I(fit$se), p_value = I(fit$pval), tau = sqrt(fit$tau2),
    i_squared = fit$I2 / 100, q = fit$QE, p_q = fit$QEp, prediction = c(at$pi.lb, at$pi.ub),
    effects = ranef(fit)$pred, log_lik = c(logLik(fit))
  )
}

nested <- rma.mv(d, s^2, mods = ~age, random = ~ 1 | paper / study, data = d)
write_fixture("meta_analysis", list(
  data = d,
  cases = list(one(~1, "z"), one(~1, "knha"), one(~age, "z"), one(~age, "knha"), one(~age, "z", "ML")),
  nested = list(estimate = c(nested$b), std_error = nested$se, sd = sqrt(nested$sigma2))
), digits = 10)
