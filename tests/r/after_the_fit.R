# What lmerTest, car, sandwich and emmeans make of mixed and generalised fits, on unbalanced rows.
# Run from the repository root: Rscript tests/r/after_the_fit.R
library(lmerTest)
library(emmeans)
source("tests/r/fixtures.R")

d <- read.csv("tests/fixtures/grouped.csv")
left_out <- c(1:4, 9, 17, 23, 40:42, 58, 66)
d <- d[-left_out, ]
d$r <- ordered(d$r, c("low", "mid", "high", "top"))
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
emm_options(lmer.df = "satterthwaite")

f_tests <- function(formula, weights = NULL, without = "FALSE") {
  rows <- d[!eval(str2lang(without), d), ]
  rows$x <- rows$x - mean(rows$x) # where type III holds it
  fit <- do.call(lmer, list(as.formula(formula), rows, control = tight, weights = if (!is.null(weights)) rows[[weights]]))
  lapply(1:3, function(type) {
    table <- anova(fit, type = type)
    if (type == 2 && "x:f" %in% rownames(table)) { # x:f contains f, as in car
      f_last <- lmer(y ~ x + arm + f + x:f + (x | s), rows, control = tight)
      table["f", ] <- anova(f_last, type = 1)["f", ]
    }
    list(formula = formula, weights = c(weights, NA)[1], rows = as.integer(rownames(rows)) - 1, type = type,
         term = I(rownames(table)), df = I(table$NumDF),
         df_denominator = I(table$DenDF), statistic = I(table$`F value`), p_value = I(table$`Pr(>F)`))
  })
}
anovas <- do.call(c, lapply(c(
  "y ~ f * arm + (1 | s)", "y ~ x * f + arm + (x | s)", "y ~ f + (1 | s)",
  "y ~ factor(school) * f + x + (1 | s) + (1 | item)"
), f_tests))
anovas <- c(
  anovas, f_tests("y ~ f * arm + x + (1 | s)", weights = "w"),
  f_tests("y ~ f * factor(school) + x + (1 | s)", without = "f == 'c' & school == 2")
)

deviances <- function(formula, family) {
  fit <- do.call(glm, list(as.formula(formula), family, quote(d), epsilon = 1e-14))
  summed <- update(fit, contrasts = list(f = "contr.sum", arm = "contr.sum"))
  tables <- list(anova(fit)$Deviance[-1], car::Anova(fit, 2)[[1]], car::Anova(summed, 3)[[1]])
  errors <- list(HC0 = sandwich::vcovHC(fit, "HC0"), HC3 = sandwich::vcovHC(fit, "HC3"),
                 HC1 = sandwich::vcovCL(fit, ~s, type = "HC1"))
  list(formula = formula, family = family, statistics = tables, errors = lapply(errors, function(V) unname(sqrt(diag(V)))),
       rows = list(pearson_residual = unname(resid(fit, "pearson")), deviance_residual = unname(resid(fit)),
                   leverage = unname(hatvalues(fit)), cooks_d = unname(cooks.distance(fit))))
}

# Each entry names the emmeans call; tests/effects/test_beyond_least_squares.py has ours.
numbers <- function(grid) {
  table <- summary(grid, infer = TRUE)
  at <- match("SE", names(table))
  list(estimate = I(table[[at - 1]]), std_error = I(table$SE), df = I(pmin(table$df, 1e9)),
       lower = I(table[[at + 2]]), upper = I(table[[at + 3]]), p_value = I(table$p.value))
}
mixed <- lmer(log(y) ~ f * arm + x * arm + (x | s), d, control = tight)
binary <- glm(b ~ arm * x + f, binomial, d, epsilon = 1e-14)
probit <- glm(b ~ arm + x, binomial("probit"), d, epsilon = 1e-14)
counts <- glm(k ~ f + x + offset(log(t)), poisson, d, epsilon = 1e-14)
rating <- ordinal::clm(r ~ arm + x + f, data = d)
means <- suppressMessages(list(
  mixed_means = numbers(emmeans(mixed, ~ f | arm)),
  mixed_pairs = numbers(pairs(emmeans(mixed, ~ f | arm))),
  mixed_ratios = numbers(pairs(emmeans(mixed, ~arm, type = "response"))),
  mixed_slopes = numbers(emtrends(mixed, ~arm, "x")),
  probabilities = numbers(emmeans(binary, ~f, type = "response")),
  logits = numbers(emmeans(binary, ~f)),
  odds_ratios = numbers(pairs(emmeans(binary, ~f, type = "response"))),
  differences = numbers(pairs(regrid(emmeans(binary, ~f)))),
  probit_slopes = numbers(emtrends(probit, ~arm, "x", regrid = "response", delta.var = 1e-4)),
  counts = numbers(emmeans(counts, ~f, type = "response", offset = log(2))),
  rate_ratios = numbers(pairs(emmeans(counts, ~f, type = "response"))),
  latent = numbers(emmeans(rating, ~arm)),
  categories = numbers(emmeans(rating, ~ r | arm, mode = "prob", at = list(f = "b")))
))

write_fixture("after_the_fit", list(
  left_out = left_out - 1, anovas = anovas, means = means,
  deviances = list(deviances("b ~ f * arm + x", "binomial"), deviances("k ~ f * arm + x + offset(log(t))", "poisson"))
))
