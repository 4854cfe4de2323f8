# Every family and link without groups, with offsets and weights. Run from the repository's root.
suppressMessages({library(MASS); library(ordinal); library(sandwich)})
source("tests/r/fixtures.R")
source("tests/r/responses.R")

tight <- glm.control(epsilon = 1e-14, maxit = 200)

fit_one <- function(kind, right, d) {
  formula <- as.formula(paste(kind$left, "~", right))
  switch(kind$family,
    cumulative = clm(formula, data = d, weights = w, link = kind$link, gradTol = 1e-10),
    negbinomial = glm.nb(formula, d, weights = w, control = glm.control(1e-12, 200)),
    glm(formula, get(kind$family)(kind$link), d, weights = w, control = tight)
  )
}

one_case <- function(seed) {
  set.seed(seed)
  kind <- kinds[[seed %% length(kinds) + 1]]
  turn <- seed %/% length(kinds)
  weighted <- turn %% 2 == 1
  offset <- if (turn %% 4 >= 2) " + offset(o)" else ""
  constant <- if (turn >= 4 && kind$family != "cumulative") "0 + " else ""
  d <- with_response(kind, predictors(sample(60:120, 1), weighted), 0, offset != "")
  right <- paste0(constant, "x + v", offset)
  fit <- fit_one(kind, right, d)
  formula <- paste(kind$left, "~", right)
  case <- list(
    formula = formula, family = kind$family, link = kind$link, weighted = weighted,
    data = stored(d, formula, weighted), log_lik = as.numeric(logLik(fit)),
    estimate = as.list(coef(fit)), std_error = as.list(sqrt(diag(vcov(fit))))
  )
  if (kind$family == "cumulative") {
    null <- fit_one(kind, paste0("1", offset), d)
    return(c(case, deviance = -2 * fit$logLik, null_deviance = -2 * null$logLik))
  }
  if (kind$family == "negbinomial") case <- c(case, shape = fit$theta, shape_error = fit$SE.theta)
  c(case, list(
    deviance = deviance(fit), null_deviance = fit$null.deviance,
    pearson = sum(residuals(fit, "pearson")^2), hc3 = unname(sqrt(diag(vcovHC(fit, "HC3"))))
  ))
}

write_fixture("glm", list(cases = lapply(seq_len(7 * length(kinds)) - 1, one_case)), digits = 10)
