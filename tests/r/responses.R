# Simulated responses of every family and link, for glm.R and glmer.R.
kind <- function(family, link, left = "y") list(family = family, link = link, left = left)
kinds <- list(
  kind("binomial", "logit"), kind("binomial", "probit"), kind("binomial", "cloglog"),
  kind("binomial", "logit", "cbind(y, failures)"), kind("binomial", "probit", "cbind(y, failures)"),
  kind("binomial", "cloglog", "cbind(y, failures)"), kind("poisson", "log"),
  kind("negbinomial", "log"), kind("cumulative", "logit"), kind("cumulative", "probit")
)

predictors <- function(n, weighted) {
  data.frame(
    x = round(rnorm(n, 0.5), 1), v = sample(0:1, n, TRUE), o = round(runif(n, -0.5, 1), 1),
    w = if (weighted) sample(1:3, n, TRUE) else 1
  )
}

with_response <- function(kind, d, effects, has_offset) {
  n <- nrow(d)
  eta <- 0.5 * d$x - 0.5 * d$v + effects + if (has_offset) d$o else 0
  inverse <- make.link(kind$link)$linkinv
  trials <- if (kind$left == "y") 1 else sample(2:9, n, TRUE)
  d$y <- switch(kind$family,
    binomial = rbinom(n, trials, inverse(eta - 0.3)),
    poisson = rpois(n, exp(eta + 0.5)),
    negbinomial = rnbinom(n, size = 2, mu = exp(eta + 1)),
    cumulative = cut(eta + make.link(kind$link)$linkfun(runif(n)), c(-Inf, -0.7, 0.3, 1.2, Inf), 1:4,
                     ordered_result = TRUE)
  )
  if (kind$left != "y") d$failures <- trials - d$y
  d
}

stored <- function(d, formula, weighted) {
  d$y <- as.integer(d$y)
  d[c(all.vars(as.formula(formula)), if (weighted) "w")]
}
