# Formulas for a family's other parameters by glmmTMB, and quadrature by lme4 and clmm.
# Run from the repository's root.
suppressMessages({library(glmmTMB); library(lme4); library(ordinal)})
source("tests/r/fixtures.R")

set.seed(1)
d <- expand.grid(trial = 1:12, s = 1:25)
d$x <- round(rnorm(nrow(d)), 3)
d$g <- c("a", "b")[d$s %% 2 + 1]
eta <- 0.4 * d$x + rnorm(25, 0, 0.7)[d$s] + rnorm(12, 0, 0.4)[d$trial]
spread <- exp(0.5 * (d$g == "b") - 0.2 * d$x + rnorm(25, 0, 0.4)[d$s])
d$y <- round(3 + eta + spread * rnorm(nrow(d)), 3)
d$heavy <- round(eta + spread * rt(nrow(d), 4), 3)
d$k <- rnbinom(nrow(d), mu = exp(2 + eta), size = 3 / spread^2)
d$b <- as.integer(rlogis(nrow(d)) < 3 * eta)
d$r <- findInterval(3 * eta + rlogis(nrow(d)), c(-1, 1)) + 1

tight <- glmmTMBControl(optCtrl = list(rel.tol = 1e-14, x.tol = 1e-12, iter.max = 1e3, eval.max = 1e3))

by_glmmtmb <- function(formula, family, parameter, spread) {
  theirs <- switch(family, gaussian = gaussian(), student = t_family(), negbinomial = nbinom2())
  fit <- glmmTMB(as.formula(formula), d, theirs, dispformula = as.formula(spread), control = tight)
  sds <- unlist(lapply(c(VarCorr(fit)$cond, VarCorr(fit)$disp), attr, "stddev"))
  list(
    formula = formula, family = family, parameters = setNames(list(spread), parameter),
    log_lik = -fit$fit$objective, estimate = unname(c(fixef(fit)$cond, fixef(fit)$disp)),
    std_error = unname(sqrt(c(diag(vcov(fit)$cond), diag(vcov(fit)$disp)))),
    sds = I(sort(as.numeric(sds)))
  )
}

formulas <- suppressWarnings(list(
  by_glmmtmb("y ~ x + g", "gaussian", "sigma", "~ g + x"),
  by_glmmtmb("y ~ x + (1 | s)", "gaussian", "sigma", "~ g"),
  by_glmmtmb("y ~ x + (1 | s) + (1 | trial)", "gaussian", "sigma", "~ g + x + (1 | s)"),
  by_glmmtmb("y ~ x", "gaussian", "sigma", "~ 1 + (1 | s)"),
  by_glmmtmb("heavy ~ x", "student", "sigma", "~ g"),
  by_glmmtmb("heavy ~ x + (1 | s)", "student", "sigma", "~ g"),
  by_glmmtmb("k ~ x", "negbinomial", "shape", "~ x + g"),
  by_glmmtmb("k ~ x + (1 | s) + (1 | trial)", "negbinomial", "shape", "~ g"),
  by_glmmtmb("k ~ x + (1 | s)", "negbinomial", "shape", "~ g + (1 | s)")
))

by_quadrature <- function(left, family, points) {
  few <- d[d$trial <= 4, ]
  if (family == "cumulative") {
    fit <- clmm(factor(r) ~ x + (1 | s), transform(few, s = factor(s)), nAGQ = points)
    estimate <- coef(fit)
  } else {
    control <- glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-10))
    fit <- glmer(b ~ x + (1 | s), few, binomial, nAGQ = points, control = control)
    estimate <- fixef(fit)
  }
  list(
    formula = paste(left, "~ x + (1 | s)"), family = family, points = points,
    log_lik = as.numeric(logLik(fit)), estimate = unname(estimate), sd = sqrt(VarCorr(fit)$s[1])
  )
}

quadrature <- list(
  by_quadrature("b", "binomial", 3), by_quadrature("b", "binomial", 25),
  by_quadrature("r", "cumulative", 10)
)

quasi <- summary(glm(k ~ x + g, quasipoisson, d, control = list(epsilon = 1e-14)))$coefficients
write_fixture("parameters", list(
  data = d, formulas = formulas, quadrature = quadrature,
  quasipoisson = list(std_error = unname(quasi[, 2]), p_value = unname(quasi[, 4]))
), digits = 10)
