# The families of proportions, times, choices and extra zeros, by glmmTMB, glm and nnet.
# Run from the root.
suppressMessages(library(glmmTMB))
source("tests/r/fixtures.R")

set.seed(2)
d <- expand.grid(item = 1:15, s = 1:20)
n <- nrow(d)
d$x <- round(rnorm(n), 3)
d$g <- c("a", "b")[d$s %% 2 + 1]
eta <- 0.4 * d$x + rnorm(20, 0, 0.6)[d$s] + rnorm(15, 0, 0.4)[d$item]
kept <- rlogis(n) > -1 + 0.5 * d$x + rnorm(20, 0, 0.9)[d$s]
chance <- function(phi) rbeta(n, plogis(eta) * phi, plogis(-eta) * phi)
d$share <- round(chance(ifelse(d$g == "a", 8, 20)), 6)
d$share0 <- d$share * kept
d$n <- sample(5:20, n, TRUE)
d$hits <- rbinom(n, d$n, chance(5))
d$time <- round(rgamma(n, 4, 4 / exp(1 + eta / 2)), 4)
d$time0 <- d$time * kept
d$k0 <- rnbinom(n, mu = exp(1.5 + eta), size = 3) * kept
d$rare <- rbinom(n, 1, 0.3 * exp(0.2 * d$x))
utility <- cbind(0, 0.8 * d$x + eta, 0.5 * (d$g == "b") - 0.3) - log(rexp(3 * n))
d$choice <- c("dative", "null form", "passive")[max.col(utility)]

tight <- glmmTMBControl(optCtrl = list(rel.tol = 1e-14, x.tol = 1e-12, iter.max = 1e3, eval.max = 1e3))

one <- function(left, right, family, theirs, zeros = NULL, zi = "~ 0", phi = "~ 1", link = NULL) {
  formula <- paste(left, "~", right)
  fit <- glmmTMB(
    as.formula(formula), d, theirs, ziformula = as.formula(zi), dispformula = as.formula(phi),
    control = tight
  )
  parts <- c("cond", if (!zi %in% c("~ 0", "~ 1")) "zi", if (phi != "~ 1") "disp")
  formulas <- c(if ("zi" %in% parts) setNames(zi, zeros), if (phi != "~ 1") c(phi = phi))
  sds <- unlist(lapply(c(VarCorr(fit)$cond, VarCorr(fit)$zi), attr, "stddev"))
  list(
    formula = formula, family = family, link = theirs$link, parameters = as.list(formulas),
    log_lik = -fit$fit$objective, estimate = unname(unlist(fixef(fit)[parts])),
    std_error = unname(sqrt(unlist(lapply(vcov(fit)[parts], diag)))),
    sds = I(sort(as.numeric(sds))), fitted = I(predict(fit, type = "response")[1:5])
  )
}

each <- function(left, family, theirs, zeros = NULL) {
  plain <- if (is.null(zeros)) "~ 0" else "~ 1"
  cases <- list(
    one(left, "x + g", family, theirs, zeros, plain),
    one(left, "x + (1 | s) + (1 | item)", family, theirs, zeros, plain)
  )
  if (is.null(zeros)) return(cases)
  c(cases, list(one(left, "x + (1 | s)", family, theirs, zeros, "~ x + (1 | s)")))
}

cases <- suppressWarnings(c(
  each("share", "beta", beta_family()),
  list(one("share", "x + (1 | s)", "beta", beta_family("probit"), phi = "~ g")),
  each("share0", "zero_inflated_beta", beta_family(), "zi"),
  each("cbind(hits, n - hits)", "beta_binomial", betabinomial()),
  each("time", "gamma", Gamma("log")),
  each("time0", "hurdle_gamma", ziGamma("log"), "hu"),
  each("k0", "zero_inflated_poisson", poisson(), "zi"),
  each("k0", "zero_inflated_negbinomial", nbinom2(), "zi"),
  each("k0", "hurdle_poisson", truncated_poisson(), "hu"),
  each("k0", "hurdle_negbinomial", truncated_nbinom2(), "hu")
))

by_glm <- function(formula, name, link, start = NULL) {
  fit <- glm(as.formula(formula), get(name)(link), d, start = start, control = list(epsilon = 1e-14, maxit = 500))
  table <- summary(fit)$coefficients
  list(formula = formula, family = name, link = link, estimate = unname(table[, 1]), std_error = unname(table[, 2]))
}

multinom <- nnet::multinom(choice ~ x + g, d, trace = FALSE, reltol = 1e-15, maxit = 1000)
choice <- list(
  estimate = c(t(coef(multinom))), std_error = c(t(summary(multinom)$standard.errors)),
  aic = AIC(multinom), null_deviance = deviance(update(multinom, . ~ 1)),
  first_row = unname(fitted(multinom)[1, ])
)

write_fixture("families", list(data = d, glmmtmb = cases, choice = choice, glm = list(
  by_glm("time ~ x + g", "Gamma", "inverse"),
  by_glm("time ~ x + g", "Gamma", "identity", c(3, 0, 0)),
  by_glm("time ~ g", "inverse.gaussian", "1/mu^2"),
  by_glm("time ~ x + g", "inverse.gaussian", "log"),
  by_glm("rare ~ x + g", "binomial", "log", c(-1, 0, 0)),
  by_glm("rare ~ x + g", "binomial", "identity", c(0.3, 0, 0)),
  by_glm("time ~ x + g", "quasipoisson", "log"),
  by_glm("share ~ x + g", "quasibinomial", "logit"),
  by_glm("cbind(hits, n - hits) ~ x", "quasibinomial", "logit")
)), digits = 10)
