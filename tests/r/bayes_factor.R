# Default Bayes factors from BayesFactor, as logs with their errors.
# Run from the repository root: Rscript tests/r/bayes_factor.R
suppressMessages(library(BayesFactor))
source("tests/r/fixtures.R")
options(BFprogress = FALSE)
set.seed(1)

d <- read.csv("tests/fixtures/grouped.csv", stringsAsFactors = TRUE)
d <- transform(d, s = factor(s), item = factor(item))[-c(2, 11, 12, 40, 63), ]
log_bf <- function(bf) unname(unlist(bf@bayesFactor[1, c("bf", "error")]))
sides <- list(`two-sided` = NULL, less = c(-1, 0), greater = c(0, 1))
each_side <- function(test, far) lapply(sides, function(side) log_bf(test(if (!is.null(side)) ifelse(side == 0, 0, side * far))))

tests <- list(
  one = each_side(function(side) ttestBF(d$y, mu = 12.2, nullInterval = side), Inf),
  two = each_side(function(side) ttestBF(formula = y ~ arm, data = d, nullInterval = side, rscale = "wide"), Inf),
  paired = each_side(function(side) ttestBF(d$w, d$t, paired = TRUE, nullInterval = side, rscale = 0.3), Inf),
  correlation = each_side(function(side) correlationBF(d$x, d$y, nullInterval = side), 1),
  small_correlation = each_side(function(side) correlationBF(d$k[1:8], d$y[1:8], nullInterval = side, rscale = 1), 1)
)

# The model with all the terms, against that without each of the `fixed` ones.
each_term <- function(d, fixed, random = NULL, ...) {
  evidence <- function(terms) {
    if (!length(terms)) return(c(0, 0))
    log_bf(lmBF(reformulate(terms, "y"), d, whichRandom = c("s", "item")[c("s", "item") %in% random],
                iterations = 200000, ...))
  }
  whole <- evidence(c(fixed, random))
  sapply(fixed, simplify = FALSE, function(term) {
    fewer <- evidence(c(setdiff(fixed, term), random))
    c(whole[1] - fewer[1], sqrt(whole[2]^2 + fewer[2]^2))
  })
}

# Eight subjects in two arms, each in the six cells of a and b. With their slopes, BayesFactor's
# importance sampler understates its error several times over, so it samples from the priors.
cells <- expand.grid(a = c("p", "q"), b = c("u", "v", "w"), s = factor(1:8))
cells$arm <- factor(ifelse(as.integer(cells$s) > 4, "c", "t"))
cells$y <- with(cells, round(rnorm(8)[s] + (0.8 + rnorm(8))[s] * (a == "q") + 0.4 * as.integer(b) + rnorm(48, 0, 0.7), 2))
crossed <- function(formula) labels(terms(formula))

write_fixture("bayes_factor", digits = 9, list(
  BayesFactor = as.character(packageVersion("BayesFactor")),
  cells = cells,
  tests = tests,
  terms = list(
    regression = each_term(d, c("x", "k", "w")),
    wide_regression = each_term(d, c("x", "k"), rscaleCont = 1),
    one_way = each_term(d, "f", rscaleFixed = "wide"),
    factorial = each_term(d, crossed(y ~ f * arm)),
    ancova = each_term(d, c("f", "x")),
    separate_slopes = each_term(d, crossed(y ~ arm * x)),
    crossed = each_term(d, c("f", "x"), c("s", "item")),
    slopes = each_term(d, c("f", "arm"), c("s", "f:s")),
    repeated = each_term(cells, crossed(y ~ a * b), c("s", "a:s", "b:s"), method = "simple"),
    intercepts = each_term(cells, crossed(y ~ a * b), "s"),
    mixed = each_term(cells, crossed(y ~ arm * a * b), c("s", "a:s", "b:s"), method = "simple")
  )
))
