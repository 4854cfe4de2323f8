# What stats, car, sandwich and emmeans give for fits to one unbalanced data set.
# Run from the repository root: Rscript tests/r/least_squares.R
library(car)
library(sandwich)
library(emmeans)
source("tests/r/fixtures.R")
set.seed(4)

n <- 72
d <- data.frame(
  x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2), w = round(runif(n, 0.2, 3), 1),
  a = sample(c("p", "q"), n, TRUE, c(2, 1)), g = sample(c("hi", "lo", "mid"), n, TRUE, 3:1),
  h = sample(c("r", "s", "t"), n, TRUE), smoker = rbinom(n, 1, 0.3), k = sample(c(4, 6, 8), n, TRUE),
  id = sample(sprintf("s%02d", 1:14), n, TRUE),
  row = rep(c("A", "B", "C"), each = 24), column = rep(c("i", "ii", "iii", "iv"), 18)
)
d$y <- round(exp(1 + 0.1 * d$x + 0.3 * (d$a == "q") * d$z + 0.2 * (d$g == "lo") + rnorm(n, 0, 0.3)), 2)
d$x2 <- 2 * d$x
d$w0 <- replace(d$w, c(3, 20, 41), 0)
d$gap <- replace(d$h, d$a == "q" & d$h == "t", "r") # no row has a = q and gap = t
d$m <- replace(d$z, c(2, 9), NA)
new <- d[c(1, 5, 8, 13), ]
new$x <- c(0.5, 3, 8.5, 11)
new$x2 <- 2 * new$x

fit_of <- function(case, data = d, ...) {
  weights <- if (!is.null(case$weights)) d[[case$weights]]
  if (!missing(data)) poly <- centred_poly
  do.call(lm, list(as.formula(case$formula), data, weights = weights, ...))
}
# For type III: the same model, in which the numbers of interactions are zero at their means.
centred <- function(case, fit) {
  rows <- names(resid(fit))
  if (grepl(":", paste(labels(terms(fit)), collapse = " "))) {
    for (name in c("x", "z", "m")) d[[name]] <- d[[name]] - mean(d[rows, name])
  }
  d
}
centred_poly <- function(x, degree) {
  basis <- stats::poly(x, degree)
  sweep(basis[, ], 2, predict(basis, 0))
}
covariance <- function(fit, case) {
  if (!is.null(case$cluster)) return(vcovCL(fit, cluster = d[names(resid(fit)), case$cluster], type = "HC1"))
  if (!is.null(case$vcov)) vcovHC(fit, case$vcov) else vcov(fit, complete = FALSE)
}
tests <- function(table) {
  table <- table[!rownames(table) %in% c("(Intercept)", "<none>", "Residuals") & table$Df > 0, ]
  list(term = I(rownames(table)), df = I(table$Df), sum_sq = I(c(table$`Sum Sq`, table$`Sum of Sq`, numeric())),
       statistic = I(table[[ncol(table) - 1]]), p_value = I(table[[ncol(table)]]))
}

describe <- function(...) {
  case <- list(...)
  fit <- fit_of(case)
  s <- summary(fit)
  V <- covariance(fit, case)
  robust <- !is.null(case$vcov) || !is.null(case$cluster)
  factors <- names(fit$xlevels)
  summed <- fit_of(case, centred(case, fit), contrasts = if (length(factors)) sapply(factors, function(.) "contr.sum", simplify = FALSE))
  result <- list(call = case, estimate = I(unname(coef(fit))), vcov = unname(V))
  if (robust) {
    df <- if (is.null(case$cluster)) df.residual(fit) else length(unique(d[[case$cluster]])) - 1
    on_df <- function(t) replace(t, "p_value", list(I(pf(t$statistic, t$df, df, lower.tail = FALSE))))
    result$anova2 <- on_df(tests(Anova(fit, type = 2, vcov. = V)))
    result$anova3 <- on_df(tests(Anova(summed, type = 3, vcov. = covariance(summed, case))))
    result$glance <- list(f_statistic = linearHypothesis(fit, names(coef(fit))[-1], vcov. = V)$F[2])
    return(result)
  }
  predicted <- function(kind) unname(suppressWarnings(predict(fit, new, interval = kind, weights = 1, level = 0.9)))
  result <- c(result, list(
    printed = capture.output(print(s)), confint = unname(confint(fit, level = 0.9)),
    glance = list(
      nobs = nobs(fit), sigma = s$sigma, r_squared = s$r.squared, adj_r_squared = s$adj.r.squared,
      f_statistic = s$fstatistic[[1]], df_residual = fit$df.residual, log_lik = c(logLik(fit)),
      aic = AIC(fit), bic = BIC(fit)
    ),
    anova1 = tests(anova(fit)), anova2 = tests(Anova(fit, type = 2)),
    anova3 = tests(drop1(summed, attr(terms(fit), "term.labels"), test = "F")),
    mean = predicted("confidence"), prediction = predicted("prediction"),
    rows = as.integer(names(hatvalues(fit))) - 1,
    augment = lapply(list(
      fitted = fitted(fit), residual = resid(fit), std_residual = rstandard(fit),
      student_residual = rstudent(fit), leverage = hatvalues(fit), cooks_d = cooks.distance(fit)
    ), function(values) unname(values[names(hatvalues(fit))]))
  ))
  if (!anyNA(coef(fit)) && attr(terms(fit), "intercept")) {
    result$vif <- unname(as.matrix(suppressMessages(vif(fit)))[, 1])
  }
  result
}

fits <- list(
  describe(formula = "y ~ x + z"), describe(formula = "log(y) ~ a * g + x"),
  describe(formula = "y ~ a * g * z"), describe(formula = "y ~ poly(x, 2) * a + m"),
  describe(formula = "y ~ 0 + x + z"), describe(formula = "y ~ x + x2 + g"),
  describe(formula = "y ~ a * gap + x"), describe(formula = "y ~ z + g + offset(x/2)"),
  describe(formula = "y ~ splines::ns(x, 3) + splines::bs(z, 4)"),
  describe(formula = "y ~ x * g", weights = "w"), describe(formula = "y ~ x + a", weights = "w0"),
  describe(formula = "y ~ x * g", vcov = "HC0"), describe(formula = "y ~ x * g", vcov = "HC1"),
  describe(formula = "y ~ a * g + m", vcov = "HC2"), describe(formula = "y ~ a * g", vcov = "HC3", weights = "w"),
  describe(formula = "y ~ m * a", cluster = "id", vcov = "HC1"), describe(formula = "y ~ x + g", cluster = "id", vcov = "HC1", weights = "w")
)

nested <- c("y ~ x", "y ~ poly(x, 2) + a", "y ~ poly(x, 3) + a * g")
comparison <- do.call(anova, lapply(nested, function(f) lm(as.formula(f), d)))
fit <- lm(y ~ x * a + g, d)
delta <- deltaMethod(fit, "exp(x) / glo")
joint <- linearHypothesis(fit, c("x + x:aq = 0.5", "glo = gmid"))
hypotheses <- list(
  delta = c(delta$Estimate, delta$SE), joint = c(joint$F[2], joint$`Pr(>F)`[2]),
  linear = linearHypothesis(fit, "x + x:aq = 0.5")$`Pr(>F)`[2],
  standardized = unname(coef(summary(lm(scale(y) ~ scale(x) * a + g, d)))[, 1:2])
)

t_case <- function(formula, options, test) {
  list(formula = formula, options = options, numbers = unname(c(test$statistic, test$parameter, test$p.value)),
       interval = as.character(test$conf.int), means = I(unname(test$estimate)))
}
t_tests <- list(
  t_case("y ~ a", list(mu = 0), t.test(y ~ a, d)),
  t_case("log(y) ~ smoker", list(var_equal = TRUE, level = 0.8), t.test(log(y) ~ smoker, d, var.equal = TRUE, conf.level = 0.8)),
  t_case("m ~ a", list(alternative = "less", mu = 0.2), t.test(m ~ a, d, alternative = "less", mu = 0.2)),
  t_case("y ~ 1", list(alternative = "greater", mu = 5), t.test(y ~ 1, d, alternative = "greater", mu = 5)),
  t_case("Pair(w, m) ~ 1", list(mu = 1), t.test(d$w, d$m, paired = TRUE, mu = 1))
)

# Each entry names the emmeans call; tests/effects/test_emmeans.py has the matching call of ours.
numbers <- function(grid, ...) {
  table <- summary(grid, infer = TRUE, ...)
  at <- match("SE", names(table))
  list(estimate = I(table[[at - 1]]), std_error = I(table$SE), lower = I(table$lower.CL),
       upper = I(table$upper.CL), p_value = I(table$p.value), df = table$df[!is.na(table$df)][1])
}
balanced <- lm(y ~ row * column, d)
uneven <- lm(y ~ a * g + h * x + smoker, d)
holed <- lm(y ~ a * gap + x, d)
logged <- lm(log(y) ~ g * a + log(x), d)
curved <- lm(y ~ poly(x, 2) * z + factor(k) + offset(w), d)
rooted <- lm(sqrt(y) ~ g + x, d)
robust <- lm(y ~ g * a + h, d, weights = w)
means <- suppressMessages(list(
  balanced = numbers(emmeans(balanced, ~row)),
  balanced_pairs = numbers(pairs(emmeans(balanced, ~ column | row))),
  cells_pairs = numbers(pairs(emmeans(uneven, ~ a * g))),
  uneven = numbers(emmeans(uneven, ~g)),
  proportional = numbers(emmeans(uneven, ~h, weights = "proportional")),
  proportional_at = numbers(emmeans(uneven, ~h, weights = "proportional", at = list(g = c("hi", "mid")))),
  by_at = numbers(emmeans(uneven, ~ h | x, at = list(x = c(2, 7), a = "q"))),
  holm = numbers(pairs(emmeans(uneven, ~ g | a), adjust = "holm")),
  bonferroni = numbers(pairs(emmeans(uneven, ~g), adjust = "bonferroni")),
  unadjusted = numbers(pairs(emmeans(uneven, ~g), adjust = "none"), level = 0.9),
  control = numbers(contrast(emmeans(uneven, ~g), "trt.vs.ctrl", ref = 2, adjust = "holm")),
  custom = numbers(contrast(emmeans(uneven, ~ g | a), list(top = c(1, -0.5, -0.5)))),
  interaction = numbers(contrast(emmeans(balanced, ~ row * column), interaction = "pairwise")),
  slopes = numbers(emtrends(uneven, ~h, "x")),
  slope_pairs = numbers(pairs(emtrends(uneven, ~h, "x"))),
  slopes_at = numbers(emtrends(curved, ~ x * z, "x", at = list(x = c(2, 6), z = c(-1, 1)), delta.var = 1e-7)),
  curved = numbers(emmeans(curved, ~k)),
  holed = numbers(emmeans(holed, ~gap)),
  holed_cells = numbers(emmeans(holed, ~ gap | a)),
  holed_pairs = numbers(pairs(emmeans(holed, ~ gap | a))),
  logged = numbers(emmeans(logged, ~g, type = "response")),
  ratios = numbers(pairs(emmeans(logged, ~g, type = "response"))),
  differences = numbers(pairs(regrid(emmeans(logged, ~g)))),
  sidak = numbers(pairs(emmeans(uneven, ~ g | a), adjust = "sidak")),
  fdr = numbers(pairs(emmeans(balanced, ~column), adjust = "fdr")),
  reversed = numbers(pairs(emmeans(balanced, ~column), reverse = TRUE)),
  across_groups = numbers(rbind(pairs(emmeans(uneven, ~ g | a)), adjust = "holm")),
  polynomial = numbers(contrast(emmeans(balanced, ~ column | row), "poly")),
  consecutive = numbers(contrast(emmeans(balanced, ~column), "consec", adjust = "holm")),
  standardized = numbers(eff_size(emmeans(uneven, ~ g | a), sigma(uneven), df.residual(uneven))),
  rooted = numbers(emmeans(rooted, ~g, type = "response")),
  robust = numbers(emmeans(robust, ~h, weights = "proportional", vcov. = vcovHC(robust, "HC3")))
))

simple_effects <- test(pairs(emmeans(uneven, ~ g | a)), joint = TRUE)

write_fixture("least_squares", list(
  data = d, new = new, fits = fits, nested = list(formulas = nested, table = as.list(comparison)),
  hypotheses = hypotheses, t_tests = t_tests, means = means, simple_effects = simple_effects[1:5]
))
