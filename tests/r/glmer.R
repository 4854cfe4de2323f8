# Every family and link with groups, by glmmTMB and clmm. Run from the repository's root.
suppressMessages({library(glmmTMB); library(ordinal)})
source("tests/r/fixtures.R")
source("tests/r/responses.R")

terms <- c(
  "(1 | a)", "(1 + x | a)", "(1 | a) + (1 | b)", "(1 | a) + (1 | c)", "(1 + x | a) + (1 | b)",
  "(1 | a) + (0 + x | a)", "(1 | b)"
)
tight <- glmmTMBControl(optCtrl = list(rel.tol = 1e-14, x.tol = 1e-12, iter.max = 1e3, eval.max = 1e3))

spreads <- function(covariances) {
  table <- list()
  for (i in seq_along(covariances)) {
    group <- sub("\\..*", "", names(covariances)[i])
    sds <- attr(covariances[[i]], "stddev")
    columns <- gsub("[()]", "", rownames(covariances[[i]]))
    table[paste0("sd_", group, "__", columns)] <- sds
    if (length(sds) == 2) {
      name <- paste0("cor_", group, "__", columns[1], "__", columns[2])
      table[name] <- covariances[[i]][1, 2] / prod(sds)
    }
  }
  table
}

one_case <- function(seed) {
  set.seed(seed)
  kind <- kinds[[seed %% length(kinds) + 1]]
  turn <- seed %/% length(kinds)
  weighted <- (turn + seed) %% 3 == 0
  offset <- if (turn %% 2 == 1) " + offset(o)" else ""
  term <- terms[turn + 1]
  # clmm takes only one term on a factor.
  if (kind$family == "cumulative" && turn == 5) term <- "(1 + v | a)"
  d <- predictors(sample(200:300, 1), weighted)
  labels <- function(values) as.integer(factor(values))
  d$a <- labels(sample(18, nrow(d), TRUE, runif(18, 0.3, 1)))
  d$b <- labels(sample(8, nrow(d), TRUE))
  d$c <- labels(3 * d$a + sample(3, nrow(d), TRUE))
  effect <- function(g, sd, name) if (grepl(name, term, fixed = TRUE)) rnorm(max(g), 0, sd)[g] else 0
  effects <- effect(d$a, 0.8, "a)") + effect(d$a, 0.5, "x |") * d$x + effect(d$c, 0.5, "c)") +
    effect(d$b, if (turn == 6) 0.1 else 0.6, "b)")
  d <- with_response(kind, d, effects, offset != "")
  formula <- paste0(kind$left, " ~ x + v", offset, " + ", term)
  case <- list(
    formula = formula, family = kind$family, link = kind$link, weighted = weighted,
    data = stored(d, formula, weighted)
  )
  if (kind$family == "cumulative") {
    d[c("a", "b", "c")] <- lapply(d[c("a", "b", "c")], factor)
    # A tighter gradTol makes noise of its numerical Hessian.
    control <- clmm.control(gradTol = 1e-6, maxIter = 200, rel.tol = 1e-13)
    fit <- clmm(as.formula(formula), d, weights = w, link = kind$link, control = control)
    errors <- tryCatch(sqrt(diag(vcov(fit)))[names(coef(fit))], error = function(e) NA * coef(fit))
    estimates <- coef(fit)
    varcorr <- spreads(VarCorr(fit))
  } else {
    family <- if (kind$family == "negbinomial") nbinom2() else get(kind$family)(kind$link)
    fit <- glmmTMB(as.formula(formula), d, family, weights = w, control = tight)
    estimates <- fixef(fit)$cond
    errors <- sqrt(diag(vcov(fit)$cond))
    varcorr <- spreads(VarCorr(fit)$cond)
    if (kind$family == "negbinomial") case$shape <- sigma(fit)
  }
  if (turn == 0) case$modes <- unname(unlist(ranef(fit)))
  c(case, list(
    log_lik = if (kind$family == "cumulative") fit$logLik else -fit$fit$objective,
    estimate = as.list(estimates), std_error = as.list(errors), varcorr = varcorr
  ))
}

cases <- suppressWarnings(lapply(seq_len(length(terms) * length(kinds)) - 1, one_case))
write_fixture("glmer", list(cases = cases), digits = 10)
